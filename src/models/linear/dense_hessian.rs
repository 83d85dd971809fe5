//! A Hessian that is held as a dense matrix, with a Cholesky factor that is updated from one solve to the next.

use crate::base::prelude::*;
use crate::linalg::{Cholesky, LinearSolver, add_multiple};
use crate::step::Hessian;
use core::cell::RefCell;

/// Conjugate gradients seldom finish in fewer iterations, so a cheaper factorisation is always preferred.
const MIN_CG_ITERATIONS: usize = 8;

/// The Cholesky factor of a principal submatrix.
#[derive(Default)]
struct Factor {
    /// The factor in a prefix of `variables`. A removal can truncate it.
    cholesky: Cholesky,
    /// The variables in the order of their elimination.
    variables: Vec<usize>,
}

impl Factor {
    fn retain_variables(&mut self, is_kept: impl Fn(usize) -> bool) {
        for (position, &variable) in self.variables.iter().enumerate().rev() {
            if !is_kept(variable) && position < self.cholesky.len() {
                self.cholesky.remove(position);
            }
        }
        self.variables.retain(|&variable| is_kept(variable));
    }
}

/// A principal submatrix of the Hessian H. The product cache is H·d.
#[derive(Default)]
pub(super) struct DenseHessian {
    /// Row-major and symmetric.
    entries: Vec<f64>,
    size: usize,
    /// The row of each variable, or `usize::MAX` if the submatrix omits it.
    row_indices: Vec<usize>,
    /// The ratio of a pivot to its diagonal entry at or below which its column is dependent.
    min_pivot_ratio: f64,
    /// Whether a solve must factorise, to reveal the rank or the conditioning, even where conjugate gradients cost less.
    pub must_factorize: bool,
    /// The factor of the last solve, most of whose variables the next one usually shares.
    factor: RefCell<Factor>,
}

impl DenseHessian {
    /// `entries` is the Hessian in the sorted `variables`.
    pub fn new(entries: Vec<f64>, variables: &[usize], min_pivot_ratio: f64) -> Self {
        let mut row_indices = vec![usize::MAX; variables.last().map_or(0, |last| last + 1)];
        for (index, &variable) in variables.iter().enumerate() {
            row_indices[variable] = index;
        }
        Self {
            entries,
            size: variables.len(),
            row_indices,
            min_pivot_ratio,
            must_factorize: true,
            factor: RefCell::default(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn contains(&self, variable: usize) -> bool {
        self.row_indices.get(variable).is_some_and(|&index| index < self.size)
    }

    pub fn get_entry(&self, first_variable: usize, second_variable: usize) -> f64 {
        self.get_row(first_variable)[self.row_indices[second_variable]]
    }

    fn get_row(&self, variable: usize) -> &[f64] {
        &self.entries[self.row_indices[variable] * self.size..][..self.size]
    }

    /// A new factor in `variables`.
    pub fn factorize(&self, variables: &[usize]) -> Cholesky {
        let mut cholesky = Cholesky::default();
        self.extend_factor(&mut cholesky, variables);
        cholesky
    }

    /// Extends `cholesky` from a prefix of `variables` to all of them.
    fn extend_factor(&self, cholesky: &mut Cholesky, variables: &[usize]) {
        for position in cholesky.len()..variables.len() {
            let row = self.get_row(variables[position]);
            let column =
                variables[..=position].iter().map(|&variable| row[self.row_indices[variable]]);
            cholesky.push(column, self.min_pivot_ratio);
        }
    }

    /// Keeps the result of [`factorize`](Self::factorize) for the next solve.
    pub fn set_factor(&mut self, cholesky: Cholesky, variables: &[usize]) {
        *self.factor.get_mut() = Factor { cholesky, variables: variables.to_vec() };
    }

    /// Takes over the factor of `other`, which is another submatrix of the same Hessian.
    pub fn inherit_factor(&mut self, other: Self) {
        let mut factor = other.factor.into_inner();
        factor.retain_variables(|variable| self.contains(variable));
        *self.factor.get_mut() = factor;
    }

    pub fn clear_factor(&mut self) {
        self.factor.take();
    }

    /// The smallest ratio of a pivot of the last factor to its diagonal entry. Zero if there is no factor.
    pub fn compute_smallest_pivot_ratio(&self) -> f64 {
        let Factor { cholesky, variables } = &*self.factor.borrow();
        let ratios = variables
            .iter()
            .enumerate()
            .map(|(k, &variable)| cholesky.pivot(k) / self.diagonal(variable));
        ratios.reduce(f64::min).unwrap_or(0.0)
    }

    /// Updates `factor` to the `free` variables. Returns the position in `free` of each of the factor's variables.
    fn update_factor(&self, factor: &mut Factor, free: &[usize]) -> Vec<usize> {
        let mut free_positions = vec![None; self.size];
        for (position, &variable) in free.iter().enumerate() {
            free_positions[self.row_indices[variable]] = Some(position);
        }
        let find_position = |variable: usize| free_positions[self.row_indices[variable]];
        factor.retain_variables(|variable| find_position(variable).is_some());

        let mut is_factorized = vec![false; self.size];
        for &variable in &factor.variables {
            is_factorized[self.row_indices[variable]] = true;
        }
        factor
            .variables
            .extend(free.iter().filter(|&&variable| !is_factorized[self.row_indices[variable]]));
        self.extend_factor(&mut factor.cholesky, &factor.variables);
        factor.variables.iter().filter_map(|&variable| find_position(variable)).collect()
    }
}

impl Hessian for DenseHessian {
    fn diagonal(&self, j: usize) -> f64 {
        self.entries[self.row_indices[j] * (self.size + 1)].max(f64::MIN_POSITIVE)
    }

    fn create_product_cache(&self) -> Vec<f64> {
        vec![0.0; self.size]
    }

    fn update_product_cache(&self, cache: &mut [f64], j: usize, amount: f64) {
        add_multiple(cache, amount, self.get_row(j));
    }

    fn get_product_entry(&self, cache: &[f64], j: usize, _: f64) -> f64 {
        cache[self.row_indices[j]]
    }

    fn estimate_factorisation_cost(&self, variable_count: usize) -> Option<usize> {
        // Extending a factor from m to n variables takes (n³ − m³)/6 multiply-adds, and a product takes n·`size`.
        let new_size = variable_count as f64;
        let old_size = self.factor.borrow().variables.len() as f64;
        let cost =
            ((new_size.powi(3) - old_size.powi(3)) / (6.0 * new_size * self.size as f64)) as usize;
        Some(if cost < MIN_CG_ITERATIONS || self.must_factorize { 0 } else { cost })
    }

    fn solve(&self, free: &[usize], b: &mut [f64]) -> Vec<Vec<f64>> {
        let factor = &mut *self.factor.borrow_mut();
        let permutation = self.update_factor(factor, free);
        let unpermute = |permuted: Vec<f64>| {
            let mut vector = vec![0.0; permuted.len()];
            permutation
                .iter()
                .zip(permuted)
                .for_each(|(&position, entry)| vector[position] = entry);
            vector
        };
        let mut permuted = Vec::from_iter(permutation.iter().map(|&position| b[position]));
        factor.cholesky.solve(&mut permuted);
        b.copy_from_slice(&unpermute(permuted));
        factor.cholesky.null_space().into_iter().map(unpermute).collect()
    }
}

#[test]
fn solve_is_exact_as_variables_join_and_leave_the_factor() {
    let variables = [1, 3, 4, 7];
    let get_entry = |i: usize, j: usize| 1.0 / (1 + i.abs_diff(j)) as f64 + f64::from(i == j);
    let entries = variables.iter().flat_map(|&i| variables.map(|j| get_entry(i, j)));
    let hessian = DenseHessian::new(entries.collect(), &variables, 1e-10);
    for free in [&[3, 7][..], &[1, 3, 4, 7], &[1, 4], &[3, 4, 7]] {
        let mut solution = Vec::from_iter(free.iter().map(|&i| i as f64));
        assert!(hessian.solve(free, &mut solution).is_empty());
        for &i in free {
            let product: f64 = free.iter().zip(&solution).map(|(&j, x)| get_entry(i, j) * x).sum();
            assert!((product - i as f64).abs() < 1e-13, "row {i} of {free:?}");
        }
    }
}
