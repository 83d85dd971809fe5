//! The steps of an update rule on the gradient over all rows, and the diagnosis of a rate that does not converge.

use super::divergence::{
    describe_divergence, describe_non_finite_trial, is_diverging, suggest_stable_rate,
};
use crate::base::prelude::*;
use crate::base::{ErrorKind, stored};
use crate::evaluator::{Point, RunOptions};
use crate::linalg::{distance, infinity_norm};
use crate::rules::{Gradient, RuleState, Update, UpdateRule};
use crate::solver::iterates::Iterates;
use crate::solver::test_exchange::TestTrigger;
use crate::solver::test_schedule::GradientThreshold;
use crate::termination::{has_diverging_iterates, unbounded};

/// The iterations after which a run with no budget fails.
const MAX_ITERATIONS: u64 = 1_000_000;

/// The iterations without progress after which a run with no budget may fail. It is also the period of the test for
/// slow progress.
const MAX_IDLE_ITERATIONS: u64 = 2048;

/// Fewer iterations without progress than this are ordinary oscillation.
const MIN_IDLE_ITERATIONS: u64 = 32;

pub(crate) struct Descent<T: Scalar> {
    pub(super) update: Update<T>,
    pub(super) rule_state: RuleState<T>,
    pub(super) gradient_threshold: GradientThreshold,
    /// The highest curvature over which a step overshot.
    overshoot_curvature: f64,
    /// The steps in a row that left x unchanged.
    unchanged_step_count: u64,
    /// The steps in a row that lowered the value, though not below the best.
    recovery_step_count: u64,
}

stored!(Descent<T> {
    "rule": rule_state,
    "threshold": gradient_threshold,
    "descent.curvature": overshoot_curvature,
    "descent.frozen": unchanged_step_count,
    "descent.recovering": recovery_step_count,
});

impl<T: Scalar> Descent<T> {
    pub(super) fn new(update: Update<T>, variable_count: usize) -> Result<Self, Error> {
        Ok(Self {
            rule_state: update.first_state(variable_count)?,
            update,
            gradient_threshold: GradientThreshold::default(),
            overshoot_curvature: 0.0,
            unchanged_step_count: 0,
            recovery_step_count: 0,
        })
    }

    /// Sets the trial to the rule's step from the current point.
    #[inline]
    pub(super) fn apply_rule(
        &mut self,
        iterates: &mut Iterates<T>,
        rate: f64,
    ) -> Result<(), Error> {
        iterates.rate = rate;
        let Iterates { current, trial, .. } = iterates;
        let is_finite = self.update.apply(
            &mut self.rule_state,
            rate,
            Some(&current.x),
            &mut trial.x,
            &current.gradient,
        )?;
        if is_finite { Ok(()) } else { Err(self.describe_overflow(iterates)) }
    }

    /// Accepts the evaluated trial, unless it shows divergence.
    #[inline]
    pub(super) fn accept_trial(&mut self, iterates: &mut Iterates<T>) -> Result<(), Error> {
        self.detect_divergence(iterates)?;
        let Iterates { start, current, trial, .. } = &*iterates;
        let is_tied = trial.value == current.value && trial.gradient_norm == current.gradient_norm;
        let is_unchanged = is_tied && trial.x == current.x;
        self.unchanged_step_count = if is_unchanged { self.unchanged_step_count + 1 } else { 0 };
        // A move along a constant gradient is progress, even if the value is too coarse to show it.
        let distance_from_start = |point: &Point<T>| distance(&start.x, &point.x);
        let is_leaving_start = is_tied
            && trial.value == start.value
            && (f64::MIN_POSITIVE..distance_from_start(trial))
                .contains(&distance_from_start(current));
        // So is a steady decrease, though momentum once passed through a lower point.
        let is_recovering = (iterates.best_value()..current.value).contains(&trial.value);
        self.recovery_step_count = if is_recovering { self.recovery_step_count + 1 } else { 0 };
        iterates.accept_trial(iterates.rate);
        if is_leaving_start || self.recovery_step_count > self.get_memory_length() {
            iterates.last_progress_epoch = iterates.epoch_count;
        }
        Ok(())
    }

    /// [`accept_trial`](Self::accept_trial) and [`apply_rule`](Self::apply_rule) in one pass, which also clears the
    /// gradient. It needs a bare update, a current point that is the best, and a lower trial.
    ///
    /// The gradient norm is known only after the step. So the step is written to the spare vector, and the current
    /// point survives a gradient that is not finite.
    #[inline(always)]
    pub(super) fn accept_and_apply_rule(
        &mut self,
        iterates: &mut Iterates<T>,
        rule: &impl UpdateRule<T>,
        value: T,
        rate: f64,
    ) -> Result<(), Error> {
        let (Point { x, gradient, .. }, spare) = iterates.get_trial_and_spare();
        let mut gradient_norm = T::nan();
        let gradient = Gradient::Spent { entries: gradient, norm: &mut gradient_norm };
        let is_finite = self.rule_state.step(rule, rate, Some(x), spare, gradient)?;
        if gradient_norm.is_nan() || gradient_norm >= iterates.max_gradient_norm {
            iterates.trial.value = value;
            iterates.trial.gradient_norm = gradient_norm;
            self.detect_divergence(iterates)?;
        }
        iterates.accept_lower_trial(value, gradient_norm);
        iterates.rate = rate;
        self.unchanged_step_count = 0;
        self.recovery_step_count = 0;
        if is_finite { Ok(()) } else { Err(self.describe_overflow(iterates)) }
    }

    /// Why the current point should have the convergence test, if it should.
    #[inline]
    pub(super) fn find_test_trigger(
        &self,
        iterates: &Iterates<T>,
        options: &RunOptions,
    ) -> Option<TestTrigger> {
        if self.gradient_threshold.is_test_due(iterates, options) {
            return Some(TestTrigger::Converging);
        }
        // A shorter pause may be only momentum at a turning point.
        if self.unchanged_step_count == self.get_memory_length() / 16 {
            return Some(TestTrigger::Stalled);
        }
        let epoch_count = iterates.epoch_count;
        let is_routine = iterates.count_idle_epochs() < MIN_IDLE_ITERATIONS
            && !epoch_count.is_multiple_of(MAX_IDLE_ITERATIONS)
            && epoch_count < MAX_ITERATIONS;
        if is_routine { None } else { self.find_stagnation(iterates, options) }
    }

    fn find_stagnation(&self, iterates: &Iterates<T>, options: &RunOptions) -> Option<TestTrigger> {
        let current = &iterates.current;
        let epoch_count = iterates.epoch_count;
        if epoch_count == 0 {
            let step_norm =
                self.update.rate.at(0).unwrap_or(f64::INFINITY) * current.gradient_norm.as_f64();
            let is_below_rounding =
                step_norm <= 16.0 * T::EPSILON * infinity_norm(&current.x).as_f64();
            let has_tolerance = options.stopping_rules.tolerance.is_some();
            return (is_below_rounding && !has_tolerance).then_some(TestTrigger::Stalled);
        }
        let idle_count = iterates.count_idle_epochs();
        let memory_length = self.get_memory_length();
        let is_exhausted = if options.stopping_rules.has_budget() {
            idle_count >= MAX_ITERATIONS
        } else {
            idle_count >= MAX_IDLE_ITERATIONS.max(iterates.last_progress_epoch).max(memory_length)
                || epoch_count >= MAX_ITERATIONS
                || epoch_count.is_multiple_of(MAX_IDLE_ITERATIONS) && is_progress_too_slow(iterates)
        };
        if is_exhausted {
            return Some(TestTrigger::Exhausted);
        }
        let is_due = idle_count >= memory_length / 2 && idle_count.is_power_of_two();
        let has_stalled =
            is_due && (idle_count >= MAX_IDLE_ITERATIONS || iterates.is_step_within_ulps(1024.0));
        has_stalled.then_some(TestTrigger::Stalled)
    }

    /// The iterations until [`find_test_trigger`](Self::find_test_trigger) examines even a run that keeps improving.
    pub(super) fn count_routine_iterations(iterates: &Iterates<T>) -> u64 {
        let until_limit = MAX_ITERATIONS.checked_sub(iterates.epoch_count).unwrap_or(u64::MAX);
        (MAX_IDLE_ITERATIONS - iterates.epoch_count % MAX_IDLE_ITERATIONS).min(until_limit)
    }

    /// Why an exhausted run has not converged.
    pub(super) fn diagnose_failure(&self, iterates: &Iterates<T>) -> Error {
        let rate = iterates.rate;
        let is_auto = self.update.rate.is_auto();
        let idle_count = iterates.count_idle_epochs();
        let is_progressing = idle_count < MAX_IDLE_ITERATIONS;
        let is_below_limit = iterates.epoch_count < MAX_ITERATIONS;
        // Momentum that has overshot holds x at a bound, but only for a while.
        let is_frozen = self.unchanged_step_count > idle_count / 2;
        let is_below_rounding = self.is_step_below_rounding(iterates);
        let start_norm = iterates.start.gradient_norm.as_f64();
        let current_norm = iterates.current.gradient_norm.as_f64();
        if self.update.rule.decays_weights()
            && (current_norm < start_norm / 2.0 || !is_below_rounding)
        {
            ErrorKind::Decayed.into()
        } else if is_auto && (!is_progressing || is_below_limit) {
            ErrorKind::NoRate.into()
        } else if is_frozen || is_below_rounding || is_progressing && is_below_limit {
            let scheduled =
                self.update.rate.at(0).is_some_and(|first_rate| rate < first_rate / 2.0);
            ErrorKind::RateTooSmall { rate, scheduled }.into()
        } else if is_progressing {
            let remedy = match is_auto {
                true => "rescale the variables or use Optimizer::auto()",
                false => "raise the rate or use Optimizer::auto()",
            };
            ErrorKind::SafetyCap { iterations: iterates.iteration_count, remedy }.into()
        } else if current_norm > (2.0 * start_norm).max(0.5 * iterates.max_gradient_norm.as_f64()) {
            describe_divergence(&self.update, rate, self.overshoot_curvature)
        } else {
            let suggested_rate =
                suggest_stable_rate(self.update.gain, rate / 4.0, self.overshoot_curvature);
            ErrorKind::Oscillating { rate, suggested_rate }.into()
        }
    }

    /// The error for a step from the current point that was not finite.
    #[cold]
    fn describe_overflow(&self, iterates: &Iterates<T>) -> Error {
        match self.update.gain {
            Some(_) => describe_divergence(&self.update, iterates.rate, self.overshoot_curvature),
            None => self.update.overflow(&[iterates.current.gradient_norm]),
        }
    }

    /// Fails if the trial is not finite, or is on its way to infinity.
    #[inline]
    fn detect_divergence(&mut self, iterates: &Iterates<T>) -> Result<(), Error> {
        let Iterates { start, current, trial, .. } = iterates;
        if !trial.is_finite() {
            return Err(describe_non_finite_trial(
                iterates,
                &self.update,
                self.overshoot_curvature,
            ));
        }
        let has_overshot = current.value <= start.value && start.value <= trial.value;
        if has_overshot
            && trial.gradient_norm != T::zero()
            && iterates.count_idle_epochs() < MIN_IDLE_ITERATIONS
        {
            self.record_overshoot(iterates);
        }
        let describe =
            || describe_divergence(&self.update, iterates.rate, self.overshoot_curvature);
        if is_diverging(iterates) {
            return Err(describe());
        }
        if trial.gradient_norm >= iterates.max_gradient_norm
            && has_diverging_iterates(&start.x, &trial.x)
        {
            let is_descending = iterates.best_is_current && trial.value < current.value;
            return Err(if is_descending { unbounded(&start.x, &trial.x) } else { describe() });
        }
        Ok(())
    }

    /// The iterations after which the rule's state no longer depends on earlier gradients.
    #[inline]
    fn get_memory_length(&self) -> u64 {
        (64.0 * self.update.gain.unwrap_or(1.0).max(1.0)) as u64
    }

    fn record_overshoot(&mut self, iterates: &Iterates<T>) {
        let step_norm = iterates.compute_step_norm();
        // An overshoot reverses the gradient, so the change of the gradient is the sum of the norms.
        let curvature = (iterates.current.gradient_norm.as_f64()
            + iterates.trial.gradient_norm.as_f64())
            / step_norm;
        // The curvature far from the start does not limit the rate that a stable run could have.
        if step_norm <= 4.0 * iterates.compute_start_size().max(1.0) && curvature.is_finite() {
            self.overshoot_curvature = self.overshoot_curvature.max(curvature);
        }
    }

    /// Whether the rate moves no variable by much more than its rounding error, at a point no higher than the start.
    fn is_step_below_rounding(&self, iterates: &Iterates<T>) -> bool {
        let is_below_rounding = |i: usize| {
            let derivative = iterates.current.face(&self.update.region, i).derivative.abs();
            let step = iterates.rate * self.update.gain.map_or(1.0, |gain| gain * derivative);
            step <= 1024.0 * T::EPSILON * iterates.get_variable_size(i)
        };
        iterates.current.value <= iterates.start.value
            && (0..iterates.variable_count()).all(is_below_rounding)
    }
}

/// Whether so little has changed since the start that the run cannot converge within [`MAX_ITERATIONS`].
fn is_progress_too_slow<T: Scalar>(iterates: &Iterates<T>) -> bool {
    let Iterates { start, current, .. } = iterates;
    let start_norm = start.gradient_norm.as_f64();
    let reach =
        distance(&start.x, &current.x).max(iterates.compute_step_norm() * MAX_ITERATIONS as f64);
    (current.gradient_norm.as_f64() - start_norm).abs() < 1e-6 * start_norm
        && reach < 1e-3 * iterates.compute_start_size()
}
