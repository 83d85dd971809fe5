//! basin, given the value and the gradient in one call that allocates nothing.

use super::{End, Function, Stopping, vector::Vector};
use anyhow::Result;
use basin::{
    Bfgs, BoxBounds, ConstraintDescription, ConstraintSet, Constraints, CostFunction, Executor,
    FirstOrderState, Gradient, GradientDescent, Lbfgs, Lbfgsb, Solver, Termination,
};

pub fn momentum<V: Vector>(
    f: impl Function,
    start: &[f64],
    beta: f64,
    rate: f64,
    steps: u64,
) -> Result<End> {
    let solver = GradientDescent::new(rate)
        .with_momentum(beta)
        .with_absolute_gradient_infinity_tolerance(None);
    run(Problem { f, bounds: None }, V::copy_of(start), solver, Stopping::After(steps))
}

pub fn lbfgs<V: Vector, F: Function>(f: F, start: &[f64], stopping: Stopping) -> Result<End>
where
    Lbfgs<V>: Solver<Problem<F, V>, FirstOrderState<V, f64>, Error = !>,
{
    run(Problem { f, bounds: None }, V::copy_of(start), Lbfgs::<V>::new(), stopping)
}

pub fn default_lbfgsb(f: impl Function, start: &[f64]) -> Result<End> {
    let bounds = [f64::NEG_INFINITY, f64::INFINITY].map(|bound| vec![bound; start.len()]);
    run(Problem { f, bounds: Some(bounds) }, start.to_vec(), Lbfgsb::new(), Stopping::Default)
}

pub fn default_bfgs(f: impl Function, start: &[f64]) -> Result<End> {
    run(Problem { f, bounds: None }, start.to_vec(), Bfgs::new(), Stopping::Default)
}

fn run<F: Function, V: Vector, S>(
    problem: Problem<F, V>,
    start: V,
    solver: S,
    stopping: Stopping,
) -> Result<End>
where
    S: Solver<Problem<F, V>, FirstOrderState<V, f64>>,
    anyhow::Error: From<S::Error>,
{
    let result = Executor::new(problem, solver, FirstOrderState::new(start))
        .max_iter(stopping.max_iterations())
        .run()?;
    Ok(End {
        x: result.param().entries().to_vec(),
        iterations: result.iter(),
        converged: matches!(result.report.termination, Termination::Converged { .. }),
    })
}

pub struct Problem<F, V> {
    f: F,
    /// Lower and upper. L-BFGS-B needs them, even if they are infinite.
    bounds: Option<[V; 2]>,
}

impl<F: Function, V: Vector> CostFunction for Problem<F, V> {
    type Param = V;
    type Output = f64;
    type Error = !;

    fn cost(&self, x: &V) -> Result<f64, !> {
        Ok(self.cost_and_gradient(x)?.0)
    }
}

impl<F: Function, V: Vector> Gradient for Problem<F, V> {
    type Gradient = V;

    fn gradient(&self, x: &V) -> Result<V, !> {
        Ok(self.cost_and_gradient(x)?.1)
    }

    fn cost_and_gradient(&self, x: &V) -> Result<(f64, V), !> {
        let mut gradient = x.clone();
        Ok((self.cost_and_gradient_into(x, &mut gradient)?, gradient))
    }

    fn gradient_into(&self, x: &V, gradient: &mut V) -> Result<(), !> {
        self.cost_and_gradient_into(x, gradient).map(drop)
    }

    fn cost_and_gradient_into(&self, x: &V, gradient: &mut V) -> Result<f64, !> {
        Ok((self.f)(x.entries(), gradient.entries_mut()))
    }
}

impl<F: Function> Constraints for Problem<F, Vec<f64>> {
    type Set = ConstraintSet<BoxBounds<Vec<f64>>>;

    fn constraints(&self) -> <Self::Set as ConstraintDescription>::Borrowed<'_> {
        let side = |i: usize| self.bounds.as_ref().map(|bounds| &bounds[i]);
        ConstraintSet::new().with_bounds(BoxBounds::new(side(0), side(1)))
    }
}
