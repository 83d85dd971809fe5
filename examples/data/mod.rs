//! The embedded data sets, whose credits are in README.md beside this file.
#![allow(dead_code, reason = "each example and test uses only some of this")]

/// Row-major features, and a target for each row.
pub struct Table<Target> {
    pub names: Vec<&'static str>,
    pub columns: usize,
    pub features: Vec<f64>,
    pub targets: Vec<Target>,
}

pub fn diabetes() -> Table<f64> {
    parse(include_str!("diabetes.csv"), |progression| progression)
}

pub fn breast_cancer() -> Table<bool> {
    parse(include_str!("breast_cancer.csv"), |malignant| malignant == 1.0)
}

fn parse<Target>(text: &'static str, target: fn(f64) -> Target) -> Table<Target> {
    let mut lines = text.lines();
    let mut names: Vec<&str> = lines.next().expect("a header").split(',').collect();
    names.pop();
    let mut table =
        Table { columns: names.len(), names, features: Vec::new(), targets: Vec::new() };
    for line in lines {
        table.features.extend(line.split(',').map(|field| field.parse::<f64>().expect("a number")));
        table.targets.extend(table.features.pop().map(target));
    }
    table
}
