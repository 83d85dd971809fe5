//! Shows a run's events to its observers, and applies their decisions.

use super::main_loop::RunEvent;
use super::observer::{Observers, Progress, find_first_score, notify_all};
use super::run::Run;
use super::state::RunState;
use crate::base::prelude::*;
use crate::base::{BoxError, ErrorKind};
use core::ops::ControlFlow;

#[inline]
pub(super) fn report_event<T: Scalar, Form>(
    run: &mut Run<'_, T>,
    event: RunEvent,
    observers: &mut impl Observers<T, Form>,
) {
    let decision = match event {
        RunEvent::Iterate => score_current_point(&mut run.state, observers).and_then(|()| {
            notify_all(observers, |observer| observer.observe(&create_progress(&run.state)))
        }),
        RunEvent::Ended if run.has_ended_without_error() => notify_all(observers, |observer| {
            observer.finish(&create_progress(&run.state)).map(ControlFlow::Continue)
        }),
        RunEvent::Ended | RunEvent::Suspended => return,
    };
    match decision {
        Ok(ControlFlow::Continue(())) => {}
        Ok(ControlFlow::Break(())) => drop(run.stop()),
        Err(error) => run.fail(Error::caused_by(ErrorKind::Observer, error)),
    }
}

/// Records the score for early stopping, if an observer gives one.
#[inline]
fn score_current_point<T: Scalar, Form>(
    state: &mut RunState<'_, T>,
    observers: &mut impl Observers<T, Form>,
) -> Result<(), BoxError> {
    let search = &mut state.search;
    if search.iterates.is_within_epoch {
        return Ok(());
    }
    match find_first_score(observers, &search.iterates.current.x)? {
        None => Ok(()),
        Some(score) if score.is_nan() => {
            Err("the validation score is NaN; check the held-out data".into())
        }
        Some(score) => Ok(search.record_score(score)?),
    }
}

#[inline]
fn create_progress<'a, T: Scalar>(state: &'a RunState<'_, T>) -> Progress<'a, T> {
    let iterates = &state.search.iterates;
    let all_rows = !iterates.is_within_epoch;
    let point = if all_rows { &iterates.current } else { &iterates.trial };
    let early_stopping = state.search.get_active_early_stopping().filter(|_| all_rows);
    Progress {
        x: &point.x,
        value: point.value,
        gradient_norm: point.gradient_norm,
        all_rows,
        score: early_stopping.map(|early_stopping| early_stopping.latest_score),
        rate: iterates.rate,
        iterations: iterates.iteration_count,
        epochs: iterates.epoch_count,
        evaluations: state.evaluator.committed_count(),
        state,
    }
}
