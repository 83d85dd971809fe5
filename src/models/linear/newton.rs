//! Connects a regression's [`Subproblem`] to the driver and its Newton solver.

use super::loss::Loss;
use super::newton_step::{MIN_REGULAR_CURVATURE, StepRequest};
use super::subproblem::Subproblem;
use crate::base::prelude::*;
use crate::base::widened;
use crate::evaluator::{Budget, Point};
use crate::problem::{Function, IntoObjective, Problem, Region};
use crate::solver::{NewtonStep, NewtonSubproblem};
use spin::Mutex;

/// The run's objective and its solver both mutate the subproblem, never at the same time.
pub(super) struct SharedSubproblem<'s, 'a, T, L>(Mutex<&'s mut Subproblem<'a, T, L>>);

impl<'s, 'a, T: Scalar, L: Loss> SharedSubproblem<'s, 'a, T, L> {
    pub fn new(subproblem: &'s mut Subproblem<'a, T, L>) -> Self {
        Self(Mutex::new(subproblem))
    }

    /// The problem of minimising the model's objective.
    pub fn create_problem(&self, takes_newton_steps: bool) -> Problem<'_, T> {
        let mut subproblem = self.0.lock();
        let mut problem = subproblem.model.into_problem();
        problem.structure.data_rounding = Some(subproblem.data_rounding.clone());
        problem.structure.has_median_centres = subproblem.model.standardization.has_median_centres;
        subproblem.caches_evaluations = takes_newton_steps && subproblem.is_on_path;
        if subproblem.caches_evaluations {
            let evaluate =
                |x: &[T], gradient: &mut [T]| self.0.lock().evaluate_with_cache(x, gradient);
            problem.objective = Function::WithGradient(Box::new(evaluate));
        }
        problem
    }
}

impl<T: Scalar, L: Loss> NewtonSubproblem<T> for SharedSubproblem<'_, '_, T, L> {
    fn solve(
        &self,
        point: &Point<T>,
        region: &Region,
        budget: &Budget,
        step: &mut NewtonStep,
    ) -> Result<(), Error> {
        let mut subproblem = self.0.lock();
        let x = &widened(&point.x);
        let gradient = &widened(&point.gradient);
        let value = point.value.as_f64() - region.compute_penalty(x);
        subproblem
            .find_step(StepRequest { x, value: value.max(0.0), gradient, region, budget }, step);
        if subproblem.is_ill_conditioned && step.reduction < MIN_REGULAR_CURVATURE {
            subproblem.check_separation(x, region, budget)?;
            subproblem.model.extend_unresolved_step(x, &mut step.target);
        }
        subproblem.discard_rounding_step(x, value, step);
        Ok(())
    }

    /// Large weights that cancel make the rounding error of a value far larger than its last digit.
    fn estimate_rounding_error(&self, x: &[T]) -> f64 {
        self.0.lock().model.estimate_loss_rounding(&widened(x))
    }

    fn release(&self) {
        self.0.lock().caches_evaluations = false;
    }
}
