//! A line search for the strong Wolfe conditions (Nocedal and Wright, Algorithms 3.5 and 3.6).
//!
//! With φ(α) the value at step length α, it extrapolates until a bracket contains a minimum of φ, and then zooms in by
//! interpolation. Where values differ only by noise, the derivative alone shows the decrease: these are the approximate
//! Wolfe conditions of Hager and Zhang (2005).

use super::backtracking::SUFFICIENT_DECREASE;
use crate::base::prelude::*;
use crate::base::stored;
use crate::problem::clamp;

/// c₂ in the curvature condition |φ′(α)| ≤ c₂·|φ′(0)|.
const CURVATURE_FACTOR: f64 = 0.9;

/// The maximum number of trials within a bracket.
const MAX_ZOOMS: u64 = 40;

/// After this many trials within a bracket, φ is taken not to be smooth there.
const MAX_SMOOTH_ZOOMS: u64 = 3;

/// The zoom ends when the bracket's width is this fraction of its upper end.
const MIN_RELATIVE_WIDTH: f64 = 1e-6;

/// One evaluation on the line.
#[derive(Clone, Copy, Default)]
struct Trial {
    step_length: f64,
    /// φ(α) − φ(0).
    value_change: f64,
    /// φ′(α).
    derivative: f64,
}

/// The state of one search. Its owner evaluates at `step_length` and calls [`add_trial`](Self::add_trial), in turn.
#[derive(Clone, Default)]
pub(crate) struct LineSearch {
    pub step_length: f64,
    /// φ′(0).
    pub initial_derivative: f64,
    /// The change of value that rounding and noise can cause.
    pub noise_level: f64,
    /// The step length at which the line first meets a bound. φ′ is discontinuous there.
    breakpoint: f64,
    /// The longest step that is known to be too short.
    lower: Trial,
    /// The shortest step that is known to be too long. `None` while the search extrapolates.
    upper: Option<Trial>,
    zoom_count: u64,
}

stored!(Trial { "step": step_length, "rise": value_change, "slope": derivative });
stored!(LineSearch {
    "step": step_length,
    "first_slope": initial_derivative,
    "allowance": noise_level,
    "breakpoint": breakpoint,
    "short": lower,
    "long": upper,
    "trials": zoom_count,
});

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Decision {
    Accept,
    /// Evaluate at the new `step_length`.
    Retry,
    Fail,
    /// φ decreases to −∞.
    Unbounded,
}

impl LineSearch {
    pub fn new(
        step_length: f64,
        initial_derivative: f64,
        noise_level: f64,
        breakpoint: f64,
    ) -> Self {
        let lower = Trial { step_length: 0.0, value_change: 0.0, derivative: initial_derivative };
        Self {
            step_length,
            initial_derivative,
            noise_level,
            breakpoint,
            lower,
            upper: None,
            zoom_count: 0,
        }
    }

    /// Whether some trial was too long.
    pub fn has_retried(&self) -> bool {
        self.zoom_count > 0
    }

    /// Takes the evaluation at `step_length`. On a projected path, `predicted_change` is the first-order change for
    /// the actual displacement. Its default is α·φ′(0).
    pub fn add_trial(
        &mut self,
        value_change: f64,
        derivative: f64,
        predicted_change: Option<f64>,
    ) -> Decision {
        let trial = Trial { step_length: self.step_length, value_change, derivative };
        let predicted_change =
            predicted_change.unwrap_or(self.step_length * self.initial_derivative).min(0.0);
        let has_decreased = self.has_sufficient_decrease(trial, predicted_change);
        if self.zoom_count > MAX_ZOOMS {
            return if has_decreased { Decision::Accept } else { Decision::Fail };
        }
        if has_decreased && self.meets_curvature_condition(trial) {
            return Decision::Accept;
        }

        let previous_lower = self.lower;
        if has_decreased && derivative < 0.0 {
            self.lower = trial;
        } else {
            self.set_upper(trial);
        }
        match self.upper {
            None => {
                self.step_length = extrapolate(previous_lower, trial);
                Decision::Retry
            }
            Some(upper) if self.is_unbounded(upper) => Decision::Unbounded,
            Some(upper) => self.zoom(upper),
        }
    }

    /// Armijo's condition φ(α) − φ(0) < c₁·`predicted_change`, or its approximate form φ′(α) ≤ (2c₁ − 1)·φ′(0).
    fn has_sufficient_decrease(&self, trial: Trial, predicted_change: f64) -> bool {
        let Trial { value_change, derivative, .. } = trial;
        if !(value_change.is_finite() && derivative.is_finite()) {
            return false;
        }
        // A value above that of a shorter step shows that there is a minimum between the two.
        if value_change > self.lower.value_change + self.noise_level {
            return false;
        }
        if value_change.abs() <= self.noise_level {
            return derivative <= (2.0 * SUFFICIENT_DECREASE - 1.0) * self.initial_derivative;
        }
        // Next to a singularity such as that of a logarithm, φ′(0) is so large that no step meets Armijo's condition.
        let is_near_singularity = self.zoom_count >= MAX_SMOOTH_ZOOMS && derivative < 0.0;
        let meets_armijo = value_change < SUFFICIENT_DECREASE * predicted_change;
        -value_change > self.noise_level && (meets_armijo || is_near_singularity)
    }

    /// |φ′(α)| ≤ c₂·|φ′(0)|, relaxed where the jump of φ′ at the breakpoint may skip that range.
    fn meets_curvature_condition(&self, trial: Trial) -> bool {
        if trial.step_length == self.breakpoint && self.upper.is_some() {
            return true;
        }
        let min_derivative = CURVATURE_FACTOR * self.initial_derivative;
        let is_past_breakpoint = trial.step_length > self.breakpoint;
        trial.derivative >= min_derivative
            && (trial.derivative <= -min_derivative || is_past_breakpoint)
    }

    fn set_upper(&mut self, mut trial: Trial) {
        // A NaN from an overflow before a value of −∞ is no evidence that φ is bounded.
        let was_unbounded = self.upper.is_some_and(|upper| upper.value_change == f64::NEG_INFINITY);
        if was_unbounded && trial.value_change.is_nan() {
            trial.value_change = f64::NEG_INFINITY;
        }
        self.upper = Some(trial);
    }

    /// Whether φ decreases all the way to a value of −∞ at `upper`. That value alone is no proof: a long step can reach
    /// it beyond a minimum, through the logarithm of a sum that underflows.
    fn is_unbounded(&self, upper: Trial) -> bool {
        let lower = self.lower;
        let is_concave = lower.step_length > 0.0 && lower.derivative <= self.initial_derivative;
        let is_bracket_narrow = 2.0 * lower.step_length >= upper.step_length;
        upper.value_change == f64::NEG_INFINITY
            && (is_concave || is_bracket_narrow || self.zoom_count >= MAX_ZOOMS)
    }

    /// Chooses the next step length within the bracket.
    fn zoom(&mut self, upper: Trial) -> Decision {
        self.zoom_count += 1;
        let width = upper.step_length - self.lower.step_length;
        if self.zoom_count > MAX_ZOOMS || width <= MIN_RELATIVE_WIDTH * upper.step_length {
            return self.fall_back_to_lower();
        }
        // While no step has succeeded, each trial may contract ten times as much as the previous one.
        let min_fraction = if self.lower.step_length > 0.0 {
            0.1
        } else {
            0.1.powi(self.zoom_count.min(5) as i32)
        };
        let fraction = clamp(self.interpolate(upper), (min_fraction, 0.9));
        let interpolated = self.lower.step_length + width * fraction;

        // The minimum is often at the breakpoint, where interpolation cannot find it.
        let breakpoint = self.breakpoint;
        let contains_breakpoint =
            self.lower.step_length < breakpoint && breakpoint < upper.step_length;
        let is_near_breakpoint = breakpoint / 2.0 < interpolated && interpolated < breakpoint;
        let tries_breakpoint =
            contains_breakpoint && (is_near_breakpoint || self.zoom_count >= MAX_SMOOTH_ZOOMS);
        self.step_length = if tries_breakpoint { breakpoint } else { interpolated };
        Decision::Retry
    }

    /// Drops the curvature condition, and repeats the best trial if its decrease exceeds the noise.
    fn fall_back_to_lower(&mut self) -> Decision {
        self.step_length = self.lower.step_length;
        self.zoom_count = MAX_ZOOMS + 1;
        if -self.lower.value_change > self.noise_level { Decision::Retry } else { Decision::Fail }
    }

    /// The minimum of the polynomial that interpolates the bracket's ends, as a fraction t of its width (section 3.5).
    fn interpolate(&self, upper: Trial) -> f64 {
        // Scale φ to p(t) with p(0) = 0 and p′(0) = −1, so that no intermediate result overflows.
        let lower = self.lower;
        let width = upper.step_length - lower.step_length;
        let value_difference = upper.value_change - lower.value_change;
        let end_value = value_difference / width / -lower.derivative;
        let end_derivative = upper.derivative / -lower.derivative;

        if end_derivative.is_nan() && end_value.is_finite() {
            // The parabola through p(1).
            return 0.5 / (1.0 + end_value);
        }
        if !(end_derivative.is_finite() && end_value.is_finite()) {
            // The step has left the domain, perhaps by many orders of magnitude.
            return if lower.step_length == 0.0 {
                0.25.powi(self.zoom_count.min(8) as i32)
            } else {
                0.5
            };
        }
        if value_difference.abs() <= 16.0 * self.noise_level && end_derivative > 0.0 {
            // The values are mostly noise, so take the secant step on p′.
            return 1.0 / (1.0 + end_derivative);
        }
        // The cubic p(t) = a·t³ + b·t² − t.
        let a = end_derivative - 1.0 - 2.0 * end_value;
        let b = 3.0 * end_value + 2.0 - end_derivative;
        let minimizer = 1.0 / (b + (b * b + 3.0 * a).sqrt());
        if minimizer > 0.0 { minimizer } else { 0.1 }
    }
}

/// The secant step towards φ′ = 0 from two trials that were too short, within limits on its growth.
fn extrapolate(previous: Trial, last: Trial) -> f64 {
    // The limit itself grows, so that a first step that is many orders of magnitude too short costs few trials.
    let max_growth = if previous.step_length > 0.0 {
        (2.0 * last.step_length / previous.step_length).clamp(4.0, 1e3)
    } else {
        4.0
    };
    let max_step_length = max_growth * last.step_length;
    let interval = last.step_length - previous.step_length;
    let secant_root =
        last.step_length + interval * last.derivative / (previous.derivative - last.derivative);
    if secant_root > last.step_length {
        clamp(secant_root, (2.0 * last.step_length, max_step_length))
    } else {
        max_step_length
    }
}
