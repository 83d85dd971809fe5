//! Range checks of the settings that the caller passes.

use crate::base::prelude::*;
use crate::base::{require, rounded};

pub(crate) fn check_positive<T: Scalar>(name: &str, value: f64) -> Result<(), Error> {
    require!(
        value > 0.0 && rounded::<T>(value).is_normal(),
        "{name} must be above 0 and finite in {}, but it is {value:?}",
        T::NAME
    );
    Ok(())
}

#[inline]
pub(crate) fn check_non_negative<T: Scalar>(name: &str, value: f64) -> Result<(), Error> {
    require!(
        value >= 0.0 && T::from_f64(value) <= T::max_value(),
        "{name} must be at least 0 and finite in {}, but it is {value:?}",
        T::NAME
    );
    Ok(())
}
