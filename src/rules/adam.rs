use super::{Applied, Step, UpdateRule, check_fraction};
use crate::base::prelude::*;
use crate::base::{BoxError, check_non_negative, check_positive};

/// Adam (Kingma and Ba, 2015), as in `torch.optim.Adam`. At step t, with g ← g + weight_decay·x:
///
/// m ← β₁m + (1 − β₁)g, v ← β₂v + (1 − β₂)g², x ← x − rate·m̂ / (√v̂ + ε),
///
/// where m̂ = m / (1 − β₁ᵗ) and v̂ = v / (1 − β₂ᵗ).
///
/// ```
/// use thalweg::{Adam, Optimizer};
///
/// let mut x = [0.0_f64];
/// Optimizer::new(Adam { beta2: 0.99, ..Adam::default() }, 0.1).updater(1)?.step(&mut x, &[500.0])?;
/// assert!((x[0] + 0.1).abs() < 1e-9); // The first step is as long as the rate.
/// # Ok::<(), thalweg::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Adam {
    /// β₁, the memory of the mean gradient. The default is 0.9.
    pub beta1: f64,
    /// β₂, the memory of the mean square. The default is 0.999.
    pub beta2: f64,
    /// ε, which keeps the divisor above zero. The default is 1e-8.
    pub epsilon: f64,
    /// Adds this times x to the gradient. The default is 0.
    pub weight_decay: f64,
    /// Whether to divide by the largest v so far (Reddi, Kale and Kumar, 2018). The default is no.
    pub amsgrad: bool,
}

impl Default for Adam {
    fn default() -> Self {
        Self { beta1: 0.9, beta2: 0.999, epsilon: 1e-8, weight_decay: 0.0, amsgrad: false }
    }
}

impl Adam {
    /// The step, for which `decay` turns x and g into the x to step from and the g to average.
    #[inline(always)]
    pub(super) fn step<T: Scalar>(
        &self,
        step: Step<'_, T>,
        decay: impl Fn(T, T) -> (T, T) + Copy + Sync,
    ) -> Applied {
        let unbiased = |beta: f64| 1.0 - beta.powf(step.count as f64);
        // Both corrections move out of the loop, into the rate and ε.
        let root = unbiased(self.beta2).sqrt();
        let rate = step.rate * root / unbiased(self.beta1);
        let [share1, beta2, share2, epsilon, rate] =
            [1.0 - self.beta1, self.beta2, 1.0 - self.beta2, self.epsilon * root, rate]
                .map(T::from_f64);
        let average = move |x: T, g: T, m: &mut T, v: &mut T| {
            let (x, g) = decay(x, g);
            (*m, *v) = (*m + share1 * (g - *m), beta2 * *v + share2 * g * g);
            x
        };
        let descend = move |x: T, m: T, v: T| x - rate * m / (v.sqrt() + epsilon);
        if !self.amsgrad {
            return step.apply(
                #[inline(always)]
                move |x, g, [m, v]| descend(average(x, g, m, v), *m, *v),
            );
        }
        step.apply(
            #[inline(always)]
            move |x, g, [m, v, most]| {
                let x = average(x, g, m, v);
                *most = if *v > *most { *v } else { *most };
                descend(x, *m, *most)
            },
        )
    }
}

impl<T: Scalar> UpdateRule<T> for Adam {
    fn name(&self) -> &str {
        "adam"
    }

    fn update(&self, step: Step<'_, T>) -> Applied {
        let decay = T::from_f64(self.weight_decay);
        if decay == T::zero() {
            self.step(step, |x, g| (x, g))
        } else {
            self.step(step, move |x, g| (x, g + decay * x))
        }
    }

    fn buffers(&self) -> usize {
        2 + usize::from(self.amsgrad)
    }

    fn check(&self) -> Result<(), BoxError> {
        check_fraction::<T>("beta1", self.beta1)?;
        check_fraction::<T>("beta2", self.beta2)?;
        check_positive::<T>("epsilon", self.epsilon)?;
        Ok(check_non_negative::<T>("the weight decay", self.weight_decay)?)
    }

    fn is_normalised(&self) -> bool {
        true
    }

    fn decays_weights(&self) -> bool {
        self.weight_decay > 0.0
    }
}
