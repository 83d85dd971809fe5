//! The settings of a run, its loop, and what observes or saves it.

#[cfg(feature = "serde")]
mod autosave;
mod compiled;
mod control;
mod convergence;
mod main_loop;
mod method;
mod minimize;
mod observer;
mod optimizer;
mod report;
#[cfg(feature = "serde")]
mod resume;
mod run;
mod setup;
mod state;
mod stepper;
mod validation;
#[cfg(feature = "serde")]
mod verification;

#[cfg(feature = "serde")]
pub use autosave::*;
pub(crate) use method::Method;
pub use minimize::*;
pub use observer::*;
pub use optimizer::*;
pub(crate) use run::RunResult;
pub(crate) use setup::validate_point;
pub use stepper::*;
pub use validation::*;
