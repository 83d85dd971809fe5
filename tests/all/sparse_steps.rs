//! Steps that cost only the variables that they touch, and updaters in real loops.

use crate::support::{assert_fails, assert_near, noise};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use thalweg::models::{LinearRegression, SoftmaxRegression, Sparse};
use thalweg::{
    BoxError, FiniteSum, IntoObjective, Optimizer, Progress, Rate, Updater, Var, autodiff_rows,
    minimize, minimize_with,
};

const ROWS: usize = 300;
const COLUMNS: usize = 2000;

/// Five entries a row, of which the first few columns decide the target.
fn words() -> (Vec<usize>, Vec<usize>, Vec<f64>, Vec<f64>) {
    let indices = Vec::from_iter(
        (0..5 * ROWS).map(|k| (COLUMNS as f64).powf(noise(k as f64).abs()) as usize - 1),
    );
    let values = Vec::from_iter((0..5 * ROWS).map(|k| 1.0 + noise(-(k as f64)) / 2.0));
    let signal = |k: usize| if indices[k] < 4 { values[k] } else { 0.0 };
    let targets = (0..ROWS)
        .map(|i| (5 * i..5 * i + 5).map(signal).sum::<f64>() + noise(0.5 + i as f64))
        .collect();
    ((0..=ROWS).map(|i| 5 * i).collect(), indices, values, targets)
}

/// An observer of every batch needs the whole point, so its run takes dense steps.
#[track_caller]
fn assert_as_dense<Form>(
    f: impl IntoObjective<f64, Form> + Copy,
    len: usize,
    optimizer: Optimizer,
) {
    let start = Vec::from_iter((0..len).map(|j| noise(j as f64) / 10.0));
    let sparse = minimize(f, &start, optimizer.clone()).unwrap();
    let dense = minimize_with(f, &start, optimizer, |_: &Progress| {}).unwrap();
    assert_eq!((sparse.iterations, sparse.evaluations), (dense.iterations, dense.evaluations));
    assert_near(&sparse.x, &dense.x, 1e-9);
    assert!(sparse.x.iter().zip(&dense.x).all(|(a, b)| (*a == 0.0) == (*b == 0.0)));
}

#[test]
fn sparse_steps_equal_dense_ones() {
    let (offsets, indices, values, targets) = words();
    let matrix = Sparse::new(COLUMNS, &offsets, &indices, &values).unwrap();
    let classes = Vec::from_iter(targets.iter().map(|&target| target.clamp(0.0, 2.0) as usize));
    let by_tape = autodiff_rows(ROWS, |x, i| {
        (Var::dot(
            &indices[5 * i..][..5].iter().map(|&j| x[j]).collect::<Vec<_>>(),
            &values[5 * i..][..5],
        ) - targets[i])
            .powi(2)
    });
    for optimizer in [
        Optimizer::sgd(0.02).max_iterations(1000),
        Optimizer::mini_batch(7, Rate::inverse_time(0.1, 0.01)).max_epochs(4).l1(0.003),
        Optimizer::sgd(Rate::auto()).max_epochs(3).full_pass_every(2),
    ] {
        for l2 in [0.0, 0.05] {
            let linear = LinearRegression::sparse(matrix, &targets).unwrap().l2(l2);
            assert_as_dense(&linear, COLUMNS + 1, optimizer.clone());
            let softmax = SoftmaxRegression::sparse(matrix, &classes).unwrap().l2(l2);
            assert_as_dense(&softmax, 3 * (COLUMNS + 1), optimizer.clone());
        }
        assert_as_dense(by_tape, COLUMNS, optimizer);
    }
}

/// Each row pulls its own variable to 1. It counts how often it is asked for those.
struct OwnVariable(AtomicUsize);

impl FiniteSum for OwnVariable {
    fn rows(&self) -> usize {
        ROWS
    }

    fn mean_value_and_gradient(
        &self,
        x: &[f64],
        rows: &[usize],
        gradient: &mut [f64],
    ) -> Result<f64, BoxError> {
        rows.iter().for_each(|&row| gradient[row] += 2.0 * (x[row] - 1.0) / rows.len() as f64);
        Ok(rows.iter().map(|&row| (x[row] - 1.0).powi(2)).sum::<f64>() / rows.len() as f64)
    }

    fn variables_of(&self, rows: &[usize], variables: &mut Vec<usize>) -> bool {
        self.0.fetch_add(1, Relaxed);
        variables.extend(rows);
        true
    }
}

#[test]
fn a_sum_that_names_its_variables_is_asked_for_them() {
    let sum = OwnVariable(AtomicUsize::new(0));
    let end = minimize(&sum, [0.0; COLUMNS], Optimizer::sgd(0.25).max_epochs(2)).unwrap();
    assert!(end.x[..ROWS] == [0.75; ROWS] && end.x[ROWS] == 0.0 && sum.0.load(Relaxed) > ROWS);
}

#[test]
fn l1_on_batches_leaves_about_the_optimum_s_zeros() {
    let (offsets, indices, values, targets) = words();
    let model = LinearRegression::sparse(
        Sparse::new(COLUMNS, &offsets, &indices, &values).unwrap(),
        &targets,
    )
    .unwrap()
    .l1(0.01);
    let [best, noisy] =
        [Optimizer::auto(), Optimizer::sgd(0.005).max_epochs(100)].map(|optimizer| {
            model.fit(optimizer).unwrap().weights.iter().filter(|weight| **weight != 0.0).count()
        });
    assert!(2 * noisy < 3 * best && 2 * best < 3 * noisy, "{noisy} against {best}");
}

#[test]
fn full_passes_can_be_rarer() {
    let loss = autodiff_rows(10, |x, i| (x[0] - i as f64).powi(2));
    let run = |period| {
        minimize(loss, [0.0], Optimizer::sgd(0.01).max_epochs(7).full_pass_every(period)).unwrap()
    };
    let (every, rare) = (run(1), run(3));
    assert_eq!((&rare.x, rare.value, rare.evaluations), (&every.x, every.value, 70 + 4));
    assert_fails(minimize(loss, [0.0], Optimizer::auto().full_pass_every(2)), "on batches");
}

#[test]
fn a_sparse_update_is_the_dense_one_on_its_entries() {
    for optimizer in [Optimizer::adamw(0.1, 0.1).clip(1.0), Optimizer::momentum(0.9, 0.1).l1(0.5)] {
        let (mut x, mut part) = ([1.0; 9], [1.0; 2]);
        let (mut sparse, mut dense) =
            (optimizer.updater(9).unwrap(), optimizer.updater(2).unwrap());
        for step in 0..5 {
            let slope = f64::from(step);
            sparse.step_sparse(&mut x, &[7, 2, 7], &[slope, -1.0, 0.5]).unwrap();
            dense.step(&mut part, &[-1.0, slope + 0.5]).unwrap();
            assert_fails(sparse.step_sparse(&mut x, &[2, 7], &[1.0, f64::NAN]), "entry 1");
        }
        assert_eq!(x, [1.0, 1.0, part[0], 1.0, 1.0, 1.0, 1.0, part[1], 1.0]);
        assert_fails(sparse.step_sparse(&mut x, &[9], &[1.0]), "index 9");
    }
}

#[test]
fn groups_share_a_clipping_norm_and_skip_a_bad_batch() {
    let mut first = Optimizer::momentum(0.5, 1.0).updater(1).unwrap();
    let mut second = first.clone();
    second.set_rate(first.rate() / 10.0).unwrap();
    let (mut a, mut b) = ([0.0], [0.0]);
    let mut step = |slopes: [f64; 2]| {
        Updater::step_groups(
            &mut [(&mut first, &mut a, &slopes[..1]), (&mut second, &mut b, &slopes[1..])],
            1.0,
        )
    };
    assert_fails(step([1.0, f64::INFINITY]), "inf");
    assert_eq!(step([3.0, 4.0]).unwrap(), 5.0);
    assert_near(&[a[0], b[0]], &[-0.6, -0.08], 1e-15);
    assert_fails(first.set_rate(Rate::auto()), "Rate::auto");
}
