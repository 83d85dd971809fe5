//! The quadratic model: the curvature along conjugate directions, and the Newton step.
//!
//! Each direction is made conjugate to those before it, and then measured. This is the Cholesky
//! factorisation of the Hessian, but a small pivot comes from a probe along its own direction, and
//! not from the cancellation of large entries.

use super::Options;
use super::line::Line;
use super::probe::Probe;
use crate::base::prelude::*;
use crate::evaluator::{CURVATURE_TOLERANCE, LineDerivatives, LineShape, MIN_SIGNAL_TO_NOISE};
use crate::linalg::{add_multiple, compute_eigenpairs, dot, infinity_norm};
use crate::problem::{Face, clamp};

/// The share of a direction's curvature that may come from its not being conjugate.
const CONJUGACY: f64 = 0.25;

/// Each pass squares the error of conjugacy, unless noise or a bend of the valley is its cause.
const MOST_PASSES: usize = 3;

/// A parabola is evidence if it was measured up to this many times the predicted reduction. Lower
/// down, its minimum is an extrapolation, or its curvature may be that of a valley's side.
pub(super) const HEIGHT: f64 = 16.0;

#[derive(Default)]
pub(super) struct Model {
    /// The variables that no bound holds.
    pub free: Vec<usize>,
    /// The Newton step along the directions that have a curvature, and its predicted reduction.
    pub step: Vec<f64>,
    pub reduction: f64,
    /// One for each free variable. Conjugate gradients keep only a few of the doubtful ones.
    pub lines: Vec<Line>,
    /// The rows of K, end to end, where KᵀK models the Hessian in the free variables.
    pub factor: Vec<f64>,
    /// The greatest change of the objective over one scale.
    pub variation: f64,
    /// Whether the values have borne out the gradient in the free variables.
    pub is_confirmed: bool,
    pub has_convex_line: bool,
}

impl Model {
    pub fn pivots(&self) -> impl Iterator<Item = &Line> + Clone {
        self.lines.iter().filter(|line| line.is_pivot)
    }

    pub fn doubtful(&self) -> impl Iterator<Item = &Line> + Clone {
        self.lines.iter().filter(|line| line.is_doubtful)
    }

    pub fn uncurved(&self) -> impl Iterator<Item = &Line> {
        self.lines.iter().filter(|line| !line.is_convex())
    }

    /// Sets aside the variables that their slopes press against a bound within the tolerance.
    pub fn at_bounds(probe: &Probe, options: &Options, forms: &[LineShape]) -> Self {
        let (n, noise) = (probe.len(), probe.noise());
        let mut model = Self { step: vec![0.0; n], free: Vec::with_capacity(n), ..Self::default() };
        for i in 0..n {
            let (face, scale) = (probe.face(i), probe.scale[i]);
            let gap = face.bound(-face.derivative) - probe.x[i];
            let is_near = gap.abs() <= probe.usual_share * scale
                && (gap.abs() <= options.tolerance * probe.get_size(i)
                    || (gap * face.derivative).abs() <= noise);
            let is_pressed =
                face.is_active() || face.derivative != 0.0 && is_near && !probe.is_released(i);
            // Differences may have missed the slope of a variable whose unit is large.
            let effect = (probe.gradient[i] * scale).abs();
            let is_measured = forms.get(i) != Some(&LineShape::Unresolved)
                || effect > MIN_SIGNAL_TO_NOISE * noise;
            if is_pressed && is_measured && !options.ignores_bounds || probe.is_fixed(i) {
                (model.step[i], model.reduction) = (gap, model.reduction - gap * face.derivative);
                model.variation = model.variation.max(effect);
            } else {
                model.free.push(i);
            }
        }
        model.is_confirmed = true;
        model
    }

    /// Adds a parabola's part of the Newton step, which is `length` times its direction.
    pub fn add(&mut self, probe: &Probe, Line { direction, section, .. }: &Line, length: f64) {
        add_multiple(&mut self.step, length, direction);
        self.reduction -= length * (section.derivative + length * section.curvature.abs() / 2.0);
        let scale = probe.presumed_norm(direction).recip();
        self.variation = self.variation.max(section.curvature.abs() * scale * scale);
    }

    pub async fn factorise(&mut self, probe: &mut Probe, options: &Options) {
        // A variable beside a bound can move only one way, so no other direction may rely on it.
        let mut order = self.free.clone();
        order.sort_by_key(|&i| probe.is_beside_a_bound(i));
        self.factor = vec![0.0; order.len() * probe.len()];
        for i in order {
            let (Face { lower, upper, .. }, x) = (probe.face(i), probe.x[i]);
            let mut direction =
                probe.axis(i, if upper - x >= x - lower { 1.0 } else { -1.0 } * probe.scale[i]);
            self.make_conjugate(&mut direction);
            let mut line = self.conjugate_line(probe, direction).await;
            if line.section.shape == LineShape::Irregular
                && !probe.is_differenced()
                && CURVATURE_TOLERANCE * probe.cancellation(&line) > 1.0
            {
                let across = Vec::from_iter(self.pivots().filter(|pivot| pivot.is_convex()));
                line = Box::pin(probe.along_the_floor(&line, &across)).await.unwrap_or(line);
            }
            if probe.is_only_a_tail(&line, options.tolerance) {
                (line.section.shape, line.is_doubtful) = (LineShape::Unresolved, true);
            }
            let along = line.direction[i];
            if along.abs() >= probe.scale[i] * probe.scaled_norm(&line.direction) {
                probe.narrow_scale(i, &line.section, along);
            }
            self.include(probe, options, i, line);
        }
        for line in &mut self.lines {
            line.is_doubtful |= line.section.second_difference() < HEIGHT * self.reduction;
        }
    }

    /// Measures along `direction`, and again if its product shows that it was far from conjugate.
    pub async fn conjugate_line(&self, probe: &Probe, direction: Vec<f64>) -> Line {
        let mut line = probe.line(direction, &self.free).await;
        for pass in 1..=MOST_PASSES {
            if line.section.shape != LineShape::Parabola {
                break;
            }
            if probe.is_differenced() {
                Box::pin(self.refine_product(probe, &mut line)).await;
            }
            let (before, mut excess) = (line.section, 0.0);
            for Line { direction, product, section, .. } in self.pivots() {
                let share = dot(direction, &line.product) / section.curvature;
                add_multiple(&mut line.direction, -share, direction);
                add_multiple(&mut line.product, -share, product);
                line.section.derivative -= share * section.derivative;
                line.section.curvature -= share * section.curvature * share;
                excess += share * section.curvature.abs() * share;
            }
            if excess <= CONJUGACY * before.curvature.abs() {
                line.is_doubtful = !line.is_convex();
                break;
            }
            line = probe.line(line.direction, &self.free).await;
            if pass == MOST_PASSES || line.section.curvature.abs() > 2.0 * before.curvature.abs() {
                (line.is_skew, line.section.shape) =
                    (line.section.shape == LineShape::Parabola, LineShape::Irregular);
            }
        }
        line
    }

    /// Forward differences along the variables are too rough for a nearly singular direction. Its
    /// couplings are measured by central differences along the directions themselves.
    async fn refine_product(&self, probe: &Probe, line: &mut Line) -> Option<()> {
        let is_nearly_singular = |line: &Line| probe.cancellation(line) > MIN_SIGNAL_TO_NOISE;
        let (needs_all, step) = (is_nearly_singular(line), line.section.step);
        let pivots =
            Vec::from_iter(self.pivots().filter(|pivot| needs_all || is_nearly_singular(pivot)));
        pivots.first()?;
        let can_allocate =
            !probe.meets_a_bound(&Vec::from_iter(line.direction.iter().map(|along| -step * along)));
        let slopes = async |step: f64| {
            let sample = probe.sample(|i| step * line.direction[i]).await?;
            Some((
                probe.multiple_of(&line.direction, &sample.step),
                probe.slopes_at(&sample, &pivots).await?,
            ))
        };
        let ((to, ahead), (from, behind)) =
            (slopes(step).await?, slopes(if can_allocate { -step } else { 0.0 }).await?);
        for (k, Line { direction, product, section, .. }) in pivots.into_iter().enumerate() {
            let error = (ahead[k] - behind[k]) / (to - from) - dot(direction, &line.product);
            add_multiple(&mut line.product, error / section.curvature, product);
        }
        Some(())
    }

    /// Files the line that variable `i` leads.
    fn include(&mut self, probe: &mut Probe, options: &Options, i: usize, mut line: Line) {
        let (n, LineDerivatives { shape: form, curvature, step, .. }) = (probe.len(), line.section);
        let (is_beside, counts) =
            (probe.is_beside_a_bound(i), !options.blames_the_data(probe, &line));
        line.is_pivot =
            form == LineShape::Parabola && counts && (!is_beside || options.ignores_bounds);
        line.is_doubtful |= !counts;
        self.is_confirmed &= line.is_confirmed;
        self.has_convex_line |= line.is_convex();

        if line.is_pivot {
            // No earlier pivot moves this variable, so its entry can make the product fit the curvature.
            line.product[i] +=
                (curvature - dot(&line.product, &line.direction)) / line.direction[i];
        }
        let row = &mut self.factor[self.lines.len() * n..][..n];
        if line.is_pivot {
            self.free.iter().for_each(|&j| row[j] = line.product[j] / curvature.abs().sqrt());
        } else {
            row[i] = (curvature.abs().max(probe.noise() / step / step)).sqrt() / line.direction[i];
        }
        if form == LineShape::Parabola && counts {
            probe.raise_diagonal(&line, 0..n);
            let (face, along) = (probe.face(i), line.direction[i]);
            let ends = [face.lower, face.upper].map(|end| (end - probe.x[i]) / along);
            let ends = (ends[0].min(ends[1]), ends[0].max(ends[1]));
            let length = line.section.newton_step();
            self.add(
                probe,
                &line,
                if is_beside && !face.is_active() { clamp(length, ends) } else { length },
            );
        }
        self.lines.push(line);
    }

    /// The way that the run has come, less its part along the pivots. What an ill-conditioned run has
    /// left to go tends to point there.
    pub fn onward(&self, probe: &Probe) -> Vec<f64> {
        let (way, mut onward) = (probe.way_from_the_start(), vec![0.0; probe.len()]);
        self.free.iter().for_each(|&i| onward[i] = way[i]);
        self.make_conjugate(&mut onward);
        onward
    }

    fn make_conjugate(&self, direction: &mut [f64]) {
        for pivot in self.pivots() {
            let share = dot(&pivot.product, direction) / pivot.section.curvature;
            add_multiple(direction, -share, &pivot.direction);
        }
    }

    /// The directions whose curvature is clearly negative.
    pub async fn concave_directions(&self, probe: &Probe) -> Vec<Vec<f64>> {
        let mut lines: Vec<Line> =
            self.doubtful().filter(|line| line.is_concave()).cloned().collect();
        let alone = || self.uncurved().next().map(|line| line.direction.clone());
        let mixture = self.leftmost_eigenvector(probe).or_else(alone);
        if let Some(mut mixture) = mixture.filter(|_| lines.is_empty()) {
            // A line is conjugate only to the pivots before it.
            self.make_conjugate(&mut mixture);
            lines.extend(Some(self.conjugate_line(probe, mixture).await).filter(Line::is_concave));
        }
        lines.into_iter().map(|line| line.direction).collect()
    }

    /// The mixture of the directions without a pivot whose curvature is least. Each of them alone
    /// can be level at a saddle, as for x·y.
    pub fn leftmost_eigenvector(&self, probe: &Probe) -> Option<Vec<f64>> {
        let lines = Vec::from_iter(self.uncurved());
        lines.get(1)?;
        let units: Vec<f64> =
            lines.iter().map(|line| probe.scaled_norm(&line.direction).recip()).collect();
        let entry =
            |a: usize, b: usize| dot(&lines[a].direction, &lines[b].product) * units[a] * units[b];
        let row = |a| (0..lines.len()).map(|b| entry(a, b).midpoint(entry(b, a))).collect();
        let matrix: Vec<Vec<f64>> = (0..lines.len()).map(row).collect();
        let size = Some(infinity_norm(&matrix.concat())).filter(|size| size.is_normal())?;
        let scaled = matrix.iter().map(|row| row.iter().map(|entry| entry / size).collect());
        let (_, weights) =
            compute_eigenpairs(scaled.collect()).into_iter().min_by(|a, b| a.0.total_cmp(&b.0))?;
        let mut mixture = vec![0.0; probe.len()];
        for ((line, weight), unit) in lines.iter().zip(weights).zip(&units) {
            add_multiple(&mut mixture, weight * unit, &line.direction);
        }
        Some(mixture)
    }
}
