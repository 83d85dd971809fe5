//! Runs from many random starts.

use super::minima::Minima;
use crate::base::prelude::*;
use crate::base::{ErrorKind, Random, Solution, check_memory, require, reserve};
use crate::driver::{Optimizer, run_to_end};
use crate::evaluator::ProblemFunctions;
use crate::linalg::distance;
use crate::problem::IntoObjective;

/// A minimum may share a floor with one of this many that are next below it in value.
const MOST_RIVALS: usize = 64;

/// The vectors that are copied outside a run: the bounds, the start, and the solution that is kept.
const COPIED_VECTORS: usize = 8;

/// Where the ground between two minima is probed. No even spacing of wells puts one at both.
const PROBES: [f64; 2] = [1.0 / core::f64::consts::PI, core::f64::consts::FRAC_1_SQRT_2];

/// What [`multi_start`] found.
#[derive(Debug)]
#[non_exhaustive]
pub struct Survey<T = f64> {
    /// The lowest point at which a run ended without an error.
    pub best: Solution<T>,
    /// The distinct points at which runs converged, lowest first.
    pub minima: Vec<Solution<T>>,
    /// The errors of the runs that failed.
    pub failures: Vec<Error>,
}

/// Minimises `f` from `starts` points drawn evenly at random from the box `lower..=upper`.
///
/// The runs stay inside the box, unless the optimizer has [`bounds`](Optimizer::bounds) of its own.
/// Its [`seed`](Optimizer::seed) picks the starts, and its stopping rules apply to each run. Two
/// minima count as one if each variable agrees to 0.1% of its size, or of 1 if that is larger, or of
/// the box's width if that is smaller. So do two with level ground between them, as on the floor of
/// one flat bowl. That takes up to two more evaluations for each.
///
/// # Errors
///
/// If the input is bad, or every run fails. The error is then that of the run that got lowest.
///
/// ```
/// use thalweg::{Optimizer, multi_start};
///
/// let two_wells = |x: &[f64]| (x[0] * x[0] - 1.0).powi(2) + 0.1 * x[0];
/// let survey = multi_start(two_wells, [-2.0], [2.0], 20, Optimizer::auto())?;
/// assert_eq!(survey.minima.len(), 2);
/// assert!(survey.best.x[0] < -1.0);
/// # Ok::<(), thalweg::Error>(())
/// ```
pub fn multi_start<T: Scalar, Form>(
    f: impl IntoObjective<T, Form>,
    lower: impl AsRef<[T]>,
    upper: impl AsRef<[T]>,
    starts: usize,
    optimizer: Optimizer<T>,
) -> Result<Survey<T>, Error> {
    let (lower, upper) = (lower.as_ref(), upper.as_ref());
    check_memory::<f64>(COPIED_VECTORS.saturating_mul(lower.len()))?;
    Optimizer::auto().bounds(lower, upper).create_region(lower.len())?;
    require!(
        lower.iter().chain(upper).all(|side| side.is_finite()),
        "the box of starts must be finite; give infinite limits with bounds()"
    );
    #[cfg(feature = "serde")]
    require!(
        optimizer.checkpoint.is_none(),
        "multi_start cannot resume a checkpoint, which holds one run"
    );
    let mut random = Random::new(optimizer.seed.unwrap_or(0), u64::MAX - 1);
    let optimizer =
        if optimizer.bounds.is_some() { optimizer } else { optimizer.bounds(lower, upper) };

    let (mut functions, mut failures) = (ProblemFunctions::new(f.into_problem()), Vec::new());
    let (mut best, mut minima) = (None::<Solution<T>>, Minima::new(lower, upper));
    for _ in 0..starts {
        let between = |(lower, upper): (&T, &T)| {
            let share = random.unit();
            T::from_f64((1.0 - share) * lower.as_f64() + share * upper.as_f64())
        };
        let start: Vec<T> = lower.iter().zip(upper).map(between).collect();
        let outcome = run_to_end(&mut functions, &start, &optimizer, None, ()).solution;
        check_memory::<f64>(COPIED_VECTORS * lower.len())?;
        reserve(&mut failures, 1)?;
        minima.reserve_one()?;
        match outcome {
            Ok(solution) => {
                if best.as_ref().is_none_or(|best| rank(&solution) < rank(best)) {
                    best = Some(solution.clone());
                }
                if solution.converged() {
                    minima.insert(solution);
                }
            }
            Err(error) if matches!(error.kind(), ErrorKind::BadInput(_)) => return Err(error),
            Err(error) => failures.push(error),
        }
    }

    let Some(best) = best else {
        let depth = |error: &Error| error.best().map_or(f64::INFINITY, |best| best.value);
        let lowest = failures.into_iter().min_by(|a, b| depth(a).total_cmp(&depth(b)));
        return Err(lowest.unwrap_or_else(|| {
            ErrorKind::BadInput("multi_start needs at least 1 start".into()).into()
        }));
    };
    let (region, mut gradient) = (optimizer.create_region(lower.len())?, lower.to_vec());
    let minima = one_per_floor(minima.lowest_first(), |x| {
        gradient.fill(T::zero());
        let value = functions.objective.compute_value(x, &mut gradient).map_or(f64::NAN, T::as_f64);
        value + region.compute_penalty(x)
    });
    Ok(Survey { best, minima, failures })
}

/// A budget can end a run at an infeasible point, whose value may be lower than any minimum.
fn rank<T: Scalar>(solution: &Solution<T>) -> (bool, T) {
    (solution.constraints.as_ref().is_some_and(|report| !report.is_feasible), solution.value)
}

/// Drops each of the sorted `minima` that shares a level floor with a lower one.
fn one_per_floor<T: Scalar>(
    minima: Vec<Solution<T>>,
    mut value_at: impl FnMut(&[T]) -> f64,
) -> Vec<Solution<T>> {
    let mut kept: Vec<Solution<T>> = Vec::new();
    for minimum in minima {
        let (value, slope) = (minimum.value.as_f64(), minimum.gradient_norm.as_f64());
        let rounding = 4.0 * T::EPSILON * value.abs();
        let clamp = (kept.iter().rev().take(MOST_RIVALS))
            .map(|known| (distance(&known.x, &minimum.x), known))
            .min_by(|a, b| a.0.total_cmp(&b.0));
        let shares_a_floor = clamp.is_some_and(|(gap, known)| {
            // A convex floor lies below its chords and above its tangents.
            let floor = value - slope * gap * minimum.x.len() as f64 - rounding..=value + rounding;
            let toward = |share: f64| -> Vec<T> {
                let entry = |(&from, &to): (&T, &T)| from + T::from_f64(share) * (to - from);
                minimum.x.iter().zip(&known.x).map(entry).collect()
            };
            floor.contains(&known.value.as_f64())
                && PROBES.iter().all(|&share| floor.contains(&value_at(&toward(share))))
        });
        if !shares_a_floor {
            kept.push(minimum);
        }
    }
    kept
}
