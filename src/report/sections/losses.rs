//! Failures with their cause, and what was not measured with its fix.

use itertools::Itertools;

use crate::analysis::{Analysis, Failures, Unmeasured};
use crate::base::text::{count, last_line};
use crate::model::{Metric, NotMeasured};
use crate::report::{Block, words};
use crate::store::{EventKind, Run};

/// How many causes a report spells out, and how many lines of output and rounds for each.
const CAUSES: usize = 20;
const LINES: usize = 12;

/// `in_full` gives the last lines of output, and otherwise only the very last.
pub(super) fn failures(run: &Run, analysis: &Analysis, in_full: bool) -> Vec<Block> {
    let given_up = run.events.iter().filter_map(|event| {
        let EventKind::GaveUp { workload, arm, labels, reason } = &event.kind else { return None };
        let variant = analysis.variant(workload, labels);
        Some(format!("{arm} was given up in {variant}: {}", words::sentence(reason)))
    });
    let mut blocks = Vec::from_iter(Block::list(given_up));
    for failures in analysis.failures.iter().take(CAUSES) {
        blocks.push(Block::Paragraph(describe(analysis, failures)));
        let tail = failures.output.trim_end().lines().tail(LINES).join("\n");
        if !tail.is_empty() {
            blocks.push(Block::Output(if in_full { tail } else { last_line(&tail) }));
        }
    }
    if let Some(rest) = analysis.failures.get(CAUSES..).filter(|rest| !rest.is_empty()) {
        let samples = count(rest.iter().map(|failures| failures.rounds.len()).sum(), "more sample");
        blocks.push(Block::Paragraph(format!("The JSON report has the causes of {samples}.")));
    }
    blocks
}

fn describe(analysis: &Analysis, failures: &Failures) -> String {
    let Failures { runtime, workload, labels, rounds, warmup, cause, .. } = failures;
    let noun = if *warmup { "warm-up sample" } else { "sample" };
    let which = match rounds.as_slice() {
        _ if *warmup || rounds.len() > LINES => String::new(),
        [round] => format!(", in round {round}"),
        rounds => format!(", in rounds {}", rounds.iter().dedup().format(", ")),
    };
    format!(
        "{runtime} failed {} of {}{which}: {}",
        count(rounds.len(), noun),
        analysis.variant(workload, labels),
        words::sentence(cause)
    )
}

/// The arms that were asked for and ran in no workload.
pub(super) fn missing_arms(run: &Run) -> impl Iterator<Item = &str> {
    let whole = run.manifest.not_measured.iter().filter(|entry| entry.workload.is_none());
    whole.filter_map(|entry| entry.runtime.as_deref()).unique()
}

pub(super) fn not_measured(run: &Run, analysis: &Analysis) -> Option<Block> {
    let entries = &run.manifest.not_measured;
    let alike = entries.chunk_by(|a, b| a.reason == b.reason && a.fix == b.fix);
    let by_reason = analysis.unmeasured.iter().sorted_by_key(|gap| (&gap.metric, &gap.reason));
    let by_reason: Vec<&Unmeasured> = by_reason.collect();
    let gaps = by_reason.chunk_by(|a, b| a.metric == b.metric && a.reason == b.reason);
    Block::list(alike.map(left_out).chain(gaps.take(CAUSES).map(missing_metric)))
}

fn left_out(alike: &[NotMeasured]) -> String {
    format!("{}: {}", words::list(alike.iter().map(NotMeasured::what)), alike[0].why())
}

fn missing_metric(alike: &[&Unmeasured]) -> String {
    format!(
        "{}, in {} of {} under {}: {}",
        Metric::title(&alike[0].metric),
        count(alike.iter().map(|gap| gap.samples).sum(), "sample"),
        words::list(alike.iter().map(|gap| &gap.workload).unique()),
        words::list(alike.iter().map(|gap| &gap.runtime).unique()),
        words::sentence(&alike[0].reason)
    )
}
