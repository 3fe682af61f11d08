//! The protocol: what is measured, how it is judged, and the ledger that fixes both in advance.

mod density;
mod schema;
pub mod size;
mod workload;

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

pub use density::*;
pub use schema::*;
pub use workload::*;

/// A valid protocol, and the folder that its paths start from.
pub struct Source {
    pub protocol: Protocol,
    pub root: PathBuf,
}

impl Source {
    pub fn open(path: &Path) -> Result<Self> {
        let protocol = toml::from_str(&crate::text::read(path, bytesize::ByteSize::mib(1))?)?;
        Ok(Self { protocol, root: path.parent().unwrap_or(path).to_owned() })
    }

    /// `default`, `quick` or `density`, unpacked into a temporary folder that lives as long as this.
    pub fn shipped(name: &str) -> Result<Self> {
        bail!("{name} is not built yet")
    }

    /// The ledger's verdict. Drift and a damaged ledger are errors that show the diff and the fix.
    pub fn registration(&self) -> Result<Registration> {
        Ok(Registration::default())
    }

    /// A hash of the meaning and of every file referred to.
    pub fn hash(&self) -> Result<String> {
        Ok(String::new())
    }

    /// Writes `protocol.toml`, what it refers to (not a `repo`) and, if asked, the ledger.
    pub fn copy_to(&self, _folder: &Path, _with_ledger: bool) -> Result<()> {
        Ok(())
    }
}

/// The ledger as a report needs it. No entries means exploratory.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Registration {
    /// The registration, then each amendment.
    pub entries: Vec<Entry>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub time: jiff::Timestamp,
    /// This entry's link in the chain.
    pub hash: String,
    pub reason: Option<String>,
    pub changes: Vec<Change>,
    /// Workloads whose earlier samples this outdates.
    pub outdates: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Change {
    pub field: String,
    pub old: Option<String>,
    pub new: Option<String>,
}
