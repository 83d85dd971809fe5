//! Chooses a model's [`Standardization`] from its data.

use super::link::Link;
use super::loss::Loss;
use super::memory::{VECTORS_PER_VARIABLE, check_memory};
use super::moments::{DataMoments, Moments};
use super::outliers::{RobustCentre, find_robust_centres};
use super::regression::Regression;
use super::sparse_copy::{create_canonical_copy, standardize_canonical_copy};
use super::standardization::Standardization;
use crate::base::prelude::*;
use crate::base::require;
use crate::models::features::Features;
use alloc::sync::Arc;

/// What is subtracted from each column, and from the targets of a linear regression.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Centring {
    None,
    Mean,
    /// The median where outliers set the mean, and the mean elsewhere.
    Robust,
}

/// How the columns are scaled. The two differ only for sparse features.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Scaling {
    /// The loss with its L2 penalty has about the same curvature along every variable.
    EqualCurvature,
    /// The nonzero entries of every column have about the same size. Equal curvature would give a rare column
    /// entries too large for any rate of an update rule. Scales are powers of two, so lazy penalties have few groups.
    EqualEntries,
}

/// The centre of a column or of the targets.
struct Centre {
    value: f64,
    /// The spread of the inliers, if `value` is a median.
    inlier_deviation: Option<f64>,
}

/// The power of two nearest to `size`, or 1 if `size` is not a normal number.
fn round_to_power_of_two(size: f64) -> f64 {
    if size.is_normal() { size.log2().round().exp2() } else { 1.0 }
}

impl<T: Scalar, L: Loss> Regression<'_, T, L> {
    /// This model in standardised variables. It has no L1 penalty, which belongs to the optimizer.
    pub(crate) fn standardize(&self, centring: Centring, scaling: Scaling) -> Result<Self, Error> {
        self.check_standardization_memory()?;
        let mut model = Self { l1: 0.0, ..self.clone() };
        if let Some(matrix) = self.features.as_sparse() {
            let copy = create_canonical_copy(matrix, |row| self.get_row_weight(row) > 0.0);
            model.features = Features::Canonical(Arc::new(copy));
        }
        let standardization = model.choose_standardization(centring, scaling)?;
        if let Features::Canonical(copy) = &mut model.features {
            standardize_canonical_copy(Arc::make_mut(copy), &standardization);
        }
        let Standardization { target_centre, target_unit, value_unit, .. } = standardization;
        model.loss = model.loss.standardize(target_centre, target_unit, value_unit);
        model.l2 = self.standardize_l2(value_unit);
        model.standardization = standardization;
        Ok(model)
    }

    /// Covers the moments, the standardisation and, for sparse features, the canonical copy and the centred one.
    fn check_standardization_memory(&self) -> Result<(), Error> {
        // A copy has an index and a value per entry, and centring at most doubles the entries.
        let copies = if self.features.is_dense() { 0.0 } else { 6.0 * self.entry_count() as f64 };
        let vectors = (VECTORS_PER_VARIABLE / 2) as f64 * self.variable_count() as f64;
        check_memory(copies + vectors, "standardising the features", "use fewer rows or columns")
    }

    /// The L2 strength times `target_unit`²/`value_unit`. That ratio is 1 except for counts.
    fn standardize_l2(&self, value_unit: f64) -> f64 {
        if L::LINK == Link::Log { self.l2 / value_unit } else { self.l2 }
    }

    fn choose_standardization(
        &self,
        centring: Centring,
        scaling: Scaling,
    ) -> Result<Standardization<T>, Error> {
        let moments = self.compute_moments()?;
        let medians = match centring {
            Centring::Robust => self.find_median_centres(&moments),
            _ => Vec::new(),
        };
        let choose_centre = |column: usize, mean: f64| {
            if let Ok(index) = medians.binary_search_by_key(&column, |centre| centre.column) {
                let RobustCentre { median, inlier_deviation, .. } = medians[index];
                return Centre { value: median, inlier_deviation: Some(inlier_deviation) };
            }
            let is_centred = centring != Centring::None && moments.can_centre(column);
            Centre { value: if is_centred { mean } else { 0.0 }, inlier_deviation: None }
        };

        let mut standardization = self.standardization.clone();
        standardization.has_median_centres = !medians.is_empty();
        let target_centre = choose_centre(self.column_count, moments.target.mean);
        self.set_target_units(&mut standardization, moments.target, target_centre);

        // The curvature along a weight is proportional to rms² + `ridge_size`².
        let ridge_size = (self.standardize_l2(standardization.value_unit) / L::CURVATURE).sqrt();
        for (j, &column) in moments.columns.iter().enumerate() {
            let centre = choose_centre(j, column.mean).value;
            let mut rms = column.compute_rms_about(centre);
            if rms == 0.0 || self.is_constant_up_to_rounding(j, column.mean, rms, moments.target) {
                // Scaling rounding errors up to unit size would give them a huge weight. Shrink the column until its
                // derivative is below the rounding error of an ordinary column's.
                rms *= Float::sqrt(self.row_count as f64) / T::EPSILON;
                standardization.constant_columns.push(j);
            }
            let size = match (scaling, moments.densities.get(j)) {
                (Scaling::EqualEntries, Some(density)) => {
                    round_to_power_of_two((rms / density.sqrt()).hypot(ridge_size))
                }
                _ => rms.hypot(ridge_size),
            };
            let scale = T::from_f64(if size == 0.0 { 1.0 } else { 1.0 / size });
            require!(
                scale.is_normal(),
                "the spread of column {j} is beyond the range of {}; rescale it",
                T::NAME
            );
            standardization.set_column(j, T::from_f64(centre), scale);
        }
        Ok(standardization)
    }

    /// The columns whose mean is set by outliers. The targets of a linear regression count as column `column_count`.
    fn find_median_centres(&self, moments: &DataMoments) -> Vec<RobustCentre> {
        let means = moments.columns.iter().map(|column| column.mean).enumerate();
        let centred_columns = means.filter(|&(j, _)| moments.can_centre(j));
        let target =
            (L::LINK == Link::Identity).then_some((self.column_count, moments.target.mean));
        let get_entry = |row: usize, j: usize| match j < self.column_count {
            true => self.get_raw_feature(row, j).as_f64(),
            false => self.loss.get_target(row),
        };
        let rows = self.iter_weighted_rows().map(|(row, _)| row);
        find_robust_centres(rows, centred_columns.chain(target), get_entry)
    }

    /// Sets the centre and the unit of the targets, and the unit of the loss. Classes have none.
    fn set_target_units(
        &self,
        standardization: &mut Standardization<T>,
        target: Moments,
        centre: Centre,
    ) {
        match L::LINK {
            Link::Identity => {
                // Under a robust loss, the weights have the scale of the inliers.
                let inlier_deviation = self.loss.robust_loss().and(centre.inlier_deviation);
                let size = inlier_deviation.unwrap_or(target.compute_rms_about(centre.value));
                standardization.target_centre = centre.value;
                standardization.target_unit = round_to_power_of_two(size);
                standardization.value_unit = standardization.target_unit.powi(2);
            }
            Link::Log => standardization.value_unit = round_to_power_of_two(target.mean),
            Link::Logit | Link::Softmax => {}
        }
    }
}
