//! The limits on evaluations and time.

use crate::base::Stop;
use core::time::Duration;

/// Counts the calls of one function against `max_evaluations`, and the time against `max_time`.
#[derive(Clone, Copy)]
pub(crate) struct Budget {
    evaluation_count: u64,
    max_evaluations: u64,
    #[cfg(feature = "std")]
    deadline: Option<std::time::Instant>,
    /// False until the start is evaluated, so that even the shortest `max_time` leaves a point to return.
    pub enforces_deadline: bool,
}

impl Budget {
    #[cfg_attr(not(feature = "std"), expect(unused_variables, reason = "there is no clock"))]
    pub fn new(max_evaluations: Option<u64>, max_time: Option<Duration>) -> Self {
        Self {
            evaluation_count: 0,
            max_evaluations: max_evaluations.unwrap_or(u64::MAX),
            #[cfg(feature = "std")]
            deadline: max_time.and_then(|time| std::time::Instant::now().checked_add(time)),
            enforces_deadline: false,
        }
    }

    pub fn unlimited() -> Self {
        Self::new(None, None)
    }

    /// The same limits, after `evaluation_count` calls.
    pub fn with_count(self, evaluation_count: u64) -> Self {
        Self { evaluation_count, ..self }
    }

    #[inline]
    pub fn evaluation_count(&self) -> u64 {
        self.evaluation_count
    }

    #[inline]
    pub fn count_remaining(&self) -> u64 {
        self.max_evaluations.saturating_sub(self.evaluation_count)
    }

    /// Counts one evaluation.
    #[inline]
    pub(super) fn charge(&mut self) {
        self.evaluation_count += 1;
    }

    /// Fails with the limit that forbids `cost` more evaluations, if one does.
    #[inline]
    pub fn check(&self, cost: u64) -> Result<(), Stop> {
        if self.count_remaining() < cost {
            Err(Stop::MaxEvaluations)
        } else if self.enforces_deadline && self.is_past_deadline() {
            Err(Stop::MaxTime)
        } else {
            Ok(())
        }
    }

    #[inline]
    pub fn is_past_deadline(&self) -> bool {
        // Reading the clock panics on some targets, so it is read only under a deadline.
        #[cfg(feature = "std")]
        if let Some(deadline) = self.deadline {
            return std::time::Instant::now() >= deadline;
        }
        false
    }
}
