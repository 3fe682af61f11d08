//! The main results of a study: those that most decisions rest on, and any whose work failed.

use serde::Serialize;

use super::{Contrast, sandboxes};
use crate::analysis::{Analysis, Comparison, Group, Verdict};
use crate::model::{Labels, Metric};
use crate::protocol::Topic;
use crate::store::Run;

/// From this ratio on, the CPU that work uses is a result beside its time.
const MUCH_MORE_CPU: f64 = 2.0;

/// Of the many metrics of a sandbox's lifecycle and network.
const DECISIVE: [Metric; 7] = [
    Metric::FirstCommand,
    Metric::ResumeToCommand,
    Metric::PausedCpu,
    Metric::CheckpointTime,
    Metric::RestoreTime,
    Metric::ReceiveRate,
    Metric::RoundTrip,
];

/// An entry of `answer.results` in JSON: one metric of one variant. Its values are medians.
#[derive(Serialize)]
pub struct StudyResult {
    pub workload: String,
    pub labels: Labels,
    pub metric: String,
    /// One for each arm but the baseline and the control, in the same order in every result.
    pub arms: Vec<Contrast>,
    #[serde(skip)]
    pub topic: Topic,
}

/// A sandbox that spins while the work waits takes no longer, so no time would show it.
pub fn uses_much_more_cpu(comparison: &Comparison) -> bool {
    (comparison.metric == Metric::CpuTime || comparison.metric == Metric::CpuPerUnit)
        && !comparison.control
        && comparison.verdict == Verdict::Slower
        && comparison.ratio.is_none_or(|ratio| ratio >= MUCH_MORE_CPU)
}

/// In the protocol's order.
pub(super) fn results(run: &Run, analysis: &Analysis) -> Vec<StudyResult> {
    let mut main = Vec::new();
    let mut others = Vec::new();
    for groups in analysis.groups.chunk_by(|a, b| a.subject.same_variant(&b.subject)) {
        let workload = run.manifest.protocol.workload(&groups[0].subject.workload);
        let topic = workload.map_or(Topic::Other, |workload| workload.kind.facts().topic);
        for (place, group) in groups.iter().enumerate() {
            if is_main(analysis, group, topic, place == 0) {
                main.push(StudyResult::of(run, analysis, group, topic));
            } else if place == 0 {
                others.push(StudyResult::of(run, analysis, group, topic));
            }
        }
    }
    if main.is_empty() { others } else { main }
}

/// `leads` says that the group's metric stands for its variant.
fn is_main(analysis: &Analysis, group: &Group, topic: Topic, leads: bool) -> bool {
    let metric = &group.subject.metric;
    let in_any_arm = |holds: fn(&Comparison) -> bool| {
        analysis.comparisons_of(&group.subject).any(|it| !it.control && holds(it))
    };
    let by_topic = match topic {
        Topic::Start | Topic::Work => leads,
        Topic::Idle if *metric == Metric::IdleCpu => in_any_arm(|it| it.verdict == Verdict::Slower),
        Topic::Idle => leads,
        Topic::Lifecycle | Topic::Network => DECISIVE.iter().any(|it| *metric == *it),
        Topic::Density | Topic::Checks | Topic::Other => false,
    };
    by_topic
        || in_any_arm(uses_much_more_cpu)
        || (leads && in_any_arm(|it| it.failed > 0 || it.standing.is_void()))
}

impl StudyResult {
    fn of(run: &Run, analysis: &Analysis, group: &Group, topic: Topic) -> Self {
        let subject = &group.subject;
        let contrast = |arm: &str| {
            let own = analysis.comparisons_of(subject).find(|it| it.runtime == arm);
            own.map_or_else(|| Contrast::absent(arm, subject.unit), Contrast::of)
        };
        Self {
            workload: subject.workload.clone(),
            labels: subject.labels.clone(),
            metric: subject.metric.clone(),
            arms: sandboxes(run).map(contrast).collect(),
            topic,
        }
    }
}
