//! A fitted network.

use super::layers::Layers;
use crate::base::prelude::*;
use crate::base::{Solution, require, reserved};
use crate::models::features::Features;
use crate::models::linear::{Link, apply_softmax};

/// A fitted [`Network`](super::Network). With the feature `serde` it can be saved in any format.
#[derive(Clone, Debug, PartialEq)]
pub struct NetworkFit<T = f64> {
    /// The run's outcome. Its `x` holds the weights, for standardised inputs.
    pub solution: Solution<T>,
    pub(crate) layers: Layers,
    /// An input is (feature − centre)·scale.
    pub(crate) centres: Vec<T>,
    pub(crate) scales: Vec<T>,
    /// A regressor predicts `target_centre` + `target_unit`·output.
    pub(crate) target_centre: f64,
    pub(crate) target_unit: f64,
    pub(crate) link: Link,
}

impl<T: Scalar> NetworkFit<T> {
    /// A prediction for each row of `features`: the target, or the probabilities of all classes in turn.
    ///
    /// # Errors
    ///
    /// Unless `features` is a whole number of rows, all finite, and the predictions fit in memory.
    pub fn predict(&self, features: &[T]) -> Result<Vec<T>, Error> {
        let column_count = self.centres.len();
        let row_count = Features::Dense(features).count_rows(column_count)?;
        let mut predictions = reserved(row_count.saturating_mul(self.layers.output_count()))?;
        require!(
            self.solution.x.len() == self.layers.variable_count(),
            "the solution no longer has the network's number of weights"
        );
        for block in features.chunks(self.layers.count_block_rows() * column_count) {
            predictions.extend(self.predict_block(block)?.into_iter().map(T::from_f64));
        }
        Ok(predictions)
    }

    fn predict_block(&self, features: &[T]) -> Result<Vec<f64>, Error> {
        let terms = features.iter().zip(self.centres.iter().zip(&self.scales).cycle());
        let mut input = reserved(features.len())?;
        input.extend(terms.map(|(&feature, (&centre, &scale))| (feature - centre) * scale));
        let outputs = self.layers.forward(&self.solution.x, input)?.pop().unwrap_or_default();

        let mut predictions = reserved(outputs.len())?;
        predictions.extend(outputs.into_iter().map(T::as_f64));
        for row in predictions.chunks_exact_mut(self.layers.output_count()) {
            match self.link {
                Link::Softmax => _ = apply_softmax(row),
                _ => row[0] = self.target_centre + self.target_unit * row[0],
            }
        }
        Ok(predictions)
    }
}
