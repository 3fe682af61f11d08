//! Gives a stand-in what an image's own user has: a name, the home folder and the working folder.
//!
//! It runs as root in a container that becomes an image, and must never run on a host's own root.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::lchown;
use std::path::Path;

use crate::about;

/// `user` is the stand-in's id and its group's, and `owner` the id of the image's user.
pub fn run(owner: u32, user: u32, workspace: &str) -> io::Result<()> {
    let accounts = fs::read_to_string("/etc/passwd").unwrap_or_default();
    let home = std::env::var("HOME").ok().filter(|_| owner == 0);
    let home = home.as_deref().or_else(|| home_of(owner, &accounts)).unwrap_or("/");
    fs::create_dir_all("/etc")?;
    append("/etc/passwd", &format!("stand-in:x:{user}:{user}::{home}:/bin/sh"))?;
    append("/etc/group", &format!("stand-in:x:{user}:"))?;
    for folder in [home, workspace] {
        // The whole image is too much to copy, and a folder that is missing is made later.
        let folder = Path::new(folder).canonicalize().ok().filter(|it| it.parent().is_some());
        if let Some(folder) = folder {
            give(&folder, user).map_err(|error| about(&folder, &error))?;
        }
    }
    Ok(())
}

fn home_of(owner: u32, accounts: &str) -> Option<&str> {
    let mut accounts = accounts.lines().map(|line| line.split(':').collect::<Vec<_>>());
    let account = accounts.find(|fields| fields.get(2) == Some(&owner.to_string().as_str()))?;
    account.get(5).copied()
}

fn append(file: &str, line: &str) -> io::Result<()> {
    let is_cut = fs::read(file).is_ok_and(|text| text.last().is_some_and(|last| *last != b'\n'));
    let mut file = File::options().append(true).create(true).open(file)?;
    writeln!(file, "{}{line}", if is_cut { "\n" } else { "" })
}

/// Links are never followed.
fn give(path: &Path, user: u32) -> io::Result<()> {
    lchown(path, Some(user), Some(user))?;
    if fs::symlink_metadata(path)?.is_dir() {
        for entry in fs::read_dir(path)? {
            give(&entry?.path(), user)?;
        }
    }
    Ok(())
}
