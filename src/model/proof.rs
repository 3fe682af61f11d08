//! What the conformance checks and the probe showed of a sandbox that a file describes.

use serde::{Deserialize, Serialize};

/// Everything is beyond what is around the sandbox: a wrap's floor, or a session's host.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Proof {
    /// A wrap only: the arm that has the same sandbox, and no prefix.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub floor: Option<String>,
    pub new_namespaces: Vec<Namespace>,
    /// Its `/proc` shows only its own processes.
    pub own_proc: bool,
    pub seccomp_filters: u32,
    pub landlock_layers: u32,
    pub write_outside: Write,
    /// What works around the sandbox, and not in it.
    pub forbids: Vec<Forbidden>,
    /// An arm that fails one is not measured, so these are all that its release had.
    pub passed: Vec<Conformance>,
}

impl Proof {
    pub fn isolates_nothing(&self) -> bool {
        self.new_namespaces.is_empty()
            && self.seccomp_filters == 0
            && self.landlock_layers == 0
            && self.write_outside == Write::Allowed
    }
}

crate::base::named! {
    /// As `/proc/PID/ns` names them.
    Namespace {
        User = "user",
        Mnt = "mnt",
        Pid = "pid",
        Net = "net",
        Ipc = "ipc",
        Uts = "uts",
        Cgroup = "cgroup",
    }
}

crate::base::named! {
    /// A write that succeeds, and that nothing outside can see, counts as denied.
    Write { Denied = "denied", Allowed = "allowed" }
}

crate::base::named! {
    /// What a sandbox may forbid by design.
    Forbidden {
        WriteGit = "write-git",
        WriteHome = "write-home",
        WriteOutside = "write-outside",
        WriteTmp = "write-tmp",
        /// A file in `/tmp` is gone by the next command.
        LastingTmp = "lasting-tmp",
        Background = "background",
        /// Each command has a loopback of its own.
        SharedLoopback = "shared-loopback",
    }
}

crate::base::named! {
    /// What every sandbox must get right, or its figures would be those of other work.
    Conformance {
        Start = "start",
        Arguments = "arguments",
        Folder = "folder",
        Variables = "variables",
        LastingFiles = "lasting-files",
        Streams = "streams",
        ExitCodes = "exit-codes",
        TimeOuts = "time-outs",
        CleanUp = "clean-up",
    }
}
