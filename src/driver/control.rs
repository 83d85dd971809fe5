//! What a run is doing apart from its iterations, and how it ends.

use super::convergence::ActiveTest;
use super::state::SearchState;
#[cfg(feature = "serde")]
use super::verification::ObjectiveVerification;
use crate::base::prelude::*;
use crate::base::{Evidence, Stop};

/// The part of a run that no checkpoint holds.
#[derive(Default)]
pub(super) struct Control<T> {
    /// `Some` until a resumed run has verified its objective.
    #[cfg(feature = "serde")]
    pub verification: Option<Box<ObjectiveVerification<T>>>,
    #[cfg(not(feature = "serde"))]
    pub scalar: core::marker::PhantomData<T>,
    pub test: Option<ActiveTest>,
    /// How the run ends, once that is decided. A gradient verification or a pass over all rows may still follow.
    pub ending: Option<Ending>,
    pub evidence: Option<Evidence>,
    /// Whether `state` holds no evaluation of the caller's objective, and so no result.
    pub has_no_point: bool,
}

pub(super) struct Ending {
    pub result: Result<Stop, Error>,
    pub point: ResultPoint,
}

/// The point that a run returns.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum ResultPoint {
    Current,
    Best,
    /// The point that an observer scored lowest.
    BestScored,
    /// The iterate within an epoch, before its pass over all rows.
    UnevaluatedTrial,
    /// That iterate, after the pass.
    Trial,
}

impl<T: Scalar> Control<T> {
    /// Decides the ending, and returns its reason. `search` is unchanged, so a run with other rules can resume it.
    pub fn set_stop(
        &mut self,
        stop: Stop,
        search: &SearchState<'_, T>,
        has_spare_evaluation: bool,
    ) -> Stop {
        let early_stopping = search.get_active_early_stopping();
        // The score of a converged run can never improve, so early stopping would end it at its best score.
        let has_better_score =
            early_stopping.is_some_and(|state| state.best_score < state.latest_score);
        let is_converged = matches!(stop, Stop::Stationary | Stop::Tolerance);
        let stop = if is_converged && has_better_score { Stop::Patience } else { stop };
        let point = match stop {
            Stop::Patience if early_stopping.is_some() => ResultPoint::BestScored,
            Stop::Patience | Stop::Plateau => ResultPoint::Best,
            _ if search.iterates.is_within_epoch && has_spare_evaluation => {
                ResultPoint::UnevaluatedTrial
            }
            _ => ResultPoint::Current,
        };
        self.test = None;
        self.ending = Some(Ending { result: Ok(stop), point });
        stop
    }

    pub fn set_error(&mut self, error: Error) {
        self.test = None;
        self.ending = Some(Ending { result: Err(error), point: ResultPoint::Best });
    }
}
