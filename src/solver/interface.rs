//! The trait that every method implements.

use super::iterates::Iterates;
use super::test_exchange::{CurvatureModel, TestReport, TestTrigger};
use crate::base::prelude::*;
use crate::base::{ErrorKind, NamedArrays};
use crate::evaluator::{Evaluator, Interrupt, Point};

/// A minimisation method. [`Optimizer::from_solver`](crate::Optimizer::from_solver) runs it with budgets,
/// observers, bounds and the convergence test.
///
/// The run evaluates the start, and then calls [`step`](Self::step) until a stopping rule or the convergence test ends
/// it. It starts that test when the gradient is small or progress has stopped, so a solver needs no stopping rule.
/// The example `custom_solver` is nonlinear conjugate gradients.
///
/// Only [`name`](Self::name) and [`step`](Self::step) are required. This is steepest descent with backtracking:
///
/// ```
/// use thalweg::{Error, Evaluator, Interrupt, Iterates, Optimizer, Solver, StepOutcome, TestTrigger, minimize};
///
/// #[derive(Clone)]
/// struct SteepestDescent;
///
/// impl Solver for SteepestDescent {
///     fn name(&self) -> &str {
///         "steepest_descent"
///     }
///
///     fn step(&mut self, iterates: &mut Iterates, evaluator: &mut Evaluator) -> Result<StepOutcome, Interrupt> {
///         let current = iterates.current();
///         for step_length in (0..50).map(|k| 0.5_f64.powi(k)) {
///             let x: Vec<f64> = current.x().iter().zip(current.gradient()).map(|(x, g)| x - step_length * g).collect();
///             let trial = evaluator.evaluate(&x)?;
///             if trial.is_finite() && trial.value() < current.value() {
///                 return Ok(iterates.accept(trial, step_length));
///             }
///         }
///         Ok(StepOutcome::Test(TestTrigger::Stalled))
///     }
/// }
///
/// let solution = minimize(|x: &[f64]| (x[0] - 3.0).cosh(), [0.0], Optimizer::from_solver(SteepestDescent))?;
/// assert!(solution.converged() && solution.method == "steepest_descent");
/// # Ok::<(), Error>(())
/// ```
pub trait Solver<T: Scalar = f64> {
    /// The name that [`Solution::method`](crate::Solution::method) reports. A resumed run must have the same one.
    fn name(&self) -> &str;

    /// Called once the start has been evaluated, as [`Iterates::current`]. A resumed run calls
    /// [`load`](Self::load) instead.
    ///
    /// # Errors
    ///
    /// An error ends the run.
    fn initialize(
        &mut self,
        _iterates: &mut Iterates<T>,
        _evaluator: &mut Evaluator<'_, '_, T>,
    ) -> Result<(), Interrupt> {
        Ok(())
    }

    /// Takes one iteration from [`Iterates::current`].
    ///
    /// A resumed run repeats an iteration that a budget interrupted. It gets the same bits if the iteration changes
    /// `self` only after its last evaluation.
    ///
    /// # Errors
    ///
    /// Return every [`Interrupt`] from the evaluator: an error from the objective ends the run only if you do. An
    /// [`Error`] converts into an `Interrupt`, and fails the run.
    fn step(
        &mut self,
        iterates: &mut Iterates<T>,
        evaluator: &mut Evaluator<'_, '_, T>,
    ) -> Result<StepOutcome, Interrupt>;

    /// Called when the convergence test has found that the current point is no minimum. [`TestReport`] has an example.
    ///
    /// The run may take the test's own step before it calls [`step`](Self::step) again. So discard any state that assumes
    /// that the next iteration continues the last, and compute the next direction in `step`, not here.
    ///
    /// # Errors
    ///
    /// An error ends the run.
    fn restart(
        &mut self,
        _report: TestReport,
        _iterates: &Iterates<T>,
        _evaluator: &Evaluator<'_, '_, T>,
    ) -> Result<(), Error> {
        Ok(())
    }

    /// Adds the solver's state to a checkpoint, under any names. The run saves its own points and counts.
    ///
    /// ```
    /// use thalweg::{Error, ErrorKind, Evaluator, Interrupt, Iterates, NamedArrays, Solver, StepOutcome};
    ///
    /// /// Gradient descent whose rate falls by a tenth in each iteration.
    /// #[derive(Clone)]
    /// struct Decaying {
    ///     rate: f64,
    /// }
    ///
    /// impl Solver for Decaying {
    /// #   fn name(&self) -> &str { "decaying" }
    /// #   fn step(&mut self, iterates: &mut Iterates, evaluator: &mut Evaluator) -> Result<StepOutcome, Interrupt> {
    /// #       let current = iterates.current();
    /// #       let trial = evaluator.evaluate(&[current.x()[0] - self.rate * current.gradient()[0]])?;
    /// #       let outcome = iterates.accept(trial, self.rate);
    /// #       self.rate *= 0.9;
    /// #       Ok(outcome)
    /// #   }
    ///     fn save<'a>(&'a self, arrays: &mut NamedArrays<'a>) {
    ///         arrays.push("rate", vec![self.rate]);
    ///     }
    ///
    ///     fn load(&mut self, arrays: &NamedArrays, _: &mut Iterates) -> Result<(), Error> {
    ///         let Some(&[rate]) = arrays.values("rate") else {
    ///             return Err(ErrorKind::Checkpoint("the checkpoint has no rate".into()).into());
    ///         };
    ///         self.rate = rate;
    ///         Ok(())
    ///     }
    /// }
    ///
    /// # #[cfg(feature = "serde")] {
    /// # use thalweg::{Optimizer, Progress, minimize, minimize_with};
    /// let square = |x: &[f64]| x[0] * x[0];
    /// let optimizer = Optimizer::from_solver(Decaying { rate: 0.1 }).max_iterations(5);
    /// let mut checkpoints = Vec::new();
    /// let save = |progress: &Progress| checkpoints.push(progress.checkpoint());
    /// let uninterrupted = minimize_with(square, [8.0], optimizer.clone(), save)?;
    /// assert_eq!(minimize(square, [8.0], optimizer.resume(checkpoints.remove(2)))?, uninterrupted);
    /// # }
    /// # Ok::<(), Error>(())
    /// ```
    fn save<'a>(&'a self, _arrays: &mut NamedArrays<'a>) {}

    /// Restores what [`save`](Self::save) wrote. `iterates` is restored already.
    ///
    /// # Errors
    ///
    /// If the state is missing or invalid. The default refuses every checkpoint.
    fn load(
        &mut self,
        _arrays: &NamedArrays<'_>,
        _iterates: &mut Iterates<T>,
    ) -> Result<(), Error> {
        let message = format!("the solver {} cannot resume; implement Solver::load", self.name());
        Err(ErrorKind::Checkpoint(message).into())
    }

    /// Examines the latest point that was evaluated over all rows, before the stopping rules do.
    #[doc(hidden)]
    fn assess(&self, _iterates: &Iterates<T>, _evaluator: &Evaluator<'_, '_, T>) -> Assessment {
        Assessment::Continue
    }

    /// What the method knows of the curvature at the current point. By default the test probes for all of it.
    #[doc(hidden)]
    fn curvature_model(
        &mut self,
        _iterates: &Iterates<T>,
        _evaluator: &Evaluator<'_, '_, T>,
    ) -> CurvatureModel {
        CurvatureModel::default()
    }
}

pub(crate) type BoxedSolver<'a, T> = Box<dyn Solver<T> + Send + Sync + 'a>;

/// The result of [`Solver::step`].
///
/// ```
/// # use thalweg::*;
/// #[derive(Clone)]
/// struct Halving {
///     rate: f64,
/// }
///
/// impl Solver for Halving {
/// #   fn name(&self) -> &str { "example" }
///     fn step(&mut self, iterates: &mut Iterates, evaluator: &mut Evaluator) -> Result<StepOutcome, Interrupt> {
///         let current = iterates.current();
///         let trial = evaluator.evaluate(&[current.x()[0] - self.rate * current.gradient()[0]])?;
///         if trial.is_finite() && trial.value() < current.value() {
///             return Ok(iterates.accept(trial, self.rate));
///         }
///         self.rate /= 2.0;
///         Ok(StepOutcome::Rejected)
///     }
/// }
///
/// // The rates 4, 2 and 1 are rejected, and count as no iteration.
/// let optimizer = Optimizer::from_solver(Halving { rate: 4.0 }).max_iterations(1);
/// let square = |x: &[f64], gradient: &mut [f64]| {
///     gradient[0] = 2.0 * x[0];
///     x[0] * x[0]
/// };
/// assert_eq!(minimize(square, [3.0], optimizer)?.x, [0.0]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum StepOutcome {
    /// The iteration moved to a new point. [`Iterates::accept`] returns this.
    Accepted,
    /// The point is unchanged, but the solver has adapted, as by a smaller trust region. It steps again.
    /// 256 of these in a row count as a stall.
    Rejected,
    /// The point is unchanged, and the convergence test is to examine it.
    Test(TestTrigger),
}

/// The result of [`Solver::assess`].
pub enum Assessment {
    Continue,
    Test(TestTrigger),
    /// A run on batches has stopped improving.
    Plateau,
    /// A run on batches has ended far above its start.
    Diverged(Error),
}

impl<T: Scalar> Iterates<T> {
    /// Makes `point` the next iterate. Return the result from [`Solver::step`]. Observers see `rate` as
    /// [`Progress::rate`](crate::Progress::rate). It may be higher than the current point, but one that is not
    /// finite fails the run.
    #[must_use]
    pub fn accept(&mut self, point: Point<T>, rate: f64) -> StepOutcome {
        self.proposal = Some((point, rate));
        StepOutcome::Accepted
    }
}

/// Converts the result of `Stored::load`.
pub(super) fn require_loaded(result: Option<()>) -> Result<(), Error> {
    result.ok_or_else(crate::base::incompatible_state)
}
