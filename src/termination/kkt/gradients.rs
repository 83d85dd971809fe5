//! Verifies each written gradient on its own. One evaluation screens all functions, and only a function that fails
//! the screening is compared with its values entry by entry.

use super::prober::{FunctionIndex, Prober, Sample, compute_absolute_dot};
use crate::base::prelude::*;
use crate::base::{Random, narrow};
use crate::evaluator::{DerivativeOrder, Interrupt, Point};
use crate::linalg::dot;
use crate::termination::{Probe, check_gradient};

/// Fails with `WrongGradient` if that of the objective, or of a constraint in `constraint_indices`, is wrong.
pub(super) fn verify_gradients<T: Scalar>(
    prober: &mut Prober<'_, '_, '_, T>,
    constraint_indices: impl Iterator<Item = usize>,
) -> Result<(), Interrupt> {
    let options = prober.evaluator.options;
    let structure = &options.structure;
    let written = constraint_indices.filter(|&i| !structure.constraints.is_differenced[i]);
    let objective = (!structure.uses_differences).then_some(FunctionIndex::Objective);
    let functions =
        Vec::from_iter(objective.into_iter().chain(written.map(FunctionIndex::Constraint)));
    if functions.is_empty() {
        return Ok(());
    }
    let mut random = Random::new(options.seed, 0);
    let direction = prober.point.create_inward_direction(|_| T::CBRT_EPSILON * random.weight());
    let end = prober.evaluate(&direction, 1.0, DerivativeOrder::GRADIENT)?;
    for function in functions {
        let centre = &prober.point.sample;
        if !end.as_ref().is_some_and(|end| is_consistent(centre, end, function, T::EPSILON)) {
            verify_entries(prober, function)?;
        }
    }
    Ok(())
}

/// Whether the trapezoidal rule on the gradient gives the change of value from `start` to `end`, to half of the digits.
fn is_consistent(start: &Sample, end: &Sample, function: FunctionIndex, epsilon: f64) -> bool {
    let step = Vec::from_iter(end.x.iter().zip(&start.x).map(|(end, start)| end - start));
    let (start_value, start_gradient) = start.get_value_and_gradient(function);
    let (end_value, end_gradient) = end.get_value_and_gradient(function);
    let integral = dot(start_gradient, &step).midpoint(dot(end_gradient, &step));
    let tolerance = epsilon.sqrt() * compute_absolute_dot(end_gradient, &step)
        + 4.0 * start.estimate_rounding_error(function, epsilon);
    (end_value - start_value - integral).abs() <= tolerance
}

fn verify_entries<T: Scalar>(
    prober: &mut Prober<'_, '_, '_, T>,
    function: FunctionIndex,
) -> Result<(), Interrupt> {
    let options = prober.evaluator.options;
    narrow(&prober.point.sample.x, &mut prober.scratch.x);
    let probe =
        Probe::new((&prober.scratch.x, prober.start), options.region.clone(), None, options.seed);
    let select_function = |point: &mut Point<T>, value: T| match function {
        FunctionIndex::Objective => value,
        FunctionIndex::Constraint(i) => {
            narrow(point.constraints.get_gradient(i), &mut point.gradient);
            T::from_f64(point.constraints.values[i])
        }
    };
    let result =
        check_gradient(probe).run(&mut prober.scratch, prober.evaluator, select_function)?;
    match (result, function) {
        (Some(Err(error)), FunctionIndex::Constraint(i)) => {
            Err(error.noting(format!("this is the gradient of constraint {i}")).into())
        }
        (Some(Err(error)), FunctionIndex::Objective) => Err(error.into()),
        _ => Ok(()),
    }
}

#[test]
fn is_consistent_detects_an_entry_that_is_wrong_by_a_thousandth() {
    let evaluate = |x: [f64; 2], factor: f64| Sample {
        x: x.to_vec(),
        value: x[0].exp() * x[1],
        gradient: vec![x[0].exp() * x[1], factor * x[0].exp()],
        constraints: Default::default(),
    };
    for (factor, expected) in [(1.0, true), (1.001, false)] {
        let start = evaluate([1.0, 2.0], factor);
        let end = evaluate([1.000_004, 1.999_991], factor);
        assert_eq!(is_consistent(&start, &end, FunctionIndex::Objective, f64::EPSILON), expected);
    }
}
