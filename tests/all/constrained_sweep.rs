//! A seeded slice of benches/constrained_sweep. `cargo bench --bench constrained_sweep -- 1 SEED` repeats one run.

#[path = "../../benches/constrained_sweep/family.rs"]
mod family;
#[expect(dead_code, reason = "only the benchmark reads the evaluation counts")]
#[path = "../../benches/constrained_sweep/outcome.rs"]
mod outcome;
#[path = "../../benches/constrained_sweep/problem.rs"]
mod problem;
#[path = "../../benches/constrained_sweep/random.rs"]
mod random;

use outcome::{Verdict, run_seed};

#[test]
fn random_constrained_problems_have_no_false_success_and_few_false_errors() {
    let mut false_errors = Vec::new();
    for seed in 0..300 {
        let outcome = run_seed(seed);
        match outcome.verdict {
            Verdict::Right => {}
            Verdict::FalseError => false_errors.push((seed, outcome.details)),
            verdict => panic!("{verdict:?} at seed {seed}: {}", outcome.details),
        }
    }
    assert!(false_errors.len() <= 1, "{false_errors:?}");
}
