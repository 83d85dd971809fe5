//! Backpropagation against differences and closed forms.

use crate::support::*;
use num_traits::Float;
use proptest::prelude::*;
use std::sync::Mutex;
use thalweg::{FiniteSum, Objective, Optimizer, Var, autodiff, autodiff_rows, minimize};

fn gradient_of<const N: usize>(f: impl FnMut(&[Var]) -> Var, x: [f64; N]) -> (f64, [f64; N]) {
    let mut gradient = [f64::NAN; N];
    (autodiff(f).value_and_gradient(&x, &mut gradient).unwrap(), gradient)
}

/// Every operation of `Float`, on arguments for which 0 < a < 1 < b.
fn operations<T: Float>(a: T, b: T) -> Vec<T> {
    let c = |value: f64| T::from(value).unwrap();
    vec![
        a + b,
        a - b,
        a * b,
        a / b,
        b % a,
        -a,
        a * a,
        a - a / (a + b),
        (-a).abs(),
        a.recip(),
        a.sqrt(),
        (-a).cbrt(),
        a.exp(),
        a.exp2(),
        a.exp_m1(),
        a.ln(),
        a.ln_1p(),
        a.log2(),
        a.log10(),
        a.log(b),
        a.sin(),
        a.cos(),
        a.tan(),
        a.sin_cos().0 * b.sin_cos().1,
        a.asin(),
        a.acos(),
        a.atan(),
        a.atan2(-b),
        a.sinh(),
        a.cosh(),
        a.tanh(),
        b.tanh(),
        a.asinh(),
        b.acosh(),
        a.atanh(),
        a.to_degrees(),
        a.to_radians(),
        b.fract(),
        a * b.floor(),
        a * b.ceil(),
        a * b.round(),
        a * b.trunc(),
        a * b.signum(),
        (-b).powi(3),
        (-b).powi(-2),
        a.powf(b),
        (-a).powf(c(2.0)),
        c(2.0).powf(a),
        a.hypot(b),
        a.mul_add(b, a),
        a.copysign(-b),
        a.max(b),
        a.min(b),
        b.abs_sub(a),
        a.clamp(c(0.0), b),
        c(9.0).clamp(a, b),
        if a < b { a } else { b },
    ]
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn every_operation_matches_differences(a in 0.1..0.9, b in 1.1..3.9) {
        for (k, expected) in operations::<f64>(a, b).into_iter().enumerate() {
            let (value, gradient) = gradient_of(|x| operations(x[0], x[1])[k], [a, b]);
            let slope = |da: f64, db: f64| (operations(a + da, b + db)[k] - operations(a - da, b - db)[k]) / 2e-7;
            prop_assert!(approx::relative_eq!(value, expected, max_relative = 1e-15), "operation {}", k);
            for (found, expected) in gradient.into_iter().zip([slope(1e-7, 0.0), slope(0.0, 1e-7)]) {
                prop_assert!((found - expected).abs() < 1e-6 * (1.0 + expected.abs()), "operation {}", k);
            }
        }
    }

    #[test]
    fn activations_match_their_closed_forms(z in -20.0..20.0_f64) {
        let s = 1.0 / (1.0 + (-z).exp());
        let check = |f: fn(Var) -> Var, expected: [f64; 2]| {
            let (value, [slope]) = gradient_of(|x| f(x[0]), [z]);
            assert_near(&[value, slope], &expected, 1e-14);
        };
        check(Var::sigmoid, [s, s * (1.0 - s)]);
        check(Var::softplus, [z.exp().ln_1p(), s]);
        check(Var::relu, [z.max(0.0), f64::from(z > 0.0)]);
    }
}

#[test]
fn edges() {
    let slope = |f: fn(Var) -> Var, x: f64| gradient_of(|x| f(x[0]), [x]).1[0];
    assert_eq!(
        [0, 1, 2].map(|n| gradient_of(|x| x[0].powi(n), [0.0])),
        [(1.0, [0.0]), (0.0, [1.0]), (0.0, [0.0])]
    );
    assert_eq!(slope(|x| x.powi(i32::MIN), -1.0), 2_f64.powi(31));
    assert_eq!(
        [
            slope(Var::abs, 0.0),
            slope(Var::relu, 0.0),
            slope(|x| x.max(0.0), 0.0),
            slope(|x| x.max(x), 1.0)
        ],
        [0.0, 0.0, 0.5, 1.0]
    );
    assert_eq!(gradient_of(|x| x[0].min(x[1]), [2.0, 2.0]), (2.0, [0.5, 0.5]));
    assert_eq!(gradient_of(|x| x[0].powf(x[1]), [0.0, 2.0]), (0.0, [0.0, 0.0]));
    assert_eq!(gradient_of(|x| x[0].hypot(x[1]), [0.0, 0.0]), (0.0, [0.0, 0.0]));
    assert_eq!(
        [slope(Var::softplus, 800.0), slope(Var::softplus, -800.0), slope(Var::sigmoid, -800.0)],
        [1.0, 0.0, 0.0]
    );
    approx::assert_relative_eq!(
        slope(Var::sigmoid, 50.0),
        (-50_f64).exp(),
        epsilon = 0.0,
        max_relative = 1e-15
    );
    assert!(gradient_of(|x| x[0].relu(), [f64::NAN]).0.is_nan());
    assert_eq!(gradient_of(|_| 3.0.into(), [1.0]), (3.0, [0.0]));
}

#[test]
fn an_infinite_slope_off_the_path_to_the_result_does_no_harm() {
    let unused = |x: &[Var]| {
        (x[0].sqrt() + x[1]).min(-1.0)
            + 0.0 * (x[0].sqrt() - x[1])
            + (x[0].sqrt() - 1.0).relu()
            + x[0] * x[1]
    };
    assert_eq!(gradient_of(unused, [0.0, 3.0]), (-1.0, [3.0, 0.0]));
    assert_eq!(gradient_of(|x| x[0].sqrt(), [0.0]).1, [f64::INFINITY]);
}

#[test]
fn an_infinite_slope_of_what_cannot_move_does_no_harm() {
    assert_eq!(gradient_of(|x| (x[0] * 0.0).sqrt() + x[0], [2.0]), (2.0, [1.0]));
    assert_eq!(gradient_of(|x| (0.0 * x[0] + 0.0 * x[1]).sqrt(), [2.0, 3.0]), (0.0, [0.0; 2]));
    // This inner slope is zero only here, and the true slope is 1.
    assert!(gradient_of(|x| x[0].powi(3).cbrt(), [0.0]).1[0].is_nan());

    let hill = |p: [Var; 2], dose: f64| 1.0 / (1.0 + (dose / p[0]).powf(p[1]));
    let misfit = autodiff(|p| {
        let error = |dose| hill([p[0], p[1]], dose) - hill([2.0.into(), 0.7.into()], dose);
        [0.0, 0.3, 1.0, 3.0, 10.0].map(|dose| error(dose).powi(2)).iter().sum()
    });
    assert_converges(minimize(misfit, [1.0, 1.0], Optimizer::auto()), &[2.0, 0.7], 1e-6);
}

#[test]
fn loops_sums_and_mixed_operands() {
    let newtons_root = |x: &[Var]| {
        let mut root = x[0];
        while (root * root - x[0]).abs() > 1e-14 {
            root -= (root * root - x[0]) / (2.0 * root);
        }
        root
    };
    assert_near(&gradient_of(newtons_root, [4.0]).1, &[0.25], 1e-12);
    let mixed = |x: &[Var]| {
        x.iter().zip(&[1.0, 2.0]).map(|(x, c)| c * x - x / c + 1.0 / x).sum::<Var>()
            + x.iter().product::<Var>()
    };
    assert_eq!(gradient_of(mixed, [1.0, 2.0]), (6.5, [1.0, 2.25]));
    assert_eq!(gradient_of(|x| Var::dot(x, x), [1.0, 2.0]), (5.0, [2.0, 4.0]));
    assert_fails(
        minimize(autodiff(|x| Var::dot(x, &[1.0]) + x[0]), [1.0, 2.0], Optimizer::auto()),
        "different lengths",
    );
}

#[test]
fn the_walkthroughs() {
    assert_eq!(gradient_of(|w| (w[0] * 3.0 - 10.0).powi(2), [2.0]), (16.0, [-24.0]));
    assert_eq!(
        gradient_of(|w| (Var::dot(w, &[3.0, 4.0]) - 6.0).powi(2), [1.0, 2.0]),
        (25.0, [30.0, 40.0])
    );
    assert_eq!(
        gradient_of(|p| p[0] * p[0] + p[0] * p[1] + p[1].powi(3), [2.0, 3.0]),
        (37.0, [7.0, 29.0])
    );
    let hills = autodiff(|x| 2.0 * x[0] * x[0] * x[0].cos() - 5.0 * x[0]);
    assert_near(
        &path(hills, &[-1.0], Optimizer::vanilla(0.05)).0[12],
        &[2.4659523010837896],
        1e-13,
    );
}

#[test]
fn a_var_from_elsewhere_works_or_is_refused() {
    let run =
        |f: &mut dyn FnMut(&[Var]) -> Var| minimize(autodiff(f), [1.0, 2.0], Optimizer::auto());
    let mut kept = None;
    assert_fails(run(&mut |x| *kept.get_or_insert(x[0] * x[1]) + x[0] * x[0]), "another call");
    assert_fails(run(&mut |_| kept.unwrap().sin()), "another call");
    assert_eq!((kept.unwrap() * 2.0 + kept.unwrap()).value(), 6.0);

    let elsewhere = |work: &(dyn Fn() -> Var + Sync)| {
        std::thread::scope(|scope| scope.spawn(work).join().unwrap())
    };
    assert_fails(run(&mut |x| elsewhere(&|| x[0] * x[1])), "thread");
    assert_eq!(
        gradient_of(|x| elsewhere(&|| x[0].powi(2)) * x[1], [3.0, 2.0]),
        (18.0, [12.0, 9.0])
    );

    let nested = |x: &[Var]| {
        let before = x[0] * x[1];
        assert_fails(
            minimize(autodiff(|y| (y[0] - x[0]).powi(2)), [0.0], Optimizer::auto()),
            "another call",
        );
        assert!(
            std::panic::catch_unwind(|| gradient_of(|y| y[0] * y[1] * y[7], [0.0; 2])).is_err()
        );
        let inner = minimize(autodiff(|y| (y[0] - x[0].value()).powi(2)), [0.0], Optimizer::auto())
            .unwrap();
        before + inner.x[0] * x[1]
    };
    assert_near(&gradient_of(nested, [3.0, 2.0]).1, &[2.0, 6.0], 1e-8);

    let first = Mutex::new(None);
    let hoarder = autodiff_rows(3, |x, _| *first.lock().unwrap().get_or_insert(x[0] * x[1]) + x[0]);
    assert_fails(minimize(hoarder, [1.0, 2.0], Optimizer::sgd(0.1)), "another call");
}

#[test]
fn rows_match_the_written_model() {
    let table = crate::data::breast_cancer();
    let model =
        thalweg::models::LogisticRegression::new(&table.features, 30, &table.targets).unwrap();
    let recorded = autodiff_rows(model.rows(), |x, row| {
        let log_odds = Var::dot(&x[..30], &table.features[30 * row..][..30]) + x[30];
        if table.targets[row] { -log_odds } else { log_odds }.softplus()
    });
    let optimizer = Optimizer::adam(1e-4).batch_size(400).max_epochs(5);
    let (found, expected) = (
        minimize(recorded, [0.0; 31], optimizer.clone()).unwrap(),
        minimize(model, [0.0; 31], optimizer).unwrap(),
    );
    assert_near(&found.x, &expected.x, 1e-12);
    assert_near(
        &[found.value, found.gradient_norm],
        &[expected.value, expected.gradient_norm],
        1e-9,
    );
}

#[test]
fn a_generic_cast_keeps_the_gradient_or_fails() {
    fn cube<T: Float, U: Float>(x: U) -> T {
        T::from(x).unwrap().powi(3) * T::from(1.0).unwrap()
    }
    assert_eq!(gradient_of(|x| cube::<Var, Var>(x[0]), [2.0]), (8.0, [12.0]));
    assert_eq!(gradient_of(|x| cube::<Var, f64>(x[0].value()), [2.0]), (8.0, [0.0]));

    struct Doubled(Var);
    impl num_traits::ToPrimitive for Doubled {
        fn to_i64(&self) -> Option<i64> {
            None
        }
        fn to_u64(&self) -> Option<u64> {
            None
        }
        fn to_f64(&self) -> Option<f64> {
            self.0.to_f64().map(|value| 2.0 * value)
        }
    }
    let cast = |x: &[Var]| num_traits::cast::<Var, Var>(x[0]).unwrap();
    assert_eq!(gradient_of(cast, [2.0]), (2.0, [1.0]));
    gradient_of(
        |x| <Var as num_traits::NumCast>::from(Doubled(x[0])).ok_or(x[0]).unwrap_err(),
        [2.0],
    );
}

#[test]
fn is_zero_and_is_one_hold_only_for_constants() {
    use num_complex::Complex;
    use num_traits::{One, Zero};
    assert!(Var::from(0.0).is_zero() && Var::from(1.0).is_one());
    let check_inputs = |x: &[Var]| {
        assert!(!x[0].is_zero() && !x[1].is_one());
        x[0]
    };
    gradient_of(check_inputs, [0.0, 1.0]);

    // num-complex takes shortcuts on the axes, and for an exponent of zero.
    let (_, gradient) = gradient_of(|z| Complex::new(z[0], z[1]).sqrt().im, [2.25, 0.0]);
    assert_near(&gradient, &[0.0, 1.0 / 3.0], 1e-15);
    let (_, gradient) = gradient_of(|z| Complex::new(z[0], z[1]).sqrt().re, [0.0, 2.0]);
    assert_near(&gradient, &[0.25, 0.25], 1e-15);
    let (_, gradient) = gradient_of(|p| Complex::from(Var::from(2.0)).powf(p[0]).re, [0.0]);
    assert_near(&gradient, &[2_f64.ln()], 1e-15);
}

#[test]
fn log_sum_exp_keeps_terms_below_the_rounding_of_the_largest() {
    let (value, gradient) = gradient_of(Var::log_sum_exp, [0.0, -40.0]);
    let small = (-40_f64).exp();
    assert_near(&[value / small, gradient[0], gradient[1] / small], &[1.0; 3], 1e-15);
    let infinity = f64::INFINITY;
    assert_eq!(gradient_of(Var::log_sum_exp, [-infinity; 2]), (-infinity, [0.0; 2]));
    assert_eq!(gradient_of(Var::log_sum_exp, [800.0, infinity]), (infinity, [0.0, 1.0]));
    assert!(gradient_of(Var::log_sum_exp, [0.0, f64::NAN]).0.is_nan());
    assert_eq!(Var::log_sum_exp(&[]).value(), -infinity);
}

#[test]
fn ln_gamma_derivative_has_full_precision_on_both_sides_of_a_pole() {
    for x in [-0.999_999_999, -1.000_000_001] {
        // The Laurent series is ψ(−1 + δ) = −1/δ + 1 − γ + O(δ).
        let expected = -1.0 / (x + 1.0) + 1.0 - std::f64::consts::EULER_GAMMA;
        let (_, [derivative]) = gradient_of(|x| x[0].ln_gamma(), [x]);
        assert_near(&[derivative / expected], &[1.0], 1e-15);
    }
}
