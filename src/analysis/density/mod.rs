//! The density workload: each arm's ramp, and the windows of collection.

mod collection;
mod ramp;

use itertools::Itertools;
use serde::Serialize;

pub use collection::{Collection, Mode};
pub use ramp::{Burst, Capacity, Ramp, RampStep, Resource};

use crate::model::{Label, Sample};
use crate::protocol::{DensityMetric, GuardLimit, Phase, Statistics, Workload};
use crate::store::Run;

/// An entry of `density` in JSON.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Findings {
    pub workload: String,
    /// One for each arm and round.
    pub ramps: Vec<Ramp>,
    /// One for each arm and count, because windows with different counts are not compared.
    pub collections: Vec<Collection>,
}

/// A figure, with its interval where there are enough points for one.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Bounded {
    pub value: f64,
    pub ci_low: Option<f64>,
    pub ci_high: Option<f64>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Stop {
    pub limit: GuardLimit,
    pub reason: String,
}

pub(super) fn analyse(run: &Run, workload: &Workload) -> Findings {
    let rules = &run.manifest.protocol.statistics;
    let mut findings = Findings { workload: workload.name.clone(), ..Findings::default() };
    for arm in &run.manifest.arms {
        let own = |s: &&Sample| s.workload == workload.name && s.arm == arm.name && !s.warmup;
        let samples: Vec<_> = run.samples.iter().filter(own).collect();
        let ramps = samples.chunk_by(|a, b| a.round == b.round);
        findings.ramps.extend(ramps.filter_map(|samples| Ramp::of(samples, rules)));

        let cpus =
            phase(&samples, Phase::End).find_map(|end| end.reading.value(DensityMetric::Cpus));
        let windows =
            phase(&samples, Phase::Collection).into_group_map_by(|window| sandboxes(window));
        for (count, windows) in windows.into_iter().sorted_by_key(|(count, _)| *count).rev() {
            let collection = |(count, cpus)| Collection::of(count, cpus, &windows, rules);
            findings.collections.extend(count.zip(cpus).map(collection));
        }
    }
    findings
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

fn sandboxes(sample: &Sample) -> Option<u32> {
    Label::Sandboxes.of(&sample.reading.labels)?.parse().ok()
}

impl Bounded {
    fn new(value: f64, interval: Option<(f64, f64)>) -> Self {
        let (ci_low, ci_high) = interval.unzip();
        Self { value, ci_low, ci_high }
    }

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
