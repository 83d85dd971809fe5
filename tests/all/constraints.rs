//! Bounds and the L1 penalty.

use crate::support::*;
use proptest::prelude::*;
use thalweg::{Optimizer, Scalar, minimize};

fn methods<T: Scalar>(rate: f64) -> [Optimizer<T>; 5] {
    [
        Optimizer::auto(),
        Optimizer::lbfgs(),
        Optimizer::vanilla(rate),
        Optimizer::momentum(0.9, rate),
        Optimizer::nesterov(0.9, rate),
    ]
}

/// Every method, with the gradient and without, must converge and never evaluate out of bounds.
#[track_caller]
fn assert_bounded<T: Scalar>(
    f: impl Fn(&[T], &mut [T]) -> T,
    x0: &[T],
    [lower, upper]: [&[T]; 2],
    minimum: &[f64],
    tolerance: f64,
) {
    let guarded = |x: &[T], gradient: &mut [T]| {
        assert!(
            (0..x.len()).all(|i| lower[i] <= x[i] && x[i] <= upper[i]),
            "{x:?} is out of bounds"
        );
        f(x, gradient)
    };
    for method in methods(0.002).map(|method| method.bounds(lower, upper)) {
        assert_converges(minimize(guarded, x0, method.clone()), minimum, tolerance);
        assert_converges(
            minimize(|x: &[T]| guarded(x, &mut x.to_vec()), x0, method),
            minimum,
            tolerance,
        );
    }
}

#[test]
fn a_linear_objective_ends_exactly_on_its_bounds() {
    let plane = |x: &[f64], gradient: &mut [f64]| {
        (gradient[0], gradient[1]) = (2.0, -1.0);
        2.0 * x[0] - x[1]
    };
    assert_bounded(plane, &[0.5, 0.5], [&[0.0; 2], &[1.0; 2]], &[0.0, 1.0], 0.0);
    assert_bounded(plane, &[7.0, -7.0], [&[0.0; 2], &[1.0; 2]], &[0.0, 1.0], 0.0);
    assert_bounded(curve(|x: f64| (3.0 * x, 3.0)), &[0.7], [&[0.1], &[1.0]], &[0.1], 0.0);
    assert_bounded(
        curve(|x: f32| (3.0 * x, 3.0)),
        &[0.7],
        [&[0.1], &[1.0]],
        &[0.1_f32.into()],
        0.0,
    );
}

#[test]
fn a_coupled_variable_slides_along_the_bound() {
    let f = |x: &[f64], gradient: &mut [f64]| {
        let (u, v) = (x[0] + 1.0, x[1] - 2.0);
        (gradient[0], gradient[1]) = (2.0 * u + 1.8 * v, 1.8 * u + 2.0 * v);
        u * u + 1.8 * u * v + v * v
    };
    assert_bounded(f, &[0.0, 2.0], [&[0.0; 2], &[f64::INFINITY; 2]], &[0.0, 1.1], 1e-7);
}

#[test]
fn probes_point_inward_and_skip_fixed_variables() {
    let edge = curve(|x: f64| ((1.0 - x).powf(1.5) - x, -1.5 * (1.0 - x).sqrt() - 1.0));
    assert_bounded(edge, &[1.0], [&[0.0], &[1.0]], &[1.0], 0.0);
    assert_bounded(rosenbrock, &[0.0, 0.0], [&[0.5, -1.0], &[0.5, 1.0]], &[0.5, 0.25], 1e-7);
    assert_bounded(rosenbrock, &[0.0, 0.0], [&[0.5, 2.0], &[0.5, 2.0]], &[0.5, 2.0], 0.0);
    for upper in [1_f64.next_up(), 1.0 + 1e-9] {
        assert_bounded(
            bowl(&[1.0, 1.0], &[3.0, 3.0]),
            &[1.0, 1.0],
            [&[1.0, 0.0], &[upper, 9.0]],
            &[upper, 3.0],
            1e-7,
        );
    }
    let one_free = Optimizer::auto().bounds([0.5, -1.0], [0.5, 1.0]).max_evaluations(3);
    assert_eq!(minimize(rosenbrock_value, [0.0, 0.0], one_free).unwrap().evaluations, 3);
}

#[test]
fn a_bound_where_the_objective_is_infinite() {
    let f = curve(|x: f64| (10.0 * x - x.ln(), 10.0 - 1.0 / x));
    for method in crate::quasi_newton::methods() {
        assert_converges(minimize(f, [0.5], method.bounds([0.0], [1.0])), &[0.1], 1e-9);
    }
}

#[test]
fn l1_shrinks_by_the_right_amount_and_gives_exact_zeros() {
    for method in methods(0.05).into_iter().chain([Optimizer::momentum(0.9, 0.05).clip(0.1)]) {
        for start in [-4.0, 0.0, 5.0] {
            let solution = assert_converges(
                minimize(bowl(&[1.0], &[3.0]), [start], method.clone().l1(2.0)),
                &[1.0],
                1e-8,
            );
            assert_near(&[solution.value], &[4.0], 1e-12);
            assert_converges(
                minimize(bowl(&[1.0], &[0.3]), [start], method.clone().l1(1.0)),
                &[0.0],
                0.0,
            );
            assert_converges(
                minimize(|x: &[f64]| (x[0] - 0.3).powi(2) / 2.0, [start], method.clone().l1(1.0)),
                &[0.0],
                0.0,
            );
        }
        let each = method.l1([2.0, 0.0, 1.0]).bounds([-9.0, -9.0, 0.5], [0.25, 9.0, 9.0]);
        assert_converges(
            minimize(bowl(&[1.0; 3], &[3.0, -3.0, 0.3]), [0.0; 3], each),
            &[0.25, -3.0, 0.5],
            1e-8,
        );
    }
}

/// xᵀAx/2 − bᵀx, where A is tridiagonal with `diagonal` and −1.
fn chain(diagonal: f64, b: &[f64]) -> impl Fn(&[f64], &mut [f64]) -> f64 {
    move |x, gradient| {
        let terms = (0..x.len()).map(|i| {
            let ax = diagonal * x[i]
                - x.get(i + 1).unwrap_or(&0.0)
                - x.get(i.wrapping_sub(1)).unwrap_or(&0.0);
            gradient[i] = ax - b[i];
            x[i] * (ax / 2.0 - b[i])
        });
        terms.sum()
    }
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn every_method_agrees_with_coordinate_descent(
        variables in prop::collection::vec((-2.0..2.0, -2.0..0.5, 0.0..3.0, prop_oneof![Just(0.0), 0.0..1.5]), 1..130),
        diagonal in 2.05..3.0_f64,
    ) {
        let column = |pick: fn(&(f64, f64, f64, f64)) -> f64| variables.iter().map(pick).collect::<Vec<_>>();
        let (b, lower, upper, l1) = (column(|v| v.0), column(|v| v.1), column(|v| v.1 + v.2), column(|v| v.3));
        let mut expected = vec![0.0; b.len()];
        for i in (0..b.len()).cycle().take(1000 * b.len()) {
            let pull: f64 = b[i] + expected.get(i + 1).unwrap_or(&0.0) + expected.get(i.wrapping_sub(1)).unwrap_or(&0.0);
            expected[i] = ((pull - pull.clamp(-l1[i], l1[i])) / diagonal).clamp(lower[i], upper[i]);
        }
        for method in methods(0.1) {
            let outcome = minimize(chain(diagonal, &b), vec![1.0; b.len()], method.bounds(&lower, &upper).l1(&l1));
            let solution = assert_converges(outcome, &expected, 1e-7);
            prop_assert!(solution.x.iter().zip(&expected).all(|(x, expected)| (*x == 0.0) == (*expected == 0.0)));
        }
    }
}

#[test]
fn an_infinite_slope_into_a_bound_holds_the_variable() {
    let f = |x: &[f64], gradient: &mut [f64]| {
        (gradient[0], gradient[1]) = (0.5 / x[0].sqrt(), 2.0 * (x[1] - 3.0));
        x[0].sqrt() + (x[1] - 3.0).powi(2)
    };
    for method in methods(0.05) {
        assert_converges(
            minimize(f, [1.0, 1.0], method.bounds([0.0; 2], [5.0; 2])),
            &[0.0, 3.0],
            1e-8,
        );
    }
}

/// The likelihood of a mixing weight, with one row that the first component all but rules out.
#[test]
fn a_start_next_to_a_logarithms_pole_gets_away() {
    let mixture = |x: &[f64], gradient: &mut [f64]| {
        let unlikely = 1e-24 + (1.0 - x[0]);
        (gradient[0], gradient[1]) = (1.0 / unlikely - 3.0 / x[0], 2.0 * (x[1] - 5.0));
        (x[1] - 5.0).powi(2) - unlikely.ln() - 3.0 * x[0].ln()
    };
    for method in [Optimizer::auto(), Optimizer::lbfgs()] {
        let method = method.bounds([0.0; 2], [1.0, 9.0]).max_evaluations(500);
        assert_converges(minimize(mixture, [1.0, 1e-20], method), &[0.75, 5.0], 1e-6);
    }
}
