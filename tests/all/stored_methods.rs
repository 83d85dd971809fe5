//! Checkpoints of the methods that came after format version 2 began. Each was written by a release, after three
//! steps or inside a line search. Never rewrite them.

use crate::support::{assert_near, rosenbrock, rosenbrock_value};
use thalweg::models::LogisticRegression;
use thalweg::{
    Checkpoint, Observers, Optimizer, Rate, Solution, autodiff, autodiff_residuals, constrained,
    minimize, minimize_with,
};

pub const NAMES: [&str; 5] = ["levenberg_marquardt", "newton", "prodigy", "sqp", "augmented"];

pub fn run<Form>(
    name: &str,
    change: impl Fn(Optimizer) -> Optimizer,
    observers: impl Observers<f64, Form>,
) -> Solution {
    let features = Vec::from_iter((0..120).map(|k| f64::from(k * k).sin()));
    let labels = Vec::from_iter((0..40).map(|i| features[3 * i] + (7.0 * i as f64).sin() > 0.0));
    let model = LogisticRegression::new(&features, 3, &labels).unwrap().l2(0.01);
    let auto = change(Optimizer::auto());
    match name {
        "levenberg_marquardt" => {
            let valley = autodiff_residuals(1, |x, _| [10.0 * (x[1] - x[0] * x[0]), 1.0 - x[0]]);
            minimize_with(valley, [-1.2, 1.0], auto, observers)
        }
        "newton" => model.fit_with(auto, observers).map(|fit| fit.solution),
        "prodigy" => model
            .fit_with(change(Optimizer::mini_batch(8, Rate::auto())), observers)
            .map(|fit| fit.solution),
        _ => {
            let tilt = autodiff(|x| {
                x.iter().zip([1.0, 2.0, 3.0].iter().cycle()).map(|(x, slope)| x * slope).sum()
            });
            let ball =
                constrained(tilt).subject_to(autodiff(|x| x.iter().map(|x| x * x).sum()), ..=5.0);
            minimize_with(ball, vec![1.0; if name == "sqp" { 3 } else { 401 }], auto, observers)
        }
    }
    .unwrap()
}

#[test]
fn each_opens_and_reaches_the_same_minimum() {
    for name in NAMES {
        let path =
            format!("{}/tests/data/checkpoints/v2/{name}.thalweg", env!("CARGO_MANIFEST_DIR"));
        let checkpoint = Checkpoint::load(path).unwrap();
        assert_eq!(checkpoint.iterations(), 3);
        let resumed = run(name, |optimizer| optimizer.resume(checkpoint.clone()), ());
        let straight = run(name, |optimizer| optimizer, ());
        let tolerance = if straight.converged() { 1e-8 } else { 1e-3 };
        assert!(
            resumed.stop == straight.stop && (resumed.value - straight.value).abs() < tolerance,
            "{name}"
        );
    }
}

/// Minimises Rosenbrock's function by the method of this `name`.
fn minimize_rosenbrock(name: &str, configure: impl Fn(Optimizer) -> Optimizer) -> Solution {
    let start = [-1.2, 1.0];
    let auto = configure(Optimizer::auto());
    match name {
        "bfgs" => minimize(rosenbrock, start, auto),
        "differences" => minimize(rosenbrock_value, start, auto),
        "lbfgs" => {
            let lbfgs = Optimizer::lbfgs().bounds([-1.0, f64::NEG_INFINITY], [0.7, 9.0]);
            minimize(rosenbrock, start, configure(lbfgs.l1(1.0 / 11.0)))
        }
        "levenberg_marquardt" => {
            let residuals = autodiff_residuals(1, |x, _| [10.0 * (x[1] - x[0] * x[0]), 1.0 - x[0]]);
            minimize(residuals, start, auto)
        }
        _ => {
            let squared_norm = autodiff(|x| x[0] * x[0] + x[1] * x[1]);
            minimize(constrained(rosenbrock).subject_to(squared_norm, ..=1.0), start, auto)
        }
    }
    .unwrap()
}

/// Each of these was written when `max_evaluations` ran out before a trial had been accepted.
#[test]
fn checkpoints_from_inside_a_line_search_resume_to_the_same_minimum() {
    let directory = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/checkpoints/v2/line_search");
    for name in ["bfgs", "differences", "lbfgs", "levenberg_marquardt", "sqp"] {
        let checkpoint = Checkpoint::load(format!("{directory}/{name}.thalweg")).unwrap();
        let resumed = minimize_rosenbrock(name, |optimizer| optimizer.resume(checkpoint.clone()));
        let uninterrupted = minimize_rosenbrock(name, |optimizer| optimizer);
        assert!(resumed.converged(), "{name}: {resumed}");
        assert_near(&resumed.x, &uninterrupted.x, 1e-7);
    }
}
