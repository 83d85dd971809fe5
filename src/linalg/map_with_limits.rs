//! Elementwise maps and reductions over variables that have bounds or an L1 penalty.

use super::reduce::reduce_blocks;
use super::simd::{LANES, MIN_SIMD_LEN, gather};
use crate::base::prelude::*;

/// The lower bounds, upper bounds and L1 strengths, where there are any.
pub(crate) type Limits<'a> = [Option<&'a [f64]>; 3];

/// The values of absent limits.
const DEFAULT_LIMITS: [[f64; LANES]; 3] =
    [[f64::NEG_INFINITY; LANES], [f64::INFINITY; LANES], [0.0; LANES]];

/// The target vector, if any, and the input vectors.
type Vectors<'a, T, const N: usize> = (Option<&'a mut [T]>, [&'a [T]; N]);

/// Sets each entry of `target` to `map(limits, entry, inputs)`, computed in `f64`.
#[inline(always)]
pub(crate) fn map_with_limits<T: Scalar, const N: usize>(
    limits: Limits<'_>,
    target: &mut [T],
    inputs: [&[T]; N],
    map: impl Fn([f64; 3], f64, [f64; N]) -> f64 + Copy + Sync,
) {
    fold_with_limits(
        limits,
        (Some(target), inputs),
        #[inline(always)]
        move |limits, entry, inputs| (map(limits, entry, inputs), []),
        ([], |_, _| []),
    );
}

/// [`map_with_limits`] where `map` also returns `K` terms. They are reduced by `merge`, from its `identity`, in a
/// fixed order. Without a target, `map` receives an entry of zero.
#[inline(always)]
pub(crate) fn fold_with_limits<T: Scalar, const N: usize, const K: usize>(
    limits: Limits<'_>,
    vectors: Vectors<'_, T, N>,
    map: impl Fn([f64; 3], f64, [f64; N]) -> (f64, [f64; K]) + Copy + Sync,
    (identity, merge): ([f64; K], impl Fn([f64; K], [f64; K]) -> [f64; K] + Copy + Sync),
) -> [f64; K] {
    if get_length(&vectors) < MIN_SIMD_LEN {
        return fold_entries(0, limits, vectors, map, (identity, merge));
    }
    reduce_blocks::<T, _, _>(
        get_length(&vectors),
        (limits, vectors),
        #[inline(always)]
        move |(limits, mut vectors)| {
            let chunk_count = get_length(&vectors) / LANES;
            let mut lanes = identity.map(|identity| [identity; LANES]);
            let (chunks, _) = vectors.0.as_deref_mut().unwrap_or_default().as_chunks_mut::<LANES>();
            for chunk_index in 0..chunk_count {
                let mut limit_chunks =
                    [&DEFAULT_LIMITS[0][..], &DEFAULT_LIMITS[1], &DEFAULT_LIMITS[2]];
                let mut input = vectors.1;
                for k in 0..3 {
                    limit_chunks[k] = limits[k]
                        .map_or(limit_chunks[k], |values| &values[chunk_index * LANES..][..LANES]);
                }
                for input in &mut input {
                    *input = &input[chunk_index * LANES..][..LANES];
                }
                // A local copy proves to the compiler that no store aliases an input.
                let mut entries = chunks.get(chunk_index).copied().unwrap_or_default();
                for lane in 0..LANES {
                    let (entry, terms) = map(
                        gather(
                            #[inline(always)]
                            |k| limit_chunks[k][lane],
                        ),
                        entries[lane].as_f64(),
                        gather(
                            #[inline(always)]
                            |k| input[k][lane].as_f64(),
                        ),
                    );
                    entries[lane] = T::from_f64(entry);
                    let merged = merge(
                        gather(
                            #[inline(always)]
                            |k| lanes[k][lane],
                        ),
                        terms,
                    );
                    for k in 0..K {
                        lanes[k][lane] = merged[k];
                    }
                }
                if let Some(chunk) = chunks.get_mut(chunk_index) {
                    *chunk = entries;
                }
            }
            let lanes = core::hint::black_box(lanes);
            let partial_result =
                (0..LANES).map(|lane| gather(|k| lanes[k][lane])).fold(identity, merge);
            fold_entries(chunk_count * LANES, limits, vectors, map, (partial_result, merge))
        },
        merge,
    )
}

#[inline(always)]
fn get_length<T, const N: usize>((target, inputs): &Vectors<'_, T, N>) -> usize {
    target.as_ref().map_or_else(|| inputs[0].len(), |target| target.len())
}

/// The scalar loop over the entries from `first_index`, whose terms are merged into `result`.
#[inline(always)]
fn fold_entries<T: Scalar, const N: usize, const K: usize>(
    first_index: usize,
    limits: Limits<'_>,
    mut vectors: Vectors<'_, T, N>,
    map: impl Fn([f64; 3], f64, [f64; N]) -> (f64, [f64; K]),
    (mut result, merge): ([f64; K], impl Fn([f64; K], [f64; K]) -> [f64; K]),
) -> [f64; K] {
    for i in first_index..get_length(&vectors) {
        let (target, inputs) = &mut vectors;
        let (entry, terms) = map(
            gather(
                #[inline(always)]
                |k| limits[k].map_or(DEFAULT_LIMITS[k][0], |values| values[i]),
            ),
            target.as_ref().map_or(0.0, |target| target[i].as_f64()),
            gather(
                #[inline(always)]
                |k| inputs[k][i].as_f64(),
            ),
        );
        if let Some(target) = target {
            target[i] = T::from_f64(entry);
        }
        result = merge(result, terms);
    }
    result
}
