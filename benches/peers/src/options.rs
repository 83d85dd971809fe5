//! The command line.

use crate::sections::{SECTIONS, Section};
use anyhow::{Context, Result, ensure};
use lexopt::prelude::*;
use std::path::PathBuf;

const USAGE: &str = "\
usage: benches/peers/run [SECTION..] [--rounds N] [--nist FOLDER] [--quick]

  SECTION        updates, loop, lbfgs, answer, squares, portfolio, sgd, models, network, memory or accuracy;
                 all by default
  --rounds N     how often each side is timed; 5 by default
  --nist FOLDER  NIST's nonlinear regression .dat files, for the accuracy section
  --quick        less work and one round, to check that everything runs

RAYON_NUM_THREADS=1 limits thalweg, scikit-learn and PyTorch to one thread each.
PEERS_PYTHON may name an interpreter that has the peers. Otherwise micromamba installs them.";

pub struct Options {
    pub sections: Vec<&'static Section>,
    pub rounds: usize,
    pub nist: Option<PathBuf>,
    pub quick: bool,
}

impl Options {
    pub fn from_arguments() -> Result<Self> {
        let (mut sections, mut rounds, mut nist, mut quick) = (Vec::new(), None, None, false);
        let mut parser = lexopt::Parser::from_env();
        while let Some(argument) = parser.next()? {
            match argument {
                Long("rounds") => rounds = Some(parser.value()?.parse()?),
                Long("nist") => nist = Some(parser.value()?.into()),
                Long("quick") => quick = true,
                Long("help") => {
                    println!("{USAGE}");
                    std::process::exit(0);
                }
                Value(name) => {
                    let section = SECTIONS.iter().find(|section| name == section.name);
                    sections
                        .push(section.with_context(|| format!("no section {name:?}\n{USAGE}"))?);
                }
                _ => return Err(argument.unexpected().into()),
            }
        }
        if sections.is_empty() {
            sections.extend(SECTIONS);
        }
        let rounds = rounds.unwrap_or(if quick { 1 } else { 5 });
        ensure!(rounds > 0, "--rounds must be at least 1");
        Ok(Self { sections, rounds, nist, quick })
    }

    /// An amount of work, or a tenth of it in a quick run.
    pub fn scaled(&self, amount: usize) -> usize {
        if self.quick { amount.div_ceil(10) } else { amount }
    }
}
