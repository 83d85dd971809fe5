//! Saddles, the second-derivative test and random starts.

use crate::support::*;
use crate::walkthroughs::hills;
use thalweg::{Optimizer, Shape, Var, autodiff, classify, classify_within, minimize, multi_start};

type Function = fn(&[Var]) -> Var;

fn cubic(p: &[Var]) -> Var {
    p[0] * p[0] + p[0] * p[1] + p[1].powi(3)
}

#[test]
fn the_two_variable_walkthrough() {
    let minimum = [-1.0 / 12.0, 1.0 / 6.0];
    assert_eq!(classify(autodiff(cubic), [0.0, 0.0]).unwrap(), Shape::Saddle);
    assert_eq!(classify(autodiff(cubic), minimum).unwrap(), Shape::Minimum);
    let solution =
        assert_converges(minimize(autodiff(cubic), [0.5, 0.5], Optimizer::auto()), &minimum, 1e-9);
    assert_near(&[solution.value], &[-1.0 / 432.0], 1e-15);
    assert_fails(minimize(autodiff(cubic), [0.0, -1.0], Optimizer::auto()), "unbounded");
}

#[test]
fn shapes_of_small_problems() {
    let cases: [(Function, Shape); 10] = [
        (|p| p[0] * p[0] + 1e-12 * p[1] * p[1], Shape::Minimum),
        (|p| -p[0] * p[0] - p[1].cosh(), Shape::Maximum),
        (|p| p[0] * p[1], Shape::Saddle),
        (|p| 1e9 * p[0] * p[0] - p[1] * p[1], Shape::Saddle),
        (|p| p[0] * p[0] + p[1].powi(4), Shape::Flat),
        (|p| p[0] * p[0] + p[1].powi(3), Shape::Flat),
        (|p| (p[0] - p[1]).powi(2), Shape::Flat),
        (|p| 0.0 * p[0], Shape::Flat),
        (|p| p[0] * p[0] + (p[1] - 1.0).powi(2), Shape::Slope),
        (|p| p[0] * p[0] + 1e-9 * p[1], Shape::Slope),
    ];
    for (k, (f, shape)) in cases.into_iter().enumerate() {
        for (scale, offset) in [(1.0, 0.0), (1e12, 0.0), (1e-12, 0.0), (1.0, 1e12)] {
            assert_eq!(
                classify(autodiff(|p| scale * f(p) + offset), [0.0; 2]).unwrap(),
                shape,
                "case {k}"
            );
        }
        assert_eq!(
            classify(|p: &[f64]| f(&[p[0].into(), p[1].into()]).value(), [0.0; 2]).unwrap(),
            shape,
            "case {k}"
        );
    }
    assert_eq!(classify(bowl(&[1.0, -2.0], &[1.0, 5.0]), [1.0_f32, 5.0]).unwrap(), Shape::Saddle);
}

/// A bowl with these curvatures, reflected so that no axis of it is a variable.
fn turned_bowl(curvatures: Vec<f64>) -> impl Fn(&[Var]) -> Var {
    let mirror: Vec<f64> = (0..curvatures.len())
        .map(|i| if i == 0 { 0.4 * (curvatures.len() as f64).sqrt() } else { noise(i as f64) })
        .collect();
    let square: f64 = mirror.iter().map(|entry| entry * entry).sum();
    move |x| {
        let along = Var::dot(x, &mirror) * (2.0 / square);
        (0..x.len()).map(|i| curvatures[i] * (x[i] - along * mirror[i]).powi(2)).sum()
    }
}

#[test]
fn shapes_of_large_problems_at_a_bounded_cost() {
    let n = 5000;
    for (first, sign, shape) in [
        (1.0, 1.0, Shape::Minimum),
        (1.0, -1.0, Shape::Maximum),
        (-0.2, 1.0, Shape::Saddle),
        (-0.2, -1.0, Shape::Saddle),
    ] {
        let (f, mut calls) = (
            turned_bowl(
                (0..n).map(|i| sign * if i == 0 { first } else { 1.0 + (i % 9) as f64 }).collect(),
            ),
            0,
        );
        let counted = autodiff(|x| {
            calls += 1;
            f(x)
        });
        assert_eq!(classify(counted, vec![0.0; n]).unwrap(), shape);
        assert!(calls <= 100);
    }
    assert_eq!(
        classify(autodiff(|x| Var::dot(&x[1..], &x[1..]) + x[0].powi(4)), vec![0.0; n]).unwrap(),
        Shape::Flat
    );
}

#[test]
fn a_spring_at_rest_is_no_saddle() {
    let spring = autodiff(|p| ((p[2] - p[0]).hypot(p[3] - p[1]) - 1.0).powi(2));
    for turn in 0..100 {
        let (sin, cos) = (0.0157 * f64::from(turn)).sin_cos();
        assert_eq!(
            classify(spring, [0.3, 0.6, 0.3 + cos, 0.6 + sin]).unwrap(),
            Shape::Flat,
            "{turn}"
        );
    }
    let shallow = autodiff(|p| 1e20 - p[0] * p[0] + 1e6 * p[0].powi(4) + p[1] * p[1]);
    assert_eq!(classify(shallow, [0.0; 2]).unwrap(), Shape::Saddle);
}

#[test]
fn shapes_within_bounds() {
    let shape = |f: Function, x: [f64; 2]| {
        let guarded = autodiff(|p| {
            assert!(p.iter().all(|entry| (0.0..=1.0).contains(&entry.value())));
            f(p)
        });
        classify_within(guarded, x, [0.0; 2], [1.0; 2]).unwrap()
    };
    assert_eq!(shape(|p| (p[0] - 0.5).powi(2) - p[1] * p[1], [0.5, 1.0]), Shape::Minimum);
    assert_eq!(shape(|p| (p[0] - 0.5).powi(2) - p[1] * p[1], [0.5, 0.0]), Shape::Saddle);
    assert_eq!(shape(|p| p[1] - (p[0] - 0.5).powi(2), [0.5, 0.0]), Shape::Saddle);
    assert_eq!(shape(|p| 2.0 * p[0] - p[1], [0.0, 1.0]), Shape::Minimum);
    assert_eq!(shape(|p| p[0] * p[1], [0.0, 0.0]), Shape::Flat);
    assert_fails(classify_within(square, [2.0], [0.0], [1.0]), "outside its bounds");
}

#[test]
fn auto_leaves_saddles_and_maxima() {
    let magnitudes = |x: &[f64]| x.iter().map(|x| x.abs()).collect::<Vec<_>>();
    let cases: [(Function, &[f64], &[f64]); 3] = [
        (|x| x[0].powi(4) / 4.0 - x[0] * x[0] / 2.0, &[0.0], &[1.0]),
        (|p| p[0] * p[0] + (p[1] * p[1] - 1.0).powi(2), &[1.0, 0.0], &[0.0, 1.0]),
        (|p| (p[0] * p[1] - 1.0).powi(2) + (p[0] - p[1]).powi(2), &[0.0, 0.0], &[1.0, 1.0]),
    ];
    for (f, start, minimum) in cases {
        for (scale, offset) in [(1.0, 0.0), (1e12, 0.0), (1e-12, 0.0), (1.0, 1e12)] {
            let solution =
                minimize(autodiff(|x| scale * f(x) + offset), start, Optimizer::auto()).unwrap();
            assert!(solution.converged());
            assert_near(&magnitudes(&solution.x), minimum, 1e-7);
        }
        let value_only = |x: &[f64]| f(&x.iter().map(Var::from).collect::<Vec<_>>()).value();
        assert_near(
            &magnitudes(&minimize(value_only, start, Optimizer::auto()).unwrap().x),
            minimum,
            1e-6,
        );
    }

    let inflection = autodiff(|x| x[0].powi(4) / 4.0 + x[0].powi(3) / 3.0);
    for start in [0.0, 2.0] {
        assert_converges(minimize(inflection, [start], Optimizer::auto()), &[-1.0], 1e-8);
    }

    let well = curve(|x: f32| (x.powi(4) / 4.0 - x * x / 2.0, x.powi(3) - x));
    assert_converges(minimize(well, [0.0], Optimizer::auto().bounds([-2.0], [0.0])), &[-1.0], 1e-5);
    assert_converges(minimize(well, [0.0], Optimizer::auto().bounds([0.0], [0.5])), &[0.5], 0.0);
    assert_near(
        &[minimize(well, [0.0], Optimizer::auto().tolerance(1e-4)).unwrap().value],
        &[-0.25],
        1e-6,
    );

    let one_of_many = autodiff(|x| {
        x[1..].iter().map(|x| (x - 1.0).powi(2)).sum::<Var>() + (x[0] * x[0] - 1.0).powi(2)
    });
    assert_near(
        &magnitudes(&minimize(one_of_many, vec![0.0; 3000], Optimizer::auto()).unwrap().x),
        &vec![1.0; 3000],
        1e-7,
    );
}

#[test]
fn random_starts_find_the_better_valley() {
    let caught = minimize(hills, [-4.0], Optimizer::vanilla(0.01)).unwrap();
    assert!(caught.converged() && (-4.0..-3.0).contains(&caught.x[0]));
    for optimizer in [Optimizer::vanilla(0.01), Optimizer::auto(), Optimizer::adam(0.05)] {
        let survey = multi_start(hills, [-5.0], [5.0], 20, optimizer).unwrap();
        assert_near(
            &survey.minima.iter().map(|minimum| minimum.x[0]).collect::<Vec<_>>(),
            &[3.78298035, caught.x[0]],
            1e-7,
        );
        assert!(survey.best == survey.minima[0] || survey.best.value == survey.minima[0].value);
    }
}

#[test]
fn random_starts_are_seeded_and_survive_failures() {
    let himmelblau =
        |p: &[f64]| (p[0] * p[0] + p[1] - 11.0).powi(2) + (p[0] + p[1] * p[1] - 7.0).powi(2);
    let patchy = |p: &[f64]| if p[0].abs() < 1.0 { f64::NAN } else { himmelblau(p) };
    let survey =
        |seed| multi_start(patchy, [-5.0; 2], [5.0; 2], 60, Optimizer::auto().seed(seed)).unwrap();
    assert!(survey(1).minima.len() == 4 && !survey(1).failures.is_empty());
    assert!(survey(1).minima == survey(1).minima && survey(1).minima != survey(2).minima);

    assert_fails(multi_start(|_: &[f64]| f64::NAN, [0.0], [1.0], 3, Optimizer::auto()), "NaN");
    assert_fails(multi_start(square, [0.0], [1.0], 0, Optimizer::auto()), "at least 1");
    assert_fails(multi_start(square, [0.0], [f64::INFINITY], 3, Optimizer::auto()), "finite");
    assert_fails(multi_start(square, [1.0], [0.0], 3, Optimizer::auto()), "lower bound first");
    assert_fails(multi_start(square, [0.0], [1.0], usize::MAX, Optimizer::vanilla(-1.0)), "rate");
    let wider = Optimizer::auto().bounds([f64::NEG_INFINITY], [f64::INFINITY]);
    assert_near(&multi_start(square, [1.0], [2.0], 2, wider).unwrap().best.x, &[0.0], 1e-9);
}

#[test]
fn a_flat_bowl_counts_as_one_minimum() {
    fn count<T: thalweg::Scalar>(f: fn(&[T]) -> T, side: T, optimizer: Optimizer<T>) -> usize {
        multi_start(f, [-side; 2], [side; 2], 200, optimizer).unwrap().minima.len()
    }
    assert_eq!(count(|p| 1.0 + p[0].powi(4) + p[1].powi(4), 2.0_f32, Optimizer::auto()), 1);
    assert_eq!(count(|p| 1.0 + p[0].powi(8) + p[1].powi(2), 2.0_f64, Optimizer::auto()), 1);
    let two_bowls = |p: &[f64]| (p[0] * p[0] - 1.0).powi(4) + p[1].powi(4);
    assert_eq!(count(two_bowls, 2.0, Optimizer::auto().tolerance(1e-3)), 2);
    // Equal wells on a grid, and wells that flank a deeper one.
    assert_eq!(count(|p| -(p[0].cos() + p[1].cos()), 9.0_f32, Optimizer::auto()), 9);
    let dimples = |p: &[f64]| p.iter().map(|x| 0.1 * x * x - x.cos()).sum();
    assert_eq!(count(dimples, 7.0, Optimizer::auto()), 9);
}

#[test]
fn descent_that_stalls_on_a_saddle_or_a_plateau_says_so() {
    let ridges: [fn(f32) -> (f32, f32); 3] = [
        |y| (-y * y, -2.0 * y),
        |y| (y * y * y, 3.0 * y * y),
        |y| (-(y - 0.1).max(0.0), -f32::from(y > 0.1)),
    ];
    for ridge in ridges {
        let f = |x: &[f32], gradient: &mut [f32]| {
            let (height, slope) = ridge(x[1]);
            gradient.copy_from_slice(&[4.0 * x[0] * (x[0] * x[0] - 2.0), slope]);
            (x[0] * x[0] - 2.0).powi(2) + height
        };
        let error = assert_fails(minimize(f, [1.0, 0.0], Optimizer::vanilla(0.001)), "saddle");
        assert_near(&error.best().unwrap().x, &[2_f64.sqrt(), 0.0], 1e-4);
    }
}
