//! Samples that failed and metrics that are missing, gathered by cause.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::store::{FailureKind, Labels, Sample};

/// An entry of `failures` in JSON: one arm's samples of one variant that failed in the same way.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Failures {
    pub workload: String,
    pub labels: Labels,
    pub runtime: String,
    pub warmup: bool,
    pub kind: FailureKind,
    pub cause: String,
    pub rounds: Vec<u32>,
    /// Of the last that printed anything.
    pub output: String,
}

/// An entry of `unmeasured_metrics` in JSON.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Unmeasured {
    pub workload: String,
    pub metric: String,
    pub runtime: String,
    pub reason: String,
    pub samples: usize,
}

/// In the order of each cause's first sample, with those of warm-up last.
pub(super) fn failures(samples: &[Sample]) -> Vec<Failures> {
    let mut found: Vec<Failures> = Vec::new();
    let mut places = BTreeMap::new();
    for sample in samples {
        let Some(failure) = sample.reading.failure() else { continue };
        let Sample { workload, arm, warmup, reading, .. } = sample;
        let key = (workload, &reading.labels, arm, warmup, failure.kind, &failure.cause);
        let place = *places.entry(key).or_insert_with(|| {
            found.push(Failures {
                workload: workload.clone(),
                labels: reading.labels.clone(),
                runtime: arm.clone(),
                warmup: *warmup,
                kind: failure.kind,
                cause: failure.cause.clone(),
                rounds: Vec::new(),
                output: String::new(),
            });
            found.len() - 1
        });
        found[place].rounds.push(sample.round);
        if !failure.output.is_empty() {
            found[place].output.clone_from(&failure.output);
        }
    }
    found.sort_by_key(|failures| failures.warmup);
    found
}

pub(super) fn unmeasured(samples: &[Sample]) -> Vec<Unmeasured> {
    let mut tally: BTreeMap<_, usize> = BTreeMap::new();
    for sample in samples.iter().filter(|sample| super::counts(sample)) {
        for (metric, reason) in &sample.reading.unmeasured {
            *tally.entry([&sample.workload, metric, &sample.arm, reason]).or_default() += 1;
        }
    }
    let entry = |(key, samples): ([&String; 4], usize)| {
        let [workload, metric, runtime, reason] = key.map(String::clone);
        Unmeasured { workload, metric, runtime, reason, samples }
    };
    tally.into_iter().map(entry).collect()
}
