//! The worker threads of a caller: those of its rayon pool if it is in one, or else the crate's own.
//!
//! Rayon's global pool is never used from outside. Its threads may all be blocked, even on the
//! caller, and it panics if it cannot start them.

use crate::base::can_allocate;
use crate::base::prelude::*;
use core::cell::Cell;
use core::ops::Range;
use rayon::{Scope, ThreadPool, ThreadPoolBuilder, Yield};
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed};
use std::sync::{LazyLock, Mutex, TryLockError};
use std::{io, process, thread};

/// The memory that must be free for one more thread. One that runs out as it starts aborts.
const MIN_FREE_BYTES: usize = 64 << 20;

/// How many times a caller from outside the pool yields to the workers before it sleeps.
const MAX_YIELDS: usize = 256;

/// `None` if its threads could not be started.
static OWN_POOL: LazyLock<Option<ThreadPool>> = LazyLock::new(|| {
    let mut started = Vec::new();
    let builder = ThreadPoolBuilder::new().spawn_handler(|worker| {
        if !can_allocate(MIN_FREE_BYTES) {
            return Err(io::ErrorKind::OutOfMemory.into());
        }
        let builder = thread::Builder::new().name(format!("thalweg-{}", worker.index()));
        builder.spawn(|| worker.run()).map(|handle| started.push(handle))
    });
    // Joining the threads of a failed pool frees their stacks for the run.
    builder.build().map_err(|_| started.into_iter().for_each(|handle| drop(handle.join()))).ok()
});

/// The id of the process that first asked for [`OWN_POOL`], or 0.
static POOL_PROCESS_ID: AtomicU32 = AtomicU32::new(0);

/// Returns the crate's pool, unless its threads could not start or belong to a parent process.
///
/// `fork` copies the pool's state but none of its threads, so a child that queued a job would wait
/// forever. The id is set before the pool is built, which also covers a `fork` during the build.
fn get_own_pool() -> Option<&'static ThreadPool> {
    if cfg!(unix) {
        let process_id = process::id();
        let claim = POOL_PROCESS_ID.compare_exchange(0, process_id, Relaxed, Relaxed);
        if claim.is_err_and(|owner_id| owner_id != process_id) {
            return None;
        }
    }
    OWN_POOL.as_ref()
}

/// Held while the crate's pool serves a caller, so that none queues behind another's objective.
static POOL_LOCK: Mutex<()> = Mutex::new(());

std::thread_local! {
    /// Whether this thread is running as a worker. The others are then busy, so a nested pass is sequential.
    static IS_WORKER: Cell<bool> = const { Cell::new(false) };
}

/// The threads that can work on one pass.
pub(crate) fn get_thread_count() -> usize {
    match rayon::current_thread_index() {
        _ if IS_WORKER.get() => 1,
        Some(_) => rayon::current_num_threads(),
        None => get_own_pool().map_or(1, ThreadPool::current_num_threads),
    }
}

/// Calls `work(worker_index, worker_count)` on up to `max_workers` threads. Any one call must be able to finish
/// all tasks.
///
/// The caller is worker 0. If it slept, waking the pool and then the caller again would cost more
/// than threads save on vectors of a megabyte or two.
pub(super) fn run_on_workers(max_workers: usize, work: &(dyn Fn(usize, usize) + Sync)) {
    let worker_count = get_thread_count().min(max_workers);
    let group = &WorkerGroup { work, worker_count, busy_count: AtomicUsize::new(worker_count) };
    if rayon::current_thread_index().is_some() {
        // Rayon's own wait would take up the pool's other jobs, and one of those may block.
        return rayon::in_place_scope(|scope| {
            group.run_workers(scope, 0..worker_count);
            while group.is_busy() {
                if rayon::yield_local() != Some(Yield::Executed) {
                    thread::yield_now();
                }
            }
        });
    }
    match (get_own_pool(), POOL_LOCK.try_lock()) {
        (Some(pool), Ok(_) | Err(TryLockError::Poisoned(_))) => pool.in_place_scope(|scope| {
            group.run_workers(scope, 0..worker_count);
            (0..MAX_YIELDS).take_while(|_| group.is_busy()).for_each(|_| thread::yield_now());
        }),
        _ => work(0, 1),
    }
}

struct WorkerGroup<'a> {
    work: &'a (dyn Fn(usize, usize) + Sync),
    worker_count: usize,
    busy_count: AtomicUsize,
}

impl<'a> WorkerGroup<'a> {
    /// Runs the first of `worker_indices`, after spawning the rest along a binary tree.
    fn run_workers(&'a self, scope: &Scope<'a>, mut worker_indices: Range<usize>) {
        let _guard =
            CompletionGuard { busy_count: &self.busy_count, was_worker: IS_WORKER.replace(true) };
        while worker_indices.len() > 1 {
            let upper = worker_indices.start.midpoint(worker_indices.end)..worker_indices.end;
            worker_indices.end = upper.start;
            scope.spawn(|scope| self.run_workers(scope, upper));
        }
        (self.work)(worker_indices.start, self.worker_count);
    }

    fn is_busy(&self) -> bool {
        self.busy_count.load(Relaxed) > 0
    }
}

/// Marks a worker as finished, even if its work panics.
struct CompletionGuard<'a> {
    busy_count: &'a AtomicUsize,
    was_worker: bool,
}

impl Drop for CompletionGuard<'_> {
    fn drop(&mut self) {
        IS_WORKER.set(self.was_worker);
        self.busy_count.fetch_sub(1, Relaxed);
    }
}
