//! The driver and the methods, compiled once in this crate for each float type.
//!
//! Generic code is compiled in the crate that instantiates it. Calling it through these statics keeps it out of the
//! user's crate, which then compiles only its closures and the fast path of the rules that it names.

use super::main_loop::RunEvent;
use super::optimizer::Optimizer;
use super::run::{Run, RunResult};
use super::setup::RunSetup;
use crate::base::prelude::*;
use crate::evaluator::ProblemFunctions;
use core::any::Any;

type CreateRun<T> =
    for<'solver> fn(&Optimizer<T>, RunSetup<'_, 'solver, T>) -> Result<Run<'solver, T>, Error>;

pub(super) struct CompiledDriver<T: Scalar> {
    pub create_run: CreateRun<T>,
    pub advance: fn(&mut Run<'_, T>, Option<&mut ProblemFunctions<'_, T>>) -> RunEvent,
    pub into_result: fn(Run<'_, T>, Option<&mut ProblemFunctions<'_, T>>) -> RunResult<T>,
}

static F32_DRIVER: CompiledDriver<f32> = CompiledDriver::INSTANCE;
static F64_DRIVER: CompiledDriver<f64> = CompiledDriver::INSTANCE;

impl<T: Scalar> CompiledDriver<T> {
    const INSTANCE: Self = Self {
        create_run: |optimizer, setup| optimizer.create_run(setup),
        advance: |run, functions| run.advance(functions),
        into_result: |run, functions| run.into_result(functions),
    };

    #[inline(always)]
    pub fn get() -> &'static Self {
        let driver: &dyn Any =
            if size_of::<T>() == size_of::<f32>() { &F32_DRIVER } else { &F64_DRIVER };
        driver.downcast_ref().expect("`Scalar` is sealed to f32 and f64")
    }
}
