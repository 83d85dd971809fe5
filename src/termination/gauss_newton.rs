//! The model that residuals bring with them, and the probes that show it to be near the Hessian.
//!
//! B = 2JᵀJ leaves out the residuals' own curvature, so a summit can have a positive B. But if
//! I − B⁻¹H shrinks a random vector to almost nothing, and quickly, every eigenvalue of B⁻¹H is near 1.

use super::check::Check;
use super::model::Model;
use super::noise::SIGNIFICANT;
use crate::base::Evidence;
use crate::base::prelude::*;
use crate::evaluator::{CURVATURE_TOLERANCE, MIN_SIGNAL_TO_NOISE};
use crate::linalg::{add_multiple, dot};
use crate::step::GaussNewtonModel;
use crate::step::NormalEquations;

/// The factor by which each probe must shrink the vector.
const CONTRACTION: f64 = 0.5;

/// What may be left of it, as a share of its usual part along one eigenvector. An eigenvalue below
/// zero escapes about this often.
const LEFT: f64 = 0.01;

pub(crate) struct GaussNewton {
    pub jacobian: GaussNewtonModel,
    /// Factorised for the free variables.
    pub equations: NormalEquations,
    pub step: Vec<f64>,
    pub reduction: f64,
    /// Whether the step is the model's minimum.
    pub is_whole: bool,
    pub dependent_columns: usize,
}

impl Check {
    /// Passes a point on the evidence of its Gauss–Newton model. `None` calls for a measured model.
    pub(super) async fn confirm(&mut self, known: Box<GaussNewton>) -> Option<Evidence> {
        let GaussNewton { jacobian, equations, step, reduction, .. } = &*known;
        let probe = &mut self.probe;
        // No sum of squares is below zero.
        let value = probe.value + probe.region.compute_penalty(&probe.x);
        if probe.known_rounding.is_normal() && value <= SIGNIFICANT * probe.known_rounding {
            self.model =
                Model { step: vec![0.0; probe.len()], reduction: value, ..Model::default() };
            return Some(self.evidence(known.dependent_columns));
        }
        known.is_whole.then_some(())?;
        probe
            .diagonal
            .iter_mut()
            .zip(&jacobian.column_norms)
            .for_each(|(entry, norm)| *entry = norm * norm);
        probe.update_sizes();
        let is_free = |i: usize| equations.damping[i].is_finite();
        let free = Vec::from_iter((0..probe.len()).filter(|&i| is_free(i)));
        let is_settled =
            |i: usize| probe.is_fixed(i) || probe.face(i).is_active() && probe.gradient[i] != 0.0;
        ((0..probe.len()).all(|i| is_free(i) || is_settled(i)) && !free.is_empty()).then_some(())?;
        self.model = Model { free, step: step.clone(), reduction: *reduction, ..Model::default() };
        let is_near =
            self.is_close_enough() || self.options.is_stalled && self.is_within_noise(1.0);
        (is_near && !self.probe.has_weakly_active(&self.model.free, *reduction)).then_some(())?;

        // The Jacobian gives a gradient, even if that takes differences.
        let intervals = self.probe.intervals.take();
        let contracts = self.contracts(&known).await;
        self.probe.intervals = intervals;
        self.model.is_confirmed = contracts.is_some();
        contracts?;
        self.check_gradient().await.ok()?;
        Some(self.evidence(0))
    }

    async fn contracts(&mut self, known: &GaussNewton) -> Option<()> {
        let (probe, root) = (&mut self.probe, known.jacobian.hessian_factor());
        // With B = KᵀK + E², the vector d = B⁻¹(Kᵀu + E·v) is equally likely in all directions of B's norm.
        let damping = known.equations.damping.iter();
        let mut product = Vec::from_iter(
            damping
                .map(|&entry| if entry.is_finite() { entry * probe.random.weight() } else { 0.0 }),
        );
        root.add_product(&known.step, &mut product, |_| probe.random.weight());
        let mut last = f64::INFINITY;
        loop {
            let mut direction = product.clone();
            known.equations.solve(root, &mut direction).then_some(())?;
            let square = dot(&direction, &product);
            if square <= LEFT * LEFT && last.is_finite() {
                return Some(());
            }
            (square < CONTRACTION * CONTRACTION * last).then_some(())?;
            let resolved = Float::sqrt(SIGNIFICANT * MIN_SIGNAL_TO_NOISE * probe.noise() / square);
            let step = (probe.usual_share / probe.scaled_norm(&direction)).max(resolved);
            let (line, gap) = probe.secant(&direction, step, &[]).await?;
            (gap < CURVATURE_TOLERANCE * line.section.second_difference()).then_some(())?;
            add_multiple(&mut product, -1.0, &line.product);
            last = square;
        }
    }
}
