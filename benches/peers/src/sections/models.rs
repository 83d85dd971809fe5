//! Whole fits of linear models, each side with its defaults, and the loss that each reached.

use crate::data::{Data, class_loss};
use crate::options::Options;
use crate::race::{Entrant, Lap, list_thread_counts, race, timed_often};
use crate::scikit_learn::{ScikitLearn, Shared};
use crate::table::Comparison;
use anyhow::{Result, ensure};
use serde_json::{Value, json};
use thalweg::Optimizer;
use thalweg::models::{LinearRegression, LogisticRegression, PoissonRegression, SoftmaxRegression};

/// A peer's solver counts if it ends within this share of our loss.
const NEAR: f64 = 0.01;

const SMOOTH: [&str; 3] = ["lbfgs", "newton-cg", "newton-cholesky"];

struct Bench<'a> {
    options: &'a Options,
    scikit_learn: ScikitLearn,
    table: Comparison,
}

/// One problem, with its penalties on the mean loss.
struct Job<'a> {
    name: String,
    data: &'a Data,
    dtype: &'a str,
    loss: fn(&[f64], f64) -> f64,
    penalties: (f64, f64),
    /// Each peer's name, model and settings.
    peers: Vec<(String, &'a str, Value)>,
}

pub fn run(options: &Options) -> Result<()> {
    let mut bench =
        Bench { options, scikit_learn: ScikitLearn::start()?, table: Comparison::begin() };
    let signs = |data: Data| data.with_targets(|target| f64::from(target > 0.0));
    let (rows, words) = (options.scaled(50_000), options.scaled(100_000));
    bench.logistic("Logistic", &signs(Data::standard(200, 10)), false, &SMOOTH)?;
    bench.logistic("Logistic", &signs(Data::standard(rows, 50)), false, &SMOOTH)?;
    bench.logistic_in_f32(&signs(Data::standard(rows, 50)))?;
    bench.logistic(
        "Logistic in raw units",
        &signs(Data::unscaled(4 * rows, 100)),
        false,
        &["newton-cholesky"],
    )?;
    let text = signs(Data::words(words, words));
    bench.logistic("Sparse logistic", &text, false, &["lbfgs", "newton-cg", "liblinear"])?;
    bench.logistic("Sparse logistic with L1", &text, true, &["newton-cd", "liblinear"])?;
    let mut digits = bench.scikit_learn.digits()?;
    bench.softmax("Softmax on the digits", &digits)?;
    // Pixels range from 0 to 16. scikit-learn's solvers need far fewer iterations on features from 0 to 1.
    digits.features.iter_mut().for_each(|pixel| *pixel /= 16.0);
    bench.softmax("Softmax on the digits, pixels / 16", &digits)?;
    bench.poisson(&Data::standard(rows, 20).with_targets(|target| (target / 4.0).exp().floor()))?;
    bench.path(&Data::standard(2000, 500))?;
    bench.table.finish();
    Ok(())
}

/// scikit-learn's default penalty is 1 on the total loss.
fn classification<'a>(name: &str, data: &'a Data, is_l1: bool, solvers: &[&str]) -> Job<'a> {
    let strength = 1.0 / data.targets.len() as f64;
    let peer = |solver: &&str| {
        (
            format!("scikit-learn {solver}"),
            "LogisticRegression",
            json!({ "solver": solver, "l1_ratio": f64::from(is_l1) }),
        )
    };
    let penalties = if is_l1 { (0.0, strength) } else { (strength, 0.0) };
    Job {
        name: name.into(),
        data,
        dtype: "float64",
        loss: class_loss,
        penalties,
        peers: solvers.iter().map(peer).collect(),
    }
}

impl Bench<'_> {
    fn logistic(&mut self, name: &str, data: &Data, is_l1: bool, solvers: &[&str]) -> Result<()> {
        let job @ Job { penalties: (l2, l1), .. } = classification(name, data, is_l1, solvers);
        let labels = Vec::from_iter(data.targets.iter().map(|&class| class > 0.0));
        self.compare(job, || {
            let model = match data.sparse()? {
                Some(matrix) => LogisticRegression::sparse(matrix, &labels)?,
                None => LogisticRegression::new(&data.features, data.columns, &labels)?,
            };
            Ok(model.l2(l2).l1(l1).fit(Optimizer::auto())?.solution.x)
        })
    }

    fn logistic_in_f32(&mut self, data: &Data) -> Result<()> {
        let job =
            Job { dtype: "float32", ..classification("Logistic in `f32`", data, false, &SMOOTH) };
        let (l2, labels) =
            (job.penalties.0, Vec::from_iter(data.targets.iter().map(|&class| class > 0.0)));
        let features = Vec::from_iter(data.features.iter().map(|&feature| feature as f32));
        self.compare(job, || {
            let fit = LogisticRegression::new(&features, data.columns, &labels)?
                .l2(l2)
                .fit(Optimizer::auto())?;
            Ok(fit.solution.x.into_iter().map(f64::from).collect())
        })
    }

    fn softmax(&mut self, name: &str, data: &Data) -> Result<()> {
        let job = classification(name, data, false, &SMOOTH);
        let (l2, classes) =
            (job.penalties.0, Vec::from_iter(data.targets.iter().map(|&class| class as usize)));
        self.compare(job, || {
            Ok(SoftmaxRegression::new(&data.features, data.columns, &classes)?
                .l2(l2)
                .fit(Optimizer::auto())?
                .solution
                .x)
        })
    }

    fn poisson(&mut self, data: &Data) -> Result<()> {
        let peer = |solver| {
            (
                format!("scikit-learn {solver}"),
                "PoissonRegressor",
                json!({ "solver": solver, "alpha": 0.0 }),
            )
        };
        let loss = |z: &[f64], count: f64| z[0].exp() - count * (1.0 + z[0] - count.max(1.0).ln());
        let peers = ["lbfgs", "newton-cholesky"].map(peer).into();
        let job = Job {
            name: "Poisson".into(),
            data,
            dtype: "float64",
            loss,
            penalties: (0.0, 0.0),
            peers,
        };
        self.compare(job, || {
            Ok(PoissonRegression::new(&data.features, data.columns, &data.targets)?
                .fit(Optimizer::auto())?
                .solution
                .x)
        })
    }

    /// The loss is that of the last fit.
    fn path(&mut self, data: &Data) -> Result<()> {
        let path = || {
            LinearRegression::new(&data.features, data.columns, &data.targets)?
                .l1_path(50, Optimizer::auto())
        };
        let alphas = Vec::from_iter(path()?.iter().map(|(strength, _)| strength / 2.0));
        let peers = ["scikit-learn path", "skglm path"]
            .map(|name| (name.into(), name, json!({ "alphas": alphas })));
        let (loss, penalties) =
            (|z: &[f64], target: f64| (z[0] - target).powi(2), (0.0, 2.0 * alphas[49]));
        let job = Job {
            name: "Lasso path of 50".into(),
            data,
            dtype: "float64",
            loss,
            penalties,
            peers: peers.into(),
        };
        self.compare(job, || Ok(path()?.swap_remove(49).1.solution.x))
    }

    fn compare(&mut self, job: Job<'_>, ours: impl Fn() -> Result<Vec<f64>>) -> Result<()> {
        let Job { name, data, dtype, loss, penalties: (l2, l1), peers } = job;
        let lap = |(seconds, x): (f64, Vec<f64>)| {
            let weights = &x[..x.len() / (data.columns + 1) * data.columns];
            let result = data.mean_loss(&x, loss)
                + weights.iter().map(|w| l2 / 2.0 * w * w + l1 * w.abs()).sum::<f64>();
            Lap { seconds, result, note: format!("loss {result:.9}") }
        };
        let shared = Shared::new(data)?;
        let (files, scikit_learn) = (&shared.of_type(dtype), &self.scikit_learn);
        let mut entrants = vec![Entrant::new("thalweg", || timed_often(&ours).map(lap))];
        for (peer, model, settings) in &peers {
            for thread_count in list_thread_counts() {
                let fit = move || scikit_learn.fit(model, files, settings, thread_count);
                // The first call loads the data, compiles skglm's kernels and starts the thread pools.
                fit()?;
                entrants
                    .push(Entrant::new(format!("{peer}, threads: {thread_count}"), move || {
                        fit().map(lap)
                    }));
            }
        }
        let mut records = race(self.options.rounds, entrants)?;
        let least = records[0].laps[0].result;
        ensure!(
            records.iter().all(|record| record.laps[0].result >= least * (1.0 - 1e-7)),
            "{name}: a peer's loss is lower"
        );
        records.retain(|record| record.laps[0].result <= least * (1.0 + NEAR));
        ensure!(records.len() > 1, "{name}: no peer came near {least}");
        self.table.row(
            &format!("{name}, {} × {}", data.targets.len(), data.columns),
            &records[..1],
            &records[1..],
        );
        Ok(())
    }
}
