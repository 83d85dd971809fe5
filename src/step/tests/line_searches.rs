//! The Wolfe search, backtracking and the projected path.

use crate::base::Random;
use crate::base::prelude::*;
use crate::evaluator::Point;
use crate::linalg::reference::{add_scaled, assert_close};
use crate::problem::Region;
use crate::step::{
    BacktrackOutcome, Decision, LineSearch, SUFFICIENT_DECREASE, TrialVerdict, backtrack,
    differentiate_path, project_direction, project_onto_faces,
};

struct SearchResult {
    decision: Decision,
    step_length: f64,
    trial_count: usize,
}

/// `phi` returns the value and the derivative at a step length.
fn run_search(
    phi: impl Fn(f64) -> (f64, f64),
    first_step_length: f64,
    noise_level: f64,
    breakpoint: f64,
) -> SearchResult {
    let (initial_value, initial_derivative) = phi(0.0);
    let mut search =
        LineSearch::new(first_step_length, initial_derivative, noise_level, breakpoint);
    for trial_count in 1..200 {
        let (value, derivative) = phi(search.step_length);
        let decision = search.add_trial(value - initial_value, derivative, None);
        if decision != Decision::Retry {
            return SearchResult { decision, step_length: search.step_length, trial_count };
        }
    }
    panic!("the line search did not terminate");
}

fn run_exact_search(phi: impl Fn(f64) -> (f64, f64), first_step_length: f64) -> SearchResult {
    run_search(phi, first_step_length, 0.0, f64::INFINITY)
}

#[test]
fn wolfe_search_meets_strong_wolfe_conditions() {
    let functions: [fn(f64) -> (f64, f64); 3] = [
        |a| (-a / (a * a + 2.0), (a * a - 2.0) / (a * a + 2.0).powi(2)),
        |a| (a.exp() - 3.0 * a, a.exp() - 3.0),
        // NaN above 1.
        |a| (-(1.0 - a).ln() - 5.0 * a, 1.0 / (1.0 - a) - 5.0),
    ];
    let mut random = Random::new(1, 0);
    for (index, phi) in functions.into_iter().enumerate() {
        for _ in 0..100 {
            let first_step_length = Float::powf(10.0, 12.0 * random.unit() - 6.0);
            let result = run_exact_search(phi, first_step_length);
            let case = format!("function {index}, first step {first_step_length}");
            assert_eq!(result.decision, Decision::Accept, "{case}");
            let (initial_value, initial_derivative) = phi(0.0);
            let (value, derivative) = phi(result.step_length);
            assert!(
                value <= initial_value + 1e-4 * result.step_length * initial_derivative,
                "{case}"
            );
            assert!(derivative.abs() <= 0.9 * initial_derivative.abs(), "{case}");
        }
    }
}

/// φ′(0) is −5e-7, so the steps that meet the curvature condition span less than the minimum width of a bracket.
#[test]
fn wolfe_search_accepts_end_of_minimal_bracket_when_curvature_condition_is_too_strict() {
    let phi = |step_length: f64| {
        let a = step_length + 0.004;
        (a.powi(5) - 2.0 * a.powi(4), a.powi(3) * (5.0 * a - 8.0))
    };
    for first_step_length in [1e-3, 0.04, 0.1, 10.0, 1e3] {
        let result = run_exact_search(phi, first_step_length);
        assert_eq!(result.decision, Decision::Accept);
        assert_close(&[result.step_length], &[1.596], 1e-6);
    }
}

#[test]
fn wolfe_search_finds_minimum_of_cubic_in_one_interpolation() {
    let result = run_exact_search(|a| (a.powi(3) - 3.0 * a, 3.0 * a * a - 3.0), 4.0);
    assert_eq!((result.decision, result.trial_count), (Decision::Accept, 2));
    assert_close(&[result.step_length], &[1.0], 1e-14);
}

#[test]
fn wolfe_search_uses_derivatives_when_values_are_within_noise() {
    let phi = |a: f64| (1.0, 1e-20 * (a - 2.0));
    let result = run_search(phi, 10.0, 1e-16, f64::INFINITY);
    assert_eq!(result.decision, Decision::Accept);
    assert_close(&[result.step_length], &[2.0], 1e-14);
}

#[test]
fn wolfe_search_accepts_minimum_at_breakpoint() {
    let phi = |a: f64| if a <= 0.3 { (-a, -1.0) } else { (1e3 * (a - 0.3) - 0.3, 1e3) };
    let result = run_search(phi, 1.0, 0.0, 0.3);
    assert_eq!((result.decision, result.step_length), (Decision::Accept, 0.3));
}

#[test]
fn wolfe_search_reports_unbounded_function_and_wrong_derivative() {
    assert_eq!(run_exact_search(|a| (-a.exp(), -a.exp()), 1.0).decision, Decision::Unbounded);
    assert_eq!(run_exact_search(|a| (a, -1.0), 1.0).decision, Decision::Fail);
}

/// Backtracks from 1 on `phi`, which has φ(0) = 0 and φ′(0) = −1. Returns the outcome and the step lengths tried.
fn run_backtracking(
    phi: impl Fn(f64) -> f64,
    min_step_length: f64,
) -> (BacktrackOutcome, Vec<f64>) {
    let mut step_lengths = Vec::new();
    let outcome = backtrack::<()>(&mut 1.0, min_step_length, |step_length| {
        step_lengths.push(step_length);
        let value_change = phi(step_length);
        Ok(match value_change <= -SUFFICIENT_DECREASE * step_length {
            true => TrialVerdict::Accept,
            false => TrialVerdict::Reject { value_change, predicted_reduction: step_length },
        })
    });
    (outcome.unwrap(), step_lengths)
}

#[test]
fn backtrack_reaches_minimum_of_parabola_within_safeguards() {
    for expected in [&[1.0, 0.3][..], &[1.0, 0.1, 0.01, 0.002]] {
        let minimizer = expected[expected.len() - 1];
        let (outcome, step_lengths) = run_backtracking(|a| a * a / (2.0 * minimizer) - a, 0.0);
        assert_eq!(outcome, BacktrackOutcome::Accepted);
        assert_close(&step_lengths, expected, 1e-15);
    }
}

#[test]
fn backtrack_stops_at_min_step_length_when_values_are_nan() {
    let (outcome, step_lengths) = run_backtracking(|_| f64::NAN, 0.005);
    assert_eq!(outcome, BacktrackOutcome::TooShort);
    assert_close(&step_lengths, &[1.0, 0.1, 0.01], 1e-15);
}

#[test]
fn backtrack_keeps_step_length_after_error() {
    let mut step_length = 1.0;
    let try_step = |length: f64| {
        if length > 0.3 { Ok(TrialVerdict::RetryAt(length / 2.0)) } else { Err("budget") }
    };
    assert_eq!(backtrack(&mut step_length, 0.0, try_step), Err("budget"));
    assert_eq!(step_length, 0.25);
    assert_eq!(
        backtrack::<()>(&mut step_length, 0.0, |_| Ok(TrialVerdict::Abort)),
        Ok(BacktrackOutcome::Aborted)
    );
}

#[test]
fn projected_path_stops_at_bounds_and_at_kink_of_l1() {
    // Variable 0 is at an active bound, 1 reaches zero at step 0.5, 2 reaches its bound at step 0.75, and 3 is free.
    let region = Region {
        lower: vec![0.0, -9.0, -9.0, -9.0],
        upper: vec![9.0, 9.0, 1.5, 9.0],
        l1: vec![0.0, 0.5, 0.0, 0.0],
    };
    let start = Point::from_gradient(vec![0.0, 1.0, 0.0, 0.0], vec![1.0, 1.0, -1.0, -2.0]);
    let mut direction = [-1.0, -2.0, 2.0, 1.0];
    let (derivative, breakpoint) = project_direction(&region, &start, &mut direction);
    assert_eq!(direction, [0.0, -2.0, 2.0, 1.0]);
    assert_close(&[derivative, breakpoint], &[-7.0, 0.5], 1e-15);

    let mut x = add_scaled(&start.x, 1.0, &direction);
    project_onto_faces(&region, &start, &mut x);
    assert_eq!(x, [0.0, 0.0, 1.5, 1.0]);
    let trial = Point::from_gradient(x, vec![1.0, 1.0, -1.0, -0.25]);
    assert_eq!(differentiate_path(&region, &start, &direction, &trial), (-0.25, -5.0));
}
