//! Logistic regression on dense and on sparse data that is spread over MPI ranks. See README.md.

mod fit;
mod shard;

use mpi::traits::Communicator;
use shard::{COLUMNS, Shard};
use std::ops::Range;
use std::process::ExitCode;
use thalweg::{BoxError, Optimizer, Rate};

const ROWS: usize = 20_000;

fn main() -> ExitCode {
    let universe = mpi::initialize().expect("MPI is initialised only here");
    let world = universe.world();
    match run(&world, "dense", Shard::dense).and_then(|()| run(&world, "sparse", Shard::sparse)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            // Written in one piece, so that the ranks' lines do not mingle.
            let line = format!("rank {}: {error}\n", world.rank());
            eprint!("{line}");
            ExitCode::FAILURE
        }
    }
}

fn run(
    world: &impl Communicator,
    kind: &str,
    generate: fn(Range<usize>) -> Shard,
) -> Result<(), BoxError> {
    let has_flag = |flag: &str| std::env::args().any(|argument| argument == flag);
    // Later ranks hold more, as machines of different sizes would.
    let boundary = |rank: i32| ROWS * rank.pow(2) as usize / world.size().pow(2) as usize;
    let mut shard = generate(boundary(world.rank())..boundary(world.rank() + 1));
    if has_flag("--spoil") && world.rank() == world.size() - 1 {
        shard.features[3 * COLUMNS] = f64::NAN;
    }

    let adam = Optimizer::adam(Rate::cosine(0.05, 0.0, 400)).batch_size(250).max_epochs(5);
    for (name, optimizer) in [("L-BFGS", Optimizer::lbfgs()), ("Adam on batches", adam)] {
        let solution = fit::fit(world, &shard, ROWS, optimizer.clone())?;
        if world.rank() == 0 {
            println!("{name}, {kind} rows: {solution}");
        }
        // Every rank checks, so that all of them agree on whether to go on.
        if has_flag("--check") {
            let alone = thalweg::minimize(
                generate(0..ROWS).model()?,
                vec![0.0; shard.columns + 1],
                optimizer,
            )?;
            let gap =
                solution.x.iter().zip(&alone.x).map(|(a, b)| (a - b).abs()).fold(0.0, f64::max);
            println!("rank {}: {gap:.1e} from the fit on one rank", world.rank());
            if gap > 1e-8 || solution.stop != alone.stop {
                return Err("the fits disagree".into());
            }
        }
    }
    Ok(())
}
