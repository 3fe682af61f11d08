//! The host CPU that a run's containers use, helpers and exited processes included.

use std::time::Duration;

use crate::engine::EngineFacts;

/// A counter that only rises. It covers every container created with its `cgroup_parent`.
pub struct CpuMeter;

impl CpuMeter {
    /// Never fails: where it cannot count, `read` says why. `owner` is the state folder's id.
    pub fn new(_engine: &EngineFacts, _owner: &str) -> Self {
        Self
    }

    pub fn cgroup_parent(&self) -> Option<String> {
        None
    }

    pub fn read(&self) -> Result<Duration, String> {
        Err("not built yet".into())
    }
}
