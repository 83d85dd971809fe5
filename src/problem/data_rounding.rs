//! The directional derivative that the rounding of a model's data can cause.
//!
//! A column that repeats another in other units differs from it by rounding alone. Fitting that
//! difference lowers the loss a little, with weights so large that they predict nothing.

use crate::base::prelude::*;

#[derive(Clone, Debug)]
pub(crate) struct DataRounding {
    /// The error that it can put in each gradient entry, where the loss is 1.
    errors: Vec<f64>,
    /// The curvature below which a direction is nearly singular.
    min_curvature: f64,
}

impl DataRounding {
    pub fn new<T: Scalar>(errors: Vec<f64>) -> Self {
        Self { errors, min_curvature: 16.0 * Float::sqrt(T::EPSILON) }
    }

    /// Whether `direction` is nearly singular, and rounding could cause its `derivative` at a point with this
    /// `loss`. The `curvature` is over a move of unit length.
    pub fn explains<T: Scalar>(
        &self,
        loss: f64,
        derivative: f64,
        curvature: f64,
        direction: &[T],
    ) -> bool {
        let errors =
            direction.iter().zip(&self.errors).map(|(entry, error)| entry.as_f64() * error);
        curvature < self.min_curvature
            && derivative.abs()
                <= Float::sqrt(loss * errors.map(|error| error * error).sum::<f64>())
    }
}
