//! thalweg's peak use of the heap. A program of its own, since counting slows every allocation.

use anyhow::{Result, ensure};
use peak_alloc::PeakAlloc;
use peers::data::Data;
use peers::options::Options;
use peers::quadratic::Quadratic;
use peers::table::{duration, print_header};
use std::time::Instant;
use thalweg::{Optimizer, Rate, Stop, minimize, models::LinearRegression};

#[global_allocator]
static HEAP: PeakAlloc = PeakAlloc;

const COLUMNS: usize = 100;

fn main() -> Result<()> {
    let options = Options::from_arguments()?;
    print_methods(options.scaled(1_000_000))?;
    print_fits([250_000, 1_000_000].map(|rows| options.scaled(rows)))
}

/// The most bytes that `work` held at once, its output included, and that output.
fn peak<R>(work: impl FnOnce() -> R) -> (f64, R) {
    HEAP.reset_peak_usage();
    let before = HEAP.current_usage();
    let output = work();
    ((HEAP.peak_usage() - before) as f64, output)
}

fn print_methods(size: usize) -> Result<()> {
    println!("\nIn vectors of {size} `f64` values, beyond the caller's start.");
    print_header(&["Method", "While stepping", "With the convergence test"]);
    let start = vec![1.0; size];
    let run = |condition, optimizer| {
        let quadratic = Quadratic::new(size, condition);
        let f = |x: &[f64], gradient: &mut [f64]| quadratic.value_and_gradient(x, gradient);
        let (bytes, outcome) = peak(|| minimize(f, &start, optimizer));
        outcome.map(|end| (bytes / size_of_val(&start[..]) as f64, end.stop))
    };
    // Starting the threads reserves memory that no method uses.
    run(4.0, Optimizer::vanilla(1.0).max_iterations(1))?;
    for (name, optimizer) in [
        ("vanilla", Optimizer::vanilla(1.0)),
        ("momentum", Optimizer::momentum(0.2, 0.5)),
        ("momentum, automatic rate", Optimizer::momentum(0.2, Rate::auto())),
        ("nesterov", Optimizer::nesterov(0.2, 0.5)),
        ("adam", Optimizer::adam(0.1)),
        ("adamw", Optimizer::adamw(0.01, 0.1)),
        ("rmsprop", Optimizer::rmsprop(0.05)),
        ("adagrad", Optimizer::adagrad(0.5)),
        ("lbfgs", Optimizer::lbfgs()),
        ("auto", Optimizer::auto()),
    ] {
        // A hard problem fills any history and meets no convergence test. An easy one ends in it.
        let (stepping, stop) = run(1e6, optimizer.clone().max_iterations(15))?;
        ensure!(stop == Stop::MaxIterations, "{name} {stop} on the hard problem");
        let (whole, stop) = run(4.0, optimizer.max_iterations(5000))?;
        ensure!(stop == Stop::Stationary, "{name} {stop} on the easy problem");
        println!("| {name} | {stepping:.1} | {:.1} |", whole.max(stepping));
    }
    Ok(())
}

fn print_fits(sizes: [usize; 2]) -> Result<()> {
    print_header(&["Linear `fit`", "Data", "Time per row", "Beyond the data"]);
    let data = Data::unscaled(sizes[1], COLUMNS);
    for (name, optimizer) in [
        ("sgd, one epoch", Optimizer::sgd(2e-4).max_epochs(1)),
        ("mini_batch(64), one epoch", Optimizer::mini_batch(64, 0.01).max_epochs(1)),
        ("lbfgs, 10 iterations", Optimizer::lbfgs().max_iterations(10)),
        ("auto, to convergence", Optimizer::auto()),
    ] {
        for rows in sizes {
            let (features, targets) = (&data.features[..rows * COLUMNS], &data.targets[..rows]);
            let start = Instant::now();
            let (bytes, fit) =
                peak(|| LinearRegression::new(features, COLUMNS, targets)?.fit(optimizer.clone()));
            let per_row = duration(start.elapsed().as_secs_f64() / rows as f64);
            fit?;
            println!("| {name} | {rows} × {COLUMNS} | {per_row} | {:.2} MB |", bytes / 1e6);
        }
    }
    Ok(())
}
