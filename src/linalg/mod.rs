//! Vector kernels and factorisations. This is the only code that knows about SIMD and threads.
//!
//! A kernel is compiled once per instruction set and chosen at run time. The matrix product uses explicit vectors.
//! The others are plain loops, which must be inlined into [`vectorised`], or they silently stay at the baseline
//! instruction set. benches/instructions fails if a kernel loses its vectorisation.
//!
//! Each of these is a [`LinearSolver`] for a symmetric positive definite matrix A:
//!
//! | Type | Method |
//! | --- | --- |
//! | [`TriangularFactor`] | Dense A = RᵀR, from a QR factorisation or quasi-Newton updates. A is never formed. |
//! | [`Cholesky`] | Dense A = LLᵀ, from the entries of A. Variables can be added and removed, and A may be singular. |
//! | [`SparseCholesky`] | Sparse A = LLᵀ: complete with the feature `faer`, and otherwise a preconditioner |
//! | [`JacobiPreconditioner`] | The diagonal of A |
//! | [`ConjugateGradients`] | Products with A, and any other solver as the preconditioner |

mod alignable_buffer;
mod cholesky;
mod conjugate_gradients;
mod eigen;
mod givens;
#[cfg(not(feature = "faer"))]
mod incomplete_cholesky;
mod linear_solver;
mod map;
mod map_with_limits;
mod norms;
#[cfg(feature = "parallel")]
mod pool;
mod product;
mod qr;
mod reduce;
#[cfg(test)]
pub(crate) mod reference;
mod simd;
mod sparse;
#[cfg(feature = "faer")]
mod sparse_cholesky;
mod split;
mod sum;
#[cfg(test)]
mod tests;
#[cfg(feature = "parallel")]
mod threaded_reduce;
mod triangular;
mod update_and_clear;
mod update_rule;

pub(crate) use alignable_buffer::AlignableBuffer;
pub(crate) use cholesky::{Cholesky, orthonormalize};
pub(crate) use conjugate_gradients::{ConjugateGradients, JacobiPreconditioner};
pub(crate) use eigen::compute_eigenpairs;
pub(crate) use givens::GivensRotation;
#[cfg(not(feature = "faer"))]
pub(crate) use incomplete_cholesky::SparseCholesky;
pub(crate) use linear_solver::LinearSolver;
pub(crate) use map::*;
pub(crate) use map_with_limits::{Limits, fold_with_limits, map_with_limits};
pub(crate) use norms::{add_step, distance, euclidean_norm, infinity_norm, max_abs_term};
pub(crate) use product::*;
pub(crate) use reduce::{get_thread_count, parallel_reduce};
pub(crate) use simd::{prefetch, vectorised};
pub(crate) use sparse::*;
#[cfg(feature = "faer")]
pub(crate) use sparse_cholesky::SparseCholesky;
pub(crate) use sum::*;
pub(crate) use triangular::TriangularFactor;
pub(crate) use update_and_clear::update_and_clear_gradient;
pub(crate) use update_rule::{apply_update_rule, flush_subnormals};
