//! A session that the baseline finished and an arm did not.

use serde::Serialize;

use crate::analysis::replay::{Findings, Incompatible};
use crate::analysis::{Analysis, Failures};
use crate::base::text::sentence;
use crate::model::{Ending, FailedPart, FailureKind, Labels};
use crate::store::Run;

/// A loss in this many rounds is no accident.
const ROUNDS_TO_CONFIRM: usize = 2;

/// An entry of `losses` in JSON.
#[derive(Clone, Debug, Serialize)]
pub struct LostSession {
    pub trace: String,
    pub kind: LossKind,
    /// A repeat lost it too.
    pub confirmed: bool,
    pub lost_rounds: usize,
    pub rounds: usize,
    /// A sentence on the first thing that went wrong.
    pub reason: String,
    pub output: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum LossKind {
    /// A step ended differently or did other work, or the sandbox failed.
    Broken,
    TimedOut,
    OutOfMemory,
}

/// One way in which an arm lost a session.
struct Mishap {
    kind: LossKind,
    rounds: usize,
    reason: String,
    output: String,
}

impl LostSession {
    /// `own` is the session's own run, and `analysis` is of that. `None` if the arm did all the work.
    pub(super) fn of(name: &str, own: &Run, analysis: &Analysis, arm: &str) -> Option<Self> {
        let mut of_samples = Vec::new();
        for failures in failures_of(analysis, arm) {
            let mut mishap = Mishap::of_samples(failures);
            for stand_in in own.traces.keys() {
                mishap.reason = mishap.reason.replace(stand_in, name);
            }
            of_samples.push(mishap);
        }
        let rounds = own.samples.iter().filter(|it| it.arm == arm && !it.warmup).count();
        Self::from_mishaps(name, of_samples, analysis.replay.first(), arm, rounds)
    }

    /// The same for one way of running a trace, in a run that may have others.
    pub(in crate::analysis) fn in_way(
        way: &Findings,
        analysis: &Analysis,
        arm: &str,
    ) -> Option<Self> {
        let is_own =
            |workload: &str, labels: &Labels| workload == way.workload && *labels == way.labels;
        let failures = failures_of(analysis, arm).filter(|it| is_own(&it.workload, &it.labels));
        let samples = analysis.samples.iter().filter(|it| it.arm == arm && !it.warmup);
        let rounds = samples.filter(|it| is_own(&it.workload, &it.reading.labels)).count();
        let of_samples = failures.map(Mishap::of_samples).collect();
        Self::from_mishaps(&way.trace, of_samples, Some(way), arm, rounds)
    }

    fn from_mishaps(
        name: &str,
        of_samples: Vec<Mishap>,
        findings: Option<&Findings>,
        arm: &str,
        rounds: usize,
    ) -> Option<Self> {
        let of_steps = findings.map(|it| Mishap::of_steps(it, arm)).unwrap_or_default();
        // Steps are judged only in samples that did not fail, so the two add up.
        let failed: usize = of_samples.iter().map(|mishap| mishap.rounds).sum();
        let lost_rounds = failed + of_steps.iter().map(|it| it.rounds).max().unwrap_or(0);
        let first = of_samples.into_iter().chain(of_steps).next()?;
        Some(Self {
            trace: name.to_owned(),
            kind: first.kind,
            confirmed: lost_rounds >= ROUNDS_TO_CONFIRM,
            lost_rounds,
            rounds,
            reason: first.reason,
            output: first.output,
        })
    }
}

/// Those that are the arm's doing. That the host's processes could not be read is not.
pub(super) fn failures_of<'a>(
    analysis: &'a Analysis,
    arm: &'a str,
) -> impl Iterator<Item = &'a Failures> {
    let own = analysis.failures.iter().filter(move |it| it.runtime == arm && !it.warmup);
    own.filter(|failures| failures.kind != FailureKind::Lookup)
}

impl Mishap {
    fn of_samples(failures: &Failures) -> Self {
        let kind = match failures.kind {
            FailureKind::Timeout => LossKind::TimedOut,
            FailureKind::OutOfMemory => LossKind::OutOfMemory,
            _ => LossKind::Broken,
        };
        Self {
            kind,
            rounds: failures.rounds.len(),
            reason: format!("It failed: {}", sentence(&failures.cause)),
            output: failures.output.clone(),
        }
    }

    /// Steps that ended differently come first, and of those the earliest: the rest may follow from it.
    fn of_steps(findings: &Findings, arm: &str) -> Vec<Self> {
        let baseline = &findings.costs[0].runtime;
        let agreement = &findings.agreement;
        let broken = agreement.incompatible.iter().filter(|step| step.runtime == arm);
        let mut mishaps: Vec<Self> = broken.map(|step| Self::of_ending(step, baseline)).collect();
        let valid = findings.costs.iter().find(|cost| cost.runtime == arm).map_or(0, |cost| cost.n);
        for found in agreement.other_work.iter().filter(|it| it.shirker(baseline) == Some(arm)) {
            let step = &found.step;
            let what = found.in_words(baseline);
            mishaps.push(Self {
                kind: LossKind::Broken,
                rounds: valid,
                reason: format!("Step {}, `{}`, {what}.", step.step, step.command),
                output: found.output.clone(),
            });
        }
        mishaps
    }

    fn of_ending(found: &Incompatible, baseline: &str) -> Self {
        let step = &found.step;
        let own = ending(found.exit_code, &found.failed_parts);
        let other = ending(found.baseline_exit_code, &found.baseline_failed_parts);
        Self {
            kind: if found.timed_out { LossKind::TimedOut } else { LossKind::Broken },
            rounds: found.differing_rounds,
            reason: format!(
                "Step {}, `{}`, {own}. Under {baseline} it {other}.",
                step.step, step.command
            ),
            output: found.output.clone(),
        }
    }
}

fn ending(exit_code: Option<i32>, failed_parts: &[FailedPart]) -> String {
    let Some(code) = exit_code else { return "reached the time limit".to_owned() };
    let parts = Ending { exit_code, failed_parts: failed_parts.to_vec() }.parts_in_words();
    format!("exited with {code}{parts}")
}
