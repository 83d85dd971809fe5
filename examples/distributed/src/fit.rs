//! Every rank runs the same `Stepper`. One all-reduce per evaluation gives them all the same value
//! and gradient, so they make the same choices with nothing more to say to each other.

use crate::shard::Shard;
use mpi::collective::SystemOperation;
use mpi::traits::{Communicator, CommunicatorCollectives};
use thalweg::{BoxError, FiniteSum, Optimizer, Solution, Stepper};

/// `optimizer` must be the same on every rank, with no `max_time`, since clocks differ.
pub fn fit(
    world: &impl Communicator,
    shard: &Shard,
    all_rows: usize,
    optimizer: Optimizer,
) -> Result<Solution, BoxError> {
    // Even this error waits for an all-reduce, or the other ranks would wait there for ever.
    let model = shard.model();
    let variables = shard.columns + 1;
    let mut stepper = Stepper::with_rows(vec![0.0; variables], all_rows, optimizer)?;
    // A message holds the gradient, and then the value and the number of failures.
    let (value, failures) = (variables, variables + 1);
    let (mut own_rows, mut own, mut sum) =
        (Vec::new(), vec![0.0; failures + 1], vec![0.0; failures + 1]);
    while let Some(request) = stepper.ask() {
        own_rows.clear();
        match request.rows {
            None => own_rows.extend(0..shard.rows.len()),
            Some(batch) => own_rows.extend(
                batch
                    .iter()
                    .filter(|row| shard.rows.contains(row))
                    .map(|row| row - shard.rows.start),
            ),
        }

        own.fill(0.0);
        let outcome = match &model {
            _ if own_rows.is_empty() => Ok(0.0),
            Ok(model) => model.mean_value_and_gradient(request.x, &own_rows, &mut own[..variables]),
            Err(error) => Err(error.to_string().into()),
        };
        own[value] = *outcome.as_ref().unwrap_or(&0.0);
        let share = own_rows.len() as f64 / request.rows.map_or(all_rows, <[_]>::len) as f64;
        own.iter_mut().for_each(|mean| *mean *= share);
        own[failures] = f64::from(outcome.is_err());
        world.all_reduce_into(&own[..], &mut sum[..], SystemOperation::sum());

        if sum[failures] > 0.0 {
            return Err(outcome
                .err()
                .unwrap_or_else(|| "stopped, because another rank failed".into()));
        }
        request.gradient.copy_from_slice(&sum[..variables]);
        stepper.tell(sum[value]);
    }
    Ok(stepper.finish()?)
}
