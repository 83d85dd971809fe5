//! A run whose evaluations its owner makes.

use super::compiled::CompiledDriver;
use super::main_loop::RunEvent;
use super::method::Method;
use super::observer::Observers;
use super::optimizer::Optimizer;
use super::report::report_event;
use super::run::Run;
use super::setup::RunSetup;
use crate::base::prelude::*;
use crate::base::{ErrorKind, Solution, require};
use crate::evaluator::ObserverInterest;
use crate::problem::Structure;

/// An evaluation that a [`Stepper`] asks for.
#[non_exhaustive]
pub struct Request<'a, T = f64> {
    /// The point. It may be a trial or a probe, not an iterate.
    pub x: &'a [T],
    /// The rows to take the mean over, or `None` for all of them.
    pub rows: Option<&'a [usize]>,
    /// Where to write the gradient. It is filled with zeros.
    pub gradient: &'a mut [T],
}

/// A run for a caller who owns the loop: [`ask`](Self::ask) for a point, evaluate it, and
/// [`tell`](Self::tell) the value. It gives the same result as [`minimize`](crate::minimize).
///
/// ```
/// use thalweg::{Optimizer, Stepper};
///
/// let mut stepper = Stepper::new([8.0_f64], Optimizer::vanilla(0.15))?;
/// while let Some(request) = stepper.ask() {
///     let x = request.x[0];
///     request.gradient[0] = 2.0 * x;
///     stepper.tell(x * x);
/// }
/// assert!(stepper.finish()?.converged());
/// # Ok::<(), thalweg::Error>(())
/// ```
pub struct Stepper<T: Scalar = f64> {
    run: Run<'static, T>,
    request: RequestState,
    /// What [`report`](Self::report) has yet to show to observers.
    unreported_event: Option<RunEvent>,
}

#[derive(Clone, Copy, PartialEq)]
enum RequestState {
    None,
    /// The run is suspended at an evaluation that `ask` has not returned yet.
    Ready,
    /// `ask` has returned it.
    Open,
}

impl<T: Scalar> Stepper<T> {
    /// Starts a run from `x0`.
    ///
    /// # Errors
    ///
    /// If the start or a setting is bad.
    pub fn new(x0: impl AsRef<[T]>, optimizer: Optimizer<T>) -> Result<Self, Error> {
        Self::with_rows(x0, 1, optimizer)
    }

    /// Starts a run on a mean over `rows` data rows. [`Request::rows`] says which to use.
    ///
    /// # Errors
    ///
    /// If the start or a setting is bad, or the optimizer is [`from_solver`](Optimizer::from_solver).
    pub fn with_rows(
        x0: impl AsRef<[T]>,
        rows: usize,
        optimizer: Optimizer<T>,
    ) -> Result<Self, Error> {
        require!(
            !matches!(optimizer.method, Method::Custom { .. }),
            "a Stepper cannot suspend the solver {} within an iteration; use minimize",
            optimizer.method.name()
        );
        let setup = RunSetup {
            x0: x0.as_ref(),
            structure: Structure::with_rows(rows),
            observer_interest: ObserverInterest::Batches,
            newton_subproblem: None,
        };
        let run = (CompiledDriver::get().create_run)(&optimizer, setup)?;
        Ok(Self { run, request: RequestState::None, unreported_event: None })
    }

    /// The next evaluation, or `None` once the run is over. Asking again repeats the request.
    #[inline]
    pub fn ask(&mut self) -> Option<Request<'_, T>> {
        self.unreported_event = None;
        while self.request == RequestState::None {
            if self.advance() == RunEvent::Ended {
                self.unreported_event =
                    self.run.has_ended_without_error().then_some(RunEvent::Ended);
                return None;
            }
        }
        self.request = RequestState::Open;
        let (point, rows) = self.run.get_pending_evaluation();
        point.clear_gradient();
        Some(Request { x: &point.x, rows, gradient: &mut point.gradient })
    }

    /// Completes the last request, whose gradient you have written, with its value.
    ///
    /// Telling without asking fails the run.
    #[inline]
    pub fn tell(&mut self, value: T) {
        if core::mem::replace(&mut self.request, RequestState::None) != RequestState::Open {
            let message = "tell was called with no request open; call ask before each tell";
            return self.run.fail(ErrorKind::BadInput(message.into()).into());
        }
        self.run.state.evaluator.told_value = Some(value);
        self.unreported_event = Some(self.advance()).filter(|&event| event == RunEvent::Iterate);
    }

    #[inline]
    fn advance(&mut self) -> RunEvent {
        let event = (CompiledDriver::get().advance)(&mut self.run, None);
        if event == RunEvent::Suspended {
            self.request = RequestState::Ready;
        }
        event
    }

    /// Shows observers the iterate that the last [`tell`](Self::tell) gave, if it gave one, or the
    /// end of the run once [`ask`](Self::ask) has returned `None`.
    #[inline]
    pub fn report<Form>(&mut self, observers: &mut impl Observers<T, Form>) {
        if let Some(event) = self.unreported_event.take() {
            report_event(&mut self.run, event, observers);
        }
    }

    /// Ends the run at the last iterate. Within an epoch, one more request follows, for all rows.
    pub fn stop(&mut self) {
        if self.run.stop() {
            self.request = RequestState::None;
        }
    }

    /// The run's state. An open request, or a convergence test under way, is repeated on resuming.
    #[cfg(feature = "serde")]
    pub fn checkpoint(&self) -> crate::checkpoint::Checkpoint<T> {
        crate::checkpoint::Checkpoint::new(super::resume::save_run(&self.run.state))
    }

    /// The result. A run that is not over ends at its last point evaluated over all rows.
    ///
    /// # Errors
    ///
    /// As for [`minimize`](crate::minimize), or if nothing has been evaluated.
    pub fn finish(self) -> Result<Solution<T>, Error> {
        (CompiledDriver::get().into_result)(self.run, None).solution
    }
}

impl<T: Scalar> core::fmt::Debug for Stepper<T> {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.debug_struct("Stepper")
            .field("iterations", &self.run.state.search.iterates.iteration_count)
            .field("evaluations", &self.run.state.evaluator.budget.evaluation_count())
            .finish_non_exhaustive()
    }
}
