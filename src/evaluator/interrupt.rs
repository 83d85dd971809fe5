//! Why an iteration cannot continue.

use crate::base::prelude::*;
use crate::base::{BoxError, ErrorKind, Stop};

/// Ends an iteration early: a budget has run out, or the objective or the solver has failed. A
/// [`Solver`](crate::Solver) passes it on with `?`.
///
/// A solver fails the run by converting an [`Error`]:
///
/// ```
/// use thalweg::{Error, ErrorKind, Interrupt};
///
/// let interrupt = Interrupt::from(Error::from(ErrorKind::Stalled));
/// assert!(format!("{interrupt:?}").contains("not stationary"));
/// ```
#[derive(Debug)]
pub struct Interrupt(pub(crate) InterruptCause);

#[derive(Debug)]
pub(crate) enum InterruptCause {
    /// The owner of a `Stepper` must make the evaluation. The same call is repeated once it has.
    Suspended,
    BudgetExhausted(Stop),
    Failed(Error),
}

impl Interrupt {
    pub(crate) fn from_budget(stop: Stop) -> Self {
        Self(InterruptCause::BudgetExhausted(stop))
    }

    #[cold]
    pub(crate) fn from_objective(source: BoxError) -> Self {
        Error::caused_by(ErrorKind::Objective, source).into()
    }

    /// The error, for an evaluator that has no budget and cannot suspend.
    pub(crate) fn into_error(self) -> Error {
        match self.0 {
            InterruptCause::Failed(error) => error,
            cause => {
                ErrorKind::BadInput(format!("the evaluation was interrupted: {cause:?}")).into()
            }
        }
    }
}

impl From<Error> for Interrupt {
    fn from(error: Error) -> Self {
        Self(InterruptCause::Failed(error))
    }
}
