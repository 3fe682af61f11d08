//! The protocol's hypotheses, judged on intervals.

use itertools::Itertools;
use serde::Serialize;

use super::{Analysis, Comparison, Warning, WarningKind};
use crate::protocol::{Hypothesis, Kind};
use crate::store::Manifest;
use crate::units::Unit;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Standing {
    Held,
    Failed,
    Undecided,
}

/// An entry of `hypotheses` in JSON.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Judgement {
    pub name: String,
    pub statement: String,
    pub outcome: Standing,
    pub arms: Vec<ArmJudgement>,
    /// Those of the comparisons that it rests on.
    pub warnings: Vec<Warning>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ArmJudgement {
    pub runtime: String,
    pub outcome: Standing,
    pub evidence: String,
}

/// An arm's standing and its evidence, or why the arm cannot be judged at all.
type Finding = Result<(Standing, String), String>;

pub(super) fn judge(claim: &Hypothesis, manifest: &Manifest, analysis: &Analysis) -> Judgement {
    let all = &analysis.comparisons;
    let mut warnings = Vec::new();
    let mut findings = Vec::new();
    for arm in &claim.arms {
        let used: Vec<_> = all.iter().filter(|c| c.runtime == *arm && bears_on(c, claim)).collect();
        warnings.extend(used.iter().flat_map(|comparison| &comparison.warnings));
        let ratios: Result<Vec<_>, _> = used.iter().map(|c| Ratio::of(c, analysis)).collect();
        findings.push(if !manifest.arms.iter().any(|measured| measured.name == *arm) {
            Err("not measured".to_owned())
        } else if let Some(workload) = &claim.largest_in {
            ratios.and_then(|ratios| largest_in(workload, ratios, is_partial(manifest, all)))
        } else {
            ratios.and_then(|ratios| within_bounds(claim, &ratios))
        });
    }
    let standings: Result<Vec<_>, _> = findings.iter().map(|f| f.as_ref().map(|f| f.0)).collect();
    let describe = |(arm, finding): (&String, Finding)| {
        let (outcome, evidence) = finding.unwrap_or_else(|why| (Standing::Undecided, why));
        ArmJudgement { runtime: arm.clone(), outcome, evidence }
    };
    // The other resampling's verdict is about the thresholds, not about a hypothesis's bounds.
    warnings.retain(|warning| warning.kind != WarningKind::Resampling);
    Judgement {
        name: claim.name.clone(),
        statement: claim.statement.clone(),
        outcome: standings.map_or(Standing::Undecided, |standings| all_of(&standings)),
        arms: claim.arms.iter().zip(findings).map(describe).collect(),
        warnings: warnings.into_iter().unique().cloned().collect(),
    }
}

fn bears_on(comparison: &Comparison, claim: &Hypothesis) -> bool {
    let own = claim.workload.as_ref().or(claim.largest_in.as_ref()) == Some(&comparison.workload);
    // Labels narrow a rival workload too, where it has them.
    let fits = |(key, value)| comparison.labels.get(key).map_or(!own, |found| found == value);
    comparison.metric == claim.metric
        && (own || claim.largest_in.is_some())
        && claim.labels.iter().all(fits)
}

/// Whether a workload of the protocol as written may be missing from the comparisons.
fn is_partial(manifest: &Manifest, all: &[Comparison]) -> bool {
    let absent = |name: &String| !all.iter().any(|comparison| comparison.workload == *name);
    let mut compared =
        manifest.protocol.workloads.iter().filter(|w| !matches!(w.kind, Kind::Density(_)));
    compared.any(|workload| absent(&workload.name)) || manifest.leaves_out_workloads()
}

fn all_of(standings: &[Standing]) -> Standing {
    if standings.contains(&Standing::Failed) {
        Standing::Failed
    } else if standings.is_empty() || standings.contains(&Standing::Undecided) {
        Standing::Undecided
    } else {
        Standing::Held
    }
}

/// A ratio that a hypothesis can rest on.
struct Ratio<'a> {
    workload: &'a str,
    place: String,
    value: f64,
    low: f64,
    high: f64,
}

impl<'a> Ratio<'a> {
    fn of(comparison: &'a Comparison, analysis: &Analysis) -> Result<Self, String> {
        let workload = &comparison.workload;
        let place = analysis.variant(workload, &comparison.labels);
        match (comparison.ratio, comparison.interval()) {
            _ if comparison.killed + comparison.baseline_killed > 0 => {
                Err(format!("samples of {place} were cut short at a limit"))
            }
            _ if comparison.is_unfaithful() => Err(format!("{place} did not replay faithfully")),
            (Some(value), Some((low, high))) => Ok(Self { workload, place, value, low, high }),
            (_, None) => Err(format!("too few samples of {place}")),
            (None, _) => Err(format!("the baseline of {place} is too near zero for a ratio")),
        }
    }

    fn text(&self) -> String {
        let [value, low, high] = [self.value, self.low, self.high].map(|n| Unit::Unknown.of(n));
        format!("{value}x [{low}, {high}] in {}", self.place)
    }
}

/// Every variant's interval must lie within the bounds; one that lies wholly outside fails it.
fn within_bounds(claim: &Hypothesis, ratios: &[Ratio]) -> Finding {
    if ratios.is_empty() {
        let workload = claim.workload.as_deref().unwrap_or_default();
        return Err(format!("no {} of {workload} in this run", claim.metric));
    }
    let floor = claim.at_least.unwrap_or(f64::NEG_INFINITY);
    let ceiling = claim.below.unwrap_or(f64::INFINITY);
    let standing = |ratio: &Ratio| match ratio {
        Ratio { low, high, .. } if *low >= floor && *high < ceiling => Standing::Held,
        Ratio { low, high, .. } if *high < floor || *low >= ceiling => Standing::Failed,
        _ => Standing::Undecided,
    };

    let standings: Vec<_> = ratios.iter().map(standing).collect();
    Ok((all_of(&standings), ratios.iter().map(Ratio::text).join("; ")))
}

/// The workload's interval must lie above every other's; one that lies above it fails it.
fn largest_in(workload: &str, ratios: Vec<Ratio>, partial: bool) -> Finding {
    let (own, rivals): (Vec<_>, Vec<_>) =
        ratios.into_iter().partition(|ratio| ratio.workload == workload);
    let largest = |ratios: &[Ratio]| {
        ratios.iter().max_by(|a, b| a.value.total_cmp(&b.value)).map(Ratio::text)
    };
    let evidence = format!(
        "{}; the largest elsewhere is {}",
        largest(&own).ok_or_else(|| format!("{workload} is not in this run"))?,
        largest(&rivals).ok_or("no other workload to hold it against")?
    );
    let beats = |these: &[Ratio], those: &[Ratio]| {
        these.iter().any(|this| those.iter().all(|that| this.low > that.high))
    };
    Ok(match (beats(&own, &rivals), beats(&rivals, &own)) {
        (true, _) if partial => (Standing::Undecided, evidence + ", but not every workload ran"),
        (true, _) => (Standing::Held, evidence),
        (_, true) => (Standing::Failed, evidence),
        _ => (Standing::Undecided, evidence),
    })
}
