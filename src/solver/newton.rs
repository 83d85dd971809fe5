//! Newton's method with backtracking, for a convex objective whose Hessian is known. Under bounds or L1 it is the
//! proximal Newton method (Lee, Sun and Saunders, 2014).
//!
//! If it cannot reach a verdict, the run continues by the quasi-Newton method.

use super::interface::{Assessment, Solver, StepOutcome, require_loaded};
use super::iterates::Iterates;
use super::quasi_newton::QuasiNewton;
use super::test_exchange::{CurvatureModel, TestReport, TestTrigger};
use super::test_schedule::STEP_TOLERANCE;
use crate::base::prelude::*;
use crate::base::{Evidence, NamedArrays, Stop, Stored, filled, stored, widened};
use crate::evaluator::{Budget, DerivativeOrder, Evaluator, Interrupt, Point, RunOptions};
use crate::linalg::distance;
use crate::problem::{Region, clamp};
use crate::step::{BacktrackOutcome, SUFFICIENT_DECREASE, TrialVerdict, backtrack};

const MIN_STEP_LENGTH: f64 = 1e-9;

/// An objective that has a minimum takes some tens of iterations.
const MAX_ITERATIONS: u64 = 100;

/// The increase that a step may cause, in rounding errors of the value, which is a mean over many rows.
const ALLOWED_ROUNDING_ERRORS: f64 = 64.0;

/// The smallest denominator of a standardised variable's relative step.
const MIN_VARIABLE_SIZE: f64 = 0.01;

/// A step contracts if its norm or its predicted reduction is below this fraction of the previous one's.
const CONTRACTION: f64 = 0.5;

/// Minimises the quadratic model of a convex objective.
pub(crate) trait NewtonSubproblem<T>: Sync {
    /// Sets `step` to Newton's step from `point`. It may be left unfinished past the deadline of `budget`.
    /// Repeating the call must give the same step. An error proves that the objective has no minimum.
    fn solve(
        &self,
        point: &Point<T>,
        region: &Region,
        budget: &Budget,
        step: &mut NewtonStep,
    ) -> Result<(), Error>;

    /// The error that cancellation puts in the objective's value at `x`.
    fn estimate_rounding_error(&self, x: &[T]) -> f64;

    /// Called when the run continues by another method.
    fn release(&self);
}

#[derive(Default)]
pub(crate) struct NewtonStep {
    /// The minimum of the quadratic model, within the bounds and with any L1 penalty.
    pub target: Box<[f64]>,
    /// The reduction that the gradient predicts there. NaN if no step was found.
    pub reduction: f64,
    /// Whether no direction was omitted that could lower the value.
    pub is_complete: bool,
    pub flat_directions: usize,
    /// The point at which the Hessian was formed. NaN if there is none to reuse.
    pub hessian_point: Box<[f64]>,
}

pub(crate) struct Newton<'a, T> {
    subproblem: &'a dyn NewtonSubproblem<T>,
    /// Recomputed after a resume, so only its `hessian_point` is stored.
    step: NewtonStep,
    is_step_current: bool,
    step_length: f64,
    /// The steps in a row that predicted a reduction below the noise.
    negligible_step_count: u64,
    /// The predicted reduction and the norm of the last step accepted. Zero if there is none.
    previous_reduction: f64,
    previous_step_norm: f64,
    /// The method that has taken over, if one has.
    fallback: Option<QuasiNewton<T>>,
}

stored!(NewtonStep { "anchor": hessian_point });
stored!(Newton<'_, T> {
    "": step,
    "length": step_length,
    "slight": negligible_step_count,
    "last_reduction": previous_reduction,
    "last_step": previous_step_norm,
});

impl<'a, T: Scalar> Newton<'a, T> {
    pub fn new(
        subproblem: &'a dyn NewtonSubproblem<T>,
        variable_count: usize,
        options: &RunOptions,
        is_fallback_active: bool,
    ) -> Result<Self, Error> {
        let step = NewtonStep {
            target: filled(0.0, variable_count)?.into(),
            reduction: f64::NAN,
            is_complete: false,
            flat_directions: 0,
            hessian_point: filled(f64::NAN, variable_count)?.into(),
        };
        let mut newton = Self {
            subproblem,
            step,
            is_step_current: false,
            step_length: 0.0,
            negligible_step_count: 0,
            previous_reduction: 0.0,
            previous_step_norm: 0.0,
            fallback: None,
        };
        if is_fallback_active {
            newton.activate_fallback(options)?;
        }
        Ok(newton)
    }

    fn activate_fallback(&mut self, options: &RunOptions) -> Result<StepOutcome, Error> {
        self.subproblem.release();
        self.fallback = Some(QuasiNewton::auto(self.step.target.len(), options)?);
        Ok(StepOutcome::Rejected)
    }

    /// The largest entry of the step, relative to its variable or to `min_size`.
    fn compute_relative_step(&self, x: &[T], min_size: f64) -> f64 {
        let to_relative_step =
            |(target, x): (&f64, &T)| (target - x.as_f64()).abs() / x.as_f64().abs().max(min_size);
        self.step.target.iter().zip(x).map(to_relative_step).fold(0.0, f64::max)
    }

    /// Decides from the step whether the iteration ends before its line search.
    fn test_step(
        &mut self,
        iterates: &Iterates<T>,
        options: &RunOptions,
        noise: f64,
    ) -> Result<Option<StepOutcome>, Error> {
        let x = &iterates.current.x;
        let relative_step = self.compute_relative_step(x, 1.0);
        // Steps that still contract are not rounding errors, however little they gain.
        let is_contracting = self.step.reduction < CONTRACTION * self.previous_reduction
            || distance(&self.step.target, &widened(x)) < CONTRACTION * self.previous_step_norm;
        if is_contracting && relative_step > Float::cbrt(f64::EPSILON) {
            self.negligible_step_count = 0;
        }
        let is_negligible = self.step.reduction <= noise;
        self.negligible_step_count = if is_negligible { self.negligible_step_count + 1 } else { 0 };
        // Rows of low curvature can need long steps whose reduction the value does not resolve.
        let is_long = relative_step > T::CBRT_EPSILON;
        let is_diverging = self.negligible_step_count > 1 && is_long && !self.step.is_complete;
        if self.step.reduction.is_nan() || is_diverging || iterates.epoch_count >= MAX_ITERATIONS {
            return self.activate_fallback(options).map(Some);
        }
        let step_tolerance = (10.0 * STEP_TOLERANCE).max(4.0 * T::EPSILON);
        let has_converged = match options.stopping_rules.tolerance {
            Some(_) => self.negligible_step_count > 4 && !is_long,
            None => {
                self.negligible_step_count > 1 && !is_long
                    || self.compute_relative_step(x, MIN_VARIABLE_SIZE) <= step_tolerance
            }
        };
        match (has_converged, self.step.is_complete) {
            (false, _) => Ok(None),
            (true, true) => Ok(Some(StepOutcome::Test(TestTrigger::Converging))),
            (true, false) => self.activate_fallback(options).map(Some),
        }
    }

    /// Backtracks from `self.step_length` until the Armijo condition holds.
    fn search_line(
        &mut self,
        iterates: &mut Iterates<T>,
        evaluator: &mut Evaluator<'_, '_, T>,
        noise: f64,
    ) -> Result<BacktrackOutcome, Interrupt> {
        let region = &evaluator.options.region;
        let NewtonStep { target, reduction, .. } = &self.step;
        let subproblem = self.subproblem;
        backtrack(&mut self.step_length, MIN_STEP_LENGTH, |step_length| {
            let Iterates { current, trial, .. } = &mut *iterates;
            for (i, (entry, &target)) in trial.x.iter_mut().zip(target).enumerate() {
                // Measured from the target, a whole step lands exactly on a bound or on zero.
                let x = target + (1.0 - step_length) * (current.x[i].as_f64() - target);
                *entry = T::from_f64(clamp(x, region.bounds(i)));
            }
            iterates.evaluate_trial(evaluator, DerivativeOrder::GRADIENT)?;
            let required_reduction =
                SUFFICIENT_DECREASE * step_length * reduction - ALLOWED_ROUNDING_ERRORS * noise;
            let value_change = iterates.get_value_change();
            let excess = value_change + required_reduction;
            let is_sufficient = iterates.trial.is_finite()
                && (excess <= 0.0
                    || excess <= 2.0 * subproblem.estimate_rounding_error(&iterates.trial.x));
            Ok(match is_sufficient {
                true => TrialVerdict::Accept,
                false => TrialVerdict::Reject {
                    value_change,
                    predicted_reduction: step_length * reduction,
                },
            })
        })
    }

    fn update_step(
        &mut self,
        iterates: &Iterates<T>,
        region: &Region,
        budget: &Budget,
    ) -> Result<(), Error> {
        if !self.is_step_current {
            self.subproblem.solve(&iterates.current, region, budget, &mut self.step)?;
            self.is_step_current = true;
        }
        Ok(())
    }
}

impl<T: Scalar> Solver<T> for Newton<'_, T> {
    fn name(&self) -> &str {
        self.fallback.as_ref().map_or("newton", Solver::name)
    }

    fn step(
        &mut self,
        iterates: &mut Iterates<T>,
        evaluator: &mut Evaluator<'_, '_, T>,
    ) -> Result<StepOutcome, Interrupt> {
        if let Some(fallback) = &mut self.fallback {
            return fallback.step(iterates, evaluator);
        }
        let options = evaluator.options;
        self.update_step(iterates, &options.region, evaluator.budget())?;
        // An unfinished step is discarded, so that no iterate depends on the clock.
        if evaluator.budget().is_past_deadline() {
            return Err(Interrupt::from_budget(Stop::MaxTime));
        }
        let noise = evaluator.difference_steps().estimate_noise(iterates.current.value);
        if !iterates.is_trial_pending() {
            if let Some(outcome) = self.test_step(iterates, options, noise)? {
                return Ok(outcome);
            }
            self.step_length = 1.0;
        }
        if self.search_line(iterates, evaluator, noise)? != BacktrackOutcome::Accepted {
            return Ok(self.activate_fallback(options)?);
        }
        self.previous_reduction = self.step.reduction;
        self.previous_step_norm = iterates.compute_step_norm();
        iterates.accept_trial(self.step_length);
        self.is_step_current = false;
        Ok(StepOutcome::Accepted)
    }

    fn assess(&self, iterates: &Iterates<T>, evaluator: &Evaluator<'_, '_, T>) -> Assessment {
        self.fallback
            .as_ref()
            .map_or(Assessment::Continue, |fallback| fallback.assess(iterates, evaluator))
    }

    fn curvature_model(
        &mut self,
        iterates: &Iterates<T>,
        evaluator: &Evaluator<'_, '_, T>,
    ) -> CurvatureModel {
        let region = &evaluator.options.region;
        if self.fallback.is_some()
            || self.update_step(iterates, region, &Budget::unlimited()).is_err()
        {
            return CurvatureModel::default();
        }
        let evidence = Evidence {
            distance: self.compute_relative_step(&iterates.current.x, MIN_VARIABLE_SIZE),
            reduction: self.step.reduction.max(0.0) / 2.0,
            noise: evaluator.difference_steps().estimate_noise(iterates.current.value),
            flat_directions: self.step.flat_directions,
        };
        CurvatureModel { evidence: Some(evidence), ..CurvatureModel::default() }
    }

    /// Newton's method requests a test only with its own evidence, so only the fallback can fail one.
    fn restart(
        &mut self,
        report: TestReport,
        iterates: &Iterates<T>,
        evaluator: &Evaluator<'_, '_, T>,
    ) -> Result<(), Error> {
        self.fallback
            .as_mut()
            .map_or(Ok(()), |fallback| fallback.restart(report, iterates, evaluator))
    }

    fn save<'a>(&'a self, arrays: &mut NamedArrays<'a>) {
        if let Some(fallback) = &self.fallback {
            return Solver::save(fallback, arrays);
        }
        Stored::save(self, "newton", arrays);
    }

    fn load(&mut self, arrays: &NamedArrays<'_>, iterates: &mut Iterates<T>) -> Result<(), Error> {
        if let Some(fallback) = &mut self.fallback {
            return Solver::load(fallback, arrays, iterates);
        }
        require_loaded(Stored::load(self, "newton", arrays))?;
        // A step length of zero stands for an evaluation of the current point, which is not needed.
        if self.step_length == 0.0 {
            iterates.abandon_step();
        }
        Ok(())
    }
}
