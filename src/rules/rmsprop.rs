use super::{Applied, Step, UpdateRule, check_fraction};
use crate::base::prelude::*;
use crate::base::{BoxError, check_non_negative, check_positive};

/// RMSprop (Tieleman and Hinton, 2012), as in `torch.optim.RMSprop`. With g ← g + weight_decay·x:
///
/// v ← αv + (1 − α)g², b ← momentum·b + g / (√v + ε), x ← x − rate·b.
///
/// ```
/// use thalweg::{Optimizer, RmsProp};
///
/// let mut x = [0.0_f64];
/// Optimizer::new(RmsProp { alpha: 0.75, ..RmsProp::default() }, 0.1).updater(1)?.step(&mut x, &[500.0])?;
/// assert!((x[0] + 0.2).abs() < 1e-9);
/// # Ok::<(), thalweg::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct RmsProp {
    /// α, the memory of the mean square. The default is 0.99.
    pub alpha: f64,
    /// ε, which keeps the divisor above zero. The default is 1e-8.
    pub epsilon: f64,
    /// Adds this times x to the gradient. The default is 0.
    pub weight_decay: f64,
    /// The share of the last step that the next keeps. The default is 0.
    pub momentum: f64,
    /// Whether v has the squared mean gradient taken off, to leave a variance. The default is no.
    pub centered: bool,
}

impl Default for RmsProp {
    fn default() -> Self {
        Self { alpha: 0.99, epsilon: 1e-8, weight_decay: 0.0, momentum: 0.0, centered: false }
    }
}

impl RmsProp {
    /// The usual settings need one buffer, and so move half as much memory.
    fn is_plain(&self) -> bool {
        self.momentum == 0.0 && !self.centered
    }
}

impl<T: Scalar> UpdateRule<T> for RmsProp {
    fn name(&self) -> &str {
        "rmsprop"
    }

    fn update(&self, step: Step<'_, T>) -> Applied {
        let mean_share = if self.centered { 1.0 - self.alpha } else { 0.0 };
        let [alpha, share, mean_share, epsilon, decay, momentum, rate] = [
            self.alpha,
            1.0 - self.alpha,
            mean_share,
            self.epsilon,
            self.weight_decay,
            self.momentum,
            step.rate,
        ]
        .map(T::from_f64);
        if self.is_plain() {
            return step.apply(
                #[inline(always)]
                move |x, g, [v]| {
                    let g = g + decay * x;
                    *v = alpha * *v + share * g * g;
                    x - rate * (g / (v.sqrt() + epsilon))
                },
            );
        }
        step.apply(
            #[inline(always)]
            move |x, g, [v, mean, b]| {
                let g = g + decay * x;
                *v = alpha * *v + share * g * g;
                *mean += mean_share * (g - *mean);
                // Rounding can take a variance just below zero.
                *b = momentum * *b + g / ((*v - *mean * *mean).abs().sqrt() + epsilon);
                x - rate * *b
            },
        )
    }

    fn buffers(&self) -> usize {
        if self.is_plain() { 1 } else { 3 }
    }

    fn check(&self) -> Result<(), BoxError> {
        check_fraction::<T>("alpha", self.alpha)?;
        check_fraction::<T>("the momentum", self.momentum)?;
        check_positive::<T>("epsilon", self.epsilon)?;
        Ok(check_non_negative::<T>("the weight decay", self.weight_decay)?)
    }

    fn decays_weights(&self) -> bool {
        self.weight_decay > 0.0
    }
}
