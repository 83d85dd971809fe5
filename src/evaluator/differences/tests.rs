//! Finite differences against analytic derivatives.

use super::gradient::GradientDifferences;
use super::interval::{IntervalSearch, LineShape, ProbeLine, SearchGoal};
use super::jacobian::compute_difference_jacobian;
use super::steps::{DifferenceContext, DifferenceSteps};
use crate::base::prelude::*;
use crate::evaluator::budget::Budget;
use crate::evaluator::options::DifferenceScheme::{self, Central, Forward};
use crate::linalg::reference::assert_close;
use crate::problem::{Region, ResidualOutputs};

/// The state that a run keeps between evaluations. Every probe is asserted to be within the bounds of `region`.
struct Fixture {
    region: Region,
    steps: DifferenceSteps,
    budget: Budget,
}

impl Fixture {
    fn new(variable_count: usize) -> Self {
        let steps = DifferenceSteps::new(variable_count).unwrap();
        Self { region: Region::default(), steps, budget: Budget::unlimited() }
    }

    fn create_context<'a, T>(&'a mut self, x: &'a [T]) -> DifferenceContext<'a, T> {
        let Self { region, steps, budget } = self;
        DifferenceContext { region, typical_x: x, steps, budget, exhausted_budget: None }
    }

    /// `None` if the budget is exhausted.
    fn compute_gradient<T: Scalar>(
        &mut self,
        function: impl Fn(&[T]) -> T,
        x: &[T],
        scheme: DifferenceScheme,
    ) -> Option<Vec<f64>> {
        let mut context = self.create_context(x);
        let region = context.region;
        let mut checked_function = |x: &[T]| {
            assert_within_bounds(region, x);
            Ok(function(x))
        };
        let mut gradient = vec![T::zero(); x.len()];
        let point = (x, function(x));
        GradientDifferences::default()
            .compute(&mut checked_function, point, scheme, &mut context, &mut gradient)
            .unwrap();
        context
            .exhausted_budget
            .is_none()
            .then(|| gradient.iter().map(|entry| entry.as_f64()).collect())
    }

    fn compute_jacobian(
        &mut self,
        function: impl Fn(&[f64]) -> Vec<f64>,
        x: &[f64],
        scheme: DifferenceScheme,
    ) -> Vec<f64> {
        let mut context = self.create_context(x);
        let region = context.region;
        let mut checked_function = |x: &[f64], outputs: &mut ResidualOutputs<f64>, _: bool| {
            assert_within_bounds(region, x);
            outputs.residuals = function(x);
            Ok(())
        };
        let mut outputs = ResidualOutputs::default();
        outputs.residuals = function(x);
        compute_difference_jacobian(&mut checked_function, x, scheme, &mut context, &mut outputs)
            .unwrap();
        outputs.dense_jacobian
    }
}

fn assert_within_bounds<T: Scalar>(region: &Region, x: &[T]) {
    for (i, value) in x.iter().enumerate() {
        let (lower, upper) = region.bounds(i);
        assert!((lower..=upper).contains(&value.as_f64()), "x[{i}] is outside its bounds");
    }
}

/// exp(x₀) + x₀·sin(x₁), and its gradient at (0.5, 2).
fn evaluate_example<T: Scalar>(x: &[T]) -> T {
    x[0].exp() + x[0] * x[1].sin()
}

fn compute_example_gradient() -> [f64; 2] {
    [0.5_f64.exp() + 2.0_f64.sin(), 0.5 * 2.0_f64.cos()]
}

#[test]
fn central_gradient_matches_analytic_gradient_in_both_float_types() {
    let gradient = Fixture::new(2).compute_gradient(evaluate_example, &[0.5_f64, 2.0], Central);
    assert_close(&gradient.unwrap(), &compute_example_gradient(), 1e-9);
    let gradient = Fixture::new(2).compute_gradient(evaluate_example, &[0.5_f32, 2.0], Central);
    assert_close(&gradient.unwrap(), &compute_example_gradient(), 1e-3);
}

#[test]
fn central_gradient_is_accurate_at_any_scale_of_variable() {
    for scale in [1e-9, 1e-3, 1e4, 1e12] {
        let gradient =
            Fixture::new(1).compute_gradient(|x: &[f64]| (x[0] / scale).exp(), &[scale], Central);
        assert_close(&[gradient.unwrap()[0] * scale], &[core::f64::consts::E], 1e-8);
    }
}

#[test]
fn forward_gradient_takes_one_probe_per_variable_once_steps_are_measured() {
    let mut fixture = Fixture::new(2);
    fixture.compute_gradient(evaluate_example, &[0.5, 2.0], Central).unwrap();
    let previous_count = fixture.budget.evaluation_count();
    let gradient = fixture.compute_gradient(evaluate_example, &[0.5, 2.0], Forward);
    assert_eq!(fixture.budget.evaluation_count() - previous_count, 2);
    assert_close(&gradient.unwrap(), &compute_example_gradient(), 1e-7);
}

#[test]
fn gradient_is_one_sided_at_bound_and_skips_fixed_variable() {
    let mut fixture = Fixture::new(3);
    fixture.region =
        Region { lower: vec![0.5, 0.0, 1.0], upper: vec![9.0, 2.0, 1.0], l1: Vec::new() };
    let gradient = fixture
        .compute_gradient(|x| evaluate_example(x) + x[2], &[0.5, 2.0, 1.0], Central)
        .unwrap();
    assert_close(&gradient[..2], &compute_example_gradient(), 1e-8);
    assert_eq!(gradient[2], 0.0);
}

#[test]
fn gradient_is_one_sided_at_edge_of_domain() {
    let function = |x: &[f64]| if x[0] < 1.0 { f64::NAN } else { x[0].powi(3) };
    assert_close(
        &Fixture::new(1).compute_gradient(function, &[1.0], Central).unwrap(),
        &[3.0],
        1e-8,
    );
}

#[test]
fn gradient_keeps_steps_and_budget_when_interrupted() {
    let mut fixture = Fixture::new(2);
    fixture.budget = Budget::new(Some(3), None);
    assert_eq!(fixture.compute_gradient(evaluate_example, &[0.5, 2.0], Central), None);
    assert!(fixture.budget.evaluation_count() <= 3);
    assert_eq!(fixture.steps.relative_steps, [0.0; 2]);
}

#[test]
fn jacobian_matches_analytic_jacobian_with_and_without_bounds() {
    let function = |x: &[f64]| vec![evaluate_example(x), x[0] * x[1], x[1].ln()];
    let expected = [&compute_example_gradient()[..], &[2.0, 0.5, 0.0, 0.5]].concat();
    let bounds = Region { lower: vec![0.5, 0.0], upper: vec![9.0, 2.0], l1: Vec::new() };
    for region in [Region::default(), bounds] {
        for (scheme, probe_count, tolerance) in [(Central, 4, 1e-9), (Forward, 2, 1e-6)] {
            let mut fixture = Fixture { region: region.clone(), ..Fixture::new(2) };
            assert_close(
                &fixture.compute_jacobian(function, &[0.5, 2.0], scheme),
                &expected,
                tolerance,
            );
            assert_eq!(fixture.budget.evaluation_count(), probe_count);
        }
    }
}

#[test]
fn interval_search_measures_curvature_from_any_first_step() {
    let function = |x: f64| (3.0 * x).exp();
    for first_step in [1e-12, 1e-5, 0.2] {
        let bounds = (f64::NEG_INFINITY, f64::INFINITY);
        let line = ProbeLine::along_variable(0.0, 1.0, bounds, f64::EPSILON, f64::EPSILON);
        let mut search = IntervalSearch::new(line, first_step, SearchGoal::Curvature);
        let add_probes = |_| {
            search.add_probes(search.get_offsets().map(|offset| (offset, function(offset) - 1.0)))
        };
        let derivatives = (0..100).find_map(add_probes).unwrap();
        assert!(derivatives.shape == LineShape::Parabola, "first step {first_step}");
        assert_close(&[derivatives.derivative / 3.0, derivatives.curvature / 9.0], &[1.0; 2], 0.05);
    }
}
