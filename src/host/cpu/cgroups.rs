//! The cgroups that the meter makes, reads and removes.

use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Result, ensure};

use crate::host::cgroup::{self, Hierarchy};
use crate::host::table;

pub struct Names {
    /// The containers' parent under the cgroupfs driver.
    pub containers: String,
    /// The same under systemd, where each `-` would nest it in one more slice.
    pub slice: String,
    /// For the private engine's containerd.
    pub shims: String,
}

impl Names {
    pub fn of(owner: &str) -> Self {
        let owner = owner.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
        let name = format!("sandbox_bench_{owner}");
        Self {
            containers: format!("/{name}"),
            slice: format!("{name}.slice"),
            shims: format!("/{name}.shims"),
        }
    }
}

/// One cgroup's CPU. It may come into being later, but must then stay.
pub struct Counter {
    pub path: String,
    folder: PathBuf,
    unified: bool,
    inode: Option<u64>,
}

impl Counter {
    pub fn new(hierarchy: &Hierarchy, path: String) -> Self {
        Self { folder: hierarchy.folder(&path), path, unified: hierarchy.unified, inode: None }
    }

    pub fn read(&mut self) -> Result<Duration> {
        let inode = match fs_err::metadata(&self.folder) {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            found => Some(found?.ino()),
        };
        let kept = self.inode.is_none() || self.inode == inode;
        ensure!(kept, "cgroup {} was removed during the run, and its count with it", self.path);
        self.inode = inode;
        if inode.is_none() {
            return Ok(Duration::ZERO);
        }
        cgroup::cpu_usage(&self.folder, self.unified)
    }
}

/// Moves a process into a cgroup, which is made if need be.
pub fn enter(folder: &Path, pid: i32) -> Result<()> {
    fs_err::create_dir_all(folder)?;
    Ok(fs_err::write(folder.join("cgroup.procs"), pid.to_string())?)
}

/// Removes the meter's cgroups, as far as no container is left in them.
pub fn remove_cgroups(owner: &str) {
    let names = Names::of(owner);
    // Whatever stays is empty or in use, and the next run takes it over.
    let _ = release_shims(&names);
    let slice = format!("/{}", names.slice);
    let hierarchies = Hierarchy::all().unwrap_or_default();
    let mut had_slice = false;
    let mut slice_in_use = false;
    for hierarchy in &hierarchies {
        had_slice |= hierarchy.folder(&slice).exists();
        for path in [&names.containers, &names.shims, &slice] {
            let tree = walkdir::WalkDir::new(hierarchy.folder(path)).contents_first(true);
            for folder in tree.into_iter().flatten().filter(|entry| entry.file_type().is_dir()) {
                let _ = std::fs::remove_dir(folder.path());
            }
        }
        slice_in_use |= hierarchy.folder(&slice).exists();
    }
    if had_slice && !slice_in_use {
        let mut stop = Command::new("systemctl");
        stop.args(["stop", "--no-block", "--no-ask-password", &names.slice]);
        let _ = stop.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).status();
    }
}

/// Moves containerd back to our own cgroup, where it was started.
fn release_shims(names: &Names) -> Result<()> {
    let hierarchy = Hierarchy::with(cgroup::CPU)?;
    let pids = fs_err::read_to_string(hierarchy.folder(&names.shims).join("cgroup.procs"))?;
    let own = table::cgroups(table::own_pid())?;
    let home = hierarchy.folder(cgroup::path(&own, cgroup::CPU).unwrap_or("/"));
    for pid in pids.lines() {
        // It may have exited since.
        let _ = enter(&home, pid.parse()?);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cgroup_may_appear_late_but_one_that_vanishes_is_an_error() {
        let root = tempfile::tempdir().unwrap();
        let folder = root.path().join("ours.slice");
        let mut counter = Counter {
            path: "/ours.slice".into(),
            folder: folder.clone(),
            unified: true,
            inode: None,
        };
        assert_eq!(counter.read().unwrap(), Duration::ZERO);
        std::fs::create_dir(&folder).unwrap();
        std::fs::write(folder.join("cpu.stat"), "usage_usec 1500\nuser_usec 900\n").unwrap();
        assert_eq!(counter.read().unwrap(), Duration::from_micros(1500));
        std::fs::remove_dir_all(&folder).unwrap();
        assert!(counter.read().unwrap_err().to_string().contains("was removed"));
    }
}
