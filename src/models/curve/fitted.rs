//! A fitted curve.

use crate::analysis::Covariance;
use crate::autodiff::{Var, autodiff};
use crate::base::prelude::*;
use crate::base::{ErrorKind, Readable, Solution};
use crate::problem::{Objective, Region};
use alloc::sync::Arc;
use core::fmt;

/// A fitted [`Curve`](super::Curve). It prints as a table of values ± errors.
#[derive(Clone, Debug, PartialEq)]
pub struct CurveFit {
    /// The best p.
    pub parameters: Vec<f64>,
    /// The run's outcome. Its `value` is χ², or the sum of the robust loss.
    pub solution: Solution,
    pub(super) covariance: Result<Covariance, ErrorKind>,
    pub(super) point_count: usize,
    pub(super) region: Arc<Region>,
    /// The name under which `solution.value` is printed.
    pub(super) value_label: &'static str,
}

impl CurveFit {
    /// The covariance of the parameters. One that is fixed has an error of zero, and one that only rests on a
    /// bound gets the error that it would have without it.
    ///
    /// # Errors
    ///
    /// If the run did not converge, had an `l1` penalty, or has over 2,000 parameters.
    pub fn covariance(&self) -> Result<Covariance, Error> {
        Ok(self.covariance.clone()?)
    }

    /// Any `function` of the parameters, such as a peak's area, and its standard error to first order.
    ///
    /// # Errors
    ///
    /// If the fit has no [`covariance`](Self::covariance).
    ///
    /// ```
    /// use thalweg::{Optimizer, models::Curve};
    ///
    /// let line = Curve::new(|p, x: f64| p[0] + p[1] * x, &[0.0, 1.0, 2.0, 3.0], &[1.0, 3.0, 4.0, 8.0])?;
    /// let (run, error) = line.fit([0.0, 0.0], Optimizer::auto())?.propagate(|p| p[1].recip())?;
    /// assert!((run - 1.0 / 2.2).abs() < 1e-9 && (error - 0.424264 / 2.2 / 2.2).abs() < 1e-6);
    /// # Ok::<(), thalweg::Error>(())
    /// ```
    pub fn propagate(&self, function: impl FnMut(&[Var]) -> Var) -> Result<(f64, f64), Error> {
        let covariance = self.covariance.as_ref().map_err(|kind| Error::from(kind.clone()))?;
        let mut gradient = self.parameters.clone();
        let value = autodiff(function).value_and_gradient(&self.parameters, &mut gradient);
        let value = value.map_err(|error| Error::caused_by(ErrorKind::Objective, error))?;
        Ok((value, covariance.error_of(&Vec::from_iter(gradient.into_iter().enumerate()))))
    }

    /// The number of points minus the number of parameters, or combinations of them, that the data determines.
    pub fn degrees_of_freedom(&self) -> usize {
        let is_free = |&j: &usize| self.region.bounds(j).0 < self.region.bounds(j).1;
        let free_count = (0..self.parameters.len()).filter(is_free).count();
        self.point_count
            .saturating_sub(self.covariance.as_ref().map_or(free_count, Covariance::rank))
    }

    /// Writes the line of the table for the parameter at `index`.
    fn write_parameter(
        &self,
        f: &mut fmt::Formatter<'_>,
        index: usize,
        standard_error: Option<f64>,
    ) -> fmt::Result {
        let parameter = self.parameters[index];
        write!(f, "  {:<6} {:>14}", format!("p[{index}]"), Readable(parameter, 7).to_string())?;
        let (lower, upper) = self.region.bounds(index);
        if lower == upper {
            return writeln!(f, "   fixed");
        }
        match standard_error {
            Some(error) if error.is_infinite() => write!(f, " ± inf, not determined by the data")?,
            Some(error) => write!(f, " ± {}", Readable(error, 4))?,
            None => {}
        }
        if parameter == lower || parameter == upper {
            write!(f, ", on its bound")?;
        }
        writeln!(f)
    }
}

impl fmt::Display for CurveFit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Solution { stop, iterations, value, .. } = &self.solution;
        writeln!(f, "{stop} after {iterations} iterations")?;
        let standard_errors =
            self.covariance.as_ref().map(Covariance::standard_errors).unwrap_or_default();
        for index in 0..self.parameters.len() {
            self.write_parameter(f, index, standard_errors.get(index).copied())?;
        }
        let value = Readable(*value, 7);
        write!(
            f,
            "  {} {value} with {} degrees of freedom",
            self.value_label,
            self.degrees_of_freedom()
        )?;
        match &self.covariance {
            Ok(_) => Ok(()),
            Err(cause) => write!(f, "\n  no errors: {cause}"),
        }
    }
}
