//! A method of your own: nonlinear conjugate gradients (Polak–Ribière+; Nocedal and Wright, section 5.2).

use thalweg::{
    Error, Evaluator, Interrupt, Iterates, Optimizer, Progress, Solver, StepOutcome, TestReport,
    TestTrigger, minimize, minimize_with,
};

/// The previous iteration's vectors. They are empty at the start and after a restart.
#[derive(Clone, Default)]
struct ConjugateGradient {
    gradient: Vec<f64>,
    direction: Vec<f64>,
}

impl Solver for ConjugateGradient {
    fn name(&self) -> &str {
        "conjugate_gradient"
    }

    fn step(
        &mut self,
        iterates: &mut Iterates,
        evaluator: &mut Evaluator,
    ) -> Result<StepOutcome, Interrupt> {
        let current = iterates.current();
        let gradient = evaluator.project_gradient(current);
        let mut direction: Vec<f64> = gradient.iter().map(|entry| -entry).collect();
        // d = −g + β·d₋, with β = gᵀ(g − g₋) / g₋ᵀg₋, if β > 0 and d is a descent direction.
        let beta = (dot(&gradient, &gradient) - dot(&gradient, &self.gradient))
            / dot(&self.gradient, &self.gradient);
        let conjugate = add_scaled(&direction, beta, &self.direction);
        if beta > 0.0 && dot(&gradient, &conjugate) < 0.0 {
            direction = conjugate;
        }

        // Bisection for the strong Wolfe conditions, with c₁ = 1e-4 and c₂ = 0.1.
        let initial_derivative = dot(&gradient, &direction);
        let mut bracket = 0.0..f64::INFINITY;
        for _ in 0..60 {
            let step_length =
                f64::midpoint(bracket.start, bracket.end).min(2.0 * bracket.start + 1.0);
            let trial = evaluator.evaluate(&add_scaled(current.x(), step_length, &direction))?;
            let derivative = dot(&evaluator.project_gradient(&trial), &direction);
            let max_value = current.value() + 1e-4 * step_length * initial_derivative;
            if !trial.is_finite()
                || trial.value() > max_value
                || derivative > -0.1 * initial_derivative
            {
                bracket.end = step_length;
            } else if derivative < 0.1 * initial_derivative {
                bracket.start = step_length;
            } else {
                *self = Self { gradient, direction };
                return Ok(iterates.accept(trial, step_length));
            }
        }
        Ok(StepOutcome::Test(TestTrigger::Stalled))
    }

    fn restart(&mut self, _: TestReport, _: &Iterates, _: &Evaluator) -> Result<(), Error> {
        *self = Self::default();
        Ok(())
    }
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// a + factor·b.
fn add_scaled(a: &[f64], factor: f64, b: &[f64]) -> Vec<f64> {
    a.iter().zip(b).map(|(a, b)| a + factor * b).collect()
}

fn main() -> Result<(), Error> {
    let rosenbrock = |p: &[f64]| (1.0 - p[0]).powi(2) + 100.0 * (p[1] - p[0] * p[0]).powi(2);
    let optimizer = Optimizer::from_solver(ConjugateGradient::default());

    // The solver has no stopping rule and takes no finite differences: the run supplies both.
    let print = |progress: &Progress| println!("{:3} {:.3e}", progress.iterations, progress.value);
    let solution = minimize_with(rosenbrock, [-1.2, 1.0], optimizer.clone(), print)?;
    println!("{}: {solution}", solution.method);
    assert!(solution.converged());

    println!("{}", minimize(rosenbrock, [-1.2, 1.0], optimizer.clone().max_evaluations(200))?);
    println!("{}", minimize(rosenbrock, [-1.2, 1.0], optimizer.bound(0, ..=0.5))?);
    Ok(())
}
