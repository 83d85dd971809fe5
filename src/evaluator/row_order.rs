//! The order in which an epoch visits the rows.

use crate::base::prelude::*;
use crate::base::{Random, filled};

/// Identifies a batch by its epoch, and by the number of that epoch's rows that precede it.
#[derive(Clone, Copy)]
pub(crate) struct BatchCursor {
    pub epoch: u64,
    pub position: u64,
}

/// The order is a function of the seed and the epoch alone, so a checkpoint need not hold it.
#[derive(Default)]
pub(super) struct RowOrder {
    rows: Vec<usize>,
    batch_size: usize,
    seed: u64,
    shuffled_epoch: Option<u64>,
}

impl RowOrder {
    pub fn new(row_count: usize, batch_size: usize, seed: u64) -> Result<Self, Error> {
        Ok(Self { rows: filled(0, row_count)?, batch_size, seed, shuffled_epoch: None })
    }

    /// Returns the rows of a batch, and those that follow it in its epoch.
    #[inline]
    pub fn get_batch(&mut self, cursor: BatchCursor) -> (&[usize], &[usize]) {
        if self.shuffled_epoch != Some(cursor.epoch) {
            self.shuffle(cursor.epoch);
        }
        let remaining_rows = &self.rows[cursor.position as usize..];
        remaining_rows.split_at(self.batch_size.min(remaining_rows.len()))
    }

    /// The inside-out Fisher–Yates shuffle.
    #[inline(never)]
    fn shuffle(&mut self, epoch: u64) {
        let mut random = Random::new(self.seed, epoch);
        for row in 0..self.rows.len() {
            let index = random.below(row + 1);
            self.rows[row] = self.rows[index];
            self.rows[index] = row;
        }
        self.shuffled_epoch = Some(epoch);
    }
}
