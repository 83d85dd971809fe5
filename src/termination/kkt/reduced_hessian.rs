//! ZᵀHZ, the Lagrangian's Hessian on the null space of the working set, from differences of its gradient.

use super::prober::{Prober, TestPoint, compute_absolute_dot};
use super::working_set::{MAX_NULL_SPACE_DIMENSION, WorkingSet};
use crate::base::prelude::*;
use crate::evaluator::{DerivativeOrder, Interrupt};
use crate::linalg::{Cholesky, LinearSolver, add_multiple, dot};

/// A probe resolves a curvature if the derivative changes by this multiple of its error.
const MIN_SIGNAL_TO_NOISE: f64 = 64.0;

/// A probe that does not is repeated at this many times the length, up to `MAX_PROBE_COUNT` probes in all.
const PROBE_GROWTH: f64 = 32.0;
const MAX_PROBE_COUNT: usize = 6;

/// The relative error above which the function is not quadratic over the probes, as at an inflection or a kink.
const MAX_MODEL_ERROR: f64 = 0.125;

/// A Cholesky pivot is clearly positive above this multiple of the relative error of the matrix.
const PIVOT_MARGIN: f64 = 4.0;

/// The Newton step on the null space.
pub(super) struct TangentStep {
    pub step: Vec<f64>,
    pub predicted_reduction: f64,
}

/// Measures the reduced Hessian and returns its Newton step. `None` unless it is clearly positive definite.
pub(super) fn compute_tangent_step<T: Scalar>(
    prober: &mut Prober<'_, '_, '_, T>,
    working_set: &WorkingSet,
) -> Result<Option<TangentStep>, Interrupt> {
    let multipliers = &working_set.multipliers;
    let gradient = prober.point.sample.compute_lagrangian_gradient(multipliers);
    let gradient_errors = estimate_gradient_errors(&prober.point, multipliers);
    let mut differences = GradientDifferences { prober, multipliers, gradient: &gradient };

    // The probe steps sᵢ are the basis, so that entry (i, j) of the matrix is sᵢᵀ·(the change over sⱼ).
    let mut steps = Vec::new();
    let mut changes = Vec::new();
    for tangent in &working_set.tangents {
        let Some((step, change)) = differences.probe_tangent(tangent, &gradient_errors)? else {
            return Ok(None);
        };
        steps.push(step);
        changes.push(change);
    }
    let Some(model_error) = differences.measure_model_error(&steps, &changes)? else {
        return Ok(None);
    };
    let min_pivot_fraction =
        (PIVOT_MARGIN * model_error).max(differences.prober.point.gradient_accuracy.sqrt());
    Ok(solve_newton_system(&steps, &changes, &gradient, min_pivot_fraction))
}

/// The diagonal of the Lagrangian's Hessian. An entry is `None` unless it is clearly positive, and all are if there
/// are too many to probe.
pub(crate) fn measure_hessian_diagonal<T: Scalar>(
    prober: &mut Prober<'_, '_, '_, T>,
    multipliers: &[f64],
) -> Result<Vec<Option<f64>>, Interrupt> {
    let gradient = prober.point.sample.compute_lagrangian_gradient(multipliers);
    if gradient.len() > MAX_NULL_SPACE_DIMENSION {
        return Ok(vec![None; gradient.len()]);
    }
    let gradient_errors = estimate_gradient_errors(&prober.point, multipliers);
    let mut differences = GradientDifferences { prober, multipliers, gradient: &gradient };
    let measure_entry = |j: usize| {
        let mut axis = vec![0.0; gradient.len()];
        axis[j] = 1.0;
        let pair = differences.probe_tangent(&axis, &gradient_errors)?;
        Ok(pair.map(|(step, change)| change[j] / step[j]).filter(|entry| entry.is_normal()))
    };
    (0..gradient.len()).map(measure_entry).collect()
}

/// The error of each entry of the Lagrangian's gradient.
fn estimate_gradient_errors(point: &TestPoint<'_>, multipliers: &[f64]) -> Vec<f64> {
    let sample = &point.sample;
    let uses_differences = point.gradient_accuracy > point.epsilon;
    let noise = if uses_differences { point.estimate_noise(multipliers) } else { 0.0 };
    let estimate_entry = |j: usize| {
        let terms = multipliers.iter().enumerate();
        let terms = terms.map(|(i, m)| (m * sample.constraints.get_gradient(i)[j]).abs());
        let difference_step = (point.epsilon.cbrt() * point.scales[j]).max(f64::MIN_POSITIVE);
        point.epsilon * (sample.gradient[j].abs() + terms.sum::<f64>()) + noise / difference_step
    };
    (0..sample.x.len()).map(estimate_entry).collect()
}

/// A probe step, and the change of the Lagrangian's gradient over it.
type SecantPair = (Vec<f64>, Vec<f64>);

struct GradientDifferences<'p, 'a, 'run, 'problem, T: Scalar> {
    prober: &'p mut Prober<'a, 'run, 'problem, T>,
    multipliers: &'p [f64],
    /// The Lagrangian's gradient at the point under test.
    gradient: &'p [f64],
}

impl<T: Scalar> GradientDifferences<'_, '_, '_, '_, T> {
    fn measure_change(&mut self, step: &[f64]) -> Result<Option<Vec<f64>>, Interrupt> {
        let sample = self.prober.evaluate(step, 1.0, DerivativeOrder::GRADIENT)?;
        Ok(sample.map(|sample| {
            let mut change = sample.compute_lagrangian_gradient(self.multipliers);
            add_multiple(&mut change, -1.0, self.gradient);
            change
        }))
    }

    /// Lengthens a probe along `tangent` until it resolves the curvature. `None` unless that is positive.
    fn probe_tangent(
        &mut self,
        tangent: &[f64],
        gradient_errors: &[f64],
    ) -> Result<Option<SecantPair>, Interrupt> {
        let point = &self.prober.point;
        let mut length = point.gradient_accuracy.cbrt() / point.compute_scaled_length(tangent);
        let forward_limit = point.compute_max_step_length(tangent);
        let backward_limit = point.compute_max_step_length(&multiply(-1.0, tangent));
        let (sign, max_length) = match forward_limit >= backward_limit {
            true => (1.0, forward_limit),
            false => (-1.0, backward_limit),
        };
        // The curvature can change over the distance to a bound, as that of x·ln x does.
        let distance_to_bound = forward_limit.min(backward_limit);
        if distance_to_bound > 0.0 {
            length = length.min(distance_to_bound / PROBE_GROWTH);
        }
        for _ in 0..MAX_PROBE_COUNT {
            let step = multiply(sign * length.min(max_length), tangent);
            let Some(change) = self.measure_change(&step)? else { break };
            let curvature = dot(&step, &change);
            if curvature.abs() > MIN_SIGNAL_TO_NOISE * compute_absolute_dot(&step, gradient_errors)
            {
                return Ok((curvature > 0.0).then_some((step, change)));
            }
            if length >= max_length {
                break;
            }
            length *= PROBE_GROWTH;
        }
        Ok(None)
    }

    /// Predicts the change over ∓½Σsᵢ, on the far side if the bounds allow, and returns the largest error relative to
    /// the diagonal of the matrix. `None` above `MAX_MODEL_ERROR`.
    fn measure_model_error(
        &mut self,
        steps: &[Vec<f64>],
        changes: &[Vec<f64>],
    ) -> Result<Option<f64>, Interrupt> {
        if steps.is_empty() {
            return Ok(Some(0.0));
        }
        let sum_with = |factor: f64, vectors: &[Vec<f64>]| {
            let mut sum = vec![0.0; vectors[0].len()];
            vectors.iter().for_each(|vector| add_multiple(&mut sum, factor, vector));
            sum
        };
        let is_within_bounds = |factor: &f64| {
            self.prober.point.compute_max_step_length(&sum_with(*factor, steps)) >= 1.0
        };
        let Some(factor) = [-0.5, 0.5].into_iter().find(is_within_bounds) else { return Ok(None) };
        let Some(mut residual) = self.measure_change(&sum_with(factor, steps))? else {
            return Ok(None);
        };
        add_multiple(&mut residual, -1.0, &sum_with(factor, changes));
        let errors = steps.iter().zip(changes);
        let errors = errors.map(|(step, change)| dot(step, &residual).abs() / dot(step, change));
        Ok(Some(errors.fold(0.0, f64::max)).filter(|&error| error <= MAX_MODEL_ERROR))
    }
}

fn multiply(factor: f64, vector: &[f64]) -> Vec<f64> {
    vector.iter().map(|entry| factor * entry).collect()
}

/// Minimises the quadratic model over the span of `steps`. `None` if a pivot is not above `min_pivot_fraction` of
/// its diagonal entry.
fn solve_newton_system(
    steps: &[Vec<f64>],
    changes: &[Vec<f64>],
    gradient: &[f64],
    min_pivot_fraction: f64,
) -> Option<TangentStep> {
    let mut cholesky = Cholesky::default();
    for j in 0..steps.len() {
        let get_entry =
            |i: usize| dot(&steps[i], &changes[j]).midpoint(dot(&steps[j], &changes[i]));
        cholesky.push((0..=j).map(get_entry), min_pivot_fraction);
        if cholesky.is_dependent(j) {
            return None;
        }
    }
    let mut coefficients = Vec::from_iter(steps.iter().map(|step| -dot(step, gradient)));
    cholesky.solve(&mut coefficients);
    let mut step = vec![0.0; gradient.len()];
    for (&coefficient, probe_step) in coefficients.iter().zip(steps) {
        add_multiple(&mut step, coefficient, probe_step);
    }
    let predicted_reduction = -0.5 * dot(gradient, &step);
    predicted_reduction.is_finite().then_some(TangentStep { step, predicted_reduction })
}

#[test]
fn solve_newton_system_inverts_a_definite_matrix_and_refuses_a_saddle() {
    let steps = [vec![0.5, 0.0], vec![0.0, -4.0]];
    // H = [[2, 1], [1, 2]], so that H·(−1, −2) = −(4, 5).
    let changes = [vec![1.0, 0.5], vec![-4.0, -8.0]];
    let newton = solve_newton_system(&steps, &changes, &[4.0, 5.0], 1e-8).unwrap();
    assert!((newton.step[0] + 1.0).abs() < 1e-14 && (newton.step[1] + 2.0).abs() < 1e-14);
    assert!((newton.predicted_reduction - 7.0).abs() < 1e-13);
    // H = [[2, 3], [3, 2]].
    let changes = [vec![1.0, 1.5], vec![-12.0, -8.0]];
    assert!(solve_newton_system(&steps, &changes, &[4.0, 5.0], 1e-8).is_none());
}
