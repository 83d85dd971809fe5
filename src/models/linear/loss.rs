//! The interface of a generalised linear model's loss.

use super::link::Link;
use crate::problem::Robust;

/// The targets, and the loss ℓ(target, η) of a row whose linear predictions are η.
pub trait Loss: Clone + Sync {
    const NAME: &'static str;
    const LINK: Link;
    /// A typical ∂²ℓ/∂η² at zero weights, in standard units.
    const CURVATURE: f64;

    /// The length of η.
    fn output_count(&self) -> usize {
        1
    }

    fn get_target(&self, row: usize) -> f64;

    /// The constant that the caller adds to a row's η. Only a loss with [`Link::Log`] has one.
    fn get_offset(&self, _row: usize) -> f64 {
        0.0
    }

    fn prefetch_row(&self, row: usize);

    /// Returns ℓ, and replaces `predictions` by ∂ℓ/∂η.
    fn evaluate(&self, target: f64, predictions: &mut [f64]) -> f64;

    /// Replaces `predictions` by ∂²ℓ/∂η². For classes that is diag(p) − ppᵀ, and the probabilities p represent it.
    fn compute_curvature(&self, target: f64, predictions: &mut [f64]);

    /// The loss of the targets (y − `centre`)/`target_unit`, with its values in multiples of `value_unit`.
    fn standardize(&self, _centre: f64, _target_unit: f64, _value_unit: f64) -> Self {
        self.clone()
    }

    /// The optimal intercepts at zero weights, in standard units. `rows` yields each row with its weight.
    fn compute_initial_intercepts(
        &self,
        rows: impl Iterator<Item = (usize, f64)>,
        intercepts: &mut [f64],
    );

    /// The loss that replaces the square, if any.
    fn robust_loss(&self) -> Option<Robust> {
        None
    }
}
