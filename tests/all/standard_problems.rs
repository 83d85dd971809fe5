//! The 35 problems of Moré, Garbow and Hillstrom (1981).

use crate::problems::mgh::{self, Problem};
use crate::quasi_newton::methods;
use crate::support::affine;
use thalweg::{Error, Optimizer, Rate, Scalar, Solution, minimize};

/// The median over these problems for basin 4.1's L-BFGS-B, as benches/peers measures it.
const BASIN_MEDIAN_EVALUATIONS: u64 = 34;

fn solve<T: Scalar>(
    problem: &Problem,
    distance: f64,
    (scale, offset): (f64, f64),
    optimizer: Optimizer<T>,
) -> Result<Solution<T>, Error> {
    let start: Vec<T> = problem.start.iter().map(|x| T::from_f64(distance * x)).collect();
    minimize(
        affine(
            |x: &[T], gradient: &mut [T]| problem.value_and_gradient(x, gradient),
            scale,
            offset,
        ),
        start,
        optimizer,
    )
}

/// Fails if Levenberg–Marquardt, in `f64`, clearly improves on a point reported as converged.
/// Returns whether the run converged.
#[track_caller]
#[must_use]
fn verify_success<T: Scalar>(
    problem: &Problem,
    outcome: Result<Solution<T>, Error>,
    margin: f64,
) -> bool {
    let Some(solution) = outcome.ok().filter(Solution::converged) else { return false };
    let x: Vec<f64> = solution.x.iter().map(|x| x.as_f64()).collect();
    let (value, open) = (problem.value(&x), |sign: f64| vec![sign * f64::INFINITY; x.len()]);
    let polished = problem.polish(&x, &open(-1.0), &open(1.0));
    let sound =
        problem.is_known_minimum(value) || value - polished <= margin * (value + margin * margin);
    assert!(sound, "{}: {value:e} falls to {polished:e}", problem.name);
    true
}

#[test]
fn every_standard_start_reaches_a_known_minimum() {
    for method in methods::<f64>() {
        for transform in [(1.0, 0.0), (1e12, 0.0), (1e-12, 0.0), (1.0, 1e12)] {
            for problem in mgh::all() {
                let solution = solve(&problem, 1.0, transform, method.clone()).unwrap();
                assert!(
                    solution.converged() && problem.is_known_minimum(problem.value(&solution.x)),
                    "{}",
                    problem.name
                );
            }
        }
    }
}

#[test]
fn values_alone_reach_a_known_minimum() {
    for problem in mgh::all() {
        let solution =
            minimize(|x: &[f64]| problem.value(x), &problem.start, Optimizer::auto()).unwrap();
        assert!(
            solution.converged() && problem.is_known_minimum(solution.value),
            "{}",
            problem.name
        );
    }
}

#[test]
fn accuracy_does_not_come_from_waste() {
    for method in methods::<f64>() {
        let mut evaluations: Vec<u64> = mgh::all()
            .iter()
            .map(|problem| solve(problem, 1.0, (1.0, 0.0), method.clone()).unwrap().evaluations)
            .collect();
        evaluations.sort();
        assert!(2 * evaluations[17] <= 3 * BASIN_MEDIAN_EVALUATIONS, "{evaluations:?}");
    }
}

#[test]
fn most_runs_converge_and_none_falsely_from_far_away_or_in_f32() {
    let mut far_success_count = 0;
    let mut f32_success_count = 0;
    for problem in mgh::all() {
        for method in methods::<f64>() {
            for distance in [10.0, 100.0] {
                let outcome = solve(&problem, distance, (1.0, 0.0), method.clone());
                far_success_count += u32::from(verify_success(&problem, outcome, 1e-4));
            }
        }
        for method in methods::<f32>() {
            let outcome = solve(&problem, 1.0, (1.0, 0.0), method);
            f32_success_count += u32::from(verify_success(&problem, outcome, 1e-2));
        }
    }
    assert!(far_success_count >= 126, "{far_success_count} of 140 runs converged");
    assert!(f32_success_count >= 63, "{f32_success_count} of 70 runs converged");
}

/// In `f32`, the curvature along these valleys is lost in that of their walls.
#[test]
fn a_level_valley_is_not_taken_for_a_minimum() {
    for (name, min_success_count) in [("meyer", 5), ("osborne_1", 15)] {
        let problem = &mgh::all().into_iter().find(|problem| problem.name == name).unwrap();
        let wide = |sign: f32| vec![sign * 1e6; problem.start.len()];
        let mut success_count = 0;
        let mut run = |distance: f64, method: Optimizer<f32>| {
            let outcome = solve(problem, distance, (1.0, 0.0), method);
            success_count += u32::from(verify_success(problem, outcome, 2e-2));
        };
        for distance in [2.0, 3.0, 5.0, 10.0, 20.0] {
            for method in methods::<f32>() {
                run(distance, method.clone().bounds(wide(-1.0), wide(1.0)));
                run(distance, method);
            }
        }
        run(0.5, Optimizer::nesterov(0.9, Rate::auto()).max_evaluations(30_000));
        assert!(success_count >= min_success_count, "{name}: {success_count} of 21 runs converged");
    }
}

#[test]
fn bounded_variants_reach_a_constrained_minimum() {
    for problem in mgh::all() {
        // The box holds the start, and cuts every other variable off halfway to the free minimum.
        let free = solve(&problem, 1.0, (1.0, 0.0), Optimizer::<f64>::auto()).unwrap().x;
        let mut upper: Vec<f64> = free
            .iter()
            .zip(&problem.start)
            .map(|(a, b)| 1.0 + 3.0 * a.abs().max(b.abs()))
            .collect();
        let mut lower: Vec<f64> = upper.iter().map(|bound| -bound).collect();
        for i in (0..free.len()).step_by(2) {
            let side = if free[i] > problem.start[i] { &mut upper } else { &mut lower };
            side[i] = free[i].midpoint(problem.start[i]);
        }
        for method in methods() {
            let solution = solve(&problem, 1.0, (1.0, 0.0), method.bounds(&lower, &upper))
                .expect(problem.name);
            let polished = problem.polish(&solution.x, &lower, &upper);
            // One of this problem's published minima is a saddle, which L-BFGS need not leave.
            let is_least = solution.value <= polished * (1.0 + 1e-6) + 1e-14
                || problem.name == "biggs_exp6" && problem.is_known_minimum(solution.value);
            assert!(solution.converged() && is_least, "{}", problem.name);
        }
    }
}
