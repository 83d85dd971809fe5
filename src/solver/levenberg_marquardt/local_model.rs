//! The quadratic model that each Levenberg–Marquardt step minimises.

use super::scaling::TrustRegionScaling;
use crate::base::prelude::*;
use crate::base::stored;
use crate::evaluator::{Evaluator, RunOptions};
use crate::solver::iterates::Iterates;
use crate::step::{Bfgs, GaussNewtonModel, HessianFactor, Subproblem};

/// The quadratic model at the current point, with its trust region.
pub(super) struct LocalModel {
    pub gauss_newton: GaussNewtonModel,
    /// The Hessian with its BFGS correction, while that is in use.
    pub corrected_hessian: Option<Bfgs>,
    pub scaling: TrustRegionScaling,
    /// The error in the value from rounding the residuals.
    pub rounding_error: f64,
}

stored!(LocalModel { "jacobian": gauss_newton, "trust": scaling });

impl LocalModel {
    pub fn to_subproblem<'a, T: Scalar>(
        &'a self,
        iterates: &'a Iterates<T>,
        options: &'a RunOptions,
    ) -> Subproblem<'a, T> {
        let residuals = options.structure.residuals;
        Subproblem {
            x: &iterates.current.x,
            region: &options.region,
            model: &self.gauss_newton,
            hessian_factor: match &self.corrected_hessian {
                Some(bfgs) => HessianFactor::Triangular(&bfgs.factor),
                None => self.gauss_newton.hessian_factor(),
            },
            jacobian_accuracy: residuals
                .map_or(T::EPSILON, |residuals| residuals.get_jacobian_accuracy::<T>()),
            weights: &self.scaling.weights,
            radius: self.scaling.radius,
        }
    }

    /// Updates what depends on the current point and its Jacobian.
    pub fn refresh<T: Scalar>(&mut self, iterates: &Iterates<T>) {
        let current = &iterates.current;
        self.rounding_error = self.gauss_newton.estimate_rounding_error(&current.x, current.value);
        self.scaling.update_weights(&self.gauss_newton, iterates);
    }

    /// The largest change of value that noise is likely to cause.
    pub fn estimate_noise<T: Scalar>(
        &self,
        iterates: &Iterates<T>,
        evaluator: &Evaluator<'_, '_, T>,
    ) -> f64 {
        8.0 * (evaluator.difference_steps().estimate_noise(iterates.current.value)
            + self.rounding_error)
    }
}
