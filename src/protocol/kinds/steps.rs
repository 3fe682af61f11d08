//! The settings of the workload kind `steps`:
//! shell steps, each of which must succeed.
//!
//! The helpers at the end check the fields that a replay shares with it.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Checker, Description, Facts, Input, InputRole, KindSettings, Limits, Topic, choice};
use crate::model::{Keep, Label, Labels, Metric};
use crate::protocol::check::MAX_ITEMS;

/// Linux passes no longer argument to a shell.
const MAX_SCRIPT: usize = 128 * 1024 - 1;

/// Timed `steps`, between untimed `setup` and `check` scripts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Steps {
    pub workdir: String,
    pub storage: Vec<Storage>,
    /// A folder of the protocol, copied to `workdir`.
    pub files: Option<PathBuf>,
    #[serde(default)]
    pub setup: Vec<String>,
    pub steps: Vec<ShellStep>,
    #[serde(default)]
    pub check: Vec<String>,
    /// Empty for one container at a time.
    #[serde(default)]
    pub concurrency: Vec<u32>,
}

/// A named script.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ShellStep {
    pub name: String,
    pub run: String,
}

crate::base::named! { Storage { Rootfs = "rootfs", Volume = "volume" } }

impl KindSettings for Steps {
    const FACTS: Facts = Facts {
        topic: Topic::Work,
        reads_memory: false,
        times_a_start: true,
        defaults: &["workdir", "storage"],
        kept: &[
            ("", Keep::Whole, "storage concurrency"),
            ("", Keep::Presence, "workdir files setup check"),
            ("steps", Keep::Whole, "name"),
            ("steps", Keep::Presence, "run"),
        ],
    };

    fn describe(&self) -> Description<'_> {
        Description {
            choices: vec![choice(Label::Storage, &self.storage), levels(&self.concurrency)],
            metrics: metrics(&self.concurrency),
            inputs: Vec::from_iter(Input::of("files", self.files.as_ref(), InputRole::Files)),
            steps: &self.steps,
            memory_readings: self.concurrency.is_empty().into(),
            introduction: None,
        }
    }

    fn check_figures(&self, check: &mut Checker, _: &Limits) {
        check_levels(check, &self.concurrency);
    }

    fn check_work(&self, check: &mut Checker) {
        check_workdir(check, &self.workdir, &self.storage);
        check_scripts(check, "setup", &self.setup);
        check_scripts(check, "check", &self.check);
        check.list("steps", self.steps.iter().map(|step| &step.name), 1..=MAX_ITEMS);
        for (index, step) in self.steps.iter().enumerate() {
            check.text(&format!("steps/{index}/name"), &step.name);
            check_script(check, &format!("steps/{index}/run"), &step.run);
        }
    }
}

/// A variant for each level of concurrency, or one without a label if there is none.
pub(super) fn levels(concurrency: &[u32]) -> Vec<Labels> {
    if concurrency.is_empty() {
        return vec![Labels::new()];
    }
    choice(Label::Concurrency, concurrency.iter().map(u32::to_string))
}

pub(super) fn metrics(concurrency: &[u32]) -> &'static [Metric] {
    use Metric::*;
    match concurrency {
        [] => &[HostTime, GuestTime, FixedTime, CpuTime, PeakFootprint, MeanFootprint],
        _ => &[Throughput, LatencyP50, LatencyP95, Failures, CpuPerUnit],
    }
}

pub(super) fn check_levels(check: &mut Checker, concurrency: &[u32]) {
    check.list("concurrency", concurrency.iter(), 0..=100);
    for (index, level) in concurrency.iter().enumerate() {
        check.range(&format!("concurrency/{index}"), *level, 1..=1024);
    }
}

pub(super) fn check_workdir(check: &mut Checker, workdir: &str, storage: &[Storage]) {
    let parts: Vec<_> = workdir.split('/').filter(|part| !part.is_empty()).collect();
    let plain = |part: &&str| !matches!(*part, "." | "..") && !part.contains(':');
    check.require(
        workdir.starts_with('/') && !parts.is_empty() && parts.iter().all(plain),
        "workdir",
        "must be an absolute folder in the container, other than / and with no `..` or `:`, such as \"/workspace\"",
    );
    check.require(
        parts.first() != Some(&"tmp") || !storage.contains(&Storage::Rootfs),
        "workdir",
        "gVisor puts a tmpfs of its own on /tmp, so the arms would not use the same storage; write another, such as \"/workspace\"",
    );
    check.choices("storage", storage);
}

pub(super) fn check_scripts(check: &mut Checker, key: &str, scripts: &[String]) {
    check.length(key, scripts.len(), 0..=MAX_ITEMS);
    for (index, text) in scripts.iter().enumerate() {
        check_script(check, &format!("{key}/{index}"), text);
    }
}

pub(super) fn check_script(check: &mut Checker, key: &str, text: &str) {
    check.text(key, text);
    check.require(text.len() <= MAX_SCRIPT, key, "is 128 KiB or more; put the script in `files`");
}
