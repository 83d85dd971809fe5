//! In-place elementwise maps, optionally fused with sums over the new entries.

use super::reduce::{BLOCK_LEN, reduce_blocks};
use super::simd::{LANES, gather, merge_lanes, vectorised};
use crate::base::prelude::*;

/// Replaces each entry of `target` by `map(entry, inputs)`, which also returns a term for each of `K` sums.
///
/// An axpy and the dot products that follow it then share one pass over memory.
#[inline(always)]
pub(crate) fn map_and_sum<T: Scalar, const N: usize, const K: usize>(
    target: &mut [T],
    inputs: [&[T]; N],
    map: impl Fn(T, [T; N]) -> (T, [f64; K]) + Copy + Sync,
) -> [f64; K] {
    reduce_blocks::<T, _, _>(
        target.len(),
        (target, inputs),
        #[inline(always)]
        move |(target, inputs)| map_and_sum_inline(target, inputs, map),
        |a, b| gather(|k| a[k] + b[k]),
    )
}

/// [`map_and_sum`] for code that is already vectorised. Inputs may be longer than `target`.
#[inline(always)]
pub(crate) fn map_and_sum_inline<T: Scalar, A: Scalar, const N: usize, const K: usize>(
    target: &mut [T],
    mut inputs: [&[T]; N],
    map: impl Fn(T, [T; N]) -> (T, [A; K]),
) -> [A; K] {
    let len = target.len();
    let (chunks, tail) = target.as_chunks_mut::<LANES>();
    let mut input_chunks: [&[[T; LANES]]; N] = [&[]; N];
    for k in 0..N {
        (input_chunks[k], inputs[k]) = inputs[k][..len].as_chunks();
    }
    let mut lanes = [[A::zero(); LANES]; K];
    for chunk_index in 0..len / LANES {
        // A local copy proves to the compiler that no store aliases an input.
        let mut entries = chunks[chunk_index];
        for lane in 0..LANES {
            let terms;
            (entries[lane], terms) = map(
                entries[lane],
                gather(
                    #[inline(always)]
                    |k| input_chunks[k][chunk_index][lane],
                ),
            );
            for k in 0..K {
                lanes[k][lane] += terms[k];
            }
        }
        chunks[chunk_index] = entries;
    }
    let mut sums: [A; K] = gather(
        #[inline(always)]
        |k| if len < LANES { A::zero() } else { merge_lanes(lanes[k]) },
    );
    for i in 0..len % LANES {
        let terms;
        (tail[i], terms) = map(
            tail[i],
            gather(
                #[inline(always)]
                |k| inputs[k][i],
            ),
        );
        for k in 0..K {
            sums[k] += terms[k];
        }
    }
    sums
}

/// [`map_and_sum_inline`] without sums.
#[inline(always)]
pub(crate) fn map_inline<T: Scalar, const N: usize>(
    target: &mut [T],
    inputs: [&[T]; N],
    map: impl Fn(T, [T; N]) -> T,
) {
    map_and_sum_inline::<T, T, N, 0>(
        target,
        inputs,
        #[inline(always)]
        |entry, inputs| (map(entry, inputs), []),
    );
}

/// A sequence of [`map_and_sum`] passes, each of which depends on the sums of the previous one.
#[derive(Clone, Copy)]
pub(crate) struct PassSequence {
    is_single_block: bool,
}

impl PassSequence {
    /// Runs an `#[inline(always)]` closure. For a single block, it chooses an instruction set only once.
    #[inline(always)]
    pub fn run<R>(len: usize, passes: impl FnOnce(Self) -> R) -> R {
        if len > BLOCK_LEN {
            return passes(Self { is_single_block: false });
        }
        vectorised(
            len,
            #[inline(always)]
            || passes(Self { is_single_block: true }),
        )
    }

    #[inline(always)]
    pub fn map_and_sum<T: Scalar, const N: usize, const K: usize>(
        self,
        target: &mut [T],
        inputs: [&[T]; N],
        map: impl Fn(T, [T; N]) -> (T, [f64; K]) + Copy + Sync,
    ) -> [f64; K] {
        if self.is_single_block {
            map_and_sum_inline(target, inputs, map)
        } else {
            map_and_sum(target, inputs, map)
        }
    }
}

/// [`map_and_sum`] without sums.
#[inline(always)]
pub(crate) fn map_slices<T: Scalar, const N: usize>(
    target: &mut [T],
    inputs: [&[T]; N],
    map: impl Fn(T, [T; N]) -> T + Copy + Sync,
) {
    map_and_sum(
        target,
        inputs,
        #[inline(always)]
        move |entry, inputs| (map(entry, inputs), []),
    );
}

/// `sum` ← `sum` + `factor`·`term`.
pub(crate) fn add_multiple(sum: &mut [f64], factor: f64, term: &[f64]) {
    map_slices(
        sum,
        [term],
        #[inline(always)]
        move |sum, [term]| sum + factor * term,
    );
}

/// `slice::fill` as a vectorised and threaded pass.
#[inline]
pub(crate) fn fill<T: Copy + Send + Sync>(values: &mut [T], value: T) {
    reduce_blocks::<T, _, _>(
        values.len(),
        values,
        #[inline(always)]
        move |values| values.fill(value),
        |(), ()| (),
    );
}
