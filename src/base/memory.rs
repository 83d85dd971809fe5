//! Allocations that are refused with an error where `Vec` would abort.

use crate::base::ErrorKind;
use crate::base::prelude::*;

/// An empty vector with room for `len` values, or a refusal where `Vec` would panic or abort.
pub(crate) fn reserved<V>(len: usize) -> Result<Vec<V>, Error> {
    let mut values = Vec::new();
    values.try_reserve_exact(len).map_err(|_| out_of_memory(len))?;
    Ok(values)
}

/// `values.reserve(additional)`, or a refusal.
#[inline]
pub(crate) fn reserve<V>(values: &mut Vec<V>, additional: usize) -> Result<(), Error> {
    // A full vector at least doubles its capacity.
    values.try_reserve(additional).map_err(|_| out_of_memory(additional.max(values.len())))
}

/// Refuses unless `len` more values could be allocated now. It precedes code that allocates infallibly.
pub(crate) fn check_memory<V>(len: usize) -> Result<(), Error> {
    core::hint::black_box(reserved::<V>(len)).map(drop)
}

#[cold]
pub(crate) fn out_of_memory(len: usize) -> Error {
    let message = format!(
        "{len} more values do not fit in memory; check the number of variables and rows, or use a \
         method that keeps fewer vectors"
    );
    ErrorKind::BadInput(message).into()
}

/// `vec![value; len]`, or a refusal.
pub(crate) fn filled<V: Clone>(value: V, len: usize) -> Result<Vec<V>, Error> {
    let mut values = reserved(len)?;
    values.resize(len, value);
    Ok(values)
}

/// Makes `values` hold `len` zeros, in its existing allocation if that is large enough.
#[inline]
pub(crate) fn reset_to_zeros<T: Scalar>(values: &mut Vec<T>, len: usize) -> Result<(), Error> {
    if values.capacity() < len {
        *values = reserved(len)?;
    }
    values.clear();
    values.resize(len, T::zero());
    Ok(())
}

/// `values.to_vec()`, or a refusal.
pub(crate) fn copied<V: Clone>(values: &[V]) -> Result<Vec<V>, Error> {
    let mut copy = reserved(values.len())?;
    copy.extend_from_slice(values);
    Ok(copy)
}

/// Whether `bytes` more could be allocated now. No page of them is touched.
pub(crate) fn can_allocate(bytes: usize) -> bool {
    check_memory::<u8>(bytes).is_ok()
}
