//! The shape and size of the trust region ‖D·p‖ ≤ radius.

use crate::base::prelude::*;
use crate::base::{filled, stored};
use crate::evaluator::CURVATURE_TOLERANCE;
use crate::linalg::{euclidean_norm, sum_terms};
use crate::problem::compute_scale;
use crate::solver::iterates::Iterates;
use crate::step::GaussNewtonModel;

/// The gain ratios below which the radius shrinks, and above which it grows.
const SHRINK_RATIO: f64 = 0.25;
pub(super) const EXPAND_RATIO: f64 = 0.75;

/// The first radius, as a multiple of ‖r‖.
const INITIAL_RADIUS: f64 = 3.0;

/// MINPACK's first radius, as a multiple of ‖D·x‖. A sparse problem takes it, since fitting a step to the radius costs
/// several factorisations.
const INITIAL_SPARSE_RADIUS: f64 = 100.0;

/// The lower limit on Dᵢ times the scale of variable i, as a multiple of ‖r‖. Without it, a variable with little
/// effect takes a long step onto a plateau.
const MIN_SENSITIVITY: f64 = 0.1;

/// The largest factor by which one step expands the radius.
const MAX_EXPANSION: f64 = 16.0;

pub(super) struct TrustRegionScaling {
    /// The largest norm that each column of the Jacobian has had.
    max_column_norms: Box<[f64]>,
    /// D at the current point.
    pub weights: Box<[f64]>,
    pub radius: f64,
}

stored!(TrustRegionScaling { "norms": max_column_norms, "radius": radius });

impl TrustRegionScaling {
    pub fn new(variable_count: usize) -> Result<Self, Error> {
        Ok(Self {
            max_column_norms: filled(0.0, variable_count)?.into(),
            weights: filled(0.0, variable_count)?.into(),
            radius: 0.0,
        })
    }

    /// Sets D from the `model` at the current point.
    pub fn update_weights<T: Scalar>(&mut self, model: &GaussNewtonModel, iterates: &Iterates<T>) {
        let Iterates { start, current, .. } = iterates;
        let residual_norm = current.value.as_f64().sqrt();
        for (i, weight) in self.weights.iter_mut().enumerate() {
            self.max_column_norms[i] = self.max_column_norms[i].max(model.column_norms[i]);
            let scale = compute_scale(current.x[i].as_f64(), start.x[i].as_f64());
            let min_weight = (MIN_SENSITIVITY * residual_norm / scale).max(f64::MIN_POSITIVE);
            *weight = self.max_column_norms[i].max(min_weight);
        }
    }

    pub fn initialize_radius<T: Scalar>(
        &mut self,
        model: &GaussNewtonModel,
        iterates: &Iterates<T>,
    ) {
        let current = &iterates.current;
        self.radius = INITIAL_RADIUS * current.value.as_f64().sqrt();
        if model.factor.is_empty() {
            let scaled_x =
                self.weights.iter().zip(&current.x).map(|(weight, x)| weight * x.as_f64());
            self.radius =
                self.radius.max(INITIAL_SPARSE_RADIUS * euclidean_norm(&Vec::from_iter(scaled_x)));
        }
    }

    /// ‖D·`step`‖.
    pub fn compute_norm(&self, step: &[f64]) -> f64 {
        sum_terms([step, &self.weights], |[entry, weight]| (entry * weight) * (entry * weight))
            .sqrt()
    }

    /// Updates the radius after a step of `step_norm`, whose actual reduction was `gain_ratio` times the predicted
    /// one. A poor step is shortened by the factor `contraction`.
    pub fn update_radius(&mut self, gain_ratio: f64, step_norm: f64, contraction: f64) {
        if gain_ratio > EXPAND_RATIO {
            // The radius grows as far as the model's relative error would stay within the tolerance.
            let expansion =
                (CURVATURE_TOLERANCE / (gain_ratio - 1.0).abs()).clamp(2.0, MAX_EXPANSION);
            self.radius = self.radius.max(expansion * step_norm);
        } else if gain_ratio < SHRINK_RATIO || gain_ratio.is_nan() {
            self.radius = step_norm.min(self.radius) * contraction;
        }
    }
}
