//! Limited-memory BFGS (Nocedal and Wright, 7.2). The inverse Hessian H is the result of the BFGS updates of an initial
//! matrix H₀ by the most recent correction pairs.

mod history;
mod initial_matrix;
mod model;
mod two_loop;

pub(crate) use model::Lbfgs;
