//! The damped normal equations (KᵀK + E²)·x = b, for a diagonal E (Nocedal and Wright, 10.3).
//!
//! A dense K is solved through the QR factorisation of K stacked on E. A sparse K is solved by a Cholesky
//! factorisation of KᵀK + E² if that is exact, and otherwise by conjugate gradients that it preconditions.

use super::gauss_newton::HessianFactor;
use crate::base::prelude::*;
use crate::linalg::{
    ConjugateGradients, CsrMatrix, JacobiPreconditioner, LinearSolver, SparseCholesky,
    TriangularFactor,
};

/// The factor by which conjugate gradients must decrease the residual.
const CG_TOLERANCE: f64 = 1e-4;
const MAX_CG_ITERATIONS_PER_VARIABLE: usize = 4;

/// The relative shifts of the diagonal that are tried in turn, until a sparse factorisation succeeds (Manteuffel, 1980).
const DIAGONAL_SHIFTS: [f64; 8] = [0.0, 1e-12, 1e-8, 1e-4, 1e-3, 1e-2, 0.1, 1.0];

#[derive(Clone, Default)]
pub(crate) struct NormalEquations {
    /// The diagonal of E. An infinite entry fixes its variable at zero.
    pub damping: Vec<f64>,
    dense_factor: TriangularFactor,
    scratch: Vec<f64>,
    sparse: SparseFactorisation,
}

impl NormalEquations {
    /// Discards what was computed from K. It must be called when K changes.
    pub fn invalidate(&mut self) {
        self.sparse.gram = None;
        self.sparse.damping.clear();
    }

    /// Factorises for this K and the current `damping`.
    pub fn factorise(&mut self, hessian_factor: HessianFactor<'_>) {
        match hessian_factor {
            HessianFactor::Triangular(factor) => self.factorise_dense(factor),
            HessianFactor::Sparse(_) if self.sparse.damping == self.damping => {}
            HessianFactor::Sparse(matrix) => self.sparse.factorise(matrix, &self.damping),
        }
    }

    /// The minimum of |Rⱼⱼ|/`column_norms[j]` over the free variables, and at most 1. It requires a dense K.
    pub fn find_min_relative_pivot(&self, column_norms: &[f64]) -> f64 {
        let free_indices = (0..self.dense_factor.order()).filter(|&j| self.damping[j].is_finite());
        free_indices.map(|j| self.dense_factor.pivot(j).abs() / column_norms[j]).fold(1.0, f64::min)
    }

    /// Overwrites `b` with x, for the K that was last factorised. Returns whether x is accurate.
    pub fn solve(&self, hessian_factor: HessianFactor<'_>, b: &mut [f64]) -> bool {
        let iterative_solver = ConjugateGradients {
            multiply: &|x, product| self.multiply(hessian_factor, x, product),
            preconditioner: self.sparse.get_preconditioner(),
            relative_tolerance: CG_TOLERANCE,
            max_iterations: MAX_CG_ITERATIONS_PER_VARIABLE * b.len(),
            should_stop: &|| false,
        };
        let solver: &dyn LinearSolver = match hessian_factor {
            HessianFactor::Triangular(_) => &self.dense_factor,
            HessianFactor::Sparse(_) if self.sparse.is_exact => &self.sparse.cholesky,
            HessianFactor::Sparse(_) => &iterative_solver,
        };
        self.zero_fixed_entries(b);
        let is_accurate = solver.solve(b);
        self.zero_fixed_entries(b);
        is_accurate
    }

    /// The column of a fixed variable is replaced by a unit vector, which decouples it from the others.
    fn factorise_dense(&mut self, factor: &TriangularFactor) {
        let Self { damping, dense_factor, scratch, .. } = self;
        dense_factor.assign(factor);
        for j in (0..damping.len()).filter(|&j| damping[j].is_infinite()) {
            dense_factor.clear_column(j);
        }
        if damping.iter().any(|&entry| entry != 0.0) {
            dense_factor.append_rows(damping.len(), scratch, |j, row| {
                row.fill(0.0);
                row[j] = if damping[j].is_finite() { damping[j] } else { 1.0 };
            });
        }
    }

    /// Sets `product` to (KᵀK + E²)·x in the free variables.
    fn multiply(&self, hessian_factor: HessianFactor<'_>, x: &[f64], product: &mut [f64]) {
        for (j, damping) in self.damping.iter().enumerate() {
            product[j] = damping * damping * x[j];
        }
        hessian_factor.add_product(x, product, |entry| entry);
        self.zero_fixed_entries(product);
    }

    fn zero_fixed_entries(&self, vector: &mut [f64]) {
        for (entry, damping) in vector.iter_mut().zip(&self.damping) {
            if damping.is_infinite() {
                *entry = 0.0;
            }
        }
    }
}

/// A factorisation of KᵀK + E², or of an approximation to it, for a sparse K.
#[derive(Clone, Default)]
struct SparseFactorisation {
    /// The lower triangle of KᵀK without K's dense rows, which would fill it.
    gram: Option<CsrMatrix>,
    /// The E of the factorisation.
    damping: Vec<f64>,
    cholesky: SparseCholesky,
    /// Whether `cholesky` is a complete factor of the whole matrix, with no shift.
    is_exact: bool,
    /// The preconditioner, if the factorisation failed at every shift.
    jacobi: Option<JacobiPreconditioner>,
}

impl SparseFactorisation {
    fn factorise(&mut self, matrix: &CsrMatrix, damping: &[f64]) {
        let gram = self.gram.get_or_insert_with(|| {
            matrix.compute_gram(damping.len(), |i| !is_dense_row(matrix, i))
        });
        let diagonal = compute_damped_diagonal(matrix, gram, damping);
        let mut damped_gram = decouple_fixed_variables(gram, damping);
        let successful_shift = DIAGONAL_SHIFTS.into_iter().find(|shift| {
            for (row_end, entry) in gram.ends.iter().zip(&diagonal) {
                damped_gram.values[row_end - 1] = (1.0 + shift) * entry;
            }
            self.cholesky.factorise(&damped_gram)
        });
        let has_dense_rows = (0..matrix.row_count()).any(|i| is_dense_row(matrix, i));
        self.is_exact =
            SparseCholesky::IS_COMPLETE && successful_shift == Some(0.0) && !has_dense_rows;
        self.jacobi = successful_shift.is_none().then(|| JacobiPreconditioner::new(&diagonal));
        self.damping = damping.to_vec();
    }

    fn get_preconditioner(&self) -> &dyn LinearSolver {
        match &self.jacobi {
            Some(jacobi) => jacobi,
            None => &self.cholesky,
        }
    }
}

/// Whether the outer product of row `i` has more entries than the whole `matrix`.
fn is_dense_row(matrix: &CsrMatrix, i: usize) -> bool {
    matrix.row_range(i).len().saturating_pow(2) > matrix.values.len()
}

/// The diagonal of KᵀK + E², dense rows included. It is 1 for a fixed variable.
fn compute_damped_diagonal(matrix: &CsrMatrix, gram: &CsrMatrix, damping: &[f64]) -> Vec<f64> {
    let mut diagonal = Vec::from_iter(damping.iter().map(|entry| entry * entry));
    let dense_rows = (0..matrix.row_count()).filter(|&i| is_dense_row(matrix, i));
    for (j, value) in dense_rows.flat_map(|i| matrix.row(i)) {
        diagonal[j] += value * value;
    }
    for (entry, row_end) in diagonal.iter_mut().zip(&gram.ends) {
        *entry = if entry.is_finite() { *entry + gram.values[row_end - 1] } else { 1.0 };
    }
    diagonal
}

/// A copy of `gram` with zeros in the rows and columns of the fixed variables. Its sparsity pattern is unchanged.
fn decouple_fixed_variables(gram: &CsrMatrix, damping: &[f64]) -> CsrMatrix {
    let mut decoupled = gram.clone();
    for i in 0..gram.row_count() {
        for k in gram.row_range(i) {
            if (damping[i] + damping[gram.indices[k]]).is_infinite() {
                decoupled.values[k] = 0.0;
            }
        }
    }
    decoupled
}
