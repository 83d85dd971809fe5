//! A rule with its rate, clipping and bounds: one whole step of descent.

use crate::base::prelude::*;
use crate::base::{ErrorKind, check_positive, filled, require, stored};
use crate::linalg::{
    AlignableBuffer, euclidean_norm, fill, flush_subnormals, infinity_norm, map_and_sum,
};
use crate::problem::Region;
use crate::rules::{Effect, Gradient, Rate, Step, UpdateRule};
use alloc::sync::Arc;

/// The steps between sweeps for subnormals, which keeps that test out of the update itself.
const FLUSH_PERIOD: u64 = 64;

/// The checked settings of a step.
#[derive(Clone)]
pub(crate) struct Update<T> {
    pub rule: Arc<dyn UpdateRule<T>>,
    pub rate: Rate,
    pub gain: Option<f64>,
    pub region: Arc<Region>,
    /// The longest gradient allowed, and room for a longer one once it is scaled down.
    clip: Option<(f64, Vec<T>)>,
}

/// All that a rule remembers.
#[derive(Clone, Default)]
pub(crate) struct RuleState<T> {
    pub steps: u64,
    pub buffers: AlignableBuffer<T>,
    /// The buffers of an extra variable whose gradient is always 1. Its step is the gain so far.
    response: Vec<T>,
}

stored!(RuleState<T> { "steps": steps, "buffers": buffers, "response": response });

impl<T: Scalar> RuleState<T> {
    /// Takes the rule's bare step. Returns whether everything stayed finite.
    #[inline(always)]
    pub fn step(
        &mut self,
        rule: &(impl UpdateRule<T> + ?Sized),
        rate: f64,
        source: Option<&[T]>,
        target: &mut [T],
        gradient: Gradient<'_, T>,
    ) -> Result<bool, Error> {
        self.steps = self.steps.saturating_add(1);
        let (state, count) = (&mut self.buffers[..], self.steps);
        let effect = rule.update(Step { source, target, gradient, state, rate, count }).0;
        if let Effect::WrongBuffers { used } = effect {
            return Err(wrong_buffers(rule.name(), rule.buffers(), used));
        }
        if count.is_multiple_of(FLUSH_PERIOD) {
            flush_subnormals(&mut self.buffers);
        }
        Ok(matches!(effect, Effect::Moved))
    }

    /// Becomes the part of a `whole` state, of `len` variables, at these `indices`.
    pub fn gather(&mut self, whole: &Self, indices: &[usize], len: usize) {
        self.buffers.replace(|part| {
            whole
                .buffers
                .chunks_exact(len)
                .for_each(|buffer| part.extend(indices.iter().map(|&j| buffer[j])));
        });
        self.response.clone_from(&whole.response);
        self.steps = whole.steps;
    }

    /// Puts such a `part` back.
    pub fn scatter(&mut self, part: &Self, indices: &[usize], len: usize) {
        for (k, buffer) in self.buffers.chunks_exact_mut(len).enumerate() {
            indices
                .iter()
                .zip(&part.buffers[k * indices.len()..])
                .for_each(|(&j, &entry)| buffer[j] = entry);
        }
        self.response.clone_from(&part.response);
        self.steps = part.steps;
    }

    /// Brings the rule to rest.
    pub fn restart(&mut self) {
        fill(&mut self.buffers, T::zero());
        self.response.fill(T::zero());
    }
}

impl<T: Scalar> Update<T> {
    pub fn new(
        rule: Arc<dyn UpdateRule<T>>,
        rate: Rate,
        clip: Option<f64>,
        region: Arc<Region>,
        len: usize,
    ) -> Result<Self, Error> {
        rule.check().map_err(|error| ErrorKind::BadInput(error.to_string()))?;
        rate.check::<T>()?;
        let (name, gain) = (rule.name(), rule.gain());
        require!(
            gain.is_none_or(|gain| gain > 0.0 && gain.is_finite()),
            "the gain of the {name} rule must be above 0 and finite"
        );
        require!(
            gain.is_some() || region.l1.is_empty(),
            "l1 would give a wrong minimum with the {name} rule; use vanilla, momentum, nesterov or auto()"
        );
        require!(
            gain.is_some() || rule.is_normalised() || !rate.is_auto(),
            "Rate::auto() does not suit the {name} rule; give it a rate, or use vanilla, momentum, nesterov or adam"
        );
        let clip = match clip {
            Some(limit) => Some(
                check_positive::<T>("clip", limit)
                    .and(filled(T::zero(), len))
                    .map(|room| (limit, room))?,
            ),
            None => None,
        };
        Ok(Self { rule, rate, gain, region, clip })
    }

    pub fn first_state(&self, len: usize) -> Result<RuleState<T>, Error> {
        Ok(RuleState {
            steps: 0,
            buffers: AlignableBuffer::zeros(len.saturating_mul(self.rule.buffers()))?,
            response: filled(T::zero(), self.rule.buffers())?,
        })
    }

    /// The scheduled rate for the next step.
    #[inline(always)]
    pub fn scheduled_rate(&self, state: &RuleState<T>) -> Result<f64, Error> {
        if let Some(rate) = self.rate.constant() {
            return Ok(rate);
        }
        let rate = self.rate.at(state.steps).unwrap_or(f64::NAN);
        require!(
            rate >= 0.0 && T::from_f64(rate).is_finite(),
            "the schedule gives the rate {rate:?} after {} steps; a rate must be finite and at least 0",
            state.steps
        );
        Ok(rate)
    }

    /// Steps from `source`, or in place, to `target`. Returns whether everything stayed finite.
    #[inline(always)]
    pub fn apply(
        &mut self,
        state: &mut RuleState<T>,
        rate: f64,
        source: Option<&[T]>,
        target: &mut [T],
        gradient: &[T],
    ) -> Result<bool, Error> {
        let Some((finite, pull)) = self.apply_freely(state, rate, source, target, gradient)? else {
            return Ok(false);
        };
        if !self.region.is_unrestricted() {
            self.region.apply_proximal_operator(target, pull);
        }
        Ok(finite)
    }

    /// [`apply`](Self::apply) without bounds or L1. Also returns the step by which a penalty of 1 pulls.
    /// `None` if clipping has found the gradient not to be finite.
    #[inline(always)]
    pub fn apply_freely(
        &mut self,
        state: &mut RuleState<T>,
        rate: f64,
        source: Option<&[T]>,
        target: &mut [T],
        gradient: &[T],
    ) -> Result<Option<(bool, f64)>, Error> {
        let (gradient, shrink) = match &mut self.clip {
            None => (gradient, 1.0),
            Some((limit, room)) => clipped(gradient, *limit, room),
        };
        if shrink.is_nan() {
            return Ok(None);
        }
        let finite = state.step(&*self.rule, rate, source, target, Gradient::Kept(gradient))?;
        Ok(Some((
            finite,
            if self.region.l1.is_empty() { 0.0 } else { shrink * self.response(state, rate) },
        )))
    }

    pub fn clips(&self) -> bool {
        self.clip.is_some()
    }

    /// The factor by which clipping scales a gradient of this `length`.
    pub fn clipping(&self, length: f64) -> f64 {
        self.clip.as_ref().map_or(1.0, |(limit, _)| (limit / length).min(1.0))
    }

    /// Whether a step is the rule's alone, with no clipping, bounds or penalty.
    pub fn is_bare(&self) -> bool {
        self.clip.is_none() && self.region.is_unrestricted()
    }

    /// The penalty must pull as hard as a gradient of its size would push, or the two balance at a
    /// wrong point.
    #[inline(never)]
    fn response(&self, RuleState { steps, response, .. }: &mut RuleState<T>, rate: f64) -> f64 {
        let (mut step, gradient) = ([T::zero()], Gradient::Kept(&[T::one()]));
        self.rule.update(Step {
            source: None,
            target: &mut step,
            gradient,
            state: response,
            rate,
            count: *steps,
        });
        step[0].as_f64().abs()
    }

    /// Explains a step that did not stay finite.
    #[cold]
    pub fn overflow(&self, gradient: &[T]) -> Error {
        ErrorKind::NotFinite(match gradient.iter().position(|entry| !entry.is_finite()) {
            Some(i) => format!("gradient entry {i} is {}; check the code that computes it, or lower the rate", gradient[i]),
            None => format!(
                "the {} step is not finite in {}, with a gradient entry as large as {:.1e}; check that x is \
                 finite, then set clip(), lower the rate or rescale the objective",
                self.rule.name(),
                T::NAME,
                infinity_norm(gradient)
            ),
        })
        .into()
    }
}

/// The gradient, no longer than `limit`, and the factor that made it so: NaN if it is not finite.
#[inline(never)]
pub(super) fn clipped<'a, T: Scalar>(
    gradient: &'a [T],
    limit: f64,
    room: &'a mut [T],
) -> (&'a [T], f64) {
    let length = euclidean_norm(gradient);
    if length <= limit {
        return (gradient, 1.0);
    }
    let shrink = limit / length;
    let room = &mut room[..gradient.len()];
    map_and_sum(
        room,
        [gradient],
        #[inline(always)]
        move |_, [entry]| (T::from_f64(entry.as_f64() * shrink), []),
    );
    (room, shrink)
}

#[cold]
fn wrong_buffers(name: &str, declared: usize, used: usize) -> Error {
    ErrorKind::BadInput(format!(
        "the {name} rule uses {used} buffers, but its buffers() returns {declared}"
    ))
    .into()
}
