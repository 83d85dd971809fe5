//! The coverage of 95% intervals under a robust loss, on simulated lines.

use crate::support::assert_near;
use std::f64::consts::TAU;
use thalweg::models::{Curve, LinearRegression};
use thalweg::{Optimizer, Robust, Var, autodiff_residuals, covariance};

const POINT_COUNT: usize = 60;
const TRIAL_COUNT: u64 = 500;
const SLOPE: f64 = 2.0;
const SIGMA: f64 = 0.3;

fn evaluate_line(p: &[Var], x: f64) -> Var {
    p[0] * x + p[1]
}

/// Returns the xs, and ys with Gaussian noise that is 30 times as large in `outlier_fraction` of the points.
fn simulate_points(seed: u64, outlier_fraction: f64) -> (Vec<f64>, Vec<f64>) {
    let mut random = fastrand::Rng::with_seed(seed);
    let simulate_point = |i: usize| {
        let x = i as f64 / POINT_COUNT as f64;
        let normal = (-2.0 * (1.0 - random.f64()).ln()).sqrt() * (TAU * random.f64()).cos();
        let sigma = if random.f64() < outlier_fraction { 30.0 * SIGMA } else { SIGMA };
        (x, SLOPE * x + 1.0 + sigma * normal)
    };
    (0..POINT_COUNT).map(simulate_point).unzip()
}

/// Returns the slope and its standard error.
fn fit_slope(points: &(Vec<f64>, Vec<f64>), loss: Robust, has_sigma: bool) -> (f64, f64) {
    let curve = Curve::new(evaluate_line, &points.0, &points.1).unwrap().loss(loss);
    let curve = if has_sigma { curve.sigma(&[SIGMA; POINT_COUNT]).unwrap() } else { curve };
    let fit = curve.fit([SLOPE, 1.0], Optimizer::auto()).unwrap();
    (fit.parameters[0], fit.covariance().unwrap().standard_errors()[0])
}

fn measure_coverage(loss: Robust, has_sigma: bool, outlier_fraction: f64) -> f64 {
    let is_covered = |&seed: &u64| {
        let (slope, error) = fit_slope(&simulate_points(seed, outlier_fraction), loss, has_sigma);
        (slope - SLOPE).abs() <= 1.96 * error
    };
    (0..TRIAL_COUNT).filter(is_covered).count() as f64 / TRIAL_COUNT as f64
}

#[test]
fn robust_intervals_cover_the_slope_with_and_without_sigma() {
    for make_loss in [Robust::huber, Robust::soft_l1, Robust::cauchy] {
        for (width, outlier_fraction) in [(0.5, 0.0), (1.0, 0.0), (2.0, 0.0), (1.0, 0.2)] {
            for has_sigma in [false, true] {
                let loss = make_loss(if has_sigma { width } else { width * SIGMA });
                let coverage = measure_coverage(loss, has_sigma, outlier_fraction);
                assert!(
                    (0.91..=0.98).contains(&coverage),
                    "{coverage} for {loss:?}, has_sigma {has_sigma}, outlier_fraction {outlier_fraction}"
                );
            }
        }
    }
}

#[test]
fn residuals_and_linear_regression_have_the_robust_errors_of_curve() {
    let points @ (xs, ys) = &simulate_points(1, 0.1);
    for make_loss in [Robust::huber, Robust::soft_l1, Robust::cauchy] {
        let loss = make_loss(SIGMA);
        let (_, expected) = fit_slope(points, loss, false);
        let model = LinearRegression::new(xs, 1, ys).unwrap().loss(loss);
        let fit = model.fit(Optimizer::auto()).unwrap();
        let line = autodiff_residuals(POINT_COUNT, |p, i| evaluate_line(p, xs[i]) - ys[i]);
        let of_residuals = covariance(line.loss(loss), [fit.weights[0], fit.intercept]);
        for result in [model.covariance(&fit), of_residuals] {
            assert_near(&result.unwrap().standard_errors()[..1], &[expected], 1e-5);
        }
    }
}

#[test]
fn huber_loss_with_sigma_has_its_known_gaussian_efficiency() {
    let curve = Curve::new(|p, (): ()| p[0], &[(); 4], &[0.1, -0.2, 0.3, 0.0]).unwrap();
    for (width, efficiency) in [(1.345, 0.95), (1e3, 1.0)] {
        let curve = curve.sigma(&[2.0; 4]).unwrap().loss(Robust::huber(width));
        let variance =
            curve.fit([0.0], Optimizer::auto()).unwrap().covariance().unwrap().entry(0, 0);
        assert_near(&[variance.recip()], &[efficiency], 2e-5);
    }
}
