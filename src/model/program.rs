//! The files that run an arm's sandbox. Together they say which installation was measured.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

crate::base::named! {
    /// What a file does for a sandbox. An arm has at most one file in each role but `Tool`.
    ProgramRole {
        /// What the engine calls, such as `runc` or `runsc`.
        Runtime = "runtime",
        Shim = "shim",
        /// gVisor's kernel, where that is another file than the runtime.
        Sentry = "sentry",
        Prewarmer = "prewarmer",
        /// gVisor's file server, where that is another file than the runtime, as behind a script.
        Gofer = "gofer",
        Hypervisor = "hypervisor",
        Virtiofsd = "virtiofsd",
        Firmware = "firmware",
        GuestKernel = "guest-kernel",
        /// The guest's root file system, or its initrd.
        GuestImage = "guest-image",
        /// A program of a sandbox's file, or a library that one needs.
        Tool = "tool",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Program {
    pub role: ProgramRole,
    /// On the machine that ran the sandbox. A redacted run keeps only the file's name.
    pub path: String,
    pub sha256: String,
}

/// A role in which two installations have different builds, or in which only one has a file.
#[derive(Debug, PartialEq)]
pub struct ProgramChange<'a> {
    pub role: ProgramRole,
    pub old: Option<&'a Program>,
    pub new: Option<&'a Program>,
}

impl Program {
    pub fn find(programs: &[Self], role: ProgramRole) -> Option<&Self> {
        programs.iter().find(|program| program.role == role)
    }

    /// What tells it from the arm's other programs: its role, and a tool's name.
    pub fn slot(&self) -> (ProgramRole, &str) {
        let name = self.path.rsplit('/').next().filter(|_| self.role == ProgramRole::Tool);
        (self.role, name.unwrap_or_default())
    }

    /// Only contents count: an installation that has moved is still the same.
    pub fn changes<'a>(old: &'a [Self], new: &'a [Self]) -> Vec<ProgramChange<'a>> {
        let slots: BTreeSet<_> = old.iter().chain(new).map(Self::slot).collect();
        let mut changes = Vec::new();
        for slot @ (role, _) in slots {
            let old = old.iter().find(|program| program.slot() == slot);
            let new = new.iter().find(|program| program.slot() == slot);
            if old.map(|old| &old.sha256) != new.map(|new| &new.sha256) {
                changes.push(ProgramChange { role, old, new });
            }
        }
        changes
    }
}

impl std::fmt::Display for Program {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} with SHA-256 {}", self.path, self.sha256)
    }
}

#[cfg(test)]
mod tests {
    use super::ProgramRole::{Prewarmer, Runtime, Sentry};
    use super::*;

    fn program(role: ProgramRole, path: &str, sha256: &str) -> Program {
        Program { role, path: path.into(), sha256: sha256.into() }
    }

    #[test]
    fn another_build_and_another_file_are_changes_and_another_folder_is_none() {
        let old = [program(Runtime, "/a/runsc", "1"), program(Sentry, "/a/sentry", "2")];
        let new = [
            program(Runtime, "/b/runsc", "1"),
            program(Sentry, "/a/sentry", "3"),
            program(Prewarmer, "/a/prewarmer", "4"),
        ];
        let expected = [
            ProgramChange { role: Sentry, old: Some(&old[1]), new: Some(&new[1]) },
            ProgramChange { role: Prewarmer, old: None, new: Some(&new[2]) },
        ];
        assert_eq!(Program::changes(&old, &new), expected);
    }
}
