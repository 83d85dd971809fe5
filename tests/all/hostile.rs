//! Objectives that misbehave cannot make a run panic, hang, leave its bounds or return rubbish.

use crate::support::*;
use proptest::prelude::*;
use thalweg::{Optimizer, Rate, Scalar, classify, minimize};

const ODD: [f64; 9] =
    [0.0, 1.0, -1.0, 1e-310, 3e38, -1e308, f64::INFINITY, f64::NEG_INFINITY, f64::NAN];

#[derive(Clone, Debug)]
struct Case {
    start: Vec<f64>,
    scale: f64,
    /// The share of values and slopes that are replaced by something odd.
    spite: f64,
    method: usize,
    bounded: bool,
    l1: bool,
    value_only: bool,
}

fn cases() -> impl Strategy<Value = Case> {
    let entry =
        prop_oneof![-3.0..3.0, prop::sample::select(&[0.0, 1e-300, 1e-30, 1e30, -3e38][..])];
    let start = prop_oneof![4 => prop::collection::vec(entry.clone(), 1..4), 1 => prop::collection::vec(entry, 101)];
    let scale = prop::sample::select(&[1.0, -1.0, 1e-300, 1e-40, 1e30, 1e300][..]);
    let spite = prop::sample::select(&[0.0, 0.02, 0.3, 1.0][..]);
    (start, scale, spite, 0..5_usize, any::<[bool; 3]>()).prop_map(
        |(start, scale, spite, method, [bounded, l1, value_only])| Case {
            start,
            scale,
            spite,
            method,
            bounded,
            l1,
            value_only,
        },
    )
}

fn survives<T: Scalar>(case: &Case) {
    const BUDGET: u64 = 5000;
    let (n, limit) =
        (case.start.len(), T::from_f64(if case.bounded { 2.0 } else { f64::INFINITY }));
    let spoilt = |honest: f64, key: f64| match noise(key + 0.1).abs() < case.spite {
        true => T::from_f64(ODD[(4.49 * (1.0 + noise(key - 7.0))) as usize]),
        false => T::from_f64(case.scale * honest),
    };
    let f = |x: &[T], gradient: &mut [T]| {
        assert!(x.iter().all(|x| x.is_finite() && x.abs() <= limit), "{x:?}");
        let key: f64 = x.iter().map(|x| noise(x.as_f64())).sum();
        gradient
            .iter_mut()
            .zip(x)
            .for_each(|(slope, x)| *slope = spoilt(2.0 * (x.as_f64() - 1.0), key + x.as_f64()));
        spoilt(x.iter().map(|x| (x.as_f64() - 1.0).powi(2)).sum(), key)
    };
    let methods = [
        Optimizer::auto(),
        Optimizer::lbfgs(),
        Optimizer::momentum(0.9, 0.1),
        Optimizer::nesterov(0.9, Rate::auto()),
        Optimizer::adam(0.1),
    ];
    let optimizer = methods[case.method]
        .clone()
        .bounds(vec![-limit; n], vec![limit; n])
        .max_evaluations(BUDGET);
    let optimizer = optimizer.l1(if case.l1 { 0.5 } else { 0.0 });
    let start: Vec<T> = case.start.iter().map(|&x| T::from_f64(x)).collect();
    let outcome = match case.value_only {
        true => minimize(|x: &[T]| f(x, &mut []), &start, optimizer),
        false => minimize(f, &start, optimizer),
    };
    match outcome {
        Ok(end) => assert!(
            end.evaluations <= BUDGET && end.value.is_finite() && end.gradient_norm.is_finite(),
            "{end}"
        ),
        Err(error) => assert!(
            error.best().is_none_or(|best| best.value.is_finite() && best.evaluations <= BUDGET)
        ),
    }
    if !case.bounded {
        drop((classify(f, &start), thalweg::check_gradient(f, &start)));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { max_shrink_iters: 0, ..seeded(1500) })]

    #[test]
    fn any_objective_ends_cleanly(case in cases()) {
        survives::<f64>(&case);
        survives::<f32>(&case);
    }
}
