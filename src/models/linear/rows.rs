//! Access to single rows of a regression's features.

use super::loss::Loss;
use super::regression::Regression;
use super::standardization::Standardization;
use crate::base::prelude::*;
use crate::linalg::{map_inline, prefetch};
use crate::models::features::Features;
use crate::problem::PREFETCH_DISTANCE;

impl<T: Scalar, L: Loss> Regression<'_, T, L> {
    /// A dense row, in the user's units.
    #[inline(always)]
    pub(super) fn get_dense_row(&self, row: usize) -> &[T] {
        &self.features.as_dense()[row * self.column_count..][..self.column_count]
    }

    /// A dense row, or the centres if its weight is zero. Standardising such a row could overflow.
    #[inline(always)]
    pub(super) fn get_masked_row(&self, row: usize) -> &[T] {
        match self.get_row_weight(row) > 0.0 {
            true => self.get_dense_row(row),
            false => &self.standardization.centres,
        }
    }

    /// A feature as it is stored.
    #[inline]
    pub(super) fn get_raw_feature(&self, row: usize, column: usize) -> T {
        let Some(matrix) = self.features.as_sparse() else {
            return self.get_dense_row(row)[column];
        };
        if matches!(self.features, Features::Canonical(_)) {
            let (indices, values) = matrix.row_slices(row);
            return indices.binary_search(&column).map_or(T::zero(), |position| values[position]);
        }
        matrix.row(row).filter(|&(j, _)| j == column).map(|(_, value)| value).sum()
    }

    /// A dense feature in standard units.
    #[inline(always)]
    pub(super) fn get_standardized_feature(&self, row: usize, column: usize) -> T {
        let Standardization { centres, scales, .. } = &self.standardization;
        (self.get_dense_row(row)[column] - centres[column]) * scales[column]
    }

    /// Visits the column and the standardised value of each stored feature of `row`.
    #[inline(always)]
    pub(super) fn for_each_feature(&self, row: usize, mut visit: impl FnMut(usize, f64)) {
        match self.features.as_sparse() {
            Some(matrix) => matrix.row(row).for_each(|(j, value)| visit(j, value.as_f64())),
            None => (0..self.column_count)
                .for_each(|j| visit(j, self.get_standardized_feature(row, j).as_f64())),
        }
    }

    /// Sets `block` to the dense `rows` of the design matrix: standardised features, and a 1 for any intercept. The row
    /// at each position in `rows` is multiplied by `get_factor(position)`.
    #[inline(always)]
    pub(crate) fn load_design_block(
        &self,
        rows: &[usize],
        get_factor: impl Fn(usize) -> T,
        block: &mut Vec<T>,
    ) {
        let Standardization { centres, scales, .. } = &self.standardization;
        let width = self.design_width();
        block.resize(rows.len() * width, T::zero());
        for (position, design_row) in block.chunks_exact_mut(width).enumerate() {
            self.prefetch_ahead(rows, position);
            let factor = get_factor(position);
            let (features, intercept) = design_row.split_at_mut(self.column_count);
            map_inline(
                features,
                [self.get_masked_row(rows[position]), centres, scales],
                #[inline(always)]
                |_, [feature, centre, scale]| (feature - centre) * scale * factor,
            );
            if let Some(entry) = intercept.first_mut() {
                *entry = factor;
            }
        }
    }

    /// Prefetches the features of the row that is [`PREFETCH_DISTANCE`] after `position` in `rows`.
    #[inline(always)]
    pub(super) fn prefetch_ahead(&self, rows: &[usize], position: usize) {
        if let Some(&row) = rows.get(position + PREFETCH_DISTANCE) {
            self.prefetch_features(row);
        }
    }

    #[inline(always)]
    pub(super) fn prefetch_features(&self, row: usize) {
        let Some(matrix) = self.features.as_sparse() else {
            return prefetch(self.get_dense_row(row));
        };
        let (indices, values) = matrix.row_slices(row);
        if !indices.is_empty() {
            prefetch(indices);
            prefetch(values);
        }
    }

    #[inline(always)]
    pub(super) fn prefetch_target_and_weight(&self, row: usize) {
        if let Some(weights) = &self.row_weights {
            weights.prefetch_row(row);
        }
        self.loss.prefetch_row(row);
    }
}
