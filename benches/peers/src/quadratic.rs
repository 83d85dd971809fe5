//! The objective of the timed loops. It is cheap, so the optimiser's own work shows.

/// ½·Σ cᵢxᵢ², with curvatures spaced geometrically from 1 down to 1 / `condition`.
pub struct Quadratic {
    curvatures: Vec<f64>,
}

impl Quadratic {
    pub fn new(size: usize, condition: f64) -> Self {
        let curvature = |i| condition.powf(-(i as f64) / (size - 1) as f64);
        Self { curvatures: (0..size).map(curvature).collect() }
    }

    #[inline]
    pub fn value_and_gradient(&self, x: &[f64], gradient: &mut [f64]) -> f64 {
        // One running sum would wait on each addition, and cost more than a whole update.
        let (mut sums, whole) = ([0.0; 8], x.len() / 8 * 8);
        let chunks = gradient.as_chunks_mut::<8>().0.iter_mut().zip(x.as_chunks::<8>().0);
        for ((slopes, x), curvatures) in chunks.zip(self.curvatures.as_chunks::<8>().0) {
            *slopes = std::array::from_fn(|k| curvatures[k] * x[k]);
            sums = std::array::from_fn(|k| sums[k] + slopes[k] * x[k]);
        }
        let mut value = if whole > 0 { sums.iter().sum() } else { 0.0 };
        for i in whole..x.len() {
            gradient[i] = self.curvatures[i] * x[i];
            value += gradient[i] * x[i];
        }
        value / 2.0
    }
}
