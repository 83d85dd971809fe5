//! Sparse matrices in compressed sparse row (CSR) form.

use super::prefetch;
use crate::base::prelude::*;
use crate::base::{NamedArrays, Stored, field_name};
use core::ops::Range;

/// An owned CSR matrix, which is built one row at a time. Its owner knows the column count.
#[derive(Clone, Default)]
pub(crate) struct CsrMatrix<T = f64> {
    /// Where each row ends in `indices` and `values`. The first row starts at 0.
    pub ends: Vec<usize>,
    pub indices: Vec<usize>,
    pub values: Vec<T>,
}

/// A borrowed CSR matrix.
#[derive(Clone, Copy)]
pub(crate) struct CsrView<'a, T> {
    /// Where the first row starts in `indices` and `values`.
    pub start: usize,
    pub ends: &'a [usize],
    pub indices: &'a [usize],
    pub values: &'a [T],
}

impl<'a, T: Scalar> CsrView<'a, T> {
    #[inline(always)]
    pub fn row_count(self) -> usize {
        self.ends.len()
    }

    pub fn entry_count(self) -> usize {
        self.ends.last().map_or(0, |end| end - self.start)
    }

    /// The positions of row `i` in `indices` and `values`.
    #[inline(always)]
    pub fn row_range(self, i: usize) -> Range<usize> {
        let start = if i == 0 { self.start } else { self.ends[i - 1] };
        start..self.ends[i]
    }

    /// The column indices and the values of row `i`.
    #[inline(always)]
    pub fn row_slices(self, i: usize) -> (&'a [usize], &'a [T]) {
        let range = self.row_range(i);
        (&self.indices[range.clone()], &self.values[range])
    }

    /// The column index and the value of each entry in row `i`.
    #[inline(always)]
    pub fn row(self, i: usize) -> impl Iterator<Item = (usize, T)> + Clone + use<'a, T> {
        let (indices, values) = self.row_slices(i);
        indices.iter().copied().zip(values.iter().copied())
    }

    /// Prefetches what [`row_range`](Self::row_range) reads.
    #[inline(always)]
    pub fn prefetch_row_range(self, i: usize) {
        prefetch(&self.ends[i.saturating_sub(1)..=i]);
    }

    /// The transpose of the rows that satisfy `is_included`, by counting sort. Its rows are sorted.
    pub fn transpose(
        self,
        column_count: usize,
        is_included: impl Fn(usize) -> bool,
    ) -> CsrMatrix<T> {
        let included_rows = || (0..self.row_count()).filter(|&i| is_included(i));
        let mut cursors = vec![0; column_count];
        for (j, _) in included_rows().flat_map(|i| self.row(i)) {
            cursors[j] += 1;
        }
        // An exclusive prefix sum turns each column's entry count into its start.
        let mut entry_count = 0;
        for cursor in &mut cursors {
            entry_count += core::mem::replace(cursor, entry_count);
        }
        let mut indices = vec![0; entry_count];
        let mut values = vec![T::zero(); entry_count];
        for i in included_rows() {
            for (j, value) in self.row(i) {
                indices[cursors[j]] = i;
                values[cursors[j]] = value;
                cursors[j] += 1;
            }
        }
        CsrMatrix { ends: cursors, indices, values }
    }
}

impl<T: Scalar> CsrMatrix<T> {
    pub fn with_capacity(row_count: usize, entry_count: usize) -> Self {
        Self {
            ends: Vec::with_capacity(row_count),
            indices: Vec::with_capacity(entry_count),
            values: Vec::with_capacity(entry_count),
        }
    }

    #[inline(always)]
    pub fn view(&self) -> CsrView<'_, T> {
        CsrView { start: 0, ends: &self.ends, indices: &self.indices, values: &self.values }
    }

    pub fn row_count(&self) -> usize {
        self.view().row_count()
    }

    #[inline]
    pub fn row_range(&self, i: usize) -> Range<usize> {
        self.view().row_range(i)
    }

    #[inline]
    pub fn row(&self, i: usize) -> impl Iterator<Item = (usize, T)> + Clone {
        self.view().row(i)
    }

    pub fn clear(&mut self) {
        self.ends.clear();
        self.indices.clear();
        self.values.clear();
    }

    /// Appends an entry to the row that [`end_row`](Self::end_row) will complete.
    #[inline]
    pub fn push(&mut self, index: usize, value: T) {
        self.indices.push(index);
        self.values.push(value);
    }

    #[inline]
    pub fn end_row(&mut self) {
        self.ends.push(self.values.len());
    }

    /// Appends a row that holds the nonzero entries of `dense_row`.
    pub fn push_row(&mut self, dense_row: impl Iterator<Item = T>) {
        for (j, value) in dense_row.enumerate().filter(|(_, value)| !value.is_zero()) {
            self.push(j, value);
        }
        self.end_row();
    }

    /// Whether the rows tile `indices` and `values`, and every index is below `column_count`.
    pub fn is_valid(&self, column_count: usize) -> bool {
        let entry_count = self.view().entry_count();
        self.ends.is_sorted()
            && self.indices.len() == entry_count
            && self.values.len() == entry_count
            && self.indices.iter().all(|&j| j < column_count)
    }
}

impl CsrMatrix {
    /// The dot product of row `i` with `x`.
    #[inline]
    pub fn row_dot(&self, i: usize, x: &[f64]) -> f64 {
        self.row(i).map(|(j, value)| value * x[j]).sum()
    }

    /// Adds `factor` times row `i` to `sum`.
    #[inline]
    pub fn add_row(&self, i: usize, factor: f64, sum: &mut [f64]) {
        self.row(i).for_each(|(j, value)| sum[j] += factor * value);
    }

    /// The lower triangle of AᵀA over the rows that satisfy `is_included` (Gustavson, 1978). Its rows are sorted, and
    /// each ends with its diagonal entry.
    pub fn compute_gram(&self, column_count: usize, is_included: impl Fn(usize) -> bool) -> Self {
        let transpose = self.view().transpose(column_count, is_included);
        let mut gram = Self::default();
        let mut accumulator = vec![0.0; column_count];
        // For each column, the last row of `gram` whose pattern includes it.
        let mut last_row = vec![usize::MAX; column_count];
        for j in 0..column_count {
            let row_start = gram.indices.len();
            gram.indices.push(j);
            last_row[j] = j;
            for (i, factor) in transpose.row(j) {
                for (k, value) in self.row(i).filter(|&(k, _)| k <= j) {
                    if last_row[k] != j {
                        last_row[k] = j;
                        gram.indices.push(k);
                    }
                    accumulator[k] += factor * value;
                }
            }
            let pattern = &mut gram.indices[row_start..];
            pattern.sort_unstable();
            gram.values.extend(pattern.iter().map(|&k| core::mem::take(&mut accumulator[k])));
            gram.end_row();
        }
        gram
    }
}

impl Stored for CsrMatrix {
    fn save<'a>(&'a self, name: &str, to: &mut NamedArrays<'a>) {
        for (field, numbers) in [("ends", &self.ends), ("indices", &self.indices)] {
            to.push(&field_name(name, field), Vec::from_iter(numbers.iter().map(|&k| k as u64)));
        }
        self.values.save(&field_name(name, "values"), to);
    }

    fn load(&mut self, name: &str, from: &NamedArrays<'_>) -> Option<()> {
        for (field, numbers) in [("ends", &mut self.ends), ("indices", &mut self.indices)] {
            let saved = from.values::<u64>(&field_name(name, field))?;
            *numbers = saved.iter().map(|&k| k.try_into().ok()).collect::<Option<_>>()?;
        }
        self.values = from.values(&field_name(name, "values"))?.to_vec();
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DENSE: [[f64; 3]; 4] = [[1.0, 0.0, 2.0], [0.0; 3], [3.0, 4.0, 0.0], [0.0, 5.0, 6.0]];

    fn create_matrix() -> CsrMatrix {
        let mut matrix = CsrMatrix::default();
        DENSE.iter().for_each(|row| matrix.push_row(row.iter().copied()));
        matrix
    }

    #[test]
    fn transpose_omits_excluded_rows() {
        let transpose = create_matrix().view().transpose(3, |i| i != 2);
        assert!(transpose.is_valid(4));
        assert_eq!(transpose.ends, [1, 2, 4]);
        assert_eq!(transpose.indices, [0, 3, 0, 3]);
        assert_eq!(transpose.values, [1.0, 5.0, 2.0, 6.0]);
    }

    #[test]
    fn compute_gram_matches_dense_product() {
        let gram = create_matrix().compute_gram(3, |_| true);
        for j in 0..3 {
            let expected = (0..=j).map(|k| (k, DENSE.iter().map(|row| row[j] * row[k]).sum()));
            assert!(gram.row(j).eq(expected));
        }
    }

    #[test]
    fn view_starts_first_row_at_start() {
        let view = CsrView { start: 1, ends: &[3], indices: &[9, 0, 1], values: &[9.0, 1.0, 2.0] };
        assert_eq!(view.entry_count(), 2);
        assert!(view.row(0).eq([(0, 1.0), (1, 2.0)]));
    }
}
