//! `--explain` and `tune` on many sessions. Both take long, so they work on a few costly ones.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;

use super::images::image_of;
use super::{Turn, Turns};
use crate::base::text::count;
use crate::measure::sampler::{Halt, Sampler};
use crate::measure::{Observer, Progress, Testbed, explain, start};
use crate::model::{Label, Metric, Study};
use crate::protocol::Workload;
use crate::store::{Fleet, Folder, Manifest, Run, TakenSession};

const FEW: usize = 3;

/// The most that `--sample` can ask `tune` for. Each session is a workload there.
const MOST_TO_TUNE: usize = 50;

/// Asks for a study of each session to which an arm adds the most time. Before the sessions are
/// measured, it only notes that this is wanted.
pub fn ask_to_explain(run: &Run, folder: &Folder, observer: &dyn Observer) -> Result<()> {
    if run.manifest.fleet.as_ref().is_some_and(|fleet| fleet.awaits_image) {
        let mut manifest = Manifest::open(folder.path())?;
        manifest.fleet.iter_mut().for_each(|fleet| fleet.explain = true);
        return folder.replace_manifest(&manifest);
    }
    let baseline = &run.manifest.protocol.baseline;
    let replayed = run.sessions.iter().filter(|session| session.is_replayed());
    let by_cost =
        replayed.sorted_by(|a, b| time_added(b, baseline).total_cmp(&time_added(a, baseline)));
    let chosen = by_cost.take(FEW).collect_vec();
    let names = chosen.iter().map(|session| run.session_name(session)).join(", ");
    observer.note(&format!("--explain takes the sessions that lose the most time: {names}."));
    for own in chosen.into_iter().filter_map(|session| run.of_session(session)) {
        explain::ask_to_explain(&own, folder, observer)?;
    }
    Ok(())
}

/// The seconds by which the slowest arm's first round exceeds the baseline's.
fn time_added(session: &TakenSession, baseline: &str) -> f64 {
    let mut slowest: f64 = 0.0;
    let mut usual = 0.0;
    for sample in session.samples.iter().filter(|sample| !sample.warmup && sample.round == 1) {
        let seconds = sample.reading.value(Metric::HostTime).unwrap_or_default();
        slowest = slowest.max(seconds);
        if sample.arm == baseline {
            usual = seconds;
        }
    }
    slowest - usual
}

/// The run of the session that a study is about, with its image ready. `None` if it is about none.
pub fn restore(
    study: &Study,
    run: &Run,
    root: &Path,
    testbed: &Testbed,
    observer: &dyn Observer,
) -> Result<Option<Run>> {
    let Some(fleet) = run.manifest.fleet.as_ref().filter(|it| it.workload == study.workload) else {
        return Ok(None);
    };
    let trace = Label::Trace.of(&study.labels).unwrap_or_default();
    let session = run.sessions.iter().find(|session| Fleet::trace_name(session.place) == trace);
    let session = session.with_context(|| format!("the run lacks {trace}"))?;
    let sampler = Sampler { testbed, run, root, attempt: 1, observer, last: Vec::new() };
    Turns { sampler, fleet, record: &|_| Ok(()) }.restore(session).map(Some)
}

/// An ordinary run with a workload for each of the longest sessions that pass their trial.
pub fn to_tune(
    draft: &Run,
    root: &Path,
    testbed: &Testbed,
    observer: &dyn Observer,
) -> Result<Run> {
    let fleet = draft.manifest.fleet.as_ref().context("the run has no sessions")?;
    let pattern = draft.manifest.protocol.workload(&fleet.workload).context("it has no replay")?;
    let wanted = fleet.sample.unwrap_or(FEW);
    ensure!(wanted <= MOST_TO_TUNE, "tune takes up to {MOST_TO_TUNE} sessions; lower --sample");

    let last = testbed.probes.clone();
    let sampler = Sampler { testbed, run: draft, root, attempt: 1, observer, last };
    let mut turns = Turns { sampler, fleet, record: &|_| Ok(()) };
    let mut chosen = Vec::new();
    for place in (0..fleet.sessions.len()).sorted_by_key(|it| Reverse(fleet.sessions[*it].commands))
    {
        if chosen.len() == wanted {
            break;
        }
        let progress =
            Progress { done: chosen.len(), total: wanted, time_left: None, later_workloads: 0 };
        let turn = Turn { place, shows_noise: false, progress };
        let session = turns.take_trial(turn).map_err(Halt::into_error)?;
        chosen.extend(session.is_replayed().then_some(session));
    }
    ensure!(!chosen.is_empty(), "no session can be replayed, so there is nothing to tune");

    let mut run = Run { traces: BTreeMap::new(), ..draft.clone() };
    let manifest = &mut run.manifest;
    manifest.fleet = None;
    manifest.protocol.workloads.clear();
    let mut names = Vec::new();
    for session in &chosen {
        let own = draft.of_session(session).context("a session has no setting")?;
        let name = Fleet::trace_name(session.place);
        let (_, image) = image_of(&fleet.sessions[session.place], &draft.manifest)?;
        manifest.protocol.images.insert(name.clone(), image);
        names.push(format!("{} as {name}", draft.session_name(session)));
        let Workload { kind, timeout, .. } = own.manifest.protocol.workloads[0].clone();
        let image = name.clone();
        manifest.protocol.workloads.push(Workload {
            name,
            image,
            kind,
            timeout,
            ..pattern.clone()
        });
        run.traces.extend(own.traces);
    }
    let choice = format!(
        "gave tune the {} with the most commands that can be replayed: {}",
        count(chosen.len(), "session"),
        names.join(", ")
    );
    observer.note(&format!("--trace {choice}."));
    run.manifest.deviations.push(format!("--trace {choice}"));
    run.manifest.plan = run.manifest.new_plan();
    run.manifest.planned = run.manifest.plan.blocks();
    run.manifest.repos = start::hold_repos(&run.manifest, testbed)?;
    start::prepare_images(&mut run.manifest, &run.traces, root, testbed, observer)?;
    Ok(run)
}
