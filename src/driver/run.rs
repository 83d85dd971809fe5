//! A run as its owner drives it: advance to the next event, stop, and take the result.

use super::control::{Control, Ending, ResultPoint};
use super::main_loop::{Driver, RunEvent};
use super::state::{Phase, RunState, SearchState};
#[cfg(feature = "serde")]
use super::verification::ObjectiveVerification;
use crate::base::prelude::*;
use crate::base::{ErrorKind, Solution, Stop};
use crate::evaluator::{Evaluator, Point, PointRecord, ProblemFunctions};

pub(crate) struct Run<'a, T: Scalar> {
    pub(super) state: RunState<'a, T>,
    control: Control<T>,
}

/// The result of a run, with the gradient at its point if that was the last one evaluated.
pub(crate) struct RunResult<T> {
    pub solution: Result<Solution<T>, Error>,
    pub gradient: Option<Vec<T>>,
}

impl<'a, T: Scalar> Run<'a, T> {
    pub(super) fn new(state: RunState<'a, T>) -> Result<Self, Error> {
        let is_resumed = state.search.phase != Phase::Start;
        let control = Control {
            #[cfg(feature = "serde")]
            verification: is_resumed
                .then(|| ObjectiveVerification::new(&state.search.iterates).map(Box::new))
                .transpose()?,
            has_no_point: !is_resumed,
            ..Control::default()
        };
        Ok(Self { state, control })
    }

    /// Runs until the next event. Without `functions`, each evaluation suspends the run.
    pub(super) fn advance(&mut self, functions: Option<&mut ProblemFunctions<'_, T>>) -> RunEvent {
        let RunState { options, evaluator, search, method } = &mut self.state;
        let evaluator = Evaluator::new(options, evaluator, functions);
        Driver { search, control: &mut self.control, evaluator, method }.advance()
    }

    /// The point of the suspended evaluation, and its rows if it is on a batch.
    #[inline]
    pub(super) fn get_pending_evaluation(&mut self) -> (&mut Point<T>, Option<&[usize]>) {
        #[cfg(feature = "serde")]
        if let Some(verification) =
            self.control.verification.as_mut().filter(|_| self.control.ending.is_none())
        {
            return (&mut verification.probe, None);
        }
        (&mut self.state.search.iterates.trial, self.state.evaluator.get_suspended_rows())
    }

    /// Ends the run at its last iterate, unless it is ending already. Returns whether it did.
    pub(super) fn stop(&mut self) -> bool {
        let is_running = self.control.ending.is_none();
        if is_running {
            let has_spare_evaluation = self.state.evaluator.budget.count_remaining() > 0;
            self.control.set_stop(Stop::Observer, &self.state.search, has_spare_evaluation);
        }
        is_running
    }

    pub(super) fn fail(&mut self, error: Error) {
        self.control.set_error(error);
    }

    pub(super) fn has_ended_without_error(&self) -> bool {
        self.control.ending.as_ref().is_some_and(|ending| ending.result.is_ok())
    }

    /// The result. A run that has not ended stops at its last point that was evaluated over all rows.
    pub(super) fn into_result(
        self,
        functions: Option<&mut ProblemFunctions<'_, T>>,
    ) -> RunResult<T> {
        let Self { state, control: Control { ending, evidence, has_no_point, test, .. } } = self;
        let RunState { options, evaluator: mut evaluator_state, search, .. } = state;
        let SearchState { mut iterates, solver, early_stopping, .. } = search;
        let Ending { result, point } =
            ending.unwrap_or(Ending { result: Ok(Stop::Observer), point: ResultPoint::Current });
        if has_no_point {
            let message = "the run has evaluated nothing; call ask and tell before finish";
            let error = result.err().unwrap_or_else(|| ErrorKind::BadInput(message.into()).into());
            return RunResult { solution: Err(error), gradient: None };
        }
        let method = solver.name().into();
        // Their memory is freed before the result is allocated.
        drop((solver, test));

        let is_current = matches!(point, ResultPoint::Current | ResultPoint::UnevaluatedTrial)
            || point == ResultPoint::Best && iterates.best_is_current;
        let constraints = match point {
            ResultPoint::BestScored => None,
            ResultPoint::Best => iterates.best_constraints.take(),
            _ => iterates.current_constraints.take(),
        };
        let iterations = iterates.iteration_count;
        let source =
            if point == ResultPoint::Trial { &mut iterates.trial } else { &mut iterates.current };
        let mut gradient = core::mem::take(&mut source.gradient);
        let mut record = match (point, early_stopping) {
            (ResultPoint::BestScored, Some(state)) => state.best,
            (ResultPoint::Best | ResultPoint::BestScored, _) => iterates.into_best(),
            (ResultPoint::Trial, _) => iterates.trial.into_record(),
            (ResultPoint::Current | ResultPoint::UnevaluatedTrial, _) => {
                iterates.current.into_record()
            }
        };
        let mut has_gradient = point == ResultPoint::Trial || is_current && !gradient[0].is_nan();
        if !has_gradient && options.may_omit_gradients() {
            has_gradient = Evaluator::new(&options, &mut evaluator_state, functions)
                .complete_pass(&record.x, &mut gradient);
            record.gradient_norm = if has_gradient {
                options.region.compute_gradient_norm(&record.x, &gradient)
            } else {
                T::nan()
            };
        }

        let PointRecord { x, value, gradient_norm } = record;
        let stop = *result.as_ref().unwrap_or(&Stop::Failed);
        let solution = Solution {
            x,
            value,
            gradient_norm,
            iterations,
            evaluations: evaluator_state.budget.evaluation_count(),
            stop,
            method,
            evidence: evidence.filter(|_| stop == Stop::Stationary),
            constraints: constraints.map(Box::new),
        };
        match result {
            Ok(_) => {
                // Whether an earlier point has a gradient depends on the observers, which must not affect a result.
                let is_last_point = is_current || point == ResultPoint::Trial;
                let gradient = (has_gradient && is_last_point).then_some(gradient);
                RunResult { solution: Ok(solution), gradient }
            }
            Err(error) => {
                RunResult { solution: Err(error.with_best(solution.widened())), gradient: None }
            }
        }
    }
}
