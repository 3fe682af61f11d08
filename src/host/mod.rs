//! The host, through `/proc` and cgroups.

mod attribution;
mod available;
mod calibration;
pub(crate) mod cgroup;
mod conditions;
mod cpu;
mod cpu_model;
mod emulation;
mod executables;
mod facts;
mod footprint;
mod gauge;
mod helper;
mod members;
mod runtime_call;
mod sandbox_cgroup;
mod scan;
mod sighting;
mod snapshot;
mod table;
#[cfg(test)]
mod tests;
mod ticks;

pub use attribution::attribute;
pub use available::{Available, available_memory};
pub use calibration::Calibration;
pub use conditions::watch_conditions;
pub use cpu::{CgroupMeter, PodMeter, ThrottleCounter, container_cpu, remove_cgroups};
pub use cpu_model::cpu_model;
pub use executables::{Executable, executables};
pub use facts::complete_facts;
pub use gauge::{Gauge, Level};
pub use helper::{is_sentry, option};
pub use members::short_id;
pub use runtime_call::watch_runtime;
pub use sandbox_cgroup::{Containment, SandboxCgroup};
pub use scan::{
    can_read_memory, find_pod, list_processes, read_memory, remaining, remaining_pids,
    take_snapshot,
};
pub use sighting::{kata_shim, sight, sight_in};
pub use snapshot::{open_snapshot, snapshot_as_json};
pub use ticks::Ticks;
