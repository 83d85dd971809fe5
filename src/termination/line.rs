//! The slope and curvature along one direction, and the Hessian's product with it.

use super::distances::VALLEY_END;
use super::noise::greatest_share;
use super::probe::{Probe, Sample, greatest};
use crate::base::prelude::*;
use crate::evaluator::{
    CURVATURE_TOLERANCE, IntervalSearch, LineDerivatives, LineShape, MIN_SIGNAL_TO_NOISE,
    ProbeLine, SearchGoal,
};
use crate::linalg::{dot, map_slices, max_abs_term, sum_terms};
use crate::problem::estimate_rounding_error;

#[derive(Clone, Default)]
pub(super) struct Line {
    pub direction: Vec<f64>,
    /// H·direction.
    pub product: Vec<f64>,
    /// Its slope has the L1 penalty in it.
    pub section: LineDerivatives,
    /// Whether the values bear out the slope and the curvature.
    pub is_confirmed: bool,
    /// Whether it needs the search by values.
    pub is_doubtful: bool,
    /// Whether it could not be made conjugate to the earlier lines.
    pub is_skew: bool,
    /// Whether it was measured along the floor of a curved valley.
    pub is_bent: bool,
    /// Whether the later lines are conjugate to it.
    pub is_pivot: bool,
}

impl Line {
    /// Whether the curvature is clearly positive.
    pub fn is_convex(&self) -> bool {
        self.section.shape == LineShape::Parabola && self.section.curvature > 0.0
    }

    pub fn is_concave(&self) -> bool {
        self.section.shape == LineShape::Parabola && self.section.curvature < 0.0
    }
}

impl Probe {
    /// Measures along `direction`. The product is right in these `variables`.
    pub(super) async fn line(&self, direction: Vec<f64>, variables: &[usize]) -> Line {
        let ray = self.ray(&direction);
        let mut line = match self.is_differenced() {
            true => Box::pin(self.line_by_values(ray, direction, variables)).await,
            false => self.line_by_gradients(ray, direction).await,
        };
        line.section.derivative += self.penalty_slope(&line.direction);
        line
    }

    /// Measures the slope and curvature along each variable, if there is no gradient.
    pub(super) async fn measure_axes(&mut self) -> Vec<LineShape> {
        let (mut forms, noise) = (Vec::new(), self.noise());
        self.axes.clear();
        for i in 0..self.len() {
            let Some(intervals) = &self.intervals else { break };
            let ray = ProbeLine::along_variable(
                self.x[i],
                self.start[i],
                self.region.bounds(i),
                noise,
                self.epsilon,
            );
            // A shorter step than the usual one would not test the scale.
            let scale = ray.scale;
            let step = intervals
                .choose_central_step(i, &ray, self.usual_share)
                .max(self.usual_share * scale);
            let (section, inner) = match ray.distance_to_bound == [0.0; 2] {
                true => Default::default(),
                false => Box::pin(self.section(ray, step, &self.axis(i, 1.0))).await,
            };
            self.intervals.iter_mut().for_each(|intervals| intervals.record(i, scale, &section));
            self.gradient[i] = section.derivative;
            if section.shape != LineShape::Unresolved {
                self.diagonal[i] = section.curvature.abs();
            }
            self.narrow_scale(i, &section, 1.0);
            forms.push(section.shape);
            self.axes.push(inner);
        }
        forms
    }

    /// Adds a conjugate line's part of the Hessian's diagonal, unless differences have measured that.
    pub(super) fn raise_diagonal(&mut self, line: &Line, variables: impl Iterator<Item = usize>) {
        for j in variables.filter(|_| self.intervals.is_none()) {
            self.diagonal[j] += line.product[j] / line.section.curvature.abs() * line.product[j];
        }
    }

    /// How many times the curvature along a line its variables have on their own.
    pub(super) fn cancellation(&self, Line { direction, section, .. }: &Line) -> f64 {
        sum_terms([direction, &self.diagonal], |[along, h]| along * h * along)
            / section.curvature.abs()
    }

    /// Whether only the slopes show a parabola, which leads to no minimum within the `tolerance` and to
    /// no reduction that the values could ever show. The far tail of an exponential is like that.
    pub(super) fn is_only_a_tail(&self, line: &Line, tolerance: f64) -> bool {
        let Line { direction, section, is_confirmed, .. } = line;
        let (length, least) = (section.newton_step().abs(), self.epsilon * self.noise());
        !is_confirmed
            && section.shape == LineShape::Parabola
            && section.derivative.abs() * length < least
            && section.curvature.abs() < least * self.presumed_norm(direction).powi(2)
            && length * self.compute_relative_step(direction) > tolerance
    }

    /// Lowers the scale of a variable, which moves by `along`, if only a short step met a parabola.
    pub(super) fn narrow_scale(&mut self, i: usize, section: &LineDerivatives, along: f64) {
        if section.is_narrow && section.shape == LineShape::Parabola {
            self.scale[i] = self.scale[i].min(section.step * along.abs() / CURVATURE_TOLERANCE);
        }
    }

    fn ray(&self, direction: &[f64]) -> ProbeLine {
        let room = |sign: f64| {
            let steps = |i: usize| self.room(i, sign * direction[i]) / direction[i].abs();
            (0..self.region.lower.len()).map(steps).fold(f64::INFINITY, f64::min)
        };
        // A rounding of the variable that moves furthest, for its scale.
        let norm = self.scaled_norm(direction);
        let ulps = max_abs_term([direction, &self.x, &self.scale], |[along, x, scale]| {
            along / scale * (x / scale)
        });
        ProbeLine {
            distance_to_bound: [room(-1.0), room(1.0)],
            ulp: self.epsilon * ulps / norm / norm,
            step_limits: (0.0, VALLEY_END / greatest_share(self, direction)),
            scale: norm.recip(),
            noise: self.noise(),
            epsilon: self.epsilon,
        }
    }

    /// Also returns the innermost parabola, over whose step the products are least bent.
    async fn section(
        &self,
        ray: ProbeLine,
        step: f64,
        direction: &[f64],
    ) -> (LineDerivatives, LineDerivatives) {
        let mut search = IntervalSearch::new(ray, step, SearchGoal::Curvature);
        loop {
            let mut probes = search.get_offsets().map(|offset| (offset, f64::NAN));
            for (offset, rise) in &mut probes {
                if let Some(sample) = self.sample(|i| *offset * direction[i]).await {
                    (*offset, *rise) = (self.multiple_of(direction, &sample.step), sample.rise);
                    // The known slope accounts for what rounding has moved off the line.
                    *rise -= dot(&self.gradient, &sample.step)
                        - *offset * dot(&self.gradient, direction);
                }
            }
            if let Some(section) = search.add_probes(probes) {
                return (section, search.inner.unwrap_or(section));
            }
        }
    }

    /// The multiple of `direction` that is nearest to `step`, in units of the scale.
    pub(super) fn multiple_of(&self, direction: &[f64], step: &[f64]) -> f64 {
        let product = |other: &[f64]| {
            sum_terms([other, direction, &self.scale], |[a, b, scale]| a / scale * (b / scale))
        };
        product(step) / product(direction)
    }

    /// The slope along each of the `lines` at another point, penalty included.
    pub(super) async fn slopes_at(&self, sample: &Sample, lines: &[&Line]) -> Option<Vec<f64>> {
        let mut slopes = Vec::new();
        for Line { direction, section: LineDerivatives { step, .. }, .. } in lines {
            let rise = async |step: f64| {
                Some(self.sample(|i| sample.step[i] + step * direction[i]).await?.rise)
            };
            let slope = match self.is_differenced() {
                true => (rise(*step).await? - rise(-step).await?) / (2.0 * step),
                false => dot(&sample.gradient, direction),
            };
            slopes.push(
                Some(slope + self.penalty_slope(direction)).filter(|slope| slope.is_finite())?,
            );
        }
        Some(slopes)
    }

    async fn line_by_values(
        &self,
        mut ray: ProbeLine,
        direction: Vec<f64>,
        variables: &[usize],
    ) -> Line {
        // As long a step as the variables take alone.
        let first = greatest(variables.iter().map(|&i| direction[i] / self.usual_step(i))).recip();
        // Far below that, the direction's own rounding would be measured.
        ray.step_limits.0 = first * self.epsilon.sqrt();
        let sign = if ray.distance_to_bound[1] >= ray.distance_to_bound[0] { 1.0 } else { -1.0 };
        let (section, inner) = self.section(ray, first, &direction).await;
        match self.secant(&direction, sign * inner.step, variables).await {
            Some((line, _)) => Line { direction, section, is_confirmed: true, ..line },
            None => Line {
                section: LineDerivatives { shape: LineShape::Irregular, ..section },
                ..self.unmeasured(direction)
            },
        }
    }

    pub(super) fn unmeasured(&self, direction: Vec<f64>) -> Line {
        let section = LineDerivatives {
            derivative: dot(&self.gradient, &direction),
            step: self.usual_share,
            ..LineDerivatives::default()
        };
        Line {
            direction,
            product: vec![0.0; self.len()],
            section,
            is_doubtful: true,
            ..Line::default()
        }
    }

    /// The line that one more gradient gives, and the rise that its parabola leaves unexplained.
    pub(super) async fn secant(
        &self,
        direction: &[f64],
        step: f64,
        variables: &[usize],
    ) -> Option<(Line, f64)> {
        let sample = self.sample(|i| step * direction[i]).await?;
        let Sample { step: mut direction, rise, gradient: mut product } =
            self.add_gradient(sample, variables).await?;
        let per_step = step.recip();
        map_slices(&mut direction, [], move |along, []| along * per_step);
        map_slices(&mut product, [&self.gradient], move |to, [from]| (to - from) * per_step);
        let (slope, curvature) = (dot(&self.gradient, &direction), dot(&product, &direction));
        let section = LineDerivatives {
            step: step.abs(),
            derivative: slope,
            curvature,
            ..LineDerivatives::default()
        };
        let gap = (rise - step * (slope + step * curvature / 2.0)).abs();
        gap.is_finite().then_some((
            Line { direction, product, section, is_doubtful: true, ..Line::default() },
            gap,
        ))
    }

    /// A parabola in a small variable, such as an amplitude, can hold over a `step` that dwarfs it,
    /// while the product does not. That is measured again over a small share of the variable.
    async fn with_local_product(&self, mut line: Line, step: f64) -> Line {
        let least = self.least_leading(&line.direction);
        let share =
            max_abs_term([&line.direction, &self.x, &self.presumed], move |[along, x, scale]| {
                if along.abs() >= least * scale { x / along } else { 0.0 }
            });
        let local_size = share.max(line.section.newton_step().abs());
        let local = LineDerivatives { step: local_size / MIN_SIGNAL_TO_NOISE, ..line.section };
        // A variable that the Newton step takes to zero has a local size only if it accounts for part of the value.
        let local_change = local.curvature.abs() * local_size * local_size;
        let has_local_size = share > 2.0 * local.newton_step().abs()
            || local_change > self.usual_share * self.value.abs() && line.is_confirmed;
        if 4.0 * local.step < step.abs()
            && has_local_size
            && let Some((near, _)) =
                self.secant(&line.direction, local.step.copysign(step), &[]).await
            && (near.section.curvature / local.curvature - 1.0).abs() <= CURVATURE_TOLERANCE
        {
            line.product = near.product;
        }
        line
    }

    /// One probe is enough if its value agrees with the two slopes. If the values are too coarse
    /// for that, a second slope must give the same curvature.
    async fn line_by_gradients(&self, mut ray: ProbeLine, direction: Vec<f64>) -> Line {
        let terms = [&direction[..], &self.gradient, &self.diagonal, &self.x];
        let slope_noise = self.epsilon
            * sum_terms(terms, |[along, g, h, x]| along.abs() * (g.abs() + h * x.abs()))
            / Float::sqrt(self.len() as f64);
        let (mut bracket, mut best) =
            (ray.create_bracket(self.usual_share * ray.scale), None::<Line>);
        loop {
            let side =
                usize::from(ray.distance_to_bound[1] >= bracket.step.min(ray.distance_to_bound[0]));
            let step = if side == 1 { bracket.step } else { -bracket.step };
            let goes_on = match self.secant(&direction, step, &[]).await {
                // The edge of the domain serves as a bound.
                None if ray.distance_to_bound[side] > 0.0
                    && ray.distance_to_bound[1 - side] >= bracket.step =>
                {
                    ray.distance_to_bound[side] = 0.0;
                    continue;
                }
                None => bracket.shorten(),
                Some((mut line, gap)) => {
                    let LineDerivatives { curvature, derivative: slope, .. } = line.section;
                    let second = line.section.second_difference().abs();
                    let noise = ray.noise + self.epsilon * (second + (slope * step).abs());
                    let is_resolved = (curvature * step).abs()
                        > MIN_SIGNAL_TO_NOISE.sqrt() * slope_noise
                            + MIN_SIGNAL_TO_NOISE * estimate_rounding_error(0.0, self.epsilon)
                                / step.abs();
                    // A slope that noise has merely reversed fits level values too.
                    let is_seen = is_resolved || (slope * step).abs() < second / 4.0;
                    line.is_confirmed =
                        is_seen && gap + 4.0 * noise < CURVATURE_TOLERANCE / 8.0 * second;
                    let other = if ray.distance_to_bound[1 - side] >= bracket.step {
                        -step / 2.0
                    } else {
                        step / 2.0
                    };
                    let agrees = |(other, _): (Line, f64)| {
                        (other.section.curvature / curvature - 1.0).abs() <= CURVATURE_TOLERANCE
                    };
                    if line.is_confirmed
                        || is_resolved
                            && self.secant(&direction, other, &[]).await.is_some_and(agrees)
                    {
                        (line.section.shape, line.section.is_narrow) =
                            (LineShape::Parabola, bracket.has_shortened());
                        return self.with_local_product(line, step).await;
                    }
                    let is_too_long = is_resolved || gap > MIN_SIGNAL_TO_NOISE * noise;
                    line.section.shape =
                        if is_too_long { LineShape::Irregular } else { LineShape::Unresolved };
                    if best.as_ref().is_none_or(|best| best.section.shape == LineShape::Unresolved)
                    {
                        best = Some(line);
                    }
                    if is_too_long { bracket.shorten() } else { bracket.lengthen(None) }
                }
            };
            if !goes_on {
                return best.unwrap_or_else(|| self.unmeasured(direction));
            }
        }
    }
}
