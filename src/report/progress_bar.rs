//! A progress bar on the terminal.

use crate::base::BoxError;
use crate::base::prelude::*;
use crate::driver::{Observer, Progress};
use crate::solver::STEP_TOLERANCE;
use core::ops::ControlFlow;
use core::time::Duration;
use indicatif::{ProgressDrawTarget, ProgressFinish, ProgressStyle};

const LENGTH: u64 = 10_000;

/// An observer that draws a bar on standard error, with the value and the time left. It does
/// nothing unless that is a terminal.
///
/// The bar follows the budget that is nearest to running out, or the gradient's fall towards
/// convergence if that is further along.
///
/// ```
/// use thalweg::{Optimizer, ProgressBar, minimize_with};
///
/// minimize_with(|x: &[f64]| x[0] * x[0], [8.0], Optimizer::vanilla(1e-3), ProgressBar::new())?;
/// # Ok::<(), thalweg::Error>(())
/// ```
#[derive(Debug)]
pub struct ProgressBar {
    /// `None` when there is no terminal.
    bar: Option<indicatif::ProgressBar>,
    /// Cheap steps are sampled, since even reading the clock would slow them.
    period: u64,
    last_look: Duration,
}

impl ProgressBar {
    /// A bar for one run.
    pub fn new() -> Self {
        Self::drawing_to(ProgressDrawTarget::stderr())
    }

    fn drawing_to(target: ProgressDrawTarget) -> Self {
        let bar = (!target.is_hidden()).then(|| {
            let style = ProgressStyle::with_template("{wide_bar} {msg}, {eta} left")
                .unwrap_or_else(|_| ProgressStyle::default_bar());
            indicatif::ProgressBar::with_draw_target(Some(LENGTH), target)
                .with_style(style)
                .with_finish(ProgressFinish::Abandon)
        });
        Self { bar, period: 1, last_look: Duration::ZERO }
    }
}

impl Default for ProgressBar {
    fn default() -> Self {
        Self::new()
    }
}

fn message<T: Scalar>(progress: &Progress<'_, T>) -> String {
    format!("step {}, value {:.6e}", progress.iterations, progress.value)
}

fn estimate_fraction_done<T: Scalar>(progress: &Progress<'_, T>, elapsed: Duration) -> f64 {
    let options = &progress.state.options;
    let rules = &options.stopping_rules;
    let iterates = &progress.state.search.iterates;
    let divide = |count: u64, limit: Option<u64>| limit.map(|limit| count as f64 / limit as f64);
    let steps_per_epoch =
        options.batch_size.map_or(1, |size| options.structure.row_count.div_ceil(size)) as u64;
    let start_norm = iterates.start.gradient_norm.as_f64();
    let final_norm = rules.tolerance.unwrap_or(0.1 * STEP_TOLERANCE * start_norm);
    let fractions = [
        divide(progress.iterations, rules.max_iterations),
        divide(
            progress.iterations,
            rules.max_epochs.map(|epochs| epochs.saturating_mul(steps_per_epoch)),
        ),
        divide(progress.evaluations, rules.max_evaluations),
        rules.max_time.map(|time| elapsed.div_duration_f64(time)),
        // The gradient of a converging run falls by about the same factor in equal times.
        options.batch_size.is_none().then(|| {
            (start_norm / iterates.min_gradient_norm.as_f64()).log(start_norm / final_norm)
        }),
    ];
    fractions.into_iter().flatten().fold(0.0, f64::max).min(1.0)
}

impl<T: Scalar> Observer<T> for ProgressBar {
    #[inline]
    fn observe(&mut self, progress: &Progress<'_, T>) -> Result<ControlFlow<()>, BoxError> {
        if let Some(bar) = &self.bar
            && progress.iterations & (self.period - 1) == 0
        {
            let elapsed = bar.elapsed();
            let is_soon = elapsed.saturating_sub(self.last_look) < Duration::from_millis(10);
            self.period =
                if is_soon { (2 * self.period).min(1 << 14) } else { (self.period / 2).max(1) };
            self.last_look = elapsed;
            bar.set_position((estimate_fraction_done(progress, elapsed) * LENGTH as f64) as u64);
            bar.set_message(message(progress));
        }
        Ok(ControlFlow::Continue(()))
    }

    fn finish(&mut self, progress: &Progress<'_, T>) -> Result<(), BoxError> {
        self.bar.iter().for_each(|bar| bar.finish_with_message(message(progress)));
        Ok(())
    }
}

#[test]
fn shows_the_value_and_the_share_of_the_budget() {
    let terminal = indicatif::InMemoryTerm::new(2, 80);
    let mut bar =
        ProgressBar::drawing_to(ProgressDrawTarget::term_like(Box::new(terminal.clone())));
    let mut halfway = None;
    let peek = |progress: &Progress| {
        if progress.iterations == 512 {
            halfway = Some(estimate_fraction_done(progress, Duration::ZERO));
        }
    };
    let optimizer = crate::driver::Optimizer::vanilla(1.0).max_iterations(1024);
    crate::driver::minimize_with(
        crate::autodiff::autodiff(|x| x[0]),
        [0.0],
        optimizer,
        (&mut bar, peek),
    )
    .unwrap();
    assert_eq!(halfway, Some(0.5));
    assert!(
        terminal.contents().ends_with("█ step 1024, value -1.024000e3, 0s left"),
        "{}",
        terminal.contents()
    );
    assert!(ProgressBar::drawing_to(ProgressDrawTarget::hidden()).bar.is_none());
}
