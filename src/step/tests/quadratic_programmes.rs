//! The QP solvers against the enumeration of active sets and the KKT conditions.

use crate::base::Random;
use crate::base::prelude::*;
use crate::evaluator::Budget;
use crate::linalg::reference::*;
use crate::linalg::{Cholesky, LinearSolver, TriangularFactor};
use crate::problem::{Face, Region};
use crate::step::null_space_descent::descend_in_null_space;
use crate::step::{BoxQp, BoxQpOutcome, ElasticQp, Hessian};

/// Every list of `len` digits below `base`.
fn enumerate_digits(base: usize, len: u32) -> impl Iterator<Item = Vec<usize>> {
    (0..base.pow(len)).map(move |code| (0..len).map(|k| code / base.pow(k) % base).collect())
}

/// gᵀd + ½dᵀHd.
fn evaluate_quadratic(hessian: &[Vec<f64>], gradient: &[f64], step: &[f64]) -> f64 {
    dot(gradient, step) + dot(step, &multiply(hessian, step)) / 2.0
}

/// Minimises an [`ElasticQp`] in d and t: each constraint is inactive, at its lower limit or at its upper limit, and the
/// KKT system of each choice is solved. Returns d and the rows' multipliers at the best feasible solution.
fn solve_by_enumeration(qp: &ElasticQp<'_>) -> (Vec<f64>, Vec<f64>) {
    let n = qp.gradient.len();
    let m = qp.elasticities.len();
    let identity = create_diagonal(&vec![1.0; n + m]);
    let mut hessian = identity.clone();
    qp.hessian_factor
        .to_gram()
        .iter()
        .enumerate()
        .for_each(|(i, row)| hessian[i][..n].copy_from_slice(row));
    (0..m).for_each(|i| hessian[n + i][n + i] = qp.elasticities[i].powi(-2));
    let gradient = [qp.gradient, &vec![0.0; m]].concat();
    let row_normals = (0..m).map(|i| [&qp.jacobian[i * n..][..n], &identity[n + i][n..]].concat());
    let normals = Vec::from_iter(row_normals.chain(identity[..n].iter().cloned()));

    let solve_kkt_system = |states: Vec<usize>| {
        // The unknowns are the point and then a multiplier for each constraint, which is zero if it is inactive.
        let mut matrix = create_diagonal(&vec![1.0; 2 * (n + m)]);
        let mut right_side = [negate(&gradient), vec![0.0; n + m]].concat();
        (0..n + m).for_each(|i| matrix[i][..n + m].copy_from_slice(&hessian[i]));
        for k in (0..n + m).filter(|&k| states[k] > 0) {
            matrix[n + m + k] = [&normals[k][..], &vec![0.0; n + m]].concat();
            (0..n + m).for_each(|i| matrix[i][n + m + k] = -normals[k][i]);
            right_side[n + m + k] = if states[k] == 1 { qp.limits[k].0 } else { qp.limits[k].1 };
        }
        solve(&matrix, &right_side)
    };
    let is_feasible = |solution: &Vec<f64>| {
        let values = multiply(&normals, &solution[..n + m]);
        values
            .iter()
            .zip(qp.limits)
            .all(|(value, (lower, upper))| (lower - 1e-10..=upper + 1e-10).contains(value))
    };
    let evaluate = |solution: &[f64]| evaluate_quadratic(&hessian, &gradient, &solution[..n + m]);
    let candidates = enumerate_digits(3, (n + m) as u32).map(solve_kkt_system).filter(is_feasible);
    let best = candidates.min_by(|a, b| evaluate(a).total_cmp(&evaluate(b))).unwrap();
    (best[..n].to_vec(), best[n + m..][..m].to_vec())
}

#[test]
fn elastic_qp_matches_enumeration_of_active_sets() {
    for seed in 0..60 {
        let random = &mut Random::new(seed, 0);
        let n = 2 + random.below(2);
        let m = 1 + random.below(3);
        let generate_limits = |index: usize| {
            let lower = random.unit() - 0.7;
            match random.below(4) {
                0 if index < m => (lower, lower),
                1 => (lower, f64::INFINITY),
                _ => (lower, lower + random.unit()),
            }
        };
        let qp = ElasticQp {
            limits: &Vec::from_iter((0..m + n).map(generate_limits)),
            hessian_factor: &TriangularFactor::from_rows(&generate_matrix(random, n + 1, n)),
            gradient: &generate_vector(random, n),
            jacobian: &generate_vector(random, m * n),
            elasticities: &Vec::from_iter((0..m).map(|_| 0.05 + 0.2 * random.unit())),
        };
        let solution = qp.solve().unwrap();
        let (expected_step, expected_multipliers) = solve_by_enumeration(&qp);
        assert_close(&solution.step, &expected_step, 1e-9);
        assert_close(&solution.multipliers, &expected_multipliers, 1e-9);
    }
}

#[test]
fn elastic_qp_minimises_violation_of_contradictory_rows() {
    // d = 1 and d = 3.
    let qp = ElasticQp {
        hessian_factor: &TriangularFactor::from_entries(vec![1.0], 1),
        gradient: &[0.0],
        jacobian: &[1.0, 1.0],
        elasticities: &[1e-4; 2],
        limits: &[(1.0, 1.0), (3.0, 3.0), (f64::NEG_INFINITY, f64::INFINITY)],
    };
    assert_close(&qp.solve().unwrap().step, &[4e8 / (1.0 + 2e8)], 1e-10);
}

/// The product cache is H·d.
struct DenseHessian {
    matrix: Vec<Vec<f64>>,
    factorisation_cost: Option<usize>,
}

impl Hessian for DenseHessian {
    fn diagonal(&self, j: usize) -> f64 {
        self.matrix[j][j]
    }

    fn create_product_cache(&self) -> Vec<f64> {
        vec![0.0; self.matrix.len()]
    }

    fn update_product_cache(&self, cache: &mut [f64], j: usize, change: f64) {
        cache.copy_from_slice(&add_scaled(cache, change, &self.matrix[j]));
    }

    fn get_product_entry(&self, cache: &[f64], j: usize, _: f64) -> f64 {
        cache[j]
    }

    fn estimate_factorisation_cost(&self, _: usize) -> Option<usize> {
        self.factorisation_cost
    }

    fn solve(&self, free: &[usize], b: &mut [f64]) -> Vec<Vec<f64>> {
        let cholesky =
            Cholesky::new(&select_submatrix(&self.matrix, free).concat(), free.len(), 1e-10);
        cholesky.solve(b);
        cholesky.null_space()
    }
}

fn minimize_box_qp(
    hessian: &DenseHessian,
    gradient: &[f64],
    x: &[f64],
    region: &Region,
) -> (Vec<f64>, BoxQpOutcome) {
    let qp = BoxQp {
        x,
        gradient,
        gradient_error: 1e-14,
        hessian,
        region,
        movable: &Vec::from_iter(0..x.len()),
        accuracy: 1e-10,
        is_evidence: true,
        budget: &Budget::unlimited(),
    };
    let mut minimizer = vec![f64::NAN; x.len()];
    let outcome = qp.minimize(&mut minimizer);
    (minimizer, outcome)
}

/// Minimises cᵀz + ½zᵀHz plus the penalty: each variable is at a bound, at zero, or free with either sign.
fn minimize_by_enumeration(hessian: &[Vec<f64>], linear_term: &[f64], region: &Region) -> Vec<f64> {
    let n = linear_term.len();
    let solve_on_face = |states: Vec<usize>| {
        let mut matrix = create_diagonal(&vec![1.0; n]);
        let mut right_side = vec![0.0; n];
        for (j, state) in states.into_iter().enumerate() {
            if state < 3 {
                right_side[j] = [region.lower[j], 0.0, region.upper[j]][state];
            } else {
                matrix[j].clone_from(&hessian[j]);
                right_side[j] = -linear_term[j] + [-1.0, 1.0][state - 3] * region.l1[j];
            }
        }
        let solution = solve(&matrix, &right_side);
        Vec::from_iter((0..n).map(|j| solution[j].clamp(region.lower[j], region.upper[j])))
    };
    let evaluate =
        |z: &[f64]| evaluate_quadratic(hessian, linear_term, z) + region.compute_penalty(z);
    enumerate_digits(5, n as u32)
        .map(solve_on_face)
        .min_by(|a, b| evaluate(a).total_cmp(&evaluate(b)))
        .unwrap()
}

#[test]
fn box_qp_matches_enumeration_of_faces() {
    for seed in 0..40 {
        let random = &mut Random::new(seed, 0);
        let matrix = compute_gram(&generate_matrix(random, 5, 4));
        let gradient = generate_vector(random, 4);
        let x = generate_vector(random, 4);
        let region = Region {
            lower: x.iter().map(|x| x - random.unit()).collect(),
            upper: x.iter().map(|x| x + random.unit()).collect(),
            l1: (0..4).map(|_| [0.0, 0.1, 0.8][random.below(3)]).collect(),
        };
        let expected = minimize_by_enumeration(
            &matrix,
            &add_scaled(&gradient, -1.0, &multiply(&matrix, &x)),
            &region,
        );
        // Only factorisations, conjugate gradients and then a factorisation, and only conjugate gradients.
        for factorisation_cost in [Some(0), Some(1), None] {
            let hessian = DenseHessian { matrix: matrix.clone(), factorisation_cost };
            let (minimizer, outcome) = minimize_box_qp(&hessian, &gradient, &x, &region);
            assert!(outcome.is_accurate, "seed {seed}");
            assert_close(&minimizer, &expected, 1e-8);
        }
    }
}

#[test]
fn box_qp_meets_kkt_conditions_of_lasso_with_more_columns_than_rows() {
    for seed in 0..20 {
        let random = &mut Random::new(seed, 0);
        let design = generate_matrix(random, 4, 10);
        let hessian = DenseHessian { matrix: compute_gram(&design), factorisation_cost: Some(0) };
        let gradient = multiply(&hessian.matrix, &generate_vector(random, 10));
        let x = generate_vector(random, 10);
        let region = Region { l1: vec![0.01; 10], ..Region::default() };
        let (minimizer, outcome) = minimize_box_qp(&hessian, &gradient, &x, &region);
        assert!(outcome.is_accurate, "seed {seed}");
        let final_gradient = add_scaled(
            &gradient,
            1.0,
            &multiply(&hessian.matrix, &add_scaled(&minimizer, -1.0, &x)),
        );
        for (value, derivative) in minimizer.iter().zip(final_gradient) {
            let expected =
                if *value == 0.0 { derivative.clamp(-0.01, 0.01) } else { -0.01 * value.signum() };
            assert_close(&[derivative], &[expected], 1e-9);
        }
        assert!(minimizer.iter().filter(|value| **value != 0.0).count() <= 4, "seed {seed}");
    }
}

#[test]
fn box_qp_takes_minimum_norm_step_when_hessian_is_singular() {
    // H = aaᵀ and g = −5a for a = (1, 2), so the shortest step is a.
    let hessian =
        DenseHessian { matrix: compute_gram(&[vec![1.0, 2.0]]), factorisation_cost: Some(0) };
    let (minimizer, outcome) =
        minimize_box_qp(&hessian, &[-5.0, -10.0], &[0.0; 2], &Region::default());
    assert_close(&minimizer, &[1.0, 2.0], 1e-14);
    assert_eq!(outcome.null_space.len(), 1);
}

#[test]
fn null_space_descent_moves_weight_to_column_that_is_sum_of_two() {
    let null_vector = [1.0, 1.0, -1.0].map(|entry| entry / Float::sqrt(3.0)).to_vec();
    let mut x = [2.0, 3.0, 1.0];
    let faces = x.map(|x| Face::new([f64::NEG_INFINITY, f64::INFINITY, 0.5], x, 0.0));
    descend_in_null_space(vec![null_vector], &faces, 0.0, &mut x);
    assert_eq!(x[0], 0.0);
    assert_close(&x, &[0.0, 1.0, 3.0], 2e-15);
}
