//! One rank's rows. They are made up here; yours would come from a file.

use std::ops::Range;
use thalweg::Error;
use thalweg::models::{LogisticRegression, Sparse};

pub const COLUMNS: usize = 6;

/// The categories into which a sparse shard cuts each column.
const BINS: usize = 200;

pub struct Shard {
    /// Which of all the rows these are.
    pub rows: Range<usize>,
    pub columns: usize,
    pub features: Vec<f64>,
    /// The offsets and indices, if the features are the entries of compressed rows.
    pattern: Option<(Vec<usize>, Vec<usize>)>,
    labels: Vec<bool>,
}

/// Spreads the rows evenly over [0, 1), differently for each column.
fn scatter(row: usize, column: usize) -> f64 {
    const PRIMES: [f64; COLUMNS + 1] = [2.0, 3.0, 5.0, 7.0, 11.0, 13.0, 17.0];
    (row as f64 * PRIMES[column].sqrt()).fract()
}

impl Shard {
    pub fn dense(rows: Range<usize>) -> Self {
        let feature = |row, column| 2.0 * scatter(row, column) - 1.0;
        let label = |row| {
            let log_odds: f64 =
                (0..COLUMNS).map(|column| (column as f64 - 2.0) * feature(row, column)).sum();
            scatter(row, COLUMNS) < 1.0 / (1.0 + (-log_odds).exp())
        };
        Self {
            features: rows
                .clone()
                .flat_map(|row| (0..COLUMNS).map(move |column| feature(row, column)))
                .collect(),
            labels: rows.clone().map(label).collect(),
            rows,
            columns: COLUMNS,
            pattern: None,
        }
    }

    /// The same rows, with each feature replaced by an indicator of its category.
    pub fn sparse(rows: Range<usize>) -> Self {
        let index = |row, column| column * BINS + (scatter(row, column) * BINS as f64) as usize;
        let indices =
            rows.clone().flat_map(|row| (0..COLUMNS).map(move |column| index(row, column)));
        let offsets = (0..=rows.len()).map(|row| row * COLUMNS);
        Self {
            columns: COLUMNS * BINS,
            features: vec![1.0; rows.len() * COLUMNS],
            pattern: Some((offsets.collect(), indices.collect())),
            ..Self::dense(rows)
        }
    }

    pub fn model(&self) -> Result<LogisticRegression<'_>, Error> {
        let model = match &self.pattern {
            None => LogisticRegression::new(&self.features, self.columns, &self.labels)?,
            Some((offsets, indices)) => LogisticRegression::sparse(
                Sparse::new(self.columns, offsets, indices, &self.features)?,
                &self.labels,
            )?,
        };
        Ok(model.l2(1e-4))
    }
}
