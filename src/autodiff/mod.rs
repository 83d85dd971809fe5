//! Gradients by backpropagation.

mod functions;
mod jacobian;
mod num;
mod operators;
mod special;
mod sweep;
mod tape;

pub use jacobian::{Blocks, autodiff_residuals};
pub use tape::Var;

use crate::base::prelude::*;
use crate::base::{BoxError, require, reserved};
use crate::problem::{
    FiniteSum, GradientTerm, LazyPoint, Objective, SparseBatches, SparseGradient,
    check_gradient_length,
};
use sweep::{MOST_NODES, Sweep};
use tape::Recording;

/// Turns a function of [`Var`]s into an [`Objective`] with an exact gradient, for `f64` runs.
///
/// The gradient costs a small multiple of the function, however many variables there are.
///
/// ```
/// use thalweg::{Optimizer, autodiff, minimize};
///
/// let valley = autodiff(|x| (1.0 - x[0]).powi(2) + 100.0 * (x[1] - x[0] * x[0]).powi(2));
/// let solution = minimize(valley, [-1.2, 1.0], Optimizer::auto())?;
/// assert!((solution.x[0] - 1.0).abs() < 1e-8);
/// # Ok::<(), thalweg::Error>(())
/// ```
pub fn autodiff<F: FnMut(&[Var]) -> Var>(function: F) -> Autodiff<F> {
    Autodiff(function)
}

/// Turns the loss of one row, `loss(x, row)`, into a [`FiniteSum`] over `rows` rows.
///
/// ```
/// use thalweg::{Optimizer, Rate, autodiff_rows, minimize};
///
/// let points = [(0.0, 1.0), (1.0, 3.0), (2.0, 5.0)];
/// let loss = autodiff_rows(points.len(), |line, row| {
///     let (x, y) = points[row];
///     (line[0] + line[1] * x - y).powi(2)
/// });
/// let solution = minimize(loss, [0.0, 0.0], Optimizer::sgd(Rate::auto()))?;
/// assert!((solution.x[1] - 2.0).abs() < 1e-6);
/// # Ok::<(), thalweg::Error>(())
/// ```
pub fn autodiff_rows<F: Fn(&[Var], usize) -> Var + Sync>(rows: usize, loss: F) -> AutodiffRows<F> {
    AutodiffRows { rows, loss }
}

/// The [`Objective`] that [`autodiff`] makes.
#[derive(Clone, Copy, Debug)]
pub struct Autodiff<F>(F);

/// The [`FiniteSum`] that [`autodiff_rows`] makes.
#[derive(Clone, Copy, Debug)]
pub struct AutodiffRows<F> {
    rows: usize,
    loss: F,
}

impl<F: FnMut(&[Var]) -> Var> Objective for Autodiff<F> {
    fn value_and_gradient(&mut self, x: &[f64], gradient: &mut [f64]) -> Result<f64, BoxError> {
        clear(x, gradient)?;
        let mut recording = Recording::start(x)?;
        let output = (self.0)(recording.inputs());
        recording.add_gradient(output, gradient)
    }
}

impl<F: Fn(&[Var], usize) -> Var + Sync> FiniteSum for AutodiffRows<F> {
    fn rows(&self) -> usize {
        self.rows
    }

    fn mean_value_and_gradient(
        &self,
        x: &[f64],
        rows: &[usize],
        gradient: &mut [f64],
    ) -> Result<f64, BoxError> {
        /// Rows share a recording until it is about to outgrow the cache, and has repaid its setup.
        const NODES: usize = 1 << 13;
        clear(x, gradient)?;
        let (share, mut mean) = (1.0 / rows.len() as f64, 0.0);
        let mut rows = rows.iter().peekable();
        while rows.peek().is_some() {
            let (mut recording, mut sum) = (Recording::start(x)?, Var::from(0.0));
            while let Some(&row) = rows.next_if(|_| recording.len() < NODES.max(x.len())) {
                sum += (self.loss)(recording.inputs(), row);
            }
            mean += recording.add_gradient(sum * share, gradient)?;
        }
        Ok(mean)
    }

    fn sparse_batches(&self, variables: usize) -> Option<Box<dyn SparseBatches<f64> + '_>> {
        /// With fewer variables, a dense step costs little beside the loss.
        const MANY: usize = 256;
        let (sweep, gradient) = Default::default();
        (variables >= MANY)
            .then(|| Box::new(Batches { loss: &self.loss, recording: None, sweep, gradient }) as _)
    }

    /// A guess. It only makes blocks long enough to repay setting up all the inputs.
    fn entries_per_row(&self) -> Option<usize> {
        Some(64)
    }
}

/// One recording for many batches, in which only the inputs that have moved are set again.
struct Batches<'a, F> {
    loss: &'a F,
    recording: Option<Recording>,
    sweep: Sweep,
    gradient: SparseGradient<f64>,
}

impl<F: Fn(&[Var], usize) -> Var> SparseBatches<f64> for Batches<'_, F> {
    fn supports_penalties(&self) -> bool {
        false
    }

    fn evaluate(
        &mut self,
        x: &LazyPoint,
        rows: &[usize],
        _: &[usize],
    ) -> Result<(f64, bool), BoxError> {
        if let Some(recording) = &mut self.recording {
            self.gradient.variables.iter().for_each(|&j| recording.set(j, x.read(j)));
        }
        self.gradient.clear(x.len());
        let (share, mut mean, SparseGradient { dense, variables, .. }) =
            (1.0 / rows.len() as f64, 0.0, &mut self.gradient);
        for &row in rows {
            let recording = match &mut self.recording {
                Some(recording) => recording,
                None => {
                    let mut point = reserved(x.len())?;
                    point.extend((0..x.len()).map(|j| x.read(j)));
                    self.recording.insert(Recording::start(&point)?)
                }
            };
            let loss = (self.loss)(recording.inputs(), row) * share;
            mean += loss.value();
            let used = recording.consume(|tape| {
                self.sweep.add_gradient(tape, loss, dense, variables).map(|()| tape.first)
            })?;
            self.recording.take_if(|_| used > MOST_NODES);
        }
        Ok((mean, self.gradient.gather().is_finite()))
    }

    fn visit_terms(&self, visit: &mut dyn FnMut(GradientTerm<'_, f64>)) {
        visit(self.gradient.as_term());
    }
}

fn clear(x: &[f64], gradient: &mut [f64]) -> Result<(), Error> {
    check_gradient_length(x, gradient)?;
    require!(
        x.len() < 1 << 31,
        "autodiff takes fewer than 2³¹ variables, but there are {}",
        x.len()
    );
    gradient.fill(0.0);
    Ok(())
}
