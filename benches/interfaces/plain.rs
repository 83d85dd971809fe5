//! The loops that a user would write without this crate. None of them tests for convergence.

use crate::problems::Rows;
use thalweg::Scalar;

/// Heavy-ball momentum from `x`. `project` sees each new entry.
pub fn momentum<T: Scalar>(
    mut f: impl FnMut(&[T], &mut [T]) -> T,
    mut x: Vec<T>,
    (beta, rate, steps): (f64, f64, u64),
    project: impl Fn(usize, T) -> T,
) -> Vec<T> {
    let (beta, rate): (T, T) = (T::from_f64(beta), T::from_f64(rate));
    let (mut gradient, mut velocity) = (vec![T::zero(); x.len()], vec![T::zero(); x.len()]);
    for _ in 0..steps {
        std::hint::black_box(f(&x, &mut gradient));
        for (i, ((x, velocity), &slope)) in
            x.iter_mut().zip(&mut velocity).zip(&gradient).enumerate()
        {
            *velocity = beta * *velocity + slope;
            *x = project(i, *x - rate * *velocity);
        }
    }
    x
}

/// The value, and the gradient by central differences.
pub fn differences<T: Scalar>(f: impl Fn(&[T]) -> T, x: &[T], gradient: &mut [T]) -> T {
    let (mut probe, step) = (x.to_vec(), T::epsilon().cbrt());
    for (i, slope) in gradient.iter_mut().enumerate() {
        probe[i] = x[i] + step;
        let ahead = f(&probe);
        probe[i] = x[i] - step;
        *slope = (ahead - f(&probe)) / (step + step);
        probe[i] = x[i];
    }
    f(x)
}

/// Adam with PyTorch's defaults, from `x` under a constant `gradient`.
pub fn adam<T: Scalar>(mut x: Vec<T>, gradient: &[T], rate: f64, steps: u64) -> Vec<T> {
    let (mut means, mut squares) = (vec![T::zero(); x.len()], vec![T::zero(); x.len()]);
    for step in 1..=steps as i32 {
        let rate: T = T::from_f64(rate / (1.0 - 0.9_f64.powi(step)));
        let unbias: T = T::from_f64(1.0 / (1.0 - 0.999_f64.powi(step)));
        let entries = x.iter_mut().zip(&mut means).zip(&mut squares);
        for (((x, mean), square), &slope) in entries.zip(std::hint::black_box(gradient)) {
            *mean += T::from_f64(0.1) * (slope - *mean);
            *square += T::from_f64(0.001) * (slope * slope - *square);
            *x -= rate * *mean / ((*square * unbias).sqrt() + T::from_f64(1e-8));
        }
    }
    x
}

/// Shuffled mini-batches, with the loss over all rows after each epoch.
pub fn mini_batches<T: Scalar>(data: &Rows<T>, (size, rate, epochs): (usize, f64, u64)) -> Vec<T> {
    let mut order = Vec::from_iter(0..data.targets.len());
    let (mut x, mut gradient) = (vec![T::zero(); data.columns], vec![T::zero(); data.columns]);
    let mut random = fastrand::Rng::with_seed(0);
    for _ in 0..epochs {
        random.shuffle(&mut order);
        for batch in order.chunks(size) {
            data.mean(&x, batch, &mut gradient);
            x.iter_mut().zip(&gradient).for_each(|(x, &slope)| *x -= T::from_f64(rate) * slope);
        }
        let squares = (0..order.len()).map(|row| data.residual(&x, row).powi(2));
        std::hint::black_box(squares.sum::<T>());
    }
    x
}
