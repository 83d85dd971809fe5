//! Checks that working memory can be allocated, before any of it is.

use crate::base::prelude::*;
use crate::base::{can_allocate, require};

/// The most `f64` vectors with an entry per variable that a Newton step holds at once.
pub(super) const VECTORS_PER_VARIABLE: usize = 24;

/// Fails unless `value_count` more values of 8 bytes can be allocated for `purpose`.
pub(super) fn check_memory(value_count: f64, purpose: &str, remedy: &str) -> Result<(), Error> {
    let bytes = 8.0 * value_count;
    require!(
        can_allocate(bytes as usize),
        "{purpose} needs {:.0} MB, which does not fit in memory; {remedy}",
        bytes / 1e6
    );
    Ok(())
}
