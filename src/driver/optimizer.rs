//! The settings of a run.

use super::method::Method;
use crate::base::prelude::*;
use crate::base::widened;
#[cfg(feature = "serde")]
use crate::checkpoint::Checkpoint;
use crate::evaluator::StoppingRules;
use crate::problem::get_range_ends;
use crate::rules::{Adagrad, Adam, AdamW, Momentum, Nesterov, Rate, RmsProp, UpdateRule, Vanilla};
use crate::solver::Solver;
use alloc::sync::Arc;
use core::ops::RangeBounds;

/// A method with its stopping rules and options. Settings are checked when a run starts.
///
/// With no stopping rule, a run goes on until it converges or fails; a run on batches also ends
/// when its loss levels off. Setting any `max_*` budget lifts both that and the safety cap.
///
/// ```
/// use thalweg::{Optimizer, minimize};
///
/// let optimizer = Optimizer::nesterov(0.9, 0.01).bounds([1.0], [5.0]).max_iterations(1000);
/// let solution = minimize(|x: &[f64]| x[0] * x[0], [4.0], optimizer)?;
/// assert_eq!(solution.x, [1.0]);
/// # Ok::<(), thalweg::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Optimizer<T: Scalar = f64> {
    pub(crate) method: Method<T>,
    pub(crate) stopping_rules: StoppingRules,
    pub(crate) batch_size: Option<usize>,
    pub(crate) full_pass_period: Option<u64>,
    pub(crate) seed: Option<u64>,
    pub(crate) clip: Option<f64>,
    pub(crate) bounds: Option<(Vec<f64>, Vec<f64>)>,
    /// Bounds on single variables, which override those.
    pub(crate) single_bounds: Vec<(usize, (f64, f64))>,
    pub(crate) l1: Option<Strength>,
    pub(crate) history: Option<usize>,
    #[cfg(feature = "serde")]
    pub(crate) checkpoint: Option<Checkpoint<T>>,
}

/// # Methods
impl<T: Scalar> Optimizer<T> {
    fn from_method(method: Method<T>) -> Self {
        Self {
            method,
            stopping_rules: StoppingRules::default(),
            batch_size: None,
            full_pass_period: None,
            seed: None,
            clip: None,
            bounds: None,
            single_bounds: Vec::new(),
            l1: None,
            history: None,
            #[cfg(feature = "serde")]
            checkpoint: None,
        }
    }

    /// The method for a function with no known rate, and the default.
    ///
    /// On [`residuals`](crate::residuals) it is Levenberg–Marquardt, and under [constraints](crate::constrained) SQP or
    /// the augmented Lagrangian method. [`Solution::method`](crate::Solution::method) says which method ran.
    ///
    /// Otherwise it is BFGS for few variables, and L-BFGS with a learnt scale for each variable if there are more.
    /// Up to 1,000 variables it changes to BFGS if L-BFGS proves slow.
    pub fn auto() -> Self {
        Self::from_method(Method::Auto)
    }

    /// Limited-memory BFGS (Liu and Nocedal, 1989), with a [`history`](Self::history) of 10.
    pub fn lbfgs() -> Self {
        Self::from_method(Method::Lbfgs)
    }

    /// BFGS, which keeps an n × n approximation of the Hessian. It takes up to 5,000 variables, and no constraints
    /// but bounds.
    ///
    /// ```
    /// use thalweg::{Optimizer, minimize};
    ///
    /// let solution = minimize(|x: &[f64]| (x[0] - 3.0).cosh(), [0.0], Optimizer::bfgs())?;
    /// assert!(solution.converged() && solution.method == "bfgs");
    /// # Ok::<(), thalweg::Error>(())
    /// ```
    pub fn bfgs() -> Self {
        Self::from_method(Method::Bfgs)
    }

    /// Levenberg–Marquardt (Moré, 1978). It takes only [`residuals`](crate::residuals), `autodiff_residuals` and
    /// `Curve`, with no constraints but bounds.
    ///
    /// ```
    /// use thalweg::{Optimizer, minimize, residuals};
    ///
    /// let root_of_two = residuals(1, |x: &[f64], r: &mut [f64]| r[0] = x[0] * x[0] - 2.0);
    /// let solution = minimize(root_of_two, [1.0], Optimizer::levenberg_marquardt())?;
    /// assert!((solution.x[0] - 2.0_f64.sqrt()).abs() < 1e-9);
    /// assert!(minimize(|x: &[f64]| x[0] * x[0], [1.0], Optimizer::levenberg_marquardt()).is_err());
    /// # Ok::<(), thalweg::Error>(())
    /// ```
    pub fn levenberg_marquardt() -> Self {
        Self::from_method(Method::LevenbergMarquardt)
    }

    /// Sequential quadratic programming (Powell, 1978), for [constraints](crate::constrained). It takes up to 2,000
    /// variables and constraints together, and no `l1`. If its linearised constraints are
    /// inconsistent or its line search fails, the run continues by the augmented Lagrangian method.
    ///
    /// ```
    /// use thalweg::{Optimizer, constrained, minimize};
    ///
    /// let on_a_line = constrained(|x: &[f64]| x[0] * x[0] + x[1] * x[1]).subject_to(|x: &[f64]| x[0] + x[1], 2.0..);
    /// let solution = minimize(on_a_line, [0.0, 3.0], Optimizer::sqp())?;
    /// assert!((solution.x[0] - 1.0).abs() < 1e-7 && solution.method == "sqp");
    /// # Ok::<(), thalweg::Error>(())
    /// ```
    pub fn sqp() -> Self {
        Self::from_method(Method::Sqp)
    }

    /// Your own method, of which each run takes a copy. It gets budgets, observers, bounds, checkpoints and the
    /// convergence test, but no constraints, batches, `l1` or [`Stepper`](crate::Stepper).
    ///
    /// ```
    /// # use thalweg::*;
    /// #[derive(Clone)]
    /// struct FixedRate;
    ///
    /// impl Solver for FixedRate {
    /// #   fn name(&self) -> &str { "example" }
    ///     fn step(&mut self, iterates: &mut Iterates, evaluator: &mut Evaluator) -> Result<StepOutcome, Interrupt> {
    ///         let current = iterates.current();
    ///         let x: Vec<f64> = current.x().iter().zip(current.gradient()).map(|(x, g)| x - 0.25 * g).collect();
    ///         let trial = evaluator.evaluate(&x)?;
    ///         Ok(iterates.accept(trial, 0.25))
    ///     }
    /// }
    ///
    /// let optimizer = Optimizer::from_solver(FixedRate).bound(0, 1.0..).max_evaluations(100);
    /// assert_eq!(minimize(|x: &[f64]| x[0] * x[0], [8.0], optimizer)?.x, [1.0]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn from_solver(solver: impl Solver<T> + Clone + Send + Sync + 'static) -> Self {
        let name = solver.name().into();
        Self::from_method(Method::Custom {
            name,
            copy_solver: Arc::new(move || Box::new(solver.clone())),
        })
    }

    /// Descent by any [`UpdateRule`]: your own, or a built-in one with other settings.
    pub fn new(rule: impl UpdateRule<T>, rate: impl Into<Rate>) -> Self {
        Self::from_method(Method::Rule {
            rule: Arc::new(rule),
            rate: rate.into(),
            batch_size: None,
        })
    }

    /// Gradient descent by the [`Vanilla`] rule.
    pub fn vanilla(rate: impl Into<Rate>) -> Self {
        Self::new(Vanilla, rate)
    }

    /// Descent with [`Momentum`]. `beta` is usually 0.9.
    pub fn momentum(beta: f64, rate: impl Into<Rate>) -> Self {
        Self::new(Momentum { beta }, rate)
    }

    /// Descent with [`Nesterov`] momentum. `beta` is usually 0.9.
    pub fn nesterov(beta: f64, rate: impl Into<Rate>) -> Self {
        Self::new(Nesterov { beta }, rate)
    }

    /// [`Adam`] with its default settings. The rate is usually 0.001.
    pub fn adam(rate: impl Into<Rate>) -> Self {
        Self::new(Adam::default(), rate)
    }

    /// [`AdamW`] with this weight decay, usually 0.01, and otherwise its default settings.
    pub fn adamw(decay: f64, rate: impl Into<Rate>) -> Self {
        Self::new(AdamW(Adam { weight_decay: decay, ..Adam::default() }), rate)
    }

    /// [`RmsProp`] with its default settings. The rate is usually 0.01 or less.
    pub fn rmsprop(rate: impl Into<Rate>) -> Self {
        Self::new(RmsProp::default(), rate)
    }

    /// [`Adagrad`] with its default settings.
    pub fn adagrad(rate: impl Into<Rate>) -> Self {
        Self::new(Adagrad::default(), rate)
    }

    /// Stochastic gradient descent: the [`Vanilla`] rule on one row at a time.
    pub fn sgd(rate: impl Into<Rate>) -> Self {
        Self::mini_batch(1, rate)
    }

    /// The [`Vanilla`] rule on batches of `size` rows.
    pub fn mini_batch(size: usize, rate: impl Into<Rate>) -> Self {
        Self::from_method(Method::Rule {
            rule: Arc::new(Vanilla),
            rate: rate.into(),
            batch_size: Some(size),
        })
    }
}

/// # Stopping rules
///
/// A run on batches checks `tolerance`, `target` and `patience` over all rows, after each epoch.
impl<T: Scalar> Optimizer<T> {
    /// Stops after this many steps. With batches, each batch is a step.
    pub fn max_iterations(mut self, iterations: u64) -> Self {
        self.stopping_rules.max_iterations = Some(iterations);
        self
    }

    /// Stops after this many passes through the rows. Without batches, each step is a pass.
    pub fn max_epochs(mut self, epochs: u64) -> Self {
        self.stopping_rules.max_epochs = Some(epochs);
        self
    }

    /// Never calls the objective, or any one constraint function, more often than this. A batch or a full pass counts
    /// as one call.
    pub fn max_evaluations(mut self, evaluations: u64) -> Self {
        self.stopping_rules.max_evaluations = Some(evaluations);
        self
    }

    /// Stops at the first evaluation due after this time.
    ///
    /// The start is always evaluated, and a run on batches ends with one pass over all rows.
    #[cfg(feature = "std")]
    pub fn max_time(mut self, time: core::time::Duration) -> Self {
        self.stopping_rules.max_time = Some(time);
        self
    }

    /// Converges once no gradient entry is larger than this, in place of the default test.
    pub fn tolerance(mut self, tolerance: f64) -> Self {
        self.stopping_rules.tolerance = Some(tolerance);
        self
    }

    /// Stops once the value is at most this.
    pub fn target(mut self, value: f64) -> Self {
        self.stopping_rules.target = Some(value);
        self
    }

    /// Stops after this many epochs with no new lowest value, and returns the best point.
    ///
    /// Without batches, each step is an epoch. With a [`Validation`](crate::Validation), its score
    /// takes the place of the value.
    pub fn patience(mut self, epochs: u64) -> Self {
        self.stopping_rules.max_epochs_without_improvement = Some(epochs);
        self
    }
}

/// # Options
impl<T: Scalar> Optimizer<T> {
    /// Steps on batches of this many rows of a [`FiniteSum`](crate::FiniteSum), reshuffled every
    /// epoch. The last batch may be short. Any other objective counts as one row.
    pub fn batch_size(self, size: usize) -> Self {
        Self { batch_size: Some(size), ..self }
    }

    /// On batches, takes the pass over all rows only after every so many epochs, and at the end. Only those
    /// passes are judged, scored and kept as the best. The default is 1.
    pub fn full_pass_every(self, epochs: u64) -> Self {
        Self { full_pass_period: Some(epochs), ..self }
    }

    /// Seeds the order of the rows, the directions of probes and a network's first weights. The default is 0.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed: Some(seed), ..self }
    }

    /// Scales down any gradient whose Euclidean length is above `norm`, before the rule sees it.
    pub fn clip(self, norm: f64) -> Self {
        Self { clip: Some(norm), ..self }
    }

    /// Keeps every evaluation within `lower[i] ≤ x[i] ≤ upper[i]`, and moves the start inside.
    ///
    /// A bound may be infinite. Equal bounds fix a variable.
    pub fn bounds(self, lower: impl AsRef<[T]>, upper: impl AsRef<[T]>) -> Self {
        Self { bounds: Some((widened(lower.as_ref()), widened(upper.as_ref()))), ..self }
    }

    /// Keeps one variable within a `range`, such as `0.0..` or `0.0..=1.0`, whatever
    /// [`bounds`](Self::bounds) says of it. The ends are always included. Calls chain.
    ///
    /// ```
    /// use thalweg::{Optimizer, minimize};
    ///
    /// let paraboloid = |x: &[f64]| x.iter().map(|x| (x + 1.0).powi(2)).sum::<f64>();
    /// let solution = minimize(paraboloid, [5.0; 3], Optimizer::auto().bound(0, 0.0..).fix(2, 7.0))?;
    /// assert_eq!([solution.x[0], solution.x[2]], [0.0, 7.0]);
    /// # Ok::<(), thalweg::Error>(())
    /// ```
    pub fn bound(mut self, variable: usize, range: impl RangeBounds<T>) -> Self {
        self.single_bounds.push((variable, get_range_ends(&range)));
        self
    }

    /// Holds one variable at `value`.
    pub fn fix(self, variable: usize, value: T) -> Self {
        self.bound(variable, value..=value)
    }

    /// Adds Σ strengthᵢ·|xᵢ| to the objective, and gives exact zeros where it wins.
    ///
    /// `strength` is one `f64`, or a slice, array or `Vec` with one per variable.
    pub fn l1(self, strength: impl Into<Strength>) -> Self {
        Self { l1: Some(strength.into()), ..self }
    }

    /// The number of steps that [`lbfgs`](Self::lbfgs) remembers, from 1 to 1,000.
    pub fn history(self, steps: usize) -> Self {
        Self { history: Some(steps), ..self }
    }

    /// Continues from a checkpoint. The start that you pass then only gives the number of variables.
    ///
    /// The objective, method, batch size, seed, bounds and `l1` must be as they were. The rate and
    /// the stopping rules may change, but not to or from [`Rate::auto`](crate::Rate::auto). Counts continue
    /// from the checkpoint's, but the clock restarts, and so does `patience` at another rate.
    ///
    /// The run first evaluates the objective at the stored point, and fails if it has changed. That call is not
    /// counted, since it repeats one that was.
    #[cfg(feature = "serde")]
    pub fn resume(self, checkpoint: Checkpoint<T>) -> Self {
        Self { checkpoint: Some(checkpoint), ..self }
    }
}

impl<T: Scalar> Default for Optimizer<T> {
    fn default() -> Self {
        Self::auto()
    }
}

/// The argument of [`Optimizer::l1`]: one strength for all variables, or one for each.
#[derive(Clone, Debug)]
pub struct Strength(pub(crate) Strengths);

#[derive(Clone, Debug)]
pub(crate) enum Strengths {
    Same(f64),
    Each(Vec<f64>),
}

impl From<f64> for Strength {
    fn from(strength: f64) -> Self {
        Self(Strengths::Same(strength))
    }
}

impl<T: Scalar> From<&[T]> for Strength {
    fn from(strengths: &[T]) -> Self {
        Self(Strengths::Each(widened(strengths)))
    }
}

impl<T: Scalar, const N: usize> From<[T; N]> for Strength {
    fn from(strengths: [T; N]) -> Self {
        strengths[..].into()
    }
}

impl<T: Scalar, const N: usize> From<&[T; N]> for Strength {
    fn from(strengths: &[T; N]) -> Self {
        strengths[..].into()
    }
}

impl<T: Scalar> From<Vec<T>> for Strength {
    fn from(strengths: Vec<T>) -> Self {
        strengths[..].into()
    }
}

impl<T: Scalar> From<&Vec<T>> for Strength {
    fn from(strengths: &Vec<T>) -> Self {
        strengths[..].into()
    }
}
