//! BFGS and L-BFGS against the dense update formula and the secant equation.

use crate::base::prelude::*;
use crate::base::{NamedArrays, Random, Stored};
use crate::evaluator::Point;
use crate::linalg::TriangularFactor;
use crate::linalg::reference::*;
use crate::problem::Region;
use crate::step::{Bfgs, Lbfgs};

fn create_point(x: Vec<f64>, gradient: Vec<f64>) -> Point {
    let mut point = Point::from_gradient(x, gradient);
    point.complete(0.0, &Region::default());
    point
}

/// Random points on a random convex quadratic.
fn generate_points(seed: u64, n: usize, point_count: usize) -> Vec<Point> {
    let random = &mut Random::new(seed, 0);
    let hessian = compute_gram(&generate_matrix(random, n + 3, n));
    let points = generate_matrix(random, point_count, n).into_iter();
    points.map(|x| create_point(x.clone(), multiply(&hessian, &x))).collect()
}

/// s and y.
fn compute_pair(from: &Point, to: &Point) -> (Vec<f64>, Vec<f64>) {
    (add_scaled(&to.x, -1.0, &from.x), add_scaled(&to.gradient, -1.0, &from.gradient))
}

/// The BFGS update of `scaling`·B (Nocedal and Wright, equation 6.19).
fn apply_bfgs_formula(hessian: &[Vec<f64>], scaling: f64, s: &[f64], y: &[f64]) -> Vec<Vec<f64>> {
    let bs = multiply(hessian, s);
    let compute_entry = |i: usize, j: usize| {
        scaling * (hessian[i][j] - bs[i] * bs[j] / dot(s, &bs)) + y[i] * y[j] / dot(s, y)
    };
    (0..s.len()).map(|i| (0..s.len()).map(|j| compute_entry(i, j)).collect()).collect()
}

fn compute_lbfgs_direction(lbfgs: &mut Lbfgs<f64>, point: &Point, region: &Region) -> Vec<f64> {
    let mut direction = vec![f64::NAN; point.x.len()];
    let derivative = lbfgs.compute_direction(point, region, &mut direction);
    if region.is_unrestricted() {
        assert_close(&[derivative], &[dot(&direction, &point.gradient)], 1e-13);
    }
    direction
}

#[test]
fn bfgs_update_matches_dense_formula_and_secant_equation() {
    for n in [1, 2, 7, 19] {
        let mut bfgs = Bfgs::from_inverse_diagonal(n, |_| 1.0);
        let mut expected = create_diagonal(&vec![1.0; n]);
        for (index, [from, to]) in generate_points(1, n, 9).array_windows().enumerate() {
            let (s, y) = compute_pair(from, to);
            let scaling = match index {
                0 => dot(&y, &y) / dot(&s, &y),
                _ => (dot(&s, &y) / dot(&s, &multiply(&expected, &s))).sqrt().min(1.0),
            };
            expected = apply_bfgs_formula(&expected, scaling, &s, &y);
            bfgs.update(from, to);
            let hessian = bfgs.factor.to_gram();
            assert_close(&hessian.concat(), &expected.concat(), 1e-12);
            assert_close(&multiply(&hessian, &s), &y, 1e-12);

            let mut direction = vec![0.0; n];
            bfgs.compute_direction(to, &Region::default(), &mut direction);
            assert_close(&direction, &solve(&expected, &negate(&to.gradient)), 1e-11);
        }
    }
}

#[test]
fn updates_are_skipped_when_curvature_is_negative() {
    let from = create_point(vec![0.0, 0.0], vec![1.0, 2.0]);
    let to = create_point(vec![1.0, 0.0], vec![-1.0, 2.0]);
    let mut bfgs = Bfgs::from_inverse_diagonal(2, |_| 0.25);
    bfgs.update(&from, &to);
    assert_eq!(bfgs.factor.to_gram(), create_diagonal(&[4.0; 2]));

    let region = Region::default();
    let mut lbfgs = Lbfgs::new(2, 3, true).unwrap();
    lbfgs.reset(&from, 0.5);
    lbfgs.update(&from, &to, &region);
    assert_eq!(compute_lbfgs_direction(&mut lbfgs, &to, &region), [0.25, -0.5]);
}

#[test]
fn bounded_bfgs_direction_is_feasible_and_stationary_in_free_variables() {
    let mut blocked_count = 0;
    for seed in 0..50 {
        let random = &mut Random::new(seed, 0);
        let matrix = generate_matrix(random, 9, 6);
        let point = create_point(vec![0.0; 6], generate_vector(random, 6));
        let region = Region {
            lower: vec![-0.2, 0.0, -0.2, -0.2, 0.0, -0.2],
            upper: vec![0.3; 6],
            l1: Vec::new(),
        };
        let mut step = vec![0.0; 6];
        Bfgs::from_factor(TriangularFactor::from_rows(&matrix))
            .compute_direction(&point, &region, &mut step);
        let product = multiply(&compute_gram(&matrix), &step);
        assert!(dot(&point.gradient, &step) + dot(&step, &product) / 2.0 < 0.0, "seed {seed}");
        for i in 0..6 {
            let (lower, upper) = region.bounds(i);
            if lower < step[i] && step[i] < upper {
                assert_close(&[product[i]], &[-point.gradient[i]], 1e-13);
            } else {
                assert_close(&[step[i]], &[step[i].clamp(lower, upper)], 1e-15);
                blocked_count += 1;
            }
        }
    }
    assert!((50..250).contains(&blocked_count), "{blocked_count} of 300 variables are blocked");
}

#[test]
fn lbfgs_direction_matches_dense_updates_by_last_pairs() {
    let region = Region::default();
    for (n, max_pair_count) in [(3, 1), (5, 2), (21, 3), (21, 6)] {
        let points = generate_points(2, n, 10);
        let mut lbfgs = Lbfgs::new(n, max_pair_count, false).unwrap();
        let mut pairs = Vec::new();
        for [from, to] in points.array_windows() {
            lbfgs.update(from, to, &region);
            let (s, y) = compute_pair(from, to);
            let mut hessian = create_diagonal(&vec![dot(&y, &y) / dot(&s, &y); n]);
            pairs.push((s, y));
            for (s, y) in &pairs[pairs.len().saturating_sub(max_pair_count)..] {
                hessian = apply_bfgs_formula(&hessian, 1.0, s, y);
            }
            let expected = solve(&hessian, &negate(&to.gradient));
            assert_close(&compute_lbfgs_direction(&mut lbfgs, to, &region), &expected, 1e-11);
        }
    }
}

#[test]
fn scaled_lbfgs_meets_secant_equation_before_and_after_loading() {
    let n = 20;
    let region = Region::default();
    let mut lbfgs = Lbfgs::new(n, 4, true).unwrap();
    lbfgs.reset_to_measured(&Vec::from_iter((1..=n).map(|i| (i * i) as f64)));
    assert_close(&[lbfgs.get_inverse_curvature(3)], &[1.0 / 16.0], 1e-15);
    for [from, to] in generate_points(3, n, 8).array_windows() {
        lbfgs.update(from, to, &region);
        let (s, y) = compute_pair(from, to);
        let secant_point = create_point(to.x.clone(), negate(&y));
        let direction = compute_lbfgs_direction(&mut lbfgs, &secant_point, &region);
        assert_close(&direction, &s, 1e-12);

        let mut arrays = NamedArrays::default();
        lbfgs.save("lbfgs", &mut arrays);
        let mut loaded = Lbfgs::new(n, 4, true).unwrap();
        loaded.load("lbfgs", &arrays).unwrap();
        assert_eq!(
            compute_lbfgs_direction(&mut loaded, to, &region),
            compute_lbfgs_direction(&mut lbfgs, to, &region)
        );
    }
}

#[test]
fn bounded_lbfgs_direction_moves_binding_variables_to_their_bounds() {
    let point = create_point(vec![0.0, 0.1, 5.0], vec![1.0, 2.0, 4.0]);
    let region = Region { lower: vec![0.0; 3], upper: vec![9.0; 3], l1: Vec::new() };
    let mut lbfgs = Lbfgs::new(3, 2, false).unwrap();
    lbfgs.reset(&point, 1.0);
    assert_close(&compute_lbfgs_direction(&mut lbfgs, &point, &region), &[0.0, -0.1, -1.0], 1e-15);
}
