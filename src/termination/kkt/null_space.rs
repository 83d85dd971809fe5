//! The null space of constraint gradients, by variable elimination (Nocedal and Wright, *Numerical
//! Optimization*, section 15.3).
//!
//! Gauss–Jordan elimination turns the Jacobian A into R = T·A, whose columns of the basic variables
//! form the identity. The other variables are independent, and the basic ones follow from R·step = 0.

use crate::base::prelude::*;
use crate::linalg::add_multiple;
use crate::step::RANK_TOLERANCE_FACTOR;

struct EliminatedRow {
    basic_index: usize,
    /// A row of R.
    entries: Vec<f64>,
    /// The same row of T.
    combination: Vec<f64>,
}

pub(crate) struct NullSpace<'a> {
    scales: &'a [f64],
    /// How far each variable can move both ways. The pivot is the entry whose product with it is largest.
    pivot_weights: &'a [f64],
    /// The relative error of an entry of A.
    accuracy: f64,
    rows: Vec<EliminatedRow>,
}

impl<'a> NullSpace<'a> {
    /// The whole space.
    pub fn new(scales: &'a [f64], pivot_weights: &'a [f64], accuracy: f64) -> Self {
        Self { scales, pivot_weights, accuracy, rows: Vec::new() }
    }

    /// Adds `gradient` as a row of A and returns `true`, unless it depends on the earlier rows.
    pub fn add_row(&mut self, gradient: &[f64]) -> bool {
        let tolerance = RANK_TOLERANCE_FACTOR * self.accuracy;
        let mut entries = gradient.to_vec();
        let mut magnitudes = Vec::from_iter(gradient.iter().map(|entry| entry.abs()));
        let mut combination = vec![0.0; self.rows.len() + 1];
        combination[self.rows.len()] = 1.0;
        for row in &self.rows {
            let factor = entries[row.basic_index];
            subtract_multiple(&mut entries, factor, &row.entries, tolerance);
            add_multiple(&mut combination[..self.rows.len()], -factor, &row.combination);
            for (magnitude, entry) in magnitudes.iter_mut().zip(&row.entries) {
                *magnitude += (factor * entry).abs();
            }
        }

        // The gradients of redundant constraints are parallel only to the accuracy of the point,
        // which is at best the square root of that of the values.
        let scaled_norm: f64 = magnitudes.iter().zip(self.scales).map(|(a, b)| a * b).sum();
        let is_resolved = |&j: &usize| {
            entries[j].abs() > self.accuracy.sqrt() * magnitudes[j]
                && entries[j].abs() * self.scales[j] > self.accuracy * scaled_norm
        };
        let priority = |j: usize| entries[j].abs() * self.pivot_weights[j];
        let candidates = (0..entries.len()).filter(is_resolved);
        let Some(basic_index) = candidates.max_by(|&a, &b| priority(a).total_cmp(&priority(b)))
        else {
            return false;
        };

        let pivot = entries[basic_index];
        entries.iter_mut().chain(&mut combination).for_each(|entry| *entry /= pivot);
        for row in &mut self.rows {
            let factor = row.entries[basic_index];
            subtract_multiple(&mut row.entries, factor, &entries, tolerance);
            row.combination.push(0.0);
            add_multiple(&mut row.combination, -factor, &combination);
        }
        self.rows.push(EliminatedRow { basic_index, entries, combination });
        true
    }

    /// Returns λ such that `gradient` − Aᵀλ is zero in the basic variables.
    pub fn compute_multipliers(&self, gradient: &[f64]) -> Vec<f64> {
        let mut multipliers = vec![0.0; self.rows.len()];
        for row in &self.rows {
            add_multiple(&mut multipliers, gradient[row.basic_index], &row.combination);
        }
        multipliers
    }

    /// Returns the step of the basic variables that raises row `row_index` of A by 1 and keeps the others.
    pub fn compute_normal_step(&self, row_index: usize) -> Vec<f64> {
        let mut step = vec![0.0; self.scales.len()];
        for row in &self.rows {
            step[row.basic_index] = row.combination[row_index];
        }
        step
    }

    pub fn to_basis(&self) -> Basis {
        let is_independent = |&j: &usize| self.rows.iter().all(|row| row.basic_index != j);
        let independent_indices = Vec::from_iter((0..self.scales.len()).filter(is_independent));
        let to_dependent_row = |row: &EliminatedRow| {
            (row.basic_index, independent_indices.iter().map(|&j| -row.entries[j]).collect())
        };
        let dependent_rows = self.rows.iter().map(to_dependent_row).collect();
        Basis { independent_indices, dependent_rows }
    }
}

/// Subtracts `factor` times `row`. An entry that cancels to within `tolerance` becomes exactly zero.
fn subtract_multiple(entries: &mut [f64], factor: f64, row: &[f64], tolerance: f64) {
    for (entry, other) in entries.iter_mut().zip(row) {
        let difference = *entry - factor * other;
        *entry = if difference.abs() <= tolerance * entry.abs() { 0.0 } else { difference };
    }
}

/// A matrix Z whose columns span the null space. Its rows of the independent variables form the identity.
pub(crate) struct Basis {
    pub independent_indices: Vec<usize>,
    /// The index of each basic variable, and its row of Z.
    dependent_rows: Vec<(usize, Vec<f64>)>,
}

impl Basis {
    /// Returns the entries of the independent variables.
    pub fn select<V: Copy>(&self, values: &[V]) -> Vec<V> {
        self.independent_indices.iter().map(|&j| values[j]).collect()
    }

    /// Returns Z·`reduced`.
    pub fn multiply(&self, reduced: &[f64]) -> Vec<f64> {
        let mut product = vec![0.0; reduced.len() + self.dependent_rows.len()];
        for (&j, &entry) in self.independent_indices.iter().zip(reduced) {
            product[j] = entry;
        }
        for (j, row) in &self.dependent_rows {
            product[*j] = row.iter().zip(reduced).map(|(a, b)| a * b).sum();
        }
        product
    }

    /// Returns Zᵀ·`full`.
    pub fn multiply_transposed(&self, full: &[f64]) -> Vec<f64> {
        let mut product = self.select(full);
        for (j, row) in &self.dependent_rows {
            add_multiple(&mut product, full[*j], row);
        }
        product
    }

    /// Returns |Z|, entry by entry, which bounds the terms of a product.
    pub fn to_absolute(&self) -> Self {
        let to_absolute_row =
            |(j, row): &(usize, Vec<f64>)| (*j, row.iter().map(|entry| entry.abs()).collect());
        Self {
            independent_indices: self.independent_indices.clone(),
            dependent_rows: self.dependent_rows.iter().map(to_absolute_row).collect(),
        }
    }
}

#[test]
fn elimination_gives_the_null_space_and_the_multipliers() {
    use crate::linalg::dot;
    let jacobian = [[1.0, 2.0, 3.0, 4.0], [0.3, -1.0, 0.0, 2.0]];
    let combine =
        |a: f64, b: f64| Vec::from_iter((0..4).map(|j| a * jacobian[0][j] + b * jacobian[1][j]));
    let mut null_space = NullSpace::new(&[1.0; 4], &[1.0; 4], f64::EPSILON);
    assert!(jacobian.iter().all(|row| null_space.add_row(row)));
    assert!(!null_space.add_row(&combine(0.1, 0.7)));

    let multipliers = null_space.compute_multipliers(&combine(5.0, -7.0));
    assert!((multipliers[0] - 5.0).abs() < 1e-14 && (multipliers[1] + 7.0).abs() < 1e-14);
    let tangent = null_space.to_basis().multiply(&[0.6, -1.1]);
    let normal = null_space.compute_normal_step(1);
    for (row, expected) in jacobian.iter().zip([0.0, 1.0]) {
        assert!(dot(row, &tangent).abs() < 1e-14);
        assert!((dot(row, &normal) - expected).abs() < 1e-14);
    }
}
