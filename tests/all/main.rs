//! The tests of the public API. They share one binary, so the generic code is compiled once.

#[path = "../../examples/data/mod.rs"]
mod data;
#[path = "../problems/mod.rs"]
mod problems;
mod support;

mod auto_rate;
mod autodiff;
mod bad_input;
mod batches;
mod budgets;
#[cfg(feature = "serde")]
mod checkpoints;
mod constrained;
mod constrained_convergence;
mod constrained_covariance;
mod constrained_sweep;
mod constraints;
mod convergence;
mod creases;
mod custom_solvers;
mod descent;
mod diagnosis;
mod differences;
mod equivalences;
mod fitting;
mod hard_cases;
mod hostile;
mod ill_conditioned;
mod landscape;
mod large_fits;
mod least_squares;
mod linear_inference;
mod linear_models;
mod linear_outliers;
mod linear_support;
mod method_selection;
mod networks;
mod quasi_newton;
mod redundant_columns;
#[cfg(feature = "serde")]
mod resumes;
mod robust_coverage;
#[cfg(feature = "serde")]
mod saved_fits;
mod sparse_steps;
mod standard_errors;
mod standard_problems;
#[cfg(feature = "serde")]
mod stored_methods;
mod sweep;
mod torch;
mod training;
mod units;
mod walkthroughs;
mod warm_starts;
mod watching;
