//! The protocol as types. `docs/protocol.md` describes each field.
//!
//! A run's manifest stores these too, so a new field must be optional, or older runs would not open.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use serde::{Deserialize, Serialize};

use super::sandbox::SandboxFile;
use super::{Container, Kind, Topic};
use crate::model::Isolation;

/// The newest version of the protocol file that this `bench` reads.
pub const FORMAT: u32 = 1;

/// A whole protocol, with every default filled in.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Protocol {
    pub format: u32,
    pub name: String,
    pub question: String,
    /// A caveat that every report prints at its top.
    pub note: Option<String>,
    pub baseline: String,
    /// The name under which the baseline runs a second time.
    pub control: Option<String>,
    pub limits: Limits,
    /// For every arm.
    #[serde(default, skip_serializing_if = "Container::is_empty")]
    pub container: Container,
    pub schedule: Schedule,
    pub statistics: Statistics,
    pub warnings: Warnings,
    pub arms: Vec<Arm>,
    pub images: BTreeMap<String, Image>,
    pub workloads: Vec<Workload>,
    #[serde(default)]
    pub hypotheses: Vec<Hypothesis>,
}

impl Protocol {
    /// The arm with this name. The control's name gives the baseline's arm.
    pub fn arm(&self, name: &str) -> Option<&Arm> {
        let name = if self.is_control(name) { &self.baseline } else { name };
        self.arms.iter().find(|arm| arm.name == name)
    }

    pub fn is_control(&self, name: &str) -> bool {
        self.control.as_deref() == Some(name)
    }

    /// Whether a workload runs on an internal network, in place of `limits.network`.
    pub fn has_peer(&self) -> bool {
        let mut kinds = self.workloads.iter().map(|workload| &workload.kind);
        kinds.any(|kind| matches!(kind, Kind::Network(it) if it.to == super::Destination::Peer))
    }

    pub fn workload(&self, name: &str) -> Option<&Workload> {
        self.workloads.iter().find(|workload| workload.name == name)
    }
}

/// What each container may use. `None` is no limit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Limits {
    pub cpus: Option<f64>,
    #[serde(default, with = "super::size::optional")]
    pub memory: Option<ByteSize>,
    /// On top of `memory`.
    #[serde(with = "super::size")]
    pub swap: ByteSize,
    /// Processes and threads, gVisor's own among them. Absent is no limit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pids: Option<u32>,
    /// A Docker network mode. Never `host`.
    pub network: String,
    /// A sample is stopped once the engine's disk has lost this much free space to it.
    #[serde(with = "super::size")]
    pub disk: ByteSize,
    /// The run stops, as a fault of the host, below this much free space.
    #[serde(with = "super::size")]
    pub disk_reserve: ByteSize,
    /// How much of a step's last output is kept.
    #[serde(with = "super::size")]
    pub output_tail: ByteSize,
}

/// The order of the samples, and what happens between them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Schedule {
    /// The version of the rule that orders the arms. Without it, 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<u32>,
    pub seed: u64,
    pub warmup_rounds: u32,
    pub page_cache: PageCache,
    /// The longest wait for the last sandbox's processes and writes.
    #[serde(with = "humantime_serde")]
    pub settle_timeout: Duration,
    /// The quiet time before each sample, over which the host's other work is measured.
    #[serde(default, with = "humantime_serde")]
    pub pause: Duration,
    /// The deadline of each engine call.
    #[serde(with = "humantime_serde")]
    pub engine_timeout: Duration,
    /// Failures in a row after which an arm is given up for a workload.
    pub give_up_after: u32,
}

impl Schedule {
    pub const NEWEST_VERSION: u32 = 2;

    pub fn version(&self) -> u32 {
        self.version.unwrap_or(1)
    }
}

/// Whether the host's page cache is kept, or dropped before each sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PageCache {
    Warm,
    Cold,
}

/// How intervals are computed, and where the verdicts begin.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Statistics {
    pub seed: u64,
    pub resamples: u32,
    pub confidence: f64,
    pub resample: Resample,
    pub min_samples: usize,
    pub p95_min_samples: usize,
    /// Its reciprocal is the bound for `faster`.
    pub slower_above: f64,
    pub comparable_within: [f64; 2],
    pub margins: Margins,
}

/// What the bootstrap draws: each arm's samples by themselves, or whole rounds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Resample {
    Samples,
    Rounds,
}

/// A baseline within its unit's margin of zero gives a difference, judged against that margin.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Margins {
    #[serde(with = "humantime_serde")]
    pub time: Duration,
    #[serde(with = "super::size")]
    pub memory: ByteSize,
    pub cores: f64,
}

/// Where `doctor` and the report begin to warn. None of these changes a figure.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Warnings {
    /// The share of the host's CPU in use while no sample runs.
    pub busy_share: f64,
    pub steal_share: f64,
    /// The relative change between the first and the last rounds.
    pub drift: f64,
    /// The ratio of `pss` to `footprint`, either way.
    pub memory_gap: f64,
    pub release_age_days: u32,
    /// The share of a user's commands that must exit as they did in the transcript.
    pub fidelity: f64,
}

/// A runtime with its settings, or a sandbox that a file describes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Arm {
    pub name: String,
    /// What the probe container's processes must show.
    pub isolation: Isolation,
    /// The runtime's name in Docker, where that is not the arm's.
    pub runtime: Option<String>,
    /// The program to measure: a path, or a name on `PATH`.
    pub path: Option<String>,
    #[serde(default)]
    pub args: Vec<String>,
    /// gVisor only.
    pub platform: Option<String>,
    /// Kata only.
    pub hypervisor: Option<String>,
    /// Kata only: a configuration file in place of the release's own.
    pub kata_config: Option<PathBuf>,
    /// Kata only: set in a copy of the configuration.
    pub internetworking_model: Option<String>,
    /// Kata only: set in a copy of the configuration.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub virtio_fs_cache: Option<String>,
    /// Laid over the protocol's.
    #[serde(default, skip_serializing_if = "Container::is_empty")]
    pub container: Container,
    /// Runs only when `--runtimes` names it.
    #[serde(default)]
    pub optional: bool,
    /// A protocol names the file, and this is what it holds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sandbox: Option<SandboxFile>,
    /// A wrap only: the arm in whose sandboxes it runs. Without it, the baseline.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inside: Option<String>,
}

impl Arm {
    /// The runtime's name in the engine.
    pub fn runtime(&self) -> &str {
        self.runtime.as_deref().unwrap_or(&self.name)
    }
}

/// Where an image comes from. Exactly one of `recipe` and `reference` is set.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Image {
    /// A folder with a `Dockerfile`.
    pub recipe: Option<PathBuf>,
    /// Build arguments for the recipe.
    #[serde(default)]
    pub args: BTreeMap<String, String>,
    /// An image in the user's Docker.
    pub reference: Option<String>,
    /// The id that `reference` must have.
    pub id: Option<String>,
}

/// One thing to measure: the fields that every workload has, and those of its kind.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Workload {
    pub name: String,
    pub description: Option<String>,
    /// A key of `images`.
    pub image: String,
    pub rounds: u32,
    /// The rounds after which it stops if it is decided. Any list, even an empty one, chooses the
    /// paired method.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub looks: Option<Vec<u32>>,
    /// The metric that a look judges, in place of the kind's first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub decided_by: Option<String>,
    /// Takes the place of the schedule's `warmup_rounds`.
    pub warmup_rounds: Option<u32>,
    /// For each step, or for the command.
    #[serde(with = "humantime_serde")]
    pub timeout: Duration,
    /// Runs only when `--workloads` names it.
    #[serde(default)]
    pub optional: bool,
    #[serde(flatten)]
    pub kind: Kind,
}

impl Workload {
    /// Whether each block gives one sample, whose figures are compared with the baseline's.
    pub fn is_compared(&self) -> bool {
        !matches!(self.kind.facts().topic, Topic::Density | Topic::Checks)
    }

    /// Whether it checks what works, and times nothing.
    pub fn is_checks(&self) -> bool {
        self.kind.facts().topic == Topic::Checks
    }

    /// The looks before its last round. `--rounds` can put a registered one out of reach.
    pub fn early_looks(&self) -> impl Iterator<Item = u32> {
        self.looks.iter().flatten().copied().filter(|look| *look < self.rounds)
    }

    /// How many looks it has, counting the one after its last round, or `None` if its rounds are
    /// fixed.
    pub fn looks_in_all(&self) -> Option<usize> {
        self.looks.as_ref().map(|_| self.early_looks().count() + 1)
    }

    /// The metric that must have a verdict for it to stop early.
    pub fn deciding_metric(&self) -> Option<&str> {
        let first = self.kind.describe().metrics.first();
        self.decided_by.as_deref().or(first.map(|metric| metric.name()))
    }
}

/// A claim about ratios. It has `workload` with `at_least`, `below` or both, or else `largest_in`
/// alone.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Hypothesis {
    pub name: String,
    pub statement: String,
    pub arms: Vec<String>,
    pub metric: String,
    pub workload: Option<String>,
    /// Narrows the workload to the variants with these labels.
    #[serde(default)]
    pub labels: BTreeMap<String, String>,
    pub at_least: Option<f64>,
    pub below: Option<f64>,
    pub largest_in: Option<String>,
}
