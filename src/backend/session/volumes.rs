//! A session's volumes. Its sandboxes find what they need in the volumes' names.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result};
use rustix::mount::{MountFlags, mount_bind, mount_remount};

use super::home::Home;
use super::mounts;
use crate::backend::{SandboxSpec, Volumes};
use crate::model::Fault;
use crate::runner::wire::TOOLS;

/// The engine's own, so that they start with the same files, on the same disk, as the baseline's.
/// Each is named by its folder on the host.
pub(super) struct Lent<'a> {
    sources: BTreeMap<String, String>,
    /// Second places for them, which another user can reach, or which are read-only.
    shown_at: Vec<PathBuf>,
    of_engine: Option<Box<dyn Volumes + 'a>>,
}

impl<'a> Lent<'a> {
    pub fn new(home: &Home, of_engine: Box<dyn Volumes + 'a>) -> Result<Self> {
        let folders = of_engine.on_host().context("the engine's volumes are not on this host")?;
        let mut lent =
            Self { sources: BTreeMap::new(), shown_at: Vec::new(), of_engine: Some(of_engine) };
        for (target, mut source) in folders {
            // All the sandboxes of a wrap share its tools.
            let is_read_only = target == TOOLS;
            if home.record.user.is_some() || is_read_only {
                let name = format!("{:016x}", crate::base::random::unique());
                let place = home.folder().join("volumes").join(name);
                home.give(&source)?;
                fs_err::create_dir(&place)?;
                lent.shown_at.push(place.clone());
                mount_bind(&source, &place).context("cannot mount a volume")?;
                if is_read_only {
                    let flags = MountFlags::BIND | MountFlags::RDONLY;
                    mount_remount(&place, flags, "").context("cannot make a volume read-only")?;
                }
                source = place;
            }
            lent.sources.insert(target, source.display().to_string());
        }
        Ok(lent)
    }

    fn hide(&mut self) -> Result<()> {
        self.shown_at.drain(..).try_for_each(|place| mounts::remove_tree(&place))
    }
}

impl Volumes for Lent<'_> {
    fn mounts(&self) -> BTreeMap<String, String> {
        self.sources.clone()
    }

    fn remove(mut self: Box<Self>) -> Result<(), Fault> {
        self.hide()?;
        self.of_engine.take().map_or(Ok(()), Volumes::remove)
    }
}

impl Drop for Lent<'_> {
    fn drop(&mut self) {
        // The sweep at the end of the run tries again.
        let _ = self.hide();
    }
}

/// For a file without `mount`: folders of each sandbox's own. Each is named by the tar file that
/// fills them all, or by nothing.
pub(super) struct PlainFolders(BTreeMap<String, String>);

impl PlainFolders {
    pub fn new(folders: &[String], spec: &SandboxSpec) -> Self {
        let archive = spec.files.as_ref().map(|path| path.display().to_string());
        let named = |folder: &String| (folder.clone(), archive.clone().unwrap_or_default());
        Self(folders.iter().map(named).collect())
    }
}

impl Volumes for PlainFolders {
    fn mounts(&self) -> BTreeMap<String, String> {
        self.0.clone()
    }

    fn remove(self: Box<Self>) -> Result<(), Fault> {
        Ok(())
    }
}
