use super::{Applied, Step, UpdateRule, check_fraction};
use crate::base::BoxError;
use crate::base::prelude::*;

/// Momentum that looks ahead (Nesterov, 1983): v ← βv + g, x ← x − rate·(g + βv).
///
/// ```
/// let mut updater = thalweg::Optimizer::new(thalweg::Nesterov { beta: 0.5 }, 1.0).updater(1)?;
/// let mut x = [0.0];
/// updater.step(&mut x, &[1.0])?;
/// updater.step(&mut x, &[1.0])?;
/// assert_eq!(x, [-1.5 - 1.75]);
/// # Ok::<(), thalweg::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Nesterov {
    /// β, the share of the velocity that a step keeps: at least 0 and below 1.
    pub beta: f64,
}

impl<T: Scalar> UpdateRule<T> for Nesterov {
    fn name(&self) -> &str {
        "nesterov"
    }

    #[inline(always)]
    fn update(&self, step: Step<'_, T>) -> Applied {
        let (beta, rate) = (T::from_f64(self.beta), step.rate());
        step.apply(move |x, g, [v]| {
            *v = beta * *v + g;
            x - rate * (g + beta * *v)
        })
    }

    fn buffers(&self) -> usize {
        1
    }

    fn check(&self) -> Result<(), BoxError> {
        check_fraction::<T>("the momentum, beta,", self.beta)
    }

    fn gain(&self) -> Option<f64> {
        Some(1.0 / (1.0 - self.beta))
    }
}
