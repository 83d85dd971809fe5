//! The vector types that basin is tried on. Its speed depends on their arithmetic.

use basin::{NegInPlace, NormInfinity, ScaleInPlace, ScaledAdd, VectorLen};
use faer::Col;
use nalgebra::DVector;

pub trait Vector:
    Clone + VectorLen + ScaledAdd<f64> + NegInPlace + ScaleInPlace<f64> + NormInfinity<f64>
{
    fn copy_of(entries: &[f64]) -> Self;
    fn entries(&self) -> &[f64];
    fn entries_mut(&mut self) -> &mut [f64];
}

impl Vector for Vec<f64> {
    fn copy_of(entries: &[f64]) -> Self {
        entries.to_vec()
    }

    fn entries(&self) -> &[f64] {
        self
    }

    fn entries_mut(&mut self) -> &mut [f64] {
        self
    }
}

impl<const N: usize> Vector for [f64; N] {
    fn copy_of(entries: &[f64]) -> Self {
        entries.try_into().expect("the array has the problem's size")
    }

    fn entries(&self) -> &[f64] {
        self
    }

    fn entries_mut(&mut self) -> &mut [f64] {
        self
    }
}

impl Vector for DVector<f64> {
    fn copy_of(entries: &[f64]) -> Self {
        Self::from_column_slice(entries)
    }

    fn entries(&self) -> &[f64] {
        self.as_slice()
    }

    fn entries_mut(&mut self) -> &mut [f64] {
        self.as_mut_slice()
    }
}

impl Vector for Col<f64> {
    fn copy_of(entries: &[f64]) -> Self {
        Self::from_fn(entries.len(), |i| entries[i])
    }

    fn entries(&self) -> &[f64] {
        self.try_as_col_major().expect("an owned column is contiguous").as_slice()
    }

    fn entries_mut(&mut self) -> &mut [f64] {
        self.try_as_col_major_mut().expect("an owned column is contiguous").as_slice_mut()
    }
}
