//! Times rivals in turn, so that a slow spell of the machine falls on all of them.

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use std::time::Instant;

/// One timing.
#[derive(Deserialize)]
pub struct Lap {
    /// Per unit of work: a step, an epoch or a fit.
    pub seconds: f64,
    /// A number that is about the same for all who did the same work.
    pub result: f64,
    #[serde(default)]
    pub note: String,
}

pub struct Entrant<'a> {
    name: String,
    lap: Box<dyn FnMut() -> Result<Lap> + 'a>,
}

impl<'a> Entrant<'a> {
    pub fn new(name: impl Into<String>, lap: impl FnMut() -> Result<Lap> + 'a) -> Self {
        Self { name: name.into(), lap: Box::new(lap) }
    }
}

/// An entrant's laps, one per round.
pub struct Record {
    pub name: String,
    pub laps: Vec<Lap>,
}

impl Record {
    pub fn seconds(&self) -> f64 {
        median(self.laps.iter().map(|lap| lap.seconds))
    }
}

/// The thread counts at which a peer is timed: one, and as many as thalweg has. Either can be the faster.
pub fn list_thread_counts() -> Vec<usize> {
    let mut thread_counts = vec![1, rayon::current_num_threads()];
    thread_counts.dedup();
    thread_counts
}

/// The records are in the order of the entrants.
pub fn race(rounds: usize, mut entrants: Vec<Entrant>) -> Result<Vec<Record>> {
    let mut records: Vec<Record> = entrants
        .iter()
        .map(|entrant| Record { name: entrant.name.clone(), laps: Vec::new() })
        .collect();
    for round in 0..rounds {
        for turn in 0..entrants.len() {
            // Every other round runs backwards, so that no entrant always follows the same one.
            let turn = if round % 2 == 0 { turn } else { entrants.len() - 1 - turn };
            let index = (round + turn) % entrants.len();
            let Entrant { name, lap } = &mut entrants[index];
            records[index].laps.push(lap().with_context(|| format!("timing {name}"))?);
        }
    }
    Ok(records)
}

/// Fails unless every result is within `factor` of the first entrant's.
pub fn check_agreement(records: &[Record], factor: f64) -> Result<()> {
    let (first, expected) = (&records[0].name, records[0].laps[0].result);
    for Record { name, laps } in records {
        for Lap { result, .. } in laps {
            ensure!(
                (1.0 / factor..=factor).contains(&(result / expected)),
                "the work differs: {first} reached {expected:e}, but {name} reached {result:e}"
            );
        }
    }
    Ok(())
}

pub fn fastest(records: &[Record]) -> &Record {
    records.iter().min_by(|a, b| a.seconds().total_cmp(&b.seconds())).expect("a side has entrants")
}

/// The seconds that `work` took, and its output.
pub fn timed<R>(work: impl FnOnce() -> Result<R>) -> Result<(f64, R)> {
    let start = Instant::now();
    let output = work()?;
    Ok((start.elapsed().as_secs_f64(), output))
}

/// [`timed`], as the mean of as many calls as fill a twentieth of a second.
pub fn timed_often<R>(mut work: impl FnMut() -> Result<R>) -> Result<(f64, R)> {
    let (start, mut calls) = (Instant::now(), 1);
    loop {
        let output = std::hint::black_box(work()?);
        let seconds = start.elapsed().as_secs_f64();
        if seconds >= 0.05 {
            return Ok((seconds / f64::from(calls), output));
        }
        calls += 1;
    }
}

pub fn median(numbers: impl IntoIterator<Item = f64>) -> f64 {
    let mut sorted: Vec<f64> = numbers.into_iter().collect();
    sorted.sort_by(f64::total_cmp);
    sorted[(sorted.len() - 1) / 2].midpoint(sorted[sorted.len() / 2])
}
