//! Givens rotations (Golub and Van Loan, *Matrix Computations*, 5.1).

use super::norms::{SAFE_SQUARES, euclidean_norm};
use crate::base::prelude::*;

/// The chunk length of a loop over a short row. With longer chunks, most entries would fall in the scalar remainder.
pub(super) const ROW_CHUNK_LEN: usize = 4;

/// The plane rotation that maps (a, b) to (r, 0).
#[derive(Clone, Copy)]
pub(crate) struct GivensRotation {
    cosine: f64,
    sine: f64,
}

impl GivensRotation {
    /// Returns the rotation and r = √(a² + b²).
    #[inline(always)]
    pub fn new(a: f64, b: f64) -> (Self, f64) {
        let norm = compute_hypotenuse(a, b);
        (Self::from_norm(a, b, norm), norm)
    }

    #[inline(always)]
    pub(super) fn from_norm(a: f64, b: f64, norm: f64) -> Self {
        Self { cosine: a / norm, sine: b / norm }
    }

    #[inline(always)]
    pub fn rotate_pair(self, u: f64, v: f64) -> (f64, f64) {
        (self.cosine * u + self.sine * v, self.cosine * v - self.sine * u)
    }

    /// Rotates each pair of entries of two equally long rows.
    #[inline(always)]
    pub fn rotate_rows(self, upper: &mut [f64], lower: &mut [f64]) {
        let (upper_head, upper_chunks) = upper.as_rchunks_mut::<ROW_CHUNK_LEN>();
        let (lower_head, lower_chunks) = lower.as_rchunks_mut::<ROW_CHUNK_LEN>();
        for (u, v) in upper_head.iter_mut().zip(lower_head) {
            (*u, *v) = self.rotate_pair(*u, *v);
        }
        for (u, v) in upper_chunks.iter_mut().zip(lower_chunks) {
            let (mut new_u, mut new_v) = (*u, *v);
            for k in 0..ROW_CHUNK_LEN {
                (new_u[k], new_v[k]) = self.rotate_pair(new_u[k], new_v[k]);
            }
            (*u, *v) = (new_u, new_v);
        }
    }
}

/// √(a² + b²). `f64::hypot` takes several times as long.
#[inline(always)]
pub(super) fn compute_hypotenuse(a: f64, b: f64) -> f64 {
    let sum_squares = a * a + b * b;
    if SAFE_SQUARES.contains(&sum_squares) {
        Float::sqrt(sum_squares)
    } else {
        euclidean_norm(&[a, b])
    }
}
