//! The bare update, for training loops.

use super::update::clipped;
use crate::base::prelude::*;
use crate::base::{filled, require};
use crate::linalg::euclidean_norm;
use crate::problem::{clamp, soft_threshold};
use crate::rules::{Rate, RuleState, Update};

/// The steps between looks at where `x` lies in memory.
const LINE_UP_PERIOD: u64 = 256;

/// Applies an optimizer's rule to parameters that you own, in one pass over memory.
///
/// It keeps the rule's state and the schedule's step count, and honours `clip`, `bounds` and `l1`.
/// You choose the batches, and when to stop.
///
/// ```
/// use thalweg::Optimizer;
///
/// let mut weights = [8.0_f32, -4.0];
/// let mut updater = Optimizer::momentum(0.9, 0.01).updater(weights.len())?;
/// for _ in 0..500 {
///     let gradient = weights.map(|weight| 2.0 * weight);
///     updater.step(&mut weights, &gradient)?;
/// }
/// assert!(weights.iter().all(|weight| weight.abs() < 1e-6));
/// # Ok::<(), thalweg::Error>(())
/// ```
#[derive(Clone)]
pub struct Updater<T = f64> {
    pub(crate) update: Update<T>,
    pub(crate) state: RuleState<T>,
    pub(crate) len: usize,
    pub(crate) part: Part<T>,
}

/// The variables of a sparse step, side by side. It is kept so that a step allocates nothing.
#[derive(Clone, Default)]
pub(crate) struct Part<T> {
    indices: Vec<usize>,
    x: Vec<T>,
    gradient: Vec<T>,
    state: RuleState<T>,
    /// Each variable's place among the `indices`. Stale entries point at another, so none needs clearing (Briggs and
    /// Torczon, 1993).
    places: Vec<usize>,
}

impl<T: Scalar> Part<T> {
    /// Takes a sparse gradient of `len` variables, and adds up its repeats.
    fn list(&mut self, indices: &[usize], gradient: &[T], len: usize) -> Result<(), Error> {
        self.places.resize(len, 0);
        self.indices.clear();
        self.gradient.clear();
        for (&j, &slope) in indices.iter().zip(gradient) {
            require!(j < len, "the index {j} is past the updater's length, {len}");
            if self.indices.get(self.places[j]) == Some(&j) {
                self.gradient[self.places[j]] += slope;
            } else {
                self.places[j] = self.indices.len();
                self.indices.push(j);
                self.gradient.push(slope);
            }
        }
        Ok(())
    }
}

impl<T: Scalar> Updater<T> {
    /// Moves `x` one step against `gradient`.
    ///
    /// # Errors
    ///
    /// If a length is not the updater's, nothing changes. If a gradient entry or its step is not
    /// finite, that entry keeps its value and state, but the others may have moved. With `clip`, or
    /// through [`step_groups`](Self::step_groups), such a gradient changes nothing.
    pub fn step(&mut self, x: &mut [T], gradient: &[T]) -> Result<(), Error> {
        self.check_lengths(x, gradient)?;
        // Not at every step, since a caller whose `x` keeps moving would pay for a pass each time.
        if self.state.steps.is_multiple_of(LINE_UP_PERIOD) {
            self.state.buffers.align_with(x);
        }
        let rate = self.update.scheduled_rate(&self.state)?;
        match self.update.apply(&mut self.state, rate, None, x, gradient)? {
            true => Ok(()),
            false => Err(self.update.overflow(gradient)),
        }
    }

    /// Moves only the entries of `x` at `indices`, in time that does not depend on its length after the first call. `gradient` has
    /// their slopes. The indices can come in any order, and repeats add up.
    ///
    /// The other entries keep their state, and get no decay or penalty, as under PyTorch's `SparseAdam`. A rule
    /// that mixes variables sees only these.
    ///
    /// # Errors
    ///
    /// If a length or an index is wrong, or the gradient or its step is not finite. Nothing then changes.
    ///
    /// ```
    /// let mut embeddings = vec![0.0; 100_000];
    /// let mut updater = thalweg::Optimizer::vanilla(0.5).updater(embeddings.len())?;
    /// updater.step_sparse(&mut embeddings, &[70_000, 3, 70_000], &[1.0, 4.0, 1.0])?;
    /// assert_eq!([embeddings[3], embeddings[70_000]], [-2.0, -1.0]);
    /// # Ok::<(), thalweg::Error>(())
    /// ```
    pub fn step_sparse(
        &mut self,
        x: &mut [T],
        indices: &[usize],
        gradient: &[T],
    ) -> Result<(), Error> {
        self.check_lengths(x, x)?;
        require!(
            indices.len() == gradient.len(),
            "there are {} indices but {} slopes; give one of each per entry",
            indices.len(),
            gradient.len()
        );
        let Self { update, state, len, part } = self;
        let rate = update.scheduled_rate(state)?;
        part.list(indices, gradient, *len)?;
        part.state.gather(state, &part.indices, *len);
        part.x.clear();
        part.x.extend(part.indices.iter().map(|&j| x[j]));
        let Some((true, pull)) =
            update.apply_freely(&mut part.state, rate, None, &mut part.x, &part.gradient)?
        else {
            return Err(update.overflow(gradient));
        };
        if !update.region.is_unrestricted() {
            for (&j, entry) in part.indices.iter().zip(&mut part.x) {
                *entry = T::from_f64(clamp(
                    soft_threshold(entry.as_f64(), pull * update.region.l1_strength(j)),
                    update.region.bounds(j),
                ));
            }
        }
        part.indices.iter().zip(&part.x).for_each(|(&j, &entry)| x[j] = entry);
        state.scatter(&part.state, &part.indices, *len);
        Ok(())
    }

    /// Steps several groups of parameters, each given as its updater, its `x` and its gradient. If the Euclidean
    /// length of all the gradients together is above `clip`, which may be infinite, they are scaled down to it.
    /// Returns that length.
    ///
    /// # Errors
    ///
    /// If a length is wrong, or any gradient is not finite. Nothing then changes, so a loop can skip the batch.
    /// Otherwise as for [`step`](Self::step).
    pub fn step_groups(
        groups: &mut [(&mut Self, &mut [T], &[T])],
        clip: f64,
    ) -> Result<f64, Error> {
        require!(clip > 0.0, "clip must be above 0, but it is {clip:?}");
        let mut whole: f64 = 0.0;
        for (updater, x, gradient) in &*groups {
            updater.check_lengths(x, gradient)?;
            updater.update.scheduled_rate(&updater.state)?;
            whole = whole.hypot(euclidean_norm(gradient));
            if !whole.is_finite() {
                return Err(updater.update.overflow(gradient));
            }
        }
        for (updater, x, gradient) in groups {
            let mut room = filled(T::zero(), if whole > clip { gradient.len() } else { 0 })?;
            let share =
                if whole > clip { clip / whole * euclidean_norm(gradient) } else { f64::INFINITY };
            updater.step(
                x,
                if whole > clip { clipped(gradient, share, &mut room).0 } else { gradient },
            )?;
        }
        Ok(whole)
    }

    /// The rate of the next step.
    pub fn rate(&self) -> f64 {
        self.update.rate.at(self.state.steps).unwrap_or(f64::NAN)
    }

    /// Replaces the rate or schedule. The rule's state and the count of steps stay.
    ///
    /// # Errors
    ///
    /// If the rate is bad, or is [`Rate::auto`].
    pub fn set_rate(&mut self, rate: impl Into<Rate>) -> Result<(), Error> {
        let rate = rate.into();
        rate.check::<T>()?;
        require!(
            !rate.is_auto(),
            "Rate::auto() needs values, which an updater never sees; give a rate, or use a Stepper"
        );
        self.update.rate = rate;
        Ok(())
    }

    fn check_lengths(&self, x: &[T], gradient: &[T]) -> Result<(), Error> {
        require!(
            x.len() == self.len && gradient.len() == self.len,
            "the updater is for length {}, but x has length {} and the gradient {}",
            self.len,
            x.len(),
            gradient.len()
        );
        Ok(())
    }
}

impl<T: Scalar> core::fmt::Debug for Updater<T> {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.debug_struct("Updater")
            .field("rule", &self.update.rule.name())
            .field("len", &self.len)
            .field("steps", &self.state.steps)
            .finish_non_exhaustive()
    }
}
