//! Runs the recipes as doctests, apart from the crate so that it depends on none of these libraries.
#![doc = include_str!("../../../docs/vector-types.md")]
