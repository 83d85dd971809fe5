//! The distinct minima among many, kept in a k-d tree (Bentley, 1975).

use crate::base::prelude::*;
use crate::base::{Solution, reserve};

/// The share of a variable's size within which two minima agree.
const CURVATURE_TOLERANCE: f64 = 1e-3;

pub(crate) struct Minima<T> {
    /// The width of the box of starts, in each variable.
    widths: Vec<f64>,
    /// The root comes first.
    nodes: Vec<Node>,
    /// The first point found of each cluster, which places it in the tree, and its lowest one.
    clusters: Vec<(Vec<T>, Solution<T>)>,
}

#[derive(Clone, Copy)]
enum Node {
    Cluster(usize),
    /// The nodes `children` and `children + 1` hold the points below `cut` and the rest.
    Split {
        variable: usize,
        cut: f64,
        children: usize,
    },
}

impl<T: Scalar> Minima<T> {
    pub fn new(lower: &[T], upper: &[T]) -> Self {
        let widths = lower.iter().zip(upper).map(|(lower, upper)| upper.as_f64() - lower.as_f64());
        Self { widths: widths.collect(), nodes: Vec::new(), clusters: Vec::new() }
    }

    /// Reserves the memory in the tree for one more [`insert`](Self::insert).
    pub fn reserve_one(&mut self) -> Result<(), Error> {
        reserve(&mut self.nodes, 2)?;
        reserve(&mut self.clusters, 1)
    }

    pub fn insert(&mut self, solution: Solution<T>) {
        if let Some(cluster) = self.find(&solution.x) {
            let lowest = &mut self.clusters[cluster].1;
            if solution.value < lowest.value {
                *lowest = solution;
            }
            return;
        }
        self.add_leaf(&solution.x);
        self.clusters.push((solution.x.clone(), solution));
    }

    pub fn lowest_first(self) -> Vec<Solution<T>> {
        let mut minima: Vec<_> = self.clusters.into_iter().map(|(_, lowest)| lowest).collect();
        minima.sort_by(|a, b| a.value.as_f64().total_cmp(&b.value.as_f64()));
        minima
    }

    /// How far `other` is from variable `i` of `x`, in units of the distance at which they agree.
    fn gap(&self, x: &[T], i: usize, other: f64) -> f64 {
        let (entry, width) = (x[i].as_f64(), self.widths[i]);
        let size = entry.abs().max(1.0);
        (entry - other).abs()
            / (CURVATURE_TOLERANCE * if width > 0.0 { size.min(width) } else { size })
    }

    /// The variable in which `x` is furthest from a cluster, and the gap there.
    fn widest_gap(&self, x: &[T], cluster: usize) -> (usize, f64) {
        let gap = |(i, other): (usize, &T)| (i, self.gap(x, i, other.as_f64()));
        let gaps = self.clusters[cluster].0.iter().enumerate().map(gap);
        gaps.fold((0, 0.0), |widest, gap| if gap.1 > widest.1 { gap } else { widest })
    }

    fn find(&self, x: &[T]) -> Option<usize> {
        let mut open = vec![0];
        while let Some(node) = open.pop() {
            match *self.nodes.get(node)? {
                Node::Cluster(cluster) if self.widest_gap(x, cluster).1 <= 1.0 => {
                    return Some(cluster);
                }
                Node::Cluster(_) => {}
                Node::Split { variable, cut, children } if self.gap(x, variable, cut) <= 1.0 => {
                    open.extend([children, children + 1]);
                }
                Node::Split { variable, cut, children } => {
                    open.push(children + usize::from(x[variable].as_f64() >= cut));
                }
            }
        }
        None
    }

    /// Cuts only across a variable in which two minima differ, so one that all share costs nothing.
    fn add_leaf(&mut self, x: &[T]) {
        let (new, mut node) = (Node::Cluster(self.clusters.len()), 0);
        while let Some(&Node::Split { variable, cut, children }) = self.nodes.get(node) {
            node = children + usize::from(x[variable].as_f64() >= cut);
        }
        let Some(&old @ Node::Cluster(cluster)) = self.nodes.get(node) else {
            return self.nodes.push(new);
        };
        let (variable, _) = self.widest_gap(x, cluster);
        let (entry, other) = (x[variable].as_f64(), self.clusters[cluster].0[variable].as_f64());
        let (cut, children) = (entry.midpoint(other), self.nodes.len());
        self.nodes[node] = Node::Split { variable, cut, children };
        self.nodes.extend(if entry < other { [new, old] } else { [old, new] });
    }
}

#[test]
fn a_grid_that_shares_a_variable_gives_each_point_once_in_a_shallow_tree() {
    let mut random = crate::base::Random::new(1, 0);
    let (mut minima, mut seen) = (Minima::new(&[0.0; 3], &[1.0; 3]), Vec::new());
    for _ in 0..20_000 {
        let cell = [0, random.below(128), random.below(128)];
        let x = cell.map(|k| k as f64 / 128.0 + 4e-4 * random.weight()).to_vec();
        let (value, stop) = (random.unit(), crate::base::Stop::Stationary);
        minima.insert(Solution {
            method: String::new(),
            x,
            value,
            gradient_norm: 0.0,
            iterations: 0,
            evaluations: 0,
            stop,
            evidence: None,
            constraints: None,
        });
        seen.push((cell, value));
    }
    fn depth(nodes: &[Node], node: usize) -> usize {
        let Node::Split { children, .. } = nodes[node] else { return 0 };
        1 + depth(nodes, children).max(depth(nodes, children + 1))
    }
    assert!(depth(&minima.nodes, 0) < 40);

    seen.sort_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
    seen.dedup_by_key(|(cell, _)| *cell);
    seen.sort_by(|a, b| a.1.total_cmp(&b.1));
    assert!(minima.lowest_first().iter().map(|m| m.value).eq(seen.iter().map(|seen| seen.1)));
}
