//! A regression's Hessian ZᵀWZ + diag(ridge) as products with the design matrix Z, for when forming it costs too much.

use super::dense_hessian::DenseHessian;
use super::hessian::MAX_MATRIX_SIZE;
use super::link::Link;
use super::loss::Loss;
use super::regression::Regression;
use crate::base::BoxError;
use crate::base::prelude::*;
use crate::evaluator::RowBlocks;
use crate::linalg::{Cholesky, CsrView, LinearSolver, dot, vectorised};
use crate::problem::FiniteSum;
use crate::step::Hessian;
use core::cell::{OnceCell, RefCell};

/// The most Hessian-vector products that the block-diagonal preconditioner may cost.
const MAX_PRECONDITIONER_COST: f64 = 16.0;

/// The cost of an entry in a product by columns, relative to one in a pass, which is threaded and reads memory in order.
const COLUMN_ENTRY_COST: usize = 4;

/// How coordinate descent reads a column of Z.
#[derive(Clone, Copy)]
pub(super) enum ColumnAccess<'a, T> {
    /// The step has no bounds and no L1 penalty, so it reads no column.
    Unused,
    /// From dense rows.
    Strided,
    /// From the transpose of sparse rows.
    Transposed(CsrView<'a, T>),
}

/// The two entries in a variable's row of the Hessian that the preconditioners use.
#[derive(Clone, Copy)]
struct VariableEntries {
    diagonal: f64,
    /// The entry for the intercept of the same output.
    intercept: f64,
}

/// The product cache is W·Z·d.
pub(super) struct MatrixFreeHessian<'a, T, L> {
    model: &'a Regression<'a, T, L>,
    curvatures: &'a [f64],
    min_pivot_ratio: f64,
    columns: ColumnAccess<'a, T>,
    entries: Vec<VariableEntries>,
    /// The diagonal of W: the coupling of each prediction with itself.
    couplings: Vec<f64>,
    /// The factor of each class's diagonal block. Empty if they cost too much.
    class_factors: OnceCell<Vec<Cholesky>>,
    row_blocks: RefCell<RowBlocks<T>>,
}

impl<'a, T: Scalar, L: Loss> MatrixFreeHessian<'a, T, L> {
    pub fn new(
        model: &'a Regression<'a, T, L>,
        curvatures: &'a [f64],
        min_pivot_ratio: f64,
        columns: ColumnAccess<'a, T>,
    ) -> Self {
        let output_count = model.output_count();
        let compute_coupling = |index: usize| {
            let output = index % output_count;
            model.compute_coupling(curvatures, index / output_count, output, output)
        };
        let couplings = Vec::from_iter((0..curvatures.len()).map(compute_coupling));
        Self {
            model,
            curvatures,
            min_pivot_ratio,
            columns,
            entries: compute_variable_entries(model, &couplings),
            couplings,
            class_factors: OnceCell::new(),
            row_blocks: RefCell::default(),
        }
    }

    /// Visits the row and the value of each entry in one `column` of Z.
    #[inline(always)]
    fn for_each_column_entry(&self, column: usize, mut visit: impl FnMut(usize, f64)) {
        let model = self.model;
        if column == model.column_count {
            return (0..model.row_count).for_each(|row| visit(row, 1.0));
        }
        if let ColumnAccess::Transposed(transpose) = self.columns {
            return transpose.row(column).for_each(|(row, value)| visit(row, value.as_f64()));
        }
        let centre = model.standardization.centres[column];
        let scale = model.standardization.scales[column];
        let features = model.features.as_dense()[column..].iter().step_by(model.column_count);
        for (row, &feature) in features.enumerate() {
            if model.get_row_weight(row) > 0.0 {
                visit(row, ((feature - centre) * scale).as_f64());
            }
        }
    }

    /// Whether a product in the `free` variables costs less by columns than by a pass over the rows.
    fn is_product_cheaper_by_columns(&self, free: &[usize]) -> bool {
        let model = self.model;
        let count_entries = |&variable: &usize| match self.columns {
            ColumnAccess::Transposed(transpose) if variable < model.weight_count() => {
                transpose.row_range(variable / model.output_count()).len()
            }
            _ => model.row_count,
        };
        let pass_cost = model.entry_count() * model.output_count();
        !matches!(self.columns, ColumnAccess::Unused)
            && COLUMN_ENTRY_COST * free.iter().map(count_entries).sum::<usize>() < pass_cost
    }

    /// A vector of all variables, with `values` in the `free` ones and zeros elsewhere.
    fn scatter<U: Scalar>(&self, free: &[usize], values: &[f64]) -> Vec<U> {
        let mut vector = vec![U::zero(); self.entries.len()];
        free.iter().zip(values).for_each(|(&j, &value)| vector[j] = U::from_f64(value));
        vector
    }

    /// The Jacobi preconditioner for columns that are centred on their W-weighted means, as sparse columns cannot be
    /// stored. It eliminates the intercept, which is the last of the `free` variables, and approximates the Schur
    /// complement by its diagonal.
    fn precondition_centred(&self, free: &[usize], v: &mut [f64]) {
        let Some((intercept, weights)) = v.split_last_mut() else { return };
        let inverse_total_weight = self.diagonal(self.model.column_count).recip();
        let mut intercept_shift = 0.0;
        for (&j, entry) in free.iter().zip(weights) {
            let diagonal = self.diagonal(j);
            let column_mean = self.entries[j].intercept * inverse_total_weight;
            let centred_diagonal = diagonal - column_mean * self.entries[j].intercept;
            *entry = (*entry - column_mean * *intercept)
                / centred_diagonal.max(self.min_pivot_ratio * diagonal);
            intercept_shift += column_mean * *entry;
        }
        *intercept = *intercept * inverse_total_weight - intercept_shift;
    }

    /// The block-Jacobi preconditioner with one block for each class, or Jacobi's if the blocks cost too much.
    fn precondition_classes(&self, free: &[usize], v: &mut [f64]) {
        let output_count = self.model.output_count();
        let factors = self.class_factors.get_or_init(|| self.factorize_class_blocks());
        let mut vector = self.scatter::<f64>(free, v);
        // Shifting all classes alike changes no loss, so both sides are projected off that null space.
        self.model.centre_classes(&mut vector);
        if factors.is_empty() {
            vector.iter_mut().enumerate().for_each(|(j, entry)| *entry /= self.diagonal(j));
        }
        for (class, factor) in factors.iter().enumerate() {
            let mut block = Vec::from_iter(vector[class..].iter().step_by(output_count).copied());
            factor.solve(&mut block);
            let class_entries = vector[class..].iter_mut().step_by(output_count);
            class_entries.zip(block).for_each(|(entry, solved)| *entry = solved);
        }
        self.model.centre_classes(&mut vector);
        free.iter().zip(v).for_each(|(&j, entry)| *entry = vector[j]);
    }

    fn factorize_class_blocks(&self) -> Vec<Cholesky> {
        let model = self.model;
        let output_count = model.output_count();
        // The diagonal blocks are one in `output_count` of the Hessian's blocks.
        if model.estimate_hessian_cost(model.variable_count())
            > MAX_PRECONDITIONER_COST * output_count as f64
        {
            return Vec::new();
        }
        let width = model.design_width();
        let columns = Vec::from_iter(0..width);
        let couplings = &self.couplings;
        let factorize_block = |class: usize| {
            let write_weights = |rows: &[usize], weights: &mut [f64]| {
                for (weight, &row) in weights.iter_mut().zip(rows) {
                    *weight = couplings[row * output_count + class];
                }
            };
            let mut gram = model.compute_gram(&columns, 1, &write_weights);
            // The diagonal shift keeps a singular block from dropping a variable.
            let shift_factor = 1.0 + self.min_pivot_ratio.sqrt();
            for j in 0..width {
                gram[j * width + j] = shift_factor * self.diagonal(j * output_count + class);
            }
            Cholesky::new(&gram, width, 0.0)
        };
        (0..output_count).map(factorize_block).collect()
    }
}

/// Σᵢ wᵢ·zᵢⱼ² + ridge and Σᵢ wᵢ·zᵢⱼ for each variable, where w holds the `couplings` of its output.
fn compute_variable_entries<T: Scalar, L: Loss>(
    model: &Regression<'_, T, L>,
    couplings: &[f64],
) -> Vec<VariableEntries> {
    let output_count = model.output_count();
    let initialize = |j: usize| VariableEntries { diagonal: model.get_ridge(j), intercept: 0.0 };
    let mut entries = Vec::from_iter((0..model.variable_count()).map(initialize));
    for (row, _) in model.iter_weighted_rows() {
        let row_couplings = &couplings[row * output_count..][..output_count];
        let mut add_feature = |column: usize, z: f64| {
            let column_entries = &mut entries[column * output_count..][..output_count];
            for (sums, coupling) in column_entries.iter_mut().zip(row_couplings) {
                sums.diagonal += coupling * z * z;
                sums.intercept += coupling * z;
            }
        };
        model.for_each_feature(row, &mut add_feature);
        if model.has_intercept {
            add_feature(model.column_count, 1.0);
        }
    }
    entries
}

impl<T: Scalar, L: Loss> Hessian for MatrixFreeHessian<'_, T, L> {
    fn diagonal(&self, j: usize) -> f64 {
        self.entries[j].diagonal.max(f64::MIN_POSITIVE.sqrt())
    }

    fn create_product_cache(&self) -> Vec<f64> {
        vec![0.0; self.curvatures.len()]
    }

    fn update_product_cache(&self, cache: &mut [f64], j: usize, amount: f64) {
        let output_count = self.model.output_count();
        if output_count == 1 {
            let couplings = &self.couplings[..cache.len()];
            return self.for_each_column_entry(
                j,
                #[inline(always)]
                |row, z| cache[row] += amount * z * couplings[row],
            );
        }
        let class = j % output_count;
        self.for_each_column_entry(
            j / output_count,
            #[inline(always)]
            |row, z| {
                for (k, sum) in cache[row * output_count..][..output_count].iter_mut().enumerate() {
                    *sum +=
                        amount * z * self.model.compute_coupling(self.curvatures, row, k, class);
                }
            },
        );
    }

    fn get_product_entry(&self, cache: &[f64], j: usize, step_entry: f64) -> f64 {
        let output_count = self.model.output_count();
        let output = j % output_count;
        let mut sum = self.model.get_ridge(j) * step_entry;
        self.for_each_column_entry(
            j / output_count,
            #[inline(always)]
            |row, z| sum += z * cache[row * output_count + output],
        );
        sum
    }

    fn multiply(&self, free: &[usize], v: &[f64], product: &mut [f64]) {
        if self.is_product_cheaper_by_columns(free) {
            return self.multiply_by_columns(free, v, product);
        }
        let vector = self.scatter::<T>(free, v);
        let mut loss_product = vector.clone();
        let sum = HessianProduct { model: self.model, curvatures: self.curvatures };
        if self
            .row_blocks
            .borrow_mut()
            .compute_value_and_gradient(&sum, &vector, &mut loss_product)
            .is_err()
        {
            // The pass could not allocate its buffers. NaN makes the solve report failure.
            return product.fill(f64::NAN);
        }
        for (position, &j) in free.iter().enumerate() {
            product[position] = loss_product[j].as_f64() + self.model.get_ridge(j) * v[position];
        }
    }

    fn precondition(&self, free: &[usize], v: &mut [f64]) {
        let has_classes = self.model.output_count() > 1;
        if has_classes && matches!(self.columns, ColumnAccess::Unused) {
            self.precondition_classes(free, v);
        } else if !has_classes && free.last() == Some(&self.model.column_count) {
            self.precondition_centred(free, v);
        } else {
            free.iter().zip(v).for_each(|(&j, entry)| *entry /= self.diagonal(j));
        }
    }

    fn estimate_factorisation_cost(&self, variable_count: usize) -> Option<usize> {
        let cost = match self.columns {
            // A strided column is slow to read, and forming the matrix reads it only once.
            ColumnAccess::Strided => 0,
            _ => 1 + self.model.estimate_hessian_cost(variable_count) as usize,
        };
        (variable_count <= MAX_MATRIX_SIZE).then_some(cost)
    }

    fn solve(&self, free: &[usize], b: &mut [f64]) -> Vec<Vec<f64>> {
        let entries = self.model.compute_hessian(self.curvatures, free);
        DenseHessian::new(entries, free, self.min_pivot_ratio).solve(free, b)
    }
}

/// ZᵀWZ·v as the gradient at v of a [`FiniteSum`], which gives the pass threads and a fixed summation order.
struct HessianProduct<'a, T, L> {
    model: &'a Regression<'a, T, L>,
    curvatures: &'a [f64],
}

impl<T: Scalar, L: Loss> FiniteSum<T> for HessianProduct<'_, T, L> {
    fn rows(&self) -> usize {
        self.model.row_count
    }

    fn mean_value_and_gradient(
        &self,
        v: &[T],
        rows: &[usize],
        product: &mut [T],
    ) -> Result<T, BoxError> {
        let model = self.model;
        let output_count = model.output_count();
        let multiply_by_curvatures = |rows: &[usize], changes: &mut [f64]| {
            for (&row, changes) in rows.iter().zip(changes.chunks_exact_mut(output_count)) {
                let curvatures = &self.curvatures[row * output_count..][..output_count];
                // For classes, (diag(p) − ppᵀ)·η has the entries pₖ·(ηₖ − pᵀη).
                let expectation =
                    if L::LINK == Link::Softmax { dot(curvatures, changes) } else { 0.0 };
                for (change, curvature) in changes.iter_mut().zip(curvatures) {
                    *change = curvature * (*change - expectation);
                }
                model.apply_row_weight(row, 0.0, changes);
            }
            0.0
        };
        vectorised(
            model.column_count,
            #[inline(always)]
            || model.run_pass(v, rows, product, multiply_by_curvatures),
        );
        Ok(T::zero())
    }

    fn entries_per_row(&self) -> Option<usize> {
        self.model.entries_per_row()
    }
}
