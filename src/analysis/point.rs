//! Questions about an objective at one point.

use crate::base::prelude::*;
use crate::base::{ErrorKind, check_memory, filled, require};
use crate::driver::{Optimizer, validate_point};
use crate::evaluator::{
    DifferenceSteps, Evaluator, EvaluatorState, Interrupt, Point, ProblemFunctions, RunOptions,
};
use crate::problem::{IntoObjective, Region};
use crate::termination::{Probe, Shape, Task};
use alloc::sync::Arc;

/// An upper bound on the vectors that the examination of a large problem holds at once.
const WORKSPACE_VECTORS: usize = 32;

/// Checks the gradient that `f` supplies at `x` against the slope of its values.
///
/// Up to 32 entries are checked one by one, at two calls each if they are right. A longer gradient
/// is checked along random directions, and a fault is traced by bisection, so the calls grow only
/// with the logarithm of its length. Noise and kinks in the values are not blamed on the gradient.
///
/// # Errors
///
/// [`ErrorKind::WrongGradient`] names a wrong entry, with both slopes. It is also an error if `f`
/// supplies no gradient, fails, or is not finite at `x`.
///
/// ```
/// use thalweg::{ErrorKind, check_gradient};
///
/// let forgets_a_two = |x: &[f64], gradient: &mut [f64]| {
///     (gradient[0], gradient[1]) = (2.0 * x[0], x[1]);
///     x[0] * x[0] + x[1] * x[1]
/// };
/// let error = check_gradient(forgets_a_two, [1.0, 3.0]).unwrap_err();
/// assert!(matches!(error.kind(), ErrorKind::WrongGradient { entry: 1, supplied: 3.0, .. }));
/// ```
pub fn check_gradient<T: Scalar, Form>(
    f: impl IntoObjective<T, Form>,
    x: impl AsRef<[T]>,
) -> Result<(), Error> {
    let functions = &mut ProblemFunctions::new(f.into_problem());
    require!(
        !functions.structure.uses_differences,
        "the closure gives only a value, so it has no gradient to check"
    );
    examine(functions, x.as_ref(), x.as_ref(), &Arc::default(), crate::termination::check_gradient)?
}

/// The second-derivative test: whether `x` is a minimum, a maximum, a saddle or a flat point.
///
/// It works from differences of the gradient. Up to 32 variables it measures the whole Hessian.
/// Above that it takes about 100 gradients at most, and can miss a curvature of the other sign that
/// is under about 1% of the strongest.
///
/// An entry under 1 has size 1, so (x − 0.001)² has a minimum at 0.005 too, unless the objective
/// changes shape over a far shorter distance.
///
/// # Errors
///
/// If `f` fails, or `x` or `f` at `x` is not finite.
///
/// ```
/// use thalweg::{Shape, classify};
///
/// let f = |p: &[f64]| p[0] * p[0] + p[0] * p[1] + p[1].powi(3);
/// assert_eq!(classify(f, [0.0, 0.0])?, Shape::Saddle);
/// assert_eq!(classify(f, [-1.0 / 12.0, 1.0 / 6.0])?, Shape::Minimum);
/// # Ok::<(), thalweg::Error>(())
/// ```
pub fn classify<T: Scalar, Form>(
    f: impl IntoObjective<T, Form>,
    x: impl AsRef<[T]>,
) -> Result<Shape, Error> {
    let open = |side: T| filled(side, x.as_ref().len());
    classify_within(f, &x, open(T::neg_infinity())?, open(T::infinity())?)
}

/// [`classify`] within bounds, which it never evaluates outside. A variable that the gradient
/// presses against its bound counts as rising.
///
/// # Errors
///
/// As for [`classify`], or if `x` is not within the bounds.
///
/// ```
/// use thalweg::{Shape, classify_within};
///
/// assert_eq!(classify_within(|x: &[f64]| -x[0] * x[0], [1.0], [0.0], [1.0])?, Shape::Minimum);
/// # Ok::<(), thalweg::Error>(())
/// ```
pub fn classify_within<T: Scalar, Form>(
    f: impl IntoObjective<T, Form>,
    x: impl AsRef<[T]>,
    lower: impl AsRef<[T]>,
    upper: impl AsRef<[T]>,
) -> Result<Shape, Error> {
    let x = x.as_ref();
    let region = region_around(x, lower.as_ref(), upper.as_ref())?;
    // No start says how small a variable is by nature, so the probes must find that out.
    examine(
        &mut ProblemFunctions::new(f.into_problem()),
        x,
        &filled(T::one(), x.len())?,
        &region,
        crate::termination::classify,
    )
}

/// The bounds, which must hold `x`.
pub(super) fn region_around<T: Scalar>(
    x: &[T],
    lower: &[T],
    upper: &[T],
) -> Result<Arc<Region>, Error> {
    // The optimizer copies both bounds.
    check_memory::<f64>(lower.len() + upper.len())?;
    let region = Optimizer::<T>::auto().bounds(lower, upper).create_region(x.len())?;
    for (i, entry) in x.iter().enumerate() {
        let (lower, upper) = region.bounds(i);
        require!(
            !(entry.as_f64() < lower || entry.as_f64() > upper),
            "entry {i} of the point, {entry}, is outside its bounds"
        );
    }
    Ok(Arc::new(region))
}

pub(super) fn not_finite() -> Error {
    let message =
        "the value or gradient at the point is not finite; pick one inside the objective's domain";
    ErrorKind::NotFinite(message.into()).into()
}

/// Runs an optimality check of `x` to its end. `typical` stands in for a run's start.
pub(super) fn examine<T: Scalar, R>(
    functions: &mut ProblemFunctions<'_, T>,
    x: &[T],
    typical: &[T],
    region: &Arc<Region>,
    work: fn(Probe) -> Task<Option<R>>,
) -> Result<R, Error> {
    validate_point("the point", x)?;
    functions.structure.validate(x.len())?;
    require!(
        functions.structure.constraints.is_empty(),
        "this takes no constraints; pass the objective, or one constraint, on its own"
    );
    check_memory::<f64>(WORKSPACE_VECTORS.saturating_mul(x.len()))?;
    let intervals =
        functions.structure.uses_differences.then(|| DifferenceSteps::new(x.len())).transpose()?;
    let mut task = work(Probe::new((x, typical), region.clone(), intervals, 0));
    let options = RunOptions::without_limits(functions.structure.clone(), region.clone());
    let mut state = EvaluatorState::new(&options, typical)?;
    let mut evaluator = Evaluator::new(&options, &mut state, Some(functions));
    let result = task.run(&mut Point::new(x.to_vec(), 0)?, &mut evaluator, |_, value| value);
    result.map_err(Interrupt::into_error)?.ok_or_else(not_finite)
}
