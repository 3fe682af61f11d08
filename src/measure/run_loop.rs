//! Takes a run's missing blocks, one after the other.

use std::collections::{HashMap, HashSet};

use anyhow::{Context as _, Result};
use itertools::Itertools;

use super::estimate::Pace;
use super::looks::Looks;
use super::sampler::Sampler;
use super::{Observer, Progress, Testbed};
use crate::model::Sample;
use crate::plan::{self, Block};
use crate::store::{EventKind, Folder, Run};

/// An error is a fault of the host or an interrupt. The block that it hit stays missing.
pub fn measure(
    testbed: &Testbed,
    run: &Run,
    folder: &Folder,
    attempt: u32,
    observer: &dyn Observer,
) -> Result<()> {
    let root = &Folder::protocol_in(folder.path());
    let sampler = Sampler { testbed, run, root, attempt, observer, last: testbed.probes.clone() };
    let taken = match run.manifest.engine.cluster {
        Some(_) => super::spread::take_all(&sampler, folder),
        None => take_all(sampler, folder),
    };
    if let Err(error) = &taken {
        // On a full disk this fails too, and the first error is the one to tell.
        let _ = folder.record(EventKind::Stopped { reason: format!("{error:#}") });
    }
    taken.and_then(|()| folder.record(EventKind::Finished))
}

fn take_all(mut sampler: Sampler, folder: &Folder) -> Result<()> {
    let Sampler { run, observer, .. } = sampler;
    let blocks = plan::remaining(run);
    let mut streaks = Streaks::so_far(run);
    let (mut pace, mut given_up) = (Pace::default(), HashSet::new());
    let (mut looks, mut decided) = (Looks::default(), None);
    for (done, block) in blocks.iter().enumerate() {
        if given_up.contains(&block.series()) || decided == Some(&block.workload.name) {
            continue;
        }
        if looks.stops_before(&blocks[done..], folder, observer)? {
            decided = Some(&block.workload.name);
            continue;
        }
        let left = blocks[done..].iter().filter(|block| !given_up.contains(&block.series()));
        let later_workloads = left.clone().map(|block| &block.workload.name).dedup().count() - 1;
        let time_left = pace.time_left(&block.workload.name, left);
        observer.begin(block, Progress { done, total: blocks.len(), time_left, later_workloads });

        let record = |seconds| folder.record(EventKind::Suspended { block: block.index, seconds });
        let (samples, took) = sampler.take_undisturbed(block, &record)?;
        folder.append(&samples).context("cannot store a sample")?;
        pace.record(block, took);
        observer.end(block, &samples);

        let failures = streaks.add(block, &samples);
        let has_more = || blocks[done + 1..].iter().any(|later| later.series() == block.series());
        if failures >= run.manifest.protocol.schedule.give_up_after && has_more() {
            give_up(block, failures, &samples, folder, observer)?;
            given_up.insert(block.series());
        }
    }
    Ok(())
}

pub(super) fn give_up(
    block: &Block,
    failures: u32,
    samples: &[Sample],
    folder: &Folder,
    observer: &dyn Observer,
) -> Result<()> {
    let cause = samples
        .iter()
        .find_map(|sample| sample.reading.failure())
        .map_or("", |failure| &failure.cause);
    let reason = format!("{failures} failures in a row; the last: {cause}");
    observer.warn(&format!("giving up {} in {}: {reason}", block.arm, block.workload.name));
    let (workload, arm, labels) = block.series();
    folder.record(EventKind::GaveUp { workload: workload.into(), arm: arm.into(), labels, reason })
}

/// Failed blocks in a row, for each variant and arm.
#[derive(Default)]
pub(super) struct Streaks<'a>(HashMap<(&'a str, &'a str, crate::model::Labels), u32>);

impl<'a> Streaks<'a> {
    pub(super) fn so_far(run: &'a Run) -> Self {
        let (plan, mut streaks) = (plan::of(&run.manifest), Self::default());
        for samples in run.samples.chunk_by(|a, b| (a.attempt, a.block) == (b.attempt, b.block)) {
            if let Some(block) = plan.get(samples[0].block) {
                streaks.add(block, samples);
            }
        }
        streaks
    }

    /// Warm-up does not count: an arm given up on that alone would have no failure to show.
    pub(super) fn add(&mut self, block: &Block<'a>, samples: &[Sample]) -> u32 {
        if block.warmup {
            return 0;
        }
        let streak = self.0.entry(block.series()).or_default();
        *streak = if samples.iter().all(|sample| sample.reading.failure().is_some()) {
            *streak + 1
        } else {
            0
        };
        *streak
    }
}
