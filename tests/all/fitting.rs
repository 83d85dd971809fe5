//! The models, against scikit-learn's fits at tight tolerances and against closed forms.

use crate::data::{breast_cancer, diabetes};
use crate::support::*;
use approx::assert_relative_eq;
use thalweg::models::{LinearRegression, LogisticRegression};
use thalweg::{ErrorKind, FiniteSum, Optimizer, Progress, Stop, minimize};

pub const BEST_DIABETES_ERROR: f64 = 2859.69634759;
pub const BEST_CANCER_LOSS: f64 = 0.10299730721;

#[track_caller]
fn assert_six_digits(found: &[f64], expected: &[f64]) {
    for (found, expected) in found.iter().zip(expected) {
        assert_relative_eq!(found, expected, max_relative = 1e-6, epsilon = 0.0);
    }
}

#[test]
fn least_squares_on_raw_diabetes() {
    let table = diabetes();
    let model = LinearRegression::new(&table.features, table.columns, &table.targets).unwrap();
    let expected = [
        -0.03636122,
        -22.85964809,
        5.60296209,
        1.11680799,
        -1.08999633,
        0.74645046,
        0.37200472,
        6.53383194,
        68.48312496,
        0.28011699,
        -334.56713852,
    ];
    for optimizer in [
        Optimizer::momentum(0.9, 0.01),
        Optimizer::nesterov(0.9, 0.1),
        Optimizer::auto(),
        Optimizer::lbfgs(),
    ] {
        let fit = model.fit(optimizer).unwrap();
        assert!(fit.solution.converged());
        assert_relative_eq!(fit.solution.value, BEST_DIABETES_ERROR, max_relative = 1e-10);
        assert_six_digits(&[&fit.weights[..], &[fit.intercept]].concat(), &expected);
    }
    assert_six_digits(&minimize(&model, [0.0; 11], Optimizer::auto()).unwrap().x, &expected);

    for optimizer in [
        Optimizer::sgd(0.001),
        Optimizer::sgd(0.005),
        Optimizer::mini_batch(32, 0.01),
        Optimizer::mini_batch(16, 0.05),
    ] {
        let fit = model.fit(optimizer).unwrap();
        let errors = fit.predict(&table.features).unwrap().into_iter().zip(&table.targets);
        let error =
            errors.map(|(prediction, target)| (prediction - target).powi(2)).sum::<f64>() / 442.0;
        assert_relative_eq!(fit.solution.value, error, max_relative = 1e-12);
        assert!(
            fit.solution.stop == Stop::Plateau && error < 1.02 * BEST_DIABETES_ERROR,
            "{}",
            fit.solution
        );
    }
}

#[test]
fn least_squares_in_f32() {
    let table = diabetes();
    let [features, targets] = [table.features, table.targets]
        .map(|values| values.iter().map(|&v| v as f32).collect::<Vec<_>>());
    for optimizer in [Optimizer::momentum(0.9, 0.05), Optimizer::auto()] {
        let solution = LinearRegression::new(&features, 10, &targets)
            .unwrap()
            .fit(optimizer)
            .unwrap()
            .solution;
        assert!(
            solution.converged()
                && (solution.value as f64 / BEST_DIABETES_ERROR - 1.0).abs() < 1e-5,
            "{solution}"
        );
    }
}

#[test]
fn the_lasso_has_exact_zeros() {
    let table = diabetes();
    let model =
        LinearRegression::new(&table.features, table.columns, &table.targets).unwrap().l1(20.0);
    let expected = [
        0.0,
        0.0,
        5.93411385,
        1.01959151,
        1.17320861,
        -1.26019316,
        -2.02079349,
        0.0,
        0.0,
        0.31991050,
        -105.89303079,
    ];
    for optimizer in [
        Optimizer::auto(),
        Optimizer::lbfgs(),
        Optimizer::vanilla(0.1),
        Optimizer::momentum(0.9, 0.05),
        Optimizer::nesterov(0.9, 0.05),
    ] {
        let solution = model.fit(optimizer).unwrap().solution;
        assert!(solution.converged() && solution.gradient_norm < 1e-3);
        assert_relative_eq!(solution.value, 3334.67027035, max_relative = 1e-10);
        assert_six_digits(&solution.x, &expected);
    }
    assert_fails(minimize(&model, [0.0; 11], Optimizer::auto()), "fit()");
}

#[test]
fn logistic_regression_on_raw_breast_cancer() {
    let table = breast_cancer();
    let model =
        LogisticRegression::new(&table.features, table.columns, &table.targets).unwrap().l2(0.01);
    let fit = model.fit(Optimizer::auto()).unwrap();
    for solution in [&fit.solution, &minimize(&model, [0.0; 31], Optimizer::auto()).unwrap()] {
        assert!(solution.converged());
        assert_relative_eq!(solution.value, BEST_CANCER_LOSS, max_relative = 1e-9);
        assert_six_digits(
            &[solution.x[30], solution.x[0], solution.x[1], solution.x[2]],
            &[-34.16801377, -0.26273094, -0.12548303, 0.21107241],
        );
    }
    // At the best intercept, the probabilities add up to the number of positive rows.
    let expected_positives: f64 = fit.predict(&table.features).unwrap().iter().sum();
    assert_relative_eq!(expected_positives, 212.0, max_relative = 1e-8);
}

#[test]
fn units_do_not_matter() {
    for (origin, step, height) in
        [(1e9, 1.0, 1.0), (0.0, 1e-200, 1e100), (0.0, 1e200, 1.0), (-5.0, 0.25, 1e-9)]
    {
        let times = [0.0, 1.0, 2.0, 3.0].map(|t| origin + step * t);
        let heights = [1.0, 3.0, 5.0, 7.0].map(|y| y * height);
        for optimizer in [Optimizer::auto(), Optimizer::momentum(0.9, 0.01), Optimizer::sgd(0.05)] {
            let fit = LinearRegression::new(&times, 1, &heights).unwrap().fit(optimizer).unwrap();
            assert_relative_eq!(fit.weights[0] * step / height, 2.0, max_relative = 1e-8);
        }
    }
}

#[test]
fn constant_and_duplicated_columns() {
    let features: Vec<f64> = [1.0, 2.0, 4.0, 7.0].iter().flat_map(|&t| [0.1, t, t]).collect();
    let model = LinearRegression::new(&features, 3, &[1.0, 3.0, 2.0, 6.0]).unwrap();
    for optimizer in [Optimizer::auto(), Optimizer::lbfgs(), Optimizer::momentum(0.9, 0.01)] {
        let fit = model.fit(optimizer).unwrap();
        assert!(fit.solution.converged() && fit.weights[0] == 0.0);
        assert_near(
            &[fit.weights[1] + fit.weights[2], fit.solution.value],
            &[15.0 / 21.0, (14.0 - 225.0 / 21.0) / 4.0],
            1e-8,
        );
    }
    let level =
        LinearRegression::new(&features, 3, &[0.3; 4]).unwrap().fit(Optimizer::auto()).unwrap();
    assert_eq!((level.weights, level.intercept), (vec![0.0; 3], 0.3));
}

#[test]
fn ridge_without_an_intercept_has_its_closed_form() {
    let (x, y) = ([100.0, 200.0, 400.0], [1.0, 3.0, 2.0]);
    let fit = LinearRegression::new(&x, 1, &y)
        .unwrap()
        .without_intercept()
        .l2(5e4)
        .fit(Optimizer::auto())
        .unwrap();
    assert_relative_eq!(fit.weights[0], 500.0 / (7e4 + 2.5e4), max_relative = 1e-9);
    assert_eq!((fit.intercept, fit.solution.x.len()), (0.0, 1));
}

#[test]
fn a_row_weight_counts_the_row_that_often() {
    let weighted =
        LogisticRegression::new(&[1e6, 1.0, 2.0, 3.0], 1, &[true, false, true, false]).unwrap();
    let weighted = weighted
        .row_weights(&[0.0, 1.0, 3.0, 2.0])
        .unwrap()
        .l2(0.1)
        .fit(Optimizer::auto())
        .unwrap();
    let repeated = LogisticRegression::new(
        &[1.0, 2.0, 2.0, 2.0, 3.0, 3.0],
        1,
        &[false, true, true, true, false, false],
    );
    let repeated = repeated.unwrap().l2(0.1).fit(Optimizer::auto()).unwrap();
    assert_near(&weighted.solution.x, &repeated.solution.x, 1e-8);
    assert_near(&[weighted.solution.value], &[repeated.solution.value], 1e-14);
}

#[test]
fn settings_and_observers_are_in_the_users_units() {
    let table = diabetes();
    let model = LinearRegression::new(&table.features, table.columns, &table.targets).unwrap();
    let raw = |x: &[f64]| minimize(&model, x, Optimizer::auto().max_iterations(0)).unwrap();
    let descent = || Optimizer::vanilla(0.1);

    let check = |progress: &Progress| {
        assert_relative_eq!(progress.value, raw(progress.x).value, max_relative = 1e-12)
    };
    let solution = model.fit_with(descent().target(3000.0), check).unwrap().solution;
    assert!(solution.stop == Stop::Target && (2900.0..=3000.0).contains(&solution.value));
    assert_relative_eq!(
        solution.gradient_norm,
        raw(&solution.x).gradient_norm,
        max_relative = 1e-9
    );
    assert!(raw(&model.fit(descent().tolerance(1e-3)).unwrap().solution.x).gradient_norm <= 1e-3);
    let error = model.fit(Optimizer::vanilla(10.0)).unwrap_err();
    assert_relative_eq!(
        error.best().unwrap().value,
        raw(&error.best().unwrap().x).value,
        max_relative = 1e-12
    );

    for least_intercept in [f64::NEG_INFINITY, -100.0] {
        let lower = [&[0.1; 10][..], &[least_intercept]].concat();
        let bounded = Optimizer::auto().bounds(&lower, [f64::INFINITY; 11]);
        let (fitted, direct) = (
            model.fit(bounded.clone()).unwrap().solution,
            minimize(&model, [1.0; 11], bounded).unwrap(),
        );
        assert_near(&fitted.x, &direct.x, 1e-5);
        assert_eq!((fitted.x[0], direct.x[0]), (0.1, 0.1));
    }
}

#[test]
fn log_loss_is_exact_at_extreme_margins() {
    let model = LogisticRegression::new(&[1.0], 1, &[true]).unwrap();
    let loss =
        |margin: f64| model.mean_value_and_gradient(&[margin, 0.0], &[0], &mut [0.0; 2]).unwrap();
    assert_eq!(loss(-800.0), 800.0);
    assert_relative_eq!(loss(40.0), 4.248354255291589e-18, max_relative = 1e-12, epsilon = 0.0);
    assert!(model.mean_value_and_gradient(&[0.0; 2], &[1], &mut [0.0; 2]).is_err());
}

#[test]
fn the_intercept_is_never_penalised() {
    let model =
        LogisticRegression::new(&[1.0, 2.0, 3.0, 4.0], 1, &[true, true, true, false]).unwrap();
    for model in [model.clone().l2(1e6), model.l1(1e6)] {
        assert_near(&[model.fit(Optimizer::auto()).unwrap().intercept], &[3_f64.ln()], 1e-5);
    }
}

#[test]
fn classes_with_no_best_fit_are_explained() {
    let features = [1.0, 2.0, 3.0, 4.0];
    let separable = LogisticRegression::new(&features, 1, &[false, false, true, true]).unwrap();
    for optimizer in [
        Optimizer::auto(),
        Optimizer::lbfgs(),
        Optimizer::momentum(0.9, 0.1),
        Optimizer::sgd(0.1),
        Optimizer::auto().tolerance(0.1),
    ] {
        let positive = optimizer.clone().bounds([0.0, f64::NEG_INFINITY], [f64::INFINITY; 2]);
        for optimizer in [optimizer, positive] {
            let error = assert_fails(separable.fit(optimizer), "add a penalty");
            assert!(matches!(error.kind(), ErrorKind::Separable(_)) && error.best().is_some());
        }
    }
    let loose = Optimizer::auto().bounds([-1.0, f64::NEG_INFINITY], [f64::INFINITY; 2]);
    assert_fails(separable.fit(loose), "separable");
    let capped = Optimizer::auto().bounds([0.0, f64::NEG_INFINITY], [9.0, f64::INFINITY]);
    assert_converges(separable.fit(capped).map(|fit| fit.solution), &[9.0, -22.5], 1e-6);
    assert_fails(minimize(&separable, [0.0; 2], Optimizer::auto()), "no minimum");
    assert!(separable.l2(0.01).fit(Optimizer::auto()).unwrap().solution.converged());
    assert_fails(
        LogisticRegression::new(&features, 1, &[true; 4]).unwrap().l2(1.0).fit(Optimizer::auto()),
        "one class",
    );
}

#[test]
fn the_solution_describes_the_model_after_its_large_intercept_is_rounded() {
    for (first, step) in [(1.7e9, 128.0), (1.7e9, 256.0), (1.7e9, 3584.0), (2e4, 1.0)] {
        let times: Vec<f32> = (0..100).map(|i| first + step * i as f32).collect();
        let readings: Vec<f32> =
            (0..100).map(|i| (20.0 + 0.1 * f64::from(i) + 0.01 * noise(i.into())) as f32).collect();
        let model = LinearRegression::new(&times, 1, &readings).unwrap();
        let [times, readings] = [&times, &readings].map(|data| widened(data));
        let exact = LinearRegression::new(&times, 1, &readings).unwrap();
        let tolerance = 1e-5 * f64::from(first);
        for (l1, optimizer) in [
            (0.0, Optimizer::auto()),
            (0.1, Optimizer::auto()),
            (0.0, Optimizer::vanilla(0.1).tolerance(tolerance)),
        ] {
            let found = model.clone().l1(l1).fit(optimizer).unwrap().solution;
            let x = widened(&found.x);
            let truth = minimize(&exact, &x, Optimizer::auto().max_iterations(0)).unwrap();
            let (value, norm) = (f64::from(found.value), f64::from(found.gradient_norm));
            assert_relative_eq!(value, truth.value + l1 * x[0].abs(), max_relative = 1e-3);
            assert_relative_eq!(norm, truth.gradient_norm, max_relative = 0.02, epsilon = 2.0 * l1);
            assert!(found.converged() && (found.stop == Stop::Stationary || norm <= tolerance));
        }
    }
}
