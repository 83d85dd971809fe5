//! The second-derivative test.

use super::model::Model;
use super::probe::Probe;
use super::{DENSE_LIMIT, MOST_PRODUCTS, Options};
use crate::base::prelude::*;
use crate::evaluator::{LineShape, MIN_SIGNAL_TO_NOISE};

/// The Newton step that counts as stationary, as a fraction of each variable's scale.
const NEAR: f64 = 0.01;

/// What kind of point [`classify`](crate::classify) found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// Stationary, and the objective rises in every direction that the bounds allow.
    Minimum,
    /// Stationary, and it falls in every direction.
    Maximum,
    /// Stationary, and it rises in some directions and falls in others.
    Saddle,
    /// Stationary, but the curvature in some direction is too slight to decide.
    Flat,
    /// Not stationary: the nearest stationary point is over 1% of a variable's size away.
    Slope,
}

pub(crate) async fn classify(mut probe: Probe) -> Shape {
    let options = Options {
        is_stalled: true,
        dense_limit: DENSE_LIMIT,
        most_products: MOST_PRODUCTS,
        ..Options::default()
    };
    if probe.is_differenced() {
        probe.measure_noise().await;
    }
    let mut model = Model::measure(&mut probe, &options).await;
    // A value of zero has no noise, but its neighbours do, and that can hide a mixed derivative.
    let rises = model.pivots().map(|line| line.section.second_difference().abs());
    let rounding = probe.epsilon * rises.reduce(f64::min).unwrap_or(0.0);
    if probe.is_differenced() && rounding > probe.noise() {
        probe.measured_noise = Some(rounding);
        model = Model::measure(&mut probe, &options).await;
    }
    // Towards a degenerate minimum the scale shrinks with the distance, so no Newton step is short.
    let long_step = (probe.scaled_norm(&model.step) > NEAR).then_some(&model.step);
    let uncurved = model.doubtful().filter(|line| line.section.shape != LineShape::Parabola);
    let mut is_flat = false;
    for direction in uncurved.map(|line| &line.direction).chain(long_step) {
        is_flat = true;
        if keeps_its_slope(&probe, direction).await {
            return Shape::Slope;
        }
    }
    let is_pressed = |i: usize| probe.face(i).is_active() && !probe.is_fixed(i);
    let concave = model.concave_directions(&probe).await;
    // A mixture of level directions that curves down has a mirror image that curves up.
    let is_mixed = concave.len() > model.doubtful().filter(|line| line.is_concave()).count();
    match (
        model.has_convex_line || is_mixed || (0..probe.len()).any(is_pressed),
        !concave.is_empty(),
    ) {
        (true, true) => Shape::Saddle,
        _ if is_flat
            || model.free.len() > DENSE_LIMIT && has_a_degenerate_variable(&mut probe).await =>
        {
            Shape::Flat
        }
        (false, true) => Shape::Maximum,
        _ => Shape::Minimum,
    }
}

/// Whether the slope along `direction` is too great to vanish near the point.
async fn keeps_its_slope(probe: &Probe, direction: &[f64]) -> bool {
    let (step, all) = (2.0 * NEAR / probe.presumed_norm(direction), Vec::from_iter(0..probe.len()));
    let (slope, mut keeps) = (probe.slope(direction).abs(), false);
    for step in [step, -step] {
        if let Some((beside, _)) = probe.secant(direction, step, &all).await {
            if (beside.section.curvature * step).abs() >= 2.0 * slope {
                return false;
            }
            keeps = slope * step.abs() > MIN_SIGNAL_TO_NOISE * probe.rounding_of_the_point();
        }
    }
    keeps
}

/// Whether some variable's curvature is all higher derivatives, and so shrinks with the probe.
async fn has_a_degenerate_variable(probe: &mut Probe) -> bool {
    let direction = probe
        .random_direction(|probe, i| if probe.face(i).is_active() { 0.0 } else { probe.scale[i] });
    let (step, all) = (probe.usual_share, Vec::from_iter(0..probe.len()));
    let Some((long, _)) = probe.secant(&direction, step, &all).await else { return false };
    let Some((short, _)) = probe.secant(&direction, step / 4.0, &all).await else { return false };
    // A row can be small by chance, but not beside the other estimates of its size.
    let is_degenerate = |i: usize| {
        (long.product[i] - short.product[i]).abs() > probe.diagonal[i] * probe.scale[i] / 64.0
    };
    !probe.is_differenced() && (0..probe.len()).any(|i| direction[i] != 0.0 && is_degenerate(i))
}
