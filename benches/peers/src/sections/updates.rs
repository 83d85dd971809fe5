//! The bare update, beside PyTorch, optax and a loop that only moves the same bytes.

use crate::moving::{move_bytes, room};
use crate::options::Options;
use crate::python::Python;
use crate::race::{Entrant, Lap, check_agreement, race, timed};
use crate::table::Comparison;
use anyhow::Result;
use serde_json::{Value, json};
use std::cell::RefCell;
use std::hint::black_box;
use thalweg::Optimizer;

const RATE: f64 = 0.001;
const VALUES_PER_LAP: usize = 1 << 27;

pub fn run(options: &Options) -> Result<()> {
    let start = |script| Python::start(script).map(RefCell::new);
    let torch = start("torch_updates")?;
    let (optax_async, optax_sync) = (start("optax_updates")?, start("optax_updates")?);
    let peers = [
        ("PyTorch", &torch, "threads", json!(rayon::current_num_threads())),
        ("PyTorch, one thread", &torch, "threads", json!(1)),
        ("optax", &optax_async, "asynchronous", json!(true)),
        ("optax, synchronous", &optax_sync, "asynchronous", json!(false)),
    ];
    let rules =
        [("Momentum", Optimizer::momentum(0.9, RATE), 1), ("Adam", Optimizer::adam(RATE), 2)];

    let mut table = Comparison::begin();
    for (rule, optimizer, buffers) in &rules {
        for (power, label) in [(16, "2¹⁶"), (20, "2²⁰"), (24, "2²⁴")] {
            let (size, steps) = (1 << power, options.scaled(VALUES_PER_LAP >> power));
            let mut entrants = vec![Entrant::new("thalweg", || {
                let mut updater = optimizer.updater(size)?;
                lap(size, steps, |x, gradient| Ok(updater.step(x, gradient)?))
            })];
            for (name, python, key, setting) in &peers {
                let request: Value = json!({
                    "rule": rule, "size": size, "steps": steps, "rate": RATE, *key: setting
                });
                entrants
                    .push(Entrant::new(*name, move || python.borrow_mut().call(request.clone())));
            }
            let updaters = entrants.len();
            for (name, threaded) in [("moving bytes", true), ("moving bytes, one thread", false)] {
                entrants.push(Entrant::new(name, move || {
                    let mut state = room(*buffers, size);
                    lap(size, steps, |x, gradient| {
                        move_bytes(x, gradient, black_box(&mut state), threaded);
                        Ok(())
                    })
                }));
            }

            let records = race(options.rounds, entrants)?;
            let (updaters, movers) = records.split_at(updaters);
            check_agreement(updaters, 1.0001)?;
            let (work, (ours, theirs)) = (format!("{rule}, {label}"), updaters.split_at(1));
            table.row(&work, ours, theirs);
            table.row(&work, ours, movers);
        }
    }
    table.finish();
    Ok(())
}

/// The Python laps do the same. The gradient is constant, so no state decays to subnormals.
fn lap(
    size: usize,
    steps: usize,
    mut step: impl FnMut(&mut [f32], &[f32]) -> Result<()>,
) -> Result<Lap> {
    let gradient: Vec<f32> = (0..size).map(|i| 0.5 + (i % 256) as f32 / 256.0).collect();
    let mut x = vec![0.0; size];
    // The first step pays for the page faults.
    step(&mut x, &gradient)?;
    let (seconds, ()) = timed(|| (0..steps).try_for_each(|_| step(black_box(&mut x), &gradient)))?;
    let mean = x.iter().copied().map(f64::from).sum::<f64>() / size as f64;
    Ok(Lap { seconds: seconds / steps as f64, result: mean, note: String::new() })
}
