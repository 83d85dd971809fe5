//! Features in both storage formats, for tests of the linear models.

use thalweg::Scalar;
use thalweg::models::{
    LinearRegression, LogisticRegression, PoissonRegression, SoftmaxRegression, Sparse,
};

pub fn convert<T: Scalar>(values: &[f64]) -> Vec<T> {
    values.iter().map(|&value| T::from_f64(value)).collect()
}

#[track_caller]
pub fn assert_relative(actual: &[f64], expected: &[f64], tolerance: f64) {
    let is_near = |(a, e): (&f64, &f64)| e.is_finite() && (a - e).abs() <= tolerance * e.abs();
    assert_eq!(actual.len(), expected.len());
    assert!(actual.iter().zip(expected).all(is_near), "{actual:?} is not {expected:?}");
}

pub struct Design<T> {
    pub dense: Vec<T>,
    column_count: usize,
    offsets: Vec<usize>,
    indices: Vec<usize>,
    values: Vec<T>,
}

/// Defines a method that builds a model on the dense rows and on the sparse rows.
macro_rules! define_builder {
    ($name:ident, $Model:ident, $Target:ty) => {
        pub fn $name<'a>(&'a self, targets: &'a [$Target]) -> [$Model<'a, T>; 2] {
            let sparse = Sparse::new(self.column_count, &self.offsets, &self.indices, &self.values);
            [
                $Model::new(&self.dense, self.column_count, targets).unwrap(),
                $Model::sparse(sparse.unwrap(), targets).unwrap(),
            ]
        }
    };
}

impl<T: Scalar> Design<T> {
    pub fn new(features: &[f64], column_count: usize) -> Self {
        let dense = convert::<T>(features);
        let mut offsets = vec![0];
        let mut indices = Vec::new();
        let mut values = Vec::new();
        for row in dense.chunks(column_count) {
            indices.extend((0..column_count).filter(|&j| !row[j].is_zero()));
            values.extend(row.iter().filter(|entry| !entry.is_zero()));
            offsets.push(indices.len());
        }
        Self { dense, column_count, offsets, indices, values }
    }

    define_builder!(build_linear, LinearRegression, T);
    define_builder!(build_logistic, LogisticRegression, bool);
    define_builder!(build_softmax, SoftmaxRegression, usize);
    define_builder!(build_poisson, PoissonRegression, T);
}
