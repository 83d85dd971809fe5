//! The float types that a run can use.

use crate::base::prelude::*;
use core::fmt::{Debug, Display, LowerExp};
use core::iter::Sum;
use core::ops::{BitOr, BitOrAssign};
use fearless_simd::SimdFloatElement;
use num_traits::NumAssignOps;

/// `f32` or `f64`: the type of a run's variables, values and gradients.
///
/// ```
/// fn half<T: thalweg::Scalar>(x: T) -> T {
///     T::from_f64(0.5) * x
/// }
/// assert_eq!(half(3.0_f32), 1.5);
/// ```
#[diagnostic::on_unimplemented(message = "thalweg works in `f32` or `f64`, not `{Self}`")]
pub trait Scalar:
    Float + NumAssignOps + Sum + Default + Debug + Display + LowerExp + Send + Sync + Sealed + 'static
{
    /// The nearest value of this type.
    fn from_f64(value: f64) -> Self;

    /// The same number as an `f64`.
    fn as_f64(self) -> f64;
}

pub trait Sealed: super::Element {
    const NAME: &'static str;
    const EPSILON: f64;
    /// ∛ε, which is slow to compute.
    const CBRT_EPSILON: f64;

    /// A float's bits. Those of sizes sort as the sizes do, with NaN last. So their maximum keeps
    /// NaN, and the compiler may take it in any order, neither of which is true of floats.
    type Pattern: Copy + Default + Ord + BitOr<Output = Self::Pattern> + BitOrAssign + Send;

    /// `Self`, with the bound that explicit SIMD needs. As a supertrait, that bound would make `T::from` ambiguous
    /// in users' generic code.
    type SimdLane: SimdFloatElement;

    fn pattern(self) -> Self::Pattern;

    fn from_pattern(pattern: Self::Pattern) -> Self;

    fn as_simd_lanes(values: &[Self]) -> &[Self::SimdLane];

    fn as_simd_lanes_mut(values: &mut [Self]) -> &mut [Self::SimdLane];
}

impl Sealed for f32 {
    const NAME: &'static str = "f32";
    const EPSILON: f64 = f32::EPSILON as f64;
    const CBRT_EPSILON: f64 = 4.921566601151848e-3;

    type Pattern = i32;
    type SimdLane = Self;

    #[inline(always)]
    fn pattern(self) -> i32 {
        self.to_bits().cast_signed()
    }

    #[inline(always)]
    fn from_pattern(pattern: i32) -> Self {
        Self::from_bits(pattern.cast_unsigned())
    }

    #[inline(always)]
    fn as_simd_lanes(values: &[Self]) -> &[Self] {
        values
    }

    #[inline(always)]
    fn as_simd_lanes_mut(values: &mut [Self]) -> &mut [Self] {
        values
    }
}

impl Sealed for f64 {
    const NAME: &'static str = "f64";
    const EPSILON: f64 = f64::EPSILON;
    const CBRT_EPSILON: f64 = 6.0554544523933395e-6;

    type Pattern = i64;
    type SimdLane = Self;

    #[inline(always)]
    fn pattern(self) -> i64 {
        self.to_bits().cast_signed()
    }

    #[inline(always)]
    fn from_pattern(pattern: i64) -> Self {
        Self::from_bits(pattern.cast_unsigned())
    }

    #[inline(always)]
    fn as_simd_lanes(values: &[Self]) -> &[Self] {
        values
    }

    #[inline(always)]
    fn as_simd_lanes_mut(values: &mut [Self]) -> &mut [Self] {
        values
    }
}

impl Scalar for f32 {
    #[inline(always)]
    fn from_f64(value: f64) -> Self {
        value as f32
    }

    #[inline(always)]
    fn as_f64(self) -> f64 {
        self.into()
    }
}

impl Scalar for f64 {
    #[inline(always)]
    fn from_f64(value: f64) -> Self {
        value
    }

    #[inline(always)]
    fn as_f64(self) -> f64 {
        self
    }
}

/// `value` as a run in `T` sees it.
pub(crate) fn rounded<T: Scalar>(value: f64) -> f64 {
    T::from_f64(value).as_f64()
}

pub(crate) fn widened<T: Scalar>(values: &[T]) -> Vec<f64> {
    values.iter().map(|value| value.as_f64()).collect()
}

#[inline]
pub(crate) fn widen<T: Scalar>(from: &[T], to: &mut [f64]) {
    to.iter_mut().zip(from).for_each(|(to, from)| *to = from.as_f64());
}

#[inline]
pub(crate) fn narrow<T: Scalar>(from: &[f64], to: &mut [T]) {
    to.iter_mut().zip(from).for_each(|(to, &from)| *to = T::from_f64(from));
}

/// The geometric mean of the positive entries.
pub(crate) fn geometric_mean(entries: &[f64]) -> f64 {
    let positive = || entries.iter().filter(|&&entry| entry > 0.0);
    (positive().map(|entry| entry.ln()).sum::<f64>() / positive().count() as f64).exp()
}
