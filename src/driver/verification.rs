//! Verifies that a resumed run has the objective of its checkpoint.
//!
//! The objective is evaluated at the stored point. If that differs from the stored evaluation by more than rounding,
//! it is evaluated at a few points within rounding of that one, which measures its noise.

use crate::base::prelude::*;
use crate::base::{ErrorKind, Random, Readable, copied};
use crate::evaluator::{DerivativeOrder, Evaluator, Interrupt, InterruptCause, Point};
use crate::problem::compute_scale;
use crate::solver::Iterates;

/// The evaluations that may measure the noise. With independent noise, the stored evaluation is further from the new
/// one than [`NOISE_MARGIN`] times all of them with a probability below 1e-6.
const MAX_NOISE_SAMPLES: u64 = 8;
const NOISE_MARGIN: f64 = 16.0;

/// The relative difference that a change of summation order or platform can cause: a third of the digits.
fn get_rounding_tolerance<T: Scalar>() -> f64 {
    T::CBRT_EPSILON.powi(2)
}

pub(super) struct ObjectiveVerification<T> {
    /// The point of the next evaluation.
    pub probe: Point<T>,
    /// The new evaluation at the stored point, once there is one.
    repeated: Option<Point<T>>,
    /// For the objective and each constraint, the difference from the stored evaluation that is still unexplained.
    discrepancies: Vec<f64>,
    sample_count: u64,
}

impl<T: Scalar> ObjectiveVerification<T> {
    pub fn new(iterates: &Iterates<T>) -> Result<Self, Error> {
        let probe = Point::new(copied(&iterates.current.x)?, iterates.current.constraints.len())?;
        Ok(Self { probe, repeated: None, discrepancies: Vec::new(), sample_count: 0 })
    }

    /// Fails if the objective has changed. After a suspension, a second call continues.
    pub fn run(
        &mut self,
        iterates: &mut Iterates<T>,
        evaluator: &mut Evaluator<'_, '_, T>,
    ) -> Result<(), Interrupt> {
        let stored = &iterates.current;
        let structure = &evaluator.options.structure;
        // A finite-difference gradient would take many calls, and a pass on batches may have stored none.
        let has_gradient = stored.gradient.iter().all(|entry| entry.is_finite());
        let compares_gradients =
            has_gradient && !structure.uses_differences && !structure.constraints.uses_differences;
        let order =
            if compares_gradients { DerivativeOrder::GRADIENT } else { DerivativeOrder::Value };
        let comparison = Comparison { iterates, compares_gradients };

        if self.repeated.is_none() {
            evaluator.evaluate_stored_point(&mut self.probe, order)?;
            let tolerances = comparison.compute_tolerances(evaluator.difference_steps().noise);
            let differences = comparison.compute_differences(stored, &self.probe);
            self.discrepancies = differences
                .zip(tolerances)
                .map(|(difference, tolerance)| difference - tolerance)
                .collect();
            if self.find_changed_function().is_none() {
                // Later values are compared with this one at the level of rounding, where a stale one would look like
                // a jump. A pass that omitted the gradient may sum in another order, so its value stays.
                if has_gradient {
                    iterates.replace_current_value(self.probe.value);
                }
                return Ok(());
            }
            self.repeated = Some(self.probe.clone());
        }
        while let (Some(index), Some(repeated)) = (self.find_changed_function(), &self.repeated) {
            let error = describe_change(index, stored, repeated);
            if self.sample_count == MAX_NOISE_SAMPLES {
                return Err(error.into());
            }
            comparison.perturb(&mut self.probe.x, self.sample_count);
            evaluator.options.region.project(&mut self.probe.x);
            match evaluator.evaluate_probe(&mut self.probe, order) {
                Ok(value) => self.probe.complete(value, &evaluator.options.region),
                Err(Interrupt(InterruptCause::BudgetExhausted(_))) => return Err(error.into()),
                Err(interrupt) => return Err(interrupt),
            }
            self.sample_count += 1;
            let noise = comparison.compute_differences(&self.probe, repeated);
            for (discrepancy, noise) in self.discrepancies.iter_mut().zip(noise) {
                if noise.is_finite() && *discrepancy <= NOISE_MARGIN * noise {
                    *discrepancy = 0.0;
                }
            }
        }
        Ok(())
    }

    /// The first function whose discrepancy is unexplained: 0 for the objective, and i + 1 for constraint i.
    fn find_changed_function(&self) -> Option<usize> {
        self.discrepancies.iter().position(|&discrepancy| discrepancy > 0.0 || discrepancy.is_nan())
    }
}

/// Compares evaluations near the stored point. A gradient counts as the change of value over one scale of each
/// variable.
struct Comparison<'a, T> {
    iterates: &'a Iterates<T>,
    compares_gradients: bool,
}

impl<T: Scalar> Comparison<'_, T> {
    fn get_scale(&self, j: usize) -> f64 {
        compute_scale(self.iterates.current.x[j].as_f64(), self.iterates.start.x[j].as_f64())
    }

    /// Σ |`get_entry(j)`|·scaleⱼ.
    fn compute_scaled_norm(&self, get_entry: impl Fn(usize) -> f64) -> f64 {
        (0..self.iterates.variable_count()).map(|j| get_entry(j).abs() * self.get_scale(j)).sum()
    }

    /// For the objective and each constraint, the difference that needs no explanation.
    fn compute_tolerances(&self, measured_noise: f64) -> impl Iterator<Item = f64> {
        let Point { value, gradient, constraints, .. } = &self.iterates.current;
        let mut magnitude = value.as_f64().abs();
        if self.compares_gradients {
            magnitude += self.compute_scaled_norm(|j| gradient[j].as_f64());
        }
        let of_constraints = (0..constraints.len()).map(|i| {
            let magnitude = constraints.values[i].abs()
                + self.compute_scaled_norm(|j| constraints.get_gradient(i)[j]);
            get_rounding_tolerance::<T>() * magnitude
        });
        [get_rounding_tolerance::<T>() * magnitude + NOISE_MARGIN * measured_noise]
            .into_iter()
            .chain(of_constraints)
    }

    /// The difference between two evaluations, for the objective and each constraint.
    fn compute_differences<'p>(
        &self,
        a: &'p Point<T>,
        b: &'p Point<T>,
    ) -> impl Iterator<Item = f64> + use<'p, T> {
        let mut difference = (a.value.as_f64() - b.value.as_f64()).abs();
        if self.compares_gradients {
            difference +=
                self.compute_scaled_norm(|j| a.gradient[j].as_f64() - b.gradient[j].as_f64());
        }
        let of_constraints =
            a.constraints.values.iter().zip(&b.constraints.values).map(|(a, b)| (a - b).abs());
        [difference].into_iter().chain(of_constraints)
    }

    /// Sets `x` to a random point within the rounding tolerance of the stored one.
    fn perturb(&self, x: &mut [T], sample_index: u64) {
        let mut random = Random::new(0, sample_index);
        for (j, entry) in x.iter_mut().enumerate() {
            let offset = random.weight() * get_rounding_tolerance::<T>() * self.get_scale(j);
            *entry = T::from_f64(self.iterates.current.x[j].as_f64() + offset);
        }
    }
}

/// The error for the function at this `index`, as [`ObjectiveVerification::find_changed_function`] counts them.
fn describe_change<T: Scalar>(index: usize, stored: &Point<T>, repeated: &Point<T>) -> Error {
    let (function, [old, new]) = match index.checked_sub(1) {
        None => ("the objective".into(), [stored, repeated].map(|point| point.value.as_f64())),
        Some(i) => {
            (format!("constraint {i}"), [stored, repeated].map(|point| point.constraints.values[i]))
        }
    };
    let [old, new] = [old, new].map(|value| Readable(value, 10).to_string());
    let change = match old == new {
        true => format!("its value is still {old}, but its gradient differs"),
        false => format!("its value was {old} and is now {new}"),
    };
    ErrorKind::Checkpoint(format!(
        "{function} at the stored point has changed since the checkpoint: {change}; resume with the same objective \
         and data, or start a new run from the old solution"
    ))
    .into()
}
