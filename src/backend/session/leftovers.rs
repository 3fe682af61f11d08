//! Removes a sandbox, by force if its `remove` does not, and sweeps up after a killed `bench`.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::call::{AFTER_INTERRUPT, Call, in_full};
use super::home::{Home, all_homes};
use super::mounts;
use crate::backend::Site;
use crate::base::parallel;
use crate::base::text::count;
use crate::host::SandboxCgroup;
use crate::model::{Failure, FailureKind, Fault};

/// How long after `remove` a sandbox's processes may take to end.
const GRACE: Duration = Duration::from_secs(10);
/// The wait for them is timed.
const POLL: Duration = Duration::from_millis(1);
/// Removals at once. A density run can leave hundreds.
const AT_ONCE: usize = 8;

#[derive(Default)]
pub struct Swept {
    pub sandboxes: usize,
    pub images: usize,
    /// One for each sandbox on another machine that may still be running.
    pub warnings: Vec<String>,
}

/// Removes what the sessions of this state folder have left, and with `all` their images too. It
/// runs only commands that an earlier `bench` was allowed to. For the holder of the lock.
pub fn sweep(site: &Site, all: bool) -> Result<Swept> {
    let mut total = Swept::default();
    for entry in std::fs::read_dir(all_homes(&site.state)).into_iter().flatten() {
        let folder = entry?.path();
        let Some(home) = Home::found(&folder, site) else {
            // Nothing runs before its record is whole.
            if all {
                mounts::remove_tree(&folder)?;
            }
            continue;
        };
        let swept = home.sweep(all)?;
        total.sandboxes += swept.sandboxes;
        total.images += swept.images;
        total.warnings.extend(swept.warnings);
    }
    Ok(total)
}

impl Home {
    /// Runs `remove`, and waits for the sandbox's processes. Whatever it leaves on this host is
    /// killed, and is then its failure. `end_clients` ends the runs of `exec`.
    pub(super) fn remove_sandbox(
        &self,
        id: &str,
        cgroup: Option<&SandboxCgroup>,
        limit: Duration,
        end_clients: impl FnOnce(),
    ) -> Result<(), Fault> {
        let values = &self.values_of(id, cgroup.map(SandboxCgroup::limited));
        // After a reboot, the cgroup is gone.
        let joined = cgroup.filter(|cgroup| cgroup.entrances(true).is_ok());
        let call = Call { key: "remove", values, cgroup: joined, limit };
        let mut removed = self.run_all(&self.session.remove, &call);
        if let Some(cgroup) = cgroup {
            if removed.is_ok() && !within(GRACE.min(limit), || cgroup.pids().is_empty()) {
                let left = cgroup.pids().len();
                let cause =
                    format!("{} left {left} of its processes running", self.name_of("remove"));
                removed = Err(Failure::new(FailureKind::Runtime, cause).into());
            }
            within(GRACE, || !cgroup.kill());
            cgroup.remove();
        }
        end_clients();
        // Nothing here can end one on another machine, so its record stays for another try.
        if removed.is_ok() || cgroup.is_some() {
            self.drop_record(id)?;
        }
        removed
    }

    fn drop_record(&self, id: &str) -> Result<()> {
        mounts::remove_tree(&self.folder_of(id))?;
        mounts::remove_tree(&self.record_of(id))
    }

    /// With `all`, nothing of it stays.
    pub(super) fn sweep(&self, all: bool) -> Result<Swept> {
        let ids = self.list("records");
        self.make_folders_of_file()?;
        let mut swept = Swept { sandboxes: ids.len(), ..Swept::default() };
        let removals = parallel::map(&ids, AT_ONCE, |id| self.remove_leftover(id));
        for (id, removal) in ids.iter().zip(removals) {
            match removal {
                Err(fault @ Fault::Arm(_)) if self.session.remote => {
                    swept.warnings.push(format!(
                        "the sandbox {id} may still be running on its machine: {}",
                        in_full(fault)
                    ));
                }
                // It has been killed.
                Ok(()) | Err(Fault::Arm(_)) => {}
                Err(fault) => return Err(fault.into()),
            }
        }
        swept.images = self.forget_images(all)?;
        mounts::unmount_below(self.folder())?;
        for name in self.list("volumes") {
            mounts::remove_tree(&self.folder().join("volumes").join(name))?;
        }
        mounts::remove_tree(self.temp())?;
        if all {
            mounts::remove_tree(self.folder())?;
        }
        Ok(swept)
    }

    fn remove_leftover(&self, id: &str) -> Result<(), Fault> {
        let path = std::fs::read_to_string(self.record_of(id)).unwrap_or_default();
        // Everything in it is killed, so it must be no other than this sandbox's.
        let cgroup = path.ends_with(&format!("/{id}")).then_some(SandboxCgroup { path });
        let limit = if self.session.remote { self.deadline } else { AFTER_INTERRUPT };
        let removed = self.remove_sandbox(id, cgroup.as_ref(), limit, || {});
        if cgroup.is_none() && !self.session.remote {
            self.drop_record(id)?;
        }
        removed
    }

    /// For a file that has changed.
    pub(super) fn remove(self) -> Result<()> {
        let left = self.sweep(false)?.warnings;
        ensure!(
            left.is_empty(),
            "an earlier form of the file cannot remove {}: {}. Remove what is left by hand, and \
             run `bench clean`",
            count(left.len(), "leftover"),
            left.join("; ")
        );
        self.sweep(true).map(drop)
    }
}

/// Whether `is_done` came true. An interrupt does not cut a removal short.
fn within(limit: Duration, is_done: impl Fn() -> bool) -> bool {
    let start = Instant::now();
    while !is_done() {
        if start.elapsed() > limit {
            return false;
        }
        thread::sleep(POLL);
    }
    true
}
