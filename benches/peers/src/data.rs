//! Seeded data for the linear models.

use anyhow::Result;
use fastrand::Rng;
use thalweg::models::Sparse;

/// Between neighbouring columns. With none, scaling alone would nearly solve the problem.
const CORRELATION: f64 = 0.5;

#[derive(Clone, Default)]
pub struct Data {
    pub columns: usize,
    /// Row after row, or the entries of compressed rows if there are `offsets`.
    pub features: Vec<f64>,
    pub indices: Vec<usize>,
    pub offsets: Vec<usize>,
    /// Linear in the features, plus logistic noise, so that their signs follow a logistic model.
    pub targets: Vec<f64>,
}

impl Data {
    /// Every column has mean 0 and variance 1.
    pub fn standard(rows: usize, columns: usize) -> Self {
        let (mut random, size) = (Rng::with_seed(0), 2.0 / (columns as f64).sqrt());
        let weights: Vec<f64> = (0..columns).map(|_| size * unit_variance(&mut random)).collect();
        let mut data =
            Self { columns, features: Vec::with_capacity(rows * columns), ..Self::default() };
        let fresh_share = (1.0 - CORRELATION * CORRELATION).sqrt();
        for _ in 0..rows {
            let (mut feature, mut signal) = (unit_variance(&mut random), 0.5);
            for weight in &weights {
                feature = CORRELATION * feature + fresh_share * unit_variance(&mut random);
                signal += weight * feature;
                data.features.push(feature);
            }
            data.targets.push(signal + logistic_noise(&mut random));
        }
        data
    }

    /// The columns' deviations run from 1 to 1,000, and their means are up to four deviations.
    pub fn unscaled(rows: usize, columns: usize) -> Self {
        let mut data = Self::standard(rows, columns);
        let axes: Vec<(f64, f64)> = (0..columns)
            .map(|j| (1e3_f64.powf(j as f64 / (columns - 1) as f64), (j % 5) as f64))
            .collect();
        for (feature, (scale, shift)) in data.features.iter_mut().zip(axes.iter().cycle()) {
            *feature = scale * (*feature + shift);
        }
        data
    }

    /// Sparse rows of about 40 words, whose frequencies follow Zipf's law.
    pub fn words(rows: usize, columns: usize) -> Self {
        let mut random = Rng::with_seed(0);
        let weights: Vec<f64> = (0..columns).map(|_| unit_variance(&mut random)).collect();
        let mut data = Self { columns, offsets: vec![0], ..Self::default() };
        for _ in 0..rows {
            let mut words =
                Vec::from_iter((0..45).map(|_| (columns as f64).powf(random.f64()) as usize - 1));
            words.sort();
            words.dedup();
            let mut signal = logistic_noise(&mut random);
            for word in words {
                let value = 0.1 + 0.4 * random.f64();
                signal += weights[word] * value;
                data.indices.push(word);
                data.features.push(value);
            }
            data.offsets.push(data.indices.len());
            data.targets.push(signal);
        }
        data
    }

    pub fn with_targets(self, target: impl Fn(f64) -> f64) -> Self {
        Self { targets: self.targets.iter().copied().map(target).collect(), ..self }
    }

    /// `None` for dense rows.
    pub fn sparse(&self) -> Result<Option<Sparse<'_>>> {
        let matrix = || Sparse::new(self.columns, &self.offsets, &self.indices, &self.features);
        Ok((!self.offsets.is_empty()).then(matrix).transpose()?)
    }

    /// The mean of `loss(predictions, target)` at `[weights.., intercepts..]`: one judge for all sides.
    pub fn mean_loss(&self, x: &[f64], loss: impl Fn(&[f64], f64) -> f64) -> f64 {
        let outputs = x.len() / (self.columns + 1);
        let of_row = |(row, &target): (usize, &f64)| {
            let mut predictions = x[self.columns * outputs..].to_vec();
            let dense = row * self.columns..(row + 1) * self.columns;
            for k in self.offsets.get(row..row + 2).map_or(dense, |ends| ends[0]..ends[1]) {
                let weights = &x[self.indices.get(k).unwrap_or(&(k % self.columns)) * outputs..];
                predictions
                    .iter_mut()
                    .zip(weights)
                    .for_each(|(sum, weight)| *sum += self.features[k] * weight);
            }
            loss(&predictions, target)
        };
        self.targets.iter().enumerate().map(of_row).sum::<f64>() / self.targets.len() as f64
    }
}

fn unit_variance(random: &mut Rng) -> f64 {
    (random.f64() - 0.5) * 12.0_f64.sqrt()
}

fn logistic_noise(random: &mut Rng) -> f64 {
    let quantile = random.f64().max(f64::EPSILON);
    (quantile / (1.0 - quantile)).ln()
}

/// The log loss of one log odds, or the cross-entropy of several logits.
pub fn class_loss(logits: &[f64], class: f64) -> f64 {
    let logits = if let [log_odds] = logits { &[0.0, *log_odds] } else { logits };
    let most = logits.iter().copied().fold(f64::MIN, f64::max);
    most + logits.iter().map(|logit| (logit - most).exp()).sum::<f64>().ln()
        - logits[class as usize]
}
