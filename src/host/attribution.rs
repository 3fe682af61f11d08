//! Which processes and bytes belong to a container, and why.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Attribution {
    pub container: String,
    /// Null where something was unreadable, like `footprint`.
    pub pss: Option<u64>,
    pub footprint: Option<u64>,
    /// They add up to `footprint`.
    pub parts: Vec<Part>,
    /// Reclaimable, and so not in `footprint`.
    pub page_cache: Option<u64>,
    pub processes: Vec<Process>,
    /// What could not be read.
    pub incomplete: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Part {
    pub name: String,
    pub bytes: u64,
    pub reason: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Process {
    pub pid: i32,
    pub parent: i32,
    pub role: Role,
    pub cmdline: Vec<String>,
    pub pss: Option<u64>,
    pub counted: bool,
    pub reasons: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    Workload,
    Shim,
    Sandbox,
    Gofer,
    Stub,
    Hypervisor,
    Virtiofsd,
    /// Seen, and left out.
    Bystander,
}
