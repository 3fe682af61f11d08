//! Removes a folder in which a sandbox's programs may have left mounts.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use rustix::mount::{UnmountFlags, unmount};

/// Mounts that lie on each other come off one at a time.
const MOST_PASSES: usize = 20;

/// A file or a folder, which need not exist. It never reaches through a mount into others' files.
pub(super) fn remove_tree(path: &Path) -> Result<()> {
    match path.symlink_metadata() {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        Ok(found) if !found.is_dir() => Ok(fs_err::remove_file(path)?),
        // Most sandboxes leave theirs empty, and reading the list of mounts would be timed.
        _ if std::fs::remove_dir(path).is_ok() => Ok(()),
        _ => {
            unmount_below(path)?;
            Ok(fs_err::remove_dir_all(path)?)
        }
    }
}

pub(super) fn unmount_below(folder: &Path) -> Result<()> {
    for _ in 0..MOST_PASSES {
        let points = points_below(folder)?;
        if points.is_empty() {
            return Ok(());
        }
        for point in points.iter().rev() {
            // It may have gone with another. One that stays is found again.
            let _ = unmount(point, UnmountFlags::DETACH | UnmountFlags::NOFOLLOW);
        }
    }
    bail!("something stays mounted below {}; unmount it, and run `bench clean`", folder.display())
}

fn points_below(folder: &Path) -> Result<Vec<PathBuf>> {
    let mounts = procfs::process::Process::myself().and_then(|own| own.mountinfo());
    let mounts = mounts.context("cannot read the list of mounts")?;
    let points = mounts.into_iter().map(|mount| unescaped(&mount.mount_point));
    Ok(points.filter(|point| point.starts_with(folder)).collect())
}

/// The kernel writes these four characters in octal.
fn unescaped(point: &Path) -> PathBuf {
    let mut text = point.to_string_lossy().into_owned();
    for (escape, character) in [(r"\040", " "), (r"\011", "\t"), (r"\012", "\n"), (r"\134", r"\")] {
        text = text.replace(escape, character);
    }
    text.into()
}
