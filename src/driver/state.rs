//! The state of a run: all that a checkpoint holds.

use super::method::Method;
use crate::base::prelude::*;
use crate::base::stored;
use crate::evaluator::{EvaluatorState, PointRecord, RunOptions};
use crate::solver::{BoxedSolver, Iterates, TestTrigger};

pub(crate) struct RunState<'a, T: Scalar> {
    pub method: Method<T>,
    pub options: RunOptions,
    pub evaluator: EvaluatorState<T>,
    pub search: SearchState<'a, T>,
}

/// The part of the state that the loop changes while an `Evaluator` borrows the rest.
pub(crate) struct SearchState<'a, T> {
    pub iterates: Iterates<T>,
    pub solver: BoxedSolver<'a, T>,
    pub phase: Phase,
    pub early_stopping: Option<EarlyStopping<T>>,
}

/// What a run does next.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Phase {
    /// Evaluate the start.
    Start,
    /// Apply the stopping rules to a new current point.
    Review,
    /// Begin or continue an iteration of the solver.
    Step,
    /// Run the convergence test. It depends only on the point, so a resumed run repeats it from its beginning.
    Test(TestTrigger),
}

/// The point that an observer has scored lowest.
pub(crate) struct EarlyStopping<T> {
    pub best: PointRecord<T>,
    pub best_score: f64,
    /// The epoch from which the epochs without improvement are counted.
    pub best_epoch: u64,
    pub latest_epoch: u64,
    pub latest_score: f64,
}

stored!(EarlyStopping<T> {
    "": best,
    "score": best_score,
    "epoch": best_epoch,
    "latest_epoch": latest_epoch,
    "latest_score": latest_score,
});

impl<T: Scalar> EarlyStopping<T> {
    pub fn new(iterates: &Iterates<T>, score: f64) -> Result<Self, Error> {
        Ok(Self {
            best: iterates.current.to_record()?,
            best_score: score,
            best_epoch: iterates.epoch_count,
            latest_epoch: iterates.epoch_count,
            latest_score: score,
        })
    }
}

impl<T: Scalar> SearchState<'_, T> {
    /// The state of early stopping, if an observer has scored the current point.
    #[inline]
    pub fn get_active_early_stopping(&self) -> Option<&EarlyStopping<T>> {
        self.early_stopping.as_ref().filter(|state| state.latest_epoch == self.iterates.epoch_count)
    }

    /// Records an observer's `score` of the current point.
    pub fn record_score(&mut self, score: f64) -> Result<(), Error> {
        let Iterates { current, epoch_count, .. } = &self.iterates;
        let state = match &mut self.early_stopping {
            Some(state) => state,
            None => self.early_stopping.insert(EarlyStopping::new(&self.iterates, score)?),
        };
        if score < state.best_score {
            state.best.x.copy_from_slice(&current.x);
            state.best.value = current.value;
            state.best.gradient_norm = current.gradient_norm;
            state.best_score = score;
            state.best_epoch = *epoch_count;
        }
        state.latest_epoch = *epoch_count;
        state.latest_score = score;
        Ok(())
    }
}
