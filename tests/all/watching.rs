//! Traces and pictures.

use crate::support::*;
use thalweg::{Optimizer, Trace, minimize_with};

/// A run of x ← x − 1 from `start`, on f(x) = x.
fn slide(start: f64, steps: u64, trace: &mut Trace) {
    minimize_with(
        curve(|x: f64| (x, 1.0)),
        [start],
        Optimizer::vanilla(1.0).max_iterations(steps),
        trace,
    )
    .unwrap();
}

#[test]
fn a_long_trace_is_thinned_evenly_and_keeps_its_ends() {
    let mut trace = Trace::with_path();
    for steps in [300_001, 2047, 2048, 0] {
        slide(0.0, steps, &mut trace);
        let kept: Vec<u64> = trace.records().iter().map(|record| record.iterations).collect();
        assert!((1024.min(steps as usize + 1)..=2048).contains(&kept.len()));
        assert_eq!((kept[0], kept[kept.len() - 1]), (0, steps));
        assert!(
            kept[..kept.len() - 1].iter().enumerate().all(|(k, &step)| step == k as u64 * kept[1])
        );
        assert!(trace.path().map(|x| -x[0] as u64).eq(kept));
    }
}

#[test]
fn csv_reads_back_exactly() {
    let mut trace = Trace::new();
    minimize_with(rosenbrock, [-1.2_f32, 1.0], Optimizer::lbfgs(), &mut trace).unwrap();
    let csv = trace.to_csv();
    let values =
        csv.lines().skip(1).map(|line| line.split(',').nth(2).unwrap().parse::<f64>().unwrap());
    assert!(values.eq(trace.records().iter().map(|record| record.value)));
    assert!(csv.lines().all(|line| line.split(',').count() == 6) && trace.path().next().is_none());
}

#[cfg(feature = "plot")]
mod pictures {
    use super::*;
    use thalweg::models::LinearRegression;
    use thalweg::plot;

    const LABEL: &str = "a<b & \"c\"</text><script>";

    /// Checks that `svg` is well-formed and stays on the page. Returns the first run's points.
    #[track_caller]
    fn first_run(svg: &str, label: &str) -> Vec<[f64; 2]> {
        let document = roxmltree::Document::parse(svg).unwrap();
        assert!(
            document.descendants().any(|node| node.text().is_some_and(|text| text.trim() == label))
        );
        assert!(!svg.contains("NaN") && !svg.contains("inf") && !svg.contains("<script"));
        let points = |line: roxmltree::Node| -> Vec<[f64; 2]> {
            let pairs = line.attribute("points").unwrap_or_default().split_whitespace();
            pairs
                .map(|pair| {
                    <[&str; 2]>::from(pair.split_once(',').unwrap())
                        .map(|number| number.parse().unwrap())
                })
                .collect()
        };
        assert!(
            document
                .descendants()
                .flat_map(points)
                .all(|[x, y]| (0.0..=1600.0).contains(&x) && (0.0..=1000.0).contains(&y))
        );
        document
            .descendants()
            .find(|node| node.attribute("stroke") == Some("#0072B2"))
            .map(points)
            .unwrap()
    }

    #[test]
    fn a_steady_factor_is_a_straight_line_on_the_log_axis() {
        let mut trace = Trace::new();
        minimize_with(square, [8.0], Optimizer::vanilla(0.25).max_iterations(20), &mut trace)
            .unwrap();
        let points = first_run(&plot::loss_curves(&[(LABEL, &trace)]).unwrap(), LABEL);
        let drop = (points[20][1] - points[0][1]) / 20.0;
        assert!(
            drop > 20.0
                && points.windows(2).all(|pair| (pair[1][1] - pair[0][1] - drop).abs() <= 1.0)
        );
    }

    #[test]
    fn zero_and_negative_values_still_descend() {
        for start in [5.0, 2.0, -1e9] {
            let mut trace = Trace::new();
            slide(start, 5, &mut trace);
            let points = first_run(
                &plot::loss_curves(&[("bell\u{7}ringer", &trace), ("none", &Trace::new())])
                    .unwrap(),
                "bell ringer",
            );
            assert!(points.len() == 6 && points.windows(2).all(|pair| pair[1][1] > pair[0][1]));
        }
        roxmltree::Document::parse(&plot::loss_curves(&[]).unwrap()).unwrap();
    }

    #[test]
    fn awkward_functions_and_paths_stay_on_the_page() {
        let (mut line, mut plane) = (Trace::with_path(), Trace::with_path());
        minimize_with(square, [0.5], Optimizer::vanilla(3.0), &mut line).unwrap_err();
        minimize_with(rosenbrock, [-1.2, 1.0], Optimizer::vanilla(1.0), &mut plane).unwrap_err();
        let functions: [fn(&[f64]) -> f64; 7] = [
            |x| x[0].ln(),
            |x| 1.0 / x[0],
            |_| f64::NAN,
            |_| 0.0,
            |x| f64::MAX * x[0],
            |x| 1e-320 * x[0],
            |x| 1e12 + 1e-3 * x[0],
        ];
        for f in functions {
            first_run(&plot::steps_on_curve(f, -2.0..2.0, &[(LABEL, &line)]).unwrap(), LABEL);
            first_run(
                &plot::paths_on_contours(f, -2.0..2.0, -2.0..2.0, &[(LABEL, &plane)]).unwrap(),
                LABEL,
            );
        }
        for range in [1.0..1.0, 0.0..f64::INFINITY, f64::NAN..1.0, 1.0..1_f64.next_up()] {
            assert_fails(plot::steps_on_curve(|x| x[0], range, &[]), "range");
        }
        assert_fails(plot::steps_on_curve(|x| x[0], 0.0..1.0, &[("plane", &plane)]), "with_path");
    }

    #[test]
    fn tick_labels_are_evenly_spaced_numbers() {
        for range in [-1.6..1.4, 0.0..10.0, 0.37..0.41, 1e9..1e9 + 7.0, -3e-20..5e-20] {
            let svg = plot::steps_on_curve(|_| 0.0, range, &[]).unwrap();
            let document = roxmltree::Document::parse(&svg).unwrap();
            let on_the_x_axis = document
                .descendants()
                .filter(|node| node.attribute("text-anchor") == Some("middle"));
            let ticks: Vec<f64> =
                on_the_x_axis.filter_map(|node| node.text()?.trim().parse().ok()).collect();
            let gap = ticks[1] - ticks[0];
            assert!(
                ticks.len() > 2
                    && ticks.windows(2).all(|pair| ((pair[1] - pair[0]) / gap - 1.0).abs() < 1e-6),
                "{ticks:?}"
            );
        }
    }

    #[test]
    fn a_fitted_line_rises_with_its_data() {
        let (x, y) = ([1.0, 2.0, 3.0], [-1.0, 0.5, 1.0]);
        let fit = LinearRegression::new(&x, 1, &y).unwrap().fit(Optimizer::auto()).unwrap();
        let svg =
            plot::fitted_line(&fit, &[1.0, 2.0, 3.0, f64::NAN], &[-1.0, 0.5, 1.0, 0.0]).unwrap();
        assert!(
            svg.matches("<circle").count() == 3
                && first_run(&svg, "fit").windows(2).all(|pair| pair[1][1] <= pair[0][1])
        );
        assert_fails(plot::fitted_line(&fit, &x, &y[..2]), "2 targets");
    }
}
