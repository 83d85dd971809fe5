//! factrs on a pose graph, with its defaults and its own residuals for poses.

use crate::problems::pose_graph::{PoseGraph, WEIGHTS};
use anyhow::{Context, Result, anyhow};
use factrs::core::{BetweenResidual, GaussNewton, Graph, PriorResidual, SE2, Values};
use factrs::traits::{Optimizer, Variable};
use factrs::{assign_symbols, fac};
use std::f64::consts::TAU;

assign_symbols!(X: SE2);

pub fn gauss_newton(problem: &PoseGraph) -> Result<Vec<f64>> {
    let pose = |entries: &[f64]| SE2::new(entries[2], entries[0], entries[1]);
    let (mut values, mut graph) = (Values::new(), Graph::new());
    for (i, start) in (0..).zip(problem.start.chunks(3)) {
        values.insert(X(i), pose(start));
    }
    let (angle, position) = (WEIGHTS[2].recip(), WEIGHTS[0].recip());
    graph.add_factor(fac![PriorResidual::new(SE2::identity()), X(0), (angle, position) as std]);
    for (from, to, measured) in &problem.edges {
        let (from, to) = (X(*from as u32), X(*to as u32));
        graph.add_factor(fac![
            BetweenResidual::new(pose(measured)),
            (from, to),
            (angle, position) as std
        ]);
    }
    let mut optimizer: GaussNewton = GaussNewton::new_default(graph);
    let end = optimizer.optimize(values).map_err(|_| anyhow!("factrs did not converge"))?;
    let mut x = Vec::new();
    for (i, start) in (0..).zip(problem.start.chunks(3)) {
        let pose: &SE2 = end.get(X(i)).context("a pose is missing")?;
        // factrs wraps its angles.
        x.extend([
            pose.x(),
            pose.y(),
            pose.theta() + TAU * ((start[2] - pose.theta()) / TAU).round(),
        ]);
    }
    Ok(x)
}
