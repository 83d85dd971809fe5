//! Plain gradient steps that cost only the variables that a batch depends on. They equal the dense steps but for
//! rounding.

use super::divergence::describe_non_finite_trial;
use super::fast_path::count_affordable_steps;
use super::stochastic::{BatchOutcome, StochasticDescent};
use crate::base::prelude::*;
use crate::evaluator::{Evaluator, Interrupt, RunOptions, SparseEvaluator};
use crate::problem::{LazyPoint, Penalties, SparseGradient, clamp};
use crate::solver::iterates::Iterates;

/// Sparse steps continue while the mean batch depends on at most one in this many variables.
const MIN_SPARSITY: usize = 8;

/// The steps between readings of the clock.
const CLOCK_PERIOD: u64 = 256;

/// A series of sparse steps.
struct SparseRun<'a, T> {
    evaluator: SparseEvaluator<'a, T>,
    x: LazyPoint,
    /// The gradient with its repeated indices summed, which an automatic rate needs.
    merged_gradient: SparseGradient<f64>,
    /// The gradient entries so far.
    entry_count: usize,
}

/// Takes a dense step on the batch that has been evaluated to `value`, and then the rest of the epoch by sparse ones.
/// Clears `is_worthwhile` if the objective proves unsuited to them.
pub(super) fn take_sparse_steps<T: Scalar>(
    descent: &mut StochasticDescent<T>,
    iterates: &mut Iterates<T>,
    evaluator: &mut Evaluator<'_, '_, T>,
    value: T,
    is_worthwhile: &mut bool,
) -> Result<BatchOutcome, Interrupt> {
    let options = evaluator.options;
    let step_count = count_affordable_steps(iterates, evaluator, 1);
    let mut outcome = Ok(descent.apply_rule(iterates, options, value)?);
    let sparse_evaluator = evaluator
        .split_sparse()
        .filter(|sparse| sparse.batches.supports_penalties() || descent.shrinkage.is_none());
    let sparse_run = sparse_evaluator.and_then(|evaluator| {
        let x = create_lazy_point(descent, &iterates.trial.x, options)?;
        Some(SparseRun { evaluator, x, merged_gradient: SparseGradient::default(), entry_count: 0 })
    });
    *is_worthwhile = sparse_run.is_some();
    let Some(mut run) = sparse_run else { return outcome };

    for step in 1..=step_count {
        let is_late = step.is_multiple_of(CLOCK_PERIOD) && run.evaluator.budget().check(1).is_err();
        // An epoch begins with a dense step, since a new cycle of the automatic rate needs one.
        let is_within_epoch = matches!(outcome, Ok(BatchOutcome::Continue)) && descent.position > 0;
        if !is_within_epoch || is_late || !*is_worthwhile || !run.x.allows_rate(2.0 * iterates.rate)
        {
            break;
        }
        outcome = run.take_step(descent, iterates);
        *is_worthwhile =
            run.entry_count <= run.x.len() / MIN_SPARSITY * (step as usize + MIN_SPARSITY);
    }
    if !matches!(outcome, Ok(BatchOutcome::Restart)) {
        write_back(&run.x, descent, &mut iterates.trial.x);
    }
    outcome
}

fn create_lazy_point<T: Scalar>(
    descent: &StochasticDescent<T>,
    x: &[T],
    options: &RunOptions,
) -> Option<LazyPoint> {
    LazyPoint::new(x.iter().enumerate().map(|(j, entry)| {
        let shrinkage = descent.shrinkage.as_ref();
        let penalties = Penalties {
            l2: options.structure.ridge.get(j).copied().unwrap_or(0.0),
            l1: options.region.l1_strength(j),
            threshold: shrinkage.map_or(0.0, |shrinkage| shrinkage.thresholds[j]),
        };
        (entry.as_f64() + shrinkage.map_or(0.0, |shrinkage| shrinkage.applied[j]), penalties)
    }))
}

/// Brings `x` and the cumulative L1 penalty up to date.
fn write_back<T: Scalar>(lazy: &LazyPoint, descent: &mut StochasticDescent<T>, x: &mut [T]) {
    for (j, entry) in x.iter_mut().enumerate() {
        *entry = T::from_f64(lazy.read(j));
        if let Some(shrinkage) = &mut descent.shrinkage {
            let (unshrunk, threshold) = lazy.read_unshrunk(j);
            shrinkage.thresholds[j] = threshold;
            shrinkage.applied[j] = clamp(unshrunk, (-threshold, threshold));
        }
    }
}

impl<T: Scalar> SparseRun<'_, T> {
    #[inline(always)]
    fn take_step(
        &mut self,
        descent: &mut StochasticDescent<T>,
        iterates: &mut Iterates<T>,
    ) -> Result<BatchOutcome, Interrupt> {
        let (value, is_gradient_finite) =
            self.evaluator.evaluate(&self.x, descent.get_cursor(iterates))?;
        iterates.trial.value = value;
        if !(value.is_finite() && is_gradient_finite) {
            let error = describe_non_finite_trial(iterates, &descent.update, 0.0);
            return Ok(descent.restart_or_fail(iterates, error)?);
        }
        let rate = self.choose_rate(descent, iterates.epoch_count)?;
        iterates.rate = rate;
        self.x.apply_penalties(rate);
        self.evaluator.batches.visit_terms(&mut |term| {
            self.entry_count += term.indices.len() * term.factors.len();
            term.subtract_from(&mut self.x, rate);
        });
        descent.rule_state.steps += 1;
        Ok(descent.count_step(iterates))
    }

    #[inline(always)]
    fn choose_rate(
        &mut self,
        descent: &mut StochasticDescent<T>,
        epoch: u64,
    ) -> Result<f64, Error> {
        if descent.prodigy.is_none() {
            return descent.update.scheduled_rate(&descent.rule_state);
        }
        let Self { evaluator, x, merged_gradient, .. } = self;
        merged_gradient.clear(x.len());
        evaluator.batches.visit_terms(&mut |term| {
            term.for_each(1.0, |j, derivative| {
                merged_gradient.dense[j] += derivative;
                merged_gradient.variables.push(j);
            });
        });
        let batch_index = descent.get_batch_index();
        let batch_fraction = descent.get_batch_fraction();
        Ok(descent.prodigy.as_mut().map_or(0.0, |prodigy| {
            let rate =
                prodigy.choose_rate(epoch, batch_index, batch_fraction, merged_gradient.gather());
            let weight = prodigy.get_weight(rate);
            merged_gradient
                .as_term()
                .for_each(weight, |j, term| prodigy.add_gradient_entry(j, x.read(j), term));
            prodigy.update_distance();
            rate
        }))
    }
}
