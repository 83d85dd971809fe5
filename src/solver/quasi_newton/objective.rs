//! The function that a quasi-Newton method evaluates.

use crate::base::prelude::*;
use crate::evaluator::{DerivativeOrder, DifferenceSteps, Evaluator, Interrupt};
use crate::solver::iterates::Iterates;

/// The function that the method minimises: the objective, or the merit function of an outer method.
pub(in crate::solver) trait LineSearchObjective<T> {
    fn difference_steps(&self) -> &DifferenceSteps;

    /// As [`Iterates::evaluate_trial`].
    fn evaluate_trial(
        &mut self,
        iterates: &mut Iterates<T>,
        order: DerivativeOrder,
    ) -> Result<(), Interrupt>;
}

impl<T: Scalar> LineSearchObjective<T> for Evaluator<'_, '_, T> {
    fn difference_steps(&self) -> &DifferenceSteps {
        self.difference_steps()
    }

    fn evaluate_trial(
        &mut self,
        iterates: &mut Iterates<T>,
        order: DerivativeOrder,
    ) -> Result<(), Interrupt> {
        iterates.evaluate_trial(self, order)
    }
}
