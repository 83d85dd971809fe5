//! The choice between the two ways to measure a quadratic model.

use super::model::Model;
use super::probe::Probe;
use super::{Options, krylov};
use crate::base::prelude::*;

impl Model {
    /// Measures the model, and again if that shows a variable's scale to be too small for the probes.
    pub async fn measure(probe: &mut Probe, options: &Options) -> Self {
        let mut model = Self::measure_once(probe, options).await;
        let is_resolved = model.lines.iter().all(|line| line.is_confirmed && !line.is_doubtful);
        // Conjugate gradients only estimate the diagonal.
        let is_dense = model.free.len() <= options.dense_limit;
        if is_dense && !is_resolved && probe.widen_unresolved_scales() {
            model = Box::pin(Self::measure_once(probe, options)).await;
        }
        probe.update_sizes();
        model
    }

    /// Measures the model by conjugate gradients above `options.dense_limit` free variables, and otherwise by a
    /// factorisation.
    async fn measure_once(probe: &mut Probe, options: &Options) -> Self {
        probe.forget_curvature();
        let forms = probe.measure_axes().await;
        let mut model = Self::at_bounds(probe, options, &forms);
        if model.free.len() > options.dense_limit {
            let has_converged = Box::pin(krylov::measure(probe, &mut model, options)).await;
            if has_converged || model.free.len() > options.dense_limit_if_slow {
                return model;
            }
            if !probe.is_differenced() {
                probe.diagonal.fill(0.0);
            }
            model = Self::at_bounds(probe, options, &forms);
        }
        model.factorise(probe, options).await;
        model
    }
}
