//! Passes over the rows of the standardised design matrix Z, one block at a time.
//!
//! A pass computes the predictions η = Z·x, maps them to multipliers m, and accumulates Zᵀm/n. With m = ∂ℓ/∂η that is
//! the gradient, and with m = W·η it is the product of the Hessian with x.

use super::link::Link;
use super::loss::Loss;
use super::regression::Regression;
use super::standardization::Standardization;
use crate::base::prelude::*;
use crate::base::{narrow, widen};
use crate::linalg::{CsrView, Matrix, add_product, centred_dots, map_inline, sum_of};

/// The rows in a block. They are read twice, so they should stay in the cache.
pub(super) const BLOCK_ROWS: usize = 48;

/// The dense rows that share one load of the weights, centres and scales.
const GROUP_ROWS: usize = 4;

const GROUPS_PER_BLOCK: usize = BLOCK_ROWS / GROUP_ROWS;

/// The dense features of the rows in a group.
type RowGroup<'a, T> = [&'a [T]; GROUP_ROWS];

/// The operands of the matrix products of a dense block with several outputs.
#[derive(Default)]
struct ProductBuffers<T> {
    design_block: Vec<T>,
    /// The block's predictions, and then its multipliers.
    outputs: Vec<T>,
}

impl<T: Scalar, L: Loss> Regression<'_, T, L> {
    /// For each block of `rows`, `map_predictions` replaces the predictions at `x` by multipliers and returns a sum.
    /// Returns the total of those sums divided by the row count n. Sets `product` to Zᵀm/n, unless it is empty.
    #[inline(always)]
    pub(super) fn run_pass(
        &self,
        x: &[T],
        rows: &[usize],
        product: &mut [T],
        mut map_predictions: impl FnMut(&[usize], &mut [f64]) -> f64,
    ) -> f64 {
        let output_count = self.output_count();
        let inverse_row_count = 1.0 / rows.len() as f64;
        // A pass with one output does not allocate.
        let prediction_buffer: &mut [f64] = match output_count {
            1 => &mut [0.0; BLOCK_ROWS],
            _ => &mut vec![0.0; BLOCK_ROWS * output_count],
        };
        let buffers = &mut ProductBuffers::default();
        let groups = &mut [RowGroup::default(); GROUPS_PER_BLOCK];
        let mut total = 0.0;
        product.fill(T::zero());
        for start in (0..rows.len()).step_by(BLOCK_ROWS) {
            let remaining_rows = &rows[start..];
            let block = &remaining_rows[..remaining_rows.len().min(BLOCK_ROWS)];
            let predictions = &mut prediction_buffer[..block.len() * output_count];
            match self.features.as_sparse() {
                Some(matrix) => self.predict_sparse(matrix, x, remaining_rows, predictions),
                None if output_count > 1 => {
                    self.predict_dense_classes(x, block, predictions, buffers)
                }
                None => self.predict_dense(x, remaining_rows, predictions, groups),
            }
            total += map_predictions(block, predictions);
            if product.is_empty() {
                continue;
            }
            let multipliers = predictions;
            multipliers.iter_mut().for_each(|multiplier| *multiplier *= inverse_row_count);
            match self.features.as_sparse() {
                Some(matrix) => self.accumulate_sparse(matrix, block, multipliers, product),
                None if output_count > 1 => {
                    self.accumulate_dense_classes(multipliers, product, buffers)
                }
                None => self.accumulate_dense(groups, multipliers, product),
            }
        }
        total * inverse_row_count
    }

    /// Calls `function(target, predictions)` for each of at most [`BLOCK_ROWS`] `rows`, after adding its offset. Returns
    /// the results, padded with zeros. The targets are gathered first, so that the calls are vectorised.
    #[inline(always)]
    pub(super) fn map_block(
        &self,
        rows: &[usize],
        predictions: &mut [f64],
        function: impl Fn(f64, &mut [f64]) -> f64,
    ) -> [f64; BLOCK_ROWS] {
        let output_count = self.output_count();
        let mut values = [0.0; BLOCK_ROWS];
        for ((target, &row), predictions) in
            values.iter_mut().zip(rows).zip(predictions.chunks_exact_mut(output_count))
        {
            *target = self.loss.get_target(row);
            if L::LINK == Link::Log {
                predictions[0] += self.loss.get_offset(row);
            }
        }
        for (value, predictions) in
            values.iter_mut().zip(predictions.chunks_exact_mut(output_count))
        {
            *value = function(*value, predictions);
        }
        values
    }

    /// Zero for a model without intercepts.
    #[inline(always)]
    pub(super) fn get_intercept(&self, x: &[T], output: usize) -> f64 {
        x.get(self.weight_count() + output).map_or(0.0, |intercept| intercept.as_f64())
    }

    /// The features of the first [`GROUP_ROWS`] of `rows`, padded with the centres, which standardise to zero.
    #[inline(always)]
    fn get_row_group(&self, rows: &[usize]) -> RowGroup<'_, T> {
        let mut group = [&self.standardization.centres[..]; GROUP_ROWS];
        for (position, features) in group.iter_mut().enumerate() {
            if let Some(&row) = rows.get(position) {
                *features = self.get_masked_row(row);
            }
        }
        group
    }

    /// Fills `predictions` from the leading `rows`, and leaves their features in `groups` for
    /// [`accumulate_dense`](Self::accumulate_dense). The later rows are only prefetched.
    #[inline(always)]
    fn predict_dense<'s>(
        &'s self,
        x: &[T],
        rows: &[usize],
        predictions: &mut [f64],
        groups: &mut [RowGroup<'s, T>; GROUPS_PER_BLOCK],
    ) {
        let Standardization { centres, scales, .. } = &self.standardization;
        let intercept = self.get_intercept(x, 0);
        for (index, predictions) in predictions.chunks_mut(GROUP_ROWS).enumerate() {
            let start = index * GROUP_ROWS;
            for position in start..start + GROUP_ROWS {
                self.prefetch_ahead(rows, position);
            }
            groups[index] = self.get_row_group(&rows[start..]);
            let sums = centred_dots(groups[index], centres, [scales, x]);
            let group_predictions = sums.map(|sum| sum.as_f64() + intercept);
            // A whole group has a constant length, so it is stored as one vector.
            match predictions.first_chunk_mut() {
                Some(whole_group) => *whole_group = group_predictions,
                None => predictions.copy_from_slice(&group_predictions[..predictions.len()]),
            }
        }
    }

    #[inline(always)]
    fn accumulate_dense(&self, groups: &[RowGroup<'_, T>], multipliers: &[f64], sums: &mut [T]) {
        let Standardization { centres, scales, .. } = &self.standardization;
        let (weight_sums, intercept_sum) = sums.split_at_mut(self.column_count);
        if let Some(sum) = intercept_sum.first_mut() {
            *sum += T::from_f64(sum_of([multipliers], |[multiplier]| multiplier));
        }
        let mut group_multipliers = [[T::zero(); GROUP_ROWS]; GROUPS_PER_BLOCK];
        narrow(multipliers, group_multipliers.as_flattened_mut());
        let group_count = multipliers.len().div_ceil(GROUP_ROWS);
        for (&[a, b, c, d], &m) in groups.iter().zip(&group_multipliers).take(group_count) {
            map_inline(
                weight_sums,
                [a, b, c, d, centres, scales],
                #[inline(always)]
                |sum, [a, b, c, d, centre, scale]| {
                    let first_pair = m[0] * (a - centre) + m[1] * (b - centre);
                    let second_pair = m[2] * (c - centre) + m[3] * (d - centre);
                    sum + scale * (first_pair + second_pair)
                },
            );
        }
    }

    /// Leaves the block in `buffers` for [`accumulate_dense_classes`](Self::accumulate_dense_classes).
    #[inline(always)]
    fn predict_dense_classes(
        &self,
        x: &[T],
        rows: &[usize],
        predictions: &mut [f64],
        buffers: &mut ProductBuffers<T>,
    ) {
        self.load_design_block(rows, |_| T::one(), &mut buffers.design_block);
        buffers.outputs.clear();
        buffers.outputs.resize(predictions.len(), T::zero());
        let design = Matrix::new(&buffers.design_block, self.design_width());
        add_product(&mut buffers.outputs, design, Matrix::new(x, self.output_count()));
        widen(&buffers.outputs, predictions);
    }

    #[inline(always)]
    fn accumulate_dense_classes(
        &self,
        multipliers: &[f64],
        sums: &mut [T],
        buffers: &mut ProductBuffers<T>,
    ) {
        narrow(multipliers, &mut buffers.outputs);
        let design = Matrix::new(&buffers.design_block, self.design_width());
        add_product(sums, design.transposed(), Matrix::new(&buffers.outputs, self.output_count()));
    }

    /// Fills `predictions` from the leading `rows`. The later rows are only prefetched.
    #[inline(always)]
    fn predict_sparse(
        &self,
        matrix: CsrView<'_, T>,
        x: &[T],
        rows: &[usize],
        predictions: &mut [f64],
    ) {
        let output_count = self.output_count();
        for (position, predictions) in predictions.chunks_exact_mut(output_count).enumerate() {
            self.prefetch_ahead(rows, position);
            for (k, prediction) in predictions.iter_mut().enumerate() {
                let entries = matrix.row(rows[position]);
                let terms =
                    entries.map(|(j, value)| value.as_f64() * x[j * output_count + k].as_f64());
                *prediction = terms.sum::<f64>() + self.get_intercept(x, k);
            }
        }
    }

    #[inline(always)]
    fn accumulate_sparse(
        &self,
        matrix: CsrView<'_, T>,
        rows: &[usize],
        multipliers: &[f64],
        sums: &mut [T],
    ) {
        let output_count = self.output_count();
        let (weight_sums, intercept_sums) = sums.split_at_mut(self.weight_count());
        for (k, sum) in intercept_sums.iter_mut().enumerate() {
            *sum += T::from_f64(multipliers[k..].iter().step_by(output_count).sum());
        }
        for (&row, multipliers) in rows.iter().zip(multipliers.chunks_exact(output_count)) {
            for (k, &multiplier) in multipliers.iter().enumerate() {
                for (j, value) in matrix.row(row) {
                    weight_sums[j * output_count + k] += T::from_f64(multiplier) * value;
                }
            }
        }
    }
}
