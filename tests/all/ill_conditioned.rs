//! Large problems with very unequal curvatures. In `f32`, the slope from rounding x dwarfs the true one.

use crate::support::{assert_converges, end_or_run_off, noise, widened};
use thalweg::{Optimizer, Scalar, Solution, Var, autodiff, minimize};

/// The energy of a string or a beam under unit load, from the `stencil` of its first or second derivative.
fn energy<T: Scalar>(stencil: &[f64]) -> impl Fn(&[T], &mut [T]) -> T + use<T> {
    let stencil: Vec<T> = stencil.iter().copied().map(T::from_f64).collect();
    move |x, gradient| {
        let spacing = T::from_f64((x.len() + 1) as f64).recip();
        let unit = spacing.powi(1 - stencil.len() as i32);
        let mut value = -spacing * x.iter().copied().sum::<T>();
        gradient.fill(-spacing);
        for first in 0..x.len() + 3 - stencil.len() {
            // Both ends are held at zero.
            let terms = (first..).zip(&stencil).filter(|(i, _)| (1..=x.len()).contains(i));
            let strain = unit * terms.clone().map(|(i, &weight)| weight * x[i - 1]).sum::<T>();
            value += spacing * strain * strain / T::from_f64(2.0);
            terms.for_each(|(i, &weight)| gradient[i - 1] += spacing * strain * unit * weight);
        }
        value
    }
}

const STRING: &[f64] = &[-1.0, 1.0];
const BEAM: &[f64] = &[1.0, -2.0, 1.0];

/// The beam of `n` elements converges to the closed form, within `share` of its greatest sag.
#[track_caller]
fn assert_sags<T: Scalar>(n: usize, optimizer: Optimizer<T>, share: f64) -> Solution<T> {
    let places = (1..=n).map(|i| i as f64 / (n + 1) as f64);
    let sag: Vec<f64> = places.map(|t| (t.powi(4) - 2.0 * t.powi(3) + t) / 24.0).collect();
    let outcome = minimize(energy::<T>(BEAM), vec![T::zero(); n], optimizer);
    assert_converges(outcome, &sag, share * sag[n / 2])
}

#[test]
fn a_beam_sags_as_far_as_it_should() {
    for n in [60, 120] {
        assert_sags::<f32>(n, Optimizer::lbfgs(), 0.03);
    }
}

#[test]
fn auto_takes_the_whole_estimate_when_a_few_pairs_are_too_slow() {
    // L-BFGS alone reaches its cap of 100,000 steps.
    assert!(assert_sags::<f64>(250, Optimizer::auto(), 1e-4).iterations < 5000);
}

/// Kernel ridge regression on noise, with hardly any ridge.
fn kernel_ridge<T: Scalar>(x: &[T], gradient: &mut [T]) -> T {
    let kernel: Vec<T> =
        (0..36).map(|gap| T::from_f64((-f64::from(gap * gap) / 36.0).exp())).collect();
    let mut value = T::zero();
    for i in 0..x.len() {
        let terms = (0..x.len()).filter_map(|j| Some(*kernel.get(i.abs_diff(j))? * x[j]));
        let fitted = terms.sum::<T>() + T::from_f64(1e-5) * x[i];
        let target = T::from_f64(noise(1.0 + i as f64));
        gradient[i] = fitted - target;
        value += x[i] * (fitted / T::from_f64(2.0) - target);
    }
    value
}

#[test]
fn and_when_they_stall() {
    let least = minimize(kernel_ridge::<f64>, [0.0; 200], Optimizer::lbfgs()).unwrap().value;
    let solution = minimize(kernel_ridge::<f32>, [0.0; 200], Optimizer::auto()).unwrap();
    assert!(solution.converged() && f64::from(solution.value) / least > 0.99, "{solution}");
}

#[cfg(feature = "serde")]
#[test]
fn a_run_resumes_on_either_side_of_that_change() {
    let (n, optimizer) = (101, Optimizer::auto().max_iterations(1050));
    let run = |optimizer: Optimizer, saved_at: u64| {
        let mut saved = None;
        let save = |progress: &thalweg::Progress| {
            if progress.iterations == saved_at {
                saved = Some(progress.checkpoint());
            }
        };
        let outcome = thalweg::minimize_with(energy::<f64>(BEAM), vec![0.0; n], optimizer, save);
        (outcome.unwrap(), serde_json::to_string(&saved).unwrap())
    };
    let sizes = [1010, 1011].map(|saved_at| {
        let (straight, json) = run(optimizer.clone(), saved_at);
        let resumed = optimizer.clone().resume(serde_json::from_str(&json).unwrap());
        assert_eq!(run(resumed, 0).0, straight);
        json.len()
    });
    assert!(sizes[1] > 2 * sizes[0], "{sizes:?}");
}

#[test]
fn an_answer_far_from_the_start_is_not_taken_for_an_endless_fall() {
    let (n, unit) = (300, 1e8);
    let in_small_units = |x: &[f32], gradient: &mut [f32]| {
        let value =
            energy::<f32>(STRING)(&x.iter().map(|x| x / unit).collect::<Vec<_>>(), gradient);
        gradient.iter_mut().for_each(|entry| *entry /= unit);
        value
    };
    let places = (1..=n).map(|i| i as f64 / (n + 1) as f64);
    let sag: Vec<f64> = places.map(|t| f64::from(unit) * t * (1.0 - t) / 2.0).collect();
    let outcome = minimize(in_small_units, vec![0.0; n], Optimizer::auto());
    assert_converges(outcome, &sag, 0.03 * sag[n / 2]);
}

/// The squared error of one hidden layer of tanh units on 40 points, with weight decay.
fn network<T: Scalar>(x: &[T], gradient: &mut [T]) -> T {
    let decay = T::from_f64(0.1);
    gradient.iter_mut().zip(x).for_each(|(entry, &weight)| *entry = decay * weight);
    let mut twice = decay * x.iter().map(|&weight| weight * weight).sum::<T>();
    for row in 1..=40 {
        let inputs = [noise(f64::from(row)), noise(f64::from(-row)), 1.0].map(T::from_f64);
        let unit = |weights: &[T]| (0..3).map(|k| weights[k] * inputs[k]).sum::<T>().tanh();
        let output = x.chunks(4).map(|weights| weights[3] * unit(weights)).sum::<T>();
        let error = output - (T::from_f64(3.0) * inputs[0]).sin() * inputs[1];
        twice += error * error;
        for (weights, slopes) in x.chunks(4).zip(gradient.chunks_mut(4)) {
            let back = error * weights[3] * (T::one() - unit(weights).powi(2));
            (0..3).for_each(|k| slopes[k] += back * inputs[k]);
            slopes[3] += error * unit(weights);
        }
    }
    twice / T::from_f64(2.0)
}

#[test]
fn a_network_at_its_minimum_is_not_failed_for_the_rounding_of_its_loss() {
    for case in 1..=12 {
        let start: Vec<f32> = (0..120).map(|i| noise(f64::from(1000 * case + i)) as f32).collect();
        let solution = minimize(network::<f32>, start, Optimizer::auto()).unwrap();
        let least =
            minimize(network::<f64>, widened(&solution.x), Optimizer::auto()).unwrap().value;
        assert!(solution.converged() && f64::from(solution.value) < 1.001 * least, "{solution}");
    }
}

#[test]
fn a_growth_curve_does_not_settle_as_a_step() {
    let curve = |p: &[Var], t: f64| p[0] / (1.0 + (p[1] - p[2] * t).exp());
    let mut run_off = 0;
    for case in 1..=400 {
        let [height, delay] =
            [1.5, -0.5].map(|k| 10_f64.powf(k + 1.5 * noise(k * f64::from(case))));
        let truth = [height, 3.0, 1.0 / delay].map(Var::from);
        let times = (0..8).map(|i| 0.1 * delay * 2_f64.powi(i));
        let misfit =
            autodiff(|p| times.clone().map(|t| (curve(p, t) - curve(&truth, t)).powi(2)).sum());
        let outcome = minimize(misfit, [1.0; 3], Optimizer::auto());
        let found = outcome.unwrap_or_else(|error| error.best().unwrap().clone());
        // A curve that has become a sharp step has no slope to lead it back, and must say so.
        let is_a_step = found.x[1].abs() > 80.0 && !found.converged();
        assert!(found.value < 1e-9 || is_a_step, "case {case}: {found}");
        run_off += u32::from(!found.converged());
    }
    assert!(run_off <= 20, "{run_off}");
}

#[test]
fn descent_that_gets_nowhere_has_not_converged() {
    for (stencil, n, rate) in [(STRING, 3000, 0.01), (BEAM, 60, 0.01), (BEAM, 200, 0.001)] {
        let outcome = minimize(energy::<f32>(stencil), vec![0.0; n], Optimizer::adam(rate));
        assert!(outcome.is_err(), "{n} variables: {}", outcome.unwrap());
    }
}

#[test]
fn weights_that_underflow_leave_a_softmax_at_its_least_value() {
    // The portfolio of least variance, under one common risk and one for each asset.
    for n in [120, 140, 160] {
        let exposures: Vec<f64> = (1..=n).map(|i| 1.0 + 0.9 * noise(i as f64)).collect();
        let variance = autodiff(|x| {
            let total: Var = x.iter().map(|x| x.exp()).sum();
            let weights: Vec<Var> = x.iter().map(|x| x.exp() / total).collect();
            Var::dot(&weights, &exposures).powi(2) + Var::dot(&weights, &weights)
        });
        let Solution { x, value, .. } =
            end_or_run_off(minimize(variance, vec![0.0; n], Optimizer::auto()));
        // By the optimality conditions, each weight is this excess or zero.
        let total: f64 = x.iter().map(|x| x.exp()).sum();
        let common: f64 = x.iter().zip(&exposures).map(|(x, e)| x.exp() / total * e).sum();
        for (x, exposure) in x.iter().zip(&exposures) {
            assert!((x.exp() / total - (value - common * exposure).max(0.0)).abs() < 1e-7);
        }
    }
}

/// From a poor start, a saturation curve can straighten into a line, which it reaches only at infinity.
#[test]
fn a_fit_whose_variables_run_off_together_does_not_converge() {
    let saturation: fn(&[Var], f64) -> Var = |p, dose| p[0] * dose / (p[1] + dose);
    let inhibition: fn(&[Var], f64) -> Var =
        |p, dose| p[0] * dose / (p[1] + dose + dose * dose / p[2]);
    for (model, n, trials, max_failures) in [(saturation, 2, 400, 8), (inhibition, 3, 60, 36)] {
        let mut failures = 0;
        for trial in (1..=trials).map(f64::from) {
            let (top, half) = (300.0 + 250.0 * noise(trial), 3.0 + 2.5 * noise(-trial));
            let truth = [top, half, 8.0 * half].map(Var::from);
            let loss = autodiff(|p| {
                let squared_error = |k: i32| {
                    let dose = 0.1 * half * 2_f64.powi(k);
                    let seen =
                        model(&truth, dose) * (1.0 + 0.03 * noise(trial + 0.1 * f64::from(k)));
                    (model(p, dose) - seen).powi(2)
                };
                (0..8).map(squared_error).sum()
            });
            match minimize(loss, vec![1.0; n], Optimizer::auto()) {
                Ok(fit) => assert!(fit.converged() && fit.x[0].abs() < 1e6, "trial {trial}: {fit}"),
                Err(_) => failures += 1,
            }
        }
        assert!(failures <= max_failures, "{failures} failures in {trials} trials");
    }
}
