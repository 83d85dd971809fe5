//! Standard test problems with exact gradients. Nothing here uses the crate under test.

#![allow(dead_code, reason = "several targets include this module and each uses only a part of it")]

mod dual;
pub mod hock_schittkowski;
mod least_squares;
pub mod mgh;
mod mgh_formulas;
pub mod nist;
pub mod pose_graph;
