//! Fits with a column that is redundant up to rounding, compared with fit_linear_and_logistic without it.

use crate::quasi_newton::methods;
use crate::support::*;
use approx::assert_relative_eq;
use thalweg::models::{Fit, LinearRegression, LogisticRegression};
use thalweg::{Optimizer, Scalar};

const ROW_COUNT: usize = 300;

/// A linear and a logistic fit to a table whose first two columns `pair` makes from random numbers.
fn fit_linear_and_logistic<T: Scalar>(
    columns: usize,
    pair: impl Fn([f64; 3]) -> [T; 2],
    optimizer: &Optimizer<T>,
) -> [Fit<T>; 2] {
    let (mut features, mut targets) = (Vec::new(), Vec::new());
    for row in 0..ROW_COUNT {
        let draw = |k: usize| noise((1 + row * 100 + k) as f64);
        features.extend(pair([draw(0), draw(1), draw(98)]));
        features.extend((2..columns).map(|k| T::from_f64(draw(k))));
        targets.push(T::from_f64(draw(0) + draw(0).powi(2) - draw(2) + 2.0 * draw(99)));
    }
    let labels: Vec<bool> = targets.iter().map(|&target| target > T::zero()).collect();
    [
        LinearRegression::new(&features, columns, &targets).unwrap().fit(optimizer.clone()),
        LogisticRegression::new(&features, columns, &labels).unwrap().fit(optimizer.clone()),
    ]
    .map(Result::unwrap)
}

/// Up to an offset and rounding, the second column is `gain` times the first.
fn assert_second_column_is_redundant<T: Scalar>(
    pair: impl Fn([f64; 3]) -> [T; 2],
    gain: f64,
    tolerance: f64,
) {
    for columns in [4, 40] {
        let reference = fit_linear_and_logistic(
            columns,
            |draws| [pair(draws)[0].as_f64(), 0.0],
            &Optimizer::auto(),
        );
        for method in [Optimizer::auto(), Optimizer::lbfgs(), Optimizer::nesterov(0.9, 0.3)] {
            for (both, reference) in
                fit_linear_and_logistic(columns, &pair, &method).iter().zip(&reference)
            {
                let [first, second] = [0, 1].map(|j| both.weights[j].as_f64());
                assert!(both.solution.converged());
                assert!(
                    second.abs() * gain.max(1e-5) < 10.0 * reference.weights[0].abs(),
                    "{second}"
                );
                let total = first + gain * second;
                assert_relative_eq!(total, reference.weights[0], max_relative = tolerance);
                assert_near(&both.weights[2..], &reference.weights[2..], tolerance);
            }
        }
    }
}

fn celsius_and_kelvin<T: Scalar>([draw, ..]: [f64; 3]) -> [T; 2] {
    let celsius = T::from_f64(36.6 + draw);
    [celsius, celsius + T::from_f64(273.15)]
}

fn sum_of_fractions<T: Scalar>([draw, a, b]: [f64; 3]) -> [T; 2] {
    let parts = [1.0 + a, 1.0 + b, 0.7].map(T::from_f64);
    let whole: T = parts.into_iter().sum();
    [T::from_f64(draw), parts.into_iter().map(|part| part / whole).sum()]
}

#[test]
fn fit_ignores_a_copy_of_a_column_in_other_units() {
    assert_second_column_is_redundant(celsius_and_kelvin::<f64>, 1.0, 1e-6);
    assert_second_column_is_redundant(celsius_and_kelvin::<f32>, 1.0, 1e-2);
    let seconds_and_days =
        |[draw, ..]: [f64; 3]| [1.0, 86_400.0].map(|per| (1.7e9 + 1e5 * draw) / per);
    assert_second_column_is_redundant(seconds_and_days, 1.0 / 86_400.0, 1e-6);
}

#[test]
fn fit_ignores_a_column_that_is_constant_up_to_rounding() {
    assert_second_column_is_redundant(sum_of_fractions::<f64>, 0.0, 1e-6);
    assert_second_column_is_redundant(sum_of_fractions::<f32>, 0.0, 1e-2);
}

#[test]
fn fit_uses_the_last_bits_of_a_column_that_correlates_with_the_target() {
    let counts = [0.0_f32, 1.0, 2.0, 3.0].map(|count| 1e7 + count);
    let model = LinearRegression::new(&counts, 1, &[1.0, 3.0, 5.0, 7.0]).unwrap();
    for optimizer in [Optimizer::auto(), Optimizer::sgd(0.05)] {
        assert_near(&model.fit(optimizer).unwrap().weights, &[2.0], 1e-3);
    }
    // This spread could be rounding, so only its correlation with the targets keeps the column.
    let counts = [0.0, 1.0, 2.0, 3.0].map(|count| 4e15 + count);
    let model = LinearRegression::new(&counts, 1, &[1.0, 3.0, 5.0, 7.0]).unwrap();
    for optimizer in [Optimizer::auto(), Optimizer::sgd(0.05)] {
        assert_near(&model.fit(optimizer).unwrap().weights, &[2.0], 1e-3);
    }
}

#[test]
fn fit_finds_a_weak_effect_of_a_column_that_spans_a_few_ulps() {
    let (mut features, mut targets) = (Vec::new(), Vec::new());
    for row in 1..=50 {
        let (steps, other) = ((4.0 * noise(row.into())).round(), noise(f64::from(row) + 0.5));
        features.extend([1.7e9 + 128.0 * steps as f32, other as f32]);
        targets.push((0.128 * steps + 9.0 * other) as f32);
    }
    let fit =
        LinearRegression::new(&features, 2, &targets).unwrap().fit(Optimizer::auto()).unwrap();
    assert_near(&fit.weights, &[0.001, 9.0], 1e-5);
}

#[test]
fn fit_treats_integer_columns_as_exact() {
    let year = |draw: f64| (4.0 * draw).round();
    let raw = |[draw, ..]: [f64; 3]| [1, 2].map(|power| (2000.0 + year(draw) as f32).powi(power));
    let centred = fit_linear_and_logistic(
        4,
        |[draw, ..]| [year(draw), year(draw).powi(2)],
        &Optimizer::auto(),
    );
    for method in methods() {
        for (raw, centred) in fit_linear_and_logistic(4, raw, &method).iter().zip(&centred) {
            assert_relative_eq!(f64::from(raw.weights[1]), centred.weights[1], max_relative = 0.02);
        }
    }
}
