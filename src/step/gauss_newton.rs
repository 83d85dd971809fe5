//! The Gauss–Newton model of a sum of squares.

use crate::base::prelude::*;
use crate::base::{NamedArrays, Stored, field_name};
use crate::evaluator::ResidualEvaluation;
use crate::linalg::{CsrMatrix, TriangularFactor, add_multiple, dot, euclidean_norm};
use crate::problem::MAX_ALWAYS_DENSE_VARIABLES;

/// A matrix K, where KᵀK models a Hessian.
#[derive(Clone, Copy)]
pub(crate) enum HessianFactor<'a> {
    Triangular(&'a TriangularFactor),
    Sparse(&'a CsrMatrix),
}

impl HessianFactor<'_> {
    /// Adds Kᵀu to `sum`, where uᵢ is `map_entry((K·x)ᵢ)`.
    pub fn add_product(self, x: &[f64], sum: &mut [f64], mut map_entry: impl FnMut(f64) -> f64) {
        match self {
            Self::Triangular(factor) => {
                for (i, row) in factor.rows().enumerate() {
                    let row = &row[i..];
                    add_multiple(&mut sum[i..], map_entry(dot(row, &x[i..])), row);
                }
            }
            Self::Sparse(rows) => {
                (0..rows.row_count())
                    .for_each(|i| rows.add_row(i, map_entry(rows.row_dot(i, x)), sum));
            }
        }
    }

    /// ‖K·x‖².
    pub fn compute_curvature(self, x: &[f64]) -> f64 {
        match self {
            Self::Triangular(factor) => {
                let x = &x[..factor.order()];
                factor.rows().enumerate().map(|(i, row)| dot(&row[i..], &x[i..]).powi(2)).sum()
            }
            Self::Sparse(rows) => (0..rows.row_count()).map(|i| rows.row_dot(i, x).powi(2)).sum(),
        }
    }
}

/// K = √2·J with its rows weighted by the loss, so that KᵀK models the Hessian of Σρ(rᵢ).
#[derive(Clone, Default)]
pub(crate) struct GaussNewtonModel {
    /// The triangular factor of K's QR factorisation. If it is empty, `sparse_rows` holds K.
    pub factor: TriangularFactor,
    pub sparse_rows: CsrMatrix,
    pub residual_count: u64,
    /// The Euclidean norm of each column of K.
    pub column_norms: Vec<f64>,
    /// The objective's gradient, before it is rounded to the run's type.
    pub gradient: Vec<f64>,
}

impl GaussNewtonModel {
    /// Becomes the model of an `evaluation` that includes the Jacobian. A sparse Jacobian is moved out of it.
    ///
    /// The rows are weighted as in iteratively reweighted least squares, whose model bounds a robust loss from above.
    pub fn assign<T: Scalar>(
        &mut self,
        evaluation: &mut ResidualEvaluation<T>,
        scratch: &mut Vec<f64>,
    ) {
        let ResidualEvaluation { outputs, row_weights, gradient } = evaluation;
        let shape @ (residual_count, variable_count) = (row_weights.len(), gradient.len());
        let row_factors = row_weights;
        row_factors.iter_mut().for_each(|weight| *weight = Float::sqrt(*weight));
        self.factor.reset_to_zeros(0);
        self.sparse_rows.clear();
        let dense = &outputs.dense_jacobian;
        if dense.is_empty() {
            core::mem::swap(&mut self.sparse_rows, &mut outputs.sparse_jacobian);
            for (i, factor) in row_factors.iter().enumerate() {
                let range = self.sparse_rows.row_range(i);
                self.sparse_rows.values[range].iter_mut().for_each(|value| *value *= factor);
            }
            if is_dense(shape, || self.sparse_rows.values.len()) {
                self.factorise_sparse_rows(variable_count, scratch);
            }
        } else if is_dense(shape, || dense.iter().filter(|entry| !entry.is_zero()).count()) {
            self.factor.assign_qr(
                shape,
                scratch,
                #[inline(always)]
                |i, row| {
                    let factor = row_factors[i];
                    for (entry, derivative) in row.iter_mut().zip(&dense[i * variable_count..]) {
                        *entry = factor * derivative.as_f64();
                    }
                },
            );
        } else {
            for (row, factor) in dense.chunks_exact(variable_count).zip(&*row_factors) {
                self.sparse_rows.push_row(row.iter().map(|entry| factor * entry.as_f64()));
            }
        }
        self.compute_column_norms(variable_count, scratch);
        self.residual_count = residual_count as u64;
        self.gradient.clone_from(gradient);
    }

    pub fn hessian_factor(&self) -> HessianFactor<'_> {
        match self.factor.is_empty() {
            true => HessianFactor::Sparse(&self.sparse_rows),
            false => HessianFactor::Triangular(&self.factor),
        }
    }

    /// The error in the `value` at `x` from rounding the residuals. Each is a difference of terms about as large as
    /// |J|·|x|, and their errors add at random.
    pub fn estimate_rounding_error<T: Scalar>(&self, x: &[T], value: T) -> f64 {
        let squares = self
            .column_norms
            .iter()
            .zip(x)
            .map(|(norm, x)| (T::EPSILON * norm * x.as_f64()).powi(2));
        let error_norm = Float::sqrt(squares.sum::<f64>()) / 2.0;
        let rms_residual = Float::sqrt(value.as_f64() / self.residual_count.max(1) as f64);
        error_norm * (rms_residual + error_norm)
    }

    /// Replaces `sparse_rows` by their triangular factor.
    pub fn factorise_sparse_rows(&mut self, variable_count: usize, scratch: &mut Vec<f64>) {
        let rows = &self.sparse_rows;
        self.factor.assign_qr((rows.row_count(), variable_count), scratch, |i, row| {
            row.fill(0.0);
            rows.add_row(i, 1.0, row);
        });
        self.sparse_rows.clear();
    }

    fn compute_column_norms(&mut self, variable_count: usize, column: &mut Vec<f64>) {
        self.column_norms.clear();
        if self.factor.is_empty() {
            self.column_norms.resize(variable_count, 0.0);
            for (&j, value) in self.sparse_rows.indices.iter().zip(&self.sparse_rows.values) {
                self.column_norms[j] += value * value;
            }
            self.column_norms.iter_mut().for_each(|norm| *norm = Float::sqrt(*norm));
            return;
        }
        self.column_norms.extend((0..variable_count).map(|j| {
            column.clear();
            column.extend(self.factor.column(j).take(j + 1));
            euclidean_norm(column)
        }));
    }
}

/// Whether an m × n matrix is best factorised as a dense one: that is cheap anyway, or at least a quarter of the
/// entries of the larger of it and its factor are not zero.
fn is_dense((m, n): (usize, usize), count_entries: impl FnOnce() -> usize) -> bool {
    const MAX_CHEAP_OPERATIONS: f64 = 2e6;
    let size = n as f64 * m.max(n) as f64;
    n <= MAX_ALWAYS_DENSE_VARIABLES
        || size * n as f64 <= MAX_CHEAP_OPERATIONS
        || 4.0 * count_entries() as f64 >= size
}

impl Stored for GaussNewtonModel {
    fn save<'a>(&'a self, name: &str, arrays: &mut NamedArrays<'a>) {
        self.factor.save(&field_name(name, "factor"), arrays);
        self.sparse_rows.save(name, arrays);
        self.residual_count.save(&field_name(name, "count"), arrays);
        self.gradient.save(&field_name(name, "gradient"), arrays);
    }

    fn load(&mut self, name: &str, arrays: &NamedArrays<'_>) -> Option<()> {
        let factor_entries = arrays.values::<f64>(&field_name(name, "factor"))?;
        self.sparse_rows.load(name, arrays)?;
        self.residual_count.load(&field_name(name, "count"), arrays)?;
        self.gradient = arrays.values(&field_name(name, "gradient"))?.to_vec();
        let n = self.gradient.len();
        let order = if factor_entries.is_empty() { 0 } else { n };
        if factor_entries.len() != order.checked_mul(order)? || !self.sparse_rows.is_valid(n) {
            return None;
        }
        self.factor = TriangularFactor::from_entries(factor_entries.to_vec(), order);
        self.compute_column_norms(n, &mut Vec::new());
        Some(())
    }
}
