//! The choice of a difference interval: long enough for the curvature to exceed the noise, and short enough for
//! the function to be a parabola (Gill, Murray, Saunders and Wright, 1983).

use crate::base::prelude::*;

/// A second difference of this many times the noise is known to about 1%, and at half the step to 4%.
pub(crate) const MIN_SIGNAL_TO_NOISE: f64 = 256.0;

/// The relative difference allowed between two measurements of one curvature.
pub(crate) const CURVATURE_TOLERANCE: f64 = 0.1;

/// What the probes along a line showed.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum LineShape {
    /// One curvature, at two steps or by both values and derivatives.
    Parabola,
    /// No step showed a curvature above the noise.
    #[default]
    Unresolved,
    /// The curvature changes with the step, as at a kink or for x⁴.
    Irregular,
}

/// The first and second derivative along a line, and the step that measured them.
#[derive(Clone, Copy, Default)]
pub(crate) struct LineDerivatives {
    pub shape: LineShape,
    pub step: f64,
    pub derivative: f64,
    pub curvature: f64,
    /// Whether the function was no parabola over a longer step.
    pub is_narrow: bool,
}

impl LineDerivatives {
    /// −f′/|f″|.
    pub fn newton_step(&self) -> f64 {
        -self.derivative / self.curvature.abs()
    }

    /// f″·step².
    pub fn second_difference(&self) -> f64 {
        self.curvature * self.step * self.step
    }
}

/// A step, between the longest that was too short and the shortest that was too long.
pub(crate) struct StepBracket {
    pub step: f64,
    too_short: f64,
    too_long: f64,
    limits: (f64, f64),
    trial_count: i32,
}

impl StepBracket {
    /// The factor on the step doubles with each trial, so this many span 60 decades.
    const MAX_TRIALS: i32 = 16;

    pub fn new(step: f64, limits: (f64, f64)) -> Self {
        let step = step.max(limits.0).min(limits.1);
        Self { step, too_short: 0.0, too_long: f64::INFINITY, limits, trial_count: 0 }
    }

    pub fn has_shortened(&self) -> bool {
        self.too_long.is_finite()
    }

    /// Moves to a longer step, which is `estimate` if there is one. Returns whether there is a step to try.
    pub fn lengthen(&mut self, estimate: Option<f64>) -> bool {
        self.too_short = self.step;
        self.try_step(estimate.unwrap_or(self.step * self.get_factor()))
    }

    /// Moves to a shorter step. Returns whether there is a step to try.
    pub fn shorten(&mut self) -> bool {
        self.too_long = self.step;
        self.try_step(self.step / self.get_factor())
    }

    fn get_factor(&self) -> f64 {
        16.0 * 2.0.powi(self.trial_count)
    }

    /// Takes `candidate` if it is well inside the bracket, and otherwise bisects on a logarithmic scale.
    fn try_step(&mut self, candidate: f64) -> bool {
        let is_inside = |step: f64| 2.0 * self.too_short < step && 2.0 * step < self.too_long;
        let candidate = candidate.max(self.limits.0).min(self.limits.1);
        let step = match is_inside(candidate) {
            true => candidate,
            false => self.too_short.sqrt() * self.too_long.sqrt(),
        };
        let can_continue = is_inside(step) && self.trial_count < Self::MAX_TRIALS;
        self.step = step;
        self.trial_count += 1;
        can_continue
    }
}

/// The central step that balances `noise` against a `curvature` that changes over `scale`.
pub(crate) fn compute_central_step(noise: f64, curvature: f64, scale: f64) -> f64 {
    let noise_width = (noise / curvature.abs()).sqrt();
    (noise_width * (scale / noise_width).cbrt()).max(2.0 * MIN_SIGNAL_TO_NOISE.sqrt() * noise_width)
}

/// A line through a point, on which derivatives are to be measured by values alone.
pub(crate) struct ProbeLine {
    /// In the negative and in the positive direction.
    pub distance_to_bound: [f64; 2],
    /// The step that changes the point by one rounding error.
    pub ulp: f64,
    /// The shortest and longest step over which a parabola is sought.
    pub step_limits: (f64, f64),
    pub scale: f64,
    pub noise: f64,
    pub epsilon: f64,
}

impl ProbeLine {
    /// The positions of two probes, in steps: one on each side, or else both on the side further from its bound.
    pub fn choose_sides(&self, step: f64) -> [f64; 2] {
        let [negative, positive] = self.distance_to_bound;
        if negative.min(positive) >= step {
            [-1.0, 1.0]
        } else if positive >= negative {
            [1.0, 2.0]
        } else {
            [-1.0, -2.0]
        }
    }

    /// A bracket on the steps that change the point and stay within the bounds.
    pub fn create_bracket(&self, step: f64) -> StepBracket {
        let [negative, positive] = self.distance_to_bound;
        let max_feasible_step = negative.min(positive).max(negative.max(positive) / 2.0);
        let (min_step, max_step) = self.step_limits;
        StepBracket::new(step, (min_step.max(16.0 * self.ulp), max_step.min(max_feasible_step)))
    }
}

/// What an [`IntervalSearch`] must measure.
#[derive(Clone, Copy)]
pub(crate) enum SearchGoal {
    /// A gradient entry. A curvature that is near the expected one, or negligible, confirms a step at once.
    Derivative { expected_curvature: f64 },
    /// Evidence for the convergence test: the same parabola at two steps.
    Curvature,
}

/// The parabola through the point and two probes.
#[derive(Clone, Copy)]
struct Parabola {
    derivatives: LineDerivatives,
    /// The truncation error of its derivative is proportional to this.
    offset_product: f64,
}

/// The search for an interval. Its owner alternates [`get_offsets`](Self::get_offsets) and
/// [`add_probes`](Self::add_probes).
pub(crate) struct IntervalSearch {
    line: ProbeLine,
    goal: SearchGoal,
    bracket: StepBracket,
    /// The parabola that a shorter step is to confirm.
    candidate: Option<Parabola>,
    /// The result if there is no candidate, and the error of its derivative.
    best: LineDerivatives,
    best_error: f64,
    /// The parabola at the shorter step, once it has confirmed the result.
    pub inner: Option<LineDerivatives>,
}

impl IntervalSearch {
    pub fn new(line: ProbeLine, step: f64, goal: SearchGoal) -> Self {
        let bracket = line.create_bracket(step);
        let best = LineDerivatives { step: bracket.step, ..LineDerivatives::default() };
        Self { line, goal, bracket, candidate: None, best, best_error: f64::INFINITY, inner: None }
    }

    /// The offsets of the next two probes.
    pub fn get_offsets(&self) -> [f64; 2] {
        self.line.choose_sides(self.bracket.step).map(|side| side * self.get_probe_step())
    }

    pub fn get_best_estimate(&self) -> LineDerivatives {
        let derivatives = self.candidate.map_or(self.best, |candidate| candidate.derivatives);
        LineDerivatives { is_narrow: self.bracket.has_shortened(), ..derivatives }
    }

    /// Takes each probe's offset, as rounded, and its change of value. Returns the result, or `None` if the
    /// search needs more probes.
    pub fn add_probes(&mut self, probes: [(f64, f64); 2]) -> Option<LineDerivatives> {
        let [(a, change_a), (b, change_b)] = probes;
        let step = self.get_probe_step();
        let candidate = self.candidate.take();
        if a * b < 0.0 && change_a.is_finite() != change_b.is_finite() {
            // The edge of the domain acts as a bound.
            self.line.distance_to_bound[usize::from(change_a.is_finite())] = 0.0;
            return None;
        }
        // Bounds that are one rounding error apart determine a line, but no parabola.
        let half_curvature =
            if a == 0.0 || a == b { 0.0 } else { (change_b / b - change_a / a) / (b - a) };
        let derivative = if b == 0.0 { 0.0 } else { change_b / b - half_curvature * b };
        let curvature = 2.0 * half_curvature;
        let derivatives = LineDerivatives { step, derivative, curvature, ..Default::default() };
        let parabola = Parabola { derivatives, offset_product: a * b };
        let max_change = change_a.abs().max(change_b.abs());
        let noise = self.line.noise + self.line.epsilon * max_change;
        let continues = match candidate {
            _ if !(derivative + half_curvature).is_finite() => self.bracket.shorten(),
            None => self.test_resolution(parabola, max_change, noise),
            Some(outer) => self.test_agreement(outer, parabola, change_a.min(change_b), noise),
        };
        (!continues).then(|| self.get_best_estimate())
    }

    /// Far above the noise, a parabola may be only the trend of a finer curve. So evidence of curvature is
    /// confirmed at the shortest step that the noise allows.
    fn get_probe_step(&self) -> f64 {
        let step = self.bracket.step;
        match (self.candidate, self.goal) {
            (None, _) => step,
            (Some(_), SearchGoal::Derivative { .. }) => step / 2.0,
            (Some(candidate), SearchGoal::Curvature) => {
                let noise_width = (self.line.noise / candidate.derivatives.curvature.abs()).sqrt();
                (MIN_SIGNAL_TO_NOISE * noise_width.max(16.0 * self.line.ulp)).min(step / 2.0)
            }
        }
    }

    /// Makes `parabola` the candidate if its curvature exceeds the noise, and otherwise lengthens the step.
    /// Returns whether the search continues.
    fn test_resolution(&mut self, parabola: Parabola, max_change: f64, noise: f64) -> bool {
        let derivatives = parabola.derivatives;
        let second_difference = derivatives.second_difference().abs();
        let ProbeLine { epsilon, scale, .. } = self.line;
        if second_difference <= MIN_SIGNAL_TO_NOISE * noise {
            let has_half_precision = max_change * epsilon.sqrt() > noise;
            if self.best_error == f64::INFINITY {
                self.best = derivatives;
                self.best_error = if has_half_precision { f64::MAX } else { f64::INFINITY };
            }
            if has_half_precision && matches!(self.goal, SearchGoal::Derivative { .. }) {
                return false;
            }
            let estimate = (second_difference > noise)
                .then(|| compute_central_step(noise, derivatives.curvature, scale));
            return self.bracket.lengthen(estimate);
        }
        if let SearchGoal::Derivative { expected_curvature } = self.goal {
            let is_expected = (0.5..2.0).contains(&(derivatives.curvature / expected_curvature));
            if is_expected || second_difference < epsilon.powf(0.25) * max_change {
                self.best = LineDerivatives { shape: LineShape::Parabola, ..derivatives };
                return false;
            }
        }
        self.candidate = Some(parabola);
        true
    }

    /// Accepts the `outer` parabola if the `inner` one agrees with it, and otherwise shortens the step.
    /// Returns whether the search continues.
    fn test_agreement(
        &mut self,
        outer: Parabola,
        inner: Parabola,
        min_change: f64,
        noise: f64,
    ) -> bool {
        let error_ratio = (outer.offset_product / inner.offset_product).max(2.0);
        let outer = outer.derivatives;
        let inner = inner.derivatives;
        // Quantities that the function computes from a probe are rounded as the point is.
        let noise = noise + inner.second_difference().abs() * self.line.ulp / inner.step;
        let discrepancy = (outer.derivative - inner.derivative).abs();
        let value_change = outer.second_difference().abs() + outer.derivative.abs() * outer.step;
        let derivatives_agree = discrepancy * outer.step
            <= CURVATURE_TOLERANCE.powi(2) * value_change + 8.0 * noise * outer.step / inner.step;
        let curvatures_agree =
            (inner.curvature / outer.curvature - 1.0).abs() <= CURVATURE_TOLERANCE;
        if curvatures_agree && derivatives_agree {
            // Richardson extrapolation.
            let derivative =
                inner.derivative + (inner.derivative - outer.derivative) / (error_ratio - 1.0);
            self.best = LineDerivatives { shape: LineShape::Parabola, derivative, ..outer };
            self.inner = Some(inner);
            return false;
        }
        let error = discrepancy + noise / outer.step;
        if error < self.best_error {
            // At a kink, or the edge of a plateau, there is a descent direction only if a probe is lower.
            let derivative = if min_change < -noise { inner.derivative } else { 0.0 };
            self.best = LineDerivatives { shape: LineShape::Irregular, derivative, ..outer };
            self.best_error = error;
        }
        self.bracket.shorten()
    }
}
