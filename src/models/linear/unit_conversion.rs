//! Converts an optimizer's settings to a standardised model's units, and its solution back to the user's.
//!
//! Every `region` in this file is in the user's units.

use super::loss::Loss;
use super::regression::Regression;
use crate::base::prelude::*;
use crate::base::{Solution, rounded};
use crate::driver::Optimizer;
use crate::evaluator::RowBlocks;
use crate::problem::{Region, clamp};

/// The fraction of its norm by which rounding the intercepts may change a gradient that is reused.
const MAX_RELATIVE_GRADIENT_CHANGE: f64 = 0.01;

fn cast_point<From: Scalar, To: Scalar>(x: &[From]) -> Vec<To> {
    x.iter().map(|entry| To::from_f64(entry.as_f64())).collect()
}

impl<T: Scalar, L: Loss> Regression<'_, T, L> {
    /// `optimizer` with its target, its tolerance, and the bounds and L1 strengths of `region` in standard units.
    pub(super) fn standardize_optimizer(
        &self,
        mut optimizer: Optimizer<T>,
        region: &Region,
    ) -> Optimizer<T> {
        let standardization = &self.standardization;
        let rules = &mut optimizer.stopping_rules;
        rules.target = rules.target.map(|target| target / standardization.value_unit);
        rules.tolerance =
            rules.tolerance.map(|tolerance| tolerance / standardization.compute_gradient_gain());

        let standardize_bounds = |bounds: &[f64]| {
            Vec::from_iter(
                bounds.iter().enumerate().map(|(j, &bound)| self.standardize_bound(j, bound)),
            )
        };
        let has_bounds = !region.lower.is_empty();
        optimizer.bounds = has_bounds
            .then(|| (standardize_bounds(&region.lower), standardize_bounds(&region.upper)));
        optimizer.single_bounds.clear();
        if region.l1.is_empty() {
            return optimizer;
        }
        let standardize_strength = |(j, strength): (usize, &f64)| {
            strength * standardization.get_variable_unit(j) / standardization.value_unit
        };
        optimizer.l1(Vec::from_iter(region.l1.iter().enumerate().map(standardize_strength)))
    }

    /// A model with a bounded intercept is not centred, so every bound converts by a factor alone.
    fn standardize_bound(&self, variable: usize, bound: f64) -> f64 {
        rounded::<T>(bound / self.standardization.get_variable_unit(variable))
    }

    /// The user's `[weights.., intercepts..]`. A variable on its standardised bound is returned exactly on its bound.
    fn unstandardize_within_bounds(&self, standardized: &[T], region: &Region) -> Vec<T> {
        let mut x = standardized.to_vec();
        self.standardization.unstandardize_point(standardized, &mut x);
        for (j, entry) in x.iter_mut().enumerate() {
            let (lower, upper) = region.bounds(j);
            let is_active =
                |&bound: &f64| self.standardize_bound(j, bound) == standardized[j].as_f64();
            let active_bound = [lower, upper].into_iter().find(is_active);
            *entry = T::from_f64(active_bound.unwrap_or(clamp(entry.as_f64(), (lower, upper))));
        }
        x
    }

    /// Converts `solution` to the user's units. `gradient` is the standardised one at its point, if the run has it.
    ///
    /// Columns far from zero make the user's intercept large, so that rounding it to `T` moves the point. A move of δ
    /// changes the value by about δ² and the gradient by about δ. Where that shows, they are evaluated again.
    pub(super) fn unstandardize_solution<U: Scalar>(
        &self,
        mut solution: Solution<U>,
        gradient: Option<Vec<T>>,
        region: &Region,
    ) -> Solution<U> {
        let value_unit = self.standardization.value_unit;
        let mut standardized = cast_point::<U, T>(&solution.x);
        let x = self.unstandardize_within_bounds(&standardized, region);
        let displacement = self.standardization.standardize_intercepts(&x, &mut standardized);

        let mut value = solution.value.as_f64();
        let is_value_current = displacement.powi(2) <= T::EPSILON * value;
        let max_displacement =
            (MAX_RELATIVE_GRADIENT_CHANGE * solution.gradient_norm.as_f64()).max(4.0 * T::EPSILON);
        let mut gradient = match gradient {
            Some(gradient) if is_value_current && displacement <= max_displacement => gradient,
            _ => {
                let mut gradient = vec![T::zero(); x.len()];
                match RowBlocks::default().compute_value_and_gradient(
                    self,
                    &standardized,
                    &mut gradient,
                ) {
                    Ok(_) if is_value_current => {}
                    Ok(loss) => value = loss.as_f64() + region.compute_penalty(&x) / value_unit,
                    Err(_) => gradient.fill(T::nan()),
                }
                gradient
            }
        };
        self.standardization.unstandardize_gradient(&mut gradient);

        solution.value = U::from_f64(value * value_unit);
        solution.gradient_norm = U::from_f64(region.compute_gradient_norm(&x, &gradient).as_f64());
        solution.x = cast_point(&x);
        if let Some(evidence) = &mut solution.evidence {
            evidence.reduction *= value_unit;
            evidence.noise *= value_unit;
        }
        solution
    }
}
