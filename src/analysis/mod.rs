//! Questions about an objective: at one point, or from many starts.

mod active_set;
mod covariance;
mod evaluation;
mod minima;
mod multi_start;
mod point;
mod reduced_lagrangian;
mod uncertainty;

pub use covariance::*;
pub use multi_start::*;
pub use point::*;
pub use uncertainty::*;
