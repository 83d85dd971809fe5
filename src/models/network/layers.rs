//! Fully connected layers: the forward pass and backpropagation, on matrix products.

use crate::base::prelude::*;
use crate::base::{Random, filled, reserved};
use crate::linalg::{Matrix, add_product};

/// The most rows that go through the layers at once.
const MAX_BLOCK_ROWS: usize = 256;

/// The most activations that a block of rows holds, unless a single row has more.
const MAX_BLOCK_ACTIVATIONS: usize = 1 << 21;

/// The function that a hidden unit applies to its weighted sum.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Activation {
    /// max(x, 0). Its kink suits the update rules, but not a quasi-Newton method.
    #[default]
    Relu,
    /// tanh x.
    Tanh,
}

impl Activation {
    #[inline(always)]
    fn apply<T: Scalar>(self, values: &mut [T]) {
        match self {
            // Unlike `max`, the comparison propagates NaN.
            Self::Relu => values
                .iter_mut()
                .for_each(|value| *value = if *value < T::zero() { T::zero() } else { *value }),
            Self::Tanh => values.iter_mut().for_each(|value| *value = value.tanh()),
        }
    }

    /// Multiplies `derivatives` by the derivative of this function where it has the values `activations`.
    #[inline(always)]
    fn backpropagate<T: Scalar>(self, activations: &[T], derivatives: &mut [T]) {
        let units = derivatives.iter_mut().zip(activations);
        match self {
            Self::Relu => units.for_each(|(derivative, &y)| {
                *derivative = if y > T::zero() { *derivative } else { T::zero() }
            }),
            Self::Tanh => units.for_each(|(derivative, &y)| *derivative *= T::one() - y * y),
        }
    }
}

/// A layer's variables are a row of weights for each input, and then a row of biases.
#[derive(Clone, Copy)]
pub(super) struct LayerShape {
    input_count: usize,
    output_count: usize,
}

impl LayerShape {
    pub fn weight_count(self) -> usize {
        self.input_count * self.output_count
    }

    /// Saturates on overflow.
    pub fn variable_count(self) -> usize {
        self.input_count.saturating_add(1).saturating_mul(self.output_count)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Layers {
    /// The units of the input, of each hidden layer and of the output.
    pub widths: Vec<usize>,
    pub activation: Activation,
}

impl Layers {
    pub(super) fn iter_shapes(
        &self,
    ) -> impl DoubleEndedIterator<Item = LayerShape> + ExactSizeIterator {
        self.widths
            .array_windows()
            .map(|&[input_count, output_count]| LayerShape { input_count, output_count })
    }

    /// Saturates on overflow.
    pub fn variable_count(&self) -> usize {
        self.iter_shapes().map(LayerShape::variable_count).fold(0, usize::saturating_add)
    }

    pub fn output_count(&self) -> usize {
        self.widths[self.widths.len() - 1]
    }

    /// The number of rows that go through the layers at once. It depends only on the widths, so the
    /// order of summation is reproducible.
    pub fn count_block_rows(&self) -> usize {
        let activations_per_row = self.widths.iter().copied().fold(1, usize::saturating_add);
        (MAX_BLOCK_ACTIVATIONS / activations_per_row).clamp(1, MAX_BLOCK_ROWS)
    }

    /// Weights that are uniform within ±√(6/(inputs + outputs)) (Glorot and Bengio, 2010), and biases of zero.
    pub fn initialize_weights<T: Scalar>(&self, seed: u64) -> Result<Vec<T>, Error> {
        let mut x = filled(T::zero(), self.variable_count())?;
        let mut random = Random::new(seed, u64::MAX - 1);
        let mut layer_start = 0;
        for shape in self.iter_shapes() {
            let limit = Float::sqrt(6.0 / (shape.input_count + shape.output_count) as f64);
            let weights = &mut x[layer_start..][..shape.weight_count()];
            weights.fill_with(|| T::from_f64(limit * (2.0 * random.unit() - 1.0)));
            layer_start += shape.variable_count();
        }
        Ok(x)
    }

    /// Returns the row-major `input`, the activations of each hidden layer, and the outputs, which are linear.
    #[inline(always)]
    pub fn forward<T: Scalar>(&self, x: &[T], input: Vec<T>) -> Result<Vec<Vec<T>>, Error> {
        let row_count = input.len() / self.widths[0];
        let hidden_layer_count = self.widths.len() - 2;
        let mut activations = vec![input];
        let mut layer_start = 0;
        for (index, shape) in self.iter_shapes().enumerate() {
            let (weights, biases) =
                x[layer_start..][..shape.variable_count()].split_at(shape.weight_count());
            let mut outputs = reserved(row_count * shape.output_count)?;
            (0..row_count).for_each(|_| outputs.extend_from_slice(biases));
            let inputs = Matrix::new(&activations[index], shape.input_count);
            add_product(&mut outputs, inputs, Matrix::new(weights, shape.output_count));
            if index < hidden_layer_count {
                self.activation.apply(&mut outputs);
            }
            activations.push(outputs);
            layer_start += shape.variable_count();
        }
        Ok(activations)
    }

    /// Adds the gradient of a loss to `gradient`. `activations` is the result of [`forward`](Self::forward), with the
    /// outputs replaced by the derivatives of the loss with respect to them.
    #[inline(always)]
    pub fn backward<T: Scalar>(
        &self,
        x: &[T],
        mut activations: Vec<Vec<T>>,
        gradient: &mut [T],
    ) -> Result<(), Error> {
        let mut derivatives = activations.pop().unwrap_or_default();
        let mut layer_end = x.len();
        for (shape, inputs) in self.iter_shapes().zip(&activations).rev() {
            // For outputs A·W + b with derivatives D: ∂/∂W = AᵀD, ∂/∂b sums the rows of D, and ∂/∂A = D·Wᵀ.
            let layer_start = layer_end - shape.variable_count();
            let (weight_gradient, bias_gradient) =
                gradient[layer_start..layer_end].split_at_mut(shape.weight_count());
            let output_derivatives = Matrix::new(&derivatives, shape.output_count);
            add_product(
                weight_gradient,
                Matrix::new(inputs, shape.input_count).transposed(),
                output_derivatives,
            );
            for row in derivatives.chunks_exact(shape.output_count) {
                bias_gradient.iter_mut().zip(row).for_each(|(sum, &derivative)| *sum += derivative);
            }
            if layer_start == 0 {
                break;
            }
            let weights =
                Matrix::new(&x[layer_start..][..shape.weight_count()], shape.output_count);
            let mut input_derivatives = filled(T::zero(), inputs.len())?;
            add_product(&mut input_derivatives, output_derivatives, weights.transposed());
            self.activation.backpropagate(inputs, &mut input_derivatives);
            derivatives = input_derivatives;
            layer_end = layer_start;
        }
        Ok(())
    }
}
