//! One pass that applies an elementwise update rule and checks that its results are finite.

use super::reduce::reduce_blocks;
use super::simd::{CACHE_LINE_BYTES, MIN_SIMD_LEN, gather};
use crate::base::prelude::*;

/// Below this length, aligning the stores costs more than it saves.
const MIN_ALIGNED_LEN: usize = 1024;

/// Sets `x[i] = rule(x[i], gradient[i], state[..][i])`, reading from `source` if there is one.
///
/// Returns whether everything stayed finite. An entry that did not keeps its old `x` and state.
#[inline(always)]
pub(crate) fn apply_update_rule<T: Scalar, const N: usize>(
    source: Option<&[T]>,
    x: &mut [T],
    gradient: &[T],
    mut state: [&mut [T]; N],
    rule: impl Fn(T, T, &mut [T; N]) -> T + Copy + Sync,
) -> bool {
    let len = x.len();
    if len < MIN_SIMD_LEN {
        return update_entries(0..len, source, x, gradient, &mut state, rule);
    }
    reduce_blocks::<T, _, _>(
        len,
        ((source, x), (gradient, state)),
        #[inline(always)]
        move |((source, x), (gradient, mut state))| {
            // A store that straddles two cache lines is slow, so a scalar loop runs up to the first line boundary.
            let alignment_offset = x.as_ptr().align_offset(CACHE_LINE_BYTES).min(CACHE_LINE_BYTES);
            let head_len = if x.len() < MIN_ALIGNED_LEN { 0 } else { alignment_offset };
            let head_is_finite = update_entries(0..head_len, source, x, gradient, &mut state, rule);
            // First chunks that fill the registers, then single vectors, then single entries.
            let mut next_index = match size_of::<T>() * N.max(1) {
                4 => update_chunks::<T, N, 32>(head_len, source, x, gradient, &mut state, rule),
                8 => update_chunks::<T, N, 16>(head_len, source, x, gradient, &mut state, rule),
                _ => update_chunks::<T, N, 8>(head_len, source, x, gradient, &mut state, rule),
            };
            next_index =
                update_chunks::<T, N, 4>(next_index, source, x, gradient, &mut state, rule);
            head_is_finite
                & update_entries(next_index..x.len(), source, x, gradient, &mut state, rule)
        },
        |a, b| a & b,
    )
}

/// The scalar loop. Returns whether all results are finite.
#[inline(always)]
fn update_entries<T: Scalar, const N: usize>(
    indices: core::ops::Range<usize>,
    source: Option<&[T]>,
    x: &mut [T],
    gradient: &[T],
    state: &mut [&mut [T]; N],
    rule: impl Fn(T, T, &mut [T; N]) -> T,
) -> bool {
    let mut all_finite = true;
    for i in indices {
        let old_x = if let Some(source) = source { source[i] } else { x[i] };
        let mut new_state: [T; N] = gather(
            #[inline(always)]
            |k| state[k][i],
        );
        let new_x = rule(old_x, gradient[i], &mut new_state);
        // Zero times a finite number is zero, and times any other is NaN.
        if new_state
            .iter()
            .fold(T::zero() * gradient[i] * new_x, |product, &entry| product * entry)
            .is_nan()
        {
            x[i] = old_x;
            all_finite = false;
            continue;
        }
        x[i] = new_x;
        for k in 0..N {
            state[k][i] = new_state[k];
        }
    }
    all_finite
}

/// Updates whole chunks from `first_index`, until one may not be finite. Returns the first index not updated.
///
/// A chunk is computed in registers, and stored only once it has passed the check.
#[inline(always)]
fn update_chunks<T: Scalar, const N: usize, const LANES: usize>(
    first_index: usize,
    source: Option<&[T]>,
    x: &mut [T],
    gradient: &[T],
    state: &mut [&mut [T]; N],
    rule: impl Fn(T, T, &mut [T; N]) -> T,
) -> usize {
    // Reslicing to equal lengths removes the bounds checks from the loop.
    let x = x[first_index..].as_chunks_mut::<LANES>().0;
    let chunk_count = x.len();
    let source = source.map(|source| &source[first_index..].as_chunks::<LANES>().0[..chunk_count]);
    let gradient = &gradient[first_index..].as_chunks::<LANES>().0[..chunk_count];
    let mut buffers: [&mut [[T; LANES]]; N] = core::array::from_fn(|_| &mut [][..]);
    for (chunked, buffer) in buffers.iter_mut().zip(state) {
        *chunked = &mut buffer[first_index..].as_chunks_mut().0[..chunk_count];
    }

    for chunk_index in 0..chunk_count {
        let mut new_x =
            *if let Some(source) = source { &source[chunk_index] } else { &x[chunk_index] };
        let mut new_state = [[T::zero(); LANES]; N];
        // One load serves the rule and the check. It may straddle cache lines, so a second is slow.
        let mut sums = gradient[chunk_index];
        for lane in 0..LANES {
            let mut entries: [T; N] = gather(
                #[inline(always)]
                |k| buffers[k][chunk_index][lane],
            );
            new_x[lane] = rule(new_x[lane], sums[lane], &mut entries);
            for k in 0..N {
                sums[lane] += entries[k];
                new_state[k][lane] = entries[k];
            }
            sums[lane] += new_x[lane];
        }
        // A sum is finite only if all of its terms are.
        let mut nan_bits = T::Pattern::default();
        #[expect(clippy::eq_op, reason = "the difference is NaN unless the sum is finite")]
        for sum in sums {
            nan_bits |= (sum - sum).pattern();
        }
        if nan_bits != T::Pattern::default() {
            return first_index + chunk_index * LANES;
        }
        x[chunk_index] = new_x;
        for k in 0..N {
            buffers[k][chunk_index] = new_state[k];
        }
    }
    first_index + chunk_count * LANES
}

/// Sets subnormal entries to zero. A decaying state would stay subnormal, and slow every later step.
pub(crate) fn flush_subnormals<T: Scalar>(values: &mut [T]) {
    reduce_blocks::<T, _, _>(
        values.len(),
        values,
        #[inline(always)]
        |values| {
            for value in values {
                // A conditional store would become a masked one, which is slow on some processors.
                *value *= if value.abs() < T::min_positive_value() { T::zero() } else { T::one() };
            }
        },
        |(), ()| (),
    );
}
