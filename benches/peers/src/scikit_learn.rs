//! scikit-learn, holding the same data as thalweg.

use crate::data::Data;
use crate::python::Python;
use anyhow::Result;
use serde_json::{Value, json};
use std::cell::RefCell;
use std::fs::File;
use std::io::Write;
use tempfile::TempDir;

pub struct ScikitLearn(RefCell<Python>);

/// Data in files that Python can read.
pub struct Shared {
    folder: TempDir,
    columns: usize,
}

impl Shared {
    pub fn new(data: &Data) -> Result<Self> {
        let folder = TempDir::new()?;
        let [indices, offsets] = [&data.indices, &data.offsets]
            .map(|whole| Vec::from_iter(whole.iter().map(|&k| k as f64)));
        for (name, numbers) in [
            ("values", &data.features),
            ("targets", &data.targets),
            ("indices", &indices),
            ("offsets", &offsets),
        ] {
            let mut file = File::create(folder.path().join(name))?;
            file.write_all(&Vec::from_iter(
                numbers.iter().flat_map(|number| number.to_ne_bytes()),
            ))?;
            // Otherwise the kernel would write the file out during a timing.
            file.sync_all()?;
        }
        Ok(Self { folder, columns: data.columns })
    }

    pub fn of_type(&self, dtype: &str) -> Value {
        json!([self.folder.path(), self.columns, dtype])
    }
}

impl ScikitLearn {
    pub fn start() -> Result<Self> {
        Ok(Self(Python::start("sklearn_fits")?.into()))
    }

    /// The handwritten digits of Alpaydin and Kaynak, as scikit-learn ships them.
    pub fn digits(&self) -> Result<Data> {
        let (features, targets) = self.0.borrow_mut().call(json!({ "model": "digits" }))?;
        Ok(Data { columns: 64, features, targets, ..Data::default() })
    }

    /// The seconds taken, and `[weights.., intercepts..]`.
    pub fn fit(
        &self,
        model: &str,
        data: &Value,
        settings: &Value,
        threads: usize,
    ) -> Result<(f64, Vec<f64>)> {
        self.0
            .borrow_mut()
            .call(json!({ "model": model, "data": data, "settings": settings, "threads": threads }))
    }
}
