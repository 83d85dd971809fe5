//! What a solver and the convergence test tell each other.

use super::lagrangian::Lagrangian;
use crate::base::Evidence;
use crate::base::prelude::*;
use crate::termination::{Advice, GaussNewton};

/// Why a [`Solver`](crate::Solver) requests the convergence test.
///
/// A request is never taken as evidence. For your own solver, `Converging` counts as `Stalled`, and the run fails
/// after 64 such tests that the point does not pass, or after 16 if the value has stopped falling.
///
/// ```
/// # use thalweg::*;
/// #[derive(Clone)]
/// struct NoStep;
///
/// impl Solver for NoStep {
/// #   fn name(&self) -> &str { "example" }
///     fn step(&mut self, _: &mut Iterates, _: &mut Evaluator) -> Result<StepOutcome, Interrupt> {
///         Ok(StepOutcome::Test(TestTrigger::Exhausted))
///     }
/// }
///
/// let parabola = |x: &[f64]| (x[0] - 3.0).powi(2);
/// assert!(minimize(parabola, [3.0], Optimizer::from_solver(NoStep))?.converged());
/// assert!(minimize(parabola, [4.0], Optimizer::from_solver(NoStep)).is_err());
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TestTrigger {
    /// The step or the gradient is small enough for convergence.
    Converging,
    /// No step makes progress, perhaps because of rounding or noise.
    Stalled,
    /// The solver can do nothing more: the point passes, or the run fails.
    Exhausted,
    /// The caller's `tolerance` is met, and only negative curvature is to be ruled out.
    #[doc(hidden)]
    ToleranceMet,
}

/// The result of a convergence test that the point did not pass, as [`Solver::restart`](crate::Solver::restart)
/// receives it.
///
/// ```
/// # use thalweg::*;
/// #[derive(Clone)]
/// struct NoStep;
///
/// impl Solver for NoStep {
/// #   fn name(&self) -> &str { "example" }
///     fn step(&mut self, _: &mut Iterates, _: &mut Evaluator) -> Result<StepOutcome, Interrupt> {
///         Ok(StepOutcome::Test(TestTrigger::Stalled))
///     }
///
///     fn restart(&mut self, report: TestReport, iterates: &Iterates, _: &Evaluator) -> Result<(), Error> {
///         assert_eq!(report.trigger(), TestTrigger::Stalled);
///         assert!((iterates.current().x()[0] + report.step()[0] - 3.0).abs() < 1e-3);
///         Ok(())
///     }
/// }
///
/// // The run takes that step itself.
/// let solution = minimize(|x: &[f64]| (x[0] - 3.0).powi(2), [4.0], Optimizer::from_solver(NoStep))?;
/// assert!(solution.converged() && solution.iterations > 0);
/// # Ok::<(), Error>(())
/// ```
pub struct TestReport {
    pub(crate) trigger: TestTrigger,
    pub(crate) advice: Advice,
}

impl TestReport {
    /// Why the test was run.
    pub fn trigger(&self) -> TestTrigger {
        self.trigger
    }

    /// The step from the current point that the test recommends: Newton's, or one to a lower value. The run
    /// tries it after a stall, or if the test has found it to be lower. Observers then see the previous rate.
    pub fn step(&self) -> &[f64] {
        &self.advice.step
    }
}

impl core::fmt::Debug for TestReport {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.debug_struct("TestReport").field("trigger", &self.trigger).finish_non_exhaustive()
    }
}

/// What a solver knows at the current point that spares the convergence test some probes, or changes its subject.
#[derive(Default)]
pub struct CurvatureModel {
    /// The verdict itself, if the exact Hessian of a convex objective or the KKT test leaves nothing to probe.
    pub(crate) evidence: Option<Evidence>,
    /// The model of a sum of squares.
    pub(crate) gauss_newton: Option<Box<GaussNewton>>,
    /// The rounding error that the problem's structure adds to the value.
    pub(crate) rounding_error: f64,
    /// The augmented Lagrangian, which is then tested in place of the objective.
    pub(crate) merit_function: Option<Lagrangian>,
    /// Whether the solver only follows the gradient, and so cannot move to a point that the test finds.
    pub(crate) is_gradient_only: bool,
}
