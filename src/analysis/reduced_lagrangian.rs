//! The Lagrangian on the tangent plane of the active constraints, as a function of the independent
//! variables. Its Hessian is ZᵀHZ.

use super::active_set::ActiveSet;
use super::evaluation::{Order, PointEvaluator};
use crate::base::narrow;
use crate::base::prelude::*;
use crate::linalg::add_multiple;

/// The central difference that corrects for the rounding of a point spans this many roundings each way.
const CORRECTION_ROUNDINGS: f64 = 1024.0;

pub(super) struct ReducedLagrangian<'a, 'e, 'problem, T> {
    evaluator: &'a mut PointEvaluator<'e, 'problem, T>,
    active_set: &'a ActiveSet,
    /// The minimum, where the plane touches the constraints.
    origin: &'a [T],
    /// A basic variable that rests on a bound, and that an evaluation would have moved beyond it.
    pub blocking_index: Option<usize>,
}

impl<'a, 'e, 'problem, T: Scalar> ReducedLagrangian<'a, 'e, 'problem, T> {
    pub fn new(
        evaluator: &'a mut PointEvaluator<'e, 'problem, T>,
        active_set: &'a ActiveSet,
        origin: &'a [T],
    ) -> Self {
        Self { evaluator, active_set, origin, blocking_index: None }
    }

    /// Returns the value at `reduced_point`, or NaN outside the bounds. Writes `gradient` unless it is empty.
    pub fn evaluate(&mut self, reduced_point: &[T], gradient: &mut [T]) -> Result<T, Error> {
        let basis = &self.active_set.basis;
        let independent = || basis.independent_indices.iter().copied().zip(reduced_point);
        let reduced_step = independent().map(|(j, entry)| entry.as_f64() - self.origin[j].as_f64());
        let step = basis.multiply(&Vec::from_iter(reduced_step));
        let mut point = add_step(self.origin, 1.0, &step);
        independent().for_each(|(j, &entry)| point[j] = entry);
        if let Some(index) = self.find_violated_bound(&point) {
            if !self.evaluator.region.is_free(index, self.origin[index].as_f64()) {
                self.blocking_index = Some(index);
            }
            return Ok(T::nan());
        }
        let order = if gradient.is_empty() { Order::Values } else { Order::Derivatives };
        let mut outputs = self.compute_outputs(&point, order)?;
        self.correct_rounding(&point, &step, order, &mut outputs)?;
        narrow(&outputs[1..], gradient);
        Ok(T::from_f64(outputs[0]))
    }

    /// Returns the value at a full `point`, followed by the reduced gradient if `order` asks for it.
    fn compute_outputs(&mut self, point: &[T], order: Order) -> Result<Vec<f64>, Error> {
        let evaluation = self.evaluator.evaluate(point, order)?;
        let mut outputs = vec![self.active_set.compute_lagrangian(&evaluation)];
        if order == Order::Derivatives {
            outputs.extend(self.active_set.compute_reduced_gradient(&evaluation));
        }
        Ok(outputs)
    }

    /// Extrapolates `outputs` from the rounded `point` to the exact origin + `step`.
    ///
    /// Probes are sized for the independent variables, so a basic variable with a large offset, such as
    /// a timestamp, can lose much of its step to rounding. For the lost part e and a large k, the
    /// correction is (F(point + k·e) − F(point − k·e))/2k.
    fn correct_rounding(
        &mut self,
        point: &[T],
        step: &[f64],
        order: Order,
        outputs: &mut [f64],
    ) -> Result<(), Error> {
        let compute_lost_step = |j: usize| {
            let lost = step[j] - (point[j].as_f64() - self.origin[j].as_f64());
            if lost.abs() > T::CBRT_EPSILON * step[j].abs() { lost } else { 0.0 }
        };
        let lost_step = Vec::from_iter((0..point.len()).map(compute_lost_step));
        let roundings =
            lost_step.iter().zip(point).map(|(e, x)| (e / x.as_f64()).abs() / T::EPSILON);
        let factor = CORRECTION_ROUNDINGS / roundings.fold(0.0, f64::max);
        if !factor.is_normal() {
            return Ok(());
        }
        let sides = [factor, -factor].map(|factor| add_step(point, factor, &lost_step));
        if sides.iter().all(|side| self.find_violated_bound(side).is_none()) {
            let mut difference = self.compute_outputs(&sides[0], order)?;
            add_multiple(&mut difference, -1.0, &self.compute_outputs(&sides[1], order)?);
            add_multiple(outputs, 0.5 / factor, &difference);
        }
        Ok(())
    }

    fn find_violated_bound(&self, point: &[T]) -> Option<usize> {
        (0..point.len()).find(|&j| {
            let (lower, upper) = self.evaluator.region.bounds(j);
            !(lower..=upper).contains(&point[j].as_f64())
        })
    }
}

/// Returns `point` + `factor`·`step`, rounded to `T`.
fn add_step<T: Scalar>(point: &[T], factor: f64, step: &[f64]) -> Vec<T> {
    point.iter().zip(step).map(|(x, entry)| T::from_f64(x.as_f64() + factor * entry)).collect()
}
