//! Passes over a regression's rows in `f64`, whatever the type of the data. Rank, separation and convergence are
//! decided from these.

use super::link::Link;
use super::loss::Loss;
use super::passes::BLOCK_ROWS;
use super::regression::Regression;
use crate::base::prelude::*;
use crate::linalg::{add_multiple, map_inline, parallel_reduce, sum_of, vectorised};
use core::ops::Range;

/// A pass is split into at most this many chunks of rows, each with its own accumulator.
const MAX_CHUNKS: usize = 8;
const MIN_CHUNK_ROWS: usize = 512;

/// The entries of a block of rows, which should stay in the L1 cache.
const MAX_BLOCK_ENTRIES: usize = 1 << 11;

/// One row of the standardised design matrix.
#[derive(Clone, Default)]
pub(super) struct DesignRow<'a> {
    /// The columns of `values`, or `None` for a dense row.
    indices: Option<&'a [usize]>,
    values: Vec<f64>,
    /// The index of the intercept's column of ones.
    intercept_column: Option<usize>,
}

impl DesignRow<'_> {
    #[inline(always)]
    pub fn for_each_entry(&self, mut visit: impl FnMut(usize, f64)) {
        match self.indices {
            Some(indices) => indices.iter().zip(&self.values).for_each(|(&j, &z)| visit(j, z)),
            None => self.values.iter().enumerate().for_each(|(j, &z)| visit(j, z)),
        }
        self.intercept_column.into_iter().for_each(|j| visit(j, 1.0));
    }

    /// Sets `sums[k]` to Σⱼ map(zⱼ·xⱼₖ), for each output k.
    #[inline(always)]
    fn sum_terms(&self, x: &[f64], sums: &mut [f64], map: impl Fn(f64) -> f64) {
        if let (None, [sum]) = (self.indices, &mut *sums) {
            let intercept = self.intercept_column.map_or(0.0, |j| map(x[j]));
            *sum = sum_of([&self.values, x], |[z, weight]| map(z * weight)) + intercept;
            return;
        }
        sums.fill(0.0);
        let output_count = sums.len();
        self.for_each_entry(
            #[inline(always)]
            |j, z| {
                for (sum, weight) in sums.iter_mut().zip(&x[j * output_count..]) {
                    *sum += map(z * weight);
                }
            },
        );
    }

    /// The linear predictions at `x`.
    #[inline(always)]
    pub fn compute_predictions(&self, x: &[f64], predictions: &mut [f64]) {
        self.sum_terms(x, predictions, |term| term);
    }

    /// Σⱼ |zⱼ·xⱼₖ|, to which the rounding error of prediction k is proportional.
    pub fn compute_magnitudes(&self, x: &[f64], magnitudes: &mut [f64]) {
        self.sum_terms(x, magnitudes, f64::abs);
    }

    /// Adds zⱼ·`multipliers[k]` to `sums`, which is indexed as the variables are.
    #[inline(always)]
    fn add_outer_product(&self, multipliers: &[f64], sums: &mut [f64]) {
        if let (None, &[multiplier]) = (self.indices, multipliers) {
            map_inline(&mut sums[..self.values.len()], [&self.values], |sum, [z]| {
                sum + multiplier * z
            });
            self.intercept_column.into_iter().for_each(|j| sums[j] += multiplier);
            return;
        }
        self.for_each_entry(
            #[inline(always)]
            |j, z| {
                for (sum, multiplier) in sums[j * multipliers.len()..].iter_mut().zip(multipliers) {
                    *sum += multiplier * z;
                }
            },
        );
    }
}

/// The result of a pass: the mean of a scalar, and the mean of the rows times their multipliers.
pub(super) struct RowMeans {
    pub scalar: f64,
    pub vector: Vec<f64>,
}

impl<T: Scalar, L: Loss> Regression<'_, T, L> {
    #[inline(always)]
    pub(super) fn load_row<'a>(&'a self, row: usize, design_row: &mut DesignRow<'a>) {
        design_row.intercept_column = self.has_intercept.then_some(self.column_count);
        design_row.values.clear();
        if let Some(matrix) = self.features.as_sparse() {
            let (indices, values) = matrix.row_slices(row);
            design_row.indices = Some(indices);
            design_row.values.extend(values.iter().map(|value| value.as_f64()));
            return;
        }
        design_row.values.resize(self.column_count, 0.0);
        let terms = self
            .get_dense_row(row)
            .iter()
            .zip(&self.standardization.centres)
            .zip(&self.standardization.scales);
        for (value, ((feature, centre), scale)) in design_row.values.iter_mut().zip(terms) {
            *value = (feature.as_f64() - centre.as_f64()) * scale.as_f64();
        }
    }

    /// For each block of the rows of positive weight, `map_block` replaces the predictions at `x` by multipliers and
    /// returns the sum of a scalar.
    fn average_rows(
        &self,
        x: &[f64],
        map_block: impl Fn(&[usize], &mut [f64]) -> f64 + Sync,
    ) -> RowMeans {
        let output_count = self.output_count();
        let entries_per_row = (self.entry_count() / self.row_count).max(output_count);
        let block_rows = (MAX_BLOCK_ENTRIES / entries_per_row).clamp(1, BLOCK_ROWS);
        let sum_chunk = |_, mut rows: Range<usize>| {
            let mut sums = RowMeans { scalar: 0.0, vector: vec![0.0; x.len()] };
            let mut design_rows = vec![DesignRow::default(); block_rows];
            let mut multipliers = vec![0.0; block_rows * output_count];
            let mut block = Vec::with_capacity(block_rows);
            while !rows.is_empty() {
                block.clear();
                block.extend(
                    rows.by_ref().filter(|&row| self.get_row_weight(row) > 0.0).take(block_rows),
                );
                let multipliers = &mut multipliers[..block.len() * output_count];
                vectorised(
                    usize::MAX,
                    #[inline(always)]
                    || {
                        for (position, predictions) in
                            multipliers.chunks_exact_mut(output_count).enumerate()
                        {
                            self.load_row(block[position], &mut design_rows[position]);
                            design_rows[position].compute_predictions(x, predictions);
                        }
                        sums.scalar += map_block(&block, multipliers);
                        for (design_row, multipliers) in
                            design_rows.iter().zip(multipliers.chunks_exact(output_count))
                        {
                            design_row.add_outer_product(multipliers, &mut sums.vector);
                        }
                    },
                );
            }
            sums
        };
        let merge = |mut left: RowMeans, right: RowMeans| {
            left.scalar += right.scalar;
            add_multiple(&mut left.vector, 1.0, &right.vector);
            left
        };
        let chunk_rows = self.row_count.div_ceil(MAX_CHUNKS).max(MIN_CHUNK_ROWS);
        let is_threaded = self.row_count >= 4 * MIN_CHUNK_ROWS;
        let mut means = parallel_reduce(
            self.row_count,
            0..self.row_count,
            chunk_rows,
            is_threaded,
            &sum_chunk,
            &merge,
        );
        means.scalar /= self.row_count as f64;
        means.vector.iter_mut().for_each(|entry| *entry /= self.row_count as f64);
        means
    }

    /// Adds λ·x to `means.vector` and λ·x² to `means.scalar`, where λ is the L2 penalty's curvature.
    fn add_ridge(&self, x: &[f64], means: &mut RowMeans) {
        for (j, (entry, x)) in means.vector.iter_mut().zip(x).enumerate() {
            *entry += self.get_ridge(j) * x;
            means.scalar += self.get_ridge(j) * x * x;
        }
    }

    /// The gradient of the loss with its L2 penalty.
    pub(super) fn compute_f64_gradient(&self, x: &[f64]) -> Vec<f64> {
        let mut means = self.average_rows(
            x,
            #[inline(always)]
            |rows, predictions| self.evaluate_block(rows, predictions),
        );
        self.add_ridge(x, &mut means);
        means.vector
    }

    /// Returns vᵀHv as the scalar and H·v as the vector. vᵀHv is summed as squares, so it resolves curvatures
    /// down to ε², where the matrix H resolves only ε.
    pub(super) fn multiply_hessian(&self, curvatures: &[f64], v: &[f64]) -> RowMeans {
        let output_count = self.output_count();
        let mut means = self.average_rows(v, |rows, changes| {
            let mut quadratic_form = 0.0;
            for (&row, changes) in rows.iter().zip(changes.chunks_exact_mut(output_count)) {
                let row_curvatures = &curvatures[row * output_count..][..output_count];
                if L::LINK == Link::Softmax {
                    subtract_expectation(row_curvatures, changes);
                }
                for (change, curvature) in changes.iter_mut().zip(row_curvatures) {
                    let multiplier = self.get_row_weight(row) * curvature * *change;
                    quadratic_form += multiplier * *change;
                    *change = multiplier;
                }
            }
            quadratic_form
        });
        self.add_ridge(v, &mut means);
        means
    }

    /// A first-order bound on the error in the loss at `x` that rounding its predictions to `T` causes.
    pub(super) fn estimate_loss_rounding(&self, x: &[f64]) -> f64 {
        let mut design_row = DesignRow::default();
        let mut derivatives = vec![0.0; self.output_count()];
        let mut magnitudes = vec![0.0; self.output_count()];
        let mut sum = 0.0;
        for (row, _) in self.iter_weighted_rows() {
            self.load_row(row, &mut design_row);
            design_row.compute_predictions(x, &mut derivatives);
            design_row.compute_magnitudes(x, &mut magnitudes);
            self.evaluate_row(row, &mut derivatives);
            sum += sum_of([&derivatives, &magnitudes], |[derivative, magnitude]| {
                derivative.abs() * magnitude
            });
        }
        T::EPSILON * sum / self.row_count as f64
    }
}

/// Subtracts Σ pₖ·vₖ from `values`. Measuring from the likeliest class avoids cancellation where its p is near 1.
fn subtract_expectation(probabilities: &[f64], values: &mut [f64]) {
    let likeliest =
        (0..values.len()).max_by(|&a, &b| probabilities[a].total_cmp(&probabilities[b]));
    let origin = values[likeliest.unwrap_or(0)];
    values.iter_mut().for_each(|value| *value -= origin);
    let expectation = sum_of([probabilities, values], |[probability, value]| probability * value);
    values.iter_mut().for_each(|value| *value -= expectation);
}
