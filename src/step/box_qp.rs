//! The minimum of a convex quadratic model, within bounds and with an L1 penalty.
//!
//! Coordinate descent identifies the free variables (Yuan, Ho and Lin, 2012). It converges only linearly, so it
//! alternates with subspace minimisation: a linear solve in the free variables, and a projected search along its
//! solution (Nocedal and Wright, 16.7). Where a factorisation makes solves cheap, they are repeated until the set
//! of free variables stops shrinking, as in an active-set method (Osborne, Presnell and Turlach, 2000).

use super::backtracking::{TrialVerdict, backtrack};
use super::null_space_descent::descend_in_null_space;
use crate::base::prelude::*;
use crate::evaluator::Budget;
use crate::linalg::{ConjugateGradients, LinearSolver, add_multiple, dot};
use crate::problem::{Region, clamp, soft_threshold};
use core::convert::Infallible;

/// The maximum number of sweeps of coordinate descent.
const MAX_SWEEPS: usize = 1000;

/// A sweep that changes the variables by less than this fraction has converged to rounding error.
const MIN_RELATIVE_CHANGE: f64 = 1024.0 * f64::EPSILON;

/// The limit on conjugate gradients if the Hessian cannot be factorised.
const MAX_CG_ITERATIONS: usize = 1000;

/// The loosest relative tolerance of a solve between sweeps.
const MAX_CG_TOLERANCE: f64 = 0.1;

/// The projected search divides its step length by this, until that is at most [`MIN_SEARCH_STEP_LENGTH`].
const SEARCH_DIVISOR: f64 = 4.0;
const MIN_SEARCH_STEP_LENGTH: f64 = 1e-3;

/// A positive semidefinite matrix H.
///
/// The product cache of a vector d is whatever makes it cheap both to change one entry of d and to get one entry of
/// H·d. For H = XᵀX it can be X·d. A `free` argument lists the variables to which H and the vectors are restricted.
pub(crate) trait Hessian {
    /// Hⱼⱼ, which must be positive.
    fn diagonal(&self, j: usize) -> f64;

    /// The product cache of d = 0.
    fn create_product_cache(&self) -> Vec<f64>;

    /// Updates `cache` for dⱼ ← dⱼ + `change`.
    fn update_product_cache(&self, cache: &mut [f64], j: usize, change: f64);

    /// (H·d)ⱼ, where `entry` is dⱼ.
    fn get_product_entry(&self, cache: &[f64], j: usize, entry: f64) -> f64;

    /// Sets `product` to H·v.
    fn multiply(&self, free: &[usize], v: &[f64], product: &mut [f64]) {
        self.multiply_by_columns(free, v, product);
    }

    /// [`multiply`](Self::multiply) through a product cache.
    fn multiply_by_columns(&self, free: &[usize], v: &[f64], product: &mut [f64]) {
        let mut cache = self.create_product_cache();
        for (&j, &entry) in free.iter().zip(v) {
            self.update_product_cache(&mut cache, j, entry);
        }
        for (k, &j) in free.iter().enumerate() {
            product[k] = self.get_product_entry(&cache, j, v[k]);
        }
    }

    /// Multiplies `v` by an approximation of H⁻¹.
    fn precondition(&self, free: &[usize], v: &mut [f64]) {
        free.iter().zip(v).for_each(|(&j, entry)| *entry /= self.diagonal(j));
    }

    /// The cost of a factorisation in `variable_count` variables, in iterations of conjugate gradients. It is zero if
    /// H must always be factorised, and `None` if it cannot be.
    fn estimate_factorisation_cost(&self, variable_count: usize) -> Option<usize>;

    /// Solves H·d = b in place by a factorisation. Returns an orthonormal basis of the null space of H.
    fn solve(&self, free: &[usize], b: &mut [f64]) -> Vec<Vec<f64>>;
}

/// [`Hessian::precondition`] in a fixed set of variables.
struct Preconditioner<'a> {
    hessian: &'a dyn Hessian,
    free: &'a [usize],
}

impl LinearSolver for Preconditioner<'_> {
    fn solve(&self, b: &mut [f64]) -> bool {
        self.hessian.precondition(self.free, b);
        false
    }
}

/// Minimises gᵀd + ½dᵀHd plus the L1 penalty at x + d, with x + d within the bounds.
pub(crate) struct BoxQp<'a> {
    pub x: &'a [f64],
    /// g.
    pub gradient: &'a [f64],
    /// The absolute error of an entry of g.
    pub gradient_error: f64,
    pub hessian: &'a dyn Hessian,
    pub region: &'a Region,
    /// The indices of the variables that may change.
    pub movable: &'a [usize],
    /// The relative tolerance on d.
    pub accuracy: f64,
    /// Whether the step may end the run. Sweeps can make little progress far from the minimum, so a solve then counts
    /// as accurate only if no bound blocks it.
    pub is_evidence: bool,
    /// Past its deadline, the current iterate is returned.
    pub budget: &'a Budget,
}

#[derive(Default)]
pub(crate) struct BoxQpOutcome {
    pub is_accurate: bool,
    /// An orthonormal basis of the null space of H in the free variables, if the last solve was by a factorisation.
    pub null_space: Vec<Vec<f64>>,
}

/// The point x + d, and the product cache of d.
struct Iterate<'a> {
    point: &'a mut [f64],
    product_cache: Vec<f64>,
}

/// What one sweep of coordinate descent did.
#[derive(Default)]
struct SweepProgress {
    /// ΣHⱼⱼ·Δⱼ² over its changes Δⱼ: about twice the reduction of the model.
    gain: f64,
    /// max Hⱼⱼ·|Δⱼ|: the largest partial derivative that it removed.
    max_derivative: f64,
}

impl BoxQp<'_> {
    /// Sets `minimizer` to x + d.
    pub fn minimize(&self, minimizer: &mut [f64]) -> BoxQpOutcome {
        minimizer.copy_from_slice(self.x);
        if self.region.is_unrestricted() {
            return self.take_newton_step(minimizer);
        }
        let iterate =
            &mut Iterate { point: minimizer, product_cache: self.hessian.create_product_cache() };
        let mut outcome = BoxQpOutcome::default();
        let mut total_gain = 0.0;
        // Before the variables that are free at x are optimal, a sweep would free many others needlessly.
        if self.always_factorises() {
            outcome = self.minimize_on_nested_faces(iterate, self.accuracy);
            total_gain = self.compute_step_curvature(iterate);
        }
        for sweep_count in 1..=MAX_SWEEPS {
            if self.budget.is_past_deadline() {
                break;
            }
            let SweepProgress { gain, max_derivative } = self.sweep_coordinates(iterate);
            let is_rounding_error = gain <= self.estimate_gain_from_rounding(iterate);
            // The gradient's error has a component in the null space too, along which sweeps would never converge.
            let is_gradient_error = sweep_count > 1 && max_derivative <= self.gradient_error;
            let is_within_tolerance =
                outcome.is_accurate && gain <= self.accuracy.powi(2) * total_gain;
            if is_rounding_error || is_gradient_error || is_within_tolerance {
                return BoxQpOutcome { is_accurate: true, ..outcome };
            }
            total_gain += gain;
            // The interval doubles, since solves can keep failing, as on a face with more variables than data rows.
            if sweep_count.is_power_of_two() {
                // The remaining error is about √(gain/total_gain) of the step.
                let tolerance =
                    (self.accuracy * (total_gain / gain).sqrt() / 2.0).min(MAX_CG_TOLERANCE);
                outcome = self.minimize_on_nested_faces(iterate, tolerance);
            }
        }
        BoxQpOutcome::default()
    }

    /// Adds −H⁻¹g to `point`.
    fn take_newton_step(&self, point: &mut [f64]) -> BoxQpOutcome {
        let mut step = Vec::from_iter(self.movable.iter().map(|&j| -self.gradient[j]));
        let outcome = self.solve_linear_system(self.movable, &mut step, self.accuracy);
        // Of all solutions for a singular H, take the one of minimum norm.
        for direction in &outcome.null_space {
            let component = dot(&step, direction);
            add_multiple(&mut step, -component, direction);
        }
        self.movable.iter().zip(step).for_each(|(&j, entry)| point[j] += entry);
        outcome
    }

    /// Minimises exactly along each movable variable in turn.
    fn sweep_coordinates(&self, iterate: &mut Iterate<'_>) -> SweepProgress {
        let mut progress = SweepProgress::default();
        for &j in self.movable {
            // The minimum of ½·curvature·z² − linear_term·z + l1·|z|.
            let curvature = self.hessian.diagonal(j);
            let linear_term = curvature * iterate.point[j] - self.compute_derivative(iterate, j);
            let unbounded_value =
                soft_threshold(linear_term, self.region.l1_strength(j)) / curvature;
            let new_value = clamp(unbounded_value, self.region.bounds(j));
            let change = new_value - iterate.point[j];
            if change.abs() > 4.0 * f64::EPSILON * new_value.abs() {
                self.set_variable(iterate, j, new_value);
                progress.gain += curvature * change * change;
                progress.max_derivative = (curvature * change.abs()).max(progress.max_derivative);
            }
        }
        progress
    }

    /// Minimises on the face of `iterate`. With a factorisation, it continues on each smaller face that this reaches.
    fn minimize_on_nested_faces(&self, iterate: &mut Iterate<'_>, tolerance: f64) -> BoxQpOutcome {
        let mut free = self.movable.to_vec();
        free.retain(|&j| self.region.is_free(j, iterate.point[j]));
        loop {
            let mut outcome = self.minimize_on_face(iterate, &free, tolerance);
            if !outcome.null_space.is_empty() {
                if !self.try_null_space_step(iterate, &free, &outcome.null_space) {
                    return outcome;
                }
                outcome.is_accurate = false;
            }
            let previous_count = free.len();
            free.retain(|&j| self.region.is_free(j, iterate.point[j]));
            if free.len() == previous_count
                || !self.always_factorises()
                || self.budget.is_past_deadline()
            {
                return outcome;
            }
        }
    }

    /// Solves for the Newton step in the `free` variables, and backtracks along its projection onto their faces.
    fn minimize_on_face(
        &self,
        iterate: &mut Iterate<'_>,
        free: &[usize],
        tolerance: f64,
    ) -> BoxQpOutcome {
        let get_face =
            |&j: &usize| self.region.face(j, iterate.point[j], self.compute_derivative(iterate, j));
        let faces = Vec::from_iter(free.iter().map(get_face));
        let derivatives = Vec::from_iter(faces.iter().map(|face| face.derivative));
        let mut step = Vec::from_iter(derivatives.iter().map(|derivative| -derivative));
        let mut outcome = self.solve_linear_system(free, &mut step, tolerance);

        let start = Vec::from_iter(free.iter().map(|&j| iterate.point[j]));
        let project_step = |step_length: f64| {
            Vec::from_iter(
                (0..free.len()).map(|k| faces[k].clamp(start[k] + step_length * step[k])),
            )
        };
        let breakpoints =
            (0..free.len()).map(|k| (faces[k].bound(step[k]) - start[k]).abs() / step[k].abs());
        // Up to this step length no variable is clamped, so the model is certain to decrease.
        let safe_step_length = breakpoints.fold(1.0, f64::min);
        let try_step = |step_length: f64| {
            Ok::<_, Infallible>(
                if step_length <= safe_step_length
                    || self.predict_change(iterate, free, &project_step(step_length), &derivatives)
                        < 0.0
                {
                    TrialVerdict::Accept
                } else if step_length > MIN_SEARCH_STEP_LENGTH {
                    TrialVerdict::RetryAt((step_length / SEARCH_DIVISOR).max(safe_step_length))
                } else {
                    TrialVerdict::RetryAt(safe_step_length)
                },
            )
        };
        let mut step_length = 1.0;
        let Ok(_) = backtrack(&mut step_length, safe_step_length, try_step);
        self.set_variables(iterate, free, &project_step(step_length));
        if self.is_evidence && safe_step_length < 1.0 {
            outcome.is_accurate = false;
        }
        outcome
    }

    /// Decreases the L1 penalty within the `null_space` of the `free` variables, where sweeps make slow progress.
    /// Returns whether `iterate` changed.
    fn try_null_space_step(
        &self,
        iterate: &mut Iterate<'_>,
        free: &[usize],
        null_space: &[Vec<f64>],
    ) -> bool {
        // With a gradient of zero, a face's derivative is that of the penalty alone.
        let faces =
            Vec::from_iter(free.iter().map(|&j| self.region.face(j, iterate.point[j], 0.0)));
        let mut new_values = Vec::from_iter(free.iter().map(|&j| iterate.point[j]));
        // The penalty is constant between equal columns, and the tolerance keeps rounding from choosing among them.
        descend_in_null_space(null_space.to_vec(), &faces, self.gradient_error, &mut new_values);
        new_values.iter_mut().zip(&faces).for_each(|(value, face)| *value = face.clamp(*value));

        // The null space is exact only to rounding, so verify the decrease.
        let derivatives = Vec::from_iter(
            free.iter()
                .zip(&faces)
                .map(|(&j, face)| face.derivative + self.compute_derivative(iterate, j)),
        );
        let is_decrease = self.predict_change(iterate, free, &new_values, &derivatives) < 0.0;
        if is_decrease {
            self.set_variables(iterate, free, &new_values);
        }
        is_decrease
    }

    /// Solves H·d = b in place, in the `free` variables. Conjugate gradients run until they have cost as much as a
    /// factorisation, which then takes over.
    fn solve_linear_system(&self, free: &[usize], b: &mut [f64], tolerance: f64) -> BoxQpOutcome {
        let hessian = self.hessian;
        let right_side = b.to_vec();
        let factorisation_cost = hessian.estimate_factorisation_cost(free.len());
        let iterative_solver = ConjugateGradients {
            multiply: &|v, product| hessian.multiply(free, v, product),
            preconditioner: &Preconditioner { hessian, free },
            relative_tolerance: tolerance,
            max_iterations: factorisation_cost.unwrap_or(MAX_CG_ITERATIONS),
            should_stop: &|| self.budget.is_past_deadline(),
        };
        let is_accurate = factorisation_cost != Some(0) && iterative_solver.solve(b);
        if is_accurate || factorisation_cost.is_none() || self.budget.is_past_deadline() {
            return BoxQpOutcome { is_accurate, null_space: Vec::new() };
        }
        b.copy_from_slice(&right_side);
        BoxQpOutcome { is_accurate: true, null_space: hessian.solve(free, b) }
    }

    fn always_factorises(&self) -> bool {
        self.hessian.estimate_factorisation_cost(self.movable.len()) == Some(0)
    }

    /// (g + H·d)ⱼ, without the penalty.
    fn compute_derivative(&self, iterate: &Iterate<'_>, j: usize) -> f64 {
        self.gradient[j]
            + self.hessian.get_product_entry(
                &iterate.product_cache,
                j,
                iterate.point[j] - self.x[j],
            )
    }

    /// dᵀHd.
    fn compute_step_curvature(&self, iterate: &Iterate<'_>) -> f64 {
        let compute_term = |&j: &usize| {
            let entry = iterate.point[j] - self.x[j];
            entry * self.hessian.get_product_entry(&iterate.product_cache, j, entry)
        };
        self.movable.iter().map(compute_term).sum()
    }

    /// The gain of a sweep that changes each variable by [`MIN_RELATIVE_CHANGE`].
    fn estimate_gain_from_rounding(&self, iterate: &Iterate<'_>) -> f64 {
        let compute_term = |&j: &usize| {
            self.hessian.diagonal(j) * (MIN_RELATIVE_CHANGE * iterate.point[j]).powi(2)
        };
        self.movable.iter().map(compute_term).sum()
    }

    /// The model's change if the `free` variables take `new_values`. `derivatives` are those at `iterate`, with
    /// the penalty.
    fn predict_change(
        &self,
        iterate: &Iterate<'_>,
        free: &[usize],
        new_values: &[f64],
        derivatives: &[f64],
    ) -> f64 {
        let changes =
            Vec::from_iter(free.iter().zip(new_values).map(|(&j, value)| value - iterate.point[j]));
        let mut product = changes.clone();
        self.hessian.multiply(free, &changes, &mut product);
        (0..free.len()).map(|k| changes[k] * (derivatives[k] + product[k] / 2.0)).sum()
    }

    fn set_variable(&self, iterate: &mut Iterate<'_>, j: usize, value: f64) {
        self.hessian.update_product_cache(&mut iterate.product_cache, j, value - iterate.point[j]);
        iterate.point[j] = value;
    }

    fn set_variables(&self, iterate: &mut Iterate<'_>, indices: &[usize], values: &[f64]) {
        indices.iter().zip(values).for_each(|(&j, &value)| self.set_variable(iterate, j, value));
    }
}
