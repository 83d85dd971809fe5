//! The dense triangular factor: its solves, and its updates by Givens rotations (Golub and Van Loan, *Matrix
//! Computations*, 3.1 and 6.5). qr.rs computes one from the rows of a tall matrix.

use super::givens::{GivensRotation, ROW_CHUNK_LEN, compute_hypotenuse};
use super::linear_solver::LinearSolver;
use super::norms::SAFE_SQUARES;
use super::simd::vectorised;
use crate::base::prelude::*;
use crate::base::{NamedArrays, Stored};

/// A square upper triangular matrix R, which represents RᵀR. Its diagonal may have either sign.
#[derive(Clone, Default)]
pub(crate) struct TriangularFactor {
    /// Row-major, with explicit zeros below the diagonal.
    entries: Vec<f64>,
    order: usize,
    /// The distance between rows. It exceeds `order` once columns have been selected or removed.
    stride: usize,
}

impl TriangularFactor {
    pub fn zeros(order: usize) -> Self {
        Self::from_entries(vec![0.0; order * order], order)
    }

    /// Takes the row-major `entries` of a matrix that is upper triangular already.
    pub fn from_entries(entries: Vec<f64>, order: usize) -> Self {
        Self { entries, order, stride: order }
    }

    /// The R of the QR factorisation of a row-major `matrix` with at least as many rows as columns, by rotations.
    /// Column j must be zero below row `last_row(j)`, which must not decrease.
    pub fn from_matrix(
        matrix: Vec<f64>,
        column_count: usize,
        last_row: impl Fn(usize) -> usize,
    ) -> Self {
        let mut factor = Self::from_entries(matrix, column_count);
        factor.triangularise(last_row);
        factor.entries.truncate(column_count * column_count);
        factor
    }

    pub fn order(&self) -> usize {
        self.order
    }

    pub fn is_empty(&self) -> bool {
        self.order == 0
    }

    /// Row `i`, with its leading zeros.
    #[inline]
    pub fn row(&self, i: usize) -> &[f64] {
        &self.entries[i * self.stride..][..self.order]
    }

    /// All rows, with their leading zeros. It requires that no column has been removed.
    #[inline]
    pub fn rows(&self) -> impl Iterator<Item = &[f64]> {
        debug_assert_eq!(self.stride, self.order);
        self.entries.chunks_exact(self.order.max(1))
    }

    /// Column `j`, with its trailing zeros.
    #[inline]
    pub fn column(&self, j: usize) -> impl Iterator<Item = f64> {
        self.entries[j..].iter().step_by(self.stride).take(self.order).copied()
    }

    /// The diagonal entry Rᵢᵢ.
    #[inline]
    pub fn pivot(&self, i: usize) -> f64 {
        self.entries[i * self.stride + i]
    }

    /// Becomes a zero matrix, and keeps its allocation.
    #[inline]
    pub fn reset_to_zeros(&mut self, order: usize) {
        self.entries.clear();
        self.entries.resize(order * order, 0.0);
        self.order = order;
        self.stride = order;
    }

    /// Becomes a diagonal matrix of the same order.
    pub fn assign_diagonal(&mut self, pivot: impl Fn(usize) -> f64) {
        self.entries.fill(0.0);
        for i in 0..self.order {
            self.entries[i * self.stride + i] = pivot(i);
        }
    }

    /// Becomes a copy of `source`, and keeps its allocation.
    #[inline]
    pub fn assign(&mut self, source: &Self) {
        self.entries.clone_from(&source.entries);
        self.order = source.order;
        self.stride = source.stride;
    }

    /// Becomes the factor of the columns of `source` with these sorted `indices`.
    pub fn assign_columns(&mut self, source: &Self, indices: &[usize]) {
        self.order = indices.len();
        self.stride = source.order;
        self.entries.resize(source.order * self.stride, 0.0);
        for i in 0..source.order {
            let source_row = source.row(i);
            for (entry, &j) in self.entries[i * self.stride..].iter_mut().zip(indices) {
                *entry = source_row[j];
            }
        }
        self.triangularise(|j| indices[j]);
    }

    /// Becomes the factor of its other columns. Those after `index` move left by one.
    pub fn remove_column(&mut self, index: usize) {
        for row in self.entries.chunks_mut(self.stride).take(self.order) {
            row.copy_within(index + 1..self.order, index);
        }
        self.order -= 1;
        self.triangularise(|j| if j < index { j } else { j + 1 });
    }

    /// Sets column `j` to zero.
    pub fn clear_column(&mut self, j: usize) {
        self.entries[j..].iter_mut().step_by(self.stride).for_each(|entry| *entry = 0.0);
    }

    pub fn scale(&mut self, factor: f64) {
        self.entries.iter_mut().for_each(|entry| *entry *= factor);
    }

    /// Becomes the factor of Rᵀ(I − uuᵀ)R + vvᵀ, where u is `unit_vector` and v is `new_row`, in O(n²) operations.
    ///
    /// After the rotations that map u to e₁, the first row is uᵀR. So the update replaces that row by vᵀ.
    pub fn replace_rotated_row(&mut self, unit_vector: &[f64], new_row: &[f64]) {
        let n = self.order;
        self.rotate_onto_first_axis(unit_vector);
        self.entries[..n].copy_from_slice(new_row);
        self.triangularise(|j| (j + 1).min(n - 1));
    }

    /// Sets `product` to R·`x`.
    pub fn multiply(&self, x: &[f64], product: &mut [f64]) {
        let x = &x[..self.order];
        for (i, (entry, row)) in product.iter_mut().zip(self.rows()).enumerate() {
            *entry = dot_short_rows(&row[i..], &x[i..]);
        }
    }

    /// Solves R·x = b in place by back substitution, in the leading `b.len()` rows and columns.
    pub fn solve_upper(&self, b: &mut [f64]) {
        let n = b.len();
        for i in (0..n).rev() {
            let row = &self.entries[i * self.stride..][i..n];
            b[i] = (b[i] - dot_short_rows(&row[1..], &b[i + 1..])) * row[0].recip();
        }
    }

    /// Solves Rᵀ·x = b in place by forward substitution.
    fn solve_transposed(&self, b: &mut [f64]) {
        let n = b.len();
        for i in 0..n {
            let row = &self.entries[i * self.stride..][i..n];
            // Unlike a division, the reciprocal does not depend on the previous iteration.
            b[i] *= row[0].recip();
            let solved = b[i];
            for (b, entry) in b[i + 1..].iter_mut().zip(&row[1..]) {
                *b -= entry * solved;
            }
        }
    }

    /// All entries, row-major. It requires that no column has been removed.
    #[inline]
    pub(super) fn entries_mut(&mut self) -> &mut [f64] {
        debug_assert_eq!(self.stride, self.order);
        &mut self.entries
    }

    /// Applies to the rows the rotations that map `unit_vector` to e₁. R becomes upper Hessenberg, and RᵀR is unchanged.
    fn rotate_onto_first_axis(&mut self, unit_vector: &[f64]) {
        let n = unit_vector.len();
        let entries = self.entries_mut();
        vectorised(
            n,
            #[inline(always)]
            || {
                // The norms come from a running sum, so that no rotation waits for the previous square root.
                let mut tail_norm = unit_vector[n - 1];
                let mut sum_squares = tail_norm * tail_norm;
                for i in (0..n - 1).rev() {
                    sum_squares += unit_vector[i] * unit_vector[i];
                    let norm = if sum_squares > SAFE_SQUARES.start {
                        Float::sqrt(sum_squares)
                    } else {
                        compute_hypotenuse(unit_vector[i], tail_norm)
                    };
                    if norm > 0.0 {
                        let (upper, lower) = entries[i * n..].split_at_mut(n);
                        let rotation = GivensRotation::from_norm(unit_vector[i], tail_norm, norm);
                        rotation.rotate_rows(&mut upper[i..], &mut lower[i..n]);
                    }
                    tail_norm = norm;
                }
            },
        )
    }

    /// Eliminates the entries below the diagonal, which in column j end at row `last_row(j)`. RᵀR is unchanged.
    fn triangularise(&mut self, last_row: impl Fn(usize) -> usize) {
        let Self { order, stride, .. } = *self;
        let entries = &mut self.entries[..];
        vectorised(
            order,
            #[inline(always)]
            || {
                for j in 0..order {
                    for i in j + 1..last_row(j) + 1 {
                        let (upper, lower) = entries[j * stride..].split_at_mut((i - j) * stride);
                        let eliminated = core::mem::take(&mut lower[j]);
                        if eliminated != 0.0 {
                            let (rotation, pivot) = GivensRotation::new(upper[j], eliminated);
                            upper[j] = pivot;
                            rotation
                                .rotate_rows(&mut upper[j + 1..order], &mut lower[j + 1..order]);
                        }
                    }
                }
            },
        )
    }
}

impl LinearSolver for TriangularFactor {
    /// Solves RᵀR·x = b.
    fn solve(&self, b: &mut [f64]) -> bool {
        self.solve_transposed(b);
        self.solve_upper(b);
        true
    }
}

/// The entries, row-major. They load only into a factor of the same order.
impl Stored for TriangularFactor {
    fn save<'a>(&'a self, name: &str, arrays: &mut NamedArrays<'a>) {
        self.entries.save(name, arrays);
    }

    fn load(&mut self, name: &str, arrays: &NamedArrays<'_>) -> Option<()> {
        self.entries.load(name, arrays)
    }
}

/// aᵀb, with [`ROW_CHUNK_LEN`] partial sums. The first entries are added last, as back substitution computes them last.
#[inline(always)]
fn dot_short_rows(a: &[f64], b: &[f64]) -> f64 {
    let (a_head, a_chunks) = a.as_rchunks::<ROW_CHUNK_LEN>();
    let (b_head, b_chunks) = b.as_rchunks::<ROW_CHUNK_LEN>();
    let mut lanes = [0.0; ROW_CHUNK_LEN];
    for (a, b) in a_chunks.iter().zip(b_chunks) {
        for k in 0..ROW_CHUNK_LEN {
            lanes[k] += a[k] * b[k];
        }
    }
    let sum = (lanes[0] + lanes[2]) + (lanes[1] + lanes[3]);
    a_head.iter().zip(b_head).rev().fold(sum, |sum, (a, b)| sum + a * b)
}

#[cfg(test)]
impl TriangularFactor {
    /// The factor of a tall `matrix`, given by rows.
    pub fn from_rows(matrix: &[Vec<f64>]) -> Self {
        Self::from_matrix(matrix.concat(), matrix[0].len(), |_| matrix.len() - 1)
    }

    /// RᵀR.
    pub fn to_gram(&self) -> Vec<Vec<f64>> {
        super::reference::compute_gram(&Vec::from_iter(
            (0..self.order).map(|i| self.row(i).to_vec()),
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::Random;
    use crate::linalg::reference::*;

    #[test]
    fn solve_matches_gaussian_elimination() {
        for n in [1, 2, 5, 21] {
            let random = &mut Random::new(1, n as u64);
            let matrix = generate_matrix(random, n + 5, n);
            let b = generate_vector(random, n);
            let mut x = b.clone();
            assert!(TriangularFactor::from_rows(&matrix).solve(&mut x));
            assert_close(&x, &solve(&compute_gram(&matrix), &b), 1e-11);
        }
    }

    #[test]
    fn assign_columns_and_remove_column_give_factor_of_submatrix() {
        let matrix = generate_matrix(&mut Random::new(2, 0), 12, 9);
        let gram = compute_gram(&matrix);
        let mut indices = vec![0, 2, 3, 5, 7, 8];
        let mut factor = TriangularFactor::default();
        factor.assign_columns(&TriangularFactor::from_rows(&matrix), &indices);
        for removed_index in [2, 4, 0] {
            factor.remove_column(removed_index);
            indices.remove(removed_index);
            assert_close(
                &factor.to_gram().concat(),
                &select_submatrix(&gram, &indices).concat(),
                1e-14,
            );
        }
    }
}
