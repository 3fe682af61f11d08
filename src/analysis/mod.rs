//! From samples to verdicts. Nothing here does I/O.

mod bootstrap;
pub mod change;
mod comparison;
mod counting;
pub mod density;
mod order;
pub mod replay;
mod series;
#[doc(hidden)]
pub mod synthetic;
mod verdict;
mod warning;

pub use bootstrap::{Medians, resample};
pub use comparison::{Comparison, margin};
pub use counting::counts;
pub use order::{median, percentile_interval, quantile};
pub use series::{Group, Point, Series, Subject};
pub use verdict::{Estimate, Outlook, Rule, Verdict};
pub use warning::{Warning, WarningKind};

use crate::protocol::{Compare, Kind, Statistics, Workload};
use crate::store::{Run, Sample};

/// All that a report says about a run, beyond what its manifest holds.
#[derive(Clone, Debug, Default)]
pub struct Analysis {
    /// The run's samples as they were judged, in the order taken: one whose exit codes differ has
    /// failed, and one of a user's trace holds only the time of the steps that agree.
    pub samples: Vec<Sample>,
    /// In the protocol's order. Density workloads have none.
    pub groups: Vec<Group>,
    pub comparisons: Vec<Comparison>,
    pub replay: Vec<replay::Findings>,
    pub density: Vec<density::Findings>,
}

pub fn analyse(run: &Run) -> Analysis {
    let protocol = &run.manifest.protocol;
    let mut analysis = Analysis { samples: run.samples.clone(), ..Analysis::default() };
    for workload in &protocol.workloads {
        analysis.add(run, workload);
    }
    for comparison in &mut analysis.comparisons {
        comparison.control = protocol.is_control(&comparison.runtime);
    }
    analysis
}

impl Analysis {
    fn add(&mut self, run: &Run, workload: &Workload) {
        let protocol = &run.manifest.protocol;
        if let Kind::Density(_) = workload.kind {
            let (comparisons, findings) = density::analyse(run, workload);
            self.comparisons.extend(comparisons);
            self.density.push(findings);
            return;
        }
        // The workload's samples are taken out to be judged, and then put back in their places.
        let own = self.samples.iter_mut().filter(|s| s.workload == workload.name && !s.warmup);
        let mut places: Vec<&mut Sample> = own.collect();
        let mut samples: Vec<Sample> = places.iter_mut().map(|s| std::mem::take(*s)).collect();
        if let Kind::Replay(settings) = &workload.kind {
            match settings.compare {
                Compare::Sum => {
                    counting::require_baseline_exit_codes(&mut samples, &protocol.baseline);
                }
                Compare::Each => self.replay.extend(replay::analyse(run, workload, &mut samples)),
            }
        }
        for group in counting::groups(run, workload, &samples) {
            self.comparisons.extend(group.comparisons(&protocol.statistics));
            self.groups.push(group);
        }
        for (place, sample) in places.into_iter().zip(samples) {
            *place = sample;
        }
    }

    pub fn groups_of<'a>(&'a self, workload: &'a str) -> impl Iterator<Item = &'a Group> {
        self.groups.iter().filter(move |group| group.subject.workload == workload)
    }

    pub fn comparisons_of<'a>(&'a self, of: &'a Subject) -> impl Iterator<Item = &'a Comparison> {
        self.comparisons.iter().filter(move |comparison| comparison.is_about(of))
    }
}

impl Group {
    /// Each later series against the first.
    pub fn comparisons(&self, rules: &Statistics) -> Vec<Comparison> {
        let Some((baseline, arms)) = self.series.split_first() else { return Vec::new() };
        arms.iter().map(|arm| Comparison::new(&self.subject, arm, baseline, rules)).collect()
    }
}
