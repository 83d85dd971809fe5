//! Update rules. A rule sees a gradient and a rate, never the objective.

mod adagrad;
mod adam;
mod adamw;
mod momentum;
mod nesterov;
mod rate;
mod rmsprop;
mod update;
mod updater;
mod vanilla;

pub use adagrad::Adagrad;
pub use adam::Adam;
pub use adamw::AdamW;
pub use momentum::Momentum;
pub use nesterov::Nesterov;
pub use rate::Rate;
pub use rmsprop::RmsProp;
pub(crate) use update::{RuleState, Update};
pub use updater::Updater;
pub use vanilla::Vanilla;

use crate::base::prelude::*;
use crate::base::{BoxError, require, rounded};

/// How a gradient becomes a step. Pass one to [`Optimizer::new`](crate::Optimizer::new).
///
/// A rule gets batches, schedules, clipping, bounds, SIMD and threads for free. It holds only
/// settings: its state lives in buffers that the run owns, and so reaches checkpoints.
///
/// ```
/// use thalweg::{Applied, Optimizer, Step, UpdateRule, minimize};
///
/// /// Steps along the mean of the last two gradients.
/// struct Smoothed;
///
/// impl UpdateRule for Smoothed {
///     fn name(&self) -> &str {
///         "smoothed"
///     }
///
///     fn buffers(&self) -> usize {
///         1
///     }
///
///     fn update(&self, step: Step) -> Applied {
///         let rate = step.rate();
///         step.apply(move |x, g, [last]| x - rate * (g + std::mem::replace(last, g)) / 2.0)
///     }
/// }
///
/// let solution = minimize(|x: &[f64]| x[0] * x[0], [8.0], Optimizer::new(Smoothed, 0.1))?;
/// assert!(solution.converged());
/// # Ok::<(), thalweg::Error>(())
/// ```
pub trait UpdateRule<T: Scalar = f64>: Send + Sync + 'static {
    /// The name in messages and checkpoints. A checkpoint resumes only under the same name.
    fn name(&self) -> &str;

    /// Takes one step, by calling [`Step::apply`].
    fn update(&self, step: Step<'_, T>) -> Applied;

    /// How many numbers the rule keeps per variable. They start at zero.
    fn buffers(&self) -> usize {
        0
    }

    /// Checks the rule's settings when a run starts.
    ///
    /// # Errors
    ///
    /// A message that names the bad setting. It becomes the run's error.
    fn check(&self) -> Result<(), BoxError> {
        Ok(())
    }

    /// The `k` for which a constant gradient `g` leads to steps of `k · rate · g`, if there is one.
    ///
    /// [`l1`](crate::Optimizer::l1) and [`Rate::auto`](crate::Rate::auto) need it, and refuse a rule that has none.
    fn gain(&self) -> Option<f64> {
        None
    }

    /// Whether the rule also pulls `x` towards zero, so that it settles where the gradient is not
    /// zero. A run that fails to converge then names that as the cause.
    fn decays_weights(&self) -> bool {
        false
    }

    /// Whether each entry of a step is about as large as the rate, whatever the gradient's size.
    /// [`Rate::auto`](crate::Rate::auto) then works on batches without a gain.
    fn is_normalised(&self) -> bool {
        false
    }

    /// Whether the step is x − rate·g, which a sparse gradient need not take in full.
    #[doc(hidden)]
    fn is_vanilla(&self) -> bool {
        false
    }
}

/// One step in the making, as an [`UpdateRule`] sees it.
pub struct Step<'a, T = f64> {
    /// The point before the step, if it is not `target`.
    pub(crate) source: Option<&'a [T]>,
    pub(crate) target: &'a mut [T],
    pub(crate) gradient: Gradient<'a, T>,
    pub(crate) state: &'a mut [T],
    pub(crate) rate: f64,
    pub(crate) count: u64,
}

pub(crate) enum Gradient<'a, T> {
    Kept(&'a [T]),
    /// The step clears this gradient, and leaves its norm.
    Spent {
        entries: &'a mut [T],
        norm: &'a mut T,
    },
}

/// Proof that a rule called [`Step::apply`].
pub struct Applied(pub(crate) Effect);

pub(crate) enum Effect {
    Moved,
    NotFinite,
    WrongBuffers { used: usize },
}

impl<T: Scalar> Step<'_, T> {
    /// This step's rate.
    pub fn rate(&self) -> T {
        T::from_f64(self.rate)
    }

    /// This step's number, from 1.
    pub fn count(&self) -> u64 {
        self.count
    }

    /// The point before the step.
    pub fn x(&self) -> &[T] {
        self.source.unwrap_or(self.target)
    }

    /// The gradient, after clipping.
    pub fn gradient(&self) -> &[T] {
        match &self.gradient {
            Gradient::Kept(entries) => entries,
            Gradient::Spent { entries, .. } => entries,
        }
    }

    /// The rule's buffers, one after another, for a rule that mixes variables before it applies.
    pub fn buffers(&mut self) -> &mut [T] {
        self.state
    }

    /// Calls `rule(x, gradient, state)` for each variable, and stores the new `x` that it returns.
    ///
    /// `state` holds that variable's [`buffers`](UpdateRule::buffers). A short `move` closure with
    /// no calls in it is compiled to SIMD code.
    #[inline(always)]
    pub fn apply<const N: usize>(
        self,
        rule: impl Fn(T, T, &mut [T; N]) -> T + Copy + Sync,
    ) -> Applied {
        let len = self.target.len();
        if self.state.len() != N * len {
            return Applied(Effect::WrongBuffers { used: N });
        }
        let mut rest = self.state;
        let state = core::array::from_fn(|_| rest.split_off_mut(..len).unwrap_or_default());
        let finite;
        match self.gradient {
            Gradient::Kept(entries) => {
                finite = crate::linalg::apply_update_rule(
                    self.source,
                    self.target,
                    entries,
                    state,
                    rule,
                );
            }
            Gradient::Spent { entries, norm } => {
                (finite, *norm) = crate::linalg::update_and_clear_gradient(
                    self.source,
                    self.target,
                    entries,
                    state,
                    rule,
                );
            }
        }
        Applied(if finite { Effect::Moved } else { Effect::NotFinite })
    }
}

/// Checks the weight that an average gives to its past.
fn check_fraction<T: Scalar>(name: &str, value: f64) -> Result<(), BoxError> {
    require!(
        (0.0..1.0).contains(&rounded::<T>(value)),
        "{name} must be at least 0 and below 1 in {}, but it is {value:?}; 0.9 is usual",
        T::NAME
    );
    Ok(())
}
