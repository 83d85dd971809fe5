//! The functions that likelihoods need, and the user's own.

use super::Var;
use core::f64::consts::{FRAC_2_SQRT_PI, PI};

impl Var {
    /// A function of your own, from its `value` and its slope with respect to each argument.
    ///
    /// ```
    /// use thalweg::{Objective, Var, autodiff};
    ///
    /// let cube = |x: Var| Var::with_slopes(x.value().powi(3), [(x, 3.0 * x.value().powi(2))]);
    /// let mut gradient = [0.0];
    /// autodiff(|x| cube(2.0 * x[0])).value_and_gradient(&[1.0], &mut gradient)?;
    /// assert_eq!(gradient, [24.0]);
    /// # Ok::<(), thalweg::BoxError>(())
    /// ```
    pub fn with_slopes(value: f64, arguments: impl IntoIterator<Item = (Self, f64)>) -> Self {
        Self::sum_of(arguments.into_iter().map(|(argument, slope)| argument.chain(0.0, slope)))
            .chain(value, 1.0)
    }

    /// ln |Γ(x)|. The logarithm of k! is `ln_gamma` of k + 1.
    #[must_use]
    pub fn ln_gamma(self) -> Self {
        self.chain(libm::lgamma(self.value), digamma(self.value))
    }

    /// The error function.
    #[must_use]
    pub fn erf(self) -> Self {
        self.chain(libm::erf(self.value), self.slope_of_erf())
    }

    /// 1 − erf(x), which keeps its digits for large x.
    #[must_use]
    pub fn erfc(self) -> Self {
        self.chain(libm::erfc(self.value), -self.slope_of_erf())
    }

    fn slope_of_erf(self) -> f64 {
        FRAC_2_SQRT_PI * (-self.value * self.value).exp()
    }

    /// ln Σ exp(termᵢ), with no overflow. It is −∞ for no terms.
    pub fn log_sum_exp(terms: &[Self]) -> Self {
        let max = terms.iter().map(|term| term.value).fold(f64::NEG_INFINITY, f64::max);
        let shift = if max == f64::NEG_INFINITY { 0.0 } else { max };
        let shifted_exp =
            |term: &Self| if term.value == shift { 1.0 } else { (term.value - shift).exp() };
        // The largest term is exactly 1. Summing the others apart keeps their digits for `ln_1p`.
        let max_index = terms.iter().position(|term| term.value == max);
        let others = terms.iter().enumerate().filter(|&(index, _)| Some(index) != max_index);
        let remainder: f64 = others.map(|(_, term)| shifted_exp(term)).sum();
        let derivative = |term: &Self| shifted_exp(term) / (1.0 + remainder);
        Self::with_slopes(
            max + remainder.ln_1p(),
            terms.iter().map(|term| (*term, derivative(term))),
        )
    }
}

/// The slope of ln Γ, by reflection, recurrence and the asymptotic series (Abramowitz and Stegun, 6.3).
fn digamma(mut x: f64) -> f64 {
    /// B₂ₖ/2k. From x = 10 on, the next term is below the last digit.
    const SERIES: [f64; 7] = [
        1.0 / 12.0,
        -1.0 / 120.0,
        1.0 / 252.0,
        -1.0 / 240.0,
        1.0 / 132.0,
        -691.0 / 32760.0,
        1.0 / 12.0,
    ];
    if x <= 0.0 {
        // The distance to the nearest pole is exact, and the tangent has a period of π.
        return digamma(1.0 - x) - PI / (PI * (x - x.round())).tan();
    }
    let mut sum = 0.0;
    while x < 10.0 {
        (sum, x) = (sum - x.recip(), x + 1.0);
    }
    let tail = SERIES.iter().rev().fold(0.0, |tail, term| (tail + term) / (x * x));
    sum + x.ln() - 0.5 / x - tail
}
