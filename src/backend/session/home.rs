//! What one file has in the state folder. It is enough to clean up after a `bench` that was killed.
//!
//! | In `sessions/KEY/` | Is |
//! |---|---|
//! | `file.json` | The file, with the programs and the user that it was run with |
//! | `own/`, `tools/` | `{state}` and `{tools}` |
//! | `images/TAG/` | `{image}`, and what the image says of its commands |
//! | `records/ID`, `sandboxes/ID/` | Each sandbox's cgroup, and its `{folder}` |
//! | `volumes/` | Where the engine's volumes are shown to another user |

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::backend::{Site, State};
use crate::base::caller;
use crate::base::parallel::lock;
use crate::protocol::sandbox::{SandboxFile, Session, Values};

const RECORD: &str = "file.json";

/// Arms with the same file share one, since it is swept when it is dropped.
static OPEN: Mutex<Vec<Weak<Home>>> = Mutex::new(Vec::new());

pub(super) struct Home {
    folder: PathBuf,
    /// `{temp}`.
    temp: PathBuf,
    pub owner: String,
    /// Of each command but `prepare`.
    pub deadline: Duration,
    pub record: Record,
    pub session: Session,
    /// Whether this `bench` has used it, and so sweeps it at the end.
    is_in_use: bool,
}

#[derive(PartialEq, Serialize, Deserialize)]
pub(super) struct Record {
    pub file: SandboxFile,
    /// By the names that the file has for them.
    pub programs: BTreeMap<String, PathBuf>,
    pub user: Option<User>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct User {
    pub uid: u32,
    pub gid: u32,
}

impl User {
    /// A static program cannot ask a directory service by itself.
    fn named(name: &str) -> Option<Self> {
        let entry = Command::new("getent").args(["passwd", "--", name]).output().ok()?.stdout;
        let entry = String::from_utf8(entry).ok()?;
        let mut numbers = entry.split(':').skip(2).map(|number| number.parse().ok());
        Some(Self { uid: numbers.next()??, gid: numbers.next()?? })
    }
}

pub(super) fn all_homes(state: &State) -> PathBuf {
    state.folder.join("sessions")
}

/// Short, since it goes into sockets' paths and images' names.
pub(super) fn short_hash(text: &str, bytes: usize) -> String {
    hex::encode(&Sha256::digest(text)[..bytes])
}

impl Home {
    /// For the holder of the state's lock. What an earlier form of the file has left is removed.
    pub fn open(
        file: &SandboxFile,
        programs: BTreeMap<String, PathBuf>,
        site: &Site,
    ) -> Result<Arc<Self>> {
        let mut user = None;
        if let Some(name) = file.session().and_then(|it| it.run_as.as_ref()) {
            let lacking = || format!("this host has no user {name} ({})", file.place("run_as"));
            user =
                caller::is_root().then(|| User::named(name).with_context(lacking)).transpose()?;
        }
        // Comments and blank lines are no reason to prepare every image again.
        let plain = SandboxFile { lines: BTreeMap::new(), ..file.clone() };
        let is_same = |old: &Record| {
            SandboxFile { lines: BTreeMap::new(), ..old.file.clone() } == plain
                && old.programs == programs
                && old.user == user
        };
        let folder = all_homes(&site.state).join(short_hash(&file.source, 4));
        let mut open = lock(&OPEN);
        if let Some(home) = open.iter().filter_map(Weak::upgrade).find(|it| it.folder == folder) {
            ensure!(
                is_same(&home.record),
                "two arms' files are called {}; rename one",
                file.source
            );
            return Ok(home);
        }
        if let Some(old) = Self::found(&folder, site).filter(|old| !is_same(&old.record)) {
            old.remove()?;
        }
        let mut home = Self::with(Record { file: file.clone(), programs, user }, folder, site)?;
        home.make_folders()?;
        home.is_in_use = true;
        let home = Arc::new(home);
        open.push(Arc::downgrade(&home));
        Ok(home)
    }

    /// One that an earlier `bench` has made.
    pub fn found(folder: &Path, site: &Site) -> Option<Self> {
        let record = serde_json::from_slice(&std::fs::read(folder.join(RECORD)).ok()?).ok()?;
        Self::with(record, folder.to_owned(), site).ok()
    }

    fn with(record: Record, folder: PathBuf, site: &Site) -> Result<Self> {
        let owner = site.state.owner.clone();
        let key = folder.file_name().unwrap_or_default().display();
        let temp = match caller::is_root() {
            true => format!("/run/bench-{owner}-{key}").into(),
            false => folder.join("temp"),
        };
        let session = record.file.session().context("it is no session")?.clone();
        Ok(Self { folder, temp, owner, deadline: site.deadline, record, session, is_in_use: false })
    }

    fn make_folders(&self) -> Result<()> {
        fs_err::create_dir_all(&self.folder)?;
        // An image has setuid programs and its user's files, which are not for the host's users.
        fs_err::set_permissions(&self.folder, std::fs::Permissions::from_mode(0o710))?;
        std::os::unix::fs::chown(&self.folder, None, self.record.user.map(|user| user.gid))?;
        for name in ["tools", "images", "records", "sandboxes", "volumes"] {
            make_open_folder(&self.folder.join(name))?;
        }
        fs_err::write(self.folder.join(RECORD), serde_json::to_vec(&self.record)?)?;
        for (name, path) in &self.record.programs {
            let link = self.folder.join("tools").join(name.rsplit('/').next().unwrap_or(name));
            if !link.is_symlink() {
                fs_err::os::unix::fs::symlink(path, link)?;
            }
        }
        self.make_folders_of_file()
    }

    /// Those that its commands may count on.
    pub fn make_folders_of_file(&self) -> Result<()> {
        self.make_own_folder(&self.own())?;
        self.make_own_folder(&self.temp)
    }

    /// One that the file's commands can write to.
    pub fn make_own_folder(&self, folder: &Path) -> Result<()> {
        make_open_folder(folder)?;
        if let Some(User { uid, gid }) = self.record.user {
            fs_err::os::unix::fs::lchown(folder, Some(uid), Some(gid))?;
        }
        Ok(())
    }

    /// Hands a whole folder to the user who runs the commands, if that is not us.
    pub fn give(&self, folder: &Path) -> Result<()> {
        let Some(User { uid, gid }) = self.record.user else { return Ok(()) };
        for entry in walkdir::WalkDir::new(folder).contents_first(true) {
            fs_err::os::unix::fs::lchown(entry?.path(), Some(uid), Some(gid))?;
        }
        Ok(())
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn temp(&self) -> &Path {
        &self.temp
    }

    pub fn own(&self) -> PathBuf {
        self.folder.join("own")
    }

    pub fn record_of(&self, id: &str) -> PathBuf {
        self.folder.join("records").join(id)
    }

    pub fn folder_of(&self, id: &str) -> PathBuf {
        self.folder.join("sandboxes").join(id)
    }

    /// The names in one of its folders.
    pub fn list(&self, folder: &str) -> Vec<String> {
        let entries = std::fs::read_dir(self.folder.join(folder)).into_iter().flatten().flatten();
        entries.filter_map(|entry| entry.file_name().into_string().ok()).collect()
    }

    /// The placeholders that every command has.
    pub fn values(&self) -> Values {
        let values = Values::default()
            .with("state", self.own().to_string_lossy())
            .with("temp", self.temp.to_string_lossy())
            .with("tools", self.folder.join("tools").to_string_lossy());
        let options = values.expand(&self.session.options);
        values.with_words("options", options)
    }

    /// Those of a sandbox's commands.
    pub fn values_of(&self, id: &str, cgroup: Option<String>) -> Values {
        let values =
            self.values().with("id", id).with("folder", self.folder_of(id).to_string_lossy());
        match cgroup {
            Some(path) => values.with("cgroup", path),
            None => values,
        }
    }
}

/// Whatever the umask is, since another user may have to pass through it.
pub(super) fn make_open_folder(folder: &Path) -> Result<()> {
    fs_err::create_dir_all(folder)?;
    Ok(fs_err::set_permissions(folder, std::fs::Permissions::from_mode(0o755))?)
}

impl Drop for Home {
    fn drop(&mut self) {
        if self.is_in_use {
            // What stays is recorded, and the next `bench` tries again and says so.
            let _ = self.sweep(false);
        }
    }
}
