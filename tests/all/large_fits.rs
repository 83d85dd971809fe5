//! The shortcuts of large fits, against the conditions for a minimum and against runs that take none.

use crate::support::{assert_near, noise};
use thalweg::models::{LinearRegression, LogisticRegression, Network, PoissonRegression, Sparse};
use thalweg::{FiniteSum, Optimizer, Progress, Rate, Scalar, Stop, Validation};

fn table(rows: usize, columns: usize) -> (Vec<f64>, Vec<f64>) {
    let features = Vec::from_iter((0..rows * columns).map(|k| noise(k as f64)));
    let signal = |(i, row): (usize, &[f64])| 2.0 * row[0] - row[1] + 1.5 * noise(0.5 + i as f64);
    let signals = features.chunks(columns).enumerate().map(signal).collect();
    (features, signals)
}

#[test]
fn a_sampled_hessian_changes_no_answer_even_if_it_misses_a_column() {
    for is_rare in [false, true] {
        let (mut features, signals) = table(4000, 4);
        for (i, row) in features.chunks_mut(4).enumerate().filter(|_| is_rare) {
            row[3] = f64::from(i % 500 == 7);
        }
        let labels = Vec::from_iter(signals.iter().map(|&signal| signal > 0.0));
        let counts = Vec::from_iter(signals.iter().map(|signal| (signal / 2.0).exp().round()));
        let logistic = LogisticRegression::new(&features, 4, &labels).unwrap().l2(1e-6);
        let poisson = PoissonRegression::new(&features, 4, &counts).unwrap();
        let fits = |optimizer: Optimizer| {
            [logistic.fit(optimizer.clone()), poisson.fit(optimizer)]
                .map(|fit| fit.unwrap().solution)
        };
        for (newton, lbfgs) in fits(Optimizer::auto()).into_iter().zip(fits(Optimizer::lbfgs())) {
            assert!(newton.converged() && newton.evaluations < 15, "{newton}");
            assert_near(&newton.x, &lbfgs.x, 1e-6);
        }
    }
}

#[test]
fn every_fit_on_a_path_meets_the_conditions_for_a_minimum() {
    // The last two have too many columns for a whole matrix, and so take working sets.
    for (rows, columns, density) in [(90, 70, 1.0), (30, 2100, 1.0), (80, 900, 0.1)] {
        let ((mut features, targets), mut random) =
            (table(rows, columns), fastrand::Rng::with_seed(0));
        features.iter_mut().filter(|_| random.f64() >= density).for_each(|entry| *entry = 0.0);
        let (mut offsets, mut indices, mut values) = (vec![0], Vec::new(), Vec::new());
        for row in features.chunks(columns) {
            indices.extend((0..columns).filter(|&j| row[j] != 0.0));
            values.extend(row.iter().filter(|&&entry| entry != 0.0));
            offsets.push(indices.len());
        }
        let model = LinearRegression::new(&features, columns, &targets).unwrap();
        let sparse = Sparse::new(columns, &offsets, &indices, &values).unwrap();
        let forms = [model.clone(), LinearRegression::sparse(sparse, &targets).unwrap()];
        for (strength, fit) in
            forms.iter().flat_map(|form| form.l1_path(12, Optimizer::auto()).unwrap())
        {
            let mut gradient = vec![0.0; columns + 1];
            model
                .mean_value_and_gradient(&fit.solution.x, &Vec::from_iter(0..rows), &mut gradient)
                .unwrap();
            assert!(fit.solution.converged() && gradient[columns].abs() < 1e-9);
            for (weight, slope) in fit.weights.iter().zip(&gradient) {
                let excess = if *weight == 0.0 {
                    slope.abs() - strength
                } else {
                    (slope + strength * weight.signum()).abs()
                };
                assert!(excess < 1e-6 * strength, "{excess} at {strength}");
            }
        }
    }
}

/// Few rows of indicators repeat each column many times. The repeats change no value on the path.
#[test]
fn repeated_indicators_give_the_path_of_the_distinct_ones() {
    fn values<T: Scalar>(patterns: &[u8], targets: &[f64]) -> Vec<f64> {
        let entry = |k: usize| patterns[k % patterns.len()] >> (k / patterns.len()) & 1;
        let features =
            Vec::from_iter((0..8 * patterns.len()).map(|k| T::from_f64(entry(k).into())));
        let targets = Vec::from_iter(targets.iter().map(|&target| T::from_f64(target)));
        let model = LinearRegression::new(&features, patterns.len(), &targets).unwrap();
        let path = model.l1_path(20, Optimizer::auto()).unwrap();
        path.iter().map(|(_, fit)| fit.solution.value.to_f64().unwrap()).collect()
    }
    for seed in 0..12 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (targets, mut patterns) = ([(); 8].map(|()| random.f64()), vec![0; 2200]);
        patterns.fill_with(|| random.u8(..) & random.u8(..));
        let (double, single) =
            (values::<f64>(&patterns, &targets), values::<f32>(&patterns, &targets));
        patterns.sort_unstable();
        patterns.dedup();
        let distinct = values::<f64>(&patterns, &targets);
        assert_near(&double, &distinct, 1e-10);
        assert_near(&single, &distinct, 1e-5);
    }
}

/// An observer reads every gradient norm, so its run takes a gradient after each epoch.
#[test]
fn passes_without_gradients_change_no_result() {
    let (features, targets) = table(700, 5);
    let linear = LinearRegression::new(&features, 5, &targets).unwrap().l2(1e-3);
    let network =
        Network::regressor(&features[..3000], 5, &targets[..600]).unwrap().hidden([8]).l2(1e-3);
    let held_out =
        || Validation::new(network.held_out(&features[3000..], &targets[600..]).unwrap());
    let read = |progress: &Progress| assert!(progress.gradient_norm > 0.0);
    let steps = Optimizer::mini_batch(20, 0.05);
    for optimizer in [
        steps.clone().max_epochs(3),
        steps.clone().max_iterations(70),
        steps.clone().max_iterations(60).full_pass_every(2),
        steps.clone().patience(1),
        steps.clone().target(1.0).max_epochs(9),
        Optimizer::mini_batch(20, Rate::auto()).max_epochs(40),
    ] {
        let optimizer = || optimizer.clone();
        assert_eq!(linear.fit(optimizer()).unwrap(), linear.fit_with(optimizer(), read).unwrap());
        assert_eq!(network.fit(optimizer()).unwrap(), network.fit_with(optimizer(), read).unwrap());
        let validated = network.fit_with(optimizer(), held_out()).unwrap();
        assert_eq!(validated, network.fit_with(optimizer(), (held_out(), read)).unwrap());
    }
}

#[test]
fn an_automatic_rate_ends_soon_on_data_with_little_noise() {
    let (features, _) = table(2000, 20);
    let target = |(i, row): (usize, &[f64])| row.iter().sum::<f64>() + 0.02 * noise(0.5 + i as f64);
    let targets = Vec::from_iter(features.chunks(20).enumerate().map(target));
    let model = LinearRegression::new(&features, 20, &targets).unwrap();
    let least = model.fit(Optimizer::auto()).unwrap().solution.value;
    for size in [1, 32] {
        let end = model.fit(Optimizer::mini_batch(size, Rate::auto())).unwrap().solution;
        assert!(end.stop == Stop::Plateau && end.value < 1.005 * least, "{end}");
        assert!(end.iterations <= 60 * 2000_u64.div_ceil(size as u64), "{end}");
    }
}
