//! What a constrained run records of its current and best points.

use crate::base::prelude::*;
use crate::base::{ConstraintReport, NamedArrays, Stored, stored};

/// The stored form of an [`Evidence`](crate::Evidence) with no flat direction.
#[derive(Clone, Copy, Default)]
pub(super) struct Certificate {
    pub distance: f64,
    pub reduction: f64,
    pub noise: f64,
}

stored!(Certificate { "distance": distance, "reduction": reduction, "noise": noise });

#[derive(Clone, Copy, Default)]
pub(super) struct Feasibility {
    /// The largest violation, in its constraint's own units.
    pub violation: f64,
    pub is_feasible: bool,
}

stored!(Feasibility { "is_feasible": is_feasible, "violation": violation });

/// The lowest feasible point, or else the least infeasible one.
pub(super) struct BestPoint {
    pub feasibility: Feasibility,
    /// Σ (violationᵢ / start_unitsᵢ)².
    pub weighted_violation: f64,
    pub multipliers: Box<[f64]>,
}

/// As one array: the violation, the weighted violation, the feasibility, and then the multipliers.
impl Stored for BestPoint {
    fn save<'a>(&'a self, name: &str, arrays: &mut NamedArrays<'a>) {
        let Feasibility { violation, is_feasible } = self.feasibility;
        let summary = [violation, self.weighted_violation, f64::from(is_feasible)];
        arrays.push(name, [&summary[..], &self.multipliers].concat());
    }

    fn load(&mut self, name: &str, arrays: &NamedArrays<'_>) -> Option<()> {
        let (&[violation, weighted_violation, is_feasible], multipliers) =
            arrays.values::<f64>(name)?.split_first_chunk()?;
        self.feasibility = Feasibility { violation, is_feasible: is_feasible != 0.0 };
        self.weighted_violation = weighted_violation;
        (multipliers.len() == self.multipliers.len())
            .then(|| self.multipliers.copy_from_slice(multipliers))
    }
}

impl Feasibility {
    pub fn to_report(self, multipliers: &[f64]) -> Option<ConstraintReport> {
        let Self { violation, is_feasible } = self;
        (!multipliers.is_empty()).then(|| ConstraintReport {
            multipliers: multipliers.to_vec(),
            violation,
            is_feasible,
        })
    }
}
