//! The signs that an objective has no minimum where the run is going.

use super::probe::Probe;
use crate::base::ErrorKind;
use crate::base::prelude::*;
use crate::evaluator::MIN_SIGNAL_TO_NOISE;
use crate::linalg::{distance, infinity_norm};
use crate::problem::estimate_rounding_error;

/// The most variables that a message names.
const MOST_NAMED: usize = 8;

/// How many times as far out as its start a variable is. A start under 1 counts as 1.
fn growth(x: f64, start: f64) -> f64 {
    x.abs() / start.abs().max(1.0)
}

fn naming(variables: impl Iterator<Item = usize>) -> Error {
    let mut names: Vec<String> =
        variables.take(MOST_NAMED + 1).map(|i| format!("x[{i}]")).collect();
    names.iter_mut().skip(MOST_NAMED).for_each(|name| *name = "others".into());
    Error::from(ErrorKind::Unbounded).noting(format!("this concerns {}", names.join(", ")))
}

/// The error for a run that was going from `from` to `to`. It names the variables that moved most.
#[cold]
pub(crate) fn unbounded<T: Scalar>(from: &[T], to: &[T]) -> Error {
    let orders = |i: usize| {
        let (from, to) = (from[i].as_f64(), to[i].as_f64());
        ((to - from).abs() / from.abs().max(1.0)).ln_1p()
    };
    let most = (0..to.len()).map(orders).fold(0.0, f64::max);
    naming((0..to.len()).filter(|&i| orders(i) >= most / 2.0))
}

/// Whether `x` is so far beyond the start that its square is about to overflow.
pub(crate) fn has_diverging_iterates<T: Scalar>(start: &[T], x: &[T]) -> bool {
    growth(infinity_norm(x).as_f64(), infinity_norm(start).as_f64())
        > T::max_value().as_f64().powf(0.45)
}

/// Whether the value has fallen so far that it is about to overflow, and its start is lost in it.
#[inline]
pub(crate) fn has_diverging_values<T: Scalar>(start: T, value: T) -> bool {
    let reduction = (start - value) * T::epsilon();
    reduction > start.abs().max(T::max_value() * T::epsilon().powi(2)) && reduction.is_finite()
}

impl Probe {
    /// A variable leads if it moves by this many scales along `direction`: a tenth as much as any.
    pub(super) fn least_leading(&self, direction: &[f64]) -> f64 {
        self.presumed_norm(direction) / 10.0
    }

    pub(super) fn leading(&self, direction: &[f64]) -> impl Iterator<Item = usize> + Clone {
        let least = self.least_leading(direction);
        (0..self.len()).filter(move |&i| direction[i].abs() >= least * self.presumed[i])
    }

    pub(super) fn unbounded_along(&self, direction: &[f64]) -> Error {
        naming(self.leading(direction))
    }

    /// Whether variable `i` has grown by a quarter of the digits, once it has `moved` so far.
    pub(super) fn has_grown(&self, i: usize, moved: f64) -> bool {
        growth(self.x[i] + moved, self.start[i]) > self.epsilon.powf(-0.25)
    }

    /// Whether `direction` leads straight outwards, in variables that have already grown. A value
    /// that is level there has only levelled out.
    pub(super) fn has_run_off(&self, direction: &[f64]) -> bool {
        let goes = |sign: f64| {
            let is_outward = |i: usize| {
                sign * direction[i] * self.x[i] > 0.0 && self.room(i, self.x[i]).is_infinite()
            };
            self.leading(direction).all(|i| self.has_grown(i, 0.0) && is_outward(i))
        };
        goes(1.0) || goes(-1.0)
    }

    /// The error for a failure that comes of going so far out that the start is little more than a
    /// rounding error, and rounding swamps the way on.
    pub(super) fn far_out(&self) -> Option<Error> {
        let far = self.epsilon.powf(-0.75);
        let is_far = |i: usize| growth(self.x[i], self.start[i]) > far;
        (0..self.len()).any(is_far).then(|| unbounded(&self.start, &self.x))
    }

    /// The error for a run that has fallen into a pole: its slope has grown by half of the digits,
    /// and moving each variable by this `share` of itself, or a vanished one to zero, would add notably to its `reduction`.
    pub(super) fn pole(&self, share: f64, reduction: f64) -> Option<Error> {
        let slope = |i: usize| self.face(i).derivative.abs();
        let has_vanished = |i: usize| self.x[i].abs() < self.epsilon.sqrt() * self.presumed[i];
        let share = |i: usize| if has_vanished(i) { 1.0 } else { share };
        let mean_slope = reduction / distance(&self.start, &self.x);
        let is_steep = |i: &usize| slope(*i) > mean_slope / self.epsilon.sqrt();
        let effect: f64 =
            (0..self.len()).filter(is_steep).map(|i| share(i) * slope(i) * self.x[i].abs()).sum();
        (effect > self.usual_share * reduction
            && reduction > MIN_SIGNAL_TO_NOISE * estimate_rounding_error(self.value, self.epsilon))
        .then(|| naming((0..self.len()).filter(is_steep)))
    }
}
