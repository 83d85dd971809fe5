//! The state that a standardised regression keeps between its Newton steps.

use super::dense_hessian::DenseHessian;
use super::hessian::MAX_MATRIX_SIZE;
use super::link::Link;
use super::loss::Loss;
use super::rank::RankTolerance;
use super::regression::Regression;
use super::triangular_hessian::TriangularHessian;
use crate::base::BoxError;
use crate::base::prelude::*;
use crate::evaluator::RowBlocks;
use crate::linalg::CsrMatrix;
use crate::problem::{DataRounding, Region};
use core::cell::OnceCell;

/// About the Hessian-vector products that conjugate gradients take in one Newton step.
const PRODUCTS_PER_STEP: f64 = 16.0;

/// The factor by which a matrix may cost more if it is constant, or if the alternative is to read strided columns.
const MATRIX_REUSE_FACTOR: f64 = 8.0;

/// The variables that may always join a working set in one step.
pub(super) const MIN_WORKING_SET_GROWTH: usize = 64;

/// The Hessian in all variables.
#[derive(Default)]
pub(super) struct FullHessian {
    pub matrix: DenseHessian,
    /// The point at which `matrix` was formed. Empty if it was sampled.
    pub point: Vec<f64>,
    pub is_sampled: bool,
    pub is_rank_decided: bool,
    /// Replaces `matrix` if the rank decision found that too ill-conditioned.
    pub triangular: Option<TriangularHessian>,
}

/// The objective and its gradient at `x`.
#[derive(Default)]
pub(super) struct Evaluation<T> {
    pub x: Vec<T>,
    pub value: T,
    pub gradient: Vec<T>,
}

pub(super) struct Subproblem<'a, T, L> {
    pub model: &'a Regression<'a, T, L>,
    pub tolerance: RankTolerance,
    pub data_rounding: DataRounding,
    /// Empty unless [`forms_full_hessian`](Self::forms_full_hessian).
    pub full_hessian: FullHessian,
    /// The Hessian in the last working set, if that was formed instead.
    pub working_hessian: DenseHessian,
    /// The transpose of sparse features, once coordinate descent has needed it.
    pub transpose: OnceCell<CsrMatrix<T>>,
    /// Whether the last step showed that rows are saturating or that columns are nearly dependent.
    pub is_ill_conditioned: bool,
    /// On an L1 path, factors and gradients carry over between steps and fits. Any other run may be resumed from a
    /// checkpoint, so its steps must not depend on earlier ones.
    pub is_on_path: bool,
    /// Whether the run's evaluations go through `cached_evaluation`, as those of Newton's method on a path do.
    pub caches_evaluations: bool,
    pub cached_evaluation: Evaluation<T>,
    row_blocks: RowBlocks<T>,
}

impl<'a, T: Scalar, L: Loss> Subproblem<'a, T, L> {
    /// `raw_model` is `model` before it was standardised.
    pub fn new(model: &'a Regression<'a, T, L>, raw_model: &Regression<'a, T, L>) -> Self {
        let tolerance = model.estimate_rank_tolerance(raw_model);
        Self {
            model,
            data_rounding: model.estimate_data_rounding(&tolerance),
            tolerance,
            full_hessian: FullHessian::default(),
            working_hessian: DenseHessian::default(),
            transpose: OnceCell::new(),
            is_ill_conditioned: false,
            is_on_path: false,
            caches_evaluations: false,
            cached_evaluation: Evaluation::default(),
            row_blocks: RowBlocks::default(),
        }
    }

    /// The objective and its gradient, by a pass over all rows.
    pub fn evaluate(&mut self, x: &[T], gradient: &mut [T]) -> Result<T, BoxError> {
        self.row_blocks.compute_value_and_gradient(self.model, x, gradient)
    }

    /// The variables that affect the objective: all but the unpenalised weights of constant columns.
    pub fn list_movable_variables(&self, region: &Region) -> Vec<usize> {
        let model = self.model;
        let is_penalized = model.l2 > 0.0 || !region.l1.is_empty();
        (0..model.variable_count())
            .filter(|&j| is_penalized || !model.standardization.is_constant(j))
            .collect()
    }

    /// The movable variables that equal bounds do not fix.
    pub fn list_unfixed_variables(&self, region: &Region) -> Vec<usize> {
        let mut variables = self.list_movable_variables(region);
        variables.retain(|&j| region.bounds(j).0 < region.bounds(j).1);
        variables
    }

    /// Whether the Hessian in all variables costs less as a matrix than as products.
    pub fn forms_full_hessian(&self, region: &Region) -> bool {
        let model = self.model;
        let reads_strided_columns = !region.is_unrestricted() && model.features.is_dense();
        let max_cost = match L::LINK == Link::Identity || reads_strided_columns {
            true => MATRIX_REUSE_FACTOR * PRODUCTS_PER_STEP,
            false => PRODUCTS_PER_STEP,
        };
        let size = model.variable_count();
        size <= MAX_MATRIX_SIZE && model.estimate_hessian_cost(size) <= max_cost
    }

    /// Whether a factor is updated from step to step. That needs the constant Hessian of least squares.
    pub fn reuses_factor(&self) -> bool {
        self.is_on_path && L::LINK == Link::Identity
    }

    /// Fails unless a Newton step within `region` fits in memory.
    pub fn check_memory(&self, region: &Region, remedy: &str) -> Result<(), Error> {
        let model = self.model;
        // A working set grows with the rows, and conjugate gradients fall back on a matrix only if it is small.
        let matrix_size = match model.variable_count() {
            size if size <= MAX_MATRIX_SIZE => size,
            _ if region.is_unrestricted() => 0,
            size => size.min(2 * model.row_count.max(MIN_WORKING_SET_GROWTH)),
        };
        model.check_hessian_memory(matrix_size, remedy)
    }
}
