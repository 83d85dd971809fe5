//! The observer that saves checkpoints.

use super::observer::{Observer, Progress};
use super::resume::save_run;
use crate::base::prelude::*;
use crate::base::{BoxError, require};
use crate::checkpoint::save_arrays;
use core::ops::ControlFlow;
use std::path::PathBuf;

/// An observer that saves a [`Checkpoint`](crate::Checkpoint) now and then, and when the run ends
/// without an error. A save that fails ends the run.
#[derive(Clone, Debug)]
pub struct Autosave {
    steps: u64,
    path: PathBuf,
}

impl Autosave {
    /// Saves to `path` after every `steps` steps. With batches, each batch is a step.
    pub fn every(steps: u64, path: impl Into<PathBuf>) -> Self {
        Self { steps, path: path.into() }
    }
}

impl<T: Scalar> Observer<T> for Autosave {
    fn observe(&mut self, progress: &Progress<'_, T>) -> Result<ControlFlow<()>, BoxError> {
        require!(self.steps > 0, "Autosave::every needs a period of at least 1 step, but it is 0");
        // Not at the start, where a run that was meant to resume would wipe out its checkpoint.
        if progress.iterations > 0 && progress.iterations.is_multiple_of(self.steps) {
            self.finish(progress)?;
        }
        Ok(ControlFlow::Continue(()))
    }

    fn finish(&mut self, progress: &Progress<'_, T>) -> Result<(), BoxError> {
        Ok(save_arrays::<T>(&save_run(progress.state), &self.path)?)
    }
}
