//! The two-loop recursion (Nocedal and Wright, Algorithm 7.4), with each axpy fused to the dot products that follow.
//!
//! To halve the passes over q, each pass serves a block of two consecutive pairs. Both dot products of a block are then
//! taken before either pair has changed q, and the cross product s_olderᵀy_newer corrects the second one. Block 0 is
//! the newest. An array of two holds the older pair's item first.

use super::history::{History, multiply_in_f64};
use super::initial_matrix::InitialMatrix;
use crate::base::prelude::*;
use crate::linalg::PassSequence;

impl<T: Scalar> History<T> {
    /// Sets q ← H·q, and returns the new qᵀ`gradient`. `s_products` are the products of q with the s of block 0.
    pub(super) fn multiply_inverse_hessian(
        &mut self,
        initial_matrix: &InitialMatrix<T>,
        q: &mut [T],
        s_products: [f64; 2],
        gradient: &[T],
    ) -> f64 {
        PassSequence::run(
            q.len(),
            #[inline(always)]
            |passes| {
                if self.count == 0 {
                    return add_and_scale(passes, initial_matrix, q, [0.0; 2], [gradient; 2])[0];
                }
                let y_products = self.run_first_loop(passes, initial_matrix, q, s_products);
                self.run_second_loop(passes, q, y_products, gradient)
            },
        )
    }

    #[inline(always)]
    pub(super) fn get_block_s(&self, block: usize) -> [&[T]; 2] {
        self.get_block_indices(block).map(|index| &self.pairs[index].s[..])
    }

    #[inline(always)]
    fn get_block_y(&self, block: usize) -> [&[T]; 2] {
        self.get_block_indices(block).map(|index| &self.pairs[index].y[..])
    }

    /// The two indices are equal in a block of one pair, whose older coefficient is then zero.
    fn get_block_indices(&self, block: usize) -> [usize; 2] {
        let newer = self.pairs.len() - 1 - 2 * block;
        let has_two_pairs = 2 * block + 1 < self.count;
        [newer - usize::from(has_two_pairs), newer]
    }

    /// ρ = 1/sᵀy. Unlike a division by sᵀy, it does not depend on the previous pass.
    #[inline(always)]
    fn compute_rho(&self, index: usize) -> f64 {
        self.pairs[index].sy.recip()
    }

    /// From the newest pair to the oldest: α = ρ·sᵀq and q ← q − α·y. Then q ← H₀·q. Returns the products of q with
    /// the y of the oldest block.
    #[inline(always)]
    fn run_first_loop(
        &mut self,
        passes: PassSequence,
        initial_matrix: &InitialMatrix<T>,
        q: &mut [T],
        mut s_products: [f64; 2],
    ) -> [f64; 2] {
        let oldest_block = (self.count - 1) / 2;
        for block in 0..oldest_block {
            let coefficients = self.compute_alphas(block, s_products).map(|alpha| -alpha);
            s_products = add_and_dot(
                passes,
                q,
                coefficients,
                self.get_block_y(block),
                self.get_block_s(block + 1),
            );
        }
        let coefficients = self.compute_alphas(oldest_block, s_products).map(|alpha| -alpha);
        add_and_scale(passes, initial_matrix, q, coefficients, self.get_block_y(oldest_block))
    }

    /// Returns the α of each pair of `block`, and stores it for the second loop.
    #[inline(always)]
    fn compute_alphas(&mut self, block: usize, s_products: [f64; 2]) -> [f64; 2] {
        let [older, newer] = self.get_block_indices(block);
        let newer_alpha = s_products[1] * self.compute_rho(newer);
        self.pairs[newer].alpha = newer_alpha;
        if older == newer {
            return [0.0, newer_alpha];
        }
        let older_alpha =
            (s_products[0] - newer_alpha * self.get_cross_product(newer)) * self.compute_rho(older);
        self.pairs[older].alpha = older_alpha;
        [older_alpha, newer_alpha]
    }

    /// From the oldest pair to the newest: β = ρ·yᵀq and q ← q + (α − β)·s. Returns qᵀ`gradient`.
    #[inline(always)]
    fn run_second_loop(
        &self,
        passes: PassSequence,
        q: &mut [T],
        mut products: [f64; 2],
        gradient: &[T],
    ) -> f64 {
        for block in (0..self.count.div_ceil(2)).rev() {
            let [older, newer] = self.get_block_indices(block);
            let mut coefficients = [0.0; 2];
            if older < newer {
                coefficients[0] = self.pairs[older].alpha - products[0] * self.compute_rho(older);
                products[1] += coefficients[0] * self.get_cross_product(newer);
            }
            coefficients[1] = self.pairs[newer].alpha - products[1] * self.compute_rho(newer);
            let next_vectors = if block > 0 { self.get_block_y(block - 1) } else { [gradient; 2] };
            products = add_and_dot(passes, q, coefficients, self.get_block_s(block), next_vectors);
        }
        products[0]
    }
}

/// Sets q ← q + a·u + b·v, for the `coefficients` a and b. Returns the products of the new q with `next_vectors`.
#[inline(always)]
fn add_and_dot<T: Scalar>(
    passes: PassSequence,
    q: &mut [T],
    coefficients: [f64; 2],
    [u, v]: [&[T]; 2],
    next_vectors: [&[T]; 2],
) -> [f64; 2] {
    let [a, b] = coefficients.map(T::from_f64);
    passes.map_and_sum(
        q,
        [u, v, next_vectors[0], next_vectors[1]],
        #[inline(always)]
        move |q, [u, v, first, second]| {
            let q = q + b * v + a * u;
            (q, [multiply_in_f64(q, first), multiply_in_f64(q, second)])
        },
    )
}

/// Sets q ← H₀·(q + a·u + b·v), for the `coefficients` a and b. Returns the products of the new q with u and v.
#[inline(always)]
fn add_and_scale<T: Scalar>(
    passes: PassSequence,
    initial_matrix: &InitialMatrix<T>,
    q: &mut [T],
    coefficients: [f64; 2],
    [u, v]: [&[T]; 2],
) -> [f64; 2] {
    let [a, b] = coefficients.map(T::from_f64);
    let gamma = initial_matrix.gamma;
    let map_entry = move |q: T, diagonal_entry: f64, u: T, v: T| {
        let q = gamma * ((q + b * v + a * u).as_f64() * diagonal_entry);
        (T::from_f64(q), [q * u.as_f64(), q * v.as_f64()])
    };
    match initial_matrix.get_active_diagonal() {
        None => passes.map_and_sum(
            q,
            [u, v],
            #[inline(always)]
            move |q, [u, v]| map_entry(q, 1.0, u, v),
        ),
        Some(diagonal) => passes.map_and_sum(
            q,
            [u, v, diagonal],
            #[inline(always)]
            move |q, [u, v, d]| map_entry(q, d.as_f64(), u, v),
        ),
    }
}
