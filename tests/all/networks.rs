//! Networks, and the automatic rate on batches against the best constant one.

use crate::support::{assert_fails, assert_near, noise};
use thalweg::models::{Activation, LinearRegression, LogisticRegression, Network};
use thalweg::{FiniteSum, Optimizer, Rate, Solution, Stop, Validation, Var, autodiff_rows};

fn table(rows: usize, columns: usize) -> Vec<f64> {
    (0..rows * columns).map(|k| 1.7 * noise(k as f64)).collect()
}

#[test]
fn the_gradient_is_that_of_backpropagation_on_scalars() {
    // Enough rows and weights for a batch to be cut into pieces and shared among threads.
    let (rows, widths) = (300, [3, 130, 110, 4]);
    let (features, classes) = (table(rows, 3), Vec::from_iter((0..rows).map(|i| i % 4)));
    let column = |j: usize| features[j..].iter().step_by(3);
    let means = [0, 1, 2].map(|j| column(j).sum::<f64>() / rows as f64);
    let spreads = [0, 1, 2]
        .map(|j| (column(j).map(|x| (x - means[j]).powi(2)).sum::<f64>() / rows as f64).sqrt());
    for (activation, activate) in
        [(Activation::Relu, Var::relu as fn(Var) -> Var), (Activation::Tanh, Var::tanh)]
    {
        let naive = autodiff_rows(rows, |mut x, i| {
            let (mut values, mut squares) = (
                Vec::from_iter(
                    (0..3).map(|j| Var::from((features[3 * i + j] - means[j]) / spreads[j])),
                ),
                Var::from(0.0),
            );
            for (layer, &outputs) in widths[1..].iter().enumerate() {
                let (weights, biases);
                (weights, x) = x.split_at(values.len() * outputs);
                (biases, x) = x.split_at(outputs);
                squares += Var::dot(weights, weights);
                let sum = |k: usize| {
                    values
                        .iter()
                        .zip(weights[k..].iter().step_by(outputs))
                        .map(|(a, w)| a * w)
                        .sum::<Var>()
                        + biases[k]
                };
                values = (0..outputs)
                    .map(|k| if layer < 2 { activate(sum(k)) } else { sum(k) })
                    .collect();
            }
            Var::log_sum_exp(&values) - values[classes[i]] + 0.005 * squares
        });
        let network = Network::classifier(&features, 3, &classes)
            .unwrap()
            .hidden([130, 110])
            .activation(activation)
            .l2(0.01);
        let (x, all) = (network.initial_weights(1).unwrap(), Vec::from_iter(0..rows));
        let (mut found, mut expected) = (x.clone(), x.clone());
        let value = naive.mean_value_and_gradient(&x, &all, &mut expected).unwrap();
        let values = [
            network.mean_value(&x, &all, &mut found),
            network.mean_value_and_gradient(&x, &all, &mut found),
        ];
        assert_near(&values.map(Result::unwrap), &[value; 2], 1e-12);
        assert_near(&found, &expected, 1e-12);
    }
}

#[test]
fn a_regressor_learns_in_raw_units_and_stops_early() {
    let features = Vec::from_iter(table(600, 1).iter().map(|&x| 5e3 + 100.0 * x as f32));
    let targets = Vec::from_iter(features.iter().map(|x| 1e4 + (x - 5e3).powi(2) / 10.0));
    let network = Network::regressor(&features[..500], 1, &targets[..500]).unwrap().hidden([24]);
    let held_out = Validation::new(network.held_out(&features[500..], &targets[500..]).unwrap());
    let fit = network.fit_with(Optimizer::adam(0.01).batch_size(16), held_out).unwrap();
    assert_eq!(fit.solution.stop, Stop::Patience);
    assert_near(&fit.predict(&[5e3, 5.1e3]).unwrap(), &[1e4, 1.1e4], 60.0);
    assert_fails(network.hidden([0]).fit(Optimizer::adam(0.01)), "no units");
}

#[track_caller]
fn assert_near_the_best_rate(factor: f64, run: impl Fn(Rate) -> Result<Solution, thalweg::Error>) {
    let best = (-11..1)
        .filter_map(|power| run(2_f64.powi(power).into()).ok())
        .map(|end| end.value)
        .fold(f64::MAX, f64::min);
    let found = run(Rate::auto()).unwrap().value;
    assert!(found <= factor * best, "{found} against {best}");
}

#[test]
fn the_automatic_rate_is_as_good_as_the_best_constant_one() {
    let features = table(2000, 20);
    let signal =
        |(i, row): (usize, &[f64])| row.iter().sum::<f64>() / 3.0 + 2.0 * noise(0.5 + i as f64);
    let targets = Vec::from_iter(features.chunks(20).enumerate().map(signal));
    let labels = Vec::from_iter(targets.iter().map(|&target| target > 0.0));
    let linear = LinearRegression::new(&features, 20, &targets).unwrap();
    let logistic = LogisticRegression::new(&features, 20, &labels).unwrap();
    for size in [1, 32] {
        assert_near_the_best_rate(1.02, |rate| {
            Ok(linear.fit(Optimizer::mini_batch(size, rate).max_epochs(5))?.solution)
        });
        assert_near_the_best_rate(1.02, |rate| {
            Ok(logistic.fit(Optimizer::mini_batch(size, rate).max_epochs(5))?.solution)
        });
        let end = logistic.fit(Optimizer::mini_batch(size, Rate::auto())).unwrap().solution;
        assert!(
            end.stop == Stop::Plateau && end.iterations <= 60 * 2000_u64.div_ceil(size as u64),
            "{end}"
        );
    }
    let features = table(2000, 3);
    let curved =
        Vec::from_iter(features.chunks(3).map(|row| row[0] * row[1] + (2.0 * row[2]).sin()));
    let network = Network::regressor(&features, 3, &curved).unwrap().hidden([24]).l2(1e-3);
    assert_near_the_best_rate(1.1, |rate| {
        Ok(network.fit(Optimizer::adamw(0.01, rate).batch_size(32).max_epochs(20))?.solution)
    });
}

#[cfg(feature = "serde")]
#[test]
fn a_saved_fit_predicts_as_before() {
    use thalweg::models::NetworkFit;
    let (features, classes) = (table(40, 3), Vec::from_iter((0..40).map(|i| i % 3)));
    let network = Network::classifier(&features, 3, &classes).unwrap().hidden([5, 4]);
    let fit = network.fit(Optimizer::adam(0.05).max_epochs(9)).unwrap();
    let mut bytes = [0; 4096];
    assert_eq!(fit, postcard::from_bytes(postcard::to_slice(&fit, &mut bytes).unwrap()).unwrap());

    // Format version 1. Never rewrite it.
    let stored = r#"{"version":1,"link":"identity","activation":"relu","widths":[1,2,1],"centres":[10.0],"scales":[0.5],
        "target":[100.0,4.0],"x":[1.0,-1.0,0.0,0.0,2.0,3.0,0.25],"value":0.5,"gradient_norm":0.125,"iterations":7,
        "evaluations":9,"stop":"max_epochs","evidence":null}"#;
    let fit: NetworkFit = serde_json::from_str(stored).unwrap();
    assert_eq!(fit.predict(&[14.0, 8.0]).unwrap(), [100.0 + 4.0 * 4.25, 100.0 + 4.0 * 3.25]);
    let mut expected: serde_json::Value = stored.parse().unwrap();
    expected["version"] = 2.into();
    expected["method"] = "".into();
    assert_eq!(serde_json::to_value(&fit).unwrap(), expected);
    for (part, damaged) in
        [("[1,2,1]", "[1,3,1]"), ("[1,2,1]", "[]"), ("[0.5]", "[]"), ("identity", "softmax")]
    {
        let error = serde_json::from_str::<NetworkFit>(&stored.replace(part, damaged)).unwrap_err();
        assert!(error.to_string().contains("damaged"), "{error}");
    }
}
