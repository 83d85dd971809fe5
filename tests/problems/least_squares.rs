//! Sums of squared residuals, and a Levenberg–Marquardt descent on them that judges whether a
//! point reported as converged can still be improved.

use num_traits::Float;

use super::dual::Dual;

const MAX_STEPS_PER_SCALING: usize = 5_000;
const INITIAL_DAMPING: f64 = 1e-3;
const MIN_DAMPING: f64 = 1e-30;
const MAX_DAMPING: f64 = 1e30;

pub trait Residuals<T>: Fn(&[Dual<T>]) -> Vec<Dual<T>> {}

impl<T, F: Fn(&[Dual<T>]) -> Vec<Dual<T>>> Residuals<T> for F {}

fn constants<T: Float>(x: &[T]) -> Vec<Dual<T>> {
    x.iter().map(|&value| Dual::new(value, T::zero())).collect()
}

/// The residuals at `x`, with their derivatives by `x[coordinate]`.
fn differentiate<T: Float>(
    residuals: &impl Residuals<T>,
    x: &[T],
    coordinate: usize,
) -> Vec<Dual<T>> {
    let mut point = constants(x);
    point[coordinate].slope = T::one();
    residuals(&point)
}

fn sum_of_squares<T: Float>(terms: Vec<Dual<T>>) -> Dual<T> {
    terms.into_iter().map(|term| term * term).sum()
}

pub fn value<T: Float>(residuals: &impl Residuals<T>, x: &[T]) -> T {
    sum_of_squares(residuals(&constants(x))).value
}

/// Fills in the residuals and, by rows, their Jacobian.
pub fn linearise<T: Float>(
    residuals: &impl Residuals<T>,
    x: &[T],
    values: &mut [T],
    jacobian: Option<&mut [T]>,
) {
    values.iter_mut().zip(residuals(&constants(x))).for_each(|(value, term)| *value = term.value);
    let Some(jacobian) = jacobian else { return };
    for j in 0..x.len() {
        for (i, term) in differentiate(residuals, x, j).into_iter().enumerate() {
            jacobian[i * x.len() + j] = term.slope;
        }
    }
}

pub fn value_and_gradient<T: Float>(
    residuals: &impl Residuals<T>,
    x: &[T],
    gradient: &mut [T],
) -> T {
    assert_eq!(gradient.len(), x.len());
    let mut total = Dual::constant(0.0);
    for (coordinate, partial) in gradient.iter_mut().enumerate() {
        total = sum_of_squares(differentiate(residuals, x, coordinate));
        *partial = total.slope;
    }
    total.value
}

/// The value that descent inside the box reaches from the projection of `x` onto it. A value that
/// is not finite at that starting point is returned as it is.
pub fn polish(residuals: &impl Residuals<f64>, x: &[f64], lower: &[f64], upper: &[f64]) -> f64 {
    assert_eq!((lower.len(), upper.len()), (x.len(), x.len()));
    let x: Vec<f64> = (0..x.len()).map(|j| x[j].clamp(lower[j], upper[j])).collect();
    let value = value(residuals, &x);
    let mut descent = Descent { residuals, lower, upper, x, value };
    if value.is_finite() {
        for scaling in [Scaling::ColumnNorm, Scaling::Magnitude, Scaling::ColumnNorm] {
            descent.run(scaling);
        }
    }
    descent.value
}

/// How damping is shared among the coordinates.
#[derive(Clone, Copy)]
enum Scaling {
    /// Independent of units, but stalls on a plateau: a tiny column asks for an enormous step.
    ColumnNorm,
    /// Limits each coordinate's relative change, which lets the others move on such a plateau.
    Magnitude,
}

struct Descent<'a, R> {
    residuals: &'a R,
    lower: &'a [f64],
    upper: &'a [f64],
    x: Vec<f64>,
    value: f64,
}

impl<R: Residuals<f64>> Descent<'_, R> {
    /// Has no tolerance: it ends when no damping gives a lower value, or the steps run out.
    fn run(&mut self, scaling: Scaling) {
        let mut damping = INITIAL_DAMPING;
        let mut scales = vec![0.0_f64; self.x.len()];
        for _ in 0..MAX_STEPS_PER_SCALING {
            let columns: Vec<_> = (0..self.x.len()).map(|j| self.free_column(j)).collect();
            for ((scale, column), coordinate) in scales.iter_mut().zip(&columns).zip(&self.x) {
                *scale = match scaling {
                    Scaling::ColumnNorm => {
                        scale.max(column.iter().fold(0.0, |norm, r| r.slope.hypot(norm)))
                    }
                    Scaling::Magnitude => self.value.sqrt() / coordinate.abs().max(1e-8),
                };
            }
            let model = LinearModel::from_columns(&columns);
            // In a flat valley a damped step gains less than rounding, so before giving up the
            // search starts again from almost no damping.
            let accepted = [damping, MIN_DAMPING].into_iter().find_map(|first| {
                std::iter::successors(Some(first), |damping| Some(damping * 4.0))
                    .take_while(|&damping| damping < MAX_DAMPING)
                    .find(|&damping| self.try_step(&model.damped_step(damping, &scales)))
            });
            let Some(accepted) = accepted else { return };
            damping = (accepted / 3.0).max(MIN_DAMPING);
        }
    }

    /// Column `j` of the Jacobian, zeroed when descent would push `x[j]` through its bound.
    fn free_column(&self, j: usize) -> Vec<Dual<f64>> {
        let mut column = differentiate(self.residuals, &self.x, j);
        // An overflow inside a finite residual must not stop the rest from being improved.
        for entry in column.iter_mut().filter(|r| !r.slope.is_finite()) {
            entry.slope = 0.0;
        }
        let uphill: f64 = column.iter().map(|r| r.value * r.slope).sum();
        let held_below = self.x[j] <= self.lower[j] && uphill >= 0.0;
        let held_above = self.x[j] >= self.upper[j] && uphill <= 0.0;
        if held_below || held_above {
            column.iter_mut().for_each(|r| r.slope = 0.0);
        }
        column
    }

    fn try_step(&mut self, step: &[f64]) -> bool {
        let trial: Vec<f64> = (0..step.len())
            .map(|j| (self.x[j] + step[j]).clamp(self.lower[j], self.upper[j]))
            .collect();
        let trial_value = value(self.residuals, &trial);
        let improved = trial_value < self.value && trial.iter().all(|x| x.is_finite());
        if improved {
            self.x = trial;
            self.value = trial_value;
        }
        improved
    }
}

/// The triangular QR factor of `[J | -r]`. The normal equations would square a condition number
/// that is already near the limit of `f64` on some problems.
#[derive(Clone)]
struct LinearModel {
    triangle: Vec<Vec<f64>>,
}

impl LinearModel {
    fn from_columns(columns: &[Vec<Dual<f64>>]) -> Self {
        let n = columns.len();
        let mut model = Self { triangle: vec![vec![0.0; n + 1]; n] };
        for (i, residual) in columns[0].iter().enumerate() {
            let slopes = columns.iter().map(|column| column[i].slope);
            model.rotate_in(slopes.chain([-residual.value]).collect());
        }
        model
    }

    /// Adds one equation by Givens rotations.
    fn rotate_in(&mut self, mut equation: Vec<f64>) {
        for (j, row) in self.triangle.iter_mut().enumerate() {
            if equation[j] == 0.0 {
                continue;
            }
            let radius = row[j].hypot(equation[j]);
            let (cos, sin) = (row[j] / radius, equation[j] / radius);
            for (kept, added) in row[j..].iter_mut().zip(&mut equation[j..]) {
                (*kept, *added) = (cos * *kept + sin * *added, cos * *added - sin * *kept);
            }
        }
    }

    fn damped_step(&self, damping: f64, scales: &[f64]) -> Vec<f64> {
        let n = scales.len();
        let mut damped = self.clone();
        for (j, scale) in scales.iter().enumerate() {
            let mut equation = vec![0.0; n + 1];
            equation[j] = damping.sqrt() * scale;
            damped.rotate_in(equation);
        }
        let mut step = vec![0.0; n];
        for (j, row) in damped.triangle.iter().enumerate().rev() {
            if row[j] != 0.0 {
                let known: f64 = (j + 1..n).map(|k| row[k] * step[k]).sum();
                step[j] = (row[n] - known) / row[j];
            }
        }
        step
    }
}
