//! Each library's minimisers, behind one shape of call.

pub mod argmin;
pub mod basin;
pub mod factrs;
pub mod least_squares;
pub mod scipy;
pub mod thalweg;
pub mod vector;

/// Fills the gradient and returns the value.
pub trait Function: Fn(&[f64], &mut [f64]) -> f64 {}

impl<F: Fn(&[f64], &mut [f64]) -> f64> Function for F {}

/// Where a run ended, and what the library said of it.
pub struct End {
    pub x: Vec<f64>,
    pub iterations: u64,
    pub converged: bool,
}

#[derive(Clone, Copy)]
pub enum Stopping {
    /// The library's own convergence tests.
    Default,
    /// This many iterations, which must be too few to converge.
    After(u64),
}

impl Stopping {
    fn max_iterations(self) -> u64 {
        match self {
            // argmin has no limit of its own and basin's is 1,000, so both get SciPy's for L-BFGS-B.
            Self::Default => 15_000,
            Self::After(iterations) => iterations,
        }
    }
}
