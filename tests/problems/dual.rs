//! Forward-mode differentiation. All arithmetic happens in `T`, so an `f32` run sees `f32`
//! rounding in its gradients as well as in its values.

use std::iter::{Product, Sum};
use std::ops::{Add, Div, Mul, Neg, Sub};

use num_traits::Float;

/// A value and its derivative along one direction.
#[derive(Clone, Copy, Debug)]
pub struct Dual<T> {
    pub value: T,
    pub slope: T,
}

impl<T: Float> Dual<T> {
    pub fn new(value: T, slope: T) -> Self {
        Self { value, slope }
    }

    pub fn constant(value: f64) -> Self {
        Self::new(T::from(value).expect("floats convert from f64"), T::zero())
    }

    /// Skips the product for a constant argument, where an infinite `derivative` would give NaN.
    fn chain(self, value: T, derivative: T) -> Self {
        if self.slope.is_zero() {
            Self::new(value, T::zero())
        } else {
            Self::new(value, derivative * self.slope)
        }
    }

    pub fn abs(self) -> Self {
        self.chain(self.value.abs(), self.value.signum())
    }

    pub fn sqrt(self) -> Self {
        let root = self.value.sqrt();
        self.chain(root, (root + root).recip())
    }

    pub fn exp(self) -> Self {
        let exponential = self.value.exp();
        self.chain(exponential, exponential)
    }

    pub fn sin(self) -> Self {
        self.chain(self.value.sin(), self.value.cos())
    }

    pub fn cos(self) -> Self {
        self.chain(self.value.cos(), -self.value.sin())
    }

    pub fn atan(self) -> Self {
        self.chain(self.value.atan(), (T::one() + self.value.powi(2)).recip())
    }

    pub fn atan2(self, x: Self) -> Self {
        let squared_radius = self.value.powi(2) + x.value.powi(2);
        let slope = (x.value * self.slope - self.value * x.slope) / squared_radius;
        Self::new(self.value.atan2(x.value), slope)
    }

    pub fn powi(self, exponent: i32) -> Self {
        let factor = Self::constant(f64::from(exponent)).value;
        let derivative = factor * self.value.powi(exponent - 1);
        self.chain(self.value.powi(exponent), derivative)
    }

    pub fn pow(self, exponent: Self) -> Self {
        let power = self.value.powf(exponent.value);
        let by_base = exponent.value * self.value.powf(exponent.value - T::one());
        // At a zero base the limit is zero, but the formula gives 0 × ∞.
        let by_exponent = if power.is_zero() { T::zero() } else { power * self.value.ln() };
        let slope = self.chain(power, by_base).slope + exponent.chain(power, by_exponent).slope;
        Self::new(power, slope)
    }
}

impl<T: Float> Neg for Dual<T> {
    type Output = Self;
    fn neg(self) -> Self {
        Self::new(-self.value, -self.slope)
    }
}

impl<T: Float> Add for Dual<T> {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self::new(self.value + other.value, self.slope + other.slope)
    }
}

impl<T: Float> Sub for Dual<T> {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Self::new(self.value - other.value, self.slope - other.slope)
    }
}

impl<T: Float> Mul for Dual<T> {
    type Output = Self;
    fn mul(self, other: Self) -> Self {
        let slope = self.slope * other.value + self.value * other.slope;
        Self::new(self.value * other.value, slope)
    }
}

impl<T: Float> Div for Dual<T> {
    type Output = Self;
    fn div(self, other: Self) -> Self {
        let quotient = self.value / other.value;
        Self::new(quotient, (self.slope - quotient * other.slope) / other.value)
    }
}

macro_rules! mix_with_f64 {
    ($($operator:ident::$method:ident),*) => {$(
        impl<T: Float> $operator<f64> for Dual<T> {
            type Output = Self;
            fn $method(self, other: f64) -> Self {
                self.$method(Self::constant(other))
            }
        }

        impl<T: Float> $operator<Dual<T>> for f64 {
            type Output = Dual<T>;
            fn $method(self, other: Dual<T>) -> Dual<T> {
                Dual::<T>::constant(self).$method(other)
            }
        }
    )*};
}

mix_with_f64!(Add::add, Sub::sub, Mul::mul, Div::div);

impl<T: Float> Sum for Dual<T> {
    fn sum<I: Iterator<Item = Self>>(terms: I) -> Self {
        terms.fold(Self::constant(0.0), Add::add)
    }
}

impl<T: Float> Product for Dual<T> {
    fn product<I: Iterator<Item = Self>>(factors: I) -> Self {
        factors.fold(Self::constant(1.0), Mul::mul)
    }
}
