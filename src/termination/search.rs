//! The search by values, both ways along a direction whose curvature is not clearly positive.

use super::distances::{FLAT, NEAR, VALLEY_END};
use super::line::Line;
use super::noise::SIGNIFICANT;
use super::probe::Probe;
use super::walk::{CLEAR_RISE, Searched, Side, Walk};
use crate::base::prelude::*;
use crate::evaluator::MIN_SIGNAL_TO_NOISE;

pub(super) enum Finding {
    /// This move lowers the value.
    Lower(Vec<f64>),
    /// The value rises on both sides, or a bound ends them.
    Rises,
    /// Level both ways, or one way from a true floor. It `responds` if it rises anywhere.
    Level { responds: bool },
    /// The value rises on one side, and only levels out on the other.
    Asymptote,
    /// The domain ends on the way down.
    Unknown,
}

impl Probe {
    /// Whether no leading variable changes the value by `least` on its own, over one scale of `direction`.
    pub(super) fn is_idle(&self, direction: &[f64], least: f64) -> bool {
        let norm = self.presumed_norm(direction);
        !self.leading(direction).any(|i| self.diagonal[i] * (direction[i] / norm).powi(2) > least)
    }

    /// A move to a clearly lower point on the straight line through `offset`, in doubling steps both ways.
    pub(super) async fn look_outwards(
        &self,
        offset: &[f64],
        direction: &[f64],
        least: f64,
    ) -> Option<Vec<f64>> {
        let unit = self.presumed_norm(direction).recip();
        for sign in [unit, -unit] {
            for step in (0..).map(|k| NEAR * 2.0.powi(k)).take_while(|&step| step <= VALLEY_END) {
                let Some(sample) = self.sample(|i| offset[i] + sign * step * direction[i]).await
                else {
                    break;
                };
                match self.total_rise(&sample) / (CLEAR_RISE * least) {
                    ..-1.0 => return Some(sample.step),
                    1.0.. => break,
                    _ => {}
                }
            }
        }
        None
    }

    /// Searches along `direction`, from `first` times it. A reduction of `negligible` is not one.
    pub(super) async fn search(
        &self,
        direction: &[f64],
        across: &[&Line],
        first: f64,
        negligible: f64,
    ) -> Finding {
        let norm = self.presumed_norm(direction);
        if !norm.is_normal() {
            return Finding::Level { responds: false };
        }
        let (slope, least) = (self.slope(direction), SIGNIFICANT * self.noise() + negligible);
        let mut uphill =
            Vec::from_iter(direction.iter().map(|along| slope.signum() * along / norm));
        let has_effect = |i: usize, step: f64| self.diagonal[i] * step * step > least;
        let is_idle = self.is_idle(direction, least);
        if is_idle {
            // Over so long a search, the other variables' small parts would grow to matter.
            let alone = |i: usize| if has_effect(i, self.presumed[i]) { 0.0 } else { uphill[i] };
            let alone = Vec::from_iter((0..self.len()).map(alone));
            uphill = if self.presumed_norm(&alone) > FLAT { alone } else { uphill };
        }
        let to_start = -self.multiple_of(&uphill, &self.way_from_the_start());
        let walks = [-1.0, 1.0].map(|sign: f64| Walk {
            probe: self,
            across,
            direction: uphill.iter().map(|along| sign * along).collect(),
            is_idle,
            to_start: sign * to_start,
            least,
            floor: 0.0,
            last: (1.0, vec![0.0; self.len()]),
        });
        // A steep slope may hold for less than the first step.
        let first = first.min(CLEAR_RISE * least / slope.abs()) * norm;
        both_ways(walks, first.clamp(self.epsilon.powi(4), NEAR))
            .await
            .unwrap_or_else(Finding::Lower)
    }
}

async fn both_ways(mut walks: [Walk<'_>; 2], first: f64) -> Searched<Finding> {
    let mut sides = [walks[0].outwards(first).await?, walks[1].outwards(first).await?];
    if walks[0].to_start < 0.0 {
        walks.swap(0, 1);
        sides.swap(0, 1);
    }
    if runs_off(&walks[0], sides) {
        return Ok(Finding::Asymptote);
    }
    let any = |test: fn(&Side) -> bool| sides.iter().any(test);
    if any(|side| matches!(side, Side::Unknown)) {
        return Ok(Finding::Unknown);
    }
    let (is_level, rises) =
        (any(|side| matches!(side, Side::Level)), any(|side| matches!(side, Side::Rises { .. })));
    let has_come_down =
        matches!(sides[0], Side::Rises { risen, is_firm: true, .. } if risen <= walks[0].to_start);
    // Far along a valley, a rise may be only that of a floor that was lost.
    let is_flat = !(any(|side| matches!(side, Side::Rises { level: ..FLAT, .. }))
        || has_come_down
        || rises && walks[0].is_idle);
    for (side, walk) in sides.into_iter().zip(&mut walks).filter(|_| !is_flat) {
        let Side::Rises { level, risen: risen @ ..f64::INFINITY, is_firm } = side else { continue };
        let is_a_slope = is_firm && walk.is_straight() && (level < NEAR || risen <= walk.to_start);
        if is_level && (walk.is_idle || is_a_slope) {
            return Ok(match walk.ends_in_a_floor((level, risen)).await? {
                true => Finding::Level { responds: true },
                false => Finding::Asymptote,
            });
        } else if level >= FLAT {
            // A long step from a plateau can pass over a dip at its end.
            walk.crossing((level, risen), walk.least, NEAR).await?;
        }
    }
    Ok(if is_level || is_flat && rises {
        Finding::Level { responds: rises }
    } else {
        Finding::Rises
    })
}

/// Whether variables that have grown far out could as well grow further, though not shrink back.
fn runs_off(walk: &Walk<'_>, [back, onward]: [Side; 2]) -> bool {
    // Not even an eighth power stays below the noise for so long.
    let open = (MIN_SIGNAL_TO_NOISE * walk.probe.epsilon).powf(0.125);
    let is_open = match onward {
        Side::Rises { level, is_firm, .. } => level >= open || !is_firm,
        side => !matches!(side, Side::Blocked),
    };
    let is_level_behind = matches!(back, Side::Level | Side::Rises { risen: f64::INFINITY, .. });
    is_open
        && walk.probe.has_run_off(&walk.direction)
        && (!is_level_behind || walk.probe.far_out().is_some())
}
