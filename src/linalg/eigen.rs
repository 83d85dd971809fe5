//! The cyclic Jacobi method for a small symmetric matrix (Golub and Van Loan, *Matrix Computations*, 8.5).

use crate::base::prelude::*;

/// Convergence is quadratic, and takes about ten sweeps.
const MAX_SWEEPS: usize = 30;

/// The eigenvalues of `matrix`, each with its unit eigenvector, in no particular order.
pub(crate) fn compute_eigenpairs(mut matrix: Vec<Vec<f64>>) -> Vec<(f64, Vec<f64>)> {
    let n = matrix.len();
    let mut eigenvectors: Vec<Vec<f64>> =
        (0..n).map(|i| (0..n).map(|j| if i == j { 1.0 } else { 0.0 }).collect()).collect();
    for _ in 0..MAX_SWEEPS {
        let mut is_diagonal = true;
        for (p, q) in (0..n).flat_map(|p| (p + 1..n).map(move |q| (p, q))) {
            let Some(rotation) = JacobiRotation::new(&matrix, p, q) else { continue };
            is_diagonal = false;
            rotation.rotate_rows(&mut eigenvectors, p, q);
            rotation.rotate_rows(&mut matrix, p, q);
            for row in &mut matrix {
                (row[p], row[q]) = rotation.rotate_pair(row[p], row[q]);
            }
            matrix[p][q] = 0.0;
            matrix[q][p] = 0.0;
        }
        if is_diagonal {
            break;
        }
    }
    eigenvectors.into_iter().enumerate().map(|(k, vector)| (matrix[k][k], vector)).collect()
}

/// The plane rotation J for which JᵀAJ is zero at (p, q).
#[derive(Clone, Copy)]
struct JacobiRotation {
    cosine: f64,
    tangent: f64,
}

impl JacobiRotation {
    /// `None` if entry (p, q) is negligible already.
    fn new(matrix: &[Vec<f64>], p: usize, q: usize) -> Option<Self> {
        // The callers' matrices have a diagonal near 1, so an entry below ε² is far below their error.
        let scale = (matrix[p][p] * matrix[q][q]).abs().sqrt().max(f64::EPSILON);
        if matrix[p][q].abs() <= f64::EPSILON * scale {
            return None;
        }
        // With τ = cot 2θ, tan θ is the smaller root of t² + 2τt − 1.
        let tau = (matrix[q][q] - matrix[p][p]) / (2.0 * matrix[p][q]);
        let tangent = tau.signum() / (tau.abs() + tau.hypot(1.0));
        Some(Self { cosine: 1.0 / tangent.hypot(1.0), tangent })
    }

    fn rotate_pair(self, u: f64, v: f64) -> (f64, f64) {
        (self.cosine * (u - self.tangent * v), self.cosine * (v + self.tangent * u))
    }

    /// Requires p < q.
    fn rotate_rows(self, rows: &mut [Vec<f64>], p: usize, q: usize) {
        let (head, tail) = rows.split_at_mut(q);
        for (u, v) in head[p].iter_mut().zip(&mut tail[0]) {
            (*u, *v) = self.rotate_pair(*u, *v);
        }
    }
}

#[test]
fn compute_eigenpairs_matches_closed_form_for_second_differences() {
    let n: usize = 9;
    let entry = |i: usize, j: usize| [2.0, -1.0].get(i.abs_diff(j)).copied().unwrap_or(0.0);
    let mut pairs =
        compute_eigenpairs((0..n).map(|i| (0..n).map(|j| entry(i, j)).collect()).collect());
    pairs.sort_by(|a, b| a.0.total_cmp(&b.0));
    for (k, (value, vector)) in pairs.iter().enumerate() {
        let angle = (k + 1) as f64 * core::f64::consts::PI / (n + 1) as f64;
        assert!((value - (2.0 - 2.0 * angle.cos())).abs() < 1e-13);
        for (i, entry) in vector.iter().enumerate() {
            let expected = (2.0 / (n + 1) as f64).sqrt() * ((i + 1) as f64 * angle).sin();
            assert!((entry * vector[0].signum() - expected).abs() < 1e-13);
        }
    }
}
