//! The methods. Each implements [`Solver`], and calls the evaluator directly.

mod constrained;
mod custom;
mod first_order;
mod interface;
mod iterates;
mod lagrangian;
mod levenberg_marquardt;
mod newton;
mod quasi_newton;
mod test_exchange;
mod test_schedule;

pub(crate) use constrained::{ConstrainedMethod, ConstrainedSolver};
pub(crate) use custom::CustomSolver;
#[cfg(feature = "serde")]
pub(crate) use first_order::has_rate_changed;
pub(crate) use first_order::{CompiledRule, create_first_order_solver, suggest_stable_rate};
pub(crate) use interface::BoxedSolver;
pub use interface::{Assessment, Solver, StepOutcome};
pub use iterates::Iterates;
pub(crate) use iterates::StepStage;
pub(crate) use lagrangian::Lagrangian;
pub(crate) use levenberg_marquardt::LevenbergMarquardt;
pub(crate) use newton::{Newton, NewtonStep, NewtonSubproblem};
pub(crate) use quasi_newton::{DEFAULT_HISTORY, QuasiNewton};
pub use test_exchange::{CurvatureModel, TestReport, TestTrigger};
pub(crate) use test_schedule::{STEP_TOLERANCE, estimate_iteration_count, get_reduction_tolerance};
