//! A run's plan as blocks: all of them, and those that it has yet to take.

use std::collections::{HashMap, HashSet};

use super::{EventKind, Manifest, Run};
use crate::model::Labels;
use crate::plan::{self, Block, Plan, SeriesKey, Stage};

impl Manifest {
    /// The plan that a new run records: what its probes found measurable.
    pub fn new_plan(&self) -> Plan {
        let mut stages = Vec::new();
        for workload in self.measurable_workloads() {
            stages.push(Stage::new(&self.protocol, workload, &self.arms_in(&workload.name)));
        }
        Plan { stages }
    }

    /// Those of the recorded plan, whatever this release would plan.
    pub fn blocks(&self) -> Vec<Block<'_>> {
        plan::recorded_blocks(&self.plan, &self.protocol)
    }

    /// The workloads that a look at this one judges and stops. The gain of `bench tune` is a
    /// figure of them all.
    pub fn stop_together(&self, workload: &str) -> Vec<String> {
        match self.tuning {
            Some(_) => self.plan.stages.iter().map(|stage| stage.workload.clone()).collect(),
            None => vec![workload.to_owned()],
        }
    }
}

impl Run {
    /// What it has yet to take, with a fresh warm-up for every variant that is not done.
    pub fn remaining_blocks(&self) -> Vec<Block<'_>> {
        let mut taken: HashMap<_, Vec<&Labels>> = HashMap::new();
        for sample in self.samples.iter().filter(|sample| !sample.warmup) {
            let round = (&*sample.workload, &*sample.arm, sample.round);
            taken.entry(round).or_default().push(&sample.reading.labels);
        }
        let is_taken = |block: &Block| {
            let found = taken.get(&(&block.workload.name, block.arm, block.round));
            found.is_some_and(|all| all.iter().any(|labels| is_part(&block.labels, labels)))
        };
        let given_up = self.given_up();

        let mut blocks = self.manifest.blocks();
        blocks.retain(|block| !given_up.contains(&block.series()));
        blocks.retain(|block| block.warmup || !is_taken(block));
        for stage in &self.manifest.plan.stages {
            if let Some(last) = self.stopped_after(&stage.workload) {
                blocks.retain(|it| {
                    it.workload.name != stage.workload || it.warmup || it.round <= last
                });
            }
        }
        let timed = blocks.iter().filter(|block| !block.warmup);
        let open: HashSet<_> = timed.map(Block::series).collect();
        blocks.retain(|block| open.contains(&block.series()));
        if self.manifest.tuning.is_some() {
            // A look needs every workload's share of the rounds so far.
            blocks.sort_by_key(|block| (!block.warmup, block.round));
        }
        blocks
    }

    fn given_up(&self) -> HashSet<SeriesKey<'_>> {
        let mut given_up = HashSet::new();
        for event in &self.events {
            if let EventKind::GaveUp { workload, arm, labels, .. } = &event.kind {
                given_up.insert(SeriesKey { workload, arm, labels: labels.clone() });
            }
        }
        given_up
    }
}

/// Whether a sample's labels are those of a variant. A block may add labels of its own.
pub(super) fn is_part(variant: &Labels, labels: &Labels) -> bool {
    variant.iter().all(|(key, value)| labels.get(key) == Some(value))
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    #[test]
    fn a_schedule_without_a_version_has_the_order_of_release_0_2() {
        let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/run/study-0.2");
        let run = Run::open(folder.as_ref()).unwrap();
        let protocol = &run.manifest.protocol;
        let arms = run.manifest.arms.iter().map(|arm| arm.name.as_str()).collect_vec();
        assert_eq!((protocol.schedule.version, arms.len()), (None, 3));
        let plan = plan::blocks(protocol, &protocol.workloads, &arms);
        assert!(run.samples.iter().all(|sample| plan[sample.block].arm == sample.arm));
    }
}
