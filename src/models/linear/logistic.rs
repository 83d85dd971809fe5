//! Logistic regression.

use super::link::Link;
use super::loss::Loss;
use super::regression::Regression;
use crate::base::prelude::*;
use crate::base::{exp, softplus_and_sigmoid};
use crate::linalg::prefetch;
use crate::models::features::{Features, Sparse};

/// Two-class logistic regression: the mean log loss. Its fit predicts the probability of `true`.
///
/// ```
/// use thalweg::{Optimizer, models::LogisticRegression};
///
/// let hours = [1.0_f64, 2.0, 3.0, 4.0, 5.0, 6.0];
/// let passed = [false, false, true, false, true, true];
/// let fit = LogisticRegression::new(&hours, 1, &passed)?.l2(0.01).fit(Optimizer::auto())?;
/// assert!((fit.predict(&[3.5])?[0] - 0.5).abs() < 1e-9);
/// # Ok::<(), thalweg::Error>(())
/// ```
pub type LogisticRegression<'a, T = f64> = Regression<'a, T, LogLoss<'a>>;

#[derive(Clone)]
pub struct LogLoss<'a>(&'a [bool]);

impl<'a, T: Scalar> LogisticRegression<'a, T> {
    /// A model of `labels`. `features` holds a row of `columns` values for each, one after another.
    ///
    /// # Errors
    ///
    /// If the lengths disagree, the data is empty, or a feature is not finite.
    pub fn new(features: &'a [T], columns: usize, labels: &'a [bool]) -> Result<Self, Error> {
        Self::with_loss(Features::Dense(features), columns, LogLoss(labels), labels.len())
    }

    /// The same on sparse rows.
    ///
    /// # Errors
    ///
    /// As for [`new`](Self::new).
    pub fn sparse(matrix: Sparse<'a, T>, labels: &'a [bool]) -> Result<Self, Error> {
        Self::with_loss(
            Features::Sparse(matrix),
            matrix.column_count,
            LogLoss(labels),
            labels.len(),
        )
    }
}

impl Loss for LogLoss<'_> {
    const NAME: &'static str = "LogisticRegression";
    const LINK: Link = Link::Logit;
    const CURVATURE: f64 = 0.25;

    #[inline(always)]
    fn get_target(&self, row: usize) -> f64 {
        f64::from(self.0[row])
    }

    #[inline]
    fn prefetch_row(&self, row: usize) {
        prefetch(&self.0[row..=row]);
    }

    #[inline(always)]
    fn evaluate(&self, target: f64, log_odds: &mut [f64]) -> f64 {
        // ℓ = ln(1 + exp(s·η)), where s is −1 for `true` and 1 for `false`.
        let sign = 1.0 - 2.0 * target;
        let (loss, sigmoid) = softplus_and_sigmoid(sign * log_odds[0]);
        log_odds[0] = sign * sigmoid;
        loss
    }

    #[inline(always)]
    fn compute_curvature(&self, _: f64, log_odds: &mut [f64]) {
        // p·(1 − p) is even in η, and the odds of the less likely label cannot overflow.
        let odds = exp(-log_odds[0].abs());
        log_odds[0] = odds / ((1.0 + odds) * (1.0 + odds));
    }

    fn compute_initial_intercepts(
        &self,
        rows: impl Iterator<Item = (usize, f64)>,
        intercepts: &mut [f64],
    ) {
        let mut label_weights = [0.0; 2];
        rows.for_each(|(row, weight)| label_weights[usize::from(self.0[row])] += weight);
        intercepts[0] = Float::ln(label_weights[1] / label_weights[0]);
    }
}
