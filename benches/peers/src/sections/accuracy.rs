//! What each solver finds on standard problems, and whether it tells the truth about it.

use crate::options::Options;
use crate::problems::{mgh, nist};
use crate::race::median;
use crate::solvers::{End, Function, Stopping, argmin, basin, scipy::SciPy, thalweg::end};
use crate::table::print_header;
use anyhow::Result;
use std::cell::{Cell, RefCell};
use thalweg::{Optimizer, minimize};

type Solver<'a> = &'a dyn Fn(&dyn Function, &[f64]) -> Result<End>;

pub fn run(options: &Options) -> Result<()> {
    let scipy = SciPy::start()?;
    let solvers: [(&str, &str, Solver); 9] = [
        ("thalweg auto()", "exact", &|f, x| end(minimize(f, x, Optimizer::auto()))),
        ("thalweg lbfgs()", "exact", &|f, x| end(minimize(f, x, Optimizer::lbfgs()))),
        ("basin L-BFGS-B", "exact", &|f, x| basin::default_lbfgsb(f, x)),
        ("basin BFGS", "exact", &|f, x| basin::default_bfgs(f, x)),
        ("argmin L-BFGS", "exact", &|f, x| argmin::lbfgs(f, x, Stopping::Default)),
        ("SciPy BFGS", "exact", &|f, x| scipy.minimize("BFGS", true, f, x)),
        ("SciPy L-BFGS-B", "exact", &|f, x| scipy.minimize("L-BFGS-B", true, f, x)),
        ("thalweg auto()", "differences", &|f, x| {
            end(minimize(|x: &[f64]| f(x, &mut x.to_vec()), x, Optimizer::auto()))
        }),
        ("SciPy BFGS", "differences", &|f, x| scipy.minimize("BFGS", false, f, x)),
    ];

    println!("\n### NIST");
    match &options.nist {
        Some(folder) => print_scores(&solvers, &nist::load(folder)?)?,
        None => println!("\nSkipped: pass `--nist FOLDER`."),
    }
    println!("\n### Moré–Garbow–Hillstrom");
    print_scores(&solvers, &mgh::all())
}

fn print_scores(solvers: &[(&str, &str, Solver)], problems: &[impl Problem]) -> Result<()> {
    print_header(&[
        "Solver",
        "Gradient",
        "Solved",
        "False successes",
        "Right, but reported as failed",
        "Median evaluations",
    ]);
    for (name, gradient, solver) in solvers {
        let (mut solved, mut false_successes, mut false_failures) = (0, 0, 0);
        let mut evaluations = Vec::new();
        for problem in problems {
            for start in problem.starts() {
                let (end, count) = counted_run(*solver, problem, start)?;
                let value = problem.evaluate(&end.x, &mut end.x.clone());
                let is_solved = problem.accepts(value);
                solved += u32::from(is_solved);
                false_failures += u32::from(is_solved && !end.converged);
                if end.converged && !is_solved {
                    let improvable = !value.is_finite() || problem.polished(&end.x) < 0.999 * value;
                    false_successes += u32::from(improvable);
                }
                evaluations.push(f64::from(count));
            }
        }
        let (runs, median) = (evaluations.len(), median(evaluations));
        println!(
            "| {name} | {gradient} | {solved} of {runs} | {false_successes} | {false_failures} | {median} |"
        );
    }
    Ok(())
}

/// Calls in a row at one point count once, so it costs nothing to ask for the gradient apart.
fn counted_run(solver: Solver, problem: &impl Problem, start: &[f64]) -> Result<(End, u32)> {
    let (last, count) = (RefCell::new(Vec::new()), Cell::new(0));
    let f = |x: &[f64], gradient: &mut [f64]| {
        count.set(count.get() + u32::from(last.replace(x.to_vec()) != x));
        problem.evaluate(x, gradient)
    };
    Ok((solver(&f, start)?, count.get()))
}

trait Problem {
    fn starts(&self) -> &[Vec<f64>];
    fn evaluate(&self, x: &[f64], gradient: &mut [f64]) -> f64;
    fn accepts(&self, value: f64) -> bool;
    /// The value that Levenberg–Marquardt reaches from `x`.
    fn polished(&self, x: &[f64]) -> f64;
}

impl Problem for nist::Dataset {
    fn starts(&self) -> &[Vec<f64>] {
        &self.starts
    }

    fn evaluate(&self, x: &[f64], gradient: &mut [f64]) -> f64 {
        self.value_and_gradient(x, gradient)
    }

    fn accepts(&self, value: f64) -> bool {
        self.is_solved(value)
    }

    fn polished(&self, x: &[f64]) -> f64 {
        self.polish(x)
    }
}

impl Problem for mgh::Problem {
    fn starts(&self) -> &[Vec<f64>] {
        std::slice::from_ref(&self.start)
    }

    fn evaluate(&self, x: &[f64], gradient: &mut [f64]) -> f64 {
        self.value_and_gradient(x, gradient)
    }

    fn accepts(&self, value: f64) -> bool {
        self.is_known_minimum(value)
    }

    fn polished(&self, x: &[f64]) -> f64 {
        self.polish(x, &vec![f64::NEG_INFINITY; x.len()], &vec![f64::INFINITY; x.len()])
    }
}
