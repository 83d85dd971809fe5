//! Decides whether a point satisfies the KKT conditions, or else finds a step towards one that does.

use super::gradients::verify_gradients;
use super::prober::{Prober, TestPoint};
use super::reduced_hessian::{TangentStep, compute_tangent_step};
use super::search::find_lower_feasible_point;
use super::working_set::{WorkingSet, find_candidates};
use crate::base::Evidence;
use crate::base::prelude::*;
use crate::evaluator::{DerivativeOrder, Interrupt};
use crate::linalg::{add_multiple, dot};

/// The Newton step that passes, relative to each variable. It is at least 4ε.
const RELATIVE_STEP_TOLERANCE: f64 = 1e-8;

/// A reduction is observable above this multiple of the noise.
const NOISE_MARGIN: f64 = 16.0;

/// The trials of a backtracking search, each at a quarter of the last length.
const MAX_BACKTRACKS: usize = 4;

pub(crate) enum KktVerdict {
    /// A strict local minimum, with these multipliers.
    Minimum { evidence: Evidence, multipliers: Vec<f64> },
    /// A Newton step within ε^¼ scales, which needs no line search.
    Correction { step: Vec<f64>, scaled_length: f64, multipliers: Vec<f64> },
    /// A longer step, which lowers the Lagrangian.
    Descent(Vec<f64>),
    /// The Newton step is long, but a constraint outside the working set blocks it or it lowers nothing.
    Blocked,
    /// The reduced Hessian is too large to measure, or not clearly positive definite.
    Inconclusive,
}

/// Tests the point of `prober`. The solver's `estimates` of the multipliers order dependent constraints, and
/// select gradients to verify.
pub(crate) fn test_kkt_conditions<T: Scalar>(
    prober: &mut Prober<'_, '_, '_, T>,
    estimates: &[f64],
    is_feasible: bool,
) -> Result<KktVerdict, Interrupt> {
    let candidates = find_candidates(&prober.point, estimates);
    let is_candidate = |i: usize| candidates.iter().any(|candidate| candidate.index == i);
    let influential = (0..estimates.len()).filter(|&i| estimates[i] != 0.0 || is_candidate(i));
    verify_gradients(prober, influential)?;
    let candidate_count = candidates.len();
    let Some(working_set) = WorkingSet::identify(&prober.point, candidates) else {
        return Ok(KktVerdict::Inconclusive);
    };
    let noise = prober.point.estimate_noise(&working_set.multipliers);
    let Some(tangent) = compute_tangent_step(prober, &working_set)? else {
        // Random directions can be feasible only if no constraint binds.
        let has_interior = working_set.indices.is_empty();
        let is_on_boundary = candidate_count > 0 || !prober.point.region.lower.is_empty();
        let step = match is_feasible && has_interior && is_on_boundary {
            true => find_lower_feasible_point(prober, NOISE_MARGIN * noise)?,
            false => None,
        };
        return Ok(step.map_or(KktVerdict::Inconclusive, KktVerdict::Descent));
    };

    let point = &prober.point;
    let mut step = tangent.step.clone();
    add_multiple(&mut step, 1.0, &working_set.normal_step);
    let scaled_length = point.compute_scaled_length(&step);
    let tolerance = RELATIVE_STEP_TOLERANCE.max(4.0 * point.epsilon);
    let x = &point.sample.x;
    if is_feasible && is_stationary(x, &working_set.normal_step, &tangent, tolerance, noise) {
        let reduction = tangent.predicted_reduction;
        let evidence = Evidence { distance: scaled_length, reduction, noise, flat_directions: 0 };
        return Ok(KktVerdict::Minimum { evidence, multipliers: working_set.multipliers });
    }
    if scaled_length <= point.epsilon.powf(0.25) {
        let multipliers = working_set.multipliers;
        return Ok(KktVerdict::Correction { step, scaled_length, multipliers });
    }
    let step = search_newton_direction(prober, &working_set, &step, NOISE_MARGIN * noise)?;
    Ok(step.map_or(KktVerdict::Blocked, KktVerdict::Descent))
}

/// Whether both parts of the Newton step are within `tolerance` of each variable. The tangent part also passes if
/// its predicted reduction is within the `noise`.
fn is_stationary(
    x: &[f64],
    normal_step: &[f64],
    tangent: &TangentStep,
    tolerance: f64,
    noise: f64,
) -> bool {
    let is_short = |step: &[f64]| step.iter().zip(x).all(|(p, x)| p.abs() <= tolerance * x.abs());
    is_short(normal_step) && (is_short(&tangent.step) || tangent.predicted_reduction <= noise)
}

/// Backtracks along the Newton `step`, from the first constraint that it meets, until the Lagrangian falls by more
/// than `min_reduction`.
fn search_newton_direction<T: Scalar>(
    prober: &mut Prober<'_, '_, '_, T>,
    working_set: &WorkingSet,
    step: &[f64],
    min_reduction: f64,
) -> Result<Option<Vec<f64>>, Interrupt> {
    let multipliers = &working_set.multipliers;
    let max_value = prober.point.sample.compute_lagrangian(multipliers) - min_reduction;
    let mut step_length = apply_ratio_test(&prober.point, &working_set.indices, step);
    if step_length <= 0.0 {
        return Ok(None);
    }
    for _ in 0..MAX_BACKTRACKS {
        let sample = prober.evaluate(step, step_length, DerivativeOrder::Value)?;
        if sample.is_some_and(|sample| sample.compute_lagrangian(multipliers) < max_value) {
            return Ok(Some(step.iter().map(|entry| step_length * entry).collect()));
        }
        step_length /= 4.0;
    }
    Ok(None)
}

/// The fraction of `step` that keeps the bounds, and the linearised constraints outside `working_indices`.
fn apply_ratio_test(point: &TestPoint<'_>, working_indices: &[usize], step: &[f64]) -> f64 {
    let constraints = &point.sample.constraints;
    let compute_ratio = |i: usize| {
        let change = dot(constraints.get_gradient(i), step);
        let limit = if change > 0.0 { point.limits.upper[i] } else { point.limits.lower[i] };
        (change != 0.0).then(|| (limit - constraints.values[i]) / change)
    };
    let others = (0..constraints.len()).filter(|i| !working_indices.contains(i));
    others.filter_map(compute_ratio).fold(point.compute_max_step_length(step).min(1.0), f64::min)
}

#[test]
fn is_stationary_lets_the_noise_excuse_only_the_tangent_step() {
    let x = [1e6, 0.0];
    let tangent = TangentStep { step: vec![0.0, 1e-9], predicted_reduction: 1e-18 };
    assert!(is_stationary(&x, &[1e-3, 0.0], &tangent, 1e-8, 1e-16));
    assert!(!is_stationary(&x, &[1e-3, 0.0], &tangent, 1e-8, 1e-20));
    assert!(!is_stationary(&x, &[0.1, 0.0], &tangent, 1e-8, 1.0));
}

#[test]
fn apply_ratio_test_stops_at_the_first_constraint_outside_the_working_set() {
    use crate::problem::{ConstraintStructure, Region};
    let limits = ConstraintStructure {
        lower: vec![-1.0; 2],
        upper: vec![0.0, 3.0],
        ..ConstraintStructure::default()
    };
    let region = Region::default();
    let point = super::prober::create_test_point(&[0.0], &[0.0], &[1.0, 2.0], &limits, &region);
    assert_eq!(apply_ratio_test(&point, &[0], &[6.0]), 0.25);
    assert_eq!(apply_ratio_test(&point, &[], &[6.0]), 0.0);
}
