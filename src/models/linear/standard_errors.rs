//! The covariance of a regression's weights.

use super::dense_hessian::DenseHessian;
use super::double_precision::DesignRow;
use super::fitted::Fit;
use super::link::{Link, subtract_class_mean};
use super::loss::Loss;
use super::rank::RankProblem;
use super::regression::Regression;
use super::standardize::{Centring, Scaling};
use crate::analysis::{Covariance, check_size};
use crate::base::prelude::*;
use crate::base::{require, widened};
use crate::linalg::infinity_norm;
use crate::problem::Scatter;
use crate::termination::Directions;

impl<T: Scalar, L: Loss> Regression<'_, T, L> {
    /// The covariance of a `fit` of this model, in the order of its `solution.x`: the weights, then the intercepts.
    ///
    /// It is the inverse Hessian of the total loss, with any `l2` penalty as a prior. For a linear regression
    /// that is scaled by the residual variance. The sample size is the number of rows of positive weight, or the
    /// sum of their [`frequency_weights`](Self::frequency_weights). The weights of several classes are taken
    /// relative to their mean, unless one of them is fixed.
    ///
    /// A variable that the fit held [fixed](crate::Optimizer::fix) has an error of 0, and takes no degree of freedom.
    /// One that only rests on a bound gets the error that it would have without it. One that the data does not
    /// determine has an infinite error.
    ///
    /// # Errors
    ///
    /// If the fit is of another shape, the model has an `l1` penalty, or there are over 2,000 variables.
    ///
    /// ```
    /// use thalweg::{Optimizer, models::LinearRegression};
    ///
    /// let model = LinearRegression::new(&[0.0, 1.0, 2.0, 3.0], 1, &[1.0, 3.0, 4.0, 8.0])?;
    /// let errors = model.covariance(&model.fit(Optimizer::auto())?)?.standard_errors();
    /// assert!((errors[0] - 0.424264).abs() < 1e-6);
    /// # Ok::<(), thalweg::Error>(())
    /// ```
    pub fn covariance(&self, fit: &Fit<T>) -> Result<Covariance, Error> {
        let variable_count = self.variable_count();
        self.check_settings()?;
        self.check_shape(&fit.weights, fit.intercepts())?;
        check_size(variable_count)?;
        require!(fit.link == L::LINK, "the fit is of another kind of model than {}", L::NAME);
        require!(
            self.l1 == 0.0,
            "a fit under l1 has no covariance; fit the columns that it keeps again without l1"
        );
        let is_fixed =
            Vec::from_iter((0..variable_count).map(|j| fit.fixed_variables.contains(&j)));
        let is_centred = self.has_intercept && !is_fixed[self.weight_count()..].contains(&true);
        let centring = if is_centred { Centring::Robust } else { Centring::None };
        let model = self.standardize(centring, Scaling::EqualCurvature)?;
        model.check_hessian_memory(variable_count, "use fewer rows or classes")?;
        let x = model.standardize_coefficients(&fit.weights, fit.intercepts());

        let (constant, variables): (Vec<usize>, Vec<usize>) = (0..variable_count)
            .filter(|&j| !is_fixed[j])
            .partition(|&j| model.l2 == 0.0 && model.standardization.is_constant(j));
        let tolerance = model.estimate_rank_tolerance(self);
        let curvatures = model.compute_curvatures(&x);
        let gram = DenseHessian::new(
            model.compute_hessian(&curvatures, &variables),
            &variables,
            tolerance.min_pivot_ratio,
        );
        let problem = RankProblem {
            model: &model,
            tolerance: &tolerance,
            curvatures: &&curvatures,
            variables: &variables,
            gram: &gram,
        };
        // No iteration refines an inverse, so it must keep half of the digits of `T`.
        let factor = problem.factorize(T::EPSILON.sqrt().recip());
        let standardized = factor.compute_directions(&variables);

        let expand = |indices: &[usize], entries: &[f64]| {
            let mut direction = vec![0.0; variable_count];
            indices.iter().zip(entries).for_each(|(&j, &entry)| direction[j] = entry);
            model.centre_free_classes(&mut direction, &is_fixed);
            direction
        };
        let convert = |direction: Vec<f64>| {
            let mut converted = vec![0.0; variable_count];
            model.standardization.unstandardize_direction(&direction, &mut converted);
            model.centre_free_classes(&mut converted, &is_fixed);
            converted
        };
        let null_tolerance = tolerance.min_pivot_ratio.sqrt();
        let curved = standardized.curved.iter().map(|entries| expand(&variables, entries));
        let flat = standardized.flat.iter().map(|entries| expand(&variables, entries));
        let flat = flat.chain(constant.iter().map(|&j| expand(&[j], &[1.0])));
        let directions = Directions {
            curved: curved.map(convert).collect(),
            // Centring the classes annihilates the directions that shift all of them alike.
            flat: flat
                .filter(|direction| infinity_norm(direction) > null_tolerance)
                .map(convert)
                .collect(),
            diagonal: (0..variable_count)
                .map(|j| model.standardization.get_variable_unit(j).powi(-2))
                .collect(),
        };
        let covariance = Covariance::new(directions, null_tolerance);
        let sample_size = self.count_observations();
        let dispersion = match L::LINK {
            Link::Identity => {
                2.0 * model.compute_scatter(&widened(&x), sample_size).estimated(covariance.rank())
            }
            _ => model.standardization.value_unit.recip(),
        };
        Ok(covariance.times(dispersion / sample_size))
    }

    /// Subtracts the mean over the classes from each column's entries of `direction`, unless one of them is fixed.
    fn centre_free_classes(&self, direction: &mut [f64], is_fixed: &[bool]) {
        let groups =
            direction.chunks_mut(self.output_count()).zip(is_fixed.chunks(self.output_count()));
        for (classes, is_fixed) in groups {
            if L::LINK == Link::Softmax && !is_fixed.contains(&true) {
                subtract_class_mean(classes);
            }
        }
    }

    /// The residuals at `x`, with the weights scaled to sum to `sample_size`.
    fn compute_scatter(&self, x: &[f64], sample_size: f64) -> Scatter {
        let mut design_row = DesignRow::default();
        let residuals = self.iter_weighted_rows().map(|(row, weight)| {
            let mut prediction = [0.0];
            self.load_row(row, &mut design_row);
            design_row.compute_predictions(x, &mut prediction);
            (
                prediction[0] - self.loss.get_target(row),
                weight * (sample_size / self.row_count as f64),
            )
        });
        Scatter::new(residuals, self.loss.robust_loss())
    }
}
