//! A point to which penalties are applied lazily, so that a step costs only the variables in its gradient.
//!
//! Variables with equal penalties form a group, which holds the product of its L2 decay factors and its
//! cumulative L1 threshold. A variable's value is soft_threshold(decay·scaled, threshold).

use super::region::soft_threshold;
use crate::base::prelude::*;

/// Every step updates every group.
const MAX_GROUPS: usize = 64;

/// The decay below which the variables are brought up to date, long before it underflows.
const MIN_DECAY: f64 = 1e-100;

pub struct LazyPoint {
    /// Each variable before its L1 shrinkage, divided by its group's decay.
    scaled: Vec<f64>,
    group_indices: Vec<u8>,
    /// A fixed array, so that a look-up needs no bounds check.
    groups: [Group; MAX_GROUPS],
    group_count: usize,
    has_l1: bool,
}

#[derive(Clone, Copy, Default)]
struct Group {
    penalties: Penalties,
    decay: f64,
    inverse_decay: f64,
}

/// A variable's L2 and L1 strengths, and its cumulative L1 threshold.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Penalties {
    pub l2: f64,
    pub l1: f64,
    pub threshold: f64,
}

impl LazyPoint {
    /// Takes each variable before its L1 shrinkage. `None` if they form over [`MAX_GROUPS`] groups, or do not
    /// fit in memory.
    pub(crate) fn new(variables: impl ExactSizeIterator<Item = (f64, Penalties)>) -> Option<Self> {
        let mut scaled = Vec::new();
        let mut group_indices = Vec::new();
        scaled.try_reserve_exact(variables.len()).ok()?;
        group_indices.try_reserve_exact(variables.len()).ok()?;
        let mut groups = [Group::default(); MAX_GROUPS];
        let mut group_count = 0;
        for (entry, penalties) in variables {
            let index = groups[..group_count]
                .iter()
                .position(|group| group.penalties == penalties)
                .unwrap_or(group_count);
            if index == group_count {
                *groups.get_mut(index)? = Group { penalties, decay: 1.0, inverse_decay: 1.0 };
                group_count += 1;
            }
            scaled.push(entry);
            group_indices.push(index as u8);
        }
        let has_l1 = groups.iter().any(|group| group.penalties.l1 > 0.0);
        Some(Self { scaled, group_indices, groups, group_count, has_l1 })
    }

    pub(crate) fn len(&self) -> usize {
        self.scaled.len()
    }

    /// Returns variable `j` before its L1 shrinkage, and its threshold.
    #[inline(always)]
    pub(crate) fn read_unshrunk(&self, j: usize) -> (f64, f64) {
        let group = &self.groups[usize::from(self.group_indices[j]) % MAX_GROUPS];
        (group.decay * self.scaled[j], group.penalties.threshold)
    }

    #[inline(always)]
    pub(crate) fn read(&self, j: usize) -> f64 {
        let (entry, threshold) = self.read_unshrunk(j);
        if self.has_l1 { soft_threshold(entry, threshold) } else { entry }
    }

    /// Whether a step at this `rate` keeps every decay above [`MIN_DECAY`].
    #[inline(always)]
    pub(crate) fn allows_rate(&self, rate: f64) -> bool {
        self.groups[..self.group_count]
            .iter()
            .all(|group| group.decay * (1.0 - rate * group.penalties.l2) > MIN_DECAY)
    }

    /// Takes the penalties' part of a step.
    #[inline(always)]
    pub(crate) fn apply_penalties(&mut self, rate: f64) {
        for Group { penalties, decay, inverse_decay } in &mut self.groups[..self.group_count] {
            let factor = 1.0 - rate * penalties.l2;
            *decay *= factor;
            *inverse_decay = decay.recip();
            penalties.threshold = factor * penalties.threshold + rate * penalties.l1;
        }
    }

    /// A function that subtracts an amount from the variable at an index.
    #[inline(always)]
    pub(crate) fn subtractor(&mut self) -> impl FnMut(usize, f64) {
        let scaled = &mut self.scaled[..];
        let group_indices = &self.group_indices[..scaled.len()];
        let groups = &self.groups;
        move |j, amount| {
            scaled[j] -= amount * groups[usize::from(group_indices[j]) % MAX_GROUPS].inverse_decay;
        }
    }
}
