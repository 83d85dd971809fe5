//! Distributes the subtrees of a reduction among threads.

use super::pool::run_on_workers;
use super::split::{Split, compute_split_index, reduce_sequentially};
use std::sync::Mutex;

const MAX_TASKS: usize = 64;

/// One subtree of the reduction.
struct Task<S, R> {
    /// The length and the slices, until a worker claims them.
    input: Option<(usize, S)>,
    result: Option<R>,
}

/// [`reduce_sequentially`], with the same result, on all available threads.
pub(super) fn reduce_on_threads<S: Split, R: Send>(
    len: usize,
    slices: S,
    block_len: usize,
    kernel: &(dyn Fn(usize, S) -> R + Sync),
    merge: &(dyn Fn(R, R) -> R + Sync),
) -> R {
    let mut tasks = [const { Mutex::new(Task { input: None, result: None }) }; MAX_TASKS];
    let task_count = len.div_ceil(block_len).min(MAX_TASKS);
    let tasks = &mut tasks[..task_count];
    split_into_tasks(len, slices, block_len, tasks);
    run_on_workers(task_count, &|worker_index, worker_count| {
        // A worker starts at the same task in every pass, so that its data is still in that core's cache.
        let first_index = worker_index * task_count / worker_count;
        for task in tasks[first_index..].iter().chain(&tasks[..first_index]) {
            if let Ok(mut task) = task.try_lock()
                && let Some((len, slices)) = task.input.take()
            {
                task.result = Some(reduce_sequentially(len, slices, block_len, kernel, merge));
            }
        }
    });
    merge_results(tasks, merge)
}

/// Invariant: there are no more `tasks` than blocks. Halving both preserves it.
fn split_into_tasks<S: Split, R>(
    len: usize,
    slices: S,
    block_len: usize,
    tasks: &mut [Mutex<Task<S, R>>],
) {
    if let [task] = tasks {
        *task = Mutex::new(Task { input: Some((len, slices)), result: None });
        return;
    }
    let split_index = compute_split_index(len, block_len);
    let (left_slices, right_slices) = slices.split(split_index);
    let (left_tasks, right_tasks) = tasks.split_at_mut(tasks.len() / 2);
    split_into_tasks(split_index, left_slices, block_len, left_tasks);
    split_into_tasks(len - split_index, right_slices, block_len, right_tasks);
}

fn merge_results<S, R>(tasks: &mut [Mutex<Task<S, R>>], merge: &dyn Fn(R, R) -> R) -> R {
    if let [task] = tasks {
        let result = task.get_mut().ok().and_then(|task| task.result.take());
        return result.expect("a task has a result unless its thread has panicked");
    }
    let (left_tasks, right_tasks) = tasks.split_at_mut(tasks.len() / 2);
    merge(merge_results(left_tasks, merge), merge_results(right_tasks, merge))
}
