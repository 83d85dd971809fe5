//! `Optimizer::from_solver`, with a correct solver and with faulty ones.

use crate::support::*;
use std::cell::Cell;
use std::ops::ControlFlow;
use std::time::Duration;
use thalweg::models::LinearRegression;
use thalweg::{
    BoxError, Error, ErrorKind, Evaluator, Interrupt, Iterates, NamedArrays, Optimizer, Progress,
    Scalar, Solver, StepOutcome, Stepper, Stop, TestReport, TestTrigger, constrained, minimize,
    minimize_with, residuals,
};

/// Polak–Ribière+ conjugate gradients, with bisection for the strong Wolfe conditions.
#[derive(Clone, Default)]
pub struct ConjugateGradient {
    gradient: Vec<f64>,
    direction: Vec<f64>,
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn to_f64<T: Scalar>(values: &[T]) -> Vec<f64> {
    values.iter().map(|value| value.as_f64()).collect()
}

fn add_scaled<T: Scalar>(a: &[T], factor: f64, b: &[f64]) -> Vec<T> {
    a.iter().zip(b).map(|(a, b)| T::from_f64(a.as_f64() + factor * b)).collect()
}

impl<T: Scalar> Solver<T> for ConjugateGradient {
    fn name(&self) -> &str {
        "conjugate_gradient"
    }

    fn step(
        &mut self,
        iterates: &mut Iterates<T>,
        evaluator: &mut Evaluator<T>,
    ) -> Result<StepOutcome, Interrupt> {
        let current = iterates.current();
        let gradient = to_f64(&evaluator.project_gradient(current));
        let mut direction: Vec<f64> = gradient.iter().map(|entry| -entry).collect();
        let beta = (dot(&gradient, &gradient) - dot(&gradient, &self.gradient))
            / dot(&self.gradient, &self.gradient);
        let conjugate = add_scaled(&direction, beta, &self.direction);
        if beta > 0.0 && dot(&gradient, &conjugate) < 0.0 {
            direction = conjugate;
        }
        let initial_derivative = dot(&gradient, &direction);
        let mut bracket = 0.0..f64::INFINITY;
        for _ in 0..60 {
            let step_length =
                f64::midpoint(bracket.start, bracket.end).min(2.0 * bracket.start + 1.0);
            let trial = evaluator.evaluate(&add_scaled(current.x(), step_length, &direction))?;
            let derivative = dot(&to_f64(&evaluator.project_gradient(&trial)), &direction);
            let max_value = current.value().as_f64() + 1e-4 * step_length * initial_derivative;
            let has_decreased = trial.is_finite() && trial.value().as_f64() <= max_value;
            if !has_decreased || derivative > -0.1 * initial_derivative {
                bracket.end = step_length;
            } else if derivative < 0.1 * initial_derivative {
                bracket.start = step_length;
            } else {
                *self = Self { gradient, direction };
                return Ok(iterates.accept(trial, step_length));
            }
        }
        Ok(StepOutcome::Test(TestTrigger::Stalled))
    }

    fn restart(&mut self, _: TestReport, _: &Iterates<T>, _: &Evaluator<T>) -> Result<(), Error> {
        *self = Self::default();
        Ok(())
    }

    // The names are also those of the run's own arrays, from which they must be kept apart.
    fn save<'a>(&'a self, arrays: &mut NamedArrays<'a>) {
        arrays.push("gradient", &self.gradient);
        arrays.push("x", &self.direction);
    }

    fn load(&mut self, arrays: &NamedArrays, _: &mut Iterates<T>) -> Result<(), Error> {
        self.gradient = arrays.values("gradient").unwrap().to_vec();
        self.direction = arrays.values("x").unwrap().to_vec();
        Ok(())
    }
}

pub fn create_conjugate_gradient<T: Scalar>() -> Optimizer<T> {
    Optimizer::from_solver(ConjugateGradient::default())
}

type StepFunction = fn(&mut Iterates, &mut Evaluator) -> Result<StepOutcome, Interrupt>;

/// A solver with no state, which implements only the required methods.
#[derive(Clone)]
struct Stateless(StepFunction);

impl Solver for Stateless {
    fn name(&self) -> &str {
        "stateless"
    }

    fn step(
        &mut self,
        iterates: &mut Iterates,
        evaluator: &mut Evaluator,
    ) -> Result<StepOutcome, Interrupt> {
        self.0(iterates, evaluator)
    }
}

fn create_stateless(step: StepFunction) -> Optimizer {
    Optimizer::from_solver(Stateless(step))
}

/// Accepts x − rate·g, whatever its value.
fn take_gradient_step(
    iterates: &mut Iterates,
    evaluator: &mut Evaluator,
    rate: f64,
) -> Result<StepOutcome, Interrupt> {
    let current = iterates.current();
    let trial = evaluator.evaluate(&add_scaled(current.x(), -rate, current.gradient()))?;
    Ok(iterates.accept(trial, rate))
}

const START: [f64; 2] = [-1.2, 1.0];

#[test]
fn from_solver_converges_on_every_form_of_objective() {
    let optimizer = create_conjugate_gradient;
    let solution = assert_converges(minimize(rosenbrock, START, optimizer()), &[1.0; 2], 1e-7);
    assert_eq!((solution.stop, &*solution.method), (Stop::Stationary, "conjugate_gradient"));
    assert!(solution.evidence.is_some());
    assert_converges(minimize(rosenbrock_value, START, optimizer()), &[1.0; 2], 1e-6);
    assert_converges(minimize(rosenbrock, START.repeat(25), optimizer()), &[1.0; 50], 1e-7);

    let two_residuals = residuals(2, |x: &[f64], r: &mut [f64]| {
        r.copy_from_slice(&[1.0 - x[0], 10.0 * (x[1] - x[0] * x[0])]);
    });
    assert_converges(minimize(two_residuals, START, optimizer()), &[1.0; 2], 1e-6);
    assert_converges(minimize(Spread::new([1.0, 2.0, 6.0]), [0.0], optimizer()), &[3.0], 1e-8);

    let line = LinearRegression::new(&[1.0, 2.0, 3.0, 4.0], 1, &[1.0, 3.0, 4.0, 8.0]).unwrap();
    assert_near(&line.fit(optimizer()).unwrap().weights, &[2.2], 1e-7);
}

#[test]
fn from_solver_converges_in_f32() {
    let start = [-1.2_f32, 1.0];
    assert_converges(minimize(rosenbrock, start, create_conjugate_gradient()), &[1.0; 2], 1e-3);
    let value_only = |x: &[f32]| (x[0] - 3.0).cosh() + (x[1] + 2.0).powi(2);
    assert_converges(minimize(value_only, start, create_conjugate_gradient()), &[3.0, -2.0], 1e-2);
}

#[test]
fn from_solver_converges_at_any_scale_and_from_its_own_solution() {
    for (scale, offset) in [(1e-6, 0.0), (1e6, 0.0), (1.0, 1e3)] {
        let objective = affine(rosenbrock, scale, offset);
        let first = minimize(&objective, START, create_conjugate_gradient());
        let first = assert_converges(first, &[1.0; 2], 1e-5);
        assert_converges(
            minimize(&objective, first.x, create_conjugate_gradient()),
            &[1.0; 2],
            1e-5,
        );
    }
}

#[test]
fn from_solver_leaves_a_saddle() {
    let saddle = |x: &[f64], gradient: &mut [f64]| {
        gradient.copy_from_slice(&[2.0 * x[0], 4.0 * x[1] * (x[1] * x[1] - 1.0)]);
        x[0] * x[0] + (x[1] * x[1] - 1.0).powi(2)
    };
    for start in [[0.0, 0.0], [1.0, 0.0]] {
        let solution = minimize(saddle, start, create_conjugate_gradient()).unwrap();
        assert!(solution.converged() && solution.value < 1e-14, "{solution}");
    }
}

#[test]
fn from_solver_names_the_cause_of_a_failure() {
    let linear = curve(|x: f64| (x, 1.0));
    let error = minimize(linear, [1.0], create_conjugate_gradient()).unwrap_err();
    assert_eq!(*error.kind(), ErrorKind::Unbounded);

    let wrong_sign = curve(|x: f64| (x * x, -2.0 * x));
    let error = minimize(wrong_sign, [1.0], create_conjugate_gradient()).unwrap_err();
    assert!(matches!(error.kind(), ErrorKind::WrongGradient { .. }), "{error}");

    let fails_near_minimum = |x: &[f64]| -> Result<f64, BoxError> {
        if x[0] > 0.0 { Err("no data".into()) } else { Ok(rosenbrock_value(x)) }
    };
    let error = minimize(fails_near_minimum, START, create_conjugate_gradient()).unwrap_err();
    assert!(matches!(error.kind(), ErrorKind::Objective(_)), "{error}");
    assert_eq!(error.best().unwrap().method, "conjugate_gradient");
}

/// Retries after every interrupt, where it should return it.
fn ignore_interrupts(
    iterates: &mut Iterates,
    evaluator: &mut Evaluator,
) -> Result<StepOutcome, Interrupt> {
    let outcome = (0..3).find_map(|_| take_gradient_step(iterates, evaluator, 1e-3).ok());
    Ok(outcome.unwrap_or(StepOutcome::Rejected))
}

#[test]
fn max_evaluations_bounds_the_calls_even_if_the_solver_ignores_interrupts() {
    for optimizer in [create_conjugate_gradient(), create_stateless(ignore_interrupts)] {
        for budget in 5..120 {
            let call_count = Cell::new(0);
            let value_only = |x: &[f64]| {
                call_count.update(|count| count + 1);
                rosenbrock_value(x)
            };
            let with_gradient = |x: &[f64], gradient: &mut [f64]| {
                call_count.update(|count| count + 1);
                rosenbrock(x, gradient)
            };
            let optimizer = optimizer.clone().max_evaluations(budget);
            for (solution, call_count) in [
                (minimize(value_only, START, optimizer.clone()).unwrap(), call_count.take()),
                (minimize(with_gradient, START, optimizer).unwrap(), call_count.take()),
            ] {
                assert_eq!(
                    (solution.stop, solution.evaluations),
                    (Stop::MaxEvaluations, call_count)
                );
                assert!(call_count <= budget, "{call_count} calls under a budget of {budget}");
                assert_eq!(solution.value, rosenbrock_value(&solution.x));
            }
        }
    }
}

#[test]
fn a_solver_that_ignores_objective_errors_converges_only_at_the_minimum() {
    let run = |failing_calls: std::ops::Range<u64>| {
        let mut call_count = 0;
        let objective = |x: &[f64], gradient: &mut [f64]| -> Result<f64, BoxError> {
            call_count += 1;
            if failing_calls.contains(&call_count) {
                Err("no data".into())
            } else {
                Ok(square(x, gradient))
            }
        };
        minimize(objective, [1.0], create_stateless(ignore_interrupts))
    };
    assert_converges(run(3..4), &[0.0], 1e-9);
    let error = run(3..u64::MAX).unwrap_err();
    assert!(matches!(error.kind(), ErrorKind::Objective(_)), "{error}");
}

#[test]
fn from_solver_applies_each_stopping_rule() {
    let run = |optimizer| minimize(rosenbrock, START, optimizer).unwrap();
    let optimizer = create_conjugate_gradient;
    let solution = run(optimizer().max_iterations(4));
    assert_eq!((solution.stop, solution.iterations), (Stop::MaxIterations, 4));
    let solution = run(optimizer().max_epochs(4));
    assert_eq!((solution.stop, solution.iterations), (Stop::MaxEpochs, 4));
    let solution = run(optimizer().max_time(Duration::ZERO));
    assert_eq!((solution.stop, solution.evaluations), (Stop::MaxTime, 1));
    let solution = run(optimizer().target(0.5));
    assert!(solution.stop == Stop::Target && solution.value <= 0.5);
    let solution = run(optimizer().tolerance(1e-3));
    assert!(solution.stop == Stop::Tolerance && solution.gradient_norm <= 1e-3);

    let ascent =
        create_stateless(|iterates, evaluator| take_gradient_step(iterates, evaluator, -1e-5));
    let solution = run(ascent.patience(3));
    assert_eq!(
        (solution.stop, solution.iterations, &solution.x[..]),
        (Stop::Patience, 3, &START[..])
    );
}

#[test]
fn from_solver_evaluates_only_within_the_bounds() {
    let bounded = |x: &[f64]| {
        assert!((-1.0..=0.5).contains(&x[0]) && (0.0..=2.0).contains(&x[1]), "{x:?}");
        rosenbrock_value(x)
    };
    let optimizer = create_conjugate_gradient().bounds([-1.0, 0.0], [0.5, 2.0]);
    assert_converges(minimize(bounded, START, optimizer), &[0.5, 0.25], 1e-7);
    let optimizer = create_conjugate_gradient().fix(0, 2.0);
    assert_converges(minimize(rosenbrock, START, optimizer), &[2.0, 4.0], 1e-7);

    let far_outside = create_stateless(|iterates, evaluator| {
        assert_eq!([evaluator.bounds(0), evaluator.bounds(1)], [(-1.0, 0.5), (0.0, 2.0)]);
        let x = [f64::INFINITY, -1e300];
        let point = evaluator.evaluate(&x)?;
        assert_eq!((point.x(), point.value()), (&[0.5, 0.0][..], evaluator.evaluate_value(&x)?));
        Ok(iterates.accept(point, 1.0))
    });
    let optimizer = far_outside.bounds([-1.0, 0.0], [0.5, 2.0]).max_iterations(1);
    assert_eq!(minimize(bounded, START, optimizer).unwrap().x, [0.5, 0.0]);
}

#[test]
fn observers_see_every_iterate_and_its_rate_and_can_stop_the_run() {
    let halving =
        create_stateless(|iterates, evaluator| take_gradient_step(iterates, evaluator, 0.25));
    let mut records = Vec::new();
    let observer = |progress: &Progress| {
        records.push((progress.iterations, progress.evaluations, progress.x[0], progress.rate));
        if progress.x[0] <= 2.0 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    let solution = minimize_with(square, [8.0], halving, observer).unwrap();
    assert_eq!((solution.stop, solution.x[0]), (Stop::Observer, 2.0));
    assert_eq!(records, [(0, 1, 8.0, 0.0), (1, 2, 4.0, 0.25), (2, 3, 2.0, 0.25)]);
}

#[test]
fn from_solver_refuses_what_it_cannot_honour() {
    let optimizer = create_conjugate_gradient;
    let on_a_line = constrained(rosenbrock).subject_to(|x: &[f64]| x[0] + x[1], ..=1.0);
    assert_fails(
        minimize(on_a_line, START, optimizer()),
        "conjugate_gradient cannot honour constraints",
    );
    assert_fails(minimize(rosenbrock, START, optimizer().l1(0.1)), "remove l1");
    assert_fails(
        minimize(Spread::new([1.0, 2.0]), [0.0], optimizer().batch_size(1)),
        "remove batch_size",
    );
    assert_fails(minimize(rosenbrock, START, optimizer().clip(1.0)), "remove clip");
    assert_fails(minimize(rosenbrock, START, optimizer().history(3)), "history");
    assert_fails(Stepper::new(START, optimizer()), "use minimize");
    assert_fails(optimizer().updater(2), "conjugate_gradient");
}

/// Solvers that never lower the value themselves.
const FAULTY_STEPS: [(&str, StepFunction); 9] = [
    ("rejects", |_, _| Ok(StepOutcome::Rejected)),
    ("claims convergence", |_, _| Ok(StepOutcome::Test(TestTrigger::Converging))),
    ("claims the tolerance", |_, _| Ok(StepOutcome::Test(TestTrigger::ToleranceMet))),
    ("stalls", |_, _| Ok(StepOutcome::Test(TestTrigger::Stalled))),
    ("never evaluates", |iterates, _| Ok(iterates.accept(iterates.current().clone(), 0.0))),
    ("takes zero steps", |iterates, evaluator| take_gradient_step(iterates, evaluator, 0.0)),
    ("ascends slowly", |iterates, evaluator| take_gradient_step(iterates, evaluator, -1e-7)),
    ("ascends to overflow", |iterates, evaluator| take_gradient_step(iterates, evaluator, -1.0)),
    ("returns to one point", |iterates, evaluator| {
        let point = evaluator.evaluate(&[3.0, -3.0])?;
        Ok(iterates.accept(point, 1.0))
    }),
];

/// The convergence test moves the run by its own steps, so some of these do reach the minimum.
#[test]
fn a_faulty_solver_ends_at_the_minimum_or_with_an_error() {
    let mut convergence_count = 0;
    let mut error_count = 0;
    for (name, step) in FAULTY_STEPS {
        let optimizer = create_stateless(step);
        for outcome in [
            minimize(rosenbrock, START, optimizer.clone()),
            minimize(rosenbrock_value, START, optimizer.clone()),
            minimize(rosenbrock, START, optimizer.clone().tolerance(1e-9)),
            minimize(rosenbrock, START, optimizer.max_iterations(u64::MAX)),
        ] {
            match outcome {
                Ok(solution) => {
                    assert!(solution.converged(), "{name}: {solution}");
                    assert_near(&solution.x, &[1.0; 2], 1e-6);
                    convergence_count += 1;
                }
                Err(error) => {
                    assert!(!matches!(error.kind(), ErrorKind::SafetyCap { .. }), "{name}");
                    let best = error.best().unwrap();
                    assert!(best.value <= rosenbrock_value(&START), "{name}: {best}");
                    assert_eq!(best.value, rosenbrock_value(&best.x), "{name}");
                    error_count += 1;
                }
            }
        }
    }
    assert!(convergence_count >= 8 && error_count >= 8, "{convergence_count} and {error_count}");
}

#[test]
fn exhausted_converges_only_at_a_minimum() {
    let exhausted = create_stateless(|_, _| Ok(StepOutcome::Test(TestTrigger::Exhausted)));
    let error = minimize(rosenbrock, START, exhausted.clone()).unwrap_err();
    assert_eq!((error.kind(), &error.best().unwrap().x[..]), (&ErrorKind::Stalled, &START[..]));
    assert_converges(minimize(rosenbrock, [1.0; 2], exhausted), &[1.0; 2], 0.0);
}

#[test]
fn a_solver_that_is_too_slow_reaches_the_safety_cap() {
    let slow =
        create_stateless(|iterates, evaluator| take_gradient_step(iterates, evaluator, 1e-9));
    let error = minimize(square, [1.0], slow).unwrap_err();
    assert!(matches!(error.kind(), ErrorKind::SafetyCap { iterations: 100_000, .. }), "{error}");
}

#[test]
fn invalid_points_fail_the_run() {
    let too_short =
        create_stateless(|_, evaluator| evaluator.evaluate(&[1.0]).map(|_| StepOutcome::Rejected));
    assert_fails(minimize(rosenbrock, START, too_short), "length 1, but there are 2 variables");
    let no_point = create_stateless(|_, _| Ok(StepOutcome::Accepted));
    assert_fails(minimize(rosenbrock, START, no_point), "return the result of Iterates::accept");

    let outside_domain =
        create_stateless(|iterates, evaluator| take_gradient_step(iterates, evaluator, 9.0));
    let error = assert_fails(
        minimize(|x: &[f64]| x[0] - x[0].ln(), [2.0], outside_domain),
        "Point::is_finite",
    );
    assert_eq!(error.best().unwrap().x, [2.0]);
}

#[test]
fn a_nan_variable_never_reaches_the_objective() {
    let nan_step =
        create_stateless(|iterates, evaluator| take_gradient_step(iterates, evaluator, f64::NAN));
    // `max` discards a NaN, so the value and the gradient there would be those of a minimum.
    let squared_hinge = curve(|x: f64| (x.max(0.0).powi(2), 2.0 * x.max(0.0)));
    for optimizer in
        [nan_step.clone(), nan_step.clone().tolerance(1e-6), nan_step.bound(0, -5.0..=5.0)]
    {
        let error = assert_fails(minimize(squared_hinge, [2.0], optimizer), "entry 0 is NaN");
        assert_eq!(error.best().unwrap().x, [2.0]);
    }
}

#[test]
fn an_error_from_the_solver_fails_the_run() {
    let failing =
        create_stateless(|_, _| Err(Error::from(ErrorKind::BadInput("no step".into())).into()));
    let error = assert_fails(minimize(rosenbrock, START, failing), "no step");
    assert_eq!(error.best().unwrap().x, START);
}

#[cfg(feature = "serde")]
mod checkpoints {
    use super::*;
    use crate::resumes::CheckpointLog;
    use thalweg::IntoObjective;

    /// Resumes from every iterate, and from budgets that end within iterations and convergence tests.
    fn assert_resumes_exactly<Form>(
        objective: impl IntoObjective<f64, Form> + Copy,
        optimizer: Optimizer,
    ) {
        let mut log = CheckpointLog::default();
        let expected = minimize_with(objective, START, optimizer.clone(), &mut log).unwrap();
        assert!(expected.converged());
        let stride = (expected.evaluations / 100) as usize | 1;
        let last_budgets = expected.evaluations - 20..expected.evaluations;
        for budget in (5..expected.evaluations).step_by(stride).chain(last_budgets) {
            let mut interrupted = CheckpointLog::default();
            minimize_with(
                objective,
                START,
                optimizer.clone().max_evaluations(budget),
                &mut interrupted,
            )
            .unwrap();
            log.0.extend(interrupted.0.pop());
        }
        for (index, checkpoint) in log.0.into_iter().enumerate() {
            let resumed = minimize(objective, [0.0; 2], optimizer.clone().resume(checkpoint));
            assert_eq!(resumed.unwrap(), expected, "checkpoint {index}");
        }
    }

    #[test]
    fn save_and_load_resume_exactly() {
        assert_resumes_exactly(rosenbrock, create_conjugate_gradient());
        assert_resumes_exactly(rosenbrock_value, create_conjugate_gradient());
        assert_resumes_exactly(rosenbrock_value, create_conjugate_gradient().bound(0, ..=0.5));
    }

    #[test]
    fn resume_is_refused_without_load_or_for_another_solver() {
        let stateless = create_stateless(ignore_interrupts);
        let mut log = CheckpointLog::default();
        minimize_with(rosenbrock, START, stateless.clone().max_iterations(2), &mut log).unwrap();
        let resume =
            |optimizer: Optimizer| minimize(rosenbrock, START, optimizer.resume(log.0[1].clone()));
        assert_fails(resume(stateless), "implement Solver::load");
        assert_fails(resume(create_conjugate_gradient()), "stateless");
    }
}
