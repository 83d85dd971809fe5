//! Residuals by backpropagation, with only the slopes that are not zero.

use super::Var;
use super::sweep::{MOST_NODES, Sweep};
use super::tape::{Recording, Tape};
use crate::base::prelude::*;
use crate::base::{filled, reserve};
use crate::problem::{Function, IntoObjective, JacobianKind, Problem, ResidualOutputs, Residuals};

/// [`residuals`](crate::residuals) with an exact Jacobian, for `f64` runs. `function(x, block)` returns the
/// residuals of one of the `blocks`: a [`Var`], or an array or `Vec` of them.
///
/// Only the variables that a block uses cost it time and memory, so large sparse problems need nothing more.
/// Turn on the feature `faer` for those. A block cannot use a `Var` that an earlier block computed; residuals
/// that share work, such as the steps of an ODE, belong in one block.
///
/// ```
/// use thalweg::{Optimizer, autodiff_residuals, minimize};
///
/// // A chain of 1,000 points, each about 1 beyond the last and near its own guess.
/// let chain = autodiff_residuals(999, |x, i| [x[i + 1] - x[i] - 1.0, 0.1 * (x[i] - i as f64)]);
/// let solution = minimize(chain, vec![0.0; 1000], Optimizer::auto())?;
/// assert!((solution.x[999] - 999.0).abs() < 1e-6);
/// # Ok::<(), thalweg::Error>(())
/// ```
pub fn autodiff_residuals<B: Block, F: FnMut(&[Var], usize) -> B>(
    blocks: usize,
    function: F,
) -> Residuals<Blocks<F>> {
    crate::problem::residuals(blocks, Blocks(function))
}

/// The function within what [`autodiff_residuals`] makes.
#[derive(Clone, Copy, Debug)]
pub struct Blocks<F>(F);

/// What a block may return.
#[diagnostic::on_unimplemented(
    message = "a block returns a `Var`, or an array or `Vec` of them, not `{Self}`"
)]
pub trait Block {
    fn vars(&self) -> &[Var];
}

impl Block for Var {
    #[inline]
    fn vars(&self) -> &[Var] {
        core::slice::from_ref(self)
    }
}

impl<const N: usize> Block for [Var; N] {
    fn vars(&self) -> &[Var] {
        self
    }
}

impl Block for Vec<Var> {
    fn vars(&self) -> &[Var] {
        self
    }
}

impl<B: Block, F: FnMut(&[Var], usize) -> B> IntoObjective<f64, Blocks<B>>
    for Residuals<Blocks<F>>
{
    fn into_problem<'a>(self) -> Problem<'a, f64>
    where
        Self: 'a,
    {
        let (Blocks(mut function), structure) = self.into_parts(JacobianKind::Sparse);
        let (mut sweep, mut row) = (Sweep::default(), Vec::new());
        let evaluate = move |x: &[f64], to: &mut ResidualOutputs<f64>, with_jacobian: bool| {
            if row.len() != x.len() {
                row = filled(0.0, x.len())?;
            }
            reserve(&mut to.residuals, structure.block_count)?;
            let mut blocks = 0..structure.block_count;
            while !blocks.is_empty() {
                let mut recording = Recording::start(x)?;
                for block in &mut blocks {
                    let block = function(recording.inputs(), block);
                    reserve(&mut to.residuals, block.vars().len())?;
                    to.residuals.extend(block.vars().iter().map(|residual| residual.value()));
                    let outputs = if with_jacobian { block.vars() } else { &[] };
                    let read = |tape: &Tape| {
                        sweep.add_rows(tape, outputs, &mut row, to).map(|()| tape.first)
                    };
                    if recording.consume(read)? > MOST_NODES {
                        break;
                    }
                }
            }
            Ok(())
        };
        Problem::new(Function::Residuals(Box::new(evaluate), structure))
    }
}
