//! One side of the search by values: ever longer steps, each brought back to the valley's floor.

use super::distances::{FLAT, NEAR, VALLEY_END};
use super::line::Line;
use super::noise::{SIGNIFICANT, greatest_share};
use super::probe::Probe;
use crate::base::prelude::*;
use crate::linalg::add_multiple;

/// A rise of this many times the least significant change ends a walk.
pub(super) const CLEAR_RISE: f64 = 16.0;

/// Enough to place a step to three quarters of the digits of `f64`.
const MOST_BISECTIONS: usize = 48;

/// A move that lowers the value ends the search at once.
pub(super) type Searched<V> = Result<V, Vec<f64>>;

/// What a walk showed. Steps are in scales.
#[derive(Clone, Copy)]
pub(super) enum Side {
    /// The last `level` step, and the first that had clearly `risen`, which is infinite if none had.
    Rises {
        level: f64,
        risen: f64,
        is_firm: bool,
    },
    Level,
    /// A bound, or the edge of the domain, ends it.
    Blocked,
    /// The domain ends on the way down.
    Unknown,
}

/// The floor of the valley at one step.
struct Height {
    rise: f64,
    moved: Vec<f64>,
    /// Whether the floor was reached. If not, this is the lowest point found.
    is_firm: bool,
}

pub(super) struct Walk<'a> {
    pub probe: &'a Probe,
    /// The conjugate directions across the valley.
    pub across: &'a [&'a Line],
    /// One scale long.
    pub direction: Vec<f64>,
    /// Whether the leading variables have no effect of their own, so that their unit may be huge.
    pub is_idle: bool,
    /// The step that leads back to the start. It is negative if the walk leads away from there.
    pub to_start: f64,
    /// The least change of value that counts.
    pub least: f64,
    /// The rise that the next step hopes for. It follows the slope, and then the lowest value.
    pub floor: f64,
    /// The last step that reached the floor, and how far off the straight line that was.
    pub last: (f64, Vec<f64>),
}

impl Walk<'_> {
    pub async fn outwards(&mut self, first: f64) -> Searched<Side> {
        let (probe, direction) = (self.probe, &self.direction);
        let room = |i: usize| probe.room(i, direction[i]) / direction[i].abs();
        let room = probe.leading(direction).map(room).fold(f64::INFINITY, f64::min);
        if room == 0.0 {
            return Ok(Side::Blocked);
        }
        let unit = greatest_share(probe, direction).recip();
        let mut end =
            room.min(if self.is_idle { unit / probe.epsilon.powi(2) } else { VALLEY_END });
        // Beyond the start, variables that have run off would come back with the other sign.
        let first_back = self.first_back().filter(|&(_, step)| step <= end);
        end = first_back.map_or(end, |(_, step)| step);

        let (mut step, mut level, mut lowest) = (first.min(end), 0.0, None::<(f64, Vec<f64>)>);
        let (mut is_careful, mut last_rise) = (false, 0.0);
        let side = loop {
            let Some(Height { rise, moved, is_firm }) = self.height(step).await else {
                break self.outside_the_domain(level, step);
            };
            if !is_firm && !is_careful && level > 0.0 && step > 2.0 * level {
                (step, is_careful) = (2.0 * level, true);
                continue;
            }
            // Only a floor that leads all the way back, with no change of value, shows a symmetry.
            let rise = match first_back.filter(|_| step == end) {
                Some((i, _)) if probe.has_grown(i, moved[i]) => f64::INFINITY,
                Some(_) => rise.abs(),
                None => rise,
            };
            match &lowest {
                Some((least, _)) if rise > *least + self.least => break Side::Level,
                Some((least, _)) if rise >= *least => {}
                _ if self.is_lower(step, rise) => lowest = Some((rise, moved)),
                _ if rise > self.least && probe.meets_a_bound(&moved) => break Side::Blocked,
                _ if rise > CLEAR_RISE * self.least => {
                    break Side::Rises { level, risen: step, is_firm };
                }
                _ if rise <= self.least => level = step,
                _ => {}
            }
            // A fall that grows with the step is followed until it is clear.
            let is_steady =
                rise < (1.25 * last_rise).min(-self.least / 2.0) || self.is_predicted(step, rise);
            if step >= end && is_steady && first_back.is_none() && lowest.is_none() {
                end = room.min(VALLEY_END * end);
            }
            if step >= end || lowest.is_some() && step >= FLAT && !self.is_idle {
                break match (step == room, level == step) {
                    (true, _) => Side::Blocked,
                    (false, true) => Side::Level,
                    (false, false) => Side::Rises { level, risen: f64::INFINITY, is_firm },
                };
            }

            (is_careful, last_rise) = (is_careful || lowest.is_none() && rise < -self.least, rise);
            let growth = if is_careful { 2.0 } else { growth(step, unit) };
            let next = (growth * step).min(end);
            let predicted = (probe.slope(&self.direction) * next).min(0.0);
            self.floor = lowest.as_ref().map_or(predicted, |(rise, _)| growth * rise);
            // The run may have passed a rise that a long step would miss.
            step = if step < self.to_start { next.min(self.to_start) } else { next };
        };
        self.floor = 0.0;
        lowest.map_or(Ok(side), |(_, moved)| Err(moved))
    }

    /// If the walk brings back variables that have run off: the first to reach its start, and the step to there.
    fn first_back(&self) -> Option<(usize, f64)> {
        let Self { probe, direction, .. } = self;
        (self.to_start > 0.0 && probe.has_run_off(direction)).then_some(())?;
        let step = |i: usize| (i, (probe.start[i] - probe.x[i]) / direction[i]);
        probe.leading(direction).map(step).min_by(|a, b| a.1.total_cmp(&b.1))
    }

    /// Beyond a long level stretch, it may only be that the objective's own arithmetic overflows.
    fn outside_the_domain(&self, level: f64, step: f64) -> Side {
        match level {
            ..NEAR if -step * self.probe.slope(&self.direction) > self.least => Side::Unknown,
            ..NEAR => Side::Blocked,
            ..FLAT => Side::Rises { level, risen: step, is_firm: false },
            _ => Side::Level,
        }
    }

    /// Whether the floor has kept to the straight line.
    pub fn is_straight(&self) -> bool {
        self.probe.presumed_norm(&self.last.1) <= NEAR * self.last.0
    }

    /// Whether a supplied gradient predicts this fall, to a factor of two.
    fn is_predicted(&self, step: f64, rise: f64) -> bool {
        let share = rise / (step * self.probe.slope(&self.direction));
        !self.probe.is_differenced() && rise < 0.0 && (0.5..2.0).contains(&share)
    }

    /// Of many noisy values one will be low, and the noise grows with the variables that have an effect.
    fn is_lower(&self, step: f64, rise: f64) -> bool {
        let growth = if self.is_idle || self.is_predicted(step, rise) { 1.0 } else { 1.0 + step };
        -rise > 2.0 * growth * self.least
    }

    /// Narrows the steps between which the rise passes `height`, to a `share` of their size.
    pub async fn crossing(
        &mut self,
        (mut below, mut above): (f64, f64),
        height: f64,
        share: f64,
    ) -> Searched<f64> {
        for _ in 0..MOST_BISECTIONS {
            if above - below <= share * above {
                break;
            }
            let middle = if above > 8.0 * below && below > 0.0 {
                Float::sqrt(above * below)
            } else {
                above.midpoint(below)
            };
            match self.height(middle).await {
                Some(Height { rise, moved, .. }) if self.is_lower(middle, rise) => {
                    return Err(moved);
                }
                Some(Height { rise, .. }) if rise <= height => below = middle,
                _ => above = middle,
            }
        }
        Ok(above)
    }

    /// Whether the rise between these `steps` sets in at a definite place, as a power of the distance
    /// from it. Each further factor in height then takes a much longer step. On an exponential or a
    /// slower tail, none does.
    pub async fn ends_in_a_floor(&mut self, (level, mut risen): (f64, f64)) -> Searched<bool> {
        /// The highest power that counts.
        const POWER: f64 = 6.0;
        let (epsilon, mut rise) = (self.probe.epsilon, 0.0);
        for further in (0..MOST_BISECTIONS as i32).map(move |k| risen * 4.0.powi(k)) {
            let higher = self.height(further).await.map_or(f64::MAX, |height| height.rise);
            if higher <= rise || rise * epsilon > self.least && risen > NEAR {
                break;
            }
            (risen, rise) = (further, higher);
        }
        let lowest = (CLEAR_RISE * self.least).max(epsilon * rise);
        let factor = (rise / lowest).cbrt().min(epsilon.powf(-0.25));
        let mut places = [level; 4];
        for k in 0..3 {
            let height = lowest * factor.powi(k as i32);
            places[k + 1] = self.crossing((places[k], risen), height, epsilon.powf(0.75)).await?;
        }
        Ok(places[3] - places[2] >= factor.powf(1.0 / POWER) * (places[2] - places[1]))
    }

    /// The floor at `step`. `None` outside the domain.
    async fn height(&mut self, step: f64) -> Option<Height> {
        // A valley leaves its tangent with the square of the step.
        let (probe, share) = (self.probe, (step / self.last.0).powi(2));
        let sample = probe.sample(|i| step * self.direction[i] + share * self.last.1[i]).await?;
        // The point's own rounding raises the value more, the further out it is.
        let from_point = |i: usize| probe.diagonal[i] * (probe.epsilon * sample.step[i]).powi(2);
        let rounding = SIGNIFICANT * (0..probe.len()).map(from_point).sum::<f64>();
        let floor = probe.descend(sample, self.across, (self.floor, self.least + rounding)).await;
        let (is_firm, Ok(sample) | Err(sample)) = (floor.is_ok(), floor);
        let rise = probe.total_rise(&sample);
        if !self.across.is_empty() && rise <= CLEAR_RISE * self.least {
            let mut off_line = sample.step.clone();
            add_multiple(&mut off_line, -step, &self.direction);
            if (probe.epsilon.sqrt() * step.max(1.0)..step)
                .contains(&probe.presumed_norm(&off_line))
            {
                self.last = (step, off_line);
            }
        }
        Some(Height { rise: (rise - rounding).max(rise.min(0.0)), moved: sample.step, is_firm })
    }
}

/// The factor on a step. Steps are closest together around one scale, where the objective changes shape.
fn growth(step: f64, unit: f64) -> f64 {
    match step {
        _ if step < NEAR.powi(3) => 64.0,
        _ if step < NEAR / 2.0 => 8.0,
        ..FLAT => 2.0,
        _ => (step / unit).clamp(4.0, 1e3),
    }
}
