//! Decides when the Hessian matrix is sampled, formed exactly or reused.

use super::dense_hessian::DenseHessian;
use super::link::Link;
use super::loss::Loss;
use super::rank::{HessianFactor, RankProblem};
use super::subproblem::{FullHessian, Subproblem};
use crate::base::prelude::*;
use crate::linalg::sum_terms;
use crate::problem::Region;
use crate::solver::NewtonStep;
use crate::step::Hessian;
use core::cell::LazyCell;
use core::ops::Deref;

/// A Hessian is reused within this distance of its point. The standardised predictions change by about as much, and
/// since |ℓ‴| ≤ ℓ″ the curvatures change by at most that fraction.
const MAX_REUSE_DISTANCE: f64 = 0.03;

/// The longest step from a reused Hessian, relative to the distance from its point. A short move of a rare column's
/// weight can change the curvature of its rows by far more than [`MAX_REUSE_DISTANCE`].
const MAX_REUSE_STEP_RATIO: f64 = 0.1;

/// The gradient norm down to which the Hessian is sampled (Roosta-Khorasani and Mahoney, 2019). Below it, the minimum is
/// within [`MAX_REUSE_DISTANCE`] wherever the curvature exceeds 1/30, so that one exact Hessian serves to the end.
const MIN_SAMPLING_GRADIENT_NORM: f64 = 1e-3;

/// A sample has one row in `SAMPLE_STRIDE`, and must have `MIN_SAMPLE_ROWS_PER_VARIABLE`.
const SAMPLE_STRIDE: usize = 8;
const MIN_SAMPLE_ROWS_PER_VARIABLE: usize = 64;

/// The columns are standardised, so a sample whose diagonal entries differ by this factor has missed a rare column.
const MAX_SAMPLE_DIAGONAL_RATIO: f64 = 4.0;

/// A step from a sample is rejected unless the curvature along it is that of this many sampled rows. Columns that differ
/// in only a few rows can be identical in the sample.
const MIN_ROWS_ALONG_SAMPLED_STEP: f64 = 16.0;

pub(super) fn compute_euclidean_distance(a: &[f64], b: &[f64]) -> f64 {
    sum_terms([a, b], |[a, b]| (a - b) * (a - b)).sqrt()
}

pub(super) fn narrow_point<T: Scalar>(x: &[f64]) -> Vec<T> {
    x.iter().map(|&entry| T::from_f64(entry)).collect()
}

impl<T: Scalar, L: Loss> Subproblem<'_, T, L> {
    /// Makes `full_hessian` fit for a step from `x`.
    ///
    /// `hessian_point` is where the exact Hessian in use was formed, or NaN if there is none. A checkpoint stores it,
    /// so that a resumed run forms the same matrix.
    pub fn update_full_hessian(
        &mut self,
        x: &[f64],
        gradient_norm: f64,
        region: &Region,
        hessian_point: &mut [f64],
    ) {
        if gradient_norm > MIN_SAMPLING_GRADIENT_NORM
            && let Some(matrix) = self.sample_hessian(x)
        {
            hessian_point.fill(f64::NAN);
            self.full_hessian = FullHessian { matrix, is_sampled: true, ..FullHessian::default() };
        } else {
            self.update_exact_hessian(x, region, hessian_point);
        }
    }

    /// Whether `step` from `x` shows that the sampled or reused Hessian behind it was too inaccurate.
    pub fn needs_exact_hessian(&self, x: &[f64], step: &NewtonStep) -> bool {
        let step_norm = compute_euclidean_distance(x, &step.target);
        if self.full_hessian.is_sampled {
            let sample_size = (self.model.row_count / SAMPLE_STRIDE) as f64;
            let min_curvature = MIN_ROWS_ALONG_SAMPLED_STEP * L::CURVATURE / sample_size;
            return !step.is_complete || step.reduction < min_curvature * step_norm * step_norm;
        }
        let distance = compute_euclidean_distance(x, &step.hessian_point);
        L::LINK != Link::Identity && distance > 0.0 && step_norm > MAX_REUSE_STEP_RATIO * distance
    }

    /// [`update_full_hessian`](Self::update_full_hessian) without sampling.
    pub fn update_exact_hessian(&mut self, x: &[f64], region: &Region, hessian_point: &mut [f64]) {
        let is_constant = L::LINK == Link::Identity;
        let distance = compute_euclidean_distance(x, hessian_point);
        if distance.is_nan() || (!is_constant && distance > MAX_REUSE_DISTANCE) {
            hessian_point.copy_from_slice(x);
        }
        let hessian = &mut self.full_hessian;
        let is_current =
            !hessian.matrix.is_empty() && (is_constant || hessian.point == hessian_point);
        if !is_current {
            self.form_full_hessian(hessian_point, region);
        } else if !self.is_on_path {
            hessian.matrix.clear_factor();
        }
    }

    /// The Hessian of a sample of the rows, or `None` if no sample represents them.
    fn sample_hessian(&self, x: &[f64]) -> Option<DenseHessian> {
        let model = self.model;
        let has_enough_rows =
            model.row_count / SAMPLE_STRIDE >= MIN_SAMPLE_ROWS_PER_VARIABLE * x.len();
        if !(matches!(L::LINK, Link::Logit | Link::Log) && has_enough_rows) {
            return None;
        }
        let variables = Vec::from_iter(0..x.len());
        let entries = model.compute_sampled_hessian(&narrow_point(x), &variables, SAMPLE_STRIDE);
        let matrix = DenseHessian::new(entries, &variables, self.tolerance.min_pivot_ratio);
        let iter_diagonal = || variables.iter().map(|&j| matrix.diagonal(j));
        let max_diagonal = iter_diagonal().fold(0.0, f64::max);
        let is_representative =
            iter_diagonal().all(|entry| MAX_SAMPLE_DIAGONAL_RATIO * entry > max_diagonal);
        is_representative.then_some(matrix)
    }

    fn form_full_hessian(&mut self, point: &[f64], region: &Region) {
        let model = self.model;
        let x = narrow_point(point);
        let variables = Vec::from_iter(0..x.len());
        // With one output, only the rank decision of an ill-conditioned matrix needs the curvatures.
        let curvatures = LazyCell::new(|| model.compute_curvatures(&x));
        let entries = match model.output_count() {
            1 => model.compute_sampled_hessian(&x, &variables, 1),
            _ => model.compute_hessian(&curvatures, &variables),
        };
        let matrix = DenseHessian::new(entries, &variables, self.tolerance.min_pivot_ratio);
        self.full_hessian = FullHessian { matrix, point: point.to_vec(), ..FullHessian::default() };
        // Under L1 it is the penalty that chooses among dependent columns.
        if region.l1.is_empty() && !self.is_on_path {
            self.decide_rank(&curvatures, region);
        }
    }

    fn decide_rank(&mut self, curvatures: &dyn Deref<Target = Vec<f64>>, region: &Region) {
        let variables = self.list_unfixed_variables(region);
        let hessian = &mut self.full_hessian;
        let problem = RankProblem {
            model: self.model,
            tolerance: &self.tolerance,
            curvatures,
            variables: &variables,
            gram: &hessian.matrix,
        };
        // Later steps refine this one, so any factor that resolves the rank is accurate enough.
        match problem.factorize(f64::INFINITY) {
            HessianFactor::Householder(triangular) => hessian.triangular = Some(triangular),
            HessianFactor::Cholesky(cholesky) if region.is_unrestricted() => {
                hessian.matrix.set_factor(cholesky, &variables);
            }
            // Under bounds the factor would be updated, and its rounding would then depend on earlier steps.
            HessianFactor::Cholesky(_) => {}
        }
        hessian.is_rank_decided = true;
    }

    /// Makes `working_hessian` a Hessian at `x` that contains the sorted `working_set`.
    pub fn update_working_hessian(&mut self, x: &[f64], working_set: &[usize]) {
        if !self.reuses_factor() {
            self.working_hessian = DenseHessian::default();
        }
        let hessian = &self.working_hessian;
        if !hessian.is_empty() && working_set.iter().all(|&j| hessian.contains(j)) {
            return;
        }
        let curvatures = self.model.compute_curvatures(&narrow_point(x));
        let entries = self.model.compute_hessian(&curvatures, working_set);
        let replacement = DenseHessian::new(entries, working_set, self.tolerance.min_pivot_ratio);
        let previous = core::mem::replace(&mut self.working_hessian, replacement);
        self.working_hessian.inherit_factor(previous);
    }
}
