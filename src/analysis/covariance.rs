//! The covariance of fitted parameters.

use crate::base::prelude::*;
use crate::linalg::{TriangularFactor, add_multiple, dot, euclidean_norm};
use crate::termination::Directions;
use crate::termination::kkt::Basis;
use core::fmt;

/// The uncertainty of fitted parameters, as [`covariance`](crate::covariance()) gives it.
///
/// A parameter that the data does not determine has an infinite error, and the others keep theirs.
/// A fixed one has an error of zero. `Display` shows the errors and the correlations.
#[derive(Clone, Debug, PartialEq)]
pub struct Covariance {
    /// The matrix is `factor` times Σ d·dᵀ over these directions d.
    curved: Vec<Vec<f64>>,
    factor: f64,
    /// The directions that the data does not determine, and the share of one that is only its error.
    flat: Vec<Vec<f64>>,
    tolerance: f64,
    /// Each parameter's effect on its own, which makes their units comparable.
    effects: Vec<f64>,
}

impl Covariance {
    /// The square roots of the diagonal.
    pub fn standard_errors(&self) -> Vec<f64> {
        (0..self.effects.len()).map(|i| self.error_of(&[(i, 1.0)])).collect()
    }

    /// The covariance of two parameters. With an undetermined one it is NaN, or infinite on the diagonal.
    /// It is NaN for an index past the last parameter.
    pub fn entry(&self, i: usize, j: usize) -> f64 {
        let errors = [i, j].map(|k| self.error_of(&[(k, 1.0)]));
        match errors[0] * errors[1] {
            product if i == j || product == 0.0 => product,
            product => product * self.correlation(i, j),
        }
    }

    /// The correlation of two parameters. It is NaN if either is fixed, undetermined or past the last.
    pub fn correlation(&self, i: usize, j: usize) -> f64 {
        if !(self.error_of(&[(i, 1.0)]) + self.error_of(&[(j, 1.0)])).is_finite() {
            return f64::NAN;
        }
        let [a, b] = [i, j].map(|k| {
            let column = Vec::from_iter(self.curved.iter().map(|direction| direction[k]));
            let size = euclidean_norm(&column);
            Vec::from_iter(column.iter().map(|entry| entry / size))
        });
        dot(&a, &b).clamp(-1.0, 1.0)
    }

    /// The standard error of a function of the parameters, from its slope with respect to each.
    pub(crate) fn error_of(&self, slopes: &[(usize, f64)]) -> f64 {
        if slopes.iter().any(|&(i, _)| i >= self.effects.len()) {
            return f64::NAN;
        }
        let along = |direction: &Vec<f64>| {
            slopes.iter().map(|&(i, slope)| slope * direction[i]).sum::<f64>()
        };
        let size =
            slopes.iter().map(|&(i, slope)| slope.abs() / self.effects[i]).fold(0.0, f64::max);
        if self.flat.iter().any(|direction| along(direction).abs() > self.tolerance * size) {
            return f64::INFINITY;
        }
        match euclidean_norm(&Vec::from_iter(self.curved.iter().map(along))) {
            0.0 => 0.0,
            error => error * self.factor.sqrt(),
        }
    }

    /// The number of directions that the data determines.
    pub(crate) fn rank(&self) -> usize {
        self.curved.len()
    }

    pub(crate) fn times(self, factor: f64) -> Self {
        Self { factor: self.factor * factor, ..self }
    }

    /// Returns Z·C·Zᵀ, where this is the covariance C of the independent variables of the `basis` Z.
    pub(super) fn expand(mut self, basis: &Basis) -> Self {
        for direction in self.curved.iter_mut().chain(&mut self.flat) {
            *direction = basis.multiply(direction);
        }
        // The reciprocal of an effect is a distance, so it propagates as an error bound does.
        let distances = Vec::from_iter(self.effects.iter().map(|effect| effect.recip()));
        let distances = basis.to_absolute().multiply(&distances);
        Self { effects: distances.into_iter().map(f64::recip).collect(), ..self }
    }

    pub(crate) fn new(
        Directions { curved, mut flat, diagonal }: Directions,
        tolerance: f64,
    ) -> Self {
        // Far below any real effect, yet with a finite inverse.
        let least = Float::sqrt(f64::MIN_POSITIVE);
        let effects = Vec::from_iter(diagonal.iter().map(|entry| entry.sqrt().max(least)));
        for direction in &mut flat {
            let size = direction
                .iter()
                .zip(&effects)
                .map(|(along, effect)| along.abs() * effect)
                .fold(0.0, f64::max);
            direction.iter_mut().for_each(|along| *along /= size);
        }
        Self { curved, factor: 1.0, flat, tolerance, effects }
    }

    /// (RᵀR)⁻¹ in the `free` variables, for a triangular R whose columns have these `norms` and this
    /// relative `error`. A column that the earlier ones explain to within its error is left out.
    pub(crate) fn of_factor(
        mut factor: TriangularFactor,
        norms: &[f64],
        free: impl Fn(usize) -> bool,
        error: f64,
    ) -> Self {
        let (n, mut kept) = (norms.len(), Vec::<usize>::new());
        let mut directions = Directions {
            diagonal: norms.iter().map(|norm| norm * norm).collect(),
            ..Directions::default()
        };
        for j in 0..n {
            // Column j has moved up to follow those that are kept.
            let k = kept.len();
            let mut shares = Vec::from_iter(factor.column(k).take(k));
            factor.solve_upper(&mut shares);
            let mut direction = vec![0.0; n];
            direction[j] = 1.0;
            kept.iter().zip(&shares).for_each(|(&i, share)| direction[i] = -share);
            let terms: f64 =
                direction.iter().zip(norms).map(|(along, norm)| along.abs() * norm).sum();
            let pivot = factor.pivot(k).abs();
            if free(j) && pivot > error * terms && pivot.is_normal() {
                let mut unit = vec![0.0; n];
                add_multiple(&mut unit, pivot.recip(), &direction);
                directions.curved.push(unit);
                kept.push(j);
                continue;
            }
            directions.flat.extend(free(j).then_some(direction));
            factor.remove_column(k);
        }
        Self::new(directions, error.sqrt())
    }
}

impl fmt::Display for Covariance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:>8} {:>10}  correlations", "", "error")?;
        for (i, error) in self.standard_errors().iter().enumerate() {
            write!(f, "\n{:>8} {error:>10.3e} ", format!("x[{i}]"))?;
            (0..i).try_for_each(|j| write!(f, " {:>6.3}", self.correlation(i, j)))?;
        }
        Ok(())
    }
}
