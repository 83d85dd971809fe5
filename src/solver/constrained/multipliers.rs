//! The method of multipliers: a quasi-Newton method on the augmented Lagrangian, between updates of its multipliers
//! and penalties (Birgin and Martínez, 2014).

use super::status::IterationStatus;
use crate::base::prelude::*;
use crate::base::{ErrorKind, Readable, copied, stored};
use crate::evaluator::{
    ConstraintValues, DerivativeOrder, DifferenceSteps, Evaluator, Interrupt, Point, RunOptions,
};
use crate::problem::Region;
use crate::solver::interface::StepOutcome;
use crate::solver::iterates::Iterates;
use crate::solver::lagrangian::{Lagrangian, VariableScales};
use crate::solver::quasi_newton::{LineSearchObjective, QuasiNewton};
use crate::solver::test_exchange::TestTrigger;

/// The first unit penalty, in units of the objective, and the factor by which it increases.
const PENALTY_GROWTH: f64 = 10.0;

/// The fraction of the infeasibility that may remain after an outer iteration without a penalty increase.
const REQUIRED_CONTRACTION: f64 = 0.25;

/// A subproblem is solved once its gradient norm has fallen by this factor, or by more near the solution.
const INNER_TOLERANCE: f64 = 0.01;

const MAX_OUTER_ITERATIONS: u64 = 200;

/// The constraints that an error message lists.
const MAX_LISTED_CONSTRAINTS: usize = 8;

pub(super) struct MultiplierMethod<T> {
    inner_solver: QuasiNewton<T>,
    /// The run on the augmented Lagrangian.
    inner_iterates: Iterates<T>,
    /// The gradient norm at which the current subproblem is solved.
    inner_tolerance: f64,
    /// ρᵢ·unitᵢ², and the outer iterations in a row that have increased it.
    unit_penalty: f64,
    penalty_increase_count: u64,
    /// The last outer iteration's largest error in feasibility and complementarity, in scales.
    infeasibility: f64,
    outer_iteration_count: u64,
}

stored!(MultiplierMethod<T> {
    "": inner_solver,
    "inner": inner_iterates,
    "cost": unit_penalty,
    "rises": penalty_increase_count,
    "gap": infeasibility,
    "rounds": outer_iteration_count,
    "goal": inner_tolerance,
});

/// Evaluates the augmented Lagrangian at the inner trial, through the outer one.
struct AugmentedObjective<'a, 'run, 'problem, T: Scalar> {
    lagrangian: &'a Lagrangian,
    outer_iterates: &'a mut Iterates<T>,
    evaluator: &'a mut Evaluator<'run, 'problem, T>,
    /// Empty: what was measured of the objective does not hold for the augmented Lagrangian.
    difference_steps: DifferenceSteps,
}

impl<T: Scalar> LineSearchObjective<T> for AugmentedObjective<'_, '_, '_, T> {
    fn difference_steps(&self) -> &DifferenceSteps {
        &self.difference_steps
    }

    fn evaluate_trial(
        &mut self,
        iterates: &mut Iterates<T>,
        _: DerivativeOrder,
    ) -> Result<(), Interrupt> {
        self.outer_iterates.trial.x.copy_from_slice(&iterates.trial.x);
        self.outer_iterates.evaluate_trial(self.evaluator, DerivativeOrder::GRADIENT)?;
        iterates.stage = self.outer_iterates.stage;
        let region = &self.evaluator.options.region;
        augment_point(self.lagrangian, &self.outer_iterates.trial, region, &mut iterates.trial);
        Ok(())
    }
}

/// Sets `augmented` to the augmented Lagrangian at `point`.
fn augment_point<T: Scalar>(
    lagrangian: &Lagrangian,
    point: &Point<T>,
    region: &Region,
    augmented: &mut Point<T>,
) {
    augmented.x.copy_from_slice(&point.x);
    augmented.gradient.copy_from_slice(&point.gradient);
    augmented.value = lagrangian.augment(&point.constraints, point.value, &mut augmented.gradient);
    augmented.gradient_norm = region.compute_gradient_norm(&augmented.x, &augmented.gradient);
}

impl<T: Scalar> MultiplierMethod<T> {
    pub fn new(start: &[T], options: &RunOptions) -> Result<Self, Error> {
        Ok(Self {
            inner_solver: QuasiNewton::auto(start.len(), options)?,
            inner_iterates: Iterates::new(copied(start)?, 0)?,
            inner_tolerance: 0.0,
            unit_penalty: 0.0,
            penalty_increase_count: 0,
            infeasibility: f64::INFINITY,
            outer_iteration_count: 0,
        })
    }

    /// Starts at `point`, with zero multipliers.
    pub fn reset(
        &mut self,
        objective_unit: f64,
        lagrangian: &mut Lagrangian,
        point: &Point<T>,
        region: &Region,
        scales: &VariableScales,
    ) {
        // The unit is a norm over all variables, and the penalty's curvature is to match that along one.
        self.unit_penalty = PENALTY_GROWTH * objective_unit / (point.x.len() as f64).sqrt();
        self.penalty_increase_count = 0;
        self.infeasibility = f64::INFINITY;
        lagrangian.multipliers.fill(0.0);
        self.begin_subproblem(lagrangian, point, region, scales);
    }

    pub fn begin_subproblem(
        &mut self,
        lagrangian: &mut Lagrangian,
        point: &Point<T>,
        region: &Region,
        scales: &VariableScales,
    ) {
        lagrangian.set_penalties(self.unit_penalty, &point.constraints, scales);
        let inner = &mut self.inner_iterates;
        augment_point(lagrangian, point, region, &mut inner.trial);
        inner.accept_start();
        inner.record_improvement();
        self.inner_tolerance = INNER_TOLERANCE
            * self.infeasibility.min(1.0).sqrt()
            * inner.current.gradient_norm.as_f64();
    }

    /// One inner iteration, or else the outer update once the subproblem is solved. `step_threshold` is the
    /// infeasibility at which a stalled subproblem goes to the convergence test.
    pub fn iterate(
        &mut self,
        lagrangian: &mut Lagrangian,
        iterates: &mut Iterates<T>,
        evaluator: &mut Evaluator<'_, '_, T>,
        step_threshold: f64,
    ) -> Result<IterationStatus, Interrupt> {
        let options = evaluator.options;
        let inner = &mut self.inner_iterates;
        inner.stage = iterates.stage;
        let is_solved = !inner.is_trial_pending()
            && inner.current.gradient_norm.as_f64() <= self.inner_tolerance;
        let mut inner_trigger = None;
        if !is_solved {
            let difference_steps = DifferenceSteps::default();
            let mut objective = AugmentedObjective {
                lagrangian,
                outer_iterates: iterates,
                evaluator,
                difference_steps,
            };
            match self.inner_solver.iterate(inner, options, &mut objective)? {
                StepOutcome::Accepted => return Ok(IterationStatus::Accepted(inner.rate)),
                StepOutcome::Rejected => return Ok(IterationStatus::Repeat),
                StepOutcome::Test(trigger) => inner_trigger = Some(trigger),
            }
        }

        let current = &iterates.current;
        let scales = VariableScales::new(&current.x, &iterates.start.x, &options.region);
        let is_feasible =
            self.update_multipliers_and_penalty(lagrangian, &current.constraints, &scales);
        // The objective is now below the rounding error of the penalty.
        if PENALTY_GROWTH.powi(self.penalty_increase_count as i32) * T::EPSILON > 1.0 {
            return Ok(IterationStatus::Infeasible);
        }
        self.begin_subproblem(lagrangian, current, &options.region, &scales);
        if self.outer_iteration_count >= MAX_OUTER_ITERATIONS
            || inner_trigger == Some(TestTrigger::Exhausted)
        {
            return Ok(IterationStatus::Failed);
        }
        let is_stationary = match inner_trigger {
            Some(_) => self.infeasibility <= step_threshold.max(16.0 * T::EPSILON),
            None => self.inner_iterates.current.gradient_norm == T::zero(),
        };
        Ok(if is_feasible && is_stationary {
            IterationStatus::Stalled
        } else {
            IterationStatus::Repeat
        })
    }

    /// The outer update. Returns whether every constraint is satisfied.
    fn update_multipliers_and_penalty(
        &mut self,
        lagrangian: &mut Lagrangian,
        constraints: &ConstraintValues,
        scales: &VariableScales,
    ) -> bool {
        let mut infeasibility = 0.0;
        for (i, &value) in constraints.values.iter().enumerate() {
            let multiplier = lagrangian.estimate_multiplier(i, value);
            let change = multiplier - lagrangian.multipliers[i];
            lagrangian.multipliers[i] = multiplier;
            let unit = lagrangian.compute_unit(i, constraints, scales);
            infeasibility = (change / lagrangian.penalties[i] / unit).abs().max(infeasibility);
        }
        let is_feasible =
            (0..constraints.len()).all(|i| lagrangian.is_satisfied::<T>(i, constraints, scales));
        if infeasibility > REQUIRED_CONTRACTION * self.infeasibility && !is_feasible {
            self.unit_penalty *= PENALTY_GROWTH;
            self.penalty_increase_count += 1;
        } else {
            self.penalty_increase_count = 0;
        }
        self.infeasibility = infeasibility;
        self.outer_iteration_count += 1;
        is_feasible
    }
}

/// The error that names the violated constraints.
pub(super) fn describe_infeasibility<T: Scalar>(
    lagrangian: &Lagrangian,
    constraints: &ConstraintValues,
    scales: &VariableScales,
) -> Error {
    let violated =
        (0..constraints.len()).filter(|&i| !lagrangian.is_satisfied::<T>(i, constraints, scales));
    let violated = Vec::from_iter(violated);
    let listed = Vec::from_iter(violated.iter().take(MAX_LISTED_CONSTRAINTS).map(usize::to_string))
        .join(", ");
    let others = if violated.len() > MAX_LISTED_CONSTRAINTS { " and others" } else { "" };
    let get_distance = |i: usize| lagrangian.compute_distance(i, constraints, scales);
    let furthest =
        violated.iter().copied().max_by(|&a, &b| get_distance(a).total_cmp(&get_distance(b)));
    let furthest = furthest.unwrap_or(0);
    let value = constraints.values[furthest];
    Error::from(ErrorKind::Infeasible).noting(format!(
        "this concerns constraints {listed}{others}, of which {furthest} ended furthest off, at {} and {:.1e} from its limit",
        Readable(value, 7),
        lagrangian.compute_violation(furthest, value).abs()
    ))
}
