//! The independent constraints and bounds that are active with a multiplier of clearly the right sign.
//!
//! A weakly active constraint is left out. That enlarges the null space, so it can only make the test stricter.

use super::null_space::{Basis, NullSpace};
use super::prober::{FunctionIndex, TestPoint, compute_absolute_dot};
use crate::base::prelude::*;
use crate::linalg::add_multiple;

/// The most constraints near their limits. Each elimination takes their square times the variable count.
const MAX_CANDIDATES: usize = 256;

/// The most directions in the null space. Each takes one gradient.
pub(super) const MAX_NULL_SPACE_DIMENSION: usize = 64;

/// A constraint that is near one of its limits, or beyond it.
#[derive(Clone, Copy)]
pub(super) struct Candidate {
    pub index: usize,
    /// 1 at a lower limit, −1 at an upper limit, and 0 for an equality.
    feasible_sign: f64,
    /// The limit minus the value.
    residual: f64,
    /// The constraint's change over the variables' scales.
    variation: f64,
}

pub(super) struct WorkingSet {
    /// One for each constraint, and zero outside the set. ∇f − Aᵀλ is zero in the basic variables.
    pub multipliers: Vec<f64>,
    /// The columns of Z, which span the null space.
    pub tangents: Vec<Vec<f64>>,
    /// The step onto the linearised constraints of the set. A residual within rounding counts as zero.
    pub normal_step: Vec<f64>,
    /// The indices of the constraints in the set.
    pub indices: Vec<usize>,
}

/// Returns the equalities, and then the inequalities within ε^¼ scales of a limit, by decreasing `estimates` of
/// their multipliers.
pub(super) fn find_candidates(point: &TestPoint<'_>, estimates: &[f64]) -> Vec<Candidate> {
    let constraints = &point.sample.constraints;
    let mut candidates = Vec::new();
    for (index, &value) in constraints.values.iter().enumerate() {
        let lower = point.limits.lower[index];
        let upper = point.limits.upper[index];
        let (feasible_sign, limit) = match lower == upper {
            true => (0.0, lower),
            false if value - lower <= upper - value => (1.0, lower),
            false => (-1.0, upper),
        };
        let variation = compute_absolute_dot(constraints.get_gradient(index), point.scales);
        let residual = limit - value;
        if -feasible_sign * residual <= point.epsilon.powf(0.25) * variation && limit.is_finite() {
            candidates.push(Candidate { index, feasible_sign, residual, variation });
        }
    }
    let get_priority = |row: &Candidate| match row.feasible_sign {
        0.0 => f64::INFINITY,
        _ if estimates[row.index] != 0.0 => estimates[row.index].abs() * row.variation,
        sign => (sign * row.residual / row.variation.max(f64::MIN_POSITIVE)).min(0.0),
    };
    candidates.sort_by(|a, b| get_priority(b).total_cmp(&get_priority(a)));
    candidates
}

/// An inequality that can leave the set.
enum Inequality {
    Constraint(usize),
    Bound(usize),
}

impl WorkingSet {
    /// Starts from the `candidates` and the active bounds, and drops the inequality with the lowest signed multiplier
    /// until all are clearly positive. `None` above the size limits.
    pub fn identify(point: &TestPoint<'_>, mut candidates: Vec<Candidate>) -> Option<Self> {
        let TestPoint { sample, scales, region, .. } = point;
        let variable_count = sample.x.len();
        let get_distance_to_bound = |j: usize| {
            let (lower, upper) = region.bounds(j);
            (sample.x[j] - lower).min(upper - sample.x[j])
        };
        let mut is_fixed =
            Vec::from_iter((0..variable_count).map(|j| get_distance_to_bound(j) <= 0.0));
        let pivot_weights = Vec::from_iter(
            (0..variable_count)
                .map(|j| get_distance_to_bound(j).min(scales[j]).max(point.epsilon * scales[j])),
        );
        let min_effect =
            point.gradient_accuracy.sqrt() * compute_absolute_dot(&sample.gradient, scales);
        loop {
            let free_count = is_fixed.iter().filter(|is_fixed| !**is_fixed).count();
            if candidates.len() > MAX_CANDIDATES
                || free_count > candidates.len() + MAX_NULL_SPACE_DIMENSION
            {
                return None;
            }
            let mut null_space = NullSpace::new(scales, &pivot_weights, point.gradient_accuracy);
            let mut rows = candidates.clone();
            rows.retain(|row| {
                let entries = sample.constraints.get_gradient(row.index).iter().zip(&is_fixed);
                let entries = entries.map(|(&entry, &is_fixed)| if is_fixed { 0.0 } else { entry });
                null_space.add_row(&Vec::from_iter(entries))
            });
            let mut multipliers = vec![0.0; sample.constraints.len()];
            for (row, value) in rows.iter().zip(null_space.compute_multipliers(&sample.gradient)) {
                multipliers[row.index] = value;
            }
            match find_weakest_inequality(point, &rows, &is_fixed, &multipliers) {
                Some((Inequality::Constraint(index), effect)) if effect <= min_effect => {
                    candidates.retain(|row| row.index != index);
                }
                Some((Inequality::Bound(j), effect)) if effect <= min_effect => is_fixed[j] = false,
                _ => {
                    return Some(Self {
                        multipliers,
                        tangents: collect_tangents(&null_space.to_basis(), &is_fixed),
                        normal_step: compute_normal_step(point, &null_space, &rows),
                        indices: rows.iter().map(|row| row.index).collect(),
                    });
                }
            }
        }
    }
}

/// Returns the inequality along whose feasible side the objective rises least, and that rise over one scale.
fn find_weakest_inequality(
    point: &TestPoint<'_>,
    rows: &[Candidate],
    is_fixed: &[bool],
    multipliers: &[f64],
) -> Option<(Inequality, f64)> {
    let of_constraints = rows.iter().filter(|row| row.feasible_sign != 0.0).map(|row| {
        let effect = row.feasible_sign * multipliers[row.index] * row.variation;
        (Inequality::Constraint(row.index), effect)
    });
    let gradient = point.sample.compute_lagrangian_gradient(multipliers);
    let bounded = (0..is_fixed.len()).filter(|&j| is_fixed[j] && !point.region.is_fixed(j));
    let of_bounds = bounded.map(|j| {
        let feasible_sign = if point.sample.x[j] <= point.region.bounds(j).0 { 1.0 } else { -1.0 };
        (Inequality::Bound(j), feasible_sign * gradient[j] * point.scales[j])
    });
    of_constraints.chain(of_bounds).min_by(|a, b| a.1.total_cmp(&b.1))
}

fn collect_tangents(basis: &Basis, is_fixed: &[bool]) -> Vec<Vec<f64>> {
    let indices = &basis.independent_indices;
    let compute_column = |k: usize| {
        let mut unit_vector = vec![0.0; indices.len()];
        unit_vector[k] = 1.0;
        basis.multiply(&unit_vector)
    };
    (0..indices.len()).filter(|&k| !is_fixed[indices[k]]).map(compute_column).collect()
}

fn compute_normal_step(
    point: &TestPoint<'_>,
    null_space: &NullSpace<'_>,
    rows: &[Candidate],
) -> Vec<f64> {
    let mut step = vec![0.0; point.scales.len()];
    for (position, row) in rows.iter().enumerate() {
        let function = FunctionIndex::Constraint(row.index);
        if row.residual.abs() > point.sample.estimate_rounding_error(function, point.epsilon) {
            add_multiple(&mut step, row.residual, &null_space.compute_normal_step(position));
        }
    }
    step
}

#[test]
fn identify_drops_wrong_signs_and_dependent_rows() {
    use crate::problem::{ConstraintStructure, Region};
    // x ≥ 0, y ≥ 0 and 2x ≥ 0 at the origin, where ∇f = (3, −1).
    let limits = ConstraintStructure {
        lower: vec![0.0; 3],
        upper: vec![f64::INFINITY; 3],
        ..ConstraintStructure::default()
    };
    let region = Region::default();
    let jacobian = [1.0, 0.0, 0.0, 1.0, 2.0, 0.0];
    let point =
        super::prober::create_test_point(&[0.0; 2], &[3.0, -1.0], &jacobian, &limits, &region);
    let working_set = WorkingSet::identify(&point, find_candidates(&point, &[0.0; 3])).unwrap();
    assert_eq!(working_set.multipliers, [3.0, 0.0, 0.0]);
    assert_eq!(working_set.tangents, [[0.0, 1.0]]);
}
