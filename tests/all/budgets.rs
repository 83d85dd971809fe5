//! The stopping rules and observers.

use crate::support::*;
use std::ops::ControlFlow;
use std::time::Duration;
use thalweg::{Optimizer, Progress, Stepper, Stop, minimize, minimize_with};

#[test]
fn no_iterations_leaves_the_start() {
    for optimizer in [Optimizer::momentum(0.9, 0.1), Optimizer::auto()] {
        for optimizer in [optimizer.clone().max_iterations(0), optimizer.max_epochs(0)] {
            let solution = minimize(square, [8.0], optimizer).unwrap();
            assert_eq!(
                (solution.x[0], solution.value, solution.iterations, solution.evaluations),
                (8.0, 64.0, 0, 1)
            );
        }
    }
}

#[test]
fn evaluations_are_counted_and_never_overrun() {
    for optimizer in [Optimizer::momentum(0.5, 0.2), Optimizer::auto(), Optimizer::lbfgs()] {
        for (budget, value_only) in (0..400).flat_map(|budget| [(budget, false), (budget, true)]) {
            let (mut calls, bowl) = (0, bowl(&[1.0, 3.0], &[1.0, 0.0]));
            let mut counted = |x: &[f64], gradient: &mut [f64]| {
                calls += 1;
                bowl(x, gradient)
            };
            let optimizer = optimizer.clone().max_evaluations(budget);
            let outcome = match value_only {
                true => minimize(|x: &[f64]| counted(x, &mut [0.0; 2]), [1.001, 0.0], optimizer),
                false => minimize(&mut counted, [-2.0, 2.0], optimizer),
            };
            if budget < if value_only { 5 } else { 1 } {
                assert_fails(outcome, "max_evaluations");
                assert_eq!(calls, 0);
                continue;
            }
            let solution = outcome.unwrap();
            assert!(solution.evaluations == calls && calls <= budget);
            assert!(solution.converged() || solution.stop == Stop::MaxEvaluations);
            assert_eq!(solution.value, bowl(&solution.x, &mut [0.0; 2]));
        }
    }
}

#[test]
fn a_run_on_batches_keeps_one_evaluation_for_all_rows() {
    for budget in 1..30 {
        let spread = Spread::new([1.0, 2.0, 3.0, 4.0, 10.0]);
        let solution =
            minimize(&spread, [0.0], Optimizer::mini_batch(2, 0.05).max_evaluations(budget))
                .unwrap();
        let calls = spread.calls.lock().unwrap().len() as u64;
        assert!(solution.evaluations == calls && (budget - 1..=budget).contains(&calls));
        approx::assert_relative_eq!(
            solution.value,
            spread.loss(solution.x[0]),
            max_relative = 1e-14
        );
    }
}

#[test]
fn time_is_checked_between_difference_probes() {
    let mut calls = 0;
    let slow_later = |x: &[f64]| {
        calls += 1;
        if calls == 250 {
            std::thread::sleep(Duration::from_millis(600));
        }
        x.iter().map(|x| x * x).sum::<f64>()
    };
    let solution = minimize(
        slow_later,
        [1.0; 100],
        Optimizer::vanilla(0.1).max_time(Duration::from_millis(500)),
    )
    .unwrap();
    assert_eq!((solution.stop, solution.iterations), (Stop::MaxTime, 0));
    assert!(calls <= 250);

    assert_eq!(
        minimize(square, [8.0], Optimizer::auto().max_time(Duration::ZERO)).unwrap().x,
        [8.0]
    );
    assert_converges(
        minimize(square, [8.0], Optimizer::auto().max_time(Duration::MAX)),
        &[0.0],
        1e-9,
    );
}

#[test]
fn tolerance_target_and_patience() {
    let halving = || Optimizer::vanilla(0.25);
    let end = |optimizer| {
        minimize(square, [8.0], optimizer).map(|solution| (solution.stop, solution.x[0])).unwrap()
    };
    assert_eq!(end(halving().tolerance(2.0)), (Stop::Tolerance, 1.0));
    assert_eq!(end(halving().target(4.0)), (Stop::Target, 2.0));

    let (steps, outcome) = path(square, &[8.0], Optimizer::momentum(0.9, 0.05).patience(3));
    let solution = outcome.unwrap();
    assert_eq!((solution.stop, &solution.x), (Stop::Patience, &steps[steps.len() - 4]));
    assert!(steps.iter().all(|x| x[0] * x[0] >= solution.value));
}

#[test]
fn a_budget_leaves_the_last_iterate_even_if_it_is_worse() {
    let solution = minimize(square, [8.0], Optimizer::vanilla(1.5).max_iterations(2)).unwrap();
    assert_eq!((solution.stop, solution.x[0]), (Stop::MaxIterations, 32.0));
}

#[test]
fn observers_combine_stop_and_fail() {
    let stop_at = |step| {
        move |progress: &Progress| {
            if progress.iterations == step {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        }
    };
    let (spread, mut seen) = (Spread::new([1.0, 2.0, 6.0]), Vec::new());
    let record = |progress: &Progress| seen.push((progress.x[0], progress.all_rows));
    let solution =
        minimize_with(&spread, [0.0], Optimizer::sgd(0.1), (stop_at(4), record)).unwrap();
    assert_eq!(
        seen.iter().map(|seen| seen.1).collect::<Vec<_>>(),
        [true, false, false, true, false]
    );
    assert_eq!(
        (solution.stop, solution.x[0], solution.value),
        (Stop::Observer, seen[4].0, spread.loss(seen[4].0))
    );

    let failing = |_: &Progress| Err::<(), _>("no space");
    assert_fails(
        minimize_with(square, [8.0], Optimizer::auto(), (failing, stop_at(0))),
        "no space",
    );
}

#[test]
fn a_stepper_survives_misuse() {
    let new = || Stepper::new([8.0], Optimizer::vanilla(0.25)).unwrap();
    assert_fails(new().finish(), "evaluated nothing");

    let mut stepper = new();
    stepper.tell(1.0);
    assert!(stepper.ask().is_none());
    assert_fails(stepper.finish(), "call ask");

    let mut stepper = new();
    for _ in 0..2 {
        stepper.ask().unwrap().gradient[0] = 99.0;
        let request = stepper.ask().unwrap();
        assert_eq!(request.gradient, [0.0]);
        let value = square(request.x, request.gradient);
        stepper.tell(value);
    }
    stepper.ask();
    let solution = std::thread::spawn(move || stepper.finish()).join().unwrap().unwrap();
    assert_eq!((solution.x[0], solution.stop), (4.0, Stop::Observer));
}

#[test]
fn a_solution_reads_well() {
    let solution = minimize(square, [1.0], Optimizer::vanilla(0.25).max_iterations(2)).unwrap();
    let text = "stopped by max_iterations after 2 iterations and 3 evaluations\n  value          0.0625\n  gradient norm  5.0e-1\n  x              [0.25]";
    assert_eq!(solution.to_string(), text);
}
