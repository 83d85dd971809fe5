//! A cheap objective and cheap rows, so that the cost of an interface shows.

use thalweg::{BoxError, FiniteSum, Scalar};

/// Σ wᵢ·(xᵢ − 1)²/2. Its weights span three decades, so no timed run converges.
pub struct Bowl<T> {
    pub weights: Vec<T>,
}

impl<T: Scalar> Bowl<T> {
    pub fn new(n: usize) -> Self {
        Self { weights: (0..n).map(|i| T::from_f64(1e-3_f64.powf(i as f64 / n as f64))).collect() }
    }

    pub fn value(&self, x: &[T]) -> T {
        let terms = x.iter().zip(&self.weights).map(|(&x, &w)| w * (x - T::one()).powi(2));
        terms.sum::<T>() * T::from_f64(0.5)
    }

    pub fn value_and_gradient(&self, x: &[T], gradient: &mut [T]) -> T {
        for ((slope, &x), &w) in gradient.iter_mut().zip(x).zip(&self.weights) {
            *slope = w * (x - T::one());
        }
        self.value(x)
    }
}

/// A linear regression with no intercept.
pub struct Rows<T> {
    pub columns: usize,
    pub features: Vec<T>,
    pub targets: Vec<T>,
}

impl<T: Scalar> Rows<T> {
    pub fn new(rows: usize, columns: usize) -> Self {
        let mut random = fastrand::Rng::with_seed(1);
        let mut noise = || T::from_f64(3.0 * (random.f64() - 0.5));
        let features = Vec::from_iter((0..rows * columns).map(|_| noise()));
        let targets = features.chunks(columns).map(|row| row[0] - row[1] + noise()).collect();
        Self { columns, features, targets }
    }

    pub fn row(&self, row: usize) -> &[T] {
        &self.features[row * self.columns..][..self.columns]
    }

    pub fn residual(&self, x: &[T], row: usize) -> T {
        self.row(row).iter().zip(x).map(|(&a, &b)| a * b).sum::<T>() - self.targets[row]
    }

    pub fn mean(&self, x: &[T], rows: &[usize], gradient: &mut [T]) -> T {
        let (share, mut loss) = (T::from_f64(1.0 / rows.len() as f64), T::zero());
        gradient.fill(T::zero());
        for &row in rows {
            let residual = self.residual(x, row);
            let factor = (residual + residual) * share;
            gradient.iter_mut().zip(self.row(row)).for_each(|(slope, &a)| *slope += factor * a);
            loss += residual * residual * share;
        }
        loss
    }
}

impl<T: Scalar> FiniteSum<T> for Rows<T> {
    fn rows(&self) -> usize {
        self.targets.len()
    }

    fn mean_value_and_gradient(
        &self,
        x: &[T],
        rows: &[usize],
        gradient: &mut [T],
    ) -> Result<T, BoxError> {
        Ok(self.mean(x, rows, gradient))
    }
}
