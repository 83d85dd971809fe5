//! An objective with constraints.

use super::function::{ConstraintFunction, IntoObjective, Problem};
use super::region::get_range_ends;
use super::residuals::{Residuals, residuals};
use crate::base::prelude::*;
use crate::base::widened;
use core::ops::RangeBounds;

/// `f` with constraints, which calls of [`subject_to`](Constrained::subject_to) add.
/// [`Optimizer::auto`](crate::Optimizer::auto) and [`Optimizer::sqp`](crate::Optimizer::sqp) take it.
///
/// ```
/// use thalweg::{Optimizer, constrained, minimize};
///
/// let on_a_circle = constrained(|x: &[f64]| x[0] + 2.0 * x[1])
///     .subject_to(|x: &[f64]| x[0] * x[0] + x[1] * x[1], 5.0..=5.0);
/// let solution = minimize(on_a_circle, [1.0, 0.0], Optimizer::auto())?;
/// assert!((solution.x[1] + 2.0).abs() < 1e-7);
/// // The multiplier is the derivative of the minimum, −√(5·limit), with respect to the limit.
/// assert!((solution.constraints.unwrap().multipliers[0] + 0.5).abs() < 1e-6);
/// # Ok::<(), thalweg::Error>(())
/// ```
pub fn constrained<'a, T: Scalar, Form: 'a>(
    f: impl IntoObjective<T, Form> + 'a,
) -> Constrained<'a, T> {
    let mut constrained = Constrained(f.into_problem());
    if !constrained.0.constraints.is_empty() {
        let message = "the objective already has constraints; chain the calls of subject_to";
        constrained.record_error(message.into());
    }
    constrained
}

/// The objective that [`constrained`] makes. Its constraints count from 0, in the order in which they were added.
#[must_use]
pub struct Constrained<'a, T = f64>(Problem<'a, T>);

impl<'a, T: Scalar> Constrained<'a, T> {
    /// Keeps `c`, which is any form of objective, within a `range`: `25.0..`, `..=1.0`, `0.0..=1.0`, or
    /// `40.0..=40.0` for an equality. The ends are always included.
    pub fn subject_to<Form: 'a>(
        mut self,
        c: impl IntoObjective<T, Form> + 'a,
        range: impl RangeBounds<T>,
    ) -> Self {
        let (lower, upper) = get_range_ends(&range);
        self.add_constraints(c.into_problem(), false, &[lower], &[upper]);
        self
    }

    /// Keeps each value of `c`, which is either closure that [`residuals`] takes, between its `lower` and `upper`
    /// limit. Those may be infinite or equal.
    pub fn subject_to_all<F, Form: 'a>(
        mut self,
        c: F,
        lower: impl AsRef<[T]>,
        upper: impl AsRef<[T]>,
    ) -> Self
    where
        Residuals<F>: IntoObjective<T, Form> + 'a,
    {
        let lower = widened(lower.as_ref());
        let upper = widened(upper.as_ref());
        if lower.len() != upper.len() {
            self.record_error(format!(
                "there are {} lower but {} upper limits; give one of each per constraint",
                lower.len(),
                upper.len()
            ));
        } else if !lower.is_empty() {
            self.add_constraints(residuals(lower.len(), c).into_problem(), true, &lower, &upper);
        }
        self
    }

    fn add_constraints(
        &mut self,
        Problem { objective: function, constraints: nested, structure }: Problem<'a, T>,
        is_vector_valued: bool,
        lower: &[f64],
        upper: &[f64],
    ) {
        // The number of variables is not known yet, so this takes one that the function allows.
        if let Err(error) = structure.validate(structure.ridge.len().max(1)) {
            self.record_error(error.to_string());
        }
        if !nested.is_empty() {
            self.record_error("a constraint cannot have constraints of its own".into());
        }
        let constraints = &mut self.0.structure.constraints;
        constraints.lower.extend(lower);
        constraints.upper.extend(upper);
        constraints.uses_differences |= structure.uses_differences;
        constraints.is_differenced.resize(constraints.lower.len(), structure.uses_differences);
        self.0.constraints.push(ConstraintFunction { function, is_vector_valued });
    }

    fn record_error(&mut self, message: String) {
        self.0.structure.constraints.definition_error.get_or_insert(message);
    }
}

pub enum AsConstrained {}

impl<T: Scalar> IntoObjective<T, AsConstrained> for Constrained<'_, T> {
    fn into_problem<'a>(self) -> Problem<'a, T>
    where
        Self: 'a,
    {
        self.0
    }
}

impl<T> core::fmt::Debug for Constrained<'_, T> {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.debug_struct("Constrained")
            .field("constraints", &self.0.structure.constraints.len())
            .finish_non_exhaustive()
    }
}
