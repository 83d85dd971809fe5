//! What is known of a problem before it is evaluated.

use super::data_rounding::DataRounding;
use super::region::is_valid_range;
use super::robust::Robust;
use crate::base::prelude::*;
use crate::base::require;

/// The limit on the entries of a dense Jacobian: 1 GiB of `f64`.
const MAX_JACOBIAN_ENTRIES: usize = 1 << 27;

/// Up to this many variables, a Jacobian is always stored as a dense matrix.
pub(crate) const MAX_ALWAYS_DENSE_VARIABLES: usize = 32;

#[derive(Clone, Default)]
pub(crate) struct Structure {
    pub row_count: usize,
    /// Whether the objective's derivatives come from finite differences.
    pub uses_differences: bool,
    /// `Some` for a fit of a linear model, whose variables are standardised.
    pub data_rounding: Option<DataRounding>,
    /// Whether that standardisation centres a column on its median. A checkpoint records this.
    pub has_median_centres: bool,
    /// The second derivative of a known L2 penalty along each variable. Empty if there is none.
    pub ridge: Vec<f64>,
    /// Whether a row may depend on only a few variables.
    pub is_sparse: bool,
    /// Whether a pass without a gradient is cheaper than one with it.
    pub has_quick_values: bool,
    /// `Some` if the objective is a sum over residuals.
    pub residuals: Option<ResidualStructure>,
    pub constraints: ConstraintStructure,
}

/// Where the Jacobian of residuals comes from.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum JacobianKind {
    FiniteDifferences,
    Dense,
    /// The function appends each residual with its row, so `block_count` is not their number.
    Sparse,
}

#[derive(Clone, Copy)]
pub(crate) struct ResidualStructure {
    /// The number of residuals, or of their blocks if the Jacobian is sparse.
    pub block_count: usize,
    pub jacobian_kind: JacobianKind,
    pub loss: Option<Robust>,
    /// The words before a residual's index in an error message.
    pub label: &'static str,
}

/// The constraints lowerᵢ ≤ cᵢ(x) ≤ upperᵢ. Empty for an unconstrained problem.
#[derive(Clone, Default)]
pub(crate) struct ConstraintStructure {
    pub lower: Vec<f64>,
    pub upper: Vec<f64>,
    /// Whether any constraint's derivatives come from finite differences.
    pub uses_differences: bool,
    /// The same for each constraint.
    pub is_differenced: Vec<bool>,
    /// The first error in the definition of the constraints, which is reported when a run starts.
    pub definition_error: Option<String>,
}

impl Structure {
    /// A function with its own gradient, over `row_count` rows.
    pub fn with_rows(row_count: usize) -> Self {
        Self { row_count, ..Self::default() }
    }

    pub fn validate(&self, variable_count: usize) -> Result<(), Error> {
        require!(self.row_count > 0, "the objective has no rows; give it at least one");
        require!(
            [0, variable_count].contains(&self.ridge.len()),
            "the model has {} variables (a weight per column, then the intercept if it has one), but x has length {variable_count}",
            self.ridge.len()
        );
        self.constraints.validate(variable_count)?;
        self.residuals.map_or(Ok(()), |residuals| residuals.validate(variable_count))
    }
}

impl ResidualStructure {
    pub fn validate(&self, variable_count: usize) -> Result<(), Error> {
        require!(self.block_count > 0, "there are no residuals; give at least one");
        require!(
            self.jacobian_kind == JacobianKind::Sparse
                || self.block_count.saturating_mul(variable_count) <= MAX_JACOBIAN_ENTRIES,
            "a dense Jacobian of {} residuals by {variable_count} variables has over 2²⁷ entries; use autodiff_residuals, which stores only those that are not zero",
            self.block_count
        );
        self.loss.as_ref().map_or(Ok(()), Robust::check)
    }

    /// The relative error of the Jacobian's entries.
    pub fn get_jacobian_accuracy<T: Scalar>(&self) -> f64 {
        match self.jacobian_kind {
            JacobianKind::FiniteDifferences => T::CBRT_EPSILON.powi(2),
            JacobianKind::Dense | JacobianKind::Sparse => T::EPSILON,
        }
    }
}

impl ConstraintStructure {
    pub fn len(&self) -> usize {
        self.lower.len()
    }

    pub fn is_empty(&self) -> bool {
        self.lower.is_empty()
    }

    fn validate(&self, variable_count: usize) -> Result<(), Error> {
        let definition_error = self.definition_error.as_deref();
        require!(definition_error.is_none(), "{}", definition_error.unwrap_or_default());
        require!(
            self.len().saturating_mul(variable_count) <= MAX_JACOBIAN_ENTRIES,
            "a dense Jacobian of {} constraints by {variable_count} variables has over 2²⁷ entries; use fewer constraints, and give limits on single variables as bounds",
            self.len()
        );
        for (i, (&lower, &upper)) in self.lower.iter().zip(&self.upper).enumerate() {
            require!(
                is_valid_range(lower, upper),
                "the limits of constraint {i}, {lower:?} and {upper:?}, hold no number; give the lower limit first"
            );
        }
        Ok(())
    }
}
