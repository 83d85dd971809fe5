//! The damped normal equations and the trust-region step, for dense and sparse Jacobians.

use crate::base::Random;
use crate::base::prelude::*;
use crate::linalg::reference::*;
use crate::linalg::{CsrMatrix, TriangularFactor};
use crate::problem::Region;
use crate::step::{GaussNewtonModel, NormalEquations, Subproblem, TrustRegionSolver};

/// The model with K = `matrix`.
fn create_model(matrix: &[Vec<f64>], gradient: &[f64], is_sparse: bool) -> GaussNewtonModel {
    let mut sparse_rows = CsrMatrix::default();
    let mut factor = TriangularFactor::default();
    if is_sparse {
        matrix.iter().for_each(|row| sparse_rows.push_row(row.iter().copied()));
    } else {
        factor = TriangularFactor::from_rows(matrix);
    }
    let column_norms =
        compute_gram(matrix).iter().enumerate().map(|(j, row)| row[j].sqrt()).collect();
    GaussNewtonModel {
        factor,
        sparse_rows,
        residual_count: matrix.len() as u64,
        column_norms,
        gradient: gradient.to_vec(),
    }
}

/// 3n rows with up to three entries each.
fn generate_sparse_matrix(random: &mut Random, n: usize) -> Vec<Vec<f64>> {
    let generate_row = |i: usize| {
        let mut row = vec![0.0; n];
        for j in [i % n, random.below(n), random.below(n)] {
            row[j] = random.weight();
        }
        row
    };
    (0..3 * n).map(generate_row).collect()
}

fn create_subproblem<'a>(
    model: &'a GaussNewtonModel,
    region: &'a Region,
    weights: &'a [f64],
    radius: f64,
) -> Subproblem<'a, f64> {
    let x = &[0.0; 6][..weights.len()];
    Subproblem {
        x,
        region,
        model,
        hessian_factor: model.hessian_factor(),
        jacobian_accuracy: f64::EPSILON,
        weights,
        radius,
    }
}

fn solve_subproblem(problem: &Subproblem<'_, f64>) -> TrustRegionSolver {
    let mut solver = TrustRegionSolver::default();
    solver.solve(problem);
    solver
}

#[test]
fn normal_equations_match_gaussian_elimination() {
    let n = 16;
    for (is_sparse, has_dense_row) in [(false, false), (true, false), (true, true)] {
        // One value serves all matrices and dampings, so a stale factorisation would fail.
        let mut equations = NormalEquations::default();
        equations.damping = vec![0.0; n];
        for seed in 0..10 {
            let random = &mut Random::new(seed, 0);
            let mut matrix = generate_sparse_matrix(random, n);
            matrix.extend(has_dense_row.then(|| generate_vector(random, n)));
            let b = generate_vector(random, n);
            let model = create_model(&matrix, &b, is_sparse);
            equations.invalidate();
            for changes_damping in [false, true] {
                if changes_damping {
                    equations.damping.fill_with(|| [0.0, 0.5, 3.0, f64::INFINITY][random.below(4)]);
                }
                equations.factorise(model.hessian_factor());
                let mut x = b.clone();
                assert!(equations.solve(model.hessian_factor(), &mut x));

                let mut damped_gram = compute_gram(&matrix);
                (0..n).for_each(|j| damped_gram[j][j] += equations.damping[j].powi(2));
                let (free, fixed): (Vec<usize>, Vec<usize>) =
                    (0..n).partition(|&j| equations.damping[j].is_finite());
                let expected =
                    solve(&select_submatrix(&damped_gram, &free), &select_entries(&b, &free));
                assert_close(
                    &select_entries(&x, &free),
                    &expected,
                    if is_sparse { 1e-3 } else { 1e-12 },
                );
                assert!(fixed.iter().all(|&j| x[j] == 0.0));
            }
        }
    }
}

#[test]
fn trust_region_step_is_newton_step_when_radius_is_large() {
    for is_sparse in [false, true] {
        let random = &mut Random::new(1, 0);
        let matrix = generate_sparse_matrix(random, 6);
        let gradient = generate_vector(random, 6);
        let model = create_model(&matrix, &gradient, is_sparse);
        let region = Region::default();
        let problem = create_subproblem(&model, &region, &[1.0; 6], 1e6);
        let solver = solve_subproblem(&problem);
        let expected = solve(&compute_gram(&matrix), &negate(&gradient));
        let tolerance = if is_sparse { 1e-3 } else { 1e-13 };
        assert!(solver.is_model_minimum);
        assert_close(&solver.step, &expected, tolerance);
        let reductions = [solver.max_reduction, problem.predict_reduction(&solver.step)];
        assert_close(&reductions, &[-dot(&gradient, &expected) / 2.0; 2], tolerance);
    }
}

#[test]
fn trust_region_step_meets_kkt_conditions_when_radius_is_active() {
    for seed in 0..50 {
        let random = &mut Random::new(seed, 0);
        let matrix = generate_matrix(random, 8, 6);
        let gram = compute_gram(&matrix);
        let gradient = generate_vector(random, 6);
        let weights = Vec::from_iter((0..6).map(|_| 0.2 + 3.0 * random.unit()));
        let multiply_by_metric =
            |step: &[f64]| Vec::from_iter((0..6).map(|i| weights[i].powi(2) * step[i]));
        let compute_norm = |step: &[f64]| dot(step, &multiply_by_metric(step)).sqrt();
        let radius =
            compute_norm(&solve(&gram, &gradient)) * Float::powf(10.0, -0.2 - 3.0 * random.unit());
        let model = create_model(&matrix, &gradient, false);
        let solver =
            solve_subproblem(&create_subproblem(&model, &Region::default(), &weights, radius));
        let step = &solver.step;
        assert!(!solver.is_model_minimum);
        assert!((0.999..=1.25).contains(&(compute_norm(step) / radius)), "seed {seed}");

        // KᵀKp + g = −λD²p for some λ > 0.
        let model_gradient = add_scaled(&gradient, 1.0, &multiply(&gram, step));
        let lambda = -dot(&model_gradient, step) / compute_norm(step).powi(2);
        assert!(lambda > 0.0);
        assert_close(
            &add_scaled(&model_gradient, lambda, &multiply_by_metric(step)),
            &[0.0; 6],
            1e-11,
        );
    }
}

#[test]
fn trust_region_step_is_feasible_and_stationary_in_free_variables() {
    let mut blocked_count = 0;
    for seed in 0..50 {
        let random = &mut Random::new(seed, 0);
        let matrix = generate_matrix(random, 9, 6);
        let gradient = generate_vector(random, 6);
        let model = create_model(&matrix, &gradient, false);
        let region = Region { lower: vec![-0.2; 6], upper: vec![0.3; 6], l1: Vec::new() };
        let step = solve_subproblem(&create_subproblem(&model, &region, &[1.0; 6], 1e6)).step;
        let model_gradient = add_scaled(&gradient, 1.0, &multiply(&compute_gram(&matrix), &step));
        for (&entry, derivative) in step.iter().zip(model_gradient) {
            if -0.2 < entry && entry < 0.3 {
                assert_close(&[derivative], &[0.0], 1e-13);
            } else {
                assert_close(&[entry], &[entry.clamp(-0.2, 0.3)], 1e-15);
                blocked_count += 1;
            }
        }
    }
    assert!((50..250).contains(&blocked_count), "{blocked_count} of 300 variables are blocked");
}

#[test]
fn trust_region_step_is_short_when_columns_are_equal() {
    // The model is −(p₁ + p₂) + (p₁ + p₂)², whose shortest minimiser is (¼, ¼).
    let model = create_model(&[vec![1.0, 1.0], vec![1.0, 1.0]], &[-1.0, -1.0], false);
    let region = Region::default();
    let problem = create_subproblem(&model, &region, &[1.0; 2], 1e6);
    let step = solve_subproblem(&problem).step;
    assert_eq!(problem.count_dependent_columns(), 1);
    assert_close(&[step[0] + step[1]], &[0.5], 1e-12);
    assert_close(&step, &[0.25; 2], 0.01);
}
