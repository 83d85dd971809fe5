//! The 35 problems of Moré, Garbow and Hillstrom, *Testing Unconstrained Optimization Software*,
//! ACM Transactions on Mathematical Software 7(1), 1981.

use num_traits::Float;

use super::dual::Dual;
use super::{least_squares, mgh_formulas};

/// The minima are published to six digits, cut off rather than rounded.
const RELATIVE_TOLERANCE: f64 = 1e-5;
/// Well below the 1e-8 plateau of Powell's badly scaled function, which is not a minimum.
const ABSOLUTE_TOLERANCE: f64 = 1e-10;

#[derive(Clone, Debug)]
pub struct Problem {
    pub name: &'static str,
    pub start: Vec<f64>,
    /// Published minimum values, the global one first, then local ones and limits at infinity.
    pub minima: Vec<f64>,
}

impl Problem {
    pub fn value<T: Float>(&self, x: &[T]) -> T {
        least_squares::value(&|x: &[Dual<T>]| self.residuals(x), x)
    }

    pub fn value_and_gradient<T: Float>(&self, x: &[T], gradient: &mut [T]) -> T {
        least_squares::value_and_gradient(&|x: &[Dual<T>]| self.residuals(x), x, gradient)
    }

    pub fn count(&self) -> usize {
        self.residuals(&Vec::from_iter(self.start.iter().map(|&x| Dual::<f64>::constant(x)))).len()
    }

    pub fn linearise<T: Float>(&self, x: &[T], residuals: &mut [T], jacobian: Option<&mut [T]>) {
        least_squares::linearise(&|x: &[Dual<T>]| self.residuals(x), x, residuals, jacobian);
    }

    /// The tolerances suit `f64`; a correct `f32` run may miss them.
    pub fn is_known_minimum(&self, value: f64) -> bool {
        self.minima.iter().any(|minimum| {
            (value - minimum).abs() <= RELATIVE_TOLERANCE * minimum + ABSOLUTE_TOLERANCE
        })
    }

    /// The value that Levenberg–Marquardt reaches from `x` inside the box, which may be infinite.
    pub fn polish(&self, x: &[f64], lower: &[f64], upper: &[f64]) -> f64 {
        least_squares::polish(&|x: &[Dual<f64>]| self.residuals(x), x, lower, upper)
    }
}

/// A generic function has no pointer to store, so one table gives both the list and the dispatch.
macro_rules! problems {
    ($($name:ident: $start:expr => $minima:expr;)*) => {
        /// Every problem, in the order of the paper.
        pub fn all() -> Vec<Problem> {
            vec![$(Problem {
                name: stringify!($name),
                start: Vec::from($start),
                minima: Vec::from($minima),
            }),*]
        }

        impl Problem {
            fn residuals<T: Float>(&self, x: &[Dual<T>]) -> Vec<Dual<T>> {
                assert_eq!(x.len(), self.start.len(), "dimension of {}", self.name);
                match self.name {
                    $(stringify!($name) => mgh_formulas::$name(x),)*
                    unknown => panic!("no problem is named {unknown}"),
                }
            }
        }
    };
}

problems! {
    rosenbrock: [-1.2, 1.0] => [0.0];
    freudenstein_roth: [0.5, -2.0] => [0.0, 48.9842];
    powell_badly_scaled: [0.0, 1.0] => [0.0];
    brown_badly_scaled: [1.0, 1.0] => [0.0];
    beale: [1.0, 1.0] => [0.0];
    jennrich_sampson: [0.3, 0.4] => [124.362];
    helical_valley: [-1.0, 0.0, 0.0] => [0.0];
    bard: [1.0; 3] => [8.21487e-3, 17.4286];
    gaussian: [0.4, 1.0, 0.0] => [1.12793e-8];
    meyer: [0.02, 4000.0, 250.0] => [87.9458];
    gulf: [5.0, 2.5, 0.15] => [0.0];
    box_3d: [0.0, 10.0, 20.0] => [0.0];
    powell_singular: [3.0, -1.0, 0.0, 1.0] => [0.0];
    wood: [-3.0, -1.0, -3.0, -1.0] => [0.0];
    kowalik_osborne: [0.25, 0.39, 0.415, 0.39] => [3.07505e-4, 1.02734e-3];
    brown_dennis: [25.0, 5.0, -5.0, -1.0] => [85822.2];
    osborne_1: [0.5, 1.5, -1.0, 0.01, 0.02] => [5.46489e-5];
    // Descent can still leave the second value, so `polish` may improve on a known minimum.
    biggs_exp6: [1.0, 2.0, 1.0, 1.0, 1.0, 1.0] => [0.0, 5.65565e-3];
    osborne_2: [1.3, 0.65, 0.65, 0.7, 0.6, 3.0, 5.0, 7.0, 2.0, 4.5, 5.5] => [4.01377e-2];
    watson: [0.0; 6] => [2.28767e-3];
    extended_rosenbrock: [-1.2, 1.0].repeat(5) => [0.0];
    extended_powell_singular: [3.0, -1.0, 0.0, 1.0].repeat(3) => [0.0];
    penalty_1: tabulate(10, |j| j) => [7.08765e-5];
    penalty_2: [0.5; 10] => [2.93660e-4];
    variably_dimensioned: tabulate(10, |j| 1.0 - j / 10.0) => [0.0];
    // The paper lists only zero, but the standard start often leads to this local minimum.
    trigonometric: [0.1; 10] => [0.0, 2.79506e-5];
    brown_almost_linear: [0.5; 10] => [0.0, 1.0];
    discrete_boundary_value: tabulate(10, |j| j / 11.0 * (j / 11.0 - 1.0)) => [0.0];
    discrete_integral_equation: tabulate(10, |j| j / 11.0 * (j / 11.0 - 1.0)) => [0.0];
    broyden_tridiagonal: [-1.0; 10] => [0.0];
    broyden_banded: [-1.0; 10] => [0.0];
    // With m = 20 residuals: m - n, m(m - 1) / (4m + 2) and (m² + 3m - 6) / (4m - 6).
    linear_full_rank: [1.0; 10] => [10.0];
    linear_rank_1: [1.0; 10] => [380.0 / 82.0];
    linear_rank_1_zero_edges: [1.0; 10] => [454.0 / 74.0];
    chebyquad: tabulate(8, |j| j / 9.0) => [3.51687e-3];
}

fn tabulate(n: u32, coordinate: impl Fn(f64) -> f64) -> Vec<f64> {
    (1..=n).map(f64::from).map(coordinate).collect()
}
