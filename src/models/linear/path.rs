//! Fits over a range of L1 strengths.

use super::fitted::Fit;
use super::loss::Loss;
use super::memory::check_memory;
use super::regression::Regression;
use super::subproblem::Subproblem;
use crate::base::prelude::*;
use crate::base::{ErrorKind, Solution, Stop, require};
use crate::driver::Optimizer;
use crate::evaluator::StoppingRules;
use crate::problem::{Region, clamp};

/// The ratio of the last strength to the first.
const MIN_STRENGTH_RATIO: f64 = 1e-3;

const MAX_STRENGTH_COUNT: usize = 10_000;

/// The stopping rules of a whole path, with the budgets that the fits so far have left.
struct PathBudget {
    remaining: StoppingRules,
    #[cfg(feature = "std")]
    deadline: Option<std::time::Instant>,
}

impl PathBudget {
    fn new(rules: &StoppingRules) -> Self {
        Self {
            remaining: rules.clone(),
            #[cfg(feature = "std")]
            deadline: rules.max_time.and_then(|time| std::time::Instant::now().checked_add(time)),
        }
    }

    fn charge_fit<T>(&mut self, solution: &Solution<T>) {
        let StoppingRules { max_evaluations, max_iterations, .. } = &mut self.remaining;
        *max_evaluations = max_evaluations.map(|count| count.saturating_sub(solution.evaluations));
        *max_iterations = max_iterations.map(|count| count.saturating_sub(solution.iterations));
    }

    /// The stopping rules for a fit that starts now.
    fn get_rules(&self) -> StoppingRules {
        StoppingRules {
            #[cfg(feature = "std")]
            max_time: self.deadline.map_or(self.remaining.max_time, |deadline| {
                Some(deadline.saturating_duration_since(std::time::Instant::now()))
            }),
            ..self.remaining.clone()
        }
    }

    fn is_exhausted(&self) -> bool {
        let rules = self.get_rules();
        rules.max_evaluations == Some(0)
            || rules.max_iterations == Some(0)
            || rules.max_time.is_some_and(|time| time.is_zero())
    }
}

impl<T: Scalar, L: Loss> Regression<'_, T, L> {
    /// Fits `count` L1 strengths, from the least that zeroes every weight down to a thousandth of it in equal
    /// ratios. Each fit starts from the last. The model's own `l1` is not used.
    ///
    /// `max_evaluations`, `max_iterations` and `max_time` cover the whole path. When one runs out, the fits so far are
    /// returned, and the last may be unconverged. The other stopping rules, `max_epochs` among them, apply to each fit.
    ///
    /// # Errors
    ///
    /// As for [`fit`](Self::fit), or unless `count` is from 1 to 10,000.
    ///
    /// ```
    /// use thalweg::{Optimizer, models::LinearRegression};
    ///
    /// let (features, targets) = ([1.0_f64, 0.0, 2.0, 1.0, 3.0, 0.0, 4.0, 2.0], [1.0, 3.0, 2.0, 7.0]);
    /// let path = LinearRegression::new(&features, 2, &targets)?.l1_path(20, Optimizer::auto())?;
    /// let (strength, fit) = &path[0];
    /// assert!((strength - 4.25).abs() < 1e-12 && fit.weights == [0.0, 0.0]);
    /// # Ok::<(), thalweg::Error>(())
    /// ```
    pub fn l1_path(
        &self,
        count: usize,
        optimizer: Optimizer<T>,
    ) -> Result<Vec<(f64, Fit<T>)>, Error> {
        require!(
            (1..=MAX_STRENGTH_COUNT).contains(&count),
            "a path has from 1 to {MAX_STRENGTH_COUNT} strengths, not {count}"
        );
        let mut budget = PathBudget::new(&optimizer.stopping_rules);
        // A fit holds its weights twice.
        let fit_size = 2.0 * self.variable_count() as f64 * size_of::<T>() as f64 / 8.0;
        check_memory(count as f64 * fit_size, "the result of l1_path", "reduce count")?;
        let (model, start) = self.prepare_fit(&optimizer)?;
        let region = optimizer.create_region(self.variable_count())?;
        let mut subproblem = Subproblem::new(&model, self);
        subproblem.is_on_path = true;

        let mut null_fit = subproblem.fit_null_model(&start, &region, &budget)?;
        budget.charge_fit(&null_fit.solution);
        let mut start = model.standardization.standardize_point(&null_fit.solution.x);
        let max_strength = subproblem.compute_max_strength(&start, &null_fit.weights, &region)?;
        let penalties =
            null_fit.weights.iter().map(|weight| T::from_f64(max_strength) * weight.abs());
        null_fit.solution.value += penalties.sum();

        let mut path = vec![(max_strength, null_fit)];
        for index in 1..count {
            if budget.is_exhausted() {
                break;
            }
            let strength =
                max_strength * MIN_STRENGTH_RATIO.powf(index as f64 / (count - 1) as f64);
            let optimizer = Optimizer { stopping_rules: budget.get_rules(), ..optimizer.clone() };
            let fit = subproblem.fit(strength, &start, optimizer, ())?;
            budget.charge_fit(&fit.solution);
            start = subproblem
                .snap_to_cached_point(model.standardization.standardize_point(&fit.solution.x));
            // A run on batches stops with one evaluation left, since a batch needs a full pass after it.
            let is_out_of_evaluations = fit.solution.stop == Stop::MaxEvaluations;
            path.push((strength, fit));
            if is_out_of_evaluations {
                break;
            }
        }
        Ok(path)
    }
}

impl<T: Scalar, L: Loss> Subproblem<'_, T, L> {
    /// Fits the intercepts alone, with each weight as near zero as the user's `region` allows.
    fn fit_null_model(
        &mut self,
        start: &[T],
        region: &Region,
        budget: &PathBudget,
    ) -> Result<Fit<T>, Error> {
        let (mut lower, mut upper): (Vec<f64>, Vec<f64>) =
            (0..start.len()).map(|j| region.bounds(j)).unzip();
        for j in 0..self.model.weight_count() {
            lower[j] = clamp(0.0, region.bounds(j));
            upper[j] = lower[j];
        }
        let StoppingRules { max_evaluations, max_iterations, max_time, .. } = budget.get_rules();
        let stopping_rules =
            StoppingRules { max_evaluations, max_iterations, max_time, ..StoppingRules::default() };
        let optimizer =
            Optimizer { bounds: Some((lower, upper)), stopping_rules, ..Optimizer::auto() };
        let mut fit = self.fit(0.0, start, optimizer, ())?;
        // On the path it is the penalty that holds the weights, so only the user's bounds count as fixing them.
        fit.fixed_variables.retain(|&j| region.bounds(j).0 == region.bounds(j).1);
        Ok(fit)
    }

    /// The least L1 strength at which the null model is optimal: the infinity norm of the projected gradient in its
    /// `weights`. `x` is its standardised point.
    fn compute_max_strength(
        &mut self,
        x: &[T],
        weights: &[T],
        region: &Region,
    ) -> Result<f64, Error> {
        let mut gradient = x.to_vec();
        self.evaluate(x, &mut gradient)
            .map_err(|error| Error::caused_by(ErrorKind::Objective, error))?;
        self.model.standardization.unstandardize_gradient(&mut gradient);
        let project =
            |j: usize| region.face(j, weights[j].as_f64(), gradient[j].as_f64()).derivative.abs();
        Ok((0..weights.len()).map(project).fold(0.0, f64::max))
    }
}
