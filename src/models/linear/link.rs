//! Link functions, and operations on the predictions of several classes.

use crate::base::exp;
use crate::base::prelude::*;

/// The function that maps the mean of a target to its linear prediction.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Link {
    Identity,
    Logit,
    Log,
    Softmax,
}

/// ln Σₖ exp(zₖ) = `max_logit` + `remainder`. Kept apart, the two terms do not cancel in a small loss.
pub(crate) struct LogSumExp {
    pub max_logit: f64,
    pub remainder: f64,
}

/// Replaces `logits` by probabilities.
#[inline(always)]
pub(crate) fn apply_softmax(logits: &mut [f64]) -> LogSumExp {
    let argmax =
        (0..logits.len()).fold(0, |best, k| if logits[k] > logits[best] { k } else { best });
    let max_logit = logits[argmax];
    logits.iter_mut().for_each(|entry| *entry = exp(*entry - max_logit));
    // The term at `argmax` is exactly 1, which `ln_1p` adds without rounding the others.
    let other_terms: f64 = logits[..argmax].iter().chain(&logits[argmax + 1..]).sum();
    let normalizer = (1.0 + other_terms).recip();
    logits.iter_mut().for_each(|entry| *entry *= normalizer);
    LogSumExp { max_logit, remainder: Float::ln_1p(other_terms) }
}

/// Subtracts the mean over the classes, which changes no probability.
pub(super) fn subtract_class_mean(classes: &mut [f64]) {
    let mean = classes.iter().sum::<f64>() / classes.len() as f64;
    classes.iter_mut().for_each(|entry| *entry -= mean);
}
