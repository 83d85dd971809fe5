//! Validates an [`Optimizer`] against a problem, and chooses the solver.

use super::method::Method;
use super::optimizer::{Optimizer, Strengths};
use super::run::Run;
use super::state::{Phase, RunState, SearchState};
use crate::base::prelude::*;
use crate::base::{ErrorKind, check_non_negative, copied, filled, require, rounded};
use crate::evaluator::{EvaluatorState, ObserverInterest, RunOptions, StoppingRules};
use crate::problem::{Region, Structure, is_valid_range};
use crate::rules::{Update, Updater};
use crate::solver::{
    BoxedSolver, ConstrainedMethod, ConstrainedSolver, CustomSolver, DEFAULT_HISTORY, Iterates,
    LevenbergMarquardt, Newton, NewtonSubproblem, QuasiNewton, create_first_order_solver,
};
use alloc::sync::Arc;

const MAX_HISTORY: usize = 1000;

/// What a run is to solve, apart from the functions themselves.
pub(crate) struct RunSetup<'a, 'solver, T> {
    pub x0: &'a [T],
    pub structure: Structure,
    pub observer_interest: ObserverInterest,
    /// If this is given, `auto` takes Newton steps.
    pub newton_subproblem: Option<&'solver dyn NewtonSubproblem<T>>,
}

impl<T: Scalar> Optimizer<T> {
    /// A run that has evaluated nothing, or else the run in the checkpoint.
    pub(super) fn create_run<'solver>(
        &self,
        setup: RunSetup<'_, 'solver, T>,
    ) -> Result<Run<'solver, T>, Error> {
        let RunSetup { x0, structure, observer_interest, newton_subproblem } = setup;
        validate_point("the start", x0)?;
        structure.validate(x0.len())?;
        self.stopping_rules.validate::<T>()?;
        let options = RunOptions {
            region: Arc::new(self.create_region(x0.len())?),
            stopping_rules: self.stopping_rules.clone(),
            batch_size: self.get_batch_size()?.filter(|&size| size < structure.row_count),
            full_pass_period: self.get_full_pass_period()?,
            seed: self.seed.unwrap_or(0),
            observer_interest,
            structure,
        };
        let mut start = copied(x0)?;
        options.region.project(&mut start);
        let solver = self.create_solver(&start, &options, newton_subproblem)?;
        let evaluator = EvaluatorState::new(&options, &start)?;
        let iterates = Iterates::new(start, options.structure.constraints.len())?;
        let search = SearchState { iterates, solver, phase: Phase::Start, early_stopping: None };
        let state = RunState { method: self.method.clone(), options, evaluator, search };
        #[cfg(feature = "serde")]
        if let Some(checkpoint) = &self.checkpoint {
            return Run::new(super::resume::restore_run(checkpoint, state)?);
        }
        Run::new(state)
    }

    /// The one place where the kind of problem decides anything in the driver.
    fn create_solver<'solver>(
        &self,
        start: &[T],
        options: &RunOptions,
        newton_subproblem: Option<&'solver dyn NewtonSubproblem<T>>,
    ) -> Result<BoxedSolver<'solver, T>, Error> {
        let name = self.method.name();
        let variable_count = start.len();
        let has_constraints = !options.structure.constraints.is_empty();
        let has_residuals = options.structure.residuals.is_some();
        require!(
            !has_constraints || matches!(self.method, Method::Auto | Method::Sqp),
            "{name} cannot honour constraints; use Optimizer::auto() or sqp()"
        );
        if !matches!(self.method, Method::Rule { .. }) {
            self.refuse_rule_options()?;
        }
        let create_constrained = |method| -> Result<BoxedSolver<'solver, T>, Error> {
            let has_left_sqp = self.checkpoint_has("augmented") == Some(true);
            let method = if has_left_sqp { ConstrainedMethod::Multipliers } else { method };
            Ok(Box::new(ConstrainedSolver::new(method, start, options)?))
        };
        Ok(match (&self.method, newton_subproblem) {
            (Method::Auto, _) if has_constraints => create_constrained(ConstrainedMethod::Auto)?,
            (Method::Sqp, _) => create_constrained(ConstrainedMethod::Sqp)?,
            (Method::Auto | Method::LevenbergMarquardt, _) if has_residuals => {
                Box::new(LevenbergMarquardt::new(variable_count)?)
            }
            (Method::LevenbergMarquardt, _) => {
                let message = "levenberg_marquardt() needs the residuals of a sum of squares, but the objective gives only its value; state it by residuals, autodiff_residuals or Curve, or use auto()";
                return Err(ErrorKind::BadInput(message.into()).into());
            }
            (Method::Auto, Some(subproblem)) => {
                let has_left_newton = self.checkpoint_has("newton") == Some(false);
                Box::new(Newton::new(subproblem, variable_count, options, has_left_newton)?)
            }
            (Method::Auto, None) => Box::new(QuasiNewton::auto(variable_count, options)?),
            (Method::Bfgs, _) => Box::new(QuasiNewton::bfgs(variable_count)?),
            (Method::Lbfgs, _) => {
                Box::new(QuasiNewton::lbfgs(variable_count, self.get_history()?)?)
            }
            (Method::Rule { rule, .. }, _) => {
                let update = self.create_update(variable_count, options.region.clone())?;
                create_first_order_solver(rule, update, variable_count, options)?
            }
            (Method::Custom { copy_solver, .. }, _) => {
                require!(
                    options.region.l1.is_empty(),
                    "the solver {name} needs a smooth objective; remove l1, or use Optimizer::auto()"
                );
                Box::new(CustomSolver::new(copy_solver(), variable_count)?)
            }
        })
    }

    /// Whether the checkpoint has arrays under `name`. `None` if there is no checkpoint.
    #[cfg_attr(
        not(feature = "serde"),
        expect(unused_variables, reason = "there are no checkpoints")
    )]
    pub(crate) fn checkpoint_has(&self, name: &str) -> Option<bool> {
        #[cfg(feature = "serde")]
        return self.checkpoint.as_ref().map(|checkpoint| checkpoint.has(name));
        #[cfg(not(feature = "serde"))]
        None
    }

    /// The bare update for `len` variables, for a training loop of your own.
    ///
    /// # Errors
    ///
    /// If a setting is bad, or needs what only a whole run has: a method that is no update rule,
    /// [`Rate::auto`](crate::Rate::auto), a stopping rule, `batch_size` or `seed`.
    pub fn updater(&self, len: usize) -> Result<Updater<T>, Error> {
        require!(len > 0, "an updater needs at least one variable, but its length is 0");
        let update = self.create_update(len, Arc::new(self.create_region(len)?))?;
        self.get_batch_size()?;
        require!(
            self.stopping_rules == StoppingRules::default(),
            "an updater cannot honour stopping rules, since your loop decides when to stop; remove them, or use a Stepper"
        );
        require!(
            self.batch_size.is_none() && self.seed.is_none() && self.full_pass_period.is_none(),
            "an updater cannot honour batch_size, seed or full_pass_every, since your loop picks the rows; remove them, or use a Stepper"
        );
        let mut updater =
            Updater { state: update.first_state(len)?, update, len, part: Default::default() };
        updater.set_rate(updater.update.rate.clone())?;
        #[cfg(feature = "serde")]
        if let Some(checkpoint) = &self.checkpoint {
            super::resume::restore_updater(checkpoint, &mut updater)?;
        }
        Ok(updater)
    }

    fn create_update(
        &self,
        variable_count: usize,
        region: Arc<Region>,
    ) -> Result<Update<T>, Error> {
        let name = self.method.name();
        let Method::Rule { rule, rate, .. } = &self.method else {
            let message =
                format!("{name}() needs values, which an updater never sees; use a Stepper");
            return Err(ErrorKind::BadInput(message).into());
        };
        require!(
            self.history.is_none(),
            "history applies only to lbfgs(), not to {name}; remove it"
        );
        Update::new(rule.clone(), rate.clone(), self.clip, region, variable_count)
    }

    fn get_batch_size(&self) -> Result<Option<usize>, Error> {
        let Method::Rule { batch_size, .. } = self.method else { return Ok(None) };
        let size = self.batch_size.or(batch_size);
        require!(size != Some(0), "the batch size must be at least 1, but it is 0");
        Ok(size)
    }

    fn get_full_pass_period(&self) -> Result<u64, Error> {
        let Some(period) = self.full_pass_period else { return Ok(1) };
        require!(
            (1..=1 << 32).contains(&period),
            "full_pass_every must be from 1 to 2³² epochs, but it is {period}"
        );
        require!(
            self.get_batch_size()?.is_some(),
            "full_pass_every applies only to runs on batches; remove it, or set batch_size"
        );
        Ok(period)
    }

    /// Refuses the options that a method which is no update rule cannot honour.
    fn refuse_rule_options(&self) -> Result<(), Error> {
        let name = self.method.name();
        require!(
            self.batch_size.is_none(),
            "{name}() needs all rows at every step; remove batch_size, or use mini_batch or adam"
        );
        require!(self.clip.is_none(), "{name}() chooses its own step lengths; remove clip");
        require!(
            self.history.is_none() || matches!(self.method, Method::Lbfgs),
            "{name}() chooses its own history; remove it, or use lbfgs()"
        );
        Ok(())
    }

    fn get_history(&self) -> Result<usize, Error> {
        let history = self.history.unwrap_or(DEFAULT_HISTORY);
        require!(
            (1..=MAX_HISTORY).contains(&history),
            "the history must be from 1 to {MAX_HISTORY} steps, but it is {history}"
        );
        Ok(history)
    }

    /// The validated bounds and L1 penalty.
    pub(crate) fn create_region(&self, variable_count: usize) -> Result<Region, Error> {
        let (lower, upper) = self.collect_bounds(variable_count)?;
        for (i, (&lower, &upper)) in lower.iter().zip(&upper).enumerate() {
            require!(
                is_valid_range(lower, upper),
                "the bounds of variable {i}, {lower:?} and {upper:?}, hold no number; give the lower bound first"
            );
        }
        let l1 = self.collect_l1_strengths(variable_count)?;
        Ok(match lower.iter().chain(&upper).any(|bound| bound.is_finite()) {
            true => Region { lower, upper, l1 },
            false => Region { l1, ..Region::default() },
        })
    }

    /// The lower and upper bounds. Both are empty if none was set.
    fn collect_bounds(&self, variable_count: usize) -> Result<(Vec<f64>, Vec<f64>), Error> {
        let (mut lower, mut upper) = match &self.bounds {
            Some((lower, upper)) => {
                require!(
                    lower.len() == variable_count && upper.len() == variable_count,
                    "the bounds have lengths {} and {}, but there are {variable_count} variables; give one of each per variable",
                    lower.len(),
                    upper.len()
                );
                (copied(lower)?, copied(upper)?)
            }
            None if self.single_bounds.is_empty() => (Vec::new(), Vec::new()),
            None => {
                (filled(f64::NEG_INFINITY, variable_count)?, filled(f64::INFINITY, variable_count)?)
            }
        };
        for &(i, range) in &self.single_bounds {
            require!(
                i < variable_count,
                "variable {i} is bounded or fixed, but there are only {variable_count}; count from 0"
            );
            (lower[i], upper[i]) = range;
        }
        Ok((lower, upper))
    }

    /// The L1 strengths, rounded to `T`. Empty if all are zero.
    fn collect_l1_strengths(&self, variable_count: usize) -> Result<Vec<f64>, Error> {
        let mut strengths = match self.l1.as_ref().map(|l1| &l1.0) {
            None => return Ok(Vec::new()),
            Some(Strengths::Same(strength)) => filled(*strength, variable_count)?,
            Some(Strengths::Each(strengths)) => copied(strengths)?,
        };
        require!(
            strengths.len() == variable_count,
            "l1 has length {}, but there are {variable_count} variables; give one strength, or one per variable",
            strengths.len()
        );
        for strength in &mut strengths {
            check_non_negative::<T>("an l1 strength", *strength)?;
            *strength = rounded::<T>(*strength);
        }
        Ok(if strengths.iter().any(|&strength| strength > 0.0) { strengths } else { Vec::new() })
    }
}

/// Refuses a point that is empty or not finite. `name` is its name in the message.
pub(crate) fn validate_point<T: Scalar>(name: &str, x: &[T]) -> Result<(), Error> {
    require!(!x.is_empty(), "{name} is empty; give it one value per variable");
    for (i, entry) in x.iter().enumerate() {
        require!(entry.is_finite(), "entry {i} of {name} is {entry}; every entry must be finite");
    }
    Ok(())
}
