//! Fits by least absolute error, whose loss is creased wherever a row is met exactly.

use crate::support::{assert_fails, noise};
use thalweg::{ErrorKind, Optimizer, Scalar, minimize};

/// Twenty rows of `n` features and a target.
fn rows(case: u32, n: usize, unit: f64) -> Vec<(Vec<f64>, f64)> {
    let row = |row: u32| {
        let draw = |k: usize| noise(f64::from(100 * case + row) + k as f64 / 8.0);
        ((0..n).map(draw).collect(), unit * draw(n))
    };
    (1..=20).map(row).collect()
}

fn error<T: Scalar>((features, target): &(Vec<f64>, f64), x: &[T]) -> T {
    features.iter().zip(x).map(|(&a, &x)| T::from_f64(a) * x).sum::<T>() - T::from_f64(*target)
}

fn loss<T: Scalar>(rows: &[(Vec<f64>, f64)], x: &[T]) -> T {
    rows.iter().map(|row| error(row, x).abs()).sum()
}

#[test]
fn a_crease_is_called_a_kink_and_not_noise() {
    for (case, unit) in (0..12).zip([1.0, 1e-3].into_iter().cycle()) {
        let rows = rows(case, 6, unit);
        let with_gradient = |x: &[f64], gradient: &mut [f64]| {
            for row in &rows {
                (0..6).for_each(|k| gradient[k] += error(row, x).signum() * row.0[k]);
            }
            loss(&rows, x)
        };
        assert_fails(minimize(with_gradient, [0.0; 6], Optimizer::auto()), "kink");
        if let Err(error) = minimize(|x: &[f64]| loss(&rows, x), [0.0; 6], Optimizer::auto()) {
            assert!(matches!(error.kind(), ErrorKind::Kink), "{error}");
        }
    }
}

/// With two variables, the best fit meets two rows exactly.
fn least_loss(rows: &[(Vec<f64>, f64)]) -> f64 {
    let pairs = rows.iter().flat_map(|first| rows.iter().map(move |second| (first, second)));
    let through = pairs.map(|((a, s), (b, t))| {
        let determinant = a[0] * b[1] - a[1] * b[0];
        loss(rows, &[(s * b[1] - t * a[1]) / determinant, (t * a[0] - s * b[0]) / determinant])
    });
    through.filter(|loss| loss.is_finite()).fold(f64::INFINITY, f64::min)
}

/// A run must converge within `tolerance` of the least loss, or report the kink with a nearby best point.
fn check_runs_end_near_the_least_loss<T: Scalar>(tolerance: f64) {
    let mut accurate_count = 0;
    for rows in (0..100).map(|case| rows(case, 2, 1.0)) {
        let compute_excess = |value: f64| value / least_loss(&rows) - 1.0;
        let excess = match minimize(|x: &[T]| loss(&rows, x), [T::zero(); 2], Optimizer::lbfgs()) {
            Ok(fit) => {
                let excess = compute_excess(fit.value.as_f64());
                assert!(excess < tolerance, "{fit}");
                excess
            }
            Err(error) => {
                assert!(matches!(error.kind(), ErrorKind::Kink), "{error}");
                compute_excess(error.best().unwrap().value)
            }
        };
        assert!(excess < 0.1, "the loss is {excess} above its minimum, relatively");
        accurate_count += u32::from(excess < 1e-2);
    }
    assert!(accurate_count >= 95, "{accurate_count} of 100 runs ended within 1% of the minimum");
}

#[test]
fn differences_do_not_take_a_sloping_crease_for_a_minimum() {
    check_runs_end_near_the_least_loss::<f64>(1e-5);
    check_runs_end_near_the_least_loss::<f32>(4e-3);
}

#[test]
fn differences_converge_on_the_same_rows_when_the_creases_are_rounded() {
    for rows in (0..100).map(|case| rows(case, 2, 1.0)) {
        // Each term exceeds |error| by at most the rounding radius.
        let radius = 1e-2;
        let rounded = |x: &[f64]| rows.iter().map(|row| error(row, x).hypot(radius)).sum::<f64>();
        let fit = minimize(rounded, [0.0; 2], Optimizer::lbfgs()).unwrap();
        assert!(fit.converged() && fit.value <= least_loss(&rows) + 20.0 * radius, "{fit}");
    }
}
