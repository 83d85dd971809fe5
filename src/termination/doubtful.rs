//! The directions that the model leaves in doubt, and what their searches add up to.

use super::check::{Check, Objection};
use super::distances::NEAR;
use super::line::Line;
use super::noise::SIGNIFICANT;
use super::probe::Probe;
use super::search::Finding;
use crate::base::ErrorKind;
use crate::base::prelude::*;
use crate::evaluator::LineShape;
use crate::linalg::add_multiple;

/// The most variables that are tried in pairs.
const MOST_REVERSED: usize = 4;

impl Check {
    /// Searches along one `line` of the model, or along a mixture of the doubtful ones, for more than
    /// a reduction that is already `known`.
    async fn search(&self, direction: &[f64], line: Option<&Line>, known: f64) -> Finding {
        let is_other = |other: &&Line| line.is_none_or(|line| !core::ptr::eq(line, *other));
        let across =
            Vec::from_iter(self.model.pivots().filter(|pivot| pivot.is_convex()).filter(is_other));
        let first = 2.0 * self.options.tolerance / self.probe.compute_relative_step(direction);
        Box::pin(self.probe.search(direction, &across, first, known)).await
    }

    /// Directions that no single line of the model shows to lead down.
    fn mixtures(&mut self) -> Vec<Vec<f64>> {
        let Self { probe, model, .. } = self;
        let mut mixtures = Vec::from_iter(model.leftmost_eigenvector(probe));
        if model.uncurved().count() > 1 {
            let [mut random, mut downhill] = [0; 2].map(|_| vec![0.0; probe.len()]);
            for Line { direction, section, .. } in model.uncurved() {
                let norm = probe.presumed_norm(direction).max(f64::MIN_POSITIVE);
                // A line leads away from a bound that it starts on, and is feasible only that way.
                let is_one_sided =
                    probe.leading(direction).any(|i| probe.room(i, -direction[i]) == 0.0);
                let weight = probe.random.weight();
                add_multiple(
                    &mut random,
                    if is_one_sided { weight.abs() } else { weight } / norm,
                    direction,
                );
                add_multiple(&mut downhill, -section.derivative / norm / norm, direction);
            }
            mixtures.extend([random, downhill, model.onward(probe)]);
        }
        // A supplied slope of zero may stand for a kink that falls faster than the penalty rises.
        let is_suspect = |probe: &Probe, i: usize| {
            probe.gradient[i] == 0.0 && probe.face(i).is_active() && !probe.is_fixed(i)
        };
        if (0..probe.region.l1.len()).any(|i| is_suspect(probe, i)) {
            mixtures.push(probe.random_direction(|probe, i| {
                if is_suspect(probe, i) { probe.scale[i] } else { 0.0 }
            }));
        }
        mixtures
    }

    /// Returns how many of them are flat.
    pub(super) async fn search_doubtful_directions(&mut self) -> Result<usize, Objection> {
        let mixtures = self.mixtures();
        if self.model.doubtful().next().is_some() {
            self.probe.measure_noise().await;
        }
        let Self { probe, model, options, .. } = &*self;
        let (mut flat, mut responds) = (0, model.has_convex_line || model.free.len() < probe.len());
        let mut level = Vec::new();
        let known = if self.is_close_enough() { model.reduction } else { 0.0 };
        let lines = model.doubtful().map(|line| (&line.direction, Some(line)));
        for (direction, line) in lines.chain(mixtures.iter().map(|mixture| (mixture, None))) {
            if line.is_some_and(|line| options.blames_the_data(probe, line)) {
                (flat, responds) = (flat + 1, true);
                continue;
            }
            let is_irregular = line.is_some_and(|line| line.section.shape == LineShape::Irregular);
            let is_kinked = async || is_irregular && probe.is_kinked(direction).await;
            match self.search(direction, line, known).await {
                Finding::Lower(step) if options.blames_the_data_for(probe, &step) => {}
                Finding::Lower(step) => {
                    let is_stationary = probe.scaled_norm(&model.step) <= NEAR
                        && line.is_none_or(|line| {
                            line.section.curvature < 0.0 || line.section.derivative == 0.0
                        });
                    let saddle = is_stationary.then_some(ErrorKind::Saddle);
                    return Err(Objection::Lower(
                        step,
                        if is_kinked().await { Some(ErrorKind::Kink) } else { saddle },
                    ));
                }
                Finding::Asymptote => return Err(probe.unbounded_along(direction).into()),
                Finding::Level { responds: rises } => {
                    level.extend(line.filter(|_| !rises));
                    (flat, responds) = (flat + usize::from(line.is_some()), responds || rises)
                }
                // At a kink, every direction that was tried can rise while one between them falls.
                Finding::Rises if model.free.len() > 1 && is_kinked().await => {
                    return Err(self.failure(ErrorKind::Kink).into());
                }
                Finding::Rises if line.is_some_and(|line| self.may_hide_a_way_down(line)) => {
                    return Err(Objection::Unknown(direction.clone()));
                }
                Finding::Rises => responds = true,
                Finding::Unknown => return Err(Objection::Unknown(direction.clone())),
            }
        }
        if let Some(step) = self.search_the_mirror_image(&level).await {
            return Err(Objection::Lower(step, Some(ErrorKind::Saddle)));
        }
        if responds { Ok(flat) } else { Err(Error::from(ErrorKind::Flat).into()) }
    }

    /// Two variables without effect can hide each other, as the factors of a·e^(−1/τ) do for a small τ.
    /// So the others are searched again, with the sign of each wholly `level` one reversed.
    async fn search_the_mirror_image(&self, level: &[&Line]) -> Option<Vec<f64>> {
        let Self { probe, model, .. } = self;
        let least = SIGNIFICANT * probe.noise();
        let is_idle = |line: &&Line| probe.is_idle(&line.direction, least);
        for &reversed in level.iter().filter(|line| is_idle(line)).take(MOST_REVERSED) {
            let mut offset = vec![0.0; probe.len()];
            probe.leading(&reversed.direction).for_each(|i| offset[i] = -2.0 * probe.x[i]);
            let others = model.uncurved().filter(|other| !core::ptr::eq(*other, reversed));
            for Line { direction, .. } in others.take(MOST_REVERSED) {
                if let Some(step) = Box::pin(probe.look_outwards(&offset, direction, least)).await {
                    return Some(step);
                }
            }
        }
        None
    }

    /// Whether the rise along a line may be only that of the earlier lines. The search cannot keep to
    /// the floor of one curved valley within another. Differences may be too rough to make the line
    /// conjugate, though a degenerate minimum has that effect too.
    fn may_hide_a_way_down(&self, line: &Line) -> bool {
        let Self { probe, model, .. } = self;
        let is_uneven = |line: &Line| line.section.shape == LineShape::Irregular && !line.is_skew;
        let is_degenerate = model.lines.iter().any(is_uneven) || probe.may_be_an_answer();
        !self.is_at_limit
            && (is_uneven(line) && model.pivots().any(|pivot| pivot.is_bent)
                || line.is_skew && probe.is_differenced() && !is_degenerate)
    }

    /// Newton's method only creeps along a curved valley, while the search by values follows it.
    pub(super) async fn follow_the_valley(&self) -> Result<(), Objection> {
        let length = |line: &Line| {
            line.section.newton_step().abs() * self.probe.presumed_norm(&line.direction)
        };
        let lines = self.model.doubtful().filter(|line| line.is_pivot);
        let Some(line) = lines.max_by(|a, b| length(a).total_cmp(&length(b))) else {
            return Ok(());
        };
        match self.search(&line.direction, Some(line), self.model.reduction).await {
            Finding::Lower(step) => Err(Objection::Lower(step, None)),
            _ => Ok(()),
        }
    }

    /// A move down a direction whose curvature is clearly negative.
    pub(super) async fn leave_a_saddle(&self) -> Option<Vec<f64>> {
        for direction in self.model.concave_directions(&self.probe).await {
            if let Finding::Lower(step) = self.search(&direction, None, 0.0).await {
                return Some(step);
            }
        }
        None
    }
}
