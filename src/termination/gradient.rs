//! Holds a supplied gradient against the values.
//!
//! Along a line, the change of value must equal the integral of the slope. As the step doubles, the
//! gap between them doubles if the gradient is wrong, stays level if the values are noisy, and grows
//! with the fifth power if all is well.

use super::probe::Probe;
use crate::base::ErrorKind;
use crate::base::prelude::*;
use crate::evaluator::CURVATURE_TOLERANCE;
use crate::linalg::{dot, infinity_norm, sum_terms};
use core::ops::Range;

/// The doublings in a row with one error of slope that prove the gradient wrong. Noise can fake two.
const PROOF: usize = 4;

/// The doublings in a row with a far smaller error that clear it again. A ripple on the values
/// looks like a wrong slope only over less than its wavelength.
const ACQUITTAL: usize = 3;

/// The share by which one error of slope may change from one step to the next.
const DRIFT: f64 = 0.2;

/// A step, the slope of the values over it less the supplied one, and their slope at its start.
type Mismatch = (f64, f64, f64);

#[derive(Clone, Copy)]
struct Reading {
    rise: f64,
    slope: f64,
    noise: f64,
}

/// The error of slope over `step`, by Simpson's rule.
fn slope_error(first_slope: f64, middle: Reading, end: Reading, step: f64) -> f64 {
    end.rise / step - (first_slope + 4.0 * middle.slope + end.slope) / 6.0
}

impl Probe {
    /// Checks the entries that `is_suspect` marks, in one direction or three.
    pub(super) async fn check_gradient(
        &mut self,
        is_suspect: impl Fn(usize) -> bool,
    ) -> Result<(), Error> {
        let stiffness =
            |probe: &Self, i: usize| probe.diagonal[i] * probe.scale[i] * probe.scale[i];
        let known = (0..self.len())
            .filter(|&i| is_suspect(i))
            .map(|i| stiffness(self, i))
            .filter(|s| s.is_normal());
        let (softest, stiffest) =
            known.fold((f64::INFINITY, 0.0), |(low, high), s| (s.min(low), s.max(high)));
        // Stiff variables drown a fault in a soft one. Two more directions even them out, in value and
        // in slope, if such a fault could have shifted a variable by the usual step of a difference.
        let powers = if self.usual_share * stiffest / softest > 0.005 {
            &[0.0, 0.5, 1.0][..]
        } else {
            &[0.0]
        };
        for &power in powers {
            let evened =
                |probe: &Self, i: usize| (softest / stiffness(probe, i)).min(1.0).powf(power);
            let mut direction = self.random_direction(|probe, i| {
                if is_suspect(i) { probe.scale[i] * evened(probe, i) } else { 0.0 }
            });
            for (i, along) in direction.iter_mut().enumerate() {
                *along = along.abs().min(2.0 * self.room(i, *along)).copysign(*along);
            }
            let mut mismatch = self.find_mismatch(&direction).await;
            if mismatch.is_some() && self.measure_noise().await {
                mismatch = self.find_mismatch(&direction).await;
            }
            if let Some(mismatch) = mismatch
                && let Some(wrong) = self.trace(&direction, mismatch).await
            {
                return Err(wrong.into());
            }
        }
        Ok(())
    }

    async fn read(&self, direction: &[f64], step: f64) -> Option<Reading> {
        let sample = self.add_gradient(self.sample(|i| step * direction[i]).await?, &[]).await?;
        let from_point = sum_terms([&sample.gradient, &self.x], |[g, x]| (g * x).abs());
        let noise = 8.0 * self.noise() + self.epsilon * (2.0 * sample.rise.abs() + from_point);
        Some(Reading { rise: sample.rise, slope: dot(&sample.gradient, direction), noise })
    }

    async fn find_mismatch(&self, direction: &[f64]) -> Option<Mismatch> {
        let entries = Some(direction.iter().filter(|&&entry| entry != 0.0).count() as f64)
            .filter(|&count| count > 0.0)?;
        let first_slope = dot(&self.gradient, direction);
        // A tiny scale may be an accident of the start, so the steps can go on to a size near 1.
        let room = (0..self.len()).map(|i| self.room(i, direction[i]) / direction[i].abs());
        let longest = room.fold(0.5 / infinity_norm(direction), f64::min).clamp(0.5, f64::MAX);
        let mut step = 2.0 * self.epsilon.sqrt();
        let mut middle = self.read(direction, step).await?;

        let (mut last_error, mut run, mut acquittals, mut mismatch) = (0.0, 0, 0, None::<Mismatch>);
        while 2.0 * step < longest && acquittals < ACQUITTAL {
            step *= 2.0;
            let Some(end) = self.read(direction, step).await else { break };
            let error = slope_error(first_slope, middle, end, step);
            let (change, twist) =
                (end.slope - first_slope, first_slope - 2.0 * middle.slope + end.slope);
            // Where the slope is uneven, the gap may be the fault of Simpson's rule.
            let is_even =
                |error: f64| twist.abs() < CURVATURE_TOLERANCE * change.abs() + error.abs() / 4.0;
            let measured = (4.0 * middle.rise - end.rise) / step;
            middle = end;
            if let Some((_, proven, _)) = mismatch {
                acquittals = if is_even(proven) && 8.0 * error.abs() < proven.abs() {
                    acquittals + 1
                } else {
                    0
                };
                continue;
            }
            // This much leaves four digits of the slope right, or moves the minimum by ∛ε scales.
            let harmless = (self.epsilon.powf(0.25) * first_slope.abs()
                + self.usual_share * change.abs() / step)
                / entries;
            if error.abs() + end.noise / step <= harmless {
                break;
            }
            // A jump of curvature next to the point misleads Simpson's rule, but not the midpoint rule.
            let is_seconded = (error + twist / 6.0).abs() > error.abs() / 2.0;
            let is_steady = (error - last_error).abs() < DRIFT * error.abs();
            let counts =
                error.abs() > harmless.max(end.noise / step) && is_even(error) && is_steady;
            (run, last_error) = (if counts { run + usize::from(is_seconded) } else { 0 }, error);
            mismatch = (run == PROOF).then_some((step, error, measured));
            // Steps whose gap would be lost in the noise are passed over.
            let needed = (end.noise / harmless / 64.0).min(longest / 1024.0);
            if error.abs() <= end.noise / step && needed > 2.0 * step {
                step = needed;
                middle = self.read(direction, step).await?;
            }
        }
        mismatch.filter(|_| acquittals < ACQUITTAL)
    }

    /// Finds the wrong entry by bisection, and confirms it on its own.
    async fn trace(&self, direction: &[f64], mut mismatch: Mismatch) -> Option<ErrorKind> {
        let part = |entries: Range<usize>| -> Vec<f64> {
            (0..self.len()).map(|i| if entries.contains(&i) { direction[i] } else { 0.0 }).collect()
        };
        let (mut suspects, (step, mut error, _)) = (0..self.len(), mismatch);
        while suspects.len() > 1 {
            let half = suspects.start.midpoint(suspects.end);
            let (left, mut left_error) = (part(suspects.start..half), 0.0);
            if infinity_norm(&left) > 0.0 {
                let (middle, end) =
                    (self.read(&left, step / 2.0).await?, self.read(&left, step).await?);
                left_error = slope_error(dot(&self.gradient, &left), middle, end, step);
            }
            (suspects, error) = match left_error.abs() >= (error - left_error).abs() {
                true => (suspects.start..half, left_error),
                false => (half..suspects.end, error - left_error),
            };
        }
        let (entry, alone) = (suspects.start, part(suspects));
        if alone != direction {
            mismatch = self.find_mismatch(&alone).await?;
        }
        let supplied = self.gradient[entry] + 0.0;
        Some(ErrorKind::WrongGradient { entry, supplied, measured: mismatch.2 / direction[entry] })
    }
}
