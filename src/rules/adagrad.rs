use super::{Applied, Step, UpdateRule};
use crate::base::prelude::*;
use crate::base::{BoxError, check_non_negative, check_positive};

/// Adagrad (Duchi, Hazan and Singer, 2011), as in `torch.optim.Adagrad`. With g ← g + weight_decay·x:
///
/// s ← s + g², x ← x − rate·g / (√s + ε).
///
/// PyTorch's `lr_decay` is the schedule [`Rate::inverse_time`](crate::Rate::inverse_time).
///
/// ```
/// use thalweg::{Adagrad, Optimizer};
///
/// let mut x = [0.0_f64];
/// let rule = Adagrad { initial_accumulator: 16.0, ..Adagrad::default() };
/// Optimizer::new(rule, 1.0).updater(1)?.step(&mut x, &[3.0])?;
/// assert!((x[0] + 0.6).abs() < 1e-9);
/// # Ok::<(), thalweg::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Adagrad {
    /// ε, which keeps the divisor above zero. The default is 1e-10.
    pub epsilon: f64,
    /// The value that s starts from. The default is 0.
    pub initial_accumulator: f64,
    /// Adds this times x to the gradient. The default is 0.
    pub weight_decay: f64,
}

impl Default for Adagrad {
    fn default() -> Self {
        Self { epsilon: 1e-10, initial_accumulator: 0.0, weight_decay: 0.0 }
    }
}

impl<T: Scalar> UpdateRule<T> for Adagrad {
    fn name(&self) -> &str {
        "adagrad"
    }

    fn update(&self, step: Step<'_, T>) -> Applied {
        let [epsilon, initial, decay, rate] =
            [self.epsilon, self.initial_accumulator, self.weight_decay, step.rate].map(T::from_f64);
        step.apply(
            #[inline(always)]
            move |x, g, [sum]| {
                let g = g + decay * x;
                *sum += g * g;
                x - rate * (g / ((initial + *sum).sqrt() + epsilon))
            },
        )
    }

    fn buffers(&self) -> usize {
        1
    }

    fn check(&self) -> Result<(), BoxError> {
        check_positive::<T>("epsilon", self.epsilon)?;
        check_non_negative::<T>("the initial accumulator", self.initial_accumulator)?;
        Ok(check_non_negative::<T>("the weight decay", self.weight_decay)?)
    }

    fn decays_weights(&self) -> bool {
        self.weight_decay > 0.0
    }
}
