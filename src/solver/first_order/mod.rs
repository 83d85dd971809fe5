//! Descent by an update rule, on all rows or on batches.

mod auto_rate;
mod descent;
mod divergence;
mod fast_path;
mod full_batch;
mod mini_batch;
mod prodigy;
mod setup;
mod shrinkage;
mod sparse_steps;
mod stochastic;

#[cfg(feature = "serde")]
pub(crate) use divergence::has_rate_changed;
pub(crate) use divergence::suggest_stable_rate;
pub(crate) use fast_path::CompiledRule;
pub(crate) use setup::create_first_order_solver;
