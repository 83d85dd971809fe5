//! Sums and dot products. Each has [`LANES`] partial sums, whatever the vector width.

use super::reduce::reduce_blocks;
use super::simd::{LANES, gather, merge_lanes};
use crate::base::prelude::*;

/// Σ `term` over the entries of equally long slices, in a fixed order. It must be inlined into vectorised code.
#[inline(always)]
pub(crate) fn sum_of<T: Scalar, A: Scalar, const N: usize>(
    slices: [&[T]; N],
    term: impl Fn([T; N]) -> A,
) -> A {
    let len = slices[0].len();
    let mut chunks: [&[[T; LANES]]; N] = [&[]; N];
    for k in 0..N {
        chunks[k] = &slices[k].as_chunks().0[..len / LANES];
    }
    let mut result = A::zero();
    if len >= LANES {
        let mut lanes = [A::zero(); LANES];
        #[expect(clippy::needless_range_loop, reason = "one index serves several slices")]
        for chunk in 0..len / LANES {
            for lane in 0..LANES {
                lanes[lane] += term(gather(
                    #[inline(always)]
                    |k| chunks[k][chunk][lane],
                ));
            }
        }
        result = merge_lanes(lanes);
    }
    #[expect(clippy::needless_range_loop, reason = "one index serves several slices")]
    for i in len - len % LANES..len {
        result += term(gather(
            #[inline(always)]
            |k| slices[k][i],
        ));
    }
    result
}

/// [`sum_of`] as a vectorised and threaded pass. It sums in `f64`, where products of `f32` entries cannot overflow.
#[inline(always)]
pub(crate) fn sum_terms<T: Scalar, const N: usize>(
    slices: [&[T]; N],
    term: impl Fn([f64; N]) -> f64 + Copy + Sync,
) -> f64 {
    reduce_blocks::<T, _, _>(
        slices[0].len(),
        slices,
        #[inline(always)]
        move |slices| {
            sum_of(
                slices,
                #[inline(always)]
                |entries| {
                    term(gather(
                        #[inline(always)]
                        |k| entries[k].as_f64(),
                    ))
                },
            )
        },
        |a, b| a + b,
    )
}

/// aᵀb.
#[inline]
pub(crate) fn dot<T: Scalar>(a: &[T], b: &[T]) -> f64 {
    match a.len() {
        ..LANES => a.iter().zip(b).fold(0.0, |sum, (a, b)| sum + a.as_f64() * b.as_f64()),
        _ => dot_vectorised(a, b),
    }
}

#[inline(never)]
fn dot_vectorised<T: Scalar>(a: &[T], b: &[T]) -> f64 {
    sum_terms(
        [a, b],
        #[inline(always)]
        |[a, b]| a * b,
    )
}

/// Σ (row − centre)·a·b for each of a few `rows`, which share the loads of the other vectors.
#[inline(always)]
pub(crate) fn centred_dots<T: Scalar, const N: usize>(
    mut rows: [&[T]; N],
    centres: &[T],
    [a, b]: [&[T]; 2],
) -> [T; N] {
    /// The number of partial sums per row. Those of four rows fit in the registers.
    const WIDTH: usize = 8;
    let len = centres.len();
    let mut lanes = [[T::zero(); WIDTH]; N];
    let (a, b) = (&a[..len], &b[..len]);
    rows.iter_mut().for_each(|row| *row = &row[..len]);
    for chunk_index in 0..len / WIDTH {
        let chunk = |values: &[T]| values.as_chunks::<WIDTH>().0[chunk_index];
        let (centres, a, b) = (chunk(centres), chunk(a), chunk(b));
        for k in 0..N {
            let row = chunk(rows[k]);
            for lane in 0..WIDTH {
                lanes[k][lane] += (row[lane] - centres[lane]) * (a[lane] * b[lane]);
            }
        }
    }
    let mut sums = [T::zero(); N];
    if len >= WIDTH {
        for (sum, lanes) in sums.iter_mut().zip(&core::hint::black_box(lanes)) {
            let pair = |lane: usize| lanes[lane] + lanes[lane + 4];
            *sum = (pair(0) + pair(2)) + (pair(1) + pair(3));
        }
    }
    for j in len - len % WIDTH..len {
        for k in 0..N {
            sums[k] += (rows[k][j] - centres[j]) * (a[j] * b[j]);
        }
    }
    sums
}
