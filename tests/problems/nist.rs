//! NIST's Statistical Reference Datasets for nonlinear regression. Only the models live here; the
//! data, starts and certified values are read from NIST's `.dat` files.

use std::f64::consts::{PI, TAU};
use std::path::Path;
use std::{fs, io};

use super::dual::Dual;
use super::least_squares::{self, Residuals};

type Number = Dual<f64>;

/// Maps the parameters and one row of predictors to a predicted response.
type Model = fn(&[Number], &[f64]) -> Number;

#[derive(Clone, Debug)]
pub struct Dataset {
    pub name: &'static str,
    pub starts: [Vec<f64>; 2],
    pub certified: Vec<f64>,
    pub deviations: Vec<f64>,
    pub certified_rss: f64,
    model: Model,
    /// Each row is a response followed by its predictors.
    rows: Vec<Vec<f64>>,
}

impl Dataset {
    /// The residual sum of squares.
    pub fn value(&self, x: &[f64]) -> f64 {
        least_squares::value(&self.residuals(), x)
    }

    pub fn value_and_gradient(&self, x: &[f64], gradient: &mut [f64]) -> f64 {
        least_squares::value_and_gradient(&self.residuals(), x, gradient)
    }

    pub fn count(&self) -> usize {
        self.rows.len()
    }

    pub fn linearise(&self, x: &[f64], residuals: &mut [f64], jacobian: Option<&mut [f64]>) {
        least_squares::linearise(&self.residuals(), x, residuals, jacobian);
    }

    pub fn is_solved(&self, rss: f64) -> bool {
        rss <= self.certified_rss * (1.0 + 1e-6) + 1e-20
    }

    /// The residual sum of squares that Levenberg–Marquardt reaches from `x`.
    pub fn polish(&self, x: &[f64]) -> f64 {
        let lower = vec![f64::NEG_INFINITY; x.len()];
        let upper = vec![f64::INFINITY; x.len()];
        least_squares::polish(&self.residuals(), x, &lower, &upper)
    }

    fn residuals(&self) -> impl Residuals<f64> {
        |parameters: &[Number]| {
            assert_eq!(parameters.len(), self.certified.len(), "dimension of {}", self.name);
            let residual = |row: &Vec<f64>| (self.model)(parameters, &row[1..]) - row[0];
            self.rows.iter().map(residual).collect()
        }
    }
}

/// Reads all 27 data sets from `folder`. An error names the file that is missing or malformed.
pub fn load(folder: &Path) -> io::Result<Vec<Dataset>> {
    let read = |(name, parameter_count, model)| {
        let path = folder.join(format!("{name}.dat"));
        fs::read_to_string(&path)
            .and_then(|text| parse(name, parameter_count, model, &text))
            .map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", path.display())))
    };
    MODELS.into_iter().map(read).collect()
}

fn parse(
    name: &'static str,
    parameter_count: usize,
    model: Model,
    text: &str,
) -> io::Result<Dataset> {
    let mut starts = [Vec::new(), Vec::new()];
    let (mut certified, mut deviations) = (Vec::new(), Vec::new());
    for index in 1..=parameter_count {
        // The columns are the two starts, the certified value and its standard deviation.
        let columns = labelled_numbers(text, &format!("b{index} ="), 4)?;
        starts[0].push(columns[0]);
        starts[1].push(columns[1]);
        certified.push(columns[2]);
        deviations.push(columns[3]);
    }

    // Nelson alone has two predictors and models the logarithm of its response.
    let is_nelson = name == "Nelson";
    // "Data:" also opens a paragraph of the header, so the table follows the last one.
    let (_, table) = text.rsplit_once("Data:").ok_or_else(|| malformed("no data table".into()))?;
    let mut rows = Vec::new();
    for line in table.lines().skip(1).filter(|line| !line.trim().is_empty()) {
        let mut row = numbers(line, if is_nelson { 3 } else { 2 })?;
        if is_nelson {
            row[0] = row[0].ln();
        }
        rows.push(row);
    }
    let (found, declared) = (rows.len(), labelled_numbers(text, "Number of Observations:", 1)?[0]);
    if found as f64 != declared {
        return Err(malformed(format!("expected {declared} observations, found {found}")));
    }

    let certified_rss = labelled_numbers(text, "Residual Sum of Squares:", 1)?[0];
    Ok(Dataset { name, starts, certified, deviations, certified_rss, model, rows })
}

fn labelled_numbers(text: &str, label: &str, count: usize) -> io::Result<Vec<f64>> {
    let rest = text
        .lines()
        .find_map(|line| line.trim_start().strip_prefix(label))
        .ok_or_else(|| malformed(format!("no line starts with {label:?}")))?;
    numbers(rest, count)
}

fn numbers(line: &str, count: usize) -> io::Result<Vec<f64>> {
    let parsed: Result<Vec<f64>, _> = line.split_whitespace().map(str::parse).collect();
    parsed
        .ok()
        .filter(|values| values.len() == count)
        .ok_or_else(|| malformed(format!("expected {count} numbers in {:?}", line.trim())))
}

fn malformed(message: String) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, message)
}

/// Each data set's name, number of parameters and model.
const MODELS: [(&str, usize, Model); 27] = [
    ("Bennett5", 3, |b, x| b[0] * (b[1] + x[0]).pow(-1.0 / b[2])),
    ("BoxBOD", 2, saturation),
    ("Chwirut1", 3, chwirut),
    ("Chwirut2", 3, chwirut),
    ("DanWood", 2, |b, x| b[0] * Number::constant(x[0]).pow(b[1])),
    ("ENSO", 9, three_cycles),
    ("Eckerle4", 3, |b, x| b[0] / b[1] * (-0.5 * ((x[0] - b[2]) / b[1]).powi(2)).exp()),
    ("Gauss1", 8, decay_and_two_peaks),
    ("Gauss2", 8, decay_and_two_peaks),
    ("Gauss3", 8, decay_and_two_peaks),
    ("Hahn1", 7, rational),
    ("Kirby2", 5, rational),
    ("Lanczos1", 6, sum_of_decays),
    ("Lanczos2", 6, sum_of_decays),
    ("Lanczos3", 6, sum_of_decays),
    ("MGH09", 4, |b, x| b[0] * (x[0] * x[0] + x[0] * b[1]) / (x[0] * x[0] + x[0] * b[2] + b[3])),
    ("MGH10", 3, |b, x| b[0] * (b[1] / (x[0] + b[2])).exp()),
    ("MGH17", 5, |b, x| b[0] + b[1] * (-x[0] * b[3]).exp() + b[2] * (-x[0] * b[4]).exp()),
    ("Misra1a", 2, saturation),
    ("Misra1b", 2, |b, x| b[0] * (1.0 - (1.0 + b[1] * x[0] / 2.0).powi(-2))),
    ("Misra1c", 2, |b, x| b[0] * (1.0 - 1.0 / (1.0 + 2.0 * b[1] * x[0]).sqrt())),
    ("Misra1d", 2, |b, x| b[0] * b[1] * x[0] / (1.0 + b[1] * x[0])),
    ("Nelson", 3, |b, x| b[0] - b[1] * x[0] * (-b[2] * x[1]).exp()),
    ("Rat42", 3, |b, x| b[0] / (1.0 + (b[1] - b[2] * x[0]).exp())),
    ("Rat43", 4, |b, x| b[0] / (1.0 + (b[1] - b[2] * x[0]).exp()).pow(1.0 / b[3])),
    ("Roszman1", 4, |b, x| b[0] - b[1] * x[0] - (b[2] / (x[0] - b[3])).atan() / PI),
    ("Thurber", 7, rational),
];

fn saturation(b: &[Number], x: &[f64]) -> Number {
    b[0] * (1.0 - (-b[1] * x[0]).exp())
}

fn chwirut(b: &[Number], x: &[f64]) -> Number {
    (-b[0] * x[0]).exp() / (b[1] + b[2] * x[0])
}

fn three_cycles(b: &[Number], x: &[f64]) -> Number {
    let cycle = |period: Number, cosine: Number, sine: Number| {
        let angle = TAU * x[0] / period;
        cosine * angle.cos() + sine * angle.sin()
    };
    let annual = cycle(Number::constant(12.0), b[1], b[2]);
    b[0] + annual + cycle(b[3], b[4], b[5]) + cycle(b[6], b[7], b[8])
}

fn decay_and_two_peaks(b: &[Number], x: &[f64]) -> Number {
    let peak = |k: usize| b[k] * (-(x[0] - b[k + 1]).powi(2) / b[k + 2].powi(2)).exp();
    b[0] * (-b[1] * x[0]).exp() + peak(2) + peak(5)
}

/// A ratio of polynomials of equal degree, the denominator's constant term fixed at one.
fn rational(b: &[Number], x: &[f64]) -> Number {
    let polynomial = |coefficients: &[Number]| {
        coefficients
            .iter()
            .rfold(Number::constant(0.0), |sum, &coefficient| sum * x[0] + coefficient)
    };
    let (numerator, denominator) = b.split_at(b.len().div_ceil(2));
    polynomial(numerator) / (1.0 + x[0] * polynomial(denominator))
}

fn sum_of_decays(b: &[Number], x: &[f64]) -> Number {
    b.chunks(2).map(|b| b[0] * (-b[1] * x[0]).exp()).sum()
}
