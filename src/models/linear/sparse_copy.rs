//! The standardised copy that a fit makes of sparse features.

use super::standardization::Standardization;
use crate::base::prelude::*;
use crate::linalg::{CsrMatrix, CsrView};

/// A copy with sorted indices, repeated indices summed and no zeros. Rows that fail `is_included` are empty.
pub(super) fn create_canonical_copy<T: Scalar>(
    matrix: CsrView<'_, T>,
    is_included: impl Fn(usize) -> bool,
) -> CsrMatrix<T> {
    let mut copy = CsrMatrix::with_capacity(matrix.row_count(), matrix.entry_count());
    let mut entries = Vec::new();
    for row in 0..matrix.row_count() {
        let (indices, values) =
            if is_included(row) { matrix.row_slices(row) } else { Default::default() };
        if indices.is_sorted_by(|a, b| a < b) && !values.contains(&T::zero()) {
            copy.indices.extend_from_slice(indices);
            copy.values.extend_from_slice(values);
        } else {
            entries.clear();
            entries.extend(matrix.row(row));
            push_summed_entries(&mut entries, &mut copy);
        }
        copy.end_row();
    }
    copy
}

/// Appends the nonzero sum of the `entries` of each index, in index order.
fn push_summed_entries<T: Scalar>(entries: &mut [(usize, T)], matrix: &mut CsrMatrix<T>) {
    entries.sort_by_key(|&(index, _)| index);
    for repeats in entries.chunk_by(|a, b| a.0 == b.0) {
        let sum: T = repeats.iter().map(|&(_, value)| value).sum();
        if !sum.is_zero() {
            matrix.push(repeats[0].0, sum);
        }
    }
}

/// Converts a canonical `matrix` to standard units. Its centred columns become dense.
pub(super) fn standardize_canonical_copy<T: Scalar>(
    matrix: &mut CsrMatrix<T>,
    standardization: &Standardization<T>,
) {
    let Standardization { centres, scales, .. } = standardization;
    let centred_columns = Vec::from_iter((0..centres.len()).filter(|&j| !centres[j].is_zero()));
    if !centred_columns.is_empty() {
        *matrix = insert_explicit_zeros(matrix.view(), &centred_columns);
    }
    for (&j, value) in matrix.indices.iter().zip(&mut matrix.values) {
        *value = (*value - centres[j]) * scales[j];
    }
}

/// A copy of a canonical `matrix` in which every row has an entry in each of the sorted `columns`.
fn insert_explicit_zeros<T: Scalar>(matrix: CsrView<'_, T>, columns: &[usize]) -> CsrMatrix<T> {
    let mut copy = CsrMatrix::default();
    for row in 0..matrix.row_count() {
        let mut entries = matrix.row(row).peekable();
        for &column in columns {
            while let Some((j, value)) = entries.next_if(|&(j, _)| j < column) {
                copy.push(j, value);
            }
            let stored = entries.next_if(|&(j, _)| j == column);
            copy.push(column, stored.map_or(T::zero(), |(_, value)| value));
        }
        entries.for_each(|(j, value)| copy.push(j, value));
        copy.end_row();
    }
    copy
}

#[test]
fn canonical_copy_is_sorted_summed_and_filled_in_centred_columns() {
    let indices = [2, 0, 2, 1, 1, 0];
    let values = [1.0, 5.0, 2.0, 4.0, -4.0, 7.0];
    let matrix = CsrView { start: 0, ends: &[5, 6], indices: &indices, values: &values };
    let mut copy = create_canonical_copy(matrix, |row| row == 0);
    assert!(copy.row(0).eq([(0, 5.0), (2, 3.0)]));
    assert_eq!(copy.row(1).count(), 0);

    let mut standardization = Standardization::identity(3, 1).unwrap();
    standardization.set_column(1, 1.0, 2.0);
    standardize_canonical_copy(&mut copy, &standardization);
    assert!(copy.row(0).eq([(0, 5.0), (1, -2.0), (2, 3.0)]));
    assert!(copy.row(1).eq([(1, -2.0)]));
}
