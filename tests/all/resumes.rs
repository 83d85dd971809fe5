//! A resumed run verifies its objective, and keeps to its budgets.

use crate::custom_solvers::create_conjugate_gradient;
use crate::support::*;
use std::cell::{Cell, RefCell};
use std::ops::ControlFlow;
use thalweg::models::{Curve, LinearRegression, LogisticRegression, Network};
use thalweg::{
    BoxError, Checkpoint, Error, ErrorKind, Observer, Optimizer, Progress, Rate, Solution, Stepper,
    Stop, autodiff_rows, constrained, minimize, minimize_with, residuals,
};

/// The checkpoints of a run: one at each iterate, and one at its end.
#[derive(Default)]
pub struct CheckpointLog(pub Vec<Checkpoint>);

impl Observer for CheckpointLog {
    fn observe(&mut self, progress: &Progress) -> Result<ControlFlow<()>, BoxError> {
        self.0.push(progress.checkpoint());
        Ok(ControlFlow::Continue(()))
    }

    fn finish(&mut self, progress: &Progress) -> Result<(), BoxError> {
        self.0.push(progress.checkpoint());
        Ok(())
    }
}

type Targets = [f64; 4];

const XS: [f64; 4] = [1.0, 2.0, 3.0, 4.0];
const TARGETS: Targets = [1.0, 3.0, 4.0, 8.0];
const START: [f64; 2] = [-1.2, 1.0];

/// The mean squared error of the line p₀ + p₁x.
fn compute_line_loss(targets: Targets, p: &[f64], gradient: &mut [f64]) -> f64 {
    let mut value = 0.0;
    for (x, target) in XS.into_iter().zip(targets) {
        let error = p[0] + p[1] * x - target;
        value += error * error / 4.0;
        gradient[0] += error / 2.0;
        gradient[1] += error * x / 2.0;
    }
    value
}

/// Fits a line to the targets from zeros, through one form of objective.
type FitLine = fn(Targets, Optimizer, &mut CheckpointLog) -> Result<Solution, Error>;

const WITH_GRADIENT: FitLine = |targets, optimizer, log| {
    let loss = |p: &[f64], gradient: &mut [f64]| compute_line_loss(targets, p, gradient);
    minimize_with(loss, [0.0; 2], optimizer, log)
};
const VALUE_ONLY: FitLine = |targets, optimizer, log| {
    minimize_with(
        |p: &[f64]| compute_line_loss(targets, p, &mut [0.0; 2]),
        [0.0; 2],
        optimizer,
        log,
    )
};
const RESIDUALS: FitLine = |targets, optimizer, log| {
    let errors = |p: &[f64], errors: &mut [f64]| {
        (0..4).for_each(|i| errors[i] = p[0] + p[1] * XS[i] - targets[i]);
    };
    minimize_with(residuals(4, errors), [0.0; 2], optimizer, log)
};
const ROWS: FitLine = |targets, optimizer, log| {
    let loss = autodiff_rows(4, |p, i| (p[0] + p[1] * XS[i] - targets[i]).powi(2));
    minimize_with(loss, [0.0; 2], optimizer, log)
};
const CURVE: FitLine = |targets, optimizer, log| {
    let line = Curve::new(|p, x: f64| p[0] + p[1] * x, &XS, &targets)?;
    Ok(line.fit_with([0.0; 2], optimizer, log)?.solution)
};
const REGRESSION: FitLine = |targets, optimizer, log| {
    Ok(LinearRegression::new(&XS, 1, &targets)?.fit_with(optimizer, log)?.solution)
};
const NETWORK: FitLine = |targets, optimizer, log| {
    Ok(Network::regressor(&XS, 1, &targets)?.hidden([4]).fit_with(optimizer, log)?.solution)
};

/// With `COUNT` copies of the constraint p₁ ≤ 2. Over 400 of them select the augmented Lagrangian method.
fn fit_constrained_line<const COUNT: usize>(
    targets: Targets,
    optimizer: Optimizer,
    log: &mut CheckpointLog,
) -> Result<Solution, Error> {
    let loss = |p: &[f64], gradient: &mut [f64]| compute_line_loss(targets, p, gradient);
    let slopes = |p: &[f64], values: &mut [f64]| values.fill(p[1]);
    let problem =
        constrained(loss).subject_to_all(slopes, [f64::NEG_INFINITY; COUNT], [2.0; COUNT]);
    minimize_with(problem, [0.0; 2], optimizer, log)
}

/// Every method, with each form of objective that changes what a checkpoint holds.
fn list_cases() -> Vec<(&'static str, FitLine, Optimizer)> {
    let on_batches = |optimizer: Optimizer| optimizer.batch_size(2).max_epochs(6);
    vec![
        ("bfgs", WITH_GRADIENT, Optimizer::bfgs()),
        ("bfgs with l1", WITH_GRADIENT, Optimizer::bfgs().l1(0.1).bound(1, ..=2.0)),
        ("bfgs by differences", VALUE_ONLY, Optimizer::bfgs()),
        ("lbfgs", WITH_GRADIENT, Optimizer::lbfgs()),
        ("lbfgs by differences", VALUE_ONLY, Optimizer::lbfgs()),
        ("levenberg_marquardt", CURVE, Optimizer::levenberg_marquardt()),
        ("levenberg_marquardt by differences", RESIDUALS, Optimizer::levenberg_marquardt()),
        ("newton", REGRESSION, Optimizer::auto()),
        ("lbfgs on a regression", REGRESSION, Optimizer::lbfgs()),
        ("sqp", fit_constrained_line::<1>, Optimizer::sqp()),
        ("augmented_lagrangian", fit_constrained_line::<401>, Optimizer::auto()),
        ("custom solver", WITH_GRADIENT, create_conjugate_gradient()),
        ("custom solver by differences", VALUE_ONLY, create_conjugate_gradient()),
        ("momentum", WITH_GRADIENT, Optimizer::momentum(0.8, 0.1)),
        ("momentum by differences", VALUE_ONLY, Optimizer::momentum(0.8, 0.1)),
        (
            "automatic rate",
            WITH_GRADIENT,
            Optimizer::nesterov(0.9, Rate::auto()).max_iterations(20),
        ),
        ("sgd", ROWS, Optimizer::sgd(0.01).max_epochs(3)),
        ("adam", ROWS, on_batches(Optimizer::adam(0.1).full_pass_every(2))),
        ("prodigy on a regression", REGRESSION, on_batches(Optimizer::vanilla(Rate::auto()))),
        ("adam on a network", NETWORK, on_batches(Optimizer::adam(0.01))),
    ]
}

/// The uninterrupted solution, and the checkpoints at each iterate and after each of the first 60 evaluations.
fn collect_checkpoints(fit_line: FitLine, optimizer: &Optimizer) -> (Solution, Vec<Checkpoint>) {
    let mut log = CheckpointLog::default();
    let solution = fit_line(TARGETS, optimizer.clone(), &mut log).unwrap();
    for budget in 5..solution.evaluations.min(60) {
        let mut interrupted = CheckpointLog::default();
        fit_line(TARGETS, optimizer.clone().max_evaluations(budget), &mut interrupted).unwrap();
        log.0.extend(interrupted.0.pop());
    }
    (solution, log.0)
}

fn resume(
    fit_line: FitLine,
    targets: Targets,
    optimizer: &Optimizer,
    checkpoint: &Checkpoint,
) -> Result<Solution, Error> {
    fit_line(targets, optimizer.clone().resume(checkpoint.clone()), &mut CheckpointLog::default())
}

#[test]
fn resume_on_the_same_data_equals_the_uninterrupted_run() {
    for (name, fit_line, optimizer) in list_cases() {
        let (expected, checkpoints) = collect_checkpoints(fit_line, &optimizer);
        for (index, checkpoint) in checkpoints.iter().enumerate() {
            let resumed = resume(fit_line, TARGETS, &optimizer, checkpoint);
            assert_eq!(resumed.unwrap(), expected, "{name}, checkpoint {index}");
        }
    }
}

#[test]
fn resume_of_an_f32_fit_equals_the_uninterrupted_fit() {
    let features: Vec<f32> = (0..3000_u16).map(|k| f32::from(k).powi(2).sin()).collect();
    let targets: Vec<f32> = features.chunks(3).map(|row| row[0] + row[1] * row[2]).collect();
    let labels: Vec<bool> = targets.iter().map(|&target| target > 0.1).collect();
    let regression = LinearRegression::new(&features, 3, &targets).unwrap();
    let classifier = LogisticRegression::new(&features, 3, &labels).unwrap();
    let fit = |model_index, optimizer, checkpoints: &mut Vec<Checkpoint<f32>>| {
        let save = |progress: &Progress<f32>| checkpoints.push(progress.checkpoint());
        match model_index {
            0 => regression.fit_with(optimizer, save).unwrap().solution,
            1 => regression.clone().l1(0.01).fit_with(optimizer, save).unwrap().solution,
            _ => classifier.fit_with(optimizer, save).unwrap().solution,
        }
    };
    for model_index in 0..3 {
        let mut checkpoints = Vec::new();
        let expected = fit(model_index, Optimizer::auto(), &mut checkpoints);
        for checkpoint in checkpoints {
            assert_eq!(
                fit(model_index, Optimizer::auto().resume(checkpoint), &mut Vec::new()),
                expected
            );
        }
    }
}

#[test]
fn resume_on_changed_data_is_refused_or_gives_the_new_solution() {
    // The reversed targets have the same loss at zero, and differ there only in the gradient.
    for targets in [[8.0, 4.0, 3.0, 1.0], [1.0, 3.0, 4.0, 8.001]] {
        for (name, fit_line, optimizer) in list_cases() {
            let expected =
                fit_line(targets, optimizer.clone(), &mut CheckpointLog::default()).unwrap();
            let (_, checkpoints) = collect_checkpoints(fit_line, &optimizer);
            let mut refusal_count = 0;
            for (index, checkpoint) in checkpoints.iter().enumerate() {
                let context = format!("{name}, checkpoint {index}, targets {targets:?}");
                match resume(fit_line, targets, &optimizer, checkpoint) {
                    Ok(solution) => {
                        let distance = solution
                            .x
                            .iter()
                            .zip(&expected.x)
                            .map(|(a, b)| (a - b).abs())
                            .sum::<f64>();
                        assert!(
                            distance < 1e-6 && solution.stop == expected.stop,
                            "{context}: {solution}\n{expected}"
                        );
                    }
                    Err(error) => {
                        assert!(
                            error.to_string().contains("has changed since the checkpoint"),
                            "{context}: {error}"
                        );
                        assert!(
                            matches!(error.kind(), ErrorKind::Checkpoint(_))
                                && error.best().is_none()
                        );
                        refusal_count += 1;
                    }
                }
            }
            assert!(refusal_count > 0, "{name}");
        }
    }
}

/// Under finite differences only the values are compared, and these two are equal.
#[test]
fn resume_from_an_old_minimum_with_the_same_value_finds_the_new_minimum() {
    for (fit_line, optimizer) in [
        (VALUE_ONLY, Optimizer::auto()),
        (VALUE_ONLY, Optimizer::momentum(0.8, 0.1)),
        (VALUE_ONLY, create_conjugate_gradient()),
        (RESIDUALS, Optimizer::auto()),
    ] {
        let mut log = CheckpointLog::default();
        assert_converges(
            fit_line([1.0, -1.0, -1.0, 1.0], optimizer.clone(), &mut log),
            &[0.0; 2],
            1e-9,
        );
        for checkpoint in &log.0 {
            match resume(fit_line, [1.0; 4], &optimizer, checkpoint) {
                Ok(solution) => drop(assert_converges(Ok(solution), &[1.0, 0.0], 1e-6)),
                Err(error) => assert!(matches!(error.kind(), ErrorKind::Checkpoint(_)), "{error}"),
            }
        }
    }
}

#[test]
fn resume_accepts_differences_at_the_level_of_rounding() {
    let targets = [1.0 + 4.0 * f64::EPSILON, 3.0_f64.next_down(), 4.0, 8.0_f64.next_up()];
    for (name, fit_line, optimizer) in list_cases() {
        let (expected, checkpoints) = collect_checkpoints(fit_line, &optimizer);
        for (index, checkpoint) in checkpoints.iter().enumerate() {
            let solution = resume(fit_line, targets, &optimizer, checkpoint);
            let solution =
                solution.unwrap_or_else(|error| panic!("{name}, checkpoint {index}: {error}"));
            assert_eq!(solution.stop, expected.stop, "{name}, checkpoint {index}");
            assert_near(&solution.x, &expected.x, 1e-6);
        }
    }
}

#[test]
fn resume_converges_if_every_value_has_shifted_by_many_rounding_errors() {
    for optimizer in [
        Optimizer::auto(),
        Optimizer::sqp(),
        Optimizer::momentum(0.8, 0.1),
        create_conjugate_gradient(),
    ] {
        for uses_differences in [false, true] {
            let run = |offset: f64, optimizer: Optimizer, log: &mut CheckpointLog| {
                let loss = |p: &[f64], gradient: &mut [f64]| {
                    compute_line_loss(TARGETS, p, gradient) + offset
                };
                match uses_differences {
                    true => {
                        minimize_with(|p: &[f64]| loss(p, &mut [0.0; 2]), [0.0; 2], optimizer, log)
                    }
                    false => minimize_with(loss, [0.0; 2], optimizer, log),
                }
            };
            let mut log = CheckpointLog::default();
            run(0.0, optimizer.clone(), &mut log).unwrap();
            for checkpoint in log.0 {
                for offset in [-4e-12, 4e-12] {
                    let optimizer = optimizer.clone().resume(checkpoint.clone());
                    assert_converges(
                        run(offset, optimizer, &mut CheckpointLog::default()),
                        &[-1.5, 2.2],
                        1e-6,
                    );
                }
            }
        }
    }
}

#[test]
fn resume_accepts_rounding_differences_where_the_value_is_zero() {
    let mut log = CheckpointLog::default();
    WITH_GRADIENT([0.1, 0.2, 0.3, 0.4], Optimizer::auto(), &mut log).unwrap();
    let solution =
        resume(WITH_GRADIENT, XS.map(|x| 0.1 * x), &Optimizer::auto(), log.0.last().unwrap());
    assert_converges(solution, &[0.0, 0.1], 1e-9);
}

#[test]
fn resume_refuses_a_changed_constraint_or_penalty() {
    let run = |normal: [f64; 2], optimizer: Optimizer, log: &mut CheckpointLog| {
        let problem = constrained(rosenbrock)
            .subject_to(move |x: &[f64]| normal[0] * x[0] + normal[1] * x[1], ..=1.0);
        minimize_with(problem, START, optimizer, log)
    };
    let mut log = CheckpointLog::default();
    run([1.0, 1.0], Optimizer::auto(), &mut log).unwrap();
    for checkpoint in log.0 {
        let resumed =
            run([2.0, 1.0], Optimizer::auto().resume(checkpoint), &mut CheckpointLog::default());
        assert_fails(resumed, "constraint 0 at the stored point has changed");
    }

    let classifier = |strength| {
        LogisticRegression::new(&XS, 1, &[false, true, false, true]).unwrap().l2(strength)
    };
    let mut log = CheckpointLog::default();
    classifier(0.1).fit_with(Optimizer::auto(), &mut log).unwrap();
    assert_fails(
        classifier(1.0).fit(Optimizer::auto().resume(log.0.pop().unwrap())),
        "has changed",
    );
}

#[test]
fn resume_counts_up_to_eight_noise_samples_but_not_the_first_evaluation() {
    let random = RefCell::new(fastrand::Rng::with_seed(1));
    let call_count = Cell::new(0);
    let run = |noise_level: f64, offset: f64, optimizer: Optimizer, log: &mut CheckpointLog| {
        let objective = |x: &[f64], gradient: &mut [f64]| {
            call_count.update(|count| count + 1);
            let sample_noise = || noise_level * (random.borrow_mut().f64() - 0.5);
            gradient[0] = 2.0 * x[0] + sample_noise();
            x[0] * x[0] + offset + sample_noise()
        };
        call_count.set(0);
        minimize_with(objective, [8.0], optimizer, log)
    };
    for (noise_level, expected_samples) in [(0.0, 0..=0), (1e-6, 1..=8), (1e-2, 1..=8)] {
        let optimizer = Optimizer::adam(0.01).max_iterations(200);
        let mut log = CheckpointLog::default();
        let uninterrupted = run(noise_level, 0.0, optimizer.clone(), &mut log).unwrap();
        for checkpoint in log.0 {
            // Adam makes one evaluation at the start, and one in each iteration.
            let stored_count = checkpoint.iterations() + 1;
            let optimizer = optimizer.clone().resume(checkpoint);
            let solution =
                run(noise_level, 0.0, optimizer.clone(), &mut CheckpointLog::default()).unwrap();
            assert_eq!(solution.evaluations, stored_count + call_count.get() - 1);
            assert!(expected_samples.contains(&(solution.evaluations - uninterrupted.evaluations)));

            assert_fails(
                run(noise_level, 10.0, optimizer, &mut CheckpointLog::default()),
                "has changed",
            );
            assert_eq!(call_count.get(), 9);
        }
    }
}

#[test]
fn a_resumed_stepper_makes_one_extra_request_at_the_stored_point() {
    let run = |optimizer: Optimizer, offset: f64| {
        let mut stepper = Stepper::new(START, optimizer).unwrap();
        let mut points = Vec::new();
        while let Some(request) = stepper.ask() {
            points.push(request.x.to_vec());
            let value = rosenbrock(request.x, request.gradient);
            stepper.tell(value + offset);
        }
        (points, stepper.checkpoint(), stepper.finish())
    };
    for optimizer in [Optimizer::auto(), Optimizer::adam(0.01).max_iterations(20)] {
        let (all_points, _, expected) = run(optimizer.clone(), 0.0);
        let (first_points, checkpoint, stored) = run(optimizer.clone().max_iterations(5), 0.0);
        let (last_points, _, resumed) = run(optimizer.clone().resume(checkpoint.clone()), 0.0);
        assert_eq!(last_points[0], stored.unwrap().x);
        assert_eq!([&first_points[..], &last_points[1..]].concat(), all_points);
        assert_eq!(resumed.unwrap(), expected.unwrap());
        assert_fails(run(optimizer.resume(checkpoint), 1.0).2, "has changed");
    }
}

#[test]
fn resume_within_an_iteration_takes_no_step_beyond_max_iterations() {
    let run = |form: &str, optimizer: Optimizer, log: &mut CheckpointLog| match form {
        "gradient" => minimize_with(rosenbrock, START, optimizer, log),
        "value" => minimize_with(rosenbrock_value, START, optimizer, log),
        _ => {
            let errors = |x: &[f64], r: &mut [f64]| {
                r.copy_from_slice(&[1.0 - x[0], 10.0 * (x[1] - x[0] * x[0])])
            };
            minimize_with(residuals(2, errors), START, optimizer, log)
        }
    };
    for (form, optimizer) in [
        ("gradient", Optimizer::bfgs()),
        ("gradient", Optimizer::lbfgs()),
        ("gradient", Optimizer::sqp()),
        ("gradient", Optimizer::vanilla(Rate::auto())),
        ("gradient", create_conjugate_gradient()),
        ("value", Optimizer::auto()),
        ("residuals", Optimizer::auto()),
    ] {
        for budget in 5..50 {
            let mut log = CheckpointLog::default();
            let stopped = run(form, optimizer.clone().max_evaluations(budget), &mut log).unwrap();
            let optimizer =
                optimizer.clone().max_iterations(stopped.iterations).resume(log.0.pop().unwrap());
            let resumed = run(form, optimizer, &mut log).unwrap();
            assert_eq!(
                (resumed.iterations, &resumed.x),
                (stopped.iterations, &stopped.x),
                "{}",
                stopped.method
            );
            assert!(resumed.stop == Stop::MaxIterations || resumed.converged());
        }
    }
}

#[test]
fn the_count_of_constraint_calls_continues_after_a_resume() {
    let call_count = Cell::new(0);
    let create_problem = || {
        let disc = |x: &[f64]| {
            call_count.update(|count| count + 1);
            x[0] * x[0] + x[1] * x[1]
        };
        constrained(rosenbrock).subject_to(disc, ..=1.0)
    };
    let mut log = CheckpointLog::default();
    let optimizer = Optimizer::auto().max_evaluations(60);
    let expected = minimize_with(create_problem(), START, optimizer.clone(), &mut log).unwrap();
    assert_eq!(expected.stop, Stop::MaxEvaluations);
    let uninterrupted_count = call_count.take();
    let resumed = minimize(create_problem(), START, optimizer.resume(log.0[2].clone())).unwrap();
    assert_eq!(resumed, expected);
    assert!(call_count.get() < uninterrupted_count - 10);
}
