//! The constraints that hold a minimum in place, and their multipliers.

use super::evaluation::{Evaluation, Order, PROBE_FRACTION, PointEvaluator};
use super::point::not_finite;
use crate::base::prelude::*;
use crate::base::{require, widened};
use crate::linalg::add_multiple;
use crate::problem::{ConstraintStructure, clamp};
use crate::termination::kkt::{Basis, NullSpace};

/// An inequality is binding if dropping it would move the estimate by about this many standard errors or more.
const MIN_DISPLACEMENT: f64 = 1e-3;

/// The multiple of the value's rounding from which a change of the value is resolved.
const MIN_ROUNDINGS: f64 = 64.0;

/// A constraint that is at one of its limits.
#[derive(Clone, Copy)]
struct Candidate {
    index: usize,
    /// 1 at a lower limit, −1 at an upper limit, and 0 for an equality.
    feasible_sign: f64,
    /// The distance to the limit, relative to the constraint's change over the variables' scales.
    relative_distance: f64,
}

/// The equalities and the binding inequalities, without those that depend on the others.
pub(super) struct ActiveSet {
    pub basis: Basis,
    terms: Vec<LagrangianTerm>,
}

struct LagrangianTerm {
    index: usize,
    multiplier: f64,
    /// The constraint's value at the minimum.
    reference_value: f64,
}

impl ActiveSet {
    /// Identifies the active set at the minimum `x`.
    pub fn new<T: Scalar>(
        evaluator: &mut PointEvaluator<'_, '_, T>,
        x: &[T],
        limits: &ConstraintStructure,
    ) -> Result<Self, Error> {
        let mut centre = evaluator.evaluate(x, Order::Derivatives)?;
        let scales = widened(&evaluator.scales);
        let mut pivot_weights = scales.clone();
        for (j, entry) in x.iter().enumerate() {
            let (lower, upper) = evaluator.region.bounds(j);
            if lower == upper {
                centre.constraints.jacobian.chunks_mut(x.len()).for_each(|row| row[j] = 0.0);
            }
            // A basic variable must move both ways, and its bound must have no multiplier.
            let distance_to_bound = (entry.as_f64() - lower).min(upper - entry.as_f64());
            pivot_weights[j] = scales[j].min(distance_to_bound).max(T::EPSILON * scales[j]);
        }
        let mut candidates = find_candidates::<T>(&centre, limits, &scales)?;
        let accuracy = if limits.uses_differences { T::CBRT_EPSILON.powi(2) } else { T::EPSILON };

        'identification: loop {
            let mut null_space = NullSpace::new(&scales, &pivot_weights, accuracy);
            let mut active = candidates.clone();
            active.retain(|candidate| null_space.add_row(centre.get_jacobian_row(candidate.index)));
            let multipliers = null_space.compute_multipliers(&centre.gradient);
            if !multipliers.iter().all(|multiplier| multiplier.is_finite()) {
                return Err(not_finite());
            }
            let inequalities =
                active.iter().enumerate().filter(|(_, row)| row.feasible_sign != 0.0);
            for (row_index, candidate) in inequalities.rev() {
                let mut direction = null_space.compute_normal_step(row_index);
                direction.iter_mut().for_each(|entry| *entry *= candidate.feasible_sign);
                let derivative = candidate.feasible_sign * multipliers[row_index];
                if !rises_linearly(evaluator, x, centre.value, &direction, derivative)? {
                    candidates.retain(|other| other.index != candidate.index);
                    continue 'identification;
                }
            }
            let to_term = |(&Candidate { index, .. }, multiplier)| LagrangianTerm {
                index,
                multiplier,
                reference_value: centre.constraints.values[index],
            };
            let terms = active.iter().zip(multipliers).map(to_term).collect();
            return Ok(Self { basis: null_space.to_basis(), terms });
        }
    }

    /// Returns the Lagrangian f − Σλᵢ(cᵢ − cᵢ*), where cᵢ* is the value at the minimum.
    pub fn compute_lagrangian(&self, evaluation: &Evaluation) -> f64 {
        let compute_term = |term: &LagrangianTerm| {
            term.multiplier * (evaluation.constraints.values[term.index] - term.reference_value)
        };
        evaluation.value - self.terms.iter().map(compute_term).sum::<f64>()
    }

    /// Returns Zᵀ(∇f − Aᵀλ), the Lagrangian's gradient in the independent variables.
    pub fn compute_reduced_gradient(&self, evaluation: &Evaluation) -> Vec<f64> {
        let mut gradient = evaluation.gradient.clone();
        for term in &self.terms {
            add_multiple(&mut gradient, -term.multiplier, evaluation.get_jacobian_row(term.index));
        }
        self.basis.multiply_transposed(&gradient)
    }
}

impl Evaluation {
    fn get_jacobian_row(&self, index: usize) -> &[f64] {
        let variable_count = self.gradient.len();
        &self.constraints.jacobian[index * variable_count..][..variable_count]
    }
}

/// Returns the equalities, and then the inequalities that are near a limit, nearest first.
fn find_candidates<T: Scalar>(
    centre: &Evaluation,
    limits: &ConstraintStructure,
    scales: &[f64],
) -> Result<Vec<Candidate>, Error> {
    let tolerance = T::EPSILON.powf(0.25);
    let mut candidates = Vec::new();
    for (index, &value) in centre.constraints.values.iter().enumerate() {
        let (lower, upper) = (limits.lower[index], limits.upper[index]);
        let gradient = centre.get_jacobian_row(index);
        let variation: f64 = gradient.iter().zip(scales).map(|(a, scale)| a.abs() * scale).sum();
        if !(value + variation).is_finite() {
            return Err(not_finite());
        }
        let violation = (lower - value).max(value - upper);
        require!(
            violation <= tolerance * variation.max(T::EPSILON.sqrt() * value.abs()),
            "constraint {index} is {value:?} at the point, outside its limits {lower:?} and {upper:?}; pass the constrained minimum"
        );
        let relative_distance = violation.abs() / variation;
        let feasible_sign = match lower == upper {
            true => 0.0,
            false if value - lower <= upper - value => 1.0,
            false => -1.0,
        };
        if lower == upper || relative_distance <= tolerance {
            candidates.push(Candidate { index, feasible_sign, relative_distance });
        }
    }
    let priority =
        |row: &Candidate| if row.feasible_sign == 0.0 { -1.0 } else { row.relative_distance };
    candidates.sort_by(|a, b| priority(a).total_cmp(&priority(b)));
    Ok(candidates)
}

/// Whether the objective rises from `value` along `direction` at the rate `derivative`, which shows
/// that a multiplier is more than the error of the point.
///
/// For a curvature κ, the step δ/`derivative` raises the value by δ·(1 + δ/2z²), where z = `derivative`/√κ
/// is the distance to the unconstrained minimum in standard errors. That is below 2δ if z² > δ/2.
fn rises_linearly<T: Scalar>(
    evaluator: &mut PointEvaluator<'_, '_, T>,
    x: &[T],
    value: f64,
    direction: &[f64],
    derivative: f64,
) -> Result<bool, Error> {
    let min_change = MIN_ROUNDINGS * T::EPSILON * value.abs();
    let target_change =
        (2.0 * MIN_DISPLACEMENT.powi(2) * evaluator.likelihood_unit).max(min_change);
    let relative_entries =
        direction.iter().zip(&evaluator.scales).map(|(a, b)| a.abs() / b.as_f64());
    let max_step = PROBE_FRACTION / relative_entries.fold(0.0, f64::max);
    // A shorter step would be lost in the rounding of the point.
    let min_step = MIN_ROUNDINGS * T::EPSILON * max_step / PROBE_FRACTION;
    let step = (target_change / derivative).max(min_step).min(max_step);
    let predicted_change = step * derivative;
    if derivative <= 0.0 || predicted_change <= min_change / MIN_ROUNDINGS {
        return Ok(false);
    }
    let move_entry = |(j, entry): (usize, &T)| {
        T::from_f64(clamp(entry.as_f64() + step * direction[j], evaluator.region.bounds(j)))
    };
    let point = Vec::from_iter(x.iter().enumerate().map(move_entry));
    let change = evaluator.evaluate(&point, Order::Values)?.value - value;
    Ok(change <= 2.0 * predicted_change || change.is_nan())
}
