//! `Rate::auto()` on batches: a variant of Prodigy (Mishchenko and Defazio, 2024), under cosine annealing with warm
//! restarts (Loshchilov and Hutter, 2017).
//!
//! With weights w on the gradients g, Σ w·gᵀ(x₀ − x) / ‖Σ w·g‖ is a lower bound d on the distance from x₀ to the
//! minimum. Under Adam the norm is the 1-norm, and the rate is d. A rule with a gain gets the same method with one
//! second moment for the whole vector: the norm is Euclidean, and the rate is d/2 over the gradients' RMS norm.

use crate::base::prelude::*;
use crate::base::{filled, stored};
use crate::linalg::{euclidean_norm, map_and_sum, sum_terms};
use core::f64::consts::PI;

/// The first cycle has at least this many epochs and steps. Each later one is twice as long as the last, unless that
/// was limited by noise, which calls for a lower rate instead.
const MIN_CYCLE_EPOCHS: u64 = 4;
const MIN_CYCLE_STEPS: u64 = 256;

/// Under a budget, later cycles keep their rate constant for this fraction of their steps, which gets a network off
/// its plateaus (Hägele and others, 2024).
const CONSTANT_FRACTION: f64 = 0.5;

/// The run ends after a cycle that gains less than this fraction of the loss, or of the reduction so far.
const MIN_RELATIVE_GAIN: f64 = 1e-3;

/// The first d, as a fraction of the start's norm, and the largest factor by which one step increases d.
const INITIAL_RELATIVE_DISTANCE: f64 = 0.03;
const MAX_DISTANCE_GROWTH: f64 = 1.1;

/// The steps over which the squared gradient norms are averaged, as in Adam.
const AVERAGING_STEPS: f64 = 1000.0;

/// Annealing leaves about this fraction of the noise that the highest rate causes.
const ANNEALED_NOISE_FRACTION: f64 = 0.02;

/// The annealing factor is constant over groups of steps, so that a cycle has at least this many distinct ones.
const MIN_ANNEALING_LEVELS: u64 = 1024;

pub(super) struct Prodigy<T> {
    cycle: Cycle,
    estimate: DistanceEstimate,
    /// x₀, where the cycle began.
    origin: Vec<T>,
    /// Σ w·g.
    gradient_sum: Vec<T>,
    /// The rule's gain, or `None` if its steps are as long as its rate.
    gain: Option<f64>,
    steps_per_epoch: u64,
    /// The annealing factor, cached for the group of steps from `annealing_step`, since a cosine costs as much as a
    /// small step.
    annealing_factor: f64,
    annealing_step: Option<u64>,
}

#[derive(Default)]
struct Cycle {
    first_epoch: u64,
    /// Zero until the first step.
    epoch_count: u64,
    /// The best loss before the cycle, and the highest within it.
    initial_loss: f64,
    max_loss: f64,
    is_last: bool,
    /// The fraction of its steps that precede the annealing.
    constant_fraction: f64,
}

#[derive(Default)]
struct DistanceEstimate {
    /// d.
    distance: f64,
    /// Σ w·gᵀ(x₀ − x).
    numerator: f64,
    /// The 1-norm of Σ w·g, or its squared Euclidean norm.
    denominator: f64,
    /// The mean of ‖g‖², and the steps that it covers.
    mean_square: f64,
    step_count: f64,
    /// The factor on the rate, which each divergence halves.
    rate_factor: f64,
}

stored!(Cycle {
    "first": first_epoch,
    "epochs": epoch_count,
    "loss": initial_loss,
    "highest": max_loss,
    "is_last": is_last,
    "steady": constant_fraction,
});
stored!(DistanceEstimate {
    "distance": distance,
    "progress": numerator,
    "size": denominator,
    "squares": mean_square,
    "count": step_count,
    "caution": rate_factor,
});
stored!(Prodigy<T> { "cycle": cycle, "": estimate, "origin": origin, "sum": gradient_sum });

impl Cycle {
    fn estimate_remaining_noise(&self) -> f64 {
        ANNEALED_NOISE_FRACTION * (self.max_loss - self.initial_loss)
    }

    /// Whether the remaining noise exceeds the reduction to `best_loss`.
    fn is_limited_by_noise(&self, best_loss: f64) -> bool {
        self.estimate_remaining_noise() > self.initial_loss - best_loss
    }
}

impl<T: Scalar> Prodigy<T> {
    pub fn new(
        variable_count: usize,
        gain: Option<f64>,
        steps_per_epoch: u64,
    ) -> Result<Self, Error> {
        Ok(Self {
            cycle: Cycle::default(),
            estimate: DistanceEstimate { rate_factor: 1.0, ..DistanceEstimate::default() },
            origin: filled(T::zero(), variable_count)?,
            gradient_sum: filled(T::zero(), variable_count)?,
            gain,
            steps_per_epoch,
            annealing_factor: 1.0,
            annealing_step: None,
        })
    }

    #[inline]
    pub fn is_between_cycles(&self, epoch: u64) -> bool {
        epoch >= self.cycle.first_epoch + self.cycle.epoch_count
    }

    /// Begins a cycle at `x`. It ends on a multiple of `full_pass_period`, or at `max_epochs` if that leaves too few
    /// epochs for another.
    pub fn begin_cycle(
        &mut self,
        x: &[T],
        best_loss: f64,
        epoch: u64,
        full_pass_period: u64,
        max_epochs: Option<u64>,
    ) {
        let min_length = MIN_CYCLE_EPOCHS.max(MIN_CYCLE_STEPS.div_ceil(self.steps_per_epoch));
        let growth = if self.cycle.is_limited_by_noise(best_loss) { 1 } else { 2 };
        let length =
            min_length.max(growth * self.cycle.epoch_count).next_multiple_of(full_pass_period);
        let final_length = max_epochs
            .map(|max_epochs| max_epochs.saturating_sub(epoch).max(1))
            .filter(|&remaining| remaining < 3 * length);
        let distance = self.choose_initial_distance(x);
        self.cycle = Cycle {
            first_epoch: epoch,
            epoch_count: final_length.unwrap_or(length),
            initial_loss: best_loss,
            max_loss: best_loss,
            is_last: false,
            constant_fraction: if max_epochs.is_some() && epoch > 0 {
                CONSTANT_FRACTION
            } else {
                0.0
            },
        };
        self.restart(x, distance);
    }

    fn choose_initial_distance(&self, x: &[T]) -> f64 {
        // Under Adam d is a distance in each variable.
        let unit = if self.gain.is_some() { 1.0 } else { Float::sqrt(x.len() as f64) };
        if self.cycle.epoch_count == 0 {
            let size = euclidean_norm(x) / unit;
            return INITIAL_RELATIVE_DISTANCE * if size > 0.0 { size } else { 1.0 };
        }
        // The remaining distance is seldom more than the last cycle covered.
        match sum_terms([x, &self.origin], |[to, from]| (to - from) * (to - from)).sqrt() / unit {
            0.0 => self.estimate.distance,
            covered => self.estimate.distance.min(covered),
        }
    }

    fn restart(&mut self, x: &[T], distance: f64) {
        let rate_factor = self.estimate.rate_factor;
        self.estimate = DistanceEstimate { distance, rate_factor, ..DistanceEstimate::default() };
        self.origin.copy_from_slice(x);
        self.gradient_sum.fill(T::zero());
        self.annealing_step = None;
    }

    /// Restarts from `x` at a lower rate, after a divergence. Returns whether there is a rate to try.
    pub fn back_off(&mut self, x: &[T]) -> bool {
        self.estimate.rate_factor /= 2.0;
        self.restart(x, self.estimate.distance / 4.0);
        self.estimate.rate_factor > T::EPSILON
    }

    /// Takes the `loss` over all rows after `epoch` epochs. `best_loss` is `total_reduction` below the start's.
    pub fn record_loss(&mut self, epoch: u64, loss: f64, best_loss: f64, total_reduction: f64) {
        self.cycle.max_loss = self.cycle.max_loss.max(loss);
        if !self.is_between_cycles(epoch) {
            return;
        }
        // d never falls by itself. The first cycle covers most of the distance, and noise shows that a later one has.
        if self.cycle.first_epoch == 0 {
            self.estimate.distance /= 2.0;
        } else if self.cycle.is_limited_by_noise(best_loss) {
            self.estimate.distance /= 4.0;
        }
        let min_gain = MIN_RELATIVE_GAIN * best_loss.abs().min(total_reduction)
            + 4.0 * T::EPSILON * best_loss.abs();
        self.cycle.is_last = self.cycle.initial_loss - best_loss <= min_gain
            && self.cycle.estimate_remaining_noise() <= 16.0 * min_gain;
    }

    pub fn is_finished(&self) -> bool {
        self.cycle.is_last
    }

    /// The rate for a batch whose gradient has this `squared_norm`. A short last batch is noisier, so its rate is
    /// proportional to its `batch_fraction`.
    #[inline]
    pub fn choose_rate(
        &mut self,
        epoch: u64,
        batch_index: u64,
        batch_fraction: f64,
        squared_norm: f64,
    ) -> f64 {
        self.update_annealing_factor(
            epoch.saturating_sub(self.cycle.first_epoch) * self.steps_per_epoch + batch_index,
        );
        let DistanceEstimate { distance, mean_square, step_count, rate_factor, .. } =
            &mut self.estimate;
        *step_count += 1.0;
        *mean_square +=
            (batch_fraction * squared_norm - *mean_square) / step_count.min(AVERAGING_STEPS);
        let rate = match self.gain {
            Some(_) if *mean_square == 0.0 => 0.0,
            Some(gain) => *distance / 2.0 / mean_square.sqrt() / gain,
            None => *distance,
        };
        batch_fraction * (rate * self.annealing_factor * *rate_factor).min(T::max_value().as_f64())
    }

    #[inline]
    fn update_annealing_factor(&mut self, step: u64) {
        let cycle_steps = self.cycle.epoch_count * self.steps_per_epoch;
        let group_bits = (cycle_steps / MIN_ANNEALING_LEVELS).max(1).ilog2();
        let group_step = step >> group_bits << group_bits;
        if self.annealing_step.replace(group_step) != Some(group_step) {
            let constant_fraction = self.cycle.constant_fraction;
            let progress = (group_step as f64 / cycle_steps as f64 - constant_fraction).max(0.0)
                / (1.0 - constant_fraction);
            self.annealing_factor = (1.0 + (PI * progress).cos()) / 2.0;
        }
    }

    /// w for a gradient that is stepped on at this `rate`. Later gradients count for more as d grows.
    #[inline]
    pub fn get_weight(&self, rate: f64) -> f64 {
        rate * self.estimate.distance
    }

    /// Adds a dense `gradient` at `x` to the sums, and updates d.
    pub fn add_gradient(&mut self, weight: f64, x: &[T], gradient: &[T]) {
        let is_euclidean = self.gain.is_some();
        let [inner_product, denominator] = map_and_sum(
            &mut self.gradient_sum,
            [x, gradient, &self.origin],
            #[inline(always)]
            move |sum, [x, g, origin]| {
                let sum = sum + T::from_f64(weight) * g;
                let term =
                    if is_euclidean { sum.as_f64() * sum.as_f64() } else { sum.abs().as_f64() };
                (sum, [g.as_f64() * (origin - x).as_f64(), term])
            },
        );
        self.estimate.numerator += weight * inner_product;
        self.estimate.denominator = denominator;
        self.update_distance();
    }

    /// Adds one weighted entry of a sparse gradient. [`update_distance`](Self::update_distance) must follow the last.
    #[inline(always)]
    pub fn add_gradient_entry(&mut self, j: usize, x: f64, weighted_entry: f64) {
        let old_sum = self.gradient_sum[j].as_f64();
        self.gradient_sum[j] += T::from_f64(weighted_entry);
        self.estimate.numerator += weighted_entry * (self.origin[j].as_f64() - x);
        self.estimate.denominator += self.gradient_sum[j].as_f64().powi(2) - old_sum * old_sum;
    }

    #[inline]
    pub fn update_distance(&mut self) {
        let DistanceEstimate { distance, numerator, denominator, .. } = &mut self.estimate;
        let lower_bound =
            *numerator / if self.gain.is_some() { denominator.sqrt() } else { *denominator };
        if lower_bound > *distance && lower_bound.is_finite() {
            *distance = lower_bound.min(MAX_DISTANCE_GROWTH * *distance);
        }
    }
}
