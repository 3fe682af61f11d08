//! A protocol file, read and checked, together with the folder that holds its inputs.
//!
//! Commands get their protocol through [`Source`]. It also copies the protocol and its files, for
//! `bench protocol init` and for a run folder.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};
use bytesize::ByteSize;
use serde_json::Value;
use tempfile::TempDir;

use super::document::WrittenProtocol;
use super::inputs::{InputRole, plain};
use super::problem::{Problem, unknown};
use super::tree::{MAX_INPUT_FILES, TreeEntry, walk};
use super::{Protocol, SHIPPED, check, defaults, ledger, load, sandbox, shipped};

pub(super) const MAX_SIZE: ByteSize = ByteSize::mib(1);

/// A valid protocol, and the folder that its paths start from.
pub struct Source {
    pub protocol: Protocol,
    /// The folder that its paths start from, as an absolute path.
    pub root: PathBuf,
    pub(super) path: PathBuf,
    pub(super) document: WrittenProtocol,
    /// The fields that are not written, each with the value that it took from the default.
    pub(super) inherited: Vec<(String, Value)>,
    /// The folder of a built-in protocol, which is removed when this is dropped.
    unpacked: Option<TempDir>,
}

impl Source {
    /// What a protocol is called in a folder of its own.
    pub const FILE_NAME: &str = "protocol.toml";

    /// The file that `path` stands for: itself, or a folder's `protocol.toml`.
    pub fn file(path: &Path) -> PathBuf {
        if path.is_dir() { path.join(Self::FILE_NAME) } else { path.to_owned() }
    }

    /// Reads the protocol at `path`, a file or its folder, and checks it and its inputs. An error
    /// names the line of each problem. Neither a `repo` nor the ledger is looked at.
    pub fn open(path: &Path) -> Result<Self> {
        let path = Self::file(path);
        let name = path.display().to_string();
        ensure!(
            path.try_exists().unwrap_or(true),
            "there is no protocol at {name}; `bench protocol init` writes one, and --protocol names another"
        );
        let document = WrittenProtocol::parse(&name, &crate::base::text::read(&path, MAX_SIZE)?)?;
        let mut values = document.written.clone();
        let inherited = defaults::fill(&mut values, &shipped::default_values()?);
        if values.get("name").is_none() {
            values["name"] = path.file_stem().unwrap_or_default().to_string_lossy().into();
        }
        let refuse = |problem| document.error(vec![problem]);
        let root = root(&std::path::absolute(&path)?, document.root.as_ref()).map_err(refuse)?;
        sandbox::resolve(&mut values, &root).map_err(refuse)?;
        let protocol = load::protocol(values).map_err(refuse)?;

        let mut problems = check::method(&protocol);
        problems.extend(check::hypotheses(&protocol));
        // A run folder's copy has no `repo` beside it, and must still open.
        let inputs = protocol.inputs().into_iter().filter(|input| input.role != InputRole::Repo);
        problems.extend(inputs.filter_map(|input| input.problem(&root, &path)));
        if !problems.is_empty() {
            return Err(document.error(problems));
        }
        Ok(Self { protocol, root, path, document, inherited, unpacked: None })
    }

    /// One of `SHIPPED`, unpacked into a temporary folder that lives as long as this.
    pub fn shipped(name: &str) -> Result<Self> {
        ensure!(SHIPPED.contains(&name), unknown("shipped protocol", name, &SHIPPED));
        let folder = shipped::unpack()?;
        let source = Self::open(&folder.path().join(format!("protocol/{name}.toml")))?;
        Ok(Self { unpacked: Some(folder), ..source })
    }

    /// The protocol's file.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether this is a built-in protocol, and not a copy of one.
    pub fn is_shipped(&self) -> bool {
        self.unpacked.is_some()
    }

    /// Whether the user chose this field of a workload, and neither a default nor a shipped file.
    pub fn user_wrote(&self, workload: &str, key: &str) -> bool {
        let mut written = self.document.written["workloads"].as_array().into_iter().flatten();
        !self.is_shipped() && written.any(|it| it["name"] == workload && !it[key].is_null())
    }

    /// Writes `protocol.toml`, what it refers to (not a `repo`) and, if asked, the ledger.
    ///
    /// The copy has the same hash. Nothing is overwritten: if a file is in the way, none is written.
    pub fn copy_to(&self, folder: &Path, with_ledger: bool) -> Result<()> {
        let file = folder.join(Self::FILE_NAME);
        let ledger = ledger::beside(&file);
        let inputs = self.input_files()?;
        crate::base::links::refuse(folder)?;
        let mut missing = Vec::new();
        for own in [&file, &ledger] {
            let is_an_input = inputs.keys().any(|relative| folder.join(relative) == *own);
            if own.symlink_metadata().is_ok() || is_an_input {
                return Err(in_the_way(own));
            }
        }
        for (relative, entry) in &inputs {
            let target = folder.join(relative);
            crate::base::links::refuse_between(folder, &target)?;
            let mut above = target.ancestors().skip(1);
            if let Some(file) = above.find(|above| above.exists() && !above.is_dir()) {
                return Err(in_the_way(file));
            }
            if target.symlink_metadata().is_err() {
                missing.push((entry, target));
            } else if !is_already_at(entry, &target)? {
                return Err(in_the_way(&target));
            }
        }

        // The topmost of the paths that we are about to make, which go to the user behind `sudo`.
        let mut made = Vec::new();
        for (_, target) in &missing {
            made.extend(topmost_missing(target));
        }
        made.extend(topmost_missing(&file));
        made.dedup();
        fs_err::create_dir_all(folder)?;
        for (entry, target) in &missing {
            entry.copy_to(target)?;
        }
        if with_ledger && self.ledger_path().exists() {
            fs_err::copy(self.ledger_path(), &ledger)?;
            made.push(&ledger);
        }
        fs_err::File::create_new(&file)?.write_all(self.document.text_without_root().as_bytes())?;
        made.into_iter().try_for_each(crate::base::caller::give)
    }

    /// Everything referred to but a `repo`, by its path from the root.
    pub(super) fn input_files(&self) -> Result<BTreeMap<PathBuf, TreeEntry>> {
        let mut inputs = self.protocol.inputs();
        inputs.retain(|input| input.role != InputRole::Repo);
        // Outer folders first, so that a link in one is known before a path goes through it.
        inputs.sort_by_cached_key(|input| plain(input.path));
        let mut files = BTreeMap::new();
        for input in inputs {
            let refuse = |message| self.document.error(vec![Problem::new(&input.at, message)]);
            let top = plain(input.path);
            if let Some(link) =
                top.ancestors().find(|at| files.get(*at).is_some_and(TreeEntry::is_link))
            {
                let link = link.display();
                return Err(refuse(format!("{link} is copied as a link; name what it leads to")));
            }
            let entries = walk(&self.root.join(&top), MAX_INPUT_FILES)
                .map_err(|error| refuse(format!("{error:#}")))?;
            files.extend(entries.into_iter().map(|entry| (entry.under(&top), entry)));
        }
        Ok(files)
    }
}

fn in_the_way(path: &Path) -> anyhow::Error {
    anyhow!("{} is in the way; move it, or name another folder", path.display())
}

fn topmost_missing(path: &Path) -> Option<&Path> {
    path.ancestors().take_while(|path| !path.as_os_str().is_empty() && !path.exists()).last()
}

fn is_already_at(entry: &TreeEntry, target: &Path) -> Result<bool> {
    if entry.is_folder() {
        return Ok(target.is_dir() && !target.is_symlink());
    }
    Ok(target.is_file() && walk(target, 1)?[0].digest()? == entry.digest()?)
}

fn root(file: &Path, written: Option<&Value>) -> Result<PathBuf, Problem> {
    let beside = file.parent().unwrap_or(file);
    let problem = || {
        Problem::new("/root", "is not a folder; name one, relative to this file, or leave it out")
    };
    let root = match written {
        Some(written) => beside.join(written.as_str().ok_or_else(problem)?),
        None => beside.to_owned(),
    };
    root.canonicalize().ok().filter(|root| root.is_dir()).ok_or_else(problem)
}
