//! The result of a run.

use crate::base::prelude::*;
use crate::base::widened;
use core::fmt;

/// Where a run ended, and why. `x`, `value` and `gradient_norm` belong to one point.
///
/// ```
/// use thalweg::{Optimizer, Stop, minimize};
///
/// let one_step = Optimizer::vanilla(0.25).max_iterations(1);
/// let solution = minimize(|x: &[f64]| x[0] * x[0], [1.0], one_step)?;
/// assert!((solution.x[0] - 0.5).abs() < 1e-9);
/// assert_eq!(solution.stop, Stop::MaxIterations);
/// assert!(!solution.converged());
/// # Ok::<(), thalweg::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Solution<T = f64> {
    /// The point.
    pub x: Vec<T>,
    /// The objective at `x`, over all rows, penalties included.
    pub value: T,
    /// The largest gradient entry at `x` in magnitude, less what a bound or `l1` holds back.
    pub gradient_norm: T,
    /// The steps taken. With batches, each batch is a step.
    pub iterations: u64,
    /// The calls of the objective, difference probes included. A batch or a full pass is one.
    pub evaluations: u64,
    /// Why the run ended.
    pub stop: Stop,
    /// The method that ended the run: `bfgs`, `lbfgs`, `levenberg_marquardt`, `newton`, `sqp`, `augmented_lagrangian`,
    /// or the name of the update rule or of your own solver.
    pub method: String,
    /// Why the point is believed to be a minimum. Only [`Stop::Stationary`] has it.
    pub evidence: Option<Evidence>,
    /// The state of the constraints at `x`, if there are any.
    pub constraints: Option<Box<ConstraintReport>>,
}

/// The constraints of a [`constrained`](crate::constrained) objective, at a [`Solution`].
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct ConstraintReport {
    /// For each constraint, how fast the least value rises with its limit: ∇f = Σ multiplierᵢ·∇cᵢ, bounds aside.
    /// It is positive on a lower limit, negative on an upper one, and zero between them.
    pub multipliers: Vec<f64>,
    /// The most by which a constraint passes a limit, in its own units.
    pub violation: f64,
    /// Whether a move of 1e-8 of the variables' sizes would meet each constraint, or of some roundings in `f32`.
    pub is_feasible: bool,
}

/// What the optimality check measured at a point that passed.
///
/// ```
/// use thalweg::{Optimizer, minimize};
///
/// // Only the sum of the two variables matters.
/// let solution = minimize(|x: &[f64]| (x[0] + x[1] - 1.0).powi(2), [0.0, 0.0], Optimizer::auto())?;
/// let evidence = solution.evidence.unwrap();
/// assert!(evidence.flat_directions == 1 && evidence.distance < 1e-7);
/// # Ok::<(), thalweg::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Evidence {
    /// The largest entry of the Newton step that remains, as a fraction of its variable's size.
    pub distance: f64,
    /// The reduction of the value that this step predicts.
    pub reduction: f64,
    /// The noise in the values: measured if the verdict needed it, or else their rounding.
    pub noise: f64,
    /// The directions along which the value is level, as under a symmetry or for an unused variable.
    /// Above 32 variables it is a lower bound.
    pub flat_directions: usize,
}

/// Why a run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stop {
    /// Converged: the point passed the optimality check.
    Stationary,
    /// Converged: the gradient is within the [`tolerance`](crate::Optimizer::tolerance).
    Tolerance,
    /// The value reached the [`target`](crate::Optimizer::target).
    Target,
    /// [`max_iterations`](crate::Optimizer::max_iterations) ran out.
    MaxIterations,
    /// [`max_epochs`](crate::Optimizer::max_epochs) ran out.
    MaxEpochs,
    /// [`max_evaluations`](crate::Optimizer::max_evaluations) ran out.
    MaxEvaluations,
    /// `max_time` ran out.
    MaxTime,
    /// [`patience`](crate::Optimizer::patience) ran out. The point is the best one seen.
    Patience,
    /// A run on batches stopped lowering the loss over all rows. The point is the best one seen.
    Plateau,
    /// An observer, or the owner of a [`Stepper`](crate::Stepper), ended the run.
    Observer,
    /// The run failed. Only [`Error::best`](crate::Error::best) has this.
    Failed,
}

impl<T> Solution<T> {
    /// Whether `x` is a local minimum, to the tolerance or as closely as `T` allows.
    pub fn converged(&self) -> bool {
        matches!(self.stop, Stop::Stationary | Stop::Tolerance)
    }
}

impl<T: Scalar> Solution<T> {
    pub(crate) fn widened(&self) -> Solution {
        Solution {
            x: widened(&self.x),
            value: self.value.as_f64(),
            gradient_norm: self.gradient_norm.as_f64(),
            iterations: self.iterations,
            evaluations: self.evaluations,
            stop: self.stop,
            method: self.method.clone(),
            evidence: self.evidence,
            constraints: self.constraints.clone(),
        }
    }
}

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Stationary => "converged",
            Self::Tolerance => "converged to the tolerance",
            Self::Target => "reached the target",
            Self::MaxIterations => "stopped by max_iterations",
            Self::MaxEpochs => "stopped by max_epochs",
            Self::MaxEvaluations => "stopped by max_evaluations",
            Self::MaxTime => "stopped by max_time",
            Self::Patience => "ran out of patience",
            Self::Plateau => "levelled off",
            Self::Observer => "stopped by an observer",
            Self::Failed => "failed",
        })
    }
}

impl<T: Scalar> fmt::Display for Solution<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 12;
        let Self { stop, iterations, evaluations, .. } = self;
        writeln!(f, "{stop} after {iterations} iterations and {evaluations} evaluations")?;
        writeln!(f, "  value          {}", Readable(self.value.as_f64(), 7))?;
        writeln!(f, "  gradient norm  {:.1e}", self.gradient_norm)?;
        if let Some(Evidence { distance, reduction, noise, flat_directions }) = self.evidence {
            writeln!(
                f,
                "  left to go     {distance:.1e} of x, {reduction:.1e} in value (noise {noise:.1e})"
            )?;
            if flat_directions > 0 {
                writeln!(f, "  flat           {flat_directions} of {} directions", self.x.len())?;
            }
        }
        if let Some(report) = &self.constraints {
            let verdict = if report.is_feasible { "feasible" } else { "not feasible" };
            writeln!(f, "  violation      {:.1e} ({verdict})", report.violation)?;
        }
        write!(f, "  x              [")?;
        for (i, entry) in self.x.iter().take(SHOWN).enumerate() {
            write!(f, "{}{}", if i == 0 { "" } else { ", " }, Readable(entry.as_f64(), 7))?;
        }
        if self.x.len() > SHOWN {
            write!(f, ", and {} more", self.x.len() - SHOWN)?;
        }
        write!(f, "]")
    }
}

/// Shows a number to so many digits, with an exponent only where it helps.
pub(crate) struct Readable(pub f64, pub usize);

impl fmt::Display for Readable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.abs() {
            0.0 => f.write_str("0"),
            size @ 1e-3..1e6 => {
                let decimals = (self.1 as f64 - 1.0 - size.log10().floor()).max(1.0) as usize;
                let text = format!("{:.decimals$}", self.0);
                f.write_str(text.trim_end_matches('0').trim_end_matches('.'))
            }
            _ => write!(f, "{:.*e}", self.1 - 1, self.0),
        }
    }
}
