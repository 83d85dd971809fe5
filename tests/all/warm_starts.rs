//! A run that starts from an earlier answer converges too, and soon.

use thalweg::{IntoObjective, Optimizer, Scalar, autodiff, minimize};

#[track_caller]
fn assert_restarts<T: Scalar, Form>(
    f: impl IntoObjective<T, Form> + Copy,
    x0: &[T],
    optimizer: Optimizer<T>,
) {
    let first = minimize(f, x0, optimizer.clone()).unwrap();
    let second =
        minimize(f, &first.x, optimizer).unwrap_or_else(|error| panic!("{error}, from {first}"));
    let is_soon = second.evaluations < 40_000 * x0.len() as u64;
    assert!(first.converged() && second.converged() && is_soon, "{second}");
}

#[test]
fn on_values_alone() {
    let singular = |x: &[f64]| {
        (x[0] + 10.0 * x[1]).powi(2)
            + 5.0 * (x[2] - x[3]).powi(2)
            + (x[1] - 2.0 * x[2]).powi(4)
            + 10.0 * (x[0] - x[3]).powi(4)
    };
    let lopsided = |x: &[f64]| 100.0 * (x[0] - 1.0).max(0.0).powi(2) + (x[0] - 1.0).powi(2);
    let ties = |x: &[f64]| {
        x.iter().enumerate().map(|(i, x)| (x + 4.0 - (i % 9) as f64).powi(2) / 2.0).sum::<f64>()
    };
    for method in crate::quasi_newton::methods() {
        assert_restarts(singular, &[3.0, -1.0, 0.0, 1.0], method.clone());
        assert_restarts(lopsided, &[0.0], method.clone());
        for n in [9, 36, 40, 80] {
            assert_restarts(ties, &vec![1.0; n], method.clone().l1(1.0));
        }
    }
}

#[test]
fn with_adam() {
    assert_restarts(
        autodiff(|x| 2.0 - x[0].cos() - x[1].cos()),
        &[1.0, 0.5],
        Optimizer::adam(0.05),
    );
    assert_restarts(autodiff(|x| x[0].cosh() + x[1].cosh()), &[1.0, 0.5], Optimizer::adam(0.05));
}

#[test]
fn with_descent_on_values_whose_terms_cancel() {
    let squared_sines =
        |x: &[f64]| (x[0] + std::f64::consts::PI).sin().powi(2) + 2.0 * (x[1] + 3.0 - 3.0).powi(2);
    for start in [[0.2, 0.1], [-0.15, 0.2], [0.1, -0.2]] {
        assert_restarts(squared_sines, &start, Optimizer::adam(0.01));
        assert_restarts(squared_sines, &start, Optimizer::vanilla(0.05));
    }
}

#[test]
fn on_a_slope_of_rounding_with_a_gradient_of_zero() {
    let cancelling = crate::support::curve(|x: f64| (x.exp() - 1.0 - x, x.exp() - 1.0));
    for (start, seed) in [1e-17, -1e-17].into_iter().flat_map(|x| (0..4).map(move |seed| (x, seed)))
    {
        let found = minimize(cancelling, [start], Optimizer::momentum(0.9, 0.1).seed(seed));
        assert!(found.unwrap().converged());
    }
}

#[test]
fn on_a_start_that_has_shrunk_to_a_subnormal() {
    let log_cosh = |x: &[f32], gradient: &mut [f32]| {
        (gradient[0], gradient[1]) = (x[0].tanh(), 2.0 * (2.0 * x[1]).tanh());
        x[0].cosh().ln() + (2.0 * x[1]).cosh().ln()
    };
    assert_restarts(log_cosh, &[0.17, 0.2], Optimizer::vanilla(0.002));
}

#[test]
fn on_the_standard_problems() {
    for problem in crate::problems::mgh::all() {
        assert_restarts(
            |x: &[f64], gradient: &mut [f64]| problem.value_and_gradient(x, gradient),
            &problem.start,
            Optimizer::auto(),
        );
        assert_restarts(|x: &[f64]| problem.value(x), &problem.start, Optimizer::auto());
    }
}

#[test]
fn a_start_in_small_units_that_never_moves_is_no_earlier_answer() {
    for unit in [1e-7, 1e-9, 1e-15] {
        let f = |x: &[f64]| (x[0] / unit - 3.0).powi(2);
        crate::support::assert_fails(minimize(f, [unit], Optimizer::vanilla(1e-60)), "vanishes");
    }
}

#[test]
fn on_a_loss_that_cancels_with_coefficients_of_zero() {
    for rows in 20..30 {
        let robust_loss = |p: &[f64]| {
            let loss = |i: u32| {
                let t = f64::from(i) / f64::from(rows);
                let error = p[0] + (p[1] - 1.0) * t + p[2] * t * t - 1e-6 * f64::from(i * i).sin();
                (1.0 + error * error).sqrt() - 1.0
            };
            (0..rows).map(loss).sum::<f64>()
        };
        assert_restarts(robust_loss, &[0.0; 3], Optimizer::auto());
    }
}

#[test]
fn real_noise_in_small_units_is_no_sign_of_an_earlier_answer() {
    for start in [1.1e-9, 2e-9, 3e-9] {
        let noisy = |x: &[f64]| (x[0] / 1e-9 - 1.0).powi(2) + 0.3 * crate::support::noise(x[0]);
        crate::support::assert_fails(minimize(noisy, [start], Optimizer::auto()), "noisy");
    }
}
