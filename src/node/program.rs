//! Which build a file on this host is. A file is read once, however many arms and samples ask.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Mutex;

use anyhow::Result;

use crate::base::parallel::lock;
use crate::model::{Program, ProgramRole};
use crate::protocol::file_sha256;

/// What differs once a file has been written to or replaced. Cheap enough for every sample.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Stamp {
    device: u64,
    inode: u64,
    size: u64,
    changed_seconds: i64,
    changed_nanoseconds: i64,
}

static HASHES: Mutex<BTreeMap<Stamp, String>> = Mutex::new(BTreeMap::new());

pub(super) fn sha256(path: &Path) -> Result<String> {
    let file = fs_err::metadata(path)?;
    let stamp = Stamp {
        device: file.dev(),
        inode: file.ino(),
        size: file.size(),
        changed_seconds: file.ctime(),
        changed_nanoseconds: file.ctime_nsec(),
    };
    let mut hashes = lock(&HASHES);
    if let Some(hash) = hashes.get(&stamp) {
        return Ok(hash.clone());
    }
    let hash = file_sha256(path)?;
    hashes.insert(stamp, hash.clone());
    Ok(hash)
}

/// `None` if the file cannot be read: a user may be allowed to run a program and not to read it.
pub(super) fn at(role: ProgramRole, path: &Path) -> Option<Program> {
    Some(Program { role, path: path.to_string_lossy().into_owned(), sha256: sha256(path).ok()? })
}

/// Whether the file at the program's path is that build now.
pub(super) fn is_in_place(program: &Program) -> bool {
    sha256(Path::new(&program.path)).is_ok_and(|now| now == program.sha256)
}

/// The same program by each link in its own folder that leads to it.
pub(super) fn links_beside(program: &Program) -> Vec<Program> {
    let file = Path::new(&program.path);
    let beside = std::fs::read_dir(file.with_file_name("")).into_iter().flatten().flatten();
    let links = beside.map(|entry| entry.path()).filter(|path| path.is_symlink());
    let own = links.filter(|link| link.canonicalize().is_ok_and(|target| target == file));
    own.filter_map(|link| at(program.role, &link)).collect()
}
