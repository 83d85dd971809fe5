//! Searches by values, for points where the derivatives show no descent direction.

use super::prober::{Prober, Sample};
use crate::base::Random;
use crate::base::prelude::*;
use crate::evaluator::{DerivativeOrder, Interrupt};
use crate::linalg::dot;

/// The step lengths of a search, in scales.
const STEP_LENGTHS: [f64; 3] = [0.5, 0.03, 0.002];

/// The same for the violation. With no derivative to give a length, a limit may be many scales away.
const VIOLATION_STEP_LENGTHS: [f64; 6] = [0.5, 0.03, 0.002, 8.0, 128.0, 2048.0];

/// The random directions of a search. A product of variables has the descending sign along half of them.
const RANDOM_DIRECTION_COUNT: usize = 8;

/// A step counts as leaving a stationary point of the violation if it lowers that by this fraction, beyond
/// what the gradient predicts.
const MIN_VIOLATION_REDUCTION: f64 = 0.01;

/// Returns the first step to a point that `is_lower` accepts, along ±(1, …, 1) in scales or a random direction.
fn search_directions<T: Scalar>(
    prober: &mut Prober<'_, '_, '_, T>,
    step_lengths: &[f64],
    is_lower: impl Fn(&Prober<'_, '_, '_, T>, &Sample) -> bool,
) -> Result<Option<Vec<f64>>, Interrupt> {
    let mut random = Random::new(prober.evaluator.options.seed, 1);
    for k in 0..2 + RANDOM_DIRECTION_COUNT {
        let get_weight = |_| [1.0, -1.0].get(k).copied().unwrap_or_else(|| random.weight());
        let direction = prober.point.create_inward_direction(get_weight);
        for &step_length in step_lengths {
            let sample = prober.evaluate(&direction, step_length, DerivativeOrder::Value)?;
            if sample.is_some_and(|sample| is_lower(prober, &sample)) {
                return Ok(Some(direction.iter().map(|entry| step_length * entry).collect()));
            }
        }
    }
    Ok(None)
}

/// Returns a step to a feasible point whose value is lower by more than `min_reduction`.
pub(super) fn find_lower_feasible_point<T: Scalar>(
    prober: &mut Prober<'_, '_, '_, T>,
    min_reduction: f64,
) -> Result<Option<Vec<f64>>, Interrupt> {
    search_directions(prober, &STEP_LENGTHS, |Prober { point, .. }, sample| {
        let mut values = sample.constraints.values.iter().enumerate();
        sample.value < point.sample.value - min_reduction
            && values.all(|(i, &value)| point.compute_violation(i, value) == 0.0)
    })
}

/// Returns a step that leaves a saddle or a maximum of Σ `weights[i]`·violationᵢ², if the search finds one.
pub(crate) fn find_lower_violation<T: Scalar>(
    prober: &mut Prober<'_, '_, '_, T>,
    weights: &[f64],
) -> Result<Option<Vec<f64>>, Interrupt> {
    search_directions(prober, &VIOLATION_STEP_LENGTHS, |Prober { point, .. }, sample| {
        let sum_squares = |sample: &Sample| -> f64 {
            let values = sample.constraints.values.iter().enumerate();
            values.map(|(i, &value)| weights[i] * point.compute_violation(i, value).powi(2)).sum()
        };
        // A convex function is nowhere below its tangent plane.
        let centre = &point.sample;
        let step = Vec::from_iter(sample.x.iter().zip(&centre.x).map(|(to, from)| to - from));
        let compute_term = |(i, &value): (usize, &f64)| {
            let change = dot(centre.constraints.get_gradient(i), &step);
            2.0 * weights[i] * point.compute_violation(i, value) * change
        };
        let linear_change: f64 =
            centre.constraints.values.iter().enumerate().map(compute_term).sum();
        sum_squares(sample)
            < (1.0 - MIN_VIOLATION_REDUCTION) * sum_squares(centre) + linear_change.min(0.0)
    })
}
