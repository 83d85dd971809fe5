//! A record of a run.

use crate::base::prelude::*;
use crate::base::{BoxError, reserve};
use crate::driver::{Observer, Progress};
use core::fmt::Write;
use core::ops::ControlFlow;

const MOST_RECORDS: usize = 2048;

/// An observer that records a run, in at most 2,048 records however long it is.
///
/// When it is full it drops every other record, so the rest stay evenly spaced. The first and the
/// last are always there. A resumed run adds to the trace, and a new one starts it afresh.
///
/// ```
/// use thalweg::{Optimizer, Trace, minimize_with};
///
/// let square = |x: &[f64], gradient: &mut [f64]| {
///     gradient[0] = 2.0 * x[0];
///     x[0] * x[0]
/// };
/// let mut trace = Trace::with_path();
/// minimize_with(square, [8.0], Optimizer::vanilla(0.25).max_iterations(1), &mut trace)?;
/// assert_eq!(trace.records()[1].value, 16.0);
/// assert_eq!(trace.to_csv().lines().collect::<Vec<_>>(), [
///     "iterations,evaluations,value,gradient_norm,rate,all_rows,x0",
///     "0,1,64.0,16.0,0.0,true,8.0",
///     "1,2,16.0,8.0,0.25,true,4.0",
/// ]);
/// # Ok::<(), thalweg::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Trace {
    records: Vec<Record>,
    /// The points, end to end, if they are wanted.
    path: Option<Vec<f64>>,
    variables: usize,
    /// Records are 2^`thinnings` steps apart.
    thinnings: u32,
}

/// One step of a [`Trace`]. The fields are those of [`Progress`].
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Record {
    /// The steps taken.
    pub iterations: u64,
    /// The calls of the objective.
    pub evaluations: u64,
    /// The objective's value.
    pub value: f64,
    /// The largest gradient entry.
    pub gradient_norm: f64,
    /// The rate of the last step.
    pub rate: f64,
    /// Whether the value is over all rows, and not one batch.
    pub all_rows: bool,
}

impl Trace {
    /// A trace of the value, gradient norm and rate.
    pub fn new() -> Self {
        Self::default()
    }

    /// A trace that also keeps the point of each record. The run fails if those do not fit in memory.
    pub fn with_path() -> Self {
        Self { path: Some(Vec::new()), ..Self::default() }
    }

    /// The records, oldest first.
    pub fn records(&self) -> &[Record] {
        &self.records
    }

    /// The point of each record. Empty unless the trace was made [`with_path`](Self::with_path).
    pub fn path(&self) -> impl Iterator<Item = &[f64]> {
        self.path.as_deref().unwrap_or_default().chunks(self.variables.max(1))
    }

    /// The records as CSV, with a header. Every number reads back exactly.
    pub fn to_csv(&self) -> String {
        let mut csv = String::from("iterations,evaluations,value,gradient_norm,rate,all_rows");
        let mut path = self.path().peekable();
        // Writing to a `String` cannot fail.
        for i in 0..path.peek().map_or(0, |x| x.len()) {
            let _ = write!(csv, ",x{i}");
        }
        for Record { iterations, evaluations, value, gradient_norm, rate, all_rows } in
            &self.records
        {
            let _ = write!(
                csv,
                "\n{iterations},{evaluations},{value:?},{gradient_norm:?},{rate:?},{all_rows}"
            );
            for entry in path.next().unwrap_or_default() {
                let _ = write!(csv, ",{entry:?}");
            }
        }
        csv + "\n"
    }

    fn is_due(&self, k: usize) -> bool {
        k == 0 || self.records[k].iterations.trailing_zeros() >= self.thinnings
    }

    fn truncate(&mut self, len: usize) {
        self.records.truncate(len);
        self.path.iter_mut().for_each(|path| path.truncate(len * self.variables));
    }

    fn thin(&mut self) {
        self.thinnings += 1;
        let (mut kept, n) = (0, self.variables);
        for k in 0..self.records.len() {
            if self.is_due(k) {
                self.records[kept] = self.records[k];
                self.path
                    .iter_mut()
                    .for_each(|path| path.copy_within(k * n..(k + 1) * n, kept * n));
                kept += 1;
            }
        }
        self.truncate(kept);
    }
}

impl<T: Scalar> Observer<T> for Trace {
    fn observe(&mut self, progress: &Progress<'_, T>) -> Result<ControlFlow<()>, BoxError> {
        let Progress { x, iterations, evaluations, rate, all_rows, .. } = *progress;
        if iterations == 0 || x.len() != self.variables {
            self.truncate(0);
            (self.variables, self.thinnings) = (x.len(), 0);
        }
        // A resumed run may repeat steps, and the last record was only kept for being the last.
        while let Some(last) = self.records.len().checked_sub(1)
            && (self.records[last].iterations >= iterations || !self.is_due(last))
        {
            self.truncate(last);
        }
        while self.records.len() == MOST_RECORDS {
            self.thin();
        }
        let (value, gradient_norm) = (progress.value.as_f64(), progress.gradient_norm.as_f64());
        if let Some(path) = &mut self.path {
            reserve(path, x.len())?;
            path.extend(x.iter().map(|entry| entry.as_f64()));
        }
        self.records.push(Record { iterations, evaluations, value, gradient_norm, rate, all_rows });
        Ok(ControlFlow::Continue(()))
    }
}
