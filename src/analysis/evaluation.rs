//! Evaluates an objective and its constraints at one point, outside a run.

use super::point::not_finite;
use crate::base::prelude::*;
use crate::base::{copied, widened};
use crate::evaluator::{
    ConstraintValues, DerivativeOrder, DifferenceSteps, Evaluator, EvaluatorState, Interrupt,
    Point, ProblemFunctions, RunOptions,
};
use crate::problem::{Region, clamp};
use alloc::sync::Arc;

/// A probe of a variable's scale is this fraction of the scale.
pub(super) const PROBE_FRACTION: f64 = 1e-2;

/// The ratio between successive candidates for a variable's scale.
const SCALE_GROWTH: f64 = 8.0;

/// What [`PointEvaluator::evaluate`] computes.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Order {
    Values,
    Derivatives,
}

/// The objective and its constraints at one point. The derivatives are set only for [`Order::Derivatives`].
pub(super) struct Evaluation {
    pub value: f64,
    pub gradient: Vec<f64>,
    pub constraints: ConstraintValues,
}

pub(super) struct PointEvaluator<'a, 'problem, T> {
    pub functions: &'a mut ProblemFunctions<'problem, T>,
    pub region: &'a Arc<Region>,
    /// The scale of each variable, which sizes finite-difference steps.
    pub scales: Vec<T>,
    /// The change of the objective that corresponds to a change of 1 in the log-likelihood.
    pub likelihood_unit: f64,
}

impl<'a, 'problem, T: Scalar> PointEvaluator<'a, 'problem, T> {
    /// An evaluator for points near `x`, with the scales measured there.
    pub fn new(
        functions: &'a mut ProblemFunctions<'problem, T>,
        region: &'a Arc<Region>,
        x: &[T],
    ) -> Result<Self, Error> {
        let structure = functions.structure.clone();
        let mut evaluator = Self {
            functions,
            region,
            scales: x.to_vec(),
            likelihood_unit: (structure.row_count as f64).recip(),
        };
        let value = evaluator.evaluate(x, Order::Values)?.value;
        if !value.is_finite() {
            return Err(not_finite());
        }
        if structure.residuals.is_some() {
            // The negative log-likelihood is Σr²/(2σ²), and σ² is about the mean of r².
            evaluator.likelihood_unit = 2.0 * value
                / evaluator.functions.objective.residuals.outputs.residuals.len() as f64;
        }
        for index in 0..x.len() {
            evaluator.scales[index] = T::from_f64(evaluator.measure_scale(x, value, index)?);
        }
        Ok(evaluator)
    }

    /// Returns |x[index]|, or the larger distance up to 1 over which the likelihood changes noticeably.
    /// An estimate that is zero but for rounding then has the same scale as an exact zero.
    fn measure_scale(&mut self, x: &[T], value: f64, index: usize) -> Result<f64, Error> {
        let entry = x[index].as_f64();
        let (lower, upper) = self.region.bounds(index);
        let sign = if upper - entry >= entry - lower { 1.0 } else { -1.0 };
        let min_change =
            (PROBE_FRACTION.powi(2) * self.likelihood_unit).max(T::EPSILON.sqrt() * value.abs());
        let mut point = x.to_vec();
        let mut scale = if entry == 0.0 { T::EPSILON.powi(2) } else { entry.abs() };
        while scale < 1.0 && lower < upper {
            let probe = entry + sign * PROBE_FRACTION * scale;
            point[index] = T::from_f64(clamp(probe, (lower, upper)));
            let change = (self.evaluate(&point, Order::Values)?.value - value).abs();
            if change > min_change || change.is_nan() {
                return Ok(scale);
            }
            scale *= SCALE_GROWTH;
        }
        Ok(entry.abs().max(1.0))
    }

    pub fn evaluate(&mut self, x: &[T], order: Order) -> Result<Evaluation, Error> {
        let order =
            if order == Order::Values { DerivativeOrder::Value } else { DerivativeOrder::GRADIENT };
        let point = evaluate_once(self.functions, x, &self.scales, self.region, order, None)?;
        Ok(Evaluation {
            value: point.value.as_f64(),
            gradient: widened(&point.gradient),
            constraints: point.constraints,
        })
    }
}

/// Evaluates `functions` at `x`. Finite differences are sized by `scales`, and start from any `difference_steps`.
pub(super) fn evaluate_once<T: Scalar>(
    functions: &mut ProblemFunctions<'_, T>,
    x: &[T],
    scales: &[T],
    region: &Arc<Region>,
    order: DerivativeOrder,
    difference_steps: Option<DifferenceSteps>,
) -> Result<Point<T>, Error> {
    let options = RunOptions::without_limits(functions.structure.clone(), region.clone());
    let mut state = EvaluatorState::new(&options, scales)?;
    if let Some(difference_steps) = difference_steps {
        state.difference_steps = difference_steps;
    }
    let mut point = Point::new(copied(x)?, options.structure.constraints.len())?;
    let mut evaluator = Evaluator::new(&options, &mut state, Some(functions));
    evaluator.evaluate_point(&mut point, order).map_err(Interrupt::into_error)?;
    Ok(point)
}
