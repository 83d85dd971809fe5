//! The accuracy that a line search needs of the gradient, and assumes of the values.

use crate::base::prelude::*;
use crate::evaluator::{DifferenceSteps, RunOptions};
use crate::problem::{compute_bounded_scale, estimate_rounding_error};
use crate::solver::iterates::Iterates;

/// The largest error of a forward difference, as a fraction of the directional derivative. The next gradient may be
/// this much smaller than the current one.
const MAX_FORWARD_ERROR: f64 = 0.01;

/// The iterations after which central differences measure the curvatures again.
const CENTRAL_DIFFERENCE_PERIOD: u64 = 16;

/// Whether the error of forward differences, which cost half as much as central ones, is negligible beside the
/// `derivative` along `direction` and any `tolerance`.
#[inline]
pub(super) fn allows_forward_differences<T: Scalar>(
    iterates: &Iterates<T>,
    options: &RunOptions,
    difference_steps: &DifferenceSteps,
    direction: &[T],
    derivative: f64,
) -> bool {
    let is_central_due = (iterates.epoch_count + 1).is_multiple_of(CENTRAL_DIFFERENCE_PERIOD);
    if !options.structure.uses_differences || is_central_due {
        return false;
    }
    let Iterates { start, current, .. } = iterates;
    let noise = difference_steps.estimate_noise(current.value);
    let max_error = options
        .stopping_rules
        .tolerance
        .map_or(f64::INFINITY, |tolerance| MAX_FORWARD_ERROR * tolerance);
    let mut squared_relative_error = 0.0;
    for (i, entry) in direction.iter().enumerate().filter(|(_, entry)| !entry.is_zero()) {
        let bounds = options.region.bounds(i);
        let scale =
            compute_bounded_scale(current.x[i].as_f64(), start.x[i].as_f64(), bounds, T::EPSILON);
        let error = difference_steps.estimate_forward_error::<T>(i, scale, noise);
        if error > max_error {
            return false;
        }
        squared_relative_error += (error * entry.as_f64() / derivative).powi(2);
    }
    squared_relative_error <= MAX_FORWARD_ERROR * MAX_FORWARD_ERROR
}

/// The increase of the value that the line search attributes to rounding and noise.
pub(super) fn compute_allowed_increase<T: Scalar>(
    iterates: &Iterates<T>,
    options: &RunOptions,
    difference_steps: &DifferenceSteps,
) -> f64 {
    let value = iterates.current.value;
    // A finite-difference derivative is no evidence that a higher value is in fact lower.
    if options.structure.uses_differences {
        return difference_steps.estimate_noise(value);
    }
    // A value is usually a sum with a term or more for each variable. The upper limit keeps a third of its digits.
    let rounding_count =
        (iterates.variable_count() as f64 / 2.0).clamp(512.0, T::CBRT_EPSILON / T::EPSILON);
    4.0 * difference_steps.noise
        + rounding_count * estimate_rounding_error(value.as_f64(), T::EPSILON)
}
