//! Bad input is refused, with a message that names it.

use crate::support::*;
use thalweg::models::LinearRegression;
use thalweg::{Applied, Optimizer, Rate, Step, UpdateRule, minimize};

#[test]
fn bad_settings_are_named() {
    let descent = || Optimizer::vanilla(0.1);
    let mut cases = vec![
        (Optimizer::mini_batch(0, 0.1), "batch size"),
        (descent().batch_size(0), "batch size"),
        (descent().target(f64::NAN), "target"),
        (descent().patience(0), "patience"),
        (descent().history(5), "history"),
        (descent().bounds([1.0], [0.0]), "bounds of variable 0"),
        (descent().bounds([f64::NAN], [0.0]), "bounds of variable 0"),
        (descent().bounds([f64::INFINITY], [f64::INFINITY]), "bounds of variable 0"),
        (descent().bounds([0.0, 0.0], [1.0]), "lengths 2 and 1"),
        (descent().l1([1.0, 1.0]), "l1 has length 2"),
        (Optimizer::auto().batch_size(4), "batch_size"),
        (Optimizer::auto().history(4), "history"),
        (Optimizer::lbfgs().clip(1.0), "clip"),
        (Optimizer::lbfgs().history(0), "history"),
        (Optimizer::lbfgs().history(usize::MAX), "history"),
        (Optimizer::vanilla(Rate::step(0.1, 0, 0.5)), "every"),
        (Optimizer::vanilla(Rate::cosine(0.1, 0.0, 0)), "cosine"),
        (Optimizer::vanilla(Rate::auto().warm_up(3)), "warm_up"),
        (Optimizer::vanilla(0.0), "rate"),
        (descent().clip(0.0), "clip"),
        (Optimizer::momentum(1.0, 0.1), "momentum"),
    ];
    for bad in [-1.0, f64::NAN, f64::INFINITY] {
        cases.extend([
            (Optimizer::vanilla(bad), "rate"),
            (Optimizer::momentum(bad, 0.1), "beta"),
            (Optimizer::nesterov(bad, 0.1), "beta"),
            (descent().tolerance(bad), "tolerance"),
            (descent().clip(bad), "clip"),
            (descent().l1(bad), "l1"),
            (Optimizer::vanilla(Rate::exponential(0.1, bad)), "factor"),
            (Optimizer::vanilla(Rate::inverse_time(0.1, bad)), "decay"),
            (Optimizer::vanilla(Rate::cosine(0.1, bad, 5)), "last rate"),
            (
                Optimizer::vanilla(Rate::from_fn(move |t| if t < 3 { 0.1 } else { bad })),
                "after 3 steps",
            ),
        ]);
    }
    for (optimizer, words) in cases {
        assert_fails(minimize(square, [1.0], optimizer), words);
    }
}

#[test]
fn settings_are_checked_after_conversion() {
    assert_fails(minimize(square, [1.0_f32], Optimizer::vanilla(1e-60)), "f32");
    assert_fails(minimize(square, [1.0_f32], Optimizer::vanilla(1e60)), "f32");
    assert_fails(minimize(square, [1.0_f32], Optimizer::momentum(1.0 - 1e-12, 0.1)), "f32");
}

#[test]
fn a_bad_start_is_named() {
    assert_fails(minimize(square::<f64>, [], Optimizer::auto()), "empty");
    assert_fails(minimize(square, [0.0, f64::NAN], Optimizer::auto()), "entry 1 of the start");
}

#[test]
fn an_updater_refuses_what_it_cannot_honour() {
    let momentum = || Optimizer::<f64>::momentum(0.9, 0.1);
    assert_fails(Optimizer::<f64>::lbfgs().updater(2), "Stepper");
    assert_fails(Optimizer::<f64>::sgd(Rate::auto()).updater(2), "Rate::auto");
    assert_fails(momentum().max_iterations(5).updater(2), "stopping rules");
    assert_fails(momentum().batch_size(5).updater(2), "batch_size");
    assert_fails(momentum().updater(0), "at least one");
    assert_fails(momentum().updater(usize::MAX), "memory");
}

#[test]
fn an_updater_reports_bad_vectors_and_stays_usable() {
    let (mut updater, mut x) = (Optimizer::momentum(0.5, 1.0).updater(2).unwrap(), [0.0, 0.0]);
    assert_fails(updater.step(&mut x, &[1.0]), "length");
    assert_fails(updater.step(&mut x[..1], &[1.0]), "length");
    assert_fails(updater.step(&mut x, &[0.0, f64::NAN]), "entry 1 is NaN");
    assert_fails(updater.step(&mut x, &[f64::INFINITY, 0.0]), "entry 0 is inf");
    updater.step(&mut x, &[1.0, 2.0]).unwrap();
    assert_eq!(x, [-1.0, -2.0]);
}

#[test]
fn a_rule_that_miscounts_its_buffers_is_refused() {
    struct Forgetful;
    impl UpdateRule for Forgetful {
        fn name(&self) -> &str {
            "forgetful"
        }

        fn update(&self, step: Step) -> Applied {
            step.apply(|x, g, [v]| x - g - *v)
        }
    }
    assert_fails(minimize(square, [1.0], Optimizer::new(Forgetful, 0.1)), "buffers() returns 0");
    assert_fails(minimize(square, [1.0], Optimizer::new(Forgetful, 0.1).l1(1.0)), "l1");
}

#[test]
fn bad_data_is_located() {
    let (features, targets) = ([1.0, 2.0, 3.0, 4.0, 5.0, 7.0], [1.0, 2.0, 3.0]);
    let model = || LinearRegression::new(&features, 2, &targets).unwrap();
    assert_fails(
        LinearRegression::new(&[1.0, 2.0, 3.0, 4.0, 5.0, f64::NAN], 2, &targets),
        "row 2, column 1",
    );
    assert_fails(
        LinearRegression::new(&features, 2, &[1.0, f64::INFINITY, 3.0]),
        "target in row 1",
    );
    assert_fails(LinearRegression::new(&features, 3, &targets), "length 6");
    assert_fails(LinearRegression::new(&features, usize::MAX, &targets), "length 6");
    assert_fails(LinearRegression::new(&[], 0, &targets), "column");
    assert_fails(LinearRegression::<f64>::new(&[], 2, &[]), "row");
    assert_fails(minimize(model(), [0.0; 2], Optimizer::auto()), "3 variables");
    assert_fails(model().l2(-1.0).fit(Optimizer::auto()), "l2");
    assert_fails(model().l1(f64::NAN).fit(Optimizer::auto()), "l1");
    assert_fails(model().fit(Optimizer::auto().l1(1.0)), "on the model");
    assert_fails(model().row_weights(&[1.0, -1.0, 1.0]), "row 1");
    assert_fails(model().row_weights(&[0.0; 3]), "all 0");
    assert_fails(model().row_weights(&[1.0]), "length 1");
    assert_fails(model().fit(Optimizer::auto()).unwrap().predict(&[1.0]), "whole number of rows");
}
