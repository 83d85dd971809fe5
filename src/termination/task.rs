//! Lets the check be written as straight-line code, though its evaluations are made by whoever
//! owns the loop: it is a future that suspends at each one. Its rarer parts are boxed, so that a
//! routine check has little state to move.

use crate::base::prelude::*;
use crate::base::{narrow, widen};
use crate::evaluator::{DerivativeOrder, Evaluator, Interrupt, Point};
use alloc::sync::Arc;
use core::future::{Future, poll_fn};
use core::pin::Pin;
use core::task::{Context, Poll, Waker};
use spin::Mutex;

/// A point on its way out and, in its place, the gradient on its way back.
#[derive(Default)]
struct Exchange {
    vector: Vec<f64>,
    want: DerivativeOrder,
    value: f64,
}

/// The two sides take turns, so the lock is never contended.
#[derive(Clone, Default)]
pub(crate) struct Channel(Arc<Mutex<Exchange>>);

impl Channel {
    /// The value and gradient at `point`. The gradient may be NaN if it is not wanted.
    pub(super) async fn evaluate(&self, point: Vec<f64>, want: DerivativeOrder) -> (f64, Vec<f64>) {
        *self.0.lock() = Exchange { vector: point, want, value: f64::NAN };
        let mut is_sent = false;
        poll_fn(|_| {
            if core::mem::replace(&mut is_sent, true) { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
        let Exchange { vector, value, .. } = core::mem::take(&mut *self.0.lock());
        (value, vector)
    }
}

pub(crate) struct Task<R> {
    channel: Channel,
    future: Pin<Box<dyn Future<Output = R> + Send + Sync>>,
    /// The derivatives that the probe under evaluation needs, if there is one.
    pending_order: Option<DerivativeOrder>,
}

impl<R> Task<R> {
    pub(super) fn new(
        channel: Channel,
        work: impl Future<Output = R> + Send + Sync + 'static,
    ) -> Self {
        Self { future: Box::pin(work), channel, pending_order: None }
    }

    /// Runs to the result, with `probe` as each point to evaluate. `transform` turns its value and gradient into
    /// those of the function under test. After an interrupt, a second call continues.
    pub fn run<T: Scalar>(
        &mut self,
        probe: &mut Point<T>,
        evaluator: &mut Evaluator<'_, '_, T>,
        transform: impl Fn(&mut Point<T>, T) -> T,
    ) -> Result<R, Interrupt> {
        loop {
            let order = match self.pending_order {
                Some(order) => order,
                None => {
                    let context = &mut Context::from_waker(Waker::noop());
                    if let Poll::Ready(result) = self.future.as_mut().poll(context) {
                        return Ok(result);
                    }
                    let exchange = self.channel.0.lock();
                    narrow(&exchange.vector, &mut probe.x);
                    *self.pending_order.insert(exchange.want)
                }
            };
            let value = evaluator.evaluate_probe(probe, order)?;
            self.pending_order = None;
            let mut exchange = self.channel.0.lock();
            exchange.value = transform(probe, value).as_f64();
            widen(&probe.gradient, &mut exchange.vector);
        }
    }
}
