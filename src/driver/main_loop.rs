//! The loop that every method runs in: its stopping rules, its steps and its convergence tests.

use super::control::{Control, Ending, ResultPoint};
use super::convergence::{ActiveTest, GradientVerification};
use super::method::Method;
use super::state::{Phase, SearchState};
use crate::base::prelude::*;
use crate::base::{ErrorKind, Stop, narrow};
use crate::evaluator::{
    DerivativeOrder, Evaluator, Interrupt, InterruptCause, ObserverInterest, Point,
};
use crate::solver::{
    Assessment, StepOutcome, StepStage, TestReport, TestTrigger, suggest_stable_rate,
};
use crate::termination::{Advice, Verdict};

/// The epochs without a better score that end a run under early stopping, unless the caller sets `patience`.
const DEFAULT_MAX_EPOCHS_WITHOUT_IMPROVEMENT: u64 = 10;

/// Why [`Driver::advance`] has returned.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum RunEvent {
    /// There is a new iterate for the observers.
    Iterate,
    /// A `Stepper`'s owner must evaluate the pending point.
    Suspended,
    Ended,
}

/// The parts of a run, borrowed until its next event.
pub(super) struct Driver<'a, 'solver, 'problem, T: Scalar> {
    pub search: &'a mut SearchState<'solver, T>,
    pub control: &'a mut Control<T>,
    pub evaluator: Evaluator<'a, 'problem, T>,
    pub method: &'a Method<T>,
}

impl<T: Scalar> Driver<'_, '_, '_, T> {
    /// Runs until an observer or a `Stepper`'s owner has something to do.
    pub fn advance(&mut self) -> RunEvent {
        loop {
            match self.take_action() {
                Ok(None) => {}
                Ok(Some(event)) => return event,
                Err(Interrupt(InterruptCause::Suspended)) => return RunEvent::Suspended,
                Err(Interrupt(InterruptCause::BudgetExhausted(stop))) => self.stop_on_budget(stop),
                Err(Interrupt(InterruptCause::Failed(error))) => self.fail(error),
            }
        }
    }

    #[inline(always)]
    fn take_action(&mut self) -> Result<Option<RunEvent>, Interrupt> {
        if self.control.test.is_some() {
            return self.continue_test().map(|()| None);
        }
        if let Some(ending) = &self.control.ending {
            return match ending.point {
                ResultPoint::UnevaluatedTrial => self.evaluate_last_iterate().map(|()| None),
                _ => Ok(Some(RunEvent::Ended)),
            };
        }
        #[cfg(feature = "serde")]
        if self.control.verification.is_some() {
            return self.verify_objective().map(|()| None);
        }
        match self.search.phase {
            Phase::Start => self.evaluate_start(),
            Phase::Review => self.apply_stopping_rules().map(|()| None),
            Phase::Step => self.step(),
            Phase::Test(trigger) => self.begin_test(trigger).map(|()| None),
        }
    }

    #[cfg(feature = "serde")]
    #[cold]
    fn verify_objective(&mut self) -> Result<(), Interrupt> {
        let Some(verification) = &mut self.control.verification else { return Ok(()) };
        let result = verification.run(&mut self.search.iterates, &mut self.evaluator);
        self.control.has_no_point = matches!(result, Err(Interrupt(InterruptCause::Failed(_))));
        result?;
        self.control.verification = None;
        self.evaluator.state_mut().budget.enforces_deadline = true;
        Ok(())
    }

    fn evaluate_start(&mut self) -> Result<Option<RunEvent>, Interrupt> {
        let SearchState { iterates, solver, phase, .. } = self.search;
        let evaluator = &mut self.evaluator;
        let result =
            evaluator.evaluate_mandatory_point(&mut iterates.trial, DerivativeOrder::GRADIENT);
        // A budget that interrupts the finite differences still leaves a point to return.
        if let Err(Interrupt(InterruptCause::Suspended | InterruptCause::Failed(_))) = result {
            return result.map(|()| None);
        }
        if !iterates.trial.is_finite() {
            return Err(describe_non_finite_start(&iterates.trial, evaluator).into());
        }
        iterates.accept_start();
        evaluator.state_mut().set_typical_x(&iterates.start.x);
        evaluator.state_mut().budget.enforces_deadline = true;
        let initialization = solver.initialize(iterates, evaluator);
        self.control.has_no_point =
            matches!(initialization, Err(Interrupt(InterruptCause::Failed(_))));
        initialization.and(result)?;
        evaluator.commit();
        *phase = Phase::Review;
        Ok(self.report_iterate())
    }

    /// Applies the rules that read the value and the gradient of a new current point.
    #[inline(always)]
    fn apply_stopping_rules(&mut self) -> Result<(), Interrupt> {
        let SearchState { iterates, solver, .. } = &*self.search;
        let rules = &self.evaluator.options.stopping_rules;
        let assessment = solver.assess(iterates, &self.evaluator);
        let is_target_met =
            rules.target.is_some_and(|target| iterates.current.value.as_f64() <= target)
                && iterates.current_constraints.as_ref().is_none_or(|report| report.is_feasible);
        let (max_idle_epochs, improvement_epoch) = match self.search.get_active_early_stopping() {
            Some(state) => (
                rules
                    .max_epochs_without_improvement
                    .or(Some(DEFAULT_MAX_EPOCHS_WITHOUT_IMPROVEMENT)),
                state.best_epoch,
            ),
            None => (rules.max_epochs_without_improvement, iterates.last_improvement_epoch),
        };
        let is_idle =
            max_idle_epochs.is_some_and(|limit| iterates.epoch_count - improvement_epoch >= limit);
        match assessment {
            Assessment::Test(TestTrigger::ToleranceMet) => {
                self.search.phase = Phase::Test(TestTrigger::ToleranceMet)
            }
            _ if rules.is_tolerance_met(iterates.current.gradient_norm) => {
                self.stop(Stop::Tolerance)
            }
            _ if is_target_met => self.stop(Stop::Target),
            Assessment::Test(trigger) => self.search.phase = Phase::Test(trigger),
            _ if is_idle => self.stop(Stop::Patience),
            // The caller's limit on idle epochs replaces the solver's own.
            Assessment::Plateau if max_idle_epochs.is_none() => self.stop(Stop::Plateau),
            Assessment::Diverged(error) if max_idle_epochs.is_none() => return Err(error.into()),
            _ => self.search.phase = Phase::Step,
        }
        Ok(())
    }

    /// Lets the solver take one iteration.
    #[inline(always)]
    fn step(&mut self) -> Result<Option<RunEvent>, Interrupt> {
        let SearchState { iterates, solver, phase, .. } = self.search;
        let rules = &self.evaluator.options.stopping_rules;
        // The pass that ends an epoch evaluates a step that has been counted already.
        if !(iterates.is_within_epoch && iterates.is_trial_pending()) {
            if rules.max_iterations.is_some_and(|limit| iterates.iteration_count >= limit) {
                return Err(Interrupt::from_budget(Stop::MaxIterations));
            }
            if rules.max_epochs.is_some_and(|limit| iterates.epoch_count >= limit) {
                return Err(Interrupt::from_budget(Stop::MaxEpochs));
            }
        }
        let outcome = solver.step(iterates, &mut self.evaluator)?;
        self.evaluator.commit();
        match outcome {
            StepOutcome::Accepted if iterates.stage == StepStage::Idle => *phase = Phase::Review,
            StepOutcome::Accepted | StepOutcome::Rejected => {}
            StepOutcome::Test(trigger) => *phase = Phase::Test(trigger),
        }
        Ok(if outcome == StepOutcome::Accepted { self.report_iterate() } else { None })
    }

    /// The event for a new iterate, if any observer reads it.
    #[inline(always)]
    fn report_iterate(&self) -> Option<RunEvent> {
        let required_interest = match self.search.iterates.is_within_epoch {
            true => ObserverInterest::Batches,
            false => ObserverInterest::Values,
        };
        (self.evaluator.options.observer_interest >= required_interest).then_some(RunEvent::Iterate)
    }

    #[cold]
    fn begin_test(&mut self, trigger: TestTrigger) -> Result<(), Interrupt> {
        let SearchState { iterates, solver, phase, .. } = self.search;
        let rules = &self.evaluator.options.stopping_rules;
        // A resumed run may have another tolerance.
        if trigger == TestTrigger::ToleranceMet
            && !rules.is_tolerance_met(iterates.current.gradient_norm)
        {
            *phase = Phase::Review;
            return Ok(());
        }
        let model = solver.curvature_model(iterates, &self.evaluator);
        if model.evidence.is_some() {
            self.control.evidence = model.evidence;
            self.stop(Stop::Stationary);
        } else {
            self.control.test =
                Some(ActiveTest::for_convergence(trigger, model, iterates, &self.evaluator)?);
        }
        Ok(())
    }

    /// Runs the active test to its verdict, and acts on that.
    #[cold]
    fn continue_test(&mut self) -> Result<(), Interrupt> {
        let Some(test) = &mut self.control.test else { return Ok(()) };
        let verdict = test.run(&mut self.search.iterates.trial, &mut self.evaluator)?;
        let is_at_best_point = test.is_at_best_point;
        self.control.test = None;
        match (verdict, self.search.phase) {
            (Verdict::Fault(error), _) => self.control.set_error(error),
            (Verdict::Sound { .. }, _) if self.control.ending.is_none() => {
                self.stop(Stop::Tolerance)
            }
            (Verdict::Sound { curvature }, _) => self.lower_suggested_rate(curvature),
            (Verdict::Minimum(evidence), _) => {
                self.control.evidence = Some(evidence);
                match is_at_best_point {
                    true => {
                        self.control.ending =
                            Some(Ending { result: Ok(Stop::Stationary), point: ResultPoint::Best })
                    }
                    false => self.stop(Stop::Stationary),
                }
            }
            (Verdict::Onward(advice), Phase::Test(trigger)) => {
                self.restart_solver(trigger, *advice)?
            }
            (Verdict::Onward(_), _) => {}
        }
        Ok(())
    }

    /// Continues after a test that the point did not pass, with what that test has measured.
    fn restart_solver(&mut self, trigger: TestTrigger, mut advice: Advice) -> Result<(), Error> {
        let SearchState { iterates, solver, phase, .. } = self.search;
        narrow(&advice.typical_x, &mut iterates.start.x);
        self.evaluator.state_mut().set_typical_x(&iterates.start.x);
        let measured_steps = advice.intervals.take();
        let noise = advice.noise;
        solver.restart(TestReport { trigger, advice }, iterates, &self.evaluator)?;
        let difference_steps = &mut self.evaluator.state_mut().difference_steps;
        if let Some(measured_steps) = measured_steps {
            *difference_steps = measured_steps;
        }
        difference_steps.noise = noise;
        self.evaluator.commit();
        *phase = Phase::Step;
        Ok(())
    }

    /// Lowers a divergence's suggested rate to suit the `curvature` at the start.
    fn lower_suggested_rate(&mut self, curvature: f64) {
        if let Some(Ending { result: Err(error), .. }) = &mut self.control.ending
            && let ErrorKind::Diverged { rate, suggested_rate, swapped } = *error.kind()
        {
            let suggested_rate = suggest_stable_rate(self.method.gain(), suggested_rate, curvature);
            *error = ErrorKind::Diverged { rate, suggested_rate, swapped }.into();
        }
    }

    /// Takes the pass over all rows for a run that ends within an epoch.
    #[cold]
    fn evaluate_last_iterate(&mut self) -> Result<(), Interrupt> {
        let SearchState { iterates, solver, .. } = self.search;
        self.evaluator.evaluate_mandatory_point(&mut iterates.trial, DerivativeOrder::GRADIENT)?;
        if let Some(ending) = &mut self.control.ending {
            ending.point = ResultPoint::Trial;
        }
        match solver.assess(iterates, &self.evaluator) {
            Assessment::Diverged(error) => Err(error.into()),
            _ => Ok(()),
        }
    }

    #[cold]
    fn stop_on_budget(&mut self, stop: Stop) {
        let was_testing = self.control.test.take().is_some();
        if !was_testing {
            return self.stop(stop);
        }
        // A `tolerance` that is met stands, even if the test for a saddle is unfinished.
        let is_tolerance_met = self.search.phase == Phase::Test(TestTrigger::ToleranceMet);
        let result = Ok(if is_tolerance_met { Stop::Tolerance } else { stop });
        self.control.ending.get_or_insert(Ending { result, point: ResultPoint::Current });
    }

    /// Ends the run without an error, once a wrong gradient has been ruled out where no convergence test would
    /// detect it.
    #[cold]
    fn stop(&mut self, stop: Stop) {
        let has_spare_evaluation = self.evaluator.budget().count_remaining() > 0;
        let stop = self.control.set_stop(stop, self.search, has_spare_evaluation);
        let iterates = &self.search.iterates;
        // Under constraints the value can rightly end above the start's.
        let has_increased =
            iterates.current.value > iterates.start.value && iterates.current_constraints.is_none();
        match stop {
            Stop::Tolerance if iterates.current.has_unwritten_gradient_entry() => {
                self.verify_gradient(GradientVerification::CurrentPoint);
            }
            Stop::Stationary if has_increased => self.verify_gradient(GradientVerification::Start),
            Stop::Plateau if iterates.get_total_reduction() == 0.0 => {
                self.verify_gradient(GradientVerification::Start)
            }
            _ => {}
        }
    }

    /// Ends the run with `error`, unless a wrong gradient proves to be its cause.
    #[cold]
    fn fail(&mut self, error: Error) {
        let verification = match error.kind() {
            ErrorKind::Diverged { .. } => Some(GradientVerification::StartWithCurvature),
            ErrorKind::Infeasible => Some(GradientVerification::CurrentPoint),
            _ => None,
        };
        self.control.set_error(error);
        if let Some(verification) = verification.filter(|_| !self.control.has_no_point) {
            // The probes overwrite the trial, so a checkpoint continues from the current point.
            self.search.phase = Phase::Step;
            self.search.iterates.abandon_step();
            self.verify_gradient(verification);
        }
    }

    fn verify_gradient(&mut self, verification: GradientVerification) {
        let SearchState { iterates, solver, .. } = self.search;
        let model = solver.curvature_model(iterates, &self.evaluator);
        self.control.test =
            ActiveTest::for_gradient(verification, model, iterates, &self.evaluator);
    }
}

fn describe_non_finite_start<T: Scalar>(
    start: &Point<T>,
    evaluator: &Evaluator<'_, '_, T>,
) -> Error {
    let (symptom, remedy) = match start.gradient.iter().position(|entry| !entry.is_finite()) {
        Some(i) if start.value.is_finite() => (
            format!("gradient entry {i} is {}", start.gradient[i]),
            "a root or a distance has no derivative at zero, so start beside such a point, or check the gradient's code",
        ),
        _ => (
            format!("the value is {}", start.value),
            "start inside the objective's domain, and check its data for NaN",
        ),
    };
    let cause = evaluator.describe_non_finite_term().map(|term| term + ", so ").unwrap_or_default();
    ErrorKind::NotFinite(format!("{cause}{symptom} at the start; {remedy}")).into()
}
