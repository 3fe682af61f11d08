//! From samples to verdicts. Nothing here does I/O.

mod arms;
mod bootstrap;
pub mod capacity;
mod caveats;
pub mod change;
mod comparison;
pub mod compat;
mod counting;
pub mod density;
mod differences;
mod exit_codes;
pub mod explain;
mod first_command;
mod gvisor;
mod host;
mod hypothesis;
mod looks;
mod losses;
mod memory;
mod nodes;
mod paired;
mod rebase;
pub mod replay;
mod series;
pub mod session;
mod settings;
mod survivors;
#[cfg(test)]
mod tests;
pub mod tuning;
mod verdict;
mod warning;

pub use crate::hot::draws::{Medians, Point};
pub use arms::unequal_arms;
pub use bootstrap::{interval, resample};
pub use caveats::mark_control;
pub use comparison::{Comparison, Method, margin};
pub use counting::counts;
pub use differences::differences;
pub use first_command::FirstCommands;
pub use host::{broken_netstack, emulation, host_warnings};
pub use hypothesis::{ArmJudgement, Judgement, Standing};
pub use losses::{Failures, Unmeasured, empty_series, has_valid_sample};
pub use memory::{TypicalMemory, mark_misleading_pss};
pub use nodes::open_network;
pub use rebase::{Rebased, analyse_against};
pub use series::{Group, Series, Subject, label_words, variant_name};
pub use survivors::Lost;
pub use verdict::{Estimate, Outlook, Rule, Verdict};
pub use warning::{Warning, WarningKind};

use std::collections::BTreeMap;

use jiff::tz::TimeZone;

use crate::model::{Label, Labels, Sample};
use crate::protocol::{Compare, Kind, Statistics, Workload};
use crate::store::{Manifest, Run};

/// All that a report says about a run, beyond what its manifest holds.
#[derive(Clone, Debug, Default)]
pub struct Analysis {
    /// The run's samples as they were judged, in the order taken: one whose exit codes differ has
    /// failed, and one of a user's trace holds only the time of the steps that agree.
    pub samples: Vec<Sample>,
    /// In the protocol's order. Density workloads have none.
    pub groups: Vec<Group>,
    pub comparisons: Vec<Comparison>,
    pub hypotheses: Vec<Judgement>,
    pub failures: Vec<Failures>,
    pub unmeasured: Vec<Unmeasured>,
    pub memory: Vec<TypicalMemory>,
    /// About the run as a whole. Comparisons carry their own.
    pub warnings: Vec<Warning>,
    pub replay: Vec<replay::Findings>,
    pub sessions: Vec<session::Demand>,
    pub density: Vec<density::Findings>,
    pub first_commands: Vec<FirstCommands>,
    pub explanations: Vec<explain::Explanation>,
    /// In a run of `bench tune`.
    pub tuning: Option<tuning::Confirmation>,
    /// Empty unless the run has a workload of checks.
    pub compatibility: Vec<compat::Finding>,
    /// Set where the arms are compared with another than the protocol's baseline.
    pub rebased: Option<Rebased>,
}

pub fn analyse(run: &Run) -> Analysis {
    analyse_judged_by(run, &run.manifest.protocol.baseline)
}

/// `judge` is the arm that shows how each replayed step should exit.
fn analyse_judged_by(run: &Run, judge: &str) -> Analysis {
    let manifest = &run.manifest;
    let protocol = &manifest.protocol;
    let mut analysis = Analysis { samples: run.samples.clone(), ..Analysis::default() };
    for workload in &protocol.workloads {
        analysis.add(run, workload, judge);
    }
    arms::mark(&mut analysis.comparisons, run);
    if let Some(control) = &protocol.control {
        mark_control(&mut analysis.comparisons, control);
    }
    caveats::mark_start_delays(&mut analysis.comparisons, manifest);
    caveats::mark_missing_baseline(&mut analysis.comparisons, manifest);
    analysis.first_commands = first_command::pooled(run);
    mark_misleading_pss(&mut analysis.comparisons);
    gvisor::mark_known_causes(&mut analysis.comparisons, run);
    if let Some(search) = &manifest.tuning {
        // The hypotheses are about the protocol's own arms, which tuning replaces.
        analysis.tuning = Some(tuning::confirm(run, search, &analysis));
    } else {
        let judged = |claim| hypothesis::judge(claim, manifest, &analysis);
        analysis.hypotheses = protocol.hypotheses.iter().map(judged).collect();
    }
    analysis.failures = losses::failures(&analysis.samples);
    analysis.unmeasured = losses::unmeasured(&analysis.samples);
    analysis.memory = memory::typical(&analysis.groups, &analysis.samples);
    analysis.sessions = session::demands(run, &analysis);
    for study in &run.studies {
        analysis.explanations.extend(explain::explain(
            study,
            &protocol.baseline,
            &analysis.samples,
        ));
    }
    analysis.warnings = analysis.run_warnings(run);
    analysis
}

impl Analysis {
    fn add(&mut self, run: &Run, workload: &Workload, judge: &str) {
        let protocol = &run.manifest.protocol;
        if workload.is_checks() {
            self.compatibility.extend(compat::findings(run, workload));
            return;
        }
        if !workload.is_compared() {
            self.density.push(density::analyse(run, workload));
            return;
        }
        // The workload's samples are taken out to be judged, and then put back in their places.
        let own = self.samples.iter_mut().filter(|s| s.workload == workload.name && !s.warmup);
        let mut places: Vec<&mut Sample> = own.collect();
        let mut samples: Vec<Sample> = places.iter_mut().map(|s| std::mem::take(*s)).collect();
        let mut unfaithful = BTreeMap::new();
        if let Kind::Replay(settings) = &workload.kind {
            let stranded = replay::stranded::withdraw(run, &mut samples);
            if settings.compare == Compare::Each {
                self.replay.extend(replay::analyse(run, workload, &mut samples, &stranded));
                unfaithful = replay::unfaithful_crowds(run, &mut samples);
            }
            unfaithful.extend(stranded);
            exit_codes::judge(&mut samples, judge, settings.compare);
        }
        if !workload.kind.describe().steps.is_empty() {
            samples.iter_mut().for_each(counting::add_step_metrics);
        }
        let first = self.comparisons.len();
        for group in counting::groups(run, workload, &samples) {
            self.comparisons.extend(match workload.looks_in_all() {
                Some(looks) => group.paired_comparisons(&protocol.statistics, looks),
                None => group.comparisons(&protocol.statistics),
            });
            self.groups.push(group);
        }
        for findings in self.replay.iter().filter(|findings| findings.workload == workload.name) {
            findings.qualify(&mut self.comparisons, &protocol.statistics);
        }
        let rounds = run.rounds_taken(&workload.name);
        for comparison in &mut self.comparisons[first..] {
            comparison.rounds = Some(rounds);
            exit_codes::mark_units(comparison, &samples, workload);
            if let Some(warning) = unfaithful.get(&comparison.labels) {
                if !comparison.warnings.contains(warning) {
                    comparison.warnings.push(warning.clone());
                }
                comparison.withhold();
            }
        }
        for (place, sample) in places.into_iter().zip(samples) {
            *place = sample;
        }
    }

    fn run_warnings(&self, run: &Run) -> Vec<Warning> {
        let Manifest { protocol, host, arms, started, .. } = &run.manifest;
        let taken = run.samples.iter().filter(|sample| !sample.warmup);
        let conditions: Vec<_> = taken.map(|sample| &sample.host).collect();
        let date = TimeZone::UTC.to_datetime(*started).date();
        let mut warnings = host_warnings(host, &conditions, arms, date, &protocol.warnings);
        warnings.extend(
            self.leading_groups().filter_map(|group| caveats::drift(self, group, protocol)),
        );
        warnings.extend(nodes::warnings(self, &run.manifest));
        let control = protocol.control.as_deref();
        warnings.extend(memory::gaps(self, control, protocol.warnings.memory_gap));
        warnings
    }

    /// For each variant of each workload, the group of the metric that stands for it.
    pub fn leading_groups(&self) -> impl Iterator<Item = &Group> {
        self.groups.chunk_by(|a, b| a.subject.same_variant(&b.subject)).map(|groups| &groups[0])
    }

    /// Those of `labels` that tell the workload's variants apart.
    pub fn telling_labels(&self, workload: &str, labels: &Labels) -> Labels {
        let mut telling = labels.clone();
        telling.retain(|key, value| {
            let mut values = self.groups_of(workload).map(|group| group.subject.labels.get(key));
            // A level of concurrency changes what is measured, even where it is the only one.
            *key == Label::Concurrency
                || self.groups_of(workload).next().is_none()
                || values.any(|other| other != Some(value))
        });
        telling
    }

    /// `small-files (volume)`, without the labels that are the same throughout the workload.
    pub fn variant(&self, workload: &str, labels: &Labels) -> String {
        variant_name(workload, &self.telling_labels(workload, labels))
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

    fn paired_comparisons(&self, rules: &Statistics, looks: usize) -> Vec<Comparison> {
        let Some((baseline, arms)) = self.series.split_first() else { return Vec::new() };
        let arms = arms.iter();
        arms.map(|arm| Comparison::paired(&self.subject, arm, baseline, rules, looks)).collect()
    }
}
