//! The quadratic model of a large problem, whose conjugate directions come from conjugate gradients.

use super::Options;
use super::line::Line;
use super::model::{HEIGHT, Model};
use super::probe::Probe;
use crate::base::geometric_mean;
use crate::base::prelude::*;
use crate::evaluator::{LineDerivatives, LineShape};
use crate::linalg::{add_multiple, euclidean_norm, infinity_norm, map_slices, sum_terms};
use crate::problem::clamp;
use core::cmp::Ordering;

/// The factor by which the residual of the Newton equations must shrink.
const NEWTON_RESIDUAL: f64 = 1e-3;

/// A random vector has about 1/√n of its length along each eigenvector. Once the residual is this
/// share of that, no negative eigenvalue is likely to be left (Kuczyński and Woźniakowski, 1992).
const RANDOM_RESIDUAL: f64 = 0.1;

/// An estimate of the diagonal is rough, so only what is this far from its geometric mean counts.
const DIAGONAL_SCATTER: f64 = 8.0;

/// Fills in the model. Returns whether both of its solves converged, with no variable left out.
pub(super) async fn measure(probe: &mut Probe, model: &mut Model, options: &Options) -> bool {
    model.is_confirmed = false;
    let mut weights = inverse_diagonal(probe, &model.free).await;
    let idle: Vec<usize> = model.free.iter().copied().filter(|&i| weights[i] == 0.0).collect();
    if !idle.is_empty() {
        // Downhill or back towards the start, and at random.
        let (mut back, mut random) = (vec![0.0; probe.len()], vec![0.0; probe.len()]);
        for i in idle {
            let slope = probe.face(i).derivative;
            back[i] = probe.scale[i].copysign(if slope == 0.0 {
                probe.start[i] - probe.x[i]
            } else {
                -slope
            });
            random[i] = probe.scale[i] * probe.random.weight();
        }
        model.lines.extend([back, random].map(|direction| probe.unmeasured(direction)));
    }
    let mut is_whole = true;
    for &i in model.free.iter().filter(|&&i| probe.is_beside_a_bound(i)) {
        is_whole = false;
        let (slope, weight) = (probe.face(i).derivative, core::mem::take(&mut weights[i]));
        (model.step[i], model.reduction) =
            (-slope * weight, model.reduction + slope * weight * slope / 2.0);
    }

    let downhill = (0..probe.len()).map(|i| -probe.face(i).derivative).collect();
    let solve = Solve { weights: &weights, options, shrink: NEWTON_RESIDUAL, is_newton: true };
    let (has_converged, newton_height) = solve.run(probe, model, downhill).await;
    probe.update_sizes();
    // A step that is too long sends the run on, whatever the other directions would show.
    let is_too_long = probe.compute_relative_step(&model.step) > options.tolerance
        && model.reduction > options.max_remaining_reduction;
    if is_too_long && !options.is_stalled && !probe.is_differenced() {
        return true;
    }
    let random =
        |weight: &f64| if *weight > 0.0 { probe.random.weight() / weight.sqrt() } else { 0.0 };
    let random = weights.iter().map(random).collect();
    let shrink = RANDOM_RESIDUAL / Float::sqrt(model.free.len() as f64);
    let has_converged = has_converged
        & Solve { shrink, is_newton: false, ..solve }.run(probe, model, random).await.0;
    if !has_converged {
        model.lines.push(probe.unmeasured(model.onward(probe)));
    }
    if !has_converged || newton_height < HEIGHT * model.reduction {
        model.lines.push(probe.unmeasured(model.step.clone()));
    }
    has_converged && is_whole
}

/// About 1/Hᵢᵢ for the `free` variables. Zero for the others, and for one that has no effect.
pub(super) async fn inverse_diagonal(probe: &mut Probe, free: &[usize]) -> Vec<f64> {
    let mut weights = vec![0.0; probe.len()];
    if !probe.is_differenced() {
        free.iter().for_each(|&i| weights[i] = 1.0);
        measure_rows(probe, &weights).await;
    }
    for &i in free {
        weights[i] =
            Some(probe.diagonal[i].recip()).filter(|weight| weight.is_finite()).unwrap_or(0.0);
    }
    let mean = geometric_mean(&weights);
    for weight in weights.iter_mut().filter(|weight| **weight > 0.0) {
        *weight = clamp(mean, (*weight / DIAGONAL_SCATTER, *weight * DIAGONAL_SCATTER));
    }
    weights
}

/// Estimates the diagonal from the sizes of the Hessian's rows, in the variables that `mask` marks.
/// A row's entries can cancel in one random product, but hardly in two.
///
/// A variable far below its scale has that narrowed for as long as the two steps disagree, as they do
/// under a logarithm.
async fn measure_rows(probe: &mut Probe, mask: &[f64]) {
    const NARROWING: f64 = 32.0;
    const MOST_NARROWINGS: usize = 12;
    let step = probe.usual_share;
    for _ in 0..MOST_NARROWINGS {
        // Small variables move away from zero, which is often the edge of the domain.
        let is_small =
            |probe: &Probe, i: usize| probe.x[i].abs() < NARROWING * step * probe.scale[i];
        let draw = |probe: &mut Probe| {
            let mut direction = probe.random_direction(|probe, i| mask[i] * probe.scale[i]);
            for i in (0..probe.len())
                .filter(|&i| is_small(probe, i) && probe.room(i, probe.x[i].signum()) > 0.0)
            {
                direction[i] = direction[i].copysign(probe.x[i]);
            }
            direction
        };
        let (first, second) = (draw(probe), draw(probe));
        let product = async |direction: &[f64], step: f64| {
            let secant = probe.secant(direction, step, &[]).await;
            secant.map_or_else(|| vec![f64::NAN; mask.len()], |(line, _)| line.product)
        };
        let marked = || (0..mask.len()).filter(|&i| mask[i] > 0.0);
        let short =
            [product(&first, step / NARROWING).await, product(&second, step / NARROWING).await];
        let long = match marked().any(|i| is_small(probe, i)) {
            true => product(&first, step).await,
            false => Vec::new(),
        };
        let mut has_narrowed = false;
        for i in marked() {
            let row = short[0][i].abs().max(short[1][i].abs());
            probe.diagonal[i] = (row / probe.scale[i]).max(0.0);
            if is_small(probe, i)
                && (long[i] - short[0][i])
                    .abs()
                    .partial_cmp(&(row / 2.0))
                    .is_none_or(Ordering::is_gt)
            {
                (probe.scale[i], has_narrowed) = (probe.scale[i] / NARROWING, true);
            }
        }
        if !has_narrowed {
            break;
        }
    }
}

/// Preconditioned conjugate gradients on H·d = b.
#[derive(Clone, Copy)]
struct Solve<'a> {
    weights: &'a [f64],
    options: &'a Options,
    /// The factor by which the residual must shrink.
    shrink: f64,
    /// Whether b is the way downhill, so that d is the Newton step.
    is_newton: bool,
}

impl Solve<'_> {
    /// Returns whether it converged. It ends at a direction with no curvature. Also returns the
    /// least second difference of its lines.
    async fn run(
        self,
        probe: &mut Probe,
        model: &mut Model,
        mut residual: Vec<f64>,
    ) -> (bool, f64) {
        // A unit keeps the squares in range.
        let unit = infinity_norm(&residual).max(f64::MIN_POSITIVE);
        residual.iter_mut().for_each(|entry| *entry /= unit);
        let weighted =
            |residual: &[f64]| sum_terms([residual, self.weights], |[r, weight]| r * weight * r);
        let mut direction: Vec<f64> =
            residual.iter().zip(self.weights).map(|(r, weight)| r * weight).collect();
        let (mut square, mut first_curvature) = (weighted(&residual), None);
        let (goal, mut height) = (self.shrink * self.shrink * square, f64::INFINITY);
        for _ in 0..self.options.most_products {
            let norm = probe.scaled_norm(&direction);
            if square <= goal || !norm.is_normal() {
                return (true, height);
            }
            let line =
                probe.line(direction.iter().map(|along| along / norm).collect(), &model.free).await;
            let LineDerivatives { shape: form, curvature, .. } = line.section;
            // While the curvature keeps its sign, the solve is as good for −H as for H.
            let first: Option<f64> = first_curvature.replace(curvature);
            if form == LineShape::Unresolved
                || curvature * first.unwrap_or(curvature) <= 0.0
                || self.options.blames_the_data(probe, &line)
            {
                model.has_convex_line |= line.is_convex();
                model.lines.push(line);
                return (false, height);
            }
            if self.is_newton {
                model.add(probe, &line, line.section.newton_step());
                height = height.min(line.section.second_difference());
                if !probe.region.is_unrestricted() {
                    probe.raise_diagonal(
                        &line,
                        (0..probe.len()).filter(|&i| self.weights[i] == 0.0),
                    );
                }
            }
            add_multiple(&mut residual, -square / norm / curvature, &line.product);
            let last = core::mem::replace(&mut square, weighted(&residual));
            map_slices(&mut direction, [&residual, self.weights], move |along, [r, weight]| {
                r * weight + square / last * along
            });
            model.keep_sample(line);
        }
        (square <= goal, height)
    }
}

impl Model {
    /// Keeps one line of each kind, since all of them would not fit in memory.
    fn keep_sample(&mut self, line: Line) {
        self.has_convex_line |= line.is_convex();
        let is_like = |kept: &Line| kept.section.shape == line.section.shape;
        if !line.is_convex() && !self.lines.iter().any(is_like) {
            self.lines.push(line);
        }
    }
}

/// The largest curvature in any direction, roughly, by power iteration.
pub(super) async fn greatest_curvature(probe: &mut Probe) -> f64 {
    const ITERATIONS: usize = 8;
    let all: Vec<usize> = (0..probe.len()).collect();
    probe.measure_axes().await;
    let (mut direction, mut greatest) = (probe.random_direction(|probe, i| probe.scale[i]), 0.0);
    for _ in 0..ITERATIONS {
        let step = probe.usual_share / probe.scaled_norm(&direction);
        let Some((line, _)) = probe.secant(&direction, step, &all).await else { break };
        let norm = euclidean_norm(&line.product);
        greatest = (norm / euclidean_norm(&line.direction)).max(greatest);
        direction = line.product.into_iter().map(|entry| entry / norm).collect();
    }
    greatest
}
