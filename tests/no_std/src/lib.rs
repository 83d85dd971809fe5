//! Compiles only if `std` is not linked, since `std` brings a panic handler of its own.
#![no_std]

use thalweg::{Error, Optimizer, Solution, minimize};

#[panic_handler]
fn halt(_: &core::panic::PanicInfo) -> ! {
    loop {
        core::hint::spin_loop();
    }
}

pub fn solve(start: f32) -> Result<Solution<f32>, Error> {
    minimize(|x: &[f32]| x[0] * x[0], [start], Optimizer::auto())
}
