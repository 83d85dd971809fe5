//! Poisson regression.

use super::link::Link;
use super::loss::Loss;
use super::regression::Regression;
use crate::base::prelude::*;
use crate::base::{exp, exp_less, require};
use crate::linalg::prefetch;
use crate::models::features::{Features, Sparse, check_finite};
use alloc::sync::Arc;

/// Poisson regression of counts, whose mean is μ = exposure·exp(prediction). The loss is half of the mean
/// deviance: the mean of μ − y − y·ln(μ/y). Its fit predicts the count for an exposure of 1.
///
/// ```
/// use thalweg::{Optimizer, models::PoissonRegression};
///
/// let (is_new, claims, years) = ([0.0_f64, 0.0, 1.0, 1.0], [1.0, 7.0, 10.0, 14.0], [1.0, 3.0, 2.0, 2.0]);
/// let fit = PoissonRegression::new(&is_new, 1, &claims)?.exposure(&years)?.fit(Optimizer::auto())?;
/// assert!((fit.predict(&[1.0])?[0] - 6.0).abs() < 1e-6);
/// # Ok::<(), thalweg::Error>(())
/// ```
pub type PoissonRegression<'a, T = f64> = Regression<'a, T, Deviance<'a, T>>;

#[derive(Clone)]
pub struct Deviance<'a, T> {
    counts: &'a [T],
    /// ln(exposure/count), or ln(exposure) for a count of zero.
    offsets: Arc<[f64]>,
    /// The reciprocal of the unit of the loss.
    value_scale: f64,
}

impl<'a, T: Scalar> Deviance<'a, T> {
    fn new(counts: &'a [T]) -> Result<Self, Error> {
        check_finite(counts, |row| format!("the count in row {row}"))?;
        for (row, count) in counts.iter().enumerate() {
            require!(
                *count >= T::zero(),
                "the count in row {row} is {count}; it must be at least 0"
            );
        }
        Ok(Self::with_exposure(counts, |_| 0.0))
    }

    fn with_exposure(counts: &'a [T], ln_exposure: impl Fn(usize) -> f64) -> Self {
        let offset = |row: usize| ln_exposure(row) - Float::ln(get_reference_count(counts[row]));
        Self { counts, offsets: (0..counts.len()).map(offset).collect(), value_scale: 1.0 }
    }
}

/// The count y relative to which a row's mean μ is predicted: its own, or 1 if that is zero.
#[inline(always)]
fn get_reference_count<T: Scalar>(count: T) -> f64 {
    if count > T::zero() { count.as_f64() } else { 1.0 }
}

impl<'a, T: Scalar> PoissonRegression<'a, T> {
    /// A model of `counts`. `features` holds a row of `columns` values for each, one after another.
    ///
    /// # Errors
    ///
    /// If the lengths disagree, the data is empty, a value is not finite, or a count is negative.
    pub fn new(features: &'a [T], columns: usize, counts: &'a [T]) -> Result<Self, Error> {
        let loss = Deviance::new(counts)?;
        Self::with_loss(Features::Dense(features), columns, loss, counts.len())
    }

    /// The same on sparse rows.
    ///
    /// # Errors
    ///
    /// As for [`new`](Self::new).
    pub fn sparse(matrix: Sparse<'a, T>, counts: &'a [T]) -> Result<Self, Error> {
        let loss = Deviance::new(counts)?;
        Self::with_loss(Features::Sparse(matrix), matrix.column_count, loss, counts.len())
    }

    /// Gives the time, area or population over which each row was counted.
    ///
    /// # Errors
    ///
    /// Unless there is one for each row, finite and above 0.
    pub fn exposure(self, exposure: &[T]) -> Result<Self, Error> {
        require!(
            exposure.len() == self.row_count,
            "the exposure has length {}, but there are {} rows",
            exposure.len(),
            self.row_count
        );
        for (row, entry) in exposure.iter().enumerate() {
            require!(
                *entry > T::zero() && entry.is_finite(),
                "the exposure of row {row} is {entry}; it must be finite and above 0"
            );
        }
        let loss =
            Deviance::with_exposure(self.loss.counts, |row| Float::ln(exposure[row].as_f64()));
        Ok(Self { loss, ..self })
    }
}

impl<T: Scalar> Loss for Deviance<'_, T> {
    const NAME: &'static str = "PoissonRegression";
    const LINK: Link = Link::Log;
    const CURVATURE: f64 = 1.0;

    #[inline(always)]
    fn get_target(&self, row: usize) -> f64 {
        self.counts[row].as_f64()
    }

    #[inline(always)]
    fn get_offset(&self, row: usize) -> f64 {
        self.offsets[row]
    }

    #[inline]
    fn prefetch_row(&self, row: usize) {
        prefetch(&self.counts[row..=row]);
        prefetch(&self.offsets[row..=row]);
    }

    /// With the offset, the prediction is r = ln(μ/y). Then ℓ = y·(eʳ − 1) − y·r, in which large counts do not cancel.
    /// For a count of zero, ℓ = μ = eʳ.
    #[inline(always)]
    fn evaluate(&self, target: f64, predictions: &mut [f64]) -> f64 {
        let log_ratio = predictions[0];
        let subtrahend = if target > 0.0 { 1.0 } else { 0.0 };
        predictions[0] =
            self.value_scale * get_reference_count(target) * exp_less(log_ratio, subtrahend);
        predictions[0] - self.value_scale * target * log_ratio
    }

    #[inline(always)]
    fn compute_curvature(&self, target: f64, predictions: &mut [f64]) {
        predictions[0] = self.value_scale * get_reference_count(target) * exp(predictions[0]);
    }

    fn standardize(&self, _: f64, _: f64, value_unit: f64) -> Self {
        Self { value_scale: value_unit.recip(), ..self.clone() }
    }

    fn compute_initial_intercepts(
        &self,
        rows: impl Iterator<Item = (usize, f64)>,
        intercepts: &mut [f64],
    ) {
        let mut total_count = 0.0;
        let mut total_exposure = 0.0;
        for (row, weight) in rows {
            total_count += weight * self.get_target(row);
            total_exposure +=
                weight * get_reference_count(self.counts[row]) * exp(self.offsets[row]);
        }
        intercepts[0] = Float::ln(total_count) - Float::ln(total_exposure);
    }
}
