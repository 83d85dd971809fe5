//! Arithmetic, comparison and printing.

use super::Var;
use core::cmp::Ordering;
use core::fmt;
use core::iter::{Product, Sum};
use core::ops::{
    Add, AddAssign, Div, DivAssign, Mul, MulAssign, Neg, Rem, RemAssign, Sub, SubAssign,
};

/// Implements an operator from its value and slopes, for `Var`, `f64` and references to them.
macro_rules! operator {
    ($Op:ident $op:ident $Assign:ident $assign:ident, |$a:ident, $b:ident| $value:expr, $by_a:expr, $by_b:expr) => {
        impl<R: Into<Var>> $Op<R> for Var {
            type Output = Var;

            #[inline(always)]
            fn $op(self, other: R) -> Var {
                let other = other.into();
                let ($a, $b) = (self.value, other.value);
                let (value, by_a, by_b) = ($value, $by_a, $by_b);
                // A zero in the data pins a product, as in √(rate·t), whose root has no finite slope.
                if self.is_constant() && by_b == 0.0 || other.is_constant() && by_a == 0.0 {
                    return value.into();
                }
                Var::join(value, (self, by_a), (other, by_b))
            }
        }

        impl<R: Into<Var>> $Assign<R> for Var {
            #[inline(always)]
            fn $assign(&mut self, other: R) {
                *self = $Op::$op(*self, other);
            }
        }

        operator!($Op $op: &Var, Var; &Var, &Var; &Var, f64; &Var, &f64; f64, Var; f64, &Var; &f64, Var; &f64, &Var);
    };
    ($Op:ident $op:ident: $($Left:ty, $Right:ty);+) => {$(
        impl $Op<$Right> for $Left {
            type Output = Var;

            #[inline(always)]
            fn $op(self, other: $Right) -> Var {
                Var::from(self).$op(other)
            }
        }
    )+};
}

operator!(Add add AddAssign add_assign, |a, b| a + b, 1.0, 1.0);
operator!(Sub sub SubAssign sub_assign, |a, b| a - b, 1.0, -1.0);
operator!(Mul mul MulAssign mul_assign, |a, b| a * b, b, a);
operator!(Div div DivAssign div_assign, |a, b| a / b, 1.0 / b, -(a / b) / b);
operator!(Rem rem RemAssign rem_assign, |a, b| a % b, 1.0, ((a % b - a) / b).round());

impl From<&Var> for Var {
    #[inline]
    fn from(var: &Var) -> Self {
        *var
    }
}

impl From<&f64> for Var {
    #[inline]
    fn from(value: &f64) -> Self {
        Self::from(*value)
    }
}

impl Neg for Var {
    type Output = Var;

    #[inline]
    fn neg(self) -> Var {
        self.chain(-self.value, -1.0)
    }
}

impl Neg for &Var {
    type Output = Var;

    #[inline]
    fn neg(self) -> Var {
        -*self
    }
}

impl<R: Into<Var>> Sum<R> for Var {
    #[inline]
    fn sum<I: Iterator<Item = R>>(terms: I) -> Var {
        Var::sum_of(terms.map(Into::into))
    }
}

impl<R: Into<Var>> Product<R> for Var {
    #[inline]
    fn product<I: Iterator<Item = R>>(factors: I) -> Var {
        factors.fold(Var::from(1.0), Mul::mul)
    }
}

macro_rules! comparison {
    ($($Left:ty, $Right:ty);+) => {$(
        impl PartialEq<$Right> for $Left {
            #[inline]
            fn eq(&self, other: &$Right) -> bool {
                Var::from(self).value == Var::from(other).value
            }
        }

        impl PartialOrd<$Right> for $Left {
            #[inline]
            fn partial_cmp(&self, other: &$Right) -> Option<Ordering> {
                Var::from(self).value.partial_cmp(&Var::from(other).value)
            }
        }
    )+};
}

comparison!(Var, Var; Var, f64; f64, Var);

impl fmt::Debug for Var {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Var").field(&self.value).finish()
    }
}

impl fmt::Display for Var {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.value.fmt(f)
    }
}
