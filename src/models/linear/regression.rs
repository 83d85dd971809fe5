//! The settings that all regressions share.

use super::fitted::Fit;
use super::link::{Link, subtract_class_mean};
use super::loss::Loss;
use super::row_weights::RowWeights;
use super::standardization::Standardization;
use crate::base::prelude::*;
use crate::base::{check_non_negative, require};
use crate::models::features::{Features, check_finite};

/// What the linear models share. `L` is the loss.
#[derive(Clone)]
#[must_use]
pub struct Regression<'a, T, L> {
    pub(crate) features: Features<'a, T>,
    pub(crate) row_count: usize,
    pub(crate) column_count: usize,
    pub(crate) loss: L,
    pub(crate) row_weights: Option<RowWeights<'a, T>>,
    pub(crate) l2: f64,
    pub(crate) l1: f64,
    pub(crate) has_intercept: bool,
    /// The weights and intercepts to start from, in the user's units.
    pub(crate) start: Option<[Vec<T>; 2]>,
    /// The identity in a model that the user holds.
    pub(crate) standardization: Standardization<T>,
}

impl<'a, T: Scalar, L: Loss> Regression<'a, T, L> {
    pub(super) fn with_loss(
        features: Features<'a, T>,
        column_count: usize,
        loss: L,
        row_count: usize,
    ) -> Result<Self, Error> {
        features.check_shape(column_count, row_count)?;
        require!(
            column_count.saturating_add(1).checked_mul(loss.output_count()).is_some(),
            "the model has too many weights to count; check the number of columns"
        );
        Ok(Self {
            standardization: Standardization::identity(column_count, loss.output_count())?,
            features,
            row_count,
            column_count,
            loss,
            row_weights: None,
            l2: 0.0,
            l1: 0.0,
            has_intercept: true,
            start: None,
        })
    }

    /// Adds `strength`/2 · Σw² to the loss. The intercept is never penalised.
    pub fn l2(self, strength: f64) -> Self {
        Self { l2: strength, ..self }
    }

    /// Adds `strength` · Σ|w| to the loss, which sets weak weights to exactly zero. The intercept
    /// is never penalised. Such a model is not smooth, so only [`fit`](Self::fit) takes it.
    pub fn l1(self, strength: f64) -> Self {
        Self { l1: strength, ..self }
    }

    /// Holds the intercept at zero. The variables are then the weights alone.
    pub fn without_intercept(self) -> Self {
        Self { has_intercept: false, ..self }
    }

    /// Makes [`fit`](Self::fit) start from the weights of an earlier fit, which may have had other rows or
    /// penalties.
    pub fn starting_from(self, fit: &Fit<T>) -> Self {
        Self { start: Some([fit.weights.clone(), fit.intercepts().to_vec()]), ..self }
    }

    /// The number of linear predictions for each row. It is a compile-time constant except for classes.
    #[inline(always)]
    pub(crate) fn output_count(&self) -> usize {
        if L::LINK == Link::Softmax { self.loss.output_count() } else { 1 }
    }

    #[inline(always)]
    pub(crate) fn weight_count(&self) -> usize {
        self.column_count * self.output_count()
    }

    #[inline(always)]
    pub(crate) fn variable_count(&self) -> usize {
        self.weight_count() + usize::from(self.has_intercept) * self.output_count()
    }

    /// The columns of the design matrix: the features, and one for any intercept.
    #[inline(always)]
    pub(super) fn design_width(&self) -> usize {
        self.column_count + usize::from(self.has_intercept)
    }

    /// The stored features, plus one entry in each row for the intercept.
    pub(super) fn entry_count(&self) -> usize {
        let feature_count = match self.features.as_sparse() {
            Some(matrix) => matrix.entry_count(),
            None => self.row_count * self.column_count,
        };
        feature_count + self.row_count
    }

    /// The standardised variables for a fit's `weights` and `intercepts`, whose shape has been checked.
    pub(super) fn standardize_coefficients(&self, weights: &[T], intercepts: &[T]) -> Vec<T> {
        let point = [weights, intercepts].concat();
        self.standardization.standardize_point(&point[..self.variable_count()])
    }

    /// Subtracts the mean over the classes from each column's entries of a point or a step. No probability changes.
    pub(crate) fn centre_classes(&self, x: &mut [f64]) {
        if L::LINK == Link::Softmax {
            x.chunks_exact_mut(self.output_count()).for_each(subtract_class_mean);
        }
    }

    #[inline]
    pub(crate) fn check_settings(&self) -> Result<(), Error> {
        self.loss.robust_loss().as_ref().map_or(Ok(()), |loss| loss.check())?;
        check_non_negative::<T>("the l2 strength", self.l2)?;
        check_non_negative::<T>("the l1 strength", self.l1)
    }

    pub(crate) fn check_shape(&self, weights: &[T], intercepts: &[T]) -> Result<(), Error> {
        require!(
            weights.len() == self.weight_count() && intercepts.len() == self.output_count(),
            "the fit has {} weights, but the model has {}; use a fit with the same columns and classes",
            weights.len(),
            self.weight_count()
        );
        check_finite(weights, |j| format!("weight {j} of the fit"))
    }
}

impl<T: Scalar, L: Loss> core::fmt::Debug for Regression<'_, T, L> {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.debug_struct(L::NAME)
            .field("rows", &self.row_count)
            .field("columns", &self.column_count)
            .field("l2", &self.l2)
            .field("l1", &self.l1)
            .finish_non_exhaustive()
    }
}
