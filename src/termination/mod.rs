//! The optimality check. A method only suspects that it has finished; this finds the evidence, or a
//! way on, or the cause of the failure. docs/design.md gives it as one algorithm.

mod check;
mod directions;
mod distances;
mod doubtful;
mod gauss_newton;
mod gradient;
pub(crate) mod kkt;
mod krylov;
mod limit;
mod line;
mod measurement;
mod model;
mod noise;
mod probe;
mod search;
mod shape;
mod sizes;
mod task;
mod unbounded;
mod valley;
mod walk;

pub(crate) use directions::Directions;
pub(crate) use gauss_newton::GaussNewton;
pub(crate) use probe::Probe;
pub use shape::Shape;
pub(crate) use task::Task;
pub(crate) use unbounded::{has_diverging_iterates, has_diverging_values, unbounded};

use crate::base::Evidence;
use crate::base::prelude::*;
use crate::evaluator::DifferenceSteps;
use crate::linalg::dot;
use crate::problem::DataRounding;
use line::Line;

/// The most free variables that a routine check probes one by one.
pub(crate) const DENSE_LIMIT: usize = 32;

/// The most Hessian products in one solve of a routine check.
pub(crate) const MOST_PRODUCTS: u64 = 30;

/// What the run asks of the check.
#[derive(Default)]
pub(crate) struct Options {
    /// The Newton step that passes, as a share of each variable's size.
    pub tolerance: f64,
    /// How far the value may be above a verified minimum. It adds to the test of the step, and never replaces it.
    pub max_remaining_reduction: f64,
    /// The Newton step that passes whatever it predicts, as a share of each variable itself.
    pub digits: f64,
    /// Whether progress has stopped, so that the noise may be what stopped it.
    pub is_stalled: bool,
    /// Whether the method can go on from any point, and has taken far more steps than is usual for it.
    pub can_jump: bool,
    pub is_long: bool,
    /// Whether the run ends with this check.
    pub is_final: bool,
    /// How far the value has fallen since the start.
    pub reduction: f64,
    /// The most free variables to probe one by one: at once, and if conjugate gradients are slow.
    pub dense_limit: usize,
    pub dense_limit_if_slow: usize,
    pub most_products: u64,
    /// Whether variables that rest on their bounds are measured too.
    pub ignores_bounds: bool,
    pub data_rounding: Option<DataRounding>,
    /// The method's own model of a sum of squares.
    pub gauss_newton: Option<Box<GaussNewton>>,
}

impl Options {
    /// Whether a line is nearly singular, and a fit owes its slope to the rounding of its data.
    fn blames_the_data(&self, probe: &Probe, Line { direction, section, .. }: &Line) -> bool {
        self.data_rounding.as_ref().is_some_and(|data| {
            data.explains(
                probe.value,
                section.derivative,
                section.curvature / dot(direction, direction),
                direction,
            )
        })
    }

    /// The same for a `step` that lowers the value.
    fn blames_the_data_for(&self, probe: &Probe, step: &[f64]) -> bool {
        self.data_rounding
            .as_ref()
            .is_some_and(|data| data.explains(probe.value, probe.slope(step), 0.0, step))
    }
}

pub(crate) enum Verdict {
    Minimum(Evidence),
    Onward(Box<Advice>),
    Fault(Error),
    /// No fault was found behind an outcome that is already decided. The curvature is the greatest,
    /// if that was asked for.
    Sound {
        curvature: f64,
    },
}

/// What a method can learn from a point that is no minimum.
pub(crate) struct Advice {
    /// The way on, and whether the whole of it is known to lead down.
    pub step: Vec<f64>,
    pub is_verified: bool,
    /// Whether the point that it reaches should be checked at once.
    pub is_last: bool,
    /// The reduction that the Newton step predicts.
    pub reduction: f64,
    /// How many times too long the Newton step is.
    pub excess: f64,
    /// What keeps a method that only follows the gradient from taking the step.
    pub obstacle: Option<Error>,
    pub noise: f64,
    pub intervals: Option<DifferenceSteps>,
    /// The run's start, in which an entry that stood for zero is replaced by its variable's measured size.
    pub typical_x: Vec<f64>,
    /// About Hᵢᵢ. Zero where it is unknown.
    pub diagonal: Vec<f64>,
    /// The rows of K, one for each of the `free` variables or none, where KᵀK is about H.
    pub factor: Vec<f64>,
    pub free: Vec<usize>,
}

/// What a run can ask about a point.
pub(crate) enum Question {
    /// Whether it is a local minimum.
    Minimum(Options),
    /// Whether any curvature is clearly negative.
    Saddle(Options),
    /// Whether the gradient is wrong, and perhaps the greatest curvature.
    Audit { wants_curvature: bool },
}

/// Not generic and not inlined, so that the check is compiled once, and not in every user's crate.
#[inline(never)]
pub(crate) fn ask(probe: Probe, question: Question) -> Task<Verdict> {
    let channel = probe.channel.clone();
    match question {
        Question::Minimum(options) => Task::new(channel, check::check(probe, options)),
        Question::Saddle(options) => Task::new(channel, check::check_curvature(probe, options)),
        Question::Audit { wants_curvature } => Task::new(channel, audit(probe, wants_curvature)),
    }
}

/// Looks for a wrong gradient behind an outcome that is already decided.
async fn audit(probe: Probe, wants_curvature: bool) -> Verdict {
    let Some(mut probe) = probe.evaluated().await else { return Verdict::Sound { curvature: 0.0 } };
    if !probe.is_differenced()
        && let Err(wrong) = probe.check_gradient(|_| true).await
    {
        return Verdict::Fault(wrong);
    }
    Verdict::Sound {
        curvature: if wants_curvature { krylov::greatest_curvature(&mut probe).await } else { 0.0 },
    }
}

/// Defines the same for questions outside a run. Each answers `None` if the point is not finite.
macro_rules! examinations {
    ($($name:ident: $work:path => $Answer:ty;)+) => {$(
        #[inline(never)]
        pub(crate) fn $name(probe: Probe) -> Task<Option<$Answer>> {
            Task::new(probe.channel.clone(), async move { Some($work(probe.evaluated().await?).await) })
        }
    )+};
}

examinations! {
    check_gradient: check_whole_gradient => Result<(), Error>;
    classify: shape::classify => Shape;
    conjugate_directions: directions::conjugate_directions => Option<Directions>;
    difference_intervals: directions::difference_intervals => DifferenceSteps;
}

/// Holds the whole gradient against the values.
async fn check_whole_gradient(mut probe: Probe) -> Result<(), Error> {
    let all: Vec<usize> = (0..probe.len()).collect();
    if all.len() > DENSE_LIMIT {
        krylov::inverse_diagonal(&mut probe, &all).await;
        return probe.check_gradient(|_| true).await;
    }
    for entry in all {
        probe.check_gradient(|i| i == entry).await?;
    }
    Ok(())
}
