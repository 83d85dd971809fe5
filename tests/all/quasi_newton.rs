//! The line search, BFGS and L-BFGS.

use crate::support::*;
use thalweg::{Optimizer, Progress, Scalar, minimize, minimize_with};

pub fn methods<T: Scalar>() -> [Optimizer<T>; 2] {
    [Optimizer::auto(), Optimizer::lbfgs()]
}

fn curves_that_trip_line_searches<T: Scalar>(tolerance: f64) {
    let c = T::from_f64;
    for method in methods::<T>() {
        let run = |f: &dyn Fn(T) -> (T, T), x0: f64, minimum: f64| {
            assert_converges(minimize(curve(f), [c(x0)], method.clone()), &[minimum], tolerance);
            assert_converges(
                minimize(|x: &[T]| f(x[0]).0, [c(x0)], method.clone()),
                &[minimum],
                tolerance.sqrt(),
            );
        };
        run(&|x| (c(10.0) * x - x.ln(), c(10.0) - x.recip()), 0.5, 0.1);
        run(&|x| (x - x.ln(), c(1.0) - x.recip()), 8.0, 1.0);
        run(&|x| (c(2.0) * x.cosh(), c(2.0) * x.sinh()), 40.0, 0.0);
        run(&|x| (x.powi(4) / c(4.0) - x * x / c(2.0), x.powi(3) - x), 0.1, 1.0);
        run(&|x| ((x - c(1.0)).powi(2), c(2.0) * (x - c(1.0))), 1e-30, 1.0);
        run(&|x| ((x - c(1.0)).hypot(c(1.0)), (x - c(1.0)) / (x - c(1.0)).hypot(c(1.0))), 1e6, 1.0);
    }
}

#[test]
fn hard_curves() {
    curves_that_trip_line_searches::<f64>(1e-8);
    curves_that_trip_line_searches::<f32>(1e-5);
}

#[test]
fn scale_and_offset_change_nothing() {
    for method in methods() {
        let offset_bowl = affine(bowl(&[2.0, 20.0], &[3.0, -1.0]), 1.0, 1e12);
        assert_converges(minimize(offset_bowl, [0.0; 2], method.clone()), &[3.0, -1.0], 1e-8);
        for (scale, offset) in [(1e-250, 0.0), (1e250, 0.0), (1.0, -1e12)] {
            for n in [2, 200] {
                let outcome = minimize(
                    affine(rosenbrock, scale, offset),
                    [-1.2, 1.0].repeat(n / 2),
                    method.clone(),
                );
                assert_converges(outcome, &vec![1.0; n], 1e-7);
            }
        }
    }
}

#[test]
fn variables_of_very_different_sizes() {
    for (n, told_by_the_start) in
        [(8, true), (8, false), (60, true), (60, false), (400, true), (400, false)]
    {
        let sizes: Vec<f64> = (0..n).map(|i| 10_f64.powf(6.0 * noise(i as f64 + 1.0))).collect();
        let f = |x: &[f64], gradient: &mut [f64]| {
            let scaled: Vec<f64> = x.iter().zip(&sizes).map(|(x, size)| x / size).collect();
            let value = rosenbrock(&scaled, gradient);
            gradient.iter_mut().zip(&sizes).for_each(|(slope, size)| *slope /= size);
            value
        };
        let start: Vec<f64> =
            sizes.iter().map(|size| if told_by_the_start { 0.5 * size } else { 0.0 }).collect();
        let solution = minimize(f, start, Optimizer::auto()).unwrap();
        let scaled: Vec<f64> = solution.x.iter().zip(&sizes).map(|(x, size)| x / size).collect();
        assert!(solution.converged());
        assert_near(&scaled, &vec![1.0; n], 1e-5);
    }
}

#[test]
fn a_narrow_well_far_from_zero() {
    let well = curve(|x: f64| (-1.0 / (x - 1.7e9).cosh(), (x - 1.7e9).tanh() / (x - 1.7e9).cosh()));
    for method in methods() {
        assert_converges(minimize(well, [1.7e9 + 0.7], method), &[1.7e9], 1e-5);
    }
}

#[test]
fn every_step_meets_the_strong_wolfe_conditions() {
    for method in methods() {
        let (steps, _) = path(rosenbrock, &[-1.2, 1.0, 3.0, -2.0], method.target(1e-12));
        assert!(steps.len() > 20);
        for pair in steps.windows(2) {
            let [(f0, slope0), (f1, slope1)] = [0, 1].map(|k| {
                let mut gradient = [0.0; 4];
                let value = rosenbrock(&pair[k], &mut gradient);
                (value, (0..4).map(|i| gradient[i] * (pair[1][i] - pair[0][i])).sum::<f64>())
            });
            assert!(f1 <= f0 + 1e-4 * slope0 && slope1.abs() <= -0.9 * slope0);
        }
    }
}

#[test]
fn lbfgs_follows_the_dense_formula() {
    [1, 2, 3, 6].into_iter().for_each(compare_with_the_dense_formula);
}

/// The textbook's dense update of the inverse Hessian, over the last few steps.
fn compare_with_the_dense_formula(history: usize) {
    const N: usize = 20;
    let (mut points, mut lengths) = (Vec::new(), Vec::new());
    let record = |progress: &Progress| {
        let mut gradient = [0.0; N];
        rosenbrock(progress.x, &mut gradient);
        points.push((progress.x.to_vec(), gradient));
        lengths.push(progress.rate);
    };
    let start: Vec<f64> = (0..N).map(|i| noise(i as f64 + 1.0)).collect();
    minimize_with(
        rosenbrock,
        start,
        Optimizer::lbfgs().history(history).max_iterations(12),
        record,
    )
    .unwrap();

    let dot = |a: &[f64; N], b: &[f64; N]| (0..N).map(|i| a[i] * b[i]).sum::<f64>();
    let pair = |k: usize| -> [[f64; N]; 2] {
        let (from, to) = (&points[k], &points[k + 1]);
        [std::array::from_fn(|i| to.0[i] - from.0[i]), std::array::from_fn(|i| to.1[i] - from.1[i])]
    };
    for k in 1..12 {
        let [s, y] = pair(k - 1);
        let mut h = [[0.0; N]; N];
        (0..N).for_each(|i| h[i][i] = dot(&s, &y) / dot(&y, &y));
        for [s, y] in (k.saturating_sub(history)..k).map(pair) {
            let (hy, sy) = (h.map(|row| dot(&row, &y)), dot(&s, &y));
            for (i, j) in (0..N * N).map(|at| (at / N, at % N)) {
                h[i][j] +=
                    ((1.0 + dot(&y, &hy) / sy) * s[i] * s[j] - hy[i] * s[j] - s[i] * hy[j]) / sy;
            }
        }
        assert_near(&pair(k)[0], &h.map(|row| -lengths[k + 1] * dot(&row, &points[k].1)), 1e-11);
    }
}

#[test]
fn a_million_variables() {
    let n = 1_000_000;
    let solution = assert_converges(
        minimize(rosenbrock, [-1.2, 1.0].repeat(n / 2), Optimizer::auto()),
        &vec![1.0; n],
        1e-8,
    );
    assert!(solution.evaluations < 150, "{solution}");
}

#[test]
fn a_tolerance_below_the_float_types_reach_is_a_success() {
    let f = curve(|x: f64| ((x * x - 2.0).powi(2), 4.0 * x * (x * x - 2.0)));
    for method in methods() {
        assert_converges(minimize(f, [1.0], method.tolerance(0.0)), &[2_f64.sqrt()], 1e-15);
    }
}

#[test]
fn degenerate_minima() {
    for method in methods() {
        assert_converges(
            minimize(curve(|x: f64| (x.powi(4), 4.0 * x.powi(3))), [1.0], method.clone()),
            &[0.0],
            1e-8,
        );
        let hinge = curve(|x: f64| (x.max(0.0).powi(2), 2.0 * x.max(0.0)));
        assert!(minimize(hinge, [5.0], method).is_ok_and(|end| end.converged() && end.x[0] < 1e-9));
    }
}
