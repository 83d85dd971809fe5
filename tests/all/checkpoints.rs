//! Saving, loading and resuming.

use crate::data::diabetes;
use crate::support::*;
use proptest::prelude::*;
use std::fs;
use thalweg::models::LinearRegression;
use thalweg::{
    Applied, Autosave, Checkpoint, Error, FiniteSum, Optimizer, Rate, Solution, Step, Stepper,
    UpdateRule, Validation, minimize, minimize_with,
};

struct Smoothed;

impl UpdateRule for Smoothed {
    fn name(&self) -> &str {
        "smoothed"
    }

    fn buffers(&self) -> usize {
        1
    }

    fn update(&self, step: Step) -> Applied {
        let rate = step.rate();
        step.apply(move |x, g, [last]| x - rate * (g + std::mem::replace(last, g)) / 2.0)
    }
}

/// Rosenbrock's valley with its floor shifted a little by each of seven rows.
struct Valleys;

impl FiniteSum for Valleys {
    fn rows(&self) -> usize {
        7
    }

    fn mean_value_and_gradient(
        &self,
        x: &[f64],
        rows: &[usize],
        gradient: &mut [f64],
    ) -> Result<f64, thalweg::BoxError> {
        let tilt = rows.iter().map(|&row| row as f64 - 3.0).sum::<f64>() / rows.len() as f64;
        let value = rosenbrock(x, gradient) + tilt * x[0];
        gradient[0] += tilt;
        Ok(value)
    }
}

/// Every method and kind of state, with its number of variables. The names are the fixtures'.
fn methods() -> Vec<(&'static str, Optimizer, usize)> {
    let boxed = |optimizer: Optimizer| {
        optimizer.bounds([-1.0, f64::NEG_INFINITY], [0.7, 9.0]).l1(1.0 / 11.0)
    };
    vec![
        ("bfgs", boxed(Optimizer::auto()), 2),
        ("scaled_lbfgs", Optimizer::auto(), 102),
        ("lbfgs", Optimizer::lbfgs().history(3), 4),
        ("momentum", boxed(Optimizer::momentum(0.9, 1e-3)), 2),
        ("auto_rate", Optimizer::nesterov(0.9, Rate::auto()), 2),
        ("sgd", Optimizer::sgd(Rate::auto()).seed(3), 2),
        (
            "adam",
            Optimizer::adam(Rate::cosine(0.1, 0.01, 50).warm_up(5)).batch_size(3).clip(9.0),
            2,
        ),
        ("adamw", Optimizer::adamw(0.1, 0.01), 2),
        ("rmsprop", Optimizer::rmsprop(0.01).batch_size(2), 2),
        ("adagrad", Optimizer::adagrad(0.1), 2),
        ("own_rule", Optimizer::new(Smoothed, 1e-3).batch_size(4), 2),
    ]
}

fn start(n: usize) -> Vec<f64> {
    [-1.2, 1.0].repeat(n / 2)
}

fn held_out() -> Validation<'static> {
    Validation::new(|x: &[f64]| (x[0] - 0.2).powi(2))
}

fn outcome(result: Result<Solution, Error>) -> Result<Solution, (String, Option<Box<Solution>>)> {
    result.map_err(|error| (error.to_string(), error.best().cloned().map(Box::new)))
}

fn drive(stepper: &mut Stepper, evaluations: usize) {
    for _ in 0..evaluations {
        let Some(request) = stepper.ask() else { break };
        let value = Valleys.mean_value_and_gradient(
            request.x,
            request.rows.unwrap_or(&[0, 1, 2, 3, 4, 5, 6]),
            request.gradient,
        );
        stepper.tell(value.unwrap());
    }
}

proptest! {
    #![proptest_config(seeded(12))]

    #[test]
    fn resuming_after_any_step_gives_the_straight_runs_bits(first in 0..45_u64, validated: bool, by_evaluations: bool) {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("run");
        for (name, optimizer, n) in methods() {
            let run = |optimizer: Optimizer| match validated {
                true => minimize_with(Valleys, start(n), optimizer.patience(30), (Autosave::every(1000, &path), held_out())),
                false => minimize_with(Valleys, start(n), optimizer, Autosave::every(1000, &path)),
            };
            let whole = optimizer.max_iterations(400);
            run(if by_evaluations { whole.clone().max_evaluations(first + 1) } else { whole.clone().max_iterations(first) }).unwrap();
            let resumed = run(whole.clone().resume(Checkpoint::load(&path).unwrap()));
            prop_assert_eq!(outcome(resumed), outcome(run(whole)), "{}", name);
        }
    }

    #[test]
    fn so_does_resuming_after_any_evaluation(first in 0..110_usize) {
        for (name, optimizer, n) in methods() {
            let new = |optimizer: Optimizer| Stepper::with_rows(start(n), 7, optimizer.max_iterations(150)).unwrap();
            let mut straight = new(optimizer.clone());
            drive(&mut straight, first);
            let json = serde_json::to_string(&straight.checkpoint()).unwrap();
            let mut resumed = new(optimizer.resume(serde_json::from_str(&json).unwrap()));
            drive(&mut straight, usize::MAX);
            drive(&mut resumed, usize::MAX);
            prop_assert_eq!(outcome(resumed.finish()), outcome(straight.finish()), "{}", name);
        }
    }

    #[test]
    fn and_within_a_gradient_by_differences(budget in 5..900_u64) {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("run");
        let run = |optimizer| minimize_with(rosenbrock_value, start(2), optimizer, Autosave::every(1000, &path)).unwrap();
        run(Optimizer::auto().max_evaluations(budget));
        prop_assert_eq!(run(Optimizer::auto().resume(Checkpoint::load(&path).unwrap())), run(Optimizer::auto()));
    }
}

#[test]
fn a_restart_from_an_answer_resumes_within_its_second_check() {
    let cancelling = |x: &[f64], gradient: &mut [f64]| {
        let errors = [x[0] + 1.0 - 1.0, x[1] + 2.0 - 2.0];
        gradient.copy_from_slice(&errors);
        (errors[0].powi(2) + errors[1].powi(2)) / 2.0
    };
    let adam = Optimizer::adam(0.01);
    for start in (1..=20).map(|k| 0.01 * f64::from(k)) {
        let answer = minimize(cancelling, [start, 0.2], adam.clone()).unwrap().x;
        let straight = minimize(cancelling, &answer, adam.clone()).unwrap();
        let mut stepper = Stepper::new(&answer, adam.clone()).unwrap();
        for _ in 1..straight.evaluations {
            let request = stepper.ask().unwrap();
            let value = cancelling(request.x, request.gradient);
            stepper.tell(value);
        }
        let resumed = minimize(cancelling, &answer, adam.clone().resume(stepper.checkpoint()));
        assert_eq!(resumed.unwrap(), straight);
    }
}

#[test]
fn an_updater_resumes() {
    let optimizer = Optimizer::adam(Rate::exponential(0.1, 0.9));
    let (mut straight, mut x) = (optimizer.updater(2).unwrap(), [1.0_f32, 2.0]);
    straight.step(&mut x, &[1.0 / 11.0, 3.0]).unwrap();
    let (mut resumed, mut y) =
        (optimizer.clone().resume(straight.checkpoint()).updater(2).unwrap(), x);
    straight.step(&mut x, &[2.0, -1.0]).unwrap();
    resumed.step(&mut y, &[2.0, -1.0]).unwrap();
    assert_eq!(x, y);
    assert_fails(optimizer.clone().resume(straight.checkpoint()).updater(3), "2 variables, not 3");
    assert_fails(
        minimize(rosenbrock, [0.0; 2], optimizer.resume(straight.checkpoint())),
        "updater()",
    );
}

#[test]
fn an_updater_keeps_its_state_when_x_moves_in_memory() {
    let (optimizer, n) = (Optimizer::momentum(0.99, 0.5), 37);
    let (mut updater, mut room) = (optimizer.updater(n).unwrap(), [0.0_f32; 53]);
    let (mut expected, mut velocity) = (vec![0.0; n], vec![0.0; n]);
    for step in 0..2000 {
        if step % 700 == 699 {
            let saved = serde_json::to_string(&updater.checkpoint()).unwrap();
            let saved = serde_json::from_str(&saved).unwrap();
            updater = optimizer.clone().resume(saved).updater(n).unwrap();
        }
        let gradient: Vec<f32> = (0..n).map(|i| ((i + step) as f32).sin()).collect();
        let x = &mut room[step % 13..][..n];
        x.copy_from_slice(&expected);
        updater.step(x, &gradient).unwrap();
        for i in 0..n {
            velocity[i] = 0.99 * velocity[i] + gradient[i];
            expected[i] -= 0.5 * velocity[i];
        }
        assert_eq!(x, expected, "step {step}");
    }
}

#[test]
fn a_fit_resumes_but_only_as_a_fit() {
    let (table, folder) = (diabetes(), tempfile::tempdir().unwrap());
    let (model, path) = (
        LinearRegression::new(&table.features, 10, &table.targets).unwrap(),
        folder.path().join("fit"),
    );
    let steps = |count| Optimizer::mini_batch(50, 0.01).max_iterations(count);
    model.fit_with(steps(3), Autosave::every(2, &path)).unwrap();
    let resumed = steps(7).resume(Checkpoint::load(&path).unwrap());
    assert_eq!(model.fit(resumed.clone()).unwrap(), model.fit(steps(7)).unwrap());
    assert_fails(minimize(&model, [0.0; 11], resumed), "a run of fit");
}

#[test]
fn a_run_that_levelled_off_goes_on_at_a_lower_rate() {
    let (table, folder) = (diabetes(), tempfile::tempdir().unwrap());
    let path = folder.path().join("fit");
    let model = LinearRegression::new(&table.features, table.columns, &table.targets).unwrap();
    let first = model.fit_with(Optimizer::mini_batch(8, 0.1), Autosave::every(1 << 20, &path));
    let first = first.unwrap().solution;
    let resume = |rate| {
        let optimizer = Optimizer::mini_batch(8, rate).resume(Checkpoint::load(&path).unwrap());
        model.fit(optimizer).unwrap().solution
    };
    assert_eq!(resume(0.1), first);
    let excess = |solution: &Solution| solution.value - crate::fitting::BEST_DIABETES_ERROR;
    assert!(excess(&resume(0.002)) < excess(&first) / 10.0);
}

#[test]
fn a_run_that_gave_up_goes_on_at_a_lower_rate() {
    // At a rate of 1, x² bounces between its start and the opposite point for ever.
    let square = |x: &[f64]| x[0] * x[0];
    let drive = |optimizer: Optimizer, validates: bool| {
        let mut stepper = Stepper::new([1.0], optimizer).unwrap();
        let mut validation =
            validates.then(|| Validation::new(|x: &[f64], _: &mut [f64]| square(x)));
        while let Some(request) = stepper.ask() {
            request.gradient[0] = 2.0 * request.x[0];
            let value = square(request.x);
            stepper.tell(value);
            validation.iter_mut().for_each(|validation| stepper.report(validation));
        }
        (
            stepper.checkpoint(),
            stepper.finish().map(|end| end.value).map_err(|error| error.to_string()),
        )
    };
    let patient: fn(f64) -> Optimizer = |rate| Optimizer::vanilla(rate).patience(5);
    let plain: fn(f64) -> Optimizer = Optimizer::vanilla;
    for (optimizer, validates) in [(patient, false), (plain, true), (plain, false)] {
        let (checkpoint, first) = drive(optimizer(1.0), validates);
        assert_eq!(drive(optimizer(1.0).resume(checkpoint.clone()), validates).1, first);
        assert!(drive(optimizer(0.25).resume(checkpoint), validates).1.unwrap() < 1e-20);
    }
}

#[test]
fn another_setting_is_refused() {
    let checkpoint = |optimizer| Stepper::with_rows(start(2), 7, optimizer).unwrap().checkpoint();
    let momentum = || Optimizer::momentum(0.9, 1e-3);
    for (saved, given, n, words) in [
        (momentum(), Optimizer::nesterov(0.9, 1e-3), 2, "momentum, not the method nesterov"),
        (momentum(), momentum(), 4, "2 variables, not 4"),
        (momentum(), momentum().batch_size(2), 2, "batches of 2"),
        (momentum(), momentum().seed(1), 2, "seed"),
        (momentum(), momentum().l1(1.0), 2, "l1"),
        (momentum(), Optimizer::momentum(0.9, Rate::auto()), 2, "Rate::auto"),
        (Optimizer::lbfgs(), Optimizer::lbfgs().history(4), 2, "history"),
    ] {
        assert_fails(minimize(Valleys, start(n), given.resume(checkpoint(saved))), words);
    }
}

#[test]
fn a_damaged_file_is_refused_and_a_failed_save_harms_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run");
    let optimizer = Optimizer::lbfgs().history(2).max_iterations(5);
    minimize_with(Valleys, start(2), optimizer.clone(), Autosave::every(1, &path)).unwrap();
    let (good, bytes) = (Checkpoint::<f64>::load(&path).unwrap(), fs::read(&path).unwrap());
    assert_fails(Checkpoint::<f32>::load(&path), "f64 values, not f32");
    assert_fails(Checkpoint::<f64>::load(folder.path().join("absent")), "cannot read");
    assert_fails(good.save(path.join("below a file")), "cannot write");
    assert_fails(
        minimize_with(Valleys, start(2), optimizer.clone(), Autosave::every(0, &path)),
        "at least 1",
    );

    // A reader of the old file is undisturbed by a save, so the file was replaced and not rewritten.
    let old = folder.path().join("old");
    fs::hard_link(&path, &old).unwrap();
    Stepper::new([1.0], Optimizer::auto()).unwrap().checkpoint().save(&path).unwrap();
    assert!(fs::read(&old).unwrap() == bytes && fs::read(&path).unwrap() != bytes);

    let load =
        |bytes: &[u8]| fs::write(&path, bytes).map(|()| Checkpoint::<f64>::load(&path)).unwrap();
    for at in 0..bytes.len() {
        assert_fails(load(&bytes[..at]), "damaged");
        let mut flipped = bytes.clone();
        flipped[at] ^= 0xC1;
        assert_fails(load(&flipped), "checkpoint");

        // Even with its checksum made good, it may be refused or run, but must not panic.
        let end = flipped.len() - 4;
        let checksum = crc32fast::hash(&flipped[..end]);
        flipped[end..].copy_from_slice(&checksum.to_le_bytes());
        if let Ok(forged) = load(&flipped) {
            drop(minimize(Valleys, start(2), optimizer.clone().max_iterations(20).resume(forged)));
        }
    }
}

fn fixture<T: thalweg::Scalar>(version: u32, name: &str) -> Checkpoint<T> {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/checkpoints");
    Checkpoint::load(format!("{folder}/v{version}/{name}.thalweg")).unwrap()
}

/// Each folder was written by the release that brought in its format version, after 11 steps.
/// Never rewrite them.
#[test]
fn files_of_every_version_open_and_resume() {
    for version in [1, 2] {
        for (name, optimizer, n) in methods() {
            let checkpoint = fixture(version, name);
            assert_eq!(checkpoint.iterations(), 11);
            let run = |optimizer| minimize_with(Valleys, start(n), optimizer, held_out()).unwrap();
            let resumed = optimizer.clone().resume(checkpoint).patience(9999);

            let stored = run(resumed.clone().max_iterations(11));
            assert!(stored.evaluations > 11 && stored.x != start(n), "{name}");
            if name.contains("bfgs") || name == "auto_rate" {
                let end = minimize(Valleys, start(n), resumed).unwrap();
                assert!(end.converged() && end.value < stored.value, "{name}");
                assert_near(&end.x, &minimize(Valleys, start(n), optimizer).unwrap().x, 1e-6);
            } else if name != "sgd" {
                let straight = optimizer.patience(9999).max_iterations(40);
                assert_eq!(run(resumed.max_iterations(40)), run(straight), "{name}");
            }
        }

        let resumed = Optimizer::momentum(0.5, 1.0).resume(fixture(version, "updater_f32"));
        let mut x = [0.0_f32; 2];
        resumed.updater(2).unwrap().step(&mut x, &[0.0; 2]).unwrap();
        assert_eq!(x, [-1.0, 2.0]);
    }
}

/// The arrays of a checkpoint, read as docs/checkpoints.md describes them.
fn arrays(checkpoint: &Checkpoint) -> Vec<(String, Array)> {
    let bytes: Vec<u8> = serde_json::from_value(serde_json::to_value(checkpoint).unwrap()).unwrap();
    postcard::from_bytes(&bytes[24..bytes.len() - 4]).unwrap()
}

#[derive(Debug, PartialEq, serde::Deserialize)]
enum Array {
    U64(Vec<u64>),
    F32(Vec<f32>),
    F64(Vec<f64>),
    Text(String),
}

#[test]
fn a_version_1_file_keeps_its_points_and_counts() {
    for (name, optimizer, n) in methods() {
        let stored = arrays(&fixture(1, name));
        let resumed = Stepper::with_rows(start(n), 7, optimizer.resume(fixture(1, name))).unwrap();
        let resumed = arrays(&resumed.checkpoint());
        let kept = ["x", "gradient", "best.x", "start.x", "scored.x", "scored.score", "iterations"];
        let kept = kept.iter().chain(&["evaluations", "rule.buffers", "lbfgs.s", "bfgs.factor"]);
        for key in kept {
            let [stored, resumed] =
                [&stored, &resumed].map(|all| all.iter().filter(|(name, _)| name == key));
            assert!(stored.eq(resumed), "{key} of {name}");
        }
        assert!(stored.iter().any(|(name, _)| name == "scored.x"));
    }
}

#[test]
fn the_manual_lists_every_name() {
    let manual = include_str!("../../docs/checkpoints.md");
    for (_, optimizer, n) in methods() {
        let mut stepper = Stepper::with_rows(start(n), 7, optimizer).unwrap();
        for _ in 0..60 {
            drive(&mut stepper, 1);
            stepper.report(&mut held_out());
            for (name, _) in arrays(&stepper.checkpoint()) {
                let (outer, field) = name.rsplit_once('.').unwrap_or(("", &name));
                let lists = |row: &str| {
                    row.contains(&format!("`{name}`"))
                        || row.contains(&format!("`{outer}."))
                            && row.contains(&format!("`.{field}`"))
                };
                assert!(manual.lines().any(lists), "{name}");
            }
        }
    }
}
