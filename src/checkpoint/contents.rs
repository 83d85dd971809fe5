//! A checkpoint in memory, and the settings that a resumed run must match.

use crate::base::prelude::*;
use crate::base::{Array, Element, ErrorKind, NamedArrays, Stored, copied, out_of_memory};
use crate::problem::Region;
use alloc::borrow::Cow;
use alloc::sync::Arc;
use core::marker::PhantomData;

/// All of a run's state, or an [`Updater`](crate::Updater)'s. [`Optimizer::resume`](crate::Optimizer::resume) goes on from it, with the same
/// bits as if the run had never stopped.
///
/// ```
/// use thalweg::{Autosave, Checkpoint, Optimizer, minimize, minimize_with};
/// # let directory = tempfile::tempdir()?;
/// # let path = directory.path().join("run.thalweg");
///
/// let f = |x: &[f64]| x[0] * x[0];
/// let adam = Optimizer::adam(0.1);
/// minimize_with(f, [8.0], adam.clone().max_iterations(3), Autosave::every(100, &path))?;
///
/// let resumed = adam.clone().max_iterations(7).resume(Checkpoint::load(&path)?);
/// assert_eq!(minimize(f, [8.0], resumed)?, minimize(f, [8.0], adam.max_iterations(7))?);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Checkpoint<T = f64> {
    /// If there was no memory to copy an array, its length.
    arrays: Result<Arc<NamedArrays<'static>>, usize>,
    iterations: u64,
    scalar: PhantomData<T>,
}

pub(super) fn refuse_checkpoint(message: impl Into<String>) -> Error {
    ErrorKind::Checkpoint(message.into()).into()
}

/// The settings under which a stored state is valid.
pub(crate) struct CheckpointSettings<'a> {
    /// The call that owns the state: `minimize`, `fit` or `updater`.
    pub owner: &'static str,
    pub method: &'a str,
    pub has_auto_rate: bool,
    pub variable_count: usize,
    pub row_count: usize,
    pub batch_size: Option<usize>,
    pub seed: u64,
    pub region: &'a Region,
}

impl<'a> CheckpointSettings<'a> {
    pub fn to_arrays(&self) -> NamedArrays<'a> {
        let mut arrays = NamedArrays::default();
        arrays.push_text("owner", self.owner);
        arrays.push_text("method", self.method);
        arrays.push_text("rate_kind", if self.has_auto_rate { "auto" } else { "given" });
        arrays.push("variables", vec![self.variable_count as u64]);
        arrays.push("rows", vec![self.row_count as u64]);
        arrays.push("batch_size", Vec::from_iter(self.batch_size.map(|size| size as u64)));
        arrays.push("seed", vec![self.seed]);
        self.region.lower.save("lower", &mut arrays);
        self.region.upper.save("upper", &mut arrays);
        self.region.l1.save("l1", &mut arrays);
        arrays
    }
}

/// One setting, in words. `None` for the bounds and the L1 penalty.
fn describe_setting(name: &str, array: Option<&Array<'_>>) -> Option<String> {
    Some(match (name, array?) {
        ("owner", Array::Text(owner)) => format!("a run of {owner}()"),
        ("method", Array::Text(method)) => format!("the method {method}"),
        (_, Array::Text(kind)) => {
            if kind == "auto" { "Rate::auto()" } else { "a given rate" }.into()
        }
        (_, array) => match (name, u64::unwrap(array)?) {
            ("batch_size", []) => "steps on all rows".into(),
            ("batch_size", [size]) => format!("batches of {size}"),
            ("seed", [seed]) => format!("seed {seed}"),
            (_, numbers) => format!("{} {name}", numbers.first()?),
        },
    })
}

/// Copies an array that is borrowed. Fails with its length if that does not fit in memory.
fn into_owned(array: Array<'_>) -> Result<Array<'static>, usize> {
    fn convert<V: Element>(values: Cow<'_, [V]>) -> Result<Array<'static>, usize> {
        Ok(V::wrap(Cow::Owned(match values {
            Cow::Borrowed(values) => copied(values).map_err(|_| values.len())?,
            Cow::Owned(values) => values,
        })))
    }
    match array {
        Array::U64(values) => convert(values),
        Array::F32(values) => convert(values),
        Array::F64(values) => convert(values),
        Array::Text(text) => Ok(Array::Text(text.into_owned().into())),
    }
}

impl<T: Scalar> Checkpoint<T> {
    /// The steps that had been taken.
    pub fn iterations(&self) -> u64 {
        self.iterations
    }

    pub(crate) fn new(arrays: NamedArrays<'_>) -> Self {
        let step_counts = arrays.values("iterations").or(arrays.values("rule.steps"));
        let iterations = step_counts.and_then(<[u64]>::first).copied().unwrap_or(0);
        let entries = arrays.0.into_iter().map(|(name, array)| Ok((name, into_owned(array)?)));
        let arrays =
            entries.collect::<Result<_, _>>().map(|entries| Arc::new(NamedArrays(entries)));
        Self { arrays, iterations, scalar: PhantomData }
    }

    pub(super) fn get_arrays(&self) -> Result<&NamedArrays<'static>, Error> {
        self.arrays.as_deref().map_err(|&len| out_of_memory(len))
    }

    /// The arrays, if they were saved under these `settings`.
    pub(crate) fn get_arrays_for(
        &self,
        settings: &CheckpointSettings<'_>,
    ) -> Result<&NamedArrays<'static>, Error> {
        let saved = self.get_arrays()?;
        let settings = settings.to_arrays();
        let Some((name, given)) =
            settings.0.iter().find(|(name, given)| saved.get(name) != Some(given))
        else {
            return Ok(saved);
        };
        Err(refuse_checkpoint(match (describe_setting(name, saved.get(name)), describe_setting(name, Some(given))) {
            (Some(saved), Some(given)) => {
                format!("the checkpoint is for {saved}, not {given}; resume as it was run, or start afresh")
            }
            _ => "the checkpoint has other bounds or another l1 penalty; resume with the same ones".into(),
        }))
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.get_arrays().is_ok_and(|arrays| arrays.has(name))
    }
}

impl<T: Scalar> core::fmt::Debug for Checkpoint<T> {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.debug_struct("Checkpoint").field("iterations", &self.iterations).finish_non_exhaustive()
    }
}
