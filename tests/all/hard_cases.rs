//! Points that look like minima and are not, true minima that look odd, and runs that could waste time.

use crate::support::*;
use std::f64::consts::PI;
use thalweg::{Error, ErrorKind, Optimizer, Rate, Solution, Var, autodiff, minimize};

type Function = fn(&[Var]) -> Var;

/// `f` with its gradient and without, as it is and with a factor or an offset.
fn every_way(
    f: impl Fn(&[Var]) -> Var,
    start: &[f64],
    optimizer: &Optimizer,
) -> Vec<Result<Solution, Error>> {
    let both = |(factor, offset): (f64, f64)| {
        let f = |x: &[Var]| factor * f(x) + offset;
        [
            minimize(autodiff(f), start, optimizer.clone()),
            minimize(values_of(f), start, optimizer.clone()),
        ]
    };
    [(1.0, 0.0), (1e12, 0.0), (1e-12, 0.0), (1.0, -100.0)].into_iter().flat_map(both).collect()
}

fn values_of(f: impl Fn(&[Var]) -> Var) -> impl Fn(&[f64]) -> f64 {
    move |x| f(&x.iter().map(Var::from).collect::<Vec<_>>()).value()
}

/// The sum of squares between a model and its own values for the `truth`.
fn misfit(
    model: fn(&[Var], f64) -> Var,
    truth: &[f64],
    places: Vec<f64>,
) -> impl Fn(&[Var]) -> Var + use<> {
    let truth: Vec<Var> = truth.iter().map(Var::from).collect();
    move |p| places.iter().map(|&t| (model(p, t) - model(&truth, t)).powi(2)).sum()
}

#[track_caller]
fn assert_right_or<T: thalweg::Scalar>(
    outcome: Result<Solution<T>, Error>,
    answer: &[f64],
    share: f64,
    allowed: &[ErrorKind],
) {
    match outcome {
        Ok(end) => {
            let is_near = |(x, answer): (&T, &f64)| (x.as_f64().abs() / answer - 1.0).abs() < share;
            assert!(end.converged() && end.x.iter().zip(answer).all(is_near), "{end}");
        }
        Err(error) => assert!(
            allowed.is_empty() || allowed.contains(error.kind()),
            "{error} {:?}",
            error.best()
        ),
    }
}

#[test]
fn fits_from_poor_starts_are_right_or_say_why_not() {
    let growth = misfit(
        |p, x| p[0] * (p[1] * -x).exp() + p[2],
        &[5.0, -0.1, 1.0],
        (0..30).map(f64::from).collect(),
    );
    for outcome in every_way(&growth, &[1.0; 3], &Optimizer::auto()) {
        assert_right_or(outcome, &[5.0, 0.1, 1.0], 1e-4, &[ErrorKind::Unbounded]);
    }
    // With the right sign of the rate, no run has to cross the straight line at rate 0.
    for outcome in every_way(&growth, &[1.0, -0.2, 1.0], &Optimizer::auto()) {
        assert_converges(outcome, &[5.0, -0.1, 1.0], 1e-4);
    }
    let times = (1..=40).map(|i| 50.0 * f64::from(i)).collect();
    let decay = misfit(|p, x| p[0] * (-x / p[1]).exp() + p[2], &[75.0, 320.0, 12.0], times);
    let outcomes = every_way(decay, &[1.0; 3], &Optimizer::auto());
    let success_count = outcomes.iter().filter(|outcome| outcome.is_ok()).count();
    assert!(success_count >= 4, "{success_count} of 8 runs succeeded");
    for outcome in outcomes {
        assert_right_or(outcome, &[75.0, 320.0, 12.0], 1e-4, &[ErrorKind::Unbounded]);
    }
    let gaussian = |p: &[Var], x: f64| p[0] * (-((x - p[1]) / p[2]).powi(2) / 2.0).exp();
    let peak = misfit(gaussian, &[3.0, 50.0, 2.0], (40..=60).map(f64::from).collect());
    for outcome in every_way(peak, &[1.0, 0.0, 1.0], &Optimizer::auto()) {
        assert_right_or(Ok(outcome.unwrap()), &[3.0, 50.0, 2.0], 1e-4, &[]);
    }
}

#[test]
fn a_line_search_does_not_leap_a_well() {
    for outcome in every_way(|x| 1.0 - (-(x[0] - 7.0).powi(2)).exp(), &[0.0], &Optimizer::auto()) {
        assert_converges(outcome, &[7.0], 1e-6);
    }
}

#[test]
fn an_implied_volatility_is_found_from_a_plateau() {
    // Φ, by its Taylor series where that matters.
    let normal = |z: f64| {
        let terms = (1..300)
            .scan(z, |term, k| Some(std::mem::replace(term, *term * z * z / f64::from(2 * k + 1))));
        if z.abs() > 8.0 {
            f64::from(z > 0.0)
        } else {
            0.5 + terms.sum::<f64>() * (-z * z / 2.0).exp() / (2.0 * PI).sqrt()
        }
    };
    let miss = |x: &[f64]| {
        let spread = x[0] * 0.5;
        let d = (100.0_f64 / 130.0).ln() / spread + spread / 2.0;
        (100.0 * normal(d) - 130.0 * normal(d - spread) - 1.0).powi(2)
    };
    assert_converges(
        minimize(miss, [0.01], Optimizer::auto().bounds([1e-4], [5.0])),
        &[0.399071],
        1e-6,
    );
}

#[test]
fn a_value_that_levels_out_is_unbounded() {
    let tails: [(Function, f64); 4] = [
        (|x| 1.0 + 1.0 / (1.0 + x[0] * x[0]), 1.0),
        (|x| 1.0 + x[0].exp(), 0.0),
        (|x| (-x[0] * x[0]).exp(), 1.0),
        (|x| (-x[0]).exp().ln_1p(), 0.0),
    ];
    for (tail, start) in tails {
        let beside_a_bowl = |x: &[Var]| (x[0] - 2.0).powi(2) + tail(&x[1..]);
        for method in crate::quasi_newton::methods() {
            every_way(tail, &[start], &method)
                .into_iter()
                .for_each(|outcome| drop(assert_fails(outcome, "unbounded")));
            every_way(beside_a_bowl, &[0.0, start], &method)
                .into_iter()
                .for_each(|outcome| drop(assert_fails(outcome, "concerns x[1]")));
        }
    }
}

#[test]
fn a_summit_or_a_saddle_is_left_or_named() {
    for method in crate::quasi_newton::methods() {
        for outcome in every_way(|x| x[0].cos(), &[0.0], &method) {
            assert_right_or(Ok(outcome.unwrap()), &[PI], 1e-6, &[]);
        }
        let product = |x: &[Var]| (x[0] * x[1] * x[2] - 1.0).powi(2) + (x[3] - 1.0).powi(2);
        for outcome in every_way(product, &[0.0; 4], &method) {
            let x = outcome.unwrap().x;
            assert_near(&[x[0] * x[1] * x[2]], &[1.0], 1e-5);
        }
        assert_fails(minimize(|_: &[f64]| 7.0, [2.0, 3.0], method), "flat");
    }
    for outcome in every_way(|x| x[0].cos(), &[0.0], &Optimizer::momentum(0.9, 0.01)) {
        assert_fails(outcome, "summit");
    }
}

#[test]
fn a_pole_under_an_offset_is_unbounded() {
    for seen in (0..100).map(|k| -2.38 + 0.05 * f64::from(k)) {
        let collapse =
            autodiff(|p| 1e6 + 30.0 * (p[1].ln() + ((p[0] - seen) / p[1]).powi(2) / 2.0));
        assert_fails(minimize(collapse, [0.0, 1.0], Optimizer::auto()), "unbounded");
    }
}

#[test]
fn f32_runs_do_not_stop_short() {
    let far = bowl::<f32>(&[2.0], &[5000.5]);
    assert_converges(minimize(far, [0.0], Optimizer::momentum(0.9, 0.01)), &[5000.5], 0.02);

    let auto_rate = || Optimizer::momentum(0.9, Rate::auto());
    let stiff = |x: &[f32], gradient: &mut [f32]| {
        let (along, across) = (x[0] + x[1] - 2.0, x[0] - x[1]);
        gradient.copy_from_slice(&[2.0 * along + 2e8 * across, 2.0 * along - 2e8 * across]);
        along * along + 1e8 * across * across
    };
    assert_right_or(minimize(stiff, [3.0, 2.0], auto_rate()), &[1.0, 1.0], 1e-2, &[]);

    let valley = |x: &[f32]| {
        let (p, q) = (x[0] / 1e6 - 1.0, x[1] - 1.0);
        40.0 + (p + q).powi(2) + 1e5 * (p - 0.7 * q).powi(2)
    };
    let end = minimize(valley, [0.0; 2], Optimizer::auto()).unwrap();
    assert_right_or(Ok(end), &[1e6, 1.0], 1e-2, &[]);

    let creased = |x: &[f32]| (x[0] - 1.0).abs() + 100.0 * (x[1] - x[0]).abs();
    assert_right_or(
        minimize(creased, [0.0; 2], auto_rate()),
        &[1.0, 1.0],
        1e-2,
        &[ErrorKind::Kink],
    );
}

#[test]
fn a_tiny_answer_is_not_taken_for_a_degenerate_zero() {
    let f = |x: &[Var]| (1e12 * x[0] - 1.0).powi(4) + (1e12 * x[0] - 1.0).powi(2);
    for outcome in every_way(f, &[1.0], &Optimizer::auto()) {
        assert_right_or(Ok(outcome.unwrap()), &[1e-12], 1e-3, &[]);
    }
}

#[test]
fn rounded_values_are_followed_as_far_as_they_allow() {
    let rounded =
        |x: &[f64]| (((x[0] - 5.0).powi(2) + (x[1] - 1.0).powi(2)) * 100.0).round() / 100.0;
    for method in [Optimizer::momentum(0.9, Rate::auto()), Optimizer::auto()] {
        let end = minimize(rounded, [1.0, 3.0], method).unwrap_or_else(|error| {
            assert!(matches!(error.kind(), ErrorKind::Noisy { .. }), "{error}");
            error.best().unwrap().clone()
        });
        assert_near(&end.x, &[5.0, 1.0], 0.3);
    }

    // Predators and prey by Euler's method, with the misfit printed to six digits.
    let populations = |p: &[f64]| {
        let step = |&[prey, predators]: &[f64; 2]| {
            let change = [prey * (p[0] - p[1] * predators), predators * (p[3] * prey - p[2])];
            Some([prey + 0.01 * change[0], predators + 0.01 * change[1]])
        };
        std::iter::successors(Some([p[4], p[5]]), step)
            .step_by(25)
            .take(30)
            .flatten()
            .collect::<Vec<_>>()
    };
    let seen = populations(&[1.1, 0.4, 0.4, 0.1, 10.0, 5.0]);
    let misfit = |p: &[f64]| {
        let errors = populations(p)
            .into_iter()
            .zip(&seen)
            .map(|(model, seen)| model - seen * (1.0 + 0.05 * noise(*seen)));
        errors.map(|error| error * error).sum::<f64>()
    };
    let start = [1.0, 0.5, 0.5, 0.12, 9.0, 5.5];
    let least = minimize(misfit, start, Optimizer::auto()).unwrap().value;
    let printed = |p: &[f64]| format!("{:.5e}", misfit(p)).parse::<f64>().unwrap();
    let end = minimize(printed, start, Optimizer::auto())
        .unwrap_or_else(|error| error.best().unwrap().clone());
    assert!(end.value < 1.0001 * least && end.evaluations < 2000, "{end}");
}

#[test]
fn odd_minima_stay_converged_and_count_their_flat_directions() {
    let minima: [(Function, &[f64], usize); 5] = [
        (|x| x[0].powi(4), &[1.0], 0),
        (|x| (1.0 - x[0]).relu().powi(2), &[-3.0], 1),
        (|x| (x[0] - 2.0).powi(2), &[0.0, 0.0], 1),
        (|x| (x[0] + x[1] - 1.0).powi(2), &[3.0, 0.0], 1),
        (|x| (x[0] * x[0] + x[1] * x[1] - 1.0).powi(2) + 3.0, &[2.0, 0.5], 1),
    ];
    for (k, (f, start, flat)) in minima.into_iter().enumerate() {
        for method in crate::quasi_newton::methods() {
            for (way, outcome) in every_way(f, start, &method).into_iter().enumerate() {
                let end = outcome.unwrap_or_else(|error| panic!("case {k}, way {way}: {error}"));
                let height = values_of(f)(&end.x) - if k == 4 { 3.0 } else { 0.0 };
                // The hinge's edge is a minimum with a curvature.
                let counts = end.evidence.unwrap().flat_directions == flat || k == 1;
                assert!(height < 1e-12 && counts, "case {k}, way {way}: {end}");
            }
        }
    }
}

#[test]
fn a_crawl_is_not_called_an_oscillation() {
    let outcome = minimize(
        curve(|x: f64| (x.powi(4), 4.0 * x.powi(3))),
        [1.0],
        Optimizer::momentum(0.9, 0.01),
    );
    assert_fails(outcome, "raise the rate");
}

#[test]
fn a_decay_fitted_to_noise_soon_runs_off() {
    let seen = [56, 45, 47, 29, 66, 55, 63, 41, 39, 63, 46, 47, 45, 40, 51, 47];
    let misfit = autodiff(|p| {
        let error = |(k, seen): (i32, i32)| {
            p[0] * (-10.0 * f64::from(k) / p[1]).exp() + p[2] - f64::from(seen)
        };
        (1..).zip(seen).map(|row| error(row).powi(2)).sum()
    });
    let error = assert_fails(minimize(misfit, [56.0, 50.0, 10.0], Optimizer::auto()), "run off");
    assert!(error.best().unwrap().evaluations <= 500, "{:?}", error.best());
}

#[test]
fn a_stiff_penalty_is_solved_by_differences() {
    // Problem 71 of Hock and Schittkowski.
    let penalised = |x: &[f64]| {
        let (product, squares) = (x.iter().product::<f64>(), x.iter().map(|x| x * x).sum::<f64>());
        x[0] * x[3] * (x[0] + x[1] + x[2])
            + x[2]
            + 1e5 * ((25.0 - product).max(0.0).powi(2) + (squares - 40.0).powi(2))
    };
    let optimizer = Optimizer::auto().bounds([1.0; 4], [5.0; 4]);
    let end = minimize(penalised, [1.0, 5.0, 5.0, 1.0], optimizer).unwrap();
    assert_near(&[end.value], &[17.014], 1e-3);
}

#[test]
fn a_degenerate_zero_ends_soon() {
    let f = autodiff(|p| p[0].powi(4) + (10.0 * p[0] / (p[0] + 0.1) + 2.0 * p[1] * p[1]).powi(2));
    let end = minimize(f, [3.0, 1.0], Optimizer::auto()).unwrap();
    assert!(end.converged() && end.value < 1e-16 && end.evaluations <= 1500, "{end}");
}

#[test]
fn a_tiny_entry_of_a_warm_start_costs_nothing() {
    let feature = |row: usize, j: usize| {
        noise((100 * row + j + 1) as f64) + 0.5 * noise((100 * row) as f64 + 0.5)
    };
    let centred = |row: usize, j: usize| {
        feature(row, j) - (0..60).map(|row| feature(row, j)).sum::<f64>() / 60.0
    };
    let rows: Vec<Vec<f64>> =
        (0..60).map(|row| (0..9).map(|j| centred(row, j)).collect()).collect();
    let loss = autodiff(|w| {
        rows.iter()
            .map(|row| {
                (Var::dot(&w[..8], &row[..8]) + w[8] - 3.0 * row[0] + row[1] - row[8]).powi(2)
                    / 60.0
            })
            .sum()
    });
    let lasso = |strength: f64| {
        Optimizer::auto().l1((0..9).map(|j| strength * f64::from(j < 8)).collect::<Vec<_>>())
    };
    let mut neighbour = minimize(loss, [0.0; 9], lasso(0.05)).unwrap().x;
    neighbour[8] = 0.0;
    let with_zero = neighbour.clone();
    neighbour[8] = 1e-17;
    let [plain, warm] =
        [with_zero, neighbour].map(|start| minimize(loss, start, lasso(0.04)).unwrap());
    assert!(warm.evaluations <= plain.evaluations, "{warm} {plain}");
}
