//! Registers a protocol, amends it, and holds it against its ledger.
//!
//! These are the methods of [`Source`] behind `bench protocol`. `fingerprint` says what is hashed, and
//! `ledger` reads and writes the file.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::fingerprint::{Change, Fingerprint, describe};
use super::inputs::{InputRole, plain};
use super::ledger::{self, Entry, Ledger, Registration};
use super::problem::field;
use super::sandbox::SandboxFile;
use super::{Source, outdated, tree_hash};
use crate::base::text::quoted;

const MAX_REASON: usize = 10_000;

/// What differs from the ledger's last entry.
pub struct Drift {
    pub changes: Vec<Change>,
    /// The workloads whose earlier samples the changes outdate.
    pub outdates: Vec<String>,
}

impl Registration {
    /// The history in the ledger beside a protocol file, which itself need not be valid. It is an
    /// error if there is no ledger.
    pub fn beside(protocol: &Path) -> Result<Self> {
        Ok(registered(protocol)?.registration)
    }
}

impl Source {
    /// Where the ledger is, or would be.
    pub fn ledger_path(&self) -> PathBuf {
        ledger::beside(&self.path)
    }

    /// The hash of every written field and every file referred to. It reads a whole `repo`.
    pub fn hash(&self) -> Result<String> {
        Ok(self.fingerprint()?.hash())
    }

    /// The hash of a copy that has no `repo` beside it. `repos` gives the [`tree_hash`] of each, by
    /// workload.
    pub fn hash_with(&self, repos: &BTreeMap<String, String>) -> Result<String> {
        let known = |workload: &str, _: &Path| {
            repos
                .get(workload)
                .cloned()
                .with_context(|| format!("the hash of {workload}'s repo is missing"))
        };
        Ok(self.fingerprint_with(known)?.hash())
    }

    /// The protocol's history, which is empty if it is not registered. A change that was not
    /// recorded, or a damaged ledger, is an error that shows the difference and the fix.
    pub fn registration(&self) -> Result<Registration> {
        let Some(ledger) = Ledger::read(&self.ledger_path())? else {
            return Ok(Registration::default());
        };
        let Drift { changes, outdates } = self.drift_from(&ledger, &self.fingerprint()?);
        ensure!(
            changes.is_empty(),
            "{} has changed since its ledger's last entry:\n{}\nUndo the changes, or record them:\n  {}",
            self.document.name,
            describe(&changes, &outdates),
            command("amend --reason 'why it changed'", &self.path)
        );
        Ok(ledger.registration)
    }

    /// What has changed since the last entry. It is an error if the protocol is not registered.
    pub fn drift(&self) -> Result<Drift> {
        Ok(self.drift_from(&registered(&self.path)?, &self.fingerprint()?))
    }

    /// Starts the ledger. It refuses if there is one, or if the protocol leaves anything to a
    /// default or to an image's tag.
    pub fn register(&self) -> Result<Entry> {
        let _lock = self.lock()?;
        let path = self.ledger_path();
        ensure!(
            Ledger::read(&path)?.is_none(),
            "{} is already registered in {}; record a change with:\n  {}",
            self.document.name,
            path.display(),
            command("amend --reason 'why it changed'", &self.path)
        );
        self.require_pinned()?;
        Ledger::default().append(&path, &self.fingerprint()?, None, Vec::new())
    }

    /// Records the changes since the last entry, with their reason. It refuses if there are none.
    pub fn amend(&self, reason: &str) -> Result<Entry> {
        let reason = reason.trim();
        ensure!(
            !reason.is_empty(),
            "the reason is blank; say with --reason why the protocol changed"
        );
        ensure!(reason.len() <= MAX_REASON, "the reason is over {MAX_REASON} bytes; shorten it");
        let _lock = self.lock()?;
        let ledger = registered(&self.path)?;
        let now = self.fingerprint()?;
        let drift = self.drift_from(&ledger, &now);
        ensure!(
            !drift.changes.is_empty(),
            "there is nothing to amend: {} and its files are as the ledger has them",
            self.document.name
        );
        self.require_pinned()?;
        ledger.append(&self.ledger_path(), &now, Some(reason.to_owned()), drift.outdates)
    }

    /// Two amendments at once would both follow the same entry, and fork the chain.
    fn lock(&self) -> Result<std::fs::File> {
        let (file, path) = fs_err::File::open(&self.path)?.into_parts();
        file.lock().with_context(|| format!("cannot lock {}", path.display()))?;
        Ok(file)
    }

    fn drift_from(&self, ledger: &Ledger, now: &Fingerprint) -> Drift {
        let changes = ledger.recorded.changes_to(now);
        let outdates = outdated::workloads(&ledger.recorded, &self.protocol, &changes);
        Drift { changes, outdates }
    }

    fn fingerprint(&self) -> Result<Fingerprint> {
        for input in self.protocol.inputs().iter().filter(|input| input.role == InputRole::Repo) {
            if let Some(problem) = input.problem(&self.root, &self.path) {
                return Err(self.document.error(vec![problem]));
            }
        }
        self.fingerprint_with(|_, repo| tree_hash(&self.root.join(repo)))
    }

    /// `hash_repo` is given a workload's name and its `repo`.
    fn fingerprint_with(
        &self,
        hash_repo: impl Fn(&str, &Path) -> Result<String>,
    ) -> Result<Fingerprint> {
        let mut fingerprint = Fingerprint::of(&self.document.written);
        for (path, entry) in self.input_files()? {
            if let Some(digest) = entry.digest()? {
                fingerprint.add_file(&path, digest);
            }
        }
        for arm in &self.protocol.arms {
            if let Some(file) = arm.sandbox.as_ref().filter(|it| !SandboxFile::is_path(&it.source))
            {
                fingerprint.add_built_in_sandbox(&arm.name, &file.sha256);
            }
        }
        for (workload, repo) in self.protocol.repos() {
            fingerprint.add_repo(&plain(repo), &hash_repo(workload, repo)?);
        }
        Ok(fingerprint)
    }

    /// The defaults that a registered protocol must write out. Those of `[warnings]` change no
    /// figure, and are not among them.
    pub(super) fn unwritten_defaults(&self) -> impl Iterator<Item = &(String, Value)> {
        self.inherited.iter().filter(|(at, _)| !at.starts_with("/warnings/"))
    }

    /// Refuses what could change the experiment without changing the hash.
    fn require_pinned(&self) -> Result<()> {
        let mut unpinned = Vec::new();
        for (at, value) in self.unwritten_defaults() {
            unpinned.push(match at.as_str() {
                "/arms" => "an [[arms]] table for each runtime".to_owned(),
                _ => format!("{} = {value}", field(at, &self.document.written)),
            });
        }
        for (name, image) in &self.protocol.images {
            if let Some(reference) = &image.reference
                && image.id.is_none()
            {
                let inspect =
                    format!("docker image inspect --format '{{{{.Id}}}}' {}", quoted(reference));
                unpinned.push(format!("images.{name}.id, as `{inspect}` prints it"));
            }
        }
        if !unpinned.is_empty() {
            bail!(
                "{} leaves part of the method to bench's defaults or to an image's tag, which can \
                 change. To be registered, it must write out:\n  {}\n\
                 Add --fill, and bench writes these into the file.",
                self.document.name,
                unpinned.join("\n  ")
            );
        }
        Ok(())
    }
}

fn registered(protocol: &Path) -> Result<Ledger> {
    let path = ledger::beside(protocol);
    Ledger::read(&path)?.with_context(|| {
        let name = protocol.display();
        let ledger = path.display();
        format!(
            "{name} is not registered: there is no {ledger}. Start it with:\n  {}",
            command("register", protocol)
        )
    })
}

fn command(action: &str, protocol: &Path) -> String {
    format!("bench protocol {action} --protocol {}", quoted(&protocol.to_string_lossy()))
}
