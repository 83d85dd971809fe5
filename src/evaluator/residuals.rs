//! Turns residuals and their Jacobian into the value Σρ(rᵢ) and its gradient.

use crate::base::prelude::*;
use crate::base::{BoxError, narrow, require, reset_to_zeros};
use crate::linalg::{dot, vectorised};
use crate::problem::{JacobianKind, ResidualFunction, ResidualOutputs, ResidualStructure, Robust};

/// The last evaluation of residuals.
#[derive(Default)]
pub(crate) struct ResidualEvaluation<T> {
    pub outputs: ResidualOutputs<T>,
    /// ρ′(rᵢ)/rᵢ: each row's weight in iteratively reweighted least squares. It is 2 for ρ = r².
    pub row_weights: Vec<f64>,
    /// The objective's gradient, before it is rounded to `T`.
    pub gradient: Vec<f64>,
}

impl<T: Scalar> ResidualEvaluation<T> {
    /// Calls `function` once, and returns Σρ(rᵢ).
    pub(super) fn compute_value(
        &mut self,
        function: &mut ResidualFunction<'_, T>,
        structure: &ResidualStructure,
        x: &[T],
        needs_jacobian: bool,
    ) -> Result<f64, BoxError> {
        let outputs = &mut self.outputs;
        let residual_count = match structure.jacobian_kind {
            JacobianKind::Sparse => 0,
            JacobianKind::Dense | JacobianKind::FiniteDifferences => structure.block_count,
        };
        let jacobian_len = if needs_jacobian { residual_count * x.len() } else { 0 };
        reset_to_zeros(&mut outputs.residuals, residual_count)?;
        reset_to_zeros(&mut outputs.dense_jacobian, jacobian_len)?;
        outputs.sparse_jacobian.clear();
        function(x, outputs, needs_jacobian)?;
        let residuals = &outputs.residuals;
        require!(!residuals.is_empty(), "the blocks returned no residuals; give at least one");
        Ok(match structure.loss {
            None => dot(residuals, residuals),
            Some(loss) => residuals.iter().map(|r| loss.at(r.as_f64()).loss).sum(),
        })
    }

    /// Sets the row weights, and the gradient Jᵀ·diag(row_weights)·r.
    pub(super) fn compute_gradient(
        &mut self,
        loss: Option<Robust>,
        rounded_gradient: &mut [T],
    ) -> Result<(), Error> {
        let Self { outputs, row_weights, gradient } = self;
        let ResidualOutputs { residuals, dense_jacobian, sparse_jacobian, .. } = &*outputs;
        reset_to_zeros(row_weights, residuals.len())?;
        for (weight, residual) in row_weights.iter_mut().zip(residuals) {
            *weight = 2.0 * loss.map_or(1.0, |loss| loss.at(residual.as_f64()).weight);
        }
        reset_to_zeros(gradient, rounded_gradient.len())?;
        let loss_derivatives = residuals
            .iter()
            .zip(&*row_weights)
            .map(|(residual, weight)| weight * residual.as_f64());
        for (i, derivative) in
            loss_derivatives.clone().take(sparse_jacobian.row_count()).enumerate()
        {
            sparse_jacobian.add_row(i, derivative, gradient);
        }
        vectorised(
            dense_jacobian.len(),
            #[inline(always)]
            || {
                let rows = dense_jacobian.chunks_exact(gradient.len());
                for (row, derivative) in rows.zip(loss_derivatives) {
                    for (sum, entry) in gradient.iter_mut().zip(row) {
                        *sum += derivative * entry.as_f64();
                    }
                }
            },
        );
        narrow(gradient, rounded_gradient);
        Ok(())
    }

    /// Names the first residual whose value or derivative is not finite.
    pub(super) fn describe_non_finite_term(&self, label: &str) -> Option<String> {
        let ResidualOutputs { residuals, dense_jacobian, sparse_jacobian, .. } = &self.outputs;
        if let Some(i) = residuals.iter().position(|residual| !residual.is_finite()) {
            return Some(format!("{label} {i} is {}", residuals[i]));
        }
        let dense_row = dense_jacobian
            .iter()
            .position(|entry| !entry.is_finite())
            .map(|index| index / self.gradient.len().max(1));
        let sparse_row = (0..sparse_jacobian.row_count())
            .find(|&i| sparse_jacobian.row(i).any(|(_, entry)| !entry.is_finite()));
        Some(format!("{label} {} has a derivative that is not finite", dense_row.or(sparse_row)?))
    }
}
