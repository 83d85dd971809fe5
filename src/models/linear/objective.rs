//! A regression's objective: the weighted mean loss of some rows, plus the L2 penalty.

use super::link::Link;
use super::loss::Loss;
use super::regression::Regression;
use super::standardization::Standardization;
use crate::base::prelude::*;
use crate::linalg::{map_and_sum_inline, map_inline, sum_of};

impl<T: Scalar, L: Loss> Regression<'_, T, L> {
    /// The objective over at least one row. Sets `gradient` unless it is empty.
    #[inline(always)]
    pub(super) fn compute_objective(&self, x: &[T], rows: &[usize], gradient: &mut [T]) -> f64 {
        let has_row_kernel =
            L::LINK != Link::Softmax && self.features.is_dense() && !gradient.is_empty();
        let loss = match *rows {
            [row] if has_row_kernel && self.get_row_weight(row) > 0.0 => {
                self.compute_row_loss_and_gradient(x, row, gradient)
            }
            _ => self.run_pass(
                x,
                rows,
                gradient,
                #[inline(always)]
                |rows, predictions| self.evaluate_block(rows, predictions),
            ),
        };
        if self.l2 > 0.0 { loss + self.add_l2_penalty(x, gradient) } else { loss }
    }

    /// Returns the weighted loss of `row`, and replaces its `predictions` by the derivatives of that.
    #[inline(always)]
    pub(crate) fn evaluate_row(&self, row: usize, predictions: &mut [f64]) -> f64 {
        if L::LINK == Link::Log {
            predictions[0] += self.loss.get_offset(row);
        }
        let loss = self.loss.evaluate(self.loss.get_target(row), predictions);
        if self.row_weights.is_some() {
            self.apply_row_weight(row, loss, predictions)
        } else {
            loss
        }
    }

    /// [`evaluate_row`](Self::evaluate_row) for one block of a pass, vectorised. Returns the sum.
    #[inline(always)]
    pub(super) fn evaluate_block(&self, rows: &[usize], predictions: &mut [f64]) -> f64 {
        let mut losses = self.map_block(
            rows,
            predictions,
            #[inline(always)]
            |target, predictions| self.loss.evaluate(target, predictions),
        );
        if self.row_weights.is_some() {
            let derivatives = predictions.chunks_exact_mut(self.output_count());
            for ((loss, &row), derivatives) in losses.iter_mut().zip(rows).zip(derivatives) {
                *loss = self.apply_row_weight(row, *loss, derivatives);
            }
        }
        sum_of([&losses], |[loss]| loss)
    }

    /// Multiplies `derivatives` and the returned `loss` by the weight of `row`. A weight of zero gives zero even where
    /// they are not finite.
    #[inline(always)]
    pub(super) fn apply_row_weight(&self, row: usize, loss: f64, derivatives: &mut [f64]) -> f64 {
        let weight = self.get_row_weight(row);
        let multiply = |value: f64| if weight > 0.0 { weight * value } else { 0.0 };
        derivatives.iter_mut().for_each(|derivative| *derivative = multiply(*derivative));
        multiply(loss)
    }

    /// The kernel for one dense row with one output, where stochastic descent spends its time.
    #[inline(always)]
    fn compute_row_loss_and_gradient(&self, x: &[T], row: usize, gradient: &mut [T]) -> f64 {
        let Standardization { centres, scales, .. } = &self.standardization;
        let (weight_gradient, intercept_gradient) = gradient.split_at_mut(self.column_count);
        // The gradient is (∂ℓ/∂η)·z. Computing η = zᵀx leaves the standardised row z in `weight_gradient`.
        let [dot_product] = map_and_sum_inline(
            weight_gradient,
            [self.get_dense_row(row), centres, scales, x],
            #[inline(always)]
            |_, [feature, centre, scale, weight]| {
                let z = (feature - centre) * scale;
                (z, [z * weight])
            },
        );
        let mut prediction = [dot_product.as_f64() + self.get_intercept(x, 0)];
        let loss = self.evaluate_row(row, &mut prediction);
        let derivative = T::from_f64(prediction[0]);
        map_inline(
            weight_gradient,
            [],
            #[inline(always)]
            |z, []| derivative * z,
        );
        intercept_gradient.fill(derivative);
        loss
    }

    /// Returns the penalty (λ/2)·Σ(sⱼ·xⱼ)², and adds its gradient to `gradient` unless that is empty.
    #[inline(always)]
    fn add_l2_penalty(&self, x: &[T], gradient: &mut [T]) -> f64 {
        let strength = T::from_f64(self.l2);
        let scales = self.standardization.weight_scales();
        if let Some(weight_gradient) = gradient.get_mut(..self.weight_count()) {
            map_inline(weight_gradient, [scales, x], |derivative, [scale, weight]| {
                derivative + scale * (strength * (scale * weight))
            });
        }
        self.l2 / 2.0 * sum_of([scales, x], |[scale, weight]| (scale * weight).as_f64().powi(2))
    }

    /// The second derivative λ·sⱼ² of the L2 penalty along `variable`. Zero for an intercept.
    pub(super) fn get_ridge(&self, variable: usize) -> f64 {
        let scale = self.standardization.weight_scales().get(variable);
        scale.map_or(0.0, |scale| self.l2 * scale.as_f64() * scale.as_f64())
    }
}
