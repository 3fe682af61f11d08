//! The report for scripts. Keys are only ever added.

use anyhow::Result;
use serde::Serialize;

use super::configuration;
use crate::analysis::answer::Answer;
use crate::analysis::compat::Finding;
use crate::analysis::explain::Explanation;
use crate::analysis::fleet::{ArmAnswer, MissingSession};
use crate::analysis::same_work::WorkloadDifference;
use crate::analysis::session::Demand;
use crate::analysis::tuning::Outcome;
use crate::analysis::{
    Analysis, Comparison, Failures, FirstCommands, Judgement, Rebased, TypicalMemory, Unmeasured,
    Warning, density, replay,
};
use crate::base::build::Build;
use crate::model::{ArmFacts, BackendFacts, EngineFacts, HostFacts, NotMeasured, Tuning};
use crate::protocol::{Entry, PageCache, Statistics};
use crate::store::{Event, Run};

pub const FORMAT: u32 = 1;

#[derive(Serialize)]
struct Report<'a> {
    format: u32,
    run: About<'a>,
    answer: &'a Answer,
    comparisons: &'a [Comparison],
    floor_comparisons: Vec<Comparison>,
    hypotheses: &'a [Judgement],
    warnings: &'a [Warning],
    failures: &'a [Failures],
    not_measured: &'a [NotMeasured],
    unmeasured_metrics: &'a [Unmeasured],
    memory: &'a [TypicalMemory],
    replay: &'a [replay::Findings],
    differing_steps: &'a [WorkloadDifference],
    sessions: &'a [Demand],
    density: &'a [density::Findings],
    first_commands: &'a [FirstCommands],
    explanations: &'a [Explanation],
    tuning: Option<Tuned<'a>>,
    compatibility: &'a [Finding],
    fleet: &'a [ArmAnswer],
    not_replayed: &'a [MissingSession],
    amendments: &'a [Entry],
    deviations: &'a [String],
    events: &'a [Event],
    statistics: &'a Statistics,
    arms: &'a [ArmFacts],
    host: &'a HostFacts,
    nodes: &'a [HostFacts],
    engine: &'a EngineFacts,
    backends: &'a [BackendFacts],
}

#[derive(Serialize)]
struct About<'a> {
    id: &'a str,
    bench_version: &'a str,
    build: Option<&'a Build>,
    started: jiff::Timestamp,
    finished: bool,
    redacted: bool,
    protocol: &'a str,
    protocol_hash: &'a str,
    note: Option<&'a str>,
    exploratory: bool,
    baseline: &'a str,
    rebased: Option<&'a Rebased>,
    ledger_head: Option<&'a str>,
    page_cache: PageCache,
}

#[derive(Serialize)]
struct Tuned<'a> {
    #[serde(flatten)]
    search: &'a Tuning,
    winner: Option<&'a str>,
    outcome: Outcome,
    reason: Option<&'a str>,
    ratio: Option<f64>,
    ci_low: Option<f64>,
    ci_high: Option<f64>,
    rounds: Option<usize>,
    comparisons: &'a [Comparison],
    warnings: &'a [Warning],
    configuration: Vec<configuration::Lines>,
}

fn tuned<'a>(run: &'a Run, analysis: &'a Analysis) -> Option<Tuned<'a>> {
    let search = run.manifest.tuning.as_ref()?;
    let found = analysis.tuning.as_ref()?;
    let overall = found.overall.as_ref();
    Some(Tuned {
        search,
        winner: search.winner().map(|winner| winner.name.as_str()),
        outcome: found.outcome,
        reason: found.reason.as_deref(),
        ratio: overall.and_then(|it| it.ratio),
        ci_low: overall.and_then(|it| it.ci_low),
        ci_high: overall.and_then(|it| it.ci_high),
        rounds: overall.map(|it| it.n),
        comparisons: &found.variants,
        warnings: &found.warnings,
        configuration: configuration::lines(run, analysis),
    })
}

fn about<'a>(run: &'a Run, analysis: &'a Analysis) -> About<'a> {
    let manifest = &run.manifest;
    let ledger = &manifest.registration.entries;
    About {
        id: &manifest.id,
        bench_version: &manifest.bench_version,
        build: manifest.build.as_ref(),
        started: manifest.started,
        finished: run.is_finished(),
        redacted: manifest.redacted,
        protocol: &manifest.protocol.name,
        protocol_hash: &manifest.protocol_hash,
        note: manifest.protocol.note.as_deref(),
        exploratory: ledger.is_empty() || analysis.rebased.is_some(),
        baseline: &manifest.protocol.baseline,
        rebased: analysis.rebased.as_ref(),
        ledger_head: ledger.last().map(|entry| entry.hash.as_str()),
        page_cache: manifest.protocol.schedule.page_cache,
    }
}

/// For `--brief`: only the keys that hold the answer, and say which run it is of.
pub fn brief(run: &Run, analysis: &Analysis, answer: &Answer) -> Result<String> {
    #[derive(Serialize)]
    struct Brief<'a> {
        format: u32,
        run: About<'a>,
        answer: &'a Answer,
        hypotheses: &'a [Judgement],
        density: &'a [density::Findings],
        tuning: Option<Tuned<'a>>,
    }
    let brief = Brief {
        format: FORMAT,
        run: about(run, analysis),
        answer,
        hypotheses: &analysis.hypotheses,
        density: &analysis.density,
        tuning: tuned(run, analysis),
    };
    Ok(serde_json::to_string_pretty(&brief)? + "\n")
}

pub fn render(run: &Run, analysis: &Analysis, answer: &Answer) -> Result<String> {
    let manifest = &run.manifest;
    let ledger = &manifest.registration.entries;
    let fleet = analysis.fleet.as_ref();
    let report = Report {
        format: FORMAT,
        run: about(run, analysis),
        answer,
        comparisons: &analysis.comparisons,
        floor_comparisons: analysis.against_floors(run),
        hypotheses: &analysis.hypotheses,
        warnings: &analysis.warnings,
        failures: &analysis.failures,
        not_measured: &manifest.not_measured,
        unmeasured_metrics: &analysis.unmeasured,
        memory: &analysis.memory,
        replay: &analysis.replay,
        differing_steps: &analysis.differing_steps,
        sessions: &analysis.sessions,
        density: &analysis.density,
        first_commands: &analysis.first_commands,
        explanations: &analysis.explanations,
        tuning: tuned(run, analysis),
        compatibility: &analysis.compatibility,
        fleet: fleet.map(|fleet| fleet.arms.as_slice()).unwrap_or_default(),
        not_replayed: fleet.map(|fleet| fleet.not_replayed.as_slice()).unwrap_or_default(),
        amendments: ledger.get(1..).unwrap_or_default(),
        deviations: &manifest.deviations,
        events: &run.events,
        statistics: &manifest.protocol.statistics,
        arms: &manifest.arms,
        host: &manifest.host,
        nodes: manifest.nodes(),
        engine: &manifest.engine,
        backends: &manifest.backends,
    };
    Ok(serde_json::to_string_pretty(&report)? + "\n")
}
