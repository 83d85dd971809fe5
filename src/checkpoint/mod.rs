//! Stored state: a checkpoint's named arrays, and their file.

mod contents;
mod file;
mod replace;
mod version_1;
mod wire;

pub use contents::Checkpoint;
pub(crate) use contents::CheckpointSettings;
pub(crate) use file::save_arrays;
