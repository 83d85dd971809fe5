//! A failure is blamed on its real cause.

use crate::quasi_newton::methods;
use crate::support::*;
use thalweg::{
    Error, ErrorKind, Optimizer, Rate, Solution, Var, autodiff, check_gradient, minimize,
};

#[track_caller]
fn blamed(error: &Error) -> (usize, f64, f64) {
    let ErrorKind::WrongGradient { entry, supplied, measured, .. } = *error.kind() else {
        panic!("{error}")
    };
    (entry, supplied, measured)
}

#[test]
fn a_flipped_sign_is_named_with_both_slopes() {
    for method in methods() {
        let (entry, supplied, measured) = blamed(
            &minimize(curve(|x: f64| ((x - 1.0).powi(2), 2.0 - 2.0 * x)), [4.0], method)
                .unwrap_err(),
        );
        assert_near(&[entry as f64, supplied, measured], &[0.0, -6.0, 6.0], 1e-3);
    }
    for method in methods() {
        let error = minimize(curve(|x: f32| ((x - 1.0).powi(2), 2.0 - 2.0 * x)), [4.0], method)
            .unwrap_err();
        assert_near(&[blamed(&error).2], &[6.0], 0.1);
    }
}

#[test]
fn one_wrong_term_is_found_at_a_bounded_cost() {
    for (n, wrong, offset) in [(4, 2, 0.0), (4, 1, 1e12), (60, 17, 0.0), (20_000, 12_345, 0.0)] {
        for method in methods() {
            let f =
                |x: &[f64], gradient: &mut [f64]| rosenbrock(x, gradient) + 0.3 * x[wrong] + offset;
            let error = minimize(f, [-1.2, 1.0].repeat(n / 2), method).unwrap_err();
            let (entry, supplied, measured) = blamed(&error);
            assert!(entry == wrong && (measured - supplied - 0.3).abs() < 0.02, "{error}");
            assert!(error.best().unwrap().evaluations < 1000);
        }
    }
}

#[test]
fn a_wrong_gradient_cannot_hide_behind_a_bound_or_a_stiff_variable() {
    for method in methods() {
        let flipped = curve(|x: f64| ((x - 1.0).powi(2), 2.0 - 2.0 * x));
        assert_fails(minimize(flipped, [0.0], method.clone().bounds([0.0], [5.0])), "entry 0");
        for n in [2, 150] {
            let curvatures: Vec<f64> = (0..n).map(|i| if i == 1 { 1.0 } else { 1e8 }).collect();
            let f = |x: &[f64], gradient: &mut [f64]| {
                bowl(&curvatures, &vec![1.0; n])(x, gradient) + 0.5 * x[1]
            };
            assert_fails(minimize(f, vec![3.0; n], method.clone()), "entry 1 ");
        }
    }
}

#[track_caller]
fn end_of(outcome: Result<Solution, Error>) -> Solution {
    outcome.unwrap_or_else(|error| {
        assert!(matches!(error.kind(), ErrorKind::Kink | ErrorKind::Noisy { .. }), "{error}");
        error.best().unwrap().clone()
    })
}

#[test]
fn a_kink_is_not_blamed_on_the_gradient() {
    for method in methods() {
        for centre in [0.0, 0.3] {
            let absolute = curve(|x: f64| ((x - centre).abs(), (x - centre).signum()));
            assert_near(&end_of(minimize(absolute, [3.0], method.clone())).x, &[centre], 1e-6);
            assert_near(
                &end_of(minimize(|x: &[f64]| (x[0] - centre).abs(), [3.0], method.clone())).x,
                &[centre],
                1e-4,
            );
        }
        let creased = |x: &[f64], gradient: &mut [f64]| {
            let (side, along) = (10.0 * (x[1] - x[0] * x[0]).signum(), x[0] - 1.0);
            (gradient[0], gradient[1]) = (2.0 * along - 2.0 * side * x[0], side);
            side * (x[1] - x[0] * x[0]) + along * along
        };
        let end = end_of(minimize(creased, [-1.2, 1.0], method));
        assert!(!end.converged() || end.value < 1e-10, "{end}");
    }
}

#[test]
fn a_jump_of_curvature_next_to_the_answer_is_not_blamed_on_the_gradient() {
    let huber =
        |error: Var| if error.abs() < 1.0 { error * error / 2.0 } else { error.abs() - 0.5 };
    for case in 0..300 {
        // Between two readings that are far apart, each variable's loss is level.
        let reading = |i: usize| 9.0 * noise((20 * case + i + 1) as f64);
        let loss = autodiff(|x| (0..20).map(|i| huber(x[i / 2] - reading(i))).sum());
        let least =
            (0..10).map(|i| 2.0 * huber(((reading(2 * i) - reading(2 * i + 1)) / 2.0).into()));
        let found = minimize(loss, [0.0; 10], Optimizer::auto()).unwrap();
        assert_near(&[found.value], &[least.sum::<Var>().value()], 1e-9);
    }
}

#[test]
fn a_start_on_a_ridge_is_not_stationary() {
    let ring = autodiff(|x| (x[0].hypot(x[1]) - 1.0).powi(2) + (x[2] - 2.0).powi(2));
    let ring_value = |x: &[f64]| (x[0].hypot(x[1]) - 1.0).powi(2) + (x[2] - 2.0).powi(2);
    for method in methods() {
        assert!(minimize(ring, [0.0; 3], method.clone()).unwrap().value < 1e-12);
        assert!(minimize(ring_value, [0.0; 3], method.clone()).unwrap().value < 1e-12);
        for side in [1.0, -1.0] {
            let ledge = autodiff(|x| ((side * x[0]).relu() - 1.0).powi(2));
            assert_converges(minimize(ledge, [0.0], method.clone()), &[side], 1e-6);
        }
    }
    let ridge = autodiff(|x| (x[0].abs() - 1.0).powi(2));
    let sparse = minimize(ridge, [0.0], Optimizer::lbfgs().l1(1.0)).unwrap();
    assert_near(&[sparse.x[0].abs()], &[0.5], 1e-8);
    for method in [Optimizer::momentum(0.9, 0.01), Optimizer::adam(0.1)] {
        assert_fails(minimize(ring, [0.0; 3], method.clone()), "kink");
        let end = end_of(minimize(ring_value, [0.0; 3], method));
        assert!(!end.converged() || end.value < 1e-12, "{end}");
    }
}

#[test]
fn noise_is_not_blamed_on_the_gradient() {
    let ripples: [fn(f64) -> f64; 4] =
        [noise, |x| (1e4 * x).sin(), |x| (1e9 * x).sin(), |x| (1e6 * x).fract()];
    for (ripple, method) in
        ripples.into_iter().flat_map(|ripple| methods().map(|method| (ripple, method)))
    {
        for start in 0..20 {
            let noisy = |x: &[f64], gradient: &mut [f64]| {
                rosenbrock(x, gradient) + 1e-6 * ripple(x[0] + 0.7 * x[1])
            };
            assert_near(
                &end_of(minimize(noisy, [0.1 * f64::from(start) - 1.05, 2.0], method.clone())).x,
                &[1.0, 1.0],
                1e-2,
            );
        }
    }
    for method in methods() {
        for (size, start) in [1e-3, 1e-6]
            .into_iter()
            .flat_map(|size| (1..30).map(move |start| (size, f64::from(start))))
        {
            let noisy = |x: &[f64]| (x[0] - 0.5).powi(2) + size * noise(x[0]);
            let error = assert_fails(minimize(noisy, [start], method.clone()), "noisy");
            assert!(
                size > 1e-6 || (error.best().unwrap().x[0] - 0.5).abs() < 0.01,
                "{error:?} {:?}",
                error.best()
            );
        }
    }
}

#[test]
fn an_objective_with_no_minimum_says_so() {
    let endless: [fn(f64) -> (f64, f64); 6] = [
        |x| (x, 1.0),
        |x| (-x * x, -2.0 * x),
        |x| (-x.exp(), -x.exp()),
        |x| (-x.ln(), -1.0 / x),
        |x| ((-x).exp(), -(-x).exp()),
        |x| (x.ln(), 1.0 / x),
    ];
    for method in methods() {
        for f in endless {
            let best = assert_fails(minimize(curve(f), [1.0], method.clone()), "unbounded")
                .best()
                .unwrap()
                .clone();
            assert!(best.value.is_finite() && best.value <= f(1.0).0);
        }
        let tilted_valley = |x: &[f64]| (x[0] - x[1]).powi(2) - x[0];
        let with_gradient = |x: &[f64], gradient: &mut [f64]| {
            (gradient[0], gradient[1]) = (2.0 * (x[0] - x[1]) - 1.0, 2.0 * (x[1] - x[0]));
            tilted_valley(x)
        };
        assert_fails(minimize(with_gradient, [1.0, 2.0], method.clone()), "unbounded");
        assert_fails(minimize(tilted_valley, [1.0, 2.0], method), "unbounded");
    }
}

/// Far out, rounding across the valley swamps the fall along it.
#[test]
fn a_tilted_valley_has_no_end_whatever_its_walls() {
    for case in 0..30 {
        let [slant, shift] = [0.1, 0.2].map(|k| 2.0 + noise(f64::from(case) + k));
        let wall = 100.0_f64.powi(case % 5);
        let valley = |x: &[f64], gradient: &mut [f64]| {
            let across = x[1] - slant * x[0] - shift;
            (gradient[0], gradient[1]) = (-1.0 - 2.0 * slant * wall * across, 2.0 * wall * across);
            wall * across * across - x[0]
        };
        assert_fails(minimize(valley, [0.0; 2], Optimizer::lbfgs()), "unbounded");
    }
}

/// The valley is too narrow for a bounded solve to see along it.
#[test]
fn a_run_that_is_still_falling_at_its_cap_has_not_converged() {
    let valleys = |x: &[f64], gradient: &mut [f64]| {
        let term = |(x, slopes): (&[f64], &mut [f64])| {
            let across = x[1] - x[0] * x[0];
            (slopes[0], slopes[1]) = (-1.0 - 4e4 * across * x[0], 2e4 * across);
            1e4 * across * across - x[0]
        };
        x.chunks(2).zip(gradient.chunks_mut(2)).map(term).sum::<f64>()
    };
    assert_fails(minimize(valleys, [0.0; 40], Optimizer::lbfgs()), "safety cap");
}

#[test]
fn one_variable_that_runs_off_is_not_hidden_by_the_others_or_by_a_constant() {
    for (n, power, constant) in [(1, 0.5, 0.0), (1, 2.0, 1.0), (2, 1.0, 0.0), (150, 4.0, 1.0)] {
        let levelling = |x: &[f64], gradient: &mut [f64]| {
            let tail = x[0].abs().powf(-power);
            gradient[0] = -power * tail / x[0];
            (1..n).for_each(|i| gradient[i] = 2.0 * (x[i] - 2.0));
            constant + tail + x[1..].iter().map(|x| (x - 2.0).powi(2)).sum::<f64>()
        };
        for method in methods() {
            assert_fails(minimize(levelling, vec![1.0; n], method), "unbounded");
        }
    }
}

#[test]
fn check_gradient_passes_right_gradients() {
    for problem in crate::problems::mgh::all() {
        check_gradient(
            |x: &[f64], gradient: &mut [f64]| problem.value_and_gradient(x, gradient),
            &problem.start,
        )
        .unwrap();
        let start: Vec<f32> = problem.start.iter().map(|&x| x as f32).collect();
        check_gradient(
            |x: &[f32], gradient: &mut [f32]| problem.value_and_gradient(x, gradient),
            start,
        )
        .unwrap();
    }
    check_gradient(curve(|x: f64| (x.abs(), x.signum())), [0.0]).unwrap();
    assert_fails(check_gradient(|x: &[f64]| x[0], [1.0]), "no gradient");
    assert_fails(check_gradient(curve(|x: f64| (x.ln(), 1.0 / x)), [-1.0]), "not finite");
}

#[test]
fn check_gradient_finds_an_error_of_one_percent() {
    for (n, wrong) in [(2, 1), (30, 7), (10_000, 4321)] {
        let mut calls = 0;
        let f = |x: &[f64], gradient: &mut [f64]| {
            let value = rosenbrock(x, gradient);
            (calls, gradient[wrong]) = (calls + 1, gradient[wrong] * 1.01);
            value
        };
        let (entry, supplied, measured) =
            blamed(&check_gradient(f, [-1.2, 1.0].repeat(n / 2)).unwrap_err());
        assert_near(&[entry as f64, supplied, measured], &[wrong as f64, -88.88, -88.0], 0.05);
        assert!(calls < 120, "{calls} calls");
    }
}

#[test]
fn stiff_variables_do_not_hide_a_wrong_entry_in_f32() {
    let curvatures: Vec<f64> = (0..300).map(|i| 1e3_f64.powf(f64::from(i) / 300.0)).collect();
    let right = bowl::<f32>(&curvatures, &[2.0; 300]);
    for entry in (0..300).step_by(7) {
        let wrong = |x: &[f32], gradient: &mut [f32]| {
            let value = right(x, gradient);
            gradient[entry] += 0.15 * curvatures[entry] as f32;
            value
        };
        assert_eq!(blamed(&minimize(wrong, [0.0; 300], Optimizer::lbfgs()).unwrap_err()).0, entry);
    }
}

/// A wild trial makes a sum underflow, and so the value of a bounded objective −∞.
#[test]
fn the_logarithm_of_an_underflow_is_not_an_endless_fall() {
    for trial in (1..=600).map(f64::from) {
        // Cox's regression on age, sex and income, with the longest lives first.
        let subject = |k: u8| {
            let [a, s, i, luck] =
                [0.1, 0.2, 0.3, 0.4].map(|j| noise(256.0 * trial + f64::from(k) + j));
            let row = [55.0 + 25.0 * a, f64::from(s > 0.0), 5e4 + 3e4 * i];
            let hazard = (0.03 * row[0] - 0.5 * row[1] - 1e-5 * row[2]).exp();
            (-(0.5 + luck / 2.0).ln() / hazard, row)
        };
        let mut subjects: Vec<_> = (0..100).map(subject).collect();
        subjects.sort_by(|a, b| b.0.total_cmp(&a.0));
        let loss = autodiff(|x| {
            let mut at_risk = Var::from(0.0);
            let term = |(_, row): &(f64, [f64; 3])| {
                let score = x[0] * row[0] + x[1] * row[1] + x[2] * row[2];
                at_risk += score.exp();
                at_risk.ln() - score
            };
            subjects.iter().map(term).sum()
        });
        assert!(minimize(loss, [0.0; 3], Optimizer::lbfgs()).unwrap().converged());
    }
    // These fall all the way to their overflow or underflow.
    for endless in
        [|x: &[f64]| -x[0].exp(), |x: &[f64]| (-x[0]).exp().ln(), |x: &[f64]| -x[0].exp().ln_1p()]
    {
        assert_fails(minimize(endless, [1.0], Optimizer::auto()), "unbounded");
    }
}

#[test]
fn an_exponential_fall_is_unbounded_whichever_part_of_it_overflows_first() {
    fn check<T: thalweg::Scalar>() {
        for (rate, start) in (1..=50).flat_map(|rate| (0..5).map(move |start| (rate, start))) {
            let rate = T::from_f64(0.2 * f64::from(rate));
            let f = |x: &[T], gradient: &mut [T]| {
                let growth = (rate * x[0]).exp();
                gradient.copy_from_slice(&[-rate * growth, x[1] + x[1]]);
                x[1] * x[1] - growth
            };
            let start = [f64::from(start) / 2.0, 2.0].map(T::from_f64);
            assert_fails(minimize(f, start, Optimizer::auto()), "unbounded");
        }
    }
    check::<f32>();
    check::<f64>();
}

#[test]
fn a_pole_is_not_a_minimum() {
    for trial in (1..=100).map(f64::from) {
        let outcome = minimize(|x: &[f64]| (x[0] * x[0]).ln(), [0.037 * trial], Optimizer::auto());
        assert!(outcome.is_err(), "{outcome:?}");
        // A normal distribution collapses onto observations that are all the same.
        let seen = 5.0 * noise(trial);
        let collapse = autodiff(|p| 30.0 * (p[1].ln() + ((p[0] - seen) / p[1]).powi(2) / 2.0));
        let outcome = minimize(collapse, [0.0, 1.0], Optimizer::auto());
        assert!(outcome.is_err(), "{outcome:?}");
    }
}

#[test]
fn a_steep_slope_against_a_bound_is_not_a_pole() {
    for depth in (1..=30).map(|k| 2.8 + k as f32 / 37.0) {
        let pressed = |x: &[f32], gradient: &mut [f32]| {
            gradient.copy_from_slice(&[500.0, 4.0 * x[1].powi(3) - 2.0 * depth * x[1]]);
            500.0 * (x[0] - 1000.0) + x[1].powi(4) - depth * x[1] * x[1]
        };
        let optimizer = Optimizer::auto().bounds([1000.0, -9.0], [2000.0, 9.0]);
        let solution = minimize(pressed, [1000.0, 0.0], optimizer).unwrap();
        assert_near(&[solution.value], &[-f64::from(depth).powi(2) / 4.0], 1e-5);
    }
}

#[test]
fn a_schedule_that_ends_too_soon_is_named() {
    let adam = |rate: Rate| minimize(bowl(&[1.0], &[30.0]), [1.0], Optimizer::adam(rate));
    assert_fails(adam(Rate::cosine(0.1, 0.0, 100)), "the schedule fell too soon");
    assert_fails(adam(Rate::exponential(0.1, 0.9)), "the schedule fell too soon");
    assert_fails(adam(1e-30.into()), "raise the rate");
}

#[test]
fn minimize_distinguishes_infinite_derivative_from_start_outside_domain() {
    let root = autodiff(|x| x[0].sqrt());
    assert_fails(minimize(root, [0.0], Optimizer::auto()), "no derivative at zero");
    assert_fails(minimize(root, [-1.0], Optimizer::auto()), "inside the objective's domain");
}
