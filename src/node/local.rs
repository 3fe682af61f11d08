//! The machine that `bench` itself runs on.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process};
use serde::{Deserialize, Serialize};

use super::installation::Installation;
use super::settle::Settler;
use super::statistics::LocalStats;
use super::{
    ConditionsCheck, Counters, CpuMeter, Disk, Disks, Gauge, MemoryWatch, NoMeter, Node, Probe,
    RuntimeCheck, StatsSource, Watcher, counters,
};
use crate::base::caller;
use crate::base::interrupt::Interrupted;
use crate::base::parallel::lock;
use crate::gvisor::Target;
use crate::host::{self, Available, Calibration, CgroupMeter};
use crate::isolation::Sighting;
use crate::kata;
use crate::model::{
    ArmFacts, ContainerState, EngineFacts, HostFacts, Isolation, Obstacle, ProgramRole, Snapshot,
};

pub struct LocalNode {
    facts: HostFacts,
    engine: EngineFacts,
    /// The state folder's id, which names the meter's cgroups.
    owner: String,
    /// All backends on this node share one, since the first to be dropped removes the cgroups.
    meter: Mutex<Weak<CgroupMeter>>,
    settler: Mutex<Settler>,
    learned: Mutex<Learned>,
}

/// What the probes have shown.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Learned {
    /// By arm.
    installations: BTreeMap<String, Installation>,
    /// By `ArmFacts::runtime_key`.
    calibrations: BTreeMap<String, Result<Calibration, String>>,
}

impl LocalNode {
    /// `told` is what the engine says of this machine.
    pub fn new(told: HostFacts, engine: &EngineFacts, owner: &str) -> Self {
        Self {
            facts: host::complete_facts(told, engine),
            engine: engine.clone(),
            owner: owner.to_owned(),
            meter: Mutex::default(),
            settler: Mutex::default(),
            learned: Mutex::default(),
        }
    }

    /// `seen` is the isolation that the probe's processes show.
    fn installation(&self, probe: &Probe, seen: Option<Isolation>) -> Installation {
        let running = host::executables(probe.state);
        match seen {
            Some(Isolation::Gvisor) => Installation::find_gvisor(probe.program, &running),
            Some(Isolation::Kata) => {
                let hypervisor = running.iter().find(|it| it.role == ProgramRole::Hypervisor);
                let cmdline = hypervisor.map_or(&[][..], |it| &it.cmdline);
                let booted = kata::booted_guest_files(probe.state, cmdline);
                // Only of a private engine is it known which configuration it gives to Kata.
                let configured = self.engine.private.then(|| kata::Configured::of(probe.arm));
                Installation::find_kata(probe.program, &running, booted, configured.flatten())
            }
            _ => Installation::find(probe.program, &running),
        }
    }

    pub(super) fn learned(&self) -> MutexGuard<'_, Learned> {
        lock(&self.learned)
    }

    pub(super) fn gauge(&self, runtime: &str, id: &str) -> Result<Box<dyn Gauge>, String> {
        let learned = self.learned();
        let calibration = learned.calibrations.get(runtime).ok_or("its runtime was not probed")?;
        Ok(Box::new(calibration.as_ref()?.gauge(id)))
    }
}

impl Node for LocalNode {
    fn facts(&self) -> HostFacts {
        self.facts.clone()
    }

    fn check_memory_readable(&self) -> Result<(), Obstacle> {
        host::can_read_memory()
            .map_err(|reason| Obstacle::new(reason, format!("run `{}`", caller::sudo_command())))
    }

    fn sight(&self, sandbox: &ContainerState) -> Sighting {
        host::sight(sandbox)
    }

    fn describe_arm(&self, probe: &Probe, facts: &mut ArmFacts) {
        let Probe { arm, state, .. } = *probe;
        let installation = self.installation(probe, facts.identity.isolation).with_tools_of(arm);
        installation.describe(facts);
        if arm.isolation == Isolation::Kata {
            facts.version = kata::running_version(state).or_else(|| kata::version(arm));
        }
        self.learned().installations.insert(arm.name.clone(), installation);
        facts.start_delay = kata::start_delay(arm, probe.limits, state, probe.start_time);
        let calibration = host::can_read_memory().and_then(|()| Calibration::of(state));
        self.learned().calibrations.insert(facts.runtime_key(), calibration);
    }

    fn check_program(&self, arm: &str) -> Result<()> {
        self.learned().installations.get(arm).map_or(Ok(()), Installation::check_unchanged)
    }

    fn cpu_meter(&self) -> Arc<dyn CpuMeter> {
        let mut shared = lock(&self.meter);
        if let Some(meter) = shared.upgrade() {
            return meter;
        }
        match CgroupMeter::new(&self.engine, &self.owner) {
            Ok(meter) => {
                let meter = Arc::new(meter);
                *shared = Arc::downgrade(&meter);
                meter
            }
            Err(error) => Arc::new(NoMeter(format!("{error:#}"))),
        }
    }

    fn snapshot(&self, sandbox: &ContainerState) -> Result<Snapshot> {
        Ok(host::take_snapshot(sandbox))
    }

    fn watch_memory(&self, runtime: &str, id: &str) -> Box<dyn MemoryWatch> {
        Box::new(Watcher::begin(self.gauge(runtime, id)))
    }

    fn sandbox_cpu(&self, sandbox: &ContainerState) -> Result<(Duration, Instant), String> {
        host::container_cpu(sandbox)
    }

    fn count_throttling(&self, sandbox: &ContainerState) -> Result<host::ThrottleCounter> {
        host::ThrottleCounter::of(sandbox)
    }

    fn watch_runtime(&self, id: &str, verb: &str) -> RuntimeCheck {
        Box::new(host::watch_runtime(id, verb))
    }

    fn memory_kills(&self, sandbox: &ContainerState) -> Option<u64> {
        host::cgroup::memory_kills(sandbox.pid?, &sandbox.id)
    }

    fn is_running(&self, sandbox: &ContainerState) -> Result<bool> {
        let process = sandbox.pid.and_then(|pid| procfs::process::Process::new(pid).ok());
        Ok(process.is_some_and(|process| process.is_alive()))
    }

    fn counters(&self) -> Result<Counters> {
        Counters::now()
    }

    fn task_limit(&self) -> Result<u32> {
        counters::task_limit()
    }

    fn available_memory(&self) -> Result<Available> {
        host::available_memory()
    }

    fn statistics(&self, ids: &[&str], deadline: Duration) -> Result<Box<dyn StatsSource>> {
        let name = |target: &Target| ids.iter().find(|id| **id == target.id.as_str()).copied();
        Ok(Box::new(LocalStats::find(name, deadline)?))
    }

    fn settle(&self, ids: &[String], limit: Duration) -> Result<Option<bool>, Interrupted> {
        lock(&self.settler).settle(ids, limit).map(Some)
    }

    fn has_strays(&self, ids: &[String]) -> bool {
        host::remaining(ids) > 0
    }

    /// After a start that failed, Docker can leave the shim, the gofer and the sandbox running.
    fn end_strays(&self, ids: &[String]) {
        for pid in host::remaining_pids(ids).into_iter().filter_map(Pid::from_raw) {
            // It may have ended since; and without root, the next wait reports it.
            let _ = kill_process(pid, Signal::KILL);
        }
    }

    fn can_drop_page_cache(&self) -> Result<()> {
        ensure!(caller::is_root(), "a cold page cache needs root: {}", caller::sudo_command());
        Ok(())
    }

    fn drop_page_cache(&self) -> Result<()> {
        fs_err::write("/proc/sys/vm/drop_caches", "3").context("cannot empty the page cache")
    }

    fn watch_conditions(&self, pause: Duration) -> Result<ConditionsCheck, Interrupted> {
        Ok(Box::new(host::watch_conditions(pause)?))
    }

    fn disks(&self) -> Disks<'_> {
        let unknown = "containerd's folder of root file systems was not found";
        let rootfs = self.engine.rootfs_folder.as_deref().ok_or_else(|| unknown.to_owned());
        Disks([Disk::under(&self.engine.data_root), rootfs.and_then(Disk::under)])
    }
}

impl CpuMeter for CgroupMeter {
    fn read(&self) -> Result<Duration, String> {
        self.used().map_err(|error| format!("{error:#}"))
    }

    fn read_engine(&self) -> Option<Duration> {
        self.used_by_engine()
    }

    fn cgroup_parent(&self) -> Option<String> {
        Some(self.parent.clone())
    }

    fn misses(&self, probe: &ContainerState) -> Option<String> {
        self.escaped(probe)
    }
}

#[cfg(test)]
mod tests {
    use bytesize::ByteSize;

    use super::*;

    #[test]
    fn root_file_systems_that_were_not_found_are_said_to_be_unwatched() {
        let engine = EngineFacts { data_root: "/".into(), ..Default::default() };
        let mut node = LocalNode::new(HostFacts::default(), &engine, "");
        assert!(node.disks().unwatched().unwrap().contains("root file systems"));
        assert!(node.disks().check_reserve(ByteSize(u64::MAX)).is_err());
        node.engine.rootfs_folder = Some("/".into());
        assert_eq!(node.disks().unwatched(), None);
    }
}
