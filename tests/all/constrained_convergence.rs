//! The convergence test under constraints, on problems with known solutions.

use thalweg::{Error, ErrorKind, Optimizer, Solution, Stop, autodiff, constrained, minimize};

#[track_caller]
fn assert_minimum(result: Result<Solution, Error>, expected: f64) {
    let solution = result.unwrap();
    assert!(solution.converged(), "{solution}");
    assert!((solution.value - expected).abs() <= 1e-6 * expected.abs(), "{solution}");
}

fn sum_squares(x: &[f64]) -> f64 {
    x.iter().map(|x| x * x).sum()
}

#[test]
fn minimize_leaves_a_corner_where_the_gradient_vanishes() {
    let mut problem = constrained(autodiff(|x| -x[0] * x[1] * x[2]))
        .subject_to(autodiff(|x| x[0] + x[1] + x[2]), ..=3.0);
    for j in 0..3 {
        problem = problem.subject_to(autodiff(move |x| x[j]), 0.0..);
    }
    assert_minimum(minimize(problem, [0.0; 3], Optimizer::auto()), -1.0);
}

#[test]
fn minimize_solves_a_quadratic_programme_in_any_units() {
    for units in [[1.0; 3], [1e6, 10.0, 1e6], [1e-3, 1e6, 1.0]] {
        let objective = autodiff(move |x| {
            let terms = x.iter().zip(units).zip([-3.0, -2.0, 2.0]);
            terms.map(|((&x, unit), centre)| (x / unit - centre).powi(2)).sum()
        });
        let create_row =
            |row: [f64; 3]| autodiff(move |x| (0..3).map(|j| x[j] * (row[j] / units[j])).sum());
        let problem = constrained(objective)
            .subject_to(create_row([-3.0, 1.0, 1.0]), ..=-1.0)
            .subject_to(create_row([-2.0, 2.0, -1.0]), 3.0..=3.0);
        // Both are active, so the minimum is rᵀ(AAᵀ)⁻¹r for r = (10, −3) and AAᵀ = [[11, 7], [7, 9]].
        assert_minimum(minimize(problem, [0.0; 3], Optimizer::auto()), 1419.0 / 50.0);
    }
}

#[test]
fn wrong_gradient_names_the_constraint_and_the_entry() {
    let wrong_row = |x: &[f64], gradient: &mut [f64]| {
        gradient.copy_from_slice(&[1.0, -1.0]);
        2.0 * x[0] - x[1]
    };
    let problem = constrained(autodiff(|x| (x[0] + 1.0).powi(2) + (x[1] + 1.0).powi(2)))
        .subject_to(sum_squares, ..=100.0)
        .subject_to(wrong_row, ..=-2.0);
    let error = minimize(problem, [0.0; 2], Optimizer::auto()).unwrap_err();
    assert!(matches!(error.kind(), ErrorKind::WrongGradient { entry: 0, .. }), "{error}");
    assert!(error.to_string().contains("constraint 1"), "{error}");
}

#[test]
fn minimize_leaves_a_saddle_or_maximum_of_the_violation() {
    let hyperbola = constrained(sum_squares).subject_to(|x: &[f64]| x[0] * x[1], 4.0..=4.0);
    assert_minimum(minimize(hyperbola, [0.0; 2], Optimizer::auto()), 8.0);
    let circle =
        constrained(|x: &[f64]| x[0] * x[0] + 2.0 * x[1] * x[1]).subject_to(sum_squares, 1.0..=1.0);
    assert_minimum(minimize(circle, [0.0; 2], Optimizer::auto()), 1.0);
}

#[test]
fn minimize_solves_an_entropy_that_is_not_finite_on_its_bounds() {
    let entropy = |p: &[f64]| (0..4).map(|i| p[i] * (4.0 * i as f64 + p[i].ln())).sum::<f64>();
    let problem = constrained(entropy).subject_to(|p: &[f64]| p.iter().sum::<f64>(), 1.0..=1.0);
    let partition_sum: f64 = (0..4).map(|i| (-4.0 * f64::from(i)).exp()).sum();
    let optimizer = Optimizer::auto().bounds([0.0; 4], [1.0; 4]);
    assert_minimum(minimize(problem, [0.25; 4], optimizer), -partition_sum.ln());
}

#[test]
fn minimize_reaches_a_limit_far_from_the_start() {
    let problem = constrained(autodiff(|x| x[0] * x[0] + x[1] * x[1]))
        .subject_to(autodiff(|x| x[0] + x[1]), 1e11..);
    assert_minimum(minimize(problem, [0.0; 2], Optimizer::auto()), 5e21);
}

#[test]
fn minimize_does_not_converge_at_an_inflection_on_the_constraint() {
    let problem = constrained(autodiff(|x| x[0].powi(3) + x[0].powi(4) + x[1]))
        .subject_to(autodiff(|x| x[1]), 1.0..);
    assert_minimum(minimize(problem, [0.0, 1.0], Optimizer::auto()), 1.0 - 27.0 / 256.0);
}

#[test]
fn tolerance_bounds_the_gradient_of_the_lagrangian_and_the_violation() {
    let problem = constrained(autodiff(|x| x[0] + 2.0 * x[1])).subject_to(sum_squares, ..=5.0);
    let solution = minimize(problem, [1.0, 0.0], Optimizer::auto().tolerance(1e-3)).unwrap();
    assert_eq!(solution.stop, Stop::Tolerance);
    let multiplier = solution.constraints.unwrap().multipliers[0];
    for (derivative, x) in [1.0, 2.0].iter().zip(&solution.x) {
        assert!((derivative - multiplier * 2.0 * x).abs() <= 1e-3);
    }
    assert!((sum_squares(&solution.x) - 5.0).abs() <= 1e-3);
}
