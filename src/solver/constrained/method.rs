//! What both constrained methods share: the ranking of points, the convergence tests, and the change from SQP to
//! the method of multipliers.

use super::multipliers::{MultiplierMethod, describe_infeasibility};
use super::records::{BestPoint, Certificate, Feasibility};
use super::sqp::Sqp;
use super::status::{IterationStatus, KktTrigger};
use crate::base::prelude::*;
use crate::base::{ErrorKind, Evidence, NamedArrays, Stored, filled, require, stored};
use crate::evaluator::{DerivativeOrder, Evaluator, Interrupt, Point, RunOptions};
use crate::linalg::infinity_norm;
use crate::problem::Region;
use crate::solver::interface::{Solver, StepOutcome, require_loaded};
use crate::solver::iterates::Iterates;
use crate::solver::lagrangian::{Lagrangian, VariableScales};
use crate::solver::test_exchange::{CurvatureModel, TestReport, TestTrigger};
use crate::solver::test_schedule::{
    STEP_TOLERANCE, describe_exhaustion, fail_if_exhausted, has_reached_iteration_limit,
};
use crate::termination::{has_diverging_iterates, has_diverging_values, unbounded};

/// The variables plus constraints up to which `auto` takes SQP, and up to which `sqp` is accepted. An iteration
/// costs about their cube.
const MAX_AUTO_SQP_SIZE: usize = 400;
const MAX_SQP_SIZE: usize = 2000;

/// The unit penalty of the convergence test after SQP, as a multiple of the objective's variation. If the test finds
/// a lower point, which may only be infeasible, it is repeated at this many times the penalty.
const TEST_PENALTY_FACTOR: f64 = 100.0;

/// The convergence tests that a run may fail. SQP gets half of them.
const MAX_FAILED_TESTS: u64 = 24;

/// How often a run may restart SQP from measured curvatures.
pub(super) const MAX_SQP_RESTARTS: u64 = 4;

/// The method of multipliers is tested at each power of two from this iteration on.
const FIRST_PERIODIC_TEST: u64 = 256;

/// The method with which a constrained run starts, or resumes.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ConstrainedMethod {
    Auto,
    Sqp,
    Multipliers,
}

pub(super) enum Method<T> {
    Sqp(Box<Sqp>),
    Multipliers(Box<MultiplierMethod<T>>),
}

pub(crate) struct ConstrainedSolver<T> {
    pub(super) method: Method<T>,
    pub(super) lagrangian: Lagrangian,
    /// The relative step that triggers the next convergence test.
    step_threshold: f64,
    failed_test_count: u64,
    uses_higher_test_penalty: bool,
    /// The step to a lower point that a convergence test has found, and whether it is still to be taken.
    pub(super) lower_point_step: Box<[f64]>,
    pub(super) has_lower_point: bool,
    /// Each constraint's unit at the start, by which the violations of different points are compared.
    start_units: Box<[f64]>,
    pub(super) current_feasibility: Feasibility,
    best: BestPoint,
    pub(super) kkt_trigger: KktTrigger,
    pub(super) kkt_step_count: u64,
    /// The scaled length of the last Newton correction. Infinite if a longer step has followed it.
    pub(super) correction_length: f64,
    pub(super) remaining_sqp_restarts: u64,
    /// `Some` if the current point has passed the KKT test.
    pub(super) certificate: Option<Certificate>,
}

stored!(ConstrainedSolver<T> {
    "": lagrangian,
    "threshold": step_threshold,
    "checks": failed_test_count,
    "is_stiffened": uses_higher_test_penalty,
    "jump": lower_point_step,
    "is_jumping": has_lower_point,
    "best": best,
    "units": start_units,
    "": current_feasibility,
    "kkt_trigger": kkt_trigger,
    "kkt_step_count": kkt_step_count,
    "correction_length": correction_length,
    "remaining_sqp_restarts": remaining_sqp_restarts,
    "certificate": certificate,
});

impl<T: Scalar> ConstrainedSolver<T> {
    pub fn new(
        method: ConstrainedMethod,
        start: &[T],
        options: &RunOptions,
    ) -> Result<Self, Error> {
        require!(
            options.region.l1.is_empty(),
            "l1 does not work with constraints or sqp(); split each variable into two parts that are at least 0"
        );
        let variable_count = start.len();
        let constraint_count = options.structure.constraints.len();
        let size = variable_count + constraint_count;
        require!(
            method != ConstrainedMethod::Sqp || size <= MAX_SQP_SIZE,
            "sqp() is dense and takes at most {MAX_SQP_SIZE} variables and constraints together, but there are {size}; use auto()"
        );
        let uses_sqp = method == ConstrainedMethod::Sqp
            || method == ConstrainedMethod::Auto && size <= MAX_AUTO_SQP_SIZE;
        Ok(Self {
            method: match uses_sqp {
                true => Method::Sqp(Box::new(Sqp::new(variable_count, constraint_count)?)),
                false => Method::Multipliers(Box::new(MultiplierMethod::new(start, options)?)),
            },
            lagrangian: Lagrangian::new(&options.structure.constraints)?,
            step_threshold: 4.0 * STEP_TOLERANCE,
            failed_test_count: 0,
            uses_higher_test_penalty: false,
            lower_point_step: filled(0.0, variable_count)?.into(),
            has_lower_point: false,
            start_units: filled(1.0, constraint_count)?.into(),
            current_feasibility: Feasibility::default(),
            kkt_trigger: KktTrigger::NotDue,
            kkt_step_count: 0,
            correction_length: f64::INFINITY,
            remaining_sqp_restarts: if uses_sqp { MAX_SQP_RESTARTS } else { 0 },
            certificate: None,
            best: BestPoint {
                feasibility: Feasibility::default(),
                weighted_violation: 0.0,
                multipliers: filled(0.0, constraint_count)?.into(),
            },
        })
    }

    fn iterate(
        &mut self,
        iterates: &mut Iterates<T>,
        evaluator: &mut Evaluator<'_, '_, T>,
    ) -> Result<StepOutcome, Interrupt> {
        let options = evaluator.options;
        if self.has_lower_point {
            return self.move_to_lower_point(iterates, evaluator);
        }
        if self.kkt_trigger != KktTrigger::NotDue {
            return self.run_kkt_test(iterates, evaluator);
        }
        if !iterates.is_trial_pending() && has_reached_iteration_limit(iterates, options) {
            return Err(describe_exhaustion(iterates).into());
        }
        let lagrangian = &mut self.lagrangian;
        let status = match &mut self.method {
            Method::Sqp(sqp) => {
                sqp.iterate(lagrangian, iterates, evaluator, self.step_threshold.max(T::EPSILON))?
            }
            Method::Multipliers(method) => {
                method.iterate(lagrangian, iterates, evaluator, self.step_threshold)?
            }
        };
        // The test is a step of its own, so that a resumed run can repeat it from this state.
        // Without constraints the unconstrained test applies, and a `Stepper` may drive the run.
        if status.to_trigger() != KktTrigger::NotDue && self.lagrangian.constraint_count() > 0 {
            self.kkt_trigger = status.to_trigger();
            return Ok(StepOutcome::Rejected);
        }
        Ok(self.apply_status(status, iterates, options)?)
    }

    pub(super) fn apply_status(
        &mut self,
        status: IterationStatus,
        iterates: &mut Iterates<T>,
        options: &RunOptions,
    ) -> Result<StepOutcome, Error> {
        let region = &*options.region;
        let is_sqp = matches!(self.method, Method::Sqp(_));
        let is_feasible = self.current_feasibility.is_feasible;
        let may_test = !is_sqp || is_feasible && self.failed_test_count < MAX_FAILED_TESTS / 2;
        match status {
            IterationStatus::Accepted(step_length) => {
                let count = iterates.iteration_count;
                let has_constraints = self.lagrangian.constraint_count() > 0;
                if has_constraints
                    && !is_sqp
                    && count >= FIRST_PERIODIC_TEST
                    && count.is_power_of_two()
                {
                    self.kkt_trigger = KktTrigger::Periodic;
                }
                return self.accept_trial(iterates, region, step_length);
            }
            IterationStatus::Repeat => {}
            IterationStatus::NeedsReset => self.reset_method(iterates, region),
            // A feasible point refutes `Infeasible`.
            IterationStatus::Infeasible if !self.best.feasibility.is_feasible => {
                let Iterates { current, start, .. } = &*iterates;
                let scales = VariableScales::new(&current.x, &start.x, region);
                let constraints = &current.constraints;
                return Err(describe_infeasibility::<T>(&self.lagrangian, constraints, &scales));
            }
            IterationStatus::Converging | IterationStatus::Stalled if may_test => {
                let is_last = self.failed_test_count >= MAX_FAILED_TESTS;
                self.prepare_test(iterates, region);
                return Ok(StepOutcome::Test(if is_last {
                    TestTrigger::Exhausted
                } else {
                    TestTrigger::Stalled
                }));
            }
            IterationStatus::Converging if !is_feasible && self.step_threshold > T::EPSILON => {
                self.step_threshold /= 4.0;
            }
            _ if is_sqp => {
                self.method = Method::Multipliers(Box::new(MultiplierMethod::new(
                    &iterates.start.x,
                    options,
                )?));
                self.reset_method(iterates, region);
            }
            _ if is_feasible => {
                self.prepare_test(iterates, region);
                return Ok(StepOutcome::Test(TestTrigger::Exhausted));
            }
            _ => return Err(describe_exhaustion(iterates)),
        }
        Ok(StepOutcome::Rejected)
    }

    /// Takes the step that a convergence test has found, and restarts the method there unless the step is
    /// a Newton correction.
    fn move_to_lower_point(
        &mut self,
        iterates: &mut Iterates<T>,
        evaluator: &mut Evaluator<'_, '_, T>,
    ) -> Result<StepOutcome, Interrupt> {
        let region = &*evaluator.options.region;
        iterates.move_trial_by(&self.lower_point_step, region);
        iterates.evaluate_trial(evaluator, DerivativeOrder::GRADIENT)?;
        self.has_lower_point = false;
        if !(iterates.trial.is_finite() && iterates.trial.constraints.is_finite()) {
            return Err(Error::from(ErrorKind::Stalled).into());
        }
        let outcome = self.accept_trial(iterates, region, 1.0)?;
        match (&mut self.method, self.kkt_trigger) {
            (Method::Sqp(_), KktTrigger::Corrected) => {}
            (Method::Multipliers(method), KktTrigger::Corrected) => {
                let scales = VariableScales::new(&iterates.current.x, &iterates.start.x, region);
                method.begin_subproblem(&mut self.lagrangian, &iterates.current, region, &scales);
            }
            _ => self.reset_method(iterates, region),
        }
        Ok(outcome)
    }

    fn accept_trial(
        &mut self,
        iterates: &mut Iterates<T>,
        region: &Region,
        step_length: f64,
    ) -> Result<StepOutcome, Error> {
        let Iterates { start, trial, .. } = &mut *iterates;
        if has_diverging_iterates(&start.x, &trial.x)
            || has_diverging_values(start.value, trial.value)
        {
            return Err(unbounded(&start.x, &trial.x));
        }
        self.current_feasibility = self.measure_point(trial, &start.x, region);
        let trial = &iterates.trial;
        let is_best =
            match (self.current_feasibility.is_feasible, self.best.feasibility.is_feasible) {
                (true, true) => trial.value <= iterates.best_value(),
                (false, false) => {
                    self.compute_weighted_violation(trial) <= self.best.weighted_violation
                }
                (is_feasible, _) => is_feasible,
            };
        if is_best {
            self.record_best(trial);
        }
        iterates.accept_ranked_trial(step_length, is_best);
        Ok(StepOutcome::Accepted)
    }

    /// Returns the feasibility of `point`, and sets its gradient norm to that of the Lagrangian, or to any greater
    /// violation or error in complementarity.
    fn measure_point(&self, point: &mut Point<T>, start: &[T], region: &Region) -> Feasibility {
        let scales = VariableScales::new(&point.x, start, region);
        let constraints = &point.constraints;
        let violation = self.lagrangian.compute_max_violation(constraints);
        let is_feasible = (0..constraints.len())
            .all(|i| self.lagrangian.is_satisfied::<T>(i, constraints, &scales));
        let mut gradient = point.gradient.clone();
        self.lagrangian.convert_gradient(constraints, &mut gradient);
        let residual = violation.max(self.lagrangian.compute_complementarity_error(constraints));
        point.gradient_norm =
            region.compute_gradient_norm(&point.x, &gradient).max(T::from_f64(residual));
        Feasibility { violation, is_feasible }
    }

    fn compute_weighted_violation(&self, point: &Point<T>) -> f64 {
        let values = point.constraints.values.iter().enumerate();
        values
            .map(|(i, &value)| {
                (self.lagrangian.compute_violation(i, value) / self.start_units[i]).powi(2)
            })
            .sum()
    }

    fn record_best(&mut self, point: &Point<T>) {
        self.best.feasibility = self.current_feasibility;
        self.best.weighted_violation = self.compute_weighted_violation(point);
        self.best.multipliers.copy_from_slice(&self.lagrangian.multipliers);
    }

    fn reset_method(&mut self, iterates: &Iterates<T>, region: &Region) {
        let scales = VariableScales::new(&iterates.current.x, &iterates.start.x, region);
        let objective_unit = compute_objective_unit(iterates, &scales);
        match &mut self.method {
            Method::Sqp(sqp) => sqp.reset(objective_unit, &scales),
            Method::Multipliers(method) => {
                method.reset(
                    objective_unit,
                    &mut self.lagrangian,
                    &iterates.current,
                    region,
                    &scales,
                );
            }
        }
    }

    /// Sets the penalties that the convergence test is to use. The method of multipliers has its own already.
    pub(super) fn prepare_test(&mut self, iterates: &mut Iterates<T>, region: &Region) {
        if let Method::Sqp(sqp) = &self.method {
            let scales = VariableScales::new(&iterates.current.x, &iterates.start.x, region);
            let variation = sqp
                .compute_scaled_curvature(&scales)
                .max(compute_objective_unit(iterates, &scales));
            let factor = TEST_PENALTY_FACTOR.powi(1 + i32::from(self.uses_higher_test_penalty));
            self.lagrangian.set_penalties(
                factor * variation,
                &iterates.current.constraints,
                &scales,
            );
        }
        self.current_feasibility =
            self.measure_point(&mut iterates.current, &iterates.start.x, region);
    }

    /// Gives `iterates` the reports for the run's result.
    fn publish_reports(&self, iterates: &mut Iterates<T>) {
        iterates.current_constraints =
            self.current_feasibility.to_report(&self.lagrangian.multipliers);
        iterates.best_constraints = self.best.feasibility.to_report(&self.best.multipliers);
    }
}

/// The objective's change over one scale. The reduction so far or the value stands in where its gradient vanishes.
pub(super) fn compute_objective_unit<T: Scalar>(
    iterates: &Iterates<T>,
    scales: &VariableScales,
) -> f64 {
    let current = &iterates.current;
    [
        scales.compute_unit(&current.gradient),
        iterates.get_total_reduction().abs(),
        current.value.as_f64().abs(),
    ]
    .into_iter()
    .find(|unit| unit.is_normal())
    .unwrap_or(1.0)
}

impl<T: Scalar> Solver<T> for ConstrainedSolver<T> {
    fn name(&self) -> &str {
        match self.method {
            Method::Sqp(_) => "sqp",
            Method::Multipliers(_) => "augmented_lagrangian",
        }
    }

    fn initialize(
        &mut self,
        iterates: &mut Iterates<T>,
        evaluator: &mut Evaluator<'_, '_, T>,
    ) -> Result<(), Interrupt> {
        let region = &*evaluator.options.region;
        let scales = VariableScales::new(&iterates.current.x, &iterates.start.x, region);
        let constraints = &iterates.current.constraints;
        for (i, &value) in constraints.values.iter().enumerate() {
            if !(value + infinity_norm(constraints.get_gradient(i))).is_finite() {
                let message = format!(
                    "constraint {i} or its gradient is not finite at the start, where it is {value}; start inside its domain"
                );
                return Err(Error::from(ErrorKind::NotFinite(message)).into());
            }
            self.start_units[i] = self.lagrangian.compute_unit(i, constraints, &scales);
        }
        self.current_feasibility =
            self.measure_point(&mut iterates.current, &iterates.start.x, region);
        self.record_best(&iterates.current);
        self.reset_method(iterates, region);
        self.publish_reports(iterates);
        Ok(())
    }

    fn step(
        &mut self,
        iterates: &mut Iterates<T>,
        evaluator: &mut Evaluator<'_, '_, T>,
    ) -> Result<StepOutcome, Interrupt> {
        let result = self.iterate(iterates, evaluator);
        self.publish_reports(iterates);
        result
    }

    fn curvature_model(
        &mut self,
        iterates: &Iterates<T>,
        _: &Evaluator<'_, '_, T>,
    ) -> CurvatureModel {
        let to_evidence = |Certificate { distance, reduction, noise }| Evidence {
            distance,
            reduction,
            noise,
            flat_directions: 0,
        };
        CurvatureModel {
            evidence: self.certificate.map(to_evidence),
            rounding_error: self.lagrangian.estimate_rounding_error(&iterates.current),
            merit_function: Some(self.lagrangian.clone()),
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
        self.failed_test_count += 1;
        if !report.advice.is_verified {
            self.step_threshold /= 4.0;
        } else if self.uses_higher_test_penalty {
            self.lower_point_step.copy_from_slice(&report.advice.step);
            self.has_lower_point = true;
        } else {
            self.uses_higher_test_penalty = true;
        }
        Ok(())
    }

    fn save<'a>(&'a self, arrays: &mut NamedArrays<'a>) {
        Stored::save(self, "constraints", arrays);
        self.lagrangian.lower.save("constraints.lower", arrays);
        self.lagrangian.upper.save("constraints.upper", arrays);
        match &self.method {
            Method::Sqp(sqp) => sqp.save("sqp", arrays),
            Method::Multipliers(method) => method.save("augmented", arrays),
        }
    }

    fn load(&mut self, arrays: &NamedArrays<'_>, iterates: &mut Iterates<T>) -> Result<(), Error> {
        let has_same_limits = arrays.values("constraints.lower")
            == Some(&self.lagrangian.lower[..])
            && arrays.values("constraints.upper") == Some(&self.lagrangian.upper[..]);
        require_loaded(has_same_limits.then_some(()))?;
        require_loaded(Stored::load(self, "constraints", arrays))?;
        self.publish_reports(iterates);
        require_loaded(match &mut self.method {
            Method::Sqp(sqp) => sqp.load("sqp", arrays),
            Method::Multipliers(method) => method.load("augmented", arrays),
        })
    }
}
