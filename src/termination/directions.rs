//! What a covariance takes from the check's measurements.

use super::Options;
use super::model::Model;
use super::probe::Probe;
use crate::base::prelude::*;
use crate::evaluator::DifferenceSteps;

/// A Hessian H, as directions that are conjugate in it.
#[derive(Default)]
pub(crate) struct Directions {
    /// Each has dᵀHd = 1, so H⁻¹ is Σ d·dᵀ if none is `flat`.
    pub curved: Vec<Vec<f64>>,
    pub flat: Vec<Vec<f64>>,
    pub diagonal: Vec<f64>,
}

/// The Hessian in all variables that are not fixed. `None` if it has a clearly negative curvature.
pub(crate) async fn conjugate_directions(mut probe: Probe) -> Option<Directions> {
    let options = Options { ignores_bounds: true, dense_limit: usize::MAX, ..Options::default() };
    probe.measure_noise().await;
    let (model, mut directions) =
        (Model::measure(&mut probe, &options).await, Directions::default());
    for line in &model.lines {
        // The slope that is left at a minimum bends a level valley a little, one way or the other.
        let is_slight = probe.cancellation(line) * probe.epsilon.sqrt() > 1.0
            && line.section.curvature.abs() * probe.presumed_norm(&line.direction).powi(-2)
                < 4.0 * probe.variation_by_slopes(&model.free);
        if line.is_convex() && !is_slight {
            let unit = line.section.curvature.sqrt().recip();
            directions.curved.push(line.direction.iter().map(|along| along * unit).collect());
        } else {
            (is_slight || !line.is_concave()).then_some(())?;
            directions.flat.push(line.direction.clone());
        }
    }
    Some(Directions { diagonal: probe.diagonal, ..directions })
}

/// The steps that suit differences at the point.
pub(crate) async fn difference_intervals(mut probe: Probe) -> DifferenceSteps {
    probe.measure_noise().await;
    probe.measure_axes().await;
    probe.intervals.unwrap_or_default()
}

impl Probe {
    /// The change of value over one scale that the slopes of these `variables` predict.
    fn variation_by_slopes(&self, variables: &[usize]) -> f64 {
        variables.iter().map(|&i| (self.gradient[i] * self.presumed[i]).abs()).sum()
    }
}
