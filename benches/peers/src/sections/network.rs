//! Five epochs of Adam on a 784-128-10 network, as whole calls.

use crate::data::Data;
use crate::options::Options;
use crate::python::Python;
use crate::race::{Entrant, Lap, list_thread_counts, race, timed};
use crate::scikit_learn::Shared;
use crate::table::Comparison;
use anyhow::{Result, ensure};
use serde_json::json;
use std::cell::RefCell;
use thalweg::{Optimizer, models::Network};

const EPOCHS: u64 = 5;

pub fn run(options: &Options) -> Result<()> {
    let data =
        Data::standard(2000, 784).with_targets(|target| (target + 5.0).clamp(0.0, 9.0).floor());
    let features = Vec::from_iter(data.features.iter().map(|&feature| feature as f32));
    let classes = Vec::from_iter(data.targets.iter().map(|&class| class as usize));
    let (python, shared, mut table) =
        (&RefCell::new(Python::start("networks")?), Shared::new(&data)?, Comparison::begin());
    for size in [32, 256] {
        let ours = || {
            let optimizer = Optimizer::adam(0.001).batch_size(size).max_epochs(EPOCHS);
            let (seconds, fit) = timed(|| {
                Ok(Network::classifier(&features, 784, &classes)?.hidden([128]).fit(optimizer)?)
            })?;
            let result = fit.solution.value.into();
            Ok(Lap { seconds: seconds / EPOCHS as f64, result, note: format!("loss {result:.4}") })
        };
        let mut entrants = vec![Entrant::new("thalweg", ours)];
        for (library, threads) in ["PyTorch", "scikit-learn"]
            .into_iter()
            .flat_map(|name| list_thread_counts().into_iter().map(move |count| (name, count)))
        {
            let request = json!({ "library": library, "data": shared.of_type("float32"), "size": size, "epochs": EPOCHS, "threads": threads });
            entrants.push(Entrant::new(format!("{library}, threads: {threads}"), move || {
                python.borrow_mut().call(request.clone())
            }));
        }
        let records = race(options.rounds, entrants)?;
        let worst = records[1..].iter().map(|record| record.laps[0].result).fold(0.0, f64::max);
        ensure!(records[0].laps[0].result <= 1.1 * worst, "the loss is above every peer's {worst}");
        table.row(&format!("Network epoch, batches of {size}"), &records[..1], &records[1..]);
    }
    table.finish();
    Ok(())
}
