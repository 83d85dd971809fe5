//! Runs on batches, and passes over all rows.

use crate::support::*;
use thalweg::{BoxError, ErrorKind, FiniteSum, Optimizer, Progress, Stop, minimize, minimize_with};

fn batches_of(optimizer: Optimizer) -> Vec<Vec<usize>> {
    let spread = Spread::new([1.0, 2.0, 3.0, 4.0, 10.0]);
    let solution = minimize(&spread, [0.0], optimizer.max_epochs(3)).unwrap();
    approx::assert_relative_eq!(solution.value, spread.loss(solution.x[0]), max_relative = 1e-14);
    let mut calls = spread.calls.into_inner().unwrap();
    calls.retain(|rows| rows.len() < 5);
    assert_eq!(solution.iterations, calls.len().max(3) as u64);
    calls
}

#[test]
fn each_epoch_uses_every_row_once() {
    for optimizer in
        [Optimizer::mini_batch(2, 0.01), Optimizer::momentum(0.9, 0.01).batch_size(2).seed(5)]
    {
        let batches = batches_of(optimizer);
        assert_eq!(batches.iter().map(Vec::len).collect::<Vec<_>>(), [2, 2, 1].repeat(3));
        for epoch in batches.chunks(3) {
            let mut rows = epoch.concat();
            rows.sort();
            assert_eq!(rows, [0, 1, 2, 3, 4]);
        }
    }
    assert!(batches_of(Optimizer::mini_batch(usize::MAX, 0.01)).is_empty());
}

/// Seeded runs and checkpoints depend on this order, so it must never change.
#[test]
fn the_order_is_pinned() {
    assert_eq!(
        batches_of(Optimizer::sgd(0.01)).concat(),
        [2, 1, 0, 4, 3, 0, 2, 4, 1, 3, 2, 0, 3, 1, 4]
    );
    assert_eq!(
        batches_of(Optimizer::sgd(0.01).seed(7)).concat(),
        [3, 0, 4, 1, 2, 3, 0, 1, 4, 2, 2, 3, 0, 4, 1]
    );
}

#[test]
fn every_order_is_about_as_likely() {
    let spread = Spread::new([1.0, 2.0, 6.0]);
    minimize(&spread, [0.0], Optimizer::sgd(0.1).max_epochs(6000)).unwrap();
    let rows: Vec<usize> = spread
        .calls
        .into_inner()
        .unwrap()
        .into_iter()
        .filter(|rows| rows.len() == 1)
        .flatten()
        .collect();
    for order in [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]] {
        assert!((880..1120).contains(&rows.chunks(3).filter(|epoch| *epoch == order).count()));
    }
}

#[test]
fn a_run_that_levels_off_returns_its_best_epoch() {
    let (spread, mut least) = (Spread::new((0..50).map(|i| noise(i as f64))), f64::INFINITY);
    let watch = |progress: &Progress| {
        least = if progress.all_rows { least.min(progress.value) } else { least }
    };
    let solution = minimize_with(&spread, [5.0], Optimizer::sgd(0.1), watch).unwrap();
    assert_eq!((solution.stop, solution.value), (Stop::Plateau, least));
    approx::assert_relative_eq!(least, spread.loss(solution.x[0]), max_relative = 1e-14);
}

#[test]
fn one_batch_is_no_evidence() {
    let spread = Spread::new([0.0, 0.0, 0.0, 8.0]);
    assert!(
        !minimize(&spread, [0.0], Optimizer::sgd(0.1).tolerance(1e-9).max_epochs(5))
            .unwrap()
            .converged()
    );
    assert_converges(minimize(Spread::new([3.0; 4]), [0.0], Optimizer::sgd(0.1)), &[3.0], 1e-8);
}

#[test]
fn divergence_on_batches_suggests_a_rate() {
    let spread = Spread::new((0..50).map(f64::from));
    let error = minimize(&spread, [0.0], Optimizer::sgd(3.0)).unwrap_err();
    let ErrorKind::Diverged { suggested_rate, .. } = *error.kind() else { panic!("{error}") };
    assert_eq!(error.best().unwrap().x, [0.0]);
    assert!(
        minimize(&spread, [0.0], Optimizer::sgd(suggested_rate)).unwrap().value
            < 1.1 * spread.loss(24.5)
    );
}

/// Every row has loss 1 and slope 1, summed naively.
struct Ones(usize);

impl FiniteSum<f32> for Ones {
    fn rows(&self) -> usize {
        self.0
    }

    fn mean_value_and_gradient(
        &self,
        _: &[f32],
        rows: &[usize],
        gradient: &mut [f32],
    ) -> Result<f32, BoxError> {
        gradient[0] = rows.iter().map(|_| 1.0).sum::<f32>() / rows.len() as f32;
        Ok(gradient[0])
    }
}

#[test]
fn a_long_f32_mean_keeps_its_digits() {
    let solution =
        minimize(Ones(20_000_001), [0.0], Optimizer::vanilla(0.1).max_iterations(0)).unwrap();
    assert_eq!((solution.value, solution.gradient_norm), (1.0, 1.0));
    assert_fails(minimize(Ones(0), [0.0], Optimizer::sgd(0.1)), "no rows");
    assert_fails(minimize(Ones(usize::MAX), [0.0], Optimizer::sgd(0.1)), "memory");
}

#[test]
fn blocks_are_weighted_by_size_and_threads_change_no_bit() {
    let spread = Spread::new((0..200_003).map(|i| noise(i as f64) + i as f64 / 1e5));
    let run = |threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| {
            minimize(&spread, [5.0], Optimizer::mini_batch(70_000, 0.1).max_epochs(2)).unwrap()
        })
    };
    let solution = run(1);
    approx::assert_relative_eq!(solution.value, spread.loss(solution.x[0]), max_relative = 1e-12);
    assert!([2, 5].into_iter().all(|threads| run(threads) == solution));
}

#[test]
fn a_run_that_only_ever_rises_has_not_levelled_off() {
    let features: Vec<f64> = (1..=95_000).map(|i| noise(f64::from(i))).collect();
    let targets: Vec<f64> =
        features.chunks(95).map(|row| row[0] - row[1] + noise(row[2])).collect();
    let model = thalweg::models::LinearRegression::new(&features, 95, &targets).unwrap();
    let error = model.fit(Optimizer::sgd(0.01)).unwrap_err();
    let ErrorKind::Diverged { suggested_rate, .. } = *error.kind() else { panic!("{error}") };
    // The noise has a variance of 1/3, and the targets of 1.
    assert!(model.fit(Optimizer::sgd(suggested_rate)).unwrap().solution.value < 0.45);
}

#[test]
fn the_suggested_rate_ignores_the_curvature_far_out() {
    // The curvature at the start is 12, but a step that overshoots meets ever more.
    let quartic = thalweg::autodiff_rows(50, |x, _| x[0].powi(4));
    let error = minimize(quartic, [1.0], Optimizer::sgd(0.51)).unwrap_err();
    let ErrorKind::Diverged { suggested_rate, .. } = *error.kind() else { panic!("{error}") };
    assert!((1e-5..0.1).contains(&suggested_rate), "{error}");
}

#[test]
fn passes_take_no_gradient_from_a_sum_that_has_quick_values() {
    struct Quick(Spread);
    impl FiniteSum for Quick {
        fn rows(&self) -> usize {
            self.0.rows()
        }

        fn mean_value_and_gradient(
            &self,
            x: &[f64],
            rows: &[usize],
            gradient: &mut [f64],
        ) -> Result<f64, BoxError> {
            self.0.mean_value_and_gradient(x, rows, gradient)
        }

        fn mean_value(&self, x: &[f64], rows: &[usize], _: &mut [f64]) -> Result<f64, BoxError> {
            spread().mean_value_and_gradient(x, rows, &mut [0.0])
        }

        fn has_quick_values(&self) -> bool {
            true
        }
    }
    fn spread() -> Spread {
        Spread::new([1.0, 2.0, 3.0, 4.0, 10.0])
    }

    let slow = Optimizer::sgd(1e-3);
    // With no budget of evaluations, only the start and the end need a gradient.
    for (optimizer, gradients) in [(slow.clone().max_epochs(10), 2), (slow.max_evaluations(61), 11)]
    {
        let quick = Quick(spread());
        let solution = minimize(&quick, [0.0], optimizer.clone()).unwrap();
        assert_eq!(solution, minimize(spread(), [0.0], optimizer).unwrap());
        let calls = quick.0.calls.into_inner().unwrap();
        assert_eq!(calls.iter().filter(|rows| rows.len() == 5).count(), gradients);
    }
}
