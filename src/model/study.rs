//! A line of `explain.jsonl`: what `--explain` counted and priced for one variant of a workload.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Conditions, Failure, Labels, Sample};
use crate::runner::wire;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Study {
    pub format: u32,
    pub workload: String,
    pub labels: Labels,
    /// The baseline among them, and the control not.
    pub arms: Vec<String>,
    /// The arm whose pass counted operations. The others' record only how each call ended.
    pub counted_in: String,
    /// By arm.
    pub passes: BTreeMap<String, TracedPass>,
    pub probes: Probes,
    /// By arm, and then by step, from a pass without the tracer. Null where it could not be read.
    /// Empty if the CPU limit cannot be reached.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub throttled: BTreeMap<String, Option<Vec<Throttled>>>,
}

impl Study {
    pub const FORMAT: u32 = 1;

    /// One that is yet to be taken.
    pub fn asked(workload: &str, labels: Labels, counted_in: &str) -> Self {
        let workload = workload.to_owned();
        let counted_in = counted_in.to_owned();
        Self { format: Self::FORMAT, workload, labels, counted_in, ..Self::default() }
    }

    pub fn is_pending(&self) -> bool {
        self.passes.is_empty()
    }

    /// Whether every pass and every round of probes reached its end.
    pub fn is_whole(&self) -> bool {
        !self.is_pending()
            && self.probes.failures.is_empty()
            && self.passes.values().all(|pass| pass.failure.is_none())
    }

    pub fn same_variant(&self, other: &Self) -> bool {
        self.workload == other.workload && self.labels == other.labels
    }

    pub fn covers(&self, sample: &Sample) -> bool {
        self.workload == sample.workload && self.labels == sample.reading.labels
    }
}

/// One traced run through the steps, as far as it got.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TracedPass {
    pub steps: Vec<TracedStep>,
    pub failure: Option<Failure>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TracedStep {
    pub name: String,
    /// Null if it was killed at the limit.
    pub exit_code: Option<i32>,
    pub counts: Counts,
}

/// How long a sandbox stood still because it had used up its CPU limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Throttled {
    /// How many of the scheduler's periods it ran out in.
    pub periods: u64,
    pub seconds: f64,
}

/// What the runner's tracer has counted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Counts {
    /// A program, a cause, the operation that prices it, and how often.
    pub operations: Vec<(String, Cause, String, u64)>,
    /// In the unit of each cause.
    pub amounts: BTreeMap<Cause, u64>,
    /// The calls that succeeded at least once.
    pub worked: Vec<String>,
    /// Each of the others, with an errno and how often it gave that.
    pub failed: Vec<(String, i32, u64)>,
}

impl From<wire::Counts> for Counts {
    fn from(sent: wire::Counts) -> Self {
        let mut counts = Self { worked: sent.worked, ..Self::default() };
        for wire::Counted { program, cause, operation, times } in sent.operations {
            counts.operations.push((program, cause.into(), operation, times));
        }
        for (cause, amount) in sent.amounts {
            *counts.amounts.entry(cause.into()).or_default() += amount;
        }
        for wire::FailedCall { call, errno, times } in sent.failed {
            counts.failed.push((call, errno, times));
        }
        counts
    }
}

crate::base::named! {
    Cause {
        Processes = "processes",
        Memory = "memory",
        FileMetadata = "file-metadata",
        FileData = "file-data",
        Network = "network",
        Signalling = "signalling",
        OtherCalls = "other-calls",
        Timers = "timers",
        Throttling = "throttling",
    }
}

impl From<wire::Cause> for Cause {
    fn from(cause: wire::Cause) -> Self {
        match cause {
            wire::Cause::Processes => Self::Processes,
            wire::Cause::Memory => Self::Memory,
            wire::Cause::FileMetadata => Self::FileMetadata,
            wire::Cause::FileData => Self::FileData,
            wire::Cause::Network => Self::Network,
            wire::Cause::Signalling => Self::Signalling,
            wire::Cause::Timers => Self::Timers,
            wire::Cause::OtherCalls => Self::OtherCalls,
        }
    }
}

/// A figure for each operation, by its name.
pub type ByOperation<T> = BTreeMap<String, T>;

/// Each probe is named after the operation that it repeats. One that failed is absent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Probes {
    /// All that each probe does, as the tracer counted it.
    pub contents: ByOperation<ByOperation<u64>>,
    /// By arm: each probe's time in each round.
    pub seconds: BTreeMap<String, Vec<ByOperation<f64>>>,
    /// By arm: why its probes stopped.
    pub failures: BTreeMap<String, Failure>,
    /// What else the host did, for each round of each arm. They are taken long after the samples.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub host: Vec<Conditions>,
}
