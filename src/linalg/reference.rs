//! Naive dense linear algebra, as an independent reference for tests. A matrix is a list of rows.

use crate::base::Random;
use crate::base::prelude::*;

/// Uniform entries in [−1, 1).
pub fn generate_vector(random: &mut Random, len: usize) -> Vec<f64> {
    (0..len).map(|_| 2.0 * random.unit() - 1.0).collect()
}

pub fn generate_matrix(
    random: &mut Random,
    row_count: usize,
    column_count: usize,
) -> Vec<Vec<f64>> {
    (0..row_count).map(|_| generate_vector(random, column_count)).collect()
}

pub fn create_diagonal(diagonal: &[f64]) -> Vec<Vec<f64>> {
    let indices = 0..diagonal.len();
    indices
        .clone()
        .map(|i| indices.clone().map(|j| if i == j { diagonal[i] } else { 0.0 }).collect())
        .collect()
}

pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    assert_eq!(a.len(), b.len());
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// a + factor·b.
pub fn add_scaled(a: &[f64], factor: f64, b: &[f64]) -> Vec<f64> {
    a.iter().zip(b).map(|(a, b)| a + factor * b).collect()
}

pub fn negate(vector: &[f64]) -> Vec<f64> {
    vector.iter().map(|entry| -entry).collect()
}

pub fn multiply(matrix: &[Vec<f64>], x: &[f64]) -> Vec<f64> {
    matrix.iter().map(|row| dot(row, x)).collect()
}

/// AᵀA.
pub fn compute_gram(matrix: &[Vec<f64>]) -> Vec<Vec<f64>> {
    let n = matrix[0].len();
    let compute_entry = |i: usize, j: usize| matrix.iter().map(|row| row[i] * row[j]).sum();
    (0..n).map(|i| (0..n).map(|j| compute_entry(i, j)).collect()).collect()
}

pub fn select_entries(vector: &[f64], indices: &[usize]) -> Vec<f64> {
    indices.iter().map(|&i| vector[i]).collect()
}

/// The principal submatrix in `indices`.
pub fn select_submatrix(matrix: &[Vec<f64>], indices: &[usize]) -> Vec<Vec<f64>> {
    indices.iter().map(|&i| select_entries(&matrix[i], indices)).collect()
}

/// Gauss–Jordan elimination with partial pivoting.
pub fn solve(matrix: &[Vec<f64>], b: &[f64]) -> Vec<f64> {
    let n = b.len();
    let mut rows = Vec::from_iter(matrix.iter().zip(b).map(|(row, &b)| [&row[..], &[b]].concat()));
    for j in 0..n {
        let pivot_index = (j..n).max_by(|&a, &b| rows[a][j].abs().total_cmp(&rows[b][j].abs()));
        rows.swap(j, pivot_index.unwrap());
        for i in (0..n).filter(|&i| i != j) {
            rows[i] = add_scaled(&rows[i], -rows[i][j] / rows[j][j], &rows[j]);
        }
    }
    (0..n).map(|i| rows[i][n] / rows[i][i]).collect()
}

/// Asserts that each error is at most `tolerance`·(1 + ‖expected‖∞).
#[track_caller]
pub fn assert_close(actual: &[f64], expected: &[f64], tolerance: f64) {
    let scale = 1.0 + expected.iter().fold(0.0, |max, entry| entry.abs().max(max));
    let is_close = actual.iter().zip(expected).all(|(a, b)| (a - b).abs() <= tolerance * scale);
    assert!(is_close && actual.len() == expected.len(), "actual {actual:?}, expected {expected:?}");
}
