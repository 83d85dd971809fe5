//! The Jacobian of residuals that come without one.

use super::steps::{DifferenceContext, convert_to_forward_step};
use crate::base::prelude::*;
use crate::base::{BoxError, copied, reset_to_zeros};
use crate::evaluator::options::DifferenceScheme;
use crate::linalg::{infinity_norm, sum_terms};
use crate::problem::{ResidualFunction, ResidualOutputs};

/// Fills the dense Jacobian of `outputs`, which holds the residuals at `x`.
///
/// No interval is searched for here. The steps are the default ones until a convergence test has measured others.
pub(in crate::evaluator) fn compute_difference_jacobian<T: Scalar>(
    function: &mut ResidualFunction<'_, T>,
    x: &[T],
    scheme: DifferenceScheme,
    context: &mut DifferenceContext<'_, T>,
    outputs: &mut ResidualOutputs<T>,
) -> Result<(), BoxError> {
    let ResidualOutputs { residuals, dense_jacobian, .. } = outputs;
    reset_to_zeros(dense_jacobian, residuals.len() * x.len())?;
    let mut prober = ColumnProber {
        function,
        residuals,
        scheme,
        probe_x: copied(x)?,
        probes: Default::default(),
    };
    for j in 0..x.len() {
        let relative_step = context.steps.get_relative_step(j).unwrap_or(T::CBRT_EPSILON);
        let mut offsets = prober.probe_variable(j, relative_step, context)?;
        // A long step that was measured where the residuals were flat can be invalid here.
        if relative_step > T::CBRT_EPSILON && prober.is_nonlinear(offsets) {
            offsets = prober.probe_variable(j, T::CBRT_EPSILON, context)?;
        }
        for (probe, weight) in prober.probes.iter().zip(compute_difference_weights(offsets)) {
            if weight == 0.0 {
                continue;
            }
            let column = dense_jacobian[j..].iter_mut().step_by(x.len());
            for (entry, (&probed, &residual)) in column.zip(probe.residuals.iter().zip(&*residuals))
            {
                *entry += T::from_f64(weight * (probed - residual).as_f64());
            }
        }
    }
    Ok(())
}

/// Evaluates the residuals at up to two displacements of one variable.
struct ColumnProber<'a, 'function, T> {
    function: &'a mut ResidualFunction<'function, T>,
    /// At the point itself.
    residuals: &'a [T],
    scheme: DifferenceScheme,
    probe_x: Vec<T>,
    probes: [ResidualOutputs<T>; 2],
}

impl<T: Scalar> ColumnProber<'_, '_, T> {
    /// Returns the offsets of the two probes of variable `j`. One is zero if it was not evaluated, and NaN if it
    /// left the domain.
    fn probe_variable(
        &mut self,
        j: usize,
        relative_step: f64,
        context: &mut DifferenceContext<'_, T>,
    ) -> Result<[f64; 2], BoxError> {
        let x = self.probe_x[j];
        let line = context.create_line(j, x, 0.0);
        let step = line.create_bracket(relative_step * line.scale).step;
        let mut planned_offsets = line.choose_sides(step).map(|side| side * step);
        let is_forward = self.scheme == DifferenceScheme::Forward;
        if is_forward {
            planned_offsets[0] = convert_to_forward_step::<T>(planned_offsets[0]);
        }
        let mut offsets = [0.0; 2];
        for (k, probe) in self.probes.iter_mut().enumerate() {
            self.probe_x[j] = context.displace(j, x, planned_offsets[k]);
            if self.probe_x[j] != x && context.charge_probe(0) {
                reset_to_zeros(&mut probe.residuals, self.residuals.len())?;
                (self.function)(&self.probe_x, probe, false)?;
                let is_finite = infinity_norm(&probe.residuals).is_finite();
                offsets[k] =
                    if is_finite { self.probe_x[j].as_f64() - x.as_f64() } else { f64::NAN };
            }
            if is_forward && offsets[0].is_normal() {
                break;
            }
        }
        self.probe_x[j] = x;
        Ok(offsets)
    }

    /// Whether a probe left the domain, or the two one-sided differences differ by more than their mean.
    fn is_nonlinear(&self, [a, b]: [f64; 2]) -> bool {
        let sum_squares = |sign: f64| {
            let vectors =
                [&self.probes[0].residuals[..], &self.probes[1].residuals, self.residuals];
            sum_terms(vectors, move |[first, second, centre]| {
                ((first - centre) / a + sign * (second - centre) / b).powi(2)
            })
        };
        (a + b).is_nan()
            || a.is_normal() && b.is_normal() && 4.0 * sum_squares(-1.0) > sum_squares(1.0)
    }
}

/// The weights that turn the changes at offsets `a` and `b` into the derivative of the interpolating parabola.
fn compute_difference_weights([a, b]: [f64; 2]) -> [f64; 2] {
    match (a.is_normal(), b.is_normal() && a != b) {
        (true, true) => [b / a / (b - a), a / b / (a - b)],
        (true, false) => [a.recip(), 0.0],
        (false, true) => [0.0, b.recip()],
        (false, false) => [a, b],
    }
}
