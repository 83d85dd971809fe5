//! The rounding errors in the columns of a matrix A, against which the rank of the Hessian AᵀA is decided.

use crate::base::prelude::*;

/// A column that keeps this fraction of its squared norm beside the earlier ones is independent, however coarse
/// its entries are.
pub(super) const MAX_DEPENDENT_FRACTION: f64 = 0.1;

#[derive(Clone, Copy)]
pub(super) struct ColumnError {
    pub norm: f64,
    /// The norm of the error from storing the data in its float type. It is independent between columns.
    pub data: f64,
    /// The norm of the error from `f64` arithmetic, in the factorisation and in a prediction from uncentred columns.
    pub arithmetic: f64,
}

/// The errors in the columns of A.
pub(super) struct ColumnErrors(pub Vec<ColumnError>);

impl ColumnErrors {
    pub fn select_columns(&self, indices: &[usize]) -> Self {
        Self(indices.iter().map(|&index| self.0[index]).collect())
    }

    /// The error in A·`direction`.
    pub fn estimate_error(&self, direction: &[f64]) -> f64 {
        let terms = || direction.iter().zip(&self.0);
        let data_variance: f64 = terms().map(|(d, column)| (d * column.data).powi(2)).sum();
        let arithmetic: f64 = terms().map(|(d, column)| d.abs() * column.arithmetic).sum();
        data_variance.sqrt() + arithmetic
    }

    /// Whether `column` is dependent, given the `direction` that combines it with earlier ones and
    /// `pivot` = ‖A·`direction`‖.
    pub fn is_dependent(&self, column: usize, direction: &[f64], pivot: f64) -> bool {
        let limit = Float::sqrt(MAX_DEPENDENT_FRACTION) * self.0[column].norm;
        !pivot.powi(2).is_normal() || pivot <= self.estimate_error(direction).min(limit)
    }

    /// Zeroes the entries of `column`'s null `direction` that contribute only rounding. On a column of tiny norm they
    /// can be large.
    pub fn clear_rounding_entries(&self, column: usize, direction: &mut [f64]) {
        let terms = direction.iter().zip(&self.0);
        let error: f64 = terms.map(|(d, column)| d.abs() * column.arithmetic).sum();
        for (entry, other) in direction[..column].iter_mut().zip(&self.0) {
            if entry.abs() * other.norm <= error {
                *entry = 0.0;
            }
        }
    }

    /// For a `direction` with ‖A·d‖ = 1, a lower bound on the condition number of A with normalised columns.
    pub fn compute_amplification(&self, direction: &[f64]) -> f64 {
        let terms = direction.iter().zip(&self.0);
        terms.map(|(d, column)| (d * column.norm).powi(2)).sum::<f64>().sqrt()
    }
}
