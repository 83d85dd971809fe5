//! The outcome contract, for descent at a fixed rate.

use crate::support::*;
use std::error::Error as _;
use thalweg::{Error, ErrorKind, Optimizer, Scalar, Stop, minimize};

fn rules<T: Scalar>(rate: f64) -> [Optimizer<T>; 3] {
    [Optimizer::vanilla(rate), Optimizer::momentum(0.9, rate), Optimizer::nesterov(0.9, rate)]
}

#[test]
fn a_start_that_is_not_finite_fails_at_once() {
    for (value, slope, words) in [
        (f64::NAN, 0.0, "value is NaN"),
        (1.0, f64::NAN, "entry 0 is NaN"),
        (f64::INFINITY, 1.0, "inf"),
    ] {
        for optimizer in [
            Optimizer::momentum(0.9, 0.1),
            Optimizer::auto(),
            Optimizer::vanilla(0.1).bounds([1.0], [1.0]),
        ] {
            let mut calls = 0;
            let f = |_: &[f64], gradient: &mut [f64]| {
                (calls, gradient[0]) = (calls + 1, slope);
                value
            };
            assert!(assert_fails(minimize(f, [1.0], optimizer), words).best().is_none());
            assert_eq!(calls, 1);
        }
    }
}

fn suggests_a_rate_that_works<T: Scalar>(
    f: impl Fn(&[T], &mut [T]) -> T,
    x0: &[T],
    rate: f64,
    minimum: &[f64],
) {
    for k in 0..3 {
        let error = minimize(&f, x0, rules(rate)[k].clone()).unwrap_err();
        let ErrorKind::Diverged { suggested_rate, swapped: false, .. } = *error.kind() else {
            panic!("{error}")
        };
        assert!(error.best().unwrap().value <= f(x0, &mut x0.to_vec()).as_f64());
        assert_converges(minimize(&f, x0, rules(suggested_rate)[k].clone()), minimum, 2e-3);
    }
}

#[test]
fn divergence_suggests_a_rate_that_works() {
    for rate in [10.0, 1e6, 1e300] {
        suggests_a_rate_that_works(square, &[8.0], rate, &[0.0]);
    }
    suggests_a_rate_that_works(square, &[8.0_f32], 10.0, &[0.0]);
    suggests_a_rate_that_works(rosenbrock, &[-1.2, 1.0], 1.0, &[1.0, 1.0]);
    suggests_a_rate_that_works(
        bowl(&[1.0, 1e3], &[1.0, 1.0]),
        &[5.0, 1.0 + 1e-9],
        0.1,
        &[1.0, 1.0],
    );
}

#[test]
fn divergence_is_caught_while_the_numbers_are_finite() {
    let f = |x: &[f32], gradient: &mut [f32]| {
        assert!(x[0].abs() < 1e10);
        square(x, gradient)
    };
    assert_fails(minimize(f, [8.0], Optimizer::vanilla(10.0)), "diverges");
}

#[test]
fn divergence_recalls_the_order_of_the_arguments() {
    assert_fails(
        minimize(bowl(&[100.0], &[0.0]), [1.0], Optimizer::momentum(0.01, 0.9)),
        "order of the arguments",
    );
}

#[test]
fn an_endless_descent_is_unbounded() {
    assert_fails(
        minimize(curve(|x: f64| (-x * x, -2.0 * x)), [1.0], Optimizer::vanilla(0.1)),
        "unbounded",
    );
    assert_fails(minimize(curve(|x: f64| (x, 1.0)), [1.0], Optimizer::vanilla(0.1)), "unbounded");
}

#[test]
fn a_step_out_of_the_domain_keeps_the_best_point() {
    let error = assert_fails(
        minimize(curve(|x: f64| (x - x.ln(), 1.0 - 1.0 / x)), [8.0], Optimizer::vanilla(7.0)),
        "domain",
    );
    assert_eq!(error.best().unwrap().x, [8.0 - 7.0 * 0.875]);
}

#[test]
fn a_start_at_the_minimum_takes_no_step() {
    let root_two = curve(|x: f64| ((x * x - 2.0).powi(2), 4.0 * x * (x * x - 2.0)));
    for optimizer in rules(0.01).into_iter().chain([Optimizer::auto(), Optimizer::lbfgs()]) {
        assert_eq!(
            assert_converges(minimize(square, [0.0], optimizer.clone()), &[0.0], 0.0).iterations,
            0
        );
        assert_eq!(
            assert_converges(
                minimize(|x: &[f64]| x[0] * x[0], [0.0], optimizer.clone()),
                &[0.0],
                0.0
            )
            .iterations,
            0
        );
        let solution =
            assert_converges(minimize(root_two, [2_f64.sqrt()], optimizer), &[2_f64.sqrt()], 0.0);
        assert_eq!(solution.iterations, 0);
    }
}

#[test]
fn a_turning_point_is_not_convergence() {
    let (steps, outcome) = path(bowl(&[1.0], &[0.0]), &[1.0], Optimizer::momentum(0.5, 1.5));
    assert_eq!(steps.concat()[..3], [1.0, -0.5, -0.5]);
    assert_converges(outcome, &[0.0], 1e-12);
}

#[test]
fn a_tiny_gradient_is_not_convergence() {
    for x0 in [0.0, 2.0, 2.999] {
        for optimizer in rules(0.1) {
            assert_fails(minimize(bowl(&[2e-12], &[3.0]), [x0], optimizer), "vanishes");
        }
        assert_fails(
            minimize(bowl(&[2e-12], &[3.0]), [x0 as f32], Optimizer::vanilla(0.1)),
            "vanishes",
        );
    }
}

#[test]
fn a_steep_direction_does_not_hide_a_shallow_one() {
    for n in [2, 50] {
        let curvatures: Vec<f64> =
            (0..n).map(|i| if i == 0 { 1e-12 } else { 1.0 + i as f64 / 50.0 }).collect();
        let outcome = minimize(
            bowl(&curvatures, &vec![3.0; n]),
            vec![0.0; n],
            Optimizer::vanilla(0.5).max_iterations(3000),
        );
        assert_eq!(outcome.unwrap().stop, Stop::MaxIterations);
    }
}

#[test]
fn the_default_test_ignores_scale_and_offset() {
    for (scale, offset) in [(1e12, 0.0), (1e-12, 0.0), (1.0, 1e12), (1e200, 0.0), (1e-200, 0.0)] {
        for n in [2, 40] {
            let (curvatures, centres): (Vec<f64>, Vec<f64>) =
                (0..n).map(|i| (2.0 + (i % 7) as f64, i as f64 - 1.0)).unzip();
            for optimizer in rules(0.05 / scale) {
                let f = affine(bowl(&curvatures, &centres), scale, offset);
                assert_converges(minimize(f, vec![5.0; n], optimizer), &centres, 1e-7);
            }
        }
    }
}

#[test]
fn f32_converges_as_closely_as_it_allows() {
    let f = curve(|x: f32| ((x * x - 2.0).powi(2), 4.0 * x * (x * x - 2.0)));
    for optimizer in
        rules(0.02).into_iter().chain([Optimizer::vanilla(0.05).tolerance(0.0), Optimizer::auto()])
    {
        assert_converges(minimize(f, [1.0], optimizer), &[2_f64.sqrt()], 1e-6);
    }
    assert_converges(
        minimize(rosenbrock, [-1.2_f32, 1.0], Optimizer::momentum(0.9, 1e-3)),
        &[1.0, 1.0],
        1e-3,
    );
}

#[test]
fn the_result_belongs_to_one_point() {
    let solution = minimize(square, [1.0], Optimizer::vanilla(0.25).max_iterations(1)).unwrap();
    assert_eq!(
        (solution.x[0], solution.value, solution.gradient_norm, solution.evaluations),
        (0.5, 0.25, 1.0, 2)
    );
}

#[test]
fn a_wrong_gradient_is_named() {
    for n in [3, 1000] {
        let shifted = |x: &[f64], gradient: &mut [f64]| {
            let value = bowl(&vec![2.0; n], &vec![1.0; n])(x, gradient);
            gradient[n - 2] += 0.01;
            value
        };
        let error = minimize(shifted, vec![3.0; n], Optimizer::vanilla(0.1)).unwrap_err();
        let ErrorKind::WrongGradient { entry, supplied, measured, .. } = *error.kind() else {
            panic!("{error}")
        };
        assert!(entry == n - 2 && (supplied - measured - 0.01).abs() < 1e-4, "{error}");
        // A tolerance is taken at its word.
        assert!(
            minimize(shifted, vec![3.0; n], Optimizer::vanilla(0.1).tolerance(1e-6))
                .unwrap()
                .converged()
        );
    }
    for flipped in [|x: f64| (x * x, -2.0 * x), |x: f64| (x.cos(), x.sin())] {
        assert_fails(minimize(curve(flipped), [1.0], Optimizer::vanilla(0.1)), "entry 0");
    }
}

#[test]
fn a_closure_may_add_into_the_gradient_but_not_skip_an_entry() {
    let adds = |x: &[f64], gradient: &mut [f64]| {
        gradient[0] += 2.0 * (x[0] - 3.0);
        (x[0] - 3.0).powi(2)
    };
    assert_converges(minimize(adds, [0.0], Optimizer::momentum(0.9, 0.01)), &[3.0], 1e-8);
    let skips = |x: &[f64], gradient: &mut [f64]| square(x, gradient) + x[1] * x[1];
    for optimizer in
        [Optimizer::vanilla(0.1), Optimizer::vanilla(0.1).tolerance(1e-6), Optimizer::auto()]
    {
        assert_fails(minimize(skips, [1.0, 1.0], optimizer), "entry 1");
    }
}

#[test]
fn the_objectives_error_is_the_source() {
    let mut calls = 0;
    let f = |x: &[f64], gradient: &mut [f64]| {
        calls += 1;
        if calls < 4 { Ok(square(x, gradient)) } else { Err(std::io::Error::other("disk full")) }
    };
    let error: Error = assert_fails(minimize(f, [8.0], Optimizer::vanilla(0.25)), "disk full");
    assert!(error.source().unwrap().is::<std::io::Error>());
    let best = error.best().unwrap();
    assert_eq!((best.x[0], best.value, best.evaluations, best.converged()), (2.0, 4.0, 4, false));
    let _: Box<dyn Send + Sync> = Box::new(error);
}

#[test]
fn velocity_decays_to_zero_and_not_to_a_subnormal() {
    let mut updater = Optimizer::momentum(0.9, 1.0).updater(1).unwrap();
    let mut x = [0.0_f32];
    updater.step(&mut x, &[1.0]).unwrap();
    for _ in 0..1000 {
        x = [0.0];
        updater.step(&mut x, &[0.0]).unwrap();
    }
    assert_eq!(x, [0.0]);
}

#[test]
fn the_rate_suggested_for_rmsprop_does_not_shrink_with_the_objectives_unit() {
    let steep = affine(rosenbrock::<f64>, 1e15, 0.0);
    let error = minimize(steep, [-1.2, 1.0], Optimizer::rmsprop(0.01)).unwrap_err();
    let ErrorKind::Oscillating { suggested_rate, .. } = *error.kind() else { panic!("{error}") };
    assert!((1e-6..0.01).contains(&suggested_rate), "{error}");
}

#[test]
fn bouncing_between_bounds_is_not_a_rate_too_small() {
    // Momentum of 0.9 is stable below 3.8/200.
    let run = |rate| {
        let optimizer = Optimizer::momentum(0.9, rate).bounds([-5.0; 2], [5.0; 2]);
        minimize(bowl::<f64>(&[50.0, 200.0], &[3.0, -2.0]), [1.0, 1.0], optimizer)
    };
    for rate in [0.03, 0.04, 0.05, 0.3] {
        let error = run(rate).unwrap_err();
        let ErrorKind::Oscillating { suggested_rate, .. } = *error.kind() else {
            panic!("{error}")
        };
        assert_converges(run(suggested_rate), &[3.0, -2.0], 1e-6);
    }
}

#[test]
fn a_drift_that_the_values_cannot_show_is_not_a_rate_too_large() {
    // Any rate under 1 is stable, and the floor slopes gently to its lowest point at 50.
    let valley = |x: &[f32], gradient: &mut [f32]| {
        let (across, along) = (x[0] + x[1] - 2.0, x[0] - x[1] - 50.0);
        let slope = 1e-4 * along / along.hypot(1.0);
        (gradient[0], gradient[1]) = (across + slope, across - slope);
        1e3 + across * across / 2.0 + 1e-4 * along.hypot(1.0)
    };
    assert_fails(minimize(valley, [0.0; 2], Optimizer::vanilla(0.01)), "raise the rate");
}
