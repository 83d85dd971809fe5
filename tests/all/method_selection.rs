//! The constructors that name a method, `Solution::method`, `Progress::rate`, and the limits of the driver.

use crate::support::*;
use std::cell::Cell;
use std::time::Duration;
use thalweg::models::{Curve, LinearRegression, LogisticRegression, Network};
use thalweg::{
    ErrorKind, IntoObjective, Optimizer, Progress, Rate, Stepper, Stop, autodiff_residuals,
    constrained, minimize, minimize_with, residuals,
};

const START: [f64; 2] = [-1.2, 1.0];

fn write_rosenbrock_residuals(x: &[f64], residuals: &mut [f64]) {
    residuals.copy_from_slice(&[1.0 - x[0], 10.0 * (x[1] - x[0] * x[0])]);
}

fn compute_squared_norm(x: &[f64], gradient: &mut [f64]) -> f64 {
    gradient.iter_mut().zip(x).for_each(|(derivative, x)| *derivative = 2.0 * x);
    x.iter().map(|x| x * x).sum()
}

fn compute_sum(x: &[f64], gradient: &mut [f64]) -> f64 {
    gradient.fill(1.0);
    x.iter().sum()
}

/// min ‖x‖² subject to Σx ≥ 2, which is at xᵢ = 2/n.
fn create_projection() -> thalweg::Constrained<'static, f64> {
    constrained(compute_squared_norm).subject_to(compute_sum, 2.0..)
}

#[test]
fn bfgs_solves_smooth_problems_of_any_form() {
    let solutions = [
        assert_converges(minimize(rosenbrock, START, Optimizer::bfgs()), &[1.0; 2], 1e-7),
        assert_converges(
            minimize(rosenbrock, START.repeat(60), Optimizer::bfgs()),
            &[1.0; 120],
            1e-7,
        ),
        assert_converges(
            minimize(residuals(2, write_rosenbrock_residuals), START, Optimizer::bfgs()),
            &[1.0; 2],
            1e-6,
        ),
        assert_converges(
            minimize(rosenbrock_value, START, Optimizer::bfgs().bound(0, ..=0.5)),
            &[0.5, 0.25],
            1e-7,
        ),
        assert_converges(
            minimize(bowl(&[1.0; 2], &[3.0, 0.3]), START, Optimizer::bfgs().l1(1.0)),
            &[2.0, 0.0],
            1e-8,
        ),
    ];
    assert!(solutions.iter().all(|solution| solution.method == "bfgs"));
    assert_converges(minimize(rosenbrock, [-1.2_f32, 1.0], Optimizer::bfgs()), &[1.0; 2], 1e-3);
}

#[test]
fn bfgs_refuses_constraints_rule_options_and_over_5000_variables() {
    let run =
        |count, optimizer: Optimizer| minimize(compute_squared_norm, vec![1.0; count], optimizer);
    assert_eq!(run(5000, Optimizer::bfgs().max_iterations(0)).unwrap().method, "bfgs");
    let error = assert_fails(run(5001, Optimizer::bfgs()), "5001");
    assert!(error.to_string().contains("5000") && error.to_string().contains("lbfgs"), "{error}");
    assert_fails(
        minimize(create_projection(), START, Optimizer::bfgs()),
        "bfgs cannot honour constraints",
    );
    assert_fails(run(2, Optimizer::bfgs().history(3)), "use lbfgs()");
    assert_fails(run(2, Optimizer::bfgs().batch_size(1)), "remove batch_size");
}

#[test]
fn levenberg_marquardt_solves_every_form_of_residuals() {
    let optimizer = Optimizer::levenberg_marquardt;
    let dense = || residuals(2, write_rosenbrock_residuals);
    let sparse = autodiff_residuals(1, |x, _| [1.0 - x[0], 10.0 * (x[1] - x[0] * x[0])]);
    let solutions = [
        assert_converges(minimize(dense(), START, optimizer()), &[1.0; 2], 1e-7),
        assert_converges(minimize(sparse, START, optimizer()), &[1.0; 2], 1e-7),
        assert_converges(
            minimize(dense(), START, optimizer().bound(0, ..=0.5)),
            &[0.5, 0.25],
            1e-7,
        ),
    ];
    assert!(solutions.iter().all(|solution| solution.method == "levenberg_marquardt"));
    let line =
        Curve::new(|p, x: f64| p[0] + p[1] * x, &[1.0, 2.0, 3.0, 4.0], &[1.0, 3.0, 4.0, 8.0])
            .unwrap();
    assert_near(&line.fit([0.0; 2], optimizer()).unwrap().parameters, &[-1.5, 2.2], 1e-8);
}

#[test]
fn levenberg_marquardt_refuses_problems_without_residuals_or_with_constraints() {
    let optimizer = Optimizer::levenberg_marquardt;
    assert_fails(minimize(rosenbrock, START, optimizer()), "needs the residuals");
    assert_fails(Stepper::new(START, optimizer()), "needs the residuals");
    let classifier = LogisticRegression::new(&[1.0, 2.0, 3.0], 1, &[true, false, true]).unwrap();
    assert_fails(classifier.fit(optimizer()), "needs the residuals");
    let on_a_line =
        constrained(residuals(2, write_rosenbrock_residuals)).subject_to(compute_sum, ..=1.0);
    assert_fails(minimize(on_a_line, START, optimizer()), "cannot honour constraints");
}

#[test]
fn sqp_solves_problems_with_and_without_constraints() {
    let solutions = [
        assert_converges(minimize(create_projection(), START, Optimizer::sqp()), &[1.0; 2], 1e-7),
        assert_converges(
            minimize(create_projection(), [1.0; 500], Optimizer::sqp()),
            &[0.004; 500],
            1e-8,
        ),
        assert_converges(minimize(rosenbrock, START, Optimizer::sqp()), &[1.0; 2], 1e-7),
        assert_converges(
            minimize(rosenbrock_value, START, Optimizer::sqp().bound(0, ..=0.5)),
            &[0.5, 0.25],
            1e-7,
        ),
    ];
    for solution in &solutions {
        assert_eq!(solution.method, "sqp");
    }
    // The minimum is b²/2 at the limit b = 2, so its derivative is 2.
    assert_near(&solutions[0].constraints.as_ref().unwrap().multipliers, &[2.0], 1e-6);
    assert_eq!(solutions[2].constraints, None);
}

#[test]
fn sqp_refuses_l1_and_a_size_over_2000() {
    let run =
        |count, optimizer: Optimizer| minimize(create_projection(), vec![1.0; count], optimizer);
    assert_eq!(run(1999, Optimizer::sqp().max_iterations(0)).unwrap().method, "sqp");
    let error = assert_fails(run(2000, Optimizer::sqp()), "2000");
    assert!(error.to_string().contains("auto()"), "{error}");
    assert_fails(run(2, Optimizer::sqp().l1(1.0)), "l1 does not work");
    assert!(run(2, Optimizer::sqp().tolerance(1e-6)).unwrap().converged());
}

#[test]
fn a_stepper_matches_minimize_for_bfgs_and_sqp() {
    for optimizer in [Optimizer::bfgs(), Optimizer::sqp()] {
        let mut stepper = Stepper::new(START, optimizer.clone()).unwrap();
        while let Some(request) = stepper.ask() {
            let value = rosenbrock(request.x, request.gradient);
            stepper.tell(value);
        }
        assert_eq!(stepper.finish().unwrap(), minimize(rosenbrock, START, optimizer).unwrap());
    }
}

#[test]
fn solution_method_names_the_choice_of_auto() {
    let auto = Optimizer::auto;
    assert_eq!(minimize(rosenbrock, START, auto()).unwrap().method, "bfgs");
    assert_eq!(minimize(compute_squared_norm, [1.0; 200], auto()).unwrap().method, "lbfgs");
    let squares = residuals(2, write_rosenbrock_residuals);
    assert_eq!(minimize(squares, START, auto()).unwrap().method, "levenberg_marquardt");
    assert_eq!(minimize(create_projection(), START, auto()).unwrap().method, "sqp");
    assert_eq!(
        minimize(create_projection(), [1.0; 400], auto()).unwrap().method,
        "augmented_lagrangian"
    );
    let line = LinearRegression::new(&[1.0, 2.0, 3.0, 4.0], 1, &[1.0, 3.0, 4.0, 8.0]).unwrap();
    assert_eq!(line.fit(auto()).unwrap().solution.method, "newton");
    assert_eq!(line.fit(Optimizer::bfgs()).unwrap().solution.method, "bfgs");
}

#[test]
fn solution_method_names_each_update_rule_even_after_a_failure() {
    for (expected, optimizer) in [
        ("lbfgs", Optimizer::lbfgs()),
        ("vanilla", Optimizer::vanilla(0.1)),
        ("vanilla", Optimizer::sgd(0.1)),
        ("momentum", Optimizer::momentum(0.9, 0.1)),
        ("nesterov", Optimizer::nesterov(0.9, 0.1)),
        ("adam", Optimizer::adam(0.1).batch_size(2)),
        ("adamw", Optimizer::adamw(0.01, 0.1)),
        ("rmsprop", Optimizer::rmsprop(0.1)),
        ("adagrad", Optimizer::adagrad(0.1)),
    ] {
        let solution = minimize(Spread::new([1.0, 2.0, 6.0]), [0.0], optimizer.max_iterations(3));
        assert_eq!(solution.unwrap().method, expected);
    }
    let error = minimize(square, [1.0], Optimizer::vanilla(10.0)).unwrap_err();
    assert_eq!(error.best().unwrap().method, "vanilla");
}

/// The rate and the point that an observer sees at the start and after each step.
fn record_steps<Form>(
    objective: impl IntoObjective<f64, Form>,
    start: &[f64],
    optimizer: Optimizer,
) -> Vec<(f64, Vec<f64>)> {
    let mut steps = Vec::new();
    let observer = |progress: &Progress| steps.push((progress.rate, progress.x.to_vec()));
    minimize_with(objective, start, optimizer, observer).unwrap();
    assert!(steps.len() > 1 && steps[0].0 == 0.0, "{steps:?}");
    steps
}

#[test]
fn progress_rate_of_an_update_rule_is_its_learning_rate() {
    let rate = || Rate::exponential(0.25, 0.5);
    for optimizer in [Optimizer::vanilla(rate()), Optimizer::adam(rate()), Optimizer::sgd(rate())] {
        let steps = record_steps(Spread::new([1.0, 2.0]), &[9.0], optimizer.max_iterations(3));
        let rates: Vec<f64> = steps.iter().map(|step| step.0).collect();
        assert_near(&rates, &[0.0, 0.25, 0.125, 0.0625], 1e-15);
    }
    // x ← x − rate·2x.
    let steps = record_steps(square, &[8.0], Optimizer::vanilla(Rate::auto()).max_iterations(2));
    for [(_, before), (rate, after)] in steps.array_windows() {
        assert_near(after, &[before[0] * (1.0 - 2.0 * rate)], 1e-12);
    }
}

#[test]
fn progress_rate_of_a_line_search_method_is_its_step_length() {
    // In one variable every quasi-Newton step is the secant step, so the step length can be recovered from the points.
    let compute_derivative = |x: f64| x / x.hypot(1.0);
    let hyperbola = curve(move |x: f64| (x.hypot(1.0), compute_derivative(x)));
    for optimizer in [Optimizer::bfgs(), Optimizer::lbfgs()] {
        let steps = record_steps(hyperbola, &[7.3], optimizer.tolerance(1e-8));
        assert!(steps.len() > 3);
        for [(_, previous), (_, current), (rate, next)] in steps.array_windows() {
            let [previous, current, next] = [previous[0], current[0], next[0]];
            let curvature =
                (compute_derivative(current) - compute_derivative(previous)) / (current - previous);
            assert_near(
                &[(current - next) * curvature / compute_derivative(current)],
                &[*rate],
                1e-6,
            );
        }
    }
    // Backtracking shortens some steps, and accepts whole ones near the minimum.
    let rates: Vec<f64> =
        record_steps(rosenbrock, &START, Optimizer::sqp())[1..].iter().map(|step| step.0).collect();
    assert!(rates.iter().all(|&rate| rate > 0.0 && rate <= 1.0), "{rates:?}");
    assert!(rates.contains(&1.0) && rates.iter().any(|&rate| rate < 1.0), "{rates:?}");
    let steps = record_steps(create_projection(), &[1.0; 400], Optimizer::auto());
    assert!(steps[1..].iter().all(|step| step.0 > 0.0) && steps.iter().any(|step| step.0 == 1.0));

    // One whole Newton step solves least squares.
    let line = LinearRegression::new(&[1.0, 2.0, 3.0, 4.0], 1, &[1.0, 3.0, 4.0, 8.0]).unwrap();
    let mut rates = Vec::new();
    line.fit_with(Optimizer::auto(), |progress: &Progress| rates.push(progress.rate)).unwrap();
    assert_eq!(rates[..2], [0.0, 1.0]);
}

#[test]
fn progress_rate_of_levenberg_marquardt_is_a_radius_in_the_units_of_the_residuals() {
    let record_scaled = |scale: f64| {
        let scaled = autodiff_residuals(1, move |x, _| {
            [scale * (1.0 - x[0]), scale * 10.0 * (x[1] - x[0] * x[0])]
        });
        record_steps(scaled, &START, Optimizer::levenberg_marquardt().max_iterations(6))
    };
    let [steps, scaled_steps] = [1.0, 1024.0].map(record_scaled);
    assert_eq!(steps.len(), 7);
    for ((radius, _), (scaled_radius, _)) in steps.iter().zip(&scaled_steps).skip(1) {
        assert_near(&[scaled_radius / radius], &[1024.0], 1e-6);
    }
    // The scale of x₁ is at least the length of its column of the Jacobian, 10. A step may exceed the radius by 10%.
    for [(_, before), (radius, after)] in steps.array_windows() {
        assert!(10.0 * (after[1] - before[1]).abs() <= 1.1 * radius, "{steps:?}");
    }
}

/// Whichever evaluation the deadline interrupts, the result is the same kind.
#[test]
fn max_time_stops_an_f32_network_without_an_error() {
    let xs: Vec<f32> = (0..64_u8).map(|i| f32::from(i) / 8.0).collect();
    let ys: Vec<f32> = xs.iter().map(|x| x.sin()).collect();
    let network = Network::regressor(&xs, 1, &ys).unwrap().hidden([8]);
    for microseconds in (0..5000).step_by(50) {
        let optimizer =
            Optimizer::adam(0.01).batch_size(32).max_time(Duration::from_micros(microseconds));
        let solution = network.fit(optimizer).unwrap().solution;
        assert_eq!(solution.stop, Stop::MaxTime);
        assert!(solution.value.is_finite() && solution.gradient_norm.is_finite(), "{solution}");
    }
}

#[test]
fn max_evaluations_bounds_the_calls_of_each_constraint() {
    let mut stops = Vec::new();
    for budget in (5..150).chain([10_000]) {
        let call_counts = [const { Cell::new(0) }; 3];
        let count_call = |index: usize| call_counts[index].update(|count| count + 1);
        let objective = |x: &[f64], gradient: &mut [f64]| {
            count_call(0);
            rosenbrock(x, gradient)
        };
        let disc = |x: &[f64]| {
            count_call(1);
            x[0] * x[0] + x[1] * x[1]
        };
        let half_planes = |x: &[f64], values: &mut [f64]| {
            count_call(2);
            values.copy_from_slice(&[x[0] + x[1], x[0] - x[1]]);
        };
        let problem = constrained(objective).subject_to(disc, ..=1.0).subject_to_all(
            half_planes,
            [-5.0; 2],
            [5.0; 2],
        );
        let solution = minimize(problem, START, Optimizer::auto().max_evaluations(budget)).unwrap();
        assert!(
            call_counts.iter().all(|count| count.get() <= budget),
            "{call_counts:?} under {budget}"
        );
        assert_eq!(solution.evaluations, call_counts[0].get());
        stops.push(solution.stop);
    }
    assert_eq!([stops[0], stops[stops.len() - 1]], [Stop::MaxEvaluations, Stop::Stationary]);

    let by_differences = constrained(rosenbrock).subject_to(|x: &[f64]| x[0], ..=1.0);
    assert_fails(
        minimize(by_differences, START, Optimizer::auto().max_evaluations(4)),
        "takes 5 evaluations",
    );
}

#[test]
fn an_oversized_constraint_jacobian_is_refused_before_any_call() {
    const SIZE: usize = 12_000;
    let constraints = |_: &[f64], _: &mut [f64], _: Option<&mut [f64]>| -> () {
        panic!("the constraints were called")
    };
    let problem = constrained(compute_squared_norm).subject_to_all(
        constraints,
        vec![0.0; SIZE],
        vec![1.0; SIZE],
    );
    let error = assert_fails(
        minimize(problem, vec![1.0; SIZE], Optimizer::auto()),
        "12000 constraints by 12000 variables",
    );
    assert!(matches!(error.kind(), ErrorKind::BadInput(_)));
}
