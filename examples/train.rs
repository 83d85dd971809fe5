//! Logistic regression with Adam, mini-batches, a schedule, early stopping and a resume.
//!
//! `cargo run --release --example train --features serde`

mod data;

use thalweg::models::LogisticRegression;
use thalweg::{Autosave, Checkpoint, Optimizer, Progress, Rate, Validation};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let table = data::breast_cancer();
    let (train_x, held_x) = table.features.split_at(448 * table.columns);
    let (train_y, held_y) = table.targets.split_at(448);
    let model = LogisticRegression::new(train_x, table.columns, train_y)?.l2(1e-4);
    let held_out = LogisticRegression::new(held_x, table.columns, held_y)?;

    // An epoch is 14 steps, so this warms up for 2 epochs and decays over 300.
    let rate = Rate::cosine(0.05, 0.001, 14 * 300).warm_up(14 * 2);
    let optimizer = Optimizer::adam(rate).batch_size(32).seed(7).patience(20);
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("train.thalweg");
    let print = |progress: &Progress| {
        if let Some(score) = progress.score.filter(|_| progress.epochs.is_multiple_of(5)) {
            println!(
                "epoch {:>3}: training loss {:.4}, held-out loss {score:.4}",
                progress.epochs, progress.value
            );
        }
    };
    let observers = || (Validation::new(&held_out), Autosave::every(100, &path), print);

    println!("A run that is cut off in mid-epoch:");
    model.fit_with(optimizer.clone().max_iterations(150), observers())?;

    let checkpoint = Checkpoint::load(&path)?;
    println!("Resumed from step {}:", checkpoint.iterations());
    let fit = model.fit_with(optimizer.clone().resume(checkpoint), observers())?;

    let probabilities = fit.predict(held_x)?;
    let right =
        probabilities.iter().zip(held_y).filter(|&(&p, &malignant)| (p > 0.5) == malignant).count();
    println!(
        "It {}, and its best weights get {right} of {} held-out rows right.",
        fit.solution.stop,
        held_y.len()
    );

    let straight = model.fit_with(optimizer, Validation::new(&held_out))?;
    println!("The same bits as a run that never stopped: {}", straight == fit);
    Ok(())
}
