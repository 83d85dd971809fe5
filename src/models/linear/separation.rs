//! Detects separation: a direction along which the loss decreases for ever, so that it has no minimum.

use super::dense_hessian::DenseHessian;
use super::double_precision::DesignRow;
use super::link::Link;
use super::loss::Loss;
use super::matrix_free_hessian::{ColumnAccess, MatrixFreeHessian};
use super::rank::{HessianFactor, RankProblem};
use super::regression::Regression;
use super::subproblem::Subproblem;
use crate::base::ErrorKind;
use crate::base::prelude::*;
use crate::evaluator::Budget;
use crate::linalg::infinity_norm;
use crate::problem::Region;
use crate::step::{BoxQp, Hessian};

const ONE_CLASS: &str =
    "all labels are in one class, so the intercept grows without end; fit on rows of both classes";
const EMPTY_CLASS: &str =
    "a class has no row with any weight, so its intercept falls without end; leave that class out";
const NO_COUNTS: &str =
    "all counts are 0, so the intercept falls without end; fit on rows with some events";
const SEPARABLE: &str = "the classes are separable, in all rows or in some, so the weights grow without end; \
                         add a penalty, such as l2(0.01)";
const SEPARABLE_ZEROS: &str = "some counts of 0 are separable from the rest, so the weights grow without end; \
                               add a penalty, such as l2(0.01)";

/// A prediction is saturated if its residual is below a threshold. The first suits a run that has stopped early, and
/// the second excludes rows that are fitted well without being separable.
const SATURATION_THRESHOLDS: [f64; 2] = [1e-2, 1e-5];

/// The projections onto a null space. The second removes the error that the first leaves in `f32`.
const PROJECTION_COUNT: usize = 2;

/// The fraction of its terms' magnitude below which the change of a prediction counts as zero.
fn get_tie_tolerance<T: Scalar>() -> f64 {
    (16.0 * T::EPSILON).max(1e-9)
}

/// Whether `variable` has no bound on the side to which `sign` points.
fn is_unbounded_towards(region: &Region, variable: usize, sign: f64) -> bool {
    let (lower, upper) = region.bounds(variable);
    if sign > 0.0 { upper.is_infinite() } else { lower.is_infinite() }
}

/// `direction` with a zero in each entry that would eventually violate a bound.
fn project_on_recession_cone(direction: &[f64], region: &Region) -> Vec<f64> {
    let project = |(j, &entry): (usize, &f64)| {
        if is_unbounded_towards(region, j, entry) { entry } else { 0.0 }
    };
    direction.iter().enumerate().map(project).collect()
}

/// The extremes over all rows of the change in a margin along a direction, each relative to the magnitude of its
/// terms. A positive change lowers that row's loss for ever.
struct MarginRange {
    min: f64,
    max: f64,
}

impl<T: Scalar, L: Loss> Regression<'_, T, L> {
    /// Fails if the best intercepts for zero weights are infinite.
    pub(super) fn check_intercepts(&self, intercepts: &[f64]) -> Result<(), Error> {
        let cause = match L::LINK {
            _ if intercepts.iter().all(|intercept| intercept.is_finite()) => return Ok(()),
            Link::Softmax => EMPTY_CLASS,
            Link::Log => NO_COUNTS,
            _ => ONE_CLASS,
        };
        Err(ErrorKind::Separable(cause).into())
    }

    pub(super) fn may_separate(&self, region: &Region) -> bool {
        L::LINK != Link::Identity && self.l2 == 0.0 && region.l1.is_empty()
    }

    /// The mean loss below which every row is classified correctly, which proves separation. −∞ if no loss proves it.
    pub(super) fn compute_separation_threshold(&self, region: &Region) -> f64 {
        // Bounds that only fix a sign or a minimum magnitude allow any feasible point to be scaled up.
        let is_scalable = |j: usize| {
            let (lower, upper) = region.bounds(j);
            (lower >= 0.0 || lower.is_infinite()) && (upper <= 0.0 || upper.is_infinite())
        };
        if !(self.may_separate(region)
            && L::LINK != Link::Log
            && (0..self.variable_count()).all(is_scalable))
        {
            return f64::NEG_INFINITY;
        }
        // A misclassified row has a loss of at least ln 2.
        let weights = self.iter_weighted_rows().map(|(_, weight)| weight);
        0.99 * core::f64::consts::LN_2 * weights.fold(f64::INFINITY, f64::min)
            / self.row_count as f64
    }

    /// Each row is measured against its own terms, so that an outlier does not hide the changes in the others.
    fn compute_margin_range(&self, direction: &[f64]) -> MarginRange {
        let mut range = MarginRange { min: f64::INFINITY, max: f64::NEG_INFINITY };
        let mut record = |change: f64, magnitude: f64| {
            let margin = if magnitude == 0.0 { 0.0 } else { change / magnitude };
            range.min = range.min.min(if margin.is_nan() { -1.0 } else { margin });
            range.max = range.max.max(margin);
        };
        let mut design_row = DesignRow::default();
        let mut changes = vec![0.0; self.output_count()];
        let mut magnitudes = vec![0.0; self.output_count()];
        for (row, _) in self.iter_weighted_rows() {
            self.load_row(row, &mut design_row);
            design_row.compute_predictions(direction, &mut changes);
            design_row.compute_magnitudes(direction, &mut magnitudes);
            let target = self.loss.get_target(row);
            match L::LINK {
                Link::Softmax => {
                    let class = target as usize;
                    for k in (0..changes.len()).filter(|&k| k != class) {
                        record(changes[class] - changes[k], magnitudes[class] + magnitudes[k]);
                    }
                }
                _ if target == 0.0 => record(-changes[0], magnitudes[0]),
                Link::Logit => record(changes[0], magnitudes[0]),
                // The loss of a positive count rises in both directions.
                _ => record(-changes[0].abs(), magnitudes[0]),
            }
        }
        range
    }

    /// Curvatures that are zero for the predictions that are saturated at `x`, and uniform over the others. `None` if
    /// none is saturated.
    fn mask_saturated_predictions(&self, x: &[f64], threshold: f64) -> Option<Vec<f64>> {
        let mut curvatures = vec![0.0; self.row_count * self.output_count()];
        let mut design_row = DesignRow::default();
        let mut has_saturated = false;
        for (row, weight) in self.iter_weighted_rows() {
            let row_entries = &mut curvatures[row * self.output_count()..][..self.output_count()];
            self.load_row(row, &mut design_row);
            design_row.compute_predictions(x, row_entries);
            self.evaluate_row(row, row_entries);
            let target = self.loss.get_target(row);
            for (k, entry) in row_entries.iter_mut().enumerate() {
                let can_saturate = match L::LINK {
                    Link::Softmax => k != target as usize,
                    Link::Log => target == 0.0,
                    _ => true,
                };
                let residual = entry.abs() / weight * self.standardization.value_unit;
                let is_saturated = can_saturate && residual < threshold;
                has_saturated |= is_saturated;
                *entry = f64::from(!is_saturated);
            }
            let unsaturated_count = row_entries.iter().sum::<f64>().max(1.0);
            row_entries.iter_mut().for_each(|entry| *entry /= unsaturated_count);
        }
        has_saturated.then_some(curvatures)
    }
}

impl<T: Scalar, L: Loss> Subproblem<'_, T, L> {
    /// Fails if `x` reveals a feasible direction that lowers the loss of some rows and raises that of none. The
    /// direction is tested in `f64`.
    pub fn check_separation(
        &self,
        x: &[f64],
        region: &Region,
        budget: &Budget,
    ) -> Result<(), Error> {
        let model = self.model;
        if !model.may_separate(region) {
            return Ok(());
        }
        let Some(mut direction) = self.find_separating_direction(x, region, budget)? else {
            return Ok(());
        };
        model.centre_classes(&mut direction);
        let weights = direction[..model.weight_count()].iter().enumerate();
        let Some((variable, _)) = weights.max_by(|a, b| a.1.abs().total_cmp(&b.1.abs())) else {
            return Ok(());
        };
        let cause = if L::LINK == Link::Log { SEPARABLE_ZEROS } else { SEPARABLE };
        let note = format!("column {} does most to separate them", variable / model.output_count());
        Err(Error::from(ErrorKind::Separable(cause)).noting(note))
    }

    /// Under complete separation the direction is `x` itself. Under quasi-complete separation it is the part of `x` that
    /// the unsaturated rows do not determine (Albert and Anderson, 1984).
    fn find_separating_direction(
        &self,
        x: &[f64],
        region: &Region,
        budget: &Budget,
    ) -> Result<Option<Vec<f64>>, Error> {
        let model = self.model;
        let direction = project_on_recession_cone(x, region);
        if model.compute_margin_range(&direction).min > 0.0 {
            return Ok(Some(direction));
        }
        let remedy = "add a penalty such as l2(1e-6), so that no test for separation is needed";
        self.check_memory(&Region::default(), remedy)?;
        let mut variables = self.list_movable_variables(region);
        variables.retain(|&j| is_unbounded_towards(region, j, x[j]));
        let tolerance = get_tie_tolerance::<T>();
        Ok(SATURATION_THRESHOLDS.into_iter().find_map(|threshold| {
            let curvatures = model.mask_saturated_predictions(x, threshold)?;
            let projection = self.project_on_null_space(x, curvatures, &variables, budget);
            let direction = project_on_recession_cone(&projection, region);
            let margins = model.compute_margin_range(&direction);
            (margins.min >= -tolerance && margins.max > tolerance.sqrt()).then_some(direction)
        }))
    }

    /// The part of `x`, in the sorted `variables`, along which the Hessian for these `curvatures` is zero.
    fn project_on_null_space(
        &self,
        x: &[f64],
        curvatures: Vec<f64>,
        variables: &[usize],
        budget: &Budget,
    ) -> Vec<f64> {
        let model = self.model;
        let curvatures = &curvatures;
        let region = &Region::default();
        let mut projection = vec![0.0; x.len()];
        variables.iter().for_each(|&j| projection[j] = x[j]);
        // The shortest step from x to a minimum of ½xᵀHx ends on its part in the null space.
        let mut project = |hessian: &dyn Hessian| {
            for _ in 0..PROJECTION_COUNT {
                let start = projection.clone();
                let quadratic = BoxQp {
                    x: &start,
                    gradient: &model.multiply_hessian(curvatures, &start).vector,
                    gradient_error: 0.0,
                    hessian,
                    region,
                    movable: variables,
                    accuracy: T::CBRT_EPSILON.powi(2),
                    is_evidence: true,
                    budget,
                };
                quadratic.minimize(&mut projection);
            }
        };
        let tolerance = &self.tolerance;
        if self.forms_full_hessian(region) {
            let matrix = model.compute_hessian(curvatures, variables);
            let gram = &DenseHessian::new(matrix, variables, tolerance.min_pivot_ratio);
            let problem =
                RankProblem { model, tolerance, curvatures: &curvatures, variables, gram };
            match problem.factorize(f64::INFINITY) {
                HessianFactor::Cholesky(_) => project(gram),
                HessianFactor::Householder(hessian) => project(&hessian),
            }
        } else {
            project(&MatrixFreeHessian::new(
                model,
                curvatures,
                tolerance.min_pivot_ratio,
                ColumnAccess::Unused,
            ));
        }
        // A row that touches only entries of rounding size would count their sign as a margin.
        let max_entry = infinity_norm(&projection);
        for (entry, x) in projection.iter_mut().zip(x) {
            if entry.abs() <= get_tie_tolerance::<T>() * max_entry.max(x.abs()) {
                *entry = 0.0;
            }
        }
        projection
    }
}
