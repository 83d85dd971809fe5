//! The projected search path x(α) = P(x + α·d) under bounds or L1 (Nocedal and Wright, 16.7).
//!
//! P clamps each variable to its [`Face`] at x. The path is piecewise linear, with a breakpoint wherever a variable
//! reaches the end of its face.

use crate::base::prelude::*;
use crate::evaluator::Point;
use crate::linalg::{fold_with_limits, map_with_limits};
use crate::problem::{Face, Region};

/// Lengthens the signed `distance_to_bound` by a few rounding errors of `T`, so that a step by it reaches the bound.
#[inline(always)]
pub(super) fn overshoot_bound<T: Scalar>(distance_to_bound: f64) -> f64 {
    distance_to_bound * (1.0 + 4.0 * T::EPSILON)
}

/// Zeroes the components of `direction` that a bound blocks at `start`. Returns the directional derivative, and the
/// step length of the first breakpoint.
pub(crate) fn project_direction<T: Scalar>(
    region: &Region,
    start: &Point<T>,
    direction: &mut [T],
) -> (f64, f64) {
    let [derivative, first_breakpoint] = fold_with_limits(
        region.limits(),
        (Some(direction), [&start.x, &start.gradient]),
        #[inline(always)]
        |limits, component, [x, gradient]| {
            let face = Face::new(limits, x, gradient);
            let distance_to_bound = face.bound(component) - x;
            let can_move = (distance_to_bound != 0.0) & (component != 0.0);
            let component = if can_move { component } else { 0.0 };
            let breakpoint = if can_move {
                overshoot_bound::<T>(distance_to_bound) / component
            } else {
                f64::INFINITY
            };
            (component, [component * face.derivative, breakpoint])
        },
        // The sum of the derivatives, and the minimum of the breakpoints.
        ([0.0, f64::INFINITY], |a, b| [a[0] + b[0], if b[1] < a[1] { b[1] } else { a[1] }]),
    );
    (derivative, first_breakpoint)
}

/// Sets `x` to P(`x`), for the faces at `start`.
pub(crate) fn project_onto_faces<T: Scalar>(region: &Region, start: &Point<T>, x: &mut [T]) {
    map_with_limits(
        region.limits(),
        x,
        [&start.x, &start.gradient],
        #[inline(always)]
        |limits, x, [start_x, start_gradient]| Face::new(limits, start_x, start_gradient).clamp(x),
    );
}

/// Returns the derivative along the path at `trial`, and the first-order change of value from `start` to `trial`.
/// Both include the L1 penalty.
pub(crate) fn differentiate_path<T: Scalar>(
    region: &Region,
    start: &Point<T>,
    direction: &[T],
    trial: &Point<T>,
) -> (f64, f64) {
    let [derivative, predicted_change] = fold_with_limits(
        region.limits(),
        (None, [&start.x, &start.gradient, direction, &trial.x, &trial.gradient]),
        #[inline(always)]
        |limits, _, [start_x, start_gradient, component, trial_x, trial_gradient]| {
            let face = Face::new(limits, start_x, start_gradient);
            let penalty_derivative = face.derivative - start_gradient;
            let derivative = component * (trial_gradient + penalty_derivative);
            let is_blocked = trial_x == face.bound(component);
            let predicted_change = face.derivative * (trial_x - start_x);
            (0.0, [if is_blocked { 0.0 } else { derivative }, predicted_change])
        },
        ([0.0; 2], |a, b| [a[0] + b[0], a[1] + b[1]]),
    );
    (derivative, predicted_change)
}
