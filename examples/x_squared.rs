//! Gradient descent on f(x) = x², a step at a time.

#[cfg(feature = "plot")]
mod pictures;

use thalweg::{Error, Optimizer, Progress, minimize, minimize_with};

fn square(x: &[f64], slope: &mut [f64]) -> f64 {
    slope[0] = 2.0 * x[0];
    x[0] * x[0]
}

/// The iterates from x = 8.
fn path(optimizer: Optimizer) -> Result<Vec<f64>, Error> {
    let mut path = Vec::new();
    minimize_with(square, [8.0], optimizer, |progress: &Progress| path.push(progress.x[0]))?;
    Ok(path)
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("f(x) = x² has slope 2x. Each step moves x against it: x ← x − rate·slope.\n");
    println!("From 8 at rate 0.15:");
    for pair in path(Optimizer::vanilla(0.15))?.windows(2).take(6) {
        println!(
            "  at {:.4} the slope is {:>7.4}, so x becomes {:.4}",
            pair[0],
            2.0 * pair[0],
            pair[1]
        );
    }
    println!("and on to 0. The run {}\n", minimize(square, [8.0], Optimizer::vanilla(0.15))?);

    println!("The rate matters. Too small a rate crawls:");
    for rate in [0.15, 0.001] {
        let steps = minimize(square, [8.0], Optimizer::vanilla(rate))?.iterations;
        println!("  rate {rate:<5} takes {steps} steps");
    }
    for rate in [1.0, 1.1] {
        println!(
            "\nRate {rate} goes {:.2?}, which ends in an error:",
            path(Optimizer::vanilla(rate).max_iterations(4))?
        );
        if let Err(error) = minimize(square, [8.0], Optimizer::vanilla(rate)) {
            println!("  {error}");
        }
    }

    println!("\nMomentum keeps some of its speed, so it overshoots and comes back.");
    println!("Nesterov looks ahead and brakes sooner.");
    for (name, optimizer) in
        [("momentum", Optimizer::momentum(0.9, 0.05)), ("nesterov", Optimizer::nesterov(0.9, 0.05))]
    {
        let path = path(optimizer)?;
        let overshoot = path.iter().copied().fold(0.0, f64::min);
        println!(
            "  {name} swings out to {overshoot:.3}, and converges in {} steps",
            path.len() - 1
        );
    }
    #[cfg(feature = "plot")]
    draw()?;
    Ok(())
}

#[cfg(feature = "plot")]
fn draw() -> Result<(), Box<dyn std::error::Error>> {
    let [mut plain, mut heavy] = [(); 2].map(|()| thalweg::Trace::with_path());
    minimize_with(square, [8.0], Optimizer::vanilla(0.15), &mut plain)?;
    minimize_with(square, [8.0], Optimizer::momentum(0.9, 0.05).max_iterations(20), &mut heavy)?;
    let runs = [("vanilla(0.15)", &plain), ("momentum(0.9, 0.05)", &heavy)];
    Ok(pictures::save(
        "x_squared",
        thalweg::plot::steps_on_curve(|x| x[0] * x[0], -9.0..9.0, &runs)?,
    )?)
}
