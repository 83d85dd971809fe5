//! Map-reduce over blocks of slices, with a result that is independent of the thread count.

use super::simd::vectorised;
use super::split::{Split, reduce_sequentially};

/// The maximum length of one block. It determines the order of a sum, and so its bits.
pub(super) const BLOCK_LEN: usize = 1 << 15;

/// The size of a vector from which threads save more time than it takes to wake them.
pub(super) const MIN_THREADED_BYTES: usize = 1 << 20;

/// Runs a vectorised `kernel` on each block of `slices`, which hold `len` values of `T`, and merges the results.
#[inline(always)]
pub(super) fn reduce_blocks<T, S: Split, R: Send>(
    len: usize,
    slices: S,
    kernel: impl Fn(S) -> R + Sync + Copy,
    merge: impl Fn(R, R) -> R + Sync,
) -> R {
    if len <= BLOCK_LEN {
        return run_vectorised(len, slices, kernel);
    }
    let is_threaded = len * size_of::<T>() >= MIN_THREADED_BYTES;
    let block_kernel = |len, slices| run_vectorised(len, slices, kernel);
    parallel_reduce(len, slices, BLOCK_LEN, is_threaded, &block_kernel, &merge)
}

#[inline(always)]
fn run_vectorised<S, R>(len: usize, slices: S, kernel: impl Fn(S) -> R) -> R {
    vectorised(
        len,
        #[inline(always)]
        move || kernel(slices),
    )
}

/// Splits `slices` into blocks of at most `block_len` items, calls `kernel(len, block)` on each, and merges the results
/// in a fixed order. The closures are trait objects, so that kernels share one compiled copy of this function.
pub(crate) fn parallel_reduce<S: Split, R: Send>(
    len: usize,
    slices: S,
    block_len: usize,
    is_threaded: bool,
    kernel: &(dyn Fn(usize, S) -> R + Sync),
    merge: &(dyn Fn(R, R) -> R + Sync),
) -> R {
    if is_threaded && len > block_len && get_thread_count() > 1 {
        #[cfg(feature = "parallel")]
        return super::threaded_reduce::reduce_on_threads(len, slices, block_len, kernel, merge);
    }
    reduce_sequentially(len, slices, block_len, kernel, merge)
}

/// The number of threads that a reduction started on this thread can use.
pub(crate) fn get_thread_count() -> usize {
    #[cfg(feature = "parallel")]
    return super::pool::get_thread_count();
    #[cfg(not(feature = "parallel"))]
    1
}
