//! What ends the answer: how sure it is, what would improve it, the general checks and the run.

use itertools::Itertools;

use super::{MOST_ARMS_IN_WORDS, node};
use crate::analysis::Analysis;
use crate::analysis::answer::{Answer, Certainty, NextStep};
use crate::base::text::count;
use crate::model::Proof;
use crate::report::sections::networks;
use crate::report::{Block, words};
use crate::store::Run;

pub(super) fn items(run: &Run, analysis: &Analysis, answer: &Answer) -> Vec<String> {
    let mut items = Vec::from_iter(how_sure(answer));
    items.extend(
        answer.next_step.as_ref().map(|step| format!("To improve it: {}", advice(run, step))),
    );
    items.extend(wraps_without_isolation(run));
    let is_only_checks =
        answer.sessions.is_none() && answer.results.is_empty() && analysis.density.is_empty();
    if !is_only_checks {
        items.extend(general_checks(answer));
    }
    items
}

/// Such a wrap is cheap, and nobody should choose it for that.
fn wraps_without_isolation(run: &Run) -> Option<String> {
    let arms = run.manifest.arms.iter();
    let empty = arms.filter(|arm| arm.proof.as_ref().is_some_and(Proof::isolates_nothing));
    let names = words::some_of(empty.map(|arm| arm.name.clone()).collect(), MOST_ARMS_IN_WORDS);
    (!names.is_empty()).then(|| format!("The probe found no isolation at all from {names}."))
}

fn how_sure(answer: &Answer) -> Option<String> {
    if answer.sessions.as_ref().is_some_and(|sessions| sessions.replayed == 0) {
        return None;
    }
    let is_doubted = answer.contrasts().any(|contrast| !contrast.standing.is_clear());
    let mut text = String::from(match answer.certainty? {
        Certainty::Decided if is_doubted => {
            "How sure: each comparison is decided, but with the reservations above."
        }
        Certainty::Decided => "How sure: each comparison is decided.",
        Certainty::PartlyDecided => "How sure: some comparisons are decided, and others are not.",
        Certainty::Undecided => "How sure: no comparison is decided.",
    });
    let has_interval = answer.contrasts().any(|contrast| contrast.numbers.interval().is_some());
    text += match &answer.sessions {
        Some(sessions) if has_interval && !sessions.is_folder => {
            " The intervals cover noise, not how your other sessions differ."
        }
        Some(sessions) if has_interval && sessions.tried < sessions.found => {
            " The intervals allow for the sessions that were not drawn."
        }
        _ => "",
    };
    if let Some((low, high)) = answer.noise {
        let [low, high] = [low, high].map(words::ratio);
        text +=
            &format!(" Noise alone gave {low} to {high} for {} against itself.", answer.baseline);
    }
    Some(text)
}

fn advice(run: &Run, step: &NextStep) -> String {
    match step {
        NextStep::UseRealHardware => "measure on real hardware.".into(),
        NextStep::Resume => "finish the run.".into(),
        NextStep::MendReplay { sessions, example, fix } => {
            let fix = words::sentence(&words::brief(fix));
            match sessions {
                1 => format!("mend the replay of {}. Fix: {fix}", words::name(example)),
                _ => format!(
                    "mend the replay of {sessions} sessions. Fix for {}: {fix}",
                    words::name(example)
                ),
            }
        }
        NextStep::QuietenHost => "measure again on a quiet host.".into(),
        NextStep::RaiseLimits { runtime } => {
            format!(
                "run again with higher limits, so that the figures of {runtime} have all the work."
            )
        }
        NextStep::MendWork { runtime } => {
            format!("mend the work that failed, which the figures of {runtime} lack.")
        }
        NextStep::ReplayMoreSessions => "replay more sessions, with --sample.".into(),
        NextStep::TakeMoreRounds { rounds: Some(rounds @ ..=1000) } => {
            format!("take about {rounds} rounds, with --rounds.")
        }
        NextStep::TakeMoreRounds { .. } => "take more rounds, with --rounds.".into(),
        NextStep::SetUpArm { runtime } => {
            let mut entries = run.manifest.not_measured.iter();
            let why = entries.find(|entry| entry.runtime.as_ref() == Some(runtime));
            let why = why.map(|entry| format!(": {}", words::brief(&entry.reason)));
            words::sentence(&format!("set up {runtime}{}", why.unwrap_or_default()))
        }
        NextStep::ReplayOwnSessions => "replay your own agent's sessions, with --trace.".into(),
        NextStep::ReplayFolder => "give --trace a whole folder of sessions.".into(),
        NextStep::GiveNode => {
            "add --node-cpus, --node-memory and --node-price for the count and the cost.".into()
        }
        NextStep::Explain => "add --explain to the run, to find the main cause.".into(),
        NextStep::Tune { runtime } => format!("see whether bench tune makes {runtime} faster."),
    }
}

fn general_checks(answer: &Answer) -> Option<String> {
    let all = count(answer.checks.first()?.checks, "general check") + " of Linux features";
    let baseline = &answer.baseline;
    let failing = answer.checks.iter().filter(|tally| !tally.failing.is_empty()).collect_vec();
    let topic = if answer.sessions.is_some() { "Other work" } else { "Compatibility" };
    let mut text = match failing.split_first() {
        None => format!("{topic}: none of {all} is known to fail where {baseline} passes"),
        Some((first, others)) => {
            let verb = if first.failing.len() == 1 { "fails" } else { "fail" };
            let mut counts =
                vec![format!("{} of {all} {verb} under {}", first.failing.len(), first.runtime)];
            counts.extend(
                others.iter().map(|it| format!("{} under {}", it.failing.len(), it.runtime)),
            );
            format!("{topic}: {}", words::some_of(counts, 2 * MOST_ARMS_IN_WORDS))
        }
    };
    if answer.checks.iter().any(|tally| tally.open > 0) {
        text += ", and some could not be checked";
    }
    text += ".";
    if let Some(sessions) = answer.sessions.as_ref().filter(|it| it.replayed > 0) {
        let mut concerned =
            sessions.arms.iter().filter(|arm| failing.iter().any(|it| it.runtime == arm.runtime));
        if !failing.is_empty() && concerned.all(|arm| arm.working == sessions.replayed) {
            text += " No step that was replayed broke on them.";
        }
    }
    Some(text)
}

/// For whoever is handed this page alone.
pub(super) fn small_print(run: &Run, answer: &Answer, legend: Option<String>) -> String {
    let manifest = &run.manifest;
    let mut sentences = Vec::from_iter(legend);
    sentences.extend(answer.node.as_ref().and_then(node::legend));
    if let Some(Block::Paragraph(networks)) = networks::note(run) {
        sentences.push(networks);
    }
    sentences.push("Security is neither measured nor ranked.".into());
    let cpus = manifest.host.cpus.map(|cpus| format!(", on {}", count(cpus as usize, "CPU")));
    let is_registered = !manifest.registration.entries.is_empty() && answer.sessions.is_none();
    sentences.push(format!(
        "Run {} of {}{}{}.",
        manifest.id,
        manifest.started.strftime("%Y-%m-%d"),
        cpus.unwrap_or_default(),
        if is_registered { ", from a registered protocol" } else { ", exploratory" }
    ));
    sentences.join(" ")
}
