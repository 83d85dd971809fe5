//! The quasi-Newton iteration (Nocedal and Wright, *Numerical Optimization*, algorithms 6.1 and 7.5).

use super::accuracy::{allows_forward_differences, compute_allowed_increase};
use super::hessian::HessianApproximation;
use super::objective::LineSearchObjective;
use crate::base::prelude::*;
use crate::base::{NamedArrays, Stored, filled, narrow, stored, stored_as_text};
use crate::evaluator::{DerivativeOrder, DifferenceSteps, Evaluator, Interrupt, RunOptions};
use crate::linalg::{add_step, dot, infinity_norm};
use crate::solver::interface::{Assessment, Solver, StepOutcome, require_loaded};
use crate::solver::iterates::Iterates;
use crate::solver::test_exchange::{TestReport, TestTrigger};
use crate::solver::test_schedule::{
    STEP_TOLERANCE, TestSchedule, fail_if_exhausted, has_reached_iteration_limit,
};
use crate::step::{
    Decision, Lbfgs, LineSearch, differentiate_path, project_direction, project_onto_faces,
};
use crate::termination::{has_diverging_iterates, has_diverging_values, unbounded};

/// The pairs that L-BFGS keeps.
pub(crate) const DEFAULT_HISTORY: usize = 10;

/// The first step length after a reset, which changes no variable by more than this fraction of its scale. A longer
/// step can land on a plateau, while the line search soon extends a short one.
const INITIAL_STEP_LENGTH: f64 = 0.1;

/// A long step for a linear model, whose standardised targets have a spread of about 1.
const LONG_STANDARDISED_STEP: f64 = 0.1;

pub(crate) struct QuasiNewton<T> {
    hessian: HessianApproximation<T>,
    /// Whether this is `auto`, which may change from L-BFGS to BFGS, and tests for a saddle even under a `tolerance`.
    is_auto: bool,
    direction: Vec<T>,
    direction_source: DirectionSource,
    line_search: LineSearch,
    /// Whether forward differences give the gradient at the trial, and gave that at the current point.
    trial_uses_forward_differences: bool,
    current_uses_forward_differences: bool,
    schedule: TestSchedule,
}

/// Where the next search direction comes from.
#[derive(Clone, Copy, PartialEq)]
enum DirectionSource {
    /// The Hessian approximation, after a reset.
    Reset,
    Approximation,
    /// The Newton step that a convergence test measured.
    MeasuredStep,
    /// A convergence test has found a lower point, which needs no line search.
    LowerPoint,
    /// The same, and that point is to be tested at once.
    FinalLowerPoint,
    /// There is no direction: the current gradient is to be computed again, by central differences.
    Reevaluation,
}

stored!(QuasiNewton<T> {
    "": hessian,
    "direction": direction,
    "direction.origin": direction_source,
    "search": line_search,
    "trial.is_rough": trial_uses_forward_differences,
    "is_rough": current_uses_forward_differences,
    "": schedule,
});
stored_as_text!(DirectionSource {
    "restart": Reset,
    "memory": Approximation,
    "advised": MeasuredStep,
    "jump": LowerPoint,
    "last jump": FinalLowerPoint,
    "refine": Reevaluation,
});

/// One evaluation on the search path, as the line search takes it.
struct PathSample {
    value_change: f64,
    derivative: f64,
    /// The change that the first gradient predicts, if the path is not a straight line.
    predicted_change: Option<f64>,
}

impl PathSample {
    fn without_derivative(value_change: f64) -> Self {
        Self { value_change, derivative: f64::NAN, predicted_change: None }
    }
}

impl<T: Scalar> QuasiNewton<T> {
    pub fn auto(variable_count: usize, options: &RunOptions) -> Result<Self, Error> {
        let hessian = HessianApproximation::auto(variable_count, DEFAULT_HISTORY, options)?;
        Self::new(variable_count, hessian, true)
    }

    pub fn bfgs(variable_count: usize) -> Result<Self, Error> {
        Self::new(variable_count, HessianApproximation::dense(variable_count)?, false)
    }

    pub fn lbfgs(variable_count: usize, history: usize) -> Result<Self, Error> {
        let hessian =
            HessianApproximation::LimitedMemory(Lbfgs::new(variable_count, history, false)?);
        Self::new(variable_count, hessian, false)
    }

    fn new(
        variable_count: usize,
        hessian: HessianApproximation<T>,
        is_auto: bool,
    ) -> Result<Self, Error> {
        // A few pairs miss the directions of lowest curvature, and so underestimate the distance to the minimum.
        let step_threshold =
            if hessian.is_dense() { 4.0 * STEP_TOLERANCE } else { STEP_TOLERANCE / 2.0 };
        Ok(Self {
            hessian,
            is_auto,
            direction: filled(T::zero(), variable_count)?,
            direction_source: DirectionSource::Reset,
            line_search: LineSearch::default(),
            trial_uses_forward_differences: false,
            current_uses_forward_differences: false,
            schedule: TestSchedule::new(step_threshold),
        })
    }

    /// One iteration on `objective`: a search direction, a line search, and the update of the Hessian approximation.
    pub(in crate::solver) fn iterate(
        &mut self,
        iterates: &mut Iterates<T>,
        options: &RunOptions,
        objective: &mut dyn LineSearchObjective<T>,
    ) -> Result<StepOutcome, Interrupt> {
        let is_new_iteration = !iterates.is_trial_pending();
        if is_new_iteration && has_reached_iteration_limit(iterates, options) {
            return Ok(StepOutcome::Test(TestTrigger::Exhausted));
        }
        match self.direction_source {
            DirectionSource::LowerPoint | DirectionSource::FinalLowerPoint => {
                return self.move_to_lower_point(iterates, options, objective);
            }
            DirectionSource::Reevaluation => return self.reevaluate_gradient(iterates, objective),
            _ => {}
        }
        if is_new_iteration
            && let Some(outcome) =
                self.choose_direction(iterates, options, objective.difference_steps())
        {
            return Ok(outcome);
        }
        if !self.search_line(iterates, options, objective)? {
            return Ok(self.recover_from_stall(iterates, options));
        }
        self.hessian.update(&iterates.current, &iterates.trial, &options.region);
        Ok(self.accept_trial(iterates))
    }

    /// Sets the direction and begins its line search. Returns an outcome if the iteration ends without one.
    fn choose_direction(
        &mut self,
        iterates: &Iterates<T>,
        options: &RunOptions,
        difference_steps: &DifferenceSteps,
    ) -> Option<StepOutcome> {
        let region = &*options.region;
        let current = &iterates.current;
        self.switch_to_dense_if_slow(iterates, options, false);
        let source = self.direction_source;
        if source != DirectionSource::MeasuredStep
            && (current.gradient_norm == T::zero() || self.has_stagnated(iterates, options))
        {
            return Some(self.recover_from_stall(iterates, options));
        }

        self.direction_source = DirectionSource::Approximation;
        if source == DirectionSource::Reset {
            self.hessian.reset(iterates, region);
        }
        let mut derivative = match source {
            DirectionSource::MeasuredStep => dot(&self.direction, &current.gradient),
            _ => self.hessian.compute_direction(current, region, &mut self.direction),
        };
        let mut breakpoint = f64::INFINITY;
        if !region.is_unrestricted() {
            (derivative, breakpoint) = project_direction(region, current, &mut self.direction);
        }

        let noise = difference_steps.estimate_noise(current.value);
        if source == DirectionSource::Approximation
            && !self.current_uses_forward_differences
            && self.schedule.is_test_due(
                iterates,
                options,
                &self.direction,
                -derivative / 2.0,
                noise,
            )
        {
            return Some(StepOutcome::Test(TestTrigger::Converging));
        }
        if !(derivative < 0.0 && derivative.is_finite()) {
            return Some(self.recover_from_stall(iterates, options));
        }
        let step_length = if source == DirectionSource::Reset { INITIAL_STEP_LENGTH } else { 1.0 };
        let allowed_increase = compute_allowed_increase(iterates, options, difference_steps);
        self.line_search = LineSearch::new(step_length, derivative, allowed_increase, breakpoint);
        self.trial_uses_forward_differences = allows_forward_differences(
            iterates,
            options,
            difference_steps,
            &self.direction,
            derivative,
        );
        None
    }

    /// Runs the line search to its end. Returns whether it accepts the trial.
    fn search_line(
        &mut self,
        iterates: &mut Iterates<T>,
        options: &RunOptions,
        objective: &mut dyn LineSearchObjective<T>,
    ) -> Result<bool, Interrupt> {
        loop {
            let Some(sample) = self.sample_path(iterates, options, objective)? else {
                return Ok(false);
            };
            match self.line_search.add_trial(
                sample.value_change,
                sample.derivative,
                sample.predicted_change,
            ) {
                Decision::Retry => {}
                Decision::Accept => return Ok(true),
                Decision::Fail => return Ok(false),
                Decision::Unbounded => {
                    return Err(unbounded(&iterates.start.x, &iterates.trial.x).into());
                }
            }
        }
    }

    /// Evaluates the trial at the line search's step length. `None` if no evaluation there could show progress.
    fn sample_path(
        &self,
        iterates: &mut Iterates<T>,
        options: &RunOptions,
        objective: &mut dyn LineSearchObjective<T>,
    ) -> Result<Option<PathSample>, Interrupt> {
        let region = &*options.region;
        if !iterates.is_trial_pending() {
            let Iterates { current, trial, .. } = &mut *iterates;
            let step_norm =
                add_step(&current.x, self.line_search.step_length, &self.direction, &mut trial.x)
                    .as_f64();
            if !region.is_unrestricted() {
                project_onto_faces(region, current, &mut trial.x);
            }
            if step_norm.is_nan() && infinity_norm(&trial.x).is_nan() {
                return Ok(Some(PathSample::without_derivative(f64::NAN)));
            }
            if self.is_step_unresolvable(iterates, options, objective.difference_steps(), step_norm)
            {
                return Ok(None);
            }
        }
        let max_value = iterates.current.value.as_f64() + self.line_search.noise_level;
        let order = DerivativeOrder::gradient_below(max_value, self.trial_uses_forward_differences);
        self.evaluate_trial(iterates, objective, order)?;

        let Iterates { current, trial, .. } = &*iterates;
        let value_change = iterates.get_value_change();
        Ok(Some(if !trial.is_finite() {
            // Finite differences skip the gradient above `max_value`, where the value is still valid.
            let is_valid = value_change == f64::NEG_INFINITY
                || options.structure.uses_differences && value_change > 0.0;
            PathSample::without_derivative(if is_valid { value_change } else { f64::NAN })
        } else if region.is_unrestricted() {
            let derivative = dot(&self.direction, &trial.gradient);
            PathSample { value_change, derivative, predicted_change: None }
        } else {
            let (derivative, predicted) =
                differentiate_path(region, current, &self.direction, trial);
            PathSample { value_change, derivative, predicted_change: Some(predicted) }
        }))
    }

    /// Evaluates the trial, and fails if it shows that the objective is unbounded.
    #[inline(always)]
    fn evaluate_trial(
        &self,
        iterates: &mut Iterates<T>,
        objective: &mut dyn LineSearchObjective<T>,
        order: DerivativeOrder,
    ) -> Result<(), Interrupt> {
        objective.evaluate_trial(iterates, order)?;
        let Iterates { start, trial, .. } = &*iterates;
        // Testing the variables takes a pass over them, so ordinary steps are only sampled.
        let tests_variables = (self.line_search.step_length > 1.0
            || iterates.epoch_count.is_multiple_of(8))
            && iterates.get_value_change() <= 0.0;
        if has_diverging_values(start.value, trial.value)
            || tests_variables && has_diverging_iterates(&start.x, &trial.x)
        {
            return Err(unbounded(&start.x, &trial.x).into());
        }
        Ok(())
    }

    /// Takes the whole step to the lower point that a convergence test has found.
    fn move_to_lower_point(
        &mut self,
        iterates: &mut Iterates<T>,
        options: &RunOptions,
        objective: &mut dyn LineSearchObjective<T>,
    ) -> Result<StepOutcome, Interrupt> {
        self.line_search = LineSearch::new(1.0, 0.0, 0.0, f64::INFINITY);
        self.trial_uses_forward_differences = false;
        if add_step(&iterates.current.x, 1.0, &self.direction, &mut iterates.trial.x) == T::zero() {
            return Ok(self.recover_from_stall(iterates, options));
        }
        options.region.project(&mut iterates.trial.x);
        self.evaluate_trial(iterates, objective, DerivativeOrder::GRADIENT)?;
        if !iterates.trial.is_finite() {
            return Ok(self.give_up());
        }
        self.direction_source = match self.direction_source {
            DirectionSource::LowerPoint => DirectionSource::Approximation,
            _ => DirectionSource::Reset,
        };
        Ok(self.accept_trial(iterates))
    }

    /// Replaces the forward-difference gradient of the current point by a central one.
    fn reevaluate_gradient(
        &mut self,
        iterates: &mut Iterates<T>,
        objective: &mut dyn LineSearchObjective<T>,
    ) -> Result<StepOutcome, Interrupt> {
        iterates.move_trial_to_current();
        self.evaluate_trial(iterates, objective, DerivativeOrder::GRADIENT)?;
        if !iterates.trial.is_finite() {
            return Ok(self.give_up());
        }
        core::mem::swap(&mut iterates.current, &mut iterates.trial);
        self.direction_source = DirectionSource::Approximation;
        self.current_uses_forward_differences = false;
        self.schedule.last_test_epoch = iterates.epoch_count;
        Ok(StepOutcome::Rejected)
    }

    fn accept_trial(&mut self, iterates: &mut Iterates<T>) -> StepOutcome {
        self.current_uses_forward_differences = self.trial_uses_forward_differences;
        iterates.accept_trial(self.line_search.step_length);
        StepOutcome::Accepted
    }

    /// Tries a more accurate gradient, then a dense approximation, and then the convergence test.
    fn recover_from_stall(&mut self, iterates: &Iterates<T>, options: &RunOptions) -> StepOutcome {
        if self.current_uses_forward_differences {
            self.direction_source = DirectionSource::Reevaluation;
            return StepOutcome::Rejected;
        }
        let has_gradient = iterates.current.gradient_norm != T::zero();
        if has_gradient && self.switch_to_dense_if_slow(iterates, options, true) {
            return StepOutcome::Rejected;
        }
        self.direction_source = DirectionSource::Reset;
        StepOutcome::Test(self.schedule.get_stall_trigger())
    }

    fn give_up(&mut self) -> StepOutcome {
        self.direction_source = DirectionSource::Reset;
        self.current_uses_forward_differences = false;
        StepOutcome::Test(TestTrigger::Exhausted)
    }

    /// Returns whether `auto` has changed from L-BFGS to BFGS.
    fn switch_to_dense_if_slow(
        &mut self,
        iterates: &Iterates<T>,
        options: &RunOptions,
        has_stalled: bool,
    ) -> bool {
        let epoch_count = iterates.epoch_count;
        let has_switched = self.is_auto
            && self.hessian.switch_to_dense_if_slow(
                epoch_count,
                self.direction.len(),
                options,
                has_stalled,
            );
        if has_switched {
            self.direction_source = DirectionSource::Approximation;
            self.schedule.last_test_epoch = epoch_count;
        }
        has_switched
    }

    /// At the limit of precision the line search still accepts steps, but they make no progress.
    fn has_stagnated(&self, iterates: &Iterates<T>, options: &RunOptions) -> bool {
        // A finite-difference gradient cannot show progress that the values do not.
        let uses_differences = options.structure.uses_differences;
        let last_progress_epoch = if uses_differences {
            iterates.last_improvement_epoch
        } else {
            iterates.last_progress_epoch
        };
        let idle_count = iterates
            .epoch_count
            .saturating_sub(last_progress_epoch.max(self.schedule.last_test_epoch));
        // Where the values are too coarse to show progress, the gradient norm of L-BFGS may not fall for long.
        let max_idle_count = match self.hessian.is_dense() {
            true => 20 + self.direction.len() as u64,
            false => (iterates.epoch_count / 2).max(20),
        };
        idle_count >= max_idle_count
            || idle_count >= 3 && (uses_differences || iterates.is_step_within_ulps(1024.0))
    }

    /// Whether rounding or noise accounts for all that a trial at this `step_norm` could gain.
    fn is_step_unresolvable(
        &self,
        iterates: &Iterates<T>,
        options: &RunOptions,
        difference_steps: &DifferenceSteps,
        step_norm: f64,
    ) -> bool {
        let LineSearch { step_length, initial_derivative: derivative, .. } = self.line_search;
        let value = iterates.current.value;
        let is_below_noise = options.structure.uses_differences
            && step_length < 1.0
            && self.line_search.has_retried()
            && -step_length * derivative < difference_steps.estimate_noise(value);
        // A linear model can owe a long, flat direction to the rounding of its data.
        let follows_data_rounding = step_norm > LONG_STANDARDISED_STEP
            && options.structure.data_rounding.as_ref().is_some_and(|data_rounding| {
                let curvature = -derivative * step_length / (step_norm * step_norm);
                data_rounding.explains(value.as_f64(), derivative, curvature, &self.direction)
            });
        step_norm == 0.0 || is_below_noise || follows_data_rounding
    }
}

impl<T: Scalar> Solver<T> for QuasiNewton<T> {
    fn name(&self) -> &str {
        if self.hessian.is_dense() { "bfgs" } else { "lbfgs" }
    }

    fn step(
        &mut self,
        iterates: &mut Iterates<T>,
        evaluator: &mut Evaluator<'_, '_, T>,
    ) -> Result<StepOutcome, Interrupt> {
        self.iterate(iterates, evaluator.options, evaluator)
    }

    fn assess(&self, iterates: &Iterates<T>, evaluator: &Evaluator<'_, '_, T>) -> Assessment {
        if self.is_auto
            && evaluator.options.stopping_rules.is_tolerance_met(iterates.current.gradient_norm)
        {
            return Assessment::Test(TestTrigger::ToleranceMet);
        }
        // After the start, only a `FinalLowerPoint` is accepted with a reset.
        let is_at_final_point = self.direction_source == DirectionSource::Reset
            && iterates.epoch_count > 0
            && self.schedule.allows_stall();
        match is_at_final_point || evaluator.difference_steps().has_unmeasured_noise() {
            true => Assessment::Test(TestTrigger::Stalled),
            false => Assessment::Continue,
        }
    }

    /// Continues from the measured curvature, along the step that the test found.
    fn restart(
        &mut self,
        mut report: TestReport,
        iterates: &Iterates<T>,
        evaluator: &Evaluator<'_, '_, T>,
    ) -> Result<(), Error> {
        fail_if_exhausted(&mut report, iterates)?;
        self.schedule.record_failure(&report, iterates);
        if iterates.epoch_count == 0 {
            self.hessian.reset(iterates, &evaluator.options.region);
        }
        self.hessian.adopt_measured_curvature(&report);
        narrow(&report.advice.step, &mut self.direction);
        self.direction_source = if !report.advice.is_verified {
            DirectionSource::MeasuredStep
        } else if report.advice.is_last && report.trigger == TestTrigger::Stalled {
            DirectionSource::FinalLowerPoint
        } else {
            DirectionSource::LowerPoint
        };
        Ok(())
    }

    fn save<'a>(&'a self, arrays: &mut NamedArrays<'a>) {
        Stored::save(self, "", arrays);
    }

    fn load(&mut self, arrays: &NamedArrays<'_>, _: &mut Iterates<T>) -> Result<(), Error> {
        require_loaded(Stored::load(self, "", arrays))
    }
}
