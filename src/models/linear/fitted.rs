//! A fitted regression.

use super::link::{Link, apply_softmax};
use super::memory::check_memory;
use crate::base::prelude::*;
use crate::base::{Solution, require, softplus_and_sigmoid};
use crate::linalg::dot;
use crate::models::features::{Features, Rows};

/// A fitted model, in the units of the data. With the feature `serde` it can be saved in any format.
#[derive(Clone, Debug, PartialEq)]
pub struct Fit<T = f64> {
    /// One weight per column. With several classes, that of column j for class k is at `j * classes + k`.
    pub weights: Vec<T>,
    /// Zero for a model without one, and for one with several classes.
    pub intercept: T,
    /// The run's outcome. Its `x` is the weights and then the intercepts, and its `value` the penalised loss.
    pub solution: Solution<T>,
    /// One for each class, if there are several.
    pub(crate) class_intercepts: Vec<T>,
    pub(crate) link: Link,
    /// The indices in `solution.x` of the variables that equal bounds held fixed.
    pub(crate) fixed_variables: Vec<usize>,
}

impl<T: Scalar> Fit<T> {
    pub(super) fn new(
        solution: Solution<T>,
        weight_count: usize,
        output_count: usize,
        link: Link,
        fixed_variables: Vec<usize>,
    ) -> Self {
        let (weights, intercepts) = solution.x.split_at(weight_count);
        let mut class_intercepts = intercepts.to_vec();
        // A model without intercepts has zeros.
        class_intercepts.resize(output_count, T::zero());
        let intercept = class_intercepts.pop_if(|_| output_count == 1).unwrap_or_default();
        Self {
            weights: weights.to_vec(),
            intercept,
            class_intercepts,
            solution,
            link,
            fixed_variables,
        }
    }

    /// The intercept of each class, or else the one [`intercept`](Self::intercept).
    pub fn intercepts(&self) -> &[T] {
        match self.link {
            Link::Softmax => &self.class_intercepts,
            _ => core::slice::from_ref(&self.intercept),
        }
    }

    /// A prediction for each row of `features`, which are dense or [`Sparse`](crate::models::Sparse): the target, the
    /// probability of `true`, the count for an exposure of 1, or the probabilities of all classes in turn.
    ///
    /// # Errors
    ///
    /// Unless `features` is a whole number of rows with the model's columns, all finite, and the result fits in memory.
    pub fn predict<'a>(&self, features: impl Into<Rows<'a, T>>) -> Result<Vec<T>, Error> {
        let Rows(features) = features.into();
        let output_count = self.intercepts().len();
        require!(
            self.weights.len().is_multiple_of(output_count),
            "the fit's weights are not a whole number of columns"
        );
        let row_count = features.count_rows(self.weights.len() / output_count)?;
        check_memory(
            row_count as f64 * output_count as f64 * size_of::<T>() as f64 / 8.0,
            "the result of predict",
            "predict fewer rows in each call",
        )?;
        let mut predictions = Vec::with_capacity(row_count * output_count);
        let mut outputs = vec![0.0; output_count];
        for row in 0..row_count {
            for (k, intercept) in self.intercepts().iter().enumerate() {
                outputs[k] = intercept.as_f64() + self.dot_weights(&features, row, k);
            }
            match self.link {
                Link::Identity => {}
                Link::Logit => outputs[0] = softplus_and_sigmoid(outputs[0]).1,
                Link::Log => outputs[0] = Float::exp(outputs[0]),
                Link::Softmax => _ = apply_softmax(&mut outputs),
            }
            predictions.extend(outputs.iter().map(|&output| T::from_f64(output)));
        }
        Ok(predictions)
    }

    /// The dot product of one `row` of `features` with the weights of one `output`.
    fn dot_weights(&self, features: &Features<'_, T>, row: usize, output: usize) -> f64 {
        let output_count = self.intercepts().len();
        let multiply = |(j, feature): (usize, T)| {
            feature.as_f64() * self.weights[j * output_count + output].as_f64()
        };
        if let Some(matrix) = features.as_sparse() {
            return matrix.row(row).map(multiply).sum();
        }
        let column_count = self.weights.len() / output_count;
        let dense_row = &features.as_dense()[row * column_count..][..column_count];
        match output_count {
            1 => dot(dense_row, &self.weights),
            _ => dense_row.iter().copied().enumerate().map(multiply).sum(),
        }
    }
}
