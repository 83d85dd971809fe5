//! Trajectories against PyTorch's, which tests/data/torch_trajectories.py recorded.

use crate::support::*;
use thalweg::{Adagrad, Adam, Optimizer, Rate, RmsProp};

#[track_caller]
fn assert_follows(method: &str, optimizer: Optimizer, tolerance: f64) {
    let rows = include_str!("../data/torch_trajectories.csv")
        .lines()
        .map(|line| line.split(',').collect::<Vec<_>>());
    let expected: Vec<[f64; 2]> = rows
        .filter(|row| row[0] == method)
        .map(|row| [2, 3].map(|k| row[k].parse().unwrap()))
        .collect();
    assert_eq!(expected.len(), 50);

    let (steps, _) = path(rosenbrock, &[-1.2, 1.0], optimizer.clone().max_iterations(50));
    assert_near(&steps[1..].concat(), expected.as_flattened(), tolerance);

    let (mut updater, mut x, mut gradient) = (optimizer.updater(2).unwrap(), [-1.2, 1.0], [0.0; 2]);
    for step in &steps[1..] {
        rosenbrock(&x, &mut gradient);
        updater.step(&mut x, &gradient).unwrap();
        assert_eq!(x[..], step[..]);
    }
}

#[test]
fn plain_descent() {
    assert_follows("vanilla", Optimizer::vanilla(1e-3), 1e-12);
    assert_follows("momentum", Optimizer::momentum(0.9, 2e-4), 1e-12);
    assert_follows("nesterov", Optimizer::nesterov(0.9, 2e-4), 1e-12);
}

#[test]
fn momentum_under_a_schedule() {
    assert_follows("momentum_step", Optimizer::momentum(0.9, Rate::step(2e-4, 10, 0.5)), 1e-12);
    assert_follows(
        "momentum_exponential",
        Optimizer::momentum(0.9, Rate::exponential(2e-4, 0.95)),
        1e-12,
    );
    assert_follows(
        "momentum_cosine",
        Optimizer::momentum(0.9, Rate::cosine(2e-4, 1e-5, 50)),
        1e-12,
    );
}

#[test]
fn the_adam_family() {
    assert_follows("adam", Optimizer::adam(0.05), 1e-10);
    assert_follows("adamw", Optimizer::adamw(0.1, 0.05), 1e-10);
    assert_follows("rmsprop", Optimizer::rmsprop(0.005), 1e-10);
    assert_follows("adagrad", Optimizer::adagrad(0.1), 1e-10);
}

#[test]
fn the_adam_family_with_every_setting() {
    let adam = Adam { beta1: 0.8, beta2: 0.99, epsilon: 1e-3, weight_decay: 0.1, amsgrad: false };
    assert_follows("adam_tuned", Optimizer::new(adam, 0.05), 1e-10);
    assert_follows(
        "amsgrad",
        Optimizer::new(Adam { beta2: 0.9, amsgrad: true, ..Adam::default() }, 0.05),
        1e-10,
    );
    let rmsprop =
        RmsProp { alpha: 0.9, epsilon: 1e-4, weight_decay: 0.1, momentum: 0.5, centered: true };
    assert_follows("rmsprop_tuned", Optimizer::new(rmsprop, 0.002), 1e-10);
    let adagrad = Adagrad { epsilon: 1e-4, initial_accumulator: 0.5, weight_decay: 0.1 };
    assert_follows("adagrad_tuned", Optimizer::new(adagrad, Rate::inverse_time(0.1, 0.01)), 1e-10);
}
