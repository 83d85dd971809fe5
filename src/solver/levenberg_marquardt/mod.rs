//! Levenberg–Marquardt, as a scaled trust region on the Gauss–Newton model (Moré, 1978).
//!
//! Large residuals have a curvature that the model omits. Where that shows, BFGS updates correct it (Al-Baali and
//! Fletcher, 1985; Fletcher and Xu, 1987).

mod local_model;
mod method;
mod scaling;

pub(crate) use method::LevenbergMarquardt;
