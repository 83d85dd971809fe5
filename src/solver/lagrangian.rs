//! The Lagrangian f − Σ λᵢ·cᵢ, its augmented form, and the measures of infeasibility.

use crate::base::prelude::*;
use crate::base::{filled, stored};
use crate::evaluator::{ConstraintValues, Point};
use crate::linalg::{euclidean_norm, infinity_norm};
use crate::problem::{ConstraintStructure, Region, clamp, compute_bounded_scale};

/// The distance to a constraint, in scales of the variables, within which it is satisfied.
const FEASIBILITY_TOLERANCE: f64 = 1e-9;

#[derive(Clone)]
pub(crate) struct Lagrangian {
    pub(super) lower: Vec<f64>,
    pub(super) upper: Vec<f64>,
    /// λ.
    pub(super) multipliers: Box<[f64]>,
    /// Each constraint's ρ in the augmented Lagrangian.
    pub(super) penalties: Box<[f64]>,
}

stored!(Lagrangian { "multipliers": multipliers, "penalties": penalties });

/// The scale of each variable at one point. They give every function a unit.
pub(super) struct VariableScales(pub Vec<f64>);

impl VariableScales {
    pub fn new<T: Scalar>(x: &[T], start: &[T], region: &Region) -> Self {
        let compute = |j: usize| {
            compute_bounded_scale(x[j].as_f64(), start[j].as_f64(), region.bounds(j), T::EPSILON)
        };
        Self((0..x.len()).map(compute).collect())
    }

    /// The change, over one scale, of a function with this `gradient`.
    pub fn compute_unit<U: Scalar>(&self, gradient: &[U]) -> f64 {
        let scaled = gradient.iter().zip(&self.0).map(|(entry, scale)| entry.as_f64() * scale);
        euclidean_norm(&Vec::from_iter(scaled))
    }
}

impl Lagrangian {
    pub(super) fn new(structure: &ConstraintStructure) -> Result<Self, Error> {
        Ok(Self {
            lower: structure.lower.clone(),
            upper: structure.upper.clone(),
            multipliers: filled(0.0, structure.len())?.into(),
            penalties: filled(0.0, structure.len())?.into(),
        })
    }

    pub(super) fn constraint_count(&self) -> usize {
        self.multipliers.len()
    }

    /// How far `value` is above the limits of constraint `i`. It is negative below them.
    pub(super) fn compute_violation(&self, i: usize, value: f64) -> f64 {
        value - clamp(value, (self.lower[i], self.upper[i]))
    }

    pub(super) fn compute_max_violation(&self, constraints: &ConstraintValues) -> f64 {
        let values = constraints.values.iter().enumerate();
        values.map(|(i, &value)| self.compute_violation(i, value).abs()).fold(0.0, f64::max)
    }

    /// The largest min(|λᵢ|·‖∇cᵢ‖∞, slackᵢ), where the slack is to the limit that the sign of λᵢ selects.
    pub(super) fn compute_complementarity_error(&self, constraints: &ConstraintValues) -> f64 {
        let compute_term = |(i, &multiplier): (usize, &f64)| {
            let limit = if multiplier > 0.0 { self.lower[i] } else { self.upper[i] };
            let effect = multiplier.abs() * infinity_norm(constraints.get_gradient(i));
            effect.min((constraints.values[i] - limit).abs())
        };
        let active = self.multipliers.iter().enumerate().filter(|(_, m)| **m != 0.0);
        active.map(compute_term).fold(0.0, f64::max)
    }

    /// The unit of constraint `i`. Its violation or its value stands in where its gradient vanishes.
    pub(super) fn compute_unit(
        &self,
        i: usize,
        constraints: &ConstraintValues,
        scales: &VariableScales,
    ) -> f64 {
        let value = constraints.values[i];
        [
            scales.compute_unit(constraints.get_gradient(i)),
            self.compute_violation(i, value).abs(),
            value.abs(),
        ]
        .into_iter()
        .find(|unit| unit.is_normal())
        .unwrap_or(1.0)
    }

    /// The distance to the linearisation of constraint `i`, in scales.
    pub(super) fn compute_distance(
        &self,
        i: usize,
        constraints: &ConstraintValues,
        scales: &VariableScales,
    ) -> f64 {
        match self.compute_violation(i, constraints.values[i]).abs() {
            0.0 => 0.0,
            violation => violation / scales.compute_unit(constraints.get_gradient(i)),
        }
    }

    pub(super) fn is_satisfied<T: Scalar>(
        &self,
        i: usize,
        constraints: &ConstraintValues,
        scales: &VariableScales,
    ) -> bool {
        let value = constraints.values[i];
        self.compute_distance(i, constraints, scales)
            <= FEASIBILITY_TOLERANCE.max(16.0 * T::EPSILON)
            || self.compute_violation(i, value).abs() <= 4.0 * T::EPSILON * value.abs()
    }

    /// Turns the objective's `gradient` into the Lagrangian's.
    pub(super) fn convert_gradient<T: Scalar>(
        &self,
        constraints: &ConstraintValues,
        gradient: &mut [T],
    ) {
        subtract_constraint_gradients(constraints, |i| self.multipliers[i], gradient);
    }

    /// The first-order update of multiplier `i`, where its constraint has this `value`.
    pub(super) fn estimate_multiplier(&self, i: usize, value: f64) -> f64 {
        -self.penalties[i] * self.compute_shifted_violation(i, value)
    }

    /// The violation of `value` − λᵢ/ρᵢ.
    fn compute_shifted_violation(&self, i: usize, value: f64) -> f64 {
        let shift = self.multipliers[i] / self.penalties[i];
        clamp(0.0, ((value - self.upper[i]) - shift, (value - self.lower[i]) - shift))
    }

    /// Turns the objective's `value` and `gradient` into those of the augmented Lagrangian (Rockafellar, 1973). A
    /// feasible local minimum of that, whose multipliers do not change, solves the constrained problem.
    pub fn augment<T: Scalar>(
        &self,
        constraints: &ConstraintValues,
        value: T,
        gradient: &mut [T],
    ) -> T {
        let compute_term = |(i, &value): (usize, &f64)| {
            let violation = self.compute_shifted_violation(i, value);
            let shift = self.multipliers[i] / self.penalties[i];
            // The last term propagates a value that is not finite.
            self.penalties[i] / 2.0 * (violation - shift) * (violation + shift) + 0.0 * value
        };
        let get_multiplier = |i: usize| self.estimate_multiplier(i, constraints.values[i]);
        subtract_constraint_gradients(constraints, get_multiplier, gradient);
        T::from_f64(
            value.as_f64() + constraints.values.iter().enumerate().map(compute_term).sum::<f64>(),
        )
    }

    /// Sets each ρᵢ so that ρᵢ·unitᵢ² is `unit_penalty`.
    pub(super) fn set_penalties(
        &mut self,
        unit_penalty: f64,
        constraints: &ConstraintValues,
        scales: &VariableScales,
    ) {
        for i in 0..self.constraint_count() {
            let unit = self.compute_unit(i, constraints, scales);
            self.penalties[i] = unit_penalty / unit / unit;
        }
    }

    /// The error that rounding the constraints adds to the Lagrangian at `point`.
    pub(super) fn estimate_rounding_error<T: Scalar>(&self, point: &Point<T>) -> f64 {
        let compute_term = |i: usize| {
            let gradient = point.constraints.get_gradient(i);
            let terms = gradient.iter().zip(&point.x).map(|(entry, x)| (entry * x.as_f64()).abs());
            self.multipliers[i].abs() * (point.constraints.values[i].abs() + terms.sum::<f64>())
        };
        T::EPSILON / 2.0 * (0..self.constraint_count()).map(compute_term).sum::<f64>()
    }
}

/// Subtracts Σ `get_multiplier(i)`·∇cᵢ from `gradient`.
fn subtract_constraint_gradients<T: Scalar>(
    constraints: &ConstraintValues,
    get_multiplier: impl Fn(usize) -> f64,
    gradient: &mut [T],
) {
    for i in 0..constraints.len() {
        let multiplier = get_multiplier(i);
        if multiplier != 0.0 {
            for (sum, entry) in gradient.iter_mut().zip(constraints.get_gradient(i)) {
                *sum = T::from_f64(sum.as_f64() - multiplier * entry);
            }
        }
    }
}
