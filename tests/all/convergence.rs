//! The verdict of a run depends on its last point, and not on its start.

use crate::support::{assert_converges, assert_near, noise};
use thalweg::models::{Curve, Network};
use thalweg::{Optimizer, Solution, Var, autodiff, autodiff_residuals, covariance, minimize};

#[track_caller]
fn assert_minimum_is(solution: &Solution, expected_value: f64, relative_tolerance: f64) {
    let relative_error = (solution.value / expected_value - 1.0).abs();
    assert!(solution.converged() && relative_error < relative_tolerance, "{solution}");
}

#[test]
fn exponential_over_calendar_years_reaches_its_minimum() {
    let years = Vec::from_iter((2000..=2005).map(f64::from));
    let counts = [100.0, 110.0, 121.0, 133.0, 146.0, 161.0];
    let curve = Curve::new(|p, x: f64| p[0] * (p[1] * x).exp(), &years, &counts).unwrap();
    let fit = curve.fit([1.0, 0.02], Optimizer::auto()).unwrap();
    assert_minimum_is(&fit.solution, 0.0963, 1e-3);
    assert_near(&fit.parameters[1..], &[0.0950478], 1e-6);
}

#[test]
fn curve_from_a_huge_start_value_reaches_its_minimum() {
    let ys = [1.0, 2.0, 5.0];
    let curve = Curve::new(|p, x: f64| p[0] * (p[1] * x).exp(), &[0.0, 10.0, 20.0], &ys).unwrap();
    assert_minimum_is(&curve.fit([1.0, 3.0], Optimizer::auto()).unwrap().solution, 0.023493, 1e-4);
}

#[test]
fn scalar_objective_from_a_huge_start_value_reaches_its_minimum() {
    let points = [(10.0, 1.0), (20.0, 2.0), (30.0, 5.0)];
    let objective =
        autodiff(|p| points.iter().map(|&(x, y)| (p[0] * (p[1] * x).exp() - y).powi(2)).sum());
    assert_minimum_is(&minimize(objective, [1.0, 3.0], Optimizer::auto()).unwrap(), 0.023493, 1e-4);
}

/// The cost of three `controls` of a double integrator that starts at rest at `position`.
fn compute_control_cost(position: f64, controls: &[Var]) -> Var {
    let mut position = controls[0] * 0.0 + position;
    let mut velocity = controls[0] * 0.0;
    let mut cost = velocity;
    for &control in controls {
        position += 0.1 * velocity + 0.005 * control;
        velocity += 0.1 * control;
        cost += (position - 2.0).powi(2) + 0.1 * velocity.powi(2) + 0.01 * control.powi(2);
    }
    cost
}

#[test]
fn control_problem_converges_from_a_warm_start() {
    let cost = autodiff(|controls| compute_control_cost(1.9991, controls));
    let optimizer = Optimizer::auto().bounds([-1.0; 3], [1.0; 3]);
    let cold = minimize(cost, [0.0; 3], optimizer.clone()).unwrap();
    let warm = minimize(cost, [4e-4, -7e-3, 5e-8], optimizer).unwrap();
    assert_near(&warm.x, &[2.75424e-3, 9.15215e-4, 3.788e-5], 1e-8);
    assert!(warm.evaluations <= 3 * cold.evaluations, "{warm}\n{cold}");
}

#[test]
fn control_problem_converges_when_restarted_from_its_answer() {
    let cost = autodiff(|controls| compute_control_cost(2.00001, controls));
    let first = minimize(cost, [0.0; 3], Optimizer::auto()).unwrap();
    assert_converges(minimize(cost, &first.x, Optimizer::auto()), &first.x, 1e-10);
}

#[test]
fn start_entry_near_zero_costs_about_as_much_as_zero() {
    let rows = [([0.0, -3.0], 2.0), ([-2.0, 0.0], 0.0), ([3.0, -1.0], 5.0)];
    let objective =
        autodiff(|x| rows.iter().map(|&(a, y)| (2.0 + Var::dot(x, &a) - y).powi(2)).sum());
    let cold = minimize(objective, [0.0, 0.0], Optimizer::auto()).unwrap();
    let warm = minimize(objective, [1.0, 1e-8], Optimizer::auto()).unwrap();
    assert_near(&warm.x, &[1.0, 0.0], 1e-9);
    assert!(warm.evaluations <= 3 * cold.evaluations, "{warm}\n{cold}");
}

#[test]
fn covariance_is_finite_when_an_estimate_is_nearly_zero() {
    let points = [(-2.0, 2.0), (-1.0, 1.0), (0.0, 3.0), (1.0, 1.0), (2.0, 2.0)];
    let objective =
        autodiff(|p| points.iter().map(|&(x, y)| 0.5 * (p[0] + p[1] * x - y).powi(2)).sum());
    let errors = covariance(objective, [1.8, 1e-13]).unwrap().standard_errors();
    assert_near(&errors, &[0.2_f64.sqrt(), 0.1_f64.sqrt()], 1e-6);
}

#[test]
fn cubic_leaves_a_corner_where_gradient_and_hessian_vanish() {
    let volume = autodiff(|x| -x[0] * x[1] * x[2]);
    let optimizer = Optimizer::auto().bounds([0.0; 3], [1.0; 3]);
    assert_converges(minimize(volume, [0.0; 3], optimizer), &[1.0; 3], 1e-12);
}

#[test]
fn network_fits_exclusive_or() {
    let points = [0.0, 0.0, 0.0, 1.0, 1.0, 0.0, 1.0, 1.0];
    let network = Network::classifier(&points, 2, &[0, 1, 1, 0]).unwrap().hidden([8]);
    let fit = network.fit(Optimizer::auto()).unwrap();
    let probabilities = fit.predict(&points).unwrap();
    assert_near(&probabilities, &[1.0, 0.0, 0.0, 1.0, 0.0, 1.0, 1.0, 0.0], 1e-6);
}

/// The times and noisy observations of an exponential decay with an offset, and its generating parameters.
fn generate_decay(seed: u32) -> (Vec<f64>, Vec<f64>, [f64; 3]) {
    let sample = |k: u32| noise(f64::from(100 * seed + k));
    let parameters = [3.0 + sample(50), -1.0 + sample(51) / 2.0, sample(52)];
    let times = Vec::from_iter((0..20).map(|i| f64::from(i) / 4.0));
    let observe = |(time, k): (&f64, u32)| {
        parameters[0] * (parameters[1] * time).exp() + parameters[2] + 0.02 * sample(k)
    };
    let observations = Vec::from_iter(times.iter().zip(0..).map(observe));
    (times, observations, parameters)
}

/// Fits the decay in each form of objective, with its variables in these `units`. Returns each solution.
fn fit_in_every_form(
    times: &[f64],
    observations: &[f64],
    units: [f64; 3],
    start: &[f64],
) -> [Solution; 4] {
    let predict = move |p: &[Var], time: f64| {
        p[0] / units[0] * (p[1] / units[1] * time).exp() + p[2] / units[2]
    };
    let compute_residual = |p: &[Var], i: usize| predict(p, times[i]) - observations[i];
    let residuals = autodiff_residuals(times.len(), |p, i| [compute_residual(p, i)]);
    let scalar = autodiff(|p| (0..times.len()).map(|i| compute_residual(p, i).powi(2)).sum());
    let values_only = |p: &[f64]| {
        let predict =
            |time: f64| p[0] / units[0] * (p[1] / units[1] * time).exp() + p[2] / units[2];
        times.iter().zip(observations).map(|(&time, y)| (predict(time) - y).powi(2)).sum::<f64>()
    };
    let curve = Curve::new(predict, times, observations).unwrap();
    [
        curve.fit(start, Optimizer::auto()).unwrap().solution,
        minimize(residuals, start, Optimizer::auto()).unwrap(),
        minimize(scalar, start, Optimizer::auto()).unwrap(),
        minimize(values_only, start, Optimizer::auto()).unwrap(),
    ]
}

#[test]
fn minimum_is_independent_of_form_units_and_nearby_starts() {
    for seed in 0..20 {
        let (times, observations, parameters) = generate_decay(seed);
        let [reference, ..] = fit_in_every_form(&times, &observations, [1.0; 3], &parameters);
        let unit = |k: u32| 10.0_f64.powf(6.0 * noise(f64::from(100 * seed + k)));
        for units in [[1.0; 3], [unit(60), unit(61), unit(62)]] {
            for relative_offset in [0.0, 1e-9, 1e-4, 0.3] {
                let start = Vec::from_iter(
                    reference
                        .x
                        .iter()
                        .zip(units)
                        .map(|(x, unit)| x * unit * (1.0 + relative_offset)),
                );
                for solution in fit_in_every_form(&times, &observations, units, &start) {
                    assert_minimum_is(&solution, reference.value, 1e-9);
                }
            }
        }
    }
}

#[test]
fn tiny_minimiser_is_found_to_its_own_digits_from_a_start_of_one() {
    for exponent in [-13, -20, -40, -100] {
        let centre = 10.0_f64.powi(exponent);
        let objective = autodiff(move |x| (x[0] / centre - 1.0).powi(2) + 1.0);
        let solution = minimize(objective, [1.0], Optimizer::auto()).unwrap();
        assert!((solution.x[0] / centre - 1.0).abs() < 1e-7, "{solution}");
    }
}

#[test]
fn update_rules_stop_soon_at_a_zero_minimum_of_many_variables() {
    let variable_count = 20_000;
    let quadratic = |x: &[f64], gradient: &mut [f64]| {
        let mut value = 0.0;
        for (i, (x, entry)) in x.iter().zip(gradient).enumerate() {
            *entry = 0.25_f64.powf(i as f64 / variable_count as f64) * x;
            value += *entry * x / 2.0;
        }
        value
    };
    // Each contracts the error by at least 0.87 a step, so 215 steps reach 1e-13.
    for optimizer in [Optimizer::vanilla(1.0), Optimizer::momentum(0.2, 0.5)] {
        let solution = minimize(quadratic, vec![1.0; variable_count], optimizer).unwrap();
        assert!(solution.converged() && solution.evaluations < 400, "{solution}");
    }
}
