//! Neural networks.

mod fitted;
mod layers;
mod perceptron;

pub use fitted::NetworkFit;
pub use layers::Activation;
pub use perceptron::Network;

#[cfg(feature = "serde")]
pub(super) use layers::Layers;
