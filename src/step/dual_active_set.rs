//! The dual active-set method for a strictly convex quadratic programme (Goldfarb and Idnani, 1983).
//!
//! It starts at the unconstrained minimum and adds the most violated constraint until none is left. Each iterate is
//! the minimum subject to the active constraints, and the multipliers of the active inequalities stay nonnegative.

use crate::base::prelude::*;
use crate::linalg::{GivensRotation, TriangularFactor, add_multiple, dot, euclidean_norm};

/// More additions than this, for each constraint, mean that rounding has made the method cycle.
const MAX_ADDITIONS_PER_CONSTRAINT: usize = 16;

/// A violation up to this fraction of the constraint's value is rounding error.
const FEASIBILITY_TOLERANCE: f64 = 8.0 * f64::EPSILON;

/// Minimises gᵀd + ½‖Rd‖² + ½Σ(tᵢ/eᵢ)², with d within its bounds and each aᵢᵀd + tᵢ within its limits.
///
/// The elastic variables t make it feasible, and its constraints independent, whatever the rows aᵢ are. A point is d
/// followed by t. The constraints are indexed as `limits` is.
pub(crate) struct ElasticQp<'a> {
    /// R.
    pub hessian_factor: &'a TriangularFactor,
    /// g.
    pub gradient: &'a [f64],
    /// The rows aᵢ, row-major.
    pub jacobian: &'a [f64],
    /// e.
    pub elasticities: &'a [f64],
    /// The lower and upper limit of each row, and then of each variable.
    pub limits: &'a [(f64, f64)],
}

pub(crate) struct QpSolution {
    /// d.
    pub step: Vec<f64>,
    /// One for each row: positive at its lower limit, and negative at its upper limit.
    pub multipliers: Vec<f64>,
}

#[derive(Clone, Copy)]
struct Violation {
    constraint_index: usize,
    /// The change of the constraint's value that would satisfy it.
    amount: f64,
}

struct ActiveConstraint {
    index: usize,
    /// The sign of its normal: 1 at its lower limit, and −1 at its upper limit.
    sign: f64,
    multiplier: f64,
}

/// The q active constraints, with the factorisation JᵀN = [U; 0] of their normals N.
struct ActiveSet {
    constraints: Vec<ActiveConstraint>,
    /// The columns of J, where JᵀHJ = I for the Hessian H. Those after the first q span the null space of Nᵀ.
    basis: Vec<Vec<f64>>,
    /// The columns of the upper triangular U, each down to its diagonal entry.
    triangle_columns: Vec<Vec<f64>>,
}

impl ElasticQp<'_> {
    /// `None` if rounding has made the method cycle or overflow.
    pub fn solve(&self) -> Option<QpSolution> {
        let constraint_count = self.limits.len();
        let mut active_set = ActiveSet {
            constraints: Vec::new(),
            basis: self.compute_initial_basis(),
            triangle_columns: Vec::new(),
        };
        let mut point = self.compute_unconstrained_minimum(&active_set.basis);
        let normal_norms = Vec::from_iter(
            (0..constraint_count)
                .map(|index| euclidean_norm(&self.transform_normal(index, 1.0, &active_set))),
        );
        for _ in 0..MAX_ADDITIONS_PER_CONSTRAINT * constraint_count {
            let violation = self.find_max_violation(&point, &active_set, &normal_norms)?;
            if violation.amount == 0.0 {
                return self.extract_solution(point, &active_set);
            }
            self.activate_constraint(violation, &mut point, &mut active_set)?;
        }
        None
    }

    /// J = diag(R⁻¹, e), by columns.
    fn compute_initial_basis(&self) -> Vec<Vec<f64>> {
        let n = self.gradient.len();
        let len = n + self.elasticities.len();
        let compute_column = |k: usize| {
            let mut column = vec![0.0; len];
            if k < n {
                column[k] = 1.0;
                self.hessian_factor.solve_upper(&mut column[..=k]);
            } else {
                column[k] = self.elasticities[k - n];
            }
            column
        };
        (0..len).map(compute_column).collect()
    }

    /// −JJᵀg.
    fn compute_unconstrained_minimum(&self, basis: &[Vec<f64>]) -> Vec<f64> {
        let n = self.gradient.len();
        let mut point = vec![0.0; basis.len()];
        for column in &basis[..n] {
            add_multiple(&mut point, -dot(&column[..n], self.gradient), column);
        }
        point
    }

    /// The product of `point` with the normal of constraint `index`.
    fn evaluate_constraint(&self, index: usize, point: &[f64]) -> f64 {
        let n = self.gradient.len();
        match index.checked_sub(self.elasticities.len()) {
            None => dot(&self.jacobian[index * n..][..n], &point[..n]) + point[n + index],
            Some(variable_index) => point[variable_index],
        }
    }

    /// Jᵀ times the signed normal of constraint `index`.
    fn transform_normal(&self, index: usize, sign: f64, active_set: &ActiveSet) -> Vec<f64> {
        active_set
            .basis
            .iter()
            .map(|column| sign * self.evaluate_constraint(index, column))
            .collect()
    }

    /// The inactive constraint that is furthest from `point` in the norm of H. Its amount is zero if all are satisfied.
    fn find_max_violation(
        &self,
        point: &[f64],
        active_set: &ActiveSet,
        normal_norms: &[f64],
    ) -> Option<Violation> {
        let mut is_active = vec![false; self.limits.len()];
        active_set.constraints.iter().for_each(|constraint| is_active[constraint.index] = true);
        let violations = self.limits.iter().enumerate().map(|(index, (lower, upper))| {
            let value = self.evaluate_constraint(index, point);
            let amount = (lower - value).max(0.0) + (upper - value).min(0.0);
            let is_satisfied =
                is_active[index] || amount.abs() <= FEASIBILITY_TOLERANCE * value.abs();
            Violation { constraint_index: index, amount: if is_satisfied { 0.0 } else { amount } }
        });
        let compute_distance = |violation: &Violation| {
            violation.amount.abs() / normal_norms[violation.constraint_index]
        };
        violations.max_by(|a, b| compute_distance(a).total_cmp(&compute_distance(b)))
    }

    /// Moves `point` onto the violated constraint, and adds that to the active set. On the way, each partial step drops
    /// an inequality whose multiplier has reached zero. `None` if the step length is not finite.
    fn activate_constraint(
        &self,
        violation: Violation,
        point: &mut [f64],
        active_set: &mut ActiveSet,
    ) -> Option<()> {
        let mut entering = ActiveConstraint {
            index: violation.constraint_index,
            sign: violation.amount.signum(),
            multiplier: 0.0,
        };
        let mut remaining_violation = violation.amount.abs();
        loop {
            let normal = self.transform_normal(entering.index, entering.sign, active_set);
            let primal_direction = active_set.compute_primal_direction(&normal);
            let dual_direction = active_set.compute_dual_direction(&normal);

            // The violation decreases at this rate along the primal direction.
            let free_part = &normal[active_set.constraints.len()..];
            let rate = dot(free_part, free_part);
            let full_step_length = remaining_violation / rate;
            let blocking = self.find_blocking_constraint(active_set, &dual_direction);
            let partial_step_length =
                blocking.map_or(f64::INFINITY, |(_, step_length)| step_length.max(0.0));
            let step_length = partial_step_length.min(full_step_length);
            if !step_length.is_finite() {
                return None;
            }

            add_multiple(point, step_length, &primal_direction);
            for (constraint, component) in active_set.constraints.iter_mut().zip(dual_direction) {
                constraint.multiplier -= step_length * component;
            }
            entering.multiplier += step_length;
            remaining_violation -= step_length * rate;
            match blocking {
                Some((position, _)) if step_length < full_step_length => {
                    active_set.remove(position)
                }
                _ => {
                    active_set.push(entering, normal, primal_direction);
                    return Some(());
                }
            }
        }
    }

    /// The ratio test. Returns the position in the active set of the first inequality whose multiplier reaches zero,
    /// and the step length at which it does.
    fn find_blocking_constraint(
        &self,
        active_set: &ActiveSet,
        dual_direction: &[f64],
    ) -> Option<(usize, f64)> {
        let compute_ratio = |(position, constraint): (usize, &ActiveConstraint)| {
            let (lower, upper) = self.limits[constraint.index];
            let can_leave = lower < upper && dual_direction[position] > 0.0;
            can_leave.then(|| (position, constraint.multiplier / dual_direction[position]))
        };
        let ratios = active_set.constraints.iter().enumerate().filter_map(compute_ratio);
        ratios.min_by(|a, b| a.1.total_cmp(&b.1))
    }

    /// Puts each variable with an active bound exactly on it. `None` unless the solution is finite.
    fn extract_solution(&self, point: Vec<f64>, active_set: &ActiveSet) -> Option<QpSolution> {
        let mut step = point;
        step.truncate(self.gradient.len());
        let mut multipliers = vec![0.0; self.elasticities.len()];
        for &ActiveConstraint { index, sign, multiplier } in &active_set.constraints {
            let (lower, upper) = self.limits[index];
            match index.checked_sub(self.elasticities.len()) {
                None => multipliers[index] = sign * multiplier,
                Some(variable_index) => {
                    step[variable_index] = if sign > 0.0 { lower } else { upper }
                }
            }
        }
        let is_finite = (euclidean_norm(&step) + euclidean_norm(&multipliers)).is_finite();
        is_finite.then_some(QpSolution { step, multipliers })
    }
}

/// Each `normal` here has been multiplied by Jᵀ. Its first q entries are v₁ and the rest v₂, and J = [J₁ J₂] likewise.
impl ActiveSet {
    /// J₂v₂, which leaves the active constraints unchanged.
    fn compute_primal_direction(&self, normal: &[f64]) -> Vec<f64> {
        let mut direction = vec![0.0; self.basis.len()];
        for (&component, column) in normal.iter().zip(&self.basis).skip(self.constraints.len()) {
            add_multiple(&mut direction, component, column);
        }
        direction
    }

    /// U⁻¹v₁: the rates at which the active multipliers decrease.
    fn compute_dual_direction(&self, normal: &[f64]) -> Vec<f64> {
        let mut direction = normal[..self.constraints.len()].to_vec();
        for (k, column) in self.triangle_columns.iter().enumerate().rev() {
            direction[k] /= column[k];
            (0..k).for_each(|j| direction[j] -= direction[k] * column[j]);
        }
        direction
    }

    /// Adds a constraint. A Householder reflection of J₂ maps v₂ to a multiple of e₁, which gives U its new column.
    fn push(
        &mut self,
        constraint: ActiveConstraint,
        mut normal: Vec<f64>,
        primal_direction: Vec<f64>,
    ) {
        let active_count = self.constraints.len();
        let pivot = -euclidean_norm(&normal[active_count..]).copysign(normal[active_count]);
        // With w = v₂ − pivot·e₁, the reflection is J₂ ← J₂ + (J₂w)·wᵀ/(pivot·w₁).
        normal[active_count] -= pivot;
        let mut basis_times_reflector = primal_direction;
        add_multiple(&mut basis_times_reflector, -pivot, &self.basis[active_count]);
        let scale = (pivot * normal[active_count]).recip();
        for (column, component) in self.basis.iter_mut().zip(&normal).skip(active_count) {
            add_multiple(column, scale * component, &basis_times_reflector);
        }
        normal.truncate(active_count);
        normal.push(pivot);
        self.triangle_columns.push(normal);
        self.constraints.push(constraint);
    }

    /// Drops the constraint at `position`. Givens rotations make the later columns of U triangular again.
    fn remove(&mut self, position: usize) {
        self.constraints.remove(position);
        let columns = &mut self.triangle_columns;
        columns.remove(position);
        for j in position..columns.len() {
            let (rotation, _) = GivensRotation::new(columns[j][j], columns[j][j + 1]);
            for column in &mut columns[j..] {
                (column[j], column[j + 1]) = rotation.rotate_pair(column[j], column[j + 1]);
            }
            columns[j].pop();
            let (head, tail) = self.basis.split_at_mut(j + 1);
            rotation.rotate_rows(&mut head[j], &mut tail[0]);
        }
    }
}
