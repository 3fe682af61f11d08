//! The machine on which sandboxes run. It need not be the one that runs `bench`.

#[cfg(feature = "kubernetes")]
pub mod agent;
mod blind;
mod counters;
mod disk;
#[cfg(test)]
pub mod fake;
mod installation;
mod local;
mod meter;
mod program;
mod release;
mod settle;
mod statistics;
mod watcher;

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};

pub use crate::gvisor::foreign_kernel;
pub use crate::host::{Available, Gauge, Level, ThrottleCounter, Ticks, attribute};
pub use blind::BlindNode;
pub use counters::{Counters, Shm};
pub use disk::{Disk, DiskFull, Disks};
pub use installation::is_same_installation;
pub use local::{Learned, LocalNode};
pub use meter::{CpuMeter, LeakyMeter, NoMeter};
pub use statistics::{StatsCall, StatsSource, StatsTotals};
pub use watcher::{MemoryWatch, Readings, Watcher};

use crate::base::interrupt::Interrupted;
use crate::isolation::Sighting;
use crate::model::{ArmFacts, Conditions, ContainerState, HostFacts, Obstacle, Snapshot};
use crate::protocol::{Arm, Limits};

const UNSEEN: &str = "the engine's containers do not run on this machine";

/// What a node does not offer is unknown, with a reason, and so ends up as not measured.
pub trait Node: Send + Sync {
    fn facts(&self) -> HostFacts;

    /// Fails if its processes' memory cannot be read.
    fn check_memory_readable(&self) -> Result<(), Obstacle> {
        Err(Obstacle::new(
            "the engine is remote or in a VM, so its containers' memory cannot be read from here",
            "run bench on the engine's own host",
        ))
    }

    /// What runs the command of a running sandbox: evidence of its isolation.
    fn sight(&self, _: &ContainerState) -> Sighting {
        Sighting::OTHER_HOST
    }

    /// Adds what the processes of a running probe, and the runtime's program, tell of an arm.
    fn describe_arm(&self, _: &Probe, _: &mut ArmFacts) {}

    /// Fails if one of the arm's programs is no longer the build that was described.
    fn check_program(&self, _arm: &str) -> Result<()> {
        Ok(())
    }

    /// For all the sandboxes of a run. Never fails: where it cannot count, `read` says why.
    fn cpu_meter(&self) -> Arc<dyn CpuMeter> {
        Arc::new(NoMeter(UNSEEN.into()))
    }

    /// A running sandbox's processes, with their memory.
    fn snapshot(&self, _: &ContainerState) -> Result<Snapshot> {
        bail!(UNSEEN)
    }

    /// Follows the footprint of a sandbox that is yet to start, of a runtime that has been probed.
    /// `runtime` is its `ArmFacts::runtime_key`.
    fn watch_memory(&self, _runtime: &str, _id: &str) -> Box<dyn MemoryWatch> {
        let reason = self.check_memory_readable().err().map_or(UNSEEN.into(), |it| it.reason);
        Box::new(Watcher::begin(Err(reason)))
    }

    /// The CPU that a running sandbox has used so far, and when that was read.
    fn sandbox_cpu(&self, _: &ContainerState) -> Result<(Duration, Instant), String> {
        Err(UNSEEN.into())
    }

    /// Begins to count how long its CPU limit holds a running sandbox back.
    fn count_throttling(&self, _: &ContainerState) -> Result<ThrottleCounter> {
        bail!(UNSEEN)
    }

    /// Watches for the runtime's command `verb` on a sandbox. What it returns is called once the
    /// backend has answered, and says how long that command ran.
    fn watch_runtime(&self, _id: &str, _verb: &str) -> RuntimeCheck {
        Box::new(|| Err(UNSEEN.into()))
    }

    /// How many of a running sandbox's processes the kernel has killed for memory, if it can be seen.
    fn memory_kills(&self, _: &ContainerState) -> Option<u64> {
        None
    }

    /// Asks the node and not the backend, which so stays idle.
    fn is_running(&self, _: &ContainerState) -> Result<bool> {
        bail!(UNSEEN)
    }

    fn counters(&self) -> Result<Counters> {
        bail!(UNSEEN)
    }

    /// The most processes and threads that its kernel allows.
    fn task_limit(&self) -> Result<u32> {
        bail!(UNSEEN)
    }

    fn available_memory(&self) -> Result<Available> {
        bail!(UNSEEN)
    }

    /// Those of these sandboxes that run on gVisor, to be asked for their statistics.
    fn statistics(&self, _ids: &[&str], _deadline: Duration) -> Result<Box<dyn StatsSource>> {
        bail!(UNSEEN)
    }

    /// Waits until these sandboxes' processes and all pending writes are gone, and says whether
    /// they were within the limit.
    fn settle(&self, _ids: &[String], _limit: Duration) -> Result<Option<bool>, Interrupted> {
        Ok(None)
    }

    /// Whether processes of these sandboxes can be seen to run.
    fn has_strays(&self, _ids: &[String]) -> bool {
        false
    }

    /// Kills what is left of sandboxes that the backend has removed.
    fn end_strays(&self, _ids: &[String]) {}

    fn can_drop_page_cache(&self) -> Result<()> {
        bail!("a cold page cache needs an engine on this host")
    }

    fn drop_page_cache(&self) -> Result<()> {
        self.can_drop_page_cache()
    }

    /// Watches the idle node for `pause`. What it returns is called when the sample has ended.
    fn watch_conditions(&self, _pause: Duration) -> Result<ConditionsCheck, Interrupted> {
        Ok(Box::new(Conditions::default))
    }

    fn disks(&self) -> Disks<'_> {
        Disks([(); 2].map(|()| Err("the engine's disk is on another host".into())))
    }
}

pub type RuntimeCheck = Box<dyn FnOnce() -> Result<Duration, String>>;

pub type ConditionsCheck = Box<dyn FnOnce() -> Conditions + Send>;

/// An arm's first sandbox, while it runs.
pub struct Probe<'a> {
    pub arm: &'a Arm,
    pub limits: &'a Limits,
    pub state: &'a ContainerState,
    /// The runtime's program, where the backend knows it.
    pub program: Option<&'a Path>,
    pub start_time: Duration,
}

/// A machine of which only what its backend tells is known.
pub struct RemoteNode(pub HostFacts);

impl Node for RemoteNode {
    fn facts(&self) -> HostFacts {
        self.0.clone()
    }
}
