//! A multilayer perceptron.

use super::fitted::NetworkFit;
use super::layers::{Activation, Layers};
use crate::base::prelude::*;
use crate::base::{BoxError, copied, filled, require, reserved, widen};
use crate::driver::{Observers, Optimizer, minimize_with};
use crate::linalg::{map_inline, sum_of, vectorised};
use crate::models::features::Features;
use crate::models::linear::{
    Centring, CrossEntropy, LinearRegression, Loss, Regression, Scaling, SoftmaxRegression,
    SquaredError, Standardization,
};
use crate::problem::{FiniteSum, check_gradient_length};

const DEFAULT_HIDDEN_WIDTH: usize = 100;

/// A network of fully connected layers, on borrowed rows that it standardises as it reads them.
///
/// It is a [`FiniteSum`], so every optimizer, schedule and observer works. Its variables come layer by layer: a row
/// of weights for each of the layer's inputs, and then its biases.
///
/// ```
/// use thalweg::{Optimizer, models::Network};
///
/// let (corners, parity) = ([0.0_f32, 0.0, 0.0, 1.0, 1.0, 0.0, 1.0, 1.0], [0, 1, 1, 0]);
/// let network = Network::classifier(&corners, 2, &parity)?.hidden([16]);
/// let fit = network.fit(Optimizer::adam(0.05).max_epochs(200))?;
/// assert!(fit.predict(&[1.0, 0.0])?[1] > 0.99);
/// # Ok::<(), thalweg::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Network<'a, T: Scalar, L: Loss> {
    /// The rows, targets and penalty, in standard units.
    data: Regression<'a, T, L>,
    layers: Layers,
}

impl<'a, T: Scalar> Network<'a, T, CrossEntropy<'a>> {
    /// A network whose loss is the mean cross-entropy of `classes`, which count from 0.
    ///
    /// # Errors
    ///
    /// As for [`SoftmaxRegression::new`].
    pub fn classifier(
        features: &'a [T],
        columns: usize,
        classes: &'a [usize],
    ) -> Result<Self, Error> {
        Self::from_regression(SoftmaxRegression::new(features, columns, classes)?)
    }

    /// The same network on other rows, with no penalty, as [`Validation`](crate::Validation) needs it.
    ///
    /// # Errors
    ///
    /// If the lengths disagree, a feature is not finite, or a class is new.
    pub fn held_out(&self, features: &'a [T], classes: &'a [usize]) -> Result<Self, Error> {
        self.with_rows(features, self.data.loss.with_classes(classes)?, classes.len())
    }
}

impl<'a, T: Scalar> Network<'a, T, SquaredError<'a, T>> {
    /// A network whose loss is the mean squared error. Its outputs are in units of the targets' spread.
    ///
    /// # Errors
    ///
    /// As for [`LinearRegression::new`].
    pub fn regressor(features: &'a [T], columns: usize, targets: &'a [T]) -> Result<Self, Error> {
        Self::from_regression(LinearRegression::new(features, columns, targets)?)
    }

    /// The same network on other rows, with no penalty, as [`Validation`](crate::Validation) needs it.
    ///
    /// # Errors
    ///
    /// If the lengths disagree, or a value is not finite.
    pub fn held_out(&self, features: &'a [T], targets: &'a [T]) -> Result<Self, Error> {
        let Standardization { target_centre, target_unit, value_unit, .. } =
            self.data.standardization;
        let loss = SquaredError::new(targets)?.standardize(target_centre, target_unit, value_unit);
        self.with_rows(features, loss, targets.len())
    }
}

impl<'a, T: Scalar, L: Loss> Network<'a, T, L> {
    fn from_regression(model: Regression<'a, T, L>) -> Result<Self, Error> {
        let layers = Layers {
            widths: vec![model.column_count, DEFAULT_HIDDEN_WIDTH, model.output_count()],
            activation: Activation::Relu,
        };
        // The layers have their own biases.
        let data = model.standardize(Centring::Mean, Scaling::EqualEntries)?.without_intercept();
        Ok(Self { data, layers })
    }

    fn with_rows(&self, features: &'a [T], loss: L, row_count: usize) -> Result<Self, Error> {
        let features = Features::Dense(features);
        features.check_shape(self.data.column_count, row_count)?;
        Ok(Self {
            data: Regression { features, row_count, loss, l2: 0.0, ..self.data.clone() },
            layers: self.layers.clone(),
        })
    }

    /// The units in each hidden layer. The default is one layer of 100.
    pub fn hidden(mut self, widths: impl AsRef<[usize]>) -> Self {
        self.layers.widths =
            [&[self.data.column_count], widths.as_ref(), &[self.data.output_count()]].concat();
        self
    }

    /// The hidden units' activation. The default is ReLU.
    pub fn activation(mut self, activation: Activation) -> Self {
        self.layers.activation = activation;
        self
    }

    /// Adds `strength`/2 · Σw² to the loss. The biases are never penalised.
    pub fn l2(self, strength: f64) -> Self {
        Self { data: self.data.l2(strength), ..self }
    }

    /// The weights that [`fit`](Self::fit) starts from under this seed, for a run of your own.
    ///
    /// # Errors
    ///
    /// If a hidden layer has no units, or the weights do not fit in memory.
    pub fn initial_weights(&self, seed: u64) -> Result<Vec<T>, Error> {
        self.check_widths()?;
        self.data.check_settings()?;
        self.layers.initialize_weights(seed)
    }

    /// Trains the network, from random weights that the optimizer's `seed` sets.
    ///
    /// # Errors
    ///
    /// As for [`minimize`](crate::minimize()) and [`initial_weights`](Self::initial_weights).
    pub fn fit(&self, optimizer: Optimizer<T>) -> Result<NetworkFit<T>, Error> {
        self.fit_with(optimizer, ())
    }

    /// [`fit`](Self::fit), watched by [`Observers`].
    ///
    /// # Errors
    ///
    /// As for [`fit`](Self::fit), or an error from an observer.
    pub fn fit_with<Form>(
        &self,
        optimizer: Optimizer<T>,
        observers: impl Observers<T, Form>,
    ) -> Result<NetworkFit<T>, Error> {
        let start = self.initial_weights(optimizer.seed.unwrap_or(0))?;
        let solution = minimize_with(self, start, optimizer, observers)?;
        let Standardization { centres, scales, target_centre, target_unit, .. } =
            &self.data.standardization;
        Ok(NetworkFit {
            solution,
            layers: self.layers.clone(),
            centres: copied(centres)?,
            scales: copied(scales)?,
            target_centre: *target_centre,
            target_unit: *target_unit,
            link: L::LINK,
        })
    }

    fn check_widths(&self) -> Result<(), Error> {
        require!(
            !self.layers.widths.contains(&0),
            "a hidden layer has no units; give each at least one"
        );
        Ok(())
    }

    /// The mean loss over `rows`, plus the L2 penalty. Sets `gradient` unless it is empty.
    fn evaluate_batch(&self, x: &[T], rows: &[usize], gradient: &mut [T]) -> Result<T, BoxError> {
        self.check_widths()?;
        self.data.check_batch(rows)?;
        let variable_count = self.layers.variable_count();
        require!(
            x.len() == variable_count,
            "the network has {variable_count} variables, but x has length {}; start from initial_weights()",
            x.len()
        );
        let inverse_row_count = 1.0 / rows.len() as f64;
        let mut total_loss = 0.0;
        gradient.fill(T::zero());
        for block in rows.chunks(self.layers.count_block_rows()) {
            total_loss += vectorised(
                variable_count,
                #[inline(always)]
                || self.evaluate_block(x, block, inverse_row_count, gradient),
            )?;
        }
        let penalty = vectorised(
            variable_count,
            #[inline(always)]
            || self.add_l2_penalty(x, gradient),
        );
        Ok(T::from_f64(inverse_row_count * total_loss + penalty))
    }

    /// Returns the total loss of `rows`, and adds `gradient_scale` times its gradient to `gradient` unless that is empty.
    #[inline(always)]
    fn evaluate_block(
        &self,
        x: &[T],
        rows: &[usize],
        gradient_scale: f64,
        gradient: &mut [T],
    ) -> Result<f64, Error> {
        let mut input = reserved(rows.len() * self.data.column_count)?;
        self.data.load_design_block(rows, |_| T::one(), &mut input);
        let mut activations = self.layers.forward(x, input)?;

        let output_count = self.data.output_count();
        let output_layer = &mut activations[self.layers.widths.len() - 1];
        let mut derivatives = filled(0.0, output_count)?;
        let mut total_loss = 0.0;
        for (&row, outputs) in rows.iter().zip(output_layer.chunks_exact_mut(output_count)) {
            widen(outputs, &mut derivatives);
            // A row counts only its loss above ε², so that the value is constant where its derivatives are flushed.
            let loss = self.data.evaluate_row(row, &mut derivatives) - T::EPSILON.powi(2);
            let is_fitted = loss < 0.0;
            total_loss += if is_fitted { 0.0 } else { loss };
            for (output, &derivative) in outputs.iter_mut().zip(&derivatives) {
                // A negligible derivative would become subnormal in the backward pass, and be slow to multiply.
                let is_negligible = is_fitted || derivative.abs() < T::EPSILON.powi(3);
                *output =
                    T::from_f64(if is_negligible { 0.0 } else { derivative * gradient_scale });
            }
        }
        if !gradient.is_empty() {
            self.layers.backward(x, activations, gradient)?;
        }
        Ok(total_loss)
    }

    /// Returns the L2 penalty, and adds its gradient to `gradient` unless that is empty.
    #[inline(always)]
    fn add_l2_penalty(&self, x: &[T], gradient: &mut [T]) -> f64 {
        if self.data.l2 == 0.0 {
            return 0.0;
        }
        let strength = T::from_f64(self.data.l2);
        let mut layer_start = 0;
        let mut squared_norm = 0.0;
        for shape in self.layers.iter_shapes() {
            let range = layer_start..layer_start + shape.weight_count();
            let weights = &x[range.clone()];
            if let Some(weight_gradient) = gradient.get_mut(range) {
                map_inline(weight_gradient, [weights], |derivative, [weight]| {
                    derivative + strength * weight
                });
            }
            squared_norm += sum_of([weights], |[weight]| weight.as_f64() * weight.as_f64());
            layer_start += shape.variable_count();
        }
        self.data.l2 / 2.0 * squared_norm
    }
}

impl<T: Scalar, L: Loss> FiniteSum<T> for Network<'_, T, L> {
    fn rows(&self) -> usize {
        self.data.row_count
    }

    fn mean_value_and_gradient(
        &self,
        x: &[T],
        rows: &[usize],
        gradient: &mut [T],
    ) -> Result<T, BoxError> {
        check_gradient_length(x, gradient)?;
        self.evaluate_batch(x, rows, gradient)
    }

    fn mean_value(&self, x: &[T], rows: &[usize], _: &mut [T]) -> Result<T, BoxError> {
        self.evaluate_batch(x, rows, &mut [])
    }

    fn has_quick_values(&self) -> bool {
        true
    }

    fn prefetch(&self, row: usize) {
        self.data.prefetch(row);
    }
}
