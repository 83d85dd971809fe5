//! Whole fits, each side with its defaults.

use crate::options::Options;
use crate::problems::pose_graph::{PoseGraph, WEIGHTS};
use crate::python::Python;
use crate::race::{Entrant, Lap, race, timed_often};
use crate::solvers::least_squares::{self as peers, Written};
use crate::table::Comparison;
use anyhow::{Result, ensure};
use fastrand::Rng;
use serde_json::json;
use thalweg::{Optimizer, Var, autodiff_residuals, minimize, models::Curve, residuals};

/// A peer counts if its sum of squares is within this share of ours.
const SAME: f64 = 1e-6;

/// Points, and a model that gives its value and writes its slopes.
struct Fit<F, const N: usize> {
    xs: Vec<f64>,
    ys: Vec<f64>,
    model: F,
}

impl<F: Fn(&[f64], f64, &mut [f64; N]) -> f64, const N: usize> Fit<F, N> {
    fn new(model: F, truth: &[f64], xs: Vec<f64>, noise: f64, seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let ys = xs.iter().map(|&x| model(truth, x, &mut [0.0; N]) + noise * (random.f64() - 0.5));
        Self { ys: ys.collect(), xs, model }
    }
}

impl<F: Fn(&[f64], f64, &mut [f64; N]) -> f64, const N: usize> Written for Fit<F, N> {
    fn count(&self) -> usize {
        self.xs.len()
    }

    fn evaluate<const WITH_SLOPES: bool>(
        &self,
        p: &[f64],
        mut residual: impl FnMut(usize, f64),
        mut slope: impl FnMut(usize, usize, f64),
    ) {
        for (i, (&x, y)) in self.xs.iter().zip(&self.ys).enumerate() {
            let mut slopes = [0.0; N];
            residual(i, (self.model)(p, x, &mut slopes) - y);
            (0..N).filter(|_| WITH_SLOPES).for_each(|j| slope(i, j, slopes[j]));
        }
    }
}

#[inline(always)]
fn peaks(p: &[f64], x: f64, slopes: &mut [f64; 14]) -> f64 {
    let mut y = p[12] + p[13] * x;
    (slopes[12], slopes[13]) = (1.0, x);
    for k in [0, 3, 6, 9] {
        let z = (x - p[k + 1]) / p[k + 2];
        let shape = (-0.5 * z * z).exp();
        let by_centre = p[k] * shape * z / p[k + 2];
        (slopes[k], slopes[k + 1], slopes[k + 2]) = (shape, by_centre, by_centre * z);
        y += p[k] * shape;
    }
    y
}

#[inline(always)]
fn decay(p: &[f64], t: f64, slopes: &mut [f64; 3]) -> f64 {
    let shape = (-t / p[1]).exp();
    *slopes = [shape, p[0] * shape * t / (p[1] * p[1]), 1.0];
    p[0] * shape + p[2]
}

impl Written for PoseGraph {
    fn count(&self) -> usize {
        3 * self.blocks()
    }

    fn evaluate<const WITH_SLOPES: bool>(
        &self,
        x: &[f64],
        mut residual: impl FnMut(usize, f64),
        mut slope: impl FnMut(usize, usize, f64),
    ) {
        for block in 0..self.blocks() {
            let values = self.residuals(x, block);
            (0..3).for_each(|k| residual(3 * block + k, values[k]));
            let mut put =
                |k: usize, j: usize, value: f64| slope(3 * block + k, j, WEIGHTS[k] * value);
            match self.edges.get(block) {
                _ if !WITH_SLOPES => {}
                None => (0..3).for_each(|k| put(k, k, 1.0)),
                Some(&(from, to, measured)) => {
                    let (a, b, (sin, cos)) = (3 * from, 3 * to, x[3 * from + 2].sin_cos());
                    let [ahead, left] = [0, 1].map(|k| values[k] / WEIGHTS[k] + measured[k]);
                    for (k, [by_x, by_y, by_angle]) in
                        [[cos, sin, left], [-sin, cos, -ahead]].into_iter().enumerate()
                    {
                        let entries = [
                            (a, -by_x),
                            (a + 1, -by_y),
                            (a + 2, by_angle),
                            (b, by_x),
                            (b + 1, by_y),
                        ];
                        entries.into_iter().for_each(|(j, value)| put(k, j, value));
                    }
                    put(2, a + 2, -1.0);
                    put(2, b + 2, 1.0);
                }
            }
        }
    }
}

pub fn run(options: &Options) -> Result<()> {
    let mut table = Comparison::begin();
    let truth = [5.0, 20.0, 3.0, 8.0, 42.0, 4.0, 4.0, 53.0, 2.5, 6.0, 78.0, 5.0, 1.0, 0.01];
    let start = [4.0, 21.0, 4.0, 6.0, 40.0, 3.0, 5.0, 54.0, 3.0, 5.0, 76.0, 4.0, 0.0, 0.0];
    let spectrum =
        Fit::new(peaks, &truth, (0..2000).map(|i| f64::from(i) / 20.0).collect(), 0.5, 0);
    dense(&mut table, options, "Four peaks, 2,000 points", &[(&spectrum, start.to_vec())])?;

    for (name, height, noise) in
        [("A decay of 16 points", 60.0, 4.0), ("The same on pure noise", 0.0, 40.0)]
    {
        let times = || (1..=16).map(|i| f64::from(10 * i)).collect();
        let fits = Vec::from_iter(
            (0..100).map(|seed| Fit::new(decay, &[height, 40.0, 50.0], times(), noise, seed)),
        );
        dense(
            &mut table,
            options,
            name,
            &Vec::from_iter(fits.iter().map(|fit| (fit, vec![fit.ys[0], 50.0, 10.0]))),
        )?;
    }

    let peak = |p: &[Var], x: f64| p[0] * (-0.5 * ((x - p[1]) / p[2]).powi(2)).exp();
    let model =
        |p: &[Var], x: f64| p[..12].chunks(3).map(|p| peak(p, x)).sum::<Var>() + p[12] + p[13] * x;
    let ours = entrant("thalweg", &spectrum, || {
        let fit = Curve::new(model, &spectrum.xs, &spectrum.ys)?.fit(start, Optimizer::auto())?;
        std::hint::black_box(fit.covariance()?.standard_errors());
        Ok(fit.parameters)
    });
    let (mut python, request) = (
        Python::start("scipy_curve_fit")?,
        json!({ "xs": spectrum.xs, "ys": spectrum.ys, "start": start }),
    );
    let scipy = Entrant::new("SciPy curve_fit", move || python.call(request.clone()));
    compare(&mut table, options, "Four peaks by `Curve`, with errors", vec![ours, scipy])?;

    let graph = &PoseGraph::new(options.scaled(3000));
    let entrants = vec![
        entrant("thalweg", graph, || {
            let blocks = autodiff_residuals(graph.blocks(), |x, block| graph.residuals(x, block));
            Ok(minimize(blocks, &graph.start, Optimizer::auto())?.x)
        }),
        entrant("basin", graph, || peers::basin_sparse(graph, &graph.start)),
        entrant("factrs", graph, || crate::solvers::factrs::gauss_newton(graph)),
    ];
    compare(
        &mut table,
        options,
        &format!("Pose graph, {} variables", graph.start.len()),
        entrants,
    )?;
    table.finish();
    Ok(())
}

fn sum_of_squares(problem: &impl Written, x: &[f64]) -> f64 {
    Written::residuals(problem, x).iter().map(|r| r * r).sum()
}

fn entrant<'a>(
    name: &str,
    problem: &'a impl Written,
    run: impl Fn() -> Result<Vec<f64>> + 'a,
) -> Entrant<'a> {
    Entrant::new(name, move || {
        let (seconds, x) = timed_often(&run)?;
        let result = sum_of_squares(problem, &x);
        Ok(Lap { seconds, result, note: format!("Σr² {result:.9e}") })
    })
}

fn compare(
    table: &mut Comparison,
    options: &Options,
    work: &str,
    entrants: Vec<Entrant>,
) -> Result<()> {
    let mut records = race(options.rounds, entrants)?;
    let goal = records[0].laps[0].result * (1.0 + SAME);
    records.retain(|record| record.laps[0].result <= goal);
    ensure!(records.len() > 1, "no peer reached {goal:e}");
    table.row(work, &records[..1], &records[1..]);
    Ok(())
}

/// The mean time over some `fits`. Noise has several minima, or none, so every entrant counts.
fn dense<P: Written>(
    table: &mut Comparison,
    options: &Options,
    work: &str,
    fits: &[(&P, Vec<f64>)],
) -> Result<()> {
    type Solver<P> = fn(&P, &[f64]) -> Result<Vec<f64>>;
    let solvers: [(&str, Solver<P>); 4] = [
        ("thalweg", with_jacobian),
        ("levenberg-marquardt", |problem, start| Ok(peers::levenberg_marquardt(problem, start))),
        ("basin on nalgebra", |problem, start| peers::basin_on_nalgebra(problem, start)),
        ("basin on faer", |problem, start| peers::basin_on_faer(problem, start)),
    ];
    let entrants = solvers.map(|(name, solve)| {
        Entrant::new(name, move || {
            let all = || {
                fits.iter()
                    .map(|(problem, start)| solve(problem, start))
                    .collect::<Result<Vec<_>>>()
            };
            let (seconds, ends) = timed_often(all)?;
            let result: f64 =
                fits.iter().zip(ends).map(|((problem, _), x)| sum_of_squares(*problem, &x)).sum();
            Ok(Lap {
                seconds: seconds / fits.len() as f64,
                result,
                note: format!("Σr² {result:.9e}"),
            })
        })
    });
    let records = race(options.rounds, entrants.into())?;
    table.row(work, &records[..1], &records[1..]);
    Ok(())
}

fn with_jacobian(problem: &impl Written, start: &[f64]) -> Result<Vec<f64>> {
    let f = |x: &[f64], r: &mut [f64], jacobian: Option<&mut [f64]>| match jacobian {
        Some(jacobian) => problem.evaluate::<true>(
            x,
            |i, value| r[i] = value,
            |i, j, value| jacobian[i * x.len() + j] = value,
        ),
        None => problem.evaluate::<false>(x, |i, value| r[i] = value, |_, _, _| {}),
    };
    Ok(crate::solvers::thalweg::end(minimize(
        residuals(problem.count(), f),
        start,
        Optimizer::auto(),
    ))?
    .x)
}
