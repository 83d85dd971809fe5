//! The peers' least-squares solvers, with their default settings. Each returns its point.

use anyhow::Result;
use basin::{Executor, Jacobian, LevenbergMarquardt, PointState, Residual};
use faer::sparse::{SparseColMat, Triplet};
use faer::{Col, Mat};
use levenberg_marquardt::LeastSquaresProblem;
use nalgebra::{DMatrix, DVector};
use nalgebra_34::{self as old, Dyn, Owned};

/// Residuals with their slopes written out. Each library lays out the Jacobian in its own way.
pub trait Written {
    fn count(&self) -> usize;

    /// Gives `residual` each row's value, and `slope` each entry if `WITH_SLOPES`.
    fn evaluate<const WITH_SLOPES: bool>(
        &self,
        x: &[f64],
        residual: impl FnMut(usize, f64),
        slope: impl FnMut(usize, usize, f64),
    );

    fn residuals(&self, x: &[f64]) -> Vec<f64> {
        let mut residuals = vec![0.0; self.count()];
        self.evaluate::<false>(x, |i, value| residuals[i] = value, |_, _, _| {});
        residuals
    }

    fn by_columns(&self, x: &[f64]) -> Vec<f64> {
        let (count, mut entries) = (self.count(), vec![0.0; self.count() * x.len()]);
        self.evaluate::<true>(x, |_, _| {}, |i, j, value| entries[j * count + i] = value);
        entries
    }
}

struct Minpack<'a, P>(&'a P, old::DVector<f64>);

impl<P: Written> LeastSquaresProblem<f64, Dyn, Dyn> for Minpack<'_, P> {
    type ResidualStorage = Owned<f64, Dyn>;
    type JacobianStorage = Owned<f64, Dyn, Dyn>;
    type ParameterStorage = Owned<f64, Dyn>;

    fn set_params(&mut self, x: &old::DVector<f64>) {
        self.1.copy_from(x);
    }

    fn params(&self) -> old::DVector<f64> {
        self.1.clone()
    }

    fn residuals(&self) -> Option<old::DVector<f64>> {
        Some(self.0.residuals(self.1.as_slice()).into())
    }

    fn jacobian(&self) -> Option<old::DMatrix<f64>> {
        Some(old::DMatrix::from_vec(
            self.0.count(),
            self.1.len(),
            self.0.by_columns(self.1.as_slice()),
        ))
    }
}

pub fn levenberg_marquardt(problem: &impl Written, start: &[f64]) -> Vec<f64> {
    let solver = levenberg_marquardt::LevenbergMarquardt::new();
    solver.minimize(Minpack(problem, start.to_vec().into())).0.1.as_slice().to_vec()
}

struct OnNalgebra<'a, P>(&'a P);

impl<P: Written> Residual for OnNalgebra<'_, P> {
    type Param = DVector<f64>;
    type Output = DVector<f64>;
    type Error = !;

    fn residual(&self, x: &DVector<f64>) -> Result<DVector<f64>, !> {
        Ok(self.0.residuals(x.as_slice()).into())
    }
}

impl<P: Written> Jacobian for OnNalgebra<'_, P> {
    type Jacobian = DMatrix<f64>;

    fn jacobian(&self, x: &DVector<f64>) -> Result<DMatrix<f64>, !> {
        Ok(DMatrix::from_vec(self.0.count(), x.len(), self.0.by_columns(x.as_slice())))
    }
}

pub fn basin_on_nalgebra(problem: &impl Written, start: &[f64]) -> Result<Vec<f64>> {
    let state = PointState::new(DVector::from_column_slice(start));
    let end = Executor::new(OnNalgebra(problem), LevenbergMarquardt::new(), state).run()?;
    Ok(end.param().as_slice().to_vec())
}

struct OnFaer<'a, P, const IS_SPARSE: bool>(&'a P);

fn column(entries: &[f64]) -> Col<f64> {
    Col::from_fn(entries.len(), |i| entries[i])
}

fn entries(column: &Col<f64>) -> Vec<f64> {
    column.iter().copied().collect()
}

impl<P: Written, const IS_SPARSE: bool> Residual for OnFaer<'_, P, IS_SPARSE> {
    type Param = Col<f64>;
    type Output = Col<f64>;
    type Error = !;

    fn residual(&self, x: &Col<f64>) -> Result<Col<f64>, !> {
        Ok(column(&self.0.residuals(&entries(x))))
    }
}

impl<P: Written> Jacobian for OnFaer<'_, P, false> {
    type Jacobian = Mat<f64>;

    fn jacobian(&self, x: &Col<f64>) -> Result<Mat<f64>, !> {
        let mut jacobian = Mat::zeros(self.0.count(), x.nrows());
        self.0.evaluate::<true>(&entries(x), |_, _| {}, |i, j, value| jacobian[(i, j)] = value);
        Ok(jacobian)
    }
}

impl<P: Written> Jacobian for OnFaer<'_, P, true> {
    type Jacobian = SparseColMat<usize, f64>;

    fn jacobian(&self, x: &Col<f64>) -> Result<Self::Jacobian, !> {
        let mut triplets = Vec::with_capacity(6 * self.0.count());
        self.0.evaluate::<true>(
            &entries(x),
            |_, _| {},
            |i, j, value| triplets.push(Triplet::new(i, j, value)),
        );
        let matrix = SparseColMat::try_new_from_triplets(self.0.count(), x.nrows(), &triplets);
        Ok(matrix.expect("the entries are within the matrix"))
    }
}

pub fn basin_on_faer(problem: &impl Written, start: &[f64]) -> Result<Vec<f64>> {
    let (problem, state) = (OnFaer::<_, false>(problem), PointState::new(column(start)));
    Ok(entries(Executor::new(problem, LevenbergMarquardt::new(), state).run()?.param()))
}

pub fn basin_sparse(problem: &impl Written, start: &[f64]) -> Result<Vec<f64>> {
    let (problem, state) = (OnFaer::<_, true>(problem), PointState::new(column(start)));
    Ok(entries(Executor::new(problem, LevenbergMarquardt::new(), state).run()?.param()))
}
