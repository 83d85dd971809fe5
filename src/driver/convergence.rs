//! Poses the questions of termination/ about a run's points, and makes their evaluations.

use crate::base::prelude::*;
use crate::base::{ErrorKind, can_allocate, out_of_memory};
use crate::evaluator::{Evaluator, Interrupt, Point};
use crate::solver::{
    CurvatureModel, Iterates, Lagrangian, STEP_TOLERANCE, TestTrigger, estimate_iteration_count,
    get_reduction_tolerance,
};
use crate::termination::{
    DENSE_LIMIT, MOST_PRODUCTS, Options, Probe, Question, Task, Verdict, ask,
};

/// The vectors that a test of a large problem holds at once, at most.
const TEST_VECTOR_COUNT: usize = 23;

/// After a stall or under finite differences, up to this many variables are probed one by one if conjugate gradients
/// are slow. That takes about 3n³ operations.
const DENSE_LIMIT_IF_SLOW: usize = 256;

/// A convergence test or a gradient verification that is under way.
pub(super) struct ActiveTest {
    task: Task<Verdict>,
    /// The function that is probed in place of the objective, if any is.
    merit_function: Option<Lagrangian>,
    /// Whether it examines the best point, and not the current one.
    pub is_at_best_point: bool,
}

/// Where a gradient is compared with the values.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum GradientVerification {
    CurrentPoint,
    Start,
    /// At the start, where the highest curvature is measured too, so that an error can name a stable rate.
    StartWithCurvature,
}

impl ActiveTest {
    /// The convergence test, over what the solver knows of the curvature.
    pub fn for_convergence<T: Scalar>(
        trigger: TestTrigger,
        mut model: CurvatureModel,
        iterates: &Iterates<T>,
        evaluator: &Evaluator<'_, '_, T>,
    ) -> Result<Self, Error> {
        let value_count = TEST_VECTOR_COUNT * iterates.variable_count();
        if value_count > 1 << 16 && !can_allocate(value_count * size_of::<f64>()) {
            return Err(out_of_memory(value_count));
        }
        // An update rule that is exhausted may have oscillated away from a point that passes.
        let is_at_best_point = trigger == TestTrigger::Exhausted && model.is_gradient_only;
        let Point { x, value, gradient, .. } = &iterates.current;
        let mut probe =
            create_probe(if is_at_best_point { iterates.best_x() } else { x }, iterates, evaluator)
                .with_rounding(model.rounding_error);
        if !is_at_best_point && model.merit_function.is_none() {
            probe = probe.knowing(*value, gradient);
        }
        let options = Options {
            gauss_newton: model.gauss_newton.take(),
            ..choose_options(trigger, &model, iterates, evaluator)
        };
        let question = match trigger {
            TestTrigger::ToleranceMet => Question::Saddle(options),
            _ => Question::Minimum(options),
        };
        Ok(Self {
            task: ask(probe, question),
            merit_function: model.merit_function,
            is_at_best_point,
        })
    }

    /// A comparison of the gradient with the values. `None` if finite differences leave nothing to measure.
    pub fn for_gradient<T: Scalar>(
        verification: GradientVerification,
        model: CurvatureModel,
        iterates: &Iterates<T>,
        evaluator: &Evaluator<'_, '_, T>,
    ) -> Option<Self> {
        let measures_curvature = verification == GradientVerification::StartWithCurvature;
        if evaluator.options.structure.uses_differences && !measures_curvature {
            return None;
        }
        let x = match verification {
            GradientVerification::CurrentPoint => &iterates.current.x,
            _ => &iterates.start.x,
        };
        // An entry of the start may have been replaced by its variable's typical size.
        let mut x = x.clone();
        evaluator.options.region.project(&mut x);
        let question = Question::Audit { wants_curvature: measures_curvature };
        let task = ask(create_probe(&x, iterates, evaluator), question);
        Some(Self { task, merit_function: model.merit_function, is_at_best_point: false })
    }

    /// Runs to the verdict, with `scratch` as each probe. After an interrupt, a second call continues.
    pub fn run<T: Scalar>(
        &mut self,
        scratch: &mut Point<T>,
        evaluator: &mut Evaluator<'_, '_, T>,
    ) -> Result<Verdict, Interrupt> {
        let merit_function = self.merit_function.as_ref();
        let verdict = self.task.run(scratch, evaluator, |probe, value| match merit_function {
            Some(lagrangian) => lagrangian.augment(&probe.constraints, value, &mut probe.gradient),
            None => value,
        })?;
        Ok(match verdict {
            Verdict::Fault(error)
                if merit_function.is_some()
                    && matches!(error.kind(), ErrorKind::WrongGradient { .. }) =>
            {
                let note = "these derivatives include the constraints, so try check_gradient on each of them too";
                Verdict::Fault(error.noting(note.into()))
            }
            verdict => verdict,
        })
    }
}

fn create_probe<T: Scalar>(
    x: &[T],
    iterates: &Iterates<T>,
    evaluator: &Evaluator<'_, '_, T>,
) -> Probe {
    let options = evaluator.options;
    let difference_steps =
        options.structure.uses_differences.then(|| evaluator.difference_steps().clone());
    Probe::new((x, &iterates.start.x), options.region.clone(), difference_steps, options.seed)
}

/// The tolerances and limits of a convergence test.
fn choose_options<T: Scalar>(
    trigger: TestTrigger,
    model: &CurvatureModel,
    iterates: &Iterates<T>,
    evaluator: &Evaluator<'_, '_, T>,
) -> Options {
    let structure = &evaluator.options.structure;
    let is_stalled = matches!(trigger, TestTrigger::Stalled | TestTrigger::Exhausted);
    // The path to a feasible point can increase the value.
    let reduction = iterates.get_total_reduction().abs();
    let (step_tolerance, reduction_tolerance, relative_step_tolerance) =
        match (model.is_gradient_only, is_stalled) {
            (false, _) => (10.0 * STEP_TOLERANCE, get_reduction_tolerance::<T>(), 0.0),
            (true, false) => (STEP_TOLERANCE, get_reduction_tolerance::<T>(), STEP_TOLERANCE),
            // Rounding stops an update rule well before the last digit, so half of the digits suffice.
            (true, true) => (
                2.0 * T::EPSILON.sqrt(),
                T::EPSILON.sqrt(),
                STEP_TOLERANCE.max(1024.0 * T::EPSILON),
            ),
        };
    Options {
        tolerance: step_tolerance.max(4.0 * T::EPSILON),
        max_remaining_reduction: reduction_tolerance * reduction,
        digits: relative_step_tolerance,
        is_stalled,
        can_jump: !model.is_gradient_only,
        is_long: model.merit_function.is_none()
            && !model.is_gradient_only
            && iterates.epoch_count >= estimate_iteration_count(iterates.variable_count()),
        is_final: trigger == TestTrigger::Exhausted,
        reduction,
        dense_limit: DENSE_LIMIT,
        dense_limit_if_slow: if is_stalled || structure.uses_differences {
            DENSE_LIMIT_IF_SLOW
        } else {
            0
        },
        most_products: MOST_PRODUCTS,
        data_rounding: structure.data_rounding.clone(),
        gauss_newton: None,
        ignores_bounds: false,
    }
}
