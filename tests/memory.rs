//! Allocations, counted. The counter is global, so this is a program of its own with one test.

use stats_alloc::{INSTRUMENTED_SYSTEM, Region, Stats, StatsAlloc};
use std::alloc::System;
use thalweg::models::LinearRegression;
use thalweg::{Objective, Optimizer, Progress, Rate, autodiff, minimize, minimize_with};

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

fn measure<R>(work: impl FnOnce() -> R) -> Stats {
    let region = Region::new(ALLOCATOR);
    work();
    region.change()
}

/// Ill-conditioned, so that no method finishes early.
fn valley(x: &[f64], gradient: &mut [f64]) -> f64 {
    let mut value = 0.0;
    for (i, (x, slope)) in x.iter().zip(gradient).enumerate() {
        *slope = (x - 1.0).powi(3) / (1 + i * i) as f64;
        value += *slope * (x - 1.0) / 4.0;
    }
    value
}

#[track_caller]
fn assert_steps_allocate_nothing(run: impl Fn(u64) -> u64) {
    let count = |steps| {
        let stats = measure(|| assert_eq!(run(steps), steps));
        stats.allocations + stats.reallocations
    };
    count(1);
    assert_eq!(count(5), count(50));
}

fn steps_allocate_nothing() {
    for n in [20, 300] {
        let boxed = |optimizer: Optimizer| optimizer.bounds(vec![-1.0; n], vec![1.5; n]).l1(1e-30);
        let optimizers = [
            Optimizer::momentum(0.9, 0.01).clip(0.1),
            Optimizer::nesterov(0.9, Rate::auto()),
            Optimizer::lbfgs(),
            Optimizer::auto(),
        ];
        for optimizer in
            optimizers.into_iter().flat_map(|optimizer| [boxed(optimizer.clone()), optimizer])
        {
            let (start, limit) = (vec![0.0; n], |steps| optimizer.clone().max_iterations(steps));
            assert_steps_allocate_nothing(|steps| {
                minimize_with(valley, &start, limit(steps), |_: &Progress| ()).unwrap().iterations
            });
            let value = |x: &[f64]| valley(x, &mut [0.0; 300]);
            assert_steps_allocate_nothing(|steps| {
                minimize(value, &start, limit(steps)).unwrap().iterations
            });
        }
    }

    let data: Vec<f64> = (0..3000).map(|i| f64::from(i).sin()).collect();
    let model = LinearRegression::new(&data[..2000], 2, &data[2000..]).unwrap();
    for optimizer in [
        Optimizer::adam(0.001).batch_size(100),
        Optimizer::mini_batch(100, Rate::auto()),
        Optimizer::vanilla(0.001),
    ] {
        assert_steps_allocate_nothing(|steps| {
            model.fit(optimizer.clone().max_iterations(steps)).unwrap().solution.iterations
        });
    }

    let (mut recorded, mut gradient) =
        (autodiff(|x| x.windows(2).map(|pair| (pair[0] * pair[1]).sin()).sum()), [0.0; 500]);
    let mut call = || measure(|| recorded.value_and_gradient(&[0.5; 500], &mut gradient).unwrap());
    assert!(call().allocations > 0 && call() == Stats::default());

    let (mut updater, mut x) = (Optimizer::momentum(0.9, 0.1).updater(1000).unwrap(), [0.0; 1000]);
    assert_eq!(measure(|| updater.step(&mut x, &[1.0; 1000]).unwrap()).allocations, 0);
}

fn memory_is_a_few_vectors_and_the_row_order() {
    let start = vec![0.0; 30_000];
    let vectors = |optimizer: Optimizer| {
        measure(|| minimize(valley, &start, optimizer.max_iterations(20))).bytes_allocated
            / size_of_val(&start[..])
    };
    assert!(vectors(Optimizer::momentum(0.9, 0.01)) <= 8);
    assert!(vectors(Optimizer::lbfgs()) <= 2 * 10 + 8);

    let (rows, columns) = (200_000, 20);
    let data: Vec<f64> = (0..rows * columns).map(|i| (i as f64).sin()).collect();
    let model = LinearRegression::new(&data, columns, &data[..rows]).unwrap();
    let bytes = measure(|| model.fit(Optimizer::mini_batch(64, 0.01).max_epochs(1)).unwrap())
        .bytes_allocated;
    assert!(bytes < rows * size_of::<usize>() + (4 << 20), "{bytes} bytes");
}

#[test]
fn allocations() {
    // Starting the pool allocates, and so does its bookkeeping for work that comes from outside it.
    rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap().install(|| {
        steps_allocate_nothing();
        memory_is_a_few_vectors_and_the_row_order();
    });
}
