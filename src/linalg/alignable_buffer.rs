//! A buffer whose offset within a cache line can be matched to that of another vector.

use super::simd::CACHE_LINE_BYTES;
use crate::base::filled;
use crate::base::prelude::*;
use core::ops::{Deref, DerefMut};

/// A slice within a slightly longer allocation.
///
/// A store that straddles two lines is slow, and a pass can avoid that in two vectors only if they
/// start at the same offset in a line.
#[derive(Clone, Default)]
pub(crate) struct AlignableBuffer<T> {
    storage: Vec<T>,
    start: usize,
    end: usize,
}

impl<T: Scalar> AlignableBuffer<T> {
    const PADDING: usize = CACHE_LINE_BYTES / size_of::<T>();

    pub fn zeros(len: usize) -> Result<Self, Error> {
        let storage = filled(T::zero(), len.saturating_add(Self::PADDING))?;
        Ok(Self { storage, start: 0, end: len })
    }

    /// Replaces the contents by what `fill` pushes, of any length.
    pub fn replace(&mut self, fill: impl FnOnce(&mut Vec<T>)) {
        self.storage.clear();
        fill(&mut self.storage);
        self.start = 0;
        self.end = self.storage.len();
    }

    /// Moves the values to the cache line offset of `other`. It requires the padding that [`Self::zeros`] allocates.
    pub fn align_with(&mut self, other: &[T]) {
        let byte_offset = other.as_ptr().addr().wrapping_sub(self.storage.as_ptr().addr());
        let start = byte_offset % CACHE_LINE_BYTES / size_of::<T>();
        if start != self.start {
            self.storage.copy_within(self.start..self.end, start);
            self.end = start + self.len();
            self.start = start;
        }
    }
}

impl<T> Deref for AlignableBuffer<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.storage[self.start..self.end]
    }
}

impl<T> DerefMut for AlignableBuffer<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.storage[self.start..self.end]
    }
}
