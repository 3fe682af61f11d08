//! What one whole session of a trace takes from a node, the agent's pauses included.

use itertools::Itertools;
use serde::Serialize;

use super::counting::{arms, variants};
use super::disturbance::{Cause, HostLoad};
use super::{Analysis, Doubt, DoubtKind, Effect, Series, Standing, counts};
use crate::base::order::median;
use crate::base::text::count;
use crate::model::{FailureKind, Label, Labels, Metric, Sample, Session, Trace};
use crate::protocol::{Compare, Kind, Replay, SHIPPED, Topic, Way, Workload};
use crate::store::Run;

/// An entry of `sessions` in JSON: one trace in one variant and arm. Its figures are medians.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Demand {
    pub workload: String,
    pub trace: String,
    pub labels: Labels,
    pub runtime: String,
    pub n: usize,
    pub pauses: Pauses,
    pub seconds: Option<f64>,
    pub cpu_seconds: Option<f64>,
    pub peak_footprint: Option<f64>,
    /// Seconds for which the user was long away. They are in no figure.
    pub away: f64,
    /// If it is void, the session did not do its work, and has no figures.
    pub standing: Standing,
    pub missing: Vec<Missing>,
    /// The doubts that leave the figures standing.
    pub warnings: Vec<String>,
    #[serde(skip)]
    pub(super) rounds: Vec<Round>,
    /// For how long the CPU of an idle sandbox is to be added to a round's.
    #[serde(skip)]
    pub(super) idle_seconds: f64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Pauses {
    Replayed,
    /// Worked out from the transcript's duration and an idle sandbox.
    Derived,
    /// The trace has no time stamps, so its session is its commands, one right after the other.
    #[default]
    Unknown,
}

/// Why a figure is absent.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Missing {
    pub reason: String,
    /// The command that measures it, where there is one.
    pub command: Option<String>,
}

/// One session as it was measured, with its derived pauses.
#[derive(Clone, Debug, Default)]
pub(super) struct Round {
    pub seconds: f64,
    /// How short it might have been on an undisturbed host.
    pub shortest: f64,
    pub cpu_seconds: Option<f64>,
    pub engine_cpu_seconds: Option<f64>,
    pub peak: Option<f64>,
    pub tasks: Option<u32>,
    /// Sizes, each with the seconds that it lasted. They add up to `seconds`.
    pub levels: Vec<(f64, f64)>,
}

/// One metric of the arm's idle sandbox, from the first workload that has it.
pub(super) fn idle(run: &Run, arm: &str, metric: Metric) -> Vec<f64> {
    let workloads = run.manifest.protocol.workloads.iter();
    for workload in workloads.filter(|workload| workload.kind.facts().topic == Topic::Idle) {
        let own = run.samples.iter().filter(|sample| sample.workload == workload.name);
        let series = Series::of(arm, metric, own);
        if !series.points.is_empty() {
            return series.values().collect();
        }
    }
    Vec::new()
}

/// A command that measures an idle sandbox and whole sessions of this workload's traces.
pub(super) fn command(run: &Run, workload: &str) -> String {
    let protocol = &run.manifest.protocol;
    let is_sum = matches!(
        protocol.workload(workload).map(|it| &it.kind),
        Some(Kind::Replay(Replay { compare: Compare::Sum, .. }))
    );
    match is_sum && SHIPPED.contains(&protocol.name.as_str()) {
        true => format!("sudo bench run --workloads idle-memory,{workload}"),
        false => "sudo bench run --trace FILE".to_owned(),
    }
}

/// Of every replay that ran alone, in every arm but the control. `idle_run` has the samples of an
/// idle sandbox.
pub(super) fn demands(run: &Run, analysis: &Analysis, idle_run: &Run) -> Vec<Demand> {
    let protocol = &run.manifest.protocol;
    let mut found = Vec::new();
    for workload in &protocol.workloads {
        let Kind::Replay(replay) = &workload.kind else { continue };
        let arms = arms(run, workload).into_iter().filter(|arm| !protocol.is_control(arm));
        let arms =
            arms.map(|arm| (arm, median(idle(idle_run, arm, Metric::IdleCpu)))).collect_vec();
        let own = analysis.samples.iter().filter(|sample| sample.workload == workload.name);
        let alone = variants(own).filter(|(labels, _)| Label::Concurrency.of(labels).is_none());
        for (labels, samples) in alone {
            let traces = match Label::Trace.of(&labels) {
                Some(trace) => vec![trace.to_owned()],
                None => workload.kind.describe().traces().collect(),
            };
            let variant = Variant { run, analysis, workload, replay, labels, samples, traces };
            for place in 0..variant.traces.len() {
                found.extend(arms.iter().map(|(arm, cores)| variant.demand(place, arm, *cores)));
            }
        }
    }
    found
}

struct Variant<'a> {
    run: &'a Run,
    analysis: &'a Analysis,
    workload: &'a Workload,
    replay: &'a Replay,
    labels: Labels,
    samples: Vec<&'a Sample>,
    /// Those that each sample replayed.
    traces: Vec<String>,
}

/// The agent's pauses in one trace.
#[derive(Default)]
struct Timing {
    pauses: Pauses,
    /// The transcript's duration, where the pauses are derived.
    duration: f64,
    /// The part of that which is no work.
    thinking: f64,
}

impl Variant<'_> {
    /// `place` is the trace's, among those of a sample.
    fn demand(&self, place: usize, arm: &str, idle_cores: Option<f64>) -> Demand {
        let timing = self.timing(place);
        let trace = self.run.traces.get(&self.traces[place]);
        let mut demand = Demand {
            workload: self.workload.name.clone(),
            trace: self.traces[place].clone(),
            labels: self.labels.clone(),
            runtime: arm.to_owned(),
            pauses: timing.pauses,
            away: trace.map_or(0.0, Trace::away),
            ..Demand::default()
        };
        let mut sessions = self.sessions(place, arm);
        if let Some(doubt) = self.work_not_done(arm, &demand.trace) {
            demand.doubt(doubt);
            return demand;
        }
        if sessions.is_empty() {
            demand.lack(&format!("{arm} has no valid sample; `bench report` says why"), None);
            return demand;
        }
        if sessions.iter().any(|session| session.footprint.is_some()) {
            sessions.retain(|session| session.footprint.is_some());
        }
        demand.rounds = sessions.iter().map(|it| Round::of(it, timing.thinking)).collect();
        let way = Label::Way.of(&self.labels).and_then(Way::named);
        if way != Some(Way::ContainerPerCommand) {
            demand.idle_seconds = timing.duration;
        }
        self.mark_failed_samples(&mut demand);
        self.allow_for_host(&mut demand, &timing);
        if self.hides_background_work(&demand) {
            demand.rounds.iter_mut().for_each(|round| round.cpu_seconds = None);
        }
        self.summarise(&mut demand, idle_cores);
        demand
    }

    fn timing(&self, place: usize) -> Timing {
        let trace = self.run.traces.get(&self.traces[place]);
        let paused = trace.map_or(0.0, |trace| trace.paused().as_secs_f64());
        if self.replay.paced && paused > 0.0 {
            return Timing { pauses: Pauses::Replayed, ..Timing::default() };
        }
        let baseline = self.sessions(place, &self.run.manifest.protocol.baseline);
        let working = median(baseline.iter().map(|session| session.seconds)).unwrap_or_default();
        let pauses = Pauses::Derived;
        match trace.and_then(|trace| trace.duration).filter(|seconds| *seconds > 0.0) {
            // Commands that are slower here than they were for the agent do not shorten its pauses.
            Some(duration) => {
                Timing { pauses, duration, thinking: (duration - working).max(paused) }
            }
            None if paused > 0.0 => Timing { pauses, duration: paused + working, thinking: paused },
            None => Timing::default(),
        }
    }

    fn valid_samples(&self, arm: &str) -> Vec<&Sample> {
        self.samples.iter().copied().filter(|it| it.arm == arm && counts(it)).collect()
    }

    fn failures(&self, arm: &str) -> Vec<FailureKind> {
        let own = self.samples.iter().filter(|sample| sample.arm == arm);
        own.filter_map(|sample| sample.reading.failure()).map(|failure| failure.kind).collect()
    }

    /// A sample of an earlier release has only its totals, of which each trace gets an equal part.
    fn sessions(&self, place: usize, arm: &str) -> Vec<Session> {
        let parts = self.traces.len() as f64;
        let mut sessions = Vec::new();
        for Sample { reading, .. } in self.valid_samples(arm) {
            let Some(seconds) = reading.value(Metric::HostTime) else { continue };
            sessions.push(reading.sessions.get(place).cloned().unwrap_or_else(|| Session {
                seconds: seconds / parts,
                cpu_seconds: reading.value(Metric::CpuTime).map(|cpu| cpu / parts),
                ..Session::default()
            }));
        }
        sessions
    }

    /// A session that broke off, or that skipped work, needs less than a whole one.
    fn work_not_done(&self, arm: &str, trace: &str) -> Option<Doubt> {
        let mut replays = self.analysis.replay.iter();
        let findings =
            replays.find(|it| it.workload == self.workload.name && it.labels == self.labels);
        let comparisons = self.analysis.comparisons.iter();
        let own =
            comparisons.filter(|c| c.workload == self.workload.name && c.labels == self.labels);
        for comparison in own {
            let Some(doubt) = comparison.standing.voided_by() else { continue };
            // Findings know which arm lost the work, so that the others keep their figures.
            if (findings.is_none() && comparison.runtime == arm)
                || doubt.kind == DoubtKind::Unfaithful
            {
                return Some(doubt.clone());
            }
        }
        let why = self.cut_short(arm, trace).or_else(|| findings?.lost_work(arm))?;
        Some(DoubtKind::LostWork.withholds(why))
    }

    /// The sessions that were left may be the cheapest.
    fn cut_short(&self, arm: &str, trace: &str) -> Option<String> {
        let what = self.failures(arm).into_iter().find_map(|kind| match kind {
            FailureKind::OutOfMemory => Some("was killed for memory; raise `limits.memory`"),
            FailureKind::Timeout => Some("reached the time limit; raise the workload's `timeout`"),
            FailureKind::Disk => Some("was killed for what it wrote; raise `limits.disk`"),
            FailureKind::Exit => Some("had a step that failed; mend that"),
            FailureKind::Runtime | FailureKind::Lookup => None,
        })?;
        Some(format!("Under {arm}, a session of {trace} {what} and run it again."))
    }

    /// A fault of the runtime takes samples whatever they cost, so the others still tell.
    fn mark_failed_samples(&self, demand: &mut Demand) {
        let failed = self.failures(&demand.runtime).len();
        if failed > 0 {
            demand.doubt(DoubtKind::LostWork.shown(format!(
                "Under {}, {} of {} failed, and the figures are of the others.",
                demand.runtime,
                count(failed, "sample"),
                demand.trace
            )));
        }
    }

    /// Commands that had to wait for a CPU seem to need fewer cores than they do.
    fn allow_for_host(&self, demand: &mut Demand, timing: &Timing) {
        let manifest = &self.run.manifest;
        let load = HostLoad::of(&self.valid_samples(&demand.runtime), manifest);
        let causes = load.causes(&manifest.protocol.warnings);
        if causes.is_empty() {
            return;
        }
        for cause in causes {
            demand.doubt(cause.doubt(Cause::MEANWHILE, true));
        }
        let trace = self.run.traces.get(&demand.trace);
        let paused = trace.map_or(0.0, |trace| trace.paused().as_secs_f64());
        let not_working = if timing.pauses == Pauses::Replayed { paused } else { timing.thinking };
        let cores = manifest.cpu_limit(&demand.runtime).or(manifest.host.cpus.map(f64::from));
        for round in &mut demand.rounds {
            let unhindered = (round.seconds - not_working) * (1.0 - load.share_taken());
            let on_every_core = round.cpu_seconds.unwrap_or_default() / cores.unwrap_or(1.0);
            let shortest = paused + unhindered.max(on_every_core);
            round.shortest = shortest.max(timing.duration).min(round.seconds);
        }
    }

    /// Whether a command would have gone on working through pauses that were not replayed.
    fn hides_background_work(&self, demand: &Demand) -> bool {
        if demand.pauses != Pauses::Derived {
            return false;
        }
        let steps = self.run.traces.get(&demand.trace).map_or(&[][..], |trace| &trace.steps);
        let own = format!("{}#", demand.trace);
        let samples = self.valid_samples(&demand.runtime);
        let mut results = samples.iter().flat_map(|sample| &sample.reading.steps);
        steps.iter().any(|step| step.background)
            || results.any(|result| result.left_running && result.name.starts_with(&own))
    }

    fn summarise(&self, demand: &mut Demand, idle_cores: Option<f64>) {
        let command = Some(command(self.run, &self.workload.name));
        let cpu: Option<Vec<f64>> = demand.rounds.iter().map(|round| round.cpu_seconds).collect();
        let idle_cores = idle_cores.or((demand.idle_seconds == 0.0).then_some(0.0));
        demand.n = demand.rounds.len();
        demand.seconds = median(demand.rounds.iter().map(|round| round.seconds));
        demand.peak_footprint = median(demand.rounds.iter().filter_map(|round| round.peak));
        if demand.peak_footprint.is_none() {
            demand.lack(&self.unmeasured(Metric::PeakFootprint, &demand.runtime), command.clone());
        }
        match (cpu.and_then(median), idle_cores) {
            (Some(cpu), Some(cores)) => {
                demand.cpu_seconds = Some(cpu + cores * demand.idle_seconds)
            }
            (None, _) if self.hides_background_work(demand) => demand.lack(
                "a command kept running in the background, so the CPU of the agent's pauses cannot \
                 be derived",
                Some("sudo bench run --trace FILE --paced".to_owned()),
            ),
            (None, _) => demand.lack(&self.unmeasured(Metric::CpuTime, &demand.runtime), command),
            (_, None) => demand.lack(
                "the CPU of a session's pauses was not measured, since the run has neither idle \
                 CPU nor `--paced`",
                command,
            ),
        }
    }

    fn unmeasured(&self, metric: Metric, arm: &str) -> String {
        let mut own = self.samples.iter().filter(|sample| sample.arm == arm);
        let why = own.find_map(|sample| sample.reading.unmeasured.get(metric.name()));
        let why = why.map(|why| format!(": {why}")).unwrap_or_default();
        format!("the {} of a session was not measured{why}", Metric::title(metric.name()))
    }
}

impl Demand {
    fn doubt(&mut self, doubt: Doubt) {
        if doubt.effect == Effect::Withholds {
            self.lack(&doubt.message, None);
        } else {
            self.warnings.push(doubt.message.clone());
        }
        self.standing.add(doubt);
    }

    fn lack(&mut self, reason: &str, command: Option<String>) {
        self.missing.push(Missing { reason: reason.to_owned(), command });
    }
}

impl Round {
    /// `thinking` is the time of the pauses that were not replayed.
    fn of(session: &Session, thinking: f64) -> Self {
        let profile = session.footprint.as_ref();
        let mut levels = Vec::new();
        if let Some(profile) = profile {
            // The moments before a container has a cgroup are taken to be like the rest.
            levels.extend(stretched(&profile.levels, session.seconds));
            let resting =
                if profile.resting.is_empty() { &profile.levels } else { &profile.resting };
            levels.extend(stretched(resting, thinking));
        }
        Self {
            seconds: session.seconds + thinking,
            shortest: session.seconds + thinking,
            cpu_seconds: session.cpu_seconds,
            engine_cpu_seconds: session.engine_cpu_seconds,
            peak: profile.map(|profile| profile.peak),
            tasks: profile.and_then(|profile| profile.tasks),
            levels,
        }
    }
}

fn stretched(levels: &[(f64, f64)], seconds: f64) -> impl Iterator<Item = (f64, f64)> {
    let all: f64 = levels.iter().map(|(_, weight)| weight).sum();
    let scaled = levels.iter().map(move |(bytes, weight)| (*bytes, weight / all * seconds));
    scaled.filter(|(_, seconds)| *seconds > 0.0)
}
