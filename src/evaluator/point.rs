//! The result of an evaluation.

use crate::base::prelude::*;
use crate::base::{copied, filled, stored};
use crate::linalg::{fill, infinity_norm};
use crate::problem::{Face, Region};

/// A point with the objective's value and gradient there. Only an [`Evaluator`](crate::Evaluator) makes one.
///
/// ```
/// # use thalweg::*;
/// #[derive(Clone)]
/// struct StayInDomain;
///
/// impl Solver for StayInDomain {
/// #   fn name(&self) -> &str { "example" }
///     fn step(&mut self, iterates: &mut Iterates, evaluator: &mut Evaluator) -> Result<StepOutcome, Interrupt> {
///         let current = iterates.current();
///         for rate in [8.0, 4.0, 2.0] {
///             let trial: Point = evaluator.evaluate(&[current.x()[0] - rate * current.gradient()[0]])?;
///             if trial.is_finite() && trial.value() < current.value() {
///                 return Ok(iterates.accept(trial, rate));
///             }
///         }
///         Ok(StepOutcome::Test(TestTrigger::Stalled))
///     }
/// }
///
/// // The first trial is at −2, where the logarithm is NaN.
/// let solution = minimize(|x: &[f64]| x[0] - x[0].ln(), [2.0], Optimizer::from_solver(StayInDomain))?;
/// assert!(solution.converged() && (solution.x[0] - 1.0).abs() < 1e-6);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Point<T = f64> {
    pub(crate) x: Vec<T>,
    /// With the L1 penalty.
    pub(crate) value: T,
    /// Without the L1 penalty.
    pub(crate) gradient: Vec<T>,
    /// The infinity norm of the projected gradient. NaN unless the gradient is finite.
    pub(crate) gradient_norm: T,
    pub(crate) constraints: ConstraintValues,
}

stored!(Point<T> { "x": x, "gradient": gradient, "value": value, "norm": gradient_norm });

/// The constraint functions at one point. Empty for an unconstrained problem.
#[derive(Clone, Debug, Default)]
pub(crate) struct ConstraintValues {
    pub values: Box<[f64]>,
    /// Row-major. It may be NaN if the evaluation required no gradient.
    pub jacobian: Box<[f64]>,
}

stored!(ConstraintValues { "values": values, "jacobian": jacobian });

/// What a `Solution` reports of a point.
pub(crate) struct PointRecord<T> {
    pub x: Vec<T>,
    pub value: T,
    pub gradient_norm: T,
}

stored!(PointRecord<T> { "x": x, "value": value, "norm": gradient_norm });

impl<T: Scalar> Point<T> {
    /// The variables.
    pub fn x(&self) -> &[T] {
        &self.x
    }

    /// The objective's value. It is NaN or infinite outside the objective's domain.
    pub fn value(&self) -> T {
        self.value
    }

    /// The objective's gradient.
    pub fn gradient(&self) -> &[T] {
        &self.gradient
    }

    /// Whether the value and every gradient entry are finite.
    #[inline]
    pub fn is_finite(&self) -> bool {
        self.value.is_finite() && self.gradient_norm.is_finite()
    }

    /// A point that is not evaluated yet, with storage for `constraint_count` constraints.
    pub(crate) fn new(x: Vec<T>, constraint_count: usize) -> Result<Self, Error> {
        let constraints = ConstraintValues {
            values: filled(0.0, constraint_count)?.into(),
            jacobian: filled(0.0, constraint_count.saturating_mul(x.len()))?.into(),
        };
        let gradient = filled(T::zero(), x.len())?;
        Ok(Self { constraints, ..Self::from_gradient(x, gradient) })
    }

    /// A point of which only the gradient is known.
    pub(crate) fn from_gradient(x: Vec<T>, gradient: Vec<T>) -> Self {
        let constraints = ConstraintValues::default();
        Self { x, value: T::nan(), gradient, gradient_norm: T::nan(), constraints }
    }

    /// Sets the value and the gradient norm, from the `smooth_value` that came with the gradient.
    #[inline]
    pub(crate) fn complete(&mut self, smooth_value: T, region: &Region) {
        self.value = smooth_value;
        if !region.l1.is_empty() {
            self.value += T::from_f64(region.compute_penalty(&self.x));
        }
        self.gradient_norm = region.compute_gradient_norm(&self.x, &self.gradient);
        if self.gradient_norm.is_nan() && !region.lower.is_empty() {
            region.limit_active_derivatives(&self.x, &mut self.gradient);
            self.gradient_norm = region.compute_gradient_norm(&self.x, &self.gradient);
        }
    }

    /// Fills the gradient with negative zeros. They add like any zero, and mark the entries that were never written.
    #[inline]
    pub(crate) fn clear_gradient(&mut self) {
        fill(&mut self.gradient, -T::zero());
    }

    pub(crate) fn has_unwritten_gradient_entry(&self) -> bool {
        self.gradient.iter().any(|entry| entry.is_zero() && entry.is_sign_negative())
    }

    pub(crate) fn face(&self, region: &Region, i: usize) -> Face {
        region.face(i, self.x[i].as_f64(), self.gradient[i].as_f64())
    }

    pub(crate) fn to_record(&self) -> Result<PointRecord<T>, Error> {
        Ok(PointRecord {
            x: copied(&self.x)?,
            value: self.value,
            gradient_norm: self.gradient_norm,
        })
    }

    pub(crate) fn into_record(self) -> PointRecord<T> {
        PointRecord { x: self.x, value: self.value, gradient_norm: self.gradient_norm }
    }
}

impl ConstraintValues {
    pub fn len(&self) -> usize {
        self.values.len()
    }

    pub fn get_gradient(&self, index: usize) -> &[f64] {
        let variable_count = self.jacobian.len() / self.len();
        &self.jacobian[index * variable_count..][..variable_count]
    }

    pub fn is_finite(&self) -> bool {
        (infinity_norm(&self.values) + infinity_norm(&self.jacobian)).is_finite()
    }
}
