//! The point under test, and evaluations around it.

use crate::base::prelude::*;
use crate::base::widened;
use crate::evaluator::{ConstraintValues, DerivativeOrder, Evaluator, Interrupt, Point};
use crate::linalg::{add_multiple, dot};
use crate::problem::{ConstraintStructure, Region, clamp};

/// An evaluation of the objective and the constraints, in `f64`.
#[derive(Clone)]
pub(super) struct Sample {
    pub x: Vec<f64>,
    pub value: f64,
    pub gradient: Vec<f64>,
    pub constraints: ConstraintValues,
}

/// The objective or one constraint.
#[derive(Clone, Copy)]
pub(super) enum FunctionIndex {
    Objective,
    Constraint(usize),
}

impl Sample {
    fn new<T: Scalar>(point: &Point<T>, value: T) -> Self {
        Self {
            x: widened(&point.x),
            value: value.as_f64(),
            gradient: widened(&point.gradient),
            constraints: point.constraints.clone(),
        }
    }

    pub fn get_value_and_gradient(&self, function: FunctionIndex) -> (f64, &[f64]) {
        match function {
            FunctionIndex::Objective => (self.value, &self.gradient),
            FunctionIndex::Constraint(i) => {
                (self.constraints.values[i], self.constraints.get_gradient(i))
            }
        }
    }

    /// ε·(|F| + Σ|∂F/∂xⱼ·xⱼ|): the effect on a function F of rounding its value and the point.
    pub fn estimate_rounding_error(&self, function: FunctionIndex, epsilon: f64) -> f64 {
        let (value, gradient) = self.get_value_and_gradient(function);
        epsilon * (value.abs() + compute_absolute_dot(gradient, &self.x))
    }

    /// f − λᵀc.
    pub fn compute_lagrangian(&self, multipliers: &[f64]) -> f64 {
        self.value - dot(multipliers, &self.constraints.values)
    }

    /// ∇f − Aᵀλ.
    pub fn compute_lagrangian_gradient(&self, multipliers: &[f64]) -> Vec<f64> {
        let mut gradient = self.gradient.clone();
        for (i, &multiplier) in multipliers.iter().enumerate().filter(|(_, m)| **m != 0.0) {
            add_multiple(&mut gradient, -multiplier, self.constraints.get_gradient(i));
        }
        gradient
    }
}

/// Σ|aⱼ·bⱼ|.
pub(super) fn compute_absolute_dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| (a * b).abs()).sum()
}

/// The point under test, and what is known without further evaluations.
pub(super) struct TestPoint<'a> {
    pub sample: Sample,
    /// They size the first probes and choose the pivots. No criterion for a step reads them.
    pub scales: &'a [f64],
    pub limits: &'a ConstraintStructure,
    pub region: &'a Region,
    /// The relative error of a value.
    pub epsilon: f64,
    /// The relative error of a gradient entry: ε, or ε^⅔ under finite differences.
    pub gradient_accuracy: f64,
    /// The noise that earlier tests have measured in the objective's value.
    pub measured_noise: f64,
}

impl TestPoint<'_> {
    /// How far `value` is above the limits of constraint `i`. It is negative below them.
    pub fn compute_violation(&self, i: usize, value: f64) -> f64 {
        value - clamp(value, (self.limits.lower[i], self.limits.upper[i]))
    }

    /// The noise in the value of the Lagrangian.
    pub fn estimate_noise(&self, multipliers: &[f64]) -> f64 {
        let estimate = |function| self.sample.estimate_rounding_error(function, self.epsilon);
        let terms = multipliers.iter().enumerate();
        let of_constraints = terms.map(|(i, m)| m.abs() * estimate(FunctionIndex::Constraint(i)));
        let rounding_error = estimate(FunctionIndex::Objective) + of_constraints.sum::<f64>();
        self.measured_noise.max(rounding_error / 2.0)
    }

    /// The largest t for which x + t·`direction` is within the bounds.
    pub fn compute_max_step_length(&self, direction: &[f64]) -> f64 {
        let compute_ratio = |(j, entry): (usize, &f64)| {
            let (lower, upper) = self.region.bounds(j);
            let bound = if *entry > 0.0 { upper } else { lower };
            (*entry != 0.0).then(|| (bound - self.sample.x[j]) / entry)
        };
        direction.iter().enumerate().filter_map(compute_ratio).fold(f64::INFINITY, f64::min)
    }

    /// The largest entry of `step`, in scales.
    pub fn compute_scaled_length(&self, step: &[f64]) -> f64 {
        step.iter().zip(self.scales).map(|(entry, scale)| entry.abs() / scale).fold(0.0, f64::max)
    }

    /// A direction of `get_weight(j)` scales in each variable j, reversed where that leaves more distance to a bound
    /// that is within this many scales.
    pub fn create_inward_direction(&self, mut get_weight: impl FnMut(usize) -> f64) -> Vec<f64> {
        let compute_entry = |(j, &x): (usize, &f64)| {
            let entry = get_weight(j) * self.scales[j];
            let [forward, backward] =
                [entry, -entry].map(|entry| clamp(x + entry, self.region.bounds(j)) - x);
            if 2.0 * forward.abs() >= backward.abs() { forward } else { backward }
        };
        self.sample.x.iter().enumerate().map(compute_entry).collect()
    }
}

/// Evaluates the functions near one point.
pub(crate) struct Prober<'a, 'run, 'problem, T: Scalar> {
    pub(super) point: TestPoint<'a>,
    pub(super) evaluator: &'a mut Evaluator<'run, 'problem, T>,
    pub(super) scratch: Point<T>,
    /// The start of the run, from which a gradient verification takes its first steps.
    pub(super) start: &'a [T],
}

impl<'a, 'run, 'problem, T: Scalar> Prober<'a, 'run, 'problem, T> {
    pub fn new(
        point: &Point<T>,
        start: &'a [T],
        scales: &'a [f64],
        evaluator: &'a mut Evaluator<'run, 'problem, T>,
    ) -> Self {
        let options = evaluator.options;
        let limits = &options.structure.constraints;
        let uses_differences = options.structure.uses_differences || limits.uses_differences;
        let test_point = TestPoint {
            sample: Sample::new(point, point.value),
            scales,
            limits,
            region: &options.region,
            epsilon: T::EPSILON,
            gradient_accuracy: if uses_differences { T::CBRT_EPSILON.powi(2) } else { T::EPSILON },
            measured_noise: evaluator.difference_steps().noise,
        };
        Self { point: test_point, evaluator, scratch: point.clone(), start }
    }

    /// Evaluates x + `step_length`·`direction`, clamped to the bounds. `None` unless the result is finite.
    pub(super) fn evaluate(
        &mut self,
        direction: &[f64],
        step_length: f64,
        order: DerivativeOrder,
    ) -> Result<Option<Sample>, Interrupt> {
        let TestPoint { sample: centre, region, .. } = &self.point;
        for (j, entry) in self.scratch.x.iter_mut().enumerate() {
            *entry = T::from_f64(clamp(centre.x[j] + step_length * direction[j], region.bounds(j)));
        }
        if !self.scratch.x.iter().all(|entry| entry.is_finite()) {
            return Ok(None);
        }
        let value = self.evaluator.evaluate_probe(&mut self.scratch, order)?;
        let sample = Sample::new(&self.scratch, value);
        let are_finite = |entries: &[f64]| entries.iter().all(|entry| entry.is_finite());
        let has_finite_derivatives = matches!(order, DerivativeOrder::Value)
            || are_finite(&sample.gradient) && sample.constraints.is_finite();
        let has_finite_values = value.is_finite() && are_finite(&sample.constraints.values);
        Ok((has_finite_values && has_finite_derivatives).then_some(sample))
    }
}

/// A point at `x` with unit scales, where the constraints are linear and vanish.
#[cfg(test)]
pub(super) fn create_test_point<'a>(
    x: &[f64],
    gradient: &[f64],
    jacobian: &[f64],
    limits: &'a ConstraintStructure,
    region: &'a Region,
) -> TestPoint<'a> {
    let constraints =
        ConstraintValues { values: vec![0.0; limits.len()].into(), jacobian: jacobian.into() };
    TestPoint {
        sample: Sample { x: x.to_vec(), value: 0.0, gradient: gradient.to_vec(), constraints },
        scales: &[1.0; 8][..x.len()],
        limits,
        region,
        epsilon: f64::EPSILON,
        gradient_accuracy: f64::EPSILON,
        measured_noise: 0.0,
    }
}
