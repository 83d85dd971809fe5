//! `Rate::auto()` against the best constant rate.

use crate::data::{breast_cancer, diabetes};
use crate::fitting::{BEST_CANCER_LOSS, BEST_DIABETES_ERROR};
use crate::support::*;
use thalweg::models::{LinearRegression, LogisticRegression};
use thalweg::{Error, Optimizer, Rate, Solution, Stop, minimize};

const RULES: [fn(Rate) -> Optimizer; 3] = [
    Optimizer::vanilla,
    |rate| Optimizer::momentum(0.9, rate),
    |rate| Optimizer::nesterov(0.9, rate),
];

/// No rate on a grid of steps of √2 may converge in under a third of the automatic rate's evaluations.
#[track_caller]
fn assert_competitive(
    scales: &[f64],
    grid: std::ops::Range<i32>,
    run: impl Fn(Optimizer, f64) -> Result<Solution, Error>,
) {
    for rule in RULES {
        let automatic = scales.iter().map(|&scale| run(rule(Rate::auto()), scale).unwrap());
        let most = automatic
            .inspect(|solution| assert!(solution.converged()))
            .map(|solution| solution.evaluations)
            .max()
            .unwrap();
        for rate in grid.clone().map(|k| 2_f64.powf(f64::from(k) / 2.0)) {
            let rival = run(rule(rate.into()).max_evaluations((most - 1) / 3), 1.0);
            assert!(
                !rival.is_ok_and(|rival| rival.converged()),
                "rate {rate} beats {most} evaluations"
            );
        }
    }
}

#[test]
fn on_quadratics_and_rosenbrock() {
    let scales = [1e-6, 1.0, 1e6];
    for (n, condition) in
        [2, 20].into_iter().flat_map(|n| [1.0, 3.0, 10.0, 1e2, 1e4].map(|condition| (n, condition)))
    {
        let curvatures: Vec<f64> =
            (0..n).map(|i| f64::powf(condition, -(i as f64) / (n - 1) as f64)).collect();
        assert_competitive(&scales, -12..6, |optimizer, scale| {
            minimize(affine(bowl(&curvatures, &vec![1.0; n]), scale, 0.0), vec![-2.0; n], optimizer)
        });
    }
    assert_competitive(&scales, -26..-10, |optimizer, scale| {
        minimize(affine(rosenbrock, scale, 0.0), [-1.2, 1.0], optimizer)
    });
}

#[test]
fn on_real_data() {
    let (diabetes, cancer) = (diabetes(), breast_cancer());
    assert_competitive(&[1e-6, 1.0, 1e6], -10..1, |optimizer, scale| {
        let targets: Vec<f64> =
            diabetes.targets.iter().map(|target| target * scale.sqrt()).collect();
        Ok(LinearRegression::new(&diabetes.features, 10, &targets)?.fit(optimizer)?.solution)
    });
    let model = LogisticRegression::new(&cancer.features, 30, &cancer.targets).unwrap().l2(0.01);
    assert_competitive(&[1.0], 5..10, |optimizer, _| Ok(model.fit(optimizer)?.solution));
}

#[test]
fn on_awkward_objectives() {
    for rule in RULES.map(|rule| rule(Rate::auto())) {
        let run = |f: fn(f64) -> (f64, f64), x0: f64| minimize(curve(f), [x0], rule.clone());
        assert_converges(run(|x| (10.0 * x - x.ln(), 10.0 - 1.0 / x), 50.0), &[0.1], 1e-8);
        assert_converges(run(|x| (2.0 * x.cosh(), 2.0 * x.sinh()), 40.0), &[0.0], 1e-8);
        assert_converges(run(|x| (x.hypot(1.0), x / x.hypot(1.0)), 1e4), &[0.0], 1e-8);
        assert_converges(
            run(|x| (1e12 + x.powi(4) / 4.0 - x * x / 2.0, x.powi(3) - x), 1e-3),
            &[1.0],
            1e-8,
        );
        assert_converges(run(|x| (x.powi(4), 4.0 * x.powi(3)), 1.0), &[0.0], 1e-4);
        assert_fails(run(|x| (x, 1.0), 1.0), "unbounded");
        assert_fails(run(|x| (x * x, -2.0 * x), 1.0), "entry 0");
        assert_converges(minimize(rosenbrock_value, [-1.2, 1.0], rule.clone()), &[1.0, 1.0], 1e-6);
        let constrained = rule.l1([2.0, 1.0, 0.0]).bounds([-9.0; 3], [9.0, 9.0, 0.5]);
        assert_converges(
            minimize(bowl(&[1.0, 1.0, 1e3], &[3.0, 0.3, 1.0]), [-4.0; 3], constrained),
            &[1.0, 0.0, 0.5],
            1e-8,
        );
    }
    assert_converges(
        minimize(rosenbrock, [-1.2_f32, 1.0], Optimizer::momentum(0.9, Rate::auto())),
        &[1.0, 1.0],
        1e-3,
    );
}

#[test]
fn on_batches_a_fit_ends_by_itself_near_the_best_loss() {
    let (diabetes, cancer) = (diabetes(), breast_cancer());
    let linear = LinearRegression::new(&diabetes.features, 10, &diabetes.targets).unwrap();
    let logistic = LogisticRegression::new(&cancer.features, 30, &cancer.targets).unwrap().l2(0.01);
    let auto = Rate::auto;
    for optimizer in [
        Optimizer::sgd(auto()),
        Optimizer::mini_batch(32, auto()),
        Optimizer::momentum(0.9, auto()).batch_size(64),
    ] {
        let linear_fits =
            (0..5).map(|seed| (linear.fit(optimizer.clone().seed(seed)), BEST_DIABETES_ERROR));
        for (fit, best) in linear_fits.chain([(logistic.fit(optimizer.clone()), BEST_CANCER_LOSS)])
        {
            let solution = fit.unwrap().solution;
            assert!(solution.stop == Stop::Plateau && solution.value < 1.005 * best, "{solution}");
        }
    }
}

#[test]
fn on_batches_the_rate_is_blind_to_scale() {
    for size in [1e-6, 1e6] {
        let spread = Spread::new((0..40).map(|i| size * (3.0 + noise(f64::from(i)))));
        let mean = spread.points.iter().sum::<f64>() / 40.0;
        assert!(
            minimize(&spread, [0.0], Optimizer::sgd(Rate::auto())).unwrap().value
                < 1.001 * spread.loss(mean)
        );
    }
}

/// One row with a large feature can throw an epoch far beyond where a lower rate could return from.
#[cfg(feature = "std")]
#[test]
fn on_batches_a_run_that_is_thrown_off_comes_back() {
    for case in 0..12 {
        let skewed = |i: usize| {
            (0..3).map(|k| noise((100_000 * case + 3 * i + k + 1) as f64)).sum::<f64>().exp()
        };
        let rows: Vec<[f64; 2]> = (0..1000).map(|i| [skewed(2 * i), skewed(2 * i + 1)]).collect();
        // The counts are their own expected values, so the answer is known.
        let log_count = |[a, b]: [f64; 2]| 1.0 + 0.25 * a - 0.1 * b;
        let least: f64 =
            rows.iter().map(|&row| log_count(row).exp() * (1.0 - log_count(row)) / 1000.0).sum();
        for size in [1, 8] {
            let poisson = thalweg::autodiff_rows(rows.len(), |x, i| {
                let log_mean = x[0] + x[1] * rows[i][0] + x[2] * rows[i][1];
                log_mean.exp() - log_mean * log_count(rows[i]).exp()
            });
            let fit =
                minimize(poisson, [0.0; 3], Optimizer::mini_batch(size, Rate::auto())).unwrap();
            assert!(fit.value - least < 0.05 * (1.0 - least), "{least}: {fit}");
        }
    }
}

#[test]
fn on_batches_the_rate_suits_the_clipped_gradient() {
    let spread = Spread::new((0..1000).map(|i| 300.0 + 10.0 * noise(f64::from(i))));
    let optimizer = Optimizer::mini_batch(32, Rate::auto()).clip(1.0).max_epochs(30);
    assert_near(&minimize(&spread, [0.0], optimizer).unwrap().x, &[300.0], 3.0);
}

#[test]
fn on_batches_a_loss_that_barely_creeps_levels_off_before_the_cap() {
    // The walls hold the rate down, and the floor falls ever more slowly.
    let creep =
        thalweg::autodiff_rows(10, |x, _| 1.0 + (x[0] + 0.7 * x[1]).powi(2) + x[1].powf(-0.5));
    let solution = minimize(creep, [1.0, 1.0], Optimizer::sgd(Rate::auto())).unwrap();
    assert!(solution.stop == Stop::Plateau && solution.iterations > 100_000, "{solution}");
}
