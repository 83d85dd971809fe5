//! Preconditioned conjugate gradients (Nocedal and Wright, *Numerical Optimization*, Algorithm 5.3).

use super::linear_solver::LinearSolver;
use super::map::{add_multiple, map_slices};
use super::sum::dot;
use crate::base::prelude::*;

/// An iterative solver for A·x = b, which starts from x = 0.
pub(crate) struct ConjugateGradients<'a> {
    /// `multiply(v, product)` sets `product` to A·v.
    pub multiply: &'a dyn Fn(&[f64], &mut [f64]),
    /// A solver for M ≈ A.
    pub preconditioner: &'a dyn LinearSolver,
    /// The factor by which the residual must decrease, in the norm of M⁻¹.
    pub relative_tolerance: f64,
    pub max_iterations: usize,
    /// Called before each iteration.
    pub should_stop: &'a dyn Fn() -> bool,
}

impl LinearSolver for ConjugateGradients<'_> {
    fn solve(&self, b: &mut [f64]) -> bool {
        let mut residual = b.to_vec();
        let mut direction = b.to_vec();
        let mut scratch = b.to_vec();
        let x = b;
        x.fill(0.0);
        self.preconditioner.solve(&mut direction);
        // rᵀM⁻¹r.
        let mut squared_norm = dot(&residual, &direction);
        let max_squared_norm = self.relative_tolerance * self.relative_tolerance * squared_norm;
        for _ in 0..self.max_iterations {
            if squared_norm <= max_squared_norm || (self.should_stop)() {
                break;
            }
            let product = &mut scratch;
            (self.multiply)(&direction, product);
            let step_length = squared_norm / dot(&direction, product);
            // A is not positive definite along the direction.
            if !(step_length > 0.0 && step_length.is_finite()) {
                break;
            }
            add_multiple(x, step_length, &direction);
            add_multiple(&mut residual, -step_length, product);

            let preconditioned = &mut scratch;
            preconditioned.copy_from_slice(&residual);
            self.preconditioner.solve(preconditioned);
            let new_squared_norm = dot(&residual, preconditioned);
            let beta = new_squared_norm / squared_norm;
            map_slices(&mut direction, [preconditioned], move |entry, [preconditioned]| {
                preconditioned + beta * entry
            });
            squared_norm = new_squared_norm;
        }
        squared_norm <= max_squared_norm
    }
}

/// The preconditioner M = diag(A).
#[derive(Clone)]
pub(crate) struct JacobiPreconditioner {
    inverse_diagonal: Vec<f64>,
}

impl JacobiPreconditioner {
    pub fn new(diagonal: &[f64]) -> Self {
        Self { inverse_diagonal: diagonal.iter().map(|entry| entry.recip()).collect() }
    }
}

impl LinearSolver for JacobiPreconditioner {
    fn solve(&self, b: &mut [f64]) -> bool {
        b.iter_mut().zip(&self.inverse_diagonal).for_each(|(entry, inverse)| *entry *= inverse);
        false
    }
}

#[cfg(test)]
mod tests {
    use super::{ConjugateGradients, JacobiPreconditioner, LinearSolver};
    use crate::base::Random;
    use crate::linalg::TriangularFactor;
    use crate::linalg::reference::*;

    #[test]
    fn solve_converges_in_iterations_that_preconditioner_implies() {
        let random = &mut Random::new(1, 0);
        let matrix = generate_matrix(random, 30, 8);
        let gram = compute_gram(&matrix);
        let b = generate_vector(random, 8);
        let run = |preconditioner: &dyn LinearSolver, max_iterations: usize, should_stop: bool| {
            let solver = ConjugateGradients {
                multiply: &|v, product| product.copy_from_slice(&multiply(&gram, v)),
                preconditioner,
                relative_tolerance: 1e-10,
                max_iterations,
                should_stop: &|| should_stop,
            };
            let mut x = b.clone();
            solver.solve(&mut x).then_some(x)
        };
        let expected = solve(&gram, &b);
        let jacobi = JacobiPreconditioner::new(&[10.0; 8]);
        assert_close(&run(&jacobi, 8, false).unwrap(), &expected, 1e-9);
        assert_close(
            &run(&TriangularFactor::from_rows(&matrix), 1, false).unwrap(),
            &expected,
            1e-12,
        );
        assert_eq!(run(&jacobi, 3, false), None);
        assert_eq!(run(&jacobi, 8, true), None);
    }
}
