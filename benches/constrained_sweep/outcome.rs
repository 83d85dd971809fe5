//! Runs one problem, and classifies the result.
//!
//! | Verdict | Meaning |
//! | --- | --- |
//! | Right | Converged at the solution, or returned the error that the family expects |
//! | False success | Converged elsewhere, with wrong multipliers, or on an infeasible problem |
//! | False error | Returned any other error, or used up `MAX_EVALUATIONS` |

use super::family::Family;
use super::problem::{Problem, Variable};
use std::panic::catch_unwind;
use thalweg::{Error, ErrorKind, Optimizer, Scalar, Solution, constrained, minimize};

const MAX_EVALUATIONS: u64 = 100_000;

/// Returns the largest magnitude, or infinity if a value is NaN.
fn compute_max_norm(values: impl Iterator<Item = f64>) -> f64 {
    values.map(|value| if value.is_nan() { f64::INFINITY } else { value.abs() }).fold(0.0, f64::max)
}

impl Problem {
    fn run_solver<T: Scalar>(&self) -> Result<Solution<T>, Error> {
        let collect_field = |get_field: fn(&Variable) -> f64| -> Vec<T> {
            self.variables.iter().map(get_field).map(T::from_f64).collect()
        };
        let mut optimizer = Optimizer::auto().max_evaluations(MAX_EVALUATIONS);
        if self.family == Family::Bounds {
            optimizer = optimizer.bounds(collect_field(|v| v.lower), collect_field(|v| v.upper));
        }
        let (lower, upper): (Vec<T>, Vec<T>) = (self.constraints.iter())
            .map(|c| (T::from_f64(c.convert_value(c.lower)), T::from_f64(c.convert_value(c.upper))))
            .unzip();
        let objective = if self.family == Family::Differences {
            let value = |x: &[T]| self.evaluate_objective(x, &mut x.to_vec());
            let function = |x: &[T], values: &mut [T]| self.evaluate_constraints(x, values, None);
            constrained(value).subject_to_all(function, lower, upper)
        } else {
            let value = |x: &[T], gradient: &mut [T]| self.evaluate_objective(x, gradient);
            let function = |x: &[T], values: &mut [T], jacobian: Option<&mut [T]>| {
                self.evaluate_constraints(x, values, jacobian)
            };
            constrained(value).subject_to_all(function, lower, upper)
        };
        minimize(objective, collect_field(|v| v.start), optimizer)
    }

    /// Returns the max norm of the distance from `x` to the nearest solution, in the coordinates d.
    fn compute_distance<T: Scalar>(&self, x: &[T]) -> f64 {
        let mut d = self.normalize_point(x);
        if self.family == Family::SphereFromOrigin {
            let index = self.find_least_curved_index();
            d[index] = d[index].abs() - 1.0;
        }
        compute_max_norm(d.into_iter())
    }

    /// Returns the largest error of the unscaled multipliers, or 0 in a family where they are not
    /// unique or are sensitive to the rounding of `f32`.
    fn compute_multiplier_error(&self, multipliers: &[f64]) -> f64 {
        if matches!(self.family, Family::Degenerate | Family::Bounds | Family::F32) {
            return 0.0;
        }
        compute_max_norm(self.constraints.iter().zip(multipliers).map(|(constraint, actual)| {
            actual * constraint.scale / self.objective_scale - constraint.multiplier
        }))
    }

    fn classify_result<T: Scalar>(&self, result: Result<Solution<T>, Error>) -> Outcome {
        let (verdict, evaluations, details) = match result {
            Ok(solution) => {
                let report = solution.constraints.as_ref().expect("a constraint report");
                let distance = self.compute_distance(&solution.x);
                let multiplier_error = self.compute_multiplier_error(&report.multipliers);
                let tolerance = if self.family == Family::F32 { 2e-2 } else { 1e-5 };
                let is_solution = self.family != Family::Infeasible && distance <= tolerance;
                let has_right_multipliers = multiplier_error <= 1e-2;
                let verdict = match (solution.converged(), is_solution && has_right_multipliers) {
                    (true, true) => Verdict::Right,
                    (true, false) => Verdict::FalseSuccess,
                    (false, _) => Verdict::FalseError,
                };
                let details = format!(
                    "distance {distance:.1e}, multiplier error {multiplier_error:.1e}, \
                     violation {:.1e}, value {:.1e}, {}",
                    report.violation,
                    solution.value.as_f64(),
                    solution.stop
                );
                (verdict, solution.evaluations, details)
            }
            Err(error) => {
                let verdict = match (self.family, error.kind()) {
                    (Family::Infeasible, ErrorKind::Infeasible)
                    | (Family::WrongGradient, ErrorKind::WrongGradient { .. }) => Verdict::Right,
                    _ => Verdict::FalseError,
                };
                let distance = error.best().map_or(f64::NAN, |best| self.compute_distance(&best.x));
                let details = format!("distance {distance:.1e}, {:.70}", error.to_string());
                (verdict, error.best().map_or(0, |best| best.evaluations), details)
            }
        };
        let details = format!(
            "{} variables, {} constraints, {evaluations} evaluations, {details}",
            self.variables.len(),
            self.constraints.len()
        );
        Outcome { verdict, evaluations, details }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    Right,
    FalseSuccess,
    FalseError,
    Panic,
}

pub struct Outcome {
    pub verdict: Verdict,
    pub evaluations: u64,
    pub details: String,
}

pub fn run_seed(seed: u64) -> Outcome {
    let problem = Problem::generate(seed);
    let outcome = catch_unwind(|| match problem.family {
        Family::F32 => problem.classify_result(problem.run_solver::<f32>()),
        _ => problem.classify_result(problem.run_solver::<f64>()),
    });
    outcome.unwrap_or(Outcome { verdict: Verdict::Panic, evaluations: 0, details: String::new() })
}
