//! What can go wrong, and what to do about it.

use crate::base::prelude::*;
use crate::base::{Solution, Stop};

/// Any error, as objectives, rules and observers report it. `"text".into()` makes one.
pub type BoxError = Box<dyn core::error::Error + Send + Sync>;

/// A run that failed, or was refused. The message names the cause and the remedy.
///
/// ```
/// use thalweg::{ErrorKind, Optimizer, minimize};
///
/// let square = |x: &[f64]| x[0] * x[0];
/// let error = minimize(square, [8.0], Optimizer::vanilla(10.0)).unwrap_err();
/// assert_eq!(error.best().unwrap().x, [8.0]);
///
/// let ErrorKind::Diverged { suggested_rate, .. } = *error.kind() else { panic!("{error}") };
/// assert!(minimize(square, [8.0], Optimizer::vanilla(suggested_rate))?.converged());
/// # Ok::<(), thalweg::Error>(())
/// ```
#[derive(thiserror::Error)]
#[error(transparent)]
pub struct Error(Box<Details>);

#[derive(Debug, thiserror::Error)]
#[error("{kind}{note}")]
struct Details {
    kind: ErrorKind,
    /// What the message adds to that of the kind.
    note: String,
    source: Option<BoxError>,
    best: Option<Solution>,
}

/// The cause of an [`Error`], for programs that react to it.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A setting, the start or the data cannot be used.
    #[error("{0}")]
    BadInput(String),

    /// A value, a gradient or an update is NaN or infinite.
    #[error("{0}")]
    NotFinite(String),

    /// The steps grow instead of shrinking.
    #[error(
        "the run diverges: rate {rate:?} is too large for this objective; try {suggested_rate:e}, \
         or Optimizer::auto(), which needs no rate{}",
        order_hint(*.swapped)
    )]
    #[non_exhaustive]
    Diverged {
        /// The rate of the last step.
        rate: f64,
        /// A rate that is stable for the curvature seen.
        suggested_rate: f64,
        /// Whether `beta` and `rate` look as if they were given in the wrong order.
        swapped: bool,
    },

    /// The steps neither grow nor shrink.
    #[error(
        "the run bounces back and forth without settling: rate {rate:?} is too large to \
         converge; try {suggested_rate:e}, a falling schedule, or Optimizer::auto()"
    )]
    #[non_exhaustive]
    Oscillating {
        /// The rate of the last step.
        rate: f64,
        /// A rate that is stable for the curvature seen.
        suggested_rate: f64,
    },

    /// The steps are too small to move `x`.
    #[error(
        "the gradient vanishes for rate {rate:?}: the steps barely move x, which is not at a \
         minimum; {}, or use Optimizer::auto(), which needs no rate",
        small_rate_remedy(*.scheduled)
    )]
    #[non_exhaustive]
    RateTooSmall {
        /// The rate of the last step.
        rate: f64,
        /// Whether a schedule has brought it down that far.
        scheduled: bool,
    },

    /// [`Rate::auto`](crate::Rate::auto) found no rate that makes progress.
    #[error(
        "no one rate makes progress, most likely because the objective is far steeper in some \
         directions than in others; use Optimizer::auto(), or rescale the variables"
    )]
    NoRate,

    /// Weight decay keeps the run from a stationary point.
    #[error(
        "the run cannot converge, because weight decay holds x away from the minimum; set \
         max_iterations() or patience() to say when it ends, or add the penalty to the objective"
    )]
    Decayed,

    /// The supplied gradient disagrees with the values.
    #[error(
        "the gradient disagrees with the values: entry {entry} is {supplied:.5e}, but the values \
         have slope {measured:.5e} there; correct that entry, or pass a closure that returns only \
         the value"
    )]
    #[non_exhaustive]
    WrongGradient {
        /// The index of a wrong entry. There may be others.
        entry: usize,
        /// The slope that the objective reported.
        supplied: f64,
        /// The slope of its values.
        measured: f64,
    },

    /// The slope jumps at the point where progress stopped.
    #[error(
        "progress stopped at a kink, where the slope jumps; Error::best() may be the minimum, but \
         no gradient can show it; smooth the kink, state it with bounds() or l1(), or start elsewhere"
    )]
    Kink,

    /// Noise in the values hides any further descent.
    #[error(
        "progress stopped because the values are noisy, by about {noise:.1e}; no lower value \
         can be told from that at Error::best(); compute the objective more precisely, or set a tolerance()"
    )]
    #[non_exhaustive]
    Noisy {
        /// The size of the noise seen.
        noise: f64,
    },

    /// The value falls without end, or only levels out towards infinity. The message names the variables.
    #[error(
        "the objective is unbounded below, or has no minimum in this direction: the value keeps \
         falling, or only levels out as variables run off; check its sign, add bounds() or a \
         penalty, or start nearer"
    )]
    Unbounded,

    /// The objective does not respond to any variable where the run ended.
    #[error(
        "the objective is flat here: no variable changes its value, so nothing shows that this is a \
         minimum; start where it responds, such as near the data's peak or away from zero"
    )]
    Flat,

    /// No point nearby meets the constraints. The message names those that conflict.
    #[error(
        "the constraints cannot all be met near here, and Error::best() has the least violation found; check their \
         limits and the bounds, or start elsewhere"
    )]
    Infeasible,

    /// An update rule has come to rest where the gradient vanishes, though lower points are near.
    #[error(
        "the run rests on a summit, saddle or plateau: the gradient vanishes, but the value is lower \
         nearby; start beside this point, or use Optimizer::auto(), which leaves it"
    )]
    Saddle,

    /// No step lowers the value, though the point is not stationary.
    #[error(
        "progress stopped at a point that is not stationary; the objective may jump or be \
         undefined next to Error::best(); give its domain with bounds(), centre and rescale the \
         variables, or start elsewhere"
    )]
    Stalled,

    /// A run with no budget reached the built-in limit.
    #[error(
        "no convergence within the safety cap of {iterations} iterations; if the objective is \
         bounded below, {remedy}, or set max_iterations() to choose the budget"
    )]
    #[non_exhaustive]
    SafetyCap {
        /// The iterations taken.
        iterations: u64,
        /// What speeds this method up.
        remedy: &'static str,
    },

    /// A regression of classes or counts has no best fit.
    #[error("{0}")]
    Separable(&'static str),

    /// A checkpoint cannot be saved, loaded or resumed.
    #[error("{0}")]
    Checkpoint(String),

    /// The objective returned an error, which is the [`source`](core::error::Error::source).
    #[error("the objective failed: {0}")]
    Objective(String),

    /// An observer returned an error, which is the [`source`](core::error::Error::source).
    #[error("an observer failed: {0}")]
    Observer(String),
}

fn small_rate_remedy(scheduled: bool) -> &'static str {
    match scheduled {
        true => {
            "the schedule fell too soon; raise the rate of its later steps, set max_iterations()"
        }
        false => "raise the rate",
    }
}

fn order_hint(swapped: bool) -> &'static str {
    match swapped {
        true => {
            "; check the order of the arguments too: beta comes first, as in momentum(0.9, 0.01)"
        }
        false => "",
    }
}

impl Error {
    /// The cause.
    pub fn kind(&self) -> &ErrorKind {
        &self.0.kind
    }

    /// The lowest finite point that the run reached. It is never worse than the start.
    ///
    /// `None` if the run failed before it had a finite value and gradient.
    pub fn best(&self) -> Option<&Solution<f64>> {
        self.0.best.as_ref()
    }

    /// Wraps another program's error, whose text completes the message.
    pub(crate) fn caused_by(kind: impl FnOnce(String) -> ErrorKind, source: BoxError) -> Self {
        let mut error = Self::from(kind(source.to_string()));
        error.0.source = Some(source);
        error
    }

    pub(crate) fn noting(mut self, note: String) -> Self {
        self.0.note = format!("; {note}");
        self
    }

    pub(crate) fn with_best(mut self, best: Solution) -> Self {
        self.0.best = Some(Solution { stop: Stop::Failed, ..best });
        self
    }
}

impl From<ErrorKind> for Error {
    #[cold]
    fn from(kind: ErrorKind) -> Self {
        Self(Box::new(Details { kind, note: String::new(), source: None, best: None }))
    }
}

/// Shows the message, since this is what `unwrap` and a `?` in `main` print.
impl core::fmt::Debug for Error {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        write!(f, "{self}")
    }
}

/// Returns a [`ErrorKind::BadInput`] with this message unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::base::Error::from($crate::base::ErrorKind::BadInput(format!($($message)+))).into());
        }
    };
}
pub(crate) use require;

/// The error for arrays that [`Stored::load`](super::Stored::load) has refused.
pub(crate) fn incompatible_state() -> Error {
    let message = "the checkpoint's state does not fit this optimizer; resume with the same rule settings and history";
    ErrorKind::Checkpoint(message.into()).into()
}
