//! The observer through which a standardised run reports to the user's observers.

use super::standardization::Standardization;
use crate::base::BoxError;
use crate::base::prelude::*;
use crate::driver::{
    Observer, Observers, Progress, find_first_score, get_max_interest, notify_all,
};
use crate::evaluator::ObserverInterest;
use core::marker::PhantomData;
use core::ops::ControlFlow;

/// Converts `x` and `value` to the user's units, and stops a run whose loss proves that the classes are separable.
pub(super) struct FitObserver<'a, T, O, Form> {
    observers: O,
    form: PhantomData<Form>,
    standardization: &'a Standardization<T>,
    /// The buffer for the point in the user's units.
    x: Vec<T>,
    /// The standardised loss below which the run stops, or −∞.
    separation_threshold: f64,
    interest: ObserverInterest,
}

impl<'a, T: Scalar, Form, O: Observers<T, Form>> FitObserver<'a, T, O, Form> {
    pub fn new(
        mut observers: O,
        standardization: &'a Standardization<T>,
        variable_count: usize,
        separation_threshold: f64,
    ) -> Self {
        let min_interest = match separation_threshold.is_finite() {
            true => ObserverInterest::Values,
            false => ObserverInterest::Nothing,
        };
        Self {
            interest: get_max_interest(&mut observers).max(min_interest),
            observers,
            form: PhantomData,
            standardization,
            x: vec![T::zero(); variable_count],
            separation_threshold,
        }
    }

    /// Calls `notify` for each of the user's observers, with `progress` in the user's units.
    #[inline]
    fn forward_progress(
        &mut self,
        progress: &Progress<'_, T>,
        notify: impl Fn(&mut dyn Observer<T>, &Progress<'_, T>) -> Result<ControlFlow<()>, BoxError>,
    ) -> Result<ControlFlow<()>, BoxError> {
        notify_all(&mut self.observers, |observer| {
            self.standardization.unstandardize_point(progress.x, &mut self.x);
            let value = T::from_f64(progress.value.as_f64() * self.standardization.value_unit);
            notify(observer, &Progress { x: &self.x, value, ..*progress })
        })
    }
}

impl<T: Scalar, Form, O: Observers<T, Form>> Observer<T> for FitObserver<'_, T, O, Form> {
    #[inline]
    fn observe(&mut self, progress: &Progress<'_, T>) -> Result<ControlFlow<()>, BoxError> {
        let flow =
            self.forward_progress(progress, |observer, progress| observer.observe(progress))?;
        let is_training_loss = progress.all_rows && progress.score.is_none();
        let is_separable = is_training_loss && progress.value.as_f64() < self.separation_threshold;
        Ok(if is_separable { ControlFlow::Break(()) } else { flow })
    }

    fn interest(&self) -> ObserverInterest {
        self.interest
    }

    fn score(&mut self, x: &[T]) -> Result<Option<f64>, BoxError> {
        self.standardization.unstandardize_point(x, &mut self.x);
        find_first_score(&mut self.observers, &self.x)
    }

    fn finish(&mut self, progress: &Progress<'_, T>) -> Result<(), BoxError> {
        self.forward_progress(progress, |observer, progress| {
            observer.finish(progress).map(ControlFlow::Continue)
        })
        .map(drop)
    }
}
