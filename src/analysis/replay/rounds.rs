//! The valid samples of one trace in one way of running.

use itertools::Itertools;

use super::{ShownStep, StandIn};
use crate::analysis::counts;
use crate::analysis::same_work::StepRounds;
use crate::base::order::median;
use crate::model::{Reading, Sample, StepResult, Trace};
use crate::store::Run;

const COMMAND_WIDTH: usize = 48;
/// In a sentence there is room to name a test.
const FULL_WIDTH: usize = 200;

pub struct Rounds<'a> {
    pub run: &'a Run,
    pub trace: &'a Trace,
    /// Each has a result for every step.
    samples: Vec<&'a Sample>,
    /// How many steps of other traces come first in each sample.
    before: usize,
}

impl<'a> Rounds<'a> {
    /// `None` where the baseline has no valid sample: nothing can then be judged.
    pub fn new(run: &'a Run, trace: &'a Trace, samples: &'a [&mut Sample]) -> Option<Self> {
        Self::within(run, trace, samples, 0, trace.steps.len())
    }

    /// For samples of `all` steps, in which this trace's follow `before` others.
    pub fn within(
        run: &'a Run,
        trace: &'a Trace,
        samples: &'a [&mut Sample],
        before: usize,
        all: usize,
    ) -> Option<Self> {
        let samples = samples.iter().map(|sample| &**sample);
        let whole = samples.filter(|sample| counts(sample) && sample.reading.steps.len() == all);
        let rounds = Self { run, trace, samples: whole.collect(), before };
        let judged = rounds.of(rounds.baseline()).next().is_some();
        judged.then_some(rounds)
    }

    pub fn baseline(&self) -> &'a str {
        &self.run.manifest.protocol.baseline
    }

    /// All but the baseline and its control.
    pub fn other_arms(&self) -> impl Iterator<Item = &'a str> {
        let protocol = &self.run.manifest.protocol;
        let arms = self.run.manifest.arms.iter().map(|arm| arm.name.as_str());
        arms.filter(move |arm| *arm != protocol.baseline && !protocol.is_control(arm))
    }

    pub fn of(&self, arm: &str) -> impl Iterator<Item = &'a Sample> {
        self.samples.iter().copied().filter(move |sample| sample.arm == arm)
    }

    /// The shell that ran a trace for bash under the baseline, if that was another.
    pub fn stand_in_for_bash(&self) -> Option<StandIn<'a>> {
        let needs_bash = |it: &&Sample| it.reading.notes.contains_key(Reading::NEEDED_SHELL);
        let mut own = self.of(self.baseline()).filter(needs_bash);
        own.find_map(|sample| StandIn::of(sample, &self.samples))
    }

    pub fn results(&self, arm: &str, index: usize) -> impl Iterator<Item = &'a StepResult> {
        self.of(arm).map(move |sample| &sample.reading.steps[self.before + index])
    }

    /// The control is the baseline too.
    pub fn baseline_results(&self, index: usize) -> Vec<&'a StepResult> {
        let protocol = &self.run.manifest.protocol;
        let arms = std::iter::once(self.baseline()).chain(protocol.control.as_deref());
        arms.flat_map(|arm| self.results(arm, index)).collect()
    }

    /// The step's median time under the baseline.
    pub fn baseline_seconds(&self, index: usize) -> f64 {
        let results = self.baseline_results(index).into_iter();
        median(results.map(|result| result.guest_seconds)).unwrap_or_default()
    }

    pub fn beside_baseline(&self, arm: &str, index: usize, total_seconds: f64) -> StepRounds<'a> {
        StepRounds {
            logged: Some(&self.trace.steps[index]),
            own: self.results(arm, index).collect(),
            baseline: self.baseline_results(index),
            total_seconds,
        }
    }

    pub fn step(&self, index: usize) -> ShownStep {
        ShownStep {
            step: index + 1,
            command: crate::transcript::shown_step(&self.trace.steps[index].action, COMMAND_WIDTH),
        }
    }

    pub fn step_in_full(&self, index: usize) -> ShownStep {
        ShownStep {
            step: index + 1,
            command: crate::transcript::shown_step(&self.trace.steps[index].action, FULL_WIDTH),
        }
    }

    pub fn program(&self, index: usize) -> String {
        crate::transcript::program_of(&self.trace.steps[index].action)
    }
}

/// The last result with the most common ending. Of endings that are equally common, the lowest.
pub fn usual<'a>(results: &[&'a StepResult]) -> Option<&'a StepResult> {
    let times = results.iter().counts_by(|result| result.ending());
    let rank = |ending| (times[&ending], std::cmp::Reverse(ending));
    results.iter().copied().max_by_key(|result| rank(result.ending()))
}
