//! Backtracking with safeguarded quadratic interpolation (Nocedal and Wright, *Numerical Optimization*, 3.5).

use crate::base::prelude::*;

/// Armijo's c₁: the fraction of the predicted reduction that a step must deliver.
pub(crate) const SUFFICIENT_DECREASE: f64 = 1e-4;

/// The caller's decision on one step length.
pub(crate) enum TrialVerdict {
    Accept,
    /// `predicted_reduction` is the step length times the negative directional derivative.
    Reject {
        value_change: f64,
        predicted_reduction: f64,
    },
    /// Rejects the step, and gives the next length in place of interpolation.
    RetryAt(f64),
    /// No shorter step can succeed.
    Abort,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum BacktrackOutcome {
    Accepted,
    /// The step length has fallen below its minimum.
    TooShort,
    Aborted,
}

/// Shortens `step_length` until `try_step` accepts it. After an error it holds the length that was being tried, so
/// a second call continues the search.
pub(crate) fn backtrack<E>(
    step_length: &mut f64,
    min_step_length: f64,
    mut try_step: impl FnMut(f64) -> Result<TrialVerdict, E>,
) -> Result<BacktrackOutcome, E> {
    loop {
        match try_step(*step_length)? {
            TrialVerdict::Accept => return Ok(BacktrackOutcome::Accepted),
            TrialVerdict::Abort => return Ok(BacktrackOutcome::Aborted),
            TrialVerdict::RetryAt(next_step_length) => *step_length = next_step_length,
            TrialVerdict::Reject { value_change, predicted_reduction } => {
                *step_length *= compute_contraction(value_change, predicted_reduction);
            }
        }
        if *step_length < min_step_length {
            return Ok(BacktrackOutcome::TooShort);
        }
    }
}

/// The factor on a rejected step that reaches the minimum of the interpolating parabola.
pub(crate) fn compute_contraction(value_change: f64, predicted_reduction: f64) -> f64 {
    safeguard_contraction(predicted_reduction / (value_change + predicted_reduction) / 2.0)
}

/// Clamps the `factor` that shortens a step to [0.1, 0.5]. NaN gives 0.1.
pub(crate) fn safeguard_contraction(factor: f64) -> f64 {
    if factor > 0.1 { Float::min(factor, 0.5) } else { 0.1 }
}
