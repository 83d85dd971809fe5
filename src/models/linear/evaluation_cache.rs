//! Evaluations along an L1 path that need no pass over the rows.

use super::loss::Loss;
use super::subproblem::{Evaluation, Subproblem};
use crate::base::prelude::*;
use crate::base::{BoxError, widened};
use crate::linalg::{distance, dot};
use crate::step::Hessian;

/// The error that extrapolation may cause in a standardised weight, estimated as ε over the smallest pivot ratio.
const MAX_EXTRAPOLATION_ERROR: f64 = 1e-13;

impl<T: Scalar, L: Loss> Subproblem<'_, T, L> {
    /// [`evaluate`](Self::evaluate), from the cached evaluation where that is possible.
    pub fn evaluate_with_cache(&mut self, x: &[T], gradient: &mut [T]) -> Result<T, BoxError> {
        if !self.caches_evaluations {
            return self.evaluate(x, gradient);
        }
        if self.cached_evaluation.x != x {
            if self.can_extrapolate() {
                self.extrapolate_cached_evaluation(x);
            } else {
                let value = self.evaluate(x, gradient)?;
                self.cached_evaluation =
                    Evaluation { x: x.to_vec(), value, gradient: gradient.to_vec() };
            }
        }
        gradient.copy_from_slice(&self.cached_evaluation.gradient);
        Ok(self.cached_evaluation.value)
    }

    /// The cached point if `x` differs from it only by rounding, and otherwise `x`.
    pub fn snap_to_cached_point(&self, x: Vec<T>) -> Vec<T> {
        let cached = &self.cached_evaluation.x;
        let is_same_point = cached.len() == x.len() && distance(cached, &x) <= T::EPSILON.sqrt();
        if is_same_point { cached.clone() } else { x }
    }

    /// Whether the objective equals its quadratic model, and the Hessian is well enough conditioned to evaluate that.
    fn can_extrapolate(&self) -> bool {
        self.reuses_factor()
            && self.full_hessian.matrix.compute_smallest_pivot_ratio()
                >= T::EPSILON / MAX_EXTRAPOLATION_ERROR
    }

    /// Moves the cached evaluation by d to `target`: f ← f + gᵀd + ½dᵀHd and g ← g + H·d.
    fn extrapolate_cached_evaluation(&mut self, target: &[T]) {
        let hessian = &self.full_hessian.matrix;
        let Evaluation { x, value, gradient } = &mut self.cached_evaluation;
        let step = Vec::from_iter(target.iter().zip(&*x).map(|(&to, &from)| (to - from).as_f64()));
        let mut gradient_change = hessian.create_product_cache();
        for (j, &entry) in step.iter().enumerate().filter(|&(_, &entry)| entry != 0.0) {
            hessian.update_product_cache(&mut gradient_change, j, entry);
        }
        *value += T::from_f64(dot(&step, &widened(gradient)) + dot(&step, &gradient_change) / 2.0);
        for (derivative, change) in gradient.iter_mut().zip(gradient_change) {
            *derivative += T::from_f64(change);
        }
        x.copy_from_slice(target);
    }
}
