//! The gradient of chained Rosenbrock by `autodiff`, beside the one written by hand.

use criterion::{BenchmarkId, Criterion, Throughput, criterion_group, criterion_main};
use std::hint::black_box;
use thalweg::{Objective, autodiff};

fn written(x: &[f64], gradient: &mut [f64]) -> f64 {
    let (mut value, mut from_the_left) = (0.0, 0.0);
    for (pair, slope) in x.windows(2).zip(&mut *gradient) {
        let (across, along) = (pair[1] - pair[0] * pair[0], 1.0 - pair[0]);
        value += 100.0 * across * across + along * along;
        *slope = from_the_left - 400.0 * pair[0] * across - 2.0 * along;
        from_the_left = 200.0 * across;
    }
    gradient[x.len() - 1] = from_the_left;
    value
}

fn bench(criterion: &mut Criterion) {
    let mut recorded = autodiff(|x| {
        x.windows(2).map(|p| 100.0 * (p[1] - p[0] * p[0]).powi(2) + (1.0 - p[0]).powi(2)).sum()
    });
    let mut group = criterion.benchmark_group("chained Rosenbrock");
    group.sample_size(20);
    for n in [100, 1_000, 10_000, 100_000, 1_000_000] {
        group.throughput(Throughput::Elements(n as u64));
        let (x, mut gradient): (Vec<f64>, Vec<f64>) =
            (0..n).map(|i| (f64::from(i).sin(), 0.0)).unzip();
        group.bench_function(BenchmarkId::new("autodiff", n), |timer| {
            timer.iter(|| recorded.value_and_gradient(black_box(&x), &mut gradient).unwrap());
        });
        group.bench_function(BenchmarkId::new("written", n), |timer| {
            timer.iter(|| written(black_box(&x), black_box(&mut gradient)))
        });
    }
}

criterion_group!(benches, bench);
criterion_main!(benches);
