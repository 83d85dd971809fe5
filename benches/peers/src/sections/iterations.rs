//! Whole runs of a fixed length on a quadratic, set-up and objective included, per iteration.

use crate::options::Options;
use crate::python::Python;
use crate::quadratic::Quadratic;
use crate::race::{Entrant, Lap, check_agreement, race, timed};
use crate::solvers::{self, End, Function, Stopping, argmin, basin, vector::Vector};
use crate::table::Comparison;
use anyhow::{Result, ensure};
use faer::Col;
use nalgebra::DVector;
use serde_json::json;
use std::cell::{Cell, RefCell};
use std::hint::black_box;
use thalweg::{Optimizer, minimize};

/// High enough that L-BFGS is far from converged at its last iteration.
const CONDITION: f64 = 1e6;
const BETA: f64 = 0.9;
/// Low enough that no variable decays to a subnormal.
const RATE: f64 = 1e-5;

pub fn momentum(options: &Options) -> Result<()> {
    let mut table = Comparison::begin();
    for (size, label, steps, repeats) in [
        (2, "2", 10_000, 400),
        (100, "100", 10_000, 100),
        (10_000, "10⁴", 2_000, 8),
        (1_000_000, "10⁶", options.scaled(100) as u64, 1),
    ] {
        let work = &Workload::new(size, steps, options.scaled(repeats));
        let mut entrants = vec![
            work.thalweg(Optimizer::momentum(BETA, RATE)),
            work.entrant("basin", || basin_momentum::<Vec<f64>>(work)),
            work.entrant("basin on faer", || basin_momentum::<Col<f64>>(work)),
            work.entrant("basin on nalgebra", || basin_momentum::<DVector<f64>>(work)),
        ];
        match size {
            2 => {
                entrants.push(work.entrant("basin on arrays", || basin_momentum::<[f64; 2]>(work)))
            }
            100 => entrants
                .push(work.entrant("basin on arrays", || basin_momentum::<[f64; 100]>(work))),
            _ => {}
        }
        let records = race(options.rounds, entrants)?;
        check_agreement(&records, 1.0 + 1e-9)?;
        let (ours, peers) = records.split_at(1);
        table.row(&format!("Momentum, n = {label}"), ours, peers);
    }
    table.finish();
    Ok(())
}

fn basin_momentum<V: Vector>(work: &Workload) -> Result<End> {
    basin::momentum::<V>(work.f(), &work.start, BETA, RATE, work.iterations)
}

pub fn lbfgs(options: &Options) -> Result<()> {
    let python = &RefCell::new(Python::start("scipy_lbfgs")?);
    let mut table = Comparison::begin();
    for (size, label, iterations, repeats) in [
        (100, "100", 200, 150),
        (10_000, "10⁴", 200, 6),
        (1_000_000, "10⁶", if options.quick { 5 } else { 30 }, 1),
    ] {
        let work = &Workload::new(size, iterations, options.scaled(repeats));
        let (start, stopping) = (&work.start, Stopping::After(iterations));
        let mut entrants = vec![
            work.thalweg(Optimizer::lbfgs()),
            work.entrant("basin", || basin::lbfgs::<Vec<f64>, _>(work.f(), start, stopping)),
            work.entrant("basin on faer", || {
                basin::lbfgs::<Col<f64>, _>(work.f(), start, stopping)
            }),
            work.entrant("basin on nalgebra", || {
                basin::lbfgs::<DVector<f64>, _>(work.f(), start, stopping)
            }),
            work.entrant("argmin", || argmin::lbfgs(work.f(), start, stopping)),
        ];
        for (name, threads) in [("SciPy", rayon::current_num_threads()), ("SciPy, one thread", 1)] {
            let request = json!({
                "size": size, "condition": CONDITION, "iterations": iterations,
                "repeats": work.repeats, "threads": threads
            });
            entrants.push(Entrant::new(name, move || python.borrow_mut().call(request.clone())));
        }
        let records = race(options.rounds, entrants)?;
        // The line searches differ, so the paths do, but the values must fall about as far.
        check_agreement(&records, 2.0)?;
        let (ours, peers) = records.split_at(1);
        table.row(&format!("L-BFGS, n = {label}"), ours, peers);
    }
    table.finish();
    Ok(())
}

struct Workload {
    quadratic: Quadratic,
    start: Vec<f64>,
    iterations: u64,
    /// Runs per lap, so that a short run is still long enough to time.
    repeats: usize,
    evaluations: Cell<u64>,
}

impl Workload {
    fn new(size: usize, iterations: u64, repeats: usize) -> Self {
        let (quadratic, start) = (Quadratic::new(size, CONDITION), vec![1.0; size]);
        Self { quadratic, start, iterations, repeats, evaluations: Cell::new(0) }
    }

    fn f(&self) -> impl Function {
        |x: &[f64], gradient: &mut [f64]| {
            self.evaluations.set(self.evaluations.get() + 1);
            self.quadratic.value_and_gradient(x, gradient)
        }
    }

    fn thalweg(&self, optimizer: Optimizer) -> Entrant<'_> {
        let optimizer = optimizer.max_iterations(self.iterations);
        self.entrant("thalweg", move || {
            solvers::thalweg::end(Ok(minimize(self.f(), &self.start, optimizer.clone())?))
        })
    }

    fn entrant<'a>(&'a self, name: &str, run: impl Fn() -> Result<End> + 'a) -> Entrant<'a> {
        Entrant::new(name, move || {
            let (seconds, end) = timed(|| {
                for _ in 1..self.repeats {
                    black_box(run()?);
                }
                self.evaluations.set(0);
                run()
            })?;
            let (taken, due) = (end.iterations, self.iterations);
            ensure!(taken == due, "it took {taken} of {due} iterations");
            Ok(Lap {
                seconds: seconds / (self.repeats as f64 * due as f64),
                result: self.quadratic.value_and_gradient(&end.x, &mut end.x.clone()),
                note: format!("{} evaluations", self.evaluations.get()),
            })
        })
    }
}
