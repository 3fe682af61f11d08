//! What Docker or Kubernetes says of itself and of a container.
//!
//! `EngineFacts` serves the report's words about these two, and a resume's way back to them. What
//! measuring and analysis need of any backend is in `BackendFacts`.

use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::model::HostFacts;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct EngineFacts {
    pub private: bool,
    /// Why this engine was chosen.
    pub reason: String,
    pub version: String,
    pub api_version: String,
    pub storage_driver: String,
    pub image_store: Option<ImageStore>,
    /// `cgroupfs` or `systemd`.
    pub cgroup_driver: String,
    pub data_root: PathBuf,
    /// Where root file systems are, if that can be seen. Volumes are always under `data_root`.
    #[serde(skip)]
    pub rootfs_folder: Option<PathBuf>,
    /// Whether its containers are processes in our own `/proc`.
    pub local: bool,
    /// The daemon's, where it is local. Of no use once the run has ended.
    #[serde(skip)]
    pub pid: Option<i32>,
    /// The private engine's own containerd, from which every shim descends.
    #[serde(skip)]
    pub containerd_pid: Option<i32>,
    /// Only for Kubernetes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster: Option<ClusterFacts>,
}

impl EngineFacts {
    /// The same, with the nodes that the run has chosen.
    pub fn on_nodes(mut self, pool: &[HostFacts]) -> Self {
        if let Some(cluster) = &mut self.cluster {
            cluster.nodes = pool.to_vec();
        }
        self
    }

    /// Whether the sandboxes may have a network although the protocol gives them none.
    pub fn leaves_network_open(&self) -> bool {
        self.cluster.as_ref().is_some_and(|cluster| cluster.network_closed == Some(false))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ClusterFacts {
    /// `None` inside the cluster, with a service account.
    pub context: Option<String>,
    pub namespace: String,
    pub selector: Option<String>,
    /// As `--tolerate` gave them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tolerations: Vec<String>,
    pub registry: Option<String>,
    /// That of the node agent, if there was one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent_image: Option<String>,
    /// Whether the pods keep to the `restricted` Pod Security level.
    pub restricted: bool,
    /// Where the protocol has no network: whether the NetworkPolicy was seen to be enforced.
    pub network_closed: Option<bool>,
    /// A copy of the manifest's `pool`.
    pub nodes: Vec<HostFacts>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ImageStore {
    /// Docker's own storage drivers, under its data root.
    Classic,
    /// The default from Docker 29, under containerd's root.
    Containerd,
}

impl fmt::Display for ImageStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Classic => "the classic image store",
            Self::Containerd => "containerd's image store",
        })
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ContainerState {
    pub id: String,
    pub name: String,
    pub runtime: String,
    pub running: bool,
    pub pid: Option<i32>,
    pub exit_code: Option<i64>,
    pub oom_killed: bool,
    #[serde(default)]
    pub whereabouts: Whereabouts,
}

/// Where a sandbox's processes are on its node. Its memory, its CPU and what it leaves behind are
/// all found from this.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Whereabouts {
    /// As containerd lays them out: most are in a cgroup that is named after the sandbox's id, and
    /// its shim and the runtime's commands are in containerd's.
    #[default]
    Containerd,
    /// All are in or below this cgroup, helpers and commands included. It lies below the spec's
    /// `cgroup_parent`, and the last part of its path is the sandbox's id.
    Cgroup(String),
}
