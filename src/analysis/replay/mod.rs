//! A user's own traces: how faithful the replay was, which steps can be compared, and their cost.

mod advice;
mod agreement;
mod cost;
mod doubts;
mod fidelity;
mod listing;
mod outcome;
mod rounds;
mod stand_in;
mod stranded;
#[cfg(test)]
pub(crate) mod tests;
mod weight;
#[cfg(test)]
mod work_tests;

use serde::Serialize;

pub(super) use agreement::is_the_baselines;
pub use agreement::{Agreement, Flaky, Incompatible};
pub use cost::{Cost, Loss, Memory, START_UP_SHARE};
pub use fidelity::{Fidelity, Mismatch};
pub use listing::{ListedStep, StepInArm};
pub(super) use stand_in::StandIn;

use super::counting::arms;
use super::{Warning, WarningKind, exit_codes};
use crate::base::units::Unit;
use crate::model::{Label, Labels, Sample, Trace, TraceStep};
use crate::protocol::{Compare, Kind, Workload};
use crate::store::Run;
use rounds::Rounds;

/// An entry of `replay` in JSON: one trace, in one way of running.
#[derive(Clone, Debug, Serialize)]
pub struct Findings {
    pub workload: String,
    pub trace: String,
    pub labels: Labels,
    pub steps: usize,
    /// Of the transcript, in seconds.
    pub duration: Option<f64>,
    pub fidelity: Fidelity,
    #[serde(flatten)]
    pub agreement: Agreement,
    /// The baseline's first.
    pub costs: Vec<Cost>,
    pub warnings: Vec<Warning>,
}

/// A step, as a report may show it.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ShownStep {
    /// From 1.
    pub step: usize,
    pub command: String,
}

/// Judges one variant's samples, which are compared as this leaves them. Gives the findings on a
/// user's trace that ran alone, and the warning, if any, for which the verdicts must be withheld.
pub(super) fn analyse(
    run: &Run,
    workload: &Workload,
    labels: &Labels,
    samples: &mut [&mut Sample],
    judge: &str,
) -> (Option<Findings>, Option<Warning>) {
    let Kind::Replay(settings) = &workload.kind else { return (None, None) };
    let stranded = stranded::withdraw(run, labels, samples);
    // A user's trace that runs alone fails no sample: it is cut to the steps that agree.
    if settings.compare == Compare::Each && Label::Concurrency.of(labels).is_none() {
        return (findings(run, workload, stranded.as_ref(), labels, samples), stranded);
    }
    let unfaithful = stranded.or_else(|| first_unfaithful(run, workload, labels, samples));
    exit_codes::judge(run, samples, judge);
    (None, unfaithful)
}

/// The step of a trace that a result with this name, `TRACE#N`, replayed.
pub(super) fn logged_step<'a>(run: &'a Run, name: &str) -> Option<&'a TraceStep> {
    let (trace, index) = logged_place(run, name)?;
    Some(&trace.steps[index])
}

/// The trace of such a result, and the index of its step there.
fn logged_place<'a>(run: &'a Run, name: &str) -> Option<(&'a Trace, usize)> {
    let (trace, number) = name.rsplit_once('#')?;
    let trace = run.traces.get(trace)?;
    let index = number.parse::<usize>().ok()?.checked_sub(1)?;
    (index < trace.steps.len()).then_some((trace, index))
}

/// For a variant that sums its traces or has `concurrency`: why one was not replayed faithfully.
fn first_unfaithful(
    run: &Run,
    workload: &Workload,
    labels: &Labels,
    samples: &[&mut Sample],
) -> Option<Warning> {
    let names: Vec<String> = match Label::Trace.of(labels) {
        Some(name) => vec![name.to_owned()],
        None => workload.kind.describe().traces().collect(),
    };
    let traces: Vec<_> = names.iter().map(|name| run.traces.get(name)).collect::<Option<_>>()?;
    let all = traces.iter().map(|trace| trace.steps.len()).sum();
    let mut before = 0;
    for (name, trace) in names.iter().zip(traces) {
        let rounds = Rounds::within(run, trace, samples, before, all)?;
        before += trace.steps.len();
        let fidelity = Fidelity::of(&rounds);
        if let Some(warning) = advice::warning(&fidelity, &rounds).filter(|_| !fidelity.trusted) {
            return Some(match names.len() {
                1 => warning,
                _ => warning.kind.says(format!("{} That is the trace {name}.", warning.message)),
            });
        }
    }
    None
}

fn findings(
    run: &Run,
    workload: &Workload,
    stranded: Option<&Warning>,
    labels: &Labels,
    samples: &mut [&mut Sample],
) -> Option<Findings> {
    let (name, trace) = run.traces.get_key_value(Label::Trace.of(labels)?)?;
    let arms = arms(run, workload);
    let required = run.manifest.protocol.warnings.fidelity;

    let as_taken = Rounds::new(run, trace, samples)?;
    let (fidelity, agreement) = match stranded {
        Some(_) => (Fidelity::stranded(), Agreement::default()),
        None => (Fidelity::of(&as_taken), Agreement::of(&as_taken, &arms)),
    };
    let shortfall = stranded.cloned().or_else(|| advice::warning(&fidelity, &as_taken));
    for sample in samples.iter_mut() {
        agreement.leave_out(&mut sample.reading);
    }
    let compared = Rounds::new(run, trace, samples)?;
    let costs = arms.iter().map(|arm| Cost::of(&compared, arm, &agreement.kept)).collect();

    let mut warnings = Vec::from_iter(shortfall);
    if let Some(share) = agreement.left_out_share.filter(|share| 1.0 - share < required) {
        warnings.push(WarningKind::LeftOut.says(format!(
            "Steps that do not go alike in every arm are left out. They took {} of the time, so \
             the figures cover too little of the session for a verdict.",
            Unit::Fraction.of(share)
        )));
    }
    Some(Findings {
        workload: workload.name.clone(),
        trace: name.clone(),
        labels: labels.clone(),
        steps: trace.steps.len(),
        duration: trace.duration,
        fidelity,
        agreement,
        costs,
        warnings,
    })
}
