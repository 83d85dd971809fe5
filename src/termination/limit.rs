//! The certificate for a minimum at which the value and some variables are zero.
//!
//! A variable that vanishes has no significant digits, and a value that vanishes has no noise, so neither the
//! relative step nor the noise level can end such a run. The variables are set to zero instead: the value must not
//! increase, and that point must pass the test. The start and the reduction so far say only how near the run must
//! have come to it.

use super::check::Check;
use super::distances::NEAR;
use super::noise::SIGNIFICANT;
use super::probe::Sample;
use crate::base::Evidence;
use crate::base::prelude::*;
use crate::linalg::{add_multiple, infinity_norm, max_abs_term, sum_terms};
use crate::problem::{
    MIN_RELATIVE_SIZE, clamp, compute_variable_size, estimate_rounding_error, estimate_typical_size,
};

impl Check {
    /// Returns the evidence if the point is near a verified minimum at which some of its variables are zero.
    /// Otherwise the point and its model are as they were.
    pub(super) async fn test_limit_at_zero(&mut self) -> Option<Evidence> {
        let step = self.find_step_to_limit()?;
        let limit = self.probe.sample(|i| step[i]).await?;
        let reduction = -self.probe.total_rise(&limit);
        let distance = self.compute_distance_to_limit(&step);
        let is_near = distance <= self.options.tolerance
            && reduction <= self.options.max_remaining_reduction
            || reduction <= self.compute_negligible_reduction();
        if !is_near || reduction < -SIGNIFICANT * self.probe.noise() {
            return None;
        }
        let evidence = self.verify_limit(limit).await?;
        Some(Evidence { distance, reduction: reduction.max(0.0), ..evidence })
    }

    /// The step that sets the vanishing variables to zero, if there are any and the model does not pass without it.
    fn find_step_to_limit(&self) -> Option<Vec<f64>> {
        let Self { probe, options, model, .. } = self;
        let is_regular = model.doubtful().next().is_none();
        if is_regular && self.is_close_enough() || model.reduction > options.max_remaining_reduction
        {
            return None;
        }
        let is_vanishing = |i: usize| {
            let x = probe.x[i].abs();
            // Conjugate gradients do not resolve the step of a variable far below the others.
            let is_within_tolerance =
                x <= options.tolerance * MIN_RELATIVE_SIZE * probe.presumed[i];
            x <= NEAR * probe.presumed[i]
                && clamp(0.0, probe.region.bounds(i)) == 0.0
                && (!is_regular || is_within_tolerance || model.step[i].abs() >= NEAR * x)
        };
        let step = (0..probe.len()).map(|i| if is_vanishing(i) { -probe.x[i] } else { 0.0 });
        Some(Vec::from_iter(step)).filter(|step| infinity_norm(step) > 0.0)
    }

    /// The largest entry of `step`, relative to the size that its variable had at the start.
    fn compute_distance_to_limit(&self, step: &[f64]) -> f64 {
        let probe = &self.probe;
        max_abs_term([step, &probe.x, &probe.start], |[entry, x, start]| {
            entry / compute_variable_size(x, estimate_typical_size(start))
        })
    }

    /// The change of value that rounding each variable at its presumed scale would cause. A degenerate minimum is
    /// approached too slowly for the distance to end the run.
    fn compute_negligible_reduction(&self) -> f64 {
        let probe = &self.probe;
        let variation = sum_terms([&probe.diagonal[..], &probe.presumed], |[h, s]| h * s * s);
        probe.epsilon.powi(2) * variation.min(self.options.reduction)
    }

    /// Whether the Newton step in the variables that `step_to_limit` has set to zero lowers the value. They are then
    /// small, but do not vanish.
    async fn is_lower_beside_zero(&self, step_to_limit: &[f64]) -> bool {
        let Self { probe, model, .. } = self;
        let get_offset = |i: usize| if step_to_limit[i] == 0.0 { 0.0 } else { model.step[i] };
        if (0..probe.len()).all(|i| get_offset(i) == 0.0) {
            return false;
        }
        let min_reduction = SIGNIFICANT * estimate_rounding_error(probe.value, probe.epsilon);
        probe
            .sample(get_offset)
            .await
            .is_some_and(|sample| probe.total_rise(&sample) < -min_reduction)
    }

    /// Tests the point `limit`.
    async fn verify_limit(&mut self, limit: Sample) -> Option<Evidence> {
        let is_stationary = !self.probe.is_differenced()
            && self.probe.region.l1.is_empty()
            && self.model.free.iter().all(|&i| limit.gradient[i] == 0.0);
        // The positive definite model holds over so short a step.
        if is_stationary && self.model.doubtful().next().is_none() {
            self.check_gradient().await.ok()?;
            return Some(self.evidence(0));
        }
        let probe = &mut self.probe;
        let Sample { step, .. } = limit;
        let original_x = probe.x.clone();
        add_multiple(&mut probe.x, 1.0, &step);
        let original_value = probe.value;
        let original_gradient = core::mem::take(&mut probe.gradient);
        let original_noise = probe.measured_noise.take();
        let original_rounding = core::mem::take(&mut probe.known_rounding);
        let mut evidence = None;
        if self.probe.evaluate().await {
            self.measure().await;
            if !self.is_lower_beside_zero(&step).await {
                self.is_at_limit = true;
                evidence = self.certify().await.ok();
                self.is_at_limit = false;
            }
        }
        let probe = &mut self.probe;
        probe.x = original_x;
        probe.value = original_value;
        probe.gradient = original_gradient;
        probe.measured_noise = original_noise;
        probe.known_rounding = original_rounding;
        if evidence.is_none() {
            probe.clear_release();
            self.measure().await;
        }
        evidence
    }
}
