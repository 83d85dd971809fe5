//! Contour lines, by linear interpolation over a grid of triangles.

use super::canvas::{Axis, Point};
use crate::base::prelude::*;

const CELLS: usize = 100;
const LEVELS: usize = 12;

/// The contours of `f`, as lines.
pub(super) fn trace(f: &mut dyn FnMut(f64, f64) -> f64, x: &Axis, y: &Axis) -> Vec<Vec<Point>> {
    let points: Vec<Point> =
        y.samples(CELLS).flat_map(|y| x.samples(CELLS).map(move |x| (x, y))).collect();
    let values: Vec<f64> = points.iter().map(|&(x, y)| f(x, y)).collect();
    let mut sorted: Vec<f64> = values.iter().copied().filter(|value| value.is_finite()).collect();
    sorted.sort_by(f64::total_cmp);

    // Levels by the area below them suit any scale, and squaring gathers them near the minimum.
    let quantiles =
        (1..=LEVELS).filter_map(|k| sorted.get(sorted.len() * k * k / (LEVELS * (LEVELS + 1))));
    let mut lines = Vec::new();
    for &level in quantiles {
        let crossing = |(a, b): Edge| {
            let share = (level - values[a]) / (values[b] - values[a]);
            (
                points[a].0 + share * (points[b].0 - points[a].0),
                points[a].1 + share * (points[b].1 - points[a].1),
            )
        };
        lines.extend(
            chains(&values, level)
                .into_iter()
                .map(|chain| chain.into_iter().map(crossing).collect()),
        );
    }
    lines
}

/// Two grid points, the first below the level and the second not.
type Edge = (usize, usize);

/// The edges that the level crosses, linked in order.
fn chains(values: &[f64], level: f64) -> Vec<Vec<Edge>> {
    // Walking anticlockwise round a triangle, the contour enters where the value rises past the
    // level and leaves where it falls, so neighbouring triangles link up head to tail.
    let mut next = alloc::collections::BTreeMap::new();
    for corner in (0..CELLS * CELLS).map(|cell| cell / CELLS * (CELLS + 1) + cell % CELLS) {
        let (right, up) = (corner + 1, corner + CELLS + 1);
        for [a, b, c] in [[corner, right, up + 1], [corner, up + 1, up]] {
            let rising = |sides: [Edge; 3]| {
                sides.into_iter().find(|&(from, to)| values[from] < level && level <= values[to])
            };
            next.extend(rising([(a, b), (b, c), (c, a)]).zip(rising([(b, a), (c, b), (a, c)])));
        }
    }
    // Open lines are followed from their heads. What is then left is loops.
    let tails: alloc::collections::BTreeSet<Edge> = next.values().copied().collect();
    let mut heads: Vec<Edge> = next.keys().copied().collect();
    heads.sort_by_key(|edge| tails.contains(edge));
    let chains = heads.into_iter().map(|head| {
        core::iter::successors(Some(head), |edge| next.remove(edge)).collect::<Vec<_>>()
    });
    chains.filter(|chain| chain.len() > 1).collect()
}

#[test]
fn the_contours_of_a_cone_are_circles() {
    let axis = Axis::exactly("", -1.0..1.0).unwrap();
    let lines = trace(&mut f64::hypot, &axis, &axis);
    // The two highest levels cover more than π/4 of the square, so they run off its sides.
    assert_eq!(lines.iter().filter(|line| line.first() == line.last()).count(), LEVELS - 2);
    for line in lines {
        let radius = line[0].0.hypot(line[0].1);
        assert!(line.iter().all(|point| (point.0.hypot(point.1) - radius).abs() < 2e-3));
    }
}
