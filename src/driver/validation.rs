//! Early stopping.

use super::observer::{Observer, Progress};
use crate::base::prelude::*;
use crate::base::{BoxError, reset_to_zeros};
use crate::evaluator::{ObserverInterest, ProblemFunctions};
use crate::problem::IntoObjective;
use core::ops::ControlFlow;

/// Early stopping: an observer that scores each epoch on held-out data.
///
/// The run ends once the score has not fallen for [`patience`](crate::Optimizer::patience) epochs,
/// 10 by default, and returns the point with the lowest score. A budget that runs out first leaves
/// the last point. The calls made here do not count as evaluations.
///
/// ```
/// use thalweg::{Optimizer, Stop, Validation, minimize_with};
///
/// let training = |x: &[f64]| (x[0] - 10.0).powi(2);
/// let held_out = Validation::new(|x: &[f64]| (x[0] - 7.0).powi(2));
/// let solution = minimize_with(training, [0.0], Optimizer::vanilla(0.25).patience(3), held_out)?;
/// assert_eq!(solution.stop, Stop::Patience);
/// assert!((solution.x[0] - 7.5).abs() < 1e-6);
/// # Ok::<(), thalweg::Error>(())
/// ```
pub struct Validation<'a, T = f64> {
    functions: ProblemFunctions<'a, T>,
    scratch: Vec<T>,
}

impl<'a, T: Scalar> Validation<'a, T> {
    /// Scores by `objective`, in any form that [`minimize`](crate::minimize) takes. Only its value
    /// is used. A model for this should have no penalty.
    pub fn new<Form: 'a>(objective: impl IntoObjective<T, Form> + 'a) -> Self {
        Self { functions: ProblemFunctions::new(objective.into_problem()), scratch: Vec::new() }
    }
}

impl<T: Scalar> Observer<T> for Validation<'_, T> {
    fn observe(&mut self, _: &Progress<'_, T>) -> Result<ControlFlow<()>, BoxError> {
        Ok(ControlFlow::Continue(()))
    }

    fn sees_batches(&self) -> bool {
        false
    }

    fn interest(&self) -> ObserverInterest {
        ObserverInterest::Values
    }

    fn score(&mut self, x: &[T]) -> Result<Option<f64>, BoxError> {
        let structure = &self.functions.structure;
        if structure.row_count == 0 {
            return Err("the validation objective has no rows; give it at least one".into());
        }
        // No Jacobian is stored, so the number of variables is not limited.
        structure.residuals.map_or(Ok(()), |residuals| residuals.validate(1))?;
        reset_to_zeros(&mut self.scratch, x.len())?;
        Ok(Some(self.functions.objective.compute_value(x, &mut self.scratch)?.as_f64()))
    }
}

impl<T> core::fmt::Debug for Validation<'_, T> {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.debug_struct("Validation").finish_non_exhaustive()
    }
}
