//! Batches of sparse rows, whose gradient touches only the weights of their entries.

use super::loss::Loss;
use super::memory::check_memory;
use super::regression::Regression;
use crate::base::BoxError;
use crate::base::prelude::*;
use crate::linalg::CsrView;
use crate::problem::{GradientTerm, LazyPoint, PREFETCH_DISTANCE, SparseBatches};

pub(super) struct RegressionBatches<'a, T, L> {
    model: &'a Regression<'a, T, L>,
    matrix: CsrView<'a, T>,
    /// The last batch.
    rows: Vec<usize>,
    /// The derivative of its mean loss with respect to each of its predictions.
    derivatives: Vec<f64>,
}

impl<'a, T: Scalar, L: Loss> RegressionBatches<'a, T, L> {
    pub fn new(model: &'a Regression<'a, T, L>, matrix: CsrView<'a, T>) -> Self {
        Self { model, matrix, rows: Vec::new(), derivatives: Vec::new() }
    }

    /// Prefetches for the rows after `position` in the concatenation of `rows` and `upcoming_rows`.
    #[inline(always)]
    fn prefetch_ahead(&self, rows: &[usize], upcoming_rows: &[usize], position: usize) {
        let get_row =
            |index: usize| rows.get(index).or_else(|| upcoming_rows.get(index - rows.len()));
        // The addresses of a row's entries depend on its range, so that is prefetched earlier.
        if let Some(&row) = get_row(position + 2 * PREFETCH_DISTANCE) {
            self.matrix.prefetch_row_range(row);
        }
        if let Some(&row) = get_row(position + PREFETCH_DISTANCE) {
            self.model.prefetch_features(row);
            self.model.prefetch_target_and_weight(row);
        }
    }

    #[inline(always)]
    fn compute_prediction(&self, x: &LazyPoint, row: usize, output: usize) -> f64 {
        let model = self.model;
        let intercept =
            if model.has_intercept { x.read(model.weight_count() + output) } else { 0.0 };
        let entries = self.matrix.row(row);
        let terms =
            entries.map(|(j, value)| value.as_f64() * x.read(j * model.output_count() + output));
        terms.sum::<f64>() + intercept
    }
}

impl<T: Scalar, L: Loss> SparseBatches<T> for RegressionBatches<'_, T, L> {
    fn evaluate(
        &mut self,
        x: &LazyPoint,
        rows: &[usize],
        upcoming_rows: &[usize],
    ) -> Result<(T, bool), BoxError> {
        let output_count = self.model.output_count();
        let prediction_count = rows.len().saturating_mul(output_count);
        self.rows.clear();
        if prediction_count > self.derivatives.capacity() {
            check_memory(prediction_count as f64, "one batch", "reduce batch_size")?;
        }
        let mut derivatives = core::mem::take(&mut self.derivatives);
        derivatives.resize(prediction_count, 0.0);

        let inverse_row_count = 1.0 / rows.len() as f64;
        let mut mean_loss = 0.0;
        for (position, outputs) in derivatives.chunks_exact_mut(output_count).enumerate() {
            let row = rows[position];
            self.prefetch_ahead(rows, upcoming_rows, position);
            for (output, prediction) in outputs.iter_mut().enumerate() {
                *prediction = self.compute_prediction(x, row, output);
            }
            mean_loss += inverse_row_count * self.model.evaluate_row(row, outputs);
            outputs.iter_mut().for_each(|derivative| *derivative *= inverse_row_count);
            self.rows.push(row);
        }
        self.derivatives = derivatives;
        Ok((T::from_f64(mean_loss), mean_loss.is_finite()))
    }

    fn visit_terms(&self, visit: &mut dyn FnMut(GradientTerm<'_, T>)) {
        let model = self.model;
        for (&row, factors) in
            self.rows.iter().zip(self.derivatives.chunks_exact(model.output_count()))
        {
            let (indices, values) = self.matrix.row_slices(row);
            visit(GradientTerm { indices, values, factors });
            if model.has_intercept {
                visit(GradientTerm {
                    indices: &[model.column_count],
                    values: &[T::one()],
                    factors,
                });
            }
        }
    }
}
