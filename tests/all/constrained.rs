//! Constraints on functions of the variables.

use crate::problems::hock_schittkowski;
use thalweg::{
    Constrained, Error, ErrorKind, Optimizer, Solution, Var, autodiff, constrained, minimize,
};

fn squares(x: &[f64]) -> f64 {
    x.iter().map(|x| x * x).sum()
}

fn assert_near(found: &[f64], expected: &[f64], tolerance: f64) {
    assert_eq!(found.len(), expected.len());
    let is_near = found.iter().zip(expected).all(|(a, b)| (a - b).abs() <= tolerance);
    assert!(is_near, "{found:?} is not {expected:?}");
}

type Run = (hock_schittkowski::Problem<f64>, Result<Solution, Error>);

/// Runs each problem from a multiple of its start, with `units` for its objective and its constraints.
fn standard_runs(multiple: f64, units: [f64; 2], by_differences: bool) -> Vec<Run> {
    let pairs = hock_schittkowski::all::<Var>().into_iter().zip(hock_schittkowski::all::<f64>());
    let solve =
        |(taped, plain): (hock_schittkowski::Problem<Var>, hock_schittkowski::Problem<f64>)| {
            let [lower, upper] = plain.bounds();
            let value = |i: usize| {
                let (plain, lower, upper) = (&plain, &lower, &upper);
                move |x: &[f64]| {
                    assert!((0..x.len()).all(|j| lower[j] <= x[j] && x[j] <= upper[j]));
                    units[i.min(1)] * (plain.functions)(x)[i]
                }
            };
            let exact = |i: usize| autodiff(move |x| units[i.min(1)] * (taped.functions)(x)[i]);
            let mut problem =
                if by_differences { constrained(value(0)) } else { constrained(exact(0)) };
            for i in 1..(plain.functions)(&plain.start).len() {
                let range = 0.0..=if i <= plain.equalities { 0.0 } else { f64::INFINITY };
                problem = if by_differences {
                    problem.subject_to(value(i), range)
                } else {
                    problem.subject_to(exact(i), range)
                };
            }
            let start = Vec::from_iter(plain.start.iter().map(|x| multiple * x));
            let outcome = minimize(problem, start, Optimizer::auto().bounds(&lower, &upper));
            (plain, outcome)
        };
    pairs.map(solve).collect()
}

#[test]
fn hock_and_schittkowski_s_problems_reach_their_published_minima_in_any_units() {
    for (units, by_differences) in
        [([1.0, 1.0], false), ([1.0, 1.0], true), ([1e8, 1e-8], false), ([1e-8, 1e8], false)]
    {
        let runs = standard_runs(1.0, units, by_differences);
        assert!(runs.len() >= 40);
        for (problem, outcome) in runs {
            let is_right = outcome
                .as_ref()
                .is_ok_and(|end| end.converged() && is_published(&problem, end.value / units[0]));
            assert!(is_right, "problem {} in units {units:?}: {outcome:?}", problem.number);
        }
    }
}

fn is_published(problem: &hock_schittkowski::Problem<f64>, value: f64) -> bool {
    problem.minima.iter().any(|least| (value - least).abs() < 1e-6 * least.abs() + 1e-7)
}

#[test]
fn from_far_starts_a_success_is_a_published_minimum_or_meets_the_kkt_conditions() {
    let runs = standard_runs(10.0, [1.0, 1.0], false);
    let successes = Vec::from_iter(
        runs.iter().filter_map(|(problem, outcome)| Some((problem, outcome.as_ref().ok()?))),
    );
    assert!(successes.len() * 10 >= runs.len() * 9);
    for (problem, end) in
        successes.into_iter().filter(|(problem, end)| !is_published(problem, end.value))
    {
        let multipliers = &end.constraints.as_ref().unwrap().multipliers;
        let values = (problem.functions)(&end.x);
        assert!(values[1..].iter().all(|&c| c > -1e-7), "problem {}", problem.number);
        assert!(
            values[1..=problem.equalities].iter().all(|&c| c < 1e-7),
            "problem {}",
            problem.number
        );
        let lagrangian = |j: usize, step: f64| {
            let mut x = end.x.clone();
            x[j] += step;
            let values = (problem.functions)(&x);
            values[0]
                - values[1..]
                    .iter()
                    .zip(multipliers)
                    .map(|(c, multiplier)| c * multiplier)
                    .sum::<f64>()
        };
        let slopes = Vec::from_iter(
            (0..end.x.len()).map(|j| (lagrangian(j, 1e-6) - lagrangian(j, -1e-6)) / 2e-6),
        );
        assert_near(&slopes, &vec![0.0; slopes.len()], 1e-5);
    }
}

/// The nearest point lowers each entry by one level, as far as zero.
#[test]
fn a_large_projection_onto_the_simplex_matches_its_closed_form() {
    let n = 5000;
    let point = Vec::from_iter((0..n).map(|j| 0.01 * f64::from(j * j).sin()));
    let distance = |x: &[f64], gradient: &mut [f64]| {
        gradient.iter_mut().enumerate().for_each(|(j, slope)| *slope = x[j] - point[j]);
        squares(gradient) / 2.0
    };
    let total = |x: &[f64], gradient: &mut [f64]| {
        gradient.fill(1.0);
        x.iter().sum::<f64>()
    };
    let all = |value: f64| vec![value; point.len()];
    let optimizer = Optimizer::auto().bounds(all(0.0), all(1.0));
    let solution = minimize(
        constrained(distance).subject_to(total, 1.0..=1.0),
        all(1.0 / f64::from(n)),
        optimizer,
    )
    .unwrap();
    let level = -solution.constraints.unwrap().multipliers[0];
    let expected = Vec::from_iter(point.iter().map(|entry| (entry - level).max(0.0)));
    assert_near(&solution.x, &expected, 1e-8);
    assert_near(&[expected.iter().sum()], &[1.0], 1e-6);
}

/// A quadratic whose gradient at `answer` is a known sum of the constraints' gradients. Every third
/// constraint has slack, and every third is on its limit with a multiplier of zero.
#[test]
fn solutions_and_multipliers_are_those_built_into_the_problem() {
    for (seed, n) in (1..=12).map(|seed| (seed, 7 + 2 * seed)).chain([(13, 600)]) {
        let draw = move |i: usize, j: usize| {
            ((seed * 7919 + i * 104_729 + j * j * 31 + i * j) as f64).sin()
        };
        let answer = Vec::from_iter((0..n).map(|j| 2.0 * draw(9, j)));
        let multipliers = [1.5, 0.0, 0.0, 0.25, 0.0, 0.0];
        let slope = |j: usize| (0..6).map(|i| multipliers[i] * draw(i, j)).sum::<f64>();
        let answer = &answer;
        let mut problem = constrained(|x: &[f64], gradient: &mut [f64]| {
            let term = |j: usize| {
                let (offset, curvature) = (x[j] - answer[j], 2.0 + draw(8, j));
                gradient[j] = slope(j) + curvature * offset;
                (slope(j) + curvature * offset / 2.0) * offset
            };
            (0..n).map(term).sum::<f64>()
        });
        for i in 0..6 {
            let row = move |x: &[f64], gradient: &mut [f64]| {
                gradient.iter_mut().enumerate().for_each(|(j, slope)| *slope = draw(i, j));
                (0..n).map(|j| gradient[j] * (x[j] - answer[j])).sum::<f64>()
            };
            problem = problem.subject_to(row, if i % 3 == 1 { -1.0.. } else { 0.0.. });
        }
        let solution = minimize(problem, vec![1.0; n], Optimizer::auto()).unwrap();
        assert!(solution.converged(), "seed {seed}");
        assert_near(&solution.x, answer, 1e-5);
        assert_near(&solution.constraints.unwrap().multipliers, &multipliers, 1e-4);
    }
}

#[test]
fn conflicting_constraints_are_named() {
    let problem = constrained(squares)
        .subject_to(|x: &[f64]| x[0] + x[1], 2.0..=2.0)
        .subject_to(|x: &[f64]| x[0], 3.0..)
        .subject_to(|x: &[f64]| x[0], ..=100.0)
        .subject_to(|x: &[f64]| x[1], 0.0..);
    let error = minimize(problem, [0.0, 0.0], Optimizer::auto()).unwrap_err();
    assert!(matches!(error.kind(), ErrorKind::Infeasible), "{error}");
    assert!(error.to_string().contains("0, 1, 3"), "{error}");
    let report = error.best().unwrap().constraints.clone().unwrap();
    // The three violations sum to at least 1, and the start's largest is 3.
    assert!(!report.is_feasible && (0.33..=1.0).contains(&report.violation), "{report:?}");
}

#[test]
fn a_redundant_constraint_does_no_harm() {
    let sums = |x: &[f64], sums: &mut [f64]| {
        sums.copy_from_slice(&[x[0] + x[1], x[2] + x[3], x[0] + x[2], x[1] + x[3]])
    };
    let totals = [3.0, 7.0, 4.0, 6.0];
    let solution = minimize(
        constrained(squares).subject_to_all(sums, totals, totals),
        [0.0; 4],
        Optimizer::auto(),
    )
    .unwrap();
    assert_near(&solution.x, &[1.0, 2.0, 3.0, 4.0], 1e-6);
}

fn on_a_circle(unit: f64) -> Constrained<'static> {
    constrained(|x: &[f64]| x[0] + 2.0 * x[1])
        .subject_to(move |x: &[f64]| unit * (squares(x) - 5.0), 0.0..=0.0)
}

#[test]
fn a_constraint_s_unit_changes_only_its_multiplier() {
    for unit in [1e-10, 1.0, 1e10] {
        let solution = minimize(on_a_circle(unit), [1.0, 0.0], Optimizer::auto()).unwrap();
        assert_near(&solution.x, &[-1.0, -2.0], 1e-6);
        assert_near(&[unit * solution.constraints.unwrap().multipliers[0]], &[-0.5], 1e-5);
    }
}

#[test]
fn single_precision_reaches_the_same_point() {
    let problem = constrained(|x: &[f32]| x[0] + 2.0 * x[1])
        .subject_to(|x: &[f32]| x[0] * x[0] + x[1] * x[1], ..=5.0);
    let solution = minimize(problem, [1.0_f32, 0.0], Optimizer::auto()).unwrap();
    assert_near(&[solution.x[0].into(), solution.x[1].into()], &[-1.0, -2.0], 1e-2);
}

#[test]
fn a_range_is_closed_and_a_trial_outside_the_domain_is_shortened() {
    let problem =
        constrained(|x: &[f64]| (x[0] + 5.0).powi(2)).subject_to(|x: &[f64]| x[0].ln(), 0.0..3.0);
    assert_near(&minimize(problem, [10.0], Optimizer::auto()).unwrap().x, &[1.0], 1e-7);
}

#[test]
fn what_cannot_be_done_is_refused() {
    let refusal = |outcome: Result<Solution, Error>| outcome.unwrap_err().to_string();
    for (lower, upper) in [(2.0, 1.0), (f64::NAN, 1.0)] {
        let problem = constrained(squares).subject_to(|x: &[f64]| x[0], lower..=upper);
        assert!(refusal(minimize(problem, [1.0], Optimizer::auto())).contains("constraint 0"));
    }
    assert!(
        refusal(minimize(on_a_circle(1.0), [1.0, 0.0], Optimizer::adam(0.1))).contains("auto()")
    );
}

#[test]
fn a_run_that_a_budget_ends_says_that_it_is_not_feasible() {
    let solution =
        minimize(on_a_circle(1.0), [30.0, 40.0], Optimizer::auto().max_evaluations(12)).unwrap();
    let report = solution.constraints.as_ref().unwrap();
    assert!(!solution.converged() && !report.is_feasible);
    assert_near(&[report.violation], &[(squares(&solution.x) - 5.0).abs()], 1e-9);
}

/// The larger size takes the method of multipliers.
#[cfg(feature = "serde")]
#[test]
fn a_run_resumes_from_each_of_its_steps_to_the_same_end() {
    for n in [3, 500] {
        let tilt = |x: &[f64], gradient: &mut [f64]| {
            gradient.iter_mut().enumerate().for_each(|(j, slope)| *slope = 1.0 + (j % 3) as f64);
            x.iter().zip(&*gradient).map(|(x, slope)| x * slope).sum::<f64>()
        };
        let ball = |x: &[f64], gradient: &mut [f64]| {
            gradient.iter_mut().zip(x).for_each(|(slope, x)| *slope = 2.0 * x);
            squares(x)
        };
        let (problem, start) = (|| constrained(tilt).subject_to(ball, ..=5.0), vec![1.0; n]);
        let mut checkpoints = Vec::new();
        let keep = |progress: &thalweg::Progress| checkpoints.push(progress.checkpoint());
        let straight = thalweg::minimize_with(problem(), &start, Optimizer::auto(), keep).unwrap();
        assert!(straight.converged() && checkpoints.len() > 5);
        for checkpoint in checkpoints.into_iter().step_by(1 + n / 100) {
            let resumed = minimize(problem(), &start, Optimizer::auto().resume(checkpoint));
            assert_eq!(resumed.unwrap(), straight);
        }
    }
}

#[test]
fn random_starts_find_the_minimum_on_each_side_of_a_forbidden_gap() {
    let problem = constrained(|x: &[f64]| (x[0] - 0.5).powi(2)).subject_to(squares, 4.0..);
    let survey = thalweg::multi_start(problem, [-5.0], [5.0], 12, Optimizer::auto()).unwrap();
    assert_near(&Vec::from_iter(survey.minima.iter().map(|end| end.x[0])), &[2.0, -2.0], 1e-6);
}

#[test]
fn a_wrong_gradient_of_a_constraint_is_no_success() {
    let circle = |x: &[f64], gradient: &mut [f64]| {
        (gradient[0], gradient[1]) = (2.0 * x[0], 3.0 * x[1]);
        squares(x)
    };
    let problem = constrained(autodiff(|x| x[0] + 2.0 * x[1])).subject_to(circle, 5.0..=5.0);
    let error = minimize(problem, [1.0, 0.0], Optimizer::auto()).unwrap_err();
    assert!(matches!(error.kind(), ErrorKind::WrongGradient { entry: 1, .. }), "{error}");
}
