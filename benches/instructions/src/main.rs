//! Counts the instructions of each kernel under callgrind, and fails if a count exceeds its limit.
//!
//! A kernel that loses its vectorisation executes several times as many instructions. Counts do not depend on the
//! machine's load. Valgrind offers AVX2 and hides AVX-512, so they are the same on every x86-64 processor with AVX2.

extern crate alloc;

// The kernels are private to thalweg, so their source is compiled into this program too.
#[allow(dead_code, unused_imports, unused_macros)]
#[path = "../../../src/base/mod.rs"]
mod base;
#[allow(dead_code, unused_imports)]
#[path = "../../../src/linalg/mod.rs"]
mod linalg;

mod cases;

use cases::{Case, build_cases};
use std::error::Error;
use std::path::Path;
use std::process::{Command, ExitCode};

/// A case's limit is this multiple of its baseline.
const MARGIN: f64 = 1.25;

/// The argument with which the program runs itself under callgrind.
const WORKER_ARGUMENT: &str = "--worker";

/// Callgrind resets its counters when this function is entered, and writes one profile when it returns.
#[inline(never)]
fn run_counted(workload: &mut dyn FnMut()) {
    std::hint::black_box(workload)();
    // This prevents a tail call, which would end the count early.
    std::hint::black_box(());
}

fn run_worker() {
    for mut case in build_cases() {
        // The first call detects the instruction set and grows the heap.
        (case.workload)();
        run_counted(&mut case.workload);
    }
}

fn run_callgrind(output_path: &Path) -> Result<(), Box<dyn Error>> {
    let status = Command::new("valgrind")
        .args(["--quiet", "--tool=callgrind"])
        // Otherwise the cost of earlier calls into shared libraries survives `--zero-before`.
        .arg("--skip-plt=no")
        .arg("--zero-before=instructions::run_counted")
        .arg("--dump-after=instructions::run_counted")
        .arg(format!("--callgrind-out-file={}", output_path.display()))
        .arg(std::env::current_exe()?)
        .arg(WORKER_ARGUMENT)
        .status()
        .map_err(|error| format!("cannot start valgrind: {error}"))?;
    if !status.success() {
        return Err(format!("valgrind ended with {status}").into());
    }
    Ok(())
}

fn read_instruction_count(profile_path: &Path) -> Result<u64, Box<dyn Error>> {
    let profile = std::fs::read_to_string(profile_path)
        .map_err(|error| format!("cannot read {}: {error}", profile_path.display()))?;
    let total = profile.lines().find_map(|line| line.strip_prefix("totals: "));
    Ok(total.ok_or_else(|| format!("{} has no totals line", profile_path.display()))?.parse()?)
}

/// Prints a row for each case, and returns the number of cases outside their limits.
fn report_counts(output_path: &Path) -> Result<usize, Box<dyn Error>> {
    println!(
        "| Kernel | Per | Instructions | Baseline | Limit | Result |\n|{}",
        " --- |".repeat(6)
    );
    let mut failure_count = 0;
    for (index, Case { name, unit, unit_count, baseline, .. }) in
        build_cases().into_iter().enumerate()
    {
        let profile_path = output_path.with_added_extension((index + 1).to_string());
        let count = read_instruction_count(&profile_path)? as f64 / unit_count as f64;
        let limit = MARGIN * baseline;
        // A count far below its baseline means a workload that was optimised away, or a limit that guards nothing.
        let failure = if count > limit {
            Some("FAILED: above the limit")
        } else if count < baseline / 2.0 {
            Some("FAILED: below half the baseline; check the workload and update the baseline")
        } else {
            None
        };
        failure_count += usize::from(failure.is_some());
        println!(
            "| {name} | {unit} | {count:.3} | {baseline:.3} | {limit:.3} | {} |",
            failure.unwrap_or("ok")
        );
    }
    Ok(failure_count)
}

fn main() -> Result<ExitCode, Box<dyn Error>> {
    if cfg!(debug_assertions) || !cfg!(target_arch = "x86_64") {
        return Err("the baselines apply only to a --release build for x86-64".into());
    }
    if std::env::args().any(|argument| argument == WORKER_ARGUMENT) {
        run_worker();
        return Ok(ExitCode::SUCCESS);
    }
    let output_directory = tempfile::tempdir()?;
    let output_path = output_directory.path().join("callgrind");
    run_callgrind(&output_path)?;
    let failure_count = report_counts(&output_path)?;
    if failure_count > 0 {
        eprintln!(
            "{failure_count} kernels are outside their limits; the baselines are in benches/instructions/src/cases.rs"
        );
        return Ok(ExitCode::FAILURE);
    }
    Ok(ExitCode::SUCCESS)
}
