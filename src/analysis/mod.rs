//! From samples to verdicts. Nothing here does I/O.

pub mod answer;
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
mod disturbance;
mod draws;
mod exit_codes;
pub mod explain;
mod first_command;
pub mod fleet;
mod gvisor;
mod host;
mod hypothesis;
mod inputs;
mod looks;
mod losses;
mod memory;
mod nodes;
pub(crate) mod output;
mod paired;
mod pods;
mod rebase;
pub mod replay;
pub mod same_work;
pub mod sandbox_files;
mod series;
pub mod session;
mod settings;
mod standing;
mod survivors;
#[cfg(test)]
mod tests;
pub mod tuning;
mod verdict;
mod warning;

pub use arms::unequal_arms;
pub use bootstrap::{interval, resample};
pub use comparison::{Comparison, Method, margin};
pub use counting::counts;
pub use differences::differences;
pub use disturbance::mark_control;
pub use draws::{Medians, Point};
pub use first_command::FirstCommands;
pub use host::{broken_netstack, emulation, host_warnings};
pub use hypothesis::{ArmJudgement, Judgement, Ruling};
pub use inputs::differing_traces;
pub use losses::{Failures, Unmeasured, empty_series, has_valid_sample};
pub use memory::{TypicalMemory, mark_misleading_pss};
pub use nodes::open_network;
pub use pods::changed_pods;
pub use rebase::{Rebased, analyse_against};
pub use series::{Group, Series, Subject, label_words, variant_name};
pub use standing::{Doubt, DoubtKind, Effect, Standing};
pub use survivors::Lost;
pub use verdict::{Estimate, Outlook, Rule, Verdict};
pub use warning::{Warning, WarningKind};

use jiff::tz::TimeZone;

use crate::model::{Label, Labels, Metric, Sample};
use crate::protocol::{Statistics, Workload};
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
    /// Of workloads whose steps are compared together. A user's trace has its own in `replay`.
    pub differing_steps: Vec<same_work::WorkloadDifference>,
    pub sessions: Vec<session::Demand>,
    /// In a run of many sessions. Those are in `replay` and `sessions` too, but have no samples,
    /// groups or comparisons here.
    pub fleet: Option<fleet::FleetAnswer>,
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
    analyse_judged_by(run, &run.manifest.protocol.baseline, Vec::new())
}

/// `judge` is the arm that shows how each replayed step should exit. `failed_controls` are those of
/// a control that was taken out of the run.
fn analyse_judged_by(run: &Run, judge: &str, mut failed_controls: Vec<Comparison>) -> Analysis {
    let manifest = &run.manifest;
    let protocol = &manifest.protocol;
    let mut analysis = Analysis::default();
    let mut samples = run.samples.clone();
    for workload in &protocol.workloads {
        analysis.add(run, workload, &mut samples, judge);
    }
    analysis.samples = samples;
    if let Some(control) = &protocol.control {
        disturbance::name_control(&mut analysis.comparisons, control);
        failed_controls = disturbance::failed_controls(&analysis.comparisons);
    }
    disturbance::mark(&mut analysis.comparisons, &analysis.samples, &failed_controls, manifest);
    caveats::mark_start_delays(&mut analysis.comparisons, manifest);
    caveats::mark_missing_baseline(&mut analysis.comparisons, manifest);
    analysis.first_commands = first_command::pooled(run);
    mark_misleading_pss(&mut analysis.comparisons);
    gvisor::mark_known_causes(&mut analysis.comparisons, run);
    // Those of a folder's sessions are explained with each session's own samples.
    let of_folder = manifest.fleet.as_ref().map(|fleet| &fleet.workload);
    for study in run.studies.iter().filter(|study| Some(&study.workload) != of_folder) {
        for mut explanation in explain::explain(study, &protocol.baseline, &analysis.samples) {
            explanation.weigh(study, &analysis.comparisons, manifest);
            analysis.explanations.push(explanation);
        }
    }
    if let Some(search) = &manifest.tuning {
        // The hypotheses are about the protocol's own arms, which tuning replaces.
        analysis.tuning = Some(tuning::confirm(run, search, &analysis));
    } else {
        let judged = |claim| hypothesis::judge(claim, manifest, &analysis);
        analysis.hypotheses = protocol.hypotheses.iter().map(judged).collect();
    }
    analysis.sessions = session::demands(run, &analysis, run);
    let of_sessions = fleet::add(run, &mut analysis);
    analysis.failures = losses::failures(analysis.samples.iter().chain(&of_sessions));
    analysis.unmeasured = losses::unmeasured(analysis.samples.iter().chain(&of_sessions));
    analysis.warnings = analysis.run_warnings(run);
    analysis
}

impl Analysis {
    /// `samples` are the whole run's. The workload's own are judged in their places.
    fn add(&mut self, run: &Run, workload: &Workload, samples: &mut [Sample], judge: &str) {
        if workload.is_checks() {
            self.compatibility.extend(compat::findings(run, workload));
            return;
        }
        if !workload.is_compared() {
            self.density.push(density::analyse(run, workload));
            return;
        }
        let first = self.replay.len();
        let own = samples.iter_mut().filter(|sample| sample.workload == workload.name);
        for (labels, samples) in counting::variants(own) {
            self.add_variant(run, workload, &labels, samples, judge);
        }
        self.replay[first..].sort_by(|a, b| a.trace.cmp(&b.trace));
    }

    fn add_variant(
        &mut self,
        run: &Run,
        workload: &Workload,
        labels: &Labels,
        mut samples: Vec<&mut Sample>,
        judge: &str,
    ) {
        let (findings, unfaithful) = replay::analyse(run, workload, labels, &mut samples, judge);
        if !workload.kind.describe().steps.is_empty() {
            samples.iter_mut().for_each(|sample| counting::add_step_metrics(sample));
        }
        let samples: Vec<&Sample> = samples.iter().map(|sample| &**sample).collect();
        let rules = &run.manifest.protocol.statistics;
        let rounds = run.rounds_taken(&workload.name);
        let differing = match findings {
            Some(_) => Vec::new(),
            None => same_work::differences(run, workload, labels, &samples),
        };
        for group in counting::groups(run, workload, labels, &samples) {
            for mut comparison in group.comparisons_with_looks(rules, workload.looks_in_all()) {
                comparison.rounds = Some(rounds);
                if let Some(findings) = &findings {
                    findings.qualify(&mut comparison, rules);
                }
                differing.iter().for_each(|step| step.qualify(&mut comparison));
                exit_codes::mark_units(&mut comparison, &samples, workload);
                if let Some(warning) = &unfaithful {
                    comparison.doubt(DoubtKind::Unfaithful.withholds(&warning.message));
                }
                arms::mark(&mut comparison, &samples, workload, &run.manifest);
                self.comparisons.push(comparison);
            }
            if group.subject.metric == Metric::Pss {
                self.memory.extend(memory::typical(&group, &samples));
            }
            self.groups.push(group);
        }
        self.replay.extend(findings);
        self.differing_steps.extend(differing);
    }

    fn run_warnings(&self, run: &Run) -> Vec<Warning> {
        let Manifest { protocol, host, arms, started, .. } = &run.manifest;
        let of_sessions = run.sessions.iter().flat_map(|session| &session.samples);
        let taken = run.samples.iter().chain(of_sessions).filter(|sample| !sample.warmup);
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
        self.comparisons_with_looks(rules, None)
    }

    fn comparisons_with_looks(&self, rules: &Statistics, looks: Option<usize>) -> Vec<Comparison> {
        let Some((baseline, arms)) = self.series.split_first() else { return Vec::new() };
        let arms = arms.iter();
        arms.map(|arm| Comparison::with_looks(&self.subject, arm, baseline, rules, looks)).collect()
    }
}
