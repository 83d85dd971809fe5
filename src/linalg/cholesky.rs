//! The bordered Cholesky factorisation A = LLᵀ of a positive semidefinite matrix.

use super::givens::GivensRotation;
use super::linear_solver::LinearSolver;
use super::map::{add_multiple, map_inline};
use super::norms::euclidean_norm;
use super::simd::vectorised;
use super::sum::{dot, sum_of};
use crate::base::prelude::*;

/// A factorisation to which variables can be appended, and from which they can be removed.
///
/// Every loop here runs along a row of L, which is a column of R = Lᵀ. So L is packed by rows, and is not a
/// [`TriangularFactor`](super::TriangularFactor), whose rotations run along the rows of R.
#[derive(Default)]
pub(crate) struct Cholesky {
    /// The rows of L, each up to its diagonal entry. A dependent column of L is that of the identity.
    packed_rows: Vec<f64>,
    /// 1/Lᵢᵢ, or zero for a dependent column.
    inverse_pivots: Vec<f64>,
}

/// The index at which row `i` of a packed lower triangle starts.
fn get_row_offset(i: usize) -> usize {
    i * (i + 1) / 2
}

impl Cholesky {
    /// Reads the upper triangle of a row-major n × n `matrix`. `min_pivot_fraction` is as for [`push`](Self::push).
    pub fn new(matrix: &[f64], n: usize, min_pivot_fraction: f64) -> Self {
        let mut cholesky =
            Self { packed_rows: Vec::with_capacity(get_row_offset(n)), ..Self::default() };
        for j in 0..n {
            cholesky.push((0..=j).map(|i| matrix[i * n + j]), min_pivot_fraction);
        }
        cholesky
    }

    pub fn len(&self) -> usize {
        self.inverse_pivots.len()
    }

    /// Appends a `column` of A, down to its diagonal entry Aⱼⱼ. It is dependent if Lⱼⱼ² ≤ `min_pivot_fraction`·Aⱼⱼ.
    pub fn push(&mut self, column: impl Iterator<Item = f64>, min_pivot_fraction: f64) {
        let n = self.len();
        self.packed_rows.extend(column);
        let (earlier_rows, row) = self.packed_rows.split_at_mut(get_row_offset(n));
        substitute_forward(earlier_rows, &self.inverse_pivots, &mut row[..n]);
        let squared_pivot = row[n] - dot(&row[..n], &row[..n]);
        let is_independent = squared_pivot > (min_pivot_fraction * row[n]).max(f64::MIN_POSITIVE);
        row[n] = if is_independent { Float::sqrt(squared_pivot) } else { 1.0 };
        self.inverse_pivots.push(if is_independent { row[n].recip() } else { 0.0 });
    }

    /// Removes row and column `j` of A, by Givens rotations. That can make a later dependent column independent, so
    /// the first such column and all after it are removed too.
    pub fn remove(&mut self, j: usize) {
        let end = (j..self.len()).find(|&i| self.is_dependent(i)).unwrap_or(self.len());
        let entries = &mut self.packed_rows;
        let mut rotations: Vec<GivensRotation> = Vec::new();
        // Row i moves up by one, and the rotations fold its entry in column j into its later entries.
        for i in j + 1..end {
            let source = get_row_offset(i);
            let destination = get_row_offset(i - 1);
            entries.copy_within(source..source + j, destination);
            let mut remainder = entries[source + j];
            for (k, rotation) in (j..).zip(&rotations) {
                (entries[destination + k], remainder) =
                    rotation.rotate_pair(entries[source + k + 1], remainder);
            }
            let (rotation, pivot) = GivensRotation::new(entries[source + i], remainder);
            rotations.push(rotation);
            entries[destination + i - 1] = pivot;
            self.inverse_pivots[i - 1] = pivot.recip();
        }
        let new_len = j + rotations.len();
        entries.truncate(get_row_offset(new_len));
        self.inverse_pivots.truncate(new_len);
    }

    /// Lⱼⱼ²: the Schur complement of the earlier columns in Aⱼⱼ. Zero if column `j` is dependent.
    pub fn pivot(&self, j: usize) -> f64 {
        if self.is_dependent(j) { 0.0 } else { self.inverse_pivots[j].powi(-2) }
    }

    /// Whether column `j` is a linear combination of the earlier ones, to within the tolerance.
    pub fn is_dependent(&self, j: usize) -> bool {
        self.inverse_pivots[j] == 0.0
    }

    /// Column `j` of L⁻ᵀ. This d has dᵀAd = 1, or 0 if column `j` is dependent.
    pub fn direction(&self, j: usize) -> Vec<f64> {
        let mut direction = vec![0.0; self.len()];
        direction[j] = 1.0;
        self.substitute_backward(&mut direction[..=j]);
        direction
    }

    /// An orthonormal basis of the null space of A.
    pub fn null_space(&self) -> Vec<Vec<f64>> {
        let dependent_indices = (0..self.len()).filter(|&j| self.is_dependent(j));
        let mut basis = Vec::from_iter(dependent_indices.map(|j| self.direction(j)));
        orthonormalize(&mut basis);
        basis
    }

    /// Writes Lᵀ over the upper triangle of a row-major square `matrix`.
    pub(super) fn write_transposed(&self, matrix: &mut [f64]) {
        let n = self.len();
        for j in 0..n {
            (0..=j).for_each(|i| matrix[i * n + j] = self.packed_rows[get_row_offset(j) + i]);
        }
    }

    /// Solves Lᵀ·x = b in place, in the leading `b.len()` rows and columns.
    fn substitute_backward(&self, b: &mut [f64]) {
        vectorised(
            b.len(),
            #[inline(always)]
            || {
                for i in (0..b.len()).rev() {
                    let row = &self.packed_rows[get_row_offset(i)..];
                    b[i] /= row[i];
                    let solved = b[i];
                    map_inline(&mut b[..i], [row], |b, [entry]| b - entry * solved);
                }
            },
        )
    }
}

impl LinearSolver for Cholesky {
    /// The dependent variables are set to zero.
    fn solve(&self, b: &mut [f64]) -> bool {
        substitute_forward(&self.packed_rows, &self.inverse_pivots, b);
        self.substitute_backward(b);
        true
    }
}

/// Solves L·x = b in place, with zeros for the dependent variables.
fn substitute_forward(packed_rows: &[f64], inverse_pivots: &[f64], b: &mut [f64]) {
    vectorised(
        b.len(),
        #[inline(always)]
        || {
            for (i, inverse_pivot) in inverse_pivots.iter().enumerate() {
                let row_product =
                    sum_of([&b[..i], &packed_rows[get_row_offset(i)..]], |[x, entry]| x * entry);
                b[i] = (b[i] - row_product) * inverse_pivot;
            }
        },
    )
}

/// Makes linearly independent `vectors` orthonormal, by modified Gram–Schmidt.
pub(crate) fn orthonormalize(vectors: &mut [Vec<f64>]) {
    for index in 0..vectors.len() {
        let (basis, rest) = vectors.split_at_mut(index);
        let vector = &mut rest[0];
        for earlier in basis {
            let coefficient = dot(earlier, vector);
            add_multiple(vector, -coefficient, earlier);
        }
        let norm = euclidean_norm(vector);
        vector.iter_mut().for_each(|entry| *entry /= norm);
    }
}

#[cfg(test)]
mod tests {
    use super::{Cholesky, LinearSolver};
    use crate::base::Random;
    use crate::base::prelude::*;
    use crate::linalg::reference::*;

    fn factorise(matrix: &[Vec<f64>]) -> Cholesky {
        Cholesky::new(&matrix.concat(), matrix.len(), 1e-10)
    }

    #[test]
    fn solve_matches_gaussian_elimination() {
        let random = &mut Random::new(1, 0);
        let gram = compute_gram(&generate_matrix(random, 60, 37));
        let b = generate_vector(random, 37);
        let mut x = b.clone();
        assert!(factorise(&gram).solve(&mut x));
        assert_close(&x, &solve(&gram, &b), 1e-12);
    }

    #[test]
    fn null_space_contains_dependency_among_columns() {
        let mut matrix = generate_matrix(&mut Random::new(2, 0), 10, 4);
        matrix.iter_mut().for_each(|row| row[2] = 2.0 * (row[0] - row[1]));
        let null_space = factorise(&compute_gram(&matrix)).null_space();
        assert_close(&null_space.concat(), &[-2.0 / 3.0, 2.0 / 3.0, 1.0 / 3.0, 0.0], 1e-13);
    }

    #[test]
    fn remove_gives_factor_of_submatrix() {
        let entry = |i: usize, j: usize| 1.0 / (1 + i.abs_diff(j)) as f64 + f64::from(i == j);
        let matrix = Vec::from_iter((0..20).map(|i| Vec::from_iter((0..20).map(|j| entry(i, j)))));
        for removed_index in [0, 7, 19] {
            let mut updated = factorise(&matrix);
            updated.remove(removed_index);
            let indices = Vec::from_iter((0..20).filter(|&j| j != removed_index));
            let expected = factorise(&select_submatrix(&matrix, &indices));
            assert_close(&updated.packed_rows, &expected.packed_rows, 4e-15);
            assert_close(&updated.inverse_pivots, &expected.inverse_pivots, 4e-15);
        }
    }
}
