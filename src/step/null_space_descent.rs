//! Descent in the null space of a Hessian, where only the L1 penalty changes (Tibshirani, 2013).

use crate::base::prelude::*;
use crate::linalg::{GivensRotation, add_multiple, dot, euclidean_norm};
use crate::problem::Face;

/// Decreases the linear function with the derivatives of `faces`, by moving `x` in the span of an orthonormal `basis`.
///
/// Each step follows the projected gradient until a variable reaches the end of its face. That variable is then fixed,
/// which removes one vector from the basis. It ends when the projected gradient is within `gradient_error`, or within
/// the error of the basis.
pub(super) fn descend_in_null_space(
    mut basis: Vec<Vec<f64>>,
    faces: &[Face],
    gradient_error: f64,
    x: &mut [f64],
) {
    let gradient = Vec::from_iter(faces.iter().map(|face| face.derivative));
    let tolerance = gradient_error.max(f64::EPSILON.sqrt() * euclidean_norm(&gradient));
    loop {
        let mut direction = vec![0.0; x.len()];
        for vector in &basis {
            add_multiple(&mut direction, -dot(vector, &gradient), vector);
        }
        if euclidean_norm(&direction) <= tolerance {
            return;
        }
        let Some((index, step_length)) = find_first_breakpoint(faces, x, &direction) else {
            return;
        };
        add_multiple(x, step_length, &direction);
        x[index] = faces[index].bound(direction[index]);
        fix_variable(&mut basis, index);
    }
}

/// The first variable to reach the end of its face along `direction`, and the step length at which it does.
fn find_first_breakpoint(faces: &[Face], x: &[f64], direction: &[f64]) -> Option<(usize, f64)> {
    let moving_indices = (0..x.len()).filter(|&k| direction[k] != 0.0);
    let breakpoints =
        moving_indices.map(|k| (k, (faces[k].bound(direction[k]) - x[k]) / direction[k]));
    breakpoints
        .min_by(|a, b| a.1.total_cmp(&b.1))
        .filter(|&(_, step_length)| step_length < f64::INFINITY)
}

/// Restricts `basis` to the vectors that are zero at `index`: it rotates that entry into one vector, and drops it.
fn fix_variable(basis: &mut Vec<Vec<f64>>, index: usize) {
    let Some(position) = basis.iter().position(|vector| vector[index] != 0.0) else { return };
    let mut dropped = basis.swap_remove(position);
    for vector in basis {
        let (rotation, _) = GivensRotation::new(dropped[index], vector[index]);
        rotation.rotate_rows(&mut dropped, vector);
        vector[index] = 0.0;
    }
}
