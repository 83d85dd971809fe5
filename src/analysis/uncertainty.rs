//! Finds the covariance at a minimum, from the Jacobian or the Hessian.

use super::Covariance;
use super::active_set::ActiveSet;
use super::evaluation::{Order, PointEvaluator, evaluate_once};
use super::point::{examine, not_finite, region_around};
use super::reduced_lagrangian::ReducedLagrangian;
use crate::base::prelude::*;
use crate::base::{ErrorKind, check_memory, require};
use crate::driver::validate_point;
use crate::evaluator::{DerivativeOrder, DifferenceSteps, ProblemFunctions};
use crate::linalg::TriangularFactor;
use crate::problem::{IntoObjective, Region, Scatter};
use crate::step::{GaussNewtonModel, RANK_TOLERANCE_FACTOR};
use crate::termination::kkt::Basis;
use crate::termination::{Directions, conjugate_directions, difference_intervals};
use alloc::sync::Arc;

/// The work grows with the cube of this.
const MAX_PARAMETERS: usize = 2000;

/// The most square matrices that the computation of a covariance holds at once.
const WORKSPACE_MATRICES: usize = 6;

/// The covariance of the parameters `x`, which must be the minimum of `f`.
///
/// | `f` | Covariance |
/// | --- | --- |
/// | [`residuals`](crate::residuals) | s²·(JᵀJ)⁻¹, where s² is Σr² over the degrees of freedom. Under a robust loss, s² is Huber's estimate. |
/// | Anything else | The inverse Hessian, so `f` must be a negative log-likelihood. A [`FiniteSum`](crate::FiniteSum) is a mean, and counts as its total over the rows. |
/// | [`constrained`](crate::constrained) | The same on the null space of the active constraints, with the Hessian of the Lagrangian for a likelihood. |
///
/// An inequality is active if `x` is at its limit and its multiplier is not zero. The errors are then
/// conditional on that limit, as for an equality. Any other inequality has no effect.
///
/// # Errors
///
/// If `f` fails or is not finite at `x`, if `x` violates a constraint, if a likelihood curves downwards there,
/// or above 2,000 parameters.
///
/// ```
/// use thalweg::{Optimizer, autodiff, covariance, minimize};
///
/// // 25 events were counted. The rate's error is √25.
/// let poisson = autodiff(|rate| rate[0] - 25.0 * rate[0].ln());
/// let solution = minimize(poisson, [1.0], Optimizer::auto())?;
/// assert!((covariance(poisson, &solution.x)?.standard_errors()[0] - 5.0).abs() < 1e-4);
/// # Ok::<(), thalweg::Error>(())
/// ```
pub fn covariance<T: Scalar, Form>(
    f: impl IntoObjective<T, Form>,
    x: impl AsRef<[T]>,
) -> Result<Covariance, Error> {
    covariance_of(&mut ProblemFunctions::new(f.into_problem()), x.as_ref(), &Arc::default())
}

/// [`covariance`](crate::covariance()) with no evaluation outside the bounds. Equal bounds fix a parameter,
/// and its error is zero. One that only rests on a bound gets the error that it would have without it.
///
/// # Errors
///
/// As for [`covariance`](crate::covariance()), or if `x` is outside the bounds.
pub fn covariance_within<T: Scalar, Form>(
    f: impl IntoObjective<T, Form>,
    x: impl AsRef<[T]>,
    lower: impl AsRef<[T]>,
    upper: impl AsRef<[T]>,
) -> Result<Covariance, Error> {
    let region = region_around(x.as_ref(), lower.as_ref(), upper.as_ref())?;
    covariance_of(&mut ProblemFunctions::new(f.into_problem()), x.as_ref(), &region)
}

fn covariance_of<T: Scalar>(
    functions: &mut ProblemFunctions<'_, T>,
    x: &[T],
    region: &Arc<Region>,
) -> Result<Covariance, Error> {
    let structure = functions.structure.clone();
    validate_point("the point", x)?;
    check_size(x.len())?;
    structure.validate(x.len())?;
    let mut evaluator = PointEvaluator::new(functions, region, x)?;
    let limits = Some(&structure.constraints).filter(|constraints| !constraints.is_empty());
    let active_set = limits.map(|limits| ActiveSet::new(&mut evaluator, x, limits)).transpose()?;

    if structure.residuals.is_some() {
        let intervals = structure
            .uses_differences
            .then(|| find_difference_intervals(&mut evaluator, x, region))
            .transpose()?;
        let mut model =
            LinearModel::new(evaluator.functions, x, &evaluator.scales, region, intervals)?;
        let covariance = match &active_set {
            Some(active_set) => model.invert_on_null_space(region, &active_set.basis),
            None => model.invert(region),
        };
        let variance = model.scatter.estimated(covariance.rank());
        return Ok(covariance.times(variance));
    }
    let covariance = match &active_set {
        Some(active_set) => {
            let is_differenced =
                structure.uses_differences || structure.constraints.uses_differences;
            invert_reduced_hessian(&mut evaluator, x, active_set, is_differenced)?
        }
        None => invert_hessian(evaluator.functions, x, &evaluator.scales, region)?,
    };
    Ok(covariance.times((structure.row_count as f64).recip()))
}

pub(crate) fn check_size(parameters: usize) -> Result<(), Error> {
    require!(
        parameters <= MAX_PARAMETERS,
        "a covariance is limited to {MAX_PARAMETERS} parameters, but there are {parameters}; take it of a smaller model"
    );
    check_memory::<f64>(WORKSPACE_MATRICES * parameters * parameters)
}

fn invert_hessian<T: Scalar>(
    functions: &mut ProblemFunctions<'_, T>,
    x: &[T],
    scales: &[T],
    region: &Arc<Region>,
) -> Result<Covariance, Error> {
    let directions = examine(functions, x, scales, region, conjugate_directions)?;
    let message = "the objective curves downwards at the point, so it has no covariance; pass the minimum of a negative log-likelihood";
    let directions = directions.ok_or_else(|| ErrorKind::BadInput(message.into()))?;
    Ok(Covariance::new(directions, T::EPSILON.powf(0.25)))
}

/// Returns Z·(ZᵀHZ)⁻¹·Zᵀ for the Hessian H of the Lagrangian.
fn invert_reduced_hessian<T: Scalar>(
    evaluator: &mut PointEvaluator<'_, '_, T>,
    x: &[T],
    active_set: &ActiveSet,
    is_differenced: bool,
) -> Result<Covariance, Error> {
    let basis = &active_set.basis;
    if basis.independent_indices.is_empty() {
        return Ok(Covariance::new(Directions::default(), 0.0).expand(basis));
    }
    let region = evaluator.region;
    let reduced_x = basis.select(x);
    let reduced_scales = basis.select(&evaluator.scales);
    let bounds = basis.independent_indices.iter().map(|&j| region.bounds(j));
    let (lower, upper): (Vec<T>, Vec<T>) =
        bounds.map(|(lower, upper)| (T::from_f64(lower), T::from_f64(upper))).unzip();
    let reduced_region = region_around(&reduced_x, &lower, &upper)?;

    let mut lagrangian = ReducedLagrangian::new(evaluator, active_set, x);
    let invert = |functions: &mut ProblemFunctions<'_, T>| {
        invert_hessian(functions, &reduced_x, &reduced_scales, &reduced_region)
    };
    let covariance = match is_differenced {
        true => invert(&mut ProblemFunctions::new(
            (|point: &[T]| lagrangian.evaluate(point, &mut [])).into_problem(),
        )),
        false => {
            let function = |point: &[T], gradient: &mut [T]| lagrangian.evaluate(point, gradient);
            invert(&mut ProblemFunctions::new(function.into_problem()))
        }
    }?;
    let free_count = lower.iter().zip(&upper).filter(|(lower, upper)| lower < upper).count();
    if let Some(index) = lagrangian.blocking_index {
        require!(
            covariance.rank() == free_count,
            "the bound of variable {index} leaves no room to measure the curvature along the constraints; widen that bound, or fix the variable"
        );
    }
    Ok(covariance.expand(basis))
}

/// Returns the finite-difference steps that suit the objective at `x`.
fn find_difference_intervals<T: Scalar>(
    evaluator: &mut PointEvaluator<'_, '_, T>,
    x: &[T],
    region: &Arc<Region>,
) -> Result<DifferenceSteps, Error> {
    let scales = evaluator.scales.clone();
    let objective = |point: &[T]| {
        evaluator.evaluate(point, Order::Values).map(|evaluation| T::from_f64(evaluation.value))
    };
    examine(
        &mut ProblemFunctions::new(objective.into_problem()),
        x,
        &scales,
        region,
        difference_intervals,
    )
}

/// (JᵀJ)⁻¹ and the scatter of the residuals, for a `functions` with an exact Jacobian. It takes one evaluation.
#[cfg(feature = "std")]
pub(crate) fn of_residuals<T: Scalar>(
    functions: &mut ProblemFunctions<'_, T>,
    x: &[T],
    region: &Arc<Region>,
) -> Result<(Covariance, Scatter), Error> {
    check_size(x.len())?;
    let mut model = LinearModel::new(functions, x, x, region, None)?;
    Ok((model.invert(region), model.scatter))
}

/// Residuals linearised at the minimum, without their robust loss.
struct LinearModel {
    /// The triangular factor of √2·J, and the norms of its columns.
    factor: TriangularFactor,
    column_norms: Vec<f64>,
    /// The relative error of a column.
    column_error: f64,
    scatter: Scatter,
}

impl LinearModel {
    fn new<T: Scalar>(
        functions: &mut ProblemFunctions<'_, T>,
        x: &[T],
        scales: &[T],
        region: &Arc<Region>,
        difference_steps: Option<DifferenceSteps>,
    ) -> Result<Self, Error> {
        let structure = functions.structure.residuals;
        let accuracy =
            structure.map_or(T::EPSILON, |structure| structure.get_jacobian_accuracy::<T>());
        let loss = functions.take_loss();
        let point = evaluate_once(
            functions,
            x,
            scales,
            region,
            DerivativeOrder::GRADIENT,
            difference_steps,
        )?;
        if !point.value.is_finite() {
            return Err(not_finite());
        }
        let evaluation = &mut functions.objective.residuals;
        let mut jacobian = GaussNewtonModel::default();
        jacobian.assign(evaluation, &mut Vec::new());
        if !jacobian.column_norms.iter().all(|norm| norm.is_finite()) {
            return Err(not_finite());
        }
        if jacobian.factor.is_empty() {
            jacobian.factorise_sparse_rows(x.len(), &mut Vec::new());
        }
        Ok(Self {
            factor: jacobian.factor,
            column_norms: jacobian.column_norms,
            column_error: RANK_TOLERANCE_FACTOR * accuracy,
            scatter: Scatter::new(
                evaluation.outputs.residuals.iter().map(|r| (r.as_f64(), 1.0)),
                loss,
            ),
        })
    }

    /// Returns (JᵀJ)⁻¹, and consumes the factor.
    fn invert(&mut self, region: &Region) -> Covariance {
        let is_free = |j: usize| region.bounds(j).0 < region.bounds(j).1;
        let factor = core::mem::take(&mut self.factor);
        Covariance::of_factor(factor, &self.column_norms, is_free, self.column_error).times(2.0)
    }

    /// Returns Z·(ZᵀJᵀJZ)⁻¹·Zᵀ, which is what eliminating the constraints from the model would give.
    fn invert_on_null_space(&self, region: &Region, basis: &Basis) -> Covariance {
        let variable_count = self.column_norms.len();
        let indices = &basis.independent_indices;
        let mut reduced_factor = TriangularFactor::default();
        if !indices.is_empty() {
            let write_row = |i: usize, row: &mut [f64]| {
                let full_row = self.factor.row(i);
                row.copy_from_slice(&basis.multiply_transposed(full_row));
            };
            let shape = (variable_count, indices.len());
            reduced_factor.assign_qr(shape, &mut Vec::new(), write_row);
        }
        // The error of a column of J·Z is relative to its terms, which may cancel.
        let norms = basis.to_absolute().multiply_transposed(&self.column_norms);
        let is_free = |k: usize| region.bounds(indices[k]).0 < region.bounds(indices[k]).1;
        let reduced = Covariance::of_factor(reduced_factor, &norms, is_free, self.column_error);
        reduced.expand(basis).times(2.0)
    }
}
