//! The covariance of a constrained objective, against closed forms and eliminated models.

use crate::support::{assert_fails, assert_near};
use thalweg::{
    Covariance, Error, Optimizer, Robust, Scalar, Var, autodiff, autodiff_residuals, autodiff_rows,
    constrained, covariance, covariance_within, minimize, residuals,
};

const COUNTS: [f64; 3] = [50.0, 30.0, 20.0];
const PROPORTIONS: [f64; 3] = [0.5, 0.3, 0.2];

fn compute_multinomial_loss(p: &[Var]) -> Var {
    -(0..3).map(|i| COUNTS[i] * p[i].ln()).sum::<Var>()
}

fn compute_total(p: &[Var]) -> Var {
    p.iter().sum()
}

#[track_caller]
fn assert_errors(result: Result<Covariance, Error>, expected: &[f64], tolerance: f64) {
    assert_near(&result.unwrap().standard_errors(), expected, tolerance);
}

#[track_caller]
fn assert_multinomial(result: Result<Covariance, Error>, tolerance: f64) {
    assert_near(&[result.as_ref().unwrap().entry(0, 1)], &[-0.5 * 0.3 / 100.0], tolerance / 10.0);
    assert_errors(result, &PROPORTIONS.map(|p| (p * (1.0 - p) / 100.0).sqrt()), tolerance);
}

fn check_multinomial_by_differences<T: Scalar>(tolerance: f64) {
    let loss = |p: &[T]| -(0..3).map(|i| T::from_f64(COUNTS[i]) * p[i].ln()).sum::<T>();
    let total = |p: &[T]| p[0] + p[1] + p[2];
    let x = PROPORTIONS.map(T::from_f64);
    for lower in [T::one(), T::zero()] {
        let problem = constrained(loss).subject_to(total, lower..=T::one());
        assert_multinomial(covariance(problem, x), tolerance);
    }
}

#[test]
fn multinomial_errors_match_the_closed_form_for_every_form_of_objective() {
    let loss = autodiff(compute_multinomial_loss);
    let problem = || constrained(loss).subject_to(autodiff(compute_total), 1.0..=1.0);
    let optimizer = Optimizer::auto().bounds([0.0; 3], [1.0; 3]);
    let x = minimize(problem(), [0.3; 3], optimizer).unwrap().x;
    assert_multinomial(covariance(problem(), &x), 1e-6);
    assert_multinomial(covariance_within(problem(), &x, [0.0; 3], [1.0; 3]), 1e-6);

    let redundant = problem().subject_to(autodiff(|p| 1e9 * compute_total(p).powi(2)), 1e9..=1e9);
    assert_multinomial(covariance(redundant, &x), 1e-6);
    let total = |p: &[f64], c: &mut [f64]| c[0] = p.iter().sum();
    assert_multinomial(covariance(constrained(loss).subject_to_all(total, [1.0], [1.0]), &x), 1e-5);
    let mean = autodiff_rows(3, |p, i| -COUNTS[i] * p[i].ln());
    let by_rows = constrained(mean).subject_to(autodiff(compute_total), 1.0..=1.0);
    assert_multinomial(covariance(by_rows, &x), 1e-6);

    check_multinomial_by_differences::<f64>(1e-5);
    check_multinomial_by_differences::<f32>(2e-3);
}

#[test]
fn constraint_curvature_enters_through_the_lagrangian() {
    // A von Mises likelihood is linear in the direction. The angle's variance is 1/50.
    for unit in [1.0, 1e-9, 1e9] {
        let loss = autodiff(|u| -30.0 * u[0] / unit - 40.0 * u[1]);
        let norm = autodiff(|u| (u[0] / unit).powi(2) + u[1] * u[1]);
        let result = covariance(constrained(loss).subject_to(norm, ..=1.0), [0.6 * unit, 0.8]);
        let errors = result.unwrap().standard_errors();
        let expected = [0.8, 0.6].map(|derivative| derivative / 50_f64.sqrt());
        assert_near(&[errors[0] / unit, errors[1]], &expected, 1e-5);
    }
}

#[test]
fn only_a_binding_inequality_reduces_the_errors() {
    for offset in [0.0, 1.7e9, 1.7e11] {
        let loss = autodiff(|x| ((x[0] - offset - 1.0).powi(2) + (x[1] - 1.0).powi(2)) / 2.0);
        let total = autodiff(|x| x[0] - offset + x[1]);
        for (limit, expected) in [(9.0, 1.0), (2.00001, 1.0), (2.0, 1.0), (1.0, 0.5_f64.sqrt())] {
            let entry = f64::min(limit / 2.0, 1.0);
            let problem = constrained(loss).subject_to(total, ..=limit);
            assert_errors(covariance(problem, [offset + entry, entry]), &[expected; 2], 1e-3);
        }
    }
}

#[test]
fn a_variable_that_a_constraint_pins_has_zero_error() {
    let loss = |x: &[f64]| ((x[0] + 1.0).powi(2) + (x[0] + x[1] - 1.0).powi(2)) / 2.0;
    let problem = || constrained(loss).subject_to(|x: &[f64]| x[0], 0.0..);
    for first in [0.0, 1e-17, -1e-13] {
        assert_errors(covariance(problem(), [first, 1.0]), &[0.0, 1.0], 1e-5);
    }
    let vertex = problem().subject_to(|x: &[f64]| x[1], ..=0.5);
    assert_errors(covariance(vertex, [0.0, 0.5]), &[0.0; 2], 0.0);
}

#[test]
fn fixed_and_undetermined_variables_combine_with_constraints() {
    let problem = || {
        let loss = autodiff(|p| {
            assert!(p[2] == 0.2 || p.len() > 3, "the fixed variable moved");
            compute_multinomial_loss(p)
        });
        constrained(loss).subject_to(autodiff(|p| compute_total(&p[..3])), 1.0..=1.0)
    };
    let result = covariance_within(problem(), PROPORTIONS, [0.0, 0.0, 0.2], [1.0, 1.0, 0.2]);
    let expected = f64::sqrt(50.0 / 0.25 + 30.0 / 0.09).recip();
    assert_errors(result, &[expected, expected, 0.0], 1e-6);

    let linked = problem().subject_to(autodiff(|p| p[3] + p[4] - p[0]), 0.0..=0.0);
    let errors = covariance(linked, [0.5, 0.3, 0.2, 0.1, 0.4]).unwrap().standard_errors();
    assert_near(&errors[..1], &[0.05], 1e-6);
    assert_eq!(errors[3..], [f64::INFINITY; 2]);
}

#[test]
fn constrained_residuals_match_the_eliminated_model() {
    let ys = [1.0, 3.0, 4.0, 8.0, 9.0, 11.5, 19.0];
    let residual = |a: Var, b: Var, i: usize| a + b * i as f64 - ys[i];
    for loss in [Robust::huber(1e3), Robust::soft_l1(1.0)] {
        // The constraint is a·b = 2.
        let eliminated = autodiff_residuals(7, |p, i| residual(2.0 / p[0], p[0], i)).loss(loss);
        let slope = minimize(eliminated, [2.0], Optimizer::auto()).unwrap().x[0];
        let error = covariance(eliminated, [slope]).unwrap().standard_errors()[0];
        let x = [2.0 / slope, slope];
        let expected = [2.0 * error / slope.powi(2), error];

        let product = autodiff(|p| p[0] * p[1]);
        let exact = autodiff_residuals(7, |p, i| residual(p[0], p[1], i)).loss(loss);
        assert_errors(
            covariance(constrained(exact).subject_to(product, 2.0..=2.0), x),
            &expected,
            1e-9,
        );
        let differenced = residuals(7, |p: &[f64], r: &mut [f64]| {
            (0..7).for_each(|i| r[i] = p[0] + p[1] * i as f64 - ys[i]);
        });
        let problem = constrained(differenced.loss(loss)).subject_to(product, 2.0..);
        assert_errors(covariance(problem, x), &expected, 1e-6);
    }
}

#[test]
fn a_point_that_is_no_constrained_minimum_is_refused() {
    let total = autodiff(compute_total);
    let problem = constrained(autodiff(compute_multinomial_loss)).subject_to(total, 1.0..=1.0);
    assert_fails(covariance(problem, [0.5; 3]), "constraint 0 is 1.5");
    let maximum = constrained(autodiff(|x| x[0] * x[1])).subject_to(total, 1.0..=1.0);
    assert_fails(covariance(maximum, [0.5; 2]), "curves downwards");
    let corner = constrained(autodiff(|x| Var::dot(x, x))).subject_to(total, 2.0..=2.0);
    assert_fails(covariance_within(corner, [1.0; 2], [1.0; 2], [9.0; 2]), "the bound of variable");
}

#[test]
fn random_quadratics_match_the_projected_covariance() {
    for seed in 0..40 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut draw = |_| 2.0 * random.f64() - 1.0;
        let sigmas: [f64; 6] = std::array::from_fn(|j| 10_f64.powf(3.0 * draw(j)));
        let x: [f64; 6] = std::array::from_fn(|j| 5.0 * sigmas[j] * draw(j));
        let first: [f64; 6] = std::array::from_fn(&mut draw);
        let mut second: [f64; 6] = std::array::from_fn(&mut draw);
        // In z = (p − x)/σ the Hessian is I, so the covariance is the projector off the two normals.
        let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
        let overlap = dot(&first, &second) / dot(&first, &first);
        second.iter_mut().zip(first).for_each(|(entry, other)| *entry -= overlap * other);
        let expected: [f64; 6] = std::array::from_fn(|j| {
            let removed = [first, second].map(|normal| normal[j].powi(2) / dot(&normal, &normal));
            (1.0 - removed[0] - removed[1]).sqrt()
        });

        let standardize = |p: &[Var]| Vec::from_iter((0..6).map(|j| (p[j] - x[j]) / sigmas[j]));
        let loss = |p: &[Var]| {
            let z = standardize(p);
            Var::dot(&z, &z) / 2.0 + 3.0 * Var::dot(&z, &first) - 2.0 * Var::dot(&z, &second)
        };
        let by_values = |p: &[f64]| loss(&Vec::from_iter(p.iter().map(Var::from))).value();
        for objective in [constrained(autodiff(loss)), constrained(by_values)] {
            let problem = objective
                .subject_to(autodiff(|p| Var::dot(&standardize(p), &first)), 0.0..=0.0)
                .subject_to(autodiff(|p| Var::dot(&standardize(p), &second)), ..=0.0);
            let errors = covariance(problem, x).unwrap().standard_errors();
            assert_near(&Vec::from_iter((0..6).map(|j| errors[j] / sigmas[j])), &expected, 1e-3);
        }
    }
}
