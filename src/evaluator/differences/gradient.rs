//! The gradient of a function that gives only values.

use super::interval::{IntervalSearch, LineDerivatives, LineShape, ProbeLine, SearchGoal};
use super::steps::{DifferenceContext, DifferenceSteps};
use crate::base::prelude::*;
use crate::base::{BoxError, copied};
use crate::evaluator::options::DifferenceScheme;
use crate::problem::ValueFunction;

/// The buffers for finite-difference gradients of one function.
#[derive(Default)]
pub(in crate::evaluator) struct GradientDifferences<T> {
    probe_x: Vec<T>,
    /// The steps as this gradient measures them. They replace the run's only if no budget interrupts it.
    new_steps: DifferenceSteps,
}

impl<T: Scalar> GradientDifferences<T> {
    /// Writes the gradient at `x`, where `function` has this `value`. Fixed variables are skipped.
    pub fn compute(
        &mut self,
        function: &mut ValueFunction<'_, T>,
        (x, value): (&[T], T),
        scheme: DifferenceScheme,
        context: &mut DifferenceContext<'_, T>,
        gradient: &mut [T],
    ) -> Result<(), BoxError> {
        if self.probe_x.len() != x.len() {
            self.probe_x = copied(x)?;
            self.new_steps = DifferenceSteps::new(x.len())?;
        }
        let Self { probe_x, new_steps } = self;
        probe_x.copy_from_slice(x);
        new_steps.relative_steps.copy_from_slice(&context.steps.relative_steps);
        new_steps.curvatures.copy_from_slice(&context.steps.curvatures);

        let region = context.region;
        let movable_indices = (0..x.len()).filter(|&i| !region.is_fixed(i));
        let movable_count = movable_indices.clone().count() as u64;
        let noise = context.steps.estimate_noise(value);
        let mut prober =
            Prober { function, x, value, probe_x, context, reserved_count: 2 * movable_count };
        let mut irregular_count = 0;
        for i in movable_indices {
            prober.reserved_count -= 2;
            let line = prober.context.create_line(i, x[i], noise);
            let mut derivative = match scheme {
                DifferenceScheme::Forward => prober.take_forward_difference(i, &line)?,
                DifferenceScheme::Central => f64::NAN,
            };
            if !derivative.is_finite() {
                let scale = line.scale;
                let derivatives = prober.take_central_difference(i, line)?;
                new_steps.record(i, scale, &derivatives);
                derivative = derivatives.derivative;
                irregular_count += u64::from(derivatives.shape == LineShape::Irregular);
            }
            gradient[i] = T::from_f64(derivative);
        }
        if context.exhausted_budget.is_none() {
            new_steps.noise = context.steps.noise;
            new_steps.is_irregular = 2 * irregular_count > movable_count;
            core::mem::swap(context.steps, new_steps);
        }
        Ok(())
    }
}

/// Evaluates a function at displacements of single variables from `x`.
struct Prober<'a, 'function, 'context, T> {
    function: &'a mut ValueFunction<'function, T>,
    x: &'a [T],
    value: T,
    probe_x: &'a mut [T],
    context: &'a mut DifferenceContext<'context, T>,
    /// The evaluations that the remaining variables need: two each.
    reserved_count: u64,
}

impl<T: Scalar> Prober<'_, '_, '_, T> {
    /// (f(x + h) − f(x))/h − h·f″/2. NaN if variable `i` has no forward step, or if that leaves the domain.
    fn take_forward_difference(&mut self, i: usize, line: &ProbeLine) -> Result<f64, BoxError> {
        let steps = &*self.context.steps;
        let Some(step) = steps.choose_forward_step::<T>(i, line.scale, line.noise) else {
            return Ok(f64::NAN);
        };
        let curvature = steps.curvatures[i];
        let step = step.max(4.0 * line.ulp);
        let offset = if line.distance_to_bound[1] >= step { step } else { -step };
        let probe = self.probe(i, offset, 0)?;
        Ok(probe.map_or(0.0, |(offset, change)| change / offset - offset * curvature / 2.0))
    }

    /// Searches for an interval on which the function is a parabola in variable `i`.
    fn take_central_difference(
        &mut self,
        i: usize,
        line: ProbeLine,
    ) -> Result<LineDerivatives, BoxError> {
        let step = self.context.steps.choose_central_step(i, &line, T::CBRT_EPSILON);
        let goal = SearchGoal::Derivative { expected_curvature: self.context.steps.curvatures[i] };
        let mut search = IntervalSearch::new(line, step, goal);
        loop {
            let [first_offset, second_offset] = search.get_offsets();
            let Some(first) = self.probe(i, first_offset, 1)? else { break };
            let Some(second) = self.probe(i, second_offset, 0)? else { break };
            if let Some(derivatives) = search.add_probes([first, second]) {
                return Ok(derivatives);
            }
        }
        Ok(search.get_best_estimate())
    }

    /// Returns the offset as rounded, and the change of value. `None` if the budgets would not leave
    /// `following_count` more probes of this variable.
    fn probe(
        &mut self,
        i: usize,
        offset: f64,
        following_count: u64,
    ) -> Result<Option<(f64, f64)>, BoxError> {
        if !self.context.charge_probe(self.reserved_count + following_count) {
            return Ok(None);
        }
        self.probe_x[i] = self.context.displace(i, self.x[i], offset);
        let value_change = (self.function)(self.probe_x)?.as_f64() - self.value.as_f64();
        let rounded_offset = self.probe_x[i].as_f64() - self.x[i].as_f64();
        self.probe_x[i] = self.x[i];
        Ok(Some((rounded_offset, value_change)))
    }
}
