//! Where this process is. `bench` compiles this file too, to compare a sandbox with the host.

use std::os::unix::fs::MetadataExt;
use std::{fs, process};

use super::wire::Confinement;

const NAMESPACES: [&str; 7] = ["user", "mnt", "pid", "net", "ipc", "uts", "cgroup"];

/// It only reads, so it is safe in a sandbox that turns out to be none.
pub fn own() -> Confinement {
    let link = |name: &str| Some(fs::read_link(name).ok()?.to_string_lossy().into_owned());
    let namespace = |kind: &str| Some((kind.to_owned(), link(&format!("/proc/self/ns/{kind}"))?));
    Confinement {
        boot: fs::read_to_string("/proc/sys/kernel/random/boot_id").ok(),
        root: fs::metadata("/").ok().map(|root| (root.dev(), root.ino())),
        namespaces: NAMESPACES.into_iter().filter_map(namespace).collect(),
        proc_fits: link("/proc/self") == Some(process::id().to_string()),
        seccomp_filters: seccomp_filters(),
    }
}

/// Before Linux 5.9, and in gVisor, it shows only whether there is any.
fn seccomp_filters() -> Option<u32> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let number = |key: &str| -> Option<u32> {
        status.lines().find_map(|line| line.strip_prefix(key))?.trim().parse().ok()
    };
    number("Seccomp_filters:").or_else(|| Some(number("Seccomp:")?.min(1)))
}
