//! SciPy's defaults on a Rust objective, so that the formulas exist once.

use super::{End, Function};
use crate::python::Python;
use anyhow::Result;
use serde_json::json;
use std::cell::RefCell;
use std::iter::once;

pub struct SciPy(RefCell<Python>);

impl SciPy {
    pub fn start() -> Result<Self> {
        Ok(Self(Python::start("scipy_accuracy")?.into()))
    }

    /// Unless `exact` is set, SciPy sees only the values.
    pub fn minimize(&self, method: &str, exact: bool, f: impl Function, x: &[f64]) -> Result<End> {
        let request = json!({ "method": method, "start": x, "exact": exact });
        let (x, iterations, converged) = self.0.borrow_mut().converse(request, |question| {
            let x = parse(serde_json::from_value(question)?)?;
            let mut gradient = vec![0.0; x.len()];
            let value = f(&x, &mut gradient);
            Ok(once(value).chain(gradient).map(|number| format!("{number:e}")).collect())
        })?;
        Ok(End { x: parse(x)?, iterations, converged })
    }
}

fn parse(numbers: Vec<String>) -> Result<Vec<f64>> {
    numbers.iter().map(|number| Ok(number.parse()?)).collect()
}
