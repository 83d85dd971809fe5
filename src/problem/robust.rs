//! Losses that outliers cannot dominate.

use crate::base::prelude::*;
use crate::base::require;

/// A loss that replaces a squared residual r², and grows more slowly beyond `width`.
///
/// Each is width²·ρ(z) with z = (r/width)², which is about r² for small r. `width` is in the
/// residuals' units, as SciPy's `f_scale` is. One to two standard deviations of the good data suits.
///
/// ```
/// use thalweg::{Optimizer, Robust, minimize, residuals};
///
/// let readings = [0.0, 1.0, 2.0, 3.0, 50.0];
/// let errors = residuals(5, |x: &[f64], r: &mut [f64]| {
///     r.iter_mut().zip(readings).for_each(|(r, reading)| *r = x[0] - reading);
/// });
/// let centre = minimize(errors.loss(Robust::huber(2.0)), [0.0], Optimizer::auto())?;
/// assert!((centre.x[0] - 2.0).abs() < 1e-6);
/// # Ok::<(), thalweg::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Robust {
    kind: Kind,
    width: f64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Huber,
    SoftL1,
    Cauchy,
}

/// A loss at one residual r.
#[derive(Clone, Copy)]
pub(crate) struct LossDerivatives {
    pub loss: f64,
    /// Its derivative divided by 2r, and half of its second derivative. Both are 1 for r² itself.
    pub weight: f64,
    pub curvature: f64,
}

impl Robust {
    /// ρ = z up to 1, and 2√z − 1 beyond: square within the width, and straight outside it.
    pub fn huber(width: f64) -> Self {
        Self { kind: Kind::Huber, width }
    }

    /// ρ = 2(√(1 + z) − 1): a smooth form of Huber's loss.
    pub fn soft_l1(width: f64) -> Self {
        Self { kind: Kind::SoftL1, width }
    }

    /// ρ = ln(1 + z). It all but ignores far outliers, but is not convex, so it needs a fair start.
    pub fn cauchy(width: f64) -> Self {
        Self { kind: Kind::Cauchy, width }
    }

    /// The same loss for residuals that are divided by `unit`.
    pub(crate) fn in_units(self, unit: f64) -> Self {
        Self { width: self.width / unit, ..self }
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        require!(
            self.width > 0.0 && self.width.is_normal(),
            "the width of a robust loss must be above 0 and finite, but it is {:?}",
            self.width
        );
        Ok(())
    }

    #[inline]
    pub(crate) fn at(&self, residual: f64) -> LossDerivatives {
        let (size, width) = (residual.abs(), self.width);
        let (loss, weight, curvature) = match self.kind {
            Kind::Huber if size <= width => (size * size, 1.0, 1.0),
            Kind::Huber => (width * (2.0 * size - width), width / size, 0.0),
            Kind::SoftL1 => {
                let weight = (size / width).hypot(1.0).recip();
                (2.0 * size * (size * weight) / (1.0 + weight), weight, weight.powi(3))
            }
            Kind::Cauchy => {
                let z = (size / width).powi(2);
                let weight = (1.0 + z).recip();
                (width * (width * z.ln_1p()), weight, weight * (2.0 * weight - 1.0))
            }
        };
        LossDerivatives { loss, weight, curvature }
    }
}

/// With a known σ, a residual is an outlier beyond both the loss's width and this many σ.
const OUTLIER_THRESHOLD: f64 = 3.0;

/// Weighted sums over residuals r, where ψ(r) is half of the loss's derivative.
#[derive(Clone, Copy, Default)]
struct InfluenceSums {
    count: f64,
    /// Σψ², Σψ′ and Σψ′².
    squares: f64,
    derivatives: f64,
    squared_derivatives: f64,
}

impl InfluenceSums {
    fn add(&mut self, weight: f64, influence: f64, derivative: f64) {
        self.count += weight;
        self.squares += weight * influence.powi(2);
        self.derivatives += weight * derivative;
        self.squared_derivatives += weight * derivative.powi(2);
    }
}

/// How the residuals of a fit scale (JᵀJ)⁻¹ into its covariance.
///
/// Asymptotically the factor is E[ψ²]/E[ψ′]² (Huber, *Robust Statistics*, section 7.6).
#[cfg_attr(not(feature = "std"), expect(dead_code, reason = "only Curve has a known σ"))]
pub(crate) struct Scatter {
    loss: Option<Robust>,
    all: InfluenceSums,
    outliers: InfluenceSums,
}

impl Scatter {
    /// Takes each residual with the number of times that it counts.
    pub fn new(residuals: impl Iterator<Item = (f64, f64)>, loss: Option<Robust>) -> Self {
        let mut all = InfluenceSums::default();
        let mut outliers = InfluenceSums::default();
        for (residual, frequency) in residuals {
            let Some(loss) = loss else {
                all.add(frequency, residual, 1.0);
                continue;
            };
            let LossDerivatives { weight, curvature, .. } = loss.at(residual);
            all.add(frequency, weight * residual, curvature);
            if residual.abs() > loss.width.max(OUTLIER_THRESHOLD) {
                outliers.add(frequency, weight * residual, curvature);
            }
        }
        Self { loss, all, outliers }
    }

    /// The factor if the residuals, outliers apart, are known to be standard normal.
    ///
    /// The inliers enter by their expectations, so their scatter does not rescale the errors. The
    /// outliers have no known distribution, and enter as observed.
    #[cfg(feature = "std")]
    pub fn absolute(&self) -> f64 {
        let Some(loss) = self.loss else { return 1.0 };
        let inliers = integrate_normal_influence(loss);
        let inlier_weight = (self.all.count - self.outliers.count) / inliers.count;
        let squares = inlier_weight * inliers.squares + self.outliers.squares;
        let derivatives = inlier_weight * inliers.derivatives + self.outliers.derivatives;
        self.all.count * squares / derivatives.max(0.0).powi(2)
    }

    /// The factor if their variance is estimated, from a fit that has determined `rank` parameters.
    ///
    /// It is K²·Σψ²/(n − rank)/(mean ψ′)², with the small-sample correction
    /// K = 1 + (rank/n)·var ψ′/(mean ψ′)².
    pub fn estimated(&self, rank: usize) -> f64 {
        let InfluenceSums { count, squares, derivatives, squared_derivatives } = self.all;
        let degrees_of_freedom = count - rank as f64;
        let mean_derivative = derivatives / count;
        if degrees_of_freedom <= 0.0 || mean_derivative <= 0.0 {
            return f64::INFINITY;
        }
        let relative_variance = squared_derivatives / count / mean_derivative.powi(2) - 1.0;
        let correction = 1.0 + rank as f64 / count * relative_variance;
        correction.powi(2) * squares / degrees_of_freedom / mean_derivative.powi(2)
    }
}

/// Integrates 1, ψ² and ψ′ against exp(−r²/2) over r > 0.
///
/// The midpoint rule in ln r resolves any width. ψ′ may be discontinuous, so it is integrated by
/// parts: ∫ψ′φ = ∫r·ψ·φ.
#[cfg(feature = "std")]
fn integrate_normal_influence(loss: Robust) -> InfluenceSums {
    const NODE_COUNT: u32 = 4096;
    /// Beyond this many σ, and below this fraction of σ or the width, the integrals are negligible.
    const MAX_RESIDUAL: f64 = 10.0;
    const MIN_FRACTION: f64 = 1e-9;
    let density = |residual: f64| (-residual * residual / 2.0).exp();
    let influence = |residual: f64| loss.at(residual).weight * residual;
    let log_start = MIN_FRACTION.ln() + loss.width.min(1.0).ln();
    let spacing = (MAX_RESIDUAL.ln() - log_start) / f64::from(NODE_COUNT);
    let mut sums = InfluenceSums::default();
    for node in 0..NODE_COUNT {
        let residual = (log_start + (f64::from(node) + 0.5) * spacing).exp();
        let weight = spacing * residual * density(residual);
        sums.add(weight, influence(residual), residual * influence(residual));
    }
    sums
}
