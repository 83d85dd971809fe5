//! Standard errors of linear models: ill-conditioned columns, row weights and fixed variables.

use crate::linear_support::{Design, assert_relative, convert};
use crate::support::{assert_fails, assert_near, noise};
use thalweg::models::{Curve, LinearRegression, LogisticRegression, SoftmaxRegression};
use thalweg::{Optimizer, Robust, Scalar};

const LINE_X: [f64; 4] = [0.0, 1.0, 2.0, 3.0];
const LINE_Y: [f64; 4] = [1.0, 3.0, 4.0, 8.0];

/// Fits a model, requires convergence, and returns the fit with its standard errors.
macro_rules! fit_with_errors {
    ($model:expr, $optimizer:expr) => {{
        let model = $model;
        let fit = model.fit($optimizer).unwrap();
        assert!(fit.solution.converged(), "{}", fit.solution);
        let errors = model.covariance(&fit).unwrap().standard_errors();
        (fit, errors)
    }};
    ($model:expr) => {
        fit_with_errors!($model, Optimizer::auto())
    };
}

fn compute_powers(points: &[f64], degree: usize) -> Vec<f64> {
    points.iter().flat_map(|point| (1..=degree as i32).map(|power| point.powi(power))).collect()
}

/// The leading coefficient of the least-squares polynomial and its standard error, by Gram–Schmidt on polynomials.
fn fit_orthogonal_polynomial(points: &[f64], targets: &[f64], degree: usize) -> [f64; 2] {
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    let project_out = |vector: &mut Vec<f64>, basis: &[Vec<f64>]| {
        for member in basis {
            let coefficient = dot(vector, member) / dot(member, member);
            vector.iter_mut().zip(member).for_each(|(entry, other)| *entry -= coefficient * other);
        }
    };
    let mut basis = vec![vec![1.0; points.len()]];
    for power in 0..degree {
        let mut next =
            Vec::from_iter(basis[power].iter().zip(points).map(|(p, t)| p * (t - points[0])));
        project_out(&mut next, &basis);
        basis.push(next);
    }
    let mut residuals = targets.to_vec();
    project_out(&mut residuals, &basis);
    let variance = dot(&residuals, &residuals) / (points.len() - degree - 1) as f64;
    let squared_norm = dot(&basis[degree], &basis[degree]);
    [dot(targets, &basis[degree]) / squared_norm, (variance / squared_norm).sqrt()]
}

fn make_wavy_targets(count: usize) -> Vec<f64> {
    (0..count).map(|i| (i as f64 / 4.0).sin() + 0.1 * ((i * i) as f64).sin()).collect()
}

fn make_grid(start: f64, step: f64, count: usize) -> Vec<f64> {
    (0..count).map(|i| start + step * i as f64).collect()
}

#[test]
fn covariance_resolves_a_quadratic_in_timestamps() {
    let design = Design::<f64>::new(&compute_powers(&make_grid(1.7e9, 3600.0, 8), 2), 2);
    let targets = [3.0, 5.0, 4.0, 8.0, 7.0, 11.0, 10.0, 15.0];
    for model in design.build_linear(&targets) {
        assert_relative(&fit_with_errors!(model).1, &[30.29, 8.908e-9, 2.575e10], 3e-4);
    }
}

fn assert_polynomial_is_resolved<T: Scalar>(points: &[f64], degree: usize, tolerance: f64) {
    let targets = make_wavy_targets(points.len());
    let expected = fit_orthogonal_polynomial(points, &targets, degree);
    let design = Design::<T>::new(&compute_powers(points, degree), degree);
    // The inactive bound selects the solver for bounds.
    let bounded = Optimizer::auto().bound(0, T::from_f64(-1e30)..);
    for model in design.build_linear(&convert(&targets)) {
        for optimizer in [Optimizer::auto(), bounded.clone()] {
            let (fit, errors) = fit_with_errors!(&model, optimizer);
            assert_relative(
                &[fit.weights[degree - 1].as_f64(), errors[degree - 1]],
                &expected,
                tolerance,
            );
            assert!(fit.solution.evaluations <= 8, "{}", fit.solution);
        }
    }
}

#[test]
fn fit_and_covariance_match_orthogonal_polynomials() {
    let years = make_grid(1990.0, 1.0, 31);
    assert_relative(
        &fit_orthogonal_polynomial(&years, &make_wavy_targets(31), 4)[1..],
        &[6.50e-6],
        1e-3,
    );
    for degree in 1..=4 {
        assert_polynomial_is_resolved::<f64>(&years, degree, 1e-4);
    }
    // The range, size and degree of NIST's Filip.
    assert_polynomial_is_resolved::<f64>(&make_grid(-8.8, 0.07, 82), 10, 1e-4);
    assert_polynomial_is_resolved::<f64>(&make_grid(1.7e9, 60.0, 3000), 2, 1e-4);
    assert_polynomial_is_resolved::<f32>(&years, 2, 1e-2);
    assert_polynomial_is_resolved::<f32>(&make_grid(20.0, 1.0, 31), 4, 1e-2);
}

#[test]
fn fit_and_covariance_agree_on_a_power_that_rounding_hides() {
    let years = make_grid(2015.0, 1.0, 10);
    let targets = make_wavy_targets(10);
    let centred = compute_powers(&make_grid(-4.5, 1.0, 10), 4);
    let (quartic, _) = fit_with_errors!(LinearRegression::new(&centred, 4, &targets).unwrap());
    for degree in 5..=8 {
        let design = Design::<f64>::new(&compute_powers(&years, degree), degree);
        for model in design.build_linear(&targets) {
            let (fit, errors) = fit_with_errors!(model);
            assert_eq!(fit.solution.evidence.unwrap().flat_directions, degree - 4);
            assert_eq!(errors[degree - 1], f64::INFINITY);
            assert_near(
                &fit.predict(&design.dense).unwrap(),
                &quartic.predict(&centred).unwrap(),
                1e-2,
            );
        }
    }
}

#[test]
fn covariance_of_classes_and_counts_is_invariant_to_a_shift_of_timestamps() {
    let signals =
        Vec::from_iter((0..60).map(|i| (f64::from(i) / 12.0).sin() + 2.0 * noise(i.into())));
    let labels = Vec::from_iter(signals.iter().map(|&signal| signal > 0.0));
    let classes =
        Vec::from_iter(signals.iter().map(|signal| (signal + 1.5).clamp(0.0, 2.0) as usize));
    let counts = Vec::from_iter(signals.iter().map(|signal| (signal / 2.0 + 1.0).exp().floor()));
    let collect_leading_terms = |start: f64, form: usize| {
        let design = Design::<f64>::new(&compute_powers(&make_grid(start, 3600.0, 60), 2), 2);
        let outcomes = [
            fit_with_errors!(&design.build_logistic(&labels)[form]),
            fit_with_errors!(&design.build_softmax(&classes)[form]),
            fit_with_errors!(&design.build_poisson(&counts)[form]),
        ];
        outcomes.map(|(fit, errors)| [*fit.weights.last().unwrap(), errors[fit.weights.len() - 1]])
    };
    let expected = collect_leading_terms(-1e5, 0);
    for form in 0..2 {
        assert_relative(
            collect_leading_terms(1.7e9, form).as_flattened(),
            expected.as_flattened(),
            1e-4,
        );
    }
}

#[test]
fn redundant_indicators_leave_the_other_errors_unchanged() {
    fn check<T: Scalar>(tolerance: f64) {
        let make_row = |i: usize| {
            [
                noise(i as f64),
                f64::from(i % 3 == 1),
                f64::from(i % 3 == 2),
                f64::from(i.is_multiple_of(3)),
            ]
        };
        let rows = Vec::from_iter((0..3000).map(make_row));
        let signals = Vec::from_iter(rows.iter().map(|row| row[0] + row[1] + 3.0 * noise(row[0])));
        let labels = Vec::from_iter(signals.iter().map(|&signal| signal > 0.0));
        let targets = convert::<T>(&signals);
        let [reduced, redundant] = [3, 4].map(|width| {
            Design::<T>::new(
                &Vec::from_iter(rows.iter().flat_map(|row| row[..width].to_vec())),
                width,
            )
        });
        for form in 0..2 {
            let [expected, actual] = [&reduced, &redundant].map(|design| {
                [
                    fit_with_errors!(&design.build_linear(&targets)[form]),
                    fit_with_errors!(&design.build_logistic(&labels)[form]),
                ]
            });
            for ((fit, errors), (_, expected_errors)) in actual.iter().zip(&expected) {
                assert_relative(&errors[..1], &expected_errors[..1], tolerance);
                assert_eq!(errors[1..], [f64::INFINITY; 4]);
                assert_eq!(fit.solution.evidence.unwrap().flat_directions, 1);
            }
        }
    }
    check::<f64>(1e-7);
    check::<f32>(1e-3);
}

#[test]
fn any_multiple_of_row_weights_gives_the_same_errors() {
    fn check<T: Scalar>() {
        // The last row has a weight of 0, so it adds no degree of freedom.
        let design = Design::<T>::new(&[0.0, 1.0, 2.0, 3.0, 1e30], 1);
        let targets = convert::<T>(&[1.0, 3.0, 4.0, 8.0, 2.0]);
        let labels = [false, true, false, true, true];
        let classes = labels.map(usize::from);
        let compute_errors = |multiple: f64, form: usize| {
            let weights = convert::<T>(&[0.1, 0.2, 0.3, 0.4, 0.0].map(|weight| weight * multiple));
            let linear = design.build_linear(&targets)[form].clone().row_weights(&weights).unwrap();
            [
                fit_with_errors!(&linear).1,
                fit_with_errors!(linear.loss(Robust::soft_l1(1.0))).1,
                fit_with_errors!(
                    design.build_logistic(&labels)[form].clone().row_weights(&weights).unwrap()
                )
                .1,
                fit_with_errors!(
                    design.build_softmax(&classes)[form].clone().row_weights(&weights).unwrap()
                )
                .1,
                fit_with_errors!(
                    design.build_poisson(&targets)[form].clone().row_weights(&weights).unwrap()
                )
                .1,
            ]
            .concat()
        };
        let expected = compute_errors(1.0, 0);
        assert_near(&expected[..2], &[0.5148, 1.1511], 1e-4);
        for (multiple, form) in [(1e-20, 0), (10.0, 1), (1e20, 1)] {
            assert_relative(&compute_errors(multiple, form), &expected, 1e-3);
        }
    }
    check::<f64>();
    check::<f32>();
}

#[test]
fn frequency_weights_equal_repeated_rows() {
    let frequencies = [3.0, 1.0, 0.0, 2.0, 4.0, 1.0, 2.0];
    let repeated_rows = Vec::from_iter((0..7).flat_map(|row| vec![row; frequencies[row] as usize]));
    let compute_errors = |rows: &[usize], frequencies: &[f64], form: usize| {
        let design = Design::<f64>::new(&Vec::from_iter(rows.iter().map(|&row| row as f64)), 1);
        let targets = Vec::from_iter(rows.iter().map(|&row| (row * row % 5) as f64));
        let relative = Vec::from_iter(rows.iter().map(|&row| 1.0 + row as f64));
        let labels = Vec::from_iter(rows.iter().map(|&row| row % 2 == 0));
        let classes = Vec::from_iter(rows.iter().map(|&row| row % 2));
        macro_rules! weigh {
            ($models:expr) => {
                $models[form].clone().frequency_weights(frequencies).unwrap()
            };
        }
        [
            fit_with_errors!(weigh!(design.build_linear(&targets))).1,
            fit_with_errors!(weigh!(design.build_linear(&targets)).row_weights(&relative).unwrap())
                .1,
            fit_with_errors!(weigh!(design.build_logistic(&labels))).1,
            fit_with_errors!(weigh!(design.build_softmax(&classes))).1,
            fit_with_errors!(weigh!(design.build_poisson(&targets))).1,
        ]
        .concat()
    };
    let expected = compute_errors(&repeated_rows, &[1.0; 13], 0);
    for form in 0..2 {
        assert_relative(
            &compute_errors(&[0, 1, 2, 3, 4, 5, 6], &frequencies, form),
            &expected,
            1e-7,
        );
    }
    let line = LinearRegression::new(&LINE_X, 1, &LINE_Y).unwrap();
    assert_fails(line.clone().frequency_weights(&[1.0; 3]), "frequency weights have length 3");
    assert_fails(line.clone().frequency_weights(&[1.0, f64::NAN, 1.0, 1.0]), "row 1");
    let first_only = line.row_weights(&[1.0, 0.0, 0.0, 0.0]).unwrap();
    assert_fails(first_only.frequency_weights(&[0.0, 1.0, 1.0, 1.0]), "all 0");
}

#[test]
fn a_fixed_variable_has_no_error_and_takes_no_degree_of_freedom() {
    let curve = Curve::new(|p, x: f64| p[0] * x + p[1], &LINE_X, &LINE_Y).unwrap();
    let design = Design::<f64>::new(&LINE_X, 1);
    let auto = Optimizer::auto;
    for optimizer in [auto().fix(0, 2.0), auto().fix(1, 0.5), auto().bound(0, ..=2.0)] {
        let expected = curve.fit([0.0; 2], optimizer.clone()).unwrap().covariance().unwrap();
        for model in design.build_linear(&LINE_Y) {
            let (_, errors) = fit_with_errors!(model, optimizer.clone());
            assert_relative(&errors, &expected.standard_errors(), 1e-7);
        }
    }
    let line = LinearRegression::new(&LINE_X, 1, &LINE_Y).unwrap();
    assert_eq!(fit_with_errors!(&line, auto().fix(0, 2.0).fix(1, 1.0)).1, [0.0; 2]);
    let single =
        LinearRegression::new(&[0.0_f32, 1.0, 2.0, 3.0], 1, &[1.0, 3.0, 4.0, 8.0]).unwrap();
    let (_, errors) = fit_with_errors!(single, Optimizer::auto().fix(0, 2.0));
    assert_relative(&errors, &[0.0, 6_f64.sqrt().recip()], 1e-5);

    // With class 0 fixed as the reference, class 1 is a logistic regression.
    let labels = [false, true, false, true];
    let (_, logistic) = fit_with_errors!(LogisticRegression::new(&LINE_X, 1, &labels).unwrap());
    let softmax = SoftmaxRegression::new(&LINE_X, 1, &[0, 1, 0, 1]).unwrap();
    let (_, errors) = fit_with_errors!(softmax, auto().fix(0, 0.0).fix(2, 0.0));
    assert_relative(&errors, &[0.0, logistic[0], 0.0, logistic[1]], 1e-6);
}

#[cfg(feature = "serde")]
#[test]
fn a_saved_fit_keeps_its_fixed_variables() {
    use thalweg::models::Fit;
    let line = LinearRegression::new(&LINE_X, 1, &LINE_Y).unwrap();
    let fit = line.fit(Optimizer::auto().fix(0, 2.0)).unwrap();
    let bytes = postcard::to_slice(&fit, &mut [0; 1000]).unwrap().to_vec();
    assert_eq!(postcard::from_bytes::<Fit>(&bytes).unwrap(), fit);
    let loaded: Fit = serde_json::from_str(&serde_json::to_string(&fit).unwrap()).unwrap();
    let errors = line.covariance(&loaded).unwrap().standard_errors();
    assert_relative(&errors, &[0.0, 6_f64.sqrt().recip()], 1e-9);
}
