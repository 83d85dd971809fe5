//! The binary tree of blocks that fixes the order of a reduction. It depends only on the length and the block length.

/// Slices of equal length, which are all split at the same `index`.
pub(crate) trait Split: Send + Sized {
    fn split(self, index: usize) -> (Self, Self);
}

impl<T: Sync> Split for &[T] {
    fn split(self, index: usize) -> (Self, Self) {
        self.split_at(index)
    }
}

impl<T: Send> Split for &mut [T] {
    fn split(self, index: usize) -> (Self, Self) {
        self.split_at_mut(index)
    }
}

impl Split for core::ops::Range<usize> {
    fn split(self, index: usize) -> (Self, Self) {
        (self.start..self.start + index, self.start + index..self.end)
    }
}

impl<A: Split> Split for Option<A> {
    fn split(self, index: usize) -> (Self, Self) {
        self.map(|slices| slices.split(index)).unzip()
    }
}

impl<A: Split, B: Split> Split for (A, B) {
    fn split(self, index: usize) -> (Self, Self) {
        let (a, b) = (self.0.split(index), self.1.split(index));
        ((a.0, b.0), (a.1, b.1))
    }
}

impl<A: Split + Default, const N: usize> Split for [A; N] {
    fn split(self, index: usize) -> (Self, Self) {
        let mut halves = self.map(|part| part.split(index));
        let left = halves.each_mut().map(|half| core::mem::take(&mut half.0));
        (left, halves.map(|half| half.1))
    }
}

/// The end of the first half of the blocks.
pub(super) fn compute_split_index(len: usize, block_len: usize) -> usize {
    len.div_ceil(block_len) / 2 * block_len
}

/// Calls `kernel(len, slices)` on each block, on this thread, and merges the results along the tree.
pub(super) fn reduce_sequentially<S: Split, R>(
    len: usize,
    slices: S,
    block_len: usize,
    kernel: &(dyn Fn(usize, S) -> R + Sync),
    merge: &(dyn Fn(R, R) -> R + Sync),
) -> R {
    if len <= block_len {
        return kernel(len, slices);
    }
    let split_index = compute_split_index(len, block_len);
    let (left, right) = slices.split(split_index);
    let left_result = reduce_sequentially(split_index, left, block_len, kernel, merge);
    let right_result = reduce_sequentially(len - split_index, right, block_len, kernel, merge);
    merge(left_result, right_result)
}
