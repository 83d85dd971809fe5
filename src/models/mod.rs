//! Models of data: linear, logistic, softmax and Poisson regression on dense or sparse rows, curves and
//! networks.
//!
//! A regression is a [`FiniteSum`](crate::FiniteSum) over `[weights.., intercept]`, so it can be passed to
//! [`minimize`](crate::minimize). Usually you want [`fit`](Regression::fit), which also deals with
//! the data's units.

#[cfg(feature = "std")]
mod curve;
mod features;
mod linear;
mod network;
#[cfg(feature = "serde")]
mod saved;

#[cfg(feature = "std")]
pub use curve::{Curve, CurveFit};
pub use features::{Rows, Sparse};
pub use linear::{
    Fit, LinearRegression, LogisticRegression, PoissonRegression, Regression, SoftmaxRegression,
};
pub use network::{Activation, Network, NetworkFit};
