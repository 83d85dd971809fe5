//! argmin's L-BFGS. It asks for the value and the gradient apart, so the last point is cached.

use super::{End, Function, Stopping};
use anyhow::{Context, Result, ensure};
use argmin::core::{CostFunction, Executor, Gradient, State, TerminationReason};
use argmin::solver::{linesearch::MoreThuenteLineSearch, quasinewton::LBFGS};
use std::cell::{RefCell, RefMut};

/// argmin's line search has no limit, so only an error from the objective can end a stuck one.
const MAX_CALLS: u64 = 200_000;

pub fn lbfgs(f: impl Function, start: &[f64], stopping: Stopping) -> Result<End> {
    let mut solver = LBFGS::new(MoreThuenteLineSearch::new(), 10);
    if let Stopping::After(_) = stopping {
        solver = solver.with_tolerance_grad(0.0)?.with_tolerance_cost(0.0)?;
    }
    let mut state = Executor::new(Cached { f, last: RefCell::default() }, solver)
        .configure(|state| state.param(start.to_vec()).max_iters(stopping.max_iterations()))
        .ctrlc(false)
        .timer(false)
        .run()?
        .state;
    Ok(End {
        x: state.take_best_param().context("argmin kept no point")?,
        iterations: state.get_iter(),
        converged: state.get_termination_reason() == Some(&TerminationReason::SolverConverged),
    })
}

struct Cached<F> {
    f: F,
    last: RefCell<Evaluation>,
}

#[derive(Default)]
struct Evaluation {
    x: Vec<f64>,
    value: f64,
    gradient: Vec<f64>,
    calls: u64,
}

impl<F: Function> Cached<F> {
    fn at(&self, x: &[f64]) -> Result<RefMut<'_, Evaluation>> {
        let mut last = self.last.borrow_mut();
        last.calls += 1;
        ensure!(last.calls <= MAX_CALLS, "too many calls");
        if last.x != x {
            x.clone_into(&mut last.x);
            last.gradient.resize(x.len(), 0.0);
            last.value = (self.f)(x, &mut last.gradient);
        }
        Ok(last)
    }
}

impl<F: Function> CostFunction for Cached<F> {
    type Param = Vec<f64>;
    type Output = f64;

    fn cost(&self, x: &Vec<f64>) -> Result<f64> {
        Ok(self.at(x)?.value)
    }
}

impl<F: Function> Gradient for Cached<F> {
    type Param = Vec<f64>;
    type Gradient = Vec<f64>;

    fn gradient(&self, x: &Vec<f64>) -> Result<Vec<f64>> {
        Ok(self.at(x)?.gradient.clone())
    }
}
