//! The rank decision that a fit and its covariance share.
//!
//! The Hessian is AᵀA, where A holds the weighted standardised rows and the square root of the L2 penalty. Column j
//! is dependent if some d with dⱼ = 1, zero beyond j, makes ‖A·d‖ no larger than the rounding of the columns that it
//! combines. Cholesky's factor of AᵀA is used where it provably makes that decision, and Householder's R elsewhere.

use super::column_errors::{ColumnError, ColumnErrors, MAX_DEPENDENT_FRACTION};
use super::dense_hessian::DenseHessian;
use super::double_precision::DesignRow;
use super::link::Link;
use super::loss::Loss;
use super::regression::Regression;
use super::triangular_hessian::TriangularHessian;
use crate::base::Random;
use crate::base::prelude::*;
use crate::linalg::{Cholesky, LinearSolver, TriangularFactor, add_multiple, dot, euclidean_norm};
use crate::termination::Directions;
use core::cell::RefCell;
use core::ops::Deref;

/// The error allowed in a stored entry, in units in the last place. A derived column has several roundings.
const DATA_ERROR_ULPS: f64 = 4.0;

/// What is known of the errors in a model's standardised columns.
pub(super) struct RankTolerance {
    /// For each column and then the intercept, the part of its magnitude that centring removed and whose rounding
    /// remains, in standard units.
    pub rounded_offsets: Vec<f64>,
    /// The fraction of its diagonal entry below which a pivot of Cholesky's factor may be only error.
    pub min_pivot_ratio: f64,
}

pub(super) enum HessianFactor {
    Cholesky(Cholesky),
    Householder(TriangularHessian),
}

impl HessianFactor {
    /// Conjugate directions and a basis of the null space, indexed as the factor's `variables` are.
    pub fn compute_directions(&self, variables: &[usize]) -> Directions {
        match self {
            Self::Householder(hessian) => hessian.compute_directions(variables),
            Self::Cholesky(cholesky) => {
                let mut directions = Directions::default();
                for j in 0..cholesky.len() {
                    match cholesky.is_dependent(j) {
                        true => directions.flat.push(cholesky.direction(j)),
                        false => directions.curved.push(cholesky.direction(j)),
                    }
                }
                directions
            }
        }
    }
}

/// The Hessian of `model` in the sorted `variables`, for the rows' `curvatures`.
pub(super) struct RankProblem<'a, T, L> {
    pub model: &'a Regression<'a, T, L>,
    pub tolerance: &'a RankTolerance,
    /// Dereferenced only if Cholesky's factor has small pivots, so they can be computed lazily.
    pub curvatures: &'a dyn Deref<Target = Vec<f64>>,
    pub variables: &'a [usize],
    /// AᵀA, in at least `variables`.
    pub gram: &'a DenseHessian,
}

impl<T: Scalar, L: Loss> RankProblem<'_, T, L> {
    /// `max_condition` is the largest condition number of AᵀA at which Cholesky's factor is accurate enough for the
    /// caller. It does not affect the rank.
    pub fn factorize(&self, max_condition: f64) -> HessianFactor {
        let cholesky = self.gram.factorize(self.variables);
        if self.is_reliable(&cholesky, max_condition) {
            return HessianFactor::Cholesky(cholesky);
        }
        let factor = self.compute_householder_factor();
        let size = self.variables.len();
        let norm = |j: usize| euclidean_norm(&Vec::from_iter(factor.column(j).take(j + 1)));
        let errors = self.estimate_column_errors((0..size).map(norm));
        HessianFactor::Householder(TriangularHessian::new(&factor, self.variables, errors))
    }

    fn is_reliable(&self, cholesky: &Cholesky, max_condition: f64) -> bool {
        let min_pivot_ratio = self.tolerance.min_pivot_ratio;
        let diagonal = Vec::from_iter(self.variables.iter().map(|&j| self.gram.get_entry(j, j)));
        let min_diagonal =
            diagonal.iter().copied().filter(|&entry| entry > 0.0).fold(1.0, f64::min);
        if min_diagonal < T::min_positive_value().as_f64() / T::EPSILON {
            return false;
        }
        let suspect_fraction = min_pivot_ratio.cbrt().min(MAX_DEPENDENT_FRACTION);
        let (dependent, small_pivots): (Vec<usize>, Vec<usize>) = (0..diagonal.len())
            .filter(|&j| cholesky.pivot(j) <= suspect_fraction * diagonal[j])
            .partition(|&j| cholesky.is_dependent(j));
        if dependent.is_empty() && small_pivots.is_empty() {
            return true;
        }
        let errors = self.estimate_column_errors(diagonal.iter().map(|&entry| Float::sqrt(entry)));
        let is_accurate = |&j: &usize| {
            let direction = cholesky.direction(j);
            let condition = errors.compute_amplification(&direction).powi(2);
            condition <= max_condition.min(min_pivot_ratio.recip())
                && errors.estimate_error(&direction) < 1.0
        };
        // The error in entry j of a null vector is inversely proportional to the norm of column j.
        let has_accurate_null_space = || {
            min_diagonal >= min_pivot_ratio * diagonal.iter().copied().fold(0.0, f64::max)
                && self.verify_null_space(cholesky, &dependent, &errors)
        };
        small_pivots.iter().all(is_accurate) && (dependent.is_empty() || has_accurate_null_space())
    }

    /// Whether the `dependent` columns of `cholesky` are dependent in A too. One pass over the rows tests a random
    /// combination of their null vectors, each scaled to an error of 1 (Freivalds, 1977).
    fn verify_null_space(
        &self,
        cholesky: &Cholesky,
        dependent: &[usize],
        errors: &ColumnErrors,
    ) -> bool {
        let mut random = Random::new(0, 0);
        let mut combination = vec![0.0; self.variables.len()];
        for &j in dependent {
            let direction = cholesky.direction(j);
            let error = errors.estimate_error(&direction).max(Float::sqrt(f64::MIN_POSITIVE));
            add_multiple(&mut combination, random.weight() / error, &direction);
        }
        let mut vector = vec![0.0; self.model.variable_count()];
        self.variables.iter().zip(combination).for_each(|(&j, entry)| vector[j] = entry);
        let product = self.model.multiply_hessian(self.curvatures, &vector);
        // The independent columns absorb gᵀH⁻¹g of ‖A·v‖², which is the error of the null vectors themselves.
        let gradient = Vec::from_iter(self.variables.iter().map(|&j| product.vector[j]));
        let mut correction = gradient.clone();
        cholesky.solve(&mut correction);
        product.scalar - dot(&gradient, &correction) <= dependent.len() as f64
    }

    fn estimate_column_errors(&self, norms: impl Iterator<Item = f64>) -> ColumnErrors {
        let model = self.model;
        let curvatures: &[f64] = self.curvatures;
        let compute_ones_norm = |output: usize| {
            let coupling = |row| model.compute_coupling(curvatures, row, output, output);
            (0..model.row_count).map(coupling).sum::<f64>().sqrt()
        };
        let ones_norms = Vec::from_iter((0..model.output_count()).map(compute_ones_norm));
        // Rounding errors accumulate as the square root of the number of terms (Higham and Mary, 2019).
        let error_growth = 4.0 + Float::sqrt(model.row_count as f64);
        let estimate = |(&variable, norm): (&usize, f64)| {
            let column = variable / model.output_count();
            let ones_norm = ones_norms[variable % model.output_count()];
            let rounded_offset = self.tolerance.rounded_offsets[column] * ones_norm;
            let offset = model.standardization.get_standardized_centre(column).abs() * ones_norm;
            ColumnError {
                norm,
                data: DATA_ERROR_ULPS * T::EPSILON * norm.hypot(rounded_offset),
                arithmetic: f64::EPSILON * (error_growth * norm + 2.0 * offset),
            }
        };
        ColumnErrors(self.variables.iter().zip(norms).map(estimate).collect())
    }

    /// R, from a block of A at a time. A has a row for each output of each data row: for classes it is
    /// √pₖ·(eₖ − p) ⊗ z, since Σₖ pₖ(eₖ − p)(eₖ − p)ᵀ = diag(p) − ppᵀ.
    fn compute_householder_factor(&self) -> TriangularFactor {
        let model = self.model;
        let output_count = model.output_count();
        let size = self.variables.len();
        let curvatures: &[f64] = self.curvatures;
        let mut factor = TriangularFactor::zeros(size);
        factor.assign_diagonal(|index| Float::sqrt(model.get_ridge(self.variables[index])));
        let mut indices = vec![None; model.variable_count()];
        for (index, &j) in self.variables.iter().enumerate() {
            indices[j] = Some(index);
        }
        let buffers = RefCell::new((DesignRow::default(), vec![0.0; output_count]));
        let write_row = |index: usize, destination: &mut [f64]| {
            let (design_row, multipliers) = &mut *buffers.borrow_mut();
            let row = index / output_count;
            let squared_scale =
                curvatures[index] * model.get_row_weight(row) / model.row_count as f64;
            destination.fill(0.0);
            if squared_scale == 0.0 {
                return;
            }
            multipliers[0] = 1.0;
            if L::LINK == Link::Softmax {
                let probabilities = &curvatures[row * output_count..][..output_count];
                write_class_residual(probabilities, index % output_count, multipliers);
            }
            let scale = Float::sqrt(squared_scale);
            model.load_row(row, design_row);
            design_row.for_each_entry(|column, entry| {
                for (index, multiplier) in
                    indices[column * output_count..].iter().zip(&*multipliers)
                {
                    if let Some(index) = *index {
                        destination[index] = scale * multiplier * entry;
                    }
                }
            });
        };
        factor.append_rows(curvatures.len(), &mut Vec::new(), write_row);
        factor
    }
}

/// Writes e − p, where e is the indicator of `class`. Its entry 1 − p is summed from the others, without cancellation.
fn write_class_residual(probabilities: &[f64], class: usize, residual: &mut [f64]) {
    residual.iter_mut().zip(probabilities).for_each(|(entry, p)| *entry = -p);
    residual[class] = 0.0;
    residual[class] = -residual.iter().sum::<f64>();
}
