//! The trait for a function that computes its own gradient.

use crate::base::prelude::*;
use crate::base::{BoxError, require};

/// A function that computes its own gradient.
///
/// ```
/// use thalweg::{BoxError, Objective, Optimizer, minimize};
///
/// struct Parabola {
///     centre: f64,
/// }
///
/// impl Objective for Parabola {
///     fn value_and_gradient(&mut self, x: &[f64], gradient: &mut [f64]) -> Result<f64, BoxError> {
///         gradient[0] = 2.0 * (x[0] - self.centre);
///         Ok((x[0] - self.centre).powi(2))
///     }
/// }
///
/// let solution = minimize(Parabola { centre: 3.0 }, [0.0], Optimizer::vanilla(0.1))?;
/// assert!((solution.x[0] - 3.0).abs() < 1e-8);
/// # Ok::<(), thalweg::Error>(())
/// ```
pub trait Objective<T: Scalar = f64> {
    /// Returns the value at `x`, and writes the gradient. `gradient` arrives filled with zeros.
    ///
    /// # Errors
    ///
    /// An error ends the run. To say that `x` is outside the domain, return NaN or infinity.
    fn value_and_gradient(&mut self, x: &[T], gradient: &mut [T]) -> Result<T, BoxError>;
}

impl<T: Scalar, O: Objective<T> + ?Sized> Objective<T> for &mut O {
    fn value_and_gradient(&mut self, x: &[T], gradient: &mut [T]) -> Result<T, BoxError> {
        (**self).value_and_gradient(x, gradient)
    }
}

/// Checks the arguments of the crate's own objectives, which a user can call with any slices.
#[inline]
pub(crate) fn check_gradient_length<T>(x: &[T], gradient: &[T]) -> Result<(), Error> {
    require!(
        x.len() == gradient.len(),
        "x has length {}, but the gradient {}",
        x.len(),
        gradient.len()
    );
    Ok(())
}
