//! Gradient descent and its relatives: one call, no tuning, and an `Ok` that can be trusted.
//!
//! ```
//! use thalweg::{Optimizer, minimize};
//!
//! let rosenbrock = |p: &[f64]| (1.0 - p[0]).powi(2) + 100.0 * (p[1] - p[0] * p[0]).powi(2);
//! let solution = minimize(rosenbrock, [-1.2, 1.0], Optimizer::auto())?;
//! assert!(solution.converged() && (solution.x[0] - 1.0).abs() < 1e-6);
//! # Ok::<(), thalweg::Error>(())
//! ```
//!
//! | To | Use |
//! | --- | --- |
//! | Minimise a function | [`minimize`], with an [`Optimizer`] |
//! | Get exact gradients without writing them | [`autodiff()`], or [`autodiff_rows`] for data |
//! | Fit a curve, with error bars | `models::Curve` |
//! | Minimise a sum of squares | [`residuals`], or `autodiff_residuals` for large sparse ones |
//! | Add constraints | [`constrained`] |
//! | Get standard errors | [`covariance()`] |
//! | Fit a linear, logistic, softmax or Poisson regression | [`models`] |
//! | Train a small network | [`models::Network`] |
//! | Watch, stop, validate or save a run | [`minimize_with`], with [`Observers`] |
//! | Own the loop | [`Stepper`], or [`Updater`] for the bare update |
//! | Write an update rule, or a whole method | [`UpdateRule`], [`Solver`] |
//! | Examine a point, or search many | [`check_gradient`], [`classify`], [`multi_start()`] |
//!
//! | Feature | Default | Adds |
//! | --- | --- | --- |
//! | `std` | yes | `autodiff`, `max_time`, and the choice of SIMD instructions at run time |
//! | `parallel` | yes | Threads for long vectors and many rows, by rayon |
//! | `faer` | no | Sparse Cholesky factorisation, for large least-squares problems |
//! | `serde` | no | `Checkpoint`, `Autosave` and saved fits |
//! | `progress` | no | `ProgressBar` |
//! | `plot` | no | The `plot` module, which draws SVG |
//!
//! With no features the crate is `no_std`, and needs only `alloc`.
#![no_std]
#![warn(missing_docs)]

extern crate alloc;
#[cfg(any(feature = "std", test))]
extern crate std;

// Each directory uses only those before it in this list. `.ci/layers` reads the order from here.
mod base;

mod linalg;

mod problem;

mod evaluator;

mod rules;

mod step;

mod termination;

mod solver;

#[cfg(feature = "serde")]
mod checkpoint;

mod driver;

#[cfg(feature = "std")]
mod autodiff;

mod analysis;

pub mod models;

mod report;

pub use analysis::{
    Covariance, Survey, check_gradient, classify, classify_within, covariance, covariance_within,
    multi_start,
};
#[cfg(feature = "std")]
pub use autodiff::{
    Autodiff, AutodiffRows, Blocks, Var, autodiff, autodiff_residuals, autodiff_rows,
};
pub use base::{
    BoxError, ConstraintReport, Error, ErrorKind, Evidence, NamedArrays, Scalar, Solution, Stop,
};
#[cfg(feature = "serde")]
pub use checkpoint::Checkpoint;
#[cfg(feature = "serde")]
pub use driver::Autosave;
pub use driver::{
    Observer, Observers, Optimizer, Progress, Request, Stepper, Strength, Validation, minimize,
    minimize_with,
};
pub use evaluator::{Evaluator, Interrupt, Point};
pub use problem::{
    Constrained, FiniteSum, IntoObjective, Objective, Residuals, Robust, constrained, residuals,
};
#[cfg(feature = "progress")]
pub use report::ProgressBar;
#[cfg(feature = "plot")]
pub use report::plot;
pub use report::{Record, Trace};
pub use rules::{
    Adagrad, Adam, AdamW, Applied, Momentum, Nesterov, Rate, RmsProp, Step, UpdateRule, Updater,
    Vanilla,
};
pub use solver::{Iterates, Solver, StepOutcome, TestReport, TestTrigger};
pub use termination::Shape;

/// Compiles and runs the code in the manual.
#[cfg(all(doctest, feature = "serde"))]
#[doc = include_str!("../README.md")]
#[doc = include_str!("../docs/optimizers.md")]
#[doc = include_str!("../docs/stopping.md")]
#[doc = include_str!("../docs/fitting.md")]
#[doc = include_str!("../docs/constraints.md")]
#[doc = include_str!("../docs/models.md")]
#[doc = include_str!("../docs/training.md")]
#[doc = include_str!("../docs/checkpoints.md")]
#[doc = include_str!("../docs/porting.md")]
struct Manual;
