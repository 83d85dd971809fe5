//! The choice of an instruction set at run time, and what loops need in order to be vectorised.

use crate::base::prelude::*;
use fearless_simd::Level;

/// Below this length, choosing an instruction set costs more than it saves.
pub(super) const MIN_SIMD_LEN: usize = 16;

/// The number of partial sums in a reduction. It is independent of the vector width, and so are the sum's bits.
pub(super) const LANES: usize = 16;

pub(super) const CACHE_LINE_BYTES: usize = 64;

#[cfg(test)]
std::thread_local! {
    pub(super) static FORCED_LEVEL: core::cell::Cell<Option<Level>> = const { core::cell::Cell::new(None) };
}

/// The widest instruction set of this processor.
#[inline]
pub(super) fn detect_level() -> Level {
    #[cfg(test)]
    if let Some(level) = FORCED_LEVEL.get() {
        return level;
    }
    Level::try_detect().unwrap_or(Level::baseline())
}

/// Runs an `#[inline(always)]` closure over `len` values with the widest vectors available.
#[inline(always)]
pub(crate) fn vectorised<R>(len: usize, kernel: impl FnOnce() -> R) -> R {
    // Every instruction set is another copy of every kernel for users to compile, so only those
    // with wider vectors than the baseline's get one.
    match (len >= MIN_SIMD_LEN).then(detect_level) {
        #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
        Some(Level::Avx512(simd)) => fearless_simd::Simd::vectorize(simd, kernel),
        #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
        Some(Level::Avx2(simd)) => fearless_simd::Simd::vectorize(simd, kernel),
        _ => kernel(),
    }
}

/// Sums the partial sums pairwise.
#[inline(always)]
pub(super) fn merge_lanes<A: Scalar>(lanes: [A; LANES]) -> A {
    // Seeing how the lanes are merged can lead the compiler to narrow the vectors that fill them.
    let mut lanes = core::hint::black_box(lanes);
    // Under AVX-512, a loop over an array of the widths is not unrolled.
    for level in 1..LANES.ilog2() + 1 {
        let width = LANES >> level;
        for lane in 0..width {
            lanes[lane] += lanes[lane + width];
        }
    }
    lanes[0]
}

/// `array::from_fn`, but guaranteed to be inlined.
#[inline(always)]
pub(super) fn gather<T: Scalar, const N: usize>(entry: impl Fn(usize) -> T) -> [T; N] {
    let mut entries = [T::zero(); N];
    for (k, slot) in entries.iter_mut().enumerate() {
        *slot = entry(k);
    }
    entries
}

/// Requests that the processor load `values` into its cache, without waiting for them.
#[inline]
pub(crate) fn prefetch<T>(values: &[T]) {
    /// Beyond this, the hardware prefetcher has detected the sequential access.
    const MAX_LINES: usize = 32;
    let prefetch_line = branches::prefetch_read_data::<T, 0>;
    let line_len = CACHE_LINE_BYTES / size_of::<T>();
    // A count that depended on the address would make an unpredictable branch.
    let line_count = ((values.len() + line_len - 2) / line_len).min(MAX_LINES);
    for line_index in 0..line_count {
        prefetch_line(values.as_ptr().wrapping_add(line_index * line_len));
    }
    prefetch_line(values.as_ptr_range().end.wrapping_sub(1));
}
