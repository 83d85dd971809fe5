//! Dense BFGS (Nocedal and Wright, 6.1): B ← B − BssᵀB/(sᵀBs) + yyᵀ/(sᵀy), for a step s and gradient change y.
//!
//! B is kept as RᵀR with R triangular. So it stays positive definite, and loses half as many digits as B itself would.

use super::projection::overshoot_bound;
use crate::base::prelude::*;
use crate::base::{narrow, stored};
use crate::evaluator::Point;
use crate::linalg::{LinearSolver, TriangularFactor, dot, euclidean_norm};
use crate::problem::Region;

pub(crate) struct Bfgs {
    /// R.
    pub factor: TriangularFactor,
    /// Whether R is a diagonal of arbitrary scale, which the next update will set.
    pub needs_initial_scaling: bool,
    scratch: Scratch,
}

stored!(Bfgs { "factor": factor, "fresh": needs_initial_scaling });

/// Buffers, so that an iteration allocates nothing.
struct Scratch {
    /// The factor of B in the free variables.
    reduced_factor: TriangularFactor,
    free_indices: Vec<usize>,
    vectors: [Vec<f64>; 3],
}

impl Bfgs {
    /// A model that must be reset or loaded before it is used.
    pub fn new(variable_count: usize) -> Self {
        Self {
            needs_initial_scaling: true,
            ..Self::from_factor(TriangularFactor::zeros(variable_count))
        }
    }

    pub fn from_factor(factor: TriangularFactor) -> Self {
        let scratch = Scratch {
            reduced_factor: TriangularFactor::default(),
            free_indices: Vec::new(),
            vectors: core::array::from_fn(|_| vec![0.0; factor.order()]),
        };
        Self { factor, needs_initial_scaling: false, scratch }
    }

    /// A diagonal model with 1/Bᵢᵢ = `inverse_curvature(i)`, up to its initial scaling.
    pub fn from_inverse_diagonal(
        variable_count: usize,
        inverse_curvature: impl Fn(usize) -> f64,
    ) -> Self {
        let mut bfgs = Self::new(variable_count);
        bfgs.factor.assign_diagonal(|i| inverse_curvature(i).sqrt().recip());
        bfgs
    }

    /// Resets B to a diagonal whose step from `point` changes no variable i by more than `scale(i)`.
    pub fn reset<T: Scalar>(
        &mut self,
        point: &Point<T>,
        region: &Region,
        scale: impl Fn(usize) -> f64,
    ) {
        let scaled_derivatives =
            (0..point.x.len()).map(|i| (point.face(region, i).derivative * scale(i)).abs());
        let scaled_pivot = scaled_derivatives.fold(f64::MIN_POSITIVE, f64::max).sqrt();
        self.factor.assign_diagonal(|i| scaled_pivot / scale(i));
        self.needs_initial_scaling = true;
    }

    /// Resets B to KᵀK in the sorted `free_indices`, where K has one of these full-length `rows` for each. The other
    /// variables keep their diagonal entries. B is unchanged if rows are missing or the result is singular.
    pub fn reset_to_measured(&mut self, rows: &[f64], free_indices: &[usize]) {
        let n = self.factor.order();
        let mut matrix = rows.to_vec();
        for i in (0..n).filter(|i| free_indices.binary_search(i).is_err()) {
            let column_norm = euclidean_norm(&Vec::from_iter(self.factor.column(i)));
            matrix.extend((0..n).map(|j| if j == i { column_norm } else { 0.0 }));
        }
        if matrix.len() != n * n {
            return;
        }
        let factor = TriangularFactor::from_matrix(matrix, n, |_| n - 1);
        if (0..n).all(|i| factor.pivot(i).is_normal()) {
            self.factor = factor;
            self.needs_initial_scaling = false;
        }
    }

    /// Applies the update for the step between two points. It is skipped unless sᵀy > 0.
    pub fn update<T: Scalar>(&mut self, from: &Point<T>, to: &Point<T>) {
        let [s, y, factor_times_s] = &mut self.scratch.vectors;
        write_difference(&to.x, &from.x, s);
        write_difference(&to.gradient, &from.gradient, y);
        self.factor.multiply(s, factor_times_s);
        let sqrt_sy = dot(s, y).sqrt();
        let sqrt_sbs = euclidean_norm(factor_times_s);
        if !(sqrt_sy / sqrt_sbs).is_normal() {
            return;
        }

        let scaling = if core::mem::take(&mut self.needs_initial_scaling) {
            // B ← (yᵀB⁻¹y/sᵀy)·B (Shanno and Phua, 1978). B is diagonal here.
            let scaled_y = s;
            for (i, entry) in scaled_y.iter_mut().enumerate() {
                *entry = y[i] / self.factor.pivot(i);
            }
            euclidean_norm(scaled_y) / sqrt_sy
        } else {
            // BFGS is slow to correct a curvature that is too high. One step measures only one direction, so
            // B ← min(1, √(sᵀy/sᵀBs))·B applies half of the correction, on a logarithmic scale, to all directions.
            (sqrt_sy / sqrt_sbs).sqrt().min(1.0)
        };
        if scaling != 1.0 {
            self.factor.scale(scaling);
        }

        // With u = Rs/‖Rs‖ and v = y/√(sᵀy), the update is B ← Rᵀ(I − uuᵀ)R + vvᵀ.
        factor_times_s.iter_mut().for_each(|entry| *entry /= sqrt_sbs);
        y.iter_mut().for_each(|entry| *entry /= sqrt_sy);
        self.factor.replace_rotated_row(factor_times_s, y);
    }

    /// Sets `direction` to −B⁻¹g, or under bounds or L1 to a step that decreases the model within the faces at `point`.
    pub fn compute_direction<T: Scalar>(
        &mut self,
        point: &Point<T>,
        region: &Region,
        direction: &mut [T],
    ) {
        if !region.is_unrestricted() {
            return self.compute_bounded_direction(point, region, direction);
        }
        let [step, ..] = &mut self.scratch.vectors;
        step.iter_mut()
            .zip(&point.gradient)
            .for_each(|(entry, derivative)| *entry = -derivative.as_f64());
        self.factor.solve(step);
        narrow(step, direction);
    }

    /// Moves towards the model's minimum in the free variables until one reaches a bound, fixes that one, and repeats:
    /// the primal active-set method (Algorithm 16.3), without the release of bounds.
    fn compute_bounded_direction<T: Scalar>(
        &mut self,
        point: &Point<T>,
        region: &Region,
        direction: &mut [T],
    ) {
        let Scratch { reduced_factor, free_indices, vectors: [total_step, newton_step, _] } =
            &mut self.scratch;
        let get_face = |i: usize| point.face(region, i);
        free_indices.clear();
        free_indices.reserve(point.x.len());
        free_indices.extend((0..point.x.len()).filter(|&i| !get_face(i).is_active()));
        reduced_factor.assign_columns(&self.factor, free_indices);
        total_step.fill(0.0);
        // A fraction t of a Newton step multiplies the model's gradient in the free variables by 1 − t.
        let mut gradient_fraction = 1.0;
        while !free_indices.is_empty() {
            let newton_step = &mut newton_step[..free_indices.len()];
            for (entry, &i) in newton_step.iter_mut().zip(&*free_indices) {
                *entry = -gradient_fraction * get_face(i).derivative;
            }
            reduced_factor.solve(newton_step);

            // The ratio test. `k` is a position in `free_indices`.
            let get_distance_to_bound = |k: usize| {
                let i = free_indices[k];
                get_face(i).bound(newton_step[k]) - point.x[i].as_f64()
            };
            let blocking = (0..free_indices.len())
                .filter(|&k| newton_step[k] != 0.0)
                .map(|k| {
                    (k, (get_distance_to_bound(k) - total_step[free_indices[k]]) / newton_step[k])
                })
                .filter(|&(_, step_length)| step_length < 1.0)
                .min_by(|a, b| a.1.total_cmp(&b.1));
            let step_length = blocking.map_or(1.0, |(_, step_length)| step_length.max(0.0));
            for (&i, entry) in free_indices.iter().zip(&*newton_step) {
                total_step[i] += step_length * entry;
            }

            let Some((k, _)) = blocking else { break };
            total_step[free_indices[k]] = overshoot_bound::<T>(get_distance_to_bound(k));
            gradient_fraction *= 1.0 - step_length;
            free_indices.remove(k);
            reduced_factor.remove_column(k);
        }
        narrow(total_step, direction);
    }
}

/// Sets `difference` to a − b, computed in `f64`.
fn write_difference<T: Scalar>(a: &[T], b: &[T], difference: &mut [f64]) {
    for (entry, (a, b)) in difference.iter_mut().zip(a.iter().zip(b)) {
        *entry = a.as_f64() - b.as_f64();
    }
}
