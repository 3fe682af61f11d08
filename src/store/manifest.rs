//! `manifest.json`: what was fixed before the first sample. `events.jsonl`: what happened since.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Fleet, Plan};
use crate::base::build::Build;
use crate::model::{ArmFacts, BackendFacts, EngineFacts, HostFacts, Labels, NotMeasured, Tuning};
use crate::protocol::{Protocol, Registration, Workload};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    /// The version of the whole run folder, as it was written.
    pub format: u32,
    pub id: String,
    pub bench_version: String,
    /// Of the `bench` that began the run. Runs before format 3 have none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub build: Option<Build>,
    pub started: Timestamp,
    /// As it ran: with the command line applied, and only the workloads that were asked for.
    pub protocol: Protocol,
    /// Of the protocol as written.
    pub protocol_hash: String,
    pub registration: Registration,
    /// Each option that changed the experiment, in words.
    pub deviations: Vec<String>,
    /// Whether `--workloads` left out one that the protocol runs by default.
    #[serde(default)]
    pub leaves_out_workloads: bool,
    /// The one node. Where there is a pool, it stands for all of them, and has no name.
    pub host: HostFacts,
    /// The nodes of a pool. A sample names its node by its place here.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pool: Vec<HostFacts>,
    /// What Docker or Kubernetes has said of itself beyond its entry in `backends`.
    pub engine: EngineFacts,
    /// First the one that `--engine` chose, and then any other that an arm has.
    #[serde(default)]
    pub backends: Vec<BackendFacts>,
    /// The arms that passed their probe, in the protocol's order, the control last.
    pub arms: Vec<ArmFacts>,
    pub not_measured: Vec<NotMeasured>,
    /// Image ids in the baseline's backend, by the protocol's name for the image.
    pub images: BTreeMap<String, String>,
    /// The hash of each `repo` in the protocol as written, by workload, and that of `--repo`.
    pub repos: BTreeMap<String, String>,
    /// Blocks in the plan, without warm-up.
    pub planned: usize,
    /// Written by `export --redact`.
    #[serde(default)]
    pub redacted: bool,
    /// Empty only in a manifest that has been neither saved nor opened.
    #[serde(default)]
    pub plan: Plan,
    /// In a run of `bench tune`: how its arms were chosen.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tuning: Option<Tuning>,
    /// In a run of many sessions: those that were found.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fleet: Option<Fleet>,
}

impl Manifest {
    /// The one that held for an arm, which on a cluster may not be the protocol's.
    pub fn cpu_limit(&self, arm: &str) -> Option<f64> {
        let pod = self.arms.iter().find(|facts| facts.name == arm).and_then(|it| it.pod.as_ref());
        pod.map_or(self.protocol.limits.cpus, |pod| pod.limits.cpus)
    }

    /// The nodes that take samples: the pool, or else the host.
    pub fn nodes(&self) -> &[HostFacts] {
        if self.pool.is_empty() { std::slice::from_ref(&self.host) } else { &self.pool }
    }

    /// Of the node at this place in the pool. In a redacted run, it is the node's number.
    pub fn node_name(&self, place: usize) -> String {
        let name = self.pool.get(place).and_then(|node| node.name.clone());
        name.unwrap_or_else(|| format!("#{}", place.saturating_add(1)))
    }

    pub fn backend_of(&self, arm: &ArmFacts) -> Option<&BackendFacts> {
        self.backends.iter().find(|backend| backend.name == arm.backend)
    }

    /// The id by which an arm's backend knows the image that the protocol calls `key`.
    pub fn image_in(&self, arm: &ArmFacts, key: &str) -> Option<&str> {
        let own = self.backend_of(arm).and_then(|backend| backend.images.get(key));
        own.or(self.images.get(key)).map(String::as_str)
    }

    /// Those that no probe ruled out. A fleet's replay is taken session by session, and is not one.
    pub fn measurable_workloads(&self) -> impl Iterator<Item = &Workload> {
        self.protocol.workloads.iter().filter(|workload| {
            if self.fleet.as_ref().is_some_and(|fleet| fleet.workload == workload.name) {
                return false;
            }
            let mut lost = self.not_measured.iter().filter(|not| not.runtime.is_none());
            !lost.any(|not| not.workload.as_ref() == Some(&workload.name))
                && !self.arms_in(&workload.name).is_empty()
        })
    }

    /// The names of the arms that can do a workload.
    pub fn arms_in(&self, workload: &str) -> Vec<&str> {
        let names = self.arms.iter().map(|arm| arm.name.as_str());
        names.filter(|arm| !self.leaves_out(arm, workload)).collect()
    }

    /// Whether a trial showed that an arm cannot do a workload. The control goes with the baseline.
    pub fn leaves_out(&self, arm: &str, workload: &str) -> bool {
        let tried = if self.protocol.is_control(arm) { &self.protocol.baseline } else { arm };
        self.not_measured.iter().any(|not| {
            not.runtime.as_deref() == Some(tried) && not.workload.as_deref() == Some(workload)
        })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event {
    pub time: Timestamp,
    #[serde(flatten)]
    pub kind: EventKind,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "kebab-case")]
pub enum EventKind {
    /// `done` blocks of the plan were finished at the break.
    Resumed {
        attempt: u32,
        done: usize,
    },
    /// Ctrl-C or a fault of the host. A SIGKILL leaves none.
    Stopped {
        reason: String,
    },
    GaveUp {
        workload: String,
        arm: String,
        labels: Labels,
        reason: String,
    },
    /// `bench` or the host stood still for about `seconds` in this block, so its samples were dropped.
    Suspended {
        block: usize,
        seconds: f64,
    },
    /// At a look, the workload had its verdicts. It takes no later round.
    Decided {
        workload: String,
        rounds: u32,
    },
    /// Its backend disturbed this block on this node, so its samples were dropped.
    Retaken {
        block: usize,
        node: usize,
        reason: String,
    },
    /// The node took no more samples in this attempt, and its rounds went to the others.
    NodeLost {
        node: usize,
        reason: String,
    },
    Finished,
}

/// The round after which a look stopped the workload.
pub(super) fn stopped_after(events: &[Event], name: &str) -> Option<u32> {
    events.iter().find_map(|event| match &event.kind {
        EventKind::Decided { workload, rounds } if workload == name => Some(*rounds),
        _ => None,
    })
}
