//! Evaluates one of the user's functions, in whichever form it was given.

use super::budget::Budget;
use super::differences::{DifferenceContext, GradientDifferences, compute_difference_jacobian};
use super::interrupt::Interrupt;
use super::options::DerivativeOrder;
use super::point::ConstraintValues;
use super::residuals::ResidualEvaluation;
use super::row_blocks::RowBlocks;
use crate::base::prelude::*;
use crate::base::{BoxError, reset_to_zeros, widen};
use crate::problem::{Function, JacobianKind, Problem, Robust, Structure};

/// A function with the buffers that its form needs. The others stay empty.
pub(crate) struct FunctionEvaluator<'a, T> {
    pub(super) function: Function<'a, T>,
    gradient_differences: GradientDifferences<T>,
    pub(super) row_blocks: RowBlocks<T>,
    pub residuals: ResidualEvaluation<T>,
}

impl<'a, T: Scalar> FunctionEvaluator<'a, T> {
    pub fn new(function: Function<'a, T>) -> Self {
        Self {
            function,
            gradient_differences: GradientDifferences::default(),
            row_blocks: RowBlocks::default(),
            residuals: ResidualEvaluation::default(),
        }
    }

    /// Returns the value at `x`, without the L1 penalty, and writes the gradient if `order` requires it.
    /// The caller has charged the first call, and `context` charges those of finite differences.
    pub(super) fn evaluate(
        &mut self,
        x: &[T],
        gradient: &mut [T],
        order: DerivativeOrder,
        context: &mut DifferenceContext<'_, T>,
    ) -> Result<T, BoxError> {
        let region = context.region;
        let requires_gradient = |value: f64| {
            value.is_finite() && order.requires_gradient_at(value + region.compute_penalty(x))
        };
        match &mut self.function {
            Function::WithGradient(function) => function(x, gradient),
            Function::ValueOnly(function) => {
                let value = function(x)?;
                if requires_gradient(value.as_f64()) {
                    let differences = &mut self.gradient_differences;
                    differences.compute(function, (x, value), order.scheme(), context, gradient)?;
                } else {
                    gradient.fill(T::nan());
                }
                Ok(value)
            }
            Function::FiniteSum(sum) => {
                if let DerivativeOrder::ValueThenGradient { .. } = order {
                    let value = self.row_blocks.compute_value(&**sum, x, gradient)?;
                    if !requires_gradient(value.as_f64()) {
                        gradient[0] = T::nan();
                        return Ok(value);
                    }
                }
                self.row_blocks.compute_value_and_gradient(&**sum, x, gradient)
            }
            Function::Residuals(function, structure) => {
                let uses_differences = structure.jacobian_kind == JacobianKind::FiniteDifferences;
                let calls_for_jacobian =
                    !uses_differences && !matches!(order, DerivativeOrder::Value);
                let evaluation = &mut self.residuals;
                let value = evaluation.compute_value(function, structure, x, calls_for_jacobian)?;
                let takes_differences = uses_differences && requires_gradient(value);
                if takes_differences {
                    let outputs = &mut evaluation.outputs;
                    compute_difference_jacobian(function, x, order.scheme(), context, outputs)?;
                }
                // A Jacobian that came with the residuals is used at any value, since a line search interpolates it.
                if takes_differences || calls_for_jacobian && value.is_finite() {
                    evaluation.compute_gradient(structure.loss, gradient)?;
                } else {
                    gradient.fill(T::nan());
                }
                Ok(T::from_f64(value))
            }
        }
    }

    /// The value alone, by one call. `scratch` holds a zero for each variable, and may be overwritten.
    pub fn compute_value(&mut self, x: &[T], scratch: &mut [T]) -> Result<T, BoxError> {
        match &mut self.function {
            Function::WithGradient(function) => function(x, scratch),
            Function::ValueOnly(function) => function(x),
            Function::FiniteSum(sum) => self.row_blocks.compute_value(&**sum, x, scratch),
            Function::Residuals(function, structure) => {
                self.residuals.compute_value(function, structure, x, false).map(T::from_f64)
            }
        }
    }
}

/// The functions of a [`Problem`], ready for any number of runs.
pub(crate) struct ProblemFunctions<'a, T> {
    pub structure: Structure,
    pub objective: FunctionEvaluator<'a, T>,
    /// Each function, and whether it is vector-valued.
    constraints: Vec<(FunctionEvaluator<'a, T>, bool)>,
    constraint_gradient: Vec<T>,
}

impl<'a, T: Scalar> ProblemFunctions<'a, T> {
    pub fn new(Problem { objective, constraints, structure }: Problem<'a, T>) -> Self {
        let constraints = constraints.into_iter().map(|constraint| {
            (FunctionEvaluator::new(constraint.function), constraint.is_vector_valued)
        });
        Self {
            structure,
            objective: FunctionEvaluator::new(objective),
            constraints: constraints.collect(),
            constraint_gradient: Vec::new(),
        }
    }

    /// Evaluates every constraint function at `x`. Each may use what remains of the budget in `context`, which
    /// ends with the highest of their counts.
    pub(super) fn evaluate_constraints(
        &mut self,
        x: &[T],
        order: DerivativeOrder,
        context: &mut DifferenceContext<'_, T>,
        outputs: &mut ConstraintValues,
    ) -> Result<(), Interrupt> {
        // A limit on the objective's value does not apply to a constraint.
        let order = match order {
            DerivativeOrder::Value => order,
            _ => DerivativeOrder::GRADIENT,
        };
        let initial_budget: Budget = *context.budget;
        let mut max_count = 0;
        let mut offset = 0;
        for (constraint, is_vector_valued) in &mut self.constraints {
            *context.budget = initial_budget;
            context.budget.charge();
            context.steps.clear();
            reset_to_zeros(&mut self.constraint_gradient, x.len())?;
            let value = constraint.evaluate(x, &mut self.constraint_gradient, order, context);
            let value = [value.map_err(Interrupt::from_objective)?];
            max_count = context.budget.evaluation_count().max(max_count);

            let residual_outputs = &constraint.residuals.outputs;
            let (values, jacobian) = match is_vector_valued {
                true => (&residual_outputs.residuals[..], &residual_outputs.dense_jacobian[..]),
                false => (&value[..], &self.constraint_gradient[..]),
            };
            widen(values, &mut outputs.values[offset..]);
            let jacobian_rows = &mut outputs.jacobian[offset * x.len()..][..values.len() * x.len()];
            jacobian_rows[jacobian.len()..].fill(f64::NAN);
            widen(jacobian, jacobian_rows);
            offset += values.len();
        }
        *context.budget = initial_budget.with_count(max_count);
        Ok(())
    }

    /// Removes any robust loss from the objective's residuals, and returns it.
    pub fn take_loss(&mut self) -> Option<Robust> {
        let Function::Residuals(_, structure) = &mut self.objective.function else { return None };
        structure.loss.take()
    }

    /// Names the part of the last evaluation that was not finite, if the objective has parts.
    pub(super) fn describe_non_finite_term(&self) -> Option<String> {
        self.objective.residuals.describe_non_finite_term(self.structure.residuals?.label)
    }
}
