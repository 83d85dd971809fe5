//! Bounds and the L1 penalty. Both partition the space into faces, of the box or of an orthant, on each of
//! which the problem is smooth. So the methods treat them as one mechanism.

use crate::base::prelude::*;
use crate::linalg::{Limits, fold_with_limits, infinity_norm, map_with_limits};
use core::ops::{Bound, RangeBounds};

/// Each vector is empty or has an entry per variable. The entries are exact in the run's type.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Region {
    pub lower: Vec<f64>,
    pub upper: Vec<f64>,
    pub l1: Vec<f64>,
}

/// One variable's range on the face that contains the descent direction: a single point if its bound is active.
#[derive(Clone, Copy)]
pub(crate) struct Face {
    pub lower: f64,
    pub upper: f64,
    /// The partial derivative on this face, penalty included. Zero if the bound is active.
    pub derivative: f64,
}

impl Face {
    /// Which bounds are active is unpredictable, so that decision is branch-free.
    #[inline(always)]
    pub fn new([mut lower, mut upper, l1_strength]: [f64; 3], x: f64, gradient: f64) -> Self {
        let mut derivative = gradient;
        if l1_strength > 0.0 {
            let is_positive = (x > 0.0) | (x == 0.0) & (gradient < 0.0);
            lower = if is_positive & (lower < 0.0) { 0.0 } else { lower };
            upper = if !is_positive & (upper > 0.0) { 0.0 } else { upper };
            derivative += if is_positive { l1_strength } else { -l1_strength };
        }
        let is_active = (x == lower) & (derivative > 0.0) | (x == upper) & (derivative < 0.0);
        Self {
            lower: if is_active { x } else { lower },
            upper: if is_active { x } else { upper },
            derivative: if is_active { 0.0 } else { derivative },
        }
    }

    pub fn is_active(&self) -> bool {
        self.lower == self.upper
    }

    /// The end of the face in the direction of `sign`.
    #[inline(always)]
    pub fn bound(&self, sign: f64) -> f64 {
        if sign > 0.0 { self.upper } else { self.lower }
    }

    #[inline(always)]
    pub fn clamp(&self, x: f64) -> f64 {
        clamp(x, (self.lower, self.upper))
    }
}

/// `f64::clamp`, without its panic on NaN or reversed limits.
#[inline(always)]
pub(crate) fn clamp(x: f64, (lower, upper): (f64, f64)) -> f64 {
    let x = if x < lower { lower } else { x };
    if x > upper { upper } else { x }
}

/// `x` moved towards zero by up to `threshold`: the proximal operator of `threshold`·|x|.
#[inline(always)]
pub(crate) fn soft_threshold(x: f64, threshold: f64) -> f64 {
    x - clamp(x, (-threshold, threshold))
}

/// The ends of a range, which count as included.
pub(crate) fn get_range_ends<T: Scalar>(range: &impl RangeBounds<T>) -> (f64, f64) {
    let to_f64 = |bound: Bound<&T>, unbounded: f64| match bound {
        Bound::Included(end) | Bound::Excluded(end) => end.as_f64(),
        Bound::Unbounded => unbounded,
    };
    (to_f64(range.start_bound(), f64::NEG_INFINITY), to_f64(range.end_bound(), f64::INFINITY))
}

/// Whether some finite number lies between `lower` and `upper`.
pub(crate) fn is_valid_range(lower: f64, upper: f64) -> bool {
    lower <= upper && lower < f64::INFINITY && upper > f64::NEG_INFINITY
}

impl Region {
    /// Whether there are neither bounds nor an L1 penalty.
    #[inline]
    pub fn is_unrestricted(&self) -> bool {
        self.lower.is_empty() && self.l1.is_empty()
    }

    #[inline]
    pub fn bounds(&self, i: usize) -> (f64, f64) {
        match self.lower.get(i) {
            Some(&lower) => (lower, self.upper[i]),
            None => (f64::NEG_INFINITY, f64::INFINITY),
        }
    }

    #[inline]
    pub fn l1_strength(&self, i: usize) -> f64 {
        self.l1.get(i).copied().unwrap_or(0.0)
    }

    /// Whether equal bounds fix variable `i`.
    #[inline]
    pub fn is_fixed(&self, i: usize) -> bool {
        let (lower, upper) = self.bounds(i);
        lower == upper
    }

    /// Whether variable `i` is off its bounds, and off the kink of its penalty, at `x`.
    pub fn is_free(&self, i: usize, x: f64) -> bool {
        let (lower, upper) = self.bounds(i);
        lower < x && x < upper && (x != 0.0 || self.l1_strength(i) == 0.0)
    }

    #[inline]
    pub fn face(&self, i: usize, x: f64, gradient: f64) -> Face {
        let (lower, upper) = self.bounds(i);
        Face::new([lower, upper, self.l1_strength(i)], x, gradient)
    }

    #[inline]
    pub fn limits(&self) -> Limits<'_> {
        [&self.lower, &self.upper, &self.l1].map(|limit| (!limit.is_empty()).then_some(&limit[..]))
    }

    /// Replaces each infinite derivative at an active bound, as that of √x at 0, by a finite one of the same sign.
    pub fn limit_active_derivatives<T: Scalar>(&self, x: &[T], gradient: &mut [T]) {
        if self.lower.is_empty() || !infinity_norm(gradient).is_nan() {
            return;
        }
        for (i, (&lower, &upper)) in self.lower.iter().zip(&self.upper).enumerate() {
            let blocking_bound = if gradient[i] > T::zero() { lower } else { upper };
            if gradient[i].is_infinite() && x[i].as_f64() == blocking_bound {
                gradient[i] = gradient[i].signum() * T::from_f64(1.0 + self.l1_strength(i));
            }
        }
    }

    /// The infinity norm of the projected gradient, penalty included. NaN unless the whole gradient is finite.
    #[inline]
    pub fn compute_gradient_norm<T: Scalar>(&self, x: &[T], gradient: &[T]) -> T {
        let norm = infinity_norm(gradient);
        if self.is_unrestricted() || norm.is_nan() {
            return norm;
        }
        let [norm] = fold_with_limits(
            self.limits(),
            (None, [x, gradient]),
            #[inline(always)]
            |limits, _, [x, g]| (0.0, [Face::new(limits, x, g).derivative.abs()]),
            ([0.0], |[a], [b]| [if b > a { b } else { a }]),
        );
        T::from_f64(norm)
    }

    /// Σ l1ᵢ·|xᵢ|.
    #[inline]
    pub fn compute_penalty<T: Scalar>(&self, x: &[T]) -> f64 {
        if self.l1.is_empty() {
            return 0.0;
        }
        let [sum] = fold_with_limits(
            self.limits(),
            (None, [x]),
            #[inline(always)]
            |[_, _, l1_strength], _, [x]| (0.0, [l1_strength * x.abs()]),
            ([0.0], |[a], [b]| [a + b]),
        );
        sum
    }

    /// Shrinks `x` towards zero by `step_length` times the L1 strength, and clamps it to the bounds.
    pub fn apply_proximal_operator<T: Scalar>(&self, x: &mut [T], step_length: f64) {
        map_with_limits(
            self.limits(),
            x,
            [],
            #[inline(always)]
            move |[lower, upper, l1_strength], x, []| {
                clamp(soft_threshold(x, step_length * l1_strength), (lower, upper))
            },
        );
    }

    /// Clamps `x` to the bounds.
    pub fn project<T: Scalar>(&self, x: &mut [T]) {
        self.apply_proximal_operator(x, 0.0);
    }
}
