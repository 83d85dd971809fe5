//! The feature matrix that a model borrows.

use crate::base::prelude::*;
use crate::base::require;
use crate::linalg::{CsrMatrix, CsrView, infinity_norm};
use alloc::sync::Arc;
use core::fmt;

/// A borrowed sparse matrix, by compressed rows (CSR).
///
/// ```
/// use thalweg::{Optimizer, models::{LinearRegression, Sparse}};
///
/// // The rows (2, 0), (0, 1) and (1, 1).
/// let matrix = Sparse::new(2, &[0, 1, 2, 4], &[0, 1, 0, 1], &[2.0_f64, 1.0, 1.0, 1.0])?;
/// let fit = LinearRegression::sparse(matrix, &[2.0, 3.0, 4.0])?.without_intercept().fit(Optimizer::auto())?;
/// assert!((fit.weights[1] - 3.0).abs() < 1e-9 && (fit.predict(matrix)?[2] - 4.0).abs() < 1e-9);
/// # Ok::<(), thalweg::Error>(())
/// ```
#[derive(Clone, Copy)]
pub struct Sparse<'a, T = f64> {
    pub(super) column_count: usize,
    view: CsrView<'a, T>,
}

impl<'a, T: Scalar> Sparse<'a, T> {
    /// Row i has the entries at `offsets[i]..offsets[i + 1]` of `indices` and `values`. Its indices can come
    /// in any order, and repeats add up.
    ///
    /// # Errors
    ///
    /// If the offsets decrease or exceed the entry count, the lengths differ, an index is not below `columns`, or a
    /// value is not finite.
    pub fn new(
        columns: usize,
        offsets: &'a [usize],
        indices: &'a [usize],
        values: &'a [T],
    ) -> Result<Self, Error> {
        require!(
            indices.len() == values.len(),
            "there are {} indices but {} values; give one of each per entry",
            indices.len(),
            values.len()
        );
        require!(
            !offsets.is_empty(),
            "the offsets are empty; give one for each row, and then the end of the last"
        );
        let view = CsrView { start: offsets[0], ends: &offsets[1..], indices, values };
        for (row, &[start, end]) in offsets.array_windows().enumerate() {
            require!(
                start <= end,
                "the offsets fall from {start} to {end} at row {row}; they must never fall"
            );
            require!(
                end <= values.len(),
                "the offset that ends row {row} is {end}, but there are only {} entries",
                values.len()
            );
            for (j, value) in view.row(row) {
                require!(
                    j < columns,
                    "row {row} has the index {j}, but there are only {columns} columns; count from 0"
                );
                require!(
                    value.is_finite(),
                    "the feature in row {row}, column {j} is {value}; fill it in or drop the row (counting from 0)"
                );
            }
        }
        Ok(Self { column_count: columns, view })
    }
}

impl<T> fmt::Debug for Sparse<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sparse")
            .field("rows", &self.view.ends.len())
            .field("columns", &self.column_count)
            .finish_non_exhaustive()
    }
}

/// Rows of features: a reference to a slice, array or `Vec` that holds one row after another, or a [`Sparse`].
#[derive(Clone)]
pub struct Rows<'a, T = f64>(pub(super) Features<'a, T>);

impl<'a, T: Scalar, A: AsRef<[T]> + ?Sized> From<&'a A> for Rows<'a, T> {
    fn from(features: &'a A) -> Self {
        Self(Features::Dense(features.as_ref()))
    }
}

impl<'a, T: Scalar> From<Sparse<'a, T>> for Rows<'a, T> {
    fn from(matrix: Sparse<'a, T>) -> Self {
        Self(Features::Sparse(matrix))
    }
}

impl<'a, T: Scalar> From<&Sparse<'a, T>> for Rows<'a, T> {
    fn from(matrix: &Sparse<'a, T>) -> Self {
        Self(Features::Sparse(*matrix))
    }
}

#[derive(Clone)]
pub(crate) enum Features<'a, T> {
    /// Row-major.
    Dense(&'a [T]),
    Sparse(Sparse<'a, T>),
    /// A copy of sparse rows whose indices strictly increase within each row.
    Canonical(Arc<CsrMatrix<T>>),
}

impl<T: Scalar> Features<'_, T> {
    #[inline(always)]
    pub fn is_dense(&self) -> bool {
        matches!(self, Self::Dense(_))
    }

    #[inline(always)]
    pub fn as_sparse(&self) -> Option<CsrView<'_, T>> {
        match self {
            Self::Dense(_) => None,
            Self::Sparse(matrix) => Some(matrix.view),
            Self::Canonical(matrix) => Some(matrix.view()),
        }
    }

    /// Empty unless the rows are dense.
    #[inline(always)]
    pub fn as_dense(&self) -> &[T] {
        if let Self::Dense(features) = self { features } else { &[] }
    }

    /// The number of rows. Fails unless they have `column_count` columns and are finite.
    pub fn count_rows(&self, column_count: usize) -> Result<usize, Error> {
        require!(column_count > 0, "a model needs at least one column of features");
        if let Self::Sparse(matrix) = self {
            require!(
                matrix.column_count == column_count,
                "the features have {} columns, but the model has {column_count}",
                matrix.column_count
            );
        }
        if let Some(matrix) = self.as_sparse() {
            return Ok(matrix.row_count());
        }
        let features = self.as_dense();
        require!(
            features.len().is_multiple_of(column_count),
            "the features have length {}, which is not a whole number of rows of {column_count} columns",
            features.len()
        );
        check_finite(features, |i| {
            format!("the feature in row {}, column {}", i / column_count, i % column_count)
        })?;
        Ok(features.len() / column_count)
    }

    /// Fails unless there are `target_count` finite rows of `column_count` columns.
    pub fn check_shape(&self, column_count: usize, target_count: usize) -> Result<(), Error> {
        require!(target_count > 0, "a model needs at least one row, but there are no targets");
        if self.is_dense() && column_count > 0 {
            let len = self.as_dense().len();
            require!(
                target_count.checked_mul(column_count) == Some(len),
                "the features have length {len}, which is not {target_count} rows (one per target) of {column_count} columns"
            );
        }
        let row_count = self.count_rows(column_count)?;
        require!(
            row_count == target_count,
            "the features have {row_count} rows, but there are {target_count} targets"
        );
        Ok(())
    }
}

/// Fails at the first of `values` that is not finite. `describe` names it from its index.
pub(super) fn check_finite<T: Scalar>(
    values: &[T],
    describe: impl Fn(usize) -> String,
) -> Result<(), Error> {
    // The norm is vectorised, and is NaN unless all values are finite.
    if !infinity_norm(values).is_nan() {
        return Ok(());
    }
    for (i, value) in values.iter().enumerate() {
        require!(
            value.is_finite(),
            "{} is {value}; fill it in or drop the row (counting from 0)",
            describe(i)
        );
    }
    Ok(())
}
