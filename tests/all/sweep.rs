//! A seeded slice of the random sweep in benches/sweep. `cargo bench --bench sweep -- 1 SEED` repeats one run.

#[expect(dead_code, reason = "only the benchmark reads the evaluation counts")]
#[path = "../../benches/sweep/outcome.rs"]
mod outcome;
#[path = "../../benches/sweep/problem.rs"]
mod problem;

use outcome::{count_class, run_seeds};

#[test]
fn random_problems_have_no_false_success_and_few_false_errors() {
    let groups = run_seeds(0..400, false);
    assert_eq!(groups.len(), 4);
    for (group @ (_, gradient), outcomes) in groups {
        // Each group has 100 runs, so a count is a percentage.
        let count = |class| count_class(&outcomes, class);
        for class in ["FALSE-OK", "BAD-CAUSE", "PANIC"] {
            assert_eq!(count(class), 0, "{class} in {group:?}");
        }
        assert!(count("FALSE-ERR") <= 1, "{} false errors in {group:?}", count("FALSE-ERR"));
        assert!(count("honest") <= 5, "{} other errors in {group:?}", count("honest"));
        // Most of the other runs exhaust the sweep's evaluation limit.
        let min_right_count = if gradient == "exact" { 80 } else { 60 };
        assert!(count("right") >= min_right_count, "{} right in {group:?}", count("right"));
    }
}
