//! The methods that an [`Optimizer`](crate::Optimizer) can name.

use crate::base::prelude::*;
use crate::rules::Rate;
use crate::solver::{BoxedSolver, CompiledRule};
use alloc::sync::Arc;
use core::fmt;

#[derive(Clone)]
pub(crate) enum Method<T: Scalar> {
    Auto,
    Bfgs,
    Lbfgs,
    LevenbergMarquardt,
    Sqp,
    /// `batch_size` is what the constructor implies, which an `Updater`'s caller supplies.
    Rule {
        rule: Arc<dyn CompiledRule<T>>,
        rate: Rate,
        batch_size: Option<usize>,
    },
    /// A user's solver, of which each run takes a copy.
    Custom {
        name: String,
        copy_solver: Arc<dyn Fn() -> BoxedSolver<'static, T> + Send + Sync>,
    },
}

impl<T: Scalar> Method<T> {
    pub fn name(&self) -> &str {
        match self {
            Self::Auto => "auto",
            Self::Bfgs => "bfgs",
            Self::Lbfgs => "lbfgs",
            Self::LevenbergMarquardt => "levenberg_marquardt",
            Self::Sqp => "sqp",
            Self::Rule { rule, .. } => rule.name(),
            Self::Custom { name, .. } => name,
        }
    }

    /// The gain of an update rule, if it has one.
    pub fn gain(&self) -> Option<f64> {
        if let Self::Rule { rule, .. } = self { rule.gain() } else { None }
    }

    #[cfg(feature = "serde")]
    pub fn rate(&self) -> Option<&Rate> {
        if let Self::Rule { rate, .. } = self { Some(rate) } else { None }
    }
}

impl<T: Scalar> fmt::Debug for Method<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())?;
        let Self::Rule { rate, batch_size, .. } = self else { return Ok(()) };
        write!(f, " at rate {rate:?}")?;
        batch_size.map_or(Ok(()), |size| write!(f, " on batches of {size}"))
    }
}
