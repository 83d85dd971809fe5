//! A small ReLU network learns which points lie in a ring, which no straight line can separate.

use thalweg::models::{LogisticRegression, Network};
use thalweg::{Error, Optimizer, Progress, Rate, Var, autodiff_rows, minimize_with};

const HIDDEN: usize = 16;
const WEIGHTS: usize = 4 * HIDDEN + 1;
const TRAINING_ROWS: usize = 800;

/// The log odds that `point` is in the ring. Each hidden unit has two weights, a bias and a vote.
fn network(weights: &[Var], point: &[f64; 2]) -> Var {
    let (units, _) = weights.as_chunks::<4>();
    let votes = units.iter().map(|unit| unit[3] * (Var::dot(&unit[..2], point) + unit[2]).relu());
    votes.sum::<Var>() + weights[WEIGHTS - 1]
}

/// The `i`th of a sequence that spreads evenly over [−1, 1].
fn scatter(i: usize, irrational: f64) -> f64 {
    2.0 * (i as f64 * irrational).fract() - 1.0
}

fn main() -> Result<(), Error> {
    let points: Vec<[f64; 2]> =
        (1..=1200).map(|i| [scatter(i, 2_f64.sqrt()), scatter(i, 3_f64.sqrt())]).collect();
    let labels: Vec<bool> = points.iter().map(|[x, y]| (0.4..0.9).contains(&x.hypot(*y))).collect();
    let held_out_accuracy = |guess: &dyn Fn(&[f64; 2]) -> bool| {
        let right = (TRAINING_ROWS..points.len()).filter(|&row| guess(&points[row]) == labels[row]);
        100.0 * right.count() as f64 / (points.len() - TRAINING_ROWS) as f64
    };

    let line = LogisticRegression::new(
        points[..TRAINING_ROWS].as_flattened(),
        2,
        &labels[..TRAINING_ROWS],
    )?
    .fit(Optimizer::auto())?;
    let accuracy = held_out_accuracy(&|point| line.predict(point).is_ok_and(|p| p[0] > 0.5));
    println!("A linear model gets {accuracy:.1}% of the held-out points right.");

    let log_loss = autodiff_rows(TRAINING_ROWS, |weights, row| {
        let log_odds = network(weights, &points[row]);
        if labels[row] { -log_odds } else { log_odds }.softplus()
    });
    let start: Vec<f64> = (1..=WEIGHTS).map(|i| scatter(i * i, 5_f64.sqrt())).collect();
    let adam = Optimizer::adam(Rate::cosine(0.05, 0.001, 25 * 200)).batch_size(32).max_epochs(200);
    let solution = minimize_with(log_loss, start, adam, |progress: &Progress| {
        if progress.all_rows && progress.epochs.is_multiple_of(25) {
            println!("  epoch {:>3}: loss {:.4}", progress.epochs, progress.value);
        }
    })?;

    let weights: Vec<Var> = solution.x.iter().map(Var::from).collect();
    println!(
        "The network gets {:.1}%.",
        held_out_accuracy(&|point| network(&weights, point) > 0.0)
    );

    // The same on matrix products, with a rate that finds itself.
    let classes: Vec<usize> = labels[..TRAINING_ROWS].iter().map(|&label| label.into()).collect();
    let built_in = Network::classifier(points[..TRAINING_ROWS].as_flattened(), 2, &classes)?;
    let fit = built_in
        .hidden([HIDDEN])
        .fit(Optimizer::adam(Rate::auto()).batch_size(32).max_epochs(200))?;
    let accuracy = held_out_accuracy(&|point| fit.predict(point).is_ok_and(|p| p[1] > 0.5));
    println!("`Network` gets {accuracy:.1}%.");
    Ok(())
}
