//! A whole iteration of `minimize` on a diagonal quadratic: beside a loop written by hand, and
//! with bounds or L1.

use criterion::{BenchmarkId, Criterion, Throughput, criterion_group, criterion_main};
use std::hint::black_box;
use thalweg::{Optimizer, minimize};

fn quadratic(curvatures: &[f64], x: &[f64], gradient: &mut [f64]) -> f64 {
    let mut value = 0.0;
    for ((slope, x), curvature) in gradient.iter_mut().zip(x).zip(curvatures) {
        *slope = curvature * x;
        value += *slope * x;
    }
    value / 2.0
}

fn bench(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("whole loop");
    group.sample_size(10);
    for (n, steps) in [(2, 10_000), (100, 10_000), (1_000_000, 50)] {
        // Throughput counts iterations.
        group.throughput(Throughput::Elements(steps));
        let (curvatures, start): (Vec<f64>, Vec<f64>) =
            (1..=n).map(|i| (f64::from(i) / f64::from(n), 1.0)).unzip();
        let f = |x: &[f64], gradient: &mut [f64]| quadratic(&curvatures, x, gradient);
        let optimizer = Optimizer::momentum(0.9, 1e-5).max_iterations(steps);
        group.bench_function(BenchmarkId::new("minimize", n), |timer| {
            timer.iter(|| {
                assert_eq!(minimize(f, &start, optimizer.clone()).unwrap().iterations, steps)
            });
        });
        group.bench_function(BenchmarkId::new("by hand", n), |timer| {
            timer.iter(|| {
                let (mut x, mut gradient, mut velocity) =
                    (start.clone(), start.clone(), vec![0.0; start.len()]);
                for _ in 0..steps {
                    black_box(f(&x, &mut gradient));
                    for ((x, g), v) in x.iter_mut().zip(&gradient).zip(&mut velocity) {
                        *v = 0.9 * *v + g;
                        *x -= 1e-5 * *v;
                    }
                }
                x
            });
        });
    }
}

/// What bounds and L1 add to an L-BFGS run. Half of the variables end on a bound.
fn bench_walls(criterion: &mut Criterion) {
    const STEPS: u64 = 50;
    let mut group = criterion.benchmark_group("lbfgs");
    group.sample_size(10).throughput(Throughput::Elements(STEPS));
    for n in [100, 10_000] {
        let curvatures: Vec<f64> = (0..n).map(|i| 1e-6_f64.powf(i as f64 / n as f64)).collect();
        // With its minimum at the origin, an L1 run would end within a few steps.
        let centre: Vec<f64> = (0..n).map(|i| ((i * i) as f64).sin()).collect();
        let f = |x: &[f64], gradient: &mut [f64]| {
            let mut value = 0.0;
            for i in 0..n {
                gradient[i] = curvatures[i] * (x[i] - centre[i]);
                value += gradient[i] * (x[i] - centre[i]);
            }
            value / 2.0
        };
        let plain = Optimizer::lbfgs().max_iterations(STEPS);
        let bounded = plain.clone().bounds(vec![0.0; n], vec![2.0; n]);
        for (name, optimizer) in
            [("l1", plain.clone().l1(1e-8)), ("bounds", bounded), ("plain", plain)]
        {
            group.bench_function(BenchmarkId::new(name, n), |timer| {
                timer.iter(|| {
                    assert_eq!(
                        minimize(f, vec![1.0; n], optimizer.clone()).unwrap().iterations,
                        STEPS
                    )
                });
            });
        }
    }
}

criterion_group!(benches, bench, bench_walls);
criterion_main!(benches);
