//! Runs a user's [`Solver`]. The built-in methods schedule their own convergence tests, detect divergence and
//! limit their iterations. This does the same for a solver that only takes steps.

use super::interface::{Assessment, BoxedSolver, Solver, StepOutcome, require_loaded};
use super::iterates::Iterates;
use super::test_exchange::{TestReport, TestTrigger};
use super::test_schedule::{
    GradientThreshold, TestSchedule, fail_if_exhausted, has_reached_iteration_limit,
};
use crate::base::prelude::*;
use crate::base::{ErrorKind, NamedArrays, Stored, filled, require, stored};
use crate::evaluator::{DerivativeOrder, Evaluator, Interrupt};
use crate::termination::{has_diverging_iterates, has_diverging_values, unbounded};

/// The prefix of the solver's own arrays in a checkpoint.
const ARRAY_PREFIX: &str = "solver.";

/// The rejected steps in a row that count as a stall. Halving a trust region so often spans the range of `f32`.
const MAX_REJECTIONS: u64 = 256;

/// The iterations without a lower value or gradient norm that count as a stall, beyond one for each variable.
const MAX_IDLE_ITERATIONS: u64 = 20;

pub(crate) struct CustomSolver<T> {
    solver: BoxedSolver<'static, T>,
    gradient_threshold: GradientThreshold,
    schedule: TestSchedule,
    rejection_count: u64,
    /// The step that the last test recommended, and whether it is still to be tried.
    recommended_step: Box<[f64]>,
    has_recommended_step: bool,
}

stored!(CustomSolver<T> {
    "custom.gradient_threshold": gradient_threshold,
    "": schedule,
    "custom.rejections": rejection_count,
    "custom.step": recommended_step,
    "custom.has_step": has_recommended_step,
});

impl<T: Scalar> CustomSolver<T> {
    pub fn new(solver: BoxedSolver<'static, T>, variable_count: usize) -> Result<Self, Error> {
        Ok(Self {
            solver,
            gradient_threshold: GradientThreshold::default(),
            schedule: TestSchedule::new(0.0),
            rejection_count: 0,
            recommended_step: filled(0.0, variable_count)?.into(),
            has_recommended_step: false,
        })
    }

    /// Moves along the step that the last test recommended, unless that raises the value.
    fn try_recommended_step(
        &mut self,
        iterates: &mut Iterates<T>,
        evaluator: &mut Evaluator<'_, '_, T>,
    ) -> Result<StepOutcome, Interrupt> {
        iterates.move_trial_by(&self.recommended_step, &evaluator.options.region);
        iterates.evaluate_trial(evaluator, DerivativeOrder::GRADIENT)?;
        self.has_recommended_step = false;
        let noise = evaluator.difference_steps().estimate_noise(iterates.current.value);
        if !(iterates.trial.is_finite() && iterates.get_value_change() <= noise) {
            return Ok(StepOutcome::Rejected);
        }
        iterates.accept_trial(iterates.rate);
        Ok(StepOutcome::Accepted)
    }

    /// Validates the point that the solver passed to [`Iterates::accept`], and makes it the current one.
    fn accept_proposal(&self, iterates: &mut Iterates<T>) -> Result<(), Error> {
        let name = self.solver.name();
        let Some((point, rate)) = iterates.proposal.take() else {
            let message = format!(
                "the solver {name} returned StepOutcome::Accepted with no point; return the result of Iterates::accept"
            );
            return Err(ErrorKind::BadInput(message).into());
        };
        require!(
            point.x.len() == iterates.variable_count(),
            "the solver {name} accepted a point of length {}, but there are {} variables",
            point.x.len(),
            iterates.variable_count()
        );
        let start = &iterates.start;
        let is_lower = point.value <= iterates.current.value;
        if point.value == T::neg_infinity()
            || has_diverging_values(start.value, point.value)
            || is_lower && has_diverging_iterates(&start.x, &point.x)
        {
            return Err(unbounded(&start.x, &point.x));
        }
        if !point.is_finite() {
            return Err(ErrorKind::NotFinite(format!(
                "the solver {name} accepted a point whose value or gradient is not finite, after {} iterations; reject a point unless Point::is_finite",
                iterates.iteration_count
            ))
            .into());
        }
        iterates.trial = point;
        iterates.accept_trial(rate);
        Ok(())
    }
}

impl<T: Scalar> Solver<T> for CustomSolver<T> {
    fn name(&self) -> &str {
        self.solver.name()
    }

    fn initialize(
        &mut self,
        iterates: &mut Iterates<T>,
        evaluator: &mut Evaluator<'_, '_, T>,
    ) -> Result<(), Interrupt> {
        self.solver.initialize(iterates, evaluator)
    }

    fn step(
        &mut self,
        iterates: &mut Iterates<T>,
        evaluator: &mut Evaluator<'_, '_, T>,
    ) -> Result<StepOutcome, Interrupt> {
        if self.has_recommended_step {
            return self.try_recommended_step(iterates, evaluator);
        }
        iterates.proposal = None;
        // A resumed run repeats an interrupted iteration, so it needs the difference steps from before it.
        let difference_steps = evaluator.difference_steps().clone();
        let outcome = self.solver.step(iterates, evaluator).inspect_err(|_| {
            evaluator.state_mut().difference_steps = difference_steps;
        })?;
        let is_rejected = outcome == StepOutcome::Rejected;
        self.rejection_count = if is_rejected { self.rejection_count + 1 } else { 0 };
        match outcome {
            StepOutcome::Accepted => {
                self.accept_proposal(iterates).map(|()| outcome).map_err(Into::into)
            }
            StepOutcome::Rejected if self.rejection_count < MAX_REJECTIONS => Ok(outcome),
            StepOutcome::Test(TestTrigger::Exhausted) => Ok(outcome),
            // Every other request counts as a stall, which bounds the number of tests.
            _ => Ok(StepOutcome::Test(self.schedule.get_stall_trigger())),
        }
    }

    fn assess(&self, iterates: &Iterates<T>, evaluator: &Evaluator<'_, '_, T>) -> Assessment {
        let options = evaluator.options;
        let last_event_epoch = iterates.last_progress_epoch.max(self.schedule.last_test_epoch);
        let idle_count = iterates.epoch_count.saturating_sub(last_event_epoch);
        let mut max_idle_count = MAX_IDLE_ITERATIONS + iterates.variable_count() as u64;
        // A non-monotone method gets longer, if it has progressed since the step that the last test recommended.
        if iterates.last_progress_epoch > self.schedule.last_test_epoch + 1 {
            max_idle_count = max_idle_count.max(iterates.epoch_count / 2);
        }
        if has_reached_iteration_limit(iterates, options) {
            Assessment::Test(TestTrigger::Exhausted)
        } else if self.gradient_threshold.is_test_due(iterates, options) {
            Assessment::Test(TestTrigger::Converging)
        } else if idle_count >= max_idle_count
            || evaluator.difference_steps().has_unmeasured_noise()
        {
            Assessment::Test(self.schedule.get_stall_trigger())
        } else {
            Assessment::Continue
        }
    }

    fn restart(
        &mut self,
        mut report: TestReport,
        iterates: &Iterates<T>,
        evaluator: &Evaluator<'_, '_, T>,
    ) -> Result<(), Error> {
        fail_if_exhausted(&mut report, iterates)?;
        self.schedule.record_failure(&report, iterates);
        self.rejection_count = 0;
        if report.trigger == TestTrigger::Converging {
            self.gradient_threshold.record_failure(&report, iterates);
        }
        self.has_recommended_step =
            report.advice.is_verified || report.trigger == TestTrigger::Stalled;
        self.recommended_step.copy_from_slice(&report.advice.step);
        self.solver.restart(report, iterates, evaluator)
    }

    fn save<'a>(&'a self, arrays: &mut NamedArrays<'a>) {
        Stored::save(self, "", arrays);
        let mut own_arrays = NamedArrays::default();
        self.solver.save(&mut own_arrays);
        arrays.append_with_prefix(ARRAY_PREFIX, own_arrays);
    }

    fn load(&mut self, arrays: &NamedArrays<'_>, iterates: &mut Iterates<T>) -> Result<(), Error> {
        require_loaded(Stored::load(self, "", arrays))?;
        self.solver.load(&arrays.select_prefix(ARRAY_PREFIX), iterates)
    }
}
