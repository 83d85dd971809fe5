//! NIST's 27 nonlinear regressions, each from both starts, with default settings.
//!
//! `cargo bench --bench nist -- FOLDER`, where FOLDER holds the `.dat` files of the Statistical
//! Reference Datasets.

#[path = "../tests/problems/mod.rs"]
mod problems;

use problems::nist::Dataset;
use thalweg::{Error, Optimizer, Solution, covariance, minimize, residuals};

type Method = fn(&Dataset, &[f64]) -> Result<Solution, Error>;

fn main() -> Result<(), thalweg::BoxError> {
    let Some(folder) = std::env::args().skip(1).find(|argument| !argument.starts_with('-')) else {
        println!("skipped: run `cargo bench --bench nist -- FOLDER` with NIST's .dat files");
        return Ok(());
    };
    let datasets = problems::nist::load(folder.as_ref())?;
    let methods: [(&str, Method); 6] = [
        ("auto() | exact", |data, start| exact(data, start, Optimizer::auto())),
        ("auto() | differences", |data, start| {
            minimize(|x: &[f64]| data.value(x), start, Optimizer::auto())
        }),
        ("lbfgs() | exact", |data, start| exact(data, start, Optimizer::lbfgs())),
        ("lbfgs() | differences", |data, start| {
            minimize(|x: &[f64]| data.value(x), start, Optimizer::lbfgs())
        }),
        ("auto() on residuals | exact", with_jacobian),
        ("auto() on residuals | differences", |data, start| {
            let f = residuals(data.count(), |x: &[f64], r: &mut [f64]| data.linearise(x, r, None));
            minimize(f, start, Optimizer::auto())
        }),
    ];
    println!(
        "| Method | Gradient | Solved | False successes | Right, but reported as failed | Median evaluations |"
    );
    println!("| --- | --- | --- | --- | --- | --- |");
    methods.into_iter().for_each(|(name, method)| print_row(name, method, &datasets));
    Ok(print_digits(&datasets)?)
}

fn exact(data: &Dataset, start: &[f64], optimizer: Optimizer) -> Result<Solution, Error> {
    minimize(|x: &[f64], g: &mut [f64]| data.value_and_gradient(x, g), start, optimizer)
}

fn with_jacobian(data: &Dataset, start: &[f64]) -> Result<Solution, Error> {
    let f = |x: &[f64], r: &mut [f64], jacobian: Option<&mut [f64]>| data.linearise(x, r, jacobian);
    minimize(residuals(data.count(), f), start, Optimizer::auto())
}

fn print_row(name: &str, method: Method, datasets: &[Dataset]) {
    let (mut solved, mut false_successes, mut false_failures, mut evaluations) =
        (0, 0, 0, Vec::new());
    for (dataset, start) in
        datasets.iter().flat_map(|data| data.starts.iter().map(move |start| (data, start)))
    {
        let outcome = method(dataset, start);
        let Some(end) = outcome.as_ref().map_or_else(|error| error.best(), Some) else { continue };
        let is_solved = dataset.is_solved(end.value);
        solved += u32::from(is_solved);
        false_failures += u32::from(is_solved && !end.converged());
        false_successes +=
            u32::from(end.converged() && !is_solved && dataset.polish(&end.x) < 0.999 * end.value);
        evaluations.push(end.evaluations);
    }
    evaluations.sort();
    let (runs, median) = (2 * datasets.len(), evaluations.get(evaluations.len() / 2).unwrap_or(&0));
    println!("| {name} | {solved} of {runs} | {false_successes} | {false_failures} | {median} |");
}

/// Lanczos1 is left out, since its residuals are only rounding.
fn print_digits(datasets: &[Dataset]) -> Result<(), Error> {
    let mut least = [f64::INFINITY; 2];
    for data in datasets.iter().filter(|data| data.name != "Lanczos1") {
        let f =
            |x: &[f64], r: &mut [f64], jacobian: Option<&mut [f64]>| data.linearise(x, r, jacobian);
        let differenced = residuals(data.count(), |x: &[f64], r: &mut [f64]| f(x, r, None));
        let x = with_jacobian(data, &data.starts[1])?.x;
        let covariances =
            [covariance(residuals(data.count(), f), &x)?, covariance(differenced, &x)?];
        for (least, covariance) in least.iter_mut().zip(covariances) {
            for (error, certified) in covariance.standard_errors().iter().zip(&data.deviations) {
                *least = least.min(-(error / certified - 1.0).abs().log10());
            }
        }
    }
    let [exact, differenced] = least;
    println!(
        "\nFewest right digits of a standard deviation: {exact:.1}, or {differenced:.1} by differences."
    );
    Ok(())
}
