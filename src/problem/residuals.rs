//! The forms in which residuals can be passed.

use super::function::{ClosureOutput, Function, IntoObjective, Problem, ResidualOutputs};
use super::robust::Robust;
use super::structure::{JacobianKind, ResidualStructure};
use crate::base::prelude::*;
use core::marker::PhantomData;

/// The sum of the squares of `count` residuals, as an objective for any optimizer.
/// [`Optimizer::auto`](crate::Optimizer::auto) then uses Levenberg–Marquardt.
///
/// | `function` | Jacobian |
/// | --- | --- |
/// | <code>\|x: &\[T\], r: &mut \[T\]\|</code> | By differences: one or two more calls per variable |
/// | <code>\|x: &\[T\], r: &mut \[T\], jacobian: Option<&mut \[T\]>\|</code> | Yours, by rows: ∂rᵢ/∂xⱼ goes at `i * x.len() + j`. It is `None` when it is not needed. |
///
/// Both arrive filled with zeros, and either closure may return a `Result<(), E>`. A Jacobian of over
/// 2²⁷ entries is refused; `autodiff_residuals` stores only those that are not zero.
///
/// ```
/// use thalweg::{Optimizer, minimize, residuals};
///
/// let rosenbrock = residuals(2, |x: &[f64], r: &mut [f64]| {
///     r[0] = 10.0 * (x[1] - x[0] * x[0]);
///     r[1] = 1.0 - x[0];
/// });
/// let solution = minimize(rosenbrock, [-1.2, 1.0], Optimizer::auto())?;
/// assert!((solution.x[0] - 1.0).abs() < 1e-8);
/// # Ok::<(), thalweg::Error>(())
/// ```
pub fn residuals<F>(count: usize, function: F) -> Residuals<F> {
    Residuals { count, function, loss: None, label: "residual" }
}

/// The objective that [`residuals`] or `autodiff_residuals` makes.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Residuals<F> {
    pub(crate) count: usize,
    pub(crate) function: F,
    pub(crate) loss: Option<Robust>,
    /// The words before a residual's index in an error message.
    pub(crate) label: &'static str,
}

impl<F> Residuals<F> {
    /// Sums this loss of each residual, in place of its square.
    pub fn loss(self, loss: Robust) -> Self {
        Self { loss: Some(loss), ..self }
    }

    pub(crate) fn into_parts(self, jacobian_kind: JacobianKind) -> (F, ResidualStructure) {
        let Self { count, function, loss, label } = self;
        (function, ResidualStructure { block_count: count, jacobian_kind, loss, label })
    }
}

pub struct WithJacobian<R>(PhantomData<R>);
pub struct ResidualsOnly<R>(PhantomData<R>);

impl<T: Scalar, R: ClosureOutput<()>, F: FnMut(&[T], &mut [T], Option<&mut [T]>) -> R>
    IntoObjective<T, WithJacobian<R>> for Residuals<F>
{
    fn into_problem<'a>(self) -> Problem<'a, T>
    where
        Self: 'a,
    {
        let (mut function, structure) = self.into_parts(JacobianKind::Dense);
        let evaluate = move |x: &[T], outputs: &mut ResidualOutputs<T>, needs_jacobian: bool| {
            let jacobian = needs_jacobian.then_some(&mut outputs.dense_jacobian[..]);
            function(x, &mut outputs.residuals, jacobian).into_result()
        };
        Problem::new(Function::Residuals(Box::new(evaluate), structure))
    }
}

impl<T: Scalar, R: ClosureOutput<()>, F: FnMut(&[T], &mut [T]) -> R>
    IntoObjective<T, ResidualsOnly<R>> for Residuals<F>
{
    fn into_problem<'a>(self) -> Problem<'a, T>
    where
        Self: 'a,
    {
        let (mut function, structure) = self.into_parts(JacobianKind::FiniteDifferences);
        let evaluate = move |x: &[T], outputs: &mut ResidualOutputs<T>, _: bool| {
            function(x, &mut outputs.residuals).into_result()
        };
        Problem::new(Function::Residuals(Box::new(evaluate), structure))
    }
}
