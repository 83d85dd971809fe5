//! Descent over hills and valleys: f(x) = 2x²·cos x − 5x.

#[cfg(feature = "plot")]
mod pictures;

use thalweg::{Error, Optimizer, Progress, Solution, classify, minimize_with, multi_start};

const MINIMUM: f64 = 3.78298035;

fn hills(x: &[f64], slope: &mut [f64]) -> f64 {
    let x = x[0];
    slope[0] = 4.0 * x * x.cos() - 2.0 * x * x * x.sin() - 5.0;
    2.0 * x * x * x.cos() - 5.0 * x
}

fn descend(start: f64, rate: f64) -> (Vec<f64>, Result<Solution, Error>) {
    let mut path = Vec::new();
    let record = |progress: &Progress| path.push(progress.x[0]);
    let outcome = minimize_with(hills, [start], Optimizer::vanilla(rate), record);
    (path, outcome)
}

fn steps_to_get_near(path: &[f64]) -> usize {
    path.iter().take_while(|&&x| (x - MINIMUM).abs() > 0.5).count()
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("f(x) = 2x²·cos x − 5x, from −1.\n\nAt rate 0.05:");
    let (path, outcome) = descend(-1.0, 0.05);
    for step in (1..=3).chain(10..=18) {
        println!("  step {step:>2}: {}", path[step]);
    }
    println!("It swings around the minimum, and settles at {:.8}.", outcome?.x[0]);

    let (slow_path, outcome) = descend(-1.0, 0.01);
    println!("\nRate 0.01 finds the same minimum, {:.8}.", outcome?.x[0]);
    println!(
        "It takes {} steps to get near, against {}.",
        steps_to_get_near(&slow_path),
        steps_to_get_near(&path)
    );

    let (path, outcome) = descend(-1.0, 0.2);
    println!("\nRate 0.2 jumps out of the valley: {:.1?}", &path[..9]);
    if let Err(error) = outcome {
        println!("  {error}");
    }

    let caught = descend(-4.0, 0.01).1?;
    println!(
        "\nFrom −4, descent is caught in a poorer valley: f({:.4}) = {:.4}.",
        caught.x[0], caught.value
    );
    println!(
        "The second-derivative test calls it a {:?}, since nothing nearby is lower.",
        classify(hills, &caught.x)?
    );
    println!("Twenty random starts in [−5, 5] find:");
    for minimum in multi_start(hills, [-5.0], [5.0], 20, Optimizer::vanilla(0.01))?.minima {
        println!("  f({:.4}) = {:.4}", minimum.x[0], minimum.value);
    }
    #[cfg(feature = "plot")]
    draw()?;
    Ok(())
}

#[cfg(feature = "plot")]
fn draw() -> Result<(), Box<dyn std::error::Error>> {
    let [mut free, mut caught] = [(); 2].map(|()| thalweg::Trace::with_path());
    minimize_with(hills, [-1.0], Optimizer::vanilla(0.05).max_iterations(40), &mut free)?;
    minimize_with(hills, [-4.0], Optimizer::vanilla(0.01).max_iterations(40), &mut caught)?;
    let runs = [("from −1 at rate 0.05", &free), ("from −4 at rate 0.01", &caught)];
    Ok(pictures::save(
        "hills",
        thalweg::plot::steps_on_curve(|x| hills(x, &mut [0.0]), -5.0..5.0, &runs)?,
    )?)
}
