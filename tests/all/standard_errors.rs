//! Curves, covariances, and the functions that likelihoods need.

use crate::support::{assert_fails, assert_near};
use approx::assert_relative_eq;
use thalweg::models::{Curve, CurveFit};
use thalweg::{
    Objective, Optimizer, Robust, Var, autodiff, autodiff_rows, check_gradient, covariance,
    covariance_within, minimize, residuals,
};

const XS: [f64; 4] = [0.0, 1.0, 2.0, 3.0];
const YS: [f64; 4] = [1.0, 3.0, 4.0, 8.0];
/// The line's errors, from the closed form.
const ERRORS: [f64; 2] = [0.793725, 0.424264];

fn line(p: &[Var], x: f64) -> Var {
    p[0] + p[1] * x
}

fn fitted(xs: &[f64], ys: &[f64]) -> CurveFit {
    Curve::new(line, xs, ys).unwrap().fit([1.0; 2], Optimizer::auto()).unwrap()
}

fn errors(fit: &CurveFit) -> Vec<f64> {
    fit.covariance().unwrap().standard_errors()
}

#[test]
fn a_line_has_the_textbook_errors_in_any_units() {
    for unit in [1.0, 1e-9, 1e9] {
        let fit = fitted(&XS.map(|x| x * unit), &YS);
        assert_near(&[fit.parameters[0], fit.parameters[1] * unit], &[0.7, 2.2], 1e-7);
        assert_near(&[errors(&fit)[0], errors(&fit)[1] * unit], &ERRORS, 1e-6);
    }
    let level = fitted(&[-2.0, -1.0, 0.0, 1.0, 2.0], &[2.0, 1.0, 3.0, 1.0, 2.0]);
    assert_near(&errors(&level), &[0.432049, 0.305505], 1e-6);

    let (curve, fit) = (Curve::new(line, &XS, &YS).unwrap(), fitted(&XS, &YS));
    let covariance = fit.covariance().unwrap();
    assert_near(&[covariance.entry(0, 1), covariance.correlation(1, 0)], &[-0.27, -0.801784], 1e-6);
    let (value, error) = curve.predict(&fit, 1.5).unwrap();
    assert_near(&[value, error], &[4.0, 0.225_f64.sqrt()], 1e-9);
    let table = fit.to_string();
    assert!(table.contains("2.2 ± 0.4243") && table.contains("1.8 with 2 degrees"), "{table}");
}

#[test]
fn a_given_sigma_is_absolute() {
    let curve = Curve::new(line, &XS, &YS).unwrap().sigma(&[0.1, 0.1, 0.2, 0.2]).unwrap();
    let fit = curve.fit([0.0; 2], Optimizer::auto()).unwrap();
    assert_near(&fit.parameters, &[0.898876, 2.112360], 1e-6);
    assert_near(&errors(&fit), &[0.087410, 0.067040], 1e-6);
}

#[test]
fn undetermined_parameters_have_infinite_errors_and_leave_the_rest() {
    let curve = Curve::new(|p, x: f64| p[0] + (p[1] + p[2]) * x, &XS, &YS).unwrap();
    let fit = curve.fit([1.0; 4], Optimizer::auto()).unwrap();
    assert_near(&errors(&fit)[..1], &ERRORS[..1], 1e-6);
    assert_eq!(errors(&fit)[1..], [f64::INFINITY; 3]);
    assert_near(&[curve.predict(&fit, 1.5).unwrap().1], &[0.225_f64.sqrt()], 1e-9);
    assert_eq!(errors(&fitted(&[2.0], &[5.0])), [f64::INFINITY; 2]);

    let cost = |p: &[f64]| {
        XS.iter().zip(YS).map(|(x, y)| (p[0] + p[1] * p[2] * x - y).powi(2) / 1.8).sum::<f64>()
    };
    let exact = autodiff(|p| {
        XS.iter().zip(YS).map(|(x, y)| (p[0] + p[1] * p[2] * x - y).powi(2) / 1.8).sum()
    });
    let x = minimize(cost, [1.0, 1.0, 3.0], Optimizer::auto()).unwrap().x;
    for covariance in [covariance(cost, &x), covariance(exact, &x)] {
        let errors = covariance.unwrap().standard_errors();
        assert_near(&errors[..1], &ERRORS[..1], 1e-4);
        assert_eq!(errors[1..], [f64::INFINITY; 2]);
    }
}

#[test]
fn fixed_parameters_have_no_error_and_bounded_ones_keep_theirs() {
    let curve = Curve::new(line, &XS, &YS).unwrap().sigma(&[1.0; 4]).unwrap();
    let fixed = curve.fit([0.0; 2], Optimizer::auto().fix(0, 1.0)).unwrap();
    assert_near(&errors(&fixed), &[0.0, 14_f64.sqrt().recip()], 1e-9);
    assert_eq!(fixed.degrees_of_freedom(), 3);
    let bounded = curve.fit([0.0; 2], Optimizer::auto().bound(0, 1.0..)).unwrap();
    let unbounded = [0.7_f64.sqrt(), 0.2_f64.sqrt()];
    assert_near(&errors(&bounded), &unbounded, 1e-9);
    assert!(bounded.to_string().contains("on its bound"));

    let cost = |p: &[f64]| {
        XS.iter().zip(YS).map(|(x, y)| (p[0] + p[1] * x - y).powi(2) / 2.0).sum::<f64>()
    };
    for (upper, expected) in [(1.0, errors(&fixed)), (9.0, unbounded.to_vec())] {
        let covariance =
            covariance_within(cost, &fixed.parameters, [1.0, 0.0], [upper, 9.0]).unwrap();
        assert_near(&covariance.standard_errors(), &expected, 1e-5);
    }
}

#[test]
fn residuals_by_differences_have_the_same_errors_in_small_units() {
    let decay = |p: &[Var], x: f64| p[0] * (-x / p[1]).exp();
    let (xs, ys) = (XS.map(|x| x * 1e-9), [8.0, 4.1, 1.9, 1.1]);
    let fit = Curve::new(decay, &xs, &ys).unwrap().fit([1.0, 1e-9], Optimizer::auto()).unwrap();
    let by_values = residuals(4, |p: &[f64], r: &mut [f64]| {
        (0..4).for_each(|i| r[i] = p[0] * (-xs[i] / p[1]).exp() - ys[i]);
    });
    let differenced = covariance(by_values, &fit.parameters).unwrap().standard_errors();
    assert_relative_eq!(differenced[..], errors(&fit)[..], max_relative = 1e-4, epsilon = 0.0);
}

#[test]
fn a_robust_location_has_hubers_error() {
    let curve = Curve::new(|p, (): ()| p[0], &[(); 5], &[0.1, 1.0, 2.0, 3.0, 50.0]).unwrap();
    let fit = curve.loss(Robust::huber(2.0)).fit([0.0], Optimizer::auto()).unwrap();
    // Four points are within the width of 2.025, and the fifth pulls with that width.
    let squares = [1.925_f64, 1.025, 0.025, 0.975, 2.0].iter().map(|psi| psi * psi).sum::<f64>();
    // ψ′ has a mean of 0.8 and a variance of 0.16.
    let small_sample_factor = 1.0 + 0.16 / 0.64 / 5.0;
    assert_near(
        &[fit.parameters[0], errors(&fit)[0]],
        &[2.025, small_sample_factor * (squares / 4.0 / 0.64 / 5.0).sqrt()],
        1e-6,
    );
}

#[test]
fn a_normal_sample_has_its_fisher_errors() {
    let cost = |p: &[Var], i: usize| p[1].ln() + ((YS[i] - p[0]) / p[1]).powi(2) / 2.0;
    let sigma = 6.5_f64.sqrt();
    let total = autodiff(|p| (0..4).map(|i| cost(p, i)).sum());
    for covariance in
        [covariance(total, [4.0, sigma]), covariance(autodiff_rows(4, cost), [4.0, sigma])]
    {
        assert_near(
            &covariance.unwrap().standard_errors(),
            &[sigma / 2.0, sigma / 8_f64.sqrt()],
            1e-4,
        );
    }
    assert_fails(covariance(|x: &[f64]| x[0].cos(), [0.0]), "curves downwards");
}

#[test]
fn covariance_is_finite_when_an_estimate_is_zero_but_for_rounding() {
    let points = [(-2.0, 2.0), (-1.0, 1.0), (0.0, 3.0), (1.0, 1.0), (2.0, 2.0)];
    let exact = autodiff(|p| points.iter().map(|&(x, y)| (line(p, x) - y).powi(2) / 2.0).sum());
    let by_values =
        |p: &[f64]| points.iter().map(|(x, y)| (p[0] + p[1] * x - y).powi(2) / 2.0).sum::<f64>();
    for x in [[1.8, 0.0], [1.8, 1e-13]] {
        for result in [covariance(exact, x), covariance(by_values, x)] {
            assert_near(
                &result.unwrap().standard_errors(),
                &[0.2_f64.sqrt(), 0.1_f64.sqrt()],
                1e-4,
            );
        }
    }
}

#[test]
fn bad_data_is_named() {
    let curve = Curve::new(line, &XS, &YS).unwrap();
    assert_fails(curve.sigma(&[1.0, 1.0, 0.0, 1.0]), "point 2");
    assert_fails(curve.sigma(&[1.0]), "1 sigmas but 4");
    assert_fails(Curve::new(line, &XS, &[1.0, f64::NAN, 0.0, 0.0]), "point 1");
    assert_fails(Curve::new(line, &XS[1..], &YS), "3 xs but 4 ys");
    let gap = Curve::new(line, &[0.0, 1.0, 2.0, f64::NAN], &YS).unwrap();
    assert_fails(gap.fit([1.0; 2], Optimizer::auto()), "point 3");
    assert_fails(
        curve.fit([0.0; 2], Optimizer::vanilla(0.01).max_iterations(1)).unwrap().covariance(),
        "before it converged",
    );
}

#[test]
fn special_functions_match_tables_and_their_own_slopes() {
    let at = |f: fn(Var) -> Var, x: f64| {
        check_gradient(autodiff(|x| f(x[0])), [x]).unwrap();
        let mut slope = [0.0];
        [autodiff(|x| f(x[0])).value_and_gradient(&[x], &mut slope).unwrap(), slope[0]]
    };
    assert_near(&at(Var::ln_gamma, 1.0), &[0.0, -std::f64::consts::EULER_GAMMA], 1e-14);
    assert_near(
        &at(Var::ln_gamma, -0.5),
        &[1.265_512_123_484_645_4, 0.036_489_973_978_576_5],
        1e-14,
    );
    assert_near(&at(Var::erf, 1.0)[..1], &[0.842_700_792_949_714_9], 1e-15);
    assert_relative_eq!(
        at(Var::erfc, 10.0)[0],
        2.088_487_583_762_545e-45,
        max_relative = 1e-13,
        epsilon = 0.0
    );
    let mixture = |x: Var| Var::log_sum_exp(&[x, 1000.0.into(), f64::NEG_INFINITY.into()]);
    assert_near(&at(mixture, 1000.0), &[1000.0 + 2_f64.ln(), 0.5], 1e-12);
}

#[cfg(feature = "plot")]
#[test]
fn a_curve_is_drawn_over_its_points() {
    let svg = thalweg::plot::fitted_curve(&Curve::new(line, &XS, &YS).unwrap(), &fitted(&XS, &YS))
        .unwrap();
    let document = roxmltree::Document::parse(&svg).unwrap();
    assert!(document.descendants().filter(|node| node.has_tag_name("circle")).count() >= 4);
}
