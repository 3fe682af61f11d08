//! The lines above the answer: what a reader must know before any figure.

use itertools::Itertools;

use crate::analysis::answer::{Answer, Unfinished};
use crate::analysis::{Analysis, Rebased, WarningKind, emulation};
use crate::base::text::{count, shorten};
use crate::report::{Block, Section, words};
use crate::store::Run;

/// Deviations that take more characters than this are only counted.
const DEVIATIONS_WIDTH: usize = 68;
const REASON_WIDTH: usize = 200;
const WORKLOADS_NAMED: usize = 3;

pub(in crate::report) fn opening(run: &Run, analysis: &Analysis, answer: &Answer) -> Section {
    let manifest = &run.manifest;
    let mut warnings = Vec::new();
    warnings.extend(analysis.rebased.as_ref().map(|it| not_registered(it, &answer.baseline)));
    warnings.extend(emulation(&manifest.host).map(|warning| warning.message));
    warnings.extend(manifest.protocol.note.clone());
    warnings.extend(answer.unfinished.as_ref().map(|it| unfinished(run, it)));
    if !answer.disturbances.is_empty() {
        warnings.push(format!("The host was disturbed: {}.", answer.disturbances.join("; ")));
    }
    let unverified = analysis.warnings.iter().find(|it| it.kind == WarningKind::Unverified);
    warnings.extend(unverified.map(|warning| shorten(&warning.message, REASON_WIDTH)));

    let mut blocks = warnings.into_iter().map(Block::Warning).collect_vec();
    blocks.extend(deviations(&manifest.deviations).map(Block::Note));
    Section::answer("", blocks)
}

fn deviations(all: &[String]) -> Option<String> {
    let sentence = super::super::standing::deviations(all)?;
    if all.iter().map(|text| text.chars().count() + 2).sum::<usize>() <= DEVIATIONS_WIDTH {
        return Some(sentence);
    }
    Some(format!(
        "The run has {} from its protocol, listed at the end of the full report.",
        count(all.len(), "deviation")
    ))
}

fn not_registered(rebased: &Rebased, chosen: &str) -> String {
    let Rebased { protocol_baseline, hypotheses, control } = rebased;
    let mut text = format!(
        "This comparison was not registered, and is exploratory: {chosen} was chosen as the \
         baseline after the run, in place of {protocol_baseline}."
    );
    if !hypotheses.is_empty() {
        text +=
            &format!(" The hypotheses are about ratios to {protocol_baseline}, and are left out.");
    }
    if let Some(control) = control {
        text += &format!(
            " The control, {control}, repeats {protocol_baseline}, and is left out too, but for \
             its warnings of noise."
        );
    }
    text
}

fn unfinished(
    run: &Run,
    Unfinished { taken, planned, not_reached, reason }: &Unfinished,
) -> String {
    let mut text = "This run is unfinished: ".to_owned();
    text += &match &run.manifest.fleet {
        Some(_) => format!("it has tried {}", count(run.sessions.len(), "session")),
        None => format!("{taken} of {} were taken", count(*planned, "planned measurement")),
    };
    if !not_reached.is_empty() {
        let names = words::some_of(not_reached.clone(), WORKLOADS_NAMED);
        text += &format!(", and it did not reach {names}");
    }
    text += ".";
    if let Some(reason) = reason {
        text += &format!(" It stopped: {}", words::sentence(&shorten(reason, REASON_WIDTH)));
    }
    text + " To take the rest: bench run --resume DIR"
}
