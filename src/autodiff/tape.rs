//! The record of a computation, and the sweep back over it.
//!
//! A `Var` carries its own slope with respect to one node of the tape. A function of one `Var` then
//! only changes that slope, and only an operation that joins two nodes is recorded.

use crate::base::prelude::*;
use crate::base::{BoxError, out_of_memory, reserve};
use core::cell::{Cell, RefCell};
use core::mem::{swap, take};
use core::ops::Range;
use core::sync::atomic::{AtomicUsize, Ordering};

/// A number that [`autodiff`](crate::autodiff) can differentiate.
///
/// It mixes with `f64` in arithmetic and comparisons, has `f64`'s maths functions, can be summed,
/// and implements [`num_traits::Float`]. `Var::from(2.0)` is a constant. Comparisons read the value
/// alone, but `is_zero` and `is_one` hold only for constants, so that generic shortcuts drop no derivative.
///
/// A `Var` belongs to the call that it came from. If one from an earlier call, an outer call or
/// another thread's call reaches the result, or two are joined on another thread, the call fails.
/// Use [`value`](Self::value) to carry a number across.
///
/// ```
/// use thalweg::{Objective, Var, autodiff};
///
/// let mut neuron = autodiff(|w| (Var::dot(&w[..2], &[3.0, 4.0]) + w[2]).relu());
/// let mut gradient = [0.0; 3];
/// assert_eq!(neuron.value_and_gradient(&[1.0, 2.0, -6.0], &mut gradient)?, 5.0);
/// assert_eq!(gradient, [3.0, 4.0, 1.0]);
/// # Ok::<(), thalweg::BoxError>(())
/// ```
#[derive(Clone, Copy, Default)]
pub struct Var {
    pub(super) value: f64,
    slope: f64,
    node: u32,
    /// Which recording the node is in. No two recordings in a process share a stamp.
    stamp: usize,
}

const CONSTANT: usize = 0;
/// Stamps that no recording has, for results that cannot be differentiated.
const FOREIGN: usize = usize::MAX - 1;
const UNEQUAL_LENGTHS: usize = usize::MAX;

static LAST_STAMP: AtomicUsize = AtomicUsize::new(CONSTANT);

#[derive(Clone, Copy)]
pub(super) struct Node {
    /// For a sum, [`SUM`] and its number among the tape's sums.
    parents: [u32; 2],
    slopes: [f64; 2],
}

const SUM: u32 = u32::MAX;

/// A parent, and the slope with respect to it.
type GradientTerm = (u32, f64);

#[derive(Default)]
pub(super) struct Tape {
    stamp: usize,
    /// The number of the first node that is stored. The inputs come before it, and any forgotten nodes.
    pub first: usize,
    pub nodes: Vec<Node>,
    /// The terms of all sums, and where each sum's are.
    terms: Vec<GradientTerm>,
    sums: Vec<Range<usize>>,
    /// The number of values that could not be allocated. No buffer grows after that.
    refused_len: Option<usize>,
}

#[derive(Default)]
struct Buffers {
    /// While a recording lasts, this holds the tape that it displaced.
    tape: Tape,
    inputs: Vec<Var>,
    adjoints: Vec<f64>,
}

std::thread_local! {
    static ACTIVE: RefCell<Tape> = const { RefCell::new(Tape { stamp: CONSTANT, first: 0, nodes: Vec::new(), terms: Vec::new(), sums: Vec::new(), refused_len: None }) };
    static TERMS: Cell<Vec<GradientTerm>> = const { Cell::new(Vec::new()) };
    static SPARE: Cell<Option<Buffers>> = const { Cell::new(None) };
}

/// The chain rule. What has no effect stays without effect, even if its own slope is infinite.
#[inline(always)]
pub(super) fn through(outer: f64, inner: f64) -> f64 {
    if outer == 0.0 { 0.0 } else { outer * inner }
}

impl From<f64> for Var {
    #[inline]
    fn from(value: f64) -> Self {
        Self { value, slope: 0.0, node: 0, stamp: CONSTANT }
    }
}

impl Var {
    /// The number itself. No gradient flows through it.
    #[inline]
    pub fn value(self) -> f64 {
        self.value
    }

    #[inline(always)]
    pub(super) fn is_constant(self) -> bool {
        self.stamp == CONSTANT
    }

    pub(super) fn of_unequal_lengths() -> Self {
        Self { stamp: UNEQUAL_LENGTHS, ..f64::NAN.into() }
    }

    /// A function of `self` with this value and slope.
    #[inline(always)]
    pub(super) fn chain(self, value: f64, slope: f64) -> Self {
        Self { value, slope: through(slope, self.slope), ..self }
    }

    /// A function of `a` and `b` with this value and these slopes.
    #[inline(always)]
    pub(super) fn join(value: f64, (a, by_a): (Self, f64), (b, by_b): (Self, f64)) -> Self {
        let (a, b) = (a.chain(value, by_a), b.chain(value, by_b));
        if b.is_constant() {
            return a;
        } else if a.is_constant() {
            return b;
        } else if (a.stamp, a.node) == (b.stamp, b.node) {
            return Self { slope: a.slope + b.slope, ..a };
        }
        match record(a.stamp, b.stamp, [a.node, b.node], a.slope, b.slope) {
            Some(node) => Self { value, slope: 1.0, node, stamp: a.stamp },
            None => Self { stamp: a.stamp.max(b.stamp).max(FOREIGN), ..a },
        }
    }

    /// The sum of the `terms`, as one node. A sum within a term finds the spare list taken, and makes its own.
    #[inline]
    pub(super) fn sum_of(terms: impl Iterator<Item = Self>) -> Self {
        let mut list = TERMS.try_with(Cell::take).unwrap_or_default();
        // Passed by value, these stay in registers.
        let (value, stamp) = terms.fold(
            (0.0, CONSTANT),
            #[inline(always)]
            |(value, stamp), term| {
                if term.is_constant() {
                    return (value + term.value, stamp);
                }
                if list.len() == list.capacity() && !grow_terms(&mut list) {
                    return (value + term.value, stamp.max(FOREIGN));
                }
                list.push((term.node, term.slope));
                let is_alike = stamp == CONSTANT || stamp == term.stamp;
                (
                    value + term.value,
                    if is_alike { term.stamp } else { stamp.max(term.stamp).max(FOREIGN) },
                )
            },
        );
        let mut sum = Self { stamp, ..value.into() };
        if let [(node, slope)] = list[..] {
            (sum.node, sum.slope) = (node, slope);
        } else if !list.is_empty() {
            match ACTIVE.try_with(|tape| tape.borrow_mut().push_sum(sum.stamp, &list)) {
                Ok(Some(node)) => (sum.node, sum.slope) = (node, 1.0),
                _ => sum.stamp = sum.stamp.max(FOREIGN),
            }
        }
        list.clear();
        let _ = TERMS.try_with(|spare| spare.set(list));
        sum
    }
}

/// Adds a node to the active tape, if both parents are on it. The arguments all fit in registers.
#[inline(never)]
fn record(
    stamp: usize,
    other_stamp: usize,
    parents: [u32; 2],
    by_a: f64,
    by_b: f64,
) -> Option<u32> {
    let push = |tape: &RefCell<Tape>| {
        let tape = &mut *tape.borrow_mut();
        let node = tape.next_node().filter(|_| stamp == tape.stamp && other_stamp == tape.stamp)?;
        ensure_capacity(&mut tape.nodes, 1, &mut tape.refused_len)?;
        tape.nodes.push(Node { parents, slopes: [by_a, by_b] });
        Some(node)
    };
    ACTIVE.try_with(push).ok()?
}

/// Ensures capacity for `additional` values, or records the failure in `refused_len`.
#[inline(always)]
fn ensure_capacity<V>(
    values: &mut Vec<V>,
    additional: usize,
    refused_len: &mut Option<usize>,
) -> Option<()> {
    if values.capacity() - values.len() >= additional {
        return Some(());
    }
    if refused_len.is_none() && values.try_reserve(additional).is_err() {
        *refused_len = Some(additional.max(values.len()));
    }
    refused_len.is_none().then_some(())
}

/// Makes capacity for one more term of a sum. A failure is recorded on the active tape.
#[cold]
fn grow_terms(terms: &mut Vec<GradientTerm>) -> bool {
    let grow = |tape: &RefCell<Tape>| ensure_capacity(terms, 1, &mut tape.borrow_mut().refused_len);
    matches!(ACTIVE.try_with(grow), Ok(Some(())))
}

impl Tape {
    #[inline(always)]
    fn next_node(&self) -> Option<u32> {
        u32::try_from(self.first + self.nodes.len()).ok().filter(|&node| node != SUM)
    }

    #[inline]
    fn push_sum(&mut self, stamp: usize, terms: &[GradientTerm]) -> Option<u32> {
        let node = self.next_node().filter(|_| stamp == self.stamp)?;
        ensure_capacity(&mut self.nodes, 1, &mut self.refused_len)?;
        ensure_capacity(&mut self.sums, 1, &mut self.refused_len)?;
        ensure_capacity(&mut self.terms, terms.len(), &mut self.refused_len)?;
        self.nodes.push(Node { parents: [SUM, self.sums.len() as u32], slopes: [0.0; 2] });
        self.sums.push(self.terms.len()..self.terms.len() + terms.len());
        self.terms.extend_from_slice(terms);
        Some(node)
    }

    /// Visits a node's parents, with its slope with respect to each.
    #[inline(always)]
    pub fn for_each_parent(
        &self,
        Node { parents, slopes }: &Node,
        mut visit: impl FnMut(usize, f64),
    ) {
        if parents[0] == SUM {
            let terms = &self.terms[self.sums[parents[1] as usize].clone()];
            return terms.iter().for_each(|&(parent, slope)| visit(parent as usize, slope));
        }
        visit(parents[0] as usize, slopes[0]);
        visit(parents[1] as usize, slopes[1]);
    }

    /// The most parents that all nodes have together.
    #[inline]
    pub fn edges(&self) -> usize {
        2 * self.nodes.len() + self.terms.len()
    }

    #[inline]
    fn clear(&mut self) {
        self.nodes.clear();
        self.terms.clear();
        self.sums.clear();
        self.refused_len = None;
    }

    /// The node that `output` is a function of, and its slope. `None` for a constant.
    #[inline]
    pub fn locate(&self, output: Var) -> Result<Option<(usize, f64)>, BoxError> {
        match output.stamp {
            CONSTANT => Ok(None),
            UNEQUAL_LENGTHS => Err("Var::dot was given slices of different lengths".into()),
            stamp if stamp == self.stamp => Ok(Some((output.node as usize, output.slope))),
            _ => Err(match self.refused_len {
                Some(len) => out_of_memory(len).into(),
                None => "the result depends on a Var from another call or thread, so its gradient is unknown; \
                         carry numbers across with value(), and keep each call on one thread"
                    .into(),
            }),
        }
    }
}

/// Makes a tape the thread's active one until it is dropped, so recordings can nest and unwind.
pub(super) struct Recording(Buffers);

impl Recording {
    pub fn start(x: &[f64]) -> Result<Self, Error> {
        let mut buffers = SPARE.take().unwrap_or_default();
        let stamp = LAST_STAMP.fetch_add(1, Ordering::Relaxed) % (FOREIGN - 1) + 1;
        buffers.tape.clear();
        (buffers.tape.stamp, buffers.tape.first) = (stamp, x.len());
        buffers.inputs.clear();
        reserve(&mut buffers.inputs, x.len())?;
        buffers.inputs.extend(x.iter().enumerate().map(|(node, &value)| Var {
            value,
            slope: 1.0,
            node: node as u32,
            stamp,
        }));
        ACTIVE.with_borrow_mut(|active| swap(active, &mut buffers.tape));
        Ok(Self(buffers))
    }

    #[inline]
    pub fn inputs(&self) -> &[Var] {
        &self.0.inputs
    }

    pub fn len(&self) -> usize {
        ACTIVE.with_borrow(|tape| tape.edges() / 2)
    }

    /// Gives input `j` another value.
    #[inline]
    pub fn set(&mut self, j: usize, value: f64) {
        self.0.inputs[j].value = value;
    }

    /// Adds the gradient of `output` to `gradient`, and returns its value.
    pub fn add_gradient(&mut self, output: Var, gradient: &mut [f64]) -> Result<f64, BoxError> {
        let adjoints = &mut self.0.adjoints;
        ACTIVE.with_borrow(|tape| {
            let Some((node, slope)) = tape.locate(output)? else { return Ok(output.value) };
            adjoints.clear();
            reserve(adjoints, tape.first + tape.nodes.len())?;
            adjoints.resize(tape.first + tape.nodes.len(), 0.0);
            let adjoints = &mut adjoints[..];
            adjoints[node] = slope;
            for (k, node) in tape.nodes.iter().enumerate().rev() {
                let adjoint = adjoints[tape.first + k];
                if adjoint != 0.0 {
                    tape.for_each_parent(node, |parent, slope| adjoints[parent] += adjoint * slope);
                }
            }
            gradient.iter_mut().zip(adjoints).for_each(|(sum, adjoint)| *sum += *adjoint);
            Ok(output.value)
        })
    }

    /// Lends the tape to `read`, and then forgets its nodes. Later ones get new numbers.
    pub fn consume<R>(&mut self, read: impl FnOnce(&Tape) -> R) -> R {
        ACTIVE.with_borrow_mut(|tape| {
            let result = read(tape);
            tape.first += tape.nodes.len();
            tape.clear();
            result
        })
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        ACTIVE.with_borrow_mut(|active| swap(active, &mut self.0.tape));
        // A tape that has exhausted the memory is freed.
        SPARE.set(Some(take(&mut self.0)).filter(|buffers| buffers.tape.refused_len.is_none()));
    }
}
