//! Multinomial logistic regression.

use super::link::{Link, LogSumExp, apply_softmax, subtract_class_mean};
use super::loss::Loss;
use super::regression::Regression;
use crate::base::prelude::*;
use crate::base::require;
use crate::linalg::prefetch;
use crate::models::features::{Features, Sparse};

/// Regression of classes 0, 1, 2 and so on: the mean cross-entropy. Its fit predicts each class's probability.
///
/// Each class has a weight for each column, and an intercept. The variables hold the classes of column 0,
/// then those of column 1, and the intercepts last. A fit's intercepts add up to zero.
///
/// ```
/// use thalweg::{Optimizer, models::SoftmaxRegression};
///
/// let lengths = [1.0_f64, 2.0, 4.0, 5.0, 7.0, 8.0];
/// let fit = SoftmaxRegression::new(&lengths, 1, &[0, 0, 1, 1, 2, 2])?.l2(0.01).fit(Optimizer::auto())?;
/// let probabilities = fit.predict(&[4.5])?;
/// assert!(probabilities.len() == 3 && probabilities[1] > 0.9);
/// # Ok::<(), thalweg::Error>(())
/// ```
pub type SoftmaxRegression<'a, T = f64> = Regression<'a, T, CrossEntropy<'a>>;

#[derive(Clone)]
pub struct CrossEntropy<'a> {
    classes: &'a [usize],
    class_count: usize,
}

impl<'a> CrossEntropy<'a> {
    pub(crate) fn new(classes: &'a [usize]) -> Result<Self, Error> {
        let mut is_seen = vec![false; classes.len()];
        for (row, &class) in classes.iter().enumerate() {
            require!(
                class < classes.len(),
                "row {row} has class {class}, but with {} rows some lower class must have none; number the classes from 0 without gaps",
                classes.len()
            );
            is_seen[class] = true;
        }
        let class_count = classes.iter().max().map_or(0, |last| last + 1);
        for (class, &is_seen) in is_seen[..class_count].iter().enumerate() {
            require!(is_seen, "class {class} has no rows; number the classes from 0 without gaps");
        }
        require!(class_count != 1, "all rows are in class 0; give rows of at least two classes");
        Ok(Self { classes, class_count })
    }

    /// The loss with the same class count on other rows.
    pub(crate) fn with_classes(&self, classes: &'a [usize]) -> Result<Self, Error> {
        for (row, &class) in classes.iter().enumerate() {
            require!(
                class < self.class_count,
                "row {row} has class {class}, but the model has only {}",
                self.class_count
            );
        }
        Ok(Self { classes, ..*self })
    }
}

impl<'a, T: Scalar> SoftmaxRegression<'a, T> {
    /// A model of `classes`. `features` holds a row of `columns` values for each, one after another.
    ///
    /// # Errors
    ///
    /// If the lengths disagree, the data is empty, a feature is not finite, or a class below the
    /// highest has no rows.
    pub fn new(features: &'a [T], columns: usize, classes: &'a [usize]) -> Result<Self, Error> {
        let loss = CrossEntropy::new(classes)?;
        Self::with_loss(Features::Dense(features), columns, loss, classes.len())
    }

    /// The same on sparse rows.
    ///
    /// # Errors
    ///
    /// As for [`new`](Self::new).
    pub fn sparse(matrix: Sparse<'a, T>, classes: &'a [usize]) -> Result<Self, Error> {
        let loss = CrossEntropy::new(classes)?;
        Self::with_loss(Features::Sparse(matrix), matrix.column_count, loss, classes.len())
    }
}

impl Loss for CrossEntropy<'_> {
    const NAME: &'static str = "SoftmaxRegression";
    const LINK: Link = Link::Softmax;
    const CURVATURE: f64 = 0.25;

    fn output_count(&self) -> usize {
        self.class_count
    }

    #[inline(always)]
    fn get_target(&self, row: usize) -> f64 {
        self.classes[row] as f64
    }

    #[inline]
    fn prefetch_row(&self, row: usize) {
        prefetch(&self.classes[row..=row]);
    }

    #[inline(always)]
    fn evaluate(&self, target: f64, logits: &mut [f64]) -> f64 {
        let class = target as usize;
        let class_logit = logits[class];
        let LogSumExp { max_logit, remainder } = apply_softmax(logits);
        // The derivative for the true class is p − 1. Summing the other probabilities avoids its cancellation.
        logits[class] = 0.0;
        logits[class] = -logits.iter().sum::<f64>();
        (max_logit - class_logit) + remainder
    }

    #[inline(always)]
    fn compute_curvature(&self, _: f64, logits: &mut [f64]) {
        apply_softmax(logits);
    }

    fn compute_initial_intercepts(
        &self,
        rows: impl Iterator<Item = (usize, f64)>,
        intercepts: &mut [f64],
    ) {
        intercepts.fill(0.0);
        rows.for_each(|(row, weight)| intercepts[self.classes[row]] += weight);
        intercepts.iter_mut().for_each(|total| *total = Float::ln(*total));
        subtract_class_mean(intercepts);
    }
}
