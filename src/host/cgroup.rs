//! Cgroups of every version: where a process is, and where that is mounted.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};

use super::cpu::counter;

pub const MEMORY: &str = "memory";
pub const CPU: &str = "cpuacct";

/// What engines and runtimes put before a container's id in the name of its cgroup.
const PREFIXES: [&str; 7] =
    ["docker-", "kata_", ":docker:", "runtime-rs-", "cri-containerd-", ":cri-containerd:", "crio-"];

/// A static pod's uid has 32 digits, and any other has four dashes too.
const SHORTEST_UID: usize = 32;

/// The controllers and the path in a line of `/proc/PID/cgroup`. A path may hold colons.
fn split(line: &str) -> Option<(&str, &str)> {
    line.split_once(':')?.1.split_once(':')
}

/// The path in every hierarchy.
pub fn paths(lines: &[String]) -> impl Iterator<Item = &str> {
    lines.iter().filter_map(|line| Some(split(line)?.1))
}

/// The path in the v1 hierarchy that has `controller`, or else in v2.
pub fn path<'a>(lines: &'a [String], controller: &str) -> Option<&'a str> {
    let find = |wanted: &str| {
        let mut all = lines.iter().filter_map(|line| split(line));
        all.find(|(controllers, _)| controllers.split(',').any(|name| name == wanted))
    };
    Some(find(controller).or_else(|| find(""))?.1)
}

/// The id in one part of a path, if that is named as a container's cgroup is.
pub fn container_in(name: &str) -> Option<&str> {
    let name = name.strip_suffix(".scope").unwrap_or(name);
    let start = name.trim_end_matches(|letter: char| letter.is_ascii_hexdigit()).len();
    let (prefix, id) = name.split_at(start);
    let known = prefix.is_empty() || PREFIXES.iter().any(|known| prefix.ends_with(known));
    (known && !id.is_empty()).then_some(id)
}

/// The uid in one part of a path, if that is named as a pod's cgroup is. systemd has `_` for `-`.
pub fn pod_in(name: &str) -> Option<String> {
    let rest = name.rsplit_once("pod")?.1;
    let uid = rest.split(|it: char| !it.is_ascii_hexdigit() && !"-_".contains(it)).next()?;
    (uid.len() >= SHORTEST_UID).then(|| uid.replace('_', "-"))
}

/// Whether a process is in this pod's cgroup, in any hierarchy.
pub fn is_in_pod(lines: &[String], uid: &str) -> bool {
    paths(lines).flat_map(|path| path.split('/')).filter_map(pod_in).any(|pod| pod == uid)
}

/// `path` up to and with its first part that passes `test`.
pub fn up_to(path: &str, test: impl Fn(&str) -> bool) -> Option<&str> {
    let mut end = 0;
    path.split('/').find_map(|name| {
        end += name.len() + 1;
        test(name).then(|| &path[..end - 1])
    })
}

/// One mounted hierarchy.
#[derive(Clone, Debug)]
pub struct Hierarchy {
    pub unified: bool,
    mount_point: PathBuf,
    /// The cgroup at the mount point, which inside a container need not be `/`.
    root: String,
    controllers: Vec<String>,
}

impl Hierarchy {
    pub fn all() -> Result<Vec<Self>> {
        let mounts = procfs::process::Process::myself()?.mountinfo()?;
        let cgroups = mounts.into_iter().filter(|mount| mount.fs_type.starts_with("cgroup"));
        let hierarchy = |mount: procfs::process::MountInfo| Self {
            unified: mount.fs_type == "cgroup2",
            mount_point: mount.mount_point,
            root: mount.root,
            controllers: mount.super_options.into_keys().collect(),
        };
        Ok(cgroups.map(hierarchy).collect())
    }

    /// The one that `path` reads for this controller.
    pub fn with(controller: &str) -> Result<Self> {
        Self::among(&Self::all()?, controller).cloned()
    }

    pub fn among<'a>(all: &'a [Self], controller: &str) -> Result<&'a Self> {
        let v1 = all.iter().find(|one| one.controllers.iter().any(|name| name == controller));
        let found = v1.or_else(|| all.iter().find(|one| one.unified));
        found.with_context(|| format!("no cgroup hierarchy with {controller} is mounted"))
    }

    pub fn folder(&self, path: &str) -> PathBuf {
        let below = Path::new(path).strip_prefix(&self.root);
        self.mount_point.join(below.unwrap_or(Path::new(path.trim_start_matches('/'))))
    }
}

/// The CPU that the cgroup in `folder` has used, with that of its children, living or not.
pub fn cpu_usage(folder: &Path, unified: bool) -> Result<Duration> {
    let text = fs_err::read_to_string(counter::file_in(folder, unified))?;
    counter::parse_usage(&text, unified).map_err(anyhow::Error::msg)
}

/// The kernel's count of kills in the memory cgroup of a process, if that is the sandbox `id`'s own.
pub fn memory_kills(pid: i32, id: &str) -> Option<u64> {
    let lines = super::table::cgroups(pid).ok()?;
    let own = path(&lines, MEMORY).filter(|path| path.contains(id) || is_in_pod(&lines, id))?;
    let hierarchy = Hierarchy::with(MEMORY).ok()?;
    let file = if hierarchy.unified { "memory.events" } else { "memory.oom_control" };
    let text = std::fs::read_to_string(hierarchy.folder(own).join(file)).ok()?;
    counters(&text).find_map(|(name, count)| (name == "oom_kill").then_some(count))
}

/// The `name value` lines of `memory.stat` or `cpu.stat`.
pub fn counters(text: &str) -> impl Iterator<Item = (&str, u64)> {
    text.lines().filter_map(|line| {
        let (name, value) = line.split_once(' ')?;
        Some((name, value.parse().ok()?))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_v1_controller_comes_before_the_unified_hierarchy() {
        let lines = ["3:cpu,cpuacct:/a", "0::/system.slice:docker:ab"].map(String::from);
        assert_eq!(path(&lines, CPU), Some("/a"));
        assert_eq!(path(&lines, MEMORY), Some("/system.slice:docker:ab"));
    }

    #[test]
    fn only_the_names_that_runtimes_use_hold_an_id() {
        for name in ["ab12", "docker-ab12.scope", "kata_ab12", "system.slice:docker:ab12"] {
            assert_eq!(container_in(name), Some("ab12"), "{name}");
        }
        for name in ["", "logs-ab12.scope", "ab12.service", "docker"] {
            assert_eq!(container_in(name), None, "{name}");
        }
    }

    #[test]
    fn a_pods_uid_is_found_under_both_drivers() {
        let uid = "0a1b2c3d-0000-4111-8222-0123456789ab";
        let systemd = format!("kubepods-burstable-pod{}.slice", uid.replace('-', "_"));
        for name in [format!("pod{uid}"), format!("{systemd}:cri-containerd:ab"), systemd] {
            assert_eq!(pod_in(&name).as_deref(), Some(uid), "{name}");
        }
        for name in ["kubepods", "kubepods-burstable.slice", "podman-ab12.scope", "pod12"] {
            assert_eq!(pod_in(name), None, "{name}");
        }
    }

    #[test]
    fn a_nested_cgroup_is_cut_back_to_the_container() {
        assert_eq!(up_to("/docker/ab/init.scope", |name| name == "ab"), Some("/docker/ab"));
        assert_eq!(up_to("/docker/abc", |name| name == "ab"), None);
    }
}
