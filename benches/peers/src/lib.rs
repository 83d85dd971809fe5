//! thalweg measured beside other optimisers. Start it with the `run` script.

pub mod data;
pub mod options;
pub mod quadratic;
pub mod sections;
pub mod table;
pub mod versions;

#[path = "../../moving/mod.rs"]
mod moving;
#[path = "../../../tests/problems/mod.rs"]
mod problems;
mod python;
mod race;
mod scikit_learn;
mod solvers;
