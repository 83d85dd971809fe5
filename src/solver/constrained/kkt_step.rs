//! The KKT test as a step of a constrained run, and the action that follows each verdict.

use super::method::{ConstrainedSolver, MAX_SQP_RESTARTS, Method, compute_objective_unit};
use super::records::Certificate;
use super::sqp::Sqp;
use super::status::KktTrigger;
use crate::base::prelude::*;
use crate::base::{ErrorKind, Evidence};
use crate::evaluator::{Evaluator, Interrupt};
use crate::solver::interface::StepOutcome;
use crate::solver::iterates::Iterates;
use crate::solver::lagrangian::VariableScales;
use crate::solver::test_exchange::TestTrigger;
use crate::termination::kkt::{
    KktVerdict, Prober, find_lower_violation, measure_hessian_diagonal, test_kkt_conditions,
};

/// The steps from KKT tests that a run may take.
const MAX_KKT_STEPS: u64 = 48;

/// A Newton correction is taken if it is below this fraction of the previous one. Noise prevents that.
const MAX_CORRECTION_RATIO: f64 = 0.5;

/// What follows a KKT test.
enum KktAction {
    Certify {
        certificate: Certificate,
        multipliers: Vec<f64>,
    },
    /// Takes a Newton correction, and tests again.
    Correct {
        step: Vec<f64>,
        scaled_length: f64,
        multipliers: Vec<f64>,
    },
    /// Takes a longer step, and resets the method there.
    Descend(Vec<f64>),
    /// Restarts SQP from measured curvatures, which do not depend on the variables' units as its first model does.
    RestartSqp {
        hessian_diagonal: Vec<Option<f64>>,
    },
    /// Acts on the status that triggered the test, which can lead to the test on the augmented Lagrangian.
    ApplyStatus,
}

impl<T: Scalar> ConstrainedSolver<T> {
    /// Tests the current point, and acts on the verdict. No state changes before the last evaluation.
    pub(super) fn run_kkt_test(
        &mut self,
        iterates: &mut Iterates<T>,
        evaluator: &mut Evaluator<'_, '_, T>,
    ) -> Result<StepOutcome, Interrupt> {
        let options = evaluator.options;
        let scales = VariableScales::new(&iterates.current.x, &iterates.start.x, &options.region);
        let difference_steps = evaluator.difference_steps().clone();
        let prober = &mut Prober::new(&iterates.current, &iterates.start.x, &scales.0, evaluator);
        let action = self.choose_kkt_action(prober);
        evaluator.state_mut().difference_steps = difference_steps;
        let action = action?;
        let trigger = core::mem::replace(&mut self.kkt_trigger, KktTrigger::NotDue);
        match action {
            KktAction::Certify { certificate, multipliers } => {
                self.certificate = Some(certificate);
                self.lagrangian.multipliers.copy_from_slice(&multipliers);
                self.prepare_test(iterates, &options.region);
                return Ok(StepOutcome::Test(TestTrigger::Converging));
            }
            KktAction::Correct { step, scaled_length, multipliers } => {
                self.lagrangian.multipliers.copy_from_slice(&multipliers);
                self.kkt_trigger = KktTrigger::Corrected;
                self.schedule_kkt_step(&step, scaled_length);
            }
            KktAction::Descend(step) => self.schedule_kkt_step(&step, f64::INFINITY),
            KktAction::RestartSqp { hessian_diagonal } => {
                self.remaining_sqp_restarts -= 1;
                self.correction_length = f64::INFINITY;
                let constraint_count = self.lagrangian.constraint_count();
                let mut sqp = Sqp::new(iterates.variable_count(), constraint_count)?;
                let objective_unit = compute_objective_unit(iterates, &scales);
                sqp.reset_to_diagonal(&hessian_diagonal, objective_unit, &scales);
                self.method = Method::Sqp(Box::new(sqp));
            }
            KktAction::ApplyStatus => {
                return Ok(self.apply_status(trigger.to_status(), iterates, options)?);
            }
        }
        Ok(StepOutcome::Rejected)
    }

    fn choose_kkt_action(
        &self,
        prober: &mut Prober<'_, '_, '_, T>,
    ) -> Result<KktAction, Interrupt> {
        let is_feasible = self.current_feasibility.is_feasible;
        let is_sqp = matches!(self.method, Method::Sqp(_));
        let may_step = self.kkt_step_count < MAX_KKT_STEPS;
        let may_restart = self.remaining_sqp_restarts > 0;
        let estimates = &self.lagrangian.multipliers;
        let needs_restart = match test_kkt_conditions(prober, estimates, is_feasible)? {
            KktVerdict::Minimum { evidence, multipliers } => {
                let Evidence { distance, reduction, noise, .. } = evidence;
                let certificate = Certificate { distance, reduction, noise };
                return Ok(KktAction::Certify { certificate, multipliers });
            }
            KktVerdict::Correction { step, scaled_length, multipliers }
                if may_step
                    && scaled_length > 0.0
                    && scaled_length < MAX_CORRECTION_RATIO * self.correction_length =>
            {
                return Ok(KktAction::Correct { step, scaled_length, multipliers });
            }
            _ if self.kkt_trigger == KktTrigger::Infeasible => {
                let weights = &self.lagrangian.penalties;
                if may_step && let Some(step) = find_lower_violation(prober, weights)? {
                    return Ok(KktAction::Descend(step));
                }
                // SQP gets one attempt to refute the infeasibility.
                self.remaining_sqp_restarts == MAX_SQP_RESTARTS
            }
            KktVerdict::Descent(_) | KktVerdict::Blocked if !is_sqp && may_restart => true,
            KktVerdict::Descent(step) if may_step && is_feasible => {
                return Ok(KktAction::Descend(step));
            }
            KktVerdict::Descent(_) if is_feasible => {
                return Err(Error::from(ErrorKind::Stalled).into());
            }
            KktVerdict::Descent(_) | KktVerdict::Blocked => {
                is_feasible || self.kkt_trigger != KktTrigger::Failed
            }
            KktVerdict::Correction { .. } | KktVerdict::Inconclusive => {
                !is_sqp && self.kkt_trigger != KktTrigger::Periodic
            }
        };
        if !(needs_restart && may_restart) {
            return Ok(KktAction::ApplyStatus);
        }
        let zeros = vec![0.0; estimates.len()];
        let multipliers = if is_feasible { &estimates[..] } else { &zeros };
        let hessian_diagonal = measure_hessian_diagonal(prober, multipliers)?;
        Ok(KktAction::RestartSqp { hessian_diagonal })
    }

    fn schedule_kkt_step(&mut self, step: &[f64], correction_length: f64) {
        self.lower_point_step.copy_from_slice(step);
        self.has_lower_point = true;
        self.correction_length = correction_length;
        self.kkt_step_count += 1;
    }
}
