//! Runs the problem of a seed and classifies the result. The benchmark and the tests share this.
//!
//! A run is right within 3√ε in x or 10 roundings in value. It is a false success beyond 1e-4 and
//! 30√ε in x and 1,000 roundings in value. Coarse lies between. A cut-off run is too slow to classify.

use super::problem::Shape::{Exponentials, Rosenbrock};
use super::problem::{Problem, Random};
use rayon::prelude::*;
use std::collections::BTreeMap;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use thalweg::{ErrorKind, Optimizer, Rate, Scalar, minimize};

/// The float type, and `exact` or `values` for the source of the gradient.
pub type Group = (&'static str, &'static str);

pub struct Outcome {
    group: Group,
    /// Upper case marks a fault.
    pub class: &'static str,
    pub evaluations: u64,
    /// The evaluations after the first one at the minimum.
    pub excess_evaluations: u64,
}

/// Runs one problem per seed. Prints each fault, or every run if `show` is set.
pub fn run_seeds(seeds: Range<u64>, show: bool) -> BTreeMap<Group, Vec<Outcome>> {
    let run_seed = |seed: u64| match seed % 4 < 2 {
        true => run_problem::<f64>(seed, seed.is_multiple_of(2), show),
        false => run_problem::<f32>(seed, seed.is_multiple_of(2), show),
    };
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for outcome in seeds.into_par_iter().map(run_seed).collect::<Vec<_>>() {
        groups.entry(outcome.group).or_default().push(outcome);
    }
    groups
}

pub fn count_class(outcomes: &[Outcome], class: &str) -> usize {
    outcomes.iter().filter(|outcome| outcome.class == class).count()
}

fn run_problem<T: Scalar>(seed: u64, exact: bool, show: bool) -> Outcome {
    let r = &mut Random(seed);
    let group = (std::any::type_name::<T>(), if exact { "exact" } else { "values" });
    let (epsilon, method) = (T::epsilon().as_f64(), r.pick(&["auto", "auto", "lbfgs", "momentum"]));
    let p = Problem::new(r, epsilon > 1e-10);
    let optimizer = p.confine(match method {
        "auto" => Optimizer::<T>::auto(),
        "lbfgs" => Optimizer::lbfgs(),
        _ => Optimizer::momentum(0.9, Rate::auto()),
    });
    let (start, mut spare) = (p.each::<T>(|v| v.start), p.each::<T>(|_| 0.0));
    let answer = p.each::<f64>(|v| v.unit * v.centre);
    let least = p.height(&answer);
    let seen = |x: &[T], value: T| value.as_f64() / p.scale - p.shift + p.penalty(x);
    // One rounding: that of the value, plus what T's arithmetic and a last digit of x do to it.
    let jitter = |_| {
        let x = p.each::<T>(|v| {
            (v.unit * (v.centre + r.range(-2.0, 2.0) * epsilon * v.centre.abs().max(1.0)))
                .clamp(v.lower, v.upper)
        });
        (seen(&x, p.value(&x, &mut spare)) - least).abs()
    };
    let rounding = (0..8).map(jitter).fold(0.0, f64::max) + epsilon * (least.abs() + p.shift.abs());
    let within = |digits: f64, roundings: f64, distance: f64, gap: f64| {
        distance <= digits * epsilon.sqrt() || gap <= roundings * rounding
    };

    // The objective's own error cuts a long run off. A budget would change the default rules.
    let allowance = if exact { 20_000 } else { 100_000 }.min(3_000_000 / start.len() as u64);
    let (mut calls, mut reached) = (0, None);
    let mut f = |x: &[T], g: &mut [T]| {
        let value = p.value(x, g);
        calls += 1;
        if reached.is_none() && within(1.0, 1.0, p.distance(x), (seen(x, value) - least).abs()) {
            reached = Some(calls);
        }
        if calls > allowance { Err("cut off") } else { Ok(value) }
    };
    let result = catch_unwind(AssertUnwindSafe(|| match exact {
        true => minimize(&mut f, &start, optimizer),
        false => minimize(|x: &[T]| f(x, &mut spare), &start, optimizer),
    }));
    let x: Vec<f64> = match &result {
        Ok(Ok(solution)) => solution.x.iter().map(|x| x.as_f64()).collect(),
        Ok(Err(error)) => error.best().map_or(p.each(|v| v.start), |best| best.x.clone()),
        Err(_) => p.each(|v| v.start),
    };
    let (distance, gap) = (p.distance(&x), p.height(&x) - least);
    assert!(gap >= -100.0 * rounding || gap.is_nan(), "seed {seed}: the oracle is wrong");
    // A shape that is not convex has other minima, which an exact run in f64 does not leave either.
    let is_local = || {
        let polished =
            minimize(|x: &[f64], g: &mut [f64]| p.value(x, g), &x, p.confine(Optimizer::auto()));
        matches!(p.shape, Exponentials | Rosenbrock)
            && polished.is_ok_and(|s| p.height(&s.x) - least > 0.9 * gap)
    };
    let (near, far) =
        (within(3.0, 10.0, distance, gap), !within(30.0, 1000.0, distance, gap) && distance > 1e-4);
    let kind =
        result.as_ref().ok().and_then(|result| result.as_ref().err()).map(|error| error.kind());
    let class = match kind {
        _ if result.is_err() => "PANIC",
        None if near => "right",
        None if is_local() => "local",
        None if far => "FALSE-OK",
        None => "coarse",
        Some(ErrorKind::Objective(_)) => "cut-off",
        Some(_) if near => "FALSE-ERR",
        Some(ErrorKind::WrongGradient { .. } | ErrorKind::Kink | ErrorKind::Unbounded) => {
            "BAD-CAUSE"
        }
        Some(_) => "honest",
    };
    if show || class.starts_with(char::is_uppercase) {
        let (float, gradient) = group;
        let kind = kind.map_or("Ok".into(), |kind| format!("{kind:?}"));
        println!(
            "{class} {seed} {float} {gradient} {method} {}: {kind:.60}, {calls} calls, reached {reached:?}, \
             distance {distance:.1e}, gap {gap:.1e} = {:.1e} roundings",
            p.label,
            gap / rounding
        );
    }
    let excess_evaluations = reached.map_or(0, |reached| calls - reached);
    Outcome { group, class, evaluations: calls, excess_evaluations }
}
