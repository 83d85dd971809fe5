use super::{Adam, Applied, Step, UpdateRule};
use crate::base::BoxError;
use crate::base::prelude::*;

/// [`Adam`] with its weight decay kept out of the averages (Loshchilov and Hutter, 2019), as in
/// `torch.optim.AdamW`: x ← (1 − rate·weight_decay)·x, and then Adam's step.
///
/// ```
/// use thalweg::{Adam, AdamW, Optimizer};
///
/// let mut x = [8.0];
/// let rule = AdamW(Adam { weight_decay: 0.5, ..Adam::default() });
/// Optimizer::new(rule, 0.5).updater(1)?.step(&mut x, &[0.0])?;
/// assert_eq!(x, [6.0]);
/// # Ok::<(), thalweg::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct AdamW(
    /// The settings. By default they are Adam's, with a weight decay of 0.01.
    pub Adam,
);

impl Default for AdamW {
    fn default() -> Self {
        Self(Adam { weight_decay: 0.01, ..Adam::default() })
    }
}

impl<T: Scalar> UpdateRule<T> for AdamW {
    fn name(&self) -> &str {
        "adamw"
    }

    fn update(&self, step: Step<'_, T>) -> Applied {
        let keep = T::from_f64(1.0 - step.rate * self.0.weight_decay);
        self.0.step(step, move |x, g| (keep * x, g))
    }

    fn buffers(&self) -> usize {
        UpdateRule::<T>::buffers(&self.0)
    }

    fn check(&self) -> Result<(), BoxError> {
        UpdateRule::<T>::check(&self.0)
    }

    fn is_normalised(&self) -> bool {
        true
    }

    fn decays_weights(&self) -> bool {
        self.0.weight_decay > 0.0
    }
}
