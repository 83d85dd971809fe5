//! Nonlinear curves, fitted to points by least squares.

mod fitted;
mod model;

pub use fitted::CurveFit;
pub use model::Curve;
