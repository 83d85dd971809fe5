//! Scalars, errors, results, random numbers, and the named arrays that state is stored in.

mod arrays;
mod elementary;
mod error;
mod memory;
mod random;
mod ranges;
mod scalar;
mod solution;

pub use arrays::NamedArrays;
pub(crate) use arrays::*;
pub(crate) use elementary::*;
pub use error::*;
pub(crate) use memory::*;
pub(crate) use random::*;
pub(crate) use ranges::*;
pub use scalar::*;
pub use solution::*;

/// What `std`'s prelude and `f64`'s inherent methods would give, and the two names used everywhere.
pub(crate) mod prelude {
    pub(crate) use crate::base::{Error, Scalar};
    pub(crate) use alloc::{boxed::Box, format, string::String, string::ToString, vec, vec::Vec};
    pub(crate) use num_traits::Float;
}
