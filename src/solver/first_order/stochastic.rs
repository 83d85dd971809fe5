//! The steps of an update rule on batches.

use super::divergence::{describe_divergence, describe_non_finite_trial, is_diverging};
use super::prodigy::Prodigy;
use super::shrinkage::CumulativeShrinkage;
use crate::base::prelude::*;
use crate::base::{NamedArrays, Stored, filled};
use crate::evaluator::{BatchCursor, Point, RunOptions};
use crate::linalg::{distance, euclidean_norm};
use crate::rules::{Gradient, RuleState, Update, UpdateRule};
use crate::solver::iterates::Iterates;

pub(crate) struct StochasticDescent<T: Scalar> {
    pub(super) update: Update<T>,
    pub(super) rule_state: RuleState<T>,
    pub(super) prodigy: Option<Prodigy<T>>,
    pub(super) shrinkage: Option<CumulativeShrinkage>,
    batch_size: u64,
    row_count: u64,
    full_pass_period: u64,
    /// The rows of this epoch that have been used.
    pub(super) position: u64,
    /// Whether this epoch began without a pass over all rows.
    has_skipped_full_pass: bool,
    /// Scratch: the gradient without a known L2 penalty.
    unpenalised_gradient: Vec<T>,
}

/// What follows the step on one batch.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum BatchOutcome {
    /// The next batch.
    Continue,
    /// The pass over all rows.
    FullPassDue,
    /// The epoch again, at a lower automatic rate.
    Restart,
}

impl<T: Scalar> Stored for StochasticDescent<T> {
    fn save<'a>(&'a self, _: &str, arrays: &mut NamedArrays<'a>) {
        self.rule_state.save("rule", arrays);
        self.position.save("batches.position", arrays);
        self.has_skipped_full_pass.save("batches.is_unjudged", arrays);
        self.prodigy.iter().for_each(|prodigy| prodigy.save("prodigy", arrays));
        self.shrinkage.iter().for_each(|shrinkage| shrinkage.save("shrinkage", arrays));
    }

    /// A file of format 1 has no `prodigy` or `shrinkage`, which then start afresh at the stored point.
    fn load(&mut self, _: &str, arrays: &NamedArrays<'_>) -> Option<()> {
        if let Some(prodigy) = self.prodigy.as_mut().filter(|_| arrays.has("prodigy")) {
            prodigy.load("prodigy", arrays)?;
        }
        if let Some(shrinkage) = self.shrinkage.as_mut().filter(|_| arrays.has("shrinkage")) {
            shrinkage.load("shrinkage", arrays)?;
        }
        self.rule_state.load("rule", arrays)?;
        self.position.load("batches.position", arrays)?;
        self.has_skipped_full_pass.load("batches.is_unjudged", arrays)
    }
}

impl<T: Scalar> StochasticDescent<T> {
    pub(super) fn new(
        update: Update<T>,
        variable_count: usize,
        batch_size: usize,
        options: &RunOptions,
    ) -> Result<Self, Error> {
        let structure = &options.structure;
        let batches_per_epoch = structure.row_count.div_ceil(batch_size) as u64;
        let is_auto = update.rate.is_auto();
        let has_l1 = !options.region.l1.is_empty();
        let scratch_len = if is_auto && structure.is_sparse { structure.ridge.len() } else { 0 };
        Ok(Self {
            rule_state: update.first_state(variable_count)?,
            prodigy: is_auto
                .then(|| Prodigy::new(variable_count, update.gain, batches_per_epoch))
                .transpose()?,
            shrinkage: has_l1.then(|| CumulativeShrinkage::new(variable_count)).transpose()?,
            update,
            batch_size: batch_size as u64,
            row_count: structure.row_count as u64,
            full_pass_period: options.full_pass_period,
            position: 0,
            has_skipped_full_pass: false,
            unpenalised_gradient: filled(T::zero(), scratch_len)?,
        })
    }

    /// Sets the trial to the point from which the epoch starts.
    pub(super) fn begin_epoch(&mut self, iterates: &mut Iterates<T>) {
        // A cycle of the automatic rate may have ended far above the best point.
        match self
            .prodigy
            .as_ref()
            .is_some_and(|prodigy| prodigy.is_between_cycles(iterates.epoch_count))
        {
            true => iterates.move_trial_to_best(),
            false => iterates.move_trial_to_current(),
        }
        self.position = 0;
        self.has_skipped_full_pass = false;
    }

    /// Whether a step has been taken since the last pass over all rows, if an epoch is under way.
    pub(super) fn has_stepped(&self) -> bool {
        self.position > 0 || self.has_skipped_full_pass
    }

    pub(super) fn has_used_all_rows(&self) -> bool {
        self.position >= self.row_count
    }

    #[inline(always)]
    pub(super) fn is_last_batch(&self) -> bool {
        self.position + self.batch_size >= self.row_count
    }

    #[inline(always)]
    pub(super) fn get_cursor(&self, iterates: &Iterates<T>) -> BatchCursor {
        BatchCursor { epoch: iterates.epoch_count, position: self.position }
    }

    /// Steps on the batch that has been evaluated to `value`, without the L1 penalty.
    #[inline]
    pub(super) fn apply_rule(
        &mut self,
        iterates: &mut Iterates<T>,
        options: &RunOptions,
        value: T,
    ) -> Result<BatchOutcome, Error> {
        let region = &*options.region;
        iterates.trial.complete(value, region);
        if let Err(error) = self.detect_divergence(iterates) {
            return self.restart_or_fail(iterates, error);
        }
        self.choose_rate(iterates, options)?;
        let Point { x, gradient, .. } = &mut iterates.trial;
        let step =
            self.update.apply_freely(&mut self.rule_state, iterates.rate, None, x, gradient)?;
        let Some((true, penalty_step_length)) = step else {
            let error = self.update.overflow(gradient);
            return self.restart_or_fail(iterates, error);
        };
        match &mut self.shrinkage {
            Some(shrinkage) => {
                shrinkage.apply(x, penalty_step_length, region, &options.structure.ridge)
            }
            None if region.is_unrestricted() => {}
            None => region.project(x),
        }
        Ok(self.count_step(iterates))
    }

    /// [`apply_rule`](Self::apply_rule) in one pass, which also clears the gradient. It needs a bare update and a
    /// [routine](Self::is_routine_batch) batch.
    #[inline(always)]
    pub(super) fn apply_rule_and_clear_gradient(
        &mut self,
        iterates: &mut Iterates<T>,
        options: &RunOptions,
        rule: &impl UpdateRule<T>,
    ) -> Result<BatchOutcome, Error> {
        self.choose_rate(iterates, options)?;
        let Point { x, gradient, gradient_norm, .. } = &mut iterates.trial;
        let gradient = Gradient::Spent { entries: gradient, norm: gradient_norm };
        let is_finite = self.rule_state.step(rule, iterates.rate, None, x, gradient)?;
        if gradient_norm.is_nan() {
            self.restart_or_fail(iterates, describe_non_finite_trial(iterates, &self.update, 0.0))
        } else if !is_finite {
            let error = self.update.overflow(&[*gradient_norm]);
            self.restart_or_fail(iterates, error)
        } else {
            Ok(self.count_step(iterates))
        }
    }

    /// Whether the fast path can take a batch of this `value`. One that is no higher than the start cannot show
    /// divergence, so its gradient norm is not needed before the step.
    #[inline(always)]
    pub(super) fn is_routine_batch(&self, iterates: &Iterates<T>, value: T) -> bool {
        value <= iterates.start.value && value.is_finite() && !self.is_last_batch()
    }

    /// Fails if the trial is not finite, or is on its way to infinity.
    #[inline]
    pub(super) fn detect_divergence(&self, iterates: &Iterates<T>) -> Result<(), Error> {
        if !iterates.trial.is_finite() {
            Err(describe_non_finite_trial(
                iterates,
                &self.update,
                estimate_divergence_curvature(iterates),
            ))
        } else if is_diverging(iterates) {
            Err(describe_divergence(
                &self.update,
                iterates.rate,
                estimate_divergence_curvature(iterates),
            ))
        } else {
            Ok(())
        }
    }

    /// Under an automatic rate, prepares to repeat the epoch at a lower one. Otherwise fails with `error`.
    #[cold]
    pub(super) fn restart_or_fail(
        &mut self,
        iterates: &Iterates<T>,
        error: Error,
    ) -> Result<BatchOutcome, Error> {
        if !self.prodigy.as_mut().is_some_and(|prodigy| prodigy.back_off(&iterates.current.x)) {
            return Err(error);
        }
        self.rule_state.restart();
        self.shrinkage.iter_mut().for_each(CumulativeShrinkage::restart);
        Ok(BatchOutcome::Restart)
    }

    #[inline(always)]
    fn choose_rate(
        &mut self,
        iterates: &mut Iterates<T>,
        options: &RunOptions,
    ) -> Result<(), Error> {
        match self.prodigy {
            Some(_) => self.update_prodigy(iterates, options),
            None => iterates.rate = self.update.scheduled_rate(&self.rule_state)?,
        }
        Ok(())
    }

    /// Sets the automatic rate from the trial's gradient. On sparse rows it omits the L2 penalty, as sparse steps must.
    fn update_prodigy(&mut self, iterates: &mut Iterates<T>, options: &RunOptions) {
        let cursor = self.get_cursor(iterates);
        let batch_index = self.get_batch_index();
        let batch_fraction = self.get_batch_fraction();
        let Some(prodigy) = &mut self.prodigy else { return };
        let Point { x, gradient, .. } = &iterates.trial;
        for (j, entry) in self.unpenalised_gradient.iter_mut().enumerate() {
            *entry = gradient[j] - T::from_f64(options.structure.ridge[j]) * x[j];
        }
        let gradient = if self.unpenalised_gradient.is_empty() {
            gradient
        } else {
            &self.unpenalised_gradient
        };
        if prodigy.is_between_cycles(cursor.epoch) {
            let best_value = iterates.best_value().as_f64();
            prodigy.begin_cycle(
                x,
                best_value,
                cursor.epoch,
                self.full_pass_period,
                options.stopping_rules.max_epochs,
            );
        }
        let norm = euclidean_norm(gradient);
        let clip_factor = self.update.clipping(norm);
        let rate = prodigy.choose_rate(
            cursor.epoch,
            batch_index,
            batch_fraction,
            (clip_factor * norm).powi(2),
        );
        prodigy.add_gradient(prodigy.get_weight(rate) * clip_factor, x, gradient);
        iterates.rate = rate;
    }

    /// The index of the current batch in its epoch.
    #[inline(always)]
    pub(super) fn get_batch_index(&self) -> u64 {
        self.position / self.batch_size
    }

    /// The rows of the current batch, as a fraction of the batch size.
    #[inline(always)]
    pub(super) fn get_batch_fraction(&self) -> f64 {
        self.batch_size.min(self.row_count - self.position) as f64 / self.batch_size as f64
    }

    #[inline(always)]
    pub(super) fn count_step(&mut self, iterates: &mut Iterates<T>) -> BatchOutcome {
        iterates.iteration_count += 1;
        iterates.is_within_epoch = true;
        self.position += self.batch_size;
        if self.position < self.row_count {
            return BatchOutcome::Continue;
        }
        if (iterates.epoch_count + 1).is_multiple_of(self.full_pass_period) {
            return BatchOutcome::FullPassDue;
        }
        iterates.epoch_count += 1;
        self.position = 0;
        self.has_skipped_full_pass = true;
        BatchOutcome::Continue
    }
}

/// The curvature that a suggested rate must allow for. The margins cover batches that curve more than this one.
fn estimate_divergence_curvature<T: Scalar>(iterates: &Iterates<T>) -> f64 {
    let Iterates { start, current, trial, .. } = iterates;
    let secant = distance(&current.gradient, &trial.gradient) / iterates.compute_step_norm();
    let secant = if secant.is_finite() { secant } else { 0.0 };
    // Far from the start a secant can overstate a network's curvature by many orders. The gradient's mean growth per
    // step is about the rate times the curvature.
    let total_growth = trial.gradient_norm.as_f64() / start.gradient_norm.as_f64();
    let growth_per_step = total_growth.powf(1.0 / iterates.iteration_count as f64);
    (2.0 * secant).min(4.0 * growth_per_step / iterates.rate)
}
