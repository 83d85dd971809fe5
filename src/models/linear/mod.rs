//! Generalised linear models.
//!
//! | Stage | Files |
//! | --- | --- |
//! | The model | `regression`, `weighting`, `loss`, and one file for each loss |
//! | Standard units | `standardize` chooses a `standardization` from the `moments` |
//! | Value and gradient | `finite_sum` calls `objective`, which runs `passes` over the `rows` |
//! | Hessian | `hessian` forms it. `dense_hessian`, `triangular_hessian` and `matrix_free_hessian` solve with it. |
//! | Newton step | `newton` calls `newton_step`, which calls `hessian_update` and `rank` on the `subproblem` |
//! | The fit | `fit` and `path` run the driver, then `separation`, `verification` and `unit_conversion` |

mod column_errors;
mod dense_hessian;
mod double_precision;
mod evaluation_cache;
mod finite_sum;
mod fit;
mod fitted;
mod hessian;
mod hessian_update;
mod least_squares;
mod link;
mod logistic;
mod loss;
mod matrix_free_hessian;
mod memory;
mod moments;
mod newton;
mod newton_step;
mod objective;
mod observer;
mod outliers;
mod passes;
mod path;
mod poisson;
mod rank;
mod regression;
mod rounding;
mod row_weights;
mod rows;
mod separation;
mod softmax;
mod sparse_batches;
mod sparse_copy;
mod standard_errors;
mod standardization;
mod standardize;
mod subproblem;
mod triangular_hessian;
mod unit_conversion;
mod verification;
mod weighting;

pub use fitted::Fit;
pub use least_squares::LinearRegression;
pub use logistic::LogisticRegression;
pub use poisson::PoissonRegression;
pub use regression::Regression;
pub use softmax::SoftmaxRegression;

pub(crate) use least_squares::SquaredError;
pub(crate) use link::{Link, apply_softmax};
pub(crate) use loss::Loss;
pub(crate) use softmax::CrossEntropy;
pub(crate) use standardization::Standardization;
pub(crate) use standardize::{Centring, Scaling};
