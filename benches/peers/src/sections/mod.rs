//! One module for each part of the report.

mod accuracy;
mod answer;
mod iterations;
mod least_squares;
mod models;
mod network;
mod portfolio;
mod sgd;
mod updates;

use crate::options::Options;
use anyhow::{Result, ensure};
use std::process::Command;

pub struct Section {
    pub name: &'static str,
    pub title: &'static str,
    pub run: fn(&Options) -> Result<()>,
}

pub static SECTIONS: &[Section] = &[
    Section { name: "updates", title: "One `Updater::step`, `f32`", run: updates::run },
    Section { name: "loop", title: "One `minimize` iteration, `f64`", run: iterations::momentum },
    Section { name: "lbfgs", title: "One L-BFGS iteration, history 10", run: iterations::lbfgs },
    Section { name: "answer", title: "Time to the answer, with defaults", run: answer::run },
    Section { name: "squares", title: "Least squares, with defaults", run: least_squares::run },
    Section { name: "portfolio", title: "Constraints", run: portfolio::run },
    Section { name: "sgd", title: "One shuffled SGD epoch", run: sgd::run },
    Section { name: "models", title: "Linear models, with defaults", run: models::run },
    Section { name: "network", title: "One epoch of a network, `f32`", run: network::run },
    Section { name: "memory", title: "Peak memory", run: memory },
    Section { name: "accuracy", title: "Accuracy with default settings", run: accuracy::run },
];

/// Runs src/bin/memory.rs with the same arguments.
fn memory(_: &Options) -> Result<()> {
    let status = Command::new(std::env::current_exe()?.with_file_name("memory"))
        .args(std::env::args_os().skip(1))
        .status()?;
    ensure!(status.success(), "the memory program ended with {status}");
    Ok(())
}
