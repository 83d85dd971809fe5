//! Finite differences of values and of residuals, under one policy for their steps.

mod gradient;
mod interval;
mod jacobian;
mod steps;
#[cfg(test)]
mod tests;

pub(super) use gradient::GradientDifferences;
pub(crate) use interval::*;
pub(super) use jacobian::compute_difference_jacobian;
pub(super) use steps::DifferenceContext;
pub(crate) use steps::DifferenceSteps;
