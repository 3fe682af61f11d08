//! One arm's pass through the work, or through its excerpts. Nothing of it is stored.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::shortened::Shortened;
use crate::measure::sampler::Sampler;
use crate::measure::trial::TrialSample;
use crate::model::Sample;
use crate::plan::Block;

/// Takes the passes, and keeps their time.
pub(super) struct Passes<'a> {
    pub sampler: Sampler<'a>,
    began: Instant,
    /// What the trial took, which came first.
    before: Duration,
    /// Each stands in once for the sample that it equals.
    trial: Vec<TrialSample>,
}

/// One arm's sample of each variant.
#[derive(Default)]
pub(super) struct Pass {
    pub samples: Vec<Sample>,
    pub took: Duration,
    /// The time ran out before its last variant.
    pub cut_short: bool,
}

impl<'a> Passes<'a> {
    pub fn new(sampler: Sampler<'a>, trial: Vec<TrialSample>) -> Self {
        let began = sampler.testbed.clock().now();
        let before = trial.iter().map(|tried| tried.took).sum();
        Self { sampler, began, before, trial }
    }

    pub fn spent(&self) -> Duration {
        self.before + self.sampler.testbed.clock().since(self.began)
    }

    /// Takes each variant once in `arm`, and stops at a failure. No sample begins after `deadline`,
    /// and none is cut off.
    pub fn take(
        &mut self,
        arm: &str,
        shortened: Option<&Shortened>,
        deadline: Duration,
    ) -> Result<Pass> {
        let run = shortened.map_or(self.sampler.run, |shortened| &shortened.run);
        let manifest = &run.manifest;
        let own = manifest.measurable_workloads().filter(|it| !manifest.leaves_out(arm, &it.name));
        let variants = own.flat_map(|workload| {
            workload.kind.describe().variants().into_iter().map(move |labels| (workload, labels))
        });
        let mut pass = Pass::default();
        for (index, (workload, labels)) in variants.enumerate() {
            let block = Block { index, workload, labels, arm, round: 1, warmup: false };
            if let Some(tried) = self.tried(&block) {
                pass.samples.push(tried.sample);
                pass.took += tried.took + tried.pauses;
            } else if self.spent() >= deadline {
                pass.cut_short = true;
                break;
            } else {
                let last = std::mem::take(&mut self.sampler.last);
                let mut sampler = Sampler { run, last, ..self.sampler };
                let (samples, took) = sampler.take_undisturbed(&block, &|_| Ok(()))?;
                self.sampler.last = sampler.last;
                pass.samples.extend(samples);
                pass.took += took;
            }
            if pass.samples.last().is_some_and(|sample| sample.reading.failure().is_some()) {
                break;
            }
        }
        if let Some(shortened) = shortened {
            pass.samples.iter_mut().for_each(|sample| shortened.extend_to_whole(sample));
        }
        Ok(pass)
    }

    fn tried(&mut self, block: &Block) -> Option<TrialSample> {
        let place = self.trial.iter().position(|TrialSample { sample, .. }| {
            sample.arm == block.arm
                && sample.workload == block.workload.name
                && sample.reading.labels == block.labels
        })?;
        Some(self.trial.swap_remove(place))
    }
}
