//! The factor R of the QR factorisation of a tall matrix A, computed from a block of rows at a time.

use super::cholesky::Cholesky;
use super::map::map_inline;
use super::norms::{SAFE_SQUARES, euclidean_norm};
use super::product::{Matrix, add_upper_product};
use super::simd::vectorised;
use super::sum::sum_of;
use super::triangular::TriangularFactor;
use crate::base::prelude::*;
use core::ops::Range;

/// The rows in a block. Its columns stay in the L1 cache, yet are long enough to vectorise.
const BLOCK_ROW_COUNT: usize = 192;

/// CholeskyQR loses twice the digits that Householder reflections do. It is used if each squared pivot exceeds this
/// fraction of its column's squared norm.
const MIN_CHOLESKY_PIVOT_FRACTION: f64 = 1e-5;

impl TriangularFactor {
    /// Becomes the R of A = QR. `write_row(i, row)` writes row i of A.
    pub fn assign_qr(
        &mut self,
        (row_count, column_count): (usize, usize),
        scratch: &mut Vec<f64>,
        write_row: impl Fn(usize, &mut [f64]),
    ) {
        self.reset_to_zeros(column_count);
        if row_count <= BLOCK_ROW_COUNT || !self.try_cholesky_qr(row_count, scratch, &write_row) {
            self.append_rows(row_count, scratch, write_row);
        }
    }

    /// Becomes the factor of R stacked on `row_count` more rows, by Householder reflections.
    pub fn append_rows(
        &mut self,
        row_count: usize,
        scratch: &mut Vec<f64>,
        write_row: impl Fn(usize, &mut [f64]),
    ) {
        let n = self.order();
        for first_row in (0..row_count).step_by(BLOCK_ROW_COUNT) {
            let block_row_count = BLOCK_ROW_COUNT.min(row_count - first_row);
            scratch.resize((block_row_count + 1) * n, 0.0);
            let (row, columns) = scratch.split_at_mut(n);
            for k in 0..block_row_count {
                write_row(first_row + k, row);
                (0..n).for_each(|j| columns[j * block_row_count + k] = row[j]);
            }
            eliminate_block(self.entries_mut(), n, columns, block_row_count);
        }
    }

    /// CholeskyQR, which factorises AᵀA and runs at the speed of a matrix product (Yamamoto and others, 2015).
    /// The factor must be zero. It stays so, and the result is `false`, if A is ill-conditioned or AᵀA out of range.
    fn try_cholesky_qr(
        &mut self,
        row_count: usize,
        block: &mut Vec<f64>,
        write_row: &impl Fn(usize, &mut [f64]),
    ) -> bool {
        let n = self.order();
        let entries = self.entries_mut();
        for first_row in (0..row_count).step_by(BLOCK_ROW_COUNT) {
            block.resize(BLOCK_ROW_COUNT.min(row_count - first_row) * n, 0.0);
            vectorised(
                block.len(),
                #[inline(always)]
                || {
                    block
                        .chunks_exact_mut(n)
                        .enumerate()
                        .for_each(|(k, row)| write_row(first_row + k, row))
                },
            );
            add_upper_product(entries, Matrix::new(block, n).transposed(), Matrix::new(block, n));
        }
        let cholesky = Cholesky::new(entries, n, MIN_CHOLESKY_PIVOT_FRACTION);
        let is_in_range = entries.iter().step_by(n + 1).all(|square| SAFE_SQUARES.contains(square));
        let is_accurate = is_in_range && !(0..n).any(|j| cholesky.is_dependent(j));
        entries.fill(0.0);
        if is_accurate {
            cholesky.write_transposed(entries);
        }
        is_accurate
    }
}

/// Eliminates a column-major `block` that is stacked under the n × n `factor`, with one Householder reflection per
/// column (Golub and Van Loan, *Matrix Computations*, 5.2).
fn eliminate_block(factor: &mut [f64], n: usize, block: &mut [f64], row_count: usize) {
    vectorised(
        row_count,
        #[inline(always)]
        || {
            for j in 0..n {
                let (column, later_columns) = block[j * row_count..].split_at_mut(row_count);
                // In a banded or diagonal block, most of the column is zero.
                let nonzero_range = find_nonzero_range(column);
                let column = &mut column[nonzero_range.clone()];
                let column_norm = euclidean_norm(column);
                if column_norm < f64::MIN_POSITIVE {
                    continue;
                }
                // The reflector is I − τ·vvᵀ, where v is 1 followed by the scaled column.
                let row = &mut factor[j * n..][j..n];
                let pivot = -euclidean_norm(&[row[0], column_norm]).copysign(row[0]);
                let tau = (pivot - row[0]) / pivot;
                let scale = (row[0] - pivot).recip();
                map_inline(column, [], |entry, []| entry * scale);
                row[0] = pivot;
                for (row_entry, later_column) in
                    row[1..].iter_mut().zip(later_columns.chunks_exact_mut(row_count))
                {
                    let later_column = &mut later_column[nonzero_range.clone()];
                    let coefficient =
                        tau * (*row_entry + sum_of([column, later_column], |[v, entry]| v * entry));
                    *row_entry -= coefficient;
                    map_inline(later_column, [column], |entry, [v]| entry - coefficient * v);
                }
            }
        },
    )
}

/// The shortest range that contains all nonzero `entries`.
#[inline(always)]
fn find_nonzero_range(entries: &[f64]) -> Range<usize> {
    let is_nonzero = |entry: &f64| *entry != 0.0;
    let start = entries.iter().position(is_nonzero).unwrap_or(0);
    let end = entries.iter().rposition(is_nonzero).map_or(0, |last| last + 1);
    start..end
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::Random;
    use crate::linalg::reference::{assert_close, compute_gram, generate_matrix};

    fn factorise(matrix: &[Vec<f64>]) -> TriangularFactor {
        let mut factor = TriangularFactor::default();
        let shape = (matrix.len(), matrix[0].len());
        factor.assign_qr(shape, &mut Vec::new(), |i, row| row.copy_from_slice(&matrix[i]));
        factor
    }

    #[test]
    fn assign_qr_preserves_gram_matrix() {
        for row_count in [3, 40, BLOCK_ROW_COUNT + 1, 500] {
            let matrix = generate_matrix(&mut Random::new(1, 0), row_count, 7);
            assert_close(
                &factorise(&matrix).to_gram().concat(),
                &compute_gram(&matrix).concat(),
                1e-13,
            );
        }
    }

    #[test]
    fn assign_qr_resolves_pivot_that_gram_matrix_loses() {
        // The second column is the first plus an orthogonal vector of norm 20·1e-9.
        let matrix = Vec::from_iter((0..400).map(|i| vec![1.0, 1.0 + [1e-9, -1e-9][i % 2]]));
        assert_close(&[factorise(&matrix).pivot(1).abs() / 1e-9], &[20.0], 1e-5);
    }
}
