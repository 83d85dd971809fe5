//! Closures that give only a value.

use crate::support::*;
use thalweg::{Optimizer, Scalar, Var, autodiff, minimize};

/// The slope that the first evaluation finds.
fn slope_at<T: Scalar>(f: impl Fn(T) -> T, x: T) -> f64 {
    let unmoved = Optimizer::vanilla(1.0).max_iterations(0);
    minimize(|x: &[T]| f(x[0]), [x], unmoved).unwrap().gradient_norm.as_f64()
}

#[test]
fn steps_of_rounding_are_not_taken_for_a_level_slope() {
    for start in [0.2 * 1_f64.sin(), 0.1, 0.3, -0.2] {
        let cancelling = |x: &[f32]| x[0].exp() - 1.0 - x[0];
        let found = minimize(cancelling, [start as f32], Optimizer::adam(0.01));
        let x = found.map_or_else(|error| error.best().unwrap().x[0], |found| found.x[0].into());
        assert!(x.abs() < 0.02, "{x} from {start}");
    }
}

#[test]
fn steps_suit_the_type_and_the_variable() {
    let check = |found: f64, exact: f64, max_relative| {
        approx::assert_relative_eq!(found, exact, max_relative = max_relative)
    };
    check(slope_at(|x: f32| (x - 3.0).powi(2), 1.0), 4.0, 1e-4);
    check(slope_at(|x: f64| x * x, 1e9), 2e9, 1e-9);
    check(slope_at(|x: f64| x.ln(), 1e-7), 1e7, 1e-8);
    check(slope_at(|x: f64| (1e7 * x).exp(), 0.0), 1e7, 1e-6);
    check(slope_at(|x: f64| (x - 3.0).powi(2), 1e-30), 6.0, 1e-2);
    check(slope_at(|x: f64| 1e12 + x.exp(), 1.0), 1_f64.exp(), 1e-2);
    check(slope_at(|x: f64| (x - 1e9).tanh(), 1e9 + 0.5), 1.0 - 0.5_f64.tanh().powi(2), 1e-4);
    check(slope_at(|x: f64| (x - 1.0).sqrt(), 1.0 + 1e-6), 500.0, 1e-4);
}

#[test]
fn runs_converge_on_values_alone() {
    assert_converges(
        minimize(|x: &[f32]| (x[0] - 3.0).powi(2), [1.0], Optimizer::vanilla(0.1)),
        &[3.0],
        1e-4,
    );
    assert_converges(
        minimize(|x: &[f64]| x[0] * x[0], [1e9], Optimizer::vanilla(0.1)),
        &[0.0],
        1e-9,
    );
    assert_converges(
        minimize(|x: &[f64]| x[0] * x[0], [8.0], Optimizer::momentum(0.9, 0.01)),
        &[0.0],
        1e-9,
    );
    let tiny = |x: &[f64]| x[0] / 1e-7 - x[0].ln();
    assert_converges(minimize(tiny, [3e-7], Optimizer::vanilla(5e-15)), &[1e-7], 1e-13);
    assert_converges(
        minimize(rosenbrock_value, [-1.2, 1.0], Optimizer::momentum(0.9, 1e-3)),
        &[1.0, 1.0],
        1e-7,
    );
}

#[test]
fn cancellation_and_offsets_cost_only_the_digits_they_must() {
    for optimizer in [
        Optimizer::vanilla(0.1),
        Optimizer::momentum(0.9, 0.05),
        Optimizer::auto(),
        Optimizer::lbfgs(),
    ] {
        let run = |f: fn(f64) -> f64| minimize(|x: &[f64]| f(x[0]), [1.0], optimizer.clone());
        assert_converges(run(|x| x * x - 6.0 * x + 9.0), &[3.0], 1e-6);
        assert_converges(run(|x| x.cosh() - 1.0), &[0.0], 1e-6);
        assert_converges(run(|x| 1e12 + (x - 3.0).powi(2)), &[3.0], 3e-2);
    }
}

#[test]
fn features_far_narrower_than_the_variables() {
    for method in crate::quasi_newton::methods() {
        for centre in [2e3, 1e4] {
            let well = |x: &[f32]| -(-(x[0] - centre).powi(2)).exp();
            assert_converges(
                minimize(well, [centre + 0.7], method.clone()),
                &[centre.into()],
                0.02,
            );
        }
    }
    let misfit = |x: &[f64]| {
        let beacons = [(0.0, 0.0), (10.0, 0.0), (0.0, 10.0)];
        beacons
            .map(|(a, b)| {
                ((x[0] - 5e5 - a).hypot(x[1] - 5e6 - b) - f64::hypot(3.0 - a, 4.0 - b)).powi(2)
            })
            .iter()
            .sum::<f64>()
    };
    for method in crate::quasi_newton::methods() {
        let solution = assert_converges(
            minimize(misfit, [5e5 + 5.0, 5e6 + 5.0], method),
            &[5e5 + 3.0, 5e6 + 4.0],
            1e-4,
        );
        assert!(solution.evaluations < 20_000, "{solution}");
    }
}

/// Adding one vector to every class's weights changes nothing, so a run can drift along its minimum.
#[test]
fn a_softmax_fit_with_flat_directions_converges() {
    for case in 0..20 {
        let feature = |row: usize, k: usize| {
            let class = (row % 3) as f64 - 1.0;
            4.0 + 0.3 * class * k as f64 + noise((1000 * case + 4 * row + k + 1) as f64)
        };
        let rows: Vec<[f64; 4]> =
            (0..60).map(|i| [feature(i, 0), feature(i, 1), feature(i, 2), 1.0]).collect();
        let loss = |x: &[f64], gradient: &mut [f64]| {
            let term = |(i, row): (usize, &[f64; 4])| {
                let scores = [0, 4, 8].map(|at| (0..4).map(|k| x[at + k] * row[k]).sum::<f64>());
                let odds = scores.map(|score| (score - scores[i % 3]).exp());
                let total: f64 = odds.iter().sum();
                for (j, entry) in gradient.iter_mut().enumerate() {
                    *entry += (odds[j / 4] / total - f64::from(j / 4 == i % 3)) * row[j % 4];
                }
                total.ln()
            };
            rows.iter().enumerate().map(term).sum::<f64>()
        };
        let by_value = |x: &[f64]| loss(x, &mut [0.0; 12]);
        let solution = minimize(by_value, [0.0; 12], Optimizer::auto()).unwrap();
        let mut gradient = [0.0; 12];
        loss(&solution.x, &mut gradient);
        assert!(solution.converged(), "{solution}");
        assert_near(&gradient, &[0.0; 12], 1e-4);
    }
}

#[test]
fn the_edge_of_the_domain_has_its_one_sided_slope() {
    let half_disc = |x: &[f64]| -(1.0 - x[0] * x[0]).sqrt();
    for start in [-1.0, 1.0] {
        assert_converges(minimize(half_disc, [start], Optimizer::auto()), &[0.0], 1e-6);
    }
    let root = |x: &[f64]| (x[0].sqrt() - 2.0).powi(2);
    assert_converges(minimize(root, [0.0], Optimizer::auto()), &[4.0], 1e-6);
    let cut_off = |x: &[f64]| if x[0] < 1.5 { f64::NAN } else { x[0] * x[0] };
    assert_fails(minimize(cut_off, [1.5], Optimizer::auto()), "bounds()");
}

#[test]
fn a_variable_that_overshoots_towards_the_edge_comes_back() {
    // The values do not differ over any step that fits between x and zero.
    assert!(slope_at(|x: f64| 1.0 + x * x.ln(), 1e-24) > 10.0);
    for trial in (1..=100).map(f64::from) {
        let costs =
            (0..8).map(|i| 6.0 + 6.0 * noise(trial + 0.1 * f64::from(i))).collect::<Vec<_>>();
        let free_energy = |x: &[f64]| {
            let terms = x.iter().zip(&costs).map(|(x, cost)| x * (x.ln() + cost));
            terms.sum::<f64>() + 100.0 * (x.iter().sum::<f64>() - 1.0).powi(2)
        };
        let x = minimize(free_energy, [0.125; 8], Optimizer::lbfgs()).unwrap().x;
        // Boltzmann's law.
        let weights: Vec<f64> = costs.iter().map(|cost| (-cost).exp()).collect();
        let factor = x.iter().sum::<f64>() / weights.iter().sum::<f64>();
        assert_near(&x, &weights.iter().map(|weight| factor * weight).collect::<Vec<_>>(), 1e-6);
    }
}

/// In map coordinates, the first step of a difference is as long as the distances that are measured.
#[test]
fn a_position_is_found_as_well_in_map_coordinates_as_in_local_ones() {
    for trial in (1..=1000).map(f64::from) {
        let locate = |[east, north]: [f64; 2]| {
            let misfit = |p: &[f64]| {
                let squared_error = |k: u8| {
                    let [u, v, error] =
                        [0.1, 0.2, 0.3].map(|j| noise(trial * 8.0 + f64::from(k) + j));
                    let range = (50.0 * u).hypot(50.0 * v) + 0.03 * error;
                    ((p[0] - east - 50.0 * u).hypot(p[1] - north - 50.0 * v) - range).powi(2)
                };
                (0..5).map(squared_error).sum::<f64>()
            };
            let x = minimize(misfit, [east + 2.0, north + 3.0], Optimizer::auto()).unwrap().x;
            [x[0] - east, x[1] - north]
        };
        assert_near(&locate([5e5, 5.4e6]), &locate([0.0; 2]), 0.02);
    }
}

#[test]
fn shares_that_fall_to_zero_through_a_softmax_run_off_with_the_least_value() {
    for trial in (1..=30).map(f64::from) {
        // Each asset's return and variance, and how it follows the market.
        let asset = |k: u8| {
            let [r, v, b] = [0.1, 0.2, 0.3].map(|j| noise(16.0 * trial + f64::from(k) + j));
            [0.07 + 0.05 * r, 0.05 + 0.04 * v, 1.0 + 0.5 * b]
        };
        let assets: Vec<[f64; 3]> = (0..10).map(asset).collect();
        let cost = |logits: &[Var]| {
            let total: Var = logits.iter().map(|logit| logit.exp()).sum();
            let held = || logits.iter().map(|logit| logit.exp() / total).zip(&assets);
            let exposure: Var = held().map(|(share, [.., beta])| share * *beta).sum();
            let own: Var = held().map(|(share, [r, v, _])| share * (2.0 * *v * share - *r)).sum();
            own + 0.06 * exposure * exposure
        };
        let exact = Optimizer::auto().bounds([-99.0; 10], [99.0; 10]);
        let least = minimize(autodiff(cost), [0.0; 10], exact).unwrap().value;
        let by_value = |x: &[f64]| cost(&x.iter().map(|&x| x.into()).collect::<Vec<_>>()).value();
        let end = end_or_run_off(minimize(by_value, [0.0; 10], Optimizer::auto()));
        assert!(end.value - least < 1e-6, "{end}");
    }
}

#[test]
fn a_trial_that_is_refused_for_its_value_gets_no_differences() {
    // The first trial overshoots a minimum this near.
    let mut points = Vec::new();
    let near = |x: &[f64]| {
        points.push(x.to_vec());
        x.iter().map(|x| (x - 1.001).powi(2)).sum::<f64>()
    };
    assert_converges(minimize(near, [1.0; 4], Optimizer::auto()), &[1.001; 4], 1e-8);
    assert_eq!(points.iter().filter(|x| x.iter().all(|&x| x > 1.05)).count(), 1);
}

#[test]
fn a_saturated_variable_finds_the_dip_at_the_end_of_its_plateau() {
    let miss = |x: &[f64]| 1.0 + (1.0 / (1.0 + (-x[0]).exp()) - 0.01).powi(2);
    for start in [-50.0, -80.0, -300.0] {
        assert_converges(minimize(miss, [start], Optimizer::auto()), &[-99_f64.ln()], 1e-4);
    }
}
