//! The steps of the check, from the model to the verdict.

use super::distances::NEAR;
use super::line::Line;
use super::model::Model;
use super::noise::SIGNIFICANT;
use super::probe::Probe;
use super::{Advice, Options, Verdict};
use crate::base::prelude::*;
use crate::base::{ErrorKind, Evidence};
use crate::evaluator::{LineShape, MIN_SIGNAL_TO_NOISE};
use crate::linalg::infinity_norm;

/// A predicted reduction that cannot be had may be this many times a significant one.
const LOOSE: f64 = 16.0;

/// The factor between the spans over which a higher noise is sought, and their number.
const SPAN_GROWTH: f64 = 16.0;
const MOST_SPANS: i32 = 8;

/// Decides whether the point is a local minimum.
pub(crate) async fn check(probe: Probe, options: Options) -> Verdict {
    let Some(probe) = probe.evaluated().await else {
        return Verdict::Fault(ErrorKind::Stalled.into());
    };
    let mut check = Check { probe, options, model: Model::default(), is_at_limit: false };
    if let Some(known) = check.options.gauss_newton.take() {
        check.probe.gradient.clone_from(&known.jacobian.gradient);
        if let Some(evidence) = Box::pin(check.confirm(known)).await {
            return Verdict::Minimum(evidence);
        }
        check.probe.forget_curvature();
    }
    match check.run().await {
        Ok(evidence) => Verdict::Minimum(evidence),
        Err(Objection::Fault(error)) => Verdict::Fault(error),
        Err(Objection::Unknown(direction)) => {
            let cause = Box::pin(check.diagnose(&direction)).await;
            Verdict::Fault(cause.unwrap_or_else(|| check.failure(ErrorKind::Stalled)))
        }
        Err(Objection::Newton) => check.advise(None, None),
        Err(Objection::Lower(step, obstacle)) => {
            if check.options.is_final
                && let Some(cause) = Box::pin(check.diagnose(&step)).await
            {
                return Verdict::Fault(cause);
            }
            check.advise(Some(step), obstacle)
        }
    }
}

/// Takes the point's stationarity on trust, and looks only for curvature that is clearly negative.
pub(crate) async fn check_curvature(probe: Probe, options: Options) -> Verdict {
    let Some(mut probe) = probe.evaluated().await else { return Verdict::Sound { curvature: 0.0 } };
    let model = Model::measure(&mut probe, &options).await;
    let check = Check { probe, options, model, is_at_limit: false };
    match check.leave_a_saddle().await {
        None => Verdict::Sound { curvature: 0.0 },
        lower => check.advise(lower, None),
    }
}

pub(super) struct Check {
    pub probe: Probe,
    pub options: Options,
    pub model: Model,
    /// Whether the point is the limit to which the run has been descending, and not one of its iterates.
    pub is_at_limit: bool,
}

/// Why a point does not pass.
pub(super) enum Objection {
    /// The Newton step, which is untried, is too long.
    Newton,
    /// A move that leads down, and what hid it from the gradient.
    Lower(Vec<f64>, Option<ErrorKind>),
    /// The search along this direction showed nothing.
    Unknown(Vec<f64>),
    Fault(Error),
}

impl From<Error> for Objection {
    fn from(error: Error) -> Self {
        Self::Fault(error)
    }
}

impl Check {
    async fn run(&mut self) -> Result<Evidence, Objection> {
        self.measure().await;
        match Box::pin(self.test_limit_at_zero()).await {
            Some(evidence) => Ok(evidence),
            None => self.certify().await,
        }
    }

    /// Tests the point by its measured model.
    pub(super) async fn certify(&mut self) -> Result<Evidence, Objection> {
        let mut rests_on_noise = self.test_newton_step().await?;
        if self.probe.release_weakly_active(&self.model.free, self.model.reduction) {
            self.measure().await;
            rests_on_noise = self.test_newton_step().await?;
        }
        let mut searched = self.search_doubtful_directions().await;
        // Beside a tiny variable, what seems a way down may be the sawtooth of rounding.
        if let Err(Objection::Lower(step, Some(_))) = &searched
            && infinity_norm(step) < self.probe.epsilon.sqrt()
            && Box::pin(self.probe.remeasure_noise(step, SPAN_GROWTH)).await
        {
            searched = self.search_doubtful_directions().await;
        }
        let is_unbounded = |error: &Error| *error.kind() == ErrorKind::Unbounded;
        if !matches!(&searched, Err(Objection::Fault(error)) if is_unbounded(error)) {
            self.check_gradient().await?;
        }
        let flat_directions = searched?;

        // The step has failed to lower the value, so a prediction a little above the noise is noise.
        if rests_on_noise && !self.is_within_noise(LOOSE) {
            let cause = Box::pin(self.diagnose(&self.model.step.clone())).await;
            if cause.is_some() || !self.is_within_noise(LOOSE) {
                return Err(cause.unwrap_or_else(|| self.failure(ErrorKind::Stalled)).into());
            }
        }
        let Self { probe, options, .. } = &*self;
        // A curvature that has overflowed makes every direction seem level.
        if !probe.noise().is_finite() {
            return Err(self.failure(ErrorKind::Stalled).into());
        }
        let pole = probe.pole(probe.epsilon, options.reduction);
        let is_swamped = rests_on_noise && probe.noise() > probe.epsilon.sqrt() * options.reduction;
        // A direction is level only as far as the noise lets that be seen.
        let rests_on_values = rests_on_noise || probe.is_differenced() || flat_directions > 0;
        if let Some(error) = pole
            .or_else(|| probe.far_out().filter(|_| is_swamped))
            .or_else(|| self.noisy().filter(|_| rests_on_values))
        {
            return Err(error.into());
        }
        Ok(self.evidence(flat_directions))
    }

    pub(super) fn evidence(&self, flat_directions: usize) -> Evidence {
        let Self { probe, model, .. } = self;
        let (distance, noise) = (probe.compute_relative_step(&model.step), probe.noise());
        Evidence { distance, reduction: model.reduction, noise, flat_directions }
    }

    /// Returns whether only the noise can excuse the model's Newton step.
    async fn test_newton_step(&mut self) -> Result<bool, Objection> {
        if self.is_close_enough() {
            return Ok(false);
        }
        if self.options.is_long {
            self.follow_the_valley().await?;
        }
        if !self.options.is_stalled && !self.probe.is_differenced() {
            return Err(Objection::Newton);
        }
        self.probe.narrow_oversized_scales();
        self.probe.measure_noise().await;
        if self.is_close_enough() {
            return Ok(true);
        }
        if let Some(step) = self.try_newton_step().await {
            return Err(Objection::Lower(step, None));
        }
        if self.is_left_to_the_slopes() {
            let lower = self.leave_a_saddle().await;
            return Err(lower.map_or(Objection::Newton, |step| Objection::Lower(step, None)));
        }
        // The noise may be higher over this step, and a ripple looks smooth within its wavelength.
        let norm = self.probe.presumed_norm(&self.model.step);
        let spans = (0..MOST_SPANS).map(|k| SPAN_GROWTH.powi(k));
        for span in spans.take_while(|span| span * norm <= SPAN_GROWTH * NEAR) {
            if !self.is_within_noise(LOOSE) {
                Box::pin(self.probe.remeasure_noise(&self.model.step, span)).await;
            }
        }
        Ok(true)
    }

    /// Whether the values are too coarse to show a long step that a supplied gradient still resolves.
    fn is_left_to_the_slopes(&self) -> bool {
        let Self { probe, options, model, .. } = self;
        options.can_jump
            && !options.is_final
            && !probe.is_differenced()
            && self.is_within_noise(LOOSE)
            && model.reduction > MIN_SIGNAL_TO_NOISE * probe.rounding_of_the_point()
            && probe.scaled_norm(&model.step) > probe.usual_share
    }

    /// Measures the model, and again if it failed because the noise was higher than assumed.
    pub(super) async fn measure(&mut self) {
        const MOST_REPEATS: usize = 2;
        if self.probe.is_differenced() {
            self.probe.measure_noise().await;
        }
        self.model = Model::measure(&mut self.probe, &self.options).await;
        for _ in 0..MOST_REPEATS {
            if !self.finds_more_noise().await {
                break;
            }
            self.model = Model::measure(&mut self.probe, &self.options).await;
        }
    }

    /// Measures the noise along the lines that it may have spoilt.
    async fn finds_more_noise(&mut self) -> bool {
        /// It may show along only one of them, so this many are tried.
        const MOST_LINES: usize = 4;
        let Self { probe, model, .. } = self;
        // Variables that run off together cancel, with a noise that no short probe shows.
        let spans = model.doubtful().filter_map(|Line { direction, section, .. }| {
            match probe.has_run_off(direction) {
                true => Some((direction, f64::INFINITY)),
                false => (section.shape == LineShape::Irregular)
                    .then_some((direction, section.step / 4.0)),
            }
        });
        for (direction, span) in Vec::from_iter(spans.take(MOST_LINES)) {
            if probe.measure_noise().await || Box::pin(probe.remeasure_noise(direction, span)).await
            {
                return true;
            }
        }
        false
    }

    /// Whether the Newton step is short, or predicts no more than the noise where a run can go no further.
    pub(super) fn is_close_enough(&self) -> bool {
        let Self { probe, options, model, .. } = self;
        let is_within_digits = |(step, x): (&f64, &f64)| step.abs() <= options.digits * x.abs();
        // A variable with a large offset can have a short relative step and still much to gain.
        let is_reduction_small =
            model.reduction <= options.max_remaining_reduction || self.is_within_noise(1.0);
        is_reduction_small && probe.compute_relative_step(&model.step) <= options.tolerance
            || model.step.iter().zip(&probe.x).all(is_within_digits)
            || options.is_final && !options.can_jump && self.is_within_noise(LOOSE)
    }

    pub(super) fn is_within_noise(&self, margin: f64) -> bool {
        self.model.reduction <= margin * SIGNIFICANT * self.probe.noise()
    }

    /// The part of the Newton step that lowers the value.
    async fn try_newton_step(&self) -> Option<Vec<f64>> {
        /// The step is cut to a quarter this many times.
        const MOST_CUTS: i32 = 8;
        let (Self { probe, model, .. }, least) = (self, SIGNIFICANT * self.probe.noise());
        let lengths = (0..MOST_CUTS).map(|cuts| 0.25.powi(cuts));
        for length in lengths.take_while(|length| length * model.reduction > least) {
            let offset =
                |i: usize| probe.face(i).clamp(probe.x[i] + length * model.step[i]) - probe.x[i];
            if let Some(sample) = probe.sample(offset).await
                && probe.total_rise(&sample) < -least / 2.0
            {
                return Some(sample.step);
            }
        }
        None
    }

    pub(super) async fn check_gradient(&mut self) -> Result<(), Error> {
        let Self { probe, model, .. } = self;
        if probe.is_differenced() || model.is_confirmed && model.free.len() == probe.len() {
            return Ok(());
        }
        let is_suspect = |i: usize| !model.is_confirmed || model.free.binary_search(&i).is_err();
        // Far out, cancellation spoils a gradient that is written correctly.
        Box::pin(probe.check_gradient(is_suspect))
            .await
            .map_err(|wrong| probe.far_out().unwrap_or(wrong))
    }

    /// The cause of a run's failure to take `step`, if it is the gradient, a kink or noise.
    async fn diagnose(&mut self, step: &[f64]) -> Option<Error> {
        if let Err(wrong) = self.check_gradient().await {
            return Some(wrong);
        }
        let across = self.probe.random_direction(|probe, i| probe.scale[i]);
        if self.probe.is_kinked(step).await || self.probe.is_kinked(&across).await {
            return Some(self.failure(ErrorKind::Kink));
        }
        if self.probe.has_run_off(step) {
            return Some(self.probe.unbounded_along(step));
        }
        Box::pin(self.probe.remeasure_noise(step, 1.0)).await;
        self.noisy().filter(|_| self.is_within_noise(LOOSE))
    }

    fn noisy(&self) -> Option<Error> {
        let is_noisy = self.probe.is_noisy(self.model.variation, self.options.reduction);
        is_noisy.then(|| self.failure(ErrorKind::Noisy { noise: self.probe.noise() }))
    }

    /// The error for a point that has not passed, unless the lack of any minimum is the deeper cause.
    pub(super) fn failure(&self, kind: ErrorKind) -> Error {
        let Self { probe, options, .. } = self;
        let error = match probe.is_differenced() {
            true => Error::from(kind).noting(
                "differences may be the cause: supply the gradient, or use autodiff".into(),
            ),
            false => kind.into(),
        };
        probe.pole(1.0, options.reduction).or_else(|| probe.far_out()).unwrap_or(error)
    }

    /// `lower` is a move that is known to lead down. Without one, the advice is the Newton step.
    fn advise(self, lower: Option<Vec<f64>>, obstacle: Option<ErrorKind>) -> Verdict {
        let norm = self.probe.scaled_norm(lower.as_ref().unwrap_or(&self.model.step));
        let is_last =
            norm <= self.probe.usual_share && self.model.pivots().all(|line| !line.is_doubtful);
        let Self { probe, options, model: Model { step, reduction, factor, free, .. }, .. } = self;
        let (excess, noise) =
            (probe.compute_relative_step(&step) / options.tolerance, probe.noise());
        let obstacle =
            obstacle.map(Error::from).or_else(|| probe.far_out().filter(|_| options.is_final));
        let (is_verified, step) = (lower.is_some(), lower.unwrap_or(step));
        let Probe { intervals, diagonal, start: typical_x, .. } = probe;
        Verdict::Onward(Box::new(Advice {
            step,
            is_verified,
            is_last,
            reduction,
            excess,
            obstacle,
            noise,
            intervals,
            typical_x,
            diagonal,
            factor,
            free,
        }))
    }
}
