//! The learning rate, as a function of the step count.

use crate::base::prelude::*;
use crate::base::{check_non_negative, check_positive, require};
use alloc::sync::Arc;
use core::f64::consts::PI;
use core::fmt;

/// A learning rate: a plain `f64`, a schedule, or [`Rate::auto`].
///
/// A schedule is a pure function of `t`, the number of steps already taken. With batches, a step is
/// one batch, so an epoch has `rows.div_ceil(batch_size)` of them.
///
/// ```
/// use thalweg::{Optimizer, Rate};
///
/// let rate = Rate::cosine(0.1, 0.0, 100).warm_up(10);
/// assert_eq!([0, 9, 60, 110, 500].map(|t| rate.at(t).unwrap()), [0.01, 0.1, 0.05, 0.0, 0.0]);
/// let optimizer: Optimizer = Optimizer::momentum(0.9, rate);
/// ```
#[derive(Clone)]
pub struct Rate {
    schedule: Schedule,
    warm_up: u64,
}

#[derive(Clone)]
enum Schedule {
    Constant(f64),
    Step { first: f64, every: u64, factor: f64 },
    InverseTime { first: f64, decay: f64 },
    Cosine { first: f64, last: f64, steps: u64 },
    Function(Arc<dyn Fn(u64) -> f64 + Send + Sync>),
    Auto,
}

impl From<f64> for Rate {
    fn from(rate: f64) -> Self {
        Self::new(Schedule::Constant(rate))
    }
}

impl Rate {
    fn new(schedule: Schedule) -> Self {
        Self { schedule, warm_up: 0 }
    }

    /// A rate that the run finds for itself, for vanilla, momentum and Nesterov descent, and on batches
    /// for Adam and AdamW too.
    ///
    /// With full gradients it follows the local curvature. With batches it is Prodigy's, annealed over
    /// `max_epochs` or over ever longer cycles, and the run ends once a cycle gains next to nothing.
    pub fn auto() -> Self {
        Self::new(Schedule::Auto)
    }

    /// first · factor^⌊t / every⌋, as PyTorch's `StepLR`.
    pub fn step(first: f64, every: u64, factor: f64) -> Self {
        Self::new(Schedule::Step { first, every, factor })
    }

    /// first · factor^t, as PyTorch's `ExponentialLR`.
    pub fn exponential(first: f64, factor: f64) -> Self {
        Self::step(first, 1, factor)
    }

    /// first / (1 + decay·t).
    pub fn inverse_time(first: f64, decay: f64) -> Self {
        Self::new(Schedule::InverseTime { first, decay })
    }

    /// Half a cosine wave from `first` to `last` over `steps` steps, and `last` from then on.
    pub fn cosine(first: f64, last: f64, steps: u64) -> Self {
        Self::new(Schedule::Cosine { first, last, steps })
    }

    /// Your own schedule. A rate that is negative or not finite ends the run with an error.
    pub fn from_fn(schedule: impl Fn(u64) -> f64 + Send + Sync + 'static) -> Self {
        Self::new(Schedule::Function(Arc::new(schedule)))
    }

    /// Climbs in a straight line to the first rate over `steps` steps. The schedule starts then.
    #[must_use]
    pub fn warm_up(self, steps: u64) -> Self {
        Self { warm_up: steps, ..self }
    }

    /// The rate after `t` steps. `None` for [`Rate::auto`].
    pub fn at(&self, t: u64) -> Option<f64> {
        let warm = t.saturating_sub(self.warm_up);
        let rate = match self.schedule {
            Schedule::Constant(rate) => rate,
            Schedule::Step { first, every, factor } => {
                first * factor.powf((warm / every.max(1)) as f64)
            }
            Schedule::InverseTime { first, decay } => first / (1.0 + decay * warm as f64),
            Schedule::Cosine { last, steps, .. } if warm >= steps => last,
            Schedule::Cosine { first, last, steps } => {
                last + (first - last) * (1.0 + (PI * warm as f64 / steps as f64).cos()) / 2.0
            }
            Schedule::Function(ref schedule) => schedule(warm),
            Schedule::Auto => return None,
        };
        Some(if t < self.warm_up { rate * (t + 1) as f64 / self.warm_up as f64 } else { rate })
    }

    #[inline]
    pub(crate) fn constant(&self) -> Option<f64> {
        if let (Schedule::Constant(rate), 0) = (&self.schedule, self.warm_up) {
            Some(*rate)
        } else {
            None
        }
    }

    pub(crate) fn is_auto(&self) -> bool {
        matches!(self.schedule, Schedule::Auto)
    }

    pub(crate) fn is_warming_up(&self, t: u64) -> bool {
        t < self.warm_up
    }

    pub(crate) fn check<T: Scalar>(&self) -> Result<(), Error> {
        let first = match self.schedule {
            Schedule::Constant(rate) => rate,
            Schedule::Step { first, every, factor } => {
                require!(every > 0, "a step schedule's period, `every`, must be at least 1 step");
                require!(
                    factor > 0.0 && factor <= 1.0,
                    "a schedule's factor must be above 0 and at most 1, but it is {factor:?}"
                );
                first
            }
            Schedule::InverseTime { first, decay } => {
                check_non_negative::<f64>("a schedule's decay", decay)?;
                first
            }
            Schedule::Cosine { first, last, steps } => {
                require!(steps > 0, "a cosine schedule must last at least 1 step");
                check_non_negative::<T>("a cosine schedule's last rate", last)?;
                first
            }
            Schedule::Function(_) => return Ok(()),
            Schedule::Auto => {
                require!(
                    self.warm_up == 0,
                    "Rate::auto() takes no warm_up; give a rate or a schedule"
                );
                return Ok(());
            }
        };
        check_positive::<T>("the rate", first)
    }
}

impl fmt::Debug for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.schedule {
            Schedule::Constant(rate) => write!(f, "{rate:?}"),
            Schedule::Step { first, every, factor } => {
                write!(f, "step({first:?}, {every}, {factor:?})")
            }
            Schedule::InverseTime { first, decay } => {
                write!(f, "inverse_time({first:?}, {decay:?})")
            }
            Schedule::Cosine { first, last, steps } => {
                write!(f, "cosine({first:?}, {last:?}, {steps})")
            }
            Schedule::Function(_) => f.write_str("from_fn(..)"),
            Schedule::Auto => f.write_str("auto()"),
        }?;
        if self.warm_up > 0 { write!(f, ".warm_up({})", self.warm_up) } else { Ok(()) }
    }
}
