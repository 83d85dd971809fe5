//! A race down Rosenbrock's valley. With `--features plot` it is drawn too.

#[cfg(feature = "plot")]
mod pictures;

use thalweg::{BoxError, Optimizer, Rate, Trace, autodiff, minimize_with};

fn valley<T: num_traits::Float + From<f64>>(p: &[T]) -> T {
    (T::one() - p[0]).powi(2) + (p[1] - p[0] * p[0]).powi(2) * 100.0.into()
}

fn main() -> Result<(), BoxError> {
    let racers = [
        ("vanilla(0.001)", Optimizer::vanilla(0.001)),
        ("momentum(0.9, 0.001)", Optimizer::momentum(0.9, 0.001)),
        ("nesterov(0.9, auto)", Optimizer::nesterov(0.9, Rate::auto())),
        ("adam(0.1)", Optimizer::adam(0.1)),
        ("auto()", Optimizer::auto()),
    ];
    println!("From (−1.2, 1) to a value of 1e-10, in at most 2,000 steps:\n");
    println!("{:<22}{:>6}{:>13}{:>10}", "optimizer", "steps", "evaluations", "value");
    let mut traces = Vec::new();
    for (name, optimizer) in racers {
        let mut trace = Trace::with_path();
        let end = minimize_with(
            autodiff(valley),
            [-1.2, 1.0],
            optimizer.target(1e-10).max_iterations(2000),
            &mut trace,
        )?;
        println!("{name:<22}{:>6}{:>13}{:>10.1e}", end.iterations, end.evaluations, end.value);
        traces.push((name, trace));
    }

    #[cfg(feature = "plot")]
    {
        let runs: Vec<_> = traces.iter().map(|(name, trace)| (*name, trace)).collect();
        pictures::save(
            "compare_paths",
            thalweg::plot::paths_on_contours(valley, -1.6..1.4, -0.4..1.8, &runs)?,
        )?;
        pictures::save("compare_losses", thalweg::plot::loss_curves(&runs)?)?;
    }
    Ok(())
}
