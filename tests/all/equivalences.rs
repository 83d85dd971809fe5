//! Different routes to the same run give the same bits.

use crate::support::*;
use proptest::prelude::*;
use std::sync::atomic::{AtomicU32, Ordering};
use thalweg::{BoxError, FiniteSum, Objective, Optimizer, Rate, Stepper, minimize};

fn bowls() -> impl Strategy<Value = (Vec<f64>, Vec<f64>)> {
    prop::collection::vec((0.1..4.0, -5.0..5.0), 1..50).prop_map(|terms| terms.into_iter().unzip())
}

/// The same function on every row, but call number `at` has a `bad` last slope.
struct Spoilt<F> {
    f: F,
    rows: usize,
    calls: AtomicU32,
    at: u32,
    bad: f64,
}

impl<F: Fn(&[f64], &mut [f64]) -> f64 + Sync> FiniteSum for Spoilt<F> {
    fn rows(&self) -> usize {
        self.rows
    }

    fn mean_value_and_gradient(
        &self,
        x: &[f64],
        _: &[usize],
        gradient: &mut [f64],
    ) -> Result<f64, BoxError> {
        let value = (self.f)(x, gradient);
        if self.calls.fetch_add(1, Ordering::Relaxed) == self.at {
            gradient[x.len() - 1] = self.bad;
        }
        Ok(value)
    }
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn momentum_zero_is_vanilla((curvatures, centres) in bowls(), rate in 0.05..0.4) {
        let run = |optimizer| minimize(bowl(&curvatures, &centres), vec![1.0; centres.len()], optimizer).unwrap();
        let mut expected = run(Optimizer::vanilla(rate));
        // A plain objective is one row.
        prop_assert_eq!(&run(Optimizer::sgd(rate)), &expected);
        expected.method = "momentum".into();
        prop_assert_eq!(&run(Optimizer::momentum(0.0, rate)), &expected);
        expected.method = "nesterov".into();
        prop_assert_eq!(&run(Optimizer::nesterov(0.0, rate)), &expected);
    }

    #[test]
    fn one_full_batch_is_batch_descent(points in prop::collection::vec(-9.0..9.0, 1..40), spare in 0..3_usize) {
        let spread = Spread::new(points);
        let run = |optimizer| minimize(&spread, [20.0], optimizer).unwrap();
        prop_assert_eq!(run(Optimizer::mini_batch(spread.rows() + spare, 0.1)), run(Optimizer::vanilla(0.1)));
    }

    #[test]
    fn a_stepper_is_minimize((curvatures, centres) in bowls(), method in 0..9_usize, limit in 0..3000_u64) {
        let (f, x0) = (bowl(&curvatures, &centres), vec![1.0; centres.len()]);
        let slow = || Optimizer::vanilla(0.002);
        let optimizer = [
            Optimizer::momentum(0.9, 0.1), Optimizer::lbfgs(), Optimizer::auto(), Optimizer::adam(0.1), slow(),
            slow().max_iterations(limit), slow().max_evaluations(limit + 1), slow().tolerance(0.1), slow().target(0.1),
        ][method].clone();
        let mut stepper = Stepper::new(&x0, optimizer.clone()).unwrap();
        while let Some(request) = stepper.ask() {
            let value = f(request.x, request.gradient);
            stepper.tell(value);
        }
        prop_assert_eq!(stepper.finish().unwrap(), minimize(f, x0, optimizer).unwrap());
    }

    #[test]
    fn a_stepper_meets_a_bad_gradient_as_minimize_does(
        (curvatures, centres) in bowls(),
        bad in prop::sample::select(&[f64::NAN, f64::INFINITY, 1e200, -1e308, 0.0][..]),
        at in 2..40_u32,
        method in 0..4_usize,
        rows in prop::sample::select(&[1, 25][..]),
    ) {
        let (f, x0) = (bowl(&curvatures, &centres), vec![1.0; centres.len()]);
        let spoilt = || Spoilt { f: f.clone(), rows, calls: 0.into(), at, bad };
        let optimizer = [
            Optimizer::vanilla(0.01), Optimizer::momentum(0.5, Rate::step(0.01, 9, 0.9)), Optimizer::adam(0.01), Optimizer::adagrad(0.01),
        ][method].clone().batch_size(1).max_iterations(60);
        let (mut stepper, sum) = (Stepper::with_rows(&x0, rows, optimizer.clone()).unwrap(), spoilt());
        while let Some(request) = stepper.ask() {
            let value = sum.mean_value_and_gradient(request.x, &[], request.gradient);
            stepper.tell(value.unwrap());
        }
        let told = |outcome: Result<_, thalweg::Error>| outcome.map_err(|error| (error.to_string(), error.best().cloned().map(Box::new)));
        prop_assert_eq!(told(stepper.finish()), told(minimize(spoilt(), x0, optimizer)));
    }

    #[test]
    fn a_stepper_on_rows_is_minimize(points in prop::collection::vec(-9.0..9.0, 3..40), seed: u64, steps in 0..999_u64, auto: bool, by_steps: bool) {
        let (spread, optimizer) = (Spread::new(points), Optimizer::mini_batch(2, if auto { Rate::auto() } else { 0.1.into() }).seed(seed));
        let optimizer = if by_steps { optimizer.max_iterations(steps) } else { optimizer.max_evaluations(steps + 1) };
        let all: Vec<usize> = (0..spread.rows()).collect();
        let mut stepper = Stepper::with_rows([20.0], all.len(), optimizer.clone()).unwrap();
        while let Some(request) = stepper.ask() {
            let value = spread.mean_value_and_gradient(request.x, request.rows.unwrap_or(&all), request.gradient);
            stepper.tell(value.unwrap());
        }
        prop_assert_eq!(stepper.finish().unwrap(), minimize(&spread, [20.0], optimizer).unwrap());
    }
}

#[test]
fn every_form_of_objective_is_accepted() {
    struct Square;
    impl Objective for Square {
        fn value_and_gradient(&mut self, x: &[f64], gradient: &mut [f64]) -> Result<f64, BoxError> {
            Ok(square(x, gradient))
        }
    }
    let step = || Optimizer::vanilla(0.25).max_iterations(1);
    let boxed: &mut dyn Objective = &mut Square;
    for outcome in [
        minimize(Square, [8.0], step()),
        minimize(&mut Square, vec![8.0], step()),
        minimize(boxed, &[8.0][..], step()),
        minimize(Spread::new([0.0]), [8.0], step()),
        minimize(&Spread::new([0.0]) as &dyn FiniteSum, [8.0], step()),
        minimize(square, [8.0], step()),
        minimize(
            |x: &[f64], gradient: &mut [f64]| Ok::<_, BoxError>(square(x, gradient)),
            [8.0],
            step(),
        ),
        minimize(|x: &[f64]| x[0] * x[0], [8.0], step()),
        minimize(|x: &[f64]| Ok::<_, String>(x[0] * x[0]), [8.0], step()),
    ] {
        assert_near(&outcome.unwrap().x, &[4.0], 1e-9);
    }
}
