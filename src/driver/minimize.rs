//! The one call.

use super::compiled::CompiledDriver;
use super::main_loop::RunEvent;
use super::observer::{Observers, get_max_interest};
use super::optimizer::Optimizer;
use super::report::report_event;
use super::run::RunResult;
use super::setup::RunSetup;
use crate::base::Solution;
use crate::base::prelude::*;
use crate::evaluator::ProblemFunctions;
use crate::problem::IntoObjective;
use crate::solver::NewtonSubproblem;

/// Minimises `f` from the start `x0`. [`IntoObjective`] lists the forms that `f` can take.
///
/// `Ok` means that the run [converged](Solution::converged), that a rule you set ended it, or that
/// a run on batches levelled off. [`Solution::stop`] says which.
///
/// # Errors
///
/// Everything else: bad input, divergence, a gradient that disagrees with the values, an error from
/// `f`, or no convergence within the safety cap. [`Error::best`] keeps the best point.
///
/// ```
/// use thalweg::{Optimizer, minimize};
///
/// let parabola = |x: &[f64], gradient: &mut [f64]| {
///     gradient[0] = 2.0 * (x[0] - 3.0);
///     (x[0] - 3.0).powi(2)
/// };
/// let solution = minimize(parabola, [8.0], Optimizer::momentum(0.9, 0.01))?;
/// assert!(solution.converged() && (solution.x[0] - 3.0).abs() < 1e-8);
/// # Ok::<(), thalweg::Error>(())
/// ```
pub fn minimize<T: Scalar, Form>(
    f: impl IntoObjective<T, Form>,
    x0: impl AsRef<[T]>,
    optimizer: Optimizer<T>,
) -> Result<Solution<T>, Error> {
    minimize_with(f, x0, optimizer, ())
}

/// [`minimize`], watched by [`Observers`] that may stop the run.
///
/// # Errors
///
/// As for [`minimize`], or an error from an observer.
///
/// ```
/// use std::ops::ControlFlow;
/// use thalweg::{Optimizer, Progress, Stop, minimize_with};
///
/// let print = |progress: &Progress| println!("{} {}", progress.iterations, progress.value);
/// let stop_below_one = |progress: &Progress| match progress.x[0] < 1.0 {
///     true => ControlFlow::Break(()),
///     false => ControlFlow::Continue(()),
/// };
/// let square = |x: &[f64]| x[0] * x[0];
/// let solution = minimize_with(square, [6.0], Optimizer::vanilla(0.25), (print, stop_below_one))?;
/// assert_eq!((solution.stop, solution.iterations), (Stop::Observer, 3));
/// # Ok::<(), thalweg::Error>(())
/// ```
pub fn minimize_with<T: Scalar, Form, Watching>(
    f: impl IntoObjective<T, Form>,
    x0: impl AsRef<[T]>,
    optimizer: Optimizer<T>,
    observer: impl Observers<T, Watching>,
) -> Result<Solution<T>, Error> {
    let functions = &mut ProblemFunctions::new(f.into_problem());
    run_to_end(functions, x0.as_ref(), &optimizer, None, observer).solution
}

/// Runs `optimizer` on a problem whose `functions` the caller keeps. If there is a `newton_subproblem`, `auto` takes
/// its steps.
pub(crate) fn run_to_end<T: Scalar, Watching>(
    functions: &mut ProblemFunctions<'_, T>,
    x0: &[T],
    optimizer: &Optimizer<T>,
    newton_subproblem: Option<&dyn NewtonSubproblem<T>>,
    mut observers: impl Observers<T, Watching>,
) -> RunResult<T> {
    let driver = CompiledDriver::get();
    let observer_interest = get_max_interest(&mut observers);
    let setup = RunSetup {
        x0,
        structure: functions.structure.clone(),
        observer_interest,
        newton_subproblem,
    };
    let mut run = match (driver.create_run)(optimizer, setup) {
        Ok(run) => run,
        Err(error) => return RunResult { solution: Err(error), gradient: None },
    };
    loop {
        let event = (driver.advance)(&mut run, Some(functions));
        report_event(&mut run, event, &mut observers);
        if event == RunEvent::Ended {
            return (driver.into_result)(run, Some(functions));
        }
    }
}
