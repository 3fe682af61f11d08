//! The figures of a density workload: each arm's ramp, and its windows of collecting statistics.
//!
//! A density block gives many samples, which the labels `phase` and `sandboxes` tell apart. They do
//! not fit the usual comparison of an arm with the baseline, so they have this analysis of their own.

mod collection;
mod ramp;

use std::collections::BTreeMap;

use serde::Serialize;

pub use collection::{CollectionCost, Mode};
pub use ramp::{Burst, Exhaustion, Ramp, RampStep, Resource};

use super::Standing;
use super::disturbance::{Cause, HostLoad};
use crate::model::{Label, Sample};
use crate::protocol::{DensityMetric, GuardLimit, Phase, Statistics, Workload};
use crate::store::{Manifest, Run};

/// All that one density workload showed. It is an entry of `density` in JSON.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Findings {
    pub workload: String,
    /// One for each arm and round.
    pub ramps: Vec<Ramp>,
    /// One for each arm and count, because windows with different counts are not compared.
    pub collections: Vec<CollectionCost>,
}

/// A figure, with its interval where there are enough points for one.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Bounded {
    pub value: f64,
    pub ci_low: Option<f64>,
    pub ci_high: Option<f64>,
}

/// Why the guard ended a ramp, a burst or a window.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Stop {
    pub limit: GuardLimit,
    pub reason: String,
}

pub(super) fn analyse(run: &Run, workload: &Workload) -> Findings {
    let manifest = &run.manifest;
    let mut findings = Findings { workload: workload.name.clone(), ..Findings::default() };
    for arm in &run.manifest.arms {
        let own = |s: &&Sample| s.workload == workload.name && s.arm == arm.name && !s.warmup;
        let samples: Vec<_> = run.samples.iter().filter(own).collect();
        let ramps = samples.chunk_by(|a, b| a.round == b.round);
        findings.ramps.extend(ramps.filter_map(|samples| Ramp::of(samples, manifest)));

        findings.collections.extend(collections(&samples, manifest));
    }
    findings
}

/// One arm's windows, grouped by how many sandboxes were running, with the most first.
fn collections(samples: &[&Sample], manifest: &Manifest) -> Vec<CollectionCost> {
    let cpus = phase(samples, Phase::End).find_map(|end| end.reading.value(DensityMetric::Cpus));
    let Some(cpus) = cpus else { return Vec::new() };
    let mut by_count: BTreeMap<u32, Vec<&Sample>> = BTreeMap::new();
    for window in phase(samples, Phase::Collection) {
        if let Some(count) = sandboxes(window) {
            by_count.entry(count).or_default().push(window);
        }
    }
    let most_first = by_count.into_iter().rev();
    most_first.map(|(count, windows)| CollectionCost::of(count, cpus, &windows, manifest)).collect()
}

/// The figures are of the whole host, so whatever else ran on it is in them.
fn standing_of(samples: &[&Sample], manifest: &Manifest) -> Standing {
    let load = HostLoad::of(samples, manifest);
    let mut standing = Standing::default();
    for doubt in load.doubts(Cause::MEANWHILE, &manifest.protocol.warnings) {
        standing.add(doubt);
    }
    standing
}

/// Whether the CPUs were too full for any further cost to show as `slower`.
fn is_saturated(node_cpu: f64, rules: &Statistics) -> bool {
    node_cpu * rules.slower_above > 1.0
}

fn phase<'a>(samples: &[&'a Sample], phase: Phase) -> impl Iterator<Item = &'a Sample> {
    labelled(samples, Label::Phase, phase.name())
}

fn labelled<'a>(all: &[&'a Sample], label: Label, value: &str) -> impl Iterator<Item = &'a Sample> {
    all.iter().copied().filter(move |sample| label.of(&sample.reading.labels) == Some(value))
}

/// How many sandboxes were running when the sample was taken.
fn sandboxes(sample: &Sample) -> Option<u32> {
    Label::Sandboxes.of(&sample.reading.labels)?.parse().ok()
}

impl Bounded {
    fn new(value: f64, interval: Option<(f64, f64)>) -> Self {
        let (ci_low, ci_high) = interval.unzip();
        Self { value, ci_low, ci_high }
    }

    /// Whether the whole interval is above zero. Without an interval it is not.
    pub fn is_above_zero(self) -> bool {
        self.ci_low.is_some_and(|low| low > 0.0)
    }
}

impl Stop {
    fn of(sample: &Sample) -> Option<Self> {
        let notes = &sample.reading.notes;
        let limit = GuardLimit::named(notes.get("limit")?)?;
        Some(Self { limit, reason: notes.get("reason")?.clone() })
    }
}

#[cfg(test)]
pub(crate) mod tests;
