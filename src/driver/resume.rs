//! Converts between a run's state and the named arrays of a checkpoint, which docs/checkpoints.md lists.

use super::state::{EarlyStopping, Phase, RunState, SearchState};
use crate::base::prelude::*;
use crate::base::{Array, NamedArrays, Stored, incompatible_state};
use crate::checkpoint::{Checkpoint, CheckpointSettings};
use crate::rules::{Rate, Updater};
use crate::solver::{StepStage, TestTrigger, has_rate_changed};

/// The stored name of each phase. Those of `Phase::Step` also give the stage of the iteration.
const PHASE_NAMES: [(&str, Phase, StepStage); 9] = [
    ("start", Phase::Start, StepStage::Idle),
    ("review", Phase::Review, StepStage::Idle),
    ("propose", Phase::Step, StepStage::Idle),
    ("evaluate", Phase::Step, StepStage::TrialPending),
    ("batch", Phase::Step, StepStage::BatchPending),
    ("check settled", Phase::Test(TestTrigger::Converging), StepStage::Idle),
    ("check stalled", Phase::Test(TestTrigger::Stalled), StepStage::Idle),
    ("check exhausted", Phase::Test(TestTrigger::Exhausted), StepStage::Idle),
    ("check tolerated", Phase::Test(TestTrigger::ToleranceMet), StepStage::Idle),
];

fn get_run_settings<'a, T: Scalar>(state: &'a RunState<'_, T>) -> CheckpointSettings<'a> {
    let options = &state.options;
    CheckpointSettings {
        owner: if options.structure.data_rounding.is_some() { "fit" } else { "minimize" },
        method: state.method.name(),
        has_auto_rate: state.method.rate().is_some_and(Rate::is_auto),
        variable_count: state.search.iterates.variable_count(),
        row_count: options.structure.row_count,
        batch_size: options.batch_size,
        seed: options.seed,
        region: &options.region,
    }
}

fn get_updater_settings<T: Scalar>(updater: &Updater<T>) -> CheckpointSettings<'_> {
    CheckpointSettings {
        owner: "updater",
        method: updater.update.rule.name(),
        has_auto_rate: false,
        variable_count: updater.len,
        row_count: 1,
        batch_size: None,
        seed: 0,
        region: &updater.update.region,
    }
}

/// The arrays of a run, which borrow its vectors.
pub(super) fn save_run<'a, T: Scalar>(state: &'a RunState<'_, T>) -> NamedArrays<'a> {
    let SearchState { iterates, solver, phase, early_stopping } = &state.search;
    let mut arrays = get_run_settings(state).to_arrays();
    if state.options.structure.has_median_centres {
        state.options.structure.has_median_centres.save("median_centres", &mut arrays);
    }
    iterates.save("", &mut arrays);
    iterates.rate.save("rate", &mut arrays);
    if iterates.current.constraints.len() > 0 {
        iterates.current.constraints.save("constraints", &mut arrays);
    }
    state.evaluator.save("", &mut arrays);
    solver.save(&mut arrays);
    let stage = if *phase == Phase::Step { iterates.stage } else { StepStage::Idle };
    for (name, ..) in PHASE_NAMES.iter().filter(|entry| (entry.1, entry.2) == (*phase, stage)) {
        arrays.push_text("next", *name);
    }
    if let Some(early_stopping) = early_stopping {
        early_stopping.save("scored", &mut arrays);
    }
    arrays
}

/// Replaces the `state` of a run that has not begun by the saved one.
pub(super) fn restore_run<'a, T: Scalar>(
    checkpoint: &Checkpoint<T>,
    mut state: RunState<'a, T>,
) -> Result<RunState<'a, T>, Error> {
    let arrays = checkpoint.get_arrays_for(&get_run_settings(&state))?;
    load_shared_state(&mut state, arrays).ok_or_else(incompatible_state)?;
    let SearchState { iterates, solver, phase, early_stopping } = &mut state.search;
    solver.load(arrays, iterates)?;
    // Every count of epochs without improvement restarts, so that a new rate has time to bring one.
    if state.method.rate().is_some_and(|rate| has_rate_changed(rate, arrays)) {
        iterates.record_improvement();
        if let Some(early_stopping) = early_stopping {
            early_stopping.best_epoch = iterates.epoch_count;
        }
        if let Phase::Test(_) = phase {
            *phase = Phase::Review;
        }
    }
    Ok(state)
}

/// Loads all but the solver's own state.
fn load_shared_state<T: Scalar>(
    state: &mut RunState<'_, T>,
    arrays: &NamedArrays<'_>,
) -> Option<()> {
    let SearchState { iterates, phase, early_stopping, .. } = &mut state.search;
    iterates.load("", arrays)?;
    iterates.rate.load("rate", arrays)?;
    if iterates.current.constraints.len() > 0 {
        iterates.current.constraints.load("constraints", arrays)?;
    }
    state.evaluator.set_typical_x(&iterates.start.x);
    state.evaluator.load("", arrays)?;
    let Array::Text(phase_name) = arrays.get("next")? else { return None };
    (_, *phase, iterates.stage) = *PHASE_NAMES.iter().find(|entry| entry.0 == phase_name)?;
    if iterates.stage == StepStage::BatchPending {
        state.options.batch_size?;
    }
    if arrays.has("scored") {
        let early_stopping =
            early_stopping.insert(EarlyStopping::new(iterates, f64::INFINITY).ok()?);
        early_stopping.load("scored", arrays)?;
        (early_stopping.best_epoch <= iterates.epoch_count).then_some(())?;
    }
    Some(())
}

pub(super) fn restore_updater<T: Scalar>(
    checkpoint: &Checkpoint<T>,
    updater: &mut Updater<T>,
) -> Result<(), Error> {
    let arrays = checkpoint.get_arrays_for(&get_updater_settings(updater))?;
    updater.state.load("rule", arrays).ok_or_else(incompatible_state)
}

impl<T: Scalar> Updater<T> {
    /// The rule's state and the step count. Your parameters are yours to save.
    pub fn checkpoint(&self) -> Checkpoint<T> {
        let mut arrays = get_updater_settings(self).to_arrays();
        self.state.save("rule", &mut arrays);
        Checkpoint::new(arrays)
    }
}
