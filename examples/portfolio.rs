//! The least risky mix of five assets for each expected return, with no short sales.

use thalweg::{Error, Optimizer, constrained, minimize};

const RETURNS: [f64; 5] = [0.02, 0.04, 0.06, 0.08, 0.11];
/// Each asset's response to the market, whose volatility is `MARKET`, and its own volatility.
const BETAS: [f64; 5] = [0.0, 0.3, 0.8, 1.0, 1.4];
const OWN: [f64; 5] = [0.02, 0.05, 0.08, 0.12, 0.20];
const MARKET: f64 = 0.15;

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn variance(weights: &[f64]) -> f64 {
    let own: f64 = weights.iter().zip(OWN).map(|(weight, own)| (weight * own).powi(2)).sum();
    own + (MARKET * dot(weights, &BETAS)).powi(2)
}

fn main() -> Result<(), Error> {
    println!("return  volatility  weights");
    for target in [0.03, 0.05, 0.07, 0.09] {
        let problem = constrained(variance)
            .subject_to(|weights: &[f64]| weights.iter().sum::<f64>(), 1.0..=1.0)
            .subject_to(|weights: &[f64]| dot(weights, &RETURNS), target..);
        let solution = minimize(problem, [0.2; 5], Optimizer::auto().bounds([0.0; 5], [1.0; 5]))?;
        println!("{target:6.2}  {:10.4}  {:.3?}", solution.value.sqrt(), solution.x);
    }
    Ok(())
}
