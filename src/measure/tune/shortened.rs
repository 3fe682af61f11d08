//! A run of sessions with each cut to its excerpt, and what its samples say of the whole.

use std::collections::BTreeMap;

use super::causes::LikelyCauses;
use super::excerpt::{self, TimedStep};
use crate::base::units::Unit;
use crate::model::{Label, Metric, Sample, StepResult, Tuning};
use crate::protocol::{Compare, Kind};
use crate::store::Run;
use crate::transcript::Effect;

/// Steps that take less than this share of their time in the whole session have lost some work.
const LEAST_SHARE: f64 = 0.5;

/// Whether all of the work is sessions that are replayed one at a time. Other work is not cut:
/// nothing tells what a protocol's own steps and checks depend on.
pub(super) fn has_only_sessions(run: &Run) -> bool {
    run.manifest.measurable_workloads().all(|workload| match &workload.kind {
        Kind::Replay(replay) => replay.compare == Compare::Each && replay.concurrency.is_empty(),
        _ => false,
    })
}

/// What the warm-up showed of a run's sessions.
pub(super) struct Sessions<'a> {
    run: &'a Run,
    /// The starting arm's, one for each variant.
    whole: Vec<Sample>,
    /// By trace, from the first variant that replays it.
    steps: BTreeMap<&'a str, Vec<TimedStep>>,
}

impl<'a> Sessions<'a> {
    /// `baseline` is empty if that is the starting arm.
    pub fn new(run: &'a Run, start: Vec<Sample>, baseline: &[Sample]) -> Self {
        let mut steps = BTreeMap::new();
        for sample in &start {
            let Some((name, trace)) = run.traces.get_key_value(trace_of(sample)) else { continue };
            let usual = same_variant(baseline, sample);
            steps.entry(name.as_str()).or_insert_with(|| TimedStep::of(trace, sample, usual));
        }
        Self { run, whole: start, steps }
    }

    pub fn causes(&self) -> LikelyCauses {
        let mut causes = LikelyCauses::default();
        for (name, steps) in &self.steps {
            causes.add(&self.run.traces[*name], steps);
        }
        causes
    }

    /// What a whole pass spends in steps, and in the pauses that an excerpt leaves out.
    pub fn seconds_in_steps_and_pauses(&self) -> (f64, f64) {
        let mut in_steps = 0.0;
        let mut in_pauses = 0.0;
        for sample in &self.whole {
            in_steps += seconds(&sample.reading.steps);
            let workload = self.run.manifest.protocol.workload(&sample.workload);
            if workload.is_some_and(|it| matches!(&it.kind, Kind::Replay(replay) if replay.paced)) {
                let trace = self.run.traces.get(trace_of(sample));
                in_pauses += trace.map_or(0.0, |trace| trace.paused().as_secs_f64());
            }
        }
        (in_steps, in_pauses)
    }

    /// Each session cut to about `share` of its time. `None` if that leaves them all whole.
    pub fn shortened(&self, share: f64, needed: Effect) -> Option<Shortened> {
        let mut run = self.run.clone();
        let mut kept = BTreeMap::new();
        for (name, steps) in &self.steps {
            let allowance = share * steps.iter().map(|step| step.seconds).sum::<f64>();
            if let Some(indices) = excerpt::choose(steps, needed, allowance) {
                let name = (*name).to_owned();
                run.traces.insert(name.clone(), excerpt::cut(&self.run.traces[&name], &indices));
                kept.insert(name, indices);
            }
        }
        for workload in &mut run.manifest.protocol.workloads {
            if let Kind::Replay(replay) = &mut workload.kind {
                replay.paced = false;
            }
        }
        (!kept.is_empty()).then(|| Shortened { run, kept, whole: self.whole.clone() })
    }
}

/// The run on which candidates are screened.
pub(super) struct Shortened {
    pub run: Run,
    /// The indices of the steps that are left, for each trace that was cut.
    kept: BTreeMap<String, Vec<usize>>,
    whole: Vec<Sample>,
}

impl Shortened {
    /// The results of the steps that are left, as they went in the whole session.
    fn before(&self, whole: &Sample) -> Vec<StepResult> {
        let steps = &whole.reading.steps;
        match self.kept.get(trace_of(whole)) {
            Some(kept) => kept.iter().map(|index| steps[*index].clone()).collect(),
            None => steps.clone(),
        }
    }

    /// Gives the steps their names in the session, and the sample the time that the whole session
    /// would take at their pace. The sandbox's start then weighs no more than it does there.
    pub fn extend_to_whole(&self, sample: &mut Sample) {
        let Some(whole) = same_variant(&self.whole, sample) else { return };
        let before = self.before(whole);
        for (step, original) in sample.reading.steps.iter_mut().zip(&before) {
            step.name.clone_from(&original.name);
        }
        let left_out = seconds(&whole.reading.steps) - seconds(&before);
        let pace = seconds(&sample.reading.steps) / seconds(&before);
        if let Some(time) = sample.reading.value(Metric::HostTime).filter(|_| pace.is_finite()) {
            sample.reading.set(Metric::HostTime, Unit::Seconds.of(time + left_out * pace));
        }
    }

    /// Whether the starting arm's steps ended much sooner than in the whole session.
    pub fn lost_work(&self, sample: &Sample) -> bool {
        same_variant(&self.whole, sample).is_some_and(|whole| {
            seconds(&sample.reading.steps) < LEAST_SHARE * seconds(&self.before(whole))
        })
    }

    /// Writes down how much of the work it has.
    pub fn record(&self, tuning: &mut Tuning) {
        let mut counts = BTreeMap::new();
        for whole in &self.whole {
            counts.insert(trace_of(whole), (self.before(whole).len(), whole.reading.steps.len()));
        }
        tuning.screened_steps = Some(counts.values().map(|(kept, _)| kept).sum());
        tuning.all_steps = Some(counts.values().map(|(_, all)| all).sum());
    }
}

fn trace_of(sample: &Sample) -> &str {
    Label::Trace.of(&sample.reading.labels).unwrap_or_default()
}

fn same_variant<'a>(samples: &'a [Sample], like: &Sample) -> Option<&'a Sample> {
    let mut samples = samples.iter();
    samples.find(|it| it.workload == like.workload && it.reading.labels == like.reading.labels)
}

fn seconds(steps: &[StepResult]) -> f64 {
    steps.iter().map(|step| step.host_seconds).sum()
}
