//! The Levenberg–Marquardt iteration.

use super::local_model::LocalModel;
use super::scaling::{EXPAND_RATIO, TrustRegionScaling};
use crate::base::prelude::*;
use crate::base::{NamedArrays, Stored, check_memory, filled, stored, stored_as_text};
use crate::evaluator::{
    CURVATURE_TOLERANCE, DerivativeOrder, Evaluator, Interrupt, ResidualEvaluation, RunOptions,
};
use crate::linalg::{infinity_norm, sum_terms};
use crate::problem::clamp;
use crate::solver::interface::{Assessment, Solver, StepOutcome, require_loaded};
use crate::solver::iterates::Iterates;
use crate::solver::test_exchange::{CurvatureModel, TestReport, TestTrigger};
use crate::solver::test_schedule::{
    STEP_TOLERANCE, TestSchedule, fail_if_exhausted, has_reached_iteration_limit,
};
use crate::step::{
    Bfgs, GaussNewtonModel, SUFFICIENT_DECREASE, Subproblem, TrustRegionSolver, compute_contraction,
};
use crate::termination::{GaussNewton, has_diverging_iterates, unbounded};
use core::mem::swap;

/// The residuals count as large once the model can remove less than this fraction of the value.
const LARGE_RESIDUAL_FRACTION: f64 = 0.2;

/// Forward differences suffice while the predicted reduction is this many times their error.
const FORWARD_DIFFERENCE_MARGIN: f64 = 16.0;

pub(crate) struct LevenbergMarquardt {
    model: LocalModel,
    trial_model: GaussNewtonModel,
    trust_region: TrustRegionSolver,
    step: Box<[f64]>,
    step_source: StepSource,
    /// The reduction that the model predicts for `step`. Infinite after a rejection.
    predicted_reduction: f64,
    /// The reduction that it predicts at its own minimum.
    max_reduction: f64,
    /// Whether forward differences give the Jacobian at the trial, and gave that at the current point.
    trial_uses_forward_differences: bool,
    current_uses_forward_differences: bool,
    schedule: TestSchedule,
    scratch: Vec<f64>,
}

/// Where the next step comes from.
#[derive(Clone, Copy, PartialEq)]
enum StepSource {
    /// The subproblem, in the first iteration.
    FirstSubproblem,
    Subproblem,
    /// The Newton step that a convergence test measured.
    MeasuredStep,
    /// A convergence test has found a lower point.
    LowerPoint,
    /// There is no step: the current Jacobian is to be computed again, by central differences.
    Reevaluation,
}

stored_as_text!(StepSource {
    "start": FirstSubproblem,
    "model": Subproblem,
    "advised": MeasuredStep,
    "jump": LowerPoint,
    "refine": Reevaluation,
});
stored!(LevenbergMarquardt {
    "": model,
    "direction": step,
    "direction.origin": step_source,
    "trust.predicted": predicted_reduction,
    "trust.reachable": max_reduction,
    "trial.is_rough": trial_uses_forward_differences,
    "is_rough": current_uses_forward_differences,
    "": schedule,
});

impl LevenbergMarquardt {
    pub fn new(variable_count: usize) -> Result<Self, Error> {
        let model = LocalModel {
            gauss_newton: GaussNewtonModel::default(),
            corrected_hessian: None,
            scaling: TrustRegionScaling::new(variable_count)?,
            rounding_error: 0.0,
        };
        Ok(Self {
            model,
            trial_model: GaussNewtonModel::default(),
            trust_region: TrustRegionSolver::default(),
            step: filled(0.0, variable_count)?.into(),
            step_source: StepSource::FirstSubproblem,
            predicted_reduction: f64::INFINITY,
            max_reduction: f64::INFINITY,
            trial_uses_forward_differences: false,
            current_uses_forward_differences: false,
            schedule: TestSchedule::new(4.0 * STEP_TOLERANCE),
            scratch: Vec::new(),
        })
    }

    /// Sets the step and the trial. Returns an outcome if the iteration ends without an evaluation.
    fn choose_trial<T: Scalar>(
        &mut self,
        iterates: &mut Iterates<T>,
        evaluator: &Evaluator<'_, '_, T>,
    ) -> Option<StepOutcome> {
        let options = evaluator.options;
        if has_reached_iteration_limit(iterates, options) {
            return Some(StepOutcome::Test(TestTrigger::Exhausted));
        }
        self.trial_uses_forward_differences = false;
        match self.step_source {
            StepSource::Reevaluation => {
                iterates.move_trial_to_current();
                return None;
            }
            StepSource::MeasuredStep | StepSource::LowerPoint => {
                self.project_step(iterates, options)
            }
            StepSource::FirstSubproblem | StepSource::Subproblem => {
                if let Some(outcome) = self.solve_subproblem(iterates, evaluator) {
                    return Some(outcome);
                }
                self.project_step(iterates, options);
                self.predicted_reduction =
                    self.model.to_subproblem(iterates, options).predict_reduction(&self.step);
                // The projection or rounding has removed the step's reduction.
                if self.predicted_reduction <= 0.0 && infinity_norm(&self.step) > 0.0 {
                    let scaling = &mut self.model.scaling;
                    scaling.radius =
                        scaling.compute_norm(&self.trust_region.step).min(scaling.radius) / 4.0;
                    self.predicted_reduction = f64::INFINITY;
                    return Some(StepOutcome::Rejected);
                }
            }
        }
        if infinity_norm(&self.step) > 0.0 { None } else { Some(self.recover_from_stall()) }
    }

    /// Minimises the model within the trust region. Returns an outcome if the step calls for the convergence test.
    fn solve_subproblem<T: Scalar>(
        &mut self,
        iterates: &Iterates<T>,
        evaluator: &Evaluator<'_, '_, T>,
    ) -> Option<StepOutcome> {
        let options = evaluator.options;
        let subproblem = self.model.to_subproblem(iterates, options);
        self.trust_region.solve(&subproblem);
        self.step_source = StepSource::Subproblem;
        let step = &self.trust_region.step;
        let reduction = subproblem.predict_reduction(step);
        let last_reduction = self.predicted_reduction;
        let value = iterates.current.value.as_f64();
        let value_noise = evaluator.difference_steps().estimate_noise(iterates.current.value);
        let noise = self.model.estimate_noise(iterates, evaluator);
        let has_tolerance = options.stopping_rules.tolerance.is_some();
        let is_jacobian_accurate = !self.current_uses_forward_differences;

        // A value that converges quadratically to zero gets there in one more step, which needs no probes.
        let is_vanishing =
            reduction > EXPAND_RATIO * value && value < SUFFICIENT_DECREASE * last_reduction;
        if self.trust_region.is_model_minimum
            && is_jacobian_accurate
            && !is_vanishing
            && self.schedule.is_test_due(iterates, options, step, reduction, value_noise)
        {
            return Some(StepOutcome::Test(TestTrigger::Converging));
        }
        // Below the noise, only a shrinking prediction shows progress.
        let has_stagnated = reduction <= noise && reduction >= EXPAND_RATIO * last_reduction;
        let is_unresolvable = !has_tolerance && (reduction <= value_noise || value <= noise / 8.0);
        if has_stagnated || is_unresolvable || !reduction.is_finite() {
            return Some(self.recover_from_stall());
        }
        if is_jacobian_accurate && self.schedule.is_periodic_test_due(iterates, options) {
            return Some(StepOutcome::Test(TestTrigger::Converging));
        }

        self.step.copy_from_slice(step);
        self.max_reduction = self.trust_region.max_reduction;
        self.trial_uses_forward_differences = options.structure.uses_differences
            && evaluator.difference_steps().noise == 0.0
            && !has_tolerance
            && reduction > FORWARD_DIFFERENCE_MARGIN * T::EPSILON.sqrt() * value
            && reduction > FORWARD_DIFFERENCE_MARGIN * noise / T::EPSILON.sqrt();
        None
    }

    /// Sets the trial to x + step, projected and rounded, and the step to what remains of it.
    fn project_step<T: Scalar>(&mut self, iterates: &mut Iterates<T>, options: &RunOptions) {
        let Iterates { current, trial, .. } = iterates;
        for (i, step) in self.step.iter_mut().enumerate() {
            let x = current.x[i].as_f64();
            trial.x[i] = T::from_f64(match self.step_source {
                StepSource::LowerPoint => clamp(x + *step, options.region.bounds(i)),
                _ => current.face(&options.region, i).clamp(x + *step),
            });
            *step = trial.x[i].as_f64() - x;
        }
    }

    /// Evaluates the trial. Returns whether it has a finite model, which is built only if the value has risen by at
    /// most `max_increase`.
    fn evaluate_trial<T: Scalar>(
        &mut self,
        iterates: &mut Iterates<T>,
        evaluator: &mut Evaluator<'_, '_, T>,
        max_increase: f64,
    ) -> Result<bool, Interrupt> {
        let max_value = iterates.current.value.as_f64() + max_increase;
        let order = DerivativeOrder::gradient_below(max_value, self.trial_uses_forward_differences);
        iterates.evaluate_trial(evaluator, order)?;
        let Iterates { start, trial, .. } = &*iterates;
        let value_change = iterates.get_value_change();
        if value_change <= 0.0 && has_diverging_iterates(&start.x, &trial.x) {
            return Err(unbounded(&start.x, &trial.x).into());
        }
        let needs_model = trial.is_finite() && value_change <= max_increase;
        let Some(residuals) = evaluator.get_residuals().filter(|_| needs_model) else {
            return Ok(false);
        };
        self.trial_model.assign(residuals, &mut self.scratch);
        Ok(infinity_norm(&self.trial_model.column_norms).is_finite())
    }

    /// Evaluates the trial, updates the radius by the gain ratio, and accepts or rejects the step.
    fn try_step<T: Scalar>(
        &mut self,
        iterates: &mut Iterates<T>,
        evaluator: &mut Evaluator<'_, '_, T>,
    ) -> Result<StepOutcome, Interrupt> {
        let noise = self.model.estimate_noise(iterates, evaluator);
        let has_model = self.evaluate_trial(iterates, evaluator, noise)?;
        self.step_source = StepSource::Subproblem;

        let derivative = self
            .model
            .to_subproblem(iterates, evaluator.options)
            .compute_directional_derivative(&self.step);
        let curvature = if has_model { self.compute_secant_curvature() } else { f64::NAN };
        let mut actual_reduction = -iterates.get_value_change();
        if actual_reduction.abs() <= noise {
            // The gradients still resolve what the values cannot.
            actual_reduction = -derivative - curvature / 2.0;
        }
        let is_measured = has_model || actual_reduction < 0.0;
        let gain_ratio =
            if is_measured { actual_reduction / self.predicted_reduction } else { f64::NAN };

        let scaling = &mut self.model.scaling;
        let radius = scaling.radius;
        let contraction = compute_contraction(-actual_reduction, -derivative);
        scaling.update_radius(gain_ratio, scaling.compute_norm(&self.step), contraction);

        if gain_ratio > SUFFICIENT_DECREASE {
            self.update_hessian_correction(iterates, curvature, actual_reduction);
            iterates.accept_trial(radius);
            self.adopt_trial_model(iterates);
            return Ok(StepOutcome::Accepted);
        }
        if self.predicted_reduction <= noise {
            return Ok(self.recover_from_stall());
        }
        self.predicted_reduction = f64::INFINITY;
        Ok(StepOutcome::Rejected)
    }

    /// Evaluates a trial that needs no gain ratio, and makes it the current point.
    fn move_to_trial<T: Scalar>(
        &mut self,
        iterates: &mut Iterates<T>,
        evaluator: &mut Evaluator<'_, '_, T>,
    ) -> Result<StepOutcome, Interrupt> {
        let has_model = self.evaluate_trial(iterates, evaluator, f64::INFINITY)?;
        let source = core::mem::replace(&mut self.step_source, StepSource::Subproblem);
        self.predicted_reduction = f64::INFINITY;
        if !has_model {
            return Ok(StepOutcome::Test(TestTrigger::Exhausted));
        }
        let outcome = if source == StepSource::LowerPoint {
            iterates.accept_trial(self.model.scaling.radius);
            StepOutcome::Accepted
        } else {
            swap(&mut iterates.current, &mut iterates.trial);
            StepOutcome::Rejected
        };
        self.adopt_trial_model(iterates);
        Ok(outcome)
    }

    /// sᵀy: the change of the directional derivative over the step.
    fn compute_secant_curvature(&self) -> f64 {
        let vectors =
            [&self.step[..], &self.model.gauss_newton.gradient, &self.trial_model.gradient];
        sum_terms(vectors, |[step, from, to]| step * (to - from))
    }

    /// Applies a BFGS update if the residuals are large and the Gauss–Newton model misjudges the step's `curvature`.
    /// Otherwise drops the correction.
    fn update_hessian_correction<T: Scalar>(
        &mut self,
        iterates: &Iterates<T>,
        curvature: f64,
        actual_reduction: f64,
    ) {
        // Small residuals in a curved valley also mislead the model, but there a new Jacobian is the better guide.
        let has_large_residuals = actual_reduction.max(self.max_reduction)
            < LARGE_RESIDUAL_FRACTION * iterates.current.value.as_f64();
        let modelled_curvature = self.trial_model.hessian_factor().compute_curvature(&self.step);
        let is_misjudged = (modelled_curvature / curvature - 1.0).abs() > CURVATURE_TOLERANCE;
        let previous = self.model.corrected_hessian.take();
        if has_large_residuals && is_misjudged && !self.trial_model.factor.is_empty() {
            let from_gauss_newton = || Bfgs::from_factor(self.trial_model.factor.clone());
            let mut bfgs = previous.unwrap_or_else(from_gauss_newton);
            bfgs.update(&iterates.current, &iterates.trial);
            self.model.corrected_hessian = Some(bfgs);
        }
    }

    /// Makes the trial's model the current one, after the trial has become the current point.
    fn adopt_trial_model<T: Scalar>(&mut self, iterates: &Iterates<T>) {
        swap(&mut self.model.gauss_newton, &mut self.trial_model);
        self.model.refresh(iterates);
        self.trust_region.equations.invalidate();
        self.current_uses_forward_differences = self.trial_uses_forward_differences;
        if self.model.gauss_newton.factor.is_empty() {
            self.model.corrected_hessian = None;
        }
    }

    /// Tries a more accurate Jacobian, and then the convergence test.
    fn recover_from_stall(&mut self) -> StepOutcome {
        if core::mem::take(&mut self.current_uses_forward_differences) {
            self.step_source = StepSource::Reevaluation;
            return StepOutcome::Rejected;
        }
        StepOutcome::Test(self.schedule.get_stall_trigger())
    }
}

/// Refuses a Jacobian whose copies, normal equations and step vectors would not fit in memory.
fn check_workspace_memory<T>(residuals: &ResidualEvaluation<T>) -> Result<(), Error> {
    const VALUES_PER_VARIABLE: usize = 48;
    const VALUES_PER_SPARSE_ENTRY: usize = 16;
    let entry_count = residuals.outputs.sparse_jacobian.values.len();
    check_memory::<f64>(
        VALUES_PER_VARIABLE * residuals.gradient.len() + VALUES_PER_SPARSE_ENTRY * entry_count,
    )
}

impl<T: Scalar> Solver<T> for LevenbergMarquardt {
    fn name(&self) -> &str {
        "levenberg_marquardt"
    }

    fn initialize(
        &mut self,
        iterates: &mut Iterates<T>,
        evaluator: &mut Evaluator<'_, '_, T>,
    ) -> Result<(), Interrupt> {
        if let Some(residuals) = evaluator.get_residuals() {
            check_workspace_memory(residuals)?;
            // A checkpoint may hold the scaling from a start whose differences a budget interrupted.
            self.model.scaling = TrustRegionScaling::new(self.step.len())?;
            self.model.gauss_newton.assign(residuals, &mut self.scratch);
            self.model.refresh(iterates);
            self.model.scaling.initialize_radius(&self.model.gauss_newton, iterates);
        }
        Ok(())
    }

    fn step(
        &mut self,
        iterates: &mut Iterates<T>,
        evaluator: &mut Evaluator<'_, '_, T>,
    ) -> Result<StepOutcome, Interrupt> {
        if !iterates.is_trial_pending()
            && let Some(outcome) = self.choose_trial(iterates, evaluator)
        {
            return Ok(outcome);
        }
        match self.step_source {
            StepSource::LowerPoint | StepSource::Reevaluation => {
                self.move_to_trial(iterates, evaluator)
            }
            _ => self.try_step(iterates, evaluator),
        }
    }

    fn assess(&self, iterates: &Iterates<T>, evaluator: &Evaluator<'_, '_, T>) -> Assessment {
        match evaluator.options.stopping_rules.is_tolerance_met(iterates.current.gradient_norm) {
            true => Assessment::Test(TestTrigger::ToleranceMet),
            false => Assessment::Continue,
        }
    }

    /// The Gauss–Newton model without any correction, and its unrestricted step.
    fn curvature_model(
        &mut self,
        iterates: &Iterates<T>,
        evaluator: &Evaluator<'_, '_, T>,
    ) -> CurvatureModel {
        let subproblem = Subproblem {
            hessian_factor: self.model.gauss_newton.hessian_factor(),
            radius: f64::INFINITY,
            ..self.model.to_subproblem(iterates, evaluator.options)
        };
        self.trust_region.solve(&subproblem);
        let TrustRegionSolver { equations, step, is_model_minimum, .. } = &self.trust_region;
        let gauss_newton = GaussNewton {
            jacobian: self.model.gauss_newton.clone(),
            equations: equations.clone(),
            step: step.clone(),
            reduction: subproblem.predict_reduction(step).max(0.0),
            is_whole: *is_model_minimum,
            dependent_columns: subproblem.count_dependent_columns(),
        };
        CurvatureModel {
            gauss_newton: Some(Box::new(gauss_newton)),
            rounding_error: self.model.rounding_error,
            ..CurvatureModel::default()
        }
    }

    fn restart(
        &mut self,
        mut report: TestReport,
        iterates: &Iterates<T>,
        _: &Evaluator<'_, '_, T>,
    ) -> Result<(), Error> {
        fail_if_exhausted(&mut report, iterates)?;
        self.schedule.record_failure(&report, iterates);
        let advice = &report.advice;
        self.step.copy_from_slice(&advice.step);
        self.step_source =
            if advice.is_verified { StepSource::LowerPoint } else { StepSource::MeasuredStep };
        self.predicted_reduction = advice.reduction;
        let scaling = &mut self.model.scaling;
        scaling.radius = scaling.radius.max(scaling.compute_norm(&advice.step));
        Ok(())
    }

    fn save<'a>(&'a self, arrays: &mut NamedArrays<'a>) {
        Stored::save(self, "", arrays);
        if let Some(bfgs) = &self.model.corrected_hessian {
            bfgs.save("bfgs", arrays);
        }
    }

    fn load(&mut self, arrays: &NamedArrays<'_>, iterates: &mut Iterates<T>) -> Result<(), Error> {
        require_loaded(Stored::load(self, "", arrays))?;
        let model = &mut self.model;
        let variable_count = self.step.len();
        let has_correction = arrays.has("bfgs");
        let is_valid = model.gauss_newton.column_norms.len() == variable_count
            && !(has_correction && model.gauss_newton.factor.is_empty());
        require_loaded(is_valid.then_some(()))?;
        if has_correction {
            require_loaded(
                model.corrected_hessian.insert(Bfgs::new(variable_count)).load("bfgs", arrays),
            )?;
        }
        model.refresh(iterates);
        Ok(())
    }
}
