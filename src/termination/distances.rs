//! The distances that the searches by values compare with, in units of each variable's scale.

/// The shortest interval of constant value that counts as evidence.
pub(super) const NEAR: f64 = 1.0 / 64.0;

/// The length at which an interval of constant value counts as a flat direction.
pub(super) const FLAT: f64 = 0.5;

/// The end of a profile search, beyond which the conjugate directions are no longer valid.
pub(super) const VALLEY_END: f64 = 16.0;
