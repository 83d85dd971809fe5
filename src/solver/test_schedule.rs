//! When a solver requests the convergence test, and when it gives up.

use super::iterates::Iterates;
use super::test_exchange::{TestReport, TestTrigger};
use crate::base::prelude::*;
use crate::base::{ErrorKind, stored};
use crate::evaluator::RunOptions;
use crate::termination::DENSE_LIMIT;

/// The relative Newton step at which an update rule converges. Other methods converge at ten times this, but aim
/// below that, since a second test costs more than an iteration.
pub(crate) const STEP_TOLERANCE: f64 = 1e-9;

/// The iterations after which a run with no budget fails.
const MAX_ITERATIONS: u64 = 100_000;

/// The tests that may follow stalls. A run that needs more is following a kink or noise.
const MAX_STALLS: u64 = 64;

/// The same, if the value has not fallen since the last test.
const MAX_STALLS_WITHOUT_IMPROVEMENT: u64 = 16;

/// The predicted reduction that may remain at convergence, as a fraction of the reduction so far: ε^⅔.
pub(crate) fn get_reduction_tolerance<T: Scalar>() -> f64 {
    T::CBRT_EPSILON.powi(2)
}

/// The iterations within which a quasi-Newton method solves nearly every regular problem of this size.
pub(crate) fn estimate_iteration_count(variable_count: usize) -> u64 {
    64 + 32 * variable_count as u64
}

/// Whether a run with no budget has used all of its iterations.
pub(super) fn has_reached_iteration_limit<T>(iterates: &Iterates<T>, options: &RunOptions) -> bool {
    iterates.epoch_count >= MAX_ITERATIONS && !options.stopping_rules.has_budget()
}

/// The error of a Newton-like method that can do nothing more.
pub(super) fn describe_exhaustion<T>(iterates: &Iterates<T>) -> Error {
    if iterates.epoch_count < MAX_ITERATIONS {
        return ErrorKind::Stalled.into();
    }
    let remedy = "rescale the variables or set a tolerance()";
    ErrorKind::SafetyCap { iterations: iterates.iteration_count, remedy }.into()
}

/// Fails a Newton-like method if `report` is that of its last test.
pub(super) fn fail_if_exhausted<T>(
    report: &mut TestReport,
    iterates: &Iterates<T>,
) -> Result<(), Error> {
    if report.trigger != TestTrigger::Exhausted {
        return Ok(());
    }
    Err(match report.advice.obstacle.take() {
        // `Saddle` tells the user to change to a method that leaves saddles, which this is.
        Some(error) if *error.kind() == ErrorKind::Saddle => ErrorKind::Stalled.into(),
        Some(error) => error,
        None => describe_exhaustion(iterates),
    })
}

/// The schedule of a method that predicts its own distance to the minimum.
pub(super) struct TestSchedule {
    /// The relative step that triggers the next test.
    step_threshold: f64,
    pub last_test_epoch: u64,
    stall_count: u64,
    /// The epoch at which a slow run is tested, whatever its step.
    next_periodic_epoch: u64,
}

stored!(TestSchedule {
    "threshold": step_threshold,
    "stall.epoch": last_test_epoch,
    "stall.count": stall_count,
    "review_epoch": next_periodic_epoch,
});

impl TestSchedule {
    pub fn new(step_threshold: f64) -> Self {
        Self { step_threshold, last_test_epoch: 0, stall_count: 0, next_periodic_epoch: 0 }
    }

    /// Whether `step` and its `predicted_reduction` would pass the test, or a periodic test is due. `noise` is that
    /// of the current value.
    #[inline]
    pub fn is_test_due<T: Scalar, S: Scalar>(
        &self,
        iterates: &Iterates<T>,
        options: &RunOptions,
        step: &[S],
        predicted_reduction: f64,
        noise: f64,
    ) -> bool {
        let has_just_stalled = iterates.epoch_count == self.last_test_epoch && self.stall_count > 0;
        if options.stopping_rules.tolerance.is_some() || has_just_stalled {
            return false;
        }
        let is_below_noise = predicted_reduction <= noise;
        if self.is_periodic_test_due(iterates, options)
            || is_below_noise && options.structure.uses_differences
        {
            return true;
        }
        let max_reduction = get_reduction_tolerance::<T>() * iterates.get_total_reduction();
        let threshold = self.step_threshold.max(T::EPSILON);
        let is_short =
            |i: usize| step[i].abs().as_f64() <= threshold * iterates.get_variable_size(i);
        (is_below_noise || predicted_reduction <= max_reduction) && (0..step.len()).all(is_short)
    }

    /// Whether the run has taken so many iterations that a test costs little beside them.
    pub fn is_periodic_test_due<T: Scalar>(
        &self,
        iterates: &Iterates<T>,
        options: &RunOptions,
    ) -> bool {
        let variable_count = iterates.variable_count();
        let first_epoch = self.next_periodic_epoch.max(estimate_iteration_count(variable_count));
        variable_count <= DENSE_LIMIT
            && options.stopping_rules.tolerance.is_none()
            && iterates.epoch_count >= first_epoch
            && iterates.epoch_count > self.last_test_epoch
    }

    pub fn allows_stall(&self) -> bool {
        self.stall_count < MAX_STALLS
    }

    pub fn get_stall_trigger(&self) -> TestTrigger {
        if self.allows_stall() { TestTrigger::Stalled } else { TestTrigger::Exhausted }
    }

    /// Counts a test that the point did not pass.
    pub fn record_failure<T>(&mut self, report: &TestReport, iterates: &Iterates<T>) {
        let has_lower_point = report.advice.is_verified;
        if report.trigger == TestTrigger::Converging {
            self.step_threshold /= if has_lower_point { 1.0 } else { 4.0 };
        } else if iterates.last_improvement_epoch >= self.last_test_epoch {
            self.stall_count += 1;
        } else {
            self.stall_count += MAX_STALLS / MAX_STALLS_WITHOUT_IMPROVEMENT;
        }
        let epoch = iterates.epoch_count;
        self.last_test_epoch = epoch;
        // A test that has found a lower point is worth repeating sooner.
        self.next_periodic_epoch = epoch + if has_lower_point { epoch / 16 } else { epoch };
    }
}

/// The schedule of a method that knows only the gradient. The first test is due when the gradient norm has fallen by
/// a fixed factor, and each later one when it has fallen by the factor by which the last test was missed.
#[derive(Default)]
pub(super) struct GradientThreshold(Option<f64>);

stored!(GradientThreshold { "": 0 });

impl GradientThreshold {
    #[inline]
    pub fn get<T: Scalar>(&self, iterates: &Iterates<T>) -> f64 {
        self.0.unwrap_or(0.1 * STEP_TOLERANCE * iterates.start.gradient_norm.as_f64())
    }

    #[inline]
    pub fn is_test_due<T: Scalar>(&self, iterates: &Iterates<T>, options: &RunOptions) -> bool {
        options.stopping_rules.tolerance.is_none()
            && iterates.current.gradient_norm.as_f64() <= self.get(iterates)
    }

    /// Lowers the threshold after a failed test. A zero gradient is never tested twice.
    pub fn record_failure<T: Scalar>(&mut self, report: &TestReport, iterates: &Iterates<T>) {
        let excess = report.advice.excess.clamp(1.0, 1e6);
        let threshold = iterates.current.gradient_norm.as_f64() / (4.0 * excess);
        self.0 = Some(if threshold > 0.0 { threshold } else { -1.0 });
    }
}
