//! Whole runs on cheap objectives, each side with its defaults.

use crate::options::Options;
use crate::race::{Entrant, Lap, race, timed_often};
use crate::solvers::{self, End, Stopping, basin};
use crate::table::Comparison;
use anyhow::{Result, ensure};
use faer::Col;
use nalgebra::DVector;
use std::cell::Cell;
use thalweg::{Optimizer, minimize};

/// The share of the whole reduction that a run may leave, and still have the answer.
const LEFTOVER: f64 = 1e-9;

type Objective = fn(&[f64], &mut [f64]) -> f64;
type Run<'a> = Box<dyn Fn() -> Result<End> + 'a>;

fn chained_rosenbrock(x: &[f64], gradient: &mut [f64]) -> f64 {
    let (mut value, mut carried) = (0.0, 0.0);
    for (pair, slope) in x.windows(2).zip(&mut *gradient) {
        let (across, along) = (pair[1] - pair[0] * pair[0], 1.0 - pair[0]);
        *slope = carried - 400.0 * pair[0] * across - 2.0 * along;
        carried = 200.0 * across;
        value += 100.0 * across * across + along * along;
    }
    gradient[x.len() - 1] = carried;
    value
}

/// Masses under uneven loads, each tied to its place, and to the last one by a stiffening spring.
fn spring_chain(x: &[f64], gradient: &mut [f64]) -> f64 {
    let mut value = 0.0;
    for i in 0..x.len() {
        let stretch = x[i] - if i > 0 { x[i - 1] } else { 0.0 };
        let (load, tension) = ((i % 7) as f64 - 2.5, 50.0 * stretch + stretch.powi(3));
        value += (25.0 + stretch * stretch / 4.0) * stretch * stretch + (x[i] / 2.0 - load) * x[i];
        gradient[i] = tension + x[i] - load;
        if i > 0 {
            gradient[i - 1] -= tension;
        }
    }
    value
}

pub fn run(options: &Options) -> Result<()> {
    let mut table = Comparison::begin();
    for size in [2, 10, 30, 100, 1000, options.scaled(200_000)] {
        // From the usual start, the valley takes several steps for each variable.
        let pair = if size <= 1000 { [-1.2, 1.0] } else { [1.2, 1.0] };
        let start: Vec<f64> = (0..size).map(|i| pair[i % 2]).collect();
        compare(&mut table, options, "Chained Rosenbrock", chained_rosenbrock, &start)?;
        compare(&mut table, options, "Spring chain", spring_chain, &vec![0.0; size])?;
    }
    table.finish();
    Ok(())
}

fn compare(
    table: &mut Comparison,
    options: &Options,
    name: &str,
    objective: Objective,
    start: &[f64],
) -> Result<()> {
    let (calls, value) = (&Cell::new(0), |x: &[f64]| objective(x, &mut x.to_vec()));
    let f = |x: &[f64], gradient: &mut [f64]| {
        calls.set(calls.get() + 1);
        objective(x, gradient)
    };
    let ours = || solvers::thalweg::end(Ok(minimize(f, start, Optimizer::auto())?));
    let mut runs: Vec<(&str, Run)> = vec![
        ("thalweg", Box::new(ours)),
        ("basin L-BFGS", Box::new(|| basin::lbfgs::<Vec<f64>, _>(f, start, Stopping::Default))),
        (
            "basin L-BFGS on faer",
            Box::new(|| basin::lbfgs::<Col<f64>, _>(f, start, Stopping::Default)),
        ),
        (
            "basin L-BFGS on nalgebra",
            Box::new(|| basin::lbfgs::<DVector<f64>, _>(f, start, Stopping::Default)),
        ),
        ("basin L-BFGS-B", Box::new(|| basin::default_lbfgsb(f, start))),
    ];
    if start.len() <= 100 {
        runs.push(("basin BFGS", Box::new(|| basin::default_bfgs(f, start))));
    }
    let entrants = runs.into_iter().map(|(name, run)| {
        Entrant::new(name, move || {
            let (seconds, end) = timed_often(|| {
                calls.set(0);
                run()
            })?;
            let result = value(&end.x);
            Ok(Lap { seconds, result, note: format!("{} evaluations, {result:.10e}", calls.get()) })
        })
    });
    let mut records = race(options.rounds, entrants.collect())?;
    // Chained Rosenbrock has a second minimum, which a peer may have found instead.
    let least = records[0].laps[0].result;
    let goal = least + LEFTOVER * (value(start) - least);
    records.retain(|record| record.laps[0].result <= goal || name == "Chained Rosenbrock");
    ensure!(records.len() > 1, "no peer reached {goal:e}");
    let (ours, peers) = records.split_at(1);
    table.row(&format!("{name}, n = {}", start.len()), ours, peers);
    Ok(())
}
