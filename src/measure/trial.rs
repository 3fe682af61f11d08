//! One replay of each of the user's traces under the baseline, before anything is measured.
//!
//! It tells in minutes whether the run can give a verdict, and how long it will take.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;

use super::sampler::Sampler;
use super::{Observer, Testbed};
use crate::analysis::replay::{Findings, Mismatch};
use crate::analysis::{WarningKind, analyse};
use crate::base::text::{abridge, count, said};
use crate::model::{Metric, Sample, Trace};
use crate::plan::Block;
use crate::protocol::{Compare, Kind, Replay, Way, Workload};
use crate::store::{Manifest, Run};

/// The costliest. Others often follow from the same cause.
const MISMATCHES_SHOWN: usize = 3;
const LINES_SHOWN: usize = 3;
const LINE_WIDTH: usize = 160;

/// One trace of one workload.
struct Trial<'a> {
    workload: &'a Workload,
    /// The workload's, with only that trace.
    replay: Replay,
    trace: String,
}

/// What the trials gave.
#[derive(Default)]
pub(super) struct Tried {
    /// A sentence on how long the run should take, if anything was tried.
    pub forecast: Option<String>,
    /// The baseline's, one for each trace.
    pub samples: Vec<TrialSample>,
}

pub(super) struct TrialSample {
    pub sample: Sample,
    pub took: Duration,
    /// Those that a paced sample has, and the trial left out.
    pub pauses: Duration,
}

/// Fails if a trace gets no verdict from this image, unless `go_on`. Nothing of it is stored.
pub(super) fn replay_once(
    testbed: &Testbed,
    run: &Run,
    root: &Path,
    go_on: bool,
    observer: &dyn Observer,
) -> Result<Tried> {
    let manifest = &run.manifest;
    let trials = trials(&run.manifest);
    if trials.is_empty() {
        return Ok(Tried::default());
    }
    let protocol = &manifest.protocol;
    let clock = testbed.clock();
    let last = testbed.probes.clone();
    let mut sampler = Sampler { testbed, run, root, attempt: 1, observer, last };
    let mut samples = Vec::new();
    let mut of_baseline = Vec::new();
    let mut problems = Vec::new();
    let mut expected = Duration::ZERO;
    for trial in &trials {
        let trace = &trial.trace;
        let baseline = &protocol.baseline;
        observer
            .note(&format!("Trying {trace} once under {baseline}, before anything is measured."));
        let start = clock.now();
        let sample = trial.take(&mut sampler, baseline)?;
        let took = clock.since(start);
        let pauses = trial.pauses(run);
        expected += trial.expected(manifest, &sample, took + pauses);
        of_baseline.push(TrialSample { sample: sample.clone(), took, pauses });
        if let Some(failure) = sample.reading.failure() {
            let said = said(&failure.output);
            problems.push(format!("{trace}: It failed under {baseline}: {}{said}", failure.cause));
        }
        let mut tried = Run { samples: vec![sample], ..run.clone() };
        if may_be_the_baselines_fault(&tried) {
            let arms = manifest.arms_in(&trial.workload.name).into_iter();
            for arm in arms.filter(|arm| arm != baseline && !protocol.is_control(arm)) {
                observer.note(&format!("Trying it under {arm} too, in case {baseline} breaks it."));
                tried.samples.push(trial.take(&mut sampler, arm)?);
            }
        }
        samples.extend(tried.samples);
    }
    testbed.node().settle(&sampler.last, protocol.schedule.settle_timeout)?;

    for findings in analyse(&Run { samples, ..run.clone() }).replay {
        match describe(&findings) {
            Some(text) if findings.fidelity.trusted => observer.warn(&text),
            text => problems.extend(text),
        }
    }
    ensure!(
        go_on || problems.is_empty(),
        "stopped after the trial, since the run would give no verdict on this:\n{}\n\
         Fix that, or add --allow-unfaithful to measure anyway.",
        problems.join("\n")
    );
    problems.iter().for_each(|problem| observer.warn(problem));
    Ok(Tried { forecast: Some(forecast(manifest, &trials, expected)), samples: of_baseline })
}

/// A step that the baseline's sandbox refuses is a finding, and no fault of the image.
pub(super) fn may_be_the_baselines_fault(tried: &Run) -> bool {
    let findings = analyse(tried).replay;
    let mut unfaithful = findings.iter().map(|found| &found.fidelity).filter(|it| !it.trusted);
    unfaithful.any(|fidelity| {
        let lacks_something = !fidelity.missing_programs.is_empty()
            || !fidelity.missing_modules.is_empty()
            || fidelity.network_failures > 0
            || fidelity.wrong_shell.is_some();
        let timed_out = fidelity.mismatches.iter().any(Mismatch::timed_out);
        !lacks_something && !timed_out && !fidelity.nearly_all_failed
    })
}

/// A trial is made only where each trace is compared by itself.
fn trials(manifest: &Manifest) -> Vec<Trial<'_>> {
    let mut trials = Vec::new();
    for workload in manifest.measurable_workloads() {
        let Kind::Replay(replay @ Replay { compare: Compare::Each, .. }) = &workload.kind else {
            continue;
        };
        for path in &replay.traces {
            let replay = Replay { traces: vec![path.clone()], ..replay.clone() };
            trials.push(Trial { workload, replay, trace: crate::transcript::name(path) });
        }
    }
    trials
}

impl Trial<'_> {
    /// Those that a sample has, and the trial leaves out.
    fn pauses(&self, run: &Run) -> Duration {
        let paced = run.traces.get(&self.trace).filter(|_| self.replay.paced);
        paced.map(Trace::paused).unwrap_or_default()
    }

    fn as_workload(&self, replay: Replay) -> Workload {
        Workload { kind: Kind::Replay(replay), ..self.workload.clone() }
    }

    fn take(&self, sampler: &mut Sampler, arm: &str) -> Result<Sample> {
        // The quickest of those that the run will take.
        let ways = self.replay.ways.iter().copied().min().into_iter().collect();
        let quickest =
            Replay { ways, concurrency: Vec::new(), paced: false, ..self.replay.clone() };
        let workload = &self.as_workload(quickest);
        let labels = workload
            .kind
            .describe()
            .variants()
            .into_iter()
            .next()
            .context("a replay has no way")?;
        let block = Block { index: 0, workload, labels, arm, round: 1, warmup: false };
        sampler.take(&block)?.pop().context("a replay gave no sample")
    }

    /// For all of this trace's blocks, if every arm were as quick as the baseline.
    fn expected(&self, manifest: &Manifest, sample: &Sample, took: Duration) -> Duration {
        let start = sample.reading.value(Metric::FixedTime).unwrap_or_default();
        let starts = Duration::from_secs_f64(start * sample.reading.steps.len() as f64);
        let mut total = Duration::ZERO;
        for &way in &self.replay.ways {
            let workload = self.as_workload(Replay { ways: vec![way], ..self.replay.clone() });
            let each = if way == Way::ContainerPerCommand { took + starts } else { took };
            total += each.mul_f64(blocks(manifest, &workload));
        }
        total
    }
}

fn blocks(manifest: &Manifest, workload: &Workload) -> f64 {
    let rounds = workload.rounds
        + workload.warmup_rounds.unwrap_or(manifest.protocol.schedule.warmup_rounds);
    f64::from(rounds) * (workload.kind.describe().variants().len() * manifest.arms.len()) as f64
}

/// What the report would say of this replay's fidelity, if anything.
fn describe(findings: &Findings) -> Option<String> {
    let warning = findings.warnings.iter().find(|warning| {
        matches!(warning.kind, WarningKind::Fidelity | WarningKind::PartialReplay)
    })?;
    let steps = findings.fidelity.costliest().take(MISMATCHES_SHOWN).map(mismatch).join("");
    Some(format!("{}: {}{steps}", findings.trace, warning.message))
}

fn mismatch(mismatch: &Mismatch) -> String {
    let step = format!("\n  {}", mismatch.in_words());
    let Some(logged) = &mismatch.logged_output else { return step + &said(&mismatch.output) };
    format!("{step}.{}{}", printed("For the agent", logged), printed("Here", &mismatch.output))
}

fn printed(place: &str, output: &str) -> String {
    let lines = output.lines().filter(|line| !line.trim().is_empty()).dedup().tail(LINES_SHOWN);
    match lines.map(|line| format!("\n      {}", abridge(line, LINE_WIDTH))).join("") {
        lines if lines.is_empty() => format!("\n    {place} it printed nothing."),
        lines => format!("\n    {place} it printed:{lines}"),
    }
}

/// `replays` is the time that the tried workloads should take.
fn forecast(manifest: &Manifest, trials: &[Trial], replays: Duration) -> String {
    let mut total = replays;
    let mut unknown = 0;
    for workload in manifest.measurable_workloads() {
        if let Kind::Idle(idle) = &workload.kind {
            total += idle.read_after.mul_f64(blocks(manifest, workload));
        } else if !trials.iter().any(|trial| trial.workload.name == workload.name) {
            unknown += 1;
        }
    }
    let minutes = usize::try_from(total.as_secs().div_ceil(60).max(1)).unwrap_or(usize::MAX);
    let time = match minutes {
        ..120 => count(minutes, "minute"),
        _ => count(minutes.div_ceil(60), "hour"),
    };
    let others = match unknown {
        0 => String::new(),
        _ => format!(" That leaves out {}.", count(unknown, "other workload")),
    };
    let several = trials.iter().any(|trial| trial.replay.ways.len() > 1);
    let options =
        if several { "--ways one-container and --rounds shorten" } else { "--rounds shortens" };
    format!(
        "Expect about {time} at the pace of {}, and more where a runtime is slower.{others} \
         {options} it.",
        manifest.protocol.baseline
    )
}
