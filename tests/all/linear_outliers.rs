//! Linear models in which a few rows hold nearly all of a column's spread, or of the curvature.

use crate::linear_support::{Design, assert_relative, convert};
use crate::support::{assert_near, noise};
use thalweg::models::{Fit, LinearRegression, LogisticRegression};
use thalweg::{Error, ErrorKind, Optimizer, Robust, Scalar};

const LABELS: [bool; 7] = [false, false, true, false, true, true, true];

#[track_caller]
fn assert_separable<T: Scalar>(outcome: Result<Fit<T>, Error>, column: usize) {
    let error = outcome.unwrap_err();
    assert!(matches!(error.kind(), ErrorKind::Separable(_)), "{error}");
    assert!(error.to_string().contains(&format!("column {column}")), "{error}");
    assert!(error.best().is_some());
}

#[test]
fn an_indicator_of_one_row_is_separable_in_both_float_types() {
    fn check<T: Scalar>(row_count: usize, other_column_count: usize) {
        let width = other_column_count + 1;
        let make_entry = |k: usize| match k % width {
            0 => f64::from(k / width == row_count - 1),
            _ => noise(k as f64),
        };
        let design =
            Design::<T>::new(&Vec::from_iter((0..row_count * width).map(make_entry)), width);
        let labels = Vec::from_iter((0..row_count).map(|i| i % 2 == 1 || i == row_count - 1));
        let classes = Vec::from_iter((0..row_count).map(|i| i % 3));
        let counts =
            Vec::from_iter((0..row_count).map(|i| T::from_f64(((row_count - 1 - i) % 4) as f64)));
        for form in 0..2 {
            for optimizer in [Optimizer::auto(), Optimizer::lbfgs()] {
                assert_separable(design.build_logistic(&labels)[form].fit(optimizer.clone()), 0);
                assert_separable(design.build_softmax(&classes)[form].fit(optimizer.clone()), 0);
                assert_separable(design.build_poisson(&counts)[form].fit(optimizer), 0);
            }
        }
    }
    for (row_count, other_column_count) in [(7, 0), (3000, 3), (600, 90)] {
        check::<f64>(row_count, other_column_count);
        check::<f32>(row_count, other_column_count);
    }
}

/// The variables and standard errors of logistic, Poisson and softmax fits to the `rows` of `features`.
fn fit_rows<T: Scalar>(
    features: &[f64; 7],
    rows: &[usize],
    form: usize,
    optimizer: &Optimizer<T>,
) -> Vec<f64> {
    let design = Design::<T>::new(&Vec::from_iter(rows.iter().map(|&row| features[row])), 1);
    let labels = Vec::from_iter(rows.iter().map(|&row| LABELS[row]));
    let classes = Vec::from_iter(rows.iter().map(|&row| [0, 1, 2, 0, 1, 2, 2][row]));
    let counts = Vec::from_iter(
        rows.iter().map(|&row| T::from_f64([9.0, 5.0, 6.0, 2.0, 3.0, 1.0, 0.0][row])),
    );
    let mut results = Vec::new();
    macro_rules! record {
        ($models:expr) => {
            let model = &$models[form];
            let fit = model.fit(optimizer.clone()).unwrap();
            assert!(fit.solution.converged(), "{}", fit.solution);
            results.extend(fit.solution.x.iter().map(|entry| entry.as_f64()));
            results.extend(model.covariance(&fit).unwrap().standard_errors());
        };
    }
    record!(design.build_logistic(&labels));
    record!(design.build_poisson(&counts));
    // Beyond 1/ε, the outlier can tie two classes by less than the rounding of their weights. That must be an error.
    let softmax = design.build_softmax(&classes);
    match softmax[form].fit(optimizer.clone()) {
        Err(error) if features[6] > 1e16 => {
            assert!(error.to_string().contains("for outliers"), "{error}")
        }
        _ => {
            record!(softmax);
        }
    }
    results
}

#[test]
fn a_saturated_outlier_changes_neither_fit_nor_errors() {
    fn check<T: Scalar>(outlier: f64, tolerance: f64) {
        let features = [1.0, 2.0, 3.0, 4.0, 5.0, 6.0, outlier];
        let expected = fit_rows::<f64>(&features, &[0, 1, 2, 3, 4, 5], 0, &Optimizer::auto());
        assert_near(&expected[..4], &[1.2140, -4.2491, 0.9126, 3.3879], 1e-4);
        for form in 0..2 {
            for rows in [[0, 1, 2, 3, 4, 5, 6], [6, 5, 4, 3, 2, 1, 0]] {
                let actual = fit_rows::<T>(&features, &rows, form, &Optimizer::auto());
                assert_near(&actual, &expected[..actual.len()], tolerance);
            }
        }
    }
    for outlier in [999.0, 9_999_999.0, 1e8, 999_999_999.0, 1e17, 1e30] {
        check::<f64>(outlier, 1e-6);
        check::<f32>(outlier, 1e-3);
    }
}

#[test]
fn outliers_among_many_rows_change_no_fit_under_penalties_or_bounds() {
    fn check<T: Scalar>(outlier: f64, tolerance: f64) {
        let mut features = Vec::from_iter((0..6000).map(|k| noise(f64::from(k)) + 3.0));
        let make_label = |row: &[f64]| row[0] - row[1] + 2.0 * noise(row[2]) > 0.0;
        let mut labels = Vec::from_iter(features.chunks(3).map(make_label));
        let inliers = Design::<f64>::new(&features, 3);
        let mut weights = vec![1.0; 2000];
        for row in [0, 77, 1500] {
            features[3 * row] = outlier;
            labels[row] = true;
            weights[row] = 0.0;
        }
        let design = Design::<T>::new(&features, 3);
        let reference = inliers.build_logistic(&labels)[0].clone().row_weights(&weights).unwrap();
        // The reference averages over 1,997 rows.
        let ratio = 2000.0 / 1997.0;
        for (l1, l2, lower) in
            [(0.0, 0.0, f64::NEG_INFINITY), (0.01, 0.0, f64::NEG_INFINITY), (0.0, 0.01, -0.5)]
        {
            let penalised = reference.clone().l1(l1 * ratio).l2(l2 * ratio);
            let expected = penalised.fit(Optimizer::auto().bound(1, lower..)).unwrap().solution.x;
            for model in design.build_logistic(&labels) {
                let fit = model
                    .l1(l1)
                    .l2(l2)
                    .fit(Optimizer::auto().bound(1, T::from_f64(lower)..))
                    .unwrap();
                assert!(fit.solution.converged());
                assert_near(&fit.solution.x, &expected, tolerance);
            }
        }
    }
    for outlier in [9_999_999.0, 1e17] {
        check::<f64>(outlier, 1e-6);
        check::<f32>(outlier, 1e-3);
    }
}

#[test]
fn lbfgs_reports_convergence_only_at_the_minimum() {
    let mut success_count = 0;
    for outlier in [99.0_f32, 9999.0, 9_999_999.0, 1e17] {
        let features = [1.0, 2.0, 3.0, 4.0, 5.0, 6.0, outlier];
        match LogisticRegression::new(&features, 1, &LABELS).unwrap().fit(Optimizer::lbfgs()) {
            Ok(fit) => {
                assert_near(&fit.solution.x, &[1.2140, -4.2491], 0.02);
                success_count += 1;
            }
            Err(error) => assert!(!matches!(error.kind(), ErrorKind::Separable(_)), "{error}"),
        }
    }
    assert!(success_count >= 2, "{success_count}");
}

#[test]
fn poisson_fits_groups_whose_means_differ_by_orders_of_magnitude() {
    fn check<T: Scalar>(mean: f64, tolerance: f64) {
        let design = Design::<T>::new(&[0.0, 0.0, 0.0, 1.0, 1.0], 1);
        let counts = convert::<T>(&[0.0, 2.0, 4.0, 0.8 * mean, 1.2 * mean]);
        for model in design.build_poisson(&counts) {
            let fit = model.fit(Optimizer::auto()).unwrap();
            assert!(fit.solution.converged());
            assert_near(&fit.solution.x, &[(mean / 2.0).ln(), 2_f64.ln()], tolerance);
            let errors = model.covariance(&fit).unwrap().standard_errors();
            assert_relative(&errors[1..], &[6_f64.sqrt().recip()], 1e-3);
        }
    }
    for mean in [1e4, 1e7, 1.25e9, 1e11] {
        check::<f64>(mean, 1e-5);
        check::<f32>(mean, 1e-4);
    }
}

#[test]
fn an_outlier_costs_a_linear_fit_no_digits_of_its_intercept() {
    let features = [1.0_f32, 2.0, 3.0, 4.0, 5.0, 6.0, 4_000_000.0];
    let targets = features.map(|x| 2.0 * x + 1.0);
    let fit =
        LinearRegression::new(&features, 1, &targets).unwrap().fit(Optimizer::auto()).unwrap();
    assert_near(&fit.solution.x, &[2.0, 1.0], 1e-2);
}

#[test]
fn a_robust_fit_does_not_depend_on_the_size_of_an_outlying_target() {
    let fit_line = |outlier: f64| {
        let targets = [1.1, 2.9, 5.0, outlier, 9.1, 10.9];
        let model = LinearRegression::new(&[0.0, 1.0, 2.0, 3.0, 4.0, 5.0], 1, &targets).unwrap();
        model.loss(Robust::huber(0.2)).fit(Optimizer::auto()).unwrap().solution.x
    };
    for outlier in [1e2, 1e6] {
        assert_near(&fit_line(outlier), &[1.9953, 1.0512], 1e-3);
    }
}

#[cfg(feature = "serde")]
#[test]
fn checkpoints_resume_in_the_units_that_they_were_written_in() {
    use thalweg::{Checkpoint, Progress};
    let model =
        LogisticRegression::new(&[1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 9999.0], 1, &LABELS).unwrap();
    let mut checkpoints = Vec::new();
    let record = |progress: &Progress| checkpoints.push(progress.checkpoint());
    let fit = model.fit_with(Optimizer::auto(), record).unwrap();
    for checkpoint in checkpoints {
        assert_eq!(model.fit(Optimizer::auto().resume(checkpoint)).unwrap(), fit);
    }

    // This run centred the column on its mean, and was saved after 12 steps.
    let path =
        concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/checkpoints/newton_mean_centred.thalweg");
    let resume = || Optimizer::auto().resume(Checkpoint::load(path).unwrap());
    let stored = model.fit(resume().max_iterations(12)).unwrap().solution;
    assert_eq!(stored.stop, thalweg::Stop::MaxIterations);
    assert_relative(&stored.x, &[1.2061798967861357, -4.221629745887185], 1e-12);
    assert_near(&model.fit(resume()).unwrap().solution.x, &fit.solution.x, 1e-6);
}
