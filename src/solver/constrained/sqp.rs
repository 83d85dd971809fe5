//! Sequential quadratic programming, with damped BFGS updates and an L1 merit function (Powell, 1978; Nocedal and
//! Wright, *Numerical Optimization*, algorithm 18.3).

use super::status::IterationStatus;
use crate::base::prelude::*;
use crate::base::{filled, stored, widened};
use crate::evaluator::{DerivativeOrder, Evaluator, Interrupt, Point};
use crate::linalg::{distance, dot, infinity_norm};
use crate::problem::{Region, clamp};
use crate::solver::iterates::Iterates;
use crate::solver::lagrangian::{Lagrangian, VariableScales};
use crate::solver::test_schedule::estimate_iteration_count;
use crate::step::{
    BacktrackOutcome, Bfgs, ElasticQp, HessianFactor, QpSolution, SUFFICIENT_DECREASE,
    TrialVerdict, backtrack,
};

/// The elastic variables relax each constraint by this fraction of the change that a step could make in it.
const ELASTICITY: f64 = 1e-7;

/// The shortest trial of a line search, relative to its first.
const MIN_STEP_LENGTH: f64 = 1e-8;

/// The longest step, in scales. A linearisation is not valid beyond it.
const MAX_SCALED_STEP: f64 = 10.0;

/// Powell's damping: the fraction of the model's curvature along a step that an update keeps at least.
const DAMPING: f64 = 0.2;

/// The steps in a row that may predict a reduction below the noise.
const MAX_NEGLIGIBLE_STEPS: u64 = 4;

pub(super) struct Sqp {
    /// The approximation of the Lagrangian's Hessian.
    hessian: Bfgs,
    /// Whether it has had no update since its reset.
    is_hessian_reset: bool,
    step: Box<[f64]>,
    step_length: f64,
    /// Whether this iteration has tried its second-order correction.
    has_tried_correction: bool,
    /// The merit function's weight on each violation.
    merit_weights: Box<[f64]>,
    /// The reduction of the merit function that the whole step predicts.
    predicted_reduction: f64,
    negligible_step_count: u64,
}

stored!(Sqp {
    "bfgs": hessian,
    "step": step,
    "length": step_length,
    "is_corrected": has_tried_correction,
    "weights": merit_weights,
    "predicted": predicted_reduction,
    "slight": negligible_step_count,
    "is_reset": is_hessian_reset,
});

impl Sqp {
    pub fn new(variable_count: usize, constraint_count: usize) -> Result<Self, Error> {
        Ok(Self {
            hessian: Bfgs::new(variable_count),
            is_hessian_reset: false,
            step: filled(0.0, variable_count)?.into(),
            step_length: 0.0,
            has_tried_correction: false,
            merit_weights: filled(0.0, constraint_count)?.into(),
            predicted_reduction: 0.0,
            negligible_step_count: 0,
        })
    }

    /// Resets the Hessian to a diagonal under which the objective alone would move x by about one scale.
    pub fn reset(&mut self, objective_unit: f64, scales: &VariableScales) {
        self.reset_to_diagonal(&[], objective_unit, scales);
    }

    /// The same, but with each entry that is in `measured_diagonal`.
    pub fn reset_to_diagonal(
        &mut self,
        measured_diagonal: &[Option<f64>],
        objective_unit: f64,
        scales: &VariableScales,
    ) {
        let min_scale = f64::MIN_POSITIVE.cbrt();
        self.hessian =
            Bfgs::from_inverse_diagonal(scales.0.len(), |j| match measured_diagonal.get(j) {
                Some(Some(curvature)) => curvature.recip(),
                _ => scales.0[j].max(min_scale).powi(2) / objective_unit,
            });
        self.hessian.needs_initial_scaling = false;
        self.is_hessian_reset = true;
        self.merit_weights.fill(0.0);
        self.negligible_step_count = 0;
    }

    /// The modelled curvature over one scale in every variable.
    pub fn compute_scaled_curvature(&self, scales: &VariableScales) -> f64 {
        HessianFactor::Triangular(&self.hessian.factor).compute_curvature(&scales.0)
    }

    /// One iteration: the quadratic subproblem, a line search on the merit function, and the Hessian's update.
    /// `step_threshold` is the relative step that counts as converging.
    pub fn iterate<T: Scalar>(
        &mut self,
        lagrangian: &mut Lagrangian,
        iterates: &mut Iterates<T>,
        evaluator: &mut Evaluator<'_, '_, T>,
        step_threshold: f64,
    ) -> Result<IterationStatus, Interrupt> {
        let region = &*evaluator.options.region;
        let scales = VariableScales::new(&iterates.current.x, &iterates.start.x, region);
        let value_noise = evaluator.difference_steps().estimate_noise(iterates.current.value);
        if !iterates.is_trial_pending() {
            if let Err(status) = self.compute_step(lagrangian, iterates, region, &scales) {
                return Ok(status);
            }
            let noise = value_noise + lagrangian.estimate_rounding_error(&iterates.current);
            if let Some(status) = self.test_step(iterates, step_threshold, noise) {
                return Ok(status);
            }
            self.step_length = self.compute_max_step_length(&scales);
            self.has_tried_correction = false;
        }
        let noise = value_noise + lagrangian.estimate_rounding_error(&iterates.current);
        Ok(match self.search_line(lagrangian, iterates, evaluator, &scales, noise)? {
            BacktrackOutcome::Accepted => {
                self.update_hessian(lagrangian, iterates);
                IterationStatus::Accepted(self.step_length)
            }
            BacktrackOutcome::TooShort if self.step_length * self.predicted_reduction > noise => {
                self.get_failure_status()
            }
            BacktrackOutcome::TooShort | BacktrackOutcome::Aborted => IterationStatus::Stalled,
        })
    }

    /// The fraction of the step that is within `MAX_SCALED_STEP`.
    fn compute_max_step_length(&self, scales: &VariableScales) -> f64 {
        let pairs = self.step.iter().zip(&scales.0);
        let scaled_step = pairs.map(|(step, scale)| step / scale.max(f64::MIN_POSITIVE));
        (MAX_SCALED_STEP / infinity_norm(&Vec::from_iter(scaled_step))).min(1.0)
    }

    /// Sets the step, the multipliers, the merit function's weights and its predicted reduction.
    fn compute_step<T: Scalar>(
        &mut self,
        lagrangian: &mut Lagrangian,
        iterates: &Iterates<T>,
        region: &Region,
        scales: &VariableScales,
    ) -> Result<(), IterationStatus> {
        let current = &iterates.current;
        let constraints = &current.constraints;
        if iterates.epoch_count >= 4 * estimate_iteration_count(self.step.len()) {
            return Err(self.get_failure_status());
        }
        let QpSolution { step, multipliers } = self
            .solve_subproblem(lagrangian, current, &constraints.values, region, scales)
            .ok_or(self.get_failure_status())?;
        let linearise = |i: usize| constraints.values[i] + dot(constraints.get_gradient(i), &step);
        // The multipliers of an inconsistent linearisation would corrupt every later step.
        let is_inconsistent = |i: usize| {
            lagrangian.compute_violation(i, linearise(i)).abs()
                > ELASTICITY.sqrt() * lagrangian.compute_unit(i, constraints, scales)
                    + ELASTICITY * lagrangian.compute_violation(i, constraints.values[i]).abs()
        };
        if (0..constraints.len()).any(is_inconsistent) {
            return Err(IterationStatus::Failed);
        }
        // Powell's rule: each weight exceeds its multiplier, and falls towards it by halves.
        for (weight, multiplier) in self.merit_weights.iter_mut().zip(&multipliers) {
            let min_weight = 1.5 * multiplier.abs();
            *weight = min_weight.max(weight.midpoint(min_weight));
        }
        self.predicted_reduction = self.compute_penalty(lagrangian, |i| constraints.values[i])
            - self.compute_penalty(lagrangian, linearise)
            - dot(&widened(&current.gradient), &step);
        self.step.copy_from_slice(&step);
        lagrangian.multipliers.copy_from_slice(&multipliers);
        Ok(())
    }

    /// Minimises the quadratic model at `point`, subject to the linearised constraints with these `values`.
    fn solve_subproblem<T: Scalar>(
        &self,
        lagrangian: &Lagrangian,
        point: &Point<T>,
        values: &[f64],
        region: &Region,
        scales: &VariableScales,
    ) -> Option<QpSolution> {
        let objective_unit =
            self.compute_scaled_curvature(scales).max(scales.compute_unit(&point.gradient));
        let elasticities = (0..values.len()).map(|i| {
            ELASTICITY * lagrangian.compute_unit(i, &point.constraints, scales)
                / objective_unit.sqrt()
        });
        let constraint_limits = values
            .iter()
            .enumerate()
            .map(|(i, value)| (lagrangian.lower[i] - value, lagrangian.upper[i] - value));
        let variable_limits = point.x.iter().enumerate().map(|(j, x)| {
            let (lower, upper) = region.bounds(j);
            (lower - x.as_f64(), upper - x.as_f64())
        });
        let programme = ElasticQp {
            hessian_factor: &self.hessian.factor,
            gradient: &widened(&point.gradient),
            jacobian: &point.constraints.jacobian,
            elasticities: &Vec::from_iter(elasticities),
            limits: &Vec::from_iter(constraint_limits.chain(variable_limits)),
        };
        programme.solve()
    }

    /// Returns a status if the step is too small for a line search.
    fn test_step<T: Scalar>(
        &mut self,
        iterates: &Iterates<T>,
        step_threshold: f64,
        noise: f64,
    ) -> Option<IterationStatus> {
        let is_negligible = self.predicted_reduction <= 4.0 * noise;
        self.negligible_step_count = if is_negligible { self.negligible_step_count + 1 } else { 0 };
        let is_short =
            |j: usize| self.step[j].abs() <= step_threshold * iterates.get_variable_size(j);
        if (0..self.step.len()).all(is_short) {
            return Some(IterationStatus::Converging);
        }
        if self.negligible_step_count > MAX_NEGLIGIBLE_STEPS {
            self.negligible_step_count = 0;
            return Some(IterationStatus::Stalled);
        }
        None
    }

    /// Backtracks until the merit function meets the Armijo condition. A whole step that fails it because the
    /// constraints are curved first gets a second-order correction.
    fn search_line<T: Scalar>(
        &mut self,
        lagrangian: &Lagrangian,
        iterates: &mut Iterates<T>,
        evaluator: &mut Evaluator<'_, '_, T>,
        scales: &VariableScales,
        noise: f64,
    ) -> Result<BacktrackOutcome, Interrupt> {
        let region = &*evaluator.options.region;
        let min_step_length = (MIN_STEP_LENGTH * self.compute_max_step_length(scales))
            .max(noise / self.predicted_reduction.max(0.0));
        let mut step_length = self.step_length;
        let outcome = backtrack(&mut step_length, min_step_length, |step_length| {
            if !iterates.is_trial_pending()
                && !move_trial(iterates, &self.step, step_length, region)
            {
                return Ok(TrialVerdict::Abort);
            }
            let predicted_reduction = step_length * self.predicted_reduction;
            loop {
                iterates.evaluate_trial(evaluator, DerivativeOrder::GRADIENT)?;
                let Iterates { current, trial, .. } = &*iterates;
                let penalty_change = self
                    .compute_penalty(lagrangian, |i| trial.constraints.values[i])
                    - self.compute_penalty(lagrangian, |i| current.constraints.values[i]);
                let value_change = (trial.value - current.value).as_f64() + penalty_change;
                let is_finite = trial.is_finite() && trial.constraints.is_finite();
                if is_finite
                    && value_change <= 16.0 * noise - SUFFICIENT_DECREASE * predicted_reduction
                {
                    return Ok(TrialVerdict::Accept);
                }
                let is_correctable = is_finite && step_length == 1.0 && penalty_change > 0.0;
                let correction =
                    is_correctable.then(|| self.correct_step(lagrangian, iterates, region, scales));
                let Some(corrected_step) = correction.flatten() else {
                    return Ok(TrialVerdict::Reject { value_change, predicted_reduction });
                };
                if !move_trial(iterates, &corrected_step, 1.0, region) {
                    return Ok(TrialVerdict::Abort);
                }
            }
        });
        self.step_length = step_length;
        outcome
    }

    /// The second-order correction: the step again, aimed at the constraints' values at its end. `None` if this
    /// iteration has tried it, or if it would change the step by more than its length.
    fn correct_step<T: Scalar>(
        &mut self,
        lagrangian: &Lagrangian,
        Iterates { current, trial, .. }: &Iterates<T>,
        region: &Region,
        scales: &VariableScales,
    ) -> Option<Vec<f64>> {
        if core::mem::replace(&mut self.has_tried_correction, true) {
            return None;
        }
        let values = (0..trial.constraints.len()).map(|i| {
            trial.constraints.values[i] - dot(current.constraints.get_gradient(i), &self.step)
        });
        let step = self
            .solve_subproblem(lagrangian, current, &Vec::from_iter(values), region, scales)?
            .step;
        (distance(&step, &self.step) < infinity_norm(&self.step)).then_some(step)
    }

    /// The merit function's penalty, where constraint i has the value `get_value(i)`.
    fn compute_penalty(&self, lagrangian: &Lagrangian, get_value: impl Fn(usize) -> f64) -> f64 {
        let weights = self.merit_weights.iter().enumerate();
        weights
            .map(|(i, weight)| weight * lagrangian.compute_violation(i, get_value(i)).abs())
            .sum()
    }

    fn get_failure_status(&self) -> IterationStatus {
        if self.is_hessian_reset { IterationStatus::Failed } else { IterationStatus::NeedsReset }
    }

    /// The damped BFGS update, which stays positive definite though the Lagrangian's Hessian need not be.
    fn update_hessian<T: Scalar>(&mut self, lagrangian: &Lagrangian, iterates: &Iterates<T>) {
        let to_lagrangian_point = |point: &Point<T>| {
            let mut gradient = widened(&point.gradient);
            lagrangian.convert_gradient(&point.constraints, &mut gradient);
            Point::from_gradient(widened(&point.x), gradient)
        };
        let from = to_lagrangian_point(&iterates.current);
        let mut to = to_lagrangian_point(&iterates.trial);
        let s = Vec::from_iter(to.x.iter().zip(&from.x).map(|(to, from)| to - from));
        let mut factor_times_s = s.clone();
        self.hessian.factor.multiply(&s, &mut factor_times_s);
        let modelled_curvature = dot(&factor_times_s, &factor_times_s);
        let measured_curvature = dot(&s, &to.gradient) - dot(&s, &from.gradient);
        if measured_curvature < DAMPING * modelled_curvature {
            // y ← θ·y + (1 − θ)·B·s.
            let theta =
                (1.0 - DAMPING) * modelled_curvature / (modelled_curvature - measured_curvature);
            let mut modelled_gradient = from.gradient.clone();
            HessianFactor::Triangular(&self.hessian.factor).add_product(
                &s,
                &mut modelled_gradient,
                |entry| entry,
            );
            for (entry, modelled) in to.gradient.iter_mut().zip(modelled_gradient) {
                *entry = modelled + theta * (*entry - modelled);
            }
        }
        self.hessian.update(&from, &to);
        self.is_hessian_reset = false;
    }
}

/// Sets the trial to x + `step_length`·`step`, exactly on any bound that it reaches. Returns whether it differs from x.
fn move_trial<T: Scalar>(
    iterates: &mut Iterates<T>,
    step: &[f64],
    step_length: f64,
    region: &Region,
) -> bool {
    let Iterates { current, trial, .. } = iterates;
    for (j, entry) in trial.x.iter_mut().enumerate() {
        let x = current.x[j].as_f64();
        let (lower, upper) = region.bounds(j);
        let change = step_length * step[j];
        let reached_bound = [lower, upper].into_iter().find(|bound| change == bound - x);
        *entry = T::from_f64(reached_bound.unwrap_or(clamp(x + change, (lower, upper))));
    }
    trial.x != current.x
}
