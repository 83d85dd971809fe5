//! The noise in the values: what rounding must cause, what is measured, and what only looks like it.

use super::distances::NEAR;
use super::probe::{Probe, greatest};
use crate::base::prelude::*;
use crate::evaluator::StepBracket;
use crate::linalg::{euclidean_norm, fold_with_limits, max_abs_term};
use crate::problem::{Face, clamp, estimate_rounding_error, estimate_typical_size};

/// A change of value under this many times the noise may be noise alone.
pub(super) const SIGNIFICANT: f64 = 4.0;

/// The points of the difference table, and the order of the differences that are taken as noise.
const POINTS: usize = 9;
const ORDER: usize = 5;

/// The most noise, in roundings, that a long sum or mild cancellation explains.
const ORDINARY_ROUNDINGS: f64 = 1024.0;

/// A sum of n terms errs by at most n/2 places. It is taken to err by a thirty-second of that.
const TERMS_PER_ROUNDING: usize = 64;

impl Probe {
    /// The standard deviation of the values' error, as far as it is known.
    pub(super) fn noise(&self) -> f64 {
        self.rounding().max(self.measured_noise.unwrap_or(0.0))
    }

    /// The change of value that rounding it, or the point, can cause.
    fn rounding(&self) -> f64 {
        let size = self.value.abs() + self.region.compute_penalty(&self.x);
        // Like terms round alike, so a long sum errs in proportion to its length. It may be in `f64`.
        let of_the_sum = (self.len() / TERMS_PER_ROUNDING) as f64 * f64::EPSILON * size;
        estimate_rounding_error(size, self.epsilon)
            + of_the_sum
            + self.known_rounding
            + self.rounding_of_the_point()
    }

    pub(super) fn rounding_of_the_point(&self) -> f64 {
        let half = self.epsilon / 2.0;
        let [change] = fold_with_limits(
            self.region.limits(),
            (None, [&self.x[..], &self.gradient, &self.diagonal]),
            #[inline(always)]
            move |limits, _, [x, g, h]| {
                let ulp = half * x.abs();
                (0.0, [(Face::new(limits, x, g).derivative.abs() + h * ulp) * ulp])
            },
            ([0.0], |[a], [b]| [a + b]),
        );
        change
    }

    /// Whether the noise has cost over half of the digits of the objective's `variation` over one
    /// scale, so that it and not the float type limits the answer.
    pub(super) fn is_noisy(&self, variation: f64, reduction: f64) -> bool {
        let noise = self.noise();
        // Beside a step in the objective the variation is huge, so the value's own digits count too.
        let of_the_value = self.epsilon.powf(0.25) * (self.value.abs() + reduction);
        let if_steep = of_the_value.max(ORDINARY_ROUNDINGS * self.epsilon * variation);
        noise > ORDINARY_ROUNDINGS * self.rounding()
            && noise > self.epsilon * reduction
            && noise > (self.epsilon.sqrt() * variation).min(if_steep)
            && !(self.may_be_an_answer() && noise <= ORDINARY_ROUNDINGS * self.epsilon)
    }

    /// A start with tiny entries may be an earlier answer, with zeros that set no scale.
    pub(super) fn may_be_an_answer(&self) -> bool {
        self.start.iter().any(|&start| estimate_typical_size(start) < self.epsilon.powf(0.4))
    }

    /// Measures the noise among points a few roundings apart, unless that has been done.
    /// Returns whether it is well above what was assumed.
    pub(super) async fn measure_noise(&mut self) -> bool {
        if self.measured_noise.is_some() {
            return false;
        }
        let direction =
            self.random_direction(
                |probe, i| if probe.face(i).is_active() { 0.0 } else { probe.scale[i] },
            );
        let (assumed, spacing) = (self.noise(), 8.0 * self.epsilon);
        self.measured_noise =
            Some(Box::pin(self.estimate(&direction, spacing)).await.unwrap_or(0.0));
        self.noise() > 2.0 * assumed
    }

    /// Measures it again among points that span `step` along `direction`, where a model has failed.
    pub(super) async fn remeasure_noise(&mut self, direction: &[f64], step: f64) -> bool {
        // The noise far from the point may be another.
        let step = step.min(NEAR / greatest_share(self, direction));
        let (assumed, spacing) = (self.noise(), step / POINTS as f64);
        let Some(noise) =
            self.estimate(direction, spacing).await.filter(|&noise| noise > 2.0 * assumed)
        else {
            return false;
        };
        // What a curve leaves in the differences would fall a thousandfold.
        let closer = self.estimate(direction, spacing / 4.0).await;
        let is_noise =
            closer.is_some_and(|closer| 16.0 * closer > noise) && !self.is_kinked(direction).await;
        if is_noise {
            self.measured_noise = Some(noise);
        }
        is_noise
    }

    /// ECnoise (Moré and Wild, 2011): high differences of the values cancel all but their noise.
    /// Uneven spacing keeps rounded values from falling into a straight line.
    async fn estimate(&mut self, direction: &[f64], spacing: f64) -> Option<f64> {
        let norm = Some(self.scaled_norm(direction)).filter(|norm| norm.is_normal())?;
        let (spacing, mut table) = (spacing.max(8.0 * self.epsilon / norm), [(0.0, 0.0); POINTS]);
        for (k, entry) in table.iter_mut().enumerate() {
            let place = k as f64 + 1.0 + self.random.unit() / 2.0;
            *entry =
                (place, self.total_rise(&self.sample(|i| place * spacing * direction[i]).await?));
        }
        if table.array_windows().filter(|[a, b]| a.1 == b.1).count() > POINTS / 2 {
            return self.quantum(direction, spacing).await.map(|quantum| quantum / 2.0);
        }
        // A divided difference, with its weights scaled so that noise passes through unchanged.
        let difference = |points: &[(f64, f64)]| {
            let weight = |at: f64| {
                points
                    .iter()
                    .filter(|other| other.0 != at)
                    .map(|other| at - other.0)
                    .product::<f64>()
                    .recip()
            };
            let squares: f64 = points.iter().map(|&(at, _)| weight(at).powi(2)).sum();
            points.iter().map(|&(at, rise)| weight(at) * rise).sum::<f64>() / squares.sqrt()
        };
        let differences: Vec<f64> = table.windows(ORDER + 1).map(difference).collect();
        let noise = euclidean_norm(&differences) / Float::sqrt(differences.len() as f64);
        // Values far above the point's have a rounding of their own.
        let own = ORDINARY_ROUNDINGS * self.epsilon * greatest(table.iter().map(|entry| entry.1));
        (own < noise && noise.is_finite()).then_some(noise)
    }

    /// The least change of a value that is constant over short distances, found by bisection.
    /// `None` if the change shrinks with the distance, as at the edge of a plateau.
    async fn quantum(&self, direction: &[f64], spacing: f64) -> Option<f64> {
        /// A jump that this many bisections have not halved is a step in the values.
        const STEADY: u32 = 3;
        let change = async |step: f64| Some(self.sample(|i| step * direction[i]).await?.rise.abs());
        let longest = 0.25 / greatest_share(self, direction);
        let mut bracket = StepBracket::new(spacing * POINTS as f64, (0.0, longest));
        let (mut constant, mut jump) = (0.0, change(bracket.step).await?);
        while jump == 0.0 {
            constant = bracket.step;
            bracket.lengthen(None).then_some(())?;
            jump = change(bracket.step).await?;
        }
        let (mut changed, mut steady) = (bracket.step, 0);
        for _ in 0..f32::MANTISSA_DIGITS {
            if jump <= 2.0 * self.rounding() || steady == STEADY && constant > changed / 2.0 {
                return Some(jump);
            }
            let middle =
                if constant > 0.0 { Float::sqrt(constant * changed) } else { changed / 4.0 };
            match change(middle).await? {
                0.0 => constant = middle,
                less => {
                    steady = if less >= 0.99 * jump { (steady + 1).min(STEADY) } else { 0 };
                    (changed, jump) = (middle, less);
                }
            }
        }
        (steady > 0).then_some(jump)
    }

    /// Whether the slope jumps near the point. The second difference then grows in proportion to the
    /// step. It stays level for noise, and grows with the square for a curve.
    pub(super) async fn is_kinked(&self, direction: &[f64]) -> bool {
        /// The steps in a row, each four times the last, that must show it.
        const PROOF: u32 = 3;
        let (unit, least) = (self.scaled_norm(direction).recip(), SIGNIFICANT * self.rounding());
        let (mut step, mut highest, mut run, mut curved) = (self.epsilon.powf(0.75), 0.0, 0, 0);
        while run < PROOF && step < self.epsilon.powf(0.125) && unit.is_normal() {
            let offset = |i: usize| {
                let room = self.room(i, 1.0).min(self.room(i, -1.0));
                clamp(step * unit * direction[i], (-room, room))
            };
            let Some(ahead) = self.sample(offset).await else { break };
            let Some(behind) = self.sample(|i| -offset(i)).await else { break };
            // Noise can seem to grow from a lucky low, but hardly from its highest so far.
            let second = (ahead.rise + behind.rise).abs();
            // A curve that straightens out is smooth. A kink further off comes with a sudden growth.
            (run, curved) = match if highest > least { second / highest } else { 0.0 } {
                3.0..6.0 if curved < 2 => (run + 1, curved),
                12.0..20.0 => (0, curved + 1),
                20.0.. => (0, 0),
                _ => (0, curved),
            };
            (step, highest) = (4.0 * step, second.max(highest));
        }
        run == PROOF
    }
}

/// The largest entry of `direction`, as a share of its variable or of 1 if that is larger.
pub(super) fn greatest_share(probe: &Probe, direction: &[f64]) -> f64 {
    max_abs_term([direction, &probe.x], |[along, x]| along / x.abs().max(1.0))
}
