//! Estimates of the rounding errors in a model's features.

use super::column_errors::MAX_DEPENDENT_FRACTION;
use super::loss::Loss;
use super::moments::Moments;
use super::rank::RankTolerance;
use super::regression::Regression;
use crate::base::prelude::*;
use crate::problem::DataRounding;

/// The rows that are inspected to decide whether a column holds integers.
const INTEGER_SAMPLE_SIZE: usize = 64;

/// The standard deviation of the rounding error in a standardised entry whose column had `rounded_offset` removed.
fn estimate_entry_error<T: Scalar>(rounded_offset: f64) -> f64 {
    // An error of up to half an ulp has a standard deviation of 0.3 ulps.
    0.3 * T::EPSILON * rounded_offset.hypot(1.0)
}

impl<T: Scalar, L: Loss> Regression<'_, T, L> {
    /// `raw` is this model before it was standardised.
    pub(super) fn estimate_rank_tolerance(&self, raw: &Self) -> RankTolerance {
        // Centring removes a column's leading digits, and leaves their rounding.
        let compute_offset = |j: usize| {
            if j == self.column_count
                || self.standardization.centres[j].is_zero()
                || raw.has_integer_entries(j)
            {
                return 0.0;
            }
            let binade = self.standardization.centres[j].as_f64().abs().log2().floor().exp2();
            binade * self.standardization.scales[j].as_f64()
        };
        let rounded_offsets = Vec::from_iter((0..=self.column_count).map(compute_offset));
        let varying = (0..self.column_count)
            .filter(|j| self.standardization.constant_columns.binary_search(j).is_err());
        let max_offset = varying.map(|j| rounded_offsets[j]).fold(0.0, f64::max);
        let entry_error = estimate_entry_error::<T>(max_offset);
        let min_pivot_ratio = (256.0 * T::EPSILON).max(1e-10) + 64.0 * entry_error * entry_error;
        RankTolerance {
            rounded_offsets,
            min_pivot_ratio: min_pivot_ratio.min(MAX_DEPENDENT_FRACTION),
        }
    }

    pub(super) fn estimate_data_rounding(&self, tolerance: &RankTolerance) -> DataRounding {
        // A row's derivative is at most √(2·curvature·loss). Its product with the row's error averages
        // out over the rows, and five standard deviations of that mean are allowed.
        let gain = Float::sqrt(2.0 * L::CURVATURE * (25.0 / self.row_count as f64).min(1.0));
        let estimate_error = |variable: usize| {
            gain * estimate_entry_error::<T>(
                tolerance.rounded_offsets[variable / self.output_count()],
            )
        };
        DataRounding::new::<T>((0..self.variable_count()).map(estimate_error).collect())
    }

    /// Whether a sample of `column` holds exact integers, as years are. Every large float is an integer, but not exact.
    fn has_integer_entries(&self, column: usize) -> bool {
        let is_exact = |entry: T| entry.fract().is_zero() && entry.abs() * T::epsilon() < T::one();
        let stride = self.row_count.div_ceil(INTEGER_SAMPLE_SIZE);
        (0..self.row_count).step_by(stride).all(|row| is_exact(self.get_raw_feature(row, column)))
    }

    /// Whether `column` varies only in its last bits, as a sum of fractions does, and correlates with the target no
    /// more than chance would. `spread` is its root mean square about its centre.
    pub(super) fn is_constant_up_to_rounding(
        &self,
        column: usize,
        mean: f64,
        spread: f64,
        target: Moments,
    ) -> bool {
        // Real data in `f32`, such as times or coordinates, can span only a few units in the last place.
        let max_relative_spread = T::EPSILON.max(4.0 * f64::EPSILON);
        if !(0.0 < spread && spread <= max_relative_spread * mean.abs()) {
            return false;
        }
        let compute_term = |(row, weight): (usize, f64)| {
            let feature = self.get_raw_feature(row, column).as_f64();
            weight * ((feature - mean) * (self.loss.get_target(row) - target.mean))
        };
        let covariance =
            self.iter_weighted_rows().map(compute_term).sum::<f64>() / self.row_count as f64;
        // Three standard deviations of the correlation of independent samples.
        let max_correlation = Float::sqrt(9.0 / self.row_count as f64).min(0.9);
        covariance.abs() <= max_correlation * spread * target.deviation
    }
}
