//! The Levenberg–Marquardt subproblem: minimise gᵀp + ½‖Kp‖² subject to ‖Dp‖ ≤ Δ (Moré, 1978; Nocedal and Wright,
//! 4.3 and 10.3), with each variable confined to its [`Face`].
//!
//! Without bounds, the solution satisfies (KᵀK + λD²)·p = −g, where λ = 0 or ‖Dp‖ = Δ.

use super::gauss_newton::{GaussNewtonModel, HessianFactor};
use super::normal_equations::NormalEquations;
use super::projection::overshoot_bound;
use crate::base::prelude::*;
use crate::linalg::{dot, sum_terms};
use crate::problem::{Face, Region};

/// A step is accepted if ‖Dp‖ is at most this multiple of Δ.
const MAX_RADIUS_RATIO: f64 = 1.25;

/// The maximum number of factorisations in one search for λ.
const MAX_FACTORISATIONS: usize = 12;

/// The maximum number of searches for λ, each with more variables fixed at their bounds.
const MAX_ACTIVE_SET_PASSES: usize = 8;

/// A column is linearly dependent if its pivot is at most this multiple of the column's error.
pub(crate) const RANK_TOLERANCE_FACTOR: f64 = 64.0;

/// The subproblem at `x`.
pub(crate) struct Subproblem<'a, T> {
    pub x: &'a [T],
    pub region: &'a Region,
    /// The source of g and of the column norms.
    pub model: &'a GaussNewtonModel,
    /// K: that of `model`, or a quasi-Newton correction of it.
    pub hessian_factor: HessianFactor<'a>,
    /// The relative error of the Jacobian.
    pub jacobian_accuracy: f64,
    /// The diagonal of D.
    pub weights: &'a [f64],
    /// Δ.
    pub radius: f64,
}

impl<T: Scalar> Subproblem<'_, T> {
    /// gᵀp, with the L1 penalty.
    pub fn compute_directional_derivative(&self, step: &[f64]) -> f64 {
        step.iter().enumerate().map(|(i, entry)| entry * self.get_face(i).derivative).sum()
    }

    /// −gᵀp − ½‖Kp‖².
    pub fn predict_reduction(&self, step: &[f64]) -> f64 {
        -self.compute_directional_derivative(step)
            - self.hessian_factor.compute_curvature(step) / 2.0
    }

    /// A lower bound on the rank deficiency of the Jacobian, in the variables that equal bounds do not fix.
    pub fn count_dependent_columns(&self) -> usize {
        let GaussNewtonModel { factor, column_norms, residual_count, .. } = self.model;
        let is_dependent = |&i: &usize| {
            // A sparse Jacobian has no pivots, so only its zero columns are detected.
            let pivot = if factor.is_empty() { column_norms[i] } else { factor.pivot(i) };
            pivot.abs() <= self.compute_rank_tolerance() * column_norms[i]
        };
        let free_indices = (0..column_norms.len()).filter(|&i| !self.region.is_fixed(i));
        let small_pivot_count = free_indices.clone().filter(is_dependent).count();
        let excess_column_count = free_indices.count().saturating_sub(*residual_count as usize);
        small_pivot_count.max(excess_column_count)
    }

    #[inline(always)]
    fn get_face(&self, i: usize) -> Face {
        self.region.face(i, self.x[i].as_f64(), self.model.gradient[i])
    }

    /// Whether variable `i` is at an active bound, or has no effect on the model.
    #[inline]
    fn is_fixed(&self, i: usize) -> bool {
        let face = self.get_face(i);
        face.is_active() || !self.model.column_norms[i].is_normal() && face.derivative == 0.0
    }

    /// ‖Dp‖.
    fn compute_scaled_norm(&self, step: &[f64]) -> f64 {
        sum_terms([step, self.weights], |[entry, weight]| (entry * weight) * (entry * weight))
            .sqrt()
    }

    /// The fraction of a column's norm below which its pivot may be only error.
    fn compute_rank_tolerance(&self) -> f64 {
        RANK_TOLERANCE_FACTOR * self.jacobian_accuracy
    }
}

/// The solution of the last [`Subproblem`], and buffers for the next.
#[derive(Clone, Default)]
pub(crate) struct TrustRegionSolver {
    pub equations: NormalEquations,
    pub step: Vec<f64>,
    /// Whether the step minimises the model in the free variables: λ = 0, and the linear solve was accurate.
    pub is_model_minimum: bool,
    /// The predicted reduction for λ = 0.
    pub max_reduction: f64,
    /// The step of each variable that has been fixed at a bound, and zero for the others.
    blocked_step: Vec<f64>,
    /// The model's negative gradient at `blocked_step`.
    negative_gradient: Vec<f64>,
    scratch: Vec<f64>,
}

impl TrustRegionSolver {
    /// Sets `step`. Variables that would cross a bound are fixed there, and the subproblem is solved again in the rest.
    pub fn solve<T: Scalar>(&mut self, problem: &Subproblem<'_, T>) {
        self.initialize(problem);
        for pass in 0..MAX_ACTIVE_SET_PASSES {
            for (i, entry) in self.negative_gradient.iter_mut().enumerate() {
                *entry = -problem.get_face(i).derivative;
            }
            if pass > 0 {
                problem.hessian_factor.add_product(
                    &self.blocked_step,
                    &mut self.negative_gradient,
                    |entry| -entry,
                );
            }
            self.solve_in_free_variables(problem);
            if problem.region.is_unrestricted() || !self.fix_blocked_variables(problem) {
                return;
            }
        }
        self.is_model_minimum = false;
    }

    fn initialize<T: Scalar>(&mut self, problem: &Subproblem<'_, T>) {
        let n = problem.x.len();
        let damping = &mut self.equations.damping;
        damping.clear();
        damping.extend((0..n).map(|i| if problem.is_fixed(i) { f64::INFINITY } else { 0.0 }));
        for vector in
            [&mut self.step, &mut self.blocked_step, &mut self.negative_gradient, &mut self.scratch]
        {
            vector.clear();
            vector.resize(n, 0.0);
        }
    }

    /// Fixes each variable whose step crosses its bound, and adds `blocked_step` to `step`. Returns whether any did.
    fn fix_blocked_variables<T: Scalar>(&mut self, problem: &Subproblem<'_, T>) -> bool {
        let mut has_fixed_any = false;
        for (i, entry) in self.step.iter_mut().enumerate() {
            let distance_to_bound = problem.get_face(i).bound(*entry) - problem.x[i].as_f64();
            if entry.abs() > distance_to_bound.abs() {
                *entry = 0.0;
                self.blocked_step[i] = overshoot_bound::<T>(distance_to_bound);
                self.equations.damping[i] = f64::INFINITY;
                has_fixed_any = true;
            }
            *entry += self.blocked_step[i];
        }
        has_fixed_any
    }

    /// Increases λ from zero until the step is within the radius (Algorithm 4.3).
    fn solve_in_free_variables<T: Scalar>(&mut self, problem: &Subproblem<'_, T>) {
        let hessian_factor = problem.hessian_factor;
        // Rounding would make the step large along a singular direction, so a rank-deficient K is regularised. The rank
        // of a sparse K is unknown.
        let rank_tolerance = problem.compute_rank_tolerance();
        let mut regularisation =
            if matches!(hessian_factor, HessianFactor::Sparse(_)) { rank_tolerance } else { 0.0 };
        let mut lambda = 0.0;
        for _ in 0..MAX_FACTORISATIONS {
            self.set_damping(problem, regularisation, lambda);
            self.equations.factorise(hessian_factor);
            let is_undamped = regularisation + lambda == 0.0;
            if is_undamped
                && self.equations.find_min_relative_pivot(&problem.model.column_norms)
                    <= rank_tolerance
            {
                regularisation = rank_tolerance;
                continue;
            }
            self.step.copy_from_slice(&self.negative_gradient);
            let is_accurate = self.equations.solve(hessian_factor, &mut self.step);
            self.is_model_minimum = is_accurate && lambda == 0.0;
            if lambda == 0.0 {
                self.max_reduction = dot(&self.step, &self.negative_gradient) / 2.0;
            }
            let step_norm = problem.compute_scaled_norm(&self.step);
            if step_norm <= MAX_RADIUS_RATIO * problem.radius {
                return;
            }
            lambda = self.compute_next_lambda(problem, lambda, step_norm);
        }
        let contraction = problem.radius / problem.compute_scaled_norm(&self.step);
        self.step.iter_mut().for_each(|entry| *entry *= contraction);
        self.is_model_minimum = false;
    }

    /// Sets Eᵢ = √`regularisation`·‖Kᵢ‖ + √λ·Dᵢ for the free variables.
    fn set_damping<T: Scalar>(
        &mut self,
        problem: &Subproblem<'_, T>,
        regularisation: f64,
        lambda: f64,
    ) {
        let damping = self.equations.damping.iter_mut().enumerate();
        for (i, entry) in damping.filter(|(_, entry)| entry.is_finite()) {
            let weight = problem.weights[i];
            let column_norm = problem.model.column_norms[i];
            let column_scale = if column_norm.is_normal() { column_norm } else { weight };
            *entry = Float::sqrt(regularisation) * column_scale + Float::sqrt(lambda) * weight;
        }
    }

    /// One Newton step on the secular equation 1/‖Dp(λ)‖ = 1/Δ. Its left side is concave, so λ increases to the root.
    fn compute_next_lambda<T: Scalar>(
        &mut self,
        problem: &Subproblem<'_, T>,
        lambda: f64,
        step_norm: f64,
    ) -> f64 {
        // With q = D²p/‖Dp‖, the derivative of −ln ‖Dp‖ is qᵀ(KᵀK + λD²)⁻¹q.
        let weights = problem.weights;
        for (i, entry) in self.scratch.iter_mut().enumerate() {
            *entry = weights[i] * (weights[i] * self.step[i] / step_norm);
        }
        self.equations.solve(problem.hessian_factor, &mut self.scratch);
        let derivative =
            sum_terms([weights, &self.step, &self.scratch], |[weight, entry, solved]| {
                weight * (weight * entry / step_norm) * solved
            });
        let next_lambda = lambda + (step_norm / problem.radius - 1.0) / derivative;
        if next_lambda.is_normal() && next_lambda > lambda {
            return next_lambda;
        }
        // The upper bound ‖D⁻¹g‖/Δ on the root, which holds for any K.
        let sum_squares = sum_terms([&self.negative_gradient, weights], |[entry, weight]| {
            (entry / weight).powi(2)
        });
        sum_squares.sqrt() / problem.radius
    }
}
