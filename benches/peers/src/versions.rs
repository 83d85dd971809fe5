//! The versions of the peers that are measured.

use crate::python::Python;
use anyhow::{Context, Result};
use serde_json::json;

pub fn describe() -> Result<String> {
    let python: String = Python::start("versions")?.call(json!({}))?;
    Ok(format!(
        "basin {}, argmin {}, factrs {}, {python}",
        locked("basin")?,
        locked("argmin")?,
        locked("factrs")?
    ))
}

fn locked(package: &str) -> Result<&'static str> {
    include_str!("../Cargo.lock")
        .split_once(&format!("name = \"{package}\""))
        .and_then(|(_, entry)| entry.split('"').nth(1))
        .with_context(|| format!("{package} is not in Cargo.lock"))
}
