//! Sparse rows, classes, counts, paths and standard errors.

use crate::support::{assert_fails, assert_near, noise};
use thalweg::models::{
    Fit, LinearRegression, LogisticRegression, PoissonRegression, SoftmaxRegression, Sparse,
};
use thalweg::{ErrorKind, FiniteSum, Optimizer, Robust, Var, autodiff, covariance, minimize};

/// Rows in raw units that are mostly zeros, in both forms. The sparse indices decrease, and one repeats.
struct Data {
    columns: usize,
    dense: Vec<f64>,
    offsets: Vec<usize>,
    indices: Vec<usize>,
    values: Vec<f64>,
    signals: Vec<f64>,
}

impl Data {
    fn new(rows: usize, columns: usize, density: f64) -> Self {
        let entry = |k: usize| match k % columns {
            0 => 100.0 + noise(k as f64),
            j if noise(-(k as f64)).abs() < density => (1 + j % 3) as f64 * (1.0 + noise(k as f64)),
            _ => 0.0,
        };
        let dense = Vec::from_iter((0..rows * columns).map(entry));
        let mut offsets = vec![0];
        let mut indices = Vec::new();
        let mut values = Vec::new();
        for row in dense.chunks(columns) {
            let entries =
                row.iter().copied().enumerate().skip(1).rev().filter(|entry| entry.1 != 0.0);
            for (j, value) in entries.chain([(0, row[0] / 2.0); 2]) {
                indices.push(j);
                values.push(value);
            }
            offsets.push(indices.len());
        }
        let signal = |(i, row): (usize, &[f64])| {
            row[0] - 100.0 + (row[1] - row[2]) / 3.0 + 2.0 * noise(0.5 + i as f64)
        };
        let signals = dense.chunks(columns).enumerate().map(signal).collect();
        Self { columns, dense, offsets, indices, values, signals }
    }

    fn sparse(&self) -> Sparse<'_> {
        Sparse::new(self.columns, &self.offsets, &self.indices, &self.values).unwrap()
    }

    fn labels(&self) -> Vec<bool> {
        self.signals.iter().map(|&signal| signal > 0.0).collect()
    }

    fn classes(&self) -> Vec<usize> {
        self.signals.iter().map(|signal| (signal + 1.5).clamp(0.0, 2.0) as usize).collect()
    }

    fn counts(&self) -> Vec<f64> {
        self.signals.iter().map(|signal| (5.0 * (signal / 2.0).exp()).floor()).collect()
    }

    /// The loss by backpropagation. `loss` takes a row and its predictions.
    fn compute_loss(&self, x: &[Var], l2: f64, loss: impl Fn(usize, &[Var]) -> Var) -> Var {
        let outputs = x.len() / (self.columns + 1);
        let (weights, intercepts) = x.split_at(self.columns * outputs);
        let compute_row_loss = |(i, row): (usize, &[f64])| {
            let predict = |k: usize| {
                row.iter()
                    .zip(weights[k..].iter().step_by(outputs))
                    .map(|(a, w)| a * w)
                    .sum::<Var>()
                    + intercepts[k]
            };
            loss(i, &Vec::from_iter((0..outputs).map(predict)))
        };
        let total: Var = self.dense.chunks(self.columns).enumerate().map(compute_row_loss).sum();
        total / self.signals.len() as f64 + l2 / 2.0 * Var::dot(weights, weights)
    }

    /// Checks both fits against the optimality conditions of that loss, and against each other.
    fn assert_optimal(
        &self,
        [dense, sparse]: [Fit; 2],
        (l2, l1): (f64, f64),
        loss: impl Fn(usize, &[Var]) -> Var,
    ) {
        use thalweg::Objective;
        for fit in [&dense, &sparse] {
            let (x, mut gradient) = (&fit.solution.x, fit.solution.x.clone());
            let value = autodiff(|x| self.compute_loss(x, l2, &loss))
                .value_and_gradient(x, &mut gradient)
                .unwrap();
            let penalty = l1 * fit.weights.iter().map(|weight| weight.abs()).sum::<f64>();
            assert_near(&[fit.solution.value], &[value + penalty], 1e-10);
            for (j, derivative) in gradient.into_iter().enumerate() {
                let l1 = if j < fit.weights.len() { l1 } else { 0.0 };
                let excess = if x[j] == 0.0 {
                    derivative.abs() - l1
                } else {
                    (derivative + l1.copysign(x[j])).abs()
                };
                assert!(
                    fit.solution.converged() && excess < 1e-6,
                    "{j}: {excess:e}, {}",
                    fit.solution
                );
            }
        }
        assert_near(&dense.weights, &sparse.weights, 1e-6);
        assert!(dense.weights.iter().zip(&sparse.weights).all(|(a, b)| (*a == 0.0) == (*b == 0.0)));
        assert_near(
            &dense.predict(self.sparse()).unwrap(),
            &sparse.predict(&self.dense).unwrap(),
            1e-5,
        );
    }
}

/// Fits a kind of model to both forms of the data.
macro_rules! fit_dense_and_sparse {
    ($Model:ident, $data:expr, $targets:expr, $optimizer:expr, $($set:tt)+) => {
        [$Model::new(&$data.dense, $data.columns, $targets), $Model::sparse($data.sparse(), $targets)]
            .map(|model| model.unwrap()$($set)+.fit($optimizer.clone()).unwrap())
    };
}

#[test]
fn every_model_meets_its_optimality_conditions_on_dense_and_sparse_rows() {
    let (tall, wide) = (Data::new(300, 6, 0.4), Data::new(120, 700, 0.02));
    let (auto, lbfgs) = (Optimizer::auto(), Optimizer::lbfgs());
    for (data, optimizer, penalties @ (l2, l1)) in [
        (&tall, &auto, (0.0, 0.0)),
        (&tall, &auto, (0.01, 0.03)),
        (&tall, &lbfgs, (0.01, 0.03)),
        (&wide, &auto, (0.05, 0.0)),
        (&wide, &auto, (0.001, 0.02)),
    ] {
        let (labels, classes, counts) = (data.labels(), data.classes(), data.counts());
        let fits =
            fit_dense_and_sparse!(LinearRegression, data, &data.signals, optimizer, .l2(l2).l1(l1));
        data.assert_optimal(fits, penalties, |i, z| (z[0] - data.signals[i]).powi(2));
        let fits = fit_dense_and_sparse!(LinearRegression, data, &data.signals, optimizer, .l2(l2).l1(l1).loss(Robust::soft_l1(0.5)));
        data.assert_optimal(fits, penalties, |i, z| (z[0] - data.signals[i]).hypot(0.5) - 0.5);
        let fits =
            fit_dense_and_sparse!(LogisticRegression, data, &labels, optimizer, .l2(l2).l1(l1));
        data.assert_optimal(fits, penalties, |i, z| {
            if labels[i] { -z[0] } else { z[0] }.softplus()
        });
        let fits =
            fit_dense_and_sparse!(SoftmaxRegression, data, &classes, optimizer, .l2(l2).l1(l1));
        data.assert_optimal(fits, penalties, |i, z| Var::log_sum_exp(z) - z[classes[i]]);
        let fits =
            fit_dense_and_sparse!(PoissonRegression, data, &counts, optimizer, .l2(l2).l1(l1));
        data.assert_optimal(fits, penalties, |i, z| {
            z[0].exp() - counts[i] * (1.0 + z[0] - counts[i].max(1.0).ln())
        });
    }
}

#[test]
fn newton_fit_satisfies_bounds_in_few_evaluations() {
    let data = Data::new(300, 6, 0.4);
    let counts = data.counts();
    let model = PoissonRegression::sparse(data.sparse(), &counts).unwrap();
    let [newton, other] = [Optimizer::auto(), Optimizer::lbfgs()]
        .map(|optimizer| model.fit(optimizer.bound(1, ..=0.05).bound(2, 0.0..)).unwrap());
    assert!(
        newton.solution.evaluations <= 8 && newton.weights[1..3] == [0.05, 0.0],
        "{}",
        newton.solution
    );
    assert_near(&newton.weights, &other.weights, 1e-6);
    assert_eq!(
        model
            .starting_from(&newton)
            .fit(Optimizer::auto().bound(1, ..=0.05).bound(2, 0.0..))
            .unwrap()
            .solution
            .iterations,
        0
    );
}

#[test]
fn fit_names_the_column_that_separates_some_rows() {
    let indicator = Vec::from_iter((0..40).flat_map(|i| [noise(f64::from(i)), f64::from(i < 3)]));
    let labels = Vec::from_iter((0..40).map(|i| i < 3 || i % 2 == 0));
    let (classes, counts) = (
        Vec::from_iter((0..40).map(|i| if i < 3 { 0 } else { i % 3 })),
        Vec::from_iter((0..40).map(|i| f64::from(i / 3 % 4))),
    );
    for optimizer in [Optimizer::auto(), Optimizer::lbfgs()] {
        let tied =
            LogisticRegression::new(&[1.0, 2.0, 2.0, 3.0], 1, &[false, false, true, true]).unwrap();
        assert_fails(tied.fit(optimizer.clone()), "column 0");
        for outcome in [
            LogisticRegression::new(&indicator, 2, &labels).unwrap().fit(optimizer.clone()),
            SoftmaxRegression::new(&indicator, 2, &classes).unwrap().fit(optimizer.clone()),
            PoissonRegression::new(&indicator, 2, &counts).unwrap().fit(optimizer.clone()),
        ] {
            assert!(matches!(assert_fails(outcome, "column 1").kind(), ErrorKind::Separable(_)));
        }
    }
    let tied =
        LogisticRegression::new(&[1.0_f32, 2.0, 2.0, 3.0], 1, &[false, false, true, true]).unwrap();
    assert_fails(tied.fit(Optimizer::auto()), "column 0");
    // A distant row that is classified correctly does not cause separation.
    let far =
        LogisticRegression::new(&[1.0, 2.0, 3.0, 4.0, 500.0], 1, &[false, true, false, true, true])
            .unwrap();
    [Optimizer::auto(), Optimizer::lbfgs()]
        .into_iter()
        .for_each(|optimizer| assert!(far.fit(optimizer).unwrap().solution.converged()));
}

#[test]
fn fit_handles_masked_rows_repeated_indices_and_extreme_scales() {
    let masked =
        LinearRegression::new(&[1.0, 2.0, 3.0, 4.0, f64::MIN], 1, &[3.1, 4.9, 7.2, 8.8, 0.0])
            .unwrap();
    let masked = masked.row_weights(&[1.0, 1.0, 1.0, 1.0, 0.0]).unwrap();
    assert_near(&masked.fit(Optimizer::auto()).unwrap().solution.x, &[1.94, 1.15], 1e-9);
    assert_near(
        &masked.fit(Optimizer::sgd(0.001).max_epochs(3000)).unwrap().solution.x,
        &[1.94, 1.15],
        0.01,
    );

    let sum_fractions = |i: i32| {
        let parts = Vec::from_iter((0..10).map(|k| 1.5 + noise(f64::from(10 * i + k)) as f32));
        parts.iter().map(|part| part / parts.iter().sum::<f32>()).sum::<f32>()
    };
    let features = Vec::from_iter((0..200).flat_map(|i| [i as f32, sum_fractions(i)]));
    let targets = Vec::from_iter((0..200).map(|i| i as f32 + noise(f64::from(-i)) as f32));
    assert_eq!(
        LinearRegression::new(&features, 2, &targets)
            .unwrap()
            .fit(Optimizer::auto())
            .unwrap()
            .weights[1],
        0.0
    );

    let repeats =
        Sparse::new(2, &[0, 3, 4, 5], &[1, 0, 1, 0, 1], &[1.0, 2.0, 3.0, 1.0, 1.0]).unwrap();
    let model = LinearRegression::sparse(repeats, &[10.0, 1.0, 2.0]).unwrap().without_intercept();
    assert_near(&model.fit(Optimizer::auto()).unwrap().weights, &[1.0, 2.0], 1e-9);
    assert_near(&minimize(&model, [0.0; 2], Optimizer::auto()).unwrap().x, &[1.0, 2.0], 1e-7);

    let offset = Sparse::new(1, &[0, 0, 0, 1, 2], &[0, 0], &[1.0, 2.0]).unwrap();
    let fit = LinearRegression::sparse(offset, &[100.0, 100.0, 103.0, 106.0])
        .unwrap()
        .fit(Optimizer::sgd(0.05));
    assert_near(&fit.unwrap().solution.x, &[3.0, 100.0], 1e-5);

    let identity = Sparse::new(2, &[0, 1, 2, 3, 4], &[0, 1, 1, 1], &[1.0; 4]).unwrap();
    let net = LinearRegression::sparse(identity, &[4.0, 2.0, 2.0, 2.0])
        .unwrap()
        .without_intercept()
        .l1(0.5)
        .l2(0.5);
    for optimizer in
        [Optimizer::auto(), Optimizer::momentum(0.5, 0.05), Optimizer::sgd(1e-4).max_epochs(50_000)]
    {
        assert_near(&net.fit(optimizer).unwrap().weights, &[1.5, 1.25], 1e-3);
    }

    let model = PoissonRegression::new(&[0.0, 0.0, 1.0, 1.0], 1, &[1.0, 7.0, 10.0, 14.0]).unwrap();
    let fit = model.exposure(&[1e9, 3e9, 2e9, 2e9]).unwrap().fit(Optimizer::auto()).unwrap();
    assert_near(&fit.solution.x, &[3_f64.ln(), 2e-9_f64.ln()], 1e-8);

    let logits = SoftmaxRegression::new(&[1.0_f32; 3], 1, &[0, 1, 2]).unwrap().without_intercept();
    assert_near(
        &[logits.mean_value_and_gradient(&[3e8; 3], &[0], &mut [0.0; 3]).unwrap()],
        &[3_f64.ln()],
        1e-6,
    );
}

#[test]
fn l1_path_equals_separate_fits() {
    let small =
        LinearRegression::new(&[1.0, 0.0, 2.0, 1.0, 3.0, 0.0, 4.0, 2.0], 2, &[1.0, 3.0, 2.0, 7.0])
            .unwrap();
    let path =
        small.row_weights(&[5.0, 1.0, 1.0, 1.0]).unwrap().l1_path(3, Optimizer::auto()).unwrap();
    assert_near(&[path[0].0, path[2].0], &[3.8125, 3.8125e-3], 1e-12);

    let data = Data::new(200, 30, 0.3);
    let labels = data.labels();
    let model = LogisticRegression::sparse(data.sparse(), &labels).unwrap();
    for (strength, fit) in model.l1_path(8, Optimizer::auto()).unwrap() {
        let single_fit = model.clone().l1(strength).fit(Optimizer::lbfgs()).unwrap();
        assert_near(&fit.weights, &single_fit.weights, 1e-5);
        assert_near(&[fit.solution.value], &[single_fit.solution.value], 1e-10);
    }
}

#[test]
fn l1_path_shares_one_budget_among_its_fits() {
    let data = Data::new(200, 10, 0.3);
    let labels = data.labels();
    let model = LogisticRegression::sparse(data.sparse(), &labels).unwrap();
    let sum_counts = |path: &[(f64, Fit)], get_count: fn(&Fit) -> u64| {
        path.iter().map(|(_, fit)| get_count(fit)).sum::<u64>()
    };
    for optimizer in
        [Optimizer::auto(), Optimizer::lbfgs(), Optimizer::mini_batch(50, 0.1).max_epochs(2)]
    {
        let complete = model.l1_path(100, optimizer.clone()).unwrap();
        assert_eq!(complete.len(), 100);
        for budget in [1, 2, 10, 11, 60] {
            let path = model.l1_path(100, optimizer.clone().max_evaluations(budget)).unwrap();
            let evaluations = sum_counts(&path, |fit| fit.solution.evaluations);
            assert!((budget - 1..=budget).contains(&evaluations), "{evaluations} of {budget}");
            assert_eq!(path[..path.len() - 1], complete[..path.len() - 1]);

            let path = model.l1_path(100, optimizer.clone().max_iterations(budget)).unwrap();
            assert_eq!(sum_counts(&path, |fit| fit.solution.iterations), budget);
        }
        let path = model.l1_path(100, optimizer.max_time(std::time::Duration::ZERO)).unwrap();
        assert_eq!(path.len(), 1);
    }
}

#[test]
fn covariance_matches_the_hessian_of_the_likelihood() {
    let data = Data::new(300, 3, 0.4);
    let (labels, counts, classes) = (data.labels(), data.counts(), data.classes());
    let assert_errors_match = |actual: Vec<f64>, x: &[f64], loss: &dyn Fn(usize, &[Var]) -> Var| {
        let expected = covariance(autodiff(|x| 300.0 * data.compute_loss(x, 0.0, loss)), x)
            .unwrap()
            .standard_errors();
        assert_near(
            &Vec::from_iter(actual.iter().zip(expected).map(|(a, b)| a / b)),
            &[1.0; 4],
            1e-3,
        );
    };
    let logistic = LogisticRegression::sparse(data.sparse(), &labels).unwrap();
    let fit = logistic.fit(Optimizer::auto()).unwrap();
    let errors = logistic.covariance(&fit).unwrap().standard_errors();
    assert_errors_match(errors.clone(), &fit.solution.x, &|i, z| {
        if labels[i] { -z[0] } else { z[0] }.softplus()
    });
    let poisson = PoissonRegression::new(&data.dense, 3, &counts).unwrap();
    let fit = poisson.fit(Optimizer::auto()).unwrap();
    assert_errors_match(
        poisson.covariance(&fit).unwrap().standard_errors(),
        &fit.solution.x,
        &|i, z| z[0].exp() - counts[i] * z[0],
    );

    // Of two classes, each has half of the log odds.
    let two = Vec::from_iter(labels.iter().map(|&label| usize::from(label)));
    let softmax = SoftmaxRegression::new(&data.dense, 3, &two).unwrap();
    let halves =
        softmax.covariance(&softmax.fit(Optimizer::auto()).unwrap()).unwrap().standard_errors();
    assert_near(&halves, &Vec::from_iter(errors.iter().flat_map(|error| [error / 2.0; 2])), 1e-5);
    assert_fails(
        SoftmaxRegression::new(&data.dense, 3, &classes).unwrap().covariance(&fit),
        "weights",
    );

    // The line of (0, 1), (1, 3), (2, 4) and (3, 8), with its column given twice, and with a row counted twice.
    let twice =
        LinearRegression::new(&[0.0, 0.0, 1.0, 1.0, 2.0, 2.0, 3.0, 3.0], 2, &[1.0, 3.0, 4.0, 8.0])
            .unwrap();
    let errors =
        twice.covariance(&twice.fit(Optimizer::auto()).unwrap()).unwrap().standard_errors();
    assert!(errors[..2] == [f64::INFINITY; 2] && (errors[2] - 0.793725).abs() < 1e-6, "{errors:?}");
    let [weighted, repeated] = [
        LinearRegression::new(&[0.0, 1.0, 2.0], 1, &[1.0, 3.0, 4.0])
            .unwrap()
            .frequency_weights(&[1.0, 2.0, 1.0])
            .unwrap(),
        LinearRegression::new(&[0.0, 1.0, 1.0, 2.0], 1, &[1.0, 3.0, 3.0, 4.0]).unwrap(),
    ]
    .map(|model| {
        model.covariance(&model.fit(Optimizer::auto()).unwrap()).unwrap().standard_errors()
    });
    assert_near(&weighted, &repeated, 1e-9);
}

#[test]
fn errors_name_the_invalid_data() {
    let features = [1.0, 2.0, 3.0];
    assert_fails(SoftmaxRegression::new(&features, 1, &[0, 2, 0]), "class 1 has no rows");
    assert_fails(SoftmaxRegression::new(&features, 1, &[0, 1, usize::MAX]), "row 2");
    assert_fails(PoissonRegression::new(&features, 1, &[0.0, -1.0, 2.0]), "row 1");
    assert_fails(
        PoissonRegression::new(&features, 1, &features).unwrap().exposure(&[1.0, 0.0, 1.0]),
        "row 1",
    );
    assert_fails(
        PoissonRegression::new(&features, 1, &[0.0; 3]).unwrap().fit(Optimizer::auto()),
        "all counts",
    );
    assert_fails(Sparse::new(2, &[0, 3], &[0, 1, 2], &features), "index 2");
    assert_fails(Sparse::new(3, &[0, 2, 1], &[0, 1, 2], &features), "offsets fall");
    assert_fails(Sparse::new(3, &[0, 4], &[0, 1, 2], &features), "only 3 entries");
    let huge = Sparse::new(usize::MAX / 2, &[0, 3], &[0, 1, 2], &features).unwrap();
    assert_fails(LinearRegression::sparse(huge, &[1.0]), "memory");
}

#[cfg(feature = "serde")]
#[test]
fn fits_and_checkpoints_round_trip() {
    use thalweg::Progress;
    let data = Data::new(300, 4, 0.4);
    let classes = data.classes();
    let mut saved = Vec::new();
    let model = SoftmaxRegression::new(&data.dense, 4, &classes).unwrap().l1(0.01);
    let fit = model
        .fit_with(Optimizer::auto(), |progress: &Progress| saved.push(progress.checkpoint()))
        .unwrap();
    saved.into_iter().for_each(|checkpoint| {
        assert_eq!(model.fit(Optimizer::auto().resume(checkpoint)).unwrap(), fit)
    });
    let bytes = postcard::to_slice(&fit, &mut [0; 1000]).unwrap().to_vec();
    assert_eq!(postcard::from_bytes::<Fit>(&bytes).unwrap(), fit);

    let text = include_str!("../data/fit_v1.json");
    let old: Fit = serde_json::from_str(text).unwrap();
    assert_near(&old.predict(&[0.0, 2.0]).unwrap(), &[2.0, 18.0], 1e-9);
    assert!(old.solution.converged() && old.solution.evidence.is_some());
    assert_fails(
        serde_json::from_str::<Fit>(&text.replace("\"log\"", "\"softmax\""))
            .map_err(|e| thalweg::Error::from(ErrorKind::BadInput(e.to_string()))),
        "damaged",
    );
}

#[cfg(feature = "serde")]
#[test]
fn resume_repeats_a_step_that_max_time_interrupted() {
    use thalweg::{Autosave, Checkpoint, Stop};
    let data = Data::new(300, 4, 0.4);
    let directory = tempfile::tempdir().unwrap();
    let classes = data.classes();
    let path = directory.path().join("run");
    let model = SoftmaxRegression::new(&data.dense, 4, &classes).unwrap().l1(0.01);
    let zero_timeout = Optimizer::auto().max_time(std::time::Duration::ZERO);
    let interrupted = model.fit_with(zero_timeout, Autosave::every(1, &path)).unwrap().solution;
    assert_eq!((interrupted.stop, interrupted.iterations), (Stop::MaxTime, 0));

    let resumed = model.fit(Optimizer::auto().resume(Checkpoint::load(&path).unwrap())).unwrap();
    let uninterrupted = model.fit(Optimizer::auto()).unwrap();
    assert_eq!(resumed, uninterrupted);
}

/// A sample of the rows often misses every row in which the two columns differ.
#[test]
fn newton_converges_quickly_when_two_columns_differ_in_few_rows() {
    const ROW_COUNT: usize = 2000;
    for seed in 0..20 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut features = Vec::new();
        let mut labels = Vec::new();
        for _ in 0..ROW_COUNT {
            let indicator = f64::from(random.bool());
            features.extend([indicator, indicator]);
            labels.push(random.f64() < 0.1 + 0.1 * indicator);
        }
        let first_row = random.usize(..ROW_COUNT - 1000);
        for (index, row) in (first_row..).step_by(97).take(8).enumerate() {
            features[2 * row..][..2].copy_from_slice(&[0.0, 1.0]);
            labels[row] = index > 0;
        }
        for l2 in [0.0, 1e-7] {
            let model = LogisticRegression::new(&features, 2, &labels).unwrap().l2(l2);
            let fit = model.fit(Optimizer::auto()).unwrap();
            let solution = &fit.solution;
            assert!(solution.converged() && solution.method == "newton", "seed {seed}: {solution}");
            assert!(solution.evaluations <= 15, "seed {seed}: {solution}");
            // The model is saturated, so it predicts the frequency of `true` in each group of rows.
            assert_near(&fit.predict(&[0.0, 1.0]).unwrap(), &[7.0 / 8.0], 1e-3);
        }
    }
}
