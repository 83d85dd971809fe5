//! Each building block against an independent answer: a closed form, the optimality conditions, or enumeration.

mod line_searches;
mod quadratic_programmes;
mod quasi_newton;
mod trust_region;
