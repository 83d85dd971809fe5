//! The convergence test under constraints: the Karush–Kuhn–Tucker conditions, with a positive definite reduced
//! Hessian (Nocedal and Wright, *Numerical Optimization*, theorem 12.6).

mod certificate;
mod gradients;
mod null_space;
mod prober;
mod reduced_hessian;
mod search;
mod working_set;

pub(crate) use certificate::{KktVerdict, test_kkt_conditions};
pub(crate) use null_space::{Basis, NullSpace};
pub(crate) use prober::Prober;
pub(crate) use reduced_hessian::measure_hessian_diagonal;
pub(crate) use search::find_lower_violation;
