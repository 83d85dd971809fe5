//! The scale of a variable, and the rounding error of a value.

use crate::base::prelude::*;

/// An answer of zero has no significant digits, so a variable counts as at least this fraction of its typical size.
pub(crate) const MIN_RELATIVE_SIZE: f64 = 1e-4;

/// The size that a `start` suggests for a variable that later approaches zero.
///
/// A start below 1 indicates small units. A larger one may only be far from the minimum.
#[inline]
pub(crate) fn estimate_typical_size(start: f64) -> f64 {
    if start == 0.0 { 1.0 } else { start.abs().min(1.0) }
}

/// The distance along a variable over which the objective's curvature is presumed to change.
#[inline]
pub(crate) fn compute_scale(x: f64, start: f64) -> f64 {
    x.abs().max(estimate_typical_size(start))
}

/// [`compute_scale`], limited to the width of the bounds, but to no less than √`epsilon`·|x|.
pub(crate) fn compute_bounded_scale(
    x: f64,
    start: f64,
    (lower, upper): (f64, f64),
    epsilon: f64,
) -> f64 {
    compute_scale(x, start).min((upper - lower).max(Float::sqrt(epsilon) * x.abs()))
}

/// The denominator of a variable's relative step.
#[inline]
pub(crate) fn compute_variable_size(x: f64, typical_size: f64) -> f64 {
    x.abs().max(MIN_RELATIVE_SIZE * typical_size)
}

/// The error of a `value` that has been rounded once: a lower bound on its noise.
#[inline]
pub(crate) fn estimate_rounding_error(value: f64, epsilon: f64) -> f64 {
    let underflow =
        if epsilon > f64::EPSILON { f32::MIN_POSITIVE.into() } else { f64::MIN_POSITIVE };
    epsilon / 2.0 * value.abs() + underflow
}
