//! Residuals as an objective, and Levenberg–Marquardt.

use crate::problems::{mgh, pose_graph::PoseGraph};
use crate::support::{assert_converges, assert_fails, assert_near, noise};
use std::cell::Cell;
use thalweg::{
    Error, ErrorKind, Optimizer, Robust, Scalar, Solution, Stop, Var, autodiff, autodiff_residuals,
    check_gradient, minimize, residuals,
};

fn valley<T: Scalar>(x: &[T], r: &mut [T], jacobian: Option<&mut [T]>) {
    let ten = T::from_f64(10.0);
    (r[0], r[1]) = (ten * (x[1] - x[0] * x[0]), T::one() - x[0]);
    if let Some(jacobian) = jacobian {
        jacobian[..3].copy_from_slice(&[-(ten + ten) * x[0], ten, -T::one()]);
    }
}

/// The outcomes with the Jacobian and without it.
fn both<T: Scalar>(
    count: usize,
    f: impl Fn(&[T], &mut [T], Option<&mut [T]>),
    start: &[T],
    optimizer: &Optimizer<T>,
) -> [Result<Solution<T>, Error>; 2] {
    let values_only = residuals(count, |x: &[T], r: &mut [T]| f(x, r, None));
    [
        minimize(residuals(count, &f), start, optimizer.clone()),
        minimize(values_only, start, optimizer.clone()),
    ]
}

#[test]
fn every_form_works_with_every_kind_of_optimizer() {
    for optimizer in [Optimizer::auto(), Optimizer::lbfgs(), Optimizer::momentum(0.9, 0.001)] {
        let by_tape = autodiff_residuals(1, |x, _| [10.0 * (x[1] - x[0] * x[0]), 1.0 - x[0]]);
        assert_converges(minimize(by_tape, [-1.2, 1.0], optimizer.clone()), &[1.0; 2], 1e-7);
        for outcome in both(2, valley, &[-1.2, 1.0], &optimizer) {
            assert_converges(outcome, &[1.0; 2], 1e-7);
        }
    }
    for outcome in both(2, valley, &[-1.2_f32, 1.0], &Optimizer::auto()) {
        assert_converges(outcome, &[1.0; 2], 1e-5);
    }
}

#[test]
fn solves_the_standard_problems_and_claims_no_more_from_far_starts() {
    for (problem, factor) in
        mgh::all().iter().flat_map(|problem| [1.0, 10.0, 100.0].map(|f| (problem, f)))
    {
        let start = Vec::from_iter(problem.start.iter().map(|x| factor * x));
        let f = |x: &[f64], r: &mut [f64], j: Option<&mut [f64]>| problem.linearise(x, r, j);
        for outcome in both(problem.count(), f, &start, &Optimizer::auto().max_evaluations(8000)) {
            let end = outcome.ok().filter(Solution::converged);
            let is_known = end.as_ref().is_some_and(|end| problem.is_known_minimum(end.value));
            assert!(is_known || factor > 1.0, "{}", problem.name);
            let [lower, upper] = [-f64::INFINITY, f64::INFINITY].map(|end| vec![end; start.len()]);
            if let Some(end) = end.filter(|_| !is_known) {
                assert!(
                    problem.polish(&end.x, &lower, &upper) > 0.999 * end.value,
                    "{}",
                    problem.name
                );
            }
        }
    }
}

#[test]
fn decays_from_ones_are_right_or_fail() {
    let (mut right, mut runs) = (0, 0);
    for (a, tau) in
        (0..45).map(|k| (0.01 * 10_f64.powi(k / 9), 10_f64.powf(f64::from(k % 9) / 4.0)))
    {
        let f = |p: &[f64], r: &mut [f64], mut jacobian: Option<&mut [f64]>| {
            for (i, x) in (0..40).map(|i| (i, (i + 1) as f64 * tau / 8.0)) {
                let decay = (-x / p[1]).exp();
                r[i] = p[0] * decay + p[2] - a * ((-x / tau).exp() + 0.2);
                if let Some(jacobian) = &mut jacobian {
                    jacobian[3 * i..][..3].copy_from_slice(&[
                        decay,
                        p[0] * decay * x / p[1] / p[1],
                        1.0,
                    ]);
                }
            }
        };
        for outcome in both(40, f, &[1.0; 3], &Optimizer::auto()) {
            runs += 1;
            if let Ok(end) = outcome {
                assert_near(&[end.x[0] / a, end.x[1] / tau], &[1.0; 2], 1e-6);
                right += 1;
            }
        }
    }
    assert!(10 * right >= 9 * runs, "{right} of {runs}");
}

/// As τ grows, the model tends to a straight line, and has no minimum on the way.
#[test]
fn a_decay_that_runs_off_to_a_line_is_no_minimum() {
    let mut run_offs = 0;
    for seed in 0..100 {
        let mut random = fastrand::Rng::with_seed(seed);
        let seen = [(); 16].map(|()| 30.0 + 40.0 * random.f64());
        let error =
            |p: &[Var], i: usize| p[0] * (-10.0 * (i + 1) as f64 / p[1]).exp() + p[2] - seen[i];
        let sum = autodiff(|p| (0..16).map(|i| error(p, i).powi(2)).sum());
        let start = [seen[0], 50.0, 10.0];
        for outcome in [
            minimize(autodiff_residuals(16, |p, i| [error(p, i)]), start, Optimizer::auto()),
            minimize(sum, start, Optimizer::auto()),
        ] {
            match outcome {
                Ok(end) => assert!(end.x[1].abs() < 1e6, "{seed}: {end:?}"),
                Err(error) => run_offs += u32::from(*error.kind() == ErrorKind::Unbounded),
            }
        }
    }
    assert!(run_offs > 50, "{run_offs}");
}

#[test]
fn a_long_difference_step_is_not_kept_beyond_its_plateau() {
    let mut success_count = 0;
    let time_constants = [10.0, 30.0, 10_f64.powf(1.75)];
    for (a, tau) in
        [0.01, 0.1, 1.0, 10.0].into_iter().flat_map(|a| time_constants.map(|tau| (a, tau)))
    {
        let decay = residuals(16, |p: &[f64], r: &mut [f64]| {
            for (r, x) in r.iter_mut().zip((1..).map(|i| f64::from(10 * i))) {
                *r = p[0] * (-x / p[1]).exp() + p[2] - (a * (-x / tau).exp() + 0.3 * a);
            }
        });
        // At τ = 1 the exponential is below 5e-5 at every point, and a run may diverge towards a line.
        match minimize(decay, [1.0; 3], Optimizer::auto()) {
            Ok(end) => {
                assert!(end.converged(), "{end}");
                assert_near(&[end.x[1] / tau], &[1.0], 1e-6);
                success_count += 1;
            }
            Err(error) => assert!(error.best().is_some(), "{error}"),
        }
        let end = minimize(decay, [1.0, 20.0, 1.0], Optimizer::auto());
        assert_converges(end, &[a, tau, 0.3 * a], 1e-6 * tau);
    }
    assert!(success_count >= 10, "{success_count} of 12 runs converged");
}

#[test]
fn a_summit_with_a_full_jacobian_is_left() {
    let summit = autodiff_residuals(1, |x, _| [x[0], 1.0 - x[0] * x[0], x[1] - 1.0]);
    let end = minimize(summit, [0.0, 1.0], Optimizer::auto()).unwrap();
    assert_near(&[end.x[0].abs(), end.value], &[0.5_f64.sqrt(), 0.75], 1e-7);
}

#[test]
fn a_dead_exponential_is_no_minimum() {
    let f = |p: &[f64]| {
        let error = |x: f64| p[0] * (-x / p[1]).exp() + p[2] - (-x / 30.0).exp();
        (1..=16).map(|i| error(10.0 * f64::from(i)).powi(2)).sum::<f64>()
    };
    assert_converges(minimize(f, [-20.0, 0.05, 0.1], Optimizer::auto()), &[1.0, 30.0, 0.0], 1e-5);
}

#[test]
fn bounds_and_l1_agree_with_the_quasi_newton_method() {
    for seed in 0..40 {
        let entry = |i: usize, j: usize| noise((seed * 100 + i * 7 + j) as f64);
        let residual = |x: &[Var], i: usize| {
            (0..6).map(|j| entry(i, j) * x[j]).sum::<Var>() - 3.0 * entry(i, 6)
        };
        let optimizer =
            Optimizer::auto().bounds([-0.5; 6], [0.7; 6]).fix(1, 0.25).l1((seed % 3) as f64);
        let sum = autodiff(|x| (0..9).map(|i| residual(x, i).powi(2)).sum());
        let expected = minimize(sum, [0.1; 6], optimizer.clone()).unwrap();
        let end = assert_converges(
            minimize(autodiff_residuals(9, residual), [0.1; 6], optimizer),
            &expected.x,
            1e-6,
        );
        assert!(end.x.iter().zip(&expected.x).all(|(a, b)| (*a == 0.0) == (*b == 0.0)));
    }
}

#[test]
fn singular_jacobians_converge_and_count_their_flat_directions() {
    let sphere = |x: &[f64], r: &mut [f64], jacobian: Option<&mut [f64]>| {
        r[0] = x.iter().map(|x| x * x).sum::<f64>() - 4.0;
        jacobian.into_iter().flatten().zip(x).for_each(|(slope, x)| *slope = 2.0 * x);
    };
    for outcome in both(1, sphere, &[1.0, 2.0, 2.0], &Optimizer::auto()) {
        let end = outcome.unwrap();
        assert!(end.value < 1e-18 && end.evidence.unwrap().flat_directions == 2, "{end}");
    }
    let wide = minimize(residuals(1, sphere), vec![1.0; 5000], Optimizer::auto()).unwrap();
    assert!(wide.converged() && wide.value < 1e-18);
}

#[test]
fn robust_losses_match_their_formulas() {
    let readings = [0.0, 1.0, 2.0, 3.0, 50.0];
    type Rho = fn(Var) -> Var;
    let losses: [(Robust, Rho); 3] = [
        (Robust::huber(2.0), |z| if z <= 1.0 { z } else { 2.0 * z.sqrt() - 1.0 }),
        (Robust::soft_l1(2.0), |z| 2.0 * ((1.0 + z).sqrt() - 1.0)),
        (Robust::cauchy(2.0), Var::ln_1p),
    ];
    for (loss, rho) in losses {
        let sum = autodiff(|x| readings.iter().map(|y| 4.0 * rho((x[0] - y).powi(2) / 4.0)).sum());
        let expected = minimize(sum, [0.5], Optimizer::auto()).unwrap();
        let errors = autodiff_residuals(5, |x, i| x[0] - readings[i]).loss(loss);
        let end = assert_converges(minimize(errors, [0.5], Optimizer::auto()), &expected.x, 1e-6);
        assert_near(&[end.value], &[expected.value], 1e-9);
    }
}

#[test]
fn a_pose_graph_agrees_with_the_sum_of_its_squares() {
    let graph = PoseGraph::new(120);
    let blocks = autodiff_residuals(graph.blocks(), |x, block| graph.residuals(x, block));
    let end = minimize(blocks, &graph.start, Optimizer::auto()).unwrap();
    let sum =
        autodiff(|x| (0..graph.blocks()).flat_map(|k| graph.residuals(x, k)).map(|r| r * r).sum());
    let expected = minimize(sum, &graph.start, Optimizer::auto()).unwrap();
    assert!(end.converged() && end.evaluations < 20, "{end}");
    assert_near(&end.x, &expected.x, 1e-5);
}

#[test]
fn one_long_row_and_many_bounds_keep_a_large_problem_sparse() {
    let n = 20_000;
    let target = |i: usize| if i.is_multiple_of(2) { 2.0 } else { -1.0 };
    let f = autodiff_residuals(n + 1, |x, i| {
        if i < n { x[i] - target(i) } else { x.iter().sum::<Var>() - 1e4 }
    });
    let optimizer = Optimizer::auto().bounds(vec![0.0; n], vec![9.0; n]);
    // The odd variables rest at 0, and each even one has (x − 2) + (10⁴x − 10⁴) = 0.
    let expected = [10_002.0 / 10_001.0, 0.0].repeat(n / 2);
    assert_converges(minimize(f, vec![1.0; n], optimizer), &expected, 1e-7);
}

#[test]
fn a_block_of_many_dependent_residuals_has_the_right_slopes() {
    let steps = |x: &[Var], _| {
        let mut y = x[0];
        Vec::from_iter((0..200).map(|i| {
            y = y + 0.01 * y * (x[1] - y) * x[2];
            y - f64::from(i) / 50.0
        }))
    };
    check_gradient(autodiff_residuals(1, steps), [0.5, 3.0, 0.8]).unwrap();

    let mut carried = Var::from(0.0);
    let leaking = autodiff_residuals(2, |x, block| {
        carried = if block == 0 { x[0] * x[1] } else { carried + x[0] };
        carried
    });
    assert_fails(minimize(leaking, [1.0, 2.0], Optimizer::auto()), "earlier block");
}

#[test]
fn budgets_and_bounds_hold_for_every_call() {
    for budget in 5..120 {
        let calls = Cell::new(0);
        let counted = residuals(2, |x: &[f64], r: &mut [f64]| {
            assert!(x[0] <= 0.5);
            calls.set(calls.get() + 1);
            valley(x, r, None);
        });
        let optimizer = Optimizer::auto().bound(0, ..=0.5).max_evaluations(budget);
        let end = minimize(counted, [-1.2, 1.0], optimizer).unwrap();
        assert!(end.evaluations == calls.get() && end.evaluations <= budget);
        assert!(end.stop == Stop::MaxEvaluations || (end.x[1] - 0.25).abs() < 1e-7);
    }
}

#[test]
fn errors_name_their_cause() {
    let auto = Optimizer::auto;
    let wrong = residuals(3, |x: &[f64], r: &mut [f64], jacobian: Option<&mut [f64]>| {
        r.copy_from_slice(&[x[0] - 1.0, x[1] - 2.0, x[0] + x[1]]);
        jacobian.into_iter().for_each(|j| j.copy_from_slice(&[1.0, 0.0, 0.0, 1.0, 1.0, 1.5]));
    });
    let error = minimize(wrong, [0.0; 2], auto()).unwrap_err();
    assert!(matches!(error.kind(), ErrorKind::WrongGradient { entry: 1, .. }), "{error}");

    let root = |x: &[f64], r: &mut [f64]| r[1] = x[0].sqrt();
    assert_fails(minimize(residuals(2, root), [-1.0], auto()), "residual 1 is NaN");
    assert_fails(minimize(residuals(0, root), [1.0], auto()), "no residuals");
    assert_fails(minimize(residuals(2, root).loss(Robust::huber(0.0)), [1.0], auto()), "width");
    assert_fails(minimize(residuals(2, root), [1.0], auto().fix(1, 0.0)), "variable 1");
    assert_fails(minimize(residuals(1 << 20, root), [1.0; 1000], auto()), "autodiff_residuals");
    let failing = residuals(1, |_: &[f64], _: &mut [f64]| Err::<(), _>("no data"));
    assert_fails(minimize(failing, [1.0], auto()), "no data");
    let far_peak = autodiff_residuals(21, |p, i| {
        let x = 40.0 + i as f64;
        p[0] * (-0.5 * ((x - p[1]) / p[2]).powi(2)).exp() - (-(x - 50.0).powi(2) / 8.0).exp()
    });
    match minimize(far_peak, [1.0, 0.0, 1.0], auto()) {
        Ok(end) => assert_near(&end.x[..2], &[1.0, 50.0], 1e-6),
        Err(error) => assert_eq!(error.kind(), &ErrorKind::Flat),
    }
}

#[cfg(feature = "serde")]
#[test]
fn resumes_from_any_iterate_with_the_same_bits() {
    use thalweg::{IntoObjective, Progress, minimize_with};
    fn check<Form>(f: impl IntoObjective<f64, Form> + Copy, start: &[f64]) {
        let mut saved = Vec::new();
        let save = |progress: &Progress| {
            saved.push(serde_json::to_string(&progress.checkpoint()).unwrap())
        };
        let whole = minimize_with(f, start, Optimizer::auto(), save).unwrap();
        for text in saved {
            let optimizer = Optimizer::auto().resume(serde_json::from_str(&text).unwrap());
            assert_eq!(minimize(f, start, optimizer).unwrap(), whole);
        }
    }
    let (graph, problems) = (PoseGraph::new(70), mgh::all());
    check(autodiff_residuals(graph.blocks(), |x, block| graph.residuals(x, block)), &graph.start);
    let large = problems.iter().find(|problem| problem.name == "brown_dennis").unwrap();
    check(
        residuals(large.count(), |x: &[f64], r: &mut [f64]| large.linearise(x, r, None)),
        &large.start,
    );
}
