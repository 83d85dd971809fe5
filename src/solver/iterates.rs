//! The points of a run, and its counts.

use crate::base::prelude::*;
use crate::base::{ConstraintReport, copied, stored};
use crate::evaluator::{DerivativeOrder, Evaluator, Interrupt, Point, PointRecord};
use crate::linalg::{distance, infinity_norm};
use crate::problem::{MIN_RELATIVE_SIZE, Region, compute_variable_size, estimate_typical_size};
use core::mem::swap;

/// The points of a run, as a [`Solver`](crate::Solver) sees them.
///
/// ```
/// # use thalweg::*;
/// #[derive(Clone)]
/// struct Harmonic;
///
/// impl Solver for Harmonic {
/// #   fn name(&self) -> &str { "example" }
///     fn step(&mut self, iterates: &mut Iterates, evaluator: &mut Evaluator) -> Result<StepOutcome, Interrupt> {
///         let rate = 0.25 / (iterates.iteration_count() + 1) as f64;
///         let current = iterates.current();
///         let trial = evaluator.evaluate(&[current.x()[0] - rate * current.gradient()[0]])?;
///         Ok(iterates.accept(trial, rate))
///     }
/// }
///
/// let solution = minimize(|x: &[f64]| x[0] * x[0], [8.0], Optimizer::from_solver(Harmonic).max_iterations(2))?;
/// assert!((solution.x[0] - 8.0 * 0.5 * 0.75).abs() < 1e-6);
/// # Ok::<(), Error>(())
/// ```
pub struct Iterates<T = f64> {
    /// Its `x` gives each variable a typical size, so negligible entries are zero.
    pub(crate) start: PointRecord<T>,
    /// The last point accepted.
    pub(crate) current: Point<T>,
    /// The point under evaluation. On batches, it is the iterate between passes over all rows.
    pub(crate) trial: Point<T>,
    pub(crate) stage: StepStage,
    /// Whether `trial` is an iterate that no pass over all rows has evaluated.
    pub(crate) is_within_epoch: bool,
    /// The point and rate that a user's solver has passed to [`accept`](Self::accept).
    pub(super) proposal: Option<(Point<T>, f64)>,
    /// The lowest point. Its `x` is unused while `best_is_current`.
    best: PointRecord<T>,
    pub(crate) best_is_current: bool,
    /// The state of any constraints at the current and at the best point.
    pub(crate) current_constraints: Option<ConstraintReport>,
    pub(crate) best_constraints: Option<ConstraintReport>,
    pub(crate) min_gradient_norm: T,
    pub(crate) max_gradient_norm: T,
    /// What `Progress::rate` reports.
    pub(crate) rate: f64,
    pub(crate) iteration_count: u64,
    /// The passes through the rows. Without batches, the same as `iteration_count`.
    pub(crate) epoch_count: u64,
    /// The last epoch that lowered the value.
    pub(crate) last_improvement_epoch: u64,
    /// The last epoch that lowered the value or the gradient norm.
    pub(crate) last_progress_epoch: u64,
}

/// How far the current iteration has come. An interrupted one resumes at this stage.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum StepStage {
    /// The next call of `step` begins an iteration.
    Idle,
    /// The trial awaits its evaluation over all rows.
    TrialPending,
    /// The trial awaits its evaluation over the next batch.
    BatchPending,
}

stored!(Iterates<T> {
    "": current,
    "start": start,
    "trial": trial,
    "best": best,
    "best.is_current": best_is_current,
    "least_norm": min_gradient_norm,
    "peak_norm": max_gradient_norm,
    "iterations": iteration_count,
    "epochs": epoch_count,
    "improved_at": last_improvement_epoch,
    "progressed_at": last_progress_epoch,
} if |iterates: &Self| iterates.last_improvement_epoch.max(iterates.last_progress_epoch) <= iterates.epoch_count);

impl<T: Scalar> Iterates<T> {
    /// The last point accepted, or else the start.
    pub fn current(&self) -> &Point<T> {
        &self.current
    }

    /// The iterations accepted so far.
    pub fn iteration_count(&self) -> u64 {
        self.iteration_count
    }

    /// A run whose trial is the unevaluated `start`.
    pub(crate) fn new(start: Vec<T>, constraint_count: usize) -> Result<Self, Error> {
        let trial = Point::new(start, constraint_count)?;
        Ok(Self {
            start: trial.to_record()?,
            best: trial.to_record()?,
            current: Point::new(copied(&trial.x)?, constraint_count)?,
            trial,
            stage: StepStage::Idle,
            is_within_epoch: false,
            proposal: None,
            best_is_current: true,
            current_constraints: None,
            best_constraints: None,
            min_gradient_norm: T::nan(),
            max_gradient_norm: T::nan(),
            rate: 0.0,
            iteration_count: 0,
            epoch_count: 0,
            last_improvement_epoch: 0,
            last_progress_epoch: 0,
        })
    }

    /// Whether the last call of `step` was interrupted at the evaluation of the trial.
    #[inline]
    pub(crate) fn is_trial_pending(&self) -> bool {
        self.stage == StepStage::TrialPending
    }

    /// Evaluates the trial. If that is interrupted, the trial stays pending: the solver's next `step` must go
    /// straight to this call, with the state that it has now.
    #[inline(always)]
    pub(crate) fn evaluate_trial(
        &mut self,
        evaluator: &mut Evaluator<'_, '_, T>,
        order: DerivativeOrder,
    ) -> Result<(), Interrupt> {
        self.stage = StepStage::TrialPending;
        evaluator.evaluate_point(&mut self.trial, order)?;
        self.stage = StepStage::Idle;
        evaluator.commit();
        Ok(())
    }

    /// Makes the next `step` begin a new iteration from the current point.
    pub(crate) fn abandon_step(&mut self) {
        self.stage = StepStage::Idle;
        self.is_within_epoch = false;
    }

    /// Makes the evaluated trial the start and the current point.
    pub(crate) fn accept_start(&mut self) {
        swap(&mut self.current, &mut self.trial);
        let Point { value, gradient_norm, .. } = self.current;
        for record in [&mut self.start, &mut self.best] {
            record.value = value;
            record.gradient_norm = gradient_norm;
        }
        self.best_is_current = true;
        self.min_gradient_norm = gradient_norm;
        self.max_gradient_norm = gradient_norm;
        self.zero_negligible_start_entries();
    }

    /// An entry below √ε with a negligible effect on the value stands for zero, as in an earlier solution. It does
    /// not indicate small units.
    fn zero_negligible_start_entries(&mut self) {
        let Point { x, gradient, .. } = &self.current;
        let threshold = T::epsilon().sqrt();
        if !x.iter().fold(false, |any, x| any | (x.abs() < threshold) & (*x != T::zero())) {
            return;
        }
        let get_effect = |i: usize| (gradient[i] * x[i]).abs();
        let max_effect = (0..x.len()).map(get_effect).fold(T::zero(), T::max);
        for (i, entry) in self.start.x.iter_mut().enumerate() {
            if x[i].abs() < threshold && get_effect(i) < threshold * max_effect {
                *entry = T::zero();
            }
        }
    }

    /// Counts an iteration at this `rate`, and makes the trial the current point.
    #[inline]
    pub(crate) fn accept_trial(&mut self, rate: f64) {
        self.iteration_count += 1;
        self.rate = rate;
        self.end_epoch();
    }

    /// Counts an epoch, and makes the trial the current point.
    #[inline]
    pub(crate) fn end_epoch(&mut self) {
        swap(&mut self.current, &mut self.trial);
        self.epoch_count += 1;
        let Point { value, gradient_norm, .. } = self.current;
        if value < self.best.value {
            self.record_improvement();
        }
        if gradient_norm < self.min_gradient_norm {
            self.min_gradient_norm = gradient_norm;
            self.last_progress_epoch = self.epoch_count;
        }
        if gradient_norm > self.max_gradient_norm {
            self.max_gradient_norm = gradient_norm;
        }
        // Near a minimum the values tie, and the gradient norm still orders the points.
        self.update_best((value, gradient_norm) <= (self.best.value, self.best.gradient_norm));
    }

    /// [`accept_trial`](Self::accept_trial) for a method that ranks points by more than their value.
    pub(crate) fn accept_ranked_trial(&mut self, rate: f64, is_best: bool) {
        swap(&mut self.current, &mut self.trial);
        self.iteration_count += 1;
        self.epoch_count += 1;
        self.rate = rate;
        if is_best {
            self.record_improvement();
        }
        self.update_best(is_best);
    }

    /// Replaces the current value by a new evaluation of it.
    #[cfg(feature = "serde")]
    pub(crate) fn replace_current_value(&mut self, value: T) {
        self.current.value = value;
        if self.best_is_current {
            self.best.value = value;
        }
    }

    /// Restarts the counts of epochs without improvement.
    #[inline]
    pub(crate) fn record_improvement(&mut self) {
        self.last_improvement_epoch = self.epoch_count;
        self.last_progress_epoch = self.epoch_count;
    }

    /// Records the point just accepted as the best, or else saves the previous one if that was the best.
    #[inline]
    fn update_best(&mut self, current_is_best: bool) {
        if current_is_best {
            self.best.value = self.current.value;
            self.best.gradient_norm = self.current.gradient_norm;
        } else if self.best_is_current {
            swap(&mut self.best.x, &mut self.trial.x);
        }
        self.best_is_current = current_is_best;
    }

    /// The trial, and a vector that is unused while the current point is the best.
    #[inline]
    pub(crate) fn get_trial_and_spare(&mut self) -> (&mut Point<T>, &mut [T]) {
        (&mut self.trial, &mut self.best.x)
    }

    /// Accepts a trial that is lower than the best point, and makes the spare vector the next trial. The gradients
    /// are not swapped, so that of the current point is invalid until the next [`accept_trial`](Self::accept_trial).
    #[inline(always)]
    pub(crate) fn accept_lower_trial(&mut self, value: T, gradient_norm: T) {
        let Self { current, trial, best, .. } = self;
        swap(&mut current.x, &mut trial.x);
        swap(&mut trial.x, &mut best.x);
        current.value = value;
        current.gradient_norm = gradient_norm;
        best.value = value;
        best.gradient_norm = gradient_norm;
        if gradient_norm < self.min_gradient_norm {
            self.min_gradient_norm = gradient_norm;
        } else if gradient_norm > self.max_gradient_norm {
            self.max_gradient_norm = gradient_norm;
        }
        self.iteration_count += 1;
        self.epoch_count += 1;
        self.record_improvement();
    }

    #[inline]
    pub(crate) fn variable_count(&self) -> usize {
        self.current.x.len()
    }

    pub(crate) fn best_x(&self) -> &[T] {
        if self.best_is_current { &self.current.x } else { &self.best.x }
    }

    #[inline]
    pub(crate) fn best_value(&self) -> T {
        self.best.value
    }

    /// Sets the trial's variables to those of the best point.
    pub(crate) fn move_trial_to_best(&mut self) {
        self.trial.x.copy_from_slice(if self.best_is_current {
            &self.current.x
        } else {
            &self.best.x
        });
    }

    /// Sets the trial's variables to those of the current point.
    pub(crate) fn move_trial_to_current(&mut self) {
        self.trial.x.copy_from_slice(&self.current.x);
    }

    /// Sets the trial's variables to those of the current point plus `step`, within the bounds.
    pub(crate) fn move_trial_by(&mut self, step: &[f64], region: &Region) {
        for ((entry, x), step) in self.trial.x.iter_mut().zip(&self.current.x).zip(step) {
            *entry = T::from_f64(x.as_f64() + step);
        }
        region.project(&mut self.trial.x);
    }

    pub(crate) fn into_best(self) -> PointRecord<T> {
        if self.best_is_current {
            PointRecord { x: self.current.x, ..self.best }
        } else {
            self.best
        }
    }

    /// The start's value minus the best one.
    pub(crate) fn get_total_reduction(&self) -> f64 {
        (self.start.value - self.best.value).as_f64()
    }

    /// The trial's value minus the current one.
    #[inline]
    pub(crate) fn get_value_change(&self) -> f64 {
        self.trial.value.as_f64() - self.current.value.as_f64()
    }

    /// The epochs since the value or the gradient norm last reached a new minimum.
    #[inline]
    pub(crate) fn count_idle_epochs(&self) -> u64 {
        self.epoch_count - self.last_progress_epoch
    }

    /// The denominator of the relative step of variable `i`.
    #[inline]
    pub(crate) fn get_variable_size(&self, i: usize) -> f64 {
        let typical_size = estimate_typical_size(self.start.x[i].as_f64());
        compute_variable_size(self.current.x[i].as_f64(), typical_size)
    }

    /// The infinity norm of the step between the current point and the trial.
    pub(crate) fn compute_step_norm(&self) -> f64 {
        distance(&self.current.x, &self.trial.x)
    }

    /// Whether that step is within `ulp_count` rounding errors of the largest variable.
    pub(crate) fn is_step_within_ulps(&self, ulp_count: f64) -> bool {
        let min_size = self.compute_start_size().min(1.0) * MIN_RELATIVE_SIZE;
        let size = infinity_norm(&self.current.x).as_f64().max(min_size);
        self.compute_step_norm() <= ulp_count * T::EPSILON * size
    }

    /// The infinity norm of the start, or 1 if that is zero.
    pub(crate) fn compute_start_size(&self) -> f64 {
        match infinity_norm(&self.start.x).as_f64() {
            0.0 => 1.0,
            size => size,
        }
    }

    /// The infinity norm of the current point, or a typical size if that is smaller.
    pub(crate) fn compute_current_size(&self) -> f64 {
        infinity_norm(&self.current.x).as_f64().max(self.compute_start_size().min(1.0))
    }
}

impl<T: Scalar> core::fmt::Debug for Iterates<T> {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.debug_struct("Iterates")
            .field("current", &self.current)
            .field("iteration_count", &self.iteration_count)
            .finish_non_exhaustive()
    }
}
