//! Runs thalweg on seeded random problems whose minimum is known, and judges each outcome.
//!
//! `cargo bench --bench sweep -- [runs] [first seed]` prints each fault, and then a table. With one
//! run, or with `SHOW_ALL` set, it prints every run.

mod outcome;
mod problem;

use outcome::{count_class, run_seeds};

const CLASSES: [&str; 9] = [
    "right",
    "coarse",
    "local",
    "FALSE-OK",
    "FALSE-ERR",
    "BAD-CAUSE",
    "honest",
    "cut-off",
    "PANIC",
];

fn main() {
    let numbers: Vec<u64> = std::env::args().filter_map(|text| text.parse().ok()).collect();
    let (runs, first) = (*numbers.first().unwrap_or(&5000), *numbers.get(1).unwrap_or(&0));
    let show = runs == 1 || std::env::var_os("SHOW_ALL").is_some();
    let groups = run_seeds(first..first + runs, show);
    // The last three columns are over the right runs: the share is in total, and then the median.
    println!(
        "{:11}{}     evals  after  median",
        "",
        CLASSES.map(|class| format!("{class:>10}")).concat()
    );
    for ((float, gradient), outcomes) in groups {
        let counts = CLASSES.map(|class| format!("{:10}", count_class(&outcomes, class)));
        let right = || {
            outcomes
                .iter()
                .filter(|o| o.class == "right")
                .map(|o| (o.evaluations as f64, o.excess_evaluations as f64))
        };
        let median = |of: fn((f64, f64)) -> f64| {
            let mut values: Vec<f64> = right().map(of).collect();
            values.sort_by(f64::total_cmp);
            values.get(values.len() / 2).copied().unwrap_or(f64::NAN)
        };
        let after = 100.0 * right().map(|o| o.1).sum::<f64>() / right().map(|o| o.0).sum::<f64>();
        let (evaluations, typical) = (median(|o| o.0), median(|o| 100.0 * o.1 / o.0));
        println!(
            "{float} {gradient:7}{}{evaluations:10}{after:6.0}%{typical:7.0}%",
            counts.concat()
        );
    }
}
