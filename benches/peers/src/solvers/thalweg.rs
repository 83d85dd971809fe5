//! thalweg's outcomes, in the shape of the others.

use super::End;
use anyhow::Result;
use thalweg::{Error, Solution};

/// A failed run ends at its best point, if it has one.
pub fn end(outcome: Result<Solution, Error>) -> Result<End> {
    let solution = outcome.or_else(|error| error.best().cloned().ok_or(error))?;
    Ok(End { converged: solution.converged(), iterations: solution.iterations, x: solution.x })
}
