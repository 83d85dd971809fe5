//! faer's sparse Cholesky factorisation. It runs on one thread, since its bits depend on their number.

use super::linear_solver::LinearSolver;
use super::norms::infinity_norm;
use super::sparse::CsrMatrix;
use crate::base::filled;
use crate::base::prelude::*;
use alloc::sync::Arc;
use faer::dyn_stack::{MemBuffer, MemStack};
use faer::sparse::linalg::cholesky::{LltRef, SymbolicCholesky, factorize_symbolic_cholesky};
use faer::sparse::{SparseColMatRef, SymbolicSparseColMatRef};
use faer::{Conj, MatMut, Par, Side};

#[derive(Clone, Default)]
pub(crate) struct SparseCholesky {
    analysis: Option<Arc<Analysis>>,
    values: Vec<f64>,
}

/// The ordering and the factor's pattern, which serve for as long as the matrix keeps its pattern.
struct Analysis {
    offsets: Vec<usize>,
    indices: Vec<usize>,
    symbolic: SymbolicCholesky<usize>,
}

/// The rows of a lower triangle are the columns of the upper one.
fn view_pattern<'a>(
    offsets: &'a [usize],
    indices: &'a [usize],
) -> SymbolicSparseColMatRef<'a, usize> {
    let n = offsets.len() - 1;
    SymbolicSparseColMatRef::new_checked(n, n, offsets, None, indices)
}

impl SparseCholesky {
    pub const IS_COMPLETE: bool = true;

    /// Takes a lower triangle as [`CsrMatrix::compute_gram`] gives it. Returns whether the factor fitted in
    /// memory, and every pivot was positive.
    pub fn factorise(&mut self, matrix: &CsrMatrix) -> bool {
        self.try_factorise(matrix).is_some()
    }

    fn try_factorise(&mut self, matrix: &CsrMatrix) -> Option<()> {
        let has_same_pattern =
            |old: &Arc<Analysis>| old.offsets[1..] == matrix.ends && old.indices == matrix.indices;
        if !self.analysis.as_ref().is_some_and(has_same_pattern) {
            let offsets = [&[0], &matrix.ends[..]].concat();
            let indices = matrix.indices.clone();
            let pattern = view_pattern(&offsets, &indices);
            let (ordering, settings) = Default::default();
            let symbolic =
                factorize_symbolic_cholesky(pattern, Side::Upper, ordering, settings).ok()?;
            self.values = filled(0.0, symbolic.len_val()).ok()?;
            self.analysis = Some(Arc::new(Analysis { offsets, indices, symbolic }));
        }
        let Analysis { offsets, indices, symbolic } = &**self.analysis.as_ref()?;
        let scratch = symbolic.factorize_numeric_llt_scratch::<f64>(Par::Seq, Default::default());
        let memory = &mut MemBuffer::try_new(scratch).ok()?;
        let factor = symbolic.factorize_numeric_llt(
            &mut self.values,
            SparseColMatRef::new(view_pattern(offsets, indices), &matrix.values),
            Side::Upper,
            Default::default(),
            Par::Seq,
            MemStack::new(memory),
            Default::default(),
        );
        factor.ok().map(drop)
    }
}

impl LinearSolver for SparseCholesky {
    fn solve(&self, b: &mut [f64]) -> bool {
        let Some(Analysis { symbolic, .. }) = self.analysis.as_deref() else { return false };
        let memory = &mut MemBuffer::new(symbolic.solve_in_place_scratch::<f64>(1, Par::Seq));
        let column = MatMut::from_column_major_slice_mut(b, symbolic.nrows(), 1);
        let factor = LltRef::new(symbolic, &self.values);
        factor.solve_in_place_with_conj(Conj::No, column, Par::Seq, MemStack::new(memory));
        infinity_norm(b).is_finite()
    }
}
