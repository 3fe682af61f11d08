//! A line of `samples.jsonl`. It records what happened; `analysis` decides whether it counts.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::base::units::Quantity;
use crate::model::{
    Attribution, CheckResult, Conditions, Ending, Evidence, FailedPart, Labels, Session,
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sample {
    pub workload: String,
    pub arm: String,
    /// From 1. Warm-up rounds count by themselves.
    pub round: u32,
    pub warmup: bool,
    /// 1, and one more for each resume.
    pub attempt: u32,
    /// The block's place in the plan.
    pub block: usize,
    /// How many samples the block gave. With fewer on disk, the block is unfinished.
    pub block_size: usize,
    pub started: Timestamp,
    pub image: String,
    /// On a cluster, its place among the manifest's nodes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node: Option<usize>,
    pub host: Conditions,
    #[serde(flatten)]
    pub reading: Reading,
}

/// The part of a sample that a workload fills in.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reading {
    pub labels: Labels,
    pub outcome: Outcome,
    pub metrics: BTreeMap<String, Quantity>,
    /// Why a metric is missing. It is never written as zero.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub unmeasured: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<StepResult>,
    /// Under `concurrency`, every unit that ran to its end. `steps` are those of just one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub units: Vec<FinishedUnits>,
    /// One for each trace, in the workload's order, or one for all of a workload's own steps.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sessions: Vec<Session>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub memory: Option<Attribution>,
    /// By the check's name. A failed sample keeps those that it reached.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub checks: BTreeMap<String, CheckResult>,
    /// Facts in words, such as why a guard stopped a ramp. Never a user's text.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub notes: BTreeMap<String, String>,
}

impl Reading {
    /// The note that names the shell which ran the steps, unless it is `LOGGED_SHELL`.
    pub const SHELL: &str = "shell";
    /// The note that names a shell other than bash which ran the steps because the agent used it.
    pub const LOGGED_SHELL: &str = "logged_shell";
    /// The note that names the shell which a replayed trace needs, if it needs a certain one.
    pub const NEEDED_SHELL: &str = "needed_shell";
    /// The note that says why the first of a sample's failed units failed.
    pub const FIRST_FAILURE: &str = "first_failure";
    /// Set where a file that a wrap was told to deny could be read.
    pub const DENIED: &str = "denied";

    pub fn failed(failure: Failure) -> Self {
        Self { outcome: Outcome::Failed(failure), ..Self::default() }
    }

    pub fn set(&mut self, metric: impl AsRef<str>, value: impl Into<Quantity>) {
        self.metrics.insert(metric.as_ref().to_owned(), value.into());
    }

    /// Records a value, or the reason why there is none.
    pub fn record(&mut self, metric: impl AsRef<str>, value: Result<impl Into<Quantity>, String>) {
        match value {
            Ok(value) => self.set(metric, value),
            Err(reason) => drop(self.unmeasured.insert(metric.as_ref().to_owned(), reason)),
        }
    }

    /// For a sample that is compared with no other. The output of failures stays, to explain them.
    pub fn forget_output_of_successes(&mut self) {
        for step in self.steps.iter_mut().filter(|step| !step.ending().failed()) {
            step.output.clear();
            step.output_bytes = None;
        }
    }

    pub fn value(&self, metric: impl AsRef<str>) -> Option<f64> {
        self.metrics.get(metric.as_ref()).map(|quantity| quantity.value)
    }

    pub fn failure(&self) -> Option<&Failure> {
        match &self.outcome {
            Outcome::Ok => None,
            Outcome::Failed(failure) => Some(failure),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(tag = "status", rename_all = "kebab-case")]
pub enum Outcome {
    #[default]
    Ok,
    Failed(Failure),
}

/// A fault of the arm. As an error it becomes a failed sample; any other error stops the run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{cause}")]
pub struct Failure {
    pub kind: FailureKind,
    /// Names a step by its name, never by a user's command.
    pub cause: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub output: String,
}

impl Failure {
    pub fn new(kind: FailureKind, cause: impl Into<String>) -> Self {
        Self { kind, cause: cause.into(), output: String::new() }
    }

    pub fn with_output(self, output: impl Into<String>) -> Self {
        Self { output: output.into(), ..self }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum FailureKind {
    Timeout,
    OutOfMemory,
    /// Wrote more than `limits.disk`.
    Disk,
    /// Set-up, a step or a check exited with an error.
    Exit,
    /// The runtime refused, or lost the container or its output.
    Runtime,
    /// The host's processes could not be read.
    Lookup,
}

/// The units of one sample whose steps exited alike.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FinishedUnits {
    /// For each of the sample's steps.
    pub exit_codes: Vec<Option<i32>>,
    /// For each of the sample's steps too, or empty if no part of any pipeline failed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub failed_parts: Vec<Vec<FailedPart>>,
    /// For each unit, its time on the host's clock.
    pub seconds: Vec<f64>,
}

impl FinishedUnits {
    pub fn new(endings: Vec<Ending>, seconds: Vec<f64>) -> Self {
        let (exit_codes, mut failed_parts): (_, Vec<_>) =
            endings.into_iter().map(|ending| (ending.exit_code, ending.failed_parts)).unzip();
        if failed_parts.iter().all(Vec::is_empty) {
            failed_parts.clear();
        }
        Self { exit_codes, failed_parts, seconds }
    }

    pub fn endings(&self) -> impl Iterator<Item = Ending> {
        self.exit_codes.iter().enumerate().map(|(index, &exit_code)| Ending {
            exit_code,
            failed_parts: self.failed_parts.get(index).cloned().unwrap_or_default(),
        })
    }
}

/// One timed step. Every sample of a variant lists the same steps in the same order.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StepResult {
    /// The protocol's name for it, or `TRACE#N` with N from 1.
    pub name: String,
    /// Null if it was killed at the limit.
    pub exit_code: Option<i32>,
    /// That limit was the time that the agent allowed it, and not the protocol's shorter one.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub killed_at_logged_limit: bool,
    pub guest_seconds: f64,
    /// With the exec or the container, where the step has its own.
    pub host_seconds: f64,
    /// What the host spent on the sandbox meanwhile. Unknown where several run at once.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cpu_seconds: Option<f64>,
    /// For each pipeline of a replayed command, the status of each part.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pipelines: Vec<Vec<i32>>,
    /// It may have run pipelines that are not listed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub pipelines_unknown: bool,
    /// Something that it or an earlier step of its runner started was still running at its end.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub left_running: bool,
    /// The end of what it printed: up to `limits.output_tail` if it or a part of it failed, and
    /// otherwise its last lines, up to 2,000 bytes.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub output: String,
    /// The length of all that it printed. Where this is unknown, an empty `output` tells nothing:
    /// warm-up rounds and older runs have the output of failures alone, and redacted runs none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output_bytes: Option<u64>,
    /// What the output showed. Only a redacted run stores it, in place of the output.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub evidence: Option<Evidence>,
}
