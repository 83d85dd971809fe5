//! The [`Evaluator`], and the state that it keeps between iterations.

use super::budget::Budget;
use super::differences::{DifferenceContext, DifferenceSteps};
use super::function::ProblemFunctions;
use super::interrupt::{Interrupt, InterruptCause};
use super::options::{DerivativeOrder, RunOptions};
use super::point::Point;
use super::residuals::ResidualEvaluation;
use super::row_order::{BatchCursor, RowOrder};
use crate::base::prelude::*;
use crate::base::{ErrorKind, NamedArrays, Stop, Stored, copied, require};
use crate::problem::{Function, LazyPoint, SparseBatches};

/// Evaluates the objective for a [`Solver`](crate::Solver).
///
/// It keeps every point within the bounds, takes finite differences if the objective has no gradient, and
/// charges each call to the run's budgets.
///
/// ```
/// # use thalweg::*;
/// #[derive(Clone)]
/// struct BestBound;
///
/// impl Solver for BestBound {
/// #   fn name(&self) -> &str { "example" }
///     fn step(&mut self, iterates: &mut Iterates, evaluator: &mut Evaluator) -> Result<StepOutcome, Interrupt> {
///         let (lower, upper) = evaluator.bounds(0);
///         let is_lower_better = evaluator.evaluate_value(&[lower])? < evaluator.evaluate_value(&[upper])?;
///         let trial = evaluator.evaluate(&[if is_lower_better { lower } else { upper }])?;
///         assert_eq!(evaluator.project_gradient(&trial), [0.0]);
///         Ok(iterates.accept(trial, 1.0))
///     }
/// }
///
/// let solution = minimize(|x: &[f64]| -x[0] * x[0], [0.5], Optimizer::from_solver(BestBound).bound(0, -2.0..=1.0))?;
/// assert!(solution.converged() && solution.x == [-2.0]);
/// # Ok::<(), Error>(())
/// ```
pub struct Evaluator<'run, 'problem, T: Scalar = f64> {
    pub(crate) options: &'run RunOptions,
    state: &'run mut EvaluatorState<T>,
    /// `None` in a `Stepper`, whose owner makes the evaluations.
    functions: Option<&'run mut ProblemFunctions<'problem, T>>,
}

/// The part of an [`Evaluator`] that belongs to the run.
pub(crate) struct EvaluatorState<T> {
    pub budget: Budget,
    /// An upper bound on the calls of any one constraint function. `max_evaluations` limits it too.
    constraint_evaluation_count: u64,
    /// The two counts when the solver's state last changed. A resumed run repeats any later evaluations.
    committed_counts: [u64; 2],
    /// The fewest calls of the objective, and of a constraint function, that give a value and a gradient.
    min_costs: [u64; 2],
    variable_count: usize,
    pub difference_steps: DifferenceSteps,
    /// Scratch: the steps of a constraint are found afresh at each point.
    constraint_difference_steps: DifferenceSteps,
    /// The point that gives each variable its typical size. Empty unless some function takes differences.
    typical_x: Vec<T>,
    row_order: RowOrder,
    /// In a `Stepper`: the batch of the suspended evaluation, if it is on one, and the value that the owner told.
    suspended_batch: Option<BatchCursor>,
    pub told_value: Option<T>,
}

impl<T: Scalar> EvaluatorState<T> {
    pub fn new(options: &RunOptions, start: &[T]) -> Result<Self, Error> {
        let RunOptions { structure, region, stopping_rules, .. } = options;
        let movable_count = (0..start.len()).filter(|&i| !region.is_fixed(i)).count() as u64;
        let uses_differences = [structure.uses_differences, structure.constraints.uses_differences];
        let min_costs = uses_differences.map(|uses| if uses { 1 + 2 * movable_count } else { 1 });
        let min_cost = min_costs[0].max(min_costs[1]);
        let max_evaluations = stopping_rules.max_evaluations.unwrap_or(u64::MAX);
        require!(
            max_evaluations >= min_cost,
            "max_evaluations is {max_evaluations}, but one value and gradient takes {min_cost} evaluations; raise the budget"
        );
        let [step_count, constraint_step_count] =
            uses_differences.map(|uses| if uses { start.len() } else { 0 });
        Ok(Self {
            budget: Budget::new(stopping_rules.max_evaluations, stopping_rules.max_time),
            constraint_evaluation_count: 0,
            committed_counts: [0; 2],
            min_costs,
            variable_count: start.len(),
            difference_steps: DifferenceSteps::new(step_count)?,
            constraint_difference_steps: DifferenceSteps::new(constraint_step_count)?,
            typical_x: copied(&start[..step_count.max(constraint_step_count)])?,
            row_order: match options.batch_size {
                Some(size) => RowOrder::new(structure.row_count, size, options.seed)?,
                None => RowOrder::default(),
            },
            suspended_batch: None,
            told_value: None,
        })
    }

    /// The evaluations that led to the solver's state.
    pub fn committed_count(&self) -> u64 {
        self.committed_counts[0]
    }

    /// Changes the variables' typical sizes. The difference steps are relative to those, so a change discards one.
    pub fn set_typical_x(&mut self, typical_x: &[T]) {
        for (i, (entry, &new)) in self.typical_x.iter_mut().zip(typical_x).enumerate() {
            if core::mem::replace(entry, new) != new {
                self.difference_steps.discard(i);
            }
        }
    }

    /// The rows of the suspended evaluation, or `None` for all of them.
    #[inline]
    pub fn get_suspended_rows(&mut self) -> Option<&[usize]> {
        self.suspended_batch.map(|cursor| self.row_order.get_batch(cursor).0)
    }
}

impl<T: Scalar> Stored for EvaluatorState<T> {
    fn save<'a>(&'a self, _: &str, arrays: &mut NamedArrays<'a>) {
        let [objective_count, constraint_count] = &self.committed_counts;
        objective_count.save("evaluations", arrays);
        if *constraint_count > 0 {
            constraint_count.save("constraints.evaluations", arrays);
        }
        self.difference_steps.save("differences", arrays);
    }

    fn load(&mut self, _: &str, arrays: &NamedArrays<'_>) -> Option<()> {
        let [objective_count, constraint_count] = &mut self.committed_counts;
        objective_count.load("evaluations", arrays)?;
        constraint_count.load("constraints.evaluations", arrays)?;
        self.budget = self.budget.with_count(*objective_count);
        self.constraint_evaluation_count = *constraint_count;
        self.difference_steps.load("differences", arrays)
    }
}

impl<T: Scalar> Evaluator<'_, '_, T> {
    /// The value and gradient at `x`, after it is clamped to the bounds.
    ///
    /// # Errors
    ///
    /// If a budget has run out, the objective fails, or `x` has the wrong length or is not finite.
    pub fn evaluate(&mut self, x: &[T]) -> Result<Point<T>, Interrupt> {
        let mut point = self.create_point(x)?;
        self.evaluate_point(&mut point, DerivativeOrder::GRADIENT)?;
        Ok(point)
    }

    /// The value at `x`, after it is clamped to the bounds. This is one call, even under finite differences.
    ///
    /// # Errors
    ///
    /// As for [`evaluate`](Self::evaluate).
    pub fn evaluate_value(&mut self, x: &[T]) -> Result<T, Interrupt> {
        let mut point = self.create_point(x)?;
        self.evaluate_probe(&mut point, DerivativeOrder::Value)
    }

    /// The lower and upper bound of a variable. They are infinite if it has none.
    pub fn bounds(&self, index: usize) -> (T, T) {
        let (lower, upper) = self.options.region.bounds(index);
        (T::from_f64(lower), T::from_f64(upper))
    }

    /// The gradient at `point`, with a zero for each variable whose bound blocks descent.
    pub fn project_gradient(&self, point: &Point<T>) -> Vec<T> {
        let derivative = |i: usize| T::from_f64(point.face(&self.options.region, i).derivative);
        (0..point.x.len()).map(derivative).collect()
    }

    fn create_point(&self, x: &[T]) -> Result<Point<T>, Error> {
        require!(
            x.len() == self.state.variable_count,
            "the solver asked for a point of length {}, but there are {} variables",
            x.len(),
            self.state.variable_count
        );
        let mut point = Point::new(copied(x)?, self.options.structure.constraints.len())?;
        self.options.region.project(&mut point.x);
        // An objective can be finite at such a point, as `f64::max` discards a NaN.
        if let Some(i) = (0..x.len()).find(|&i| x[i].is_nan() || point.x[i].is_infinite()) {
            return Err(ErrorKind::NotFinite(format!(
                "the solver asked for a point whose entry {i} is {}; check its direction and step length",
                x[i]
            ))
            .into());
        }
        Ok(point)
    }
}

/// The evaluations of the built-in methods, which reuse their buffers.
impl<'run, 'problem, T: Scalar> Evaluator<'run, 'problem, T> {
    #[inline]
    pub(crate) fn new(
        options: &'run RunOptions,
        state: &'run mut EvaluatorState<T>,
        functions: Option<&'run mut ProblemFunctions<'problem, T>>,
    ) -> Self {
        Self { options, state, functions }
    }

    #[inline]
    pub(crate) fn state_mut(&mut self) -> &mut EvaluatorState<T> {
        self.state
    }

    #[inline]
    pub(crate) fn budget(&self) -> &Budget {
        &self.state.budget
    }

    #[inline]
    pub(crate) fn difference_steps(&self) -> &DifferenceSteps {
        &self.state.difference_steps
    }

    /// Records that the solver's state accounts for every evaluation so far.
    #[inline]
    pub(crate) fn commit(&mut self) {
        let state = &mut *self.state;
        state.committed_counts =
            [state.budget.evaluation_count(), state.constraint_evaluation_count];
    }

    /// Evaluates `point` over all rows, if the budgets allow a gradient.
    #[inline]
    pub(crate) fn evaluate_point(
        &mut self,
        point: &mut Point<T>,
        order: DerivativeOrder,
    ) -> Result<(), Interrupt> {
        self.check_budgets(self.state.min_costs)?;
        self.evaluate_mandatory_point(point, order)
    }

    /// Evaluates a point that the run needs whatever time is left, and whose first call it has reserved.
    ///
    /// If `max_evaluations` interrupts the finite differences, `point` still gets their best estimate.
    #[inline(always)]
    pub(crate) fn evaluate_mandatory_point(
        &mut self,
        point: &mut Point<T>,
        order: DerivativeOrder,
    ) -> Result<(), Interrupt> {
        let (smooth_value, exhausted_budget) = self.call_functions(point, order)?;
        point.complete(smooth_value, &self.options.region);
        exhausted_budget.map_or(Ok(()), |stop| Err(Interrupt::from_budget(stop)))
    }

    /// Evaluates a point that is not counted, because the run that wrote the checkpoint has already counted it.
    #[cfg(feature = "serde")]
    pub(crate) fn evaluate_stored_point(
        &mut self,
        point: &mut Point<T>,
        order: DerivativeOrder,
    ) -> Result<(), Interrupt> {
        let budget = core::mem::replace(&mut self.state.budget, Budget::unlimited());
        let constraint_evaluation_count = self.state.constraint_evaluation_count;
        let result = self.evaluate_mandatory_point(point, order);
        self.state.budget = budget;
        self.state.constraint_evaluation_count = constraint_evaluation_count;
        result
    }

    /// Returns the value at `point` without the L1 penalty, and sets its gradient and constraints.
    pub(crate) fn evaluate_probe(
        &mut self,
        point: &mut Point<T>,
        order: DerivativeOrder,
    ) -> Result<T, Interrupt> {
        self.check_budgets([1, 1])?;
        let (smooth_value, exhausted_budget) = self.call_functions(point, order)?;
        self.options.region.limit_active_derivatives(&point.x, &mut point.gradient);
        exhausted_budget.map_or(Ok(smooth_value), |stop| Err(Interrupt::from_budget(stop)))
    }

    /// The inner call of the fast path: returns the value at `point`, and adds to a gradient that the update has
    /// cleared. The caller has checked the budgets for its whole loop.
    #[inline(always)]
    pub(crate) fn evaluate_reserved(&mut self, point: &mut Point<T>) -> Result<T, Interrupt> {
        if let Some(functions) = &mut self.functions
            && let Function::WithGradient(function) = &mut functions.objective.function
        {
            self.state.budget.charge();
            return function(&point.x, &mut point.gradient).map_err(Interrupt::from_objective);
        }
        Ok(self.call_functions(point, DerivativeOrder::GRADIENT)?.0)
    }

    /// Returns the mean value over a batch, and sets the gradient of `point`. That is cleared first, unless it
    /// `is_cleared` already.
    #[inline(always)]
    pub(crate) fn evaluate_batch(
        &mut self,
        point: &mut Point<T>,
        cursor: BatchCursor,
        is_cleared: bool,
    ) -> Result<T, Interrupt> {
        // One evaluation is reserved for the pass over all rows that ends the run.
        self.check_budgets([2, 0])?;
        let Some(functions) = &mut self.functions else { return self.suspend(Some(cursor)) };
        if !is_cleared {
            point.clear_gradient();
        }
        let objective = &mut functions.objective;
        let Function::FiniteSum(sum) = &objective.function else {
            return self.evaluate_reserved(point);
        };
        self.state.budget.charge();
        let rows = self.state.row_order.get_batch(cursor);
        let value = objective.row_blocks.compute_batch(&**sum, &point.x, rows, &mut point.gradient);
        value.map_err(Interrupt::from_objective)
    }

    /// Computes the gradient that an earlier value-only pass at `x` omitted. It counts as part of that pass.
    /// Returns whether it succeeded.
    pub(crate) fn complete_pass(&mut self, x: &[T], gradient: &mut [T]) -> bool {
        let Some(functions) = &mut self.functions else { return false };
        let objective = &mut functions.objective;
        let Function::FiniteSum(sum) = &objective.function else { return false };
        gradient.fill(-T::zero());
        objective.row_blocks.compute_value_and_gradient(&**sum, x, gradient).is_ok()
    }

    /// The residuals and their Jacobian at the last point evaluated, if the objective has any.
    pub(crate) fn get_residuals(&mut self) -> Option<&mut ResidualEvaluation<T>> {
        self.options.structure.residuals?;
        Some(&mut self.functions.as_mut()?.objective.residuals)
    }

    /// Names the part of the last evaluation that was not finite, if the objective has parts.
    pub(crate) fn describe_non_finite_term(&self) -> Option<String> {
        self.functions.as_ref()?.describe_non_finite_term()
    }

    /// An evaluator of sparse batches, if the objective has them.
    pub(crate) fn split_sparse(&mut self) -> Option<SparseEvaluator<'_, T>> {
        let Function::FiniteSum(sum) = &self.functions.as_ref()?.objective.function else {
            return None;
        };
        Some(SparseEvaluator {
            batches: sum.sparse_batches(self.state.variable_count)?,
            state: self.state,
        })
    }

    /// `costs` are the calls of the objective, and of each constraint function.
    #[inline(always)]
    fn check_budgets(&self, [cost, constraint_cost]: [u64; 2]) -> Result<(), Interrupt> {
        let state = &*self.state;
        // The budgets were checked before the evaluation was suspended.
        if state.told_value.is_some() {
            return Ok(());
        }
        let constraint_budget = state.budget.with_count(state.constraint_evaluation_count);
        if constraint_budget.count_remaining() < constraint_cost {
            return Err(Interrupt::from_budget(Stop::MaxEvaluations));
        }
        state.budget.check(cost).map_err(Interrupt::from_budget)
    }

    /// Calls the constraint functions and the objective. Returns the objective's value without the L1 penalty,
    /// and the budget that interrupted their finite differences, if one did.
    #[inline(always)]
    fn call_functions(
        &mut self,
        point: &mut Point<T>,
        order: DerivativeOrder,
    ) -> Result<(T, Option<Stop>), Interrupt> {
        let has_constraints = !self.options.structure.constraints.is_empty();
        let exhausted_budget =
            if has_constraints { self.call_constraints(point, order)? } else { None };
        let Some(functions) = &mut self.functions else { return Ok((self.suspend(None)?, None)) };
        let state = &mut *self.state;
        point.clear_gradient();
        state.budget.charge();
        let mut context = DifferenceContext {
            region: &self.options.region,
            typical_x: &state.typical_x,
            steps: &mut state.difference_steps,
            budget: &mut state.budget,
            exhausted_budget,
        };
        let value =
            functions.objective.evaluate(&point.x, &mut point.gradient, order, &mut context);
        Ok((value.map_err(Interrupt::from_objective)?, context.exhausted_budget))
    }

    /// Calls the constraint functions, which have their own count. Returns the budget that interrupted their
    /// finite differences, if one did.
    #[inline(never)]
    fn call_constraints(
        &mut self,
        point: &mut Point<T>,
        order: DerivativeOrder,
    ) -> Result<Option<Stop>, Interrupt> {
        let Some(functions) = &mut self.functions else { return Ok(None) };
        let state = &mut *self.state;
        let mut context = DifferenceContext {
            region: &self.options.region,
            typical_x: &state.typical_x,
            steps: &mut state.constraint_difference_steps,
            budget: &mut state.budget.with_count(state.constraint_evaluation_count),
            exhausted_budget: None,
        };
        functions.evaluate_constraints(&point.x, order, &mut context, &mut point.constraints)?;
        state.constraint_evaluation_count = context.budget.evaluation_count();
        Ok(context.exhausted_budget)
    }

    /// Returns the value that a `Stepper`'s owner has told, or else suspends the run until it has.
    #[inline]
    fn suspend(&mut self, batch: Option<BatchCursor>) -> Result<T, Interrupt> {
        self.state.suspended_batch = batch;
        let value = self.state.told_value.take().ok_or(Interrupt(InterruptCause::Suspended))?;
        self.state.budget.charge();
        Ok(value)
    }
}

impl<T: Scalar> core::fmt::Debug for Evaluator<'_, '_, T> {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        let evaluations = self.state.budget.evaluation_count();
        f.debug_struct("Evaluator").field("evaluations", &evaluations).finish_non_exhaustive()
    }
}

/// Evaluates batches at a [`LazyPoint`], at a cost that is independent of the number of variables.
pub(crate) struct SparseEvaluator<'a, T> {
    pub batches: Box<dyn SparseBatches<T> + 'a>,
    state: &'a mut EvaluatorState<T>,
}

impl<T: Scalar> SparseEvaluator<'_, T> {
    pub fn budget(&self) -> &Budget {
        &self.state.budget
    }

    /// Returns the batch's mean value, and whether its gradient is finite. The caller has checked the budgets.
    #[inline(always)]
    pub fn evaluate(&mut self, x: &LazyPoint, cursor: BatchCursor) -> Result<(T, bool), Interrupt> {
        self.state.budget.charge();
        let (rows, upcoming_rows) = self.state.row_order.get_batch(cursor);
        self.batches.evaluate(x, rows, upcoming_rows).map_err(Interrupt::from_objective)
    }
}
