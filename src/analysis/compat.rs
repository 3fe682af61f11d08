//! What works in each arm, beside the baseline, and what became of that between two runs.

use itertools::Itertools;
use serde::Serialize;

use super::counting::arms;
use crate::model::{CHECKS, Check, CheckResult, Sample};
use crate::protocol::{Kind, Workload};
use crate::store::Run;

/// An entry of `compatibility` in JSON: one check in one arm, which is neither baseline nor control.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Finding {
    pub workload: String,
    pub check: String,
    pub runtime: String,
    /// Null if it could not be checked.
    pub works: Option<bool>,
    pub baseline_works: Option<bool>,
    /// The error that was seen, or why it could not be checked. Empty where it works.
    pub detail: String,
    pub baseline_detail: String,
    /// It fails here, and works under the baseline. Nothing else is held against an arm.
    pub gap: bool,
    /// The programs that rely on it.
    pub breaks: Vec<String>,
    pub report: Option<String>,
    /// The releases of gVisor on which it is known to fail, whatever this run found.
    pub seen_failing_on: &'static [&'static str],
}

impl Finding {
    /// Whether it may be a gap, for all that is known.
    pub fn is_open(&self) -> bool {
        !self.gap && self.works != Some(true) && self.baseline_works != Some(false)
    }
}

/// False if the run was interrupted before this arm, or the baseline, had its turn at the checks.
pub fn was_reached(run: &Run, finding: &Finding) -> bool {
    let had_turn = |arm: &String| {
        run.samples.iter().any(|it| it.workload == finding.workload && it.arm == *arm && !it.warmup)
    };
    run.is_finished() || (had_turn(&finding.runtime) && had_turn(&run.manifest.protocol.baseline))
}

/// By check, and then by arm.
pub(super) fn findings(run: &Run, workload: &Workload) -> Vec<Finding> {
    let protocol = &run.manifest.protocol;
    let mut findings = Vec::new();
    if !run.manifest.measurable_workloads().contains(workload) {
        return findings;
    }
    let samples = run.samples.iter().filter(|s| s.workload == workload.name && !s.warmup);
    let samples = samples.collect_vec();
    let arms = arms(run, workload);
    for name in names(workload, &samples) {
        let check = Check::named(name);
        let baseline = result(&samples, &protocol.baseline, name);
        for arm in arms.iter().skip(1).filter(|arm| !protocol.is_control(arm)) {
            let CheckResult { works, detail } = result(&samples, arm, name);
            findings.push(Finding {
                workload: workload.name.clone(),
                check: name.to_owned(),
                runtime: (*arm).to_owned(),
                works,
                baseline_works: baseline.works,
                detail,
                baseline_detail: baseline.detail.clone(),
                gap: works == Some(false) && baseline.works == Some(true),
                breaks: check.iter().flat_map(|it| it.breaks).map(ToString::to_string).collect(),
                report: check.map(|check| check.report.to_owned()),
                seen_failing_on: check.map_or(&[], |check| check.seen_failing_on),
            });
        }
    }
    findings
}

/// Those of the release that took the run. Where it took none, those that it would have.
fn names<'a>(workload: &Workload, samples: &[&'a Sample]) -> Vec<&'a str> {
    let taken = samples.iter().flat_map(|sample| sample.reading.checks.keys());
    let mut names = taken.map(String::as_str).unique().collect_vec();
    if let (Kind::Compat(compat), []) = (&workload.kind, names.as_slice()) {
        names.extend(compat.checks().map(|check| check.name));
    }
    names.sort_by_key(|name| CHECKS.iter().take_while(|check| check.name != *name).count());
    names
}

/// Of all rounds together. What fails in any of them cannot be relied on.
fn result(samples: &[&Sample], arm: &str, check: &str) -> CheckResult {
    let own = samples.iter().filter(|sample| sample.arm == arm);
    let results = own.filter_map(|sample| sample.reading.checks.get(check)).collect_vec();
    let with = |works| results.iter().copied().filter(move |result| result.works == works);
    let failed = with(Some(false)).count();
    let worked = with(Some(true)).count();
    match [Some(false), Some(true), None].into_iter().flat_map(with).next() {
        Some(CheckResult { detail, .. }) if failed > 0 && worked > 0 => {
            CheckResult::fails(format!("in {failed} of {} rounds, {detail}", failed + worked))
        }
        Some(result) => result.clone(),
        None => CheckResult::unchecked("the run has no result for it"),
    }
}

/// An entry of `checks` in the JSON of `bench compare`.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct CheckChange {
    pub workload: String,
    pub check: String,
    pub runtime: String,
    pub change: Turn,
    /// Null in a run that does not have the check.
    pub old: Option<Finding>,
    pub new: Option<Finding>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Turn {
    Unchanged,
    Fixed,
    Broke,
    /// It broke, and the new run's baseline fails it too, so the host is the likelier cause.
    BrokeInBaselineToo,
    /// It worked, and the new run does not show that it still does.
    Lost,
    /// It failed, and the new run has no answer.
    NoLongerChecked,
    NewlyChecked,
}

impl CheckChange {
    pub fn trips_gate(&self) -> bool {
        matches!(self.change, Turn::Broke | Turn::Lost)
    }

    /// Whether both runs have an answer.
    pub fn is_compared(&self) -> bool {
        works(self.old.as_ref()).and(works(self.new.as_ref())).is_some()
    }
}

fn works(finding: Option<&Finding>) -> Option<bool> {
    finding?.works
}

/// Every check of every arm that either run has.
pub fn changes(old: &Run, new: &Run) -> Vec<CheckChange> {
    let [old, new] = [old, new].map(|run| {
        let workloads = run.manifest.protocol.workloads.iter().filter(|it| it.is_checks());
        let all = workloads.flat_map(|workload| findings(run, workload));
        all.filter(|finding| was_reached(run, finding)).collect_vec()
    });
    let mut changes = Vec::new();
    for key in old.iter().chain(&new).map(key).unique() {
        let [old, new] = [&old, &new].map(|run| run.iter().find(|it| self::key(it) == key));
        let baseline_fails = new.is_some_and(|new| new.baseline_works == Some(false));
        let baseline_worked = old.is_some_and(|old| old.baseline_works == Some(true));
        let change = match (works(old), works(new)) {
            (Some(true), Some(false)) if baseline_worked && baseline_fails => {
                Turn::BrokeInBaselineToo
            }
            (Some(true), Some(false)) => Turn::Broke,
            (Some(true), None) => Turn::Lost,
            (Some(false), Some(true)) => Turn::Fixed,
            (Some(false), None) => Turn::NoLongerChecked,
            (None, Some(_)) => Turn::NewlyChecked,
            _ => Turn::Unchanged,
        };
        let [workload, check, runtime] = key.map(String::clone);
        changes.push(CheckChange {
            workload,
            check,
            runtime,
            change,
            old: old.cloned(),
            new: new.cloned(),
        });
    }
    changes
}

fn key(finding: &Finding) -> [&String; 3] {
    [&finding.workload, &finding.check, &finding.runtime]
}
