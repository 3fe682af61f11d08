//! The host CPU that a run's containers use, helpers and exited processes included.
//!
//! A cgroup keeps the usage of its dead children, so one parent counts every container. Shims and
//! the runtime's own commands run outside it, in containerd's cgroup: that is counted too, less the
//! daemons and shims that were there before the run. A sandbox that keeps all its processes in one
//! cgroup needs only the parent.

mod cgroups;
mod container;
pub(super) mod counter;
mod pods;
mod throttling;

use std::sync::Mutex;
use std::time::Duration;

use anyhow::{Result, bail, ensure};

pub(super) use self::cgroups::Names;
pub use self::cgroups::remove_cgroups;
pub use self::container::container_cpu;
use self::counter::{Counter, total};
pub use self::pods::PodMeter;
pub use self::throttling::ThrottleCounter;
use super::cgroup::{self, Hierarchy};
use super::members::Members;
use super::table::{self, CpuClock};
use crate::base::parallel::lock;
use crate::model::{ContainerState, EngineFacts, Entry, Snapshot, Whereabouts};

/// The Go runtime of Kata moves its shim and helpers below this, which it never removes.
const KATA_OVERHEAD: &str = "/kata_overhead";

/// Dropping it removes its cgroups.
pub struct CgroupMeter {
    owner: String,
    /// The cgroup below which containers are counted.
    pub parent: String,
    state: Mutex<MeterState>,
}

#[derive(Default)]
struct MeterState {
    counters: Vec<Counter>,
    /// Kata's, until a probe finds it. Looking for it after every step would cost more than a reading.
    awaited: Option<Counter>,
    /// Processes in a counted cgroup that are not the run's, and what each had used when last seen.
    residents: Vec<(CpuClock, Duration)>,
    /// dockerd and its containerd. Empty unless both were found.
    engine: Vec<CpuClock>,
    /// What the residents had used at the start, which keeps the count above zero.
    offset: Duration,
    highest: Duration,
    /// Why containerd's cgroup is not among the counters, if it is not.
    shims_uncounted: Option<String>,
}

impl CgroupMeter {
    /// `owner` is the state folder's id.
    pub fn new(engine: &EngineFacts, owner: &str) -> Result<Self> {
        ensure!(
            crate::base::caller::is_root(),
            "measuring CPU time needs a cgroup, which only root can create"
        );
        let hierarchy = Hierarchy::with(cgroup::CPU)?;
        let names = Names::of(owner);
        let systemd = engine.cgroup_driver == "systemd";
        let state = MeterState::new(engine, &hierarchy, &names, systemd);
        let state = Mutex::new(state.inspect_err(|_| remove_cgroups(owner))?);
        let parent = if systemd { names.slice } else { names.containers };
        Ok(Self { owner: owner.to_owned(), parent, state })
    }

    pub fn used(&self) -> Result<Duration> {
        lock(&self.state).read()
    }

    /// By the engine's daemons since their start, for our containers and any others.
    pub fn used_by_engine(&self) -> Option<Duration> {
        let state = lock(&self.state);
        state.engine.iter().map(CpuClock::read).reduce(|sum, more| Some(sum? + more?))?
    }

    /// Why a running container below `parent` would be undercounted.
    pub fn escaped(&self, container: &ContainerState) -> Option<String> {
        let mut state = lock(&self.state);
        if container.whereabouts == Whereabouts::Containerd && state.shims_uncounted.is_some() {
            return state.shims_uncounted.clone();
        }
        state.count_awaited();
        let counted: Vec<_> = state.counters.iter().map(|counter| counter.path.as_str()).collect();
        escaped(&crate::host::list_processes(container), &counted)
    }
}

impl Drop for CgroupMeter {
    fn drop(&mut self) {
        remove_cgroups(&self.owner);
    }
}

impl MeterState {
    fn new(
        engine: &EngineFacts,
        hierarchy: &Hierarchy,
        names: &Names,
        systemd: bool,
    ) -> Result<Self> {
        if let Some(containerd) = engine.containerd_pid {
            cgroups::enter(&hierarchy.folder(&names.shims), containerd)?;
        }
        let (entries, _) = table::list();
        let shims = match engine.containerd_pid {
            Some(_) => Ok(names.shims.clone()),
            None => service_cgroup(engine, &entries).map_err(|error| error.to_string()),
        };
        let containers = if systemd {
            format!("/{}", names.slice)
        } else {
            // On cgroup v2, runsc removes a parent that it had to make itself.
            fs_err::create_dir_all(hierarchy.folder(&names.containers))?;
            names.containers.clone()
        };
        let others_use_kata = entries.iter().any(|entry| is_in(entry, KATA_OVERHEAD));
        let awaited = (!others_use_kata).then(|| counter(hierarchy, KATA_OVERHEAD));
        let engine = shims.as_ref().ok().and_then(|path| daemons(engine, &entries, path));
        let engine = engine.unwrap_or_default();
        let counting =
            Self::counting(hierarchy, entries, shims.as_deref().ok(), Some(&containers))?;
        Ok(Self { awaited, engine, shims_uncounted: shims.err(), ..counting })
    }

    fn count_awaited(&mut self) {
        self.counters.extend(self.awaited.take_if(|counter| counter.exists()));
    }

    /// The cgroup of the shims, less the daemons that are in it now, and that of the containers.
    fn counting(
        hierarchy: &Hierarchy,
        entries: Vec<Entry>,
        shims: Option<&str>,
        containers: Option<&str>,
    ) -> Result<Self> {
        let daemons = entries.into_iter().filter(is_daemon);
        let residents = daemons.filter(|entry| shims.is_some_and(|path| is_in(entry, path)));
        let paths = containers.into_iter().chain(shims);
        let mut state = Self {
            residents: residents
                .filter_map(|it| Some((CpuClock::of(&it)?, Duration::ZERO)))
                .collect(),
            counters: paths.map(|path| counter(hierarchy, path)).collect(),
            ..Self::default()
        };
        state.offset = state.used_by_residents();
        state.read()?;
        Ok(state)
    }

    fn used_by_residents(&mut self) -> Duration {
        for (clock, used) in &mut self.residents {
            // Not its children: those of containerd start and stop our shims, and a shim also
            // waits for processes whose CPU was never in this cgroup.
            *used = clock.read().unwrap_or(*used);
        }
        self.residents.iter().map(|(_, used)| *used).sum()
    }

    fn read(&mut self) -> Result<Duration> {
        let others = self.used_by_residents();
        let all = total(&mut self.counters).map_err(anyhow::Error::msg)?;
        // The two are not read at one instant, so their difference may step back a little.
        self.highest = self.highest.max((all + self.offset).saturating_sub(others));
        Ok(self.highest)
    }
}

fn counter(hierarchy: &Hierarchy, path: &str) -> Counter {
    Counter::new(path.to_owned(), &hierarchy.folder(path), hierarchy.unified)
}

/// `shims` is the cgroup of the engine's containerd.
fn daemons(engine: &EngineFacts, entries: &[Entry], shims: &str) -> Option<Vec<CpuClock>> {
    let dockerd = entries.iter().find(|entry| Some(entry.pid) == engine.pid)?;
    let containerd = entries.iter().find(|it| it.name == "containerd" && is_in(it, shims))?;
    Some(vec![CpuClock::of(dockerd)?, CpuClock::of(containerd)?])
}

/// dockerd, containerd or a shim. Their passing children may be on the way to another cgroup.
fn is_daemon(entry: &Entry) -> bool {
    ["dockerd", "crio"].contains(&entry.name.as_str()) || entry.name.starts_with("containerd")
}

fn is_in(entry: &Entry, parent: &str) -> bool {
    let path = cgroup::path(&entry.cgroups, cgroup::CPU);
    entry.is_alive() && path.is_some_and(|path| std::path::Path::new(path).starts_with(parent))
}

/// The cgroup in which the user's containerd starts its shims, if only the engine is in it.
fn service_cgroup(engine: &EngineFacts, entries: &[Entry]) -> Result<String> {
    const FIX: &str = "so its shims cannot be counted; use --engine private";
    let daemon = entries.iter().find(|entry| Some(entry.pid) == engine.pid);
    let mut candidates = Vec::new();
    for entry in entries.iter().filter(|entry| entry.name == "containerd") {
        let Some(path) = cgroup::path(&entry.cgroups, cgroup::CPU) else { continue };
        // Docker's child, else its sibling, else the service. `escaped` catches a wrong choice.
        let is_sibling = daemon.is_some_and(|daemon| daemon.parent == entry.parent);
        let kinship =
            [Some(entry.parent) == engine.pid, is_sibling, path.ends_with("/containerd.service")];
        candidates.extend(kinship.contains(&true).then_some((kinship, path)));
    }
    let Some((_, found)) = candidates.into_iter().max_by_key(|(kinship, _)| *kinship) else {
        bail!("the engine's containerd was not found, {FIX}");
    };
    ensure!(
        holds_only_engine(entries, found),
        "the engine's containerd has no cgroup of its own, {FIX}"
    );
    Ok(found.to_owned())
}

fn holds_only_engine(entries: &[Entry], path: &str) -> bool {
    let inside: Vec<_> = entries.iter().filter(|entry| is_in(entry, path)).collect();
    let of_engine =
        |entry: &&Entry| is_daemon(entry) || inside.iter().any(|parent| parent.pid == entry.parent);
    path != "/" && inside.iter().all(of_engine)
}

/// Why a container's CPU would be undercounted by these cgroups.
fn escaped(snapshot: &Snapshot, counted: &[&str]) -> Option<String> {
    let members = Members::of(snapshot);
    if members.init.is_none() {
        return Some("the container's processes cannot be seen from here".into());
    }
    let outside = members.alive().find(|one| !counted.iter().any(|path| is_in(one.entry, path)))?;
    Some(format!(
        "the runtime puts its {} in a cgroup whose count is lost when the container ends",
        outside.role
    ))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::tests::fixture;

    #[test]
    fn a_runtime_that_leaves_the_counted_cgroups_gets_no_figure() {
        let kata = |layout| fixture(&format!("model-written/kata-{layout}"));
        let counted = ["/system.slice", "/docker", KATA_OVERHEAD];
        assert_eq!(escaped(&fixture("real/v2-systemd-kata-qemu"), &counted), None);
        assert_eq!(escaped(&kata("go-qemu-v2-cgroupfs"), &counted), None);
        assert!(escaped(&kata("go-qemu-v2-systemd"), &counted).unwrap().contains("hypervisor"));
        assert!(escaped(&kata("go-qemu-v2-cgroupfs"), &counted[..2]).unwrap().contains("shim"));
    }

    #[test]
    fn katas_cgroup_is_counted_from_the_first_probe_that_finds_it() {
        let folder = tempfile::tempdir().unwrap();
        let awaited = Some(Counter::new(KATA_OVERHEAD.into(), folder.path(), true));
        let mut state = MeterState { awaited, ..MeterState::default() };
        state.count_awaited();
        assert!(state.counters.is_empty());
        std::fs::write(folder.path().join("cpu.stat"), "usage_usec 1500\n").unwrap();
        state.count_awaited();
        assert_eq!(state.read().unwrap(), Duration::from_micros(1500));
    }

    #[test]
    fn the_users_containerd_is_counted_only_in_a_cgroup_that_the_engine_has_to_itself() {
        let process = |name: &str, parent, path: &str| Entry {
            pid: if name == "dockerd" { 7 } else { 8 },
            parent,
            name: name.into(),
            cgroups: vec![format!("0::{path}")],
            ..Entry::default()
        };
        let engine = EngineFacts { pid: Some(7), ..EngineFacts::default() };
        let find = |entries: &[Entry]| service_cgroup(&engine, entries).ok();
        let service = "/system.slice/containerd.service";
        assert_eq!(find(&[process("containerd", 1, service)]).as_deref(), Some(service));
        assert_eq!(find(&[process("containerd", 7, "/own")]).as_deref(), Some("/own"));
        let beside = [
            process("dockerd", 5, "/"),
            process("containerd", 5, "/own"),
            process("containerd", 1, service),
        ];
        assert_eq!(find(&beside).as_deref(), Some("/own"));
        assert_eq!(find(&[process("containerd", 7, "/")]), None);
        assert_eq!(find(&[process("containerd", 7, "/own"), process("bash", 1, "/own")]), None);
        assert_eq!(find(&[process("containerd", 9, "/k3s.service")]), None);
    }
}
