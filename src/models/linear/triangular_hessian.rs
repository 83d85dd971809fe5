//! A Hessian AᵀA that is held as the triangular factor R of A, which does not square the condition number.

use super::column_errors::ColumnErrors;
use crate::base::prelude::*;
use crate::linalg::{TriangularFactor, add_multiple, dot, euclidean_norm, orthonormalize};
use crate::step::Hessian;
use crate::termination::Directions;
use core::cell::Cell;

/// The product cache is R·d.
pub(super) struct TriangularHessian {
    /// The sorted variables. A variable's index in this list is its column.
    variables: Vec<usize>,
    /// The columns of R, each down to its diagonal entry.
    columns: Vec<Vec<f64>>,
    errors: ColumnErrors,
    /// The largest [`ColumnErrors::compute_amplification`] in the last solve.
    amplification: Cell<f64>,
}

impl TriangularHessian {
    pub fn new(factor: &TriangularFactor, variables: &[usize], errors: ColumnErrors) -> Self {
        let size = variables.len();
        let columns = (0..size).map(|j| factor.column(j).take(j + 1).collect()).collect();
        Self { variables: variables.to_vec(), columns, errors, amplification: Cell::new(0.0) }
    }

    fn find_column(&self, variable: usize) -> usize {
        self.variables.partition_point(|&other| other < variable)
    }

    /// The rank decision in the sorted `free` variables. A column that the earlier ones explain to within its
    /// error is deleted from the factor (Golub and Van Loan, *Matrix Computations*, on updating a QR factorisation).
    pub fn compute_directions(&self, free: &[usize]) -> Directions {
        let selected = Vec::from_iter(free.iter().map(|&variable| self.find_column(variable)));
        let size = free.len();
        let mut matrix = vec![0.0; self.variables.len() * size];
        for (j, &column) in selected.iter().enumerate() {
            for (i, &entry) in self.columns[column].iter().enumerate() {
                matrix[i * size + j] = entry;
            }
        }
        let mut factor = TriangularFactor::from_matrix(matrix, size, |j| selected[j]);

        let errors = self.errors.select_columns(&selected);
        let mut directions = Directions::default();
        let mut independent: Vec<usize> = Vec::new();
        for j in 0..size {
            // Deletions have moved column j to index `rank`.
            let rank = independent.len();
            let mut coefficients = Vec::from_iter(factor.column(rank).take(rank));
            factor.solve_upper(&mut coefficients);
            let mut direction = vec![0.0; size];
            direction[j] = 1.0;
            for (&i, coefficient) in independent.iter().zip(coefficients) {
                direction[i] = -coefficient;
            }
            let pivot = factor.pivot(rank).abs();
            if errors.is_dependent(j, &direction, pivot) {
                errors.clear_rounding_entries(j, &mut direction);
                directions.flat.push(direction);
                factor.remove_column(rank);
            } else {
                direction.iter_mut().for_each(|entry| *entry /= pivot);
                directions.curved.push(direction);
                independent.push(j);
            }
        }
        let amplifications = directions.curved.iter().map(|d| errors.compute_amplification(d));
        self.amplification.set(amplifications.fold(0.0, f64::max));
        directions
    }

    /// The largest reduction gᵀH⁻¹g that rounding in `f64` can make the last solve predict at a minimum `x`.
    ///
    /// The two terms are those of the perturbation bound for least squares: the error of the predictions, and that
    /// of the gradient times the condition number (Higham, *Accuracy and Stability of Numerical Algorithms*, ch. 20).
    pub fn estimate_reduction_noise(&self, x: &[f64], loss: f64) -> f64 {
        let terms = self.variables.iter().zip(&self.columns);
        let magnitude: f64 = terms.map(|(&j, column)| x[j].abs() * euclidean_norm(column)).sum();
        let gradient_term = Float::sqrt(2.0 * loss.abs()) * self.amplification.get();
        (2.0 * f64::EPSILON * (magnitude + gradient_term)).powi(2)
    }
}

impl Hessian for TriangularHessian {
    fn diagonal(&self, j: usize) -> f64 {
        euclidean_norm(&self.columns[self.find_column(j)]).powi(2).max(f64::MIN_POSITIVE)
    }

    fn create_product_cache(&self) -> Vec<f64> {
        vec![0.0; self.variables.len()]
    }

    fn update_product_cache(&self, cache: &mut [f64], j: usize, amount: f64) {
        let column = &self.columns[self.find_column(j)];
        add_multiple(&mut cache[..column.len()], amount, column);
    }

    fn get_product_entry(&self, cache: &[f64], j: usize, _: f64) -> f64 {
        let column = &self.columns[self.find_column(j)];
        dot(column, &cache[..column.len()])
    }

    fn estimate_factorisation_cost(&self, _: usize) -> Option<usize> {
        Some(0)
    }

    fn solve(&self, free: &[usize], b: &mut [f64]) -> Vec<Vec<f64>> {
        let Directions { curved, mut flat, .. } = self.compute_directions(free);
        let right_side = b.to_vec();
        b.fill(0.0);
        for direction in &curved {
            add_multiple(b, dot(direction, &right_side), direction);
        }
        orthonormalize(&mut flat);
        flat
    }
}
