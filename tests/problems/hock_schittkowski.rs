//! Problems from Hock and Schittkowski, *Test Examples for Nonlinear Programming Codes*, 1981.

use num_traits::Float;
use std::f64::consts::{PI, SQRT_2};
use std::ops::{Add, Div, Mul, Sub};

const NONE: f64 = f64::INFINITY;

pub trait Number:
    Float
    + Add<f64, Output = Self>
    + Sub<f64, Output = Self>
    + Mul<f64, Output = Self>
    + Div<f64, Output = Self>
{
}

impl<
    N: Float
        + Add<f64, Output = N>
        + Sub<f64, Output = N>
        + Mul<f64, Output = N>
        + Div<f64, Output = N>,
> Number for N
{
}

pub struct Problem<N> {
    pub number: u32,
    pub start: Vec<f64>,
    /// The lower and upper bounds. The last of each repeats.
    bounds: [Vec<f64>; 2],
    /// The first so many constraints are zero. The rest are at least zero.
    pub equalities: usize,
    /// The published minima.
    pub minima: Vec<f64>,
    /// The objective, and then the constraints.
    pub functions: fn(&[N]) -> Vec<N>,
}

impl<N> Problem<N> {
    pub fn bounds(&self) -> [Vec<f64>; 2] {
        self.bounds
            .each_ref()
            .map(|ends| (0..self.start.len()).map(|j| ends[j.min(ends.len() - 1)]).collect())
    }
}

fn sq<N: Number>(x: N) -> N {
    x * x
}

fn rosenbrock<N: Number>(x: &[N]) -> N {
    sq(x[1] - sq(x[0])) * 100.0 + sq(x[0] - 1.0)
}

fn squares<N: Number>(x: &[N]) -> N {
    x.iter().fold(N::zero(), |sum, &x| sum + x * x)
}

fn product<N: Number>(x: &[N]) -> N {
    x.iter().fold(N::one(), |product, &x| product * x)
}

/// The constraints of problems 78, 80 and 81, after an objective.
fn on_three_surfaces<N: Number>(f: N, x: &[N]) -> Vec<N> {
    vec![f, squares(x) - 10.0, x[1] * x[2] - x[3] * x[4] * 5.0, x[0].powi(3) + x[1].powi(3) + 1.0]
}

macro_rules! problems {
    ($x:ident; $($number:literal: $start:expr, $lower:expr, $upper:expr, $equalities:literal => $minima:expr, $functions:expr;)+) => {
        vec![$(Problem {
            number: $number,
            start: $start.map(f64::from).to_vec(),
            bounds: [$lower.map(f64::from).to_vec(), $upper.map(f64::from).to_vec()],
            equalities: $equalities,
            minima: $minima.map(f64::from).to_vec(),
            functions: |$x| Vec::from($functions),
        }),+]
    };
}

pub fn all<N: Number>() -> Vec<Problem<N>> {
    let (low, high) = ([-NONE], [NONE]);
    problems! { x;
        6: [-1.2, 1.0], low, high, 1 => [0], [sq(x[0] - 1.0), (x[1] - sq(x[0])) * 10.0];
        7: [2, 2], low, high, 1 => [-1.7320508], [sq(x[0]).ln_1p() - x[1], sq(sq(x[0]) + 1.0) + sq(x[1]) - 4.0];
        8: [2, 1], low, high, 2 => [-1], [-N::one(), squares(x) - 25.0, x[0] * x[1] - 9.0];
        9: [0, 0], low, high, 1 => [-0.5], [(x[0] * PI / 12.0).sin() * (x[1] * PI / 16.0).cos(), x[0] * 4.0 - x[1] * 3.0];
        10: [-10, 10], low, high, 0 => [-1], [x[0] - x[1], x[0] * x[1] * 2.0 - sq(x[0]) * 3.0 - sq(x[1]) + 1.0];
        11: [4.9, 0.1], low, high, 0 => [-8.498464223], [sq(x[0] - 5.0) + sq(x[1]) - 25.0, x[1] - sq(x[0])];
        12: [0, 0], low, high, 0 => [-30],
            [sq(x[0]) / 2.0 + sq(x[1]) - x[0] * x[1] - (x[0] + x[1]) * 7.0, -sq(x[0]) * 4.0 - sq(x[1]) + 25.0];
        14: [2, 2], low, high, 1 => [1.393464981],
            [sq(x[0] - 2.0) + sq(x[1] - 1.0), x[0] - x[1] * 2.0 + 1.0, -sq(x[0]) / 4.0 - sq(x[1]) + 1.0];
        15: [-2, 1], low, [0.5, NONE], 0 => [306.5, 360.379767], [rosenbrock(x), x[0] * x[1] - 1.0, x[0] + sq(x[1])];
        16: [-2, 1], [-0.5, -NONE], [0.5, 1.0], 0 => [0.25, 23.14466], [rosenbrock(x), x[0] + sq(x[1]), sq(x[0]) + x[1]];
        17: [-2, 1], [-0.5, -NONE], [0.5, 1.0], 0 => [1], [rosenbrock(x), sq(x[1]) - x[0], sq(x[0]) - x[1]];
        18: [2, 2], [2, 0], [50], 0 => [5], [sq(x[0]) / 100.0 + sq(x[1]), x[0] * x[1] - 25.0, squares(x) - 25.0];
        19: [20.1, 5.84], [13, 0], [100], 0 => [-6961.81388], [(x[0] - 10.0).powi(3) + (x[1] - 20.0).powi(3),
            sq(x[0] - 5.0) + sq(x[1] - 5.0) - 100.0, -sq(x[1] - 5.0) - sq(x[0] - 6.0) + 82.81];
        20: [-2, 1], [-0.5, -NONE], [0.5, NONE], 0 => [38.19873, 40.19873],
            [rosenbrock(x), x[0] + sq(x[1]), sq(x[0]) + x[1], squares(x) - 1.0];
        21: [-1, -1], [2, -50], [50], 0 => [-99.96], [sq(x[0]) / 100.0 + sq(x[1]) - 100.0, x[0] * 10.0 - x[1] - 10.0];
        22: [2, 2], low, high, 0 => [1], [sq(x[0] - 2.0) + sq(x[1] - 1.0), -x[0] - x[1] + 2.0, x[1] - sq(x[0])];
        23: [3, 1], [-50], [50], 0 => [2.0, 9.472136], [squares(x), x[0] + x[1] - 1.0, squares(x) - 1.0,
            sq(x[0]) * 9.0 + sq(x[1]) - 9.0, sq(x[0]) - x[1], sq(x[1]) - x[0]];
        24: [1.0, 0.5], [0], high, 0 => [-1], [(sq(x[0] - 3.0) - 9.0) * x[1].powi(3) / 27.0 / 3_f64.sqrt(),
            x[0] / 3_f64.sqrt() - x[1], x[0] + x[1] * 3_f64.sqrt(), -x[0] - x[1] * 3_f64.sqrt() + 6.0];
        26: [-2.6, 2.0, 2.0], low, high, 1 => [0],
            [sq(x[0] - x[1]) + (x[1] - x[2]).powi(4), (sq(x[1]) + 1.0) * x[0] + x[2].powi(4) - 3.0];
        27: [2, 2, 2], low, high, 1 => [0.04], [sq(x[0] - 1.0) / 100.0 + sq(x[1] - sq(x[0])), x[0] + sq(x[2]) + 1.0];
        28: [-4, 1, 1], low, high, 1 => [0], [sq(x[0] + x[1]) + sq(x[1] + x[2]), x[0] + x[1] * 2.0 + x[2] * 3.0 - 1.0];
        29: [1, 1, 1], low, high, 0 => [-16.0 * SQRT_2], [-product(x), -sq(x[0]) - sq(x[1]) * 2.0 - sq(x[2]) * 4.0 + 48.0];
        30: [1, 1, 1], [1, -10], [10], 0 => [1], [squares(x), squares(&x[..2]) - 1.0];
        31: [1, 1, 1], [-10, 1, -10], [10, 10, 1], 0 => [6], [(sq(x[0]) + sq(x[2])) * 9.0 + sq(x[1]), x[0] * x[1] - 1.0];
        32: [0.1, 0.7, 0.2], [0], high, 1 => [1], [sq(x[0] + x[1] * 3.0 + x[2]) + sq(x[0] - x[1]) * 4.0,
            x[0] + x[1] + x[2] - 1.0, x[1] * 6.0 + x[2] * 4.0 - x[0].powi(3) - 3.0];
        33: [0, 0, 3], [0], [NONE, NONE, 5.0], 0 => [SQRT_2 - 6.0],
            [(x[0] - 1.0) * (x[0] - 2.0) * (x[0] - 3.0) + x[2], sq(x[2]) - squares(&x[..2]), squares(x) - 4.0];
        34: [0.0, 1.05, 2.9], [0], [100, 100, 10], 0 => [-0.834032445], [-x[0], x[1] - x[0].exp(), x[2] - x[1].exp()];
        35: [0.5, 0.5, 0.5], [0], high, 0 => [1.0 / 9.0],
            [(x[0] + x[1] + x[2] - 4.0) * x[0] * 2.0 + (x[1] - 3.0) * x[1] * 2.0 + (x[2] - 4.0) * x[2] + 9.0,
            -x[0] - x[1] - x[2] * 2.0 + 3.0];
        36: [10, 10, 10], [0], [20, 11, 42], 0 => [-3300], [-product(x), -x[0] - (x[1] + x[2]) * 2.0 + 72.0];
        37: [10, 10, 10], [0], [42], 0 => [-3456], [-product(x), -x[0] - (x[1] + x[2]) * 2.0 + 72.0, x[0] + (x[1] + x[2]) * 2.0];
        39: [2, 2, 2, 2], low, high, 2 => [-1], [-x[0], x[1] - x[0].powi(3) - sq(x[2]), sq(x[0]) - x[1] - sq(x[3])];
        40: [0.8; 4], low, high, 3 => [-0.25],
            [-product(x), x[0].powi(3) + sq(x[1]) - 1.0, sq(x[0]) * x[3] - x[2], sq(x[3]) - x[1]];
        41: [2; 4], [0], [1, 1, 1, 2], 1 => [52.0 / 27.0], [-product(&x[..3]) + 2.0, x[0] + (x[1] + x[2]) * 2.0 - x[3]];
        42: [1; 4], low, high, 2 => [28.0 - 10.0 * SQRT_2],
            [sq(x[0] - 1.0) + sq(x[1] - 2.0) + sq(x[2] - 3.0) + sq(x[3] - 4.0), x[0] - 2.0, squares(&x[2..]) - 2.0];
        43: [0; 4], low, high, 0 => [-44], [squares(x) + sq(x[2]) - (x[0] + x[1]) * 5.0 - x[2] * 21.0 + x[3] * 7.0,
            -squares(x) - x[0] + x[1] - x[2] + x[3] + 8.0, -squares(x) - sq(x[1]) - sq(x[3]) + x[0] + x[3] + 10.0,
            -squares(&x[..3]) - sq(x[0]) - x[0] * 2.0 + x[1] + x[3] + 5.0];
        48: [3, 5, -3, 2, -2], low, high, 2 => [0], [sq(x[0] - 1.0) + sq(x[1] - x[2]) + sq(x[3] - x[4]),
            x[0] + x[1] + x[2] + x[3] + x[4] - 5.0, x[2] - (x[3] + x[4]) * 2.0 + 3.0];
        60: [2; 3], [-10], [10], 1 => [0.0325682], [sq(x[0] - 1.0) + sq(x[0] - x[1]) + (x[1] - x[2]).powi(4),
            x[0] * (sq(x[1]) + 1.0) + x[2].powi(4) - (4.0 + 3.0 * SQRT_2)];
        61: [0; 3], low, high, 2 => [-143.6461422, -81.9191], [sq(x[0]) * 4.0 + squares(&x[1..]) * 2.0 - x[0] * 33.0 + x[1] * 16.0 - x[2] * 24.0,
            x[0] * 3.0 - sq(x[1]) * 2.0 - 7.0, x[0] * 4.0 - sq(x[2]) - 11.0];
        63: [2; 3], [0], high, 2 => [961.7151721], [-squares(x) - sq(x[1]) - x[0] * (x[1] + x[2]) + 1000.0,
            x[0] * 8.0 + x[1] * 14.0 + x[2] * 7.0 - 56.0, squares(x) - 25.0];
        64: [1; 3], [1e-5], high, 0 => [6299.842428],
            [x[0] * 5.0 + x[0].recip() * 5e4 + x[1] * 20.0 + x[1].recip() * 7.2e4 + x[2] * 10.0 + x[2].recip() * 1.44e5,
            -x[0].recip() * 4.0 - x[1].recip() * 32.0 - x[2].recip() * 120.0 + 1.0];
        65: [-5, 5, 0], [-4.5, -4.5, -5.0], [4.5, 4.5, 5.0], 0 => [0.9535288567],
            [sq(x[0] - x[1]) + sq(x[0] + x[1] - 10.0) / 9.0 + sq(x[2] - 5.0), -squares(x) + 48.0];
        71: [1, 5, 5, 1], [1], [5], 1 => [17.0140173], [x[0] * x[3] * (x[0] + x[1] + x[2]) + x[2], squares(x) - 40.0, product(x) - 25.0];
        78: [-2.0, 1.5, 2.0, -1.0, -1.0], low, high, 3 => [-2.91970041], on_three_surfaces(product(x), x);
        80: [-2, 2, 2, -1, -1], [-2.3, -2.3, -3.2], [2.3, 2.3, 3.2], 3 => [0.0539498478], on_three_surfaces(product(x).exp(), x);
        100: [1, 2, 0, 4, 0, 1, 1], low, high, 0 => [680.6300573],
            [sq(x[0] - 10.0) + sq(x[1] - 12.0) * 5.0 + x[2].powi(4) + sq(x[3] - 11.0) * 3.0 + x[4].powi(6) * 10.0 + sq(x[5]) * 7.0
                + x[6].powi(4) - x[5] * x[6] * 4.0 - x[5] * 10.0 - x[6] * 8.0,
            -sq(x[0]) * 2.0 - x[1].powi(4) * 3.0 - x[2] - sq(x[3]) * 4.0 - x[4] * 5.0 + 127.0,
            -x[0] * 7.0 - x[1] * 3.0 - sq(x[2]) * 10.0 - x[3] + x[4] + 282.0,
            -x[0] * 23.0 - sq(x[1]) - sq(x[5]) * 6.0 + x[6] * 8.0 + 196.0,
            -sq(x[0]) * 4.0 - sq(x[1]) + x[0] * x[1] * 3.0 - sq(x[2]) * 2.0 - x[5] * 5.0 + x[6] * 11.0];
        106: [5000, 5000, 5000, 200, 350, 150, 225, 425], [100, 1000, 1000, 10], [10_000, 10_000, 10_000, 1000], 0 => [7049.248021],
            [x[0] + x[1] + x[2], -(x[3] + x[5]) / 400.0 + 1.0, -(x[4] + x[6] - x[3]) / 400.0 + 1.0, -(x[7] - x[4]) / 100.0 + 1.0,
            x[0] * x[5] - x[3] * 833.33252 - x[0] * 100.0 + 83333.333, x[1] * x[6] - (x[4] - x[3]) * 1250.0 - x[1] * x[3],
            x[2] * x[7] - x[2] * x[4] + x[4] * 2500.0 - 1.25e6];
    }
}
