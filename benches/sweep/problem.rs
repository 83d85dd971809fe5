//! Seeded random problems whose minimum is known.
//!
//! A problem lives in natural coordinates d = x/unit − centre. Its shape is least at d = 0. With
//! bounds or `l1`, a linear tilt supplies the multipliers, so that d = 0 stays the minimum.

use thalweg::{Optimizer, Scalar};

pub struct Random(pub u64);

impl Random {
    pub fn range(&mut self, low: f64, high: f64) -> f64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let z = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let z = (z ^ z >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        low + (high - low) * ((z ^ z >> 31) >> 11) as f64 / (1u64 << 53) as f64
    }
    fn below(&mut self, n: usize) -> usize {
        self.range(0.0, n as f64) as usize
    }
    pub fn pick<V: Copy>(&mut self, options: &[V]) -> V {
        options[self.below(options.len())]
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    Quadratic,
    Quartic,
    LogSumExp,
    Logistic,
    Poisson,
    Exponentials,
    Rosenbrock,
}
use Shape::*;

/// Every number is an `f32`, so that both float types see the same function.
pub struct Variable {
    pub unit: f64,
    pub centre: f64,
    pub start: f64,
    tilt: f64,
    l1: f64,
    pub lower: f64,
    pub upper: f64,
}

pub struct Problem {
    pub shape: Shape,
    pub variables: Vec<Variable>,
    /// Plane rotations: two indices, a cosine and a sine.
    turns: Vec<(usize, usize, f64, f64)>,
    /// Sparse rows over the rotated coordinates, each with a constant.
    rows: Vec<(Vec<(usize, f64)>, f64)>,
    pub scale: f64,
    pub shift: f64,
    pub label: String,
}

fn short(value: f64) -> f64 {
    f64::from(value as f32)
}

impl Problem {
    pub fn new(r: &mut Random, single: bool) -> Self {
        let shape = r.pick(&[
            Quadratic,
            Quadratic,
            Quartic,
            LogSumExp,
            Logistic,
            Poisson,
            Exponentials,
            Rosenbrock,
        ]);
        let n = match shape {
            Exponentials => 2 + 2 * r.below(3),
            _ => {
                (201f64.powf(r.range(0.0, 1.0)) as usize).max(1 + usize::from(shape == Rosenbrock))
            }
        };
        let decades = if shape == Quadratic { r.range(0.0, 10.0) } else { 0.0 };
        let (spread, offset) =
            (r.pick(&[0.0, 1.0, 6.0]), r.pick(&[0.0, 0.0, if single { 1.5 } else { 5.0 }]));
        let (region, from_zero) =
            (r.pick(&["free", "free", "bounds", "l1"]), offset == 0.0 && r.below(3) == 0);
        // Powers of two keep a bound or a strength exact.
        let exact =
            |size: f64| if region == "free" { short(size) } else { size.log2().round().exp2() };
        let (most, convex) = (r.pick(&[0.0, 12.0]), !matches!(shape, Exponentials | Rosenbrock));
        let scale = exact(10f64.powf(r.range(-most, most)));
        let shift = short(
            r.pick(&[0.0, 1.0])
                * r.pick(&[1.0, -1.0])
                * 10f64.powf(r.range(-2.0, if single { 2.0 } else { 8.0 })),
        );
        let variable = |_| {
            let unit = exact(10f64.powf(r.range(-spread, spread)));
            let centre = short(r.range(-2.0, 2.0) * 10f64.powf(r.range(0.0, offset)));
            let (held, force) = (r.below(3) == 0, short(r.range(0.05, 1.0)));
            let mut v = Variable {
                unit,
                centre,
                start: 0.0,
                tilt: 0.0,
                l1: 0.0,
                lower: f64::NEG_INFINITY,
                upper: f64::INFINITY,
            };
            match region {
                "bounds" if held => (v.lower, v.tilt) = (unit * centre, force),
                "bounds" => {
                    (v.lower, v.upper) =
                        (short(unit * (centre - 3.0 * force)), short(unit * (centre + 3.0)))
                }
                "l1" if held => {
                    (v.centre, v.l1, v.tilt) = (0.0, force, short(force * r.range(-0.9, 0.9)))
                }
                "l1" => (v.l1, v.tilt) = (force, -force * centre.signum()),
                _ => {}
            }
            let near =
                short(unit * (v.centre + r.range(-1.0, 1.0) * if convex { 3.0 } else { 0.5 }));
            v.start = if from_zero && convex { 0.0 } else { near }.clamp(v.lower, v.upper);
            v
        };
        let variables = (0..n).map(variable).collect();
        let turn = |k: usize| {
            let (sine, cosine) = r.range(0.0, 6.3).sin_cos();
            (k % n, (k % n + 1 + r.below(n - 1)) % n, short(cosine), short(sine))
        };
        let turns = (0..if convex && n > 1 { 3 * n } else { 0 }).map(turn).collect();
        let row = |k: usize| {
            let terms = match k < n {
                true => {
                    vec![(k, short(10f64.powf(decades / 2.0 * k as f64 / (n - 1).max(1) as f64)))]
                }
                false => (0..3).map(|_| (r.below(n), short(r.range(-1.0, 1.0)))).collect(),
            };
            (terms, short(r.range(-2.0, 2.0)))
        };
        let rows =
            (0..if matches!(shape, Quadratic | Quartic) { n } else { 2 * n }).map(row).collect();
        let label = format!(
            "{shape:?} n={n} {region} cond=1e{decades:.1} units=1e±{spread} offset=1e{offset} \
             scale={scale:.0e} shift={shift:.0e} from_zero={}",
            from_zero && convex
        );
        Self { shape, variables, turns, rows, scale, shift, label }
    }

    /// The shape and its tilt at `d`, all in `T`. Overwrites `d`, and fills `g` with the gradient.
    fn natural<T: Scalar>(&self, d: &mut [T], g: &mut [T]) -> T {
        let (c, mut sum) = (T::from_f64, T::zero());
        let tilt = self.variables.iter().zip(&*d).fold(sum, |sum, (v, &d)| sum + c(v.tilt) * d);
        let turn = |v: &mut [T], i: usize, j: usize, cosine: T, sine: T| {
            (v[i], v[j]) = (cosine * v[i] - sine * v[j], sine * v[i] + cosine * v[j]);
        };
        self.turns.iter().for_each(|&(i, j, cosine, sine)| turn(d, i, j, c(cosine), c(sine)));
        g.fill(T::zero());
        match self.shape {
            Rosenbrock => (1..d.len()).for_each(|i| {
                let (a, b) = (d[i - 1] + c(1.0), d[i] + c(1.0));
                sum = sum + c(100.0) * (b - a * a).powi(2) + d[i - 1] * d[i - 1];
                g[i - 1] = g[i - 1] - c(400.0) * a * (b - a * a) + c(2.0) * d[i - 1];
                g[i] += c(200.0) * (b - a * a);
            }),
            // Amplitudes 1 + d and rates 3ᵏ + d, fitted to exact data at twelve times.
            Exponentials => (0..12).map(|t| c(f64::from(t * t) / 64.0)).for_each(|t| {
                let decay = |k: usize, d: T| (-(c(3f64.powi(k as i32 / 2)) + d) * t).exp();
                let pairs = || (0..d.len()).step_by(2);
                let miss = pairs().fold(c(0.0), |m, k| {
                    m + (c(1.0) + d[k]) * decay(k, d[k + 1]) - decay(k, c(0.0))
                });
                sum += miss * miss;
                for k in pairs() {
                    let slope = c(2.0) * miss * decay(k, d[k + 1]);
                    (g[k], g[k + 1]) = (g[k] + slope, g[k + 1] - slope * (c(1.0) + d[k]) * t);
                }
            }),
            shape => self.rows.iter().for_each(|(terms, b)| {
                let (u, b) = (terms.iter().fold(c(0.0), |u, &(i, a)| u + c(a) * d[i]), c(*b));
                let sigmoid = |z: T| c(1.0) / (c(1.0) + (-z).exp());
                let softplus = |z: T| z.max(c(0.0)) + (-z.abs()).exp().ln_1p();
                let (value, slope) = match shape {
                    Quadratic => (u * u, c(2.0) * u),
                    Quartic => (u.powi(4), c(4.0) * u.powi(3)),
                    LogSumExp => ((b + u).exp() + (b - u).exp(), (b + u).exp() - (b - u).exp()),
                    Logistic => {
                        (softplus(b + u) - sigmoid(b) * (b + u), sigmoid(b + u) - sigmoid(b))
                    }
                    _ => ((b + u).exp() - b.exp() * u, (b + u).exp() - b.exp()),
                };
                sum += value;
                terms.iter().for_each(|&(i, a)| g[i] += c(a) * slope);
            }),
        }
        if self.shape == LogSumExp {
            g.iter_mut().for_each(|g| *g /= sum);
            sum = sum.ln();
        }
        self.turns
            .iter()
            .rev()
            .for_each(|&(i, j, cosine, sine)| turn(g, i, j, c(cosine), c(-sine)));
        g.iter_mut().zip(&self.variables).for_each(|(g, v)| *g += c(v.tilt));
        sum + tilt
    }

    /// What the optimizer sees.
    pub fn value<T: Scalar>(&self, x: &[T], g: &mut [T]) -> T {
        let c = T::from_f64;
        let mut d: Vec<T> =
            x.iter().zip(&self.variables).map(|(&x, v)| x / c(v.unit) - c(v.centre)).collect();
        let value = self.natural(&mut d, g);
        g.iter_mut().zip(&self.variables).for_each(|(g, v)| *g = *g * c(self.scale) / c(v.unit));
        c(self.scale) * (value + c(self.shift))
    }

    pub fn penalty<T: Scalar>(&self, x: &[T]) -> f64 {
        x.iter().zip(&self.variables).map(|(x, v)| v.l1 * x.as_f64().abs() / v.unit).sum()
    }

    /// The value with its penalty, in `f64`, before the shift and the scale.
    pub fn height(&self, x: &[f64]) -> f64 {
        let mut d: Vec<f64> =
            x.iter().zip(&self.variables).map(|(x, v)| x / v.unit - v.centre).collect();
        self.natural(&mut d, &mut x.to_vec()) + self.penalty(x)
    }

    /// The largest error of a variable, as a share of its natural size.
    pub fn distance<T: Scalar>(&self, x: &[T]) -> f64 {
        let error = |(x, v): (&T, &Variable)| {
            (x.as_f64() / v.unit - v.centre).abs() / v.centre.abs().max(1.0)
        };
        x.iter().zip(&self.variables).map(error).fold(0.0, f64::max)
    }

    pub fn each<T: Scalar>(&self, mut field: impl FnMut(&Variable) -> f64) -> Vec<T> {
        self.variables.iter().map(|v| T::from_f64(field(v))).collect()
    }

    pub fn confine<T: Scalar>(&self, optimizer: Optimizer<T>) -> Optimizer<T> {
        match &self.variables[0] {
            v if v.l1 > 0.0 => optimizer.l1(self.each::<f64>(|v| self.scale * v.l1 / v.unit)),
            v if v.lower.is_finite() => {
                optimizer.bounds(self.each(|v| v.lower), self.each(|v| v.upper))
            }
            _ => optimizer,
        }
    }
}
