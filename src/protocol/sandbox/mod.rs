//! A sandbox's file, which describes a sandbox that is no runtime of the engine.
//!
//! It has one of two shapes. A [`Wrap`] is a prefix before each command, inside an ordinary sandbox.
//! A [`Session`] has commands that create a sandbox, run something in it, and remove it. No sandbox
//! has code of its own: the built-in ones are the files in `protocol/sandboxes/`.

mod arms;
mod built_in;
mod expect;
mod floor;
mod placeholders;
mod read;
mod session;
#[cfg(test)]
mod tests;
mod wrap;

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

pub(super) use arms::{check_arm, resolve};
pub use built_in::{built_in_names, built_in_text};
pub use expect::Expect;
pub use placeholders::{Values, mentions};
pub use session::{ImageForm, Session};
pub use wrap::{Need, Wrap};

use crate::model::Obstacle;

/// The newest version of a sandbox's file that this `bench` reads.
pub const FORMAT: u32 = 1;

/// A valid file. A run's manifest holds it whole, so a new field must be optional.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SandboxFile {
    /// A built-in name, or the path as it was written.
    pub source: String,
    /// Of its keys and values. Comments and formatting do not count.
    pub sha256: String,
    /// The line of each key that is written, such as `expect.own_proc`.
    #[serde(default)]
    pub lines: BTreeMap<String, usize>,
    #[serde(flatten)]
    pub common: Common,
    #[serde(flatten)]
    pub shape: Shape,
}

/// The keys that both shapes have.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Common {
    #[serde(default = "first_format")]
    pub format: u32,
    /// What a reader may take its figures for, as a sentence.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stands_for: Option<String>,
    /// What the real thing does and this file does not, as a sentence.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub leaves_out: Option<String>,
    /// How to get its tools: the fix where one is missing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub install: Option<String>,
    /// Programs of the host, by absolute path or by their name on `PATH`.
    #[serde(default)]
    pub tools: Vec<String>,
    #[serde(default)]
    pub expect: Expect,
}

fn first_format() -> u32 {
    1
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "shape", rename_all = "kebab-case")]
pub enum Shape {
    Wrap(Wrap),
    Session(Box<Session>),
}

impl Shape {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Wrap(_) => "wrap",
            Self::Session(_) => "session",
        }
    }
}

impl SandboxFile {
    pub fn wrap(&self) -> Option<&Wrap> {
        match &self.shape {
            Shape::Wrap(wrap) => Some(wrap),
            Shape::Session(_) => None,
        }
    }

    pub fn session(&self) -> Option<&Session> {
        match &self.shape {
            Shape::Session(session) => Some(session),
            Shape::Wrap(_) => None,
        }
    }

    /// The programs to find on the host: its `tools`, and those that a session's commands start.
    pub fn programs(&self) -> Vec<&str> {
        if self.wrap().is_some_and(|wrap| wrap.tools_from.is_some()) {
            return Vec::new();
        }
        let mut programs = self.session().map(Session::programs).unwrap_or_default();
        for tool in &self.common.tools {
            if !programs.contains(&tool.as_str()) {
                programs.push(tool);
            }
        }
        programs
    }

    /// Where each of those is on this host, by its name in the file.
    pub fn find_programs(&self) -> Result<BTreeMap<String, PathBuf>, Obstacle> {
        let find = |name: &str| {
            let path = which::which(name).ok().and_then(|path| std::path::absolute(path).ok());
            let fix = self.common.install.as_deref().unwrap_or("install it, or write its path");
            let missing = || Obstacle::new(format!("{name} is not installed"), fix);
            Ok((name.to_owned(), path.ok_or_else(missing)?))
        };
        self.programs().into_iter().map(find).collect()
    }

    /// Where a key such as `expect.own_proc` is written, for a message: `lxc.toml:12`. For a key
    /// that is not written, it is the table that lacks it, or else the file alone.
    pub fn place(&self, key: &str) -> String {
        let file = match Self::is_path(&self.source) {
            true => self.source.clone(),
            false => format!("`bench sandbox show {}`", self.source),
        };
        let table = key.rsplit_once('.').map(|(table, _)| table);
        let line = self.lines.get(key).or_else(|| self.lines.get(table?));
        match line {
            Some(line) if Self::is_path(&self.source) => format!("{file}:{line}"),
            Some(line) => format!("line {line} of {file}"),
            None => file,
        }
    }
}
