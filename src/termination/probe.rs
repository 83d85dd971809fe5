//! The point that is being checked, and evaluations around it.

use super::task::Channel;
use crate::base::prelude::*;
use crate::base::{Random, rounded, widened};
use crate::evaluator::{DerivativeOrder, DifferenceSteps, LineDerivatives};
use crate::linalg::{dot, infinity_norm, map_slices, map_with_limits, max_abs_term};
use crate::problem::{Face, Region, clamp, compute_bounded_scale};
use alloc::sync::Arc;

/// The check works in `f64`, but each probe point is rounded to the run's type.
pub(crate) struct Probe {
    pub(super) x: Vec<f64>,
    /// The value and gradient, without the L1 penalty.
    pub(super) value: f64,
    pub(super) gradient: Vec<f64>,
    pub(super) start: Vec<f64>,
    /// For each variable, the distance over which the objective changes shape.
    pub(super) scale: Vec<f64>,
    /// The scale as its size and start suggest, before any probe has narrowed it.
    pub(super) presumed: Vec<f64>,
    /// The Hessian's diagonal, as far as it has been measured.
    pub(super) diagonal: Vec<f64>,
    /// Σ Hᵢᵢ·xᵢ² + |f|, from which the variables take their typical sizes. NaN until H has been measured.
    pub(super) total_variation: f64,
    /// The noise in the values, once it has been measured.
    pub(super) measured_noise: Option<f64>,
    /// The rounding that the objective's structure is known to put in them.
    pub(super) known_rounding: f64,
    /// The innermost parabola along each variable, if the gradient comes from differences.
    pub(super) axes: Vec<LineDerivatives>,
    /// What is added to a weakly active variable's slope to release it. Empty until one is.
    release: Vec<f64>,
    /// `None` if the objective supplies its gradient.
    pub(super) intervals: Option<DifferenceSteps>,
    pub(super) region: Arc<Region>,
    pub(super) epsilon: f64,
    /// ∛ε: the usual step of a difference, as a share of the scale.
    pub(super) usual_share: f64,
    pub(super) random: Random,
    pub(super) channel: Channel,
}

/// An evaluation with a finite value.
pub(super) struct Sample {
    /// The move from the point, as bounds and rounding left it.
    pub step: Vec<f64>,
    /// The change of value, without the L1 penalty.
    pub rise: f64,
    /// It is NaN until [`Probe::add_gradient`] if it takes differences.
    pub gradient: Vec<f64>,
}

impl Probe {
    /// `intervals` are those of the run's differences, if it takes any.
    pub fn new<T: Scalar>(
        (x, start): (&[T], &[T]),
        region: Arc<Region>,
        intervals: Option<DifferenceSteps>,
        seed: u64,
    ) -> Self {
        let (x, start) = (widened(x), widened(start));
        let scale = |i: usize| compute_bounded_scale(x[i], start[i], region.bounds(i), T::EPSILON);
        let presumed: Vec<f64> = (0..x.len()).map(scale).collect();
        Self {
            scale: presumed.clone(),
            presumed,
            usual_share: T::CBRT_EPSILON,
            diagonal: vec![0.0; x.len()],
            x,
            start,
            value: f64::NAN,
            gradient: Vec::new(),
            total_variation: f64::NAN,
            measured_noise: None,
            known_rounding: 0.0,
            release: Vec::new(),
            axes: Vec::new(),
            intervals,
            region,
            epsilon: T::EPSILON,
            random: Random::new(seed, u64::MAX),
            channel: Channel::default(),
        }
    }

    /// Takes the rounding that the objective's structure is known to put in the value.
    pub fn with_rounding(self, known_rounding: f64) -> Self {
        Self { known_rounding, ..self }
    }

    /// Takes the value, penalty included, and the gradient from an earlier evaluation.
    pub fn knowing<T: Scalar>(mut self, value: T, gradient: &[T]) -> Self {
        // Taking a penalty back off the value would lose digits, so that is evaluated afresh.
        if self.region.l1.is_empty() {
            (self.value, self.gradient) = (value.as_f64(), widened(gradient));
        }
        self
    }

    /// `None` if the value or a supplied gradient is not finite here.
    pub async fn evaluated(mut self) -> Option<Self> {
        self.evaluate().await.then_some(self)
    }

    /// Evaluates the point, unless its gradient is known. Returns whether the value and a supplied gradient are finite.
    pub(super) async fn evaluate(&mut self) -> bool {
        if self.gradient.is_empty() {
            (self.value, self.gradient) = self.channel.evaluate(self.x.clone(), self.want()).await;
        }
        if self.is_differenced() {
            self.gradient.fill(0.0);
        }
        self.value.is_finite() && infinity_norm(&self.gradient).is_finite()
    }

    pub(super) fn len(&self) -> usize {
        self.x.len()
    }

    pub(super) fn is_differenced(&self) -> bool {
        self.intervals.is_some()
    }

    fn want(&self) -> DerivativeOrder {
        if self.is_differenced() { DerivativeOrder::Value } else { DerivativeOrder::GRADIENT }
    }

    /// Evaluates at `x + offset`. `None` unless the point and its value are finite.
    pub(super) async fn sample(&self, offset: impl Fn(usize) -> f64) -> Option<Sample> {
        let mut step: Vec<f64> = (0..self.len()).map(offset).collect();
        let (mut point, is_narrow) = (self.x.clone(), self.epsilon > f64::EPSILON);
        // Within the bounds, and in the run's type.
        map_with_limits(
            self.region.limits(),
            &mut point,
            [&step],
            #[inline(always)]
            move |[lower, upper, _], x, [offset]| {
                let to = clamp(x + offset, (lower, upper));
                if is_narrow { rounded::<f32>(to) } else { to }
            },
        );
        map_slices(&mut step, [&point, &self.x], |_, [to, from]| to - from);
        let point = Some(point).filter(|point| infinity_norm(point).is_finite())?;
        let (value, gradient) = self.channel.evaluate(point, self.want()).await;
        value.is_finite().then_some(Sample { step, rise: value - self.value, gradient })
    }

    /// Completes a sample's gradient in these `variables`. `None` unless it is finite.
    pub(super) async fn add_gradient(
        &self,
        mut sample: Sample,
        variables: &[usize],
    ) -> Option<Sample> {
        if self.is_differenced() {
            sample.gradient.copy_from_slice(&self.gradient);
            for &i in variables {
                let LineDerivatives { step, derivative: slope, curvature, .. } = self.axes[i];
                let step = if self.room(i, 1.0) - sample.step[i] >= step { step } else { -step };
                let offset = |j: usize| sample.step[j] + if j == i { step } else { 0.0 };
                let beside = self.sample(offset).await?;
                let step = beside.step[i] - sample.step[i];
                // The change of a forward difference, so that its own error cancels.
                if step != 0.0 {
                    sample.gradient[i] +=
                        (beside.rise - sample.rise) / step - (slope + step * curvature / 2.0);
                }
            }
        }
        infinity_norm(&sample.gradient).is_finite().then_some(sample)
    }

    /// The sample's change of value, penalty included.
    pub(super) fn total_rise(&self, sample: &Sample) -> f64 {
        let penalty = |(i, strength): (usize, &f64)| {
            strength * ((self.x[i] + sample.step[i]).abs() - self.x[i].abs())
        };
        sample.rise + self.region.l1.iter().enumerate().map(penalty).sum::<f64>()
    }

    #[inline]
    pub(super) fn face(&self, i: usize) -> Face {
        let release = self.release.get(i).copied().unwrap_or(0.0);
        let face = self.region.face(i, self.x[i], self.gradient[i] + release);
        Face { derivative: face.derivative - release, ..face }
    }

    /// Frees the variables that may be active only because the others are a `reduction` short of
    /// their minimum. That changes a slope by at most √(2·Hᵢᵢ·reduction). Returns whether there are any.
    pub(super) fn release_weakly_active(&mut self, free: &[usize], reduction: f64) -> bool {
        if self.region.is_unrestricted() {
            return false;
        }
        let release = |i: usize| {
            let change = 2.0 * Float::sqrt(2.0 * self.diagonal[i]) * reduction.sqrt();
            let frees = |change: &f64| {
                let face = self.region.face(i, self.x[i], self.gradient[i] + change);
                !face.is_active() && face.derivative * self.face(i).derivative <= 0.0
            };
            let is_held = free.binary_search(&i).is_err();
            [change, -change].into_iter().find(|change| is_held && frees(change)).unwrap_or(0.0)
        };
        self.release = (0..self.len()).map(release).collect();
        infinity_norm(&self.release) > 0.0
    }

    /// The same question, with nothing released.
    pub(super) fn has_weakly_active(&mut self, free: &[usize], reduction: f64) -> bool {
        let has_any = self.release_weakly_active(free, reduction);
        self.clear_release();
        has_any
    }

    pub(super) fn clear_release(&mut self) {
        self.release.clear();
    }

    pub(super) fn is_released(&self, i: usize) -> bool {
        self.release.get(i).is_some_and(|&release| release != 0.0)
    }

    pub(super) fn is_fixed(&self, i: usize) -> bool {
        self.room(i, 1.0) + self.room(i, -1.0) == 0.0
    }

    /// What the L1 penalty adds to the slope along `direction`.
    pub(super) fn penalty_slope(&self, direction: &[f64]) -> f64 {
        let term = |i: usize| direction[i] * (self.face(i).derivative - self.gradient[i]);
        (0..self.region.l1.len()).map(term).sum()
    }

    /// The slope along `direction`, penalty included.
    pub(super) fn slope(&self, direction: &[f64]) -> f64 {
        dot(&self.gradient, direction) + self.penalty_slope(direction)
    }

    /// How far variable `i` can move in the direction of `sign`.
    #[inline]
    pub(super) fn room(&self, i: usize, sign: f64) -> f64 {
        let (lower, upper) = self.region.bounds(i);
        if sign > 0.0 { upper - self.x[i] } else { self.x[i] - lower }
    }

    /// The largest entry of `direction`, in units of the scale. NaN counts as infinite.
    pub(super) fn scaled_norm(&self, direction: &[f64]) -> f64 {
        largest_ratio(direction, &self.scale)
    }

    /// [`scaled_norm`](Self::scaled_norm) by the presumed scales.
    pub(super) fn presumed_norm(&self, direction: &[f64]) -> f64 {
        largest_ratio(direction, &self.presumed)
    }

    /// Whether a bound, or the kink of a penalty, leaves no room for the usual probe on one side of variable `i`.
    #[inline]
    pub(super) fn is_beside_a_bound(&self, i: usize) -> bool {
        self.room(i, 1.0).min(self.room(i, -1.0)) < self.usual_step(i)
            || self.x[i] == 0.0 && self.region.l1.get(i) > Some(&0.0)
    }

    /// Whether `step` takes a variable onto a bound.
    pub(super) fn meets_a_bound(&self, step: &[f64]) -> bool {
        (0..self.region.lower.len())
            .any(|i| step[i] != 0.0 && step[i].abs() >= self.room(i, step[i]))
    }

    /// The step of a second difference along variable `i`.
    pub(super) fn usual_step(&self, i: usize) -> f64 {
        match &self.intervals {
            Some(intervals) => intervals.relative_steps[i] * self.presumed[i],
            None => self.usual_share * self.scale[i],
        }
    }

    pub(super) fn forget_curvature(&mut self) {
        self.diagonal.fill(0.0);
        self.total_variation = f64::NAN;
        self.scale.copy_from_slice(&self.presumed);
    }

    /// A random move of about `size(i)` in each variable, away from any bound within that distance.
    pub(super) fn random_direction(&mut self, size: impl Fn(&Self, usize) -> f64) -> Vec<f64> {
        let n = self.len();
        let entry = |i: usize| {
            let entry = self.random.weight() * size(self, i);
            let is_blocked = self.room(i, entry) < entry.abs().min(self.room(i, -entry));
            if is_blocked { -entry } else { entry }
        };
        (0..n).map(entry).collect()
    }

    pub(super) fn way_from_the_start(&self) -> Vec<f64> {
        self.x.iter().zip(&self.start).map(|(x, start)| x - start).collect()
    }

    /// A move of `size` in variable `i` alone.
    pub(super) fn axis(&self, i: usize, size: f64) -> Vec<f64> {
        (0..self.len()).map(|j| if j == i { size } else { 0.0 }).collect()
    }
}

fn largest_ratio(entries: &[f64], units: &[f64]) -> f64 {
    max_abs_term([entries, units], |[entry, unit]| entry / unit)
}

/// The largest size among `values`, where NaN counts as infinite.
pub(super) fn greatest(values: impl Iterator<Item = f64>) -> f64 {
    values
        .fold(0.0, |most, value| if value.is_nan() { f64::INFINITY } else { value.abs().max(most) })
}
