//! The Hessian approximation of a quasi-Newton method, and how `auto` chooses it.

use crate::base::prelude::*;
use crate::base::{NamedArrays, Stored, can_allocate, out_of_memory, require};
use crate::evaluator::{Point, RunOptions};
use crate::linalg::dot;
use crate::problem::{Region, compute_scale};
use crate::solver::iterates::Iterates;
use crate::solver::test_exchange::{TestReport, TestTrigger};
use crate::step::{Bfgs, Lbfgs};

/// Up to this many variables `auto` starts with BFGS, whose iteration then costs no more than that of L-BFGS.
const MAX_ALWAYS_DENSE: usize = 32;

/// Up to this many it does so if gradients are expensive, and changes to it on a sign of ill-conditioning.
const MAX_DENSE_IF_USEFUL: usize = 100;

/// Up to this many it changes to BFGS if L-BFGS is slow.
const MAX_DENSE_IF_SLOW: usize = 1000;

/// Under bounds or L1 an iteration of BFGS costs up to n³, so above this it is a last resort.
const MAX_CHEAP_WITH_BOUNDS: usize = 400;

/// The limit of `bfgs()`, whose factor then takes 200 MB.
const MAX_DENSE: usize = 5000;

/// The iterations after which a stall indicates ill-conditioning.
const MIN_ITERATIONS_BEFORE_STALL: usize = 100;

/// Whether a gradient costs more than an iteration of BFGS.
fn has_expensive_gradients(variable_count: usize, options: &RunOptions) -> bool {
    options.structure.uses_differences || options.structure.row_count >= variable_count
}

pub(super) enum HessianApproximation<T> {
    Dense(Bfgs),
    LimitedMemory(Lbfgs<T>),
}

impl<T: Scalar> HessianApproximation<T> {
    pub fn auto(n: usize, history: usize, options: &RunOptions) -> Result<Self, Error> {
        let is_useful = has_expensive_gradients(n, options) || !options.region.is_unrestricted();
        Ok(match n <= MAX_ALWAYS_DENSE || n <= MAX_DENSE_IF_USEFUL && is_useful {
            true => Self::Dense(Bfgs::new(n)),
            false => Self::LimitedMemory(Lbfgs::new(n, history, true)?),
        })
    }

    pub fn dense(n: usize) -> Result<Self, Error> {
        require!(
            n <= MAX_DENSE,
            "bfgs() keeps an n × n matrix and takes at most {MAX_DENSE} variables, but there are {n}; use lbfgs() or auto()"
        );
        // The factor, its copy under bounds, and a measured one from the convergence test.
        if !can_allocate(3 * n * n * size_of::<f64>()) {
            return Err(out_of_memory(3 * n * n));
        }
        Ok(Self::Dense(Bfgs::new(n)))
    }

    /// Changes from L-BFGS to BFGS if that is affordable and the problem has proved ill-conditioned. Returns whether
    /// it did.
    pub fn switch_to_dense_if_slow(
        &mut self,
        epoch_count: u64,
        n: usize,
        options: &RunOptions,
        has_stalled: bool,
    ) -> bool {
        let Self::LimitedMemory(lbfgs) = self else { return false };
        if n > MAX_DENSE_IF_SLOW {
            return false;
        }
        // Conjugate gradients take about 10√κ iterations, so a condition number κ above n² predicts over 10n.
        let is_ill_conditioned =
            || epoch_count.is_multiple_of(8) && lbfgs.estimate_condition_number() > (n * n) as f64;
        let min_epochs = if n <= MAX_DENSE_IF_USEFUL && (has_stalled || is_ill_conditioned()) {
            1
        } else if n > MAX_CHEAP_WITH_BOUNDS && !options.region.is_unrestricted() {
            40 * n
        } else if has_stalled {
            // Rounding hides the directions of low curvature from a few pairs long before the minimum.
            MIN_ITERATIONS_BEFORE_STALL
        } else if has_expensive_gradients(n, options) {
            // BFGS needs only a few times n gradients.
            n
        } else {
            10 * n
        };
        let is_slow = epoch_count >= min_epochs as u64;
        if is_slow {
            *self = Self::Dense(Bfgs::from_inverse_diagonal(n, |i| lbfgs.get_inverse_curvature(i)));
        }
        is_slow
    }

    pub fn is_dense(&self) -> bool {
        matches!(self, Self::Dense(_))
    }

    /// Adopts the curvature that a convergence test has measured.
    pub fn adopt_measured_curvature(&mut self, TestReport { trigger, advice }: &TestReport) {
        match self {
            Self::Dense(bfgs) => bfgs.reset_to_measured(&advice.factor, &advice.free),
            // The pairs are a better model than a measured diagonal, unless they have led to a stall.
            Self::LimitedMemory(_) if *trigger == TestTrigger::Converging => {}
            Self::LimitedMemory(lbfgs) => lbfgs.reset_to_measured(&advice.diagonal),
        }
    }

    /// Discards all curvature information.
    pub fn reset(&mut self, iterates: &Iterates<T>, region: &Region) {
        let Iterates { start, current, .. } = iterates;
        match self {
            Self::Dense(bfgs) => {
                let scale = |i: usize| compute_scale(current.x[i].as_f64(), start.x[i].as_f64());
                bfgs.reset(current, region, scale)
            }
            Self::LimitedMemory(lbfgs) => lbfgs.reset(current, iterates.compute_current_size()),
        }
    }

    /// Sets the search direction at `point`, and returns the directional derivative.
    pub fn compute_direction(
        &mut self,
        point: &Point<T>,
        region: &Region,
        direction: &mut [T],
    ) -> f64 {
        match self {
            Self::Dense(bfgs) => {
                bfgs.compute_direction(point, region, direction);
                dot(direction, &point.gradient)
            }
            Self::LimitedMemory(lbfgs) => lbfgs.compute_direction(point, region, direction),
        }
    }

    /// Applies the BFGS update for the step between two points.
    pub fn update(&mut self, from: &Point<T>, to: &Point<T>, region: &Region) {
        match self {
            Self::Dense(bfgs) => bfgs.update(from, to),
            Self::LimitedMemory(lbfgs) => lbfgs.update(from, to, region),
        }
    }
}

impl<T: Scalar> Stored for HessianApproximation<T> {
    fn save<'a>(&'a self, _: &str, arrays: &mut NamedArrays<'a>) {
        match self {
            Self::Dense(bfgs) => bfgs.save("bfgs", arrays),
            Self::LimitedMemory(lbfgs) => lbfgs.save("lbfgs", arrays),
        }
    }

    fn load(&mut self, _: &str, arrays: &NamedArrays<'_>) -> Option<()> {
        if arrays.has("bfgs") && !self.is_dense() {
            let n = arrays.values::<T>("x")?.len();
            *self = (n <= MAX_DENSE_IF_SLOW).then(|| Self::Dense(Bfgs::new(n)))?;
        }
        match self {
            Self::Dense(bfgs) => bfgs.load("bfgs", arrays),
            Self::LimitedMemory(lbfgs) => lbfgs.load("lbfgs", arrays),
        }
    }
}
