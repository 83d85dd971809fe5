//! Fits with known answers, on data in any unit, from the starts that people type.

use crate::support::{noise, widened};
use thalweg::{Error, Optimizer, Scalar, Shape, Solution, Var, autodiff, classify, minimize};

/// A hundred values around 5 `unit`s, with their mean and standard deviation.
fn sample<T: Scalar>(unit: f64) -> (Vec<T>, f64, f64) {
    let data: Vec<T> = (0..100).map(|i| T::from_f64(unit * (5.0 + noise(i.into())))).collect();
    let mean = data.iter().map(|t| t.as_f64()).sum::<f64>() / 100.0;
    let variance = data.iter().map(|t| (t.as_f64() - mean).powi(2)).sum::<f64>() / 100.0;
    (data, mean, variance.sqrt())
}

#[track_caller]
fn assert_digits<T: Scalar>(outcome: Result<Solution<T>, Error>, answer: &[f64], share: f64) {
    let solution = outcome.unwrap_or_else(|error| panic!("{answer:?}: {error}"));
    let is_near = |(x, answer): (&T, &f64)| (x.as_f64() / answer - 1.0).abs() < share;
    assert!(
        solution.converged() && solution.x.iter().zip(answer).all(is_near),
        "{answer:?}: {solution}"
    );
}

fn likelihoods_by_value<T: Scalar>(units: &[f64], share: f64) {
    let (zero, one, half) = (T::zero(), T::one(), T::from_f64(0.5));
    for &unit in units {
        let (data, mean, deviation) = sample::<T>(unit);
        let normal = |mean: T, deviation: T| {
            data.iter()
                .map(|&t| deviation.ln() + half * ((t - mean) / deviation).powi(2))
                .sum::<T>()
        };
        let exponential = |x: &[T]| data.iter().map(|&t| x[0] * t - x[0].ln()).sum::<T>();
        for method in [Optimizer::auto(), Optimizer::lbfgs()] {
            let by_log = minimize(|x: &[T]| normal(x[0], x[1].exp()), [zero; 2], method.clone());
            assert_digits(by_log, &[mean, deviation.ln()], share);
            let bounded = method.clone().bounds([T::neg_infinity(), zero], [T::infinity(); 2]);
            assert_digits(
                minimize(|x: &[T]| normal(x[0], x[1]), [zero, one], bounded),
                &[mean, deviation],
                share,
            );
            assert_digits(minimize(exponential, [one], method), &[1.0 / mean], share);
        }
    }
}

#[test]
fn values_alone_find_parameters_far_above_or_below_the_start() {
    likelihoods_by_value::<f64>(&[1e-9, 1e-3, 1e3, 1e8, 1e12], 1e-5);
    likelihoods_by_value::<f32>(&[1e-5, 1e-3, 1e3, 1e5, 1e7], 2e-2);
}

#[test]
fn values_alone_find_an_answer_whose_last_digit_is_far_beyond_a_unit_step() {
    let distance = |x: &[f32]| (x[0] - 2e12).powi(2) + (x[1] + 3e13).powi(2);
    assert_digits(minimize(distance, [0.0; 2], Optimizer::auto()), &[2e12, -3e13], 1e-3);
    // With no slope to be seen, a penalty holds both at zero.
    assert_digits(minimize(distance, [0.0; 2], Optimizer::auto().l1(1.0)), &[2e12, -3e13], 1e-3);
}

#[test]
fn a_far_bound_ends_a_fall() {
    let capped = |x: &[f32], gradient: &mut [f32]| {
        let miss = x[1] * x[1] - 2.0;
        (gradient[0], gradient[1]) = (-1.0, 4e4 * miss * x[1]);
        1e4 * miss * miss - x[0]
    };
    let method = Optimizer::auto().bounds([0.0; 2], [1e7; 2]);
    assert_digits(minimize(capped, [0.0, 2.0_f32.sqrt()], method), &[1e7, 2.0_f64.sqrt()], 1e-3);
}

#[test]
fn many_variables_too_far_away_for_a_unit_step_to_show() {
    let centres: Vec<f32> = (0..40).map(|i| 1e8 * (2.0 + noise(i.into()) as f32)).collect();
    let distance = |x: &[f32]| x.iter().zip(&centres).map(|(x, c)| (x - c).powi(2)).sum::<f32>();
    let answer = widened(&centres);
    assert_digits(minimize(distance, [0.0; 40], Optimizer::auto()), &answer, 1e-3);
}

/// The answers span seven orders, and the small ones lie a short step from the domain's edge.
#[test]
fn a_large_entropy_finds_its_small_variables() {
    for n in [50, 200] {
        let costs: Vec<f32> = (1..=n).map(|i| 8.0 * noise(i as f64) as f32).collect();
        let entropy = |x: &[f32], gradient: &mut [f32]| {
            (0..n).for_each(|i| gradient[i] = x[i].ln() - costs[i]);
            (0..n).map(|i| x[i] * (gradient[i] - 1.0)).sum::<f32>()
        };
        let answer: Vec<f64> = costs.iter().map(|&cost| f64::from(cost).exp()).collect();
        for method in [Optimizer::auto(), Optimizer::lbfgs()] {
            assert_digits(minimize(entropy, vec![1.0; n], method), &answer, 1e-2);
        }
    }
}

/// The counts are their own expected values, so the fit is exact.
#[test]
fn a_difference_step_that_is_long_for_its_variable_does_not_bias_the_fit() {
    let incomes = (0..50).map(|i| 5e4 + 2e4 * noise(i.into()));
    let rows: Vec<_> = incomes.map(|income| (income, (2.0 - 2e-5 * income).exp())).collect();
    let poisson = |x: &[f64]| {
        let term = |&(income, count): &(f64, f64)| {
            let log_mean = x[0] + x[1] * income;
            log_mean.exp() - count * log_mean
        };
        rows.iter().map(term).sum::<f64>()
    };
    assert_digits(minimize(poisson, [0.0; 2], Optimizer::auto()), &[2.0, -2e-5], 1e-6);
}

/// The bowl is under a thousandth of the variables wide, and straight beyond that.
#[test]
fn a_narrow_huber_loss_is_no_kink() {
    for case in 1..=20 {
        let answer = [50.0, 3e3, 1e4].map(|size| size * (2.0 + noise(f64::from(case) + size)));
        let huber = |x: &[f32], gradient: &mut [f32]| {
            let mut value = 0.0;
            for row in 1..=12 {
                let features = [0.1, 0.2, 0.3].map(|k| noise(f64::from(row) + k) as f32);
                let target: f64 = (0..3).map(|k| f64::from(features[k]) * answer[k]).sum();
                let miss = (0..3).map(|k| features[k] * x[k]).sum::<f32>() - target as f32;
                // Errors that come in opposite pairs leave the answer where it is.
                for error in [-0.2, 0.2, -9e3, 9e3].map(|error| error + miss) {
                    let slope = error.clamp(-0.5, 0.5);
                    value += slope * (error - slope / 2.0);
                    (0..3).for_each(|k| gradient[k] += slope * features[k]);
                }
            }
            value
        };
        for method in [Optimizer::auto(), Optimizer::lbfgs()] {
            assert_digits(minimize(huber, [0.0; 3], method), &answer, 1e-4);
        }
    }
}

/// The sum of squares between a `model` and its own values for the `truth`, at 60 points.
fn misfit(
    model: impl Fn(&[f64], f64) -> f64 + Copy,
    truth: &[f64],
    (first, last): (f64, f64),
) -> impl Fn(&[f64]) -> f64 + Copy {
    move |p| {
        let places = (0..60).map(|i| first + (last - first) * f64::from(i) / 59.0);
        places.map(|t| (model(p, t) - model(truth, t)).powi(2)).sum()
    }
}

#[test]
fn constants_in_si_units_are_found_from_zero() {
    let (planck, cauchy) = ([6.626e-34, 3.6e-19], [1.5, 4e-15, 1e-28]);
    let energy = misfit(|p, frequency| p[0] * frequency - p[1], &planck, (6e14, 1.2e15));
    let index = misfit(|p, l| p[0] + p[1] / l.powi(2) + p[2] / l.powi(4), &cauchy, (4e-7, 8e-7));
    let exact_energy = |p: &[Var]| {
        let error = |i| (p[0] - planck[0]) * (6e14 + f64::from(i) * 1e13) - (p[1] - planck[1]);
        (0..60).map(|i| (1e19 * error(i)).powi(2)).sum()
    };
    for method in [Optimizer::auto(), Optimizer::lbfgs()] {
        assert_digits(minimize(energy, [0.0; 2], method.clone()), &planck, 1e-6);
        assert_digits(minimize(autodiff(exact_energy), [0.0; 2], method.clone()), &planck, 1e-6);
        assert_digits(minimize(index, [1.5, 5e-15, 0.0], method), &cauchy, 1e-6);
    }
}

fn peak(p: &[f64], t: f64) -> f64 {
    p[0] * (-((t - p[1]) / p[2]).powi(2) / 2.0).exp() + p[3]
}

#[test]
fn a_narrow_peak_far_from_zero_is_not_noise() {
    for (centre, width) in [(1550e-9, 2e-12), (1.7e9, 600.0)] {
        let truth = [10.0, centre, width, 2.0];
        let f = misfit(peak, &truth, (centre - 6.0 * width, centre + 6.0 * width));
        for shift in [-0.3, 0.01, 0.2] {
            let start = [9.5, centre + shift * width, 1.1 * width, 2.4];
            assert_digits(minimize(f, start, Optimizer::auto()), &truth, 1e-5);
        }
    }
}

#[test]
fn ripples_on_a_large_offset_never_converge_on_a_slope() {
    let (auto, open) = (Optimizer::auto, f64::INFINITY);
    let momentum = Optimizer::momentum(0.9, thalweg::Rate::auto());
    for (offset, reach, method) in
        [(5e5, 5.0, auto()), (1e10, 5.0, auto()), (1e10, open, auto()), (1e8, open, momentum)]
    {
        let f = |x: &[f64]| (3.0 * (x[0] - offset)).sin() + 0.05 * (x[0] - offset).powi(2);
        let optimizer = method.bounds([offset - reach], [offset + reach]);
        for step in -99..100 {
            let Solution { x, .. } =
                minimize(f, [offset + f64::from(step) / 40.0], optimizer.clone()).unwrap();
            let slope = 3.0 * (3.0 * (x[0] - offset)).cos() + 0.1 * (x[0] - offset);
            assert!(slope.abs() < 0.1 || x[0] == offset + reach, "{x:?} from {step}");
        }
    }
}

#[test]
fn shapes_in_si_units() {
    let circuit = [3.3, 47e-12, 0.05];
    let discharge = misfit(|p, t| p[0] * (-t / (1e4 * p[1])).exp() + p[2], &circuit, (0.0, 2e-6));
    assert_eq!(classify(discharge, circuit).unwrap(), Shape::Minimum);
    let line = [2e-6, 532e-9, 3e-9, 1e-7];
    assert_eq!(classify(misfit(peak, &line, (515e-9, 550e-9)), line).unwrap(), Shape::Minimum);

    let pair = |x: &[f64]| (x[0] / 1e-9).powi(-12) - 2.0 * (x[0] / 1e-9).powi(-6);
    assert_eq!(classify(pair, [1e-9]).unwrap(), Shape::Minimum);
    assert_eq!(classify(pair, [1.5e-9]).unwrap(), Shape::Slope);
    // The second entry stands for zero.
    assert_eq!(classify(|x: &[f64]| pair(x) - x[1] * x[1], [1e-9, 1e-9]).unwrap(), Shape::Saddle);
    assert_eq!(classify(|x: &[f64]| pair(x) + x[1].powi(4), [1e-9, 1e-9]).unwrap(), Shape::Flat);
}

#[test]
fn shapes_where_a_unit_move_overflows_or_differences_mislead() {
    let counts = |p: &[Var]| {
        let loss = |t: f64| (p[0] + p[1] * t * t).exp() - (p[0] + p[1] * t * t);
        (0..100).map(|t| loss(t.into())).sum()
    };
    assert_eq!(classify(autodiff(counts), [1e-13, -7e-17]).unwrap(), Shape::Minimum);

    let normal = |p: &[f64]| {
        [-1.0, 1.0]
            .iter()
            .map(|y| p[1] + ((p[0] - 1e5 - y) / p[1].exp()).powi(2) / 2.0)
            .sum::<f64>()
    };
    assert_ne!(classify(normal, [1e5, 0.0]).unwrap(), Shape::Saddle);
}
