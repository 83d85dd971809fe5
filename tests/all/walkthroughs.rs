//! The figures that the examples print.

use crate::support::*;
use thalweg::models::LinearRegression;
use thalweg::{ErrorKind, FiniteSum, Optimizer, minimize};

#[test]
fn x_squared_descends_to_zero() {
    let (steps, outcome) = path(square, &[8.0], Optimizer::vanilla(0.15));
    assert_near(&steps.concat()[..3], &[8.0, 5.6, 3.92], 1e-14);
    let quick = assert_converges(outcome, &[0.0], 1e-12);
    let slow = assert_converges(minimize(square, [8.0], Optimizer::vanilla(0.001)), &[0.0], 1e-12);
    assert!(slow.iterations > 100 * quick.iterations);
}

#[test]
fn x_squared_bounces_at_rate_one_and_diverges_above() {
    let (steps, outcome) = path(square, &[8.0], Optimizer::vanilla(1.0));
    assert_eq!(steps.concat()[..4], [8.0, -8.0, 8.0, -8.0]);
    assert_fails(outcome, "bounces");
    for rate in [1.001, 1.1, 10.0] {
        assert_fails(minimize(square, [8.0], Optimizer::vanilla(rate)), "diverges");
    }
}

#[test]
fn nesterov_overshoots_less_than_momentum() {
    let [momentum, nesterov] = [Optimizer::momentum(0.9, 0.05), Optimizer::nesterov(0.9, 0.05)]
        .map(|optimizer| {
            let (steps, outcome) = path(square, &[8.0], optimizer);
            assert_converges(outcome, &[0.0], 1e-12);
            steps.concat().into_iter().fold(0.0, f64::min)
        });
    assert!(momentum < nesterov && nesterov < 0.0);
}

#[test]
fn one_step_of_linear_regression() {
    for (weights, input, target, slopes, after) in [
        (&[2.0][..], &[3.0][..], [10.0], &[-24.0][..], &[2.24][..]),
        (&[1.0, 2.0], &[3.0, 4.0], [6.0], &[30.0, 40.0], &[0.7, 1.6]),
    ] {
        let model = LinearRegression::new(input, input.len(), &target).unwrap().without_intercept();
        let mut gradient = vec![0.0; input.len()];
        let loss = model.mean_value_and_gradient(weights, &[0], &mut gradient).unwrap();
        assert_eq!(gradient, slopes);
        let solution =
            minimize(&model, weights, Optimizer::vanilla(0.01).max_iterations(1)).unwrap();
        assert_near(&solution.x, after, 1e-15);
        let errors = if input.len() == 1 { [4.0, 3.28] } else { [5.0, 2.5] };
        assert_near(&[loss, solution.value].map(f64::sqrt), &errors, 1e-14);
    }
}

#[test]
fn a_line_through_three_points() {
    let residuals = |line: &[f64], gradient: &mut [f64]| {
        let squares = [(0.5, 1.4), (2.3, 1.9), (2.9, 3.2)].map(|(x, y)| {
            let residual = line[0] + line[1] * x - y;
            gradient[0] += 2.0 * residual;
            gradient[1] += 2.0 * residual * x;
            residual * residual
        });
        squares.iter().sum::<f64>()
    };
    let slope_held =
        Optimizer::vanilla(0.1).bounds([f64::NEG_INFINITY, 0.64], [f64::INFINITY, 0.64]);
    let (steps, outcome) = path(residuals, &[0.0, 0.64], slope_held);
    assert_near(&[1, 2, 3].map(|step| steps[step][0]), &[0.5704, 0.79856, 0.889824], 1e-14);
    assert_converges(outcome, &[0.9507, 0.64], 5e-5);
    assert_converges(
        minimize(residuals, [0.0, 1.0], Optimizer::vanilla(0.01)),
        &[37.0 / 39.0, 25.0 / 39.0],
        1e-8,
    );
}

pub fn hills(x: &[f64], slope: &mut [f64]) -> f64 {
    let x = x[0];
    slope[0] = 4.0 * x * x.cos() - 2.0 * x * x * x.sin() - 5.0;
    2.0 * x * x * x.cos() - 5.0 * x
}

#[test]
fn hills_at_fixed_rates() {
    let [brisk, slow] = [0.05, 0.01].map(|rate| {
        let (steps, outcome) = path(hills, &[-1.0], Optimizer::vanilla(rate));
        assert_converges(outcome, &[3.78298035], 1e-8);
        steps.concat()
    });
    assert_near(
        &brisk[1..4],
        &[-0.7260866373071617, -0.4024997370140509, -0.08477906213634434],
        1e-14,
    );
    assert_near(
        &brisk[10..13],
        &[1.4100262396071885, 1.8111367982460322, 2.4659523010837896],
        1e-13,
    );
    assert!(
        brisk[14..24].windows(2).all(|pair| (pair[0] - 3.78298035) * (pair[1] - 3.78298035) < 0.0)
    );
    let to_get_near = |steps: &[f64]| steps.iter().take_while(|&&x| x < 3.3).count() as f64;
    assert!((4.0..6.0).contains(&(to_get_near(&slow) / to_get_near(&brisk))));

    let error = minimize(hills, [-1.0], Optimizer::vanilla(0.2)).unwrap_err();
    let ErrorKind::Diverged { suggested_rate, .. } = *error.kind() else { panic!("{error}") };
    assert_converges(
        minimize(hills, [-1.0], Optimizer::vanilla(suggested_rate)),
        &[3.78298035],
        1e-8,
    );
}
