//! Minimises under constraints: by sequential quadratic programming if the problem is small, and by the method of
//! multipliers if it is large or SQP fails. The convergence test is the KKT conditions. Where those are
//! inconclusive, it is the unconstrained test on the augmented Lagrangian.

mod kkt_step;
mod method;
mod multipliers;
mod records;
mod sqp;
mod status;

pub(crate) use method::{ConstrainedMethod, ConstrainedSolver};
