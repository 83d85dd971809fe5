//! The `num_traits` hierarchy, so that one generic function serves both `f64` and `Var`.

use super::Var;
use core::cell::Cell;
use core::num::FpCategory;
use num_traits::{Float, FromPrimitive, Num, NumCast, One, ToPrimitive, Zero};

macro_rules! constants {
    ($($name:ident)+) => {$(
        fn $name() -> Self {
            f64::$name().into()
        }
    )+};
}

/// Forwards to the inherent methods of the same names.
macro_rules! forward {
    ($($Output:ty: $($name:ident($($argument:ident: $Type:ty),*))+;)+) => {$($(
        #[inline]
        fn $name(self, $($argument: $Type),*) -> $Output {
            Var::$name(self, $($argument),*)
        }
    )+)+};
}

impl Float for Var {
    constants!(nan infinity neg_infinity neg_zero min_value min_positive_value max_value epsilon);

    forward! {
        Self: abs() recip() sqrt() cbrt() exp() exp2() exp_m1() ln() ln_1p() log2() log10()
            sin() cos() tan() asin() acos() atan() sinh() cosh() tanh() asinh() acosh() atanh()
            to_degrees() to_radians() fract() floor() ceil() round() trunc() signum()
            powi(n: i32) powf(exponent: Self) log(base: Self) hypot(other: Self) atan2(other: Self)
            mul_add(factor: Self, term: Self) copysign(sign: Self)
            max(other: Self) min(other: Self) clamp(least: Self, most: Self);
        bool: is_nan() is_finite() is_infinite() is_normal() is_sign_positive() is_sign_negative();
        (Self, Self): sin_cos();
    }

    fn abs_sub(self, other: Self) -> Self {
        (self - other).relu()
    }

    fn classify(self) -> FpCategory {
        self.value.classify()
    }

    fn integer_decode(self) -> (u64, i16, i8) {
        self.value.integer_decode()
    }
}

impl Zero for Var {
    constants!(zero);

    /// Holds only for a constant. Generic code takes shortcuts at zero that would drop a derivative.
    fn is_zero(&self) -> bool {
        self.is_constant() && self.value == 0.0
    }
}

impl One for Var {
    constants!(one);

    /// Holds only for a constant, as [`is_zero`](Zero::is_zero) does.
    fn is_one(&self) -> bool {
        self.is_constant() && self.value == 1.0
    }
}

impl Num for Var {
    type FromStrRadixErr = <f64 as Num>::FromStrRadixErr;

    fn from_str_radix(text: &str, radix: u32) -> Result<Self, Self::FromStrRadixErr> {
        f64::from_str_radix(text, radix).map(Into::into)
    }
}

std::thread_local! {
    /// The last `Var` that was read as an `f64`. A generic cast has no other way to see its source.
    static LAST_READ: Cell<Option<Var>> = const { Cell::new(None) };
}

impl NumCast for Var {
    /// A `Var` keeps its gradient, and a plain number becomes a constant. `None` for a type that
    /// computes its number from a `Var`, since that gradient would be lost.
    #[inline]
    fn from<N: ToPrimitive>(number: N) -> Option<Self> {
        LAST_READ.set(None);
        let value = number.to_f64()?;
        match LAST_READ.take().filter(|source| !source.is_constant()) {
            None => Some(value.into()),
            Some(source) => (source.value.to_bits() == value.to_bits()).then_some(source),
        }
    }
}

impl FromPrimitive for Var {
    fn from_i64(number: i64) -> Option<Self> {
        NumCast::from(number)
    }

    fn from_u64(number: u64) -> Option<Self> {
        NumCast::from(number)
    }

    fn from_f64(number: f64) -> Option<Self> {
        NumCast::from(number)
    }
}

impl ToPrimitive for Var {
    fn to_i64(&self) -> Option<i64> {
        self.value.to_i64()
    }

    fn to_u64(&self) -> Option<u64> {
        self.value.to_u64()
    }

    fn to_f64(&self) -> Option<f64> {
        LAST_READ.set(Some(*self));
        Some(self.value)
    }
}
