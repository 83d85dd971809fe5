//! Residuals of the Moré–Garbow–Hillstrom problems. Indices held as `f64` count from one, as in
//! the paper; slice indices count from zero.

use std::f64::consts::TAU;

use num_traits::Float;

use super::dual::Dual;

const LINEAR_RESIDUALS: u32 = 20;
const PENALTY_WEIGHT: f64 = 1e-5;

fn for_indices<T>(count: u32, residual: impl Fn(f64) -> Dual<T>) -> Vec<Dual<T>> {
    (1..=count).map(f64::from).map(residual).collect()
}

fn numbered<V: Copy>(values: &[V]) -> impl Iterator<Item = (f64, V)> {
    (1_u32..).map(f64::from).zip(values.iter().copied())
}

/// The difference between `model(i)` and each observation.
fn fit<T: Float>(observed: &[f64], model: impl Fn(f64) -> Dual<T>) -> Vec<Dual<T>> {
    numbered(observed).map(|(i, y)| model(i) - y).collect()
}

/// The entries on either side of `x[i]`, with zeros beyond the ends.
fn neighbours<T: Float>(x: &[Dual<T>], i: usize) -> (Dual<T>, Dual<T>) {
    let zero = Dual::constant(0.0);
    (*x[..i].last().unwrap_or(&zero), *x.get(i + 1).unwrap_or(&zero))
}

pub fn rosenbrock<T: Float>(x: &[Dual<T>]) -> Vec<Dual<T>> {
    vec![10.0 * (x[1] - x[0].powi(2)), 1.0 - x[0]]
}

pub fn freudenstein_roth<T: Float>(x: &[Dual<T>]) -> Vec<Dual<T>> {
    vec![
        x[0] - 13.0 + ((5.0 - x[1]) * x[1] - 2.0) * x[1],
        x[0] - 29.0 + ((x[1] + 1.0) * x[1] - 14.0) * x[1],
    ]
}

pub fn powell_badly_scaled<T: Float>(x: &[Dual<T>]) -> Vec<Dual<T>> {
    vec![1e4 * x[0] * x[1] - 1.0, (-x[0]).exp() + (-x[1]).exp() - 1.0001]
}

pub fn brown_badly_scaled<T: Float>(x: &[Dual<T>]) -> Vec<Dual<T>> {
    vec![x[0] - 1e6, x[1] - 2e-6, x[0] * x[1] - 2.0]
}

pub fn beale<T: Float>(x: &[Dual<T>]) -> Vec<Dual<T>> {
    fit(&[1.5, 2.25, 2.625], |i| x[0] * (1.0 - x[1].powi(i as i32)))
}

pub fn jennrich_sampson<T: Float>(x: &[Dual<T>]) -> Vec<Dual<T>> {
    for_indices(10, |i| 2.0 + 2.0 * i - ((x[0] * i).exp() + (x[1] * i).exp()))
}

pub fn helical_valley<T: Float>(x: &[Dual<T>]) -> Vec<Dual<T>> {
    let mut turns = x[1].atan2(x[0]) / TAU;
    // The paper cuts the angle along the negative x₂ axis, away from the starting point.
    if x[0].value < T::zero() && turns.value < T::zero() {
        turns = turns + 1.0;
    }
    let radius = (x[0].powi(2) + x[1].powi(2)).sqrt();
    vec![10.0 * (x[2] - 10.0 * turns), 10.0 * (radius - 1.0), x[2]]
}

pub fn bard<T: Float>(x: &[Dual<T>]) -> Vec<Dual<T>> {
    const Y: [f64; 15] =
        [0.14, 0.18, 0.22, 0.25, 0.29, 0.32, 0.35, 0.39, 0.37, 0.58, 0.73, 0.96, 1.34, 2.10, 4.39];
    fit(&Y, |u| {
        let v = 16.0 - u;
        x[0] + u / (v * x[1] + u.min(v) * x[2])
    })
}

pub fn gaussian<T: Float>(x: &[Dual<T>]) -> Vec<Dual<T>> {
    const Y: [f64; 15] = [
        0.0009, 0.0044, 0.0175, 0.0540, 0.1295, 0.2420, 0.3521, 0.3989, 0.3521, 0.2420, 0.1295,
        0.0540, 0.0175, 0.0044, 0.0009,
    ];
    fit(&Y, |i| {
        let t = (8.0 - i) / 2.0;
        x[0] * (-x[1] * (t - x[2]).powi(2) / 2.0).exp()
    })
}

pub fn meyer<T: Float>(x: &[Dual<T>]) -> Vec<Dual<T>> {
    const Y: [f64; 16] = [
        34780.0, 28610.0, 23650.0, 19630.0, 16370.0, 13720.0, 11540.0, 9744.0, 8261.0, 7030.0,
        6005.0, 5147.0, 4427.0, 3820.0, 3307.0, 2872.0,
    ];
    fit(&Y, |i| x[0] * (x[1] / (45.0 + 5.0 * i + x[2])).exp())
}

pub fn gulf<T: Float>(x: &[Dual<T>]) -> Vec<Dual<T>> {
    // A hundredth residual would put the kink of the absolute value on the minimum.
    for_indices(99, |i| {
        let t = i / 100.0;
        let y = 25.0 + (-50.0 * t.ln()).powf(2.0 / 3.0);
        (-(y - x[1]).abs().pow(x[2]) / x[0]).exp() - t
    })
}

pub fn box_3d<T: Float>(x: &[Dual<T>]) -> Vec<Dual<T>> {
    for_indices(10, |i| {
        let t = i / 10.0;
        (-t * x[0]).exp() - (-t * x[1]).exp() - x[2] * ((-t).exp() - (-10.0 * t).exp())
    })
}

pub fn powell_singular<T: Float>(x: &[Dual<T>]) -> Vec<Dual<T>> {
    vec![
        x[0] + 10.0 * x[1],
        5_f64.sqrt() * (x[2] - x[3]),
        (x[1] - 2.0 * x[2]).powi(2),
        10_f64.sqrt() * (x[0] - x[3]).powi(2),
    ]
}

pub fn wood<T: Float>(x: &[Dual<T>]) -> Vec<Dual<T>> {
    vec![
        10.0 * (x[1] - x[0].powi(2)),
        1.0 - x[0],
        90_f64.sqrt() * (x[3] - x[2].powi(2)),
        1.0 - x[2],
        10_f64.sqrt() * (x[1] + x[3] - 2.0),
        (x[1] - x[3]) / 10_f64.sqrt(),
    ]
}

pub fn kowalik_osborne<T: Float>(x: &[Dual<T>]) -> Vec<Dual<T>> {
    const U: [f64; 11] = [4.0, 2.0, 1.0, 0.5, 0.25, 0.167, 0.125, 0.1, 0.0833, 0.0714, 0.0625];
    const Y: [f64; 11] =
        [0.1957, 0.1947, 0.1735, 0.1600, 0.0844, 0.0627, 0.0456, 0.0342, 0.0323, 0.0235, 0.0246];
    fit(&Y, |i| {
        let u = U[i as usize - 1];
        x[0] * (u * u + u * x[1]) / (u * u + u * x[2] + x[3])
    })
}

pub fn brown_dennis<T: Float>(x: &[Dual<T>]) -> Vec<Dual<T>> {
    for_indices(20, |i| {
        let t = i / 5.0;
        (x[0] + t * x[1] - t.exp()).powi(2) + (x[2] + x[3] * t.sin() - t.cos()).powi(2)
    })
}

pub fn osborne_1<T: Float>(x: &[Dual<T>]) -> Vec<Dual<T>> {
    const Y: [f64; 33] = [
        0.844, 0.908, 0.932, 0.936, 0.925, 0.908, 0.881, 0.850, 0.818, 0.784, 0.751, 0.718, 0.685,
        0.658, 0.628, 0.603, 0.580, 0.558, 0.538, 0.522, 0.506, 0.490, 0.478, 0.467, 0.457, 0.448,
        0.438, 0.431, 0.424, 0.420, 0.414, 0.411, 0.406,
    ];
    fit(&Y, |i| {
        let t = 10.0 * (i - 1.0);
        x[0] + x[1] * (-t * x[3]).exp() + x[2] * (-t * x[4]).exp()
    })
}

pub fn biggs_exp6<T: Float>(x: &[Dual<T>]) -> Vec<Dual<T>> {
    for_indices(13, |i| {
        let t = i / 10.0;
        let y = (-t).exp() - 5.0 * (-10.0 * t).exp() + 3.0 * (-4.0 * t).exp();
        x[2] * (-t * x[0]).exp() - x[3] * (-t * x[1]).exp() + x[5] * (-t * x[4]).exp() - y
    })
}

pub fn osborne_2<T: Float>(x: &[Dual<T>]) -> Vec<Dual<T>> {
    const Y: [f64; 65] = [
        1.366, 1.191, 1.112, 1.013, 0.991, 0.885, 0.831, 0.847, 0.786, 0.725, 0.746, 0.679, 0.608,
        0.655, 0.616, 0.606, 0.602, 0.626, 0.651, 0.724, 0.649, 0.649, 0.694, 0.644, 0.624, 0.661,
        0.612, 0.558, 0.533, 0.495, 0.500, 0.423, 0.395, 0.375, 0.372, 0.391, 0.396, 0.405, 0.428,
        0.429, 0.523, 0.562, 0.607, 0.653, 0.672, 0.708, 0.633, 0.668, 0.645, 0.632, 0.591, 0.559,
        0.597, 0.625, 0.739, 0.710, 0.729, 0.720, 0.636, 0.581, 0.428, 0.292, 0.162, 0.098, 0.054,
    ];
    fit(&Y, |i| {
        let t = (i - 1.0) / 10.0;
        let peak = |k: usize| x[k] * (-(t - x[k + 7]).powi(2) * x[k + 4]).exp();
        x[0] * (-t * x[4]).exp() + peak(1) + peak(2) + peak(3)
    })
}

pub fn watson<T: Float>(x: &[Dual<T>]) -> Vec<Dual<T>> {
    let mut residuals = for_indices(29, |i| {
        let t = i / 29.0;
        let polynomial: Dual<T> = numbered(x).map(|(j, x)| x * t.powf(j - 1.0)).sum();
        let derivative: Dual<T> = numbered(&x[1..]).map(|(j, x)| x * (j * t.powf(j - 1.0))).sum();
        derivative - polynomial.powi(2) - 1.0
    });
    residuals.extend([x[0], x[1] - x[0].powi(2) - 1.0]);
    residuals
}

pub fn extended_rosenbrock<T: Float>(x: &[Dual<T>]) -> Vec<Dual<T>> {
    x.chunks(2).flat_map(rosenbrock).collect()
}

pub fn extended_powell_singular<T: Float>(x: &[Dual<T>]) -> Vec<Dual<T>> {
    x.chunks(4).flat_map(powell_singular).collect()
}

pub fn penalty_1<T: Float>(x: &[Dual<T>]) -> Vec<Dual<T>> {
    let squared_norm: Dual<T> = x.iter().map(|x| x.powi(2)).sum();
    let offsets = x.iter().map(|&x| PENALTY_WEIGHT.sqrt() * (x - 1.0));
    offsets.chain([squared_norm - 0.25]).collect()
}

pub fn penalty_2<T: Float>(x: &[Dual<T>]) -> Vec<Dual<T>> {
    let n = x.len() as f64;
    let weight = PENALTY_WEIGHT.sqrt();
    let growth = |k: usize| (x[k] / 10.0).exp();
    let pairs = (1..x.len()).map(|k| {
        let y = ((k + 1) as f64 / 10.0).exp() + (k as f64 / 10.0).exp();
        weight * (growth(k) + growth(k - 1) - y)
    });
    let singles = (1..x.len()).map(|k| weight * (growth(k) - (-0.1_f64).exp()));
    let weighted_norm: Dual<T> = numbered(x).map(|(j, x)| (n - j + 1.0) * x.powi(2)).sum();
    pairs.chain(singles).chain([x[0] - 0.2, weighted_norm - 1.0]).collect()
}

pub fn variably_dimensioned<T: Float>(x: &[Dual<T>]) -> Vec<Dual<T>> {
    let moment: Dual<T> = numbered(x).map(|(j, x)| j * (x - 1.0)).sum();
    let offsets = x.iter().map(|&x| x - 1.0);
    offsets.chain([moment, moment.powi(2)]).collect()
}

pub fn trigonometric<T: Float>(x: &[Dual<T>]) -> Vec<Dual<T>> {
    let n = x.len() as f64;
    let cosines: Dual<T> = x.iter().map(|x| x.cos()).sum();
    numbered(x).map(|(i, x)| n - cosines + i * (1.0 - x.cos()) - x.sin()).collect()
}

pub fn brown_almost_linear<T: Float>(x: &[Dual<T>]) -> Vec<Dual<T>> {
    let n = x.len();
    let sum: Dual<T> = x.iter().copied().sum();
    let product: Dual<T> = x.iter().copied().product();
    let linear = x[..n - 1].iter().map(|&x| x + sum - (n + 1) as f64);
    linear.chain([product - 1.0]).collect()
}

pub fn discrete_boundary_value<T: Float>(x: &[Dual<T>]) -> Vec<Dual<T>> {
    let h = 1.0 / (x.len() + 1) as f64;
    let residual = |i: usize| {
        let (before, after) = neighbours(x, i);
        let t = (i + 1) as f64 * h;
        2.0 * x[i] - before - after + h * h / 2.0 * (x[i] + t + 1.0).powi(3)
    };
    (0..x.len()).map(residual).collect()
}

pub fn discrete_integral_equation<T: Float>(x: &[Dual<T>]) -> Vec<Dual<T>> {
    let h = 1.0 / (x.len() + 1) as f64;
    let integral = |t: f64| -> Dual<T> {
        let integrand = |s: f64, x: Dual<T>| s.min(t) * (1.0 - s.max(t)) * (x + s + 1.0).powi(3);
        numbered(x).map(|(j, x)| integrand(j * h, x)).sum()
    };
    numbered(x).map(|(i, x)| x + h / 2.0 * integral(i * h)).collect()
}

pub fn broyden_tridiagonal<T: Float>(x: &[Dual<T>]) -> Vec<Dual<T>> {
    let residual = |i: usize| {
        let (before, after) = neighbours(x, i);
        (3.0 - 2.0 * x[i]) * x[i] - before - 2.0 * after + 1.0
    };
    (0..x.len()).map(residual).collect()
}

pub fn broyden_banded<T: Float>(x: &[Dual<T>]) -> Vec<Dual<T>> {
    let residual = |i: usize| {
        let band = (i.saturating_sub(5)..x.len().min(i + 2)).filter(|&j| j != i);
        let coupling: Dual<T> = band.map(|j| x[j] * (1.0 + x[j])).sum();
        x[i] * (2.0 + 5.0 * x[i].powi(2)) + 1.0 - coupling
    };
    (0..x.len()).map(residual).collect()
}

pub fn linear_full_rank<T: Float>(x: &[Dual<T>]) -> Vec<Dual<T>> {
    let sum: Dual<T> = x.iter().copied().sum();
    let shared = -2.0 / f64::from(LINEAR_RESIDUALS) * sum - 1.0;
    let mut residuals: Vec<_> = x.iter().map(|&x| x + shared).collect();
    residuals.resize(LINEAR_RESIDUALS as usize, shared);
    residuals
}

pub fn linear_rank_1<T: Float>(x: &[Dual<T>]) -> Vec<Dual<T>> {
    let moment: Dual<T> = numbered(x).map(|(j, x)| j * x).sum();
    for_indices(LINEAR_RESIDUALS, |i| i * moment - 1.0)
}

pub fn linear_rank_1_zero_edges<T: Float>(x: &[Dual<T>]) -> Vec<Dual<T>> {
    let moment: Dual<T> = numbered(&x[..x.len() - 1]).skip(1).map(|(j, x)| j * x).sum();
    let mut residuals = for_indices(LINEAR_RESIDUALS - 2, |i| i * moment - 1.0);
    residuals.extend([Dual::constant(-1.0); 2]);
    residuals
}

pub fn chebyquad<T: Float>(x: &[Dual<T>]) -> Vec<Dual<T>> {
    let n = x.len() as u32;
    for_indices(n, |i| {
        let degree = i as u32;
        let sum: Dual<T> = x.iter().map(|&x| chebyshev(degree, 2.0 * x - 1.0)).sum();
        let integral = if degree.is_multiple_of(2) { 1.0 / (1.0 - i * i) } else { 0.0 };
        sum / f64::from(n) - integral
    })
}

fn chebyshev<T: Float>(degree: u32, x: Dual<T>) -> Dual<T> {
    let (mut current, mut next) = (Dual::constant(1.0), x);
    for _ in 0..degree {
        (current, next) = (next, 2.0 * x * next - current);
    }
    current
}
