//! Chooses the solver for an update rule.

use super::fast_path::CompiledRule;
use super::full_batch::FullBatchSolver;
use super::mini_batch::MiniBatchSolver;
use crate::base::prelude::*;
use crate::base::require;
use crate::evaluator::RunOptions;
use crate::rules::Update;
use crate::solver::interface::BoxedSolver;
use alloc::sync::Arc;

/// The solver that applies `update`, whose rule is `rule`.
pub(crate) fn create_first_order_solver<T: Scalar>(
    rule: &Arc<dyn CompiledRule<T>>,
    update: Update<T>,
    variable_count: usize,
    options: &RunOptions,
) -> Result<BoxedSolver<'static, T>, Error> {
    let allows_fast_path = update.is_bare()
        && !options.structure.uses_differences
        && options.stopping_rules.max_time.is_none();
    let compiled_rule = allows_fast_path.then(|| rule.clone());
    if let Some(batch_size) = options.batch_size {
        return Ok(Box::new(MiniBatchSolver::new(
            update,
            compiled_rule,
            variable_count,
            batch_size,
            options,
        )?));
    }
    require!(
        !update.rate.is_auto() || update.gain.is_some(),
        "Rate::auto() suits the {} rule only on batches; set batch_size() below the number of rows, give it a rate, or use Optimizer::auto()",
        rule.name()
    );
    Ok(Box::new(FullBatchSolver::new(update, compiled_rule, variable_count, options)?))
}
