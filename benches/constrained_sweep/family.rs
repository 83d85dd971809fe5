//! The families of problems.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Family {
    /// Linear and quadratic constraints, some of them inactive, with exact derivatives.
    Plain,
    /// No derivative is supplied.
    Differences,
    /// Some active constraints are copies or positive combinations of others.
    Degenerate,
    /// About half of the active constraints have a multiplier of zero.
    ZeroMultipliers,
    /// Each constraint is scaled by 1e-9 to 1e9, and the objective by 1e-12 to 1e12.
    ScaledConstraints,
    /// Each variable has a unit of 1e-3 to 1e6, and starts at 0.
    UnitsFromZero,
    /// Each variable has a unit of 1e-3 to 1e6, and starts at 1.
    UnitsFromOne,
    /// A linear objective and linear constraints, with the solution at a vertex.
    LinearProgramme,
    /// The start is 1e2 to 1e6 from the solution.
    FarStart,
    /// Some variables have active or inactive bounds.
    Bounds,
    /// The variables, values and derivatives are rounded to `f32`.
    F32,
    /// Two constraints conflict. The expected error is `Infeasible`.
    Infeasible,
    /// An active constraint has one wrong gradient entry. The expected error is `WrongGradient`.
    WrongGradient,
    /// A quadratic form on the unit sphere, started at the origin, where both gradients are zero.
    SphereFromOrigin,
    /// Over 400 constraints, most of them inactive.
    ManyConstraints,
}

pub const FAMILIES: [Family; 15] = [
    Family::Plain,
    Family::Differences,
    Family::Degenerate,
    Family::ZeroMultipliers,
    Family::ScaledConstraints,
    Family::UnitsFromZero,
    Family::UnitsFromOne,
    Family::LinearProgramme,
    Family::FarStart,
    Family::Bounds,
    Family::F32,
    Family::Infeasible,
    Family::WrongGradient,
    Family::SphereFromOrigin,
    Family::ManyConstraints,
];

pub fn get_family(seed: u64) -> Family {
    FAMILIES[(seed % FAMILIES.len() as u64) as usize]
}
