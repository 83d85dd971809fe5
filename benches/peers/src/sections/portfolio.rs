//! A long-only portfolio with a floor on its return. thalweg has its defaults, and each SLSQP runs in two forms.

use crate::options::Options;
use crate::python::Python;
use crate::race::{Entrant, Lap, check_agreement, race, timed_often};
use crate::table::Comparison;
use anyhow::{Result, anyhow};
use basin::{BoxBounds, ConstraintSet, DenseMatrix, Executor, LinearBlock, Slsqp, State};
use fastrand::Rng;
use serde_json::json;
use std::cell::RefCell;
use thalweg::{Optimizer, constrained, minimize};

/// In per cent, like the returns and volatilities, since SLSQP's tolerance is absolute.
const FLOOR: f64 = 7.0;

/// A factor on the objective, and SLSQP's absolute tolerance.
#[derive(Clone, Copy)]
struct SlsqpForm {
    label: &'static str,
    scale: f64,
    tolerance: f64,
}

/// SLSQP starts from the identity as its Hessian, so it needs far fewer iterations when the curvatures are near 1.
const SLSQP_FORMS: [SlsqpForm; 2] = [
    SlsqpForm { label: "SLSQP", scale: 1.0, tolerance: 1e-6 },
    SlsqpForm { label: "SLSQP, scaled", scale: 1e-3, tolerance: 1e-9 },
];

/// The covariance is ββᵀ plus the diagonal `own`.
#[derive(Clone)]
struct Portfolio {
    betas: Vec<f64>,
    own: Vec<f64>,
    returns: Vec<f64>,
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

impl Portfolio {
    fn new(n: usize) -> Self {
        let mut random = Rng::with_seed(0);
        let mut draw =
            |low: f64, high: f64| Vec::from_iter((0..n).map(|_| low + (high - low) * random.f64()));
        Self { betas: draw(5.0, 15.0), own: draw(200.0, 900.0), returns: draw(0.0, 10.0) }
    }

    fn variance(&self, x: &[f64], gradient: &mut [f64]) -> f64 {
        let exposure = dot(&self.betas, x);
        for (j, slope) in gradient.iter_mut().enumerate() {
            *slope = 2.0 * (self.betas[j] * exposure + self.own[j] * x[j]);
        }
        dot(x, gradient) / 2.0
    }

    fn all(&self, value: f64) -> Vec<f64> {
        vec![value; self.own.len()]
    }

    fn start(&self) -> Vec<f64> {
        self.all(1.0 / self.own.len() as f64)
    }

    fn thalweg(&self) -> Result<Vec<f64>> {
        let linear = |row: Vec<f64>| {
            move |x: &[f64], gradient: &mut [f64]| {
                gradient.copy_from_slice(&row);
                dot(&row, x)
            }
        };
        let problem = constrained(|x: &[f64], gradient: &mut [f64]| self.variance(x, gradient))
            .subject_to(linear(self.all(1.0)), 1.0..=1.0)
            .subject_to(linear(self.returns.clone()), FLOOR..);
        Ok(minimize(problem, self.start(), Optimizer::auto().bounds(self.all(0.0), self.all(1.0)))?
            .x)
    }

    fn scale_variance(&self, scale: f64) -> Self {
        Self {
            betas: self.betas.iter().map(|beta| beta * scale.sqrt()).collect(),
            own: self.own.iter().map(|variance| variance * scale).collect(),
            returns: self.returns.clone(),
        }
    }

    fn basin(&self, form: SlsqpForm) -> Result<Vec<f64>> {
        let block = |row: &[f64], limit: f64| {
            LinearBlock::new(DenseMatrix::from_row_slice(1, row.len(), row), vec![limit])
        };
        let losses = Vec::from_iter(self.returns.iter().map(|mean| -mean));
        let constraints = ConstraintSet::new()
            .with_bounds(BoxBounds::new(Some(self.all(0.0)), Some(self.all(1.0))))
            .with_linear_equalities(block(&self.all(1.0), 1.0))
            .with_linear_inequalities(block(&losses, -FLOOR));
        let problem = basin::Constrained::new(self.scale_variance(form.scale), constraints);
        let solver = Slsqp::new().with_absolute_accuracy_tolerance(form.tolerance);
        let end = Executor::from_start(problem, solver, self.start()).max_iter(1000).run();
        Ok(end.map_err(|error| anyhow!("{error:?}"))?.state.param().clone())
    }

    fn entrant<'a>(
        &'a self,
        name: &str,
        solve: impl Fn(&Self) -> Result<Vec<f64>> + 'a,
    ) -> Entrant<'a> {
        Entrant::new(name, move || {
            let (seconds, x) = timed_often(|| solve(self))?;
            let result = self.variance(&x, &mut self.all(0.0));
            Ok(Lap { seconds, result, note: format!("variance {result:.9}") })
        })
    }
}

impl basin::CostFunction for Portfolio {
    type Param = Vec<f64>;
    type Output = f64;
    type Error = !;

    fn cost(&self, x: &Vec<f64>) -> Result<f64, !> {
        Ok(self.variance(x, &mut self.all(0.0)))
    }
}

impl basin::Gradient for Portfolio {
    type Gradient = Vec<f64>;

    fn gradient(&self, x: &Vec<f64>) -> Result<Vec<f64>, !> {
        let mut gradient = self.all(0.0);
        self.variance(x, &mut gradient);
        Ok(gradient)
    }
}

pub fn run(options: &Options) -> Result<()> {
    let mut table = Comparison::begin();
    for n in [20, 200] {
        let portfolio = Portfolio::new(n);
        let Portfolio { betas, own, returns } = &portfolio;
        let python = &RefCell::new(Python::start("scipy_slsqp")?);
        let mut entrants = vec![portfolio.entrant("thalweg", Portfolio::thalweg)];
        for form @ SlsqpForm { label, scale, tolerance } in SLSQP_FORMS {
            let request = json!({
                "betas": betas, "own": own, "returns": returns, "floor": FLOOR,
                "scale": scale, "tolerance": tolerance,
            });
            entrants.push(
                portfolio
                    .entrant(&format!("basin {label}"), move |portfolio| portfolio.basin(form)),
            );
            entrants.push(Entrant::new(format!("SciPy {label}"), move || {
                python.borrow_mut().call(request.clone())
            }));
        }
        let records = race(options.rounds, entrants)?;
        check_agreement(&records, 1.001)?;
        table.row(&format!("Portfolio of {n} assets"), &records[..1], &records[1..]);
    }
    table.finish();
    Ok(())
}
