//! `Rate::auto()` on full gradients.
//!
//! The rate follows the curvature along the last step, with its growth limited as by Malitsky and Mishchenko (2020).
//! Momentum restarts whenever it points uphill (O'Donoghue and Candès, 2015).

use crate::base::prelude::*;
use crate::base::stored;
use crate::linalg::sum_terms;
use crate::problem::Region;
use crate::rules::RuleState;
use crate::solver::iterates::Iterates;
use crate::step::safeguard_contraction;

/// The steps in a row that may be rejected. Each at least halves the rate.
const MAX_REJECTIONS: u64 = 400;

#[derive(Clone, Default)]
pub(super) struct AutoRate {
    /// Zero until the first step.
    rate: f64,
    /// The ratio of the last two rates. Infinite during the first step.
    growth: f64,
    rejection_count: u64,
}

stored!(AutoRate { "rate": rate, "growth": growth, "rejections": rejection_count });

impl AutoRate {
    pub fn choose_rate<T: Scalar>(&mut self, iterates: &Iterates<T>) -> f64 {
        if self.rate == 0.0 {
            // The first step only measures the curvature: it is safely short, yet well above rounding.
            let step_norm = T::EPSILON.powf(0.25) * iterates.compute_current_size();
            self.rate = step_norm / iterates.current.gradient_norm.as_f64();
            self.growth = f64::INFINITY;
        }
        self.rate = self.rate.min(T::max_value().as_f64());
        self.rate
    }

    pub fn is_exhausted(&self) -> bool {
        self.rejection_count >= MAX_REJECTIONS
    }

    /// Sets the next rate from the evaluated trial, and returns whether to accept that trial.
    pub fn update<T: Scalar>(
        &mut self,
        iterates: &Iterates<T>,
        region: &Region,
        rule: &mut RuleState<T>,
    ) -> bool {
        let Iterates { start, current, trial, .. } = iterates;
        let is_first_step = self.growth.is_infinite();
        let margin = if rule.buffers.is_empty() {
            1.0
        } else if is_first_step {
            // The second step starts with no momentum, so it can aim at the minimum along its line.
            (self.rate * current.gradient_norm.as_f64() / iterates.compute_step_norm()).min(1.0)
        } else {
            0.8
        };
        // A run that has stopped improving gets an ever larger margin.
        let idle_factor = (1 + iterates.count_idle_epochs() / 64) as f64;
        let max_growth = margin * self.estimate_growth_limit(iterates) / idle_factor;
        if !trial.is_finite() || trial.value > start.value && max_growth < 1.0 {
            self.rate *= safeguard_contraction(max_growth);
            self.growth = 0.0;
            self.rejection_count += 1;
            rule.restart();
            return false;
        }

        let derivative = sum_terms(
            [&current.x[..], &trial.x, &trial.gradient],
            #[inline(always)]
            |[x0, x1, g1]| (x1 - x0) * g1,
        );
        let is_uphill =
            derivative + region.compute_penalty(&trial.x) > region.compute_penalty(&current.x);
        if is_uphill || is_first_step {
            rule.restart();
        }
        self.growth = (1.0 + self.growth).sqrt().min(1e6).min(max_growth);
        self.rate *= self.growth;
        self.rejection_count = 0;
        true
    }

    /// The inverse curvature along the last step, divided by the rate: sᵀy/yᵀy, or ‖s‖/‖y‖ if sᵀy ≤ 0.
    fn estimate_growth_limit<T: Scalar>(
        &self,
        Iterates { current, trial, .. }: &Iterates<T>,
    ) -> f64 {
        let rate = self.rate;
        let vectors = [&current.x[..], &trial.x, &current.gradient, &trial.gradient];
        // Scaling y by the rate keeps its square in range. A variable at an active bound does not count.
        let sy = sum_terms(
            vectors,
            #[inline(always)]
            move |[x0, x1, g0, g1]| (x1 - x0) * (rate * (g1 - g0)),
        );
        let yy = sum_terms(
            vectors,
            #[inline(always)]
            move |[x0, x1, g0, g1]| if x0 == x1 { 0.0 } else { (rate * (g1 - g0)).powi(2) },
        );
        if sy > 0.0 {
            return sy / yy;
        }
        let ss = sum_terms(
            [&current.x[..], &trial.x],
            #[inline(always)]
            |[x0, x1]| (x1 - x0) * (x1 - x0),
        );
        (ss / yy).sqrt()
    }
}
