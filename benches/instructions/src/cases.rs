//! The workloads and their baselines: instructions per unit of work, with Rust 1.100 on AVX2.

use crate::base::{self, Scalar};
use crate::linalg::{self, Matrix};
use std::hint::black_box;
use thalweg::models::{LogisticRegression, PoissonRegression, SoftmaxRegression};
use thalweg::{FiniteSum, Optimizer, minimize};

/// The length of every vector.
const LEN: usize = 4096;

pub struct Case {
    pub name: String,
    pub unit: &'static str,
    pub unit_count: usize,
    pub baseline: f64,
    pub workload: Box<dyn FnMut()>,
}

#[derive(Default)]
struct Suite {
    cases: Vec<Case>,
}

/// One baseline for each float type: `[f32, f64]`.
type Baselines = [f64; 2];

impl Suite {
    fn add<T: Scalar, R>(
        &mut self,
        name: &str,
        (unit_count, unit): (usize, &'static str),
        baseline: f64,
        mut workload: impl FnMut() -> R + 'static,
    ) {
        let name = format!("{name}, `{}`", std::any::type_name::<T>());
        let workload = Box::new(move || drop(black_box(workload())));
        self.cases.push(Case { name, unit, unit_count, baseline, workload });
    }
}

fn select_baseline<T>(baselines: Baselines) -> f64 {
    baselines[usize::from(size_of::<T>() == size_of::<f64>())]
}

/// Entries in [−1, 1], in a leaked buffer that workloads can share.
fn generate_entries<T: Scalar>(len: usize, seed: usize) -> &'static mut [T] {
    black_box(
        Vec::from_iter((0..len).map(|index| T::from_f64(((index * index + seed) as f64).sin())))
            .leak(),
    )
}

fn generate_inputs<T: Scalar, const N: usize>() -> [&'static [T]; N] {
    std::array::from_fn(|seed| &*generate_entries(LEN, seed + 1))
}

const PER_ELEMENT: (usize, &str) = (LEN, "element");

pub fn build_cases() -> Vec<Case> {
    let mut suite = Suite::default();
    add_products::<f32>(&mut suite);
    add_products::<f64>(&mut suite);
    add_reductions::<f32>(&mut suite);
    add_reductions::<f64>(&mut suite);
    add_f64_kernels(&mut suite);
    add_update_rules::<f32>(&mut suite);
    add_update_rules::<f64>(&mut suite);
    add_iterations::<f32>(&mut suite);
    add_iterations::<f64>(&mut suite);
    add_model_gradients::<f32>(&mut suite);
    add_model_gradients::<f64>(&mut suite);
    suite.cases
}

fn add_products<T: Scalar>(suite: &mut Suite) {
    for (name, [row_count, term_count, column_count], baselines) in [
        ("product 96 × 256 × 128", [96, 256, 128], [0.307, 0.614]),
        ("product 48 × 65 × 10", [48, 65, 10], [0.847, 1.13]),
    ] {
        let a = Matrix::new(generate_entries::<T>(row_count * term_count, 0), term_count);
        let b = Matrix::new(generate_entries::<T>(term_count * column_count, 1), column_count);
        let sum = generate_entries(row_count * column_count, 2);
        let work = (row_count * term_count * column_count, "multiply-add");
        suite.add::<T, _>(name, work, select_baseline::<T>(baselines), move || {
            linalg::add_product(sum, a, b)
        });
    }
    for (name, column_count, baselines) in [
        ("Gram matrix 192 × 51", 51, [0.561, 0.922]),
        ("Gram matrix 192 × 501", 501, [0.323, 0.638]),
    ] {
        let rows = Matrix::new(generate_entries::<T>(192 * column_count, 0), column_count);
        let sum = generate_entries(column_count * column_count, 1);
        let work = (192 * column_count * (column_count + 1) / 2, "multiply-add");
        suite.add::<T, _>(name, work, select_baseline::<T>(baselines), move || {
            linalg::add_upper_product(sum, rows.transposed(), rows)
        });
    }
}

fn add_reductions<T: Scalar>(suite: &mut Suite) {
    let [a, b, c, d, centres, scales, weights] = generate_inputs::<T, 7>();
    let select = select_baseline::<T>;
    suite.add::<T, _>("dot", PER_ELEMENT, select([1.22, 0.965]), move || linalg::dot(a, b));
    suite.add::<T, _>("infinity_norm", PER_ELEMENT, select([0.365, 0.958]), move || {
        linalg::infinity_norm(a)
    });
    suite.add::<T, _>("distance", PER_ELEMENT, select([0.619, 1.46]), move || {
        linalg::distance(a, b)
    });
    let output = generate_entries(LEN, 0);
    suite.add::<T, _>("advance", PER_ELEMENT, select([1.84, 2.41]), move || {
        linalg::add_step(a, black_box(0.5), b, output)
    });
    suite.add::<T, _>("centred_dots", (4 * LEN, "element"), select([0.792, 1.39]), move || {
        linalg::vectorised(
            LEN,
            #[inline(always)]
            || linalg::centred_dots([a, b, c, d], centres, [scales, weights]),
        )
    });
}

fn add_f64_kernels(suite: &mut Suite) {
    let [a, b] = generate_inputs::<f64, 2>();
    let sum = generate_entries(LEN, 0);
    suite.add::<f64, _>("add_multiple", PER_ELEMENT, 0.959, move || {
        linalg::add_multiple(sum, black_box(0.5), a)
    });
    suite.add::<f64, _>("max_abs_term", PER_ELEMENT, 1.46, move || {
        linalg::max_abs_term([a, b], |[a, b]| a / b)
    });
    let output = generate_entries(LEN, 0);
    suite.add::<f64, _>("exp", PER_ELEMENT, 15.3, move || {
        linalg::map_slices(
            output,
            [a],
            #[inline(always)]
            |_, [x]| base::exp(x),
        )
    });
    let output = generate_entries(LEN, 0);
    suite.add::<f64, _>("softplus_and_sigmoid", PER_ELEMENT, 33.8, move || {
        linalg::map_slices(
            output,
            [a],
            #[inline(always)]
            |_, [x]| {
                let (softplus, sigmoid) = base::softplus_and_sigmoid(x);
                softplus + sigmoid
            },
        )
    });

    const ORDER: usize = 256;
    let matrix = generate_entries::<f64>(ORDER * ORDER, 0);
    // Diagonal dominance makes the matrix positive definite.
    matrix.iter_mut().step_by(ORDER + 1).for_each(|entry| *entry = ORDER as f64);
    suite.add::<f64, _>(
        "Cholesky 256 × 256",
        (ORDER.pow(3) / 6, "multiply-add"),
        2.53,
        move || linalg::Cholesky::new(matrix, ORDER, 1e-10),
    );
}

fn add_update_rules<T: Scalar + thalweg::Scalar>(suite: &mut Suite) {
    let [gradient] = generate_inputs::<T, 1>();
    for (name, optimizer, baselines) in [
        ("vanilla", Optimizer::<T>::vanilla(1e-3), [1.37, 2.56]),
        ("momentum", Optimizer::momentum(0.9, 1e-3), [1.85, 3.67]),
        ("nesterov", Optimizer::nesterov(0.9, 1e-3), [2.19, 4.14]),
        ("adam", Optimizer::adam(1e-3), [4.18, 8.32]),
        ("adamw", Optimizer::adamw(0.01, 1e-3), [4.09, 8.16]),
        ("rmsprop", Optimizer::rmsprop(1e-3), [3.21, 6.37]),
        ("adagrad", Optimizer::adagrad(1e-3), [2.96, 5.64]),
    ] {
        let x = generate_entries(LEN, 0);
        let mut updater = optimizer.updater(LEN).expect("the settings are valid");
        suite.add::<T, _>(name, PER_ELEMENT, select_baseline::<T>(baselines), move || {
            updater.step(x, gradient).expect("the gradient is finite")
        });
    }
}

/// Whole iterations on an ill-conditioned diagonal quadratic, for the kernels whose closures belong to a solver.
fn add_iterations<T: Scalar + thalweg::Scalar>(suite: &mut Suite) {
    const ITERATION_COUNT: u64 = 30;
    let curvatures = Vec::from_iter((0..LEN).map(|index| 1e-4_f64.powf(index as f64 / LEN as f64)));
    let curvatures: &[T] =
        Vec::from_iter(curvatures.into_iter().map(<T as Scalar>::from_f64)).leak();
    let [start] = generate_inputs::<T, 1>();
    let objective = move |x: &[T], gradient: &mut [T]| {
        linalg::map_slices(gradient, [x, curvatures], |_, [x, curvature]| x * curvature);
        <T as Scalar>::from_f64(linalg::dot(x, gradient) / 2.0)
    };
    let bounded = Optimizer::lbfgs().bounds(vec![-T::one(); LEN], vec![T::one(); LEN]);
    for (name, optimizer, baselines) in [
        ("minimize with momentum", Optimizer::momentum(0.9, 1e-3), [5.85, 8.88]),
        ("minimize with L-BFGS", Optimizer::lbfgs(), [48.1, 46.1]),
        ("minimize with L-BFGS and bounds", bounded, [185.0, 165.0]),
    ] {
        let optimizer = optimizer.max_iterations(ITERATION_COUNT);
        let work = (LEN * ITERATION_COUNT as usize, "element and iteration");
        suite.add::<T, _>(name, work, select_baseline::<T>(baselines), move || {
            let solution =
                minimize(objective, start, optimizer.clone()).expect("the objective is finite");
            assert_eq!(solution.iterations, ITERATION_COUNT);
        });
    }
}

/// The models' passes, into which the elementary functions and `centred_dots` are inlined.
fn add_model_gradients<T: Scalar + thalweg::Scalar>(suite: &mut Suite) {
    const ROW_COUNT: usize = 480;
    const COLUMN_COUNT: usize = 50;
    const CLASS_COUNT: usize = 10;
    let features = &*generate_entries::<T>(ROW_COUNT * COLUMN_COUNT, 0);
    let classes = &*Vec::from_iter((0..ROW_COUNT).map(|row| row % CLASS_COUNT)).leak();
    let labels = &*Vec::from_iter(classes.iter().map(|class| class % 2 == 0)).leak();
    let counts =
        &*Vec::from_iter(classes.iter().map(|&class| <T as Scalar>::from_f64(class as f64))).leak();
    let logistic =
        LogisticRegression::new(features, COLUMN_COUNT, labels).expect("the data is valid");
    let poisson =
        PoissonRegression::new(features, COLUMN_COUNT, counts).expect("the data is valid");
    let softmax =
        SoftmaxRegression::new(features, COLUMN_COUNT, classes).expect("the data is valid");
    let models: [(_, Box<dyn FiniteSum<T>>, _, Baselines); _] = [
        ("logistic gradient, 50 columns", Box::new(logistic), 1, [293.0, 365.0]),
        ("Poisson gradient, 50 columns", Box::new(poisson), 1, [288.0, 357.0]),
        ("softmax gradient, 50 columns", Box::new(softmax), CLASS_COUNT, [1850.0, 2270.0]),
    ];
    for (name, model, output_count, baselines) in models {
        let x = generate_entries::<T>((COLUMN_COUNT + 1) * output_count, 1);
        let mut gradient = x.to_vec();
        let rows = Vec::from_iter(0..ROW_COUNT);
        suite.add::<T, _>(name, (ROW_COUNT, "row"), select_baseline::<T>(baselines), move || {
            model.mean_value_and_gradient(x, &rows, &mut gradient).expect("the lengths agree")
        });
    }
}
