//! The affine map between the user's variables and the standardised ones in which a model is fitted.
//!
//! Feature xⱼ becomes zⱼ = (xⱼ − cⱼ)·sⱼ. With the target's centre c and unit t, the standardised weights u and
//! intercept u₀ represent
//!
//! ```text
//! wⱼ = t·sⱼ·uⱼ,    b = c + t·u₀ − Σⱼ wⱼ·cⱼ.
//! ```
//!
//! Dense features are converted as they are read, and never copied.

use crate::base::filled;
use crate::base::prelude::*;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Standardization<T> {
    pub centres: Vec<T>,
    pub scales: Vec<T>,
    /// Each scale repeated for every output. Empty if there is one output.
    class_scales: Vec<T>,
    /// The sorted columns that are constant, exactly or up to rounding.
    pub constant_columns: Vec<usize>,
    output_count: usize,
    pub target_centre: f64,
    /// Whether any centre is a median instead of a mean.
    pub has_median_centres: bool,
    /// A power of two, so that the weights convert exactly.
    pub target_unit: f64,
    /// The user's loss divided by the standardised loss. A power of two.
    pub value_unit: f64,
}

impl<T: Scalar> Standardization<T> {
    pub fn identity(column_count: usize, output_count: usize) -> Result<Self, Error> {
        let class_scale_count = if output_count > 1 { column_count * output_count } else { 0 };
        Ok(Self {
            centres: filled(T::zero(), column_count)?,
            scales: filled(T::one(), column_count)?,
            class_scales: filled(T::one(), class_scale_count)?,
            constant_columns: Vec::new(),
            output_count,
            target_centre: 0.0,
            has_median_centres: false,
            target_unit: 1.0,
            value_unit: 1.0,
        })
    }

    pub fn set_column(&mut self, column: usize, centre: T, scale: T) {
        self.centres[column] = centre;
        self.scales[column] = scale;
        if self.output_count > 1 {
            self.class_scales[column * self.output_count..][..self.output_count].fill(scale);
        }
    }

    /// The scale of each weight's column, indexed as the weights are.
    #[inline(always)]
    pub fn weight_scales(&self) -> &[T] {
        if self.output_count > 1 { &self.class_scales } else { &self.scales }
    }

    /// Whether `variable` is the weight of a constant column.
    pub fn is_constant(&self, variable: usize) -> bool {
        self.constant_columns.binary_search(&(variable / self.output_count)).is_ok()
    }

    /// cⱼ·sⱼ for `column` j, or zero for the intercept's column.
    pub fn get_standardized_centre(&self, column: usize) -> f64 {
        let centre = self.centres.get(column);
        centre.map_or(0.0, |centre| centre.as_f64() * self.scales[column].as_f64())
    }

    /// The derivative of the user's `variable` with respect to the standardised one: t·sⱼ, or t for an intercept.
    pub fn get_variable_unit(&self, variable: usize) -> f64 {
        let scale = self.weight_scales().get(variable).map_or(1.0, |scale| scale.as_f64());
        self.target_unit * scale
    }

    /// Converts a `standardized` point to the user's `[weights.., intercepts..]`.
    pub fn unstandardize_point(&self, standardized: &[T], point: &mut [T]) {
        self.unstandardize(self.target_centre, standardized, point);
    }

    /// Converts a difference of two points, in which the target's centre cancels.
    pub fn unstandardize_direction(&self, standardized: &[f64], direction: &mut [f64]) {
        self.unstandardize(0.0, standardized, direction);
    }

    fn unstandardize<U: Scalar>(&self, target_centre: f64, standardized: &[U], output: &mut [U]) {
        let weight_count = self.weight_scales().len();
        let (weights, intercepts) = output.split_at_mut(weight_count);
        for (j, weight) in weights.iter_mut().enumerate() {
            *weight = U::from_f64(self.get_variable_unit(j) * standardized[j].as_f64());
        }
        for (k, intercept) in intercepts.iter_mut().enumerate() {
            let at_centres =
                target_centre + self.target_unit * standardized[weight_count + k].as_f64();
            *intercept = U::from_f64(at_centres - self.compute_intercept_shift(weights, k));
        }
    }

    /// The inverse of [`unstandardize_point`](Self::unstandardize_point).
    pub fn standardize_point(&self, point: &[T]) -> Vec<T> {
        let rescale =
            |(j, entry): (usize, &T)| T::from_f64(entry.as_f64() / self.get_variable_unit(j));
        let mut standardized = Vec::from_iter(point.iter().enumerate().map(rescale));
        self.standardize_intercepts(point, &mut standardized);
        standardized
    }

    /// Overwrites the intercepts in `standardized` with those that the user's `point` represents. Returns the largest
    /// change.
    pub fn standardize_intercepts(&self, point: &[T], standardized: &mut [T]) -> f64 {
        let (weights, intercepts) = point.split_at(self.weight_scales().len());
        let mut max_change: f64 = 0.0;
        for (k, entry) in standardized[weights.len()..].iter_mut().enumerate() {
            let at_centres = intercepts[k].as_f64() + self.compute_intercept_shift(weights, k);
            let intercept = T::from_f64((at_centres - self.target_centre) / self.target_unit);
            max_change = max_change.max((*entry - intercept).abs().as_f64());
            *entry = intercept;
        }
        max_change
    }

    /// Σⱼ wⱼ·cⱼ over the user's `weights` of one `output`.
    fn compute_intercept_shift<U: Scalar>(&self, weights: &[U], output: usize) -> f64 {
        let terms = weights[output..].iter().step_by(self.output_count).zip(&self.centres);
        terms.map(|(weight, centre)| weight.as_f64() * centre.as_f64()).sum()
    }

    /// Converts a standardised gradient g in place: ∂f/∂wⱼ = (`value_unit`/t)·(gⱼ/sⱼ + cⱼ·g₀).
    pub fn unstandardize_gradient(&self, gradient: &mut [T]) {
        let weight_count = self.weight_scales().len();
        let get_or_zero =
            |values: &[T], index: usize| values.get(index).map_or(0.0, |value| value.as_f64());
        // The intercepts come last, so every weight reads their unconverted derivatives.
        for j in 0..gradient.len() {
            let intercept_derivative = get_or_zero(gradient, weight_count + j % self.output_count);
            let centre = get_or_zero(&self.centres, j / self.output_count);
            let unscaled = gradient[j].as_f64() * self.target_unit / self.get_variable_unit(j);
            let derivative = unscaled + centre * intercept_derivative;
            gradient[j] = T::from_f64(self.value_unit / self.target_unit * derivative);
        }
    }

    /// The infinity norm of the linear map [`unstandardize_gradient`](Self::unstandardize_gradient).
    pub fn compute_gradient_gain(&self) -> f64 {
        let columns = self.scales.iter().zip(&self.centres);
        let row_sums = columns.map(|(scale, centre)| 1.0 / scale.as_f64() + centre.as_f64().abs());
        self.value_unit / self.target_unit * row_sums.fold(1.0, f64::max)
    }
}

#[test]
fn standardized_point_gives_the_same_predictions_and_round_trips() {
    let mut standardization = Standardization::identity(1, 1).unwrap();
    standardization.set_column(0, 10.0, 0.5);
    standardization.target_centre = 3.0;
    standardization.target_unit = 4.0;
    let standardized = [1.5, -2.0];
    let mut point = [0.0; 2];
    standardization.unstandardize_point(&standardized, &mut point);
    let feature = 14.0;
    assert_eq!(point[0] * feature + point[1], 3.0 + 4.0 * (1.5 * (feature - 10.0) * 0.5 - 2.0));
    assert_eq!(standardization.standardize_point(&point), standardized);
}
