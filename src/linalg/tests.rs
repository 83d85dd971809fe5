//! The kernels against naive loops, at every length, vector width and thread count.

use super::reduce::{BLOCK_LEN, MIN_THREADED_BYTES};
use super::simd::{FORCED_LEVEL, detect_level};
use super::{
    add_step, apply_update_rule, distance, dot, euclidean_norm, fold_with_limits, infinity_norm,
    map_and_sum, parallel_reduce, update_and_clear_gradient,
};
use crate::base::Random;
use crate::base::prelude::*;
use fearless_simd::Level;

fn list_levels() -> Vec<Level> {
    #[cfg(target_arch = "x86_64")]
    let narrower = detect_level().as_avx2().map(Level::Avx2);
    #[cfg(not(target_arch = "x86_64"))]
    let narrower = None;
    [Level::baseline(), detect_level()].into_iter().chain(narrower).collect()
}

/// Calls `check` at each instruction set of this processor, on one thread and on three.
pub(super) fn run_at_every_level(check: impl Fn() + Sync) {
    for level in list_levels() {
        for thread_count in [1, 3] {
            let pool = rayon::ThreadPoolBuilder::new()
                .num_threads(thread_count)
                .start_handler(move |_| FORCED_LEVEL.set(Some(level)));
            pool.build().unwrap().install(&check);
        }
    }
}

/// Calls `check` with three random vectors, for each length, level and thread count.
fn check_random_vectors<T: Scalar>(check: impl Fn([Vec<T>; 3]) + Sync) {
    let lengths = (0..=130).chain([
        BLOCK_LEN - 1,
        BLOCK_LEN,
        BLOCK_LEN + 1,
        3 * BLOCK_LEN + 7,
        MIN_THREADED_BYTES / size_of::<T>() + 5,
    ]);
    run_at_every_level(|| {
        for len in lengths.clone() {
            let mut random = Random::new(1, len as u64);
            check([(); 3].map(|()| {
                (0..len).map(|_| T::from_f64(random.weight() / random.unit())).collect()
            }));
        }
    });
}

fn check_update_rules<T: Scalar>() {
    let (beta, rate) = (T::from_f64(0.9), T::from_f64(0.01));
    let rule = move |x: T, g: T, [v]: &mut [T; 1]| {
        *v = beta * *v + g;
        x - rate * *v
    };
    check_random_vectors(|[x, g, v]: [Vec<T>; 3]| {
        let new_v: Vec<T> = v.iter().zip(&g).map(|(&v, &g)| beta * v + g).collect();
        let new_x: Vec<T> = x.iter().zip(&new_v).map(|(&x, &v)| x - rate * v).collect();
        for (source, mut target) in [(None, x.clone()), (Some(&x[..]), g.clone())] {
            let mut v = v.clone();
            assert!(apply_update_rule(source, &mut target, &g, [&mut v], rule));
            assert!(target == new_x && v == new_v, "length {}", x.len());
        }
        for (source, mut target) in [(None, x.clone()), (Some(&x[..]), g.clone())] {
            let (mut cleared, mut v) = (g.clone(), v.clone());
            assert_eq!(
                update_and_clear_gradient(source, &mut target, &mut cleared, [&mut v], rule),
                (true, infinity_norm(&g))
            );
            assert!(target == new_x && v == new_v, "length {}", x.len());
            assert!(cleared.iter().all(|entry| entry.is_zero() && entry.is_sign_negative()));
        }
        if let Some(last) = x.len().checked_sub(1) {
            let (bad, mut g, mut moved, mut state) = (last * 2 / 3, g, x.clone(), v.clone());
            g[bad] = T::nan();
            assert!(!apply_update_rule(None, &mut moved, &g, [&mut state], rule));
            assert!(moved[bad] == x[bad] && state[bad] == v[bad]);

            assert!(
                update_and_clear_gradient(
                    None,
                    &mut moved.clone(),
                    &mut g,
                    [&mut state.clone()],
                    rule
                )
                .1
                .is_nan()
            );
            state[bad] = T::infinity();
            let stay = |x: T, _, _: &mut [T; 1]| x;
            assert_eq!(
                update_and_clear_gradient(None, &mut moved, &mut g, [&mut state], stay),
                (false, T::zero())
            );
        }
    });
}

fn check_fold_with_limits<T: Scalar>() {
    check_random_vectors(|[x, a, b]: [Vec<T>; 3]| {
        let given =
            [-1.0, 1.0, 0.5].map(|k| a.iter().map(|a| k * a.as_f64().abs()).collect::<Vec<_>>());
        // Integers add up exactly, in any order.
        let rule = |[lower, upper, strength]: [f64; 3], x: f64, [b]: [f64; 1]| {
            let new = (x + strength * b).clamp(lower, upper);
            (new, [(100.0 * new.atan()).round(), new])
        };
        let merge =
            ([0.0, f64::INFINITY], |a: [f64; 2], b: [f64; 2]| [a[0] + b[0], a[1].min(b[1])]);
        for present in [[true; 3], [true, true, false], [false, false, true]] {
            let free = [f64::NEG_INFINITY, f64::INFINITY, 0.0];
            let naive = |i: usize, x: f64| {
                let limits = [0, 1, 2].map(|k| if present[k] { given[k][i] } else { free[k] });
                rule(limits, x, [b[i].as_f64()])
            };
            let limits = [0, 1, 2].map(|k| present[k].then_some(&given[k][..]));
            let mut target = x.clone();
            let merged = fold_with_limits(limits, (Some(&mut target), [&b]), rule, merge);
            let expected = (0..x.len()).map(|i| naive(i, x[i].as_f64()));
            assert!(expected.clone().map(|(x, _)| T::from_f64(x)).eq(target), "length {}", x.len());
            assert_eq!(merged, expected.map(|(_, terms)| terms).fold(merge.0, merge.1));
            let terms = (0..x.len()).map(|i| naive(i, 0.0).1);
            assert_eq!(
                fold_with_limits(limits, (None, [&b]), rule, merge),
                terms.fold(merge.0, merge.1)
            );
        }
    });
}

/// The order of additions that the crate promises, written without the kernels.
fn sum_in_fixed_order(terms: &[f64]) -> f64 {
    if terms.len() > BLOCK_LEN {
        let (left, right) = terms.split_at(terms.len().div_ceil(BLOCK_LEN) / 2 * BLOCK_LEN);
        return sum_in_fixed_order(left) + sum_in_fixed_order(right);
    }
    let (body, tail) = terms.split_at(terms.len() / 16 * 16);
    let mut lanes: Vec<f64> =
        (0..16).map(|lane| body.iter().skip(lane).step_by(16).fold(0.0, |a, b| a + b)).collect();
    while lanes.len() > 1 {
        let upper = lanes.split_off(lanes.len() / 2);
        lanes.iter_mut().zip(upper).for_each(|(a, b)| *a += b);
    }
    tail.iter().fold(lanes[0], |a, b| a + b)
}

fn check_reductions<T: Scalar>() {
    check_random_vectors(|[a, b, c]: [Vec<T>; 3]| {
        let products = |a: &[T], b: &[T]| {
            a.iter().zip(b).map(|(a, b)| a.as_f64() * b.as_f64()).collect::<Vec<_>>()
        };
        assert_eq!(dot(&a, &b), sum_in_fixed_order(&products(&a, &b)));
        assert_eq!(infinity_norm(&a), a.iter().fold(T::zero(), |max, entry| max.max(entry.abs())));

        let expected: Vec<T> = a.iter().zip(&b).map(|(&a, &b)| a + (b + b)).collect();
        let moves = expected.iter().zip(&a).map(|(&to, &from)| (to - from).abs());
        let (mut to, max_change) = (c.clone(), moves.fold(T::zero(), T::max));
        assert!(add_step(&a, 2.0, &b, &mut to) == max_change && to == expected);
        assert_eq!(distance(&a, &to), max_change.as_f64());

        let expected: Vec<T> = a.iter().zip(&b).map(|(&a, &b)| a - b).collect();
        let mut a = a;
        let sums = map_and_sum(&mut a, [&b, &c], |a, others| {
            (a - others[0], others.map(|other| (a - others[0]).as_f64() * other.as_f64()))
        });
        assert!(
            a == expected
                && sums == [&b, &c].map(|other| sum_in_fixed_order(&products(&expected, other)))
        );

        for bad in [T::nan(), T::neg_infinity()] {
            if let Some(entry) = a.get_mut(b.len() / 3) {
                *entry = bad;
                assert!(infinity_norm(&a).is_nan() && euclidean_norm(&a).is_nan());
            }
        }
    });
}

#[test]
fn updates_match_bit_for_bit() {
    check_update_rules::<f32>();
    check_update_rules::<f64>();
}

#[test]
fn reductions_match_bit_for_bit() {
    check_reductions::<f32>();
    check_reductions::<f64>();
}

#[test]
fn fold_with_limits_matches_naive_loop() {
    check_fold_with_limits::<f32>();
    check_fold_with_limits::<f64>();
}

#[test]
fn euclidean_norm_is_accurate_at_extreme_scales() {
    for unit in [1e-250, 1.0, 1e250] {
        approx::assert_relative_eq!(
            euclidean_norm(&[3.0 * unit, -4.0 * unit]) / unit,
            5.0,
            max_relative = 1e-15
        );
    }
}

/// The tree in which `parallel_reduce` merges `len` items, with each leaf's first item and length.
fn format_tree(len: usize, block_len: usize, threaded: bool) -> String {
    let items: Vec<usize> = (0..len).collect();
    let leaf = |len, items: &[usize]| format!("{}+{len}", items[0]);
    parallel_reduce(len, &items[..], block_len, threaded, &leaf, &|left, right| {
        format!("({left} {right})")
    })
}

#[test]
fn threads_merge_the_same_tree_from_inside_and_outside_the_pool() {
    assert_eq!(format_tree(14, 3, true), "((0+3 3+3) (6+3 (9+3 12+2)))");
    let check = || {
        for (len, block_len) in (1..400).flat_map(|len| [(len, 1), (len, 3)]) {
            assert_eq!(format_tree(len, block_len, true), format_tree(len, block_len, false));
        }
    };
    check();
    rayon::join(check, check);
    rayon::ThreadPoolBuilder::new().num_threads(7).build().unwrap().install(check);
}

#[test]
fn parallel_reduce_propagates_panic_of_any_block() {
    for bad in 0..8u8 {
        let work = |_, items: &[u8]| assert!(items[0] != bad, "panic payload");
        let run =
            || parallel_reduce(8, &[0, 1, 2, 3, 4, 5, 6, 7][..], 1, true, &work, &|(), ()| ());
        let payload = std::panic::catch_unwind(run).unwrap_err();
        assert_eq!(payload.downcast_ref(), Some(&"panic payload"));
    }
}
