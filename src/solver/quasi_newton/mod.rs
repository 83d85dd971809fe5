//! The quasi-Newton methods: a direction from BFGS or L-BFGS, and a line search along it.

mod accuracy;
mod hessian;
mod method;
mod objective;

pub(crate) use method::{DEFAULT_HISTORY, QuasiNewton};
pub(super) use objective::LineSearchObjective;
