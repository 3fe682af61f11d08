//! Tells a sandbox from the host. Commands delete and overwrite files, so doubt is a refusal.

use std::path::Path;
use std::{fs, io};

use crate::wire::{self, Folder, Host};

/// Gives the sandbox's own mount namespace.
pub fn check(host: &Host) -> io::Result<String> {
    let refusal = |reason: String| Err(io::Error::other(reason));
    for folder in host.folders.iter().filter(|folder| is_here(folder)) {
        if folder.path == "/" {
            return refusal("it has the host's own root folder".into());
        }
        if !is_read_only(&folder.path) {
            return refusal(format!("it has the host's own {}, and not read-only", folder.path));
        }
    }
    let Some(own) = wire::mount_namespace("self") else {
        return refusal("it has no /proc, which would show a mount namespace of its own".into());
    };
    if own == host.mount_namespace && !differ(&wire::boot(), &host.boot) {
        return refusal("it is in the host's own mount namespace".into());
    }
    Ok(own)
}

fn is_here(theirs: &Folder) -> bool {
    Folder::at(&theirs.path).is_some_and(|own| {
        own.device == theirs.device && own.inode == theirs.inode && !differ(&own.born, &theirs.born)
    })
}

/// Only what is known of both can tell them apart.
fn differ<T: PartialEq>(one: &Option<T>, other: &Option<T>) -> bool {
    one.is_some() && other.is_some() && one != other
}

fn is_read_only(folder: &str) -> bool {
    let Ok(folder) = fs::canonicalize(folder) else { return false };
    let table = fs::read_to_string("/proc/self/mountinfo").unwrap_or_default();
    let mounts = table.lines().filter_map(|line| {
        let mut fields = line.split(' ').skip(4);
        fields.next().zip(fields.next())
    });
    // Of two on one folder, the later counts.
    let above = mounts.filter(|(point, _)| folder.starts_with(Path::new(point)));
    let nearest = above.max_by_key(|(point, _)| point.len());
    nearest.is_some_and(|(_, options)| options.split(',').any(|option| option == "ro"))
}
