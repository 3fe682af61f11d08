//! The CPU that our pods use on a node, for a program that runs in a pod there itself.
//!
//! A pod cannot choose its parent cgroup, so each of ours is read for as long as it exists. Shims
//! and the runtime's commands are counted in the cgroup of containerd, as on Docker, or of CRI-O.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use walkdir::WalkDir;

use super::{MeterState, escaped, holds_only_engine};
use crate::host::cgroup::{self, Hierarchy};
use crate::host::table;
use crate::model::ContainerState;

/// It is for one sample: the pods that are there when it is made count as other people's.
pub struct PodMeter {
    /// The cgroup above all pods.
    root: String,
    hierarchy: Hierarchy,
    shims: (MeterState, Tap),
    others: BTreeSet<String>,
    /// By uid.
    ours: BTreeMap<String, Tap>,
}

/// The part of a rising counter that is counted.
#[derive(Default)]
struct Tap {
    counted: Duration,
    last: Duration,
    /// How many callers have closed it for now.
    closed: u32,
}

impl Tap {
    fn follow(&mut self, now: Duration) {
        if self.closed == 0 {
            self.counted += now.saturating_sub(self.last);
        }
        self.last = now;
    }
}

impl PodMeter {
    pub fn new() -> Result<Self> {
        let hierarchy = Hierarchy::with(cgroup::CPU)?;
        let (entries, _) = table::list();
        let entry = |pid| entries.iter().find(|entry| entry.pid == pid);
        let own = entry(table::own_pid()).context("the agent does not see its own process")?;
        let root = cgroup::path(&own.cgroups, cgroup::CPU).and_then(above_pods);
        let root = root.context("the agent's cgroup is not laid out as the kubelet's are")?;
        // Under containerd, the parent of an exec is its container's shim.
        let engine = entries.iter().find(|entry| entry.name == "crio").or(entry(own.parent));
        let shims = engine.and_then(|engine| cgroup::path(&engine.cgroups, cgroup::CPU));
        let shims = shims.filter(|path| holds_only_engine(&entries, path)).map(str::to_owned);
        let shims = shims.context(
            "the node's containerd or CRI-O has no cgroup of its own, so its shims cannot be counted",
        )?;
        let mut state = MeterState::counting(&hierarchy, entries, Some(&shims), None)?;
        let tap = Tap { last: state.read()?, ..Tap::default() };
        let others = pods_below(&hierarchy.folder(&root)).into_keys().collect();
        Ok(Self { root, hierarchy, shims: (state, tap), others, ours: BTreeMap::new() })
    }

    /// Before its cgroup is made.
    pub fn admit(&mut self, uid: &str) {
        self.ours.insert(uid.to_owned(), Tap::default());
    }

    pub fn used(&mut self) -> Result<Duration> {
        let pods = self.update()?;
        ensure!(
            pods.iter().all(|uid| self.ours.contains_key(uid) || self.others.contains(uid)),
            "another pod started on the node, and its start cannot be told from ours"
        );
        Ok(self.ours.values().chain([&self.shims.1]).map(|tap| tap.counted).sum())
    }

    /// Leaves out what a pod and the shims use from a call with `false` to one with `true`.
    pub fn set_counted(&mut self, uid: &str, is_counted: bool) -> Result<()> {
        let updated = self.update();
        for tap in self.ours.get_mut(uid).into_iter().chain([&mut self.shims.1]) {
            tap.closed = if is_counted { tap.closed.saturating_sub(1) } else { tap.closed + 1 };
        }
        updated.map(drop)
    }

    /// Reads our pods, whose counts go with their cgroups. Gives the uids of all that exist.
    pub fn update(&mut self) -> Result<BTreeSet<String>> {
        let pods = pods_below(&self.hierarchy.folder(&self.root));
        for (uid, tap) in &mut self.ours {
            let Some(folder) = pods.get(uid) else { continue };
            match cgroup::cpu_usage(folder, self.hierarchy.unified) {
                Ok(used) => tap.follow(used),
                Err(_) if !folder.exists() => {}
                Err(error) => return Err(error),
            }
        }
        let (shims, tap) = &mut self.shims;
        tap.follow(shims.read()?);
        Ok(pods.into_keys().collect())
    }

    /// Why a running pod would be undercounted.
    pub fn escaped(&self, pod: &ContainerState) -> Option<String> {
        let shims = self.shims.0.counters.iter().map(|counter| counter.path.as_str());
        escaped(
            &crate::host::list_processes(pod),
            &Vec::from_iter(shims.chain([self.root.as_str()])),
        )
    }
}

/// From the path of a process in a pod. Only a Guaranteed pod has no cgroup of its class above it.
fn above_pods(path: &str) -> Option<String> {
    let pod = Path::new(path).ancestors().find(|path| uid_of(path).is_some())?;
    let is_class = |path: &Path| {
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        name.ends_with("burstable") || name.ends_with("besteffort")
    };
    Some(pod.ancestors().skip(1).find(|path| !is_class(path))?.to_str()?.to_owned())
}

fn uid_of(folder: &Path) -> Option<String> {
    cgroup::pod_in(folder.file_name()?.to_str()?)
}

/// Their folders, by uid.
fn pods_below(root: &Path) -> BTreeMap<String, PathBuf> {
    let folders = WalkDir::new(root).min_depth(1).max_depth(2).into_iter().flatten();
    folders.filter_map(|it| Some((uid_of(it.path())?, it.into_path()))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cgroup_above_all_pods_is_found_from_a_pod_of_any_class() {
        let pod = format!("pod{}", "a".repeat(32));
        for (path, root) in [
            (format!("/kubepods/{pod}/ab"), "/kubepods"),
            (format!("/node/kubepods/besteffort/{pod}/ab"), "/node/kubepods"),
            (
                format!(
                    "/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-{pod}.slice/x"
                ),
                "/kubepods.slice",
            ),
        ] {
            assert_eq!(above_pods(&path).as_deref(), Some(root));
        }
        assert_eq!(above_pods("/docker/ab"), None);
    }

    #[test]
    fn what_passes_a_closed_tap_is_never_counted() {
        let mut tap = Tap::default();
        for (closed, now) in [(0, 3), (1, 50), (0, 54)] {
            tap.closed = closed;
            tap.follow(Duration::from_secs(now));
        }
        assert_eq!(tap.counted, Duration::from_secs(7));
    }
}
