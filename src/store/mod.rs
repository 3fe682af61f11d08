//! The run folder: the only thing that joins measuring to reporting.

mod manifest;
mod sample;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

pub use manifest::*;
pub use sample::*;

use crate::transcript::Trace;

pub const FORMAT: u32 = 1;

/// A run folder, read whole.
#[derive(Clone, Debug)]
pub struct Run {
    pub manifest: Manifest,
    /// Of finished blocks only, in the order taken, warm-up included.
    pub samples: Vec<Sample>,
    pub events: Vec<Event>,
    /// What was replayed, by the name that labels and steps use.
    pub traces: BTreeMap<String, Trace>,
}

impl Run {
    pub fn open(_folder: &Path) -> Result<Self> {
        bail!("not built yet")
    }

    /// Writes a new run folder, without the copy of the protocol's files.
    pub fn save(&self, _folder: &Path) -> Result<()> {
        bail!("not built yet")
    }

    pub fn is_finished(&self) -> bool {
        self.events.iter().any(|event| event.kind == EventKind::Finished)
    }
}

/// The run under `results/` that started last.
pub fn newest() -> Result<PathBuf> {
    bail!("not built yet")
}
