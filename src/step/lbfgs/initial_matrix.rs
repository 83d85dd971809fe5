//! The initial inverse Hessian H₀ = γ·D, with a diagonal D that is updated from the correction pairs.

use super::history::{CorrectionPair, ScaledSquaredNorm};
use crate::base::prelude::*;
use crate::base::{filled, geometric_mean};
use crate::linalg::{dot, map_and_sum, sum_terms};

/// D is used once it fits the recent pairs e² times as well as the identity. On a well-scaled problem it holds only
/// noise.
const MIN_LOG_FIT_RATIO: f64 = 2.0;

/// The ratio that is assumed for a measured diagonal.
const MEASURED_LOG_FIT_RATIO: f64 = 5.0 * MIN_LOG_FIT_RATIO;

/// The weight of the newest pair in the moving average of the ratio.
const FIT_SMOOTHING: f64 = 0.1;

pub(super) struct InitialMatrix<T> {
    pub gamma: f64,
    /// D. It is empty if diagonal scaling is disabled.
    pub diagonal: Vec<T>,
    /// A moving average of the logarithm of how much better D fits a pair than the identity does.
    pub log_fit_ratio: f64,
}

impl<T: Scalar> InitialMatrix<T> {
    pub fn new(variable_count: usize, has_diagonal_scaling: bool) -> Result<Self, Error> {
        let diagonal = filled(T::one(), if has_diagonal_scaling { variable_count } else { 0 })?;
        Ok(Self { gamma: 1.0, diagonal, log_fit_ratio: 0.0 })
    }

    /// D, or `None` while the identity is used instead.
    #[inline]
    pub fn get_active_diagonal(&self) -> Option<&[T]> {
        (self.log_fit_ratio > MIN_LOG_FIT_RATIO && !self.diagonal.is_empty())
            .then_some(&self.diagonal)
    }

    /// Becomes γ·I.
    pub fn reset(&mut self, gamma: f64) {
        self.gamma = gamma;
        self.diagonal.fill(T::one());
        self.log_fit_ratio = 0.0;
    }

    /// Becomes the inverse of `hessian_diagonal`, and enables diagonal scaling. Returns `false`, with nothing changed,
    /// if the entries have no normal geometric mean.
    pub fn try_reset_to_measured(&mut self, hessian_diagonal: &[f64]) -> bool {
        let mean = geometric_mean(hessian_diagonal);
        if !mean.is_normal() {
            return false;
        }
        self.gamma = mean.recip();
        self.log_fit_ratio = MEASURED_LOG_FIT_RATIO;
        self.diagonal.resize(hessian_diagonal.len(), T::one());
        for (entry, &curvature) in self.diagonal.iter_mut().zip(hessian_diagonal) {
            let ratio = T::from_f64(mean / curvature);
            *entry = if ratio.is_normal() { ratio } else { T::one() };
        }
        true
    }

    /// Updates D for a new `pair`, and sets γ = sᵀy/yᵀDy, with the identity for a D that is not in use (equation 7.20).
    pub fn update(&mut self, pair: &CorrectionPair<T>, yy: ScaledSquaredNorm) {
        self.gamma = yy.divide(pair.sy);
        if self.diagonal.is_empty() {
            return;
        }
        let CorrectionPair { s, y, .. } = pair;
        let y_scale = yy.scale;
        // yᵀDy for the scaled y, and sᵀD⁻¹s.
        let ydy = sum_terms(
            [y, &self.diagonal],
            #[inline(always)]
            move |[y, d]| (y * y_scale) * d * (y * y_scale),
        );
        let sds = sum_terms(
            [s, &self.diagonal],
            #[inline(always)]
            |[s, d]| s / d * s,
        );
        // The fit of D is (sᵀy)²/(yᵀDy·sᵀD⁻¹s): the squared cosine between s and y in its metric.
        let log_fit_ratio = (yy.value / ydy * (dot(s, s) / sds)).ln();
        if log_fit_ratio.is_finite() {
            self.log_fit_ratio += FIT_SMOOTHING * (log_fit_ratio - self.log_fit_ratio);
        }
        let new_ydy = self.update_diagonal(pair, y_scale, ydy, sds);
        if self.get_active_diagonal().is_some() {
            self.gamma = ScaledSquaredNorm { scale: y_scale, value: new_ydy }.divide(pair.sy);
        }
    }

    /// Replaces D⁻¹ by the diagonal of its own scaled BFGS update (Gilbert and Lemaréchal, 1989):
    /// Dᵢ ← Dᵢ/(1 + Dᵢyᵢ²/yᵀDy − sᵢ²/(Dᵢ·sᵀD⁻¹s)). Returns the new yᵀDy for the scaled y.
    fn update_diagonal(
        &mut self,
        pair: &CorrectionPair<T>,
        y_scale: f64,
        ydy: f64,
        sds: f64,
    ) -> f64 {
        let inverse_ydy = 1.0 / ydy;
        let inverse_sds = 1.0 / sds;
        let min_entry = T::min_positive_value().sqrt().as_f64();
        let max_entry = T::max_value().sqrt().as_f64();
        let [new_ydy] = map_and_sum(
            &mut self.diagonal,
            [&pair.s, &pair.y],
            #[inline(always)]
            move |d, [s, y]| {
                let d = d.as_f64();
                let s = s.as_f64();
                let y = y.as_f64() * y_scale;
                let updated = d / (1.0 + y * d * y * inverse_ydy - s / d * s * inverse_sds);
                let updated = if min_entry < updated && updated < max_entry { updated } else { d };
                (T::from_f64(updated), [y * updated * y])
            },
        );
        new_ydy
    }
}
