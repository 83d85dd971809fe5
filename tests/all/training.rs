//! The Adam family, schedules, clipping and early stopping.

use crate::data::breast_cancer;
use crate::support::*;
use thalweg::models::LogisticRegression;
use thalweg::{
    Adam, ErrorKind, Optimizer, Progress, Rate, Stop, Validation, minimize, minimize_with,
};

#[test]
fn clipping_survives_a_gradient_whose_square_overflows() {
    let (mut updater, mut x) =
        (Optimizer::vanilla(1.0).clip(1.0).updater(2).unwrap(), [0.0_f32; 2]);
    updater.step(&mut x, &[3e20, 4e20]).unwrap();
    assert_near(&x, &[-0.6, -0.8], 1e-7);
    updater.step(&mut x, &[-0.3, -0.4]).unwrap();
    assert_near(&x, &[-0.3, -0.4], 1e-7);
    assert_fails(updater.step(&mut x, &[f32::INFINITY, 1.0]), "entry 0");
}

#[test]
fn adaptive_rules_report_what_would_freeze_a_coordinate() {
    for optimizer in [
        Optimizer::adam(0.1),
        Optimizer::adamw(0.1, 0.1),
        Optimizer::rmsprop(0.1),
        Optimizer::adagrad(0.1),
    ] {
        let (mut updater, mut x) = (optimizer.updater(70).unwrap(), [0.0_f32; 70]);
        let gradient: [f32; 70] = std::array::from_fn(|i| if i == 9 { 1e21 } else { 1.0 });
        assert_fails(updater.step(&mut x, &gradient), "clip");
        updater.step(&mut x, &[1.0; 70]).unwrap();
        assert!(x.iter().all(|x| (-3.0..0.0).contains(x)));
        assert_fails(minimize(bowl(&[1e21], &[1.0]), [0.0_f32], optimizer.clone()), "clip");
        assert_fails(optimizer.l1(1.0).updater(1), "l1");
    }
    assert_fails(
        Optimizer::<f32>::new(Adam { epsilon: 1e-50, ..Adam::default() }, 0.1).updater(1),
        "epsilon",
    );
    assert_fails(minimize(square, [1.0], Optimizer::adam(Rate::auto())), "Rate::auto");
    assert_fails(minimize(square, [1.0], Optimizer::adamw(-1.0, 0.1)), "weight decay");
}

#[test]
fn adam_leaving_a_near_perfect_start_is_not_divergence() {
    for offset in [1e-9, 1e-11] {
        let (steps, outcome) = path(bowl(&[2.0], &[3.0]), &[3.0 + offset], Optimizer::adam(0.1));
        assert!(steps.iter().any(|x| (x[0] - 3.0).abs() > 1e-3));
        assert_converges(outcome, &[3.0], 1e-8);
    }
}

#[test]
fn adaptive_rules_converge_within_bounds() {
    for optimizer in [
        Optimizer::adam(0.05),
        Optimizer::adagrad(0.5),
        Optimizer::rmsprop(Rate::exponential(0.05, 0.99)),
    ] {
        let f = bowl(&[1.0, 30.0], &[3.0, -1.0]);
        assert_converges(
            minimize(f, [0.0; 2], optimizer.bounds([-5.0; 2], [2.0; 2])),
            &[2.0, -1.0],
            1e-7,
        );
    }
    assert_converges(minimize(rosenbrock, [-1.2, 1.0], Optimizer::adam(0.01)), &[1.0, 1.0], 1e-6);
}

#[test]
fn weight_decay_is_named_when_it_prevents_convergence() {
    let error = minimize(bowl(&[2.0], &[3.0]), [0.0], Optimizer::adamw(1.0, 0.01)).unwrap_err();
    assert_eq!(*error.kind(), ErrorKind::Decayed);
}

#[test]
fn schedules_have_their_closed_forms_and_hold_their_ends() {
    let at =
        |rate: Rate, steps: &[u64]| steps.iter().map(|&t| rate.at(t).unwrap()).collect::<Vec<_>>();
    assert_eq!(
        at(Rate::step(8.0, 3, 0.5), &[0, 2, 3, 6, 1 << 31, u64::MAX]),
        [8.0, 8.0, 4.0, 2.0, 0.0, 0.0]
    );
    assert_eq!(at(Rate::exponential(8.0, 0.5).warm_up(4), &[0, 3, 4, 5]), [2.0, 8.0, 8.0, 4.0]);
    assert_eq!(at(Rate::inverse_time(6.0, 0.5), &[0, 2, 4]), [6.0, 3.0, 2.0]);
    assert_eq!(
        at(Rate::cosine(3.0, 1.0, 10), &[0, 5, 10, 15, u64::MAX]),
        [3.0, 2.0, 1.0, 1.0, 1.0]
    );
    assert_eq!(
        at(Rate::from_fn(|t| t as f64 + 1.0).warm_up(2), &[0, 1, 2, 3]),
        [0.5, 1.0, 1.0, 2.0]
    );
    assert_eq!(Rate::auto().at(0), None);
}

#[test]
fn a_rate_that_decays_to_zero_is_not_convergence() {
    let fading = || Optimizer::vanilla(Rate::cosine(0.01, 0.0, 10));
    assert_fails(minimize(square, [8.0], fading()), "raise the rate");
    assert_eq!(
        minimize(square, [8.0], fading().max_iterations(500)).unwrap().stop,
        Stop::MaxIterations
    );
    let all_warm_up = Optimizer::adam(Rate::cosine(0.1, 0.0, 1).warm_up(50)).max_iterations(50);
    assert!((5.0..6.0).contains(&minimize(square, [8.0], all_warm_up).unwrap().x[0]));
}

#[test]
fn early_stopping_returns_the_best_weights() {
    let table = breast_cancer();
    let model =
        LogisticRegression::new(&table.features[..30 * 80], 30, &table.targets[..80]).unwrap();
    let held_out =
        LogisticRegression::new(&table.features[30 * 80..], 30, &table.targets[80..]).unwrap();
    let loss = |model: &LogisticRegression, x: &[f64]| {
        minimize(model, x, Optimizer::auto().max_iterations(0)).unwrap().value
    };

    for optimizer in
        [Optimizer::adam(0.02).batch_size(16), Optimizer::sgd(Rate::auto()), Optimizer::lbfgs()]
    {
        let mut epochs = Vec::new();
        let record = |progress: &Progress| {
            epochs.extend(progress.score.map(|score| (score, progress.x.to_vec())))
        };
        let solution = model
            .fit_with(optimizer.patience(5), (record, Validation::new(&held_out)))
            .unwrap()
            .solution;
        let (score, x) = &epochs[epochs.len() - 6];
        assert_eq!((solution.stop, &solution.x, loss(&held_out, x)), (Stop::Patience, x, *score));
        assert!(epochs.iter().all(|epoch| epoch.0 >= *score));
        approx::assert_relative_eq!(solution.value, loss(&model, x), max_relative = 1e-10);
    }
}

#[test]
fn early_stopping_outranks_convergence_but_not_a_budget() {
    let run = |optimizer: Optimizer| {
        let held_out = Validation::new(|x: &[f64]| (x[0] - 4.0).powi(2));
        minimize_with(square, [8.0], optimizer.patience(1000), held_out)
            .map(|end| (end.stop, end.x[0]))
            .unwrap()
    };
    assert_eq!(run(Optimizer::vanilla(0.25)), (Stop::Patience, 4.0));
    assert_eq!(run(Optimizer::vanilla(0.25).max_iterations(3)), (Stop::MaxIterations, 1.0));
    assert_fails(
        minimize_with(square, [8.0], Optimizer::auto(), Validation::new(|_: &[f64]| f64::NAN)),
        "NaN",
    );
}

#[test]
fn weight_decay_is_not_blamed_for_a_schedule_that_has_run_out() {
    let optimizer = Optimizer::adamw(1e-9, Rate::cosine(0.001, 0.0, 200));
    assert_fails(minimize(bowl::<f64>(&[2.0], &[3.0]), [1.0], optimizer), "raise the rate");
}
