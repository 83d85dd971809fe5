//! Verifies in `f64` a minimum that a run has found from values and gradients in `T`.
//!
//! A few rows can hold nearly all of the loss or of its curvature, so that a point passes every test on those while the
//! other rows are far from fitted. The Newton step shows this, when it is measured in each row's predictions.

use super::double_precision::DesignRow;
use super::link::Link;
use super::loss::Loss;
use super::newton_step::StepRequest;
use super::regression::Regression;
use super::subproblem::Subproblem;
use crate::base::prelude::*;
use crate::base::{ErrorKind, Solution};
use crate::evaluator::Budget;
use crate::problem::Region;
use crate::solver::NewtonStep;

/// The logistic and exponential losses have |f‴| ≤ f″, so a Newton step that changes every prediction by well under 1
/// is near a minimum (Bach, 2010). On a row that is still saturating, it changes the prediction by about 1.
const MAX_PREDICTION_CHANGE: f64 = 0.25;

/// A saturated row has no curvature left, so its prediction may also change by this fraction of itself.
const MAX_RELATIVE_CHANGE: f64 = 0.01;

impl<T: Scalar, L: Loss> Subproblem<'_, T, L> {
    /// Fails if the Newton step from `point` changes a prediction by more than is possible near a minimum. Both `point`
    /// and `region` are in standard units. Models whose Hessian is too costly to form are not tested.
    pub fn verify_minimum(&mut self, point: &Solution, region: &Region) -> Result<(), Error> {
        let model = self.model;
        if L::LINK == Link::Identity || !self.forms_full_hessian(region) {
            return Ok(());
        }
        self.check_memory(region, "set a tolerance(), which replaces this test of convergence")?;
        let x = &point.x;
        let mut step = NewtonStep {
            target: x.clone().into(),
            hessian_point: vec![f64::NAN; x.len()].into(),
            ..NewtonStep::default()
        };
        let gradient = &model.compute_f64_gradient(x);
        let budget = &Budget::unlimited();
        self.find_step(StepRequest { x, value: point.value, gradient, region, budget }, &mut step);
        let Some((row, change)) = model.find_unconverged_row(x, &step.target) else {
            return Ok(());
        };
        Err(Error::from(ErrorKind::Stalled).noting(format!(
            "the linear prediction of row {row} is still uncertain by {change:.1e}, where a minimum allows \
             {MAX_PREDICTION_CHANGE}; check that row for outliers"
        )))
    }
}

impl<T: Scalar, L: Loss> Regression<'_, T, L> {
    /// The first row with a prediction that the step from `x` to `target`, or the rounding of `x`, changes by more than
    /// is possible near a minimum, and that change. The prediction of a class is relative to the likeliest class.
    fn find_unconverged_row(&self, x: &[f64], target: &[f64]) -> Option<(usize, f64)> {
        let step = Vec::from_iter(target.iter().zip(x).map(|(to, from)| to - from));
        let mut design_row = DesignRow::default();
        let mut predictions = vec![0.0; self.output_count()];
        let mut changes = vec![0.0; self.output_count()];
        let mut magnitudes = vec![0.0; self.output_count()];
        self.iter_weighted_rows().find_map(|(row, _)| {
            self.load_row(row, &mut design_row);
            design_row.compute_predictions(x, &mut predictions);
            design_row.compute_predictions(&step, &mut changes);
            design_row.compute_magnitudes(x, &mut magnitudes);
            let likeliest = (0..predictions.len())
                .max_by(|&a, &b| predictions[a].total_cmp(&predictions[b]))
                .filter(|_| L::LINK == Link::Softmax);
            let get_relative =
                |values: &[f64], k: usize| values[k] - likeliest.map_or(0.0, |class| values[class]);
            (0..predictions.len()).filter(|&k| Some(k) != likeliest).find_map(|k| {
                let change = get_relative(&changes, k).abs().max(T::EPSILON * magnitudes[k]);
                let limit = MAX_RELATIVE_CHANGE * get_relative(&predictions, k).abs();
                (change > MAX_PREDICTION_CHANGE.max(limit)).then_some((row, change))
            })
        })
    }

    /// Lengthens a step that the solver would take for rounding, yet changes a prediction. An outlier that ties
    /// two classes causes this, since it multiplies the difference of their weights.
    pub(super) fn extend_unresolved_step(&self, x: &[f64], target: &mut [f64]) {
        let min_relative_step = 2.0 * T::CBRT_EPSILON;
        let relative_steps =
            target.iter().zip(x).map(|(to, from)| (to - from).abs() / from.abs().max(1.0));
        let relative_step = relative_steps.fold(0.0, f64::max);
        let is_unresolved = 0.0 < relative_step && relative_step < min_relative_step;
        if L::LINK != Link::Identity
            && is_unresolved
            && self.find_unconverged_row(x, target).is_some()
        {
            let factor = min_relative_step / relative_step;
            target.iter_mut().zip(x).for_each(|(to, from)| *to = from + factor * (*to - from));
        }
    }
}
