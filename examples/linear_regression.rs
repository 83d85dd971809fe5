//! Linear regression, from one weight by hand to ten on real data.

mod data;
#[cfg(feature = "plot")]
mod pictures;

use thalweg::models::LinearRegression;
use thalweg::{Error, FiniteSum, Optimizer, Progress, minimize, minimize_with};

const POINTS: [(f64, f64); 3] = [(0.5, 1.4), (2.3, 1.9), (2.9, 3.2)];

fn main() -> Result<(), thalweg::BoxError> {
    println!("The loss is error², so its slope along a weight is 2·error·input.\n");
    println!("1. One weight");
    one_step(&[2.0], &[3.0], 10.0)?;
    println!("\n2. Two weights");
    one_step(&[1.0, 2.0], &[3.0, 4.0], 6.0)?;
    println!("\n3. A line through {POINTS:?}");
    line()?;
    println!("\n4. Real data: diabetes, 442 patients and 10 unscaled measurements");
    diabetes()?;
    #[cfg(feature = "plot")]
    draw()?;
    Ok(())
}

#[cfg(feature = "plot")]
fn draw() -> Result<(), thalweg::BoxError> {
    let (x, y) = (POINTS.map(|point| point.0), POINTS.map(|point| point.1));
    let fit = LinearRegression::new(&x, 1, &y)?.fit(Optimizer::auto())?;
    Ok(pictures::save("linear_regression", thalweg::plot::fitted_line(&fit, &x, &y)?)?)
}

fn one_step(weights: &[f64], input: &[f64], target: f64) -> Result<(), thalweg::BoxError> {
    let targets = [target];
    let model = LinearRegression::new(input, input.len(), &targets)?.without_intercept();
    let error =
        |weights: &[f64]| weights.iter().zip(input).map(|(w, x)| w * x).sum::<f64>() - target;
    let mut gradient = vec![0.0; weights.len()];
    model.mean_value_and_gradient(weights, &[0], &mut gradient)?;
    let after = minimize(&model, weights, Optimizer::vanilla(0.01).max_iterations(1))?.x;

    println!("   weights {weights:?}, input {input:?}, target {target}");
    println!("   the error is {} and the gradient is {gradient:?}", error(weights));
    println!("   a step at rate 0.01 gives weights {after:.2?} and error {:.2}", error(&after));
    Ok(())
}

/// The sum of squared residuals of the line `[intercept, slope]`.
fn residuals(line: &[f64], gradient: &mut [f64]) -> f64 {
    let mut sum = 0.0;
    for (x, y) in POINTS {
        let residual = line[0] + line[1] * x - y;
        gradient[0] += 2.0 * residual;
        gradient[1] += 2.0 * residual * x;
        sum += residual * residual;
    }
    sum
}

fn line() -> Result<(), Error> {
    println!("   With the slope held at 0.64, at rate 0.1:");
    let slope_held =
        Optimizer::vanilla(0.1).bounds([f64::NEG_INFINITY, 0.64], [f64::INFINITY, 0.64]);
    let held = minimize_with(residuals, [0.0, 0.64], slope_held, |progress: &Progress| {
        if progress.iterations <= 3 {
            println!(
                "     step {}: intercept {:.6}, loss {:.4}",
                progress.iterations, progress.x[0], progress.value
            );
        }
    })?;
    println!("     and on to {:.4}", held.x[0]);

    let free = minimize(residuals, [0.0, 1.0], Optimizer::vanilla(0.01))?;
    println!(
        "   With both free: intercept {:.6} (37/39) and slope {:.6} (25/39)",
        free.x[0], free.x[1]
    );
    Ok(())
}

fn diabetes() -> Result<(), Error> {
    let table = data::diabetes();
    let model = LinearRegression::new(&table.features, table.columns, &table.targets)?;
    println!("   {:<24}{:>20}{:>9}  outcome", "method", "mean squared error", "steps");
    for (name, optimizer) in [
        ("all rows", Optimizer::vanilla(0.1)),
        ("all rows, with momentum", Optimizer::momentum(0.9, 0.1)),
        ("one row at a time", Optimizer::sgd(0.001)),
        ("batches of 32", Optimizer::mini_batch(32, 0.02)),
    ] {
        let run = model.fit(optimizer)?.solution;
        println!("   {name:<24}{:>20.4}{:>9}  {}", run.value, run.iterations, run.stop);
    }

    let fit = model.fit(Optimizer::auto())?;
    println!(
        "\n   With no rate at all, Optimizer::auto() takes {} steps:",
        fit.solution.iterations
    );
    for (name, weight) in
        table.names.iter().zip(&fit.weights).chain([(&"intercept", &fit.intercept)])
    {
        println!("   {name:>10}{weight:>12.4}");
    }
    Ok(())
}
