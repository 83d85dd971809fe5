//! The only code that calls the user's functions during a run. It owns the budgets, the finite differences and
//! the order of the rows.

mod budget;
mod differences;
mod evaluate;
mod function;
mod interrupt;
mod options;
mod point;
mod residuals;
mod row_blocks;
mod row_order;

pub(crate) use budget::Budget;
pub(crate) use differences::*;
pub use evaluate::Evaluator;
pub(crate) use evaluate::{EvaluatorState, SparseEvaluator};
pub(crate) use function::ProblemFunctions;
pub use interrupt::Interrupt;
pub(crate) use interrupt::InterruptCause;
pub use options::ObserverInterest;
pub(crate) use options::{DerivativeOrder, RunOptions, StoppingRules};
pub use point::Point;
pub(crate) use point::{ConstraintValues, PointRecord};
pub(crate) use residuals::ResidualEvaluation;
pub(crate) use row_blocks::RowBlocks;
pub(crate) use row_order::BatchCursor;
