//! Records and pictures of a run.

#[cfg(feature = "plot")]
pub mod plot;
#[cfg(feature = "progress")]
mod progress_bar;
mod trace;

#[cfg(feature = "progress")]
pub use progress_bar::ProgressBar;
pub use trace::{Record, Trace};
