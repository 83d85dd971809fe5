//! The inexact proximal Newton step of a standardised regression: the minimum of its quadratic model, within the bounds
//! and with the L1 penalty.

use super::hessian::MAX_MATRIX_SIZE;
use super::hessian_update::{compute_euclidean_distance, narrow_point};
use super::link::Link;
use super::loss::Loss;
use super::matrix_free_hessian::{ColumnAccess, MatrixFreeHessian};
use super::subproblem::{MIN_WORKING_SET_GROWTH, Subproblem};
use crate::base::prelude::*;
use crate::evaluator::Budget;
use crate::linalg::{dot, euclidean_norm, infinity_norm};
use crate::problem::Region;
use crate::solver::NewtonStep;
use crate::step::{BoxQp, BoxQpOutcome, Hessian};

/// No solve needs to reduce the gradient norm below this.
const GRADIENT_TOLERANCE: f64 = 1e-11;

/// The rounding error of an entry of the gradient, in multiples of the machine epsilon.
const GRADIENT_ERROR_EPSILONS: f64 = 4.0;

/// The range of the forcing term: the relative residual that a solve may leave.
const MIN_FORCING_TERM: f64 = 1e-3;
const MAX_FORCING_TERM: f64 = 0.1;

/// One variable may join a working set for every so many rows.
const ROWS_PER_JOINING_VARIABLE: usize = 4;

/// A lower curvature along the step shows that rows are saturating or that columns are nearly dependent.
pub(super) const MIN_REGULAR_CURVATURE: f64 = 1e-6;

/// The point from which a step is taken, and its limits. All are in standard units.
#[derive(Clone, Copy)]
pub(super) struct StepRequest<'a> {
    pub x: &'a [f64],
    /// The objective without the L1 penalty.
    pub value: f64,
    pub gradient: &'a [f64],
    pub region: &'a Region,
    pub budget: &'a Budget,
}

impl StepRequest<'_> {
    /// The subgradient of least norm, which is zero at an active bound.
    fn compute_projected_gradient(&self) -> Vec<f64> {
        (0..self.x.len())
            .map(|j| self.region.face(j, self.x[j], self.gradient[j]).derivative)
            .collect()
    }

    /// −gᵀ(`target` − x), minus the increase of the L1 penalty.
    fn compute_predicted_reduction(&self, target: &[f64]) -> f64 {
        let compute_change = |j: usize| {
            let penalty_change = self.region.l1_strength(j) * (target[j].abs() - self.x[j].abs());
            self.gradient[j] * (target[j] - self.x[j]) + penalty_change
        };
        -(0..target.len()).map(compute_change).sum::<f64>()
    }
}

/// How accurately the quadratic model is minimised. Far from the minimum an exact step is wasted (Dembo, Eisenstat and
/// Steihaug, 1982).
#[derive(Clone, Copy)]
struct StepAccuracy {
    /// The relative error that is allowed with a matrix, whose products are cheap.
    with_matrix: f64,
    matrix_free: f64,
    gradient_error: f64,
    /// Whether the step may end the run.
    is_evidence: bool,
}

impl StepAccuracy {
    fn new<T: Scalar>(link: Link, gradient_norm: f64) -> Self {
        let finest_useful = GRADIENT_TOLERANCE / gradient_norm;
        // A forcing term of √‖g‖ gives superlinear convergence.
        let forcing_term =
            gradient_norm.sqrt().max(finest_useful).clamp(MIN_FORCING_TERM, MAX_FORCING_TERM);
        let with_matrix = match link {
            // The quadratic model of least squares is exact, so one accurate step is enough.
            Link::Identity => forcing_term.min(finest_useful),
            _ => forcing_term / 10.0,
        };
        Self {
            with_matrix,
            matrix_free: forcing_term,
            gradient_error: GRADIENT_ERROR_EPSILONS * T::EPSILON,
            is_evidence: gradient_norm * gradient_norm <= T::EPSILON,
        }
    }
}

/// The quadratic model, without its Hessian.
#[derive(Clone, Copy)]
struct QuadraticModel<'a> {
    request: StepRequest<'a>,
    projected_gradient: &'a [f64],
    accuracy: StepAccuracy,
}

impl QuadraticModel<'_> {
    /// Sets `target` to the minimum over the `movable` variables, to the relative `accuracy`.
    fn minimize(
        &self,
        hessian: &dyn Hessian,
        movable: &[usize],
        accuracy: f64,
        target: &mut [f64],
    ) -> BoxQpOutcome {
        let StepRequest { x, gradient, region, budget, .. } = self.request;
        let StepAccuracy { gradient_error, is_evidence, .. } = self.accuracy;
        BoxQp {
            x,
            gradient,
            gradient_error,
            hessian,
            region,
            movable,
            accuracy,
            is_evidence,
            budget,
        }
        .minimize(target)
    }

    /// The free variables, and those that violate their optimality condition most (Massias, Gramfort and Salmon, 2018).
    ///
    /// A face with more variables than rows is singular. So beyond a fraction of `row_count`, the set at most doubles.
    fn select_working_set(&self, movable: &[usize], row_count: usize) -> WorkingSet {
        let StepRequest { x, region, .. } = self.request;
        let get_violation = |j: usize| self.projected_gradient[j].abs();
        let (mut variables, mut candidates): (Vec<usize>, Vec<usize>) =
            movable.iter().partition(|&&j| region.is_free(j, x[j]));
        candidates.retain(|&j| get_violation(j) != 0.0);
        candidates.sort_by(|&a, &b| get_violation(b).total_cmp(&get_violation(a)));

        let max_growth =
            variables.len().max(MIN_WORKING_SET_GROWTH).max(row_count / ROWS_PER_JOINING_VARIABLE);
        let (joining, omitted) = candidates.split_at(candidates.len().min(max_growth));
        variables.extend(joining);
        variables.sort_unstable();
        // A column that repeats a free one violates its condition by a rounding error.
        let negligible_violation = GRADIENT_TOLERANCE.max(self.accuracy.gradient_error);
        let is_complete = omitted.first().is_none_or(|&j| get_violation(j) <= negligible_violation);
        WorkingSet { variables, is_complete }
    }
}

struct WorkingSet {
    /// Sorted.
    variables: Vec<usize>,
    /// Whether every omitted variable satisfies its optimality condition.
    is_complete: bool,
}

impl<T: Scalar, L: Loss> Subproblem<'_, T, L> {
    /// Sets `step` to the Newton step for `request`, and updates `is_ill_conditioned`.
    pub fn find_step(&mut self, request: StepRequest<'_>, step: &mut NewtonStep) {
        let StepRequest { x, region, .. } = request;
        let projected_gradient = request.compute_projected_gradient();
        let gradient_norm = euclidean_norm(&projected_gradient);
        let accuracy = StepAccuracy::new::<T>(L::LINK, gradient_norm);
        let quadratic =
            QuadraticModel { request, projected_gradient: &projected_gradient, accuracy };
        let forms_full_hessian = self.forms_full_hessian(region);
        if forms_full_hessian {
            self.update_full_hessian(x, gradient_norm, region, &mut step.hessian_point);
        }
        self.solve_for_step(quadratic, step);
        if forms_full_hessian && self.needs_exact_hessian(x, step) {
            step.hessian_point.copy_from_slice(x);
            self.update_exact_hessian(x, region, &mut step.hessian_point);
            self.solve_for_step(quadratic, step);
        }

        let step_norm = compute_euclidean_distance(x, &step.target);
        // Weights above 1/√`MIN_REGULAR_CURVATURE` are possible only along directions of a lower curvature.
        self.is_ill_conditioned = self.full_hessian.triangular.is_some()
            || infinity_norm(x) > MIN_REGULAR_CURVATURE.sqrt().recip()
            || step.reduction.abs() < MIN_REGULAR_CURVATURE * step_norm * step_norm;
    }

    /// Sets all of `step` but its `hessian_point`, from the current Hessian.
    fn solve_for_step(&mut self, quadratic: QuadraticModel<'_>, step: &mut NewtonStep) {
        let StepRequest { x, gradient, region, .. } = quadratic.request;
        let needs_f64_gradient = self.needs_f64_gradient(region, quadratic.accuracy.is_evidence);
        let f64_gradient = needs_f64_gradient.then(|| self.model.compute_f64_gradient(x));
        let request = StepRequest {
            gradient: f64_gradient.as_deref().unwrap_or(gradient),
            ..quadratic.request
        };

        let movable = self.list_movable_variables(region);
        let outcome = self.minimize_quadratic(
            &QuadraticModel { request, ..quadratic },
            &movable,
            &mut step.target,
        );
        if region.is_unrestricted() {
            self.model.centre_classes(&mut step.target);
        }
        step.reduction = request.compute_predicted_reduction(&step.target);
        step.flat_directions = outcome.null_space.len() + x.len() - movable.len();
        step.is_complete = outcome.is_accurate
            && self.is_stationary_in_null_space(request, &movable, &outcome.null_space);
    }

    /// Whether a gradient in `T` is too coarse: for a step that may end the run, or on ill-conditioned columns. A lasso
    /// is exempt from the first, since all its rows have the same curvature and `T` loses none of them.
    fn needs_f64_gradient(&self, region: &Region, is_evidence: bool) -> bool {
        let is_lasso = L::LINK == Link::Identity && !region.l1.is_empty();
        T::EPSILON > f64::EPSILON
            && ((is_evidence && !is_lasso) || self.full_hessian.triangular.is_some())
    }

    /// Chooses the representation of the Hessian, and sets `target` to the minimum of `quadratic`.
    fn minimize_quadratic(
        &mut self,
        quadratic: &QuadraticModel<'_>,
        movable: &[usize],
        target: &mut [f64],
    ) -> BoxQpOutcome {
        let region = quadratic.request.region;
        let accuracy = quadratic.accuracy.with_matrix;
        if let Some(triangular) = &self.full_hessian.triangular {
            quadratic.minimize(triangular, &self.list_unfixed_variables(region), accuracy, target)
        } else if self.forms_full_hessian(region) {
            let matrix = &mut self.full_hessian.matrix;
            matrix.must_factorize = region.l1.is_empty() || self.is_on_path;
            quadratic.minimize(matrix, movable, accuracy, target)
        } else if region.is_unrestricted() {
            self.minimize_matrix_free(quadratic, movable, ColumnAccess::Unused, target)
        } else {
            self.minimize_on_working_set(quadratic, movable, target)
        }
    }

    fn minimize_matrix_free(
        &self,
        quadratic: &QuadraticModel<'_>,
        variables: &[usize],
        columns: ColumnAccess<'_, T>,
        target: &mut [f64],
    ) -> BoxQpOutcome {
        let curvatures = self.model.compute_curvatures(&narrow_point(quadratic.request.x));
        let hessian = MatrixFreeHessian::new(
            self.model,
            &curvatures,
            self.tolerance.min_pivot_ratio,
            columns,
        );
        quadratic.minimize(&hessian, variables, quadratic.accuracy.matrix_free, target)
    }

    fn minimize_on_working_set(
        &mut self,
        quadratic: &QuadraticModel<'_>,
        movable: &[usize],
        target: &mut [f64],
    ) -> BoxQpOutcome {
        let WorkingSet { variables, is_complete } =
            quadratic.select_working_set(movable, self.model.row_count);
        let mut outcome = if self.forms_working_hessian(variables.len()) {
            self.update_working_hessian(quadratic.request.x, &variables);
            quadratic.minimize(
                &self.working_hessian,
                &variables,
                quadratic.accuracy.with_matrix,
                target,
            )
        } else {
            self.minimize_matrix_free(quadratic, &variables, self.get_column_access(), target)
        };
        outcome.is_accurate &= is_complete;
        outcome
    }

    /// Whether the Hessian in a working set of `size` variables is formed. Sparse rows suit conjugate gradients until a
    /// lasso path reaches singular faces.
    fn forms_working_hessian(&self, size: usize) -> bool {
        let has_singular_faces = size >= self.model.row_count || !self.working_hessian.is_empty();
        size <= MAX_MATRIX_SIZE
            && (self.model.features.is_dense() || (self.reuses_factor() && has_singular_faces))
    }

    fn get_column_access(&self) -> ColumnAccess<'_, T> {
        let Some(matrix) = self.model.features.as_sparse() else { return ColumnAccess::Strided };
        let transpose =
            self.transpose.get_or_init(|| matrix.transpose(self.model.column_count, |_| true));
        ColumnAccess::Transposed(transpose.view())
    }

    /// Whether rounding explains the derivative along each vector of `null_space`, which is indexed as `movable` is.
    fn is_stationary_in_null_space(
        &self,
        request: StepRequest<'_>,
        movable: &[usize],
        null_space: &[Vec<f64>],
    ) -> bool {
        // A rank decision has verified the null space. Under bounds or L1, coordinate descent has searched it.
        if self.full_hessian.is_rank_decided || !request.region.is_unrestricted() {
            return true;
        }
        let gradient_error = GRADIENT_ERROR_EPSILONS * T::EPSILON * request.value.sqrt();
        null_space.iter().all(|null_vector| {
            let mut direction = vec![0.0; request.x.len()];
            movable.iter().zip(null_vector).for_each(|(&j, &entry)| direction[j] = entry);
            let excess_derivative =
                (dot(&direction, request.gradient).abs() - gradient_error).max(0.0);
            self.data_rounding.explains(request.value, excess_derivative, 0.0, &direction)
        })
    }

    /// Makes `step` zero if only rounding can have caused it. On nearly dependent columns such a step may be long.
    pub fn discard_rounding_step(&self, x: &[f64], value: f64, step: &mut NewtonStep) {
        if let Some(triangular) = &self.full_hessian.triangular
            && step.reduction <= triangular.estimate_reduction_noise(x, value)
        {
            step.target.copy_from_slice(x);
            step.reduction = 0.0;
        }
    }
}
