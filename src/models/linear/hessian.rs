//! A regression's Hessian ZᵀWZ + diag(ridge) as a matrix, where Z is the standardised design matrix and W holds the
//! weighted curvatures of the rows.

use super::link::Link;
use super::loss::Loss;
use super::memory::{VECTORS_PER_VARIABLE, check_memory};
use super::regression::Regression;
use crate::base::Random;
use crate::base::prelude::*;
use crate::linalg::{
    CsrView, Matrix, add_multiple, add_upper_product, parallel_reduce, vectorised,
};
use core::ops::Range;

/// The most variables whose Hessian is ever held as a matrix.
pub(super) const MAX_MATRIX_SIZE: usize = 2048;

/// The dense rows in one matrix product.
const BLOCK_ROWS: usize = 192;

/// The blocks that are summed in `T` before they are added in `f64`. A longer sum in `f32` would lose small pivots.
const BLOCKS_PER_PARTIAL_SUM: usize = 16;

/// The multiply-adds that repay one task for another thread.
const MIN_TASK_WORK: usize = 1 << 18;

/// Each task has its own Gram matrix. This limits their number and their total entries.
const MAX_TASKS: usize = 32;
const MAX_TASK_ENTRIES: usize = 1 << 20;

/// The multiply-adds per second of a dense matrix product, relative to a pass over the rows.
const PRODUCT_SPEEDUP: f64 = 4.0;

/// The most vectors with an entry per prediction that a step holds: curvatures, couplings and two product caches.
const VECTORS_PER_PREDICTION: usize = 4;

/// The most matrices that a step holds: the Hessian, the partial sums of two threads, and its factor.
const MATRIX_COUNT: usize = 6;

/// Takes at most [`BLOCK_ROWS`] rows, and writes the nonnegative weight of each in a Gram matrix.
type WeightFunction<'a> = &'a (dyn Fn(&[usize], &mut [f64]) + Sync);

/// Takes sorted columns and two outputs, and returns the Gram matrix for the couplings of those outputs.
type GramFunction<'a> = &'a dyn Fn(&[usize], usize, usize) -> Vec<f64>;

/// The position of one variable in a Hessian, and that of its column in a Gram matrix.
#[derive(Clone, Copy)]
struct VariablePosition {
    in_hessian: usize,
    in_gram: usize,
}

impl<T: Scalar, L: Loss> Regression<'_, T, L> {
    /// [`Loss::compute_curvature`] at `x` for every row of positive weight, `output_count` values for each row.
    pub(super) fn compute_curvatures(&self, x: &[T]) -> Vec<f64> {
        if L::LINK == Link::Identity {
            return vec![L::CURVATURE; self.row_count];
        }
        let output_count = self.output_count();
        let fill_piece = |_, (entries, piece): (Range<usize>, &mut [f64])| {
            let first_row = entries.start / output_count;
            let rows = self.sample_rows(first_row..entries.end / output_count, 1);
            let mut packed = vec![0.0; rows.len() * output_count];
            self.write_curvatures(x, &rows, &mut packed);
            for (row, curvatures) in rows.iter().zip(packed.chunks_exact(output_count)) {
                piece[(row - first_row) * output_count..][..output_count]
                    .copy_from_slice(curvatures);
            }
        };
        let len = self.row_count * output_count;
        let mut curvatures = vec![0.0; len];
        let piece_len = 4 * BLOCK_ROWS * output_count;
        let is_threaded = self.entry_count() * output_count >= MIN_TASK_WORK / 4;
        parallel_reduce(
            len,
            (0..len, &mut curvatures[..]),
            piece_len,
            is_threaded,
            &fill_piece,
            &|(), ()| (),
        );
        curvatures
    }

    /// Writes the curvatures of `rows` at `x`, one row after another.
    fn write_curvatures(&self, x: &[T], rows: &[usize], curvatures: &mut [f64]) {
        if L::LINK == Link::Identity {
            return curvatures.fill(L::CURVATURE);
        }
        let mut written_count = 0;
        vectorised(
            usize::MAX,
            #[inline(always)]
            || {
                self.run_pass(
                    x,
                    rows,
                    &mut [],
                    #[inline(always)]
                    |block, predictions| {
                        self.map_block(
                            block,
                            predictions,
                            #[inline(always)]
                            |target, predictions| {
                                self.loss.compute_curvature(target, predictions);
                                0.0
                            },
                        );
                        curvatures[written_count..][..predictions.len()]
                            .copy_from_slice(predictions);
                        written_count += predictions.len();
                        0.0
                    },
                )
            },
        );
    }

    /// One random row from each `stride` consecutive `rows`, unless its weight is zero. A stride of 1 takes every row.
    fn sample_rows(&self, rows: Range<usize>, stride: usize) -> Vec<usize> {
        let mut sample = Vec::from_iter(rows.clone().step_by(stride));
        if stride > 1 {
            let mut random = Random::new(0, rows.start as u64);
            sample.iter_mut().for_each(|row| *row += random.below(stride));
            sample.pop_if(|row| *row >= rows.end);
        }
        if self.row_weights.is_some() {
            sample.retain(|&row| self.get_row_weight(row) > 0.0);
        }
        sample
    }

    /// The second derivative of the mean loss with respect to the predictions `a` and `b` of `row`.
    #[inline(always)]
    pub(super) fn compute_coupling(
        &self,
        curvatures: &[f64],
        row: usize,
        a: usize,
        b: usize,
    ) -> f64 {
        let row_curvatures = &curvatures[row * self.output_count()..];
        let second_derivative = match L::LINK {
            Link::Softmax => row_curvatures[a] * (f64::from(a == b) - row_curvatures[b]),
            _ => row_curvatures[0],
        };
        second_derivative * self.get_row_weight(row) * (1.0 / self.row_count as f64)
    }

    /// The row-major Hessian in the sorted `variables`, for the rows' `curvatures`.
    pub(super) fn compute_hessian(&self, curvatures: &[f64], variables: &[usize]) -> Vec<f64> {
        self.assemble_hessian(variables, &|columns, a, b| {
            let write_weights = |rows: &[usize], weights: &mut [f64]| {
                for (weight, &row) in weights.iter_mut().zip(rows) {
                    *weight = self.compute_coupling(curvatures, row, a, b).abs();
                }
            };
            self.compute_gram(columns, 1, &write_weights)
        })
    }

    /// The Hessian at `x` of a model with one output, estimated from one row in each `stride`. It is exact for a stride
    /// of 1. The curvatures of a block are computed while its rows are in the cache, which saves a pass over memory.
    pub(super) fn compute_sampled_hessian(
        &self,
        x: &[T],
        variables: &[usize],
        stride: usize,
    ) -> Vec<f64> {
        debug_assert_eq!(self.output_count(), 1);
        let sampling_factor = stride as f64 / self.row_count as f64;
        let write_weights = |rows: &[usize], weights: &mut [f64]| {
            self.write_curvatures(x, rows, weights);
            for (weight, &row) in weights.iter_mut().zip(rows) {
                *weight = *weight * self.get_row_weight(row) * sampling_factor;
            }
        };
        self.assemble_hessian(variables, &|columns, _, _| {
            self.compute_gram(columns, stride, &write_weights)
        })
    }

    /// Builds the Hessian from one Gram matrix for each pair of outputs a ≤ b. `compute_gram(columns, a, b)` weights the
    /// rows by the magnitude of their coupling, which is negative between different classes.
    fn assemble_hessian(&self, variables: &[usize], compute_gram: GramFunction<'_>) -> Vec<f64> {
        if variables.is_empty() {
            return Vec::new();
        }
        let output_count = self.output_count();
        let mut columns = Vec::new();
        let mut positions_by_output = vec![Vec::new(); output_count];
        for (in_hessian, &variable) in variables.iter().enumerate() {
            let column = variable / output_count;
            if columns.last() != Some(&column) {
                columns.push(column);
            }
            let position = VariablePosition { in_hessian, in_gram: columns.len() - 1 };
            positions_by_output[variable % output_count].push(position);
        }

        let size = variables.len();
        let mut hessian = vec![0.0; size * size];
        for (a, b) in (0..output_count).flat_map(|a| (a..output_count).map(move |b| (a, b))) {
            let gram = compute_gram(&columns, a, b);
            let sign = if a == b { 1.0 } else { -1.0 };
            for (index, first) in positions_by_output[a].iter().enumerate() {
                let mirrored_count = if a == b { index } else { 0 };
                for second in &positions_by_output[b][mirrored_count..] {
                    let gram_row = first.in_gram.min(second.in_gram);
                    let gram_column = first.in_gram.max(second.in_gram);
                    let entry = sign * gram[gram_row * columns.len() + gram_column];
                    hessian[first.in_hessian * size + second.in_hessian] = entry;
                    hessian[second.in_hessian * size + first.in_hessian] = entry;
                }
            }
        }
        for (i, &variable) in variables.iter().enumerate() {
            hessian[i * size + i] += self.get_ridge(variable);
        }
        hessian
    }

    /// The upper triangle of Σᵢ wᵢ·zᵢzᵢᵀ in the sorted `columns`, over [`sample_rows`](Self::sample_rows). The intercept's
    /// column has the index `column_count`.
    pub(super) fn compute_gram(
        &self,
        columns: &[usize],
        stride: usize,
        write_weights: WeightFunction<'_>,
    ) -> Vec<f64> {
        let width = columns.len();
        let mut gram_indices = vec![None; self.column_count + 1];
        for (index, &column) in columns.iter().enumerate() {
            gram_indices[column] = Some(index);
        }
        let run_task = |_, rows: Range<usize>| {
            // Pages from `calloc` would fault twice, on the first read and on the first write. −0 avoids `calloc`.
            let mut gram = vec![-0.0; width * width];
            let rows = self.sample_rows(rows, stride);
            match self.features.as_sparse() {
                Some(matrix) => {
                    self.add_sparse_gram(matrix, &rows, &gram_indices, write_weights, &mut gram)
                }
                None => self.add_dense_gram(&rows, columns, write_weights, &mut gram),
            }
            gram
        };
        let merge = |mut sum: Vec<f64>, other: Vec<f64>| {
            add_multiple(&mut sum, 1.0, &other);
            sum
        };
        let work = self.entry_count() * width / stride;
        let max_task_count = (MAX_TASK_ENTRIES / (width * width)).min(work / MIN_TASK_WORK / 2);
        // A power of two of tasks divides evenly among threads.
        let task_count = 1 << max_task_count.clamp(2, MAX_TASKS).ilog2();
        let task_rows = self.row_count.div_ceil(task_count).max(BLOCK_ROWS);
        let is_threaded = work >= 4 * MIN_TASK_WORK;
        parallel_reduce(
            self.row_count,
            0..self.row_count,
            task_rows,
            is_threaded,
            &run_task,
            &merge,
        )
    }

    /// `gram_indices` maps each column of the canonical `matrix`, and the intercept's, to its index in `gram`.
    fn add_sparse_gram(
        &self,
        matrix: CsrView<'_, T>,
        rows: &[usize],
        gram_indices: &[Option<usize>],
        write_weights: WeightFunction<'_>,
        gram: &mut [f64],
    ) {
        let width = gram.len().isqrt();
        let mut weights = [0.0; BLOCK_ROWS];
        let mut entries = Vec::new();
        for block in rows.chunks(BLOCK_ROWS) {
            write_weights(block, &mut weights[..block.len()]);
            for (&row, &weight) in block.iter().zip(&weights).filter(|&(_, &weight)| weight > 0.0) {
                let design_row = matrix.row(row).chain([(self.column_count, T::one())]);
                entries.clear();
                entries
                    .extend(design_row.filter_map(|(j, z)| Some((gram_indices[j]?, z.as_f64()))));
                for (position, &(i, z_i)) in entries.iter().enumerate() {
                    let gram_row = &mut gram[i * width..];
                    let factor = weight * z_i;
                    entries[position..].iter().for_each(|&(j, z_j)| gram_row[j] += factor * z_j);
                }
            }
        }
    }

    /// Adds AᵀA for each block A = √W·Z of `rows`.
    fn add_dense_gram(
        &self,
        rows: &[usize],
        columns: &[usize],
        write_weights: WeightFunction<'_>,
        gram: &mut [f64],
    ) {
        let mut weights = [0.0; BLOCK_ROWS];
        let mut scaled_block = Vec::new();
        let mut partial_sum = vec![-T::zero(); gram.len()];
        for rows in rows.chunks(BLOCKS_PER_PARTIAL_SUM * BLOCK_ROWS) {
            for block in rows.chunks(BLOCK_ROWS) {
                let weights = &mut weights[..block.len()];
                write_weights(block, weights);
                self.load_scaled_block(block, columns, weights, &mut scaled_block);
                let matrix = Matrix::new(&scaled_block, columns.len());
                add_upper_product(&mut partial_sum, matrix.transposed(), matrix);
            }
            for (sum, partial) in gram.iter_mut().zip(&mut partial_sum) {
                *sum += core::mem::take(partial).as_f64();
            }
        }
    }

    /// Sets `block` to √W·Z in the given dense `rows` and `columns`. Replaces `weights` by their square roots.
    fn load_scaled_block(
        &self,
        rows: &[usize],
        columns: &[usize],
        weights: &mut [f64],
        block: &mut Vec<T>,
    ) {
        weights.iter_mut().for_each(|weight| *weight = Float::sqrt(*weight));
        if columns.len() == self.design_width() {
            return vectorised(
                usize::MAX,
                #[inline(always)]
                || self.load_design_block(rows, |position| T::from_f64(weights[position]), block),
            );
        }
        block.clear();
        for (&row, &root_weight) in rows.iter().zip(&*weights) {
            let get_entry = |j: usize| match j < self.column_count {
                true => self.get_standardized_feature(row, j),
                false => T::one(),
            };
            block.extend(columns.iter().map(|&j| T::from_f64(root_weight) * get_entry(j)));
        }
    }

    /// The cost of forming and factorising the Hessian in `size` variables, in Hessian-vector products.
    pub(super) fn estimate_hessian_cost(&self, size: usize) -> f64 {
        let size = size as f64;
        let row_count = self.row_count as f64;
        let entries_per_row =
            ((self.entry_count() * self.output_count()) as f64 / row_count).min(size);
        let speedup = if self.features.is_dense() { PRODUCT_SPEEDUP } else { 1.0 };
        // Multiply-adds per row.
        let gram_cost = entries_per_row * entries_per_row / 2.0 / speedup;
        let cholesky_cost = size * size * size / 6.0 / row_count;
        let product_cost = 2.0 * entries_per_row;
        (gram_cost + cholesky_cost) / product_cost
    }

    /// Fails unless the Hessian fits in memory, as a matrix of `matrix_size` variables and as products with the rows.
    pub(super) fn check_hessian_memory(
        &self,
        matrix_size: usize,
        remedy: &str,
    ) -> Result<(), Error> {
        let prediction_count = self.row_count as f64 * self.output_count() as f64;
        let transpose =
            if self.features.is_dense() { 0.0 } else { 2.0 * self.entry_count() as f64 };
        let value_count = VECTORS_PER_PREDICTION as f64 * prediction_count
            + VECTORS_PER_VARIABLE as f64 * self.variable_count() as f64
            + (MATRIX_COUNT * matrix_size.min(MAX_MATRIX_SIZE).pow(2)) as f64
            + transpose;
        let purpose = format!(
            "the Hessian of {} rows, {} outputs and {} variables",
            self.row_count,
            self.output_count(),
            self.variable_count()
        );
        check_memory(value_count, &purpose, remedy)
    }
}

#[cfg(test)]
mod tests {
    use crate::base::Random;
    use crate::base::prelude::*;
    use crate::linalg::distance;
    use crate::models::LogisticRegression;

    #[test]
    fn exact_and_sampled_hessians_match_the_sum_over_rows() {
        const ROW_COUNT: usize = 20_003;
        let mut random = Random::new(1, 0);
        let features = Vec::from_iter((0..2 * ROW_COUNT).map(|_| 2.0 * random.unit() - 1.0));
        let labels = vec![true; ROW_COUNT];
        let weights = Vec::from_iter((0..ROW_COUNT).map(|row| (row % 4) as f64));
        let model = LogisticRegression::new(&features, 2, &labels).unwrap();
        let model = model.row_weights(&weights).unwrap();
        let x = [0.5, -2.0, 0.25];

        let total_weight: f64 = weights.iter().sum();
        let mut expected = [0.0; 9];
        for (row, weight) in features.chunks(2).zip(&weights) {
            let z = [row[0], row[1], 1.0];
            let probability = 1.0 / (1.0 + f64::exp(-(z[0] * x[0] + z[1] * x[1] + x[2])));
            let coupling = weight / total_weight * probability * (1.0 - probability);
            for (index, entry) in expected.iter_mut().enumerate() {
                *entry += coupling * z[index / 3] * z[index % 3];
            }
        }

        let variables = [0, 1, 2];
        let from_curvatures = model.compute_hessian(&model.compute_curvatures(&x), &variables);
        assert!(distance(&from_curvatures, &expected) < 1e-13);
        assert!(distance(&model.compute_sampled_hessian(&x, &variables, 1), &expected) < 1e-13);
        // The largest entry is 0.19, and 2,500 sampled rows give it a standard error of 0.003.
        assert!(distance(&model.compute_sampled_hessian(&x, &variables, 8), &expected) < 0.01);
    }
}
