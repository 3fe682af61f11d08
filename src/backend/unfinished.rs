//! The state folder's list of runs that may be resumed, whose images `bench clean` spares.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::backend::State;
use crate::store::{Manifest, Run};

fn list(state: &State) -> PathBuf {
    state.folder.join("unfinished")
}

/// A link to the run folder, named for the run.
pub fn add(state: &State, id: &str, folder: &Path) -> Result<()> {
    fs_err::create_dir_all(list(state))?;
    remove(state, id)?;
    Ok(fs_err::os::unix::fs::symlink(fs_err::canonicalize(folder)?, list(state).join(id))?)
}

pub fn remove(state: &State, id: &str) -> Result<()> {
    let link = list(state).join(id);
    if link.is_symlink() {
        fs_err::remove_file(link)?;
    }
    Ok(())
}

/// Each with its folder. A run whose folder is gone cannot be resumed; a damaged one may be mended.
pub fn all(state: &State) -> Result<Vec<(PathBuf, Manifest)>> {
    let mut runs = Vec::new();
    for link in std::fs::read_dir(list(state)).into_iter().flatten() {
        let folder = fs_err::read_link(link?.path())?;
        if let Ok(manifest) = Manifest::open(&folder)
            && !Run::open(&folder).is_ok_and(|run| run.is_finished() && !run.has_pending_studies())
        {
            runs.push((folder, manifest));
        }
    }
    Ok(runs)
}
