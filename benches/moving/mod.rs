//! The memory limit: a SIMD loop that reads and writes what an update does, and only adds.

use fearless_simd::{Level, dispatch};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use thalweg::Scalar;

const CACHE_LINE: usize = 64;

/// Room for up to two `buffers` of state, each of `len` values.
pub fn room<T: Scalar>(buffers: usize, len: usize) -> Vec<T> {
    vec![T::zero(); buffers * len + CACHE_LINE]
}

/// As in the crate, the state in `room` is in line with `x`, and no store straddles a cache line.
pub fn move_bytes<T: Scalar>(x: &mut [T], gradient: &[T], room: &mut [T], threaded: bool) {
    let gap = x.as_ptr().addr().wrapping_sub(room.as_ptr().addr()) % CACHE_LINE;
    let len = room.len() - CACHE_LINE;
    let state = &mut room[gap / size_of::<T>()..][..len];
    let (first, second) = state.split_at_mut(state.len().min(x.len()));
    share(x, gradient, [first, second], if threaded { rayon::current_num_threads() } else { 1 });
}

fn share<T: Scalar>(x: &mut [T], gradient: &[T], [m, v]: [&mut [T]; 2], threads: usize) {
    let at = match threads {
        1 => x.as_ptr().align_offset(CACHE_LINE).min(x.len()),
        _ => x.len() / threads,
    };
    let (x, gradient) = (x.split_at_mut(at), gradient.split_at(at));
    let (m, v) = (m.split_at_mut(at.min(m.len())), v.split_at_mut(at.min(v.len())));
    if threads == 1 {
        add(x.0, gradient.0, m.0, v.0);
        return dispatch!(Level::new(), _ => add(x.1, gradient.1, m.1, v.1));
    }
    // The caller takes a share and stays awake, as it does in the crate.
    let rest_is_done = AtomicBool::new(false);
    rayon::in_place_scope(|scope| {
        scope.spawn(|_| {
            share(x.1, gradient.1, [m.1, v.1], threads - 1);
            rest_is_done.store(true, Relaxed);
        });
        share(x.0, gradient.0, [m.0, v.0], 1);
        while !rest_is_done.load(Relaxed) {
            std::thread::yield_now();
        }
    });
}

#[inline(always)]
fn add<T: Scalar>(x: &mut [T], gradient: &[T], m: &mut [T], v: &mut [T]) {
    let pairs = x.iter_mut().zip(gradient);
    if m.is_empty() {
        for (x, &g) in pairs {
            *x += g;
        }
    } else if v.is_empty() {
        for ((x, &g), m) in pairs.zip(m) {
            (*x, *m) = (*x + g, *m + g);
        }
    } else {
        for (((x, &g), m), v) in pairs.zip(m).zip(v) {
            (*x, *m, *v) = (*x + g, *m + g, *v + g);
        }
    }
}
