//! Relative weights and frequency weights of a regression's rows.

use crate::base::prelude::*;
use crate::linalg::prefetch;

/// The weight of a row in the loss is its relative weight times its frequency, normalised to a mean of 1.
#[derive(Clone, Copy, Default)]
pub(crate) struct RowWeights<'a, T> {
    pub relative: Option<&'a [T]>,
    pub frequencies: Option<&'a [T]>,
    pub inverse_mean: f64,
}

#[inline(always)]
fn get_or_one<T: Scalar>(values: Option<&[T]>, row: usize) -> f64 {
    values.map_or(1.0, |values| values[row].as_f64())
}

impl<T: Scalar> RowWeights<'_, T> {
    #[inline(always)]
    pub fn get_frequency(&self, row: usize) -> f64 {
        get_or_one(self.frequencies, row)
    }

    /// The weight of `row` before it is normalised.
    #[inline(always)]
    pub fn get_product(&self, row: usize) -> f64 {
        get_or_one(self.relative, row) * self.get_frequency(row)
    }

    #[inline(always)]
    pub fn prefetch_row(&self, row: usize) {
        for values in [self.relative, self.frequencies].into_iter().flatten() {
            prefetch(&values[row..=row]);
        }
    }
}
