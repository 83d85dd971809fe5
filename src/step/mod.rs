//! The building blocks of a step: line searches, quasi-Newton and Gauss–Newton models, and their subproblems.
//! Section and algorithm numbers refer to Nocedal and Wright, *Numerical Optimization*, second edition.
//!
//! Several subproblems have bounds. They differ in what is known of the Hessian, and in how exact a solution must be:
//!
//! | Solver | Problem |
//! | --- | --- |
//! | [`ElasticQp`] | General linear constraints and a small, dense, positive definite Hessian: the exact minimum and its multipliers, for SQP |
//! | [`BoxQp`] | Bounds and L1, with a large Hessian that may be singular or known only by products: the minimum to a tolerance, for linear models |
//! | null_space_descent.rs | The linear programme that is left of a [`BoxQp`] in the null space of its Hessian |
//! | [`TrustRegionSolver`] | Bounds and L1 within a trust region: a feasible step, not the minimum, since it never releases a bound |
//! | [`Bfgs::compute_direction`] | Bounds and L1 on the BFGS model: a descent direction, which likewise never releases a bound |

mod backtracking;
mod bfgs;
mod box_qp;
mod dual_active_set;
mod gauss_newton;
mod lbfgs;
mod line_search;
mod normal_equations;
mod null_space_descent;
mod projection;
#[cfg(test)]
mod tests;
mod trust_region;

pub(crate) use backtracking::*;
pub(crate) use bfgs::*;
pub(crate) use box_qp::*;
pub(crate) use dual_active_set::*;
pub(crate) use gauss_newton::*;
pub(crate) use lbfgs::*;
pub(crate) use line_search::*;
pub(crate) use normal_equations::*;
pub(crate) use projection::*;
pub(crate) use trust_region::*;
