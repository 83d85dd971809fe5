//! The L-BFGS model and its search direction.

use super::history::{History, multiply_in_f64};
use super::initial_matrix::InitialMatrix;
use crate::base::prelude::*;
use crate::base::{NamedArrays, Stored, copied};
use crate::evaluator::Point;
use crate::linalg::{dot, map_and_sum, map_with_limits};
use crate::problem::{Face, Region};
use crate::step::projection::overshoot_bound;

pub(crate) struct Lbfgs<T> {
    history: History<T>,
    initial_matrix: InitialMatrix<T>,
}

impl<T: Scalar> Lbfgs<T> {
    /// `max_pair_count` must be positive.
    pub fn new(
        variable_count: usize,
        max_pair_count: usize,
        has_diagonal_scaling: bool,
    ) -> Result<Self, Error> {
        Ok(Self {
            history: History::new(variable_count, max_pair_count)?,
            initial_matrix: InitialMatrix::new(variable_count, has_diagonal_scaling)?,
        })
    }

    /// Resets H to a multiple of the identity whose step from `point` has the infinity norm `step_norm`.
    pub fn reset(&mut self, point: &Point<T>, step_norm: f64) {
        self.history.count = 0;
        self.initial_matrix.reset(step_norm / point.gradient_norm.as_f64());
    }

    /// Resets H to the inverse of `hessian_diagonal`. A run that needs this is badly scaled, so it also enables diagonal
    /// scaling.
    pub fn reset_to_measured(&mut self, hessian_diagonal: &[f64]) {
        if self.initial_matrix.try_reset_to_measured(hessian_diagonal) {
            self.history.count = 0;
        }
    }

    /// Applies the update for the step between two points. It is skipped unless sᵀy > 0.
    pub fn update(&mut self, from: &Point<T>, to: &Point<T>, region: &Region) {
        if let Some((pair, yy)) = self.history.push(from, to, region) {
            self.initial_matrix.update(pair, yy);
        }
    }

    /// A lower bound on the Hessian's condition number, from yᵀy/sᵀy ≤ λ_max and sᵀs/sᵀy ≤ 1/λ_min for each pair.
    pub fn estimate_condition_number(&self) -> f64 {
        let pairs = self.history.valid_pairs();
        let max_curvature =
            pairs.iter().map(|pair| dot(&pair.y, &pair.y) / pair.sy).fold(0.0, f64::max);
        let max_inverse_curvature =
            pairs.iter().map(|pair| dot(&pair.s, &pair.s) / pair.sy).fold(0.0, f64::max);
        max_curvature * max_inverse_curvature
    }

    /// Diagonal entry `i` of H₀.
    pub fn get_inverse_curvature(&self, i: usize) -> f64 {
        let diagonal = self.initial_matrix.get_active_diagonal();
        self.initial_matrix.gamma * diagonal.map_or(1.0, |diagonal| diagonal[i].as_f64())
    }

    /// Sets `direction` to −H·g, and returns the directional derivative. Under bounds or L1 the direction is that of
    /// two-metric projection, and the caller must recompute the derivative.
    pub fn compute_direction(
        &mut self,
        point: &Point<T>,
        region: &Region,
        direction: &mut [T],
    ) -> f64 {
        if !region.is_unrestricted() {
            return self.compute_two_metric_direction(point, region, direction);
        }
        let [older_s, newer_s] = self.history.get_block_s(0);
        let s_products = map_and_sum(
            direction,
            [&point.gradient, older_s, newer_s],
            #[inline(always)]
            |_, [g, older_s, newer_s]| {
                (-g, [multiply_in_f64(-g, older_s), multiply_in_f64(-g, newer_s)])
            },
        );
        self.history.multiply_inverse_hessian(
            &self.initial_matrix,
            direction,
            s_products,
            &point.gradient,
        )
    }

    /// A variable is binding if the step −H₀·g takes it to its bound. Those move to their bounds, and the others take
    /// the quasi-Newton step (Bertsekas, 1982).
    fn compute_two_metric_direction(
        &mut self,
        point: &Point<T>,
        region: &Region,
        direction: &mut [T],
    ) -> f64 {
        self.map_by_binding_set(
            point,
            region,
            direction,
            #[inline(always)]
            |_, derivative, binding_distance| {
                if binding_distance.is_some() { 0.0 } else { -derivative }
            },
        );
        let s_products = self.history.get_block_s(0).map(|s| dot(direction, s));
        let derivative = self.history.multiply_inverse_hessian(
            &self.initial_matrix,
            direction,
            s_products,
            &point.gradient,
        );
        self.map_by_binding_set(
            point,
            region,
            direction,
            #[inline(always)]
            |entry, _, binding_distance| binding_distance.map_or(entry, overshoot_bound::<T>),
        );
        derivative
    }

    /// Replaces each entry of `direction` by `map(entry, derivative, binding_distance)`. The last is the signed distance
    /// to the bound of a binding variable, and `None` for the others.
    #[inline(always)]
    fn map_by_binding_set(
        &self,
        point: &Point<T>,
        region: &Region,
        direction: &mut [T],
        map: impl Fn(f64, f64, Option<f64>) -> f64 + Copy + Sync,
    ) {
        let gamma = self.initial_matrix.gamma;
        let diagonal = self.initial_matrix.get_active_diagonal();
        let has_diagonal = diagonal.is_some();
        map_with_limits(
            region.limits(),
            direction,
            // Without a diagonal, x is a placeholder of the same length.
            [&point.x, &point.gradient, diagonal.unwrap_or(&point.x)],
            #[inline(always)]
            move |limits, entry, [x, gradient, diagonal_entry]| {
                let face = Face::new(limits, x, gradient);
                let distance_to_bound = face.bound(-face.derivative) - x;
                let inverse_curvature = gamma * if has_diagonal { diagonal_entry } else { 1.0 };
                let is_binding =
                    distance_to_bound.abs() <= (inverse_curvature * face.derivative).abs();
                map(entry, face.derivative, is_binding.then_some(distance_to_bound))
            },
        );
    }
}

impl<T: Scalar> Stored for Lbfgs<T> {
    fn save<'a>(&'a self, name: &str, arrays: &mut NamedArrays<'a>) {
        self.history.save(name, arrays);
        self.initial_matrix.gamma.save("lbfgs.gamma", arrays);
        self.initial_matrix.diagonal.save("lbfgs.diagonal", arrays);
        self.initial_matrix.log_fit_ratio.save("lbfgs.advantage", arrays);
    }

    fn load(&mut self, name: &str, arrays: &NamedArrays<'_>) -> Option<()> {
        self.history.load(name, arrays)?;
        let variable_count = self.history.pairs[0].s.len();
        let diagonal = arrays
            .values("lbfgs.diagonal")
            .filter(|saved| [0, variable_count].contains(&saved.len()))?;
        self.initial_matrix.diagonal = copied(diagonal).ok()?;
        self.initial_matrix.gamma.load("lbfgs.gamma", arrays)?;
        self.initial_matrix.log_fit_ratio.load("lbfgs.advantage", arrays)
    }
}
