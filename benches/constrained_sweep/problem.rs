//! Generates and evaluates the problems.
//!
//! A problem is defined in the coordinates d = x/unit − centre. The objective and the feasible set
//! are convex, and the objective's linear term makes d = 0 satisfy the Karush–Kuhn–Tucker
//! conditions with chosen multipliers, so the minimum value is 0. The exception is
//! `SphereFromOrigin`, which is not convex, but whose local minima are all global.

use super::family::{Family, get_family};
use super::random::Random;
use thalweg::Scalar;

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// One variable. It adds ½·curvature·d² + linear_coefficient·d to the objective.
pub struct Variable {
    unit: f64,
    centre: f64,
    curvature: f64,
    linear_coefficient: f64,
    pub start: f64,
    pub lower: f64,
    pub upper: f64,
}

/// The constraint lower ≤ normal·d + ½·curvature·‖d‖² ≤ upper.
/// The solver sees scale·(offset + v) for the value and for each limit v.
pub struct Constraint {
    normal: Vec<f64>,
    curvature: f64,
    pub lower: f64,
    pub upper: f64,
    /// The multiplier at the solution, with thalweg's sign: negative on an upper limit.
    pub multiplier: f64,
    pub scale: f64,
    offset: f64,
}

impl Constraint {
    fn new(normal: Vec<f64>, curvature: f64, upper: f64) -> Self {
        let lower = f64::NEG_INFINITY;
        Self { normal, curvature, lower, upper, multiplier: 0.0, scale: 1.0, offset: 0.0 }
    }

    pub fn convert_value(&self, value: f64) -> f64 {
        self.scale * (self.offset + value)
    }
}

pub struct Problem {
    pub family: Family,
    pub variables: Vec<Variable>,
    /// Adds ½·(coupling·d)² to the objective.
    coupling: Vec<f64>,
    pub objective_scale: f64,
    pub constraints: Vec<Constraint>,
    /// The index of an entry of constraint 0's gradient, and the wrong factor applied to it.
    gradient_error: Option<(usize, f64)>,
}

fn generate_variable(family: Family, random: &mut Random) -> Variable {
    let mut variable = Variable {
        unit: 1.0,
        centre: random.sample_normal(),
        curvature: random.sample_log_uniform(0.1, 10.0),
        linear_coefficient: 0.0,
        start: random.sample_normal(),
        lower: f64::NEG_INFINITY,
        upper: f64::INFINITY,
    };
    match family {
        Family::UnitsFromZero | Family::UnitsFromOne => {
            variable.unit = random.sample_log_uniform(1e-3, 1e6);
            variable.start = f64::from(family == Family::UnitsFromOne);
        }
        Family::LinearProgramme => variable.curvature = 0.0,
        Family::Bounds if random.sample_bool(0.25) => {
            variable.lower = variable.centre;
            variable.linear_coefficient = random.sample_log_uniform(0.1, 10.0);
        }
        Family::Bounds if random.sample_bool(0.33) => {
            variable.lower = variable.centre - random.sample_uniform(0.01, 1.0);
            variable.upper = variable.centre + random.sample_uniform(0.01, 1.0);
        }
        _ => {}
    }
    variable.start = variable.start.clamp(variable.lower, variable.upper);
    variable
}

/// Returns the constraints, with the active ones first.
fn generate_constraints(family: Family, dimension: usize, random: &mut Random) -> Vec<Constraint> {
    let is_linear = family == Family::LinearProgramme;
    let generate_inequality = |upper: f64, random: &mut Random| {
        let is_curved = !is_linear && random.sample_bool(0.5);
        let curvature = if is_curved { random.sample_log_uniform(0.01, 1.0) } else { 0.0 };
        Constraint::new(random.sample_normals(dimension), curvature, upper)
    };
    let mut constraints = Vec::new();

    let active_count = if is_linear { dimension } else { random.sample_integer(1, dimension) };
    for _ in 0..active_count {
        let mut constraint = generate_inequality(0.0, random);
        if random.sample_bool(0.3) {
            (constraint.curvature, constraint.lower) = (0.0, 0.0);
        }
        if family != Family::ZeroMultipliers || random.sample_bool(0.5) {
            constraint.multiplier = -random.sample_log_uniform(0.1, 10.0);
        }
        constraints.push(constraint);
    }

    if family == Family::Degenerate {
        for _ in 0..random.sample_integer(1, dimension + 2) {
            let [a, b] = [(); 2].map(|()| &constraints[random.sample_integer(0, active_count - 1)]);
            let weight = random.sample_uniform(-1.0, 1.0).max(0.0);
            let normal = a.normal.iter().zip(&b.normal).map(|(a, b)| a + weight * b).collect();
            let combination = Constraint::new(normal, a.curvature + weight * b.curvature, 0.0);
            constraints.push(Constraint { lower: a.lower + b.lower, ..combination });
        }
    }

    let inactive_count = match family {
        Family::ManyConstraints => random.sample_integer(401, 450),
        _ => random.sample_integer(0, dimension),
    };
    for _ in 0..inactive_count {
        constraints.push(generate_inequality(random.sample_log_uniform(0.01, 10.0), random));
    }

    if family == Family::Infeasible {
        let normal = constraints[0].normal.iter().map(|entry| -entry).collect();
        constraints.push(Constraint::new(normal, 0.0, -random.sample_log_uniform(1e-3, 10.0)));
    }

    for constraint in &mut constraints {
        constraint.offset = random.sample_normal();
        if family == Family::ScaledConstraints {
            constraint.scale = random.sample_log_uniform(1e-9, 1e9);
        }
    }
    constraints
}

impl Problem {
    pub fn generate(seed: u64) -> Self {
        let (family, random) = (get_family(seed), &mut Random(seed));
        let max_dimension = if random.sample_bool(0.5) { 4 } else { 20 };
        let dimension = random.sample_integer(2, max_dimension);
        let mut problem = Self {
            family,
            variables: (0..dimension).map(|_| generate_variable(family, random)).collect(),
            coupling: random.sample_normals(dimension),
            objective_scale: 1.0,
            constraints: generate_constraints(family, dimension, random),
            gradient_error: None,
        };
        for constraint in &problem.constraints {
            for (variable, entry) in problem.variables.iter_mut().zip(&constraint.normal) {
                variable.linear_coefficient += constraint.multiplier * entry;
            }
        }
        match family {
            Family::ScaledConstraints => {
                problem.objective_scale = random.sample_log_uniform(1e-12, 1e12);
            }
            Family::LinearProgramme => problem.coupling.fill(0.0),
            Family::FarStart => {
                let factor = random.sample_log_uniform(1e2, 1e6);
                problem.variables.iter_mut().for_each(|variable| variable.start *= factor);
            }
            Family::WrongGradient => {
                let factor = [0.0, -1.0, 0.5, 1.1, 2.0][random.sample_integer(0, 4)];
                problem.gradient_error = Some((random.sample_integer(0, dimension - 1), factor));
            }
            Family::SphereFromOrigin => problem.replace_with_sphere(random),
            _ => {}
        }
        problem
    }

    /// Sets the problem to ½·Σ curvature·x² on ‖x‖² = 1, with distinct curvatures in random order.
    fn replace_with_sphere(&mut self, random: &mut Random) {
        let dimension = self.variables.len();
        let rotation = random.sample_integer(0, dimension - 1);
        for (index, variable) in self.variables.iter_mut().enumerate() {
            let rank = (index + rotation) % dimension;
            variable.curvature = rank as f64 + random.sample_uniform(0.1, 0.6);
            (variable.centre, variable.linear_coefficient, variable.start) = (0.0, 0.0, 0.0);
        }
        self.coupling.fill(0.0);
        let ball = Constraint::new(vec![0.0; dimension], 2.0, 1.0);
        let multiplier = 0.5 * self.variables[self.find_least_curved_index()].curvature;
        self.constraints = vec![Constraint { lower: 1.0, multiplier, ..ball }];
    }

    pub fn find_least_curved_index(&self) -> usize {
        let curvatures = self.variables.iter().map(|variable| variable.curvature).enumerate();
        curvatures.min_by(|a, b| a.1.total_cmp(&b.1)).expect("there are at least 2 variables").0
    }

    /// Converts `x` to the coordinates d.
    pub fn normalize_point<T: Scalar>(&self, x: &[T]) -> Vec<f64> {
        let pairs = self.variables.iter().zip(x);
        pairs.map(|(variable, x)| x.as_f64() / variable.unit - variable.centre).collect()
    }

    pub fn evaluate_objective<T: Scalar>(&self, x: &[T], gradient: &mut [T]) -> T {
        let d = self.normalize_point(x);
        let coupled = dot(&self.coupling, &d);
        let mut value = 0.5 * coupled * coupled;
        for (j, variable) in self.variables.iter().enumerate() {
            value += (0.5 * variable.curvature * d[j] + variable.linear_coefficient) * d[j];
            let derivative = variable.curvature * d[j]
                + variable.linear_coefficient
                + coupled * self.coupling[j];
            gradient[j] = T::from_f64(self.objective_scale * derivative / variable.unit);
        }
        T::from_f64(self.objective_scale * value)
    }

    pub fn evaluate_constraints<T: Scalar>(
        &self,
        x: &[T],
        values: &mut [T],
        jacobian: Option<&mut [T]>,
    ) {
        let d = self.normalize_point(x);
        let squared_norm = dot(&d, &d);
        for (constraint, value) in self.constraints.iter().zip(values) {
            let unscaled = dot(&constraint.normal, &d) + 0.5 * constraint.curvature * squared_norm;
            *value = T::from_f64(constraint.convert_value(unscaled));
        }
        let Some(jacobian) = jacobian else { return };
        for (constraint, row) in self.constraints.iter().zip(jacobian.chunks_mut(x.len())) {
            for (j, variable) in self.variables.iter().enumerate() {
                let derivative = constraint.normal[j] + constraint.curvature * d[j];
                row[j] = T::from_f64(constraint.scale * derivative / variable.unit);
            }
        }
        if let Some((index, factor)) = self.gradient_error {
            jacobian[index] = T::from_f64(factor * jacobian[index].as_f64());
        }
    }
}
