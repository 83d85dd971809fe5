//! Each update beside a loop that only moves the same bytes, on one thread and on all.

use criterion::{BenchmarkId, Criterion, Throughput, criterion_group, criterion_main};
use std::hint::black_box;
use std::time::Duration;
use thalweg::{Optimizer, Scalar};

mod moving;

fn bench<T: Scalar>(criterion: &mut Criterion) {
    let rules: [(&str, Optimizer<T>, usize); _] = [
        ("vanilla", Optimizer::vanilla(1e-6), 0),
        ("momentum", Optimizer::momentum(0.9, 1e-6), 1),
        ("nesterov", Optimizer::nesterov(0.9, 1e-6), 1),
        ("adam", Optimizer::adam(1e-6), 2),
        ("adamw", Optimizer::adamw(0.01, 1e-6), 2),
        ("rmsprop", Optimizer::rmsprop(1e-6), 1),
        ("adagrad", Optimizer::adagrad(1e-6), 1),
    ];
    for (name, optimizer, buffers) in rules {
        let mut group = criterion.benchmark_group(format!("{name}/{}", std::any::type_name::<T>()));
        group
            .sample_size(10)
            .warm_up_time(Duration::from_millis(100))
            .measurement_time(Duration::from_millis(400));
        for len in (10..=24).step_by(2).map(|power| 1_usize << power) {
            // The gradient is read. The point and each buffer are read and written.
            group.throughput(Throughput::Bytes(((3 + 2 * buffers) * len * size_of::<T>()) as u64));
            let (mut x, gradient) = (vec![T::one(); len], vec![T::from_f64(0.5); len]);
            let mut updater = optimizer.updater(len).unwrap();
            group.bench_function(BenchmarkId::new("step", len), |timer| {
                timer.iter(|| updater.step(black_box(&mut x), &gradient).unwrap());
            });
            let mut state = moving::room(buffers, len);
            for (label, threaded) in [("move", false), ("move on threads", true)] {
                group.bench_function(BenchmarkId::new(label, len), |timer| {
                    timer.iter(|| {
                        moving::move_bytes(black_box(&mut x), &gradient, &mut state, threaded)
                    });
                });
            }
        }
    }
}

criterion_group!(benches, bench::<f32>, bench::<f64>);
criterion_main!(benches);
