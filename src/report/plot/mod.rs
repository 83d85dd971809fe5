//! Pictures of runs, as SVG text.
//!
//! Each takes labelled runs. A value that is not finite leaves a gap.
//!
//! ```
//! use thalweg::{Optimizer, Trace, minimize_with, plot};
//!
//! let bowl = |p: &[f64]| p[0] * p[0] + 5.0 * p[1] * p[1];
//! let mut trace = Trace::with_path();
//! minimize_with(bowl, [4.0, 1.0], Optimizer::momentum(0.8, 0.02), &mut trace)?;
//!
//! let runs = [("momentum", &trace)];
//! let losses = plot::loss_curves(&runs)?;
//! let map = plot::paths_on_contours(bowl, -5.0..5.0, -2.0..2.0, &runs)?;
//! assert!(losses.starts_with("<svg") && map.contains("momentum"));
//! # Ok::<(), thalweg::Error>(())
//! ```

mod canvas;
mod contours;

use super::Trace;
use crate::autodiff::Var;
use crate::base::prelude::*;
use crate::base::require;
use crate::models::{Curve, CurveFit, Fit};
use canvas::{Axis, Canvas, Point};
use core::ops::Range;

/// Each run's value against its steps, on a log axis.
///
/// If a value is negative, the axis shows the height above the lowest one. A zero lies on the floor.
///
/// # Errors
///
/// If the drawing fails.
pub fn loss_curves(runs: &[(&str, &Trace)]) -> Result<String, Error> {
    let records = || runs.iter().flat_map(|(_, trace)| trace.records());
    let base =
        records().map(|record| record.value).filter(|value| value.is_finite()).fold(0.0, f64::min);
    let decades = |value: f64| (value - base).log10();
    let title = if base < 0.0 { format!("value above {base:.6e}") } else { "value".into() };
    let y = Axis::of_decades(&title, records().map(|record| decades(record.value)));
    let last = records().map(|record| record.iterations).max().unwrap_or(0).max(1);

    let mut canvas = Canvas::new(Axis::exactly("step", 0.0..last as f64)?, y);
    for (label, trace) in runs {
        let floor = canvas.y.range.start;
        let height = |value: f64| if value == base { floor } else { decades(value) };
        canvas.add_run(
            label,
            trace
                .records()
                .iter()
                .map(|record| (record.iterations as f64, height(record.value)))
                .collect(),
        );
    }
    canvas.draw()
}

/// The steps of runs in one variable, on the curve of `f` over `range`.
///
/// # Errors
///
/// If the range is empty or not finite, or a trace has no path of one variable.
pub fn steps_on_curve(
    mut f: impl FnMut(&[f64]) -> f64,
    range: Range<f64>,
    runs: &[(&str, &Trace)],
) -> Result<String, Error> {
    let x = Axis::exactly("x", range)?;
    let curve: Vec<Point> = x.samples(600).map(|x| (x, f(&[x]))).collect();
    let mut canvas = Canvas::new(x, Axis::around("value", curve.iter().map(|point| point.1)));
    canvas.backdrop.push(curve);
    for (label, trace) in runs {
        canvas.add_run(label, path_of::<1>(label, trace)?.map(|[x]| (x, f(&[x]))).collect());
    }
    canvas.draw()
}

/// The paths of runs in two variables, over a contour map of `f`.
///
/// # Errors
///
/// If a range is empty or not finite, or a trace has no path of two variables.
pub fn paths_on_contours(
    mut f: impl FnMut(&[f64]) -> f64,
    x_range: Range<f64>,
    y_range: Range<f64>,
    runs: &[(&str, &Trace)],
) -> Result<String, Error> {
    let mut canvas = Canvas::new(Axis::exactly("x[0]", x_range)?, Axis::exactly("x[1]", y_range)?);
    for (label, trace) in runs {
        canvas.add_run(label, path_of::<2>(label, trace)?.map(|[x, y]| (x, y)).collect());
    }
    canvas.backdrop = contours::trace(&mut |x, y| f(&[x, y]), &canvas.x, &canvas.y);
    canvas.draw()
}

/// A fit of one column, over its data. Of more than 2,000 rows, an even sample is drawn.
///
/// # Errors
///
/// If the fit has more columns, or there is not one target for each feature.
pub fn fitted_line<T: Scalar>(
    fit: &Fit<T>,
    features: &[T],
    targets: &[T],
) -> Result<String, Error> {
    require!(
        fit.weights.len() == 1,
        "a fitted line needs one column, but the fit has {}",
        fit.weights.len()
    );
    require!(
        features.len() == targets.len(),
        "there are {} features but {} targets",
        features.len(),
        targets.len()
    );
    let data = features.iter().zip(targets).map(|(x, y)| (x.as_f64(), y.as_f64()));
    curve_over_data(["feature", "target"], data, |x| {
        let x = T::from_f64(x).max(T::min_value()).min(T::max_value());
        Ok(fit.predict(&[x])?[0].as_f64())
    })
}

/// A fitted curve over its data. Of more than 2,000 points, an even sample is drawn.
///
/// # Errors
///
/// If the drawing fails.
pub fn fitted_curve<F: Fn(&[Var], f64) -> Var>(
    curve: &Curve<'_, F, f64>,
    fit: &CurveFit,
) -> Result<String, Error> {
    let data = curve.xs.iter().copied().zip(curve.ys.iter().copied());
    curve_over_data(["x", "y"], data, |x| Ok(curve.value(fit, x)))
}

fn curve_over_data(
    [x_title, y_title]: [&str; 2],
    data: impl ExactSizeIterator<Item = Point> + Clone,
    curve: impl Fn(f64) -> Result<f64, Error>,
) -> Result<String, Error> {
    let x = Axis::around(x_title, data.clone().map(|point| point.0));
    let line = x.samples(600).map(|x| Ok((x, curve(x)?))).collect::<Result<_, Error>>()?;
    let mut canvas = Canvas::new(x, Axis::around(y_title, data.clone().map(|point| point.1)));
    canvas.dots = data.clone().step_by(data.len().div_ceil(2000).max(1)).collect();
    canvas.add_run("fit", line);
    canvas.draw()
}

fn path_of<const N: usize>(
    label: &str,
    trace: &Trace,
) -> Result<impl Iterator<Item = [f64; N]>, Error> {
    require!(
        trace.path().next().map_or(trace.records().is_empty(), |x| x.len() == N),
        "the trace {label:?} has no path of {N} variables; record it with Trace::with_path()"
    );
    Ok(trace.path().filter_map(|x| x.try_into().ok()))
}
