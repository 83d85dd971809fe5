//! The fast path for routine steps that no observer sees, whose bookkeeping would otherwise cost more than a small
//! problem's arithmetic. It changes no result: a `Stepper` never takes it, and tests compare the two.

use super::descent::Descent;
use super::stochastic::{BatchOutcome, StochasticDescent};
use crate::base::prelude::*;
use crate::evaluator::{Evaluator, Interrupt};
use crate::rules::UpdateRule;
use crate::solver::iterates::Iterates;

/// A rule with the fast path compiled around it, so that a step calls only the objective through a pointer.
pub(crate) trait CompiledRule<T: Scalar>: UpdateRule<T> {
    /// Steps on from an evaluated trial for as long as no stopping rule or test can apply. It leaves another
    /// evaluated trial.
    fn take_full_batch_steps(
        &self,
        descent: &mut Descent<T>,
        iterates: &mut Iterates<T>,
        evaluator: &mut Evaluator<'_, '_, T>,
    ) -> Result<(), Interrupt>;

    /// Steps on from a batch that has been evaluated to `value`, for as long as the batches are routine. Returns the
    /// outcome that ended that, or else `None`, with `value` that of a batch that has had no step.
    fn take_batch_steps(
        &self,
        descent: &mut StochasticDescent<T>,
        iterates: &mut Iterates<T>,
        evaluator: &mut Evaluator<'_, '_, T>,
        value: &mut T,
    ) -> Result<Option<BatchOutcome>, Interrupt>;
}

impl<T: Scalar, R: UpdateRule<T>> CompiledRule<T> for R {
    fn take_full_batch_steps(
        &self,
        descent: &mut Descent<T>,
        iterates: &mut Iterates<T>,
        evaluator: &mut Evaluator<'_, '_, T>,
    ) -> Result<(), Interrupt> {
        let rules = &evaluator.options.stopping_rules;
        let remaining_epochs =
            rules.max_epochs.unwrap_or(u64::MAX).saturating_sub(iterates.epoch_count);
        let routine_count = remaining_epochs.min(Descent::count_routine_iterations(iterates));
        let step_count =
            count_affordable_steps(iterates, evaluator, 0).min(routine_count.saturating_sub(1));
        let min_norm = rules.tolerance.unwrap_or(descent.gradient_threshold.get(iterates));
        let min_value = rules.target.unwrap_or(f64::NEG_INFINITY);

        // One large entry proves that the gradient norm is large, and its index seldom changes.
        let is_large = |entry: &T| entry.abs().as_f64() > min_norm;
        let mut large_index = 0;
        let first_iteration = iterates.iteration_count;
        let mut value = iterates.trial.value;
        for _ in 0..step_count {
            if !(min_value < value.as_f64() && value < iterates.best_value()) {
                break;
            }
            if !is_large(&iterates.trial.gradient[large_index]) {
                let Some(index) = iterates.trial.gradient.iter().position(is_large) else { break };
                large_index = index;
            }
            let Ok(rate) = descent.update.scheduled_rate(&descent.rule_state) else { break };
            descent.accept_and_apply_rule(iterates, self, value, rate)?;
            value = evaluator.evaluate_reserved(&mut iterates.trial)?;
        }
        if iterates.iteration_count > first_iteration {
            iterates.trial.complete(value, &evaluator.options.region);
        }
        Ok(())
    }

    fn take_batch_steps(
        &self,
        descent: &mut StochasticDescent<T>,
        iterates: &mut Iterates<T>,
        evaluator: &mut Evaluator<'_, '_, T>,
        value: &mut T,
    ) -> Result<Option<BatchOutcome>, Interrupt> {
        for _ in 0..count_affordable_steps(iterates, evaluator, 1) {
            if !descent.is_routine_batch(iterates, *value) {
                break;
            }
            iterates.trial.value = *value;
            let outcome =
                descent.apply_rule_and_clear_gradient(iterates, evaluator.options, self)?;
            if outcome != BatchOutcome::Continue {
                return Ok(Some(outcome));
            }
            let cursor = descent.get_cursor(iterates);
            *value = evaluator.evaluate_batch(&mut iterates.trial, cursor, true)?;
        }
        Ok(None)
    }
}

/// The evaluations, each with its step, that the budgets allow after the step on the one just made, if they must
/// leave `reserved_count` evaluations.
#[inline]
pub(super) fn count_affordable_steps<T: Scalar>(
    iterates: &Iterates<T>,
    evaluator: &Evaluator<'_, '_, T>,
    reserved_count: u64,
) -> u64 {
    let max_iterations = evaluator.options.stopping_rules.max_iterations.unwrap_or(u64::MAX);
    let remaining_iterations = max_iterations.saturating_sub(iterates.iteration_count + 1);
    remaining_iterations.min(evaluator.budget().count_remaining().saturating_sub(reserved_count))
}
