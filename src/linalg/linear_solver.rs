//! The interface of the dense, sparse and iterative solvers.

/// A solver for A·x = b, where A is symmetric and positive definite.
pub(crate) trait LinearSolver {
    /// Overwrites `b` with x. Returns `false` if x is only an approximation: that of a preconditioner, or of an
    /// iteration that missed its tolerance.
    fn solve(&self, b: &mut [f64]) -> bool;
}
