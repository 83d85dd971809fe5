//! One pass that applies an update rule, takes the gradient's norm, and clears the gradient for the next evaluation.

use super::norms::decode_norm;
use super::reduce::reduce_blocks;
use super::simd::{MIN_SIMD_LEN, gather};
use crate::base::prelude::*;

/// Takes the step of [`apply_update_rule`](super::apply_update_rule), and fills `gradient` with negative zeros.
///
/// Returns whether `x` and the state stayed finite, and the infinity norm of the gradient. Results that are not
/// finite are stored too.
#[inline(always)]
pub(crate) fn update_and_clear_gradient<T: Scalar, const N: usize>(
    source: Option<&[T]>,
    x: &mut [T],
    gradient: &mut [T],
    state: [&mut [T]; N],
    rule: impl Fn(T, T, &mut [T; N]) -> T + Copy + Sync,
) -> (bool, T) {
    let (nan_bits, norm_bits) = if x.len() < MIN_SIMD_LEN {
        update_entries(source, x, gradient, state, rule)
    } else {
        reduce_blocks::<T, _, _>(
            x.len(),
            ((source, x), (gradient, state)),
            #[inline(always)]
            move |((source, x), (gradient, state))| match source {
                // Two copies, since a loop whose `source` may alias `x` is not vectorised.
                Some(_) => update_entries(source, x, gradient, state, rule),
                None => update_entries(None, x, gradient, state, rule),
            },
            |a, b| (a.0 | b.0, a.1.max(b.1)),
        )
    };
    (T::from_pattern(nan_bits) == T::zero(), decode_norm(norm_bits))
}

/// Returns two bit patterns: of a number that is zero if all results are finite, and of the gradient's norm.
#[inline(always)]
fn update_entries<T: Scalar, const N: usize>(
    source: Option<&[T]>,
    x: &mut [T],
    gradient: &mut [T],
    mut state: [&mut [T]; N],
    rule: impl Fn(T, T, &mut [T; N]) -> T,
) -> (T::Pattern, T::Pattern) {
    // Reslicing to equal lengths removes the bounds checks from the loop.
    let len = x.len();
    let source = source.map(|source| &source[..len]);
    let gradient = &mut gradient[..len];
    for buffer in &mut state {
        *buffer = &mut core::mem::take(buffer)[..len];
    }
    let mut nan_bits = T::Pattern::default();
    let mut norm_bits = T::Pattern::default();
    for i in 0..len {
        let old_x = if let Some(source) = source { source[i] } else { x[i] };
        let derivative = core::mem::replace(&mut gradient[i], -T::zero());
        let mut new_state: [T; N] = gather(
            #[inline(always)]
            |k| state[k][i],
        );
        let new_x = rule(old_x, derivative, &mut new_state);
        x[i] = new_x;
        for k in 0..N {
            state[k][i] = new_state[k];
        }
        // Zero times a finite number is zero, and times any other is NaN.
        nan_bits |=
            (new_state.iter().fold(T::zero(), |zero, &entry| zero * entry) * new_x).pattern();
        norm_bits = norm_bits.max(derivative.abs().pattern());
    }
    (nan_bits, norm_bits)
}
