//! The size of each variable, computed from the point and its curvature.
//!
//! A variable's typical size is the move that changes the objective as much as the point as a whole does:
//! √(V/Hᵢᵢ), where V = Σ Hⱼⱼ·xⱼ² + |f|. It has the variable's unit, and does not depend on the start. It is at
//! most 1, so that a large offset in the value or in another variable does not loosen the test.

use super::probe::Probe;
use crate::base::prelude::*;
use crate::evaluator::MIN_SIGNAL_TO_NOISE;
use crate::linalg::{max_abs_term, sum_terms};
use crate::problem::{compute_bounded_scale, compute_variable_size};

/// The denominator of the relative step of a variable at `x`, with this `curvature` and probe `scale`.
#[inline(always)]
fn compute_size(total_variation: f64, [x, curvature, scale, presumed_scale]: [f64; 4]) -> f64 {
    let measured_size = Float::sqrt(total_variation / curvature);
    let is_measured = measured_size < f64::INFINITY;
    // A probe narrows the scale if the objective is no parabola over the presumed one.
    let limit = if is_measured && scale >= presumed_scale { 1.0 } else { scale.min(1.0) };
    compute_variable_size(x, measured_size.min(limit)).max(f64::MIN_POSITIVE)
}

impl Probe {
    /// Updates the variables' sizes, after `diagonal` has been measured.
    pub(super) fn update_sizes(&mut self) {
        let variation = sum_terms([&self.diagonal[..], &self.x], |[h, x]| h * x * x);
        self.total_variation = variation + self.value.abs();
    }

    /// The denominator of variable `i`'s relative step.
    pub(super) fn get_size(&self, i: usize) -> f64 {
        let entries = [self.x[i], self.diagonal[i], self.scale[i], self.presumed[i]];
        compute_size(self.total_variation, entries)
    }

    /// The largest entry of `step`, relative to its variable's size.
    pub(super) fn compute_relative_step(&self, step: &[f64]) -> f64 {
        let total_variation = self.total_variation;
        max_abs_term(
            [step, &self.x, &self.diagonal, &self.scale, &self.presumed],
            move |[entry, others @ ..]| entry / compute_size(total_variation, others),
        )
    }

    /// Narrows each scale at which one rounding error would exceed the variable's own size. Probes of the noise at
    /// such a scale would measure that of much higher values, so any such measurement is discarded.
    pub(super) fn narrow_oversized_scales(&mut self) {
        for i in 0..self.len() {
            let size = Float::sqrt(self.total_variation / self.diagonal[i]);
            if size.is_normal() && size < MIN_SIGNAL_TO_NOISE * self.epsilon * self.scale[i] {
                self.scale[i] = size;
                self.measured_noise = None;
            }
        }
    }

    /// Widens each scale that is far below √(|f|/Hᵢᵢ), at which the values resolve the usual probe. Such a scale
    /// comes from a start that stands for zero. Returns whether any has changed.
    pub(super) fn widen_unresolved_scales(&mut self) -> bool {
        let mut has_changed = false;
        for i in 0..self.len() {
            let (curvature, scale) = (self.diagonal[i], self.presumed[i]);
            if scale >= 1.0 || curvature == 0.0 {
                continue;
            }
            let typical_size = Float::sqrt(self.value.abs() / curvature).min(1.0);
            let bounds = self.region.bounds(i);
            let widened_scale =
                compute_bounded_scale(self.x[i], typical_size, bounds, self.epsilon);
            if widened_scale > MIN_SIGNAL_TO_NOISE.sqrt() * scale {
                self.start[i] = typical_size.copysign(self.start[i]);
                self.presumed[i] = widened_scale;
                self.intervals.iter_mut().for_each(|intervals| intervals.discard(i));
                has_changed = true;
            }
        }
        has_changed
    }
}
