//! A cgroup that `bench` makes for one sandbox, where no engine does.
//!
//! Helpers such as Podman's conmon have no parent that ties them to their sandbox, so every call for
//! it starts in this cgroup. `sandbox`, below it, has the limits. `calls`, beside that, has none.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Result, ensure};
use itertools::Itertools;
use rustix::process::{Pid, Signal, kill_process};
use walkdir::WalkDir;

use super::cgroup::{self, Hierarchy};
use super::cpu::Names;
use super::table;
use crate::protocol::Limits;
use crate::runner::wire::mount_namespace;

const CONTROLLERS: [&str; 4] = [cgroup::MEMORY, "cpu", cgroup::CPU, "pids"];
/// In microseconds, as Docker has it.
const PERIOD: f64 = 100_000.0;

/// The list of mounts grows with every sandbox, and reading it would be timed.
static ALL: LazyLock<Vec<Hierarchy>> = LazyLock::new(|| Hierarchy::all().unwrap_or_default());

pub struct SandboxCgroup {
    pub path: String,
}

/// How much of a sandbox is in its cgroup.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Containment {
    Whole,
    /// The limits hold, but something outside runs it, as a daemon's shim does.
    WithoutHelper,
    /// Its processes are elsewhere, or are none of this kernel's.
    None,
}

impl SandboxCgroup {
    /// `parent` is the CPU meter's, and `owner` the state folder's id. Nothing is made yet.
    pub fn named(parent: Option<&str>, owner: &str, id: &str) -> Self {
        let parent = parent.map_or_else(|| Names::of(owner).containers, str::to_owned);
        Self { path: format!("/{}/{id}", parent.trim_start_matches('/')) }
    }

    /// The one with the limits.
    pub fn limited(&self) -> String {
        format!("{}/sandbox", self.path)
    }

    fn unlimited(&self) -> String {
        format!("{}/calls", self.path)
    }

    pub fn create(&self, limits: &Limits) -> Result<()> {
        for hierarchy in joined()? {
            fs_err::create_dir_all(hierarchy.folder(&self.limited()))?;
            fs_err::create_dir(hierarchy.folder(&self.unlimited()))?;
        }
        let memory = with(cgroup::MEMORY)?;
        if memory.unified {
            for above in Path::new(&self.path).ancestors().collect_vec().into_iter().rev() {
                let folder = memory.folder(&above.to_string_lossy());
                fs_err::write(folder.join("cgroup.subtree_control"), "+cpu +memory +pids")?;
            }
        }
        for Setting { controller, file, value } in settings(limits, memory.unified) {
            let path = with(controller)?.folder(&self.limited()).join(file);
            // A kernel that does not count swap has no file for it, and Docker goes on too.
            if path.exists() || !file.contains("sw") {
                fs_err::write(path, value)?;
            }
        }
        Ok(())
    }

    /// A process that has one thread joins by writing `0` to each of these.
    pub fn entrances(&self, is_limited: bool) -> Result<Vec<File>> {
        let path = if is_limited { self.limited() } else { self.unlimited() };
        let open = |hierarchy: &Hierarchy| {
            // Moving a whole process waits for every CPU of the host. Moving a thread does not.
            let name = if hierarchy.unified { "cgroup.procs" } else { "tasks" };
            let file = hierarchy.folder(&path).join(name);
            Ok(fs_err::File::options().write(true).open(file)?.into_file())
        };
        joined()?.into_iter().map(open).collect()
    }

    /// Every living process in it and below it.
    pub fn pids(&self) -> Vec<i32> {
        let texts = self.read_below(|_| "cgroup.procs");
        texts.iter().flat_map(|text| text.lines()).filter_map(|pid| pid.parse().ok()).collect()
    }

    /// The process that has this pid in this mount namespace, as the host numbers it.
    pub fn find(&self, namespace: &str, inner_pid: u32) -> Option<i32> {
        self.pids().into_iter().find(|pid| {
            let status = table::read(*pid, "status").unwrap_or_default();
            let pids = status.lines().find_map(|line| line.strip_prefix("NSpid:"));
            let innermost = pids.and_then(|pids| pids.split_whitespace().next_back()?.parse().ok());
            innermost == Some(inner_pid) && mount_namespace(pid).as_deref() == Some(namespace)
        })
    }

    /// The oldest of those that are in the sandbox itself, and so do not have our mounts.
    pub fn oldest_inside(&self) -> Option<i32> {
        let ours = mount_namespace("self");
        let inside = self.pids().into_iter().filter(|pid| mount_namespace(pid) != ours);
        let started = inside.filter_map(|pid| Some((table::stat(pid).ok()?.starttime, pid)));
        started.min().map(|(_, pid)| pid)
    }

    /// Judged by all the host's processes that have the sandbox's mount namespace.
    pub fn containment(&self, namespace: &str) -> Containment {
        let (entries, _) = table::list();
        let is_below = |lines: &[String], parent: &str| {
            let mut paths = CONTROLLERS.iter().map(|name| cgroup::path(lines, name));
            paths.all(|path| path.is_some_and(|path| Path::new(path).starts_with(parent)))
        };
        let inside =
            entries.iter().filter(|it| mount_namespace(it.pid).as_deref() == Some(namespace));
        let inside = inside.collect_vec();
        if inside.is_empty() || !inside.iter().all(|it| is_below(&it.cgroups, &self.limited())) {
            return Containment::None;
        }
        // An orphan goes to one of our own ancestors.
        let parent_of = |pid: &i32| table::stat(*pid).ok().map(|stat| stat.ppid);
        let ours = std::iter::successors(Some(table::own_pid()), parent_of).collect_vec();
        let is_helper = |pid: i32| !ours.contains(&pid) && inside.iter().any(|it| it.parent == pid);
        let mut helpers = entries.iter().filter(|entry| is_helper(entry.pid));
        match helpers.all(|helper| is_below(&helper.cgroups, &self.path)) {
            true => Containment::Whole,
            false => Containment::WithoutHelper,
        }
    }

    pub fn has_memory_kills(&self) -> bool {
        let texts = self.read_below(|unified| match unified {
            true => "memory.events",
            false => "memory.oom_control",
        });
        let mut counters = texts.iter().flat_map(|text| cgroup::counters(text));
        counters.any(|(name, count)| name == "oom_kill" && count > 0)
    }

    /// Kills what is in it now, and says whether there was anything.
    pub fn kill(&self) -> bool {
        let pids = self.pids();
        for pid in pids.iter().copied().filter_map(Pid::from_raw) {
            // It may have ended since.
            let _ = kill_process(pid, Signal::KILL);
        }
        !pids.is_empty()
    }

    /// From every hierarchy, since a runtime makes its path in all of them. One that a dying
    /// process still holds goes with the meter's.
    pub fn remove(&self) {
        for folder in ALL.iter().flat_map(|hierarchy| self.folders(hierarchy)) {
            let _ = std::fs::remove_dir(folder);
        }
    }

    /// Its own and those below, the innermost first.
    fn folders(&self, hierarchy: &Hierarchy) -> impl Iterator<Item = PathBuf> + use<> {
        let tree = WalkDir::new(hierarchy.folder(&self.path)).contents_first(true).into_iter();
        tree.flatten().filter(|entry| entry.file_type().is_dir()).map(|entry| entry.into_path())
    }

    /// One file of each of those folders, in the hierarchy that has memory.
    fn read_below(&self, name: impl Fn(bool) -> &'static str) -> Vec<String> {
        let Ok(hierarchy) = with(cgroup::MEMORY) else { return Vec::new() };
        let files = self.folders(hierarchy).map(|folder| folder.join(name(hierarchy.unified)));
        files.filter_map(|file| std::fs::read_to_string(file).ok()).collect()
    }
}

fn with(controller: &str) -> Result<&'static Hierarchy> {
    Hierarchy::among(&ALL, controller)
}

/// Those that limit or count, each once.
fn joined() -> Result<Vec<&'static Hierarchy>> {
    let all: Vec<_> = CONTROLLERS.into_iter().map(with).try_collect()?;
    ensure!(
        all.iter().map(|hierarchy| hierarchy.unified).all_equal(),
        "the host has some of the cgroups for memory, CPU and pids in v1, and some in v2"
    );
    Ok(all.into_iter().unique_by(|hierarchy| hierarchy.folder("/")).collect())
}

#[derive(Debug, PartialEq)]
struct Setting {
    controller: &'static str,
    file: &'static str,
    value: String,
}

/// What Docker writes for the same limits, in the order that the kernel needs.
fn settings(limits: &Limits, unified: bool) -> Vec<Setting> {
    let mut settings = Vec::new();
    let mut set = |controller, file, value| settings.push(Setting { controller, file, value });
    if let Some(cpus) = limits.cpus {
        let quota = (cpus * PERIOD).round();
        match unified {
            true => set("cpu", "cpu.max", format!("{quota} {PERIOD}")),
            false => set("cpu", "cpu.cfs_quota_us", quota.to_string()),
        }
    }
    match limits.memory {
        Some(memory) if unified => {
            set(cgroup::MEMORY, "memory.max", memory.0.to_string());
            set(cgroup::MEMORY, "memory.swap.max", limits.swap.0.to_string());
        }
        Some(memory) => {
            let with_swap = memory.0.saturating_add(limits.swap.0);
            set(cgroup::MEMORY, "memory.limit_in_bytes", memory.0.to_string());
            set(cgroup::MEMORY, "memory.memsw.limit_in_bytes", with_swap.to_string());
        }
        None => {}
    }
    if let Some(pids) = limits.pids {
        set("pids", "pids.max", pids.to_string());
    }
    settings
}

#[cfg(test)]
mod tests {
    use bytesize::ByteSize;

    use super::*;
    use crate::protocol::Protocol;

    #[test]
    fn swap_is_on_top_of_memory_in_both_versions() {
        let limits = Limits {
            cpus: Some(1.5),
            memory: Some(ByteSize(1000)),
            swap: ByteSize(24),
            pids: Some(7),
            ..Protocol::shipped_default().unwrap().limits
        };
        let written = |unified| {
            settings(&limits, unified)
                .iter()
                .map(|it| format!("{}={}", it.file, it.value))
                .join(",")
        };
        assert_eq!(
            written(true),
            "cpu.max=150000 100000,memory.max=1000,memory.swap.max=24,pids.max=7"
        );
        assert_eq!(
            written(false),
            "cpu.cfs_quota_us=150000,memory.limit_in_bytes=1000,memory.memsw.limit_in_bytes=1024,\
             pids.max=7"
        );
    }

    #[test]
    fn a_slice_of_systemd_is_a_parent_too() {
        assert_eq!(SandboxCgroup::named(Some("a.slice"), "", "id").path, "/a.slice/id");
    }
}
