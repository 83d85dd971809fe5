//! Seeded random numbers.

/// The SplitMix64 generator.
pub struct Random(pub u64);

impl Random {
    pub fn sample_uniform(&mut self, low: f64, high: f64) -> f64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let z = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let z = (z ^ z >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        low + (high - low) * ((z ^ z >> 31) >> 11) as f64 / (1u64 << 53) as f64
    }

    pub fn sample_log_uniform(&mut self, low: f64, high: f64) -> f64 {
        self.sample_uniform(low.ln(), high.ln()).exp()
    }

    /// Returns an integer from `low` to `high`, inclusive.
    pub fn sample_integer(&mut self, low: usize, high: usize) -> usize {
        low + self.sample_uniform(0.0, (high - low + 1) as f64) as usize
    }

    pub fn sample_bool(&mut self, probability: f64) -> bool {
        self.sample_uniform(0.0, 1.0) < probability
    }

    pub fn sample_normal(&mut self) -> f64 {
        let radius = (-2.0 * self.sample_uniform(1.0, 0.0).ln()).sqrt();
        radius * self.sample_uniform(0.0, std::f64::consts::TAU).cos()
    }

    pub fn sample_normals(&mut self, count: usize) -> Vec<f64> {
        (0..count).map(|_| self.sample_normal()).collect()
    }
}
