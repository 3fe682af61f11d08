//! The run folder: the only thing that joins measuring to reporting.

mod folder;
mod lines;
mod manifest;
mod sample;

use std::collections::BTreeMap;

pub use folder::{Folder, RESULTS, newest};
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
    pub fn is_finished(&self) -> bool {
        self.events.iter().any(|event| event.kind == EventKind::Finished)
    }
}
