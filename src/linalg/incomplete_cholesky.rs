//! Cholesky's factorisation with no fill, as a preconditioner (Meijerink and van der Vorst, 1977).

use super::linear_solver::LinearSolver;
use super::sparse::CsrMatrix;
use crate::base::prelude::*;

#[derive(Clone, Default)]
pub(crate) struct SparseCholesky {
    /// L without its diagonal.
    lower: CsrMatrix,
    inverse_pivots: Vec<f64>,
}

impl SparseCholesky {
    pub const IS_COMPLETE: bool = false;

    /// Takes a lower triangle as [`CsrMatrix::compute_gram`] gives it. Returns whether every pivot was positive.
    pub fn factorise(&mut self, matrix: &CsrMatrix) -> bool {
        let Self { lower, inverse_pivots } = self;
        let mut row = vec![0.0; matrix.row_count()];
        lower.clear();
        inverse_pivots.clear();
        for i in 0..matrix.row_count() {
            let mut pivot = 0.0;
            for (j, entry) in matrix.row(i) {
                if j == i {
                    pivot += entry;
                    break;
                }
                row[j] = (entry - lower.row_dot(j, &row)) * inverse_pivots[j];
                pivot -= row[j] * row[j];
                lower.push(j, row[j]);
            }
            lower.end_row();
            lower.row(i).for_each(|(j, _)| row[j] = 0.0);
            if !(pivot > 0.0 && pivot.is_finite()) {
                return false;
            }
            inverse_pivots.push(Float::sqrt(pivot).recip());
        }
        true
    }
}

impl LinearSolver for SparseCholesky {
    /// Solves LLᵀ·x = b. That only approximates the matrix, so the solution is never reported as accurate.
    fn solve(&self, b: &mut [f64]) -> bool {
        for (i, inverse) in self.inverse_pivots.iter().enumerate() {
            b[i] = (b[i] - self.lower.row_dot(i, b)) * inverse;
        }
        for (i, inverse) in self.inverse_pivots.iter().enumerate().rev() {
            b[i] *= inverse;
            self.lower.add_row(i, -b[i], b);
        }
        false
    }
}
