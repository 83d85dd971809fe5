//! The validated options of a run, and of one evaluation.

use crate::base::prelude::*;
use crate::base::{check_non_negative, require};
use crate::problem::{Region, Structure};
use alloc::sync::Arc;
use core::time::Duration;

/// The settings of a run. They are not part of its state.
pub(crate) struct RunOptions {
    pub structure: Structure,
    pub region: Arc<Region>,
    pub stopping_rules: StoppingRules,
    /// `None` if every step uses all rows.
    pub batch_size: Option<usize>,
    /// On batches, the epochs from one pass over all rows to the next.
    pub full_pass_period: u64,
    pub seed: u64,
    pub observer_interest: ObserverInterest,
}

impl RunOptions {
    /// Whether the pass after an epoch may take the value alone. A gradient that is computed later is one more call,
    /// which `max_evaluations` might not allow.
    pub fn may_omit_gradients(&self) -> bool {
        self.batch_size.is_some()
            && self.structure.has_quick_values
            && self.observer_interest < ObserverInterest::Gradients
            && self.stopping_rules.tolerance.is_none()
            && self.stopping_rules.max_evaluations.is_none()
    }

    /// For evaluations outside a run, with no budget.
    pub fn without_limits(structure: Structure, region: Arc<Region>) -> Self {
        Self {
            structure,
            region,
            stopping_rules: StoppingRules::default(),
            batch_size: None,
            full_pass_period: 1,
            seed: 0,
            observer_interest: ObserverInterest::Nothing,
        }
    }
}

/// The stopping rules that the caller set.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct StoppingRules {
    pub max_iterations: Option<u64>,
    pub max_epochs: Option<u64>,
    pub max_evaluations: Option<u64>,
    pub max_time: Option<Duration>,
    pub tolerance: Option<f64>,
    pub target: Option<f64>,
    /// The argument of `Optimizer::patience`.
    pub max_epochs_without_improvement: Option<u64>,
}

impl StoppingRules {
    pub fn has_budget(&self) -> bool {
        self.max_iterations.or(self.max_epochs).or(self.max_evaluations).is_some()
            || self.max_time.is_some()
    }

    #[inline]
    pub fn is_tolerance_met<T: Scalar>(&self, gradient_norm: T) -> bool {
        self.tolerance.is_some_and(|tolerance| gradient_norm.as_f64() <= tolerance)
    }

    pub fn validate<T: Scalar>(&self) -> Result<(), Error> {
        check_non_negative::<T>("the tolerance", self.tolerance.unwrap_or(0.0))?;
        require!(
            !self.target.is_some_and(f64::is_nan),
            "the target must be a number, but it is NaN"
        );
        require!(
            self.max_epochs_without_improvement != Some(0),
            "the patience must be at least 1 epoch, but it is 0"
        );
        Ok(())
    }
}

/// How much of a run its observers read. Each level includes those before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum ObserverInterest {
    Nothing,
    /// The point and the value after each pass over all rows.
    Values,
    /// The gradient norm after each pass.
    Gradients,
    /// Every step within an epoch.
    Batches,
}

/// The derivatives that an evaluation must give. A gradient that is not required may be NaN.
#[derive(Clone, Copy, Default)]
pub(crate) enum DerivativeOrder {
    #[default]
    Value,
    /// The gradient too, unless the value with its penalty exceeds `max_value`.
    Gradient { max_value: f64, scheme: DifferenceScheme },
    /// The same, where the value will probably exceed `max_value`. A finite sum then takes it in a pass of its own.
    ValueThenGradient { max_value: f64 },
}

/// The formula for a derivative, if it comes from finite differences.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum DifferenceScheme {
    Central,
    Forward,
}

impl DerivativeOrder {
    /// The gradient at any value, by central differences if it takes any.
    pub const GRADIENT: Self =
        Self::Gradient { max_value: f64::INFINITY, scheme: DifferenceScheme::Central };

    /// The gradient if the value is at most `max_value`.
    pub fn gradient_below(max_value: f64, uses_forward_differences: bool) -> Self {
        let scheme = match uses_forward_differences {
            true => DifferenceScheme::Forward,
            false => DifferenceScheme::Central,
        };
        Self::Gradient { max_value, scheme }
    }

    pub fn requires_gradient_at(self, value: f64) -> bool {
        match self {
            Self::Value => false,
            Self::Gradient { max_value, .. } | Self::ValueThenGradient { max_value } => {
                value <= max_value
            }
        }
    }

    pub fn scheme(self) -> DifferenceScheme {
        match self {
            Self::Gradient { scheme, .. } => scheme,
            Self::Value | Self::ValueThenGradient { .. } => DifferenceScheme::Central,
        }
    }
}
