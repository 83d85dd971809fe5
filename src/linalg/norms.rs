//! Vector norms.
//!
//! Maxima compare the bit patterns of absolute values. These are ordered as the values are, with NaN above infinity,
//! and an integer maximum vectorises.

use super::reduce::reduce_blocks;
use super::simd::gather;
use super::sum::{dot, sum_terms};
use crate::base::Sealed;
use crate::base::prelude::*;

/// A sum of squares in this range has lost nothing to underflow or overflow.
pub(super) const SAFE_SQUARES: core::ops::Range<f64> = 1e-250..1e250;

/// ‖values‖₂, safe from overflow and underflow. NaN unless all are finite.
#[inline]
pub(crate) fn euclidean_norm<T: Scalar>(values: &[T]) -> f64 {
    let sum_squares = dot(values, values);
    if SAFE_SQUARES.contains(&sum_squares) {
        sum_squares.sqrt()
    } else {
        compute_rescaled_norm(values)
    }
}

/// ‖values‖∞·‖values/‖values‖∞‖₂.
#[cold]
fn compute_rescaled_norm<T: Scalar>(values: &[T]) -> f64 {
    match infinity_norm(values).as_f64() {
        0.0 => 0.0,
        scale => {
            scale * sum_terms([values], move |[value]| (value / scale) * (value / scale)).sqrt()
        }
    }
}

/// ‖values‖∞, or NaN unless all are finite.
#[inline]
pub(crate) fn infinity_norm<T: Scalar>(values: &[T]) -> T {
    decode_norm(reduce_blocks::<T, _, _>(
        values.len(),
        values,
        #[inline(always)]
        |values| {
            let mut max_bits = T::Pattern::default();
            for value in values {
                max_bits = max_bits.max(value.abs().pattern());
            }
            max_bits
        },
        Ord::max,
    ))
}

/// The maximum of |`term`| over the entries of equally long slices. NaN counts as infinite.
#[inline(always)]
pub(crate) fn max_abs_term<const N: usize>(
    slices: [&[f64]; N],
    term: impl Fn([f64; N]) -> f64 + Copy + Sync,
) -> f64 {
    let max_bits = reduce_blocks::<f64, _, _>(
        slices[0].len(),
        slices,
        #[inline(always)]
        move |slices| {
            let len = slices[0].len();
            let slices = slices.map(|slice| &slice[..len]);
            (0..len)
                .fold(0, |max_bits, i| term(gather(|k| slices[k][i])).abs().pattern().max(max_bits))
        },
        Ord::max,
    );
    f64::from_pattern(max_bits.min(f64::INFINITY.pattern()))
}

/// ‖a − b‖∞, or NaN unless it is finite.
pub(crate) fn distance<T: Scalar>(a: &[T], b: &[T]) -> f64 {
    let max_bits = reduce_blocks::<T, _, _>(
        a.len(),
        [a, b],
        #[inline(always)]
        |[a, b]| {
            let mut max_bits = T::Pattern::default();
            for (&a, &b) in a.iter().zip(b) {
                max_bits = max_bits.max((a - b).abs().pattern());
            }
            max_bits
        },
        Ord::max,
    );
    decode_norm::<T>(max_bits).as_f64()
}

/// Sets `to` ← `from` + `step_length`·`direction`, and returns ‖`to` − `from`‖∞.
pub(crate) fn add_step<T: Scalar>(
    from: &[T],
    step_length: f64,
    direction: &[T],
    to: &mut [T],
) -> T {
    decode_norm(reduce_blocks::<T, _, _>(
        to.len(),
        (to, [from, direction]),
        #[inline(always)]
        move |(to, [from, direction])| {
            let mut max_bits = T::Pattern::default();
            for (to, (&from, component)) in to.iter_mut().zip(from.iter().zip(direction)) {
                *to = from + T::from_f64(step_length * component.as_f64());
                max_bits = max_bits.max((*to - from).abs().pattern());
            }
            max_bits
        },
        Ord::max,
    ))
}

/// The norm with this bit pattern, or NaN unless it is finite.
#[inline(always)]
pub(super) fn decode_norm<T: Scalar>(max_bits: T::Pattern) -> T {
    if max_bits < T::infinity().pattern() { T::from_pattern(max_bits) } else { T::nan() }
}
