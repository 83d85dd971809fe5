use super::{Applied, Step, UpdateRule};
use crate::base::prelude::*;

/// Gradient descent (Cauchy, 1847): x ← x − rate·g.
///
/// ```
/// let mut x = [8.0];
/// thalweg::Optimizer::new(thalweg::Vanilla, 0.25).updater(1)?.step(&mut x, &[16.0])?;
/// assert_eq!(x, [4.0]);
/// # Ok::<(), thalweg::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct Vanilla;

impl<T: Scalar> UpdateRule<T> for Vanilla {
    fn name(&self) -> &str {
        "vanilla"
    }

    #[inline(always)]
    fn update(&self, step: Step<'_, T>) -> Applied {
        let rate = step.rate();
        step.apply(move |x, g, []| x - rate * g)
    }

    fn is_vanilla(&self) -> bool {
        true
    }

    fn gain(&self) -> Option<f64> {
        Some(1.0)
    }
}
