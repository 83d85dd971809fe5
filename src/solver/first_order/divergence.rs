//! Detects a rate that is too large, and suggests a stable one.

use crate::base::prelude::*;
use crate::base::{ErrorKind, NamedArrays};
use crate::rules::{Rate, Update};
use crate::solver::iterates::Iterates;
use crate::solver::test_exchange::{TestReport, TestTrigger};
use crate::termination::unbounded;

/// The growth of the gradient norm since the start from which a run can count as diverging.
const MIN_GRADIENT_GROWTH: f64 = 1e6;

/// Whether the trial is on its way to infinity.
///
/// A larger value alone proves nothing: Adam leaves a start near the minimum with a gradient that grows by many
/// orders. So the step must also be far longer than the start.
#[inline]
pub(super) fn is_diverging<T: Scalar>(iterates: &Iterates<T>) -> bool {
    let Iterates { start, trial, .. } = iterates;
    trial.value > start.value
        && trial.gradient_norm.as_f64() > MIN_GRADIENT_GROWTH * start.gradient_norm.as_f64()
        && iterates.compute_step_norm() > 1e3 * iterates.compute_start_size().max(1.0)
}

/// A rate of one significant digit, at most `max_rate`, that is stable with a margin at this `curvature`. `gain` is
/// that of the rule.
pub(crate) fn suggest_stable_rate(gain: Option<f64>, max_rate: f64, curvature: f64) -> f64 {
    // A rule such as Adam divides by the gradient's magnitude, so a high curvature need not lower its rate.
    let min_rate = if gain.is_some() { 0.0 } else { 1e-3 * max_rate.min(1.0) };
    let rate = max_rate.min(0.5 / curvature).max(min_rate);
    let exponent = rate.log10().floor();
    let digit = (rate / 10.0.powf(exponent) + 1e-9).floor();
    format!("{digit}e{exponent}").parse().unwrap_or(rate)
}

pub(super) fn describe_divergence<T>(update: &Update<T>, rate: f64, curvature: f64) -> Error {
    let beta = update.gain.map(|gain| 1.0 - 1.0 / gain);
    let swapped = beta.is_some_and(|beta| beta > 0.0 && beta < rate.min(0.5));
    let suggested_rate = suggest_stable_rate(update.gain, rate / 4.0, curvature);
    ErrorKind::Diverged { rate, suggested_rate, swapped }.into()
}

/// The error for a trial whose value or gradient is not finite.
#[cold]
pub(super) fn describe_non_finite_trial<T: Scalar>(
    iterates: &Iterates<T>,
    update: &Update<T>,
    curvature: f64,
) -> Error {
    let Iterates { start, current, trial, .. } = iterates;
    if trial.value == T::neg_infinity() && iterates.best_is_current {
        return unbounded(&start.x, &trial.x);
    }
    if trial.value.is_infinite() || current.value > start.value {
        return describe_divergence(update, iterates.rate, curvature);
    }
    let symptom =
        if trial.value.is_nan() { "the value is NaN" } else { "the gradient is not finite" };
    ErrorKind::NotFinite(format!(
        "{symptom} after {} iterations; a step may have left the objective's domain: lower the \
         rate, give the domain with bounds(), or use Optimizer::auto()",
        iterates.iteration_count
    ))
    .into()
}

/// Fails with the obstacle that a test has found, such as a saddle, if the rule cannot get past it. A rule may
/// still leave a saddle, unless the gradient is exactly zero or the run is exhausted.
pub(super) fn fail_if_blocked<T: Scalar>(
    report: &mut TestReport,
    iterates: &Iterates<T>,
) -> Result<(), Error> {
    let is_final =
        report.trigger == TestTrigger::Exhausted || iterates.current.gradient_norm == T::zero();
    report.advice.obstacle.take().filter(|_| is_final).map_or(Ok(()), Err)
}

/// Whether the last step in a checkpoint would have had another rate under `rate`.
pub(crate) fn has_rate_changed(rate: &Rate, arrays: &NamedArrays<'_>) -> bool {
    let (Some(&[step_count]), Some(&[last_rate])) =
        (arrays.values::<u64>("rule.steps"), arrays.values::<f64>("rate"))
    else {
        return false;
    };
    step_count.checked_sub(1).and_then(|step| rate.at(step)).is_some_and(|rate| rate != last_rate)
}
