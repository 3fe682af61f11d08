//! The node's count of the CPU that a run's sandboxes use.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::model::ContainerState;

/// A counter that only rises. It covers every sandbox created with its `cgroup_parent`.
pub trait CpuMeter: Send + Sync {
    fn read(&self) -> Result<Duration, String>;

    /// A reading from no earlier than `moment`. A meter that is slow to ask may repeat its last.
    fn read_since(&self, _moment: Instant) -> Result<Duration, String> {
        self.read()
    }

    /// What the engine's own daemons have used so far. `read` leaves that out.
    fn read_engine(&self) -> Option<Duration> {
        None
    }

    fn cgroup_parent(&self) -> Option<String> {
        None
    }

    /// Why it would count too little for the runtime of this running sandbox.
    fn misses(&self, _probe: &ContainerState) -> Option<String> {
        None
    }

    fn used_since(&self, before: Result<Duration, String>) -> Result<Duration, String> {
        let before = before?;
        Ok(self.read()?.saturating_sub(before))
    }
}

/// Holds the reason why CPU cannot be counted at all.
pub struct NoMeter(pub String);

impl CpuMeter for NoMeter {
    fn read(&self) -> Result<Duration, String> {
        Err(self.0.clone())
    }
}

/// A meter that would count too little for an arm, and so gives the reason in place of a figure.
pub struct LeakyMeter(pub Arc<dyn CpuMeter>, pub String);

impl CpuMeter for LeakyMeter {
    fn read(&self) -> Result<Duration, String> {
        Err(self.1.clone())
    }

    fn cgroup_parent(&self) -> Option<String> {
        self.0.cgroup_parent()
    }
}
