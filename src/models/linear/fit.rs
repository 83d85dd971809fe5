//! Fits a model: standardises it, runs the driver, verifies the outcome, and converts it to the user's units.

use super::fitted::Fit;
use super::link::Link;
use super::loss::Loss;
use super::newton::SharedSubproblem;
use super::observer::FitObserver;
use super::regression::Regression;
use super::standardize::{Centring, Scaling};
use super::subproblem::Subproblem;
use crate::base::prelude::*;
use crate::base::{ErrorKind, Solution, Stop, narrow, require, widened};
use crate::driver::{Method, Observers, Optimizer, RunResult, run_to_end};
use crate::evaluator::{Budget, ProblemFunctions};
use crate::problem::Region;
use crate::solver::NewtonSubproblem;

impl<T: Scalar, L: Loss> Regression<'_, T, L> {
    /// Fits the model, from zero weights unless it is [`starting_from`](Self::starting_from) a fit.
    ///
    /// The data is centred and scaled as it is read, so unscaled data needs no preparation. The
    /// rate and `clip` apply to that standardised problem, where rates near 0.01 work. Penalties,
    /// `bounds`, `target`, `tolerance` and the result are all in your units.
    ///
    /// # Errors
    ///
    /// As for [`minimize`](crate::minimize()). A model of classes or counts also fails if it has no
    /// best fit: with one class only, or with rows that some column separates and no penalty.
    pub fn fit(&self, optimizer: Optimizer<T>) -> Result<Fit<T>, Error> {
        self.fit_with(optimizer, ())
    }

    /// [`fit`](Self::fit), watched by [`Observers`]. They see `x` and `value` in your units, and
    /// the `gradient_norm` of the standardised problem.
    ///
    /// # Errors
    ///
    /// As for [`fit`](Self::fit), or an error from an observer.
    pub fn fit_with<Form>(
        &self,
        optimizer: Optimizer<T>,
        observers: impl Observers<T, Form>,
    ) -> Result<Fit<T>, Error> {
        let (model, start) = self.prepare_fit(&optimizer)?;
        Subproblem::new(&model, self).fit(self.l1, &start, optimizer, observers)
    }

    /// The standardised model, and the start in its variables.
    pub(super) fn prepare_fit(&self, optimizer: &Optimizer<T>) -> Result<(Self, Vec<T>), Error> {
        self.check_settings()?;
        require!(
            optimizer.l1.is_none(),
            "fit takes its l1 penalty from the model; call l1() on the model, not on the optimizer"
        );
        let is_centred = self.has_free_intercepts(&optimizer.create_region(self.variable_count())?);
        let is_update_rule = matches!(optimizer.method, Method::Rule { .. });
        // A checkpoint holds variables in the units of the run that wrote it.
        let resumes_mean_centres = optimizer.checkpoint_has("median_centres") == Some(false);
        let centring = match is_centred {
            false => Centring::None,
            true if is_update_rule || resumes_mean_centres => Centring::Mean,
            true => Centring::Robust,
        };
        let scaling = if is_update_rule { Scaling::EqualEntries } else { Scaling::EqualCurvature };
        let model = self.standardize(centring, scaling)?;
        let start = model.compute_start(is_centred)?;
        Ok((model, start))
    }

    /// The start of a standardised model: the user's, or else zero weights. If the model `is_centred`, it fails where
    /// no finite intercepts are optimal.
    fn compute_start(&self, is_centred: bool) -> Result<Vec<T>, Error> {
        let mut start = vec![T::zero(); self.variable_count()];
        if is_centred {
            let mut intercepts = vec![0.0; self.output_count()];
            self.loss.compute_initial_intercepts(self.iter_weighted_rows(), &mut intercepts);
            self.check_intercepts(&intercepts)?;
            narrow(&intercepts, &mut start[self.weight_count()..]);
        }
        let Some([weights, intercepts]) = &self.start else { return Ok(start) };
        self.check_shape(weights, intercepts)?;
        Ok(self.standardize_coefficients(weights, intercepts))
    }

    /// Centring mixes the weights into the intercepts, so these must exist and be unbounded.
    fn has_free_intercepts(&self, region: &Region) -> bool {
        let is_unbounded = |j: usize| region.bounds(j) == (f64::NEG_INFINITY, f64::INFINITY);
        self.has_intercept && (self.weight_count()..self.variable_count()).all(is_unbounded)
    }

    /// The bounds of `optimizer` and an L1 strength on every weight, in the user's units.
    fn create_region(&self, optimizer: &Optimizer<T>, l1_strength: f64) -> Result<Region, Error> {
        let mut region = optimizer.create_region(self.variable_count())?;
        if l1_strength > 0.0 {
            region.l1 = vec![0.0; self.variable_count()];
            region.l1[..self.weight_count()].fill(l1_strength);
        }
        Ok(region)
    }

    /// `solution` and `region` are in the user's units.
    fn create_fit(&self, mut solution: Solution<T>, region: &Region) -> Fit<T> {
        if L::LINK == Link::Softmax && self.has_free_intercepts(region) {
            let intercepts = &mut solution.x[self.weight_count()..];
            let mut centred = widened(intercepts);
            self.centre_classes(&mut centred);
            narrow(&centred, intercepts);
        }
        let is_fixed = |&j: &usize| region.bounds(j).0 == region.bounds(j).1;
        let fixed_variables = (0..self.variable_count()).filter(is_fixed).collect();
        Fit::new(solution, self.weight_count(), self.output_count(), L::LINK, fixed_variables)
    }
}

impl<T: Scalar, L: Loss> Subproblem<'_, T, L> {
    /// Fits the model from a standardised `start`. The other arguments and the result are in the user's units.
    pub fn fit<Form>(
        &mut self,
        l1_strength: f64,
        start: &[T],
        optimizer: Optimizer<T>,
        observers: impl Observers<T, Form>,
    ) -> Result<Fit<T>, Error> {
        let model = self.model;
        let region = model.create_region(&optimizer, l1_strength)?;
        // A robust loss is not convex, or not twice differentiable.
        let takes_newton_steps =
            matches!(optimizer.method, Method::Auto) && model.loss.robust_loss().is_none();
        if takes_newton_steps {
            self.check_memory(&region, "use Optimizer::lbfgs(), which forms no Hessian")?;
        }
        let tolerance = optimizer.stopping_rules.tolerance.unwrap_or(f64::INFINITY);
        let optimizer = model.standardize_optimizer(optimizer, &region);
        let separation_threshold = model.compute_separation_threshold(&region);
        let mut observer =
            FitObserver::new(observers, &model.standardization, start.len(), separation_threshold);

        let RunResult { solution: mut outcome, gradient } = {
            let shared = SharedSubproblem::new(self);
            let functions = &mut ProblemFunctions::new(shared.create_problem(takes_newton_steps));
            let subproblem = takes_newton_steps.then_some(&shared as &dyn NewtonSubproblem<T>);
            run_to_end(functions, start, &optimizer, subproblem, &mut observer)
        };
        if let Some(point) = self.select_point_to_verify(&outcome, separation_threshold) {
            let standardized_region = optimizer.create_region(start.len())?;
            if let Err(error) = self.verify_end_point(&point, &region, &standardized_region) {
                outcome = Err(error.with_best(point));
            }
        }

        let mut solution = match outcome {
            Ok(solution) => model.unstandardize_solution(solution, gradient, &region),
            Err(error) => {
                let Some(best) = error.best().cloned() else { return Err(error) };
                return Err(error.with_best(model.unstandardize_solution(best, gradient, &region)));
            }
        };
        // If rounding to the user's units has undone the tolerance, `T` cannot reach it.
        if solution.stop == Stop::Tolerance && solution.gradient_norm.as_f64() > tolerance {
            solution.stop = Stop::Stationary;
        }
        Ok(model.create_fit(solution, &region))
    }

    /// The last point of a run, unless a well-conditioned Newton step has proved it a minimum, separation has been
    /// proved already, or one of the caller's rules ended the run.
    fn select_point_to_verify(
        &self,
        outcome: &Result<Solution<T>, Error>,
        separation_threshold: f64,
    ) -> Option<Solution> {
        let solution = match outcome {
            Ok(solution) => solution,
            Err(error) if matches!(error.kind(), ErrorKind::Separable(_)) => return None,
            Err(error) => return error.best().cloned(),
        };
        let needs_verification = match solution.stop {
            Stop::Stationary => solution.method != "newton" || self.is_ill_conditioned,
            Stop::Plateau => true,
            Stop::Observer => solution.value.as_f64() < separation_threshold,
            _ => solution.converged(),
        };
        needs_verification.then(|| solution.widened())
    }

    /// Fails if the rows are separable, or if `point` is reported as stationary but is no minimum.
    fn verify_end_point(
        &mut self,
        point: &Solution,
        region: &Region,
        standardized_region: &Region,
    ) -> Result<(), Error> {
        self.check_separation(&point.x, region, &Budget::unlimited())?;
        match point.stop {
            Stop::Stationary => self.verify_minimum(point, standardized_region),
            _ => Ok(()),
        }
    }
}
