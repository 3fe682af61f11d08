//! How a command gets into a session's sandbox. It travels on standard input, so that no program on
//! the way can take its words apart or show its variables.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, UNIX_EPOCH};

use super::codec::{Wire, Words, fields, put_word, variants};

/// An entry follows its length in so many digits, so that what comes after it is left unread.
pub const LENGTH_DIGITS: usize = 10;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Entry {
    pub command: Vec<String>,
    /// `USER` or `USER:GROUP`. Without it, whoever the sandbox runs commands as.
    pub user: Option<String>,
    pub cwd: Option<String>,
    pub variables: Vec<(String, String)>,
    /// Otherwise it has only its own variables, and none that came along from the host.
    pub keeps_variables: bool,
    /// Otherwise its input is `/dev/null`.
    pub keeps_input: bool,
    /// It is left to run without input or output, so that no client stays for it.
    pub is_detached: bool,
    pub host: Host,
}

/// What a sandbox must not share with the machine that runs `bench`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Host {
    /// A namespace's name means something only within one boot of one kernel.
    pub boot: Option<String>,
    pub mount_namespace: String,
    pub folders: Vec<Folder>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Folder {
    pub path: String,
    pub device: u64,
    pub inode: u64,
    /// It tells apart the roots of two machines, which often have the same numbers.
    pub born: Option<Duration>,
}

/// The runner's first line, before the command begins.
#[derive(Clone, Debug, PartialEq)]
pub enum Arrival {
    /// `pid` is the command's in the sandbox.
    Entered { pid: u32, mount_namespace: String },
    /// The command was not started, for this reason.
    Refused(String),
}

impl Folder {
    pub fn at(path: &str) -> Option<Self> {
        let found = fs::metadata(path).ok().filter(fs::Metadata::is_dir)?;
        let born = found.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        Some(Self { path: path.to_owned(), device: found.dev(), inode: found.ino(), born })
    }
}

pub fn boot() -> Option<String> {
    fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()
}

/// Of a process, or of `self`.
pub fn mount_namespace(process: impl std::fmt::Display) -> Option<String> {
    Some(fs::read_link(format!("/proc/{process}/ns/mnt")).ok()?.to_string_lossy().into_owned())
}

fields!(Entry: command, user, cwd, variables, keeps_variables, keeps_input, is_detached, host);
fields!(Host: boot, mount_namespace, folders);
fields!(Folder: path, device, inode, born);
variants!(Arrival: Entered { pid: pid, mount_namespace: mount_namespace }, Refused { 0: reason });
