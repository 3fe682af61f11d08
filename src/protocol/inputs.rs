//! The files and folders that a protocol refers to.
//!
//! One list of them serves the checks, the hash, and the copy in a run folder, so a new kind of input
//! needs only to be listed.

use std::path::{Component, Path, PathBuf};

use super::Protocol;
use super::problem::{Problem, child};
use super::sandbox::SandboxFile;

/// What an input is for, which decides how it is checked and whether it is copied.
#[derive(Clone, Copy, PartialEq)]
pub enum InputRole {
    Recipe,
    Files,
    Trace,
    KataConfig,
    Seccomp,
    Sandbox,
    /// Pinned by one hash, never copied, and free to lie anywhere. A workload has one at most.
    Repo,
}

/// A path that a protocol names.
pub struct Input<'a> {
    /// The pointer to the field that names it. A kind of workload gives only the part below its
    /// workload's table.
    pub at: String,
    pub path: &'a Path,
    pub role: InputRole,
}

impl Protocol {
    pub(super) fn inputs(&self) -> Vec<Input<'_>> {
        let mut inputs = Vec::new();
        inputs.extend(Input::of(
            "/container/seccomp",
            self.container.profile(),
            InputRole::Seccomp,
        ));
        for (index, arm) in self.arms.iter().enumerate() {
            let at = format!("/arms/{index}/container/seccomp");
            inputs.extend(Input::of(at, arm.container.profile(), InputRole::Seccomp));
            // An absolute one belongs to the host, like the runtime that it configures.
            let own = arm.kata_config.as_ref().filter(|path| path.is_relative());
            inputs.extend(Input::of(
                format!("/arms/{index}/kata_config"),
                own,
                InputRole::KataConfig,
            ));
            if let Some(file) = arm.sandbox.as_ref().filter(|it| SandboxFile::is_path(&it.source)) {
                let at = format!("/arms/{index}/sandbox");
                inputs.push(Input { at, path: Path::new(&file.source), role: InputRole::Sandbox });
            }
        }
        for (name, image) in &self.images {
            let at = child("/images", name) + "/recipe";
            inputs.extend(Input::of(at, image.recipe.as_ref(), InputRole::Recipe));
        }
        for (index, workload) in self.workloads.iter().enumerate() {
            for input in workload.kind.describe().inputs {
                inputs.push(Input { at: format!("/workloads/{index}/{}", input.at), ..input });
            }
        }
        inputs
    }

    /// Each checkout that a workload names, with the workload's name.
    pub fn repos(&self) -> impl Iterator<Item = (&str, &Path)> {
        self.workloads.iter().filter_map(|workload| {
            let inputs = workload.kind.describe().inputs;
            let repo = inputs.into_iter().find(|input| input.role == InputRole::Repo)?;
            Some((workload.name.as_str(), repo.path))
        })
    }
}

/// The path without `./`, doubled slashes or a slash at its end.
pub fn plain(path: &Path) -> PathBuf {
    path.components().filter(|part| *part != Component::CurDir).collect()
}

impl<'a> Input<'a> {
    /// The input that an optional field names, if it is set.
    pub fn of(at: impl Into<String>, path: Option<&'a PathBuf>, role: InputRole) -> Option<Self> {
        path.map(|path| Self { at: at.into(), path, role })
    }

    /// What keeps it from being used or copied, for the protocol file at `file`.
    pub fn problem(&self, root: &Path, file: &Path) -> Option<Problem> {
        self.fault(root, file).map(|message| Problem::new(&self.at, message))
    }

    fn fault(&self, root: &Path, file: &Path) -> Option<String> {
        let shown = self.path.display();
        let inside = plain(self.path).components().all(|part| matches!(part, Component::Normal(_)));
        if !inside && self.role != InputRole::Repo {
            return Some(format!(
                "{shown} is absolute or has `..` in it, so a run folder could not hold a copy; \
                 write it relative to {}, or set `root` to a folder that holds it",
                root.display()
            ));
        }
        let path = match root.join(self.path).canonicalize() {
            Ok(path) => path,
            Err(error) => {
                let root = root.display();
                return Some(format!("cannot find {shown}: {error}; paths start from {root}"));
            }
        };
        match self.role {
            InputRole::Trace | InputRole::KataConfig | InputRole::Seccomp if !path.is_file() => {
                Some(format!("{shown} is not a file; name one"))
            }
            InputRole::Trace => {
                crate::transcript::open(&path).err().map(|error| format!("{error:#}"))
            }
            InputRole::Seccomp => {
                super::Seccomp::read(&path).err().map(|error| format!("{error:#}"))
            }
            InputRole::KataConfig | InputRole::Sandbox => None,
            _ if !path.is_dir() => Some(format!("{shown} is not a folder; name one")),
            _ if file.canonicalize().is_ok_and(|file| file.starts_with(&path)) => Some(format!(
                "{} holds the protocol itself, so its ledger and its runs would change what is \
                 measured; keep the two in separate folders",
                path.display()
            )),
            InputRole::Recipe if !path.join("Dockerfile").is_file() => {
                Some(format!("{shown} has no Dockerfile; add one, or name another folder"))
            }
            InputRole::Recipe | InputRole::Files | InputRole::Repo => None,
        }
    }
}
