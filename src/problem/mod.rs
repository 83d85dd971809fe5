//! What the user states: a smooth function, a finite sum or residuals, with any constraints, bounds and L1 penalty.
//!
//! Nothing here counts evaluations, takes finite differences or solves.

mod constrained;
mod data_rounding;
mod finite_sum;
mod function;
mod lazy;
mod objective;
mod region;
mod residuals;
mod robust;
mod scale;
mod sparse_batches;
mod structure;

pub use constrained::*;
pub(crate) use data_rounding::*;
pub use finite_sum::*;
pub use function::*;
pub use lazy::*;
pub use objective::*;
pub(crate) use region::*;
pub use residuals::*;
pub use robust::*;
pub(crate) use scale::*;
pub use sparse_batches::*;
pub(crate) use structure::*;
