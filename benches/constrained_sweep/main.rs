//! Runs thalweg on seeded constrained problems with known solutions, and classifies each run.
//!
//! `cargo bench --bench constrained_sweep -- [count] [first_seed]` prints one row per family, and then the totals.
//! `SHOW_ALL=1` also prints each failing seed, and a count of 1 prints that run.

mod family;
mod outcome;
mod problem;
mod random;

use family::{FAMILIES, get_family};
use outcome::{Outcome, Verdict, run_seed};

#[derive(Default)]
struct Summary {
    /// The number of runs with each `Verdict`.
    counts: [usize; 4],
    right_run_evaluations: Vec<u64>,
}

impl Summary {
    fn add_outcome(&mut self, outcome: &Outcome) {
        self.counts[outcome.verdict as usize] += 1;
        if outcome.verdict == Verdict::Right {
            self.right_run_evaluations.push(outcome.evaluations);
        }
    }

    /// Formats the median evaluation count of the right runs, or `-` if there is none.
    fn format_median(&self) -> String {
        let mut sorted = self.right_run_evaluations.clone();
        sorted.sort_unstable();
        sorted.get(sorted.len() / 2).map_or("-".into(), u64::to_string)
    }
}

fn main() {
    let numbers: Vec<u64> = std::env::args().filter_map(|text| text.parse().ok()).collect();
    let count = numbers.first().copied().unwrap_or(5000);
    let first_seed = numbers.get(1).copied().unwrap_or(0);
    let shows_failures = std::env::var_os("SHOW_ALL").is_some();
    let mut summaries = FAMILIES.map(|_| Summary::default());
    let mut total = Summary::default();
    for seed in first_seed..first_seed + count {
        let (family, outcome) = (get_family(seed), run_seed(seed));
        if count == 1 || shows_failures && outcome.verdict != Verdict::Right {
            println!("{:?} {seed} {family:?}: {}", outcome.verdict, outcome.details);
        }
        summaries[family as usize].add_outcome(&outcome);
        total.add_outcome(&outcome);
    }

    println!(
        "family              right  false successes  false errors  panics  median evaluations"
    );
    for (family, summary) in FAMILIES.iter().zip(&summaries) {
        let [right, false_successes, false_errors, panics] = summary.counts;
        let (name, median) = (format!("{family:?}"), summary.format_median());
        println!("{name:18}{right:7}{false_successes:17}{false_errors:14}{panics:8}{median:>20}");
    }
    let [right, false_successes, false_errors, panics] = total.counts;
    println!(
        "{count} problems: {right} right, {false_successes} false successes, \
         {false_errors} false errors, {panics} panics, median evaluations {}",
        total.format_median()
    );
}
