//! Exponentials and logarithms with no branch and no call, so that a loop over them is vectorised.

use core::f64::consts::{LN_2, LOG2_E, SQRT_2};

/// 1/k! from k = 2. Up to ½·ln 2, the next term is below the last digit.
const EXP_SERIES: [f64; 12] = {
    let (mut terms, mut k) = ([0.5; 12], 1);
    while k < 12 {
        terms[k] = terms[k - 1] / (k + 2) as f64;
        k += 1;
    }
    terms
};

/// 1/k for odd k from 3: the series of atanh(u)/u − 1 in u².
const ATANH_SERIES: [f64; 12] = {
    let (mut terms, mut k) = ([0.0; 12], 0);
    while k < 12 {
        terms[k] = 1.0 / (2 * k + 3) as f64;
        k += 1;
    }
    terms
};

/// Estrin's scheme, whose chains of operations are shorter than Horner's.
#[inline(always)]
fn polynomial(c: &[f64; 12], x: f64) -> f64 {
    let (square, fourth) = (x * x, (x * x) * (x * x));
    let cubic = |k: usize| (c[k] + c[k + 1] * x) + square * (c[k + 2] + c[k + 3] * x);
    (cubic(0) + fourth * cubic(4)) + (fourth * fourth) * cubic(8)
}

/// eˣ − `less`, which keeps its digits near zero for a `less` of 1. eˣ counts as 0 below 2⁻¹⁰²², and as
/// infinite above 2¹⁰²³.
#[inline(always)]
pub(crate) fn exp_less(x: f64, less: f64) -> f64 {
    /// Adding this rounds to a whole number, and leaves that with the exponent's bias in the low bits.
    const ROUNDER: f64 = (3_u64 << 51) as f64 + 1023.0;
    /// ln 2 in two parts, of which the first has exact multiples (Cody and Waite, 1980).
    const LN_2_HIGH: f64 = 0.693_147_180_369_123_8;
    const LN_2_LOW: f64 = 1.908_214_929_270_587_7e-10;
    let rounded = x * LOG2_E + ROUNDER;
    let (k, power) = (rounded - ROUNDER, f64::from_bits(rounded.to_bits() << 52));
    let rest = (x - k * LN_2_HIGH) - k * LN_2_LOW;
    let result = power * (rest + rest * rest * polynomial(&EXP_SERIES, rest)) + (power - less);
    let result = if k < -1022.0 { -less } else { result };
    if k > 1023.0 { f64::INFINITY } else { result }
}

#[inline(always)]
pub(crate) fn exp(x: f64) -> f64 {
    exp_less(x, 0.0)
}

/// ln(1 + x) for x from 0 to 1, as 2·atanh of a small number.
#[inline(always)]
fn ln_1p(x: f64) -> f64 {
    let halvings = if x > SQRT_2 - 1.0 { 1.0 } else { 0.0 };
    let u = (x - halvings) / (x + (2.0 + halvings));
    halvings * LN_2 + 2.0 * (u + u * (u * u) * polynomial(&ATANH_SERIES, u * u))
}

/// ln(1 + eᶻ) and its derivative 1/(1 + e⁻ᶻ), without overflow or cancellation. A result that would be subnormal is zero.
#[inline(always)]
pub(crate) fn softplus_and_sigmoid(z: f64) -> (f64, f64) {
    let small = exp(-z.abs());
    let (ramp, numerator) = if z > 0.0 { (z, 1.0) } else { (0.0, small) };
    (ramp + ln_1p(small), numerator / (1.0 + small))
}

#[test]
fn match_the_standard_library() {
    let near = |a: f64, b: f64| (a - b).abs() <= 4.0 * f64::EPSILON * b.abs();
    let mut random = super::Random::new(0, 0);
    for _ in 0..100_000 {
        let x = 700.0 * random.weight() * random.unit().powi(12);
        assert!(near(exp(x), x.exp()) && near(exp_less(x, 1.0), x.exp_m1()), "{x}");
        let small = (-x.abs()).exp();
        assert!(near(ln_1p(small), small.ln_1p()), "{x}");
    }
    let ends = [f64::NEG_INFINITY, -1e300, -800.0, 0.0, 800.0, 1e300, f64::INFINITY];
    assert_eq!(ends.map(exp), ends.map(f64::exp));
    assert!(exp(f64::NAN).is_nan() && softplus_and_sigmoid(f64::NAN).0.is_nan());
}
