//! Watching a run, and stopping it.

use super::state::RunState;
use crate::base::BoxError;
use crate::base::prelude::*;
use crate::evaluator::ObserverInterest;
use core::marker::PhantomData;
use core::ops::ControlFlow;

/// A run at its start, or after a step.
#[non_exhaustive]
pub struct Progress<'a, T: Scalar = f64> {
    /// The iterate.
    pub x: &'a [T],
    /// The objective at `x`. Within an epoch of batches, the last batch's value before its step.
    pub value: T,
    /// The largest gradient entry, from the same evaluation as `value`.
    pub gradient_norm: T,
    /// Whether `value` is over all rows. On batches, that is at the start and after each epoch.
    pub all_rows: bool,
    /// The score of `x` on held-out data, if an observer gives one and `all_rows` holds.
    pub score: Option<f64>,
    /// How the last step was sized. It is zero at the start.
    ///
    /// | Method | `rate` |
    /// | --- | --- |
    /// | An update rule | The learning rate |
    /// | BFGS, L-BFGS, Newton, SQP, augmented Lagrangian | The step length that the line search accepted; 1 is the whole step |
    /// | Levenberg–Marquardt | The radius of the trust region, in the residuals' units |
    /// | Your own [`Solver`](crate::Solver) | What it passed to [`Iterates::accept`](crate::Iterates::accept) |
    pub rate: f64,
    /// The steps taken.
    pub iterations: u64,
    /// The whole passes through the rows. Without batches, the same as `iterations`.
    pub epochs: u64,
    /// The calls of the objective.
    pub evaluations: u64,
    #[allow(dead_code, reason = "only some features read it")]
    pub(crate) state: &'a RunState<'a, T>,
}

#[cfg(feature = "serde")]
impl<T: Scalar> Progress<'_, T> {
    /// The run's state at this iterate.
    pub fn checkpoint(&self) -> crate::checkpoint::Checkpoint<T> {
        crate::checkpoint::Checkpoint::new(super::resume::save_run(self.state))
    }
}

/// Something that watches a run. For a one-off, a closure will do: see [`Observers`].
///
/// ```
/// use std::ops::ControlFlow;
/// use thalweg::{BoxError, Observer, Optimizer, Progress, minimize_with};
///
/// struct Values(Vec<f64>);
///
/// impl Observer for Values {
///     fn observe(&mut self, progress: &Progress) -> Result<ControlFlow<()>, BoxError> {
///         self.0.push(progress.value);
///         Ok(ControlFlow::Continue(()))
///     }
/// }
///
/// let mut values = Values(Vec::new());
/// let optimizer = Optimizer::vanilla(0.1).max_iterations(3);
/// minimize_with(|x: &[f64]| x[0] * x[0], [8.0], optimizer, &mut values)?;
/// assert_eq!(values.0.len(), 4);
/// # Ok::<(), thalweg::Error>(())
/// ```
pub trait Observer<T: Scalar = f64> {
    /// Called at the start and after every step. `Break` ends the run at this iterate.
    ///
    /// # Errors
    ///
    /// An error ends the run.
    fn observe(&mut self, progress: &Progress<'_, T>) -> Result<ControlFlow<()>, BoxError>;

    /// Scores `x` for early stopping, as [`Validation`](crate::Validation) does. Lower is better.
    ///
    /// Called at the start and after each epoch. The first observer that gives a score decides.
    ///
    /// # Errors
    ///
    /// An error ends the run.
    fn score(&mut self, _x: &[T]) -> Result<Option<f64>, BoxError> {
        Ok(None)
    }

    /// Called with the last iterate when the run ends without an error.
    ///
    /// # Errors
    ///
    /// An error becomes the run's.
    fn finish(&mut self, _progress: &Progress<'_, T>) -> Result<(), BoxError> {
        Ok(())
    }

    /// Whether it needs to see the iterates within an epoch. If no observer does, most are skipped, and steps on
    /// batches can be quicker.
    fn sees_batches(&self) -> bool {
        true
    }

    #[doc(hidden)]
    fn interest(&self) -> ObserverInterest {
        if self.sees_batches() { ObserverInterest::Batches } else { ObserverInterest::Gradients }
    }
}

impl<T: Scalar, O: Observer<T> + ?Sized> Observer<T> for &mut O {
    fn observe(&mut self, progress: &Progress<'_, T>) -> Result<ControlFlow<()>, BoxError> {
        (**self).observe(progress)
    }

    fn score(&mut self, x: &[T]) -> Result<Option<f64>, BoxError> {
        (**self).score(x)
    }

    fn finish(&mut self, progress: &Progress<'_, T>) -> Result<(), BoxError> {
        (**self).finish(progress)
    }

    fn sees_batches(&self) -> bool {
        (**self).sees_batches()
    }

    fn interest(&self) -> ObserverInterest {
        (**self).interest()
    }
}

/// Anything that can watch a run. `Form` is inferred, and keeps the forms apart.
///
/// - An [`Observer`], or `&mut` one.
/// - A closure `|progress: &Progress| ..` that returns `()`, a `ControlFlow<()>` whose `Break` ends
///   the run, or a `Result` of either.
/// - A tuple of two to four of these. All are called, in order.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot observe a run",
    label = "not an accepted form of observer",
    note = "write a closure's parameter type, as in `|progress: &Progress| ..`, or `&Progress<f32>` for an `f32` run; it returns `()` or a `ControlFlow<()>`",
    note = "an `Observer`, `&mut` one, or a tuple of these works too"
)]
pub trait Observers<T: Scalar, Form> {
    #[doc(hidden)]
    fn for_each(&mut self, visit: &mut impl FnMut(&mut dyn Observer<T>));
}

pub(crate) fn get_max_interest<T: Scalar, Form>(
    observers: &mut impl Observers<T, Form>,
) -> ObserverInterest {
    let mut max_interest = ObserverInterest::Nothing;
    observers.for_each(&mut |observer| max_interest = max_interest.max(observer.interest()));
    max_interest
}

/// Calls every observer. The run stops if any asks, and fails with the first error.
#[inline]
pub(crate) fn notify_all<T: Scalar, Form>(
    observers: &mut impl Observers<T, Form>,
    mut call: impl FnMut(&mut dyn Observer<T>) -> Result<ControlFlow<()>, BoxError>,
) -> Result<ControlFlow<()>, BoxError> {
    let mut outcome = Ok(ControlFlow::Continue(()));
    observers.for_each(&mut |observer| match call(observer) {
        Ok(ControlFlow::Continue(())) => {}
        _ if outcome.is_err() => {}
        reply => outcome = reply,
    });
    outcome
}

#[inline]
pub(crate) fn find_first_score<T: Scalar, Form>(
    observers: &mut impl Observers<T, Form>,
    x: &[T],
) -> Result<Option<f64>, BoxError> {
    let mut score = Ok(None);
    observers.for_each(&mut |observer| {
        if let Ok(None) = score {
            score = observer.score(x);
        }
    });
    score
}

pub enum AsObserver {}
pub enum NoObserver {}
pub struct AsClosure<R>(PhantomData<R>);

impl<T: Scalar> Observers<T, NoObserver> for () {
    #[inline]
    fn for_each(&mut self, _: &mut impl FnMut(&mut dyn Observer<T>)) {}
}

impl<T: Scalar, O: Observer<T>> Observers<T, AsObserver> for O {
    #[inline]
    fn for_each(&mut self, visit: &mut impl FnMut(&mut dyn Observer<T>)) {
        visit(self);
    }
}

impl<T: Scalar, R: ObserverOutput, F: FnMut(&Progress<'_, T>) -> R> Observers<T, AsClosure<R>>
    for F
{
    #[inline]
    fn for_each(&mut self, visit: &mut impl FnMut(&mut dyn Observer<T>)) {
        struct Closure<F>(F);
        impl<T: Scalar, R: ObserverOutput, F: FnMut(&Progress<'_, T>) -> R> Observer<T> for Closure<F> {
            fn observe(&mut self, progress: &Progress<'_, T>) -> Result<ControlFlow<()>, BoxError> {
                (self.0)(progress).into_result()
            }
        }
        visit(&mut Closure(self));
    }
}

macro_rules! tuple {
    ($($observer:ident $form:ident $index:tt),+) => {
        impl<T: Scalar, $($form, $observer: Observers<T, $form>),+> Observers<T, ($($form,)+)> for ($($observer,)+) {
            #[inline]
            fn for_each(&mut self, visit: &mut impl FnMut(&mut dyn Observer<T>)) {
                $(self.$index.for_each(visit);)+
            }
        }
    };
}
tuple!(A FormA 0, B FormB 1);
tuple!(A FormA 0, B FormB 1, C FormC 2);
tuple!(A FormA 0, B FormB 1, C FormC 2, D FormD 3);

/// What an observing closure may return.
#[diagnostic::on_unimplemented(
    message = "an observing closure cannot return `{Self}`",
    note = "return `()`, or a `std::ops::ControlFlow<()>` whose `Break` ends the run"
)]
pub trait ObserverOutput {
    fn into_result(self) -> Result<ControlFlow<()>, BoxError>;
}

impl ObserverOutput for () {
    fn into_result(self) -> Result<ControlFlow<()>, BoxError> {
        Ok(ControlFlow::Continue(()))
    }
}

impl ObserverOutput for ControlFlow<()> {
    fn into_result(self) -> Result<ControlFlow<()>, BoxError> {
        Ok(self)
    }
}

impl<R: ObserverOutput, E: Into<BoxError>> ObserverOutput for Result<R, E> {
    fn into_result(self) -> Result<ControlFlow<()>, BoxError> {
        self.map_err(Into::into)?.into_result()
    }
}
