//! Sweeps over a tape that cost only what an output depends on.

use super::Var;
use super::tape::{Tape, through};
use crate::base::prelude::*;
use crate::base::{BoxError, filled, reserve, reserved};
use crate::problem::ResidualOutputs;

/// The nodes after which a recording makes way for another, well before their numbers run out.
pub(super) const MOST_NODES: usize = 1 << 31;

const STALE: &str = "a block uses a Var that an earlier block computed, so its slopes are unknown; \
                     return residuals that share work from one block, as a Vec";

/// Scratch space. The floats are all zero between rows.
#[derive(Default)]
pub(super) struct Sweep {
    /// One for each node.
    adjoints: Vec<f64>,
    /// The inputs that the row has touched.
    touched: Vec<usize>,
}

impl Sweep {
    /// Sweeps back from each output, until that has cost as much as sweeping forward from each input would.
    #[inline]
    pub fn add_rows(
        &mut self,
        tape: &Tape,
        outputs: &[Var],
        row: &mut [f64],
        to: &mut ResidualOutputs<f64>,
    ) -> Result<(), BoxError> {
        self.grow_buffers(tape)?;
        let mut visited = 0;
        for (k, &output) in outputs.iter().enumerate() {
            if visited > row.len().saturating_mul(tape.nodes.len()) {
                return Self::sweep_forward(tape, &outputs[k..], row.len(), to);
            }
            let (nodes, touches) = self.sweep_back(tape, output, row)?;
            to.take_row(row, &self.touched[..touches])?;
            visited += nodes;
        }
        Ok(())
    }

    #[inline]
    fn grow_buffers(&mut self, tape: &Tape) -> Result<(), Error> {
        if self.adjoints.len() < tape.nodes.len() {
            self.adjoints = filled(0.0, tape.nodes.len().next_power_of_two())?;
        }
        if self.touched.len() <= tape.edges() {
            self.touched = filled(0, (tape.edges() + 1).next_power_of_two())?;
        }
        Ok(())
    }

    /// Adds the gradient of `output` to `gradient`, and lists the variables that it touches.
    pub fn add_gradient(
        &mut self,
        tape: &Tape,
        output: Var,
        gradient: &mut [f64],
        variables: &mut Vec<usize>,
    ) -> Result<(), BoxError> {
        self.grow_buffers(tape)?;
        let (_, touches) = self.sweep_back(tape, output, gradient)?;
        reserve(variables, touches)?;
        variables.extend_from_slice(&self.touched[..touches]);
        Ok(())
    }

    /// Adds to the inputs' `sums`. Returns the number of nodes visited, and of inputs touched.
    #[inline(always)]
    fn sweep_back(
        &mut self,
        tape: &Tape,
        output: Var,
        sums: &mut [f64],
    ) -> Result<(usize, usize), BoxError> {
        let Some((top, slope)) = tape.locate(output)? else { return Ok((0, 0)) };
        let (touched, adjoints) = (&mut self.touched[..], &mut self.adjoints[..]);
        let (first, mut touches) = (tape.first, 0);
        // Adds to a node's adjoint, and returns the node unless it is an input.
        let mut pass = |node: usize, amount: f64, adjoints: &mut [f64]| {
            if let Some(sum) = sums.get_mut(node) {
                (*sum, touched[touches]) = (*sum + amount, node);
                touches += 1;
                return usize::MAX;
            }
            if let Some(adjoint) = adjoints.get_mut(node.wrapping_sub(first)) {
                *adjoint += amount;
            }
            node
        };
        let (mut node, mut lowest) = (top + 1, pass(top, slope, adjoints));
        while node > lowest.max(first) {
            node -= 1;
            let adjoint = core::mem::take(&mut adjoints[node - first]);
            if adjoint != 0.0 {
                tape.for_each_parent(
                    &tape.nodes[node - first],
                    #[inline(always)]
                    |parent, slope| {
                        lowest = lowest.min(pass(parent, adjoint * slope, adjoints));
                    },
                );
            }
        }
        if lowest < first { Err(STALE.into()) } else { Ok((top + 1 - node, touches)) }
    }

    fn sweep_forward(
        tape: &Tape,
        outputs: &[Var],
        n: usize,
        to: &mut ResidualOutputs<f64>,
    ) -> Result<(), BoxError> {
        let mut matrix = filled(0.0, outputs.len().saturating_mul(n))?;
        let mut tangents = reserved(tape.nodes.len())?;
        let mut touched = reserved(n)?;
        for input in 0..n {
            let tangent = |node: usize, tangents: &[f64]| match node.checked_sub(tape.first) {
                Some(place) => Ok(tangents[place]),
                None if node < n => Ok(f64::from(node == input)),
                None => Err(STALE),
            };
            tangents.clear();
            for node in &tape.nodes {
                let mut sum: Result<f64, &str> = Ok(0.0);
                tape.for_each_parent(node, |parent, slope| {
                    sum = sum.and_then(|sum| Ok(sum + through(tangent(parent, &tangents)?, slope)));
                });
                tangents.push(sum?);
            }
            for (row, &output) in matrix.chunks_exact_mut(n).zip(outputs) {
                if let Some((node, slope)) = tape.locate(output)? {
                    row[input] = through(tangent(node, &tangents)?, slope);
                }
            }
        }
        for row in matrix.chunks_exact_mut(n) {
            touched.clear();
            touched.extend((0..n).filter(|&j| row[j] != 0.0));
            to.take_row(row, &touched)?;
        }
        Ok(())
    }
}
