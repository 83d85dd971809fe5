//! The solver for an update rule on the gradient over all rows.

use super::auto_rate::AutoRate;
use super::descent::Descent;
use super::divergence::fail_if_blocked;
use super::fast_path::CompiledRule;
use crate::base::prelude::*;
use crate::base::{NamedArrays, Stored, stored};
use crate::evaluator::{DerivativeOrder, Evaluator, Interrupt, ObserverInterest, RunOptions};
use crate::rules::Update;
use crate::solver::interface::{Assessment, Solver, StepOutcome, require_loaded};
use crate::solver::iterates::Iterates;
use crate::solver::test_exchange::{CurvatureModel, TestReport, TestTrigger};
use alloc::sync::Arc;

pub(super) struct FullBatchSolver<T: Scalar> {
    descent: Descent<T>,
    auto_rate: Option<AutoRate>,
    /// The rule again, if the options allow the fast path.
    compiled_rule: Option<Arc<dyn CompiledRule<T>>>,
}

stored!(FullBatchSolver<T> { "": descent, "auto_rate": auto_rate });

impl<T: Scalar> FullBatchSolver<T> {
    pub fn new(
        update: Update<T>,
        compiled_rule: Option<Arc<dyn CompiledRule<T>>>,
        variable_count: usize,
        options: &RunOptions,
    ) -> Result<Self, Error> {
        let auto_rate = update.rate.is_auto().then(AutoRate::default);
        let is_observed = options.observer_interest > ObserverInterest::Nothing;
        Ok(Self {
            descent: Descent::new(update, variable_count)?,
            compiled_rule: compiled_rule.filter(|_| auto_rate.is_none() && !is_observed),
            auto_rate,
        })
    }
}

impl<T: Scalar> Solver<T> for FullBatchSolver<T> {
    fn name(&self) -> &str {
        self.descent.update.rule.name()
    }

    fn step(
        &mut self,
        iterates: &mut Iterates<T>,
        evaluator: &mut Evaluator<'_, '_, T>,
    ) -> Result<StepOutcome, Interrupt> {
        let descent = &mut self.descent;
        if !iterates.is_trial_pending() {
            let rate = match &mut self.auto_rate {
                Some(auto_rate) => auto_rate.choose_rate(iterates),
                None => descent.update.scheduled_rate(&descent.rule_state)?,
            };
            descent.apply_rule(iterates, rate)?;
        }
        iterates.evaluate_trial(evaluator, DerivativeOrder::GRADIENT)?;
        if let Some(rule) = &self.compiled_rule
            && iterates.best_is_current
            && iterates.trial.value < iterates.best_value()
        {
            rule.take_full_batch_steps(descent, iterates, evaluator)?;
        }
        if let Some(auto_rate) = &mut self.auto_rate
            && !auto_rate.update(iterates, &descent.update.region, &mut descent.rule_state)
        {
            return Ok(match auto_rate.is_exhausted() {
                true => StepOutcome::Test(TestTrigger::Exhausted),
                false => StepOutcome::Rejected,
            });
        }
        descent.accept_trial(iterates)?;
        Ok(StepOutcome::Accepted)
    }

    fn assess(&self, iterates: &Iterates<T>, evaluator: &Evaluator<'_, '_, T>) -> Assessment {
        match self.descent.find_test_trigger(iterates, evaluator.options) {
            Some(TestTrigger::Converging) => Assessment::Test(TestTrigger::Converging),
            _ if evaluator.difference_steps().has_unmeasured_noise() => {
                Assessment::Test(TestTrigger::Stalled)
            }
            trigger => trigger.map_or(Assessment::Continue, Assessment::Test),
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
        match report.trigger {
            TestTrigger::Exhausted => return Err(self.descent.diagnose_failure(iterates)),
            TestTrigger::Converging => {
                self.descent.gradient_threshold.record_failure(&report, iterates)
            }
            TestTrigger::Stalled | TestTrigger::ToleranceMet => {}
        }
        Ok(())
    }

    fn save<'a>(&'a self, arrays: &mut NamedArrays<'a>) {
        Stored::save(self, "", arrays);
    }

    fn load(&mut self, arrays: &NamedArrays<'_>, _: &mut Iterates<T>) -> Result<(), Error> {
        require_loaded(Stored::load(self, "", arrays))
    }
}
