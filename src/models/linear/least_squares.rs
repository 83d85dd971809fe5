//! Linear regression.

use super::link::Link;
use super::loss::Loss;
use super::regression::Regression;
use crate::base::prelude::*;
use crate::linalg::prefetch;
use crate::models::features::{Features, Sparse, check_finite};
use crate::problem::Robust;

/// Least squares: the mean of (prediction − target)².
///
/// ```
/// use thalweg::{Optimizer, models::LinearRegression};
///
/// let times = [1e9, 1e9 + 1.0, 1e9 + 2.0, 1e9 + 3.0];
/// let heights = [1.0_f64, 3.0, 5.0, 7.0];
/// let fit = LinearRegression::new(&times, 1, &heights)?.fit(Optimizer::auto())?;
/// assert!((fit.weights[0] - 2.0).abs() < 1e-9);
/// assert!((fit.predict(&[1e9 + 4.0])?[0] - 9.0).abs() < 1e-6);
/// # Ok::<(), thalweg::Error>(())
/// ```
pub type LinearRegression<'a, T = f64> = Regression<'a, T, SquaredError<'a, T>>;

#[derive(Clone)]
pub struct SquaredError<'a, T> {
    targets: &'a [T],
    centre: f64,
    unit: f64,
    robust: Option<Robust>,
}

impl<'a, T: Scalar> SquaredError<'a, T> {
    pub(crate) fn new(targets: &'a [T]) -> Result<Self, Error> {
        check_finite(targets, |row| format!("the target in row {row}"))?;
        Ok(Self { targets, centre: 0.0, unit: 1.0, robust: None })
    }
}

impl<'a, T: Scalar> LinearRegression<'a, T> {
    /// A model of `targets`. `features` holds a row of `columns` values for each, one after another.
    ///
    /// # Errors
    ///
    /// If the lengths disagree, the data is empty, or a value is not finite.
    pub fn new(features: &'a [T], columns: usize, targets: &'a [T]) -> Result<Self, Error> {
        let loss = SquaredError::new(targets)?;
        Self::with_loss(Features::Dense(features), columns, loss, targets.len())
    }

    /// The same on sparse rows.
    ///
    /// # Errors
    ///
    /// As for [`new`](Self::new).
    pub fn sparse(matrix: Sparse<'a, T>, targets: &'a [T]) -> Result<Self, Error> {
        let loss = SquaredError::new(targets)?;
        Self::with_loss(Features::Sparse(matrix), matrix.column_count, loss, targets.len())
    }

    /// Takes the mean of this loss, in place of the square. Its width is in the targets' units.
    pub fn loss(mut self, loss: Robust) -> Self {
        self.loss.robust = Some(loss);
        self
    }
}

impl<T: Scalar> Loss for SquaredError<'_, T> {
    const NAME: &'static str = "LinearRegression";
    const LINK: Link = Link::Identity;
    const CURVATURE: f64 = 2.0;

    #[inline(always)]
    fn get_target(&self, row: usize) -> f64 {
        (self.targets[row].as_f64() - self.centre) / self.unit
    }

    #[inline]
    fn prefetch_row(&self, row: usize) {
        prefetch(&self.targets[row..=row]);
    }

    #[inline(always)]
    fn evaluate(&self, target: f64, predictions: &mut [f64]) -> f64 {
        let residual = predictions[0] - target;
        let Some(robust) = self.robust else {
            predictions[0] = 2.0 * residual;
            return residual * residual;
        };
        let terms = robust.at(residual);
        predictions[0] = 2.0 * terms.weight * residual;
        terms.loss
    }

    /// That of the square, even under a robust loss.
    #[inline(always)]
    fn compute_curvature(&self, _: f64, predictions: &mut [f64]) {
        predictions[0] = Self::CURVATURE;
    }

    fn standardize(&self, centre: f64, unit: f64, _: f64) -> Self {
        Self { centre, unit, robust: self.robust.map(|loss| loss.in_units(unit)), ..*self }
    }

    /// Zero, since the targets are centred.
    fn compute_initial_intercepts(
        &self,
        _: impl Iterator<Item = (usize, f64)>,
        intercepts: &mut [f64],
    ) {
        intercepts[0] = 0.0;
    }

    fn robust_loss(&self) -> Option<Robust> {
        self.robust
    }
}
