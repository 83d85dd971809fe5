//! A user's model function, and the points to which it is fitted.

use super::fitted::CurveFit;
use crate::analysis::{Covariance, of_residuals};
use crate::autodiff::{Var, autodiff_residuals};
use crate::base::prelude::*;
use crate::base::{Solution, copied, require};
use crate::driver::{Observers, Optimizer, run_to_end};
use crate::evaluator::ProblemFunctions;
use crate::models::features::check_finite;
use crate::problem::{IntoObjective, Region, Residuals, Robust};
use alloc::sync::Arc;
use core::fmt;

/// A model y = f(p, x), to be fitted to points by least squares. Its derivatives come by backpropagation.
///
/// ```
/// use thalweg::{Optimizer, models::Curve};
///
/// let (times, counts) = ([0.0, 1.0, 2.0, 3.0, 4.0], [100.0, 62.0, 36.0, 23.0, 13.0]);
/// let decay = Curve::new(|p, t: f64| p[0] * (-t / p[1]).exp(), &times, &counts)?;
/// let fit = decay.fit([1.0, 1.0], Optimizer::auto())?;
/// println!("{fit}");
/// assert!((fit.parameters[1] - 2.0).abs() < 2.0 * fit.covariance()?.standard_errors()[1]);
///
/// let (count, error) = decay.predict(&fit, 5.0)?;
/// assert!((count - 8.2).abs() < 0.1 && error < 0.5);
/// # Ok::<(), thalweg::Error>(())
/// ```
#[derive(Clone, Copy)]
#[must_use]
pub struct Curve<'a, F, X> {
    model: F,
    pub(crate) xs: &'a [X],
    pub(crate) ys: &'a [f64],
    sigma: Option<&'a [f64]>,
    loss: Option<Robust>,
}

impl<'a, F: Fn(&[Var], X) -> Var, X: Copy> Curve<'a, F, X> {
    /// The `model(p, x)` for these points. An x can be any `Copy` type, such as a pair of coordinates.
    ///
    /// # Errors
    ///
    /// If there are no points, the lengths differ, or a y is not finite.
    pub fn new(model: F, xs: &'a [X], ys: &'a [f64]) -> Result<Self, Error> {
        require!(
            xs.len() == ys.len(),
            "there are {} xs but {} ys; give one of each per point",
            xs.len(),
            ys.len()
        );
        require!(!ys.is_empty(), "a curve needs at least one point, but there are none");
        check_finite(ys, |i| format!("the y of point {i}"))?;
        Ok(Self { model, xs, ys, sigma: None, loss: None })
    }

    /// Gives each y's standard deviation. These are absolute: the parameters' errors follow from them.
    /// Without them, the errors follow from the scatter about the curve.
    ///
    /// # Errors
    ///
    /// Unless there is one for each point, finite and above 0.
    pub fn sigma(self, errors: &'a [f64]) -> Result<Self, Error> {
        require!(
            errors.len() == self.ys.len(),
            "there are {} sigmas but {} points; give one per point",
            errors.len(),
            self.ys.len()
        );
        for (i, &error) in errors.iter().enumerate() {
            require!(
                error > 0.0 && error.is_normal(),
                "the sigma of point {i} is {error}; it must be finite and above 0"
            );
        }
        Ok(Self { sigma: Some(errors), ..self })
    }

    /// Uses this loss in place of the square. Its width is in units of y, or of σ if that is given.
    pub fn loss(self, loss: Robust) -> Self {
        Self { loss: Some(loss), ..self }
    }

    /// Fits the parameters from `start`. One evaluation is one pass over the points, and the last is for
    /// the covariance.
    ///
    /// # Errors
    ///
    /// As for [`minimize`](crate::minimize()).
    pub fn fit(&self, start: impl AsRef<[f64]>, optimizer: Optimizer) -> Result<CurveFit, Error> {
        self.fit_with(start, optimizer, ())
    }

    /// [`fit`](Self::fit), watched by [`Observers`].
    ///
    /// # Errors
    ///
    /// As for [`fit`](Self::fit), or an error from an observer.
    pub fn fit_with<Form>(
        &self,
        start: impl AsRef<[f64]>,
        optimizer: Optimizer,
        observers: impl Observers<f64, Form>,
    ) -> Result<CurveFit, Error> {
        let residual = |p: &[Var], i: usize| {
            ((self.model)(p, self.xs[i]) - self.ys[i]) / self.sigma.map_or(1.0, |sigma| sigma[i])
        };
        let residuals = Residuals {
            loss: self.loss,
            label: "the model at point",
            ..autodiff_residuals(self.ys.len(), residual)
        };
        let functions = &mut ProblemFunctions::new(residuals.into_problem());
        let mut solution =
            run_to_end(functions, start.as_ref(), &optimizer, None, observers).solution?;
        let region = Arc::new(optimizer.create_region(solution.x.len())?);
        let covariance = self.compute_covariance(functions, &mut solution, &optimizer, &region);
        let value_label = match (self.loss, self.sigma) {
            (Some(_), _) => "robust loss",
            (None, Some(_)) => "χ²",
            (None, None) => "χ² (with σ = 1)",
        };
        Ok(CurveFit {
            parameters: copied(&solution.x)?,
            solution,
            covariance: covariance.map_err(|error| error.kind().clone()),
            point_count: self.ys.len(),
            region,
            value_label,
        })
    }

    /// The covariance at `solution`, to whose evaluations it adds one.
    fn compute_covariance(
        &self,
        functions: &mut ProblemFunctions<'_, f64>,
        solution: &mut Solution,
        optimizer: &Optimizer,
        region: &Arc<Region>,
    ) -> Result<Covariance, Error> {
        require!(
            solution.converged(),
            "the fit has no covariance, since it {} before it converged; let it run on",
            solution.stop
        );
        require!(
            region.l1.is_empty(),
            "a fit under l1 has no covariance; fix the zeros, and fit again without it"
        );
        require!(
            optimizer
                .stopping_rules
                .max_evaluations
                .is_none_or(|limit| solution.evaluations < limit),
            "max_evaluations leaves no evaluation for the covariance; raise it by one"
        );
        let (covariance, scatter) = of_residuals(functions, &solution.x, region)?;
        solution.evaluations += 1;
        let dispersion = match self.sigma {
            Some(_) => scatter.absolute(),
            None => scatter.estimated(covariance.rank()),
        };
        Ok(covariance.times(dispersion))
    }

    /// The fitted curve at `x`, and its standard error. A new point there would also have its own scatter.
    ///
    /// # Errors
    ///
    /// If the fit has no [`covariance`](CurveFit::covariance).
    pub fn predict(&self, fit: &CurveFit, x: X) -> Result<(f64, f64), Error> {
        fit.propagate(|p| (self.model)(p, x))
    }

    /// The fitted curve at `x`.
    #[cfg(feature = "plot")]
    pub(crate) fn value(&self, fit: &CurveFit, x: X) -> f64 {
        (self.model)(&Vec::from_iter(fit.parameters.iter().map(Var::from)), x).value()
    }
}

impl<F, X> fmt::Debug for Curve<'_, F, X> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Curve")
            .field("points", &self.ys.len())
            .field("loss", &self.loss)
            .finish_non_exhaustive()
    }
}
