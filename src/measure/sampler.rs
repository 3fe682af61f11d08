//! Takes one block on a settled host, and stores nothing.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, bail};
use jiff::Timestamp;

use super::kinds;
use super::{Observer, Testbed};
use crate::model::{Conditions, Reading, Sample};
use crate::plan::Block;
use crate::protocol::PageCache;
use crate::store::{EventKind, Run};

/// How often one block is tried while `bench` or the host is suspended in it.
const TRIES: u32 = 4;

/// The pause before each further try of a block on the same node.
const PAUSES: [Duration; 3] =
    [Duration::from_secs(2), Duration::from_secs(5), Duration::from_secs(10)];

/// Why a node did not finish a block.
pub(super) enum Halt {
    /// Its faults did not pass. Other nodes may go on.
    NodeLost(String),
    /// An interrupt, or a fault that stops the whole run.
    RunStopped(anyhow::Error),
}

impl From<anyhow::Error> for Halt {
    fn from(error: anyhow::Error) -> Self {
        Self::RunStopped(error)
    }
}

impl Halt {
    /// For work that no other node can take over.
    pub(super) fn into_error(self) -> anyhow::Error {
        match self {
            Self::NodeLost(reason) => anyhow::anyhow!(reason),
            Self::RunStopped(error) => error,
        }
    }
}

pub(super) struct Sampler<'a> {
    pub testbed: &'a Testbed,
    pub run: &'a Run,
    /// Where the protocol's paths start.
    pub root: &'a Path,
    pub attempt: u32,
    pub observer: &'a dyn Observer,
    /// The containers of the block before.
    pub last: Vec<String>,
}

impl Sampler<'_> {
    /// Takes the block again after a fault of its backend, if such a fault may pass. `record` gets
    /// the reason for each try that is dropped.
    pub(super) fn take_through_faults(
        &mut self,
        block: &Block,
        record: &dyn Fn(EventKind) -> Result<()>,
    ) -> Result<(Vec<Sample>, Duration), Halt> {
        let Self { testbed, run, observer, .. } = *self;
        let backend = &testbed.rig(block.arm, &run.manifest.protocol).backend;
        let faults_pass = backend.capabilities().faults_pass;
        let suspended = |seconds| record(EventKind::Suspended { block: block.index, seconds });
        let mut pauses = PAUSES.into_iter();
        loop {
            let mut taken = self.take_undisturbed(block, &suspended);
            if faults_pass {
                // What the backend knows explains an error best, and can spoil a sample that has
                // none.
                taken = backend.check_health().and(taken);
            }
            let error = match taken {
                Ok(taken) => return Ok(taken),
                Err(error) if faults_pass => error,
                Err(error) => return Err(Halt::RunStopped(error)),
            };
            testbed.clock().check_interrupt().map_err(anyhow::Error::from)?;
            let reason = format!("{error:#}");
            let Some(pause) = pauses.next() else { return Err(Halt::NodeLost(reason)) };
            observer.warn(&format!(
                "this sample of {} in {} is dropped and taken again on {}: {reason}",
                block.arm,
                block.workload.name,
                testbed.host.name.as_deref().unwrap_or_default()
            ));
            let node = testbed.place_in(&run.manifest).unwrap_or_default();
            record(EventKind::Retaken { block: block.index, node, reason })?;
            testbed.clock().sleep(pause).map_err(anyhow::Error::from)?;
        }
    }

    /// Takes the block again if time stood still in it, and tells `suspended` for how many seconds.
    /// Gives how long the last try took.
    pub(super) fn take_undisturbed(
        &mut self,
        block: &Block,
        suspended: &dyn Fn(f64) -> Result<()>,
    ) -> Result<(Vec<Sample>, Duration)> {
        let backend = &self.testbed.rig(block.arm, &self.run.manifest.protocol).backend;
        let clock = self.testbed.clock();
        for _ in 0..TRIES {
            let start = clock.now();
            let time_lost = clock.watch_for_suspension()?;
            let taken = self.take(block);
            let Some(lost) = time_lost() else {
                let samples = taken?;
                for (arm, backend) in self.testbed.backends_of_arms() {
                    backend.node().check_program(&arm.name)?;
                }
                return Ok((samples, clock.since(start)));
            };
            // Errors go with the samples: a deadline that passed meanwhile is nobody's fault.
            suspended(lost.as_secs_f64())?;
            clock.check_interrupt()?;
            backend.check_health()?;
            self.observer.warn(&format!(
                "bench or the host was suspended, so this sample of {} in {} is dropped and taken again",
                block.arm, block.workload.name
            ));
        }
        bail!("bench or the host was suspended in {TRIES} tries of one sample; keep both running")
    }

    pub(super) fn take(&mut self, block: &Block) -> Result<Vec<Sample>> {
        let manifest = &self.run.manifest;
        let protocol = &manifest.protocol;
        let backend = &self.testbed.rig(block.arm, protocol).backend;
        let node = self.testbed.node();
        let clock = self.testbed.clock();
        node.disks().check_reserve(protocol.limits.disk_reserve)?;
        let facts = manifest.arms.iter().find(|facts| facts.name == block.arm);
        if let Some(image) = facts.and_then(|it| manifest.image_in(it, &block.workload.image)) {
            backend.ready_image(image)?;
        }
        let settled = node.settle(&self.last, protocol.schedule.settle_timeout)?;
        if protocol.schedule.page_cache == PageCache::Cold {
            node.drop_page_cache()?;
        }
        let conditions = node.watch_conditions(protocol.schedule.pause)?;

        let status = |message: &str| self.observer.status(message);
        let Block { workload, labels, arm, .. } = block;
        let context = self.testbed.context(self.run, self.root, workload, labels, arm, &status)?;
        let image = context.image;
        let started = Timestamp::now();
        let mut readings = kinds::take(&context)?;
        if block.warmup {
            readings.iter_mut().for_each(Reading::forget_output_of_successes);
        }
        self.last = context.created.into_inner()?;
        let host = Conditions { settled, ..conditions() };

        // A dying engine or a full disk looks like a failing container, and must not be held against the arm.
        if readings.iter().any(|reading| reading.failure().is_some()) {
            clock.check_interrupt()?;
            backend.check_health()?;
            node.disks().check_reserve(protocol.limits.disk_reserve)?;
            node.end_strays(&self.last);
        }
        let block_size = readings.len();
        let sample = |reading| Sample {
            workload: block.workload.name.clone(),
            arm: block.arm.to_owned(),
            round: block.round,
            warmup: block.warmup,
            attempt: self.attempt,
            block: block.index,
            block_size,
            started,
            image: image.to_owned(),
            node: self.testbed.place_in(manifest),
            host: host.clone(),
            reading,
        };
        Ok(readings.into_iter().map(sample).collect())
    }
}
