//! Each interface beside the plain loop that it replaces. It prints how many times as fast the crate is.

mod plain;
mod problems;

use problems::{Bowl, Rows};
use std::hint::black_box;
use std::time::Instant;
use thalweg::models::LinearRegression;
use thalweg::{
    Checkpoint, Optimizer, Progress, Scalar, Stepper, Trace, Var, autodiff, autodiff_rows,
    minimize, minimize_with,
};

const ROUNDS: usize = 9;

/// Momentum's β, rate and steps.
const MOMENTUM: (f64, f64, u64) = (0.9, 0.01, 200);

/// The batch size, rate and epochs.
const BATCHES: (usize, f64, u64) = (16, 0.002, 4);

/// A row's name, and how many times as fast the crate is.
type Ratios = Vec<(&'static str, f64)>;

fn main() {
    let cells = [
        of_any_type::<f64>(12, (700, 7)),
        of_any_type::<f32>(12, (700, 7)),
        of_any_type::<f64>(300_000, (90_000, 70)),
        of_any_type::<f32>(300_000, (90_000, 70)),
    ];
    println!("| Interface | Small, `f64` | Small, `f32` | Large, `f64` | Large, `f32` |");
    println!("| --- | --- | --- | --- | --- |");
    for (k, (name, _)) in cells[0].iter().enumerate() {
        println!(
            "| {name} | {} |",
            cells.each_ref().map(|row| format!("{:.2}×", row[k].1)).join(" | ")
        );
    }
    let (small, large) = (on_the_tape(12, (700, 7)), on_the_tape(300_000, (90_000, 70)));
    for ((name, small), (_, large)) in small.into_iter().zip(large) {
        println!("| {name} | {small:.2}× | | {large:.2}× | |");
    }
}

/// The median of the rounds' ratios. The two take turns.
fn ratio<A, B>(mut ours: impl FnMut() -> A, mut plain: impl FnMut() -> B) -> f64 {
    let mut ratios = [(); ROUNDS].map(|()| seconds(&mut plain) / seconds(&mut ours));
    ratios.sort_by(f64::total_cmp);
    ratios[ROUNDS / 2]
}

fn seconds<R>(mut run: impl FnMut() -> R) -> f64 {
    let (start, mut runs) = (Instant::now(), 0.0);
    while start.elapsed().as_millis() < 20 {
        black_box(run());
        runs += 1.0;
    }
    start.elapsed().as_secs_f64() / runs
}

fn momentum<T: Scalar>() -> Optimizer<T> {
    Optimizer::momentum(MOMENTUM.0, MOMENTUM.1).max_iterations(MOMENTUM.2)
}

fn mini_batches<T: Scalar>() -> Optimizer<T> {
    Optimizer::mini_batch(BATCHES.0, BATCHES.1).max_epochs(BATCHES.2)
}

fn of_any_type<T: Scalar>(n: usize, (rows, columns): (usize, usize)) -> Ratios {
    let (on_rows, checkpoints) = (on_rows(&Rows::<T>::new(rows, columns)), checkpoints::<T>(n));
    [whole_runs::<T>(n), on_rows, updates::<T>(n), checkpoints].concat()
}

fn whole_runs<T: Scalar>(n: usize) -> Ratios {
    let (bowl, start) = (Bowl::<T>::new(n), vec![T::zero(); n]);
    let f = |x: &[T], gradient: &mut [T]| bowl.value_and_gradient(x, gradient);
    let free = || plain::momentum(f, start.clone(), MOMENTUM, |_, x| x);
    let (lower, upper) = (vec![T::from_f64(-1.0); n], vec![T::from_f64(0.9); n]);
    let clamped =
        || plain::momentum(f, start.clone(), MOMENTUM, |i, x| x.max(lower[i]).min(upper[i]));
    let watch = |progress: &Progress<T>| _ = black_box(progress.value);
    let stepped = || {
        let mut stepper = Stepper::new(&start, momentum()).unwrap();
        while let Some(request) = stepper.ask() {
            let value = f(request.x, request.gradient);
            stepper.tell(value);
        }
        stepper.finish().unwrap()
    };
    // Differences cost n² for each step.
    let narrow = Bowl::<T>::new(n.min(300));
    let (value, origin) = (|x: &[T]| narrow.value(x), &start[..narrow.weights.len()]);
    let differenced = |x: &[T], gradient: &mut [T]| plain::differences(value, x, gradient);
    vec![
        ("`minimize`", ratio(|| minimize(f, &start, momentum()).unwrap(), free)),
        ("with an observer", ratio(|| minimize_with(f, &start, momentum(), watch).unwrap(), free)),
        (
            "with a `Trace`",
            ratio(|| minimize_with(f, &start, momentum(), &mut Trace::new()).unwrap(), free),
        ),
        (
            "with bounds",
            ratio(|| minimize(f, &start, momentum().bounds(&lower, &upper)).unwrap(), clamped),
        ),
        (
            "by differences",
            ratio(
                || minimize(value, origin, momentum()).unwrap(),
                || plain::momentum(differenced, origin.to_vec(), MOMENTUM, |_, x| x),
            ),
        ),
        ("`Stepper`", ratio(stepped, free)),
    ]
}

fn on_rows<T: Scalar>(data: &Rows<T>) -> Ratios {
    let (start, plain) = (vec![T::zero(); data.columns], || plain::mini_batches(data, BATCHES));
    let model = || LinearRegression::new(&data.features, data.columns, &data.targets).unwrap();
    vec![
        ("`FiniteSum`", ratio(|| minimize(data, &start, mini_batches()).unwrap(), plain)),
        ("`fit` on batches", ratio(|| model().fit(mini_batches()).unwrap(), plain)),
    ]
}

fn updates<T: Scalar>(n: usize) -> Ratios {
    let (gradient, start, steps) = (Bowl::<T>::new(n).weights, vec![T::zero(); n], MOMENTUM.2);
    let dense = || {
        let (mut updater, mut x) = (Optimizer::adam(0.01).updater(n).unwrap(), start.clone());
        (0..steps).for_each(|_| updater.step(&mut x, &gradient).unwrap());
        x
    };
    let touched = (n / 3).min(40);
    let indices = Vec::from_iter((0..1000 * touched).map(|k| k * 7919 % n));
    let (mut updater, mut x) = (Optimizer::vanilla(0.01).updater(n).unwrap(), start.clone());
    let sparse = || {
        for indices in indices.chunks(touched) {
            updater.step_sparse(&mut x, indices, &gradient[..touched]).unwrap();
        }
    };
    let mut x = start.clone();
    let by_hand = || {
        for indices in indices.chunks(touched) {
            let x = black_box(&mut x);
            indices
                .iter()
                .zip(&gradient)
                .for_each(|(&i, &slope)| x[i] -= T::from_f64(0.01) * slope);
        }
    };
    vec![
        ("`Updater::step`", ratio(dense, || plain::adam(start.clone(), &gradient, 0.01, steps))),
        ("`Updater::step_sparse`", ratio(sparse, by_hand)),
    ]
}

/// Against writing as many bytes to the disk, and reading them.
fn checkpoints<T: Scalar>(n: usize) -> Ratios {
    let folder = tempfile::tempdir().unwrap();
    let (path, other) = (folder.path().join("run"), folder.path().join("bytes"));
    let mut updater = Optimizer::<T>::adam(0.01).updater(n).unwrap();
    updater.step(&mut vec![T::zero(); n], &Bowl::new(n).weights).unwrap();
    let save = || updater.checkpoint().save(&path).unwrap();
    save();
    let bytes = std::fs::read(&path).unwrap();
    let write = || {
        std::fs::write(&other, &bytes).unwrap();
        std::fs::File::open(&other).unwrap().sync_all().unwrap();
    };
    let load = || Checkpoint::<T>::load(&path).unwrap();
    vec![
        ("Saving a checkpoint", ratio(save, write)),
        ("Loading it", ratio(load, || std::fs::read(&path).unwrap())),
    ]
}

/// Against written gradients.
fn on_the_tape(n: usize, (rows, columns): (usize, usize)) -> Ratios {
    let (bowl, data, start) = (Bowl::<f64>::new(n), Rows::<f64>::new(rows, columns), vec![0.0; n]);
    let taped = |x: &[Var]| -> Var {
        x.iter().zip(&bowl.weights).map(|(&x, w)| w / 2.0 * (x - 1.0).powi(2)).sum()
    };
    let written = |x: &[f64], gradient: &mut [f64]| bowl.value_and_gradient(x, gradient);
    let loss = |x: &[Var], row: usize| (Var::dot(x, data.row(row)) - data.targets[row]).powi(2);
    vec![
        (
            "`autodiff`",
            ratio(
                || minimize(autodiff(taped), &start, momentum()).unwrap(),
                || plain::momentum(written, start.clone(), MOMENTUM, |_, x| x),
            ),
        ),
        (
            "`autodiff_rows`",
            ratio(
                || minimize(autodiff_rows(rows, loss), &start[..columns], mini_batches()).unwrap(),
                || plain::mini_batches(&data, BATCHES),
            ),
        ),
    ]
}
