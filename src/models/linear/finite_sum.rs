//! A regression as a [`FiniteSum`].

use super::loss::Loss;
use super::regression::Regression;
use super::sparse_batches::RegressionBatches;
use crate::base::prelude::*;
use crate::base::{BoxError, require};
use crate::linalg::{prefetch, vectorised};
use crate::problem::{FiniteSum, SparseBatches, check_gradient_length};

/// The most dense rows whose gradients are summed sequentially in `T`. Longer batches are summed pairwise.
const MAX_SEQUENTIAL_ROWS: usize = 1 << 14;

impl<T: Scalar, L: Loss> Regression<'_, T, L> {
    #[inline]
    pub(crate) fn check_batch(&self, rows: &[usize]) -> Result<(), Error> {
        require!(
            !rows.is_empty() && rows.iter().all(|&row| row < self.row_count),
            "a batch must hold at least one row, each below {}",
            self.row_count
        );
        self.check_settings()
    }

    /// Validates a caller's arguments, and returns the objective. Sets `gradient` unless it is empty.
    fn evaluate_batch(&self, x: &[T], rows: &[usize], gradient: &mut [T]) -> Result<T, Error> {
        self.check_batch(rows)?;
        require!(self.l1 == 0.0, "a model with an l1 penalty is not smooth; call its fit() method");
        require!(
            x.len() == self.variable_count(),
            "the model has {} variables (a weight per column, then the intercept if it has one), but x has length {}",
            self.variable_count(),
            x.len()
        );
        if rows.len() > MAX_SEQUENTIAL_ROWS && self.features.is_dense() {
            return self.evaluate_halves(x, rows, gradient);
        }
        let value = vectorised(
            self.column_count.max(rows.len()),
            #[inline(always)]
            || self.compute_objective(x, rows, gradient),
        );
        Ok(T::from_f64(value))
    }

    #[cold]
    fn evaluate_halves(&self, x: &[T], rows: &[usize], gradient: &mut [T]) -> Result<T, Error> {
        let (left_rows, right_rows) = rows.split_at(rows.len() / 2);
        let mut right_gradient = vec![T::zero(); gradient.len()];
        let left_value = self.evaluate_batch(x, left_rows, gradient)?;
        let right_value = self.evaluate_batch(x, right_rows, &mut right_gradient)?;
        let right_fraction = T::from_f64(right_rows.len() as f64 / rows.len() as f64);
        let average = |left: T, right: T| left + (right - left) * right_fraction;
        for (left, right) in gradient.iter_mut().zip(right_gradient) {
            *left = average(*left, right);
        }
        Ok(average(left_value, right_value))
    }
}

impl<T: Scalar, L: Loss> FiniteSum<T> for Regression<'_, T, L> {
    fn rows(&self) -> usize {
        self.row_count
    }

    fn mean_value_and_gradient(
        &self,
        x: &[T],
        rows: &[usize],
        gradient: &mut [T],
    ) -> Result<T, BoxError> {
        check_gradient_length(x, gradient)?;
        Ok(self.evaluate_batch(x, rows, gradient)?)
    }

    fn mean_value(&self, x: &[T], rows: &[usize], _: &mut [T]) -> Result<T, BoxError> {
        Ok(self.evaluate_batch(x, rows, &mut [])?)
    }

    fn has_quick_values(&self) -> bool {
        true
    }

    #[inline]
    fn prefetch(&self, row: usize) {
        if row < self.row_count {
            self.prefetch_features(row);
            self.prefetch_target_and_weight(row);
        }
    }

    fn locate(&self, rows: &[usize]) {
        for &row in rows.iter().filter(|&&row| row < self.row_count) {
            let features = match self.features.as_sparse() {
                Some(matrix) => matrix.row_slices(row).1,
                None => self.get_dense_row(row),
            };
            if let [first, .., last] | [first @ last] = features {
                prefetch(core::slice::from_ref(first));
                prefetch(core::slice::from_ref(last));
            }
            self.prefetch_target_and_weight(row);
        }
    }

    fn ridge(&self) -> Vec<f64> {
        let len = if self.l2 > 0.0 { self.variable_count() } else { 0 };
        (0..len).map(|j| self.get_ridge(j)).collect()
    }

    fn sparse_batches(&self, _: usize) -> Option<Box<dyn SparseBatches<T> + '_>> {
        Some(Box::new(RegressionBatches::new(self, self.features.as_sparse()?)))
    }

    fn entries_per_row(&self) -> Option<usize> {
        let matrix = self.features.as_sparse()?;
        Some((1 + matrix.entry_count() / self.row_count) * self.output_count())
    }
}
