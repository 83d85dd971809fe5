//! The way back to a valley's floor, from a point on its side.

use super::line::Line;
use super::probe::{Probe, Sample};
use crate::base::prelude::*;
use crate::evaluator::{CURVATURE_TOLERANCE, LineDerivatives, LineShape, MIN_SIGNAL_TO_NOISE};
use crate::linalg::{add_multiple, dot};

/// The most trial points on the way.
const MOST_TRIALS: usize = 16;

/// The most steps in a row that are taken though they predict little.
const MOST_SLIGHT: usize = 2;

impl Probe {
    /// Measures a `line` again between two points of the floor, since a straight line climbs the side
    /// of a curved valley. `None` unless the values and slopes there agree on a parabola.
    pub(super) async fn along_the_floor(&self, line: &Line, across: &[&Line]) -> Option<Line> {
        let (step, noise) = (line.section.step, self.noise());
        let floor = async |step: f64| {
            let sample = self.sample(|i| step * line.direction[i]).await?;
            self.descend(sample, across, (0.0, noise)).await.ok()
        };
        let (ahead, behind) = (floor(step).await?, floor(-step).await?);
        let change = |to: &[f64], from: &[f64]| {
            Vec::from_iter(to.iter().zip(from).map(|(to, from)| (to - from) / (2.0 * step)))
        };
        let (direction, product) =
            (change(&ahead.step, &behind.step), change(&ahead.gradient, &behind.gradient));
        let (slope, curvature) = (self.slope(&direction), dot(&direction, &product));
        let section = LineDerivatives {
            shape: LineShape::Parabola,
            step,
            derivative: slope,
            curvature,
            is_narrow: false,
        };
        let gap = (ahead.rise + behind.rise - section.second_difference()).abs();
        (gap + noise < CURVATURE_TOLERANCE * section.second_difference()).then_some(Line {
            direction,
            product,
            section,
            is_doubtful: true,
            is_bent: true,
            ..Line::default()
        })
    }

    /// Minimises along the lines `across` by BFGS, until the rise is within `least` of the `floor` that
    /// is hoped for, or has stopped
    /// falling. The lowest sample comes as an error if it has done neither.
    pub(super) async fn descend(
        &self,
        mut sample: Sample,
        across: &[&Line],
        (floor, least): (f64, f64),
    ) -> Result<Sample, Sample> {
        // In these units, the model's Hessian is the identity.
        let units: Vec<f64> =
            across.iter().map(|line| line.section.curvature.sqrt().recip()).collect();
        let (mut secants, mut last, mut rises) =
            (Vec::new(), None::<(Vec<f64>, Vec<f64>)>, Vec::new());
        let mut slight = 0;
        loop {
            let rise = self.total_rise(&sample) - floor;
            if rise <= least || across.is_empty() {
                return Ok(sample);
            }
            let Some(mut gradient) = self.slopes_at(&sample, across).await else {
                return Err(sample);
            };
            gradient.iter_mut().zip(&units).for_each(|(slope, unit)| *slope *= unit);
            if let Some((s, before)) = last.take() {
                let y: Vec<f64> =
                    gradient.iter().zip(before).map(|(now, before)| now - before).collect();
                secants.extend((dot(&s, &y) > 0.0).then_some((s, y)));
            }
            let step = quasi_newton_step(&secants, gradient.clone());
            let (slope, mut offset) = (dot(&step, &gradient), vec![0.0; self.len()]);
            for ((line, along), unit) in across.iter().zip(&step).zip(&units) {
                add_multiple(&mut offset, along * unit, &line.direction);
            }
            // The floor is not expected to be far below that.
            let mut length = (4.0 * rise / -slope).min(1.0);
            // The model's curvature may be far too high here, until a few secants have corrected it.
            let is_slight = |length: f64| -slope * length <= CURVATURE_TOLERANCE * rise;
            slight = if is_slight(length) { slight + 1 } else { 0 };
            if slight > across.len().min(MOST_SLIGHT)
                || -slope * length <= least / MIN_SIGNAL_TO_NOISE
            {
                return Ok(sample);
            }
            sample = loop {
                rises.push(rise);
                if rises.len() > MOST_TRIALS {
                    return if rise > rises[MOST_TRIALS / 2] / 2.0 {
                        Ok(sample)
                    } else {
                        Err(sample)
                    };
                }
                let trial = self.sample(|i| sample.step[i] + length * offset[i]).await;
                match trial.filter(|trial| self.total_rise(trial) - floor < rise) {
                    Some(lower) => break lower,
                    None if is_slight(length) => return Ok(sample),
                    None => length /= 4.0,
                }
            };
            last = Some((step.iter().map(|along| length * along).collect(), gradient));
        }
    }
}

/// −H⁻¹·`gradient`, where H is the identity with the BFGS correction for each secant (s, y).
fn quasi_newton_step(secants: &[(Vec<f64>, Vec<f64>)], mut gradient: Vec<f64>) -> Vec<f64> {
    let Some(((s, y), earlier)) = secants.split_last() else {
        return gradient.into_iter().map(|slope| -slope).collect();
    };
    let share = dot(s, &gradient) / dot(s, y);
    add_multiple(&mut gradient, -share, y);
    let mut step = quasi_newton_step(earlier, gradient);
    let excess = share + dot(y, &step) / dot(s, y);
    add_multiple(&mut step, -excess, s);
    step
}
