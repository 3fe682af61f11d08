//! Stopping a workload as soon as it is decided.

use std::collections::HashSet;

use anyhow::Result;

use super::Observer;
use crate::analysis::analyse;
use crate::plan::Block;
use crate::store::{EventKind, Folder, Run};

/// The looks that this attempt has taken, by workload and round.
#[derive(Default)]
pub(super) struct Looks<'a>(HashSet<(&'a str, u32)>);

impl<'a> Looks<'a> {
    /// The workloads that stop before the first of these blocks. That is then recorded.
    ///
    /// It judges what is in the folder, so a resumed run decides as an unbroken one does.
    pub(super) fn stop_before(
        &mut self,
        blocks: &[Block<'a>],
        folder: &Folder,
        observer: &dyn Observer,
    ) -> Result<Vec<String>> {
        // A resume warms up first, which is in vain if the look is due.
        let Some(next) = blocks.iter().find(|block| !block.warmup) else { return Ok(Vec::new()) };
        let workload = next.workload;
        let rounds = next.round - 1;
        let is_due = workload.early_looks().any(|look| look == rounds);
        if !is_due || !self.0.insert((&workload.name, rounds)) {
            return Ok(Vec::new());
        }
        let mut run = Run::open(folder.path())?;
        let together = run.manifest.stop_together(&workload.name);
        run.samples.retain(|sample| together.contains(&sample.workload) && sample.round <= rounds);
        if !analyse(&run).is_decided(workload) {
            return Ok(Vec::new());
        }
        for workload in together.iter().cloned() {
            folder.record(EventKind::Decided { workload, rounds })?;
        }
        let subject = if run.manifest.tuning.is_some() { "The gain" } else { &workload.name };
        observer.note(&format!("{subject} is decided after {rounds} rounds."));
        Ok(together)
    }
}
