//! What does not change during a run.

use serde::{Deserialize, Serialize};

/// `None` is unknown.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct HostFacts {
    pub name: Option<String>,
    pub os: Option<String>,
    pub kernel: Option<String>,
    pub architecture: Option<String>,
    pub cpu: Option<String>,
    pub cpus: Option<u32>,
    pub memory_bytes: Option<u64>,
    pub swap_bytes: Option<u64>,
    pub virtual_machine: Option<bool>,
    /// `v1`, `hybrid` or `v2`.
    pub cgroups: Option<String>,
    /// Under the engine's data.
    pub file_system: Option<String>,
    pub governor: Option<String>,
    pub on_battery: Option<bool>,
}
