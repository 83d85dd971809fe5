//! A robot's poses in the plane, from noisy odometry and loop closures.

use num_traits::Float;

pub struct PoseGraph {
    /// Each edge's two poses, and the second as seen from the first.
    pub edges: Vec<(usize, usize, [f64; 3])>,
    /// (x, y, angle) for each pose, by dead reckoning.
    pub start: Vec<f64>,
}

/// The weights of a position's and of an angle's error, which are one over their noise.
pub const WEIGHTS: [f64; 3] = [50.0, 50.0, 500.0];

impl PoseGraph {
    /// A spiral of 50 poses a lap. Every fifth pose also sees the one a lap before.
    pub fn new(poses: usize) -> Self {
        const LAP: usize = 50;
        let truth = |i: usize| {
            let (angle, radius) =
                (std::f64::consts::TAU * i as f64 / LAP as f64, 8.0 + 0.004 * i as f64);
            [radius * angle.sin(), 8.0 - radius * angle.cos(), angle]
        };
        let pairs =
            (1..poses).map(|i| (i - 1, i)).chain((LAP..poses).step_by(5).map(|i| (i - LAP, i)));
        let measure = |(edge, (from, to))| {
            let exact = relative(&truth(from), &truth(to));
            let noise =
                |k: usize| 1.4 * (((3 * edge + k) as f64).powi(2) * 0.731).sin() / WEIGHTS[k];
            (from, to, [0, 1, 2].map(|k| exact[k] + noise(k)))
        };
        let edges: Vec<_> = pairs.enumerate().map(measure).collect();
        let mut start = vec![0.0; 3];
        for (from, _, [ahead, left, turn]) in &edges[..poses - 1] {
            let [x, y, angle] = [0, 1, 2].map(|k| start[3 * from + k]);
            let (sin, cos) = angle.sin_cos();
            start.extend([
                x + cos * ahead - sin * left,
                y + sin * ahead + cos * left,
                angle + turn,
            ]);
        }
        Self { edges, start }
    }

    /// One for each edge, and a last that holds the first pose at the origin.
    pub fn blocks(&self) -> usize {
        self.edges.len() + 1
    }

    pub fn residuals<N: Float + From<f64>>(&self, x: &[N], block: usize) -> [N; 3] {
        let (seen, measured) = match self.edges.get(block) {
            Some(&(from, to, measured)) => (relative(&x[3 * from..], &x[3 * to..]), measured),
            None => ([x[0], x[1], x[2]], [0.0; 3]),
        };
        [0, 1, 2].map(|k| (seen[k] - measured[k].into()) * WEIGHTS[k].into())
    }
}

fn relative<N: Float>(from: &[N], to: &[N]) -> [N; 3] {
    let ((sin, cos), dx, dy) = (from[2].sin_cos(), to[0] - from[0], to[1] - from[1]);
    [cos * dx + sin * dy, cos * dy - sin * dx, to[2] - from[2]]
}
