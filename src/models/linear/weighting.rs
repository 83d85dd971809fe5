//! The methods of a regression that set and read the weights of its rows.

use super::loss::Loss;
use super::regression::Regression;
use super::row_weights::RowWeights;
use crate::base::prelude::*;
use crate::base::require;

impl<'a, T: Scalar, L: Loss> Regression<'a, T, L> {
    /// Makes the loss a weighted mean, as in weighted least squares.
    ///
    /// The weights are relative: any multiple of them gives the same fit and the same
    /// [`covariance`](Self::covariance). A row of weight 0 is left out. To count a row several times, use
    /// [`frequency_weights`](Self::frequency_weights).
    ///
    /// # Errors
    ///
    /// Unless there is one weight per row, each finite and at least 0, and not all 0.
    ///
    /// ```
    /// use thalweg::{Optimizer, models::LinearRegression};
    ///
    /// let model = LinearRegression::new(&[0.0, 1.0, 2.0, 3.0], 1, &[1.0, 3.0, 4.0, 8.0])?;
    /// let model = model.row_weights(&[0.1, 0.2, 0.3, 0.4])?;
    /// let errors = model.covariance(&model.fit(Optimizer::auto())?)?.standard_errors();
    /// assert!((errors[0] - 0.5148).abs() < 1e-4);
    /// # Ok::<(), thalweg::Error>(())
    /// ```
    pub fn row_weights(self, weights: &'a [T]) -> Result<Self, Error> {
        self.check_weights("row weights", weights)?;
        let previous = self.row_weights.unwrap_or_default();
        self.with_weights(RowWeights { relative: Some(weights), ..previous })
    }

    /// Counts each row so many times. The fit and its [`covariance`](Self::covariance) are those of the data
    /// with the rows repeated. The counts need not be integers, and they multiply any
    /// [`row_weights`](Self::row_weights).
    ///
    /// # Errors
    ///
    /// Unless there is one count per row, each finite and at least 0, and not all 0.
    ///
    /// ```
    /// use thalweg::{Optimizer, models::LogisticRegression};
    ///
    /// // A 2 × 2 table of 100 patients.
    /// let model = LogisticRegression::new(&[0.0, 0.0, 1.0, 1.0], 1, &[false, true, false, true])?;
    /// let model = model.frequency_weights(&[40.0, 10.0, 25.0, 25.0])?;
    /// let errors = model.covariance(&model.fit(Optimizer::auto())?)?.standard_errors();
    /// assert!((errors[0] - 0.205_f64.sqrt()).abs() < 1e-6);
    /// # Ok::<(), thalweg::Error>(())
    /// ```
    pub fn frequency_weights(self, counts: &'a [T]) -> Result<Self, Error> {
        self.check_weights("frequency weights", counts)?;
        let previous = self.row_weights.unwrap_or_default();
        self.with_weights(RowWeights { frequencies: Some(counts), ..previous })
    }

    fn check_weights(&self, name: &str, weights: &[T]) -> Result<(), Error> {
        require!(
            weights.len() == self.row_count,
            "the {name} have length {}, but there are {} rows",
            weights.len(),
            self.row_count
        );
        for (row, weight) in weights.iter().enumerate() {
            require!(
                *weight >= T::zero() && weight.is_finite(),
                "the weight of row {row} is {weight}; {name} must be finite and at least 0"
            );
        }
        Ok(())
    }

    fn with_weights(self, weights: RowWeights<'a, T>) -> Result<Self, Error> {
        let mean: f64 =
            (0..self.row_count).map(|row| weights.get_product(row) / self.row_count as f64).sum();
        require!(mean > 0.0, "the weights of the rows are all 0; at least one must be positive");
        require!(
            mean.is_normal(),
            "the mean weight of the rows is {mean:e}, outside the normal range of f64; rescale the weights"
        );
        Ok(Self { row_weights: Some(RowWeights { inverse_mean: 1.0 / mean, ..weights }), ..self })
    }

    /// A row's weight, where the mean weight is 1.
    #[inline(always)]
    pub(super) fn get_row_weight(&self, row: usize) -> f64 {
        self.row_weights
            .as_ref()
            .map_or(1.0, |weights| weights.get_product(row) * weights.inverse_mean)
    }

    /// The rows of positive weight, with their weights. The others may hold anything finite.
    pub(super) fn iter_weighted_rows(&self) -> impl Iterator<Item = (usize, f64)> + Clone {
        (0..self.row_count)
            .map(|row| (row, self.get_row_weight(row)))
            .filter(|&(_, weight)| weight > 0.0)
    }

    /// The sample size: the sum of the frequencies of the rows of positive weight.
    pub(super) fn count_observations(&self) -> f64 {
        let weights = self.row_weights.unwrap_or_default();
        self.iter_weighted_rows().map(|(row, _)| weights.get_frequency(row)).sum()
    }
}
