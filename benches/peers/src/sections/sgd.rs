//! Linear models one row at a time, beside scikit-learn's.

use crate::data::{Data, class_loss};
use crate::options::Options;
use crate::race::{Entrant, Lap, check_agreement, race, timed};
use crate::scikit_learn::{ScikitLearn, Shared};
use crate::table::Comparison;
use anyhow::{Context, Result, ensure};
use serde_json::json;
use thalweg::{
    Optimizer, minimize,
    models::{LinearRegression, LogisticRegression},
};

const COLUMNS: usize = 100;
const EPOCHS: u64 = 5;
const RATE: f64 = 2e-4;

pub fn run(options: &Options) -> Result<()> {
    let (scikit_learn, mut table) = (ScikitLearn::start()?, Comparison::begin());
    // thalweg standardises as it reads. On standard data that changes neither side's steps.
    linear(options, &scikit_learn, &mut table, &Data::standard(options.scaled(200_000), COLUMNS))?;
    for columns in [100_000, 1_000_000] {
        sparse(
            options,
            &scikit_learn,
            &mut table,
            &Data::words(options.scaled(100_000), options.scaled(columns)),
        )?;
    }
    table.finish();
    Ok(())
}

fn linear(
    options: &Options,
    scikit_learn: &ScikitLearn,
    table: &mut Comparison,
    data: &Data,
) -> Result<()> {
    let (rows, shared) = (data.targets.len(), Shared::new(data)?);
    let lap =
        |outcome| per_epoch(data, outcome, |prediction, target| (prediction[0] - target).powi(2));
    let ours = || {
        let model = LinearRegression::new(&data.features, COLUMNS, &data.targets)?;
        let end = model.fit(Optimizer::sgd(RATE).max_epochs(EPOCHS))?.solution;
        ensure!(end.iterations == EPOCHS * rows as u64, "it took {} steps", end.iterations);
        Ok(end.x)
    };
    // scikit-learn halves the squared error, so twice the rate gives the same step.
    let settings = json!({ "penalty": null, "learning_rate": "constant", "eta0": 2.0 * RATE, "max_iter": EPOCHS, "tol": null });
    let theirs =
        || scikit_learn.fit("SGDRegressor", &shared.of_type("float64"), &settings, 1).map(lap);
    let records = race(
        options.rounds,
        vec![
            Entrant::new("thalweg", || timed(ours).map(lap)),
            Entrant::new("SGDRegressor", theirs),
        ],
    )?;
    // The shuffles differ, and so does the noise of the last steps.
    check_agreement(&records, 1.02)?;
    table.row(&format!("SGD epoch, {rows} × {COLUMNS}"), &records[..1], &records[1..]);
    Ok(())
}

/// Both sides take the same steps on the raw rows.
fn sparse(
    options: &Options,
    scikit_learn: &ScikitLearn,
    table: &mut Comparison,
    data: &Data,
) -> Result<()> {
    let (rate, l2) = (0.02, 1e-5);
    let data = &data.clone().with_targets(|target| f64::from(target > 0.0));
    let (labels, shared) =
        (Vec::from_iter(data.targets.iter().map(|&class| class > 0.0)), Shared::new(data)?);
    let lap = |outcome| per_epoch(data, outcome, class_loss);
    let ours = || {
        let model =
            LogisticRegression::sparse(data.sparse()?.context("the rows are dense")?, &labels)?
                .l2(l2);
        Ok(minimize(&model, vec![0.0; data.columns + 1], Optimizer::sgd(rate).max_epochs(EPOCHS))?
            .x)
    };
    let settings = json!({ "loss": "log_loss", "alpha": l2, "learning_rate": "constant", "eta0": rate, "max_iter": EPOCHS, "tol": null });
    let theirs =
        || scikit_learn.fit("SGDClassifier", &shared.of_type("float64"), &settings, 1).map(lap);
    let records = race(
        options.rounds,
        vec![
            Entrant::new("thalweg", || timed(ours).map(lap)),
            Entrant::new("SGDClassifier", theirs),
        ],
    )?;
    check_agreement(&records, 1.05)?;
    table.row(
        &format!("Sparse SGD epoch, {} × {}", labels.len(), data.columns),
        &records[..1],
        &records[1..],
    );
    Ok(())
}

fn per_epoch(data: &Data, (seconds, x): (f64, Vec<f64>), loss: fn(&[f64], f64) -> f64) -> Lap {
    let result = data.mean_loss(&x, loss);
    Lap { seconds: seconds / EPOCHS as f64, result, note: format!("loss {result:.4}") }
}
