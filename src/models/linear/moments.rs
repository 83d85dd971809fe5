//! The weighted means and standard deviations of a model's columns and targets.
//!
//! Each is computed in one pass from the differences to one of its own entries, so that a large offset does not cancel
//! (the shifted-data algorithm of Chan, Golub and LeVeque, 1983).

use super::loss::Loss;
use super::regression::Regression;
use crate::base::prelude::*;
use crate::base::{BoxError, ErrorKind, filled, widened};
use crate::evaluator::RowBlocks;
use crate::linalg::{CsrView, map_inline, vectorised};
use crate::problem::FiniteSum;

#[derive(Clone, Copy)]
pub(super) struct Moments {
    pub mean: f64,
    pub deviation: f64,
}

impl Moments {
    /// The root mean square of the entries minus `centre`.
    pub fn compute_rms_about(self, centre: f64) -> f64 {
        self.deviation.hypot(self.mean - centre)
    }
}

pub(super) struct DataMoments {
    pub columns: Vec<Moments>,
    pub target: Moments,
    /// The fraction of the rows in which each column has an entry. Empty for dense features.
    pub densities: Vec<f64>,
}

impl DataMoments {
    /// Whether centring `column` at most doubles its entries. Any other column has a mean below its deviation.
    pub fn can_centre(&self, column: usize) -> bool {
        self.densities.get(column).is_none_or(|&density| density > 0.5)
    }
}

impl<T: Scalar, L: Loss> Regression<'_, T, L> {
    /// Sparse features must be canonical.
    pub(super) fn compute_moments(&self) -> Result<DataMoments, Error> {
        let mut columns = self.compute_dense_moments()?;
        let target = columns.remove(columns.len() - 1);
        let Some(matrix) = self.features.as_sparse() else {
            return Ok(DataMoments { columns, target, densities: Vec::new() });
        };
        let sums = self.sum_sparse_columns(matrix)?;
        let row_count = self.iter_weighted_rows().count();
        Ok(DataMoments {
            columns: sums.iter().map(|column| column.to_moments(row_count)).collect(),
            target,
            densities: sums
                .iter()
                .map(|column| column.entry_count as f64 / row_count as f64)
                .collect(),
        })
    }

    /// The moments of each dense column, if there are any, and then those of the targets.
    fn compute_dense_moments(&self) -> Result<Vec<Moments>, Error> {
        // A row of negligible weight can be arbitrarily far from the mean, so the heaviest row is the origin.
        let find_heaviest = |_| self.iter_weighted_rows().max_by(|a, b| a.1.total_cmp(&b.1));
        let origin_row = self.row_weights.and_then(find_heaviest).map_or(0, |(row, _)| row);
        let mut origin = Vec::new();
        if self.features.is_dense() {
            origin = widened(self.get_dense_row(origin_row));
        }
        origin.push(self.loss.get_target(origin_row));

        let width = origin.len();
        let differences = ShiftedSums { model: self, origin: &origin };
        let mut means = vec![0.0; 3 * width];
        RowBlocks::default()
            .compute_value_and_gradient(&differences, &vec![0.0; 3 * width], &mut means)
            .map_err(|error| ErrorKind::BadInput(error.to_string()))?;
        let to_moments = |j: usize| {
            let [shift, mean_square, mean_magnitude] =
                [0, 1, 2].map(|part| means[part * width + j]);
            // The mean magnitude replaces the deviation where squares overflow or underflow.
            let deviation = match mean_square.is_normal() {
                true => (mean_square - shift * shift).max(0.0).sqrt(),
                false => mean_magnitude,
            };
            Moments { mean: origin[j] + shift, deviation }
        };
        Ok((0..width).map(to_moments).collect())
    }

    fn sum_sparse_columns(&self, matrix: CsrView<'_, T>) -> Result<Vec<SparseColumnSums>, Error> {
        let mut sums = filled(SparseColumnSums::default(), self.column_count)?;
        for (row, weight) in self.iter_weighted_rows() {
            let normalized_weight = weight / self.row_count as f64;
            for (j, entry) in matrix.row(row) {
                sums[j].add_entry(entry.as_f64(), normalized_weight);
            }
        }
        Ok(sums)
    }
}

/// The weighted means of d, d² and |d|, where d is a row's dense features and its target, minus `origin`.
///
/// They are returned as the gradient of a [`FiniteSum`], which gives the pass threads and a fixed summation order.
struct ShiftedSums<'a, T, L> {
    model: &'a Regression<'a, T, L>,
    origin: &'a [f64],
}

impl<T: Scalar, L: Loss> ShiftedSums<'_, T, L> {
    #[inline(always)]
    fn load_differences(&self, row: usize, differences: &mut [f64]) {
        let column_count = differences.len() - 1;
        let features = &self.model.features.as_dense()[row * column_count..][..column_count];
        for ((difference, feature), origin) in differences.iter_mut().zip(features).zip(self.origin)
        {
            *difference = feature.as_f64() - origin;
        }
        differences[column_count] = self.model.loss.get_target(row) - self.origin[column_count];
    }
}

impl<T: Scalar, L: Loss> FiniteSum for ShiftedSums<'_, T, L> {
    fn rows(&self) -> usize {
        self.model.row_count
    }

    fn mean_value_and_gradient(
        &self,
        _: &[f64],
        rows: &[usize],
        means: &mut [f64],
    ) -> Result<f64, BoxError> {
        let width = self.origin.len();
        let (shifts, rest) = means.split_at_mut(width);
        let (squares, magnitudes) = rest.split_at_mut(width);
        let mut differences = vec![0.0; width];
        vectorised(
            width,
            #[inline(always)]
            || {
                for (position, &row) in rows.iter().enumerate() {
                    let row_weight = self.model.get_row_weight(row);
                    if row_weight == 0.0 {
                        continue;
                    }
                    self.model.prefetch_ahead(rows, position);
                    self.load_differences(row, &mut differences);
                    let weight = row_weight / rows.len() as f64;
                    map_inline(shifts, [&differences], |sum, [d]| sum + weight * d);
                    map_inline(squares, [&differences], |sum, [d]| sum + weight * d * d);
                    map_inline(magnitudes, [&differences], |sum, [d]| sum + weight * d.abs());
                }
            },
        );
        Ok(0.0)
    }
}

/// Weighted sums over the entries of a sparse column, in terms of d = entry/`first_entry` − 1.
#[derive(Clone, Copy, Default)]
struct SparseColumnSums {
    entry_count: usize,
    first_entry: f64,
    weight: f64,
    shift: f64,
    square: f64,
}

impl SparseColumnSums {
    /// The `weight`s of all rows sum to 1.
    fn add_entry(&mut self, entry: f64, weight: f64) {
        if self.entry_count == 0 {
            self.first_entry = entry;
        }
        let difference = entry / self.first_entry - 1.0;
        self.entry_count += 1;
        self.weight += weight;
        self.shift += weight * difference;
        self.square += weight * difference * difference;
    }

    /// `row_count` counts the rows of positive weight.
    fn to_moments(self, row_count: usize) -> Moments {
        // An implicit zero has d = −1.
        let zero_weight = if self.entry_count == row_count { 0.0 } else { 1.0 - self.weight };
        let shift = self.shift - zero_weight;
        let variance = (self.square + zero_weight) - shift * shift;
        Moments {
            mean: self.first_entry * (1.0 + shift),
            deviation: self.first_entry.abs() * variance.max(0.0).sqrt(),
        }
    }
}
