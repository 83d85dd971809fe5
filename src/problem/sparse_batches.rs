//! Batches that depend on few variables, evaluated in time that is independent of the others.

use super::lazy::LazyPoint;
use crate::base::BoxError;
use crate::base::prelude::*;

/// A series of evaluations at a point that changes in few entries.
pub trait SparseBatches<T> {
    /// Whether it detects changes in variables outside the last gradient's support, as penalties cause.
    fn supports_penalties(&self) -> bool {
        true
    }

    /// Returns the mean over `rows`, without the L2 penalty of `FiniteSum::ridge`, and whether its gradient is
    /// finite. `upcoming_rows` is a prefetch hint.
    fn evaluate(
        &mut self,
        x: &LazyPoint,
        rows: &[usize],
        upcoming_rows: &[usize],
    ) -> Result<(T, bool), BoxError>;

    /// Visits the terms whose sum is the last gradient.
    fn visit_terms(&self, visit: &mut dyn FnMut(GradientTerm<'_, T>));
}

/// The outer product of a sparse vector and a few `factors`. Index j and factor k address variable
/// j·`factors.len()` + k.
pub struct GradientTerm<'a, T> {
    pub(crate) indices: &'a [usize],
    pub(crate) values: &'a [T],
    pub(crate) factors: &'a [f64],
}

impl<T: Scalar> GradientTerm<'_, T> {
    /// Visits each variable's index with its derivative times `scale`.
    #[inline(always)]
    pub(crate) fn for_each(&self, scale: f64, mut visit: impl FnMut(usize, f64)) {
        for (k, factor) in self.factors.iter().map(|factor| scale * factor).enumerate() {
            for (j, value) in self.indices.iter().zip(self.values) {
                visit(j * self.factors.len() + k, factor * value.as_f64());
            }
        }
    }

    /// Subtracts `rate` times the term from `x`.
    #[inline(always)]
    pub(crate) fn subtract_from(&self, x: &mut LazyPoint, rate: f64) {
        self.for_each(rate, x.subtractor());
    }
}

/// A gradient that is accumulated in a dense vector, and then gathered from the variables in its support.
#[derive(Default)]
pub(crate) struct SparseGradient<T> {
    pub dense: Vec<T>,
    pub variables: Vec<usize>,
    values: Vec<T>,
}

impl<T: Scalar> SparseGradient<T> {
    /// Begins a gradient of `variable_count` entries.
    pub fn clear(&mut self, variable_count: usize) {
        self.dense.resize(variable_count, T::zero());
        self.variables.clear();
    }

    /// Moves the entries out of `dense`, and returns their squared Euclidean norm. A repeated variable gets zero.
    pub fn gather(&mut self) -> f64 {
        self.values.clear();
        self.values.extend(self.variables.iter().map(|&j| core::mem::take(&mut self.dense[j])));
        crate::linalg::dot(&self.values, &self.values)
    }

    pub fn as_term(&self) -> GradientTerm<'_, T> {
        GradientTerm { indices: &self.variables, values: &self.values, factors: &[1.0] }
    }
}
