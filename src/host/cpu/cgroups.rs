//! The cgroups that the meter makes, reads and removes.

use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::Result;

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
