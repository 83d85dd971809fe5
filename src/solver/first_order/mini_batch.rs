//! The solver for an update rule on batches. Each epoch ends with a pass over all rows, and only those passes decide
//! how the run ends.

use super::divergence::{describe_divergence, fail_if_blocked, has_rate_changed};
use super::fast_path::CompiledRule;
use super::sparse_steps::take_sparse_steps;
use super::stochastic::{BatchOutcome, StochasticDescent};
use crate::base::prelude::*;
use crate::base::{ErrorKind, NamedArrays, Stored, stored};
use crate::evaluator::{DerivativeOrder, Evaluator, Interrupt, ObserverInterest, RunOptions};
use crate::linalg::distance;
use crate::rules::Update;
use crate::solver::interface::{Assessment, Solver, StepOutcome, require_loaded};
use crate::solver::iterates::{Iterates, StepStage};
use crate::solver::test_exchange::{CurvatureModel, TestReport, TestTrigger};
use crate::solver::test_schedule::GradientThreshold;
use crate::termination::{has_diverging_iterates, unbounded};
use alloc::sync::Arc;

/// A run with no budget fails once it has taken both this many epochs and this many iterations.
const MAX_EPOCHS: f64 = 1e5;
const MAX_ITERATIONS: f64 = 1e6;

/// The relative reduction of the loss that counts as an improvement.
const MIN_RELATIVE_IMPROVEMENT: f64 = 1e-4;

pub(super) struct MiniBatchSolver<T: Scalar> {
    descent: StochasticDescent<T>,
    /// The rule again, if the options allow the fast path.
    compiled_rule: Option<Arc<dyn CompiledRule<T>>>,
    /// Whether sparse steps are allowed, and have not proved too dense.
    tries_sparse_steps: bool,
    /// The passes before this epoch may omit the gradient.
    first_gradient_epoch: u64,
    gradient_threshold: GradientThreshold,
    /// The last epoch with a significant improvement, and its loss.
    improvement_epoch: u64,
    improvement_loss: Option<f64>,
}

stored!(MiniBatchSolver<T> {
    "": descent,
    "threshold": gradient_threshold,
    "batches.notable_at": improvement_epoch,
    "batches.notable_loss": improvement_loss,
});

impl<T: Scalar> MiniBatchSolver<T> {
    pub fn new(
        update: Update<T>,
        compiled_rule: Option<Arc<dyn CompiledRule<T>>>,
        variable_count: usize,
        batch_size: usize,
        options: &RunOptions,
    ) -> Result<Self, Error> {
        let rules = &options.stopping_rules;
        let is_observed = options.observer_interest >= ObserverInterest::Batches;
        Ok(Self {
            compiled_rule: compiled_rule.filter(|_| !is_observed),
            tries_sparse_steps: !is_observed
                && update.rule.is_vanilla()
                && !update.clips()
                && options.region.lower.is_empty(),
            descent: StochasticDescent::new(update, variable_count, batch_size, options)?,
            first_gradient_epoch: if options.may_omit_gradients() {
                rules.max_epochs.unwrap_or(u64::MAX)
            } else {
                0
            },
            gradient_threshold: GradientThreshold::default(),
            improvement_epoch: 0,
            improvement_loss: None,
        })
    }

    /// Evaluates the next batch and steps on it. If no observer sees batches, it may go on through many more.
    #[inline]
    fn step_on_batch(
        &mut self,
        iterates: &mut Iterates<T>,
        evaluator: &mut Evaluator<'_, '_, T>,
    ) -> Result<BatchOutcome, Interrupt> {
        let descent = &mut self.descent;
        let cursor = descent.get_cursor(iterates);
        let mut value = evaluator.evaluate_batch(&mut iterates.trial, cursor, false)?;
        if self.tries_sparse_steps && !descent.is_last_batch() {
            return take_sparse_steps(
                descent,
                iterates,
                evaluator,
                value,
                &mut self.tries_sparse_steps,
            );
        }
        if let Some(rule) = &self.compiled_rule
            && descent.is_routine_batch(iterates, value)
            && let Some(outcome) =
                rule.take_batch_steps(descent, iterates, evaluator, &mut value)?
        {
            return Ok(outcome);
        }
        Ok(descent.apply_rule(iterates, evaluator.options, value)?)
    }

    /// Takes the pass over all rows, and accepts its point.
    fn end_epoch(
        &mut self,
        iterates: &mut Iterates<T>,
        evaluator: &mut Evaluator<'_, '_, T>,
    ) -> Result<StepOutcome, Interrupt> {
        let order = self.choose_full_pass_order(iterates);
        iterates.evaluate_trial(evaluator, order)?;
        iterates.is_within_epoch = false;
        if !order.requires_gradient_at(iterates.trial.value.as_f64()) {
            // The last norm stands in. The driver computes the true one if the run returns this point.
            iterates.trial.gradient_norm = iterates.current.gradient_norm;
        }
        if let Err(error) = self.descent.detect_divergence(iterates) {
            self.descent.restart_or_fail(iterates, error)?;
            return Ok(StepOutcome::Rejected);
        }
        if has_diverging_iterates(&iterates.start.x, &iterates.trial.x) {
            return Err(unbounded(&iterates.start.x, &iterates.trial.x).into());
        }
        iterates.end_epoch();

        let start_loss = iterates.start.value.as_f64();
        let loss = iterates.current.value.as_f64();
        if let Some(prodigy) = &mut self.descent.prodigy {
            let best_loss = iterates.best_value().as_f64();
            prodigy.record_loss(
                iterates.epoch_count,
                loss,
                best_loss,
                iterates.get_total_reduction(),
            );
        }
        // An offset would inflate the loss, so the reduction so far limits its magnitude.
        let magnitude = loss.abs().min((start_loss - loss).abs());
        let min_improvement = MIN_RELATIVE_IMPROVEMENT * magnitude + 4.0 * T::EPSILON * loss.abs();
        if loss < self.improvement_loss.unwrap_or(start_loss) - min_improvement {
            self.improvement_epoch = iterates.epoch_count;
            self.improvement_loss = Some(loss);
        }
        Ok(StepOutcome::Accepted)
    }

    /// While the loss falls significantly and has not vanished, no gradient could trigger the convergence test.
    fn choose_full_pass_order(&self, iterates: &Iterates<T>) -> DerivativeOrder {
        let start_loss = iterates.start.value.as_f64();
        let is_improving =
            self.improvement_loss.unwrap_or(start_loss) == iterates.current.value.as_f64();
        match is_improving && iterates.epoch_count + 1 < self.first_gradient_epoch {
            true => {
                DerivativeOrder::ValueThenGradient { max_value: T::EPSILON.sqrt() * start_loss }
            }
            false => DerivativeOrder::GRADIENT,
        }
    }

    /// Whether the loss has stopped improving. A longer run may go longer without an improvement.
    fn has_reached_plateau(&self, iterates: &Iterates<T>, options: &RunOptions) -> bool {
        // The cycles of an automatic rate grow ever longer, so near the iteration limit the general rule applies too.
        if let Some(prodigy) = &self.descent.prodigy
            && (prodigy.is_finished() || get_used_fraction_of_limit(iterates) < 0.9)
        {
            return prodigy.is_finished();
        }
        let max_idle_epochs = (self.improvement_epoch / 2).clamp(20, 200);
        !options.stopping_rules.has_budget()
            && !self.descent.update.rate.is_warming_up(self.descent.rule_state.steps)
            && iterates.epoch_count.saturating_sub(self.improvement_epoch) >= max_idle_epochs
    }
}

fn get_used_fraction_of_limit<T>(iterates: &Iterates<T>) -> f64 {
    (iterates.epoch_count as f64 / MAX_EPOCHS).min(iterates.iteration_count as f64 / MAX_ITERATIONS)
}

/// Whether a run has never improved, and is far above a start from which a lower rate would descend.
fn is_far_above_start<T: Scalar>(iterates: &Iterates<T>) -> bool {
    let Iterates { start, current, .. } = iterates;
    let curvature = current.gradient_norm.as_f64() / distance(&start.x, &current.x);
    // Any rate raises the loss from a start that is already near a minimum.
    let was_far_from_minimum =
        start.gradient_norm.as_f64() / curvature > 0.1 * iterates.compute_start_size();
    iterates.get_total_reduction() == 0.0
        && current.value - start.value > start.value.abs()
        && was_far_from_minimum
}

impl<T: Scalar> Solver<T> for MiniBatchSolver<T> {
    fn name(&self) -> &str {
        self.descent.update.rule.name()
    }

    /// A step on a batch. The last one of an epoch includes the pass over all rows.
    fn step(
        &mut self,
        iterates: &mut Iterates<T>,
        evaluator: &mut Evaluator<'_, '_, T>,
    ) -> Result<StepOutcome, Interrupt> {
        if iterates.stage == StepStage::Idle {
            self.descent.begin_epoch(iterates);
            iterates.stage = StepStage::BatchPending;
        }
        if iterates.stage == StepStage::BatchPending {
            match self.step_on_batch(iterates, evaluator)? {
                BatchOutcome::Continue => return Ok(StepOutcome::Accepted),
                BatchOutcome::Restart => {
                    iterates.abandon_step();
                    return Ok(StepOutcome::Rejected);
                }
                BatchOutcome::FullPassDue => evaluator.commit(),
            }
        }
        self.end_epoch(iterates, evaluator)
    }

    fn assess(&self, iterates: &Iterates<T>, evaluator: &Evaluator<'_, '_, T>) -> Assessment {
        let options = evaluator.options;
        if iterates.is_within_epoch {
            // The run is ending, and has evaluated the trial over all rows.
            return self
                .descent
                .detect_divergence(iterates)
                .map_or_else(Assessment::Diverged, |()| Assessment::Continue);
        }
        if self.gradient_threshold.is_test_due(iterates, options) {
            Assessment::Test(TestTrigger::Converging)
        } else if get_used_fraction_of_limit(iterates) >= 1.0
            && !options.stopping_rules.has_budget()
        {
            Assessment::Test(TestTrigger::Exhausted)
        } else if !self.has_reached_plateau(iterates, options) {
            Assessment::Continue
        } else if is_far_above_start(iterates) {
            Assessment::Diverged(describe_divergence(&self.descent.update, iterates.rate, 0.0))
        } else {
            Assessment::Plateau
        }
    }

    fn curvature_model(&mut self, _: &Iterates<T>, _: &Evaluator<'_, '_, T>) -> CurvatureModel {
        CurvatureModel { is_gradient_only: true, ..CurvatureModel::default() }
    }

    fn restart(
        &mut self,
        mut report: TestReport,
        iterates: &Iterates<T>,
        _: &Evaluator<'_, '_, T>,
    ) -> Result<(), Error> {
        fail_if_blocked(&mut report, iterates)?;
        if report.trigger == TestTrigger::Exhausted {
            let remedy = match self.descent.prodigy {
                Some(_) => "rescale the variables or use Optimizer::auto()",
                None => "raise the rate",
            };
            return Err(
                ErrorKind::SafetyCap { iterations: iterates.iteration_count, remedy }.into()
            );
        }
        self.gradient_threshold.record_failure(&report, iterates);
        Ok(())
    }

    fn save<'a>(&'a self, arrays: &mut NamedArrays<'a>) {
        Stored::save(self, "", arrays);
    }

    fn load(&mut self, arrays: &NamedArrays<'_>, iterates: &mut Iterates<T>) -> Result<(), Error> {
        require_loaded(Stored::load(self, "", arrays))?;
        if iterates.stage != StepStage::Idle {
            let is_full_pass_due = self.descent.has_used_all_rows();
            iterates.stage =
                if is_full_pass_due { StepStage::TrialPending } else { StepStage::BatchPending };
            iterates.is_within_epoch = self.descent.has_stepped();
        }
        if has_rate_changed(&self.descent.update.rate, arrays) {
            self.improvement_epoch = iterates.epoch_count;
            self.improvement_loss = Some(iterates.best_value().as_f64());
        }
        Ok(())
    }
}
