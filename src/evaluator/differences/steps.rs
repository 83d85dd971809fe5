//! The step policy of all finite differences.
//!
//! A central step starts at ∛ε times the variable's scale. Once an interval search has measured the curvature f″,
//! it starts from that search's step, and a forward step is 2√(noise/f″) (Gill, Murray, Saunders and Wright, 1983).

use super::interval::{LineDerivatives, LineShape, ProbeLine, compute_central_step};
use crate::base::prelude::*;
use crate::base::{NamedArrays, Stop, Stored, field_name, filled};
use crate::evaluator::budget::Budget;
use crate::problem::{Region, clamp, compute_bounded_scale, estimate_rounding_error};

/// What finite differences have measured of one function. It is part of a run's state.
#[derive(Clone, Default)]
pub(crate) struct DifferenceSteps {
    /// The noise that a convergence test has measured in the values. Zero until one has.
    pub noise: f64,
    /// For each variable, the central step divided by its scale. Zero until it is measured.
    pub relative_steps: Vec<f64>,
    /// For each variable, the second derivative. Zero if it is below the noise.
    pub curvatures: Vec<f64>,
    /// Whether over half of the variables showed no parabola in the last gradient.
    pub(super) is_irregular: bool,
}

impl Stored for DifferenceSteps {
    fn save<'a>(&'a self, name: &str, arrays: &mut NamedArrays<'a>) {
        self.noise.save(&field_name(name, "noise"), arrays);
        self.is_irregular.save(&field_name(name, "is_irregular"), arrays);
        self.relative_steps.save(&field_name(name, "steps"), arrays);
        self.curvatures.save(&field_name(name, "curvatures"), arrays);
    }

    /// Steps that are missing are measured again.
    fn load(&mut self, name: &str, arrays: &NamedArrays<'_>) -> Option<()> {
        self.is_irregular.load(&field_name(name, "is_irregular"), arrays);
        self.relative_steps.load(&field_name(name, "steps"), arrays);
        self.curvatures.load(&field_name(name, "curvatures"), arrays);
        self.noise.load(&field_name(name, "noise"), arrays)
    }
}

/// The forward step that corresponds to a `central_step`: the default steps are √ε and ∛ε.
pub(super) fn convert_to_forward_step<T: Scalar>(central_step: f64) -> f64 {
    central_step * (T::EPSILON.sqrt() / T::CBRT_EPSILON)
}

impl DifferenceSteps {
    pub fn new(variable_count: usize) -> Result<Self, Error> {
        let relative_steps = filled(0.0, variable_count)?;
        let curvatures = filled(0.0, variable_count)?;
        Ok(Self { relative_steps, curvatures, ..Self::default() })
    }

    /// Discards the step of variable `i`.
    pub fn discard(&mut self, i: usize) {
        if let Some(relative_step) = self.relative_steps.get_mut(i) {
            *relative_step = 0.0;
        }
    }

    /// Discards every step and curvature.
    pub fn clear(&mut self) {
        self.relative_steps.fill(0.0);
        self.curvatures.fill(0.0);
    }

    /// Whether the differences appear to suffer from noise that no convergence test has measured yet.
    #[inline]
    pub fn has_unmeasured_noise(&self) -> bool {
        self.is_irregular && self.noise == 0.0
    }

    /// The noise in values near `value`: at least its rounding error.
    #[inline]
    pub fn estimate_noise<T: Scalar>(&self, value: T) -> f64 {
        self.noise.max(estimate_rounding_error(value.as_f64(), T::EPSILON))
    }

    /// The central step of variable `i` divided by its scale, if it has been measured.
    pub fn get_relative_step(&self, i: usize) -> Option<f64> {
        self.relative_steps.get(i).copied().filter(|&step| step > 0.0)
    }

    /// The central step to try first: the last one, unless it is longer than the noise now requires.
    pub fn choose_central_step(
        &self,
        i: usize,
        line: &ProbeLine,
        default_relative_step: f64,
    ) -> f64 {
        let default_step = default_relative_step * line.scale;
        match self.get_relative_step(i) {
            None => default_step,
            Some(step) if self.curvatures[i] == 0.0 => step * line.scale,
            Some(step) => {
                let required_step =
                    compute_central_step(line.noise, self.curvatures[i], line.scale);
                (step * line.scale).min(required_step.max(default_step))
            }
        }
    }

    /// The forward step of variable `i`, if its central step has been measured.
    pub fn choose_forward_step<T: Scalar>(&self, i: usize, scale: f64, noise: f64) -> Option<f64> {
        let central_step = self.get_relative_step(i)? * scale;
        let optimal_step = 2.0 * (noise / self.curvatures[i].abs()).sqrt();
        // The lower limit allows for noise above its estimate.
        Some(optimal_step.min(central_step / 8.0).max(convert_to_forward_step::<T>(central_step)))
    }

    /// The error of a forward difference in variable `i`. Infinite if it has no step.
    pub fn estimate_forward_error<T: Scalar>(&self, i: usize, scale: f64, noise: f64) -> f64 {
        self.choose_forward_step::<T>(i, scale, noise).map_or(f64::INFINITY, |step| {
            2.0 * noise / step + self.curvatures[i].abs() * step / 4.0
        })
    }

    pub fn record(&mut self, i: usize, scale: f64, derivatives: &LineDerivatives) {
        let is_resolved = derivatives.shape != LineShape::Unresolved;
        self.relative_steps[i] = derivatives.step / scale;
        self.curvatures[i] = if is_resolved { derivatives.curvature } else { 0.0 };
    }
}

/// What the finite differences at one point read and update.
pub(in crate::evaluator) struct DifferenceContext<'a, T> {
    pub region: &'a Region,
    /// The point that gives each variable its typical size.
    pub typical_x: &'a [T],
    pub steps: &'a mut DifferenceSteps,
    pub budget: &'a mut Budget,
    /// The budget that has refused a probe, if one has.
    pub exhausted_budget: Option<Stop>,
}

impl<T: Scalar> DifferenceContext<'_, T> {
    /// The bounds of variable `i`, within the range of `T`.
    fn get_finite_bounds(&self, i: usize) -> (f64, f64) {
        let (lower, upper) = self.region.bounds(i);
        let max_value = T::max_value().as_f64();
        (lower.max(-max_value), upper.min(max_value))
    }

    /// The line along variable `i`, whose value is `x`.
    pub fn create_line(&self, i: usize, x: T, noise: f64) -> ProbeLine {
        let typical_x = self.typical_x[i].as_f64();
        ProbeLine::along_variable(
            x.as_f64(),
            typical_x,
            self.get_finite_bounds(i),
            noise,
            T::EPSILON,
        )
    }

    /// `x + offset`, within the bounds of variable `i` and rounded to `T`.
    pub fn displace(&self, i: usize, x: T, offset: f64) -> T {
        T::from_f64(clamp(x.as_f64() + offset, self.get_finite_bounds(i)))
    }

    /// Charges one probe, if the budgets leave `reserved_count` more after it. Returns whether they do.
    pub fn charge_probe(&mut self, reserved_count: u64) -> bool {
        let result = self.budget.check(reserved_count + 1);
        match result {
            Ok(()) => self.budget.charge(),
            Err(stop) => self.exhausted_budget = Some(stop),
        }
        result.is_ok()
    }
}

impl ProbeLine {
    /// The line along a variable whose value is `x`.
    pub fn along_variable(
        x: f64,
        typical_x: f64,
        bounds: (f64, f64),
        noise: f64,
        epsilon: f64,
    ) -> Self {
        Self {
            distance_to_bound: [x - bounds.0, bounds.1 - x],
            step_limits: (0.0, x.abs().max(1.0) / 4.0),
            ulp: epsilon * x.abs(),
            scale: compute_bounded_scale(x, typical_x, bounds, epsilon),
            noise,
            epsilon,
        }
    }
}
