//! The most recent correction pairs.

use crate::base::prelude::*;
use crate::base::{NamedArrays, Stored, filled};
use crate::evaluator::Point;
use crate::linalg::{dot, map_and_sum};
use crate::problem::Region;

/// A step s, and the change y of the gradient over it.
pub(super) struct CorrectionPair<T> {
    pub s: Vec<T>,
    pub y: Vec<T>,
    /// sᵀy.
    pub sy: f64,
    /// Its coefficient in the first loop of the two-loop recursion.
    pub alpha: f64,
    /// The product of y with the previous pair's s. `None` after a checkpoint is loaded.
    cross_product: Option<f64>,
}

/// yᵀy, held as ‖`scale`·y‖² so that it stays in range.
#[derive(Clone, Copy)]
pub(super) struct ScaledSquaredNorm {
    pub scale: f64,
    pub value: f64,
}

impl ScaledSquaredNorm {
    /// `numerator` divided by the unscaled squared norm.
    pub fn divide(self, numerator: f64) -> f64 {
        numerator * self.scale / self.value * self.scale
    }
}

pub(super) struct History<T> {
    /// The oldest first. Only the last `count` are valid. It is never empty.
    pub pairs: Vec<CorrectionPair<T>>,
    pub count: usize,
}

/// a·b in `f64`, where a product of `f32` values cannot overflow.
#[inline(always)]
pub(super) fn multiply_in_f64<T: Scalar>(a: T, b: T) -> f64 {
    a.as_f64() * b.as_f64()
}

impl<T: Scalar> History<T> {
    pub fn new(variable_count: usize, capacity: usize) -> Result<Self, Error> {
        let create_pair = |_| {
            let s = filled(T::zero(), variable_count)?;
            let y = filled(T::zero(), variable_count)?;
            Ok(CorrectionPair { s, y, sy: 0.0, alpha: 0.0, cross_product: None })
        };
        Ok(Self { pairs: (0..capacity).map(create_pair).collect::<Result<_, Error>>()?, count: 0 })
    }

    pub fn valid_pairs(&self) -> &[CorrectionPair<T>] {
        &self.pairs[self.pairs.len() - self.count..]
    }

    /// Adds the pair for the step between two points, and returns it with its yᵀy. `None` if it fails the curvature
    /// condition sᵀy > 0. In both cases it overwrites the oldest pair of a full history.
    pub fn push(
        &mut self,
        from: &Point<T>,
        to: &Point<T>,
        region: &Region,
    ) -> Option<(&CorrectionPair<T>, ScaledSquaredNorm)> {
        let capacity = self.pairs.len();
        let (CorrectionPair { s, y, sy, cross_product, .. }, other_pairs) =
            self.pairs.split_first_mut()?;
        [*sy] = map_and_sum(
            s,
            [&from.x, &to.x, &from.gradient, &to.gradient],
            #[inline(always)]
            |_, [x0, x1, g0, g1]| (x1 - x0, [multiply_in_f64(x1 - x0, g1 - g0)]),
        );

        // Under bounds, a variable with sᵢ = 0 is active and gets yᵢ = 0. Without bounds, no sᵢ equals this NaN.
        let active_step = if region.is_unrestricted() { T::nan() } else { T::zero() };
        let scale = 1.0 / from.gradient_norm.max(to.gradient_norm).as_f64();
        let previous_s = other_pairs.last().map_or(&*s, |pair| &pair.s);
        let [scaled_yy, product_with_previous_s] = map_and_sum(
            y,
            [s, &from.gradient, &to.gradient, previous_s],
            #[inline(always)]
            move |_, [s, g0, g1, previous_s]| {
                let y = if s == active_step { T::zero() } else { g1 - g0 };
                let scaled_y = y.as_f64() * scale;
                (y, [scaled_y * scaled_y, multiply_in_f64(previous_s, y)])
            },
        );
        *cross_product = Some(product_with_previous_s);

        let yy = ScaledSquaredNorm { scale, value: scaled_yy };
        let inverse_curvature = yy.divide(*sy);
        if !(inverse_curvature > 0.0 && inverse_curvature.is_finite() && sy.is_normal()) {
            self.count = self.count.min(capacity - 1);
            return None;
        }
        self.pairs.rotate_left(1);
        self.count = (self.count + 1).min(capacity);
        Some((&self.pairs[capacity - 1], yy))
    }

    /// The product of the y of pair `index` with the s of pair `index` − 1.
    #[inline(always)]
    pub fn get_cross_product(&self, index: usize) -> f64 {
        let pair = &self.pairs[index];
        pair.cross_product.unwrap_or_else(|| dot(&self.pairs[index - 1].s, &pair.y))
    }
}

impl<T: Scalar> Stored for History<T> {
    fn save<'a>(&'a self, _: &str, arrays: &mut NamedArrays<'a>) {
        arrays.push("lbfgs.history", vec![self.pairs.len() as u64]);
        arrays.push("lbfgs.sy", Vec::from_iter(self.valid_pairs().iter().map(|pair| pair.sy)));
        for pair in self.valid_pairs() {
            pair.s.save("lbfgs.s", arrays);
            pair.y.save("lbfgs.y", arrays);
        }
    }

    fn load(&mut self, _: &str, arrays: &NamedArrays<'_>) -> Option<()> {
        let capacity = self.pairs.len();
        if arrays.values::<u64>("lbfgs.history")? != [capacity as u64] {
            return None;
        }
        let saved_sy = arrays.values::<f64>("lbfgs.sy")?;
        let first_index = capacity.checked_sub(saved_sy.len())?;
        let variable_count = self.pairs[0].s.len();
        let read_rows = |name| {
            arrays.rows(name).map(|row| T::unwrap(row).filter(|row| row.len() == variable_count))
        };
        let mut saved_s = read_rows("lbfgs.s");
        let mut saved_y = read_rows("lbfgs.y");
        for (pair, &sy) in self.pairs[first_index..].iter_mut().zip(saved_sy) {
            pair.s.copy_from_slice(saved_s.next()??);
            pair.y.copy_from_slice(saved_y.next()??);
            pair.sy = sy;
        }
        self.count = saved_sy.len();
        Some(())
    }
}
