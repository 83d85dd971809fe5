//! The result of one iteration of a constrained method.

use crate::base::stored_as_text;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum IterationStatus {
    /// The trial is to be accepted, at this step length.
    Accepted(f64),
    /// The point is unchanged, and the method has another iteration to try.
    Repeat,
    /// The step is below its threshold.
    Converging,
    /// No step can be told from rounding.
    Stalled,
    /// The Hessian approximation is to be reset.
    NeedsReset,
    Failed,
    /// No penalty reduces the violation.
    Infeasible,
}

/// Why the KKT test is due.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum KktTrigger {
    NotDue,
    Converging,
    Stalled,
    Failed,
    Infeasible,
    /// The point is the result of the last test's Newton correction.
    Corrected,
    /// The method of multipliers has taken many iterations, as it does on a wrong gradient.
    Periodic,
}

stored_as_text!(KktTrigger {
    "not_due": NotDue,
    "converging": Converging,
    "stalled": Stalled,
    "failed": Failed,
    "infeasible": Infeasible,
    "corrected": Corrected,
    "periodic": Periodic,
});

impl KktTrigger {
    /// The status to act on if the test is inconclusive.
    pub fn to_status(self) -> IterationStatus {
        match self {
            Self::NotDue | Self::Corrected | Self::Periodic => IterationStatus::Repeat,
            Self::Converging => IterationStatus::Converging,
            Self::Stalled => IterationStatus::Stalled,
            Self::Failed => IterationStatus::Failed,
            Self::Infeasible => IterationStatus::Infeasible,
        }
    }
}

impl IterationStatus {
    pub fn to_trigger(self) -> KktTrigger {
        match self {
            Self::Accepted(_) | Self::Repeat | Self::NeedsReset => KktTrigger::NotDue,
            Self::Converging => KktTrigger::Converging,
            Self::Stalled => KktTrigger::Stalled,
            Self::Failed => KktTrigger::Failed,
            Self::Infeasible => KktTrigger::Infeasible,
        }
    }
}
