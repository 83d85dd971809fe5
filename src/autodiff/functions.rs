//! The maths functions and their derivatives. At a kink, the slope is the mean of both sides,
//! except that `relu` has slope 0 at 0. These are PyTorch's choices.

use super::Var;
use crate::base::softplus_and_sigmoid;
use core::f64::consts::{LN_2, LN_10};

/// Defines `f64`'s function of the same name, from its slope at `x`, where its value is `y`.
macro_rules! functions {
    ($($name:ident: |$x:pat_param, $y:pat_param| $slope:expr;)+) => {$(
        #[doc = concat!("As [`f64::", stringify!($name), "`].")]
        #[inline]
        #[must_use]
        pub fn $name(self) -> Self {
            let value = self.value.$name();
            let ($x, $y) = (self.value, value);
            self.chain(value, $slope)
        }
    )+};
}

macro_rules! questions {
    ($($name:ident)+) => {$(
        #[doc = concat!("As [`f64::", stringify!($name), "`].")]
        #[inline]
        pub fn $name(self) -> bool {
            self.value.$name()
        }
    )+};
}

impl Var {
    functions! {
        abs: |x, _| if x == 0.0 { 0.0 } else { x.signum() };
        recip: |_, y| -y * y;
        sqrt: |_, y| 0.5 / y;
        cbrt: |_, y| 1.0 / (3.0 * y * y);
        exp: |_, y| y;
        exp2: |_, y| y * LN_2;
        exp_m1: |x, _| x.exp();
        ln: |x, _| 1.0 / x;
        ln_1p: |x, _| 1.0 / (1.0 + x);
        log2: |x, _| 1.0 / (x * LN_2);
        log10: |x, _| 1.0 / (x * LN_10);
        sin: |x, _| x.cos();
        cos: |x, _| -x.sin();
        tan: |_, y| 1.0 + y * y;
        asin: |x, _| 1.0 / ((1.0 - x) * (1.0 + x)).sqrt();
        acos: |x, _| -1.0 / ((1.0 - x) * (1.0 + x)).sqrt();
        atan: |x, _| 1.0 / (1.0 + x * x);
        sinh: |x, _| x.cosh();
        cosh: |x, _| x.sinh();
        tanh: |x, y| if y.abs() < 0.9 { 1.0 - y * y } else { x.cosh().powi(-2) };
        asinh: |x, _| 1.0 / x.hypot(1.0);
        acosh: |x, _| 1.0 / ((x - 1.0).sqrt() * (x + 1.0).sqrt());
        atanh: |x, _| 1.0 / ((1.0 - x) * (1.0 + x));
        to_degrees: |_, _| 1_f64.to_degrees();
        to_radians: |_, _| 1_f64.to_radians();
        fract: |_, _| 1.0;
        floor: |_, _| 0.0;
        ceil: |_, _| 0.0;
        round: |_, _| 0.0;
        trunc: |_, _| 0.0;
        signum: |_, _| 0.0;
    }

    questions!(is_nan is_finite is_infinite is_normal is_sign_positive is_sign_negative);

    /// As [`f64::powi`].
    #[inline]
    #[must_use]
    pub fn powi(self, n: i32) -> Self {
        let x = self.value;
        let slope = match n {
            0 => 0.0,
            i32::MIN => f64::from(n) * x.powf(f64::from(n) - 1.0),
            _ => f64::from(n) * x.powi(n - 1),
        };
        self.chain(x.powi(n), slope)
    }

    /// As [`f64::powf`].
    #[inline]
    #[must_use]
    pub fn powf(self, exponent: impl Into<Self>) -> Self {
        let exponent = exponent.into();
        let (x, p) = (self.value, exponent.value);
        let value = x.powf(p);
        let by_base = if p == 0.0 || self.is_constant() { 0.0 } else { p * x.powf(p - 1.0) };
        let by_exponent = if x == 0.0 || exponent.is_constant() { 0.0 } else { value * x.ln() };
        Self::join(value, (self, by_base), (exponent, by_exponent))
    }

    /// As [`f64::log`].
    #[must_use]
    pub fn log(self, base: impl Into<Self>) -> Self {
        self.ln() / base.into().ln()
    }

    /// As [`f64::hypot`]. Its slopes at the origin are 0.
    #[must_use]
    pub fn hypot(self, other: impl Into<Self>) -> Self {
        let other = other.into();
        let length = self.value.hypot(other.value);
        let by = |side: Self| (side, if length == 0.0 { 0.0 } else { side.value / length });
        Self::join(length, by(self), by(other))
    }

    /// As [`f64::atan2`].
    #[must_use]
    pub fn atan2(self, other: impl Into<Self>) -> Self {
        let other = other.into();
        let (y, x) = (self.value, other.value);
        let length = y.hypot(x);
        Self::join(y.atan2(x), (self, x / length / length), (other, -y / length / length))
    }

    /// As [`f64::sin_cos`].
    pub fn sin_cos(self) -> (Self, Self) {
        let (sin, cos) = self.value.sin_cos();
        (self.chain(sin, cos), self.chain(cos, -sin))
    }

    /// As [`f64::mul_add`].
    #[must_use]
    pub fn mul_add(self, factor: impl Into<Self>, term: impl Into<Self>) -> Self {
        let (factor, term) = (factor.into(), term.into());
        (self * factor + term).chain(self.value.mul_add(factor.value, term.value), 1.0)
    }

    /// As [`f64::copysign`].
    #[must_use]
    pub fn copysign(self, sign: impl Into<Self>) -> Self {
        if self.is_sign_negative() == sign.into().is_sign_negative() { self } else { -self }
    }

    /// As [`f64::max`]. At a tie, each side gets half of the slope.
    #[inline]
    #[must_use]
    pub fn max(self, other: impl Into<Self>) -> Self {
        let other = other.into();
        if self == other {
            Self::join(self.value, (self, 0.5), (other, 0.5))
        } else if self < other || self.is_nan() {
            other
        } else {
            self
        }
    }

    /// As [`f64::min`]. At a tie, each side gets half of the slope.
    #[inline]
    #[must_use]
    pub fn min(self, other: impl Into<Self>) -> Self {
        -(-self).max(-other.into())
    }

    /// As [`f64::clamp`], except that bounds in the wrong order give NaN and not a panic.
    #[must_use]
    pub fn clamp(self, least: impl Into<Self>, most: impl Into<Self>) -> Self {
        match (least.into(), most.into()) {
            (least, most) if least > most || least.is_nan() || most.is_nan() => f64::NAN.into(),
            (least, _) if self < least => least,
            (_, most) if self > most => most,
            _ => self,
        }
    }

    /// max(x, 0), with slope 0 at 0. NaN stays NaN.
    #[inline]
    #[must_use]
    pub fn relu(self) -> Self {
        if self <= 0.0 { 0.0.into() } else { self }
    }

    /// 1/(1 + e⁻ˣ). Its value and slope keep their digits far out on either side.
    #[inline]
    #[must_use]
    pub fn sigmoid(self) -> Self {
        let small = (-self.value.abs()).exp();
        let large = 1.0 / (1.0 + small);
        self.chain(if self > 0.0 { large } else { small * large }, small * large * large)
    }

    /// ln(1 + eˣ), with no overflow. The log loss of log odds `z` for a true label is `(-z).softplus()`.
    #[inline]
    #[must_use]
    pub fn softplus(self) -> Self {
        let (value, slope) = softplus_and_sigmoid(self.value);
        self.chain(value, slope)
    }

    /// Σ aᵢ·bᵢ, where each slice holds `Var`s or `f64`s. Unequal lengths make the evaluation fail.
    #[inline]
    pub fn dot<A: Copy + Into<Self>, B: Copy + Into<Self>>(a: &[A], b: &[B]) -> Self {
        if a.len() != b.len() {
            return Self::of_unequal_lengths();
        }
        let terms = a.iter().zip(b).flat_map(
            #[inline(always)]
            |(&a, &b)| {
                let (a, b): (Self, Self) = (a.into(), b.into());
                // A zero in the data pins a product, as it does for `*`.
                let is_pinned = a.is_constant() && a == 0.0 || b.is_constant() && b == 0.0;
                let product = a.value * b.value;
                // The compiler can leave out the addition of a negative zero.
                if is_pinned {
                    [product.into(), (-0.0).into()]
                } else {
                    [a.chain(product, b.value), b.chain(-0.0, a.value)]
                }
            },
        );
        Self::sum_of(terms)
    }
}
