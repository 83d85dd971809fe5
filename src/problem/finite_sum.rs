//! The trait for a mean over data rows.

use super::lazy::LazyPoint;
use super::sparse_batches::{GradientTerm, SparseBatches, SparseGradient};
use crate::base::BoxError;
use crate::base::prelude::*;

/// How many rows before its use a shuffled row is prefetched.
pub(crate) const PREFETCH_DISTANCE: usize = 4;

/// A mean over data rows, which can be taken in batches.
///
/// ```
/// use thalweg::{BoxError, FiniteSum, Optimizer, minimize};
///
/// /// The mean squared distance to some points.
/// struct Spread(Vec<f64>);
///
/// impl FiniteSum for Spread {
///     fn rows(&self) -> usize {
///         self.0.len()
///     }
///
///     fn mean_value_and_gradient(
///         &self,
///         x: &[f64],
///         rows: &[usize],
///         gradient: &mut [f64],
///     ) -> Result<f64, BoxError> {
///         let errors = rows.iter().map(|&row| x[0] - self.0[row]);
///         gradient[0] = 2.0 * errors.clone().sum::<f64>() / rows.len() as f64;
///         Ok(errors.map(|error| error * error).sum::<f64>() / rows.len() as f64)
///     }
/// }
///
/// let solution = minimize(Spread(vec![1.0, 2.0, 6.0]), [0.0], Optimizer::sgd(0.01))?;
/// assert!((solution.x[0] - 3.0).abs() < 0.1);
/// # Ok::<(), thalweg::Error>(())
/// ```
pub trait FiniteSum<T: Scalar = f64>: Sync {
    /// The number of rows.
    fn rows(&self) -> usize;

    /// Returns the mean value over `rows`, and writes the mean gradient. `gradient` arrives filled
    /// with zeros.
    ///
    /// A full pass, or a batch of over 4,096 rows, comes as blocks of 512 rows on several threads.
    /// Sparse rows come in longer ones.
    ///
    /// # Errors
    ///
    /// An error ends the run.
    fn mean_value_and_gradient(
        &self,
        x: &[T],
        rows: &[usize],
        gradient: &mut [T],
    ) -> Result<T, BoxError>;

    /// The mean value alone, which is all that [`Validation`](crate::Validation) needs. Write this if it is much
    /// quicker than a gradient. `scratch` holds a zero for each variable, unless
    /// [`has_quick_values`](Self::has_quick_values).
    ///
    /// # Errors
    ///
    /// An error ends the run.
    fn mean_value(&self, x: &[T], rows: &[usize], scratch: &mut [T]) -> Result<T, BoxError> {
        self.mean_value_and_gradient(x, rows, scratch)
    }

    /// Return `true` if you have written [`mean_value`](Self::mean_value), and it gives the same number as a gradient's
    /// call does. The pass after an epoch then takes no gradient while the loss is falling, and `scratch` is empty.
    fn has_quick_values(&self) -> bool {
        false
    }

    /// Pushes every variable that `rows` depend on, in any order and with any repeats, and returns `true`.
    /// The default returns `false`: they may depend on any.
    ///
    /// A step of `sgd` or `mini_batch` then costs only those variables. So
    /// [`mean_value_and_gradient`](Self::mean_value_and_gradient) must read and write no others.
    fn variables_of(&self, _rows: &[usize], _variables: &mut Vec<usize>) -> bool {
        false
    }

    /// The evaluator of sparse batches in `variable_count` variables, if rows depend on few of them.
    #[doc(hidden)]
    fn sparse_batches(&self, _variable_count: usize) -> Option<Box<dyn SparseBatches<T> + '_>> {
        self.variables_of(&[0], &mut Vec::new())
            .then(|| Box::new(DeclaredVariables::new(self)) as _)
    }

    /// The second derivative of an L2 penalty along each variable, if there is one.
    #[doc(hidden)]
    fn ridge(&self) -> Vec<f64> {
        Vec::new()
    }

    /// A hint that `row` is needed soon. Shuffled rows come sooner if it starts their fetch.
    fn prefetch(&self, _row: usize) {}

    /// An earlier hint, to touch only the first and last entry of each row. A TLB miss stalls even a prefetch,
    /// but the processor resolves many of them concurrently.
    #[doc(hidden)]
    fn locate(&self, _rows: &[usize]) {}

    /// The approximate number of variables that one row depends on, if that is small. Blocks of rows are then
    /// made long enough to amortise their dense gradients.
    #[doc(hidden)]
    fn entries_per_row(&self) -> Option<usize> {
        let mut variables = Vec::new();
        self.variables_of(&[0], &mut variables).then_some(variables.len().max(1))
    }
}

impl<T: Scalar, S: FiniteSum<T> + ?Sized> FiniteSum<T> for &S {
    fn rows(&self) -> usize {
        (**self).rows()
    }

    fn mean_value_and_gradient(
        &self,
        x: &[T],
        rows: &[usize],
        gradient: &mut [T],
    ) -> Result<T, BoxError> {
        (**self).mean_value_and_gradient(x, rows, gradient)
    }

    fn mean_value(&self, x: &[T], rows: &[usize], scratch: &mut [T]) -> Result<T, BoxError> {
        (**self).mean_value(x, rows, scratch)
    }

    fn variables_of(&self, rows: &[usize], variables: &mut Vec<usize>) -> bool {
        (**self).variables_of(rows, variables)
    }

    fn sparse_batches(&self, variable_count: usize) -> Option<Box<dyn SparseBatches<T> + '_>> {
        (**self).sparse_batches(variable_count)
    }

    fn has_quick_values(&self) -> bool {
        (**self).has_quick_values()
    }

    fn ridge(&self) -> Vec<f64> {
        (**self).ridge()
    }

    fn prefetch(&self, row: usize) {
        (**self).prefetch(row);
    }

    fn locate(&self, rows: &[usize]) {
        (**self).locate(rows);
    }

    fn entries_per_row(&self) -> Option<usize> {
        (**self).entries_per_row()
    }
}

/// The sparse batches of a sum that implements [`FiniteSum::variables_of`].
struct DeclaredVariables<'a, T, S: ?Sized> {
    sum: &'a S,
    /// Up to date only in the variables of the last batch.
    x: Vec<T>,
    gradient: SparseGradient<T>,
}

impl<'a, T: Scalar, S: ?Sized> DeclaredVariables<'a, T, S> {
    fn new(sum: &'a S) -> Self {
        Self { sum, x: Vec::new(), gradient: SparseGradient::default() }
    }
}

impl<T: Scalar, S: FiniteSum<T> + ?Sized> SparseBatches<T> for DeclaredVariables<'_, T, S> {
    fn evaluate(
        &mut self,
        x: &LazyPoint,
        rows: &[usize],
        upcoming_rows: &[usize],
    ) -> Result<(T, bool), BoxError> {
        if let Some(&row) = upcoming_rows.get(PREFETCH_DISTANCE) {
            self.sum.prefetch(row);
        }
        self.x.resize(x.len(), T::zero());
        self.gradient.clear(x.len());
        self.sum.variables_of(rows, &mut self.gradient.variables);
        for &j in &self.gradient.variables {
            let describe = || format!("a batch names variable {j}, but there are only {}", x.len());
            let entry = self.x.get_mut(j).ok_or_else(describe)?;
            *entry = T::from_f64(x.read(j));
        }
        let value = self.sum.mean_value_and_gradient(&self.x, rows, &mut self.gradient.dense)?;
        Ok((value, self.gradient.gather().is_finite()))
    }

    fn visit_terms(&self, visit: &mut dyn FnMut(GradientTerm<'_, T>)) {
        visit(self.gradient.as_term());
    }
}
