//! Prints the chosen sections as Markdown.

use anyhow::{Context, Result};
use peers::options::Options;
use peers::versions;

fn main() -> Result<()> {
    let options = Options::from_arguments()?;
    println!("Peers: {}.", versions::describe()?);
    println!("Cores: {}. Rounds: {}.", rayon::current_num_threads(), options.rounds);
    if options.quick {
        println!("This is a quick run, whose figures only show that the benchmark works.");
    }
    for section in &options.sections {
        println!("\n## {}", section.title);
        (section.run)(&options).with_context(|| format!("in the section `{}`", section.name))?;
    }
    Ok(())
}
