//! The L1 penalty on batches, as a cumulative penalty (Tsuruoka, Tsujii and Ananiadou, 2009).
//!
//! One batch's noise exceeds one step's threshold, so a plain proximal step leaves few zeros. Here a variable at zero
//! accumulates the threshold that it has not used, and stays there until its gradients exceed all of that.

use crate::base::prelude::*;
use crate::base::{filled, stored};
use crate::problem::{Region, clamp};

pub(super) struct CumulativeShrinkage {
    /// For each variable, the cumulative threshold, and the part of it that has been subtracted from the variable.
    pub thresholds: Vec<f64>,
    pub applied: Vec<f64>,
}

stored!(CumulativeShrinkage { "pull": thresholds, "taken": applied });

impl CumulativeShrinkage {
    pub fn new(variable_count: usize) -> Result<Self, Error> {
        Ok(Self { thresholds: filled(0.0, variable_count)?, applied: filled(0.0, variable_count)? })
    }

    pub fn restart(&mut self) {
        self.thresholds.fill(0.0);
        self.applied.fill(0.0);
    }

    /// Shrinks `x`, after a step in which a derivative of 1 would have moved it by `step_length`. Both sums decay as
    /// `x` does under a known L2 penalty, the `ridge`, so steps that skip a variable have a closed form.
    pub fn apply<T: Scalar>(
        &mut self,
        x: &mut [T],
        step_length: f64,
        region: &Region,
        ridge: &[f64],
    ) {
        for (j, ((x, threshold), applied)) in
            x.iter_mut().zip(&mut self.thresholds).zip(&mut self.applied).enumerate()
        {
            let decay = (1.0 - step_length * ridge.get(j).unwrap_or(&0.0)).max(0.0);
            let unshrunk = x.as_f64() + decay * *applied;
            *threshold = decay * *threshold + step_length * region.l1[j];
            *applied = clamp(unshrunk, (-*threshold, *threshold));
            *x = T::from_f64(clamp(unshrunk - *applied, region.bounds(j)));
        }
    }
}
