//! Objectives and checks that several tests share.

use std::fmt::Debug;
use std::sync::Mutex;
use thalweg::{
    BoxError, Error, FiniteSum, IntoObjective, Optimizer, Progress, Scalar, Solution, minimize_with,
};

pub fn square<T: Scalar>(x: &[T], gradient: &mut [T]) -> T {
    gradient[0] = x[0] + x[0];
    x[0] * x[0]
}

/// Rosenbrock's valley, in independent pairs of variables.
pub fn rosenbrock<T: Scalar>(x: &[T], gradient: &mut [T]) -> T {
    let mut value = 0.0;
    for (pair, slopes) in x.chunks(2).zip(gradient.chunks_mut(2)) {
        let (across, along) = (pair[1] - pair[0] * pair[0], T::one() - pair[0]);
        slopes[0] = T::from_f64(-400.0) * pair[0] * across - along - along;
        slopes[1] = T::from_f64(200.0) * across;
        value += 100.0 * across.as_f64().powi(2) + along.as_f64().powi(2);
    }
    T::from_f64(value)
}

pub fn rosenbrock_value(x: &[f64]) -> f64 {
    rosenbrock(x, &mut vec![0.0; x.len()])
}

/// Σ curvatureᵢ·(xᵢ − centreᵢ)²/2.
pub fn bowl<T: Scalar>(
    curvatures: &[f64],
    centres: &[f64],
) -> impl Fn(&[T], &mut [T]) -> T + Clone + use<T> {
    let terms: Vec<(T, T)> =
        curvatures.iter().zip(centres).map(|(&a, &c)| (T::from_f64(a), T::from_f64(c))).collect();
    move |x, gradient| {
        let mut value = T::zero();
        for (i, &(curvature, centre)) in terms.iter().enumerate() {
            gradient[i] = curvature * (x[i] - centre);
            value += gradient[i] * (x[i] - centre);
        }
        value / T::from_f64(2.0)
    }
}

/// A function of one variable that returns its value and slope.
pub fn curve<T: Scalar>(f: impl Fn(T) -> (T, T) + Copy) -> impl Fn(&[T], &mut [T]) -> T + Copy {
    move |x, gradient| {
        let (value, slope) = f(x[0]);
        gradient[0] = slope;
        value
    }
}

/// `scale · f + offset`.
pub fn affine<T: Scalar>(
    f: impl Fn(&[T], &mut [T]) -> T,
    scale: f64,
    offset: f64,
) -> impl Fn(&[T], &mut [T]) -> T {
    move |x, gradient| {
        let value = f(x, gradient);
        gradient.iter_mut().for_each(|entry| *entry *= T::from_f64(scale));
        value * T::from_f64(scale) + T::from_f64(offset)
    }
}

/// The mean squared distance to some points on a line. It logs the rows of each call.
pub struct Spread {
    pub points: Vec<f64>,
    pub calls: Mutex<Vec<Vec<usize>>>,
}

impl Spread {
    pub fn new(points: impl IntoIterator<Item = f64>) -> Self {
        Self { points: points.into_iter().collect(), calls: Mutex::default() }
    }

    pub fn loss(&self, x: f64) -> f64 {
        self.points.iter().map(|point| (x - point).powi(2)).sum::<f64>() / self.points.len() as f64
    }
}

impl FiniteSum for Spread {
    fn rows(&self) -> usize {
        self.points.len()
    }

    fn mean_value_and_gradient(
        &self,
        x: &[f64],
        rows: &[usize],
        gradient: &mut [f64],
    ) -> Result<f64, BoxError> {
        self.calls.lock().unwrap().push(rows.to_vec());
        let errors = rows.iter().map(|&row| x[0] - self.points[row]);
        gradient[0] = 2.0 * errors.clone().sum::<f64>() / rows.len() as f64;
        Ok(errors.map(|error| error * error).sum::<f64>() / rows.len() as f64)
    }
}

/// The iterates of a run, the start included, and its outcome.
pub fn path<Form>(
    f: impl IntoObjective<f64, Form>,
    x0: &[f64],
    optimizer: Optimizer,
) -> (Vec<Vec<f64>>, Result<Solution, Error>) {
    let mut path = Vec::new();
    let outcome =
        minimize_with(f, x0, optimizer, |progress: &Progress| path.push(progress.x.to_vec()));
    (path, outcome)
}

pub fn widened(values: &[f32]) -> Vec<f64> {
    values.iter().map(|&value| value.into()).collect()
}

#[track_caller]
pub fn assert_near<T: Scalar>(x: &[T], expected: &[f64], tolerance: f64) {
    assert_eq!(x.len(), expected.len());
    for (i, (entry, expected)) in x.iter().zip(expected).enumerate() {
        assert!(
            (entry.as_f64() - expected).abs() <= tolerance,
            "entry {i} is {entry}, not {expected}"
        );
    }
}

#[track_caller]
pub fn assert_converges<T: Scalar>(
    outcome: Result<Solution<T>, Error>,
    expected: &[f64],
    tolerance: f64,
) -> Solution<T> {
    let solution = outcome.unwrap();
    assert!(solution.converged(), "{solution}");
    assert_near(&solution.x, expected, tolerance);
    solution
}

#[track_caller]
pub fn assert_fails<V: Debug>(outcome: Result<V, Error>, words: &str) -> Error {
    let error = outcome.unwrap_err();
    assert!(error.to_string().contains(words), "no {words:?} in: {error}");
    error
}

/// Repeatable noise in [−1, 1].
pub fn noise(x: f64) -> f64 {
    let mixed = x
        .to_bits()
        .wrapping_mul(0x9E37_79B9_7F4A_7C15)
        .rotate_left(29)
        .wrapping_mul(0xD6E8_FEB8_6659_FD93);
    ((mixed ^ (mixed >> 32)).wrapping_mul(0xD6E8_FEB8_6659_FD93) >> 11) as f64
        / (1_u64 << 52) as f64
        - 1.0
}

/// A fixed seed, and few enough cases to stay quick.
pub fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config {
        cases,
        rng_seed,
        failure_persistence: None,
        ..Default::default()
    }
}

/// The solution, or the best point of a run whose variables ran off.
#[track_caller]
pub fn end_or_run_off(outcome: Result<Solution, Error>) -> Solution {
    outcome.unwrap_or_else(|error| {
        assert!(matches!(error.kind(), thalweg::ErrorKind::Unbounded), "{error}");
        error.best().unwrap().clone()
    })
}
