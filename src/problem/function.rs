//! The forms in which a function can be passed, and the one type that they all become.

use super::finite_sum::FiniteSum;
use super::objective::Objective;
use super::structure::{JacobianKind, ResidualStructure, Structure};
use crate::base::BoxError;
use crate::base::prelude::*;
use crate::linalg::CsrMatrix;
use core::marker::PhantomData;

/// Anything that can be minimised. `Form` is inferred, and keeps the forms apart.
///
/// | Form | Gradient |
/// | --- | --- |
/// | <code>\|x: &\[T\]\| -> T</code> | By differences: one or more calls per variable |
/// | <code>\|x: &\[T\], g: &mut \[T\]\| -> T</code> | Written to `g`, which arrives filled with zeros |
/// | Either closure, returning `Result<T, E>` | The same |
/// | An [`Objective`], or `&mut` one | Its own |
/// | A [`FiniteSum`], or `&` one | Its own, and it can be taken in batches |
/// | [`residuals`](crate::residuals), or `autodiff_residuals` | From the Jacobian |
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be minimised over `{T}` variables",
    label = "not an accepted form of objective",
    note = "write a closure's parameter types: `|x: &[f64]| value`, or `|x: &[f64], gradient: &mut [f64]| value`",
    note = "the closure must return the value, or a `Result` of it: check for a `;` after its last line",
    note = "an `Objective`, `&mut` one, a `FiniteSum` or `&` one works too",
    note = "the function and the start must both be `f64` or both be `f32`, and the order is `minimize(f, x0, optimizer)`"
)]
pub trait IntoObjective<T: Scalar, Form> {
    #[doc(hidden)]
    fn into_problem<'a>(self) -> Problem<'a, T>
    where
        Self: 'a,
        Form: 'a;
}

/// An objective with its constraints.
pub struct Problem<'a, T> {
    pub(crate) objective: Function<'a, T>,
    pub(crate) constraints: Vec<ConstraintFunction<'a, T>>,
    pub(crate) structure: Structure,
}

/// The user's code, behind a pointer so that the methods are compiled once for all closures.
pub(crate) enum Function<'a, T> {
    ValueOnly(Box<ValueFunction<'a, T>>),
    WithGradient(Box<GradientFunction<'a, T>>),
    FiniteSum(Box<dyn FiniteSum<T> + 'a>),
    Residuals(Box<ResidualFunction<'a, T>>, ResidualStructure),
}

pub(crate) type ValueFunction<'a, T> = dyn FnMut(&[T]) -> Result<T, BoxError> + 'a;

pub(crate) type GradientFunction<'a, T> = dyn FnMut(&[T], &mut [T]) -> Result<T, BoxError> + 'a;

/// Takes x, the outputs to fill, and whether they must include the Jacobian.
pub(crate) type ResidualFunction<'a, T> =
    dyn FnMut(&[T], &mut ResidualOutputs<T>, bool) -> Result<(), BoxError> + 'a;

/// What a [`ResidualFunction`] writes. At most one of the Jacobians has entries.
#[derive(Default)]
pub(crate) struct ResidualOutputs<T> {
    pub residuals: Vec<T>,
    /// Row-major.
    pub dense_jacobian: Vec<T>,
    pub sparse_jacobian: CsrMatrix,
    /// Scratch: whether the current row has an entry in each column.
    #[cfg(feature = "std")]
    has_entry: Vec<bool>,
}

#[cfg(feature = "std")]
impl ResidualOutputs<f64> {
    /// Appends `row` to the Jacobian, and clears it. It is zero except at `indices`, which may repeat.
    #[inline(always)]
    pub fn take_row(&mut self, row: &mut [f64], indices: &[usize]) -> Result<(), Error> {
        use crate::base::{filled, reserve};
        if row.len() <= super::structure::MAX_ALWAYS_DENSE_VARIABLES {
            reserve(&mut self.dense_jacobian, row.len())?;
            self.dense_jacobian.extend(row.iter_mut().map(core::mem::take));
            return Ok(());
        }
        if self.has_entry.len() != row.len() {
            self.has_entry = filled(false, row.len())?;
        }
        let jacobian = &mut self.sparse_jacobian;
        reserve(&mut jacobian.ends, 1)?;
        reserve(&mut jacobian.indices, indices.len())?;
        reserve(&mut jacobian.values, indices.len())?;
        // Entries that happen to be zero are kept, so that one symbolic analysis serves the whole run.
        for &j in indices {
            if !core::mem::replace(&mut self.has_entry[j], true) {
                jacobian.push(j, core::mem::take(&mut row[j]));
            }
        }
        indices.iter().for_each(|&j| self.has_entry[j] = false);
        jacobian.end_row();
        Ok(())
    }
}

pub(crate) struct ConstraintFunction<'a, T> {
    pub function: Function<'a, T>,
    /// Whether each residual of `function` is a constraint. Otherwise its value is one.
    pub is_vector_valued: bool,
}

impl<'a, T: Scalar> Problem<'a, T> {
    /// The unconstrained problem of minimising `objective`.
    pub(crate) fn new(objective: Function<'a, T>) -> Self {
        let structure = match &objective {
            Function::ValueOnly(_) => {
                Structure { uses_differences: true, ..Structure::with_rows(1) }
            }
            Function::WithGradient(_) => Structure::with_rows(1),
            Function::FiniteSum(sum) => Structure {
                ridge: sum.ridge(),
                is_sparse: sum.rows() > 0 && sum.entries_per_row().is_some(),
                has_quick_values: sum.has_quick_values(),
                ..Structure::with_rows(sum.rows())
            },
            Function::Residuals(_, residuals) => Structure {
                uses_differences: residuals.jacobian_kind == JacobianKind::FiniteDifferences,
                residuals: Some(*residuals),
                ..Structure::with_rows(1)
            },
        };
        Self { objective, constraints: Vec::new(), structure }
    }
}

/// What a closure may return.
pub trait ClosureOutput<T> {
    fn into_result(self) -> Result<T, BoxError>;
}

impl<T: Scalar> ClosureOutput<T> for T {
    #[inline]
    fn into_result(self) -> Result<T, BoxError> {
        Ok(self)
    }
}

impl ClosureOutput<()> for () {
    fn into_result(self) -> Result<(), BoxError> {
        Ok(())
    }
}

impl<T, E: Into<BoxError>> ClosureOutput<T> for Result<T, E> {
    #[inline]
    fn into_result(self) -> Result<T, BoxError> {
        self.map_err(Into::into)
    }
}

pub enum AsObjective {}
pub enum AsFiniteSum {}
pub struct WithGradient<R>(PhantomData<R>);
pub struct ValueOnly<R>(PhantomData<R>);

impl<T: Scalar, O: Objective<T>> IntoObjective<T, AsObjective> for O {
    fn into_problem<'a>(mut self) -> Problem<'a, T>
    where
        Self: 'a,
    {
        let function = move |x: &[T], gradient: &mut [T]| self.value_and_gradient(x, gradient);
        Problem::new(Function::WithGradient(Box::new(function)))
    }
}

impl<T: Scalar, S: FiniteSum<T>> IntoObjective<T, AsFiniteSum> for S {
    fn into_problem<'a>(self) -> Problem<'a, T>
    where
        Self: 'a,
    {
        Problem::new(Function::FiniteSum(Box::new(self)))
    }
}

impl<T: Scalar, R: ClosureOutput<T>, F: FnMut(&[T], &mut [T]) -> R>
    IntoObjective<T, WithGradient<R>> for F
{
    fn into_problem<'a>(mut self) -> Problem<'a, T>
    where
        Self: 'a,
    {
        let function = move |x: &[T], gradient: &mut [T]| self(x, gradient).into_result();
        Problem::new(Function::WithGradient(Box::new(function)))
    }
}

impl<T: Scalar, R: ClosureOutput<T>, F: FnMut(&[T]) -> R> IntoObjective<T, ValueOnly<R>> for F {
    fn into_problem<'a>(mut self) -> Problem<'a, T>
    where
        Self: 'a,
    {
        Problem::new(Function::ValueOnly(Box::new(move |x: &[T]| self(x).into_result())))
    }
}
