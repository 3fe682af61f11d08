//! For the HTML page: every replayed session, folded, with its steps and the outputs that differ.

use std::collections::HashMap;

use itertools::Itertools;

use super::differing_steps::last_lines;
use crate::analysis::Analysis;
use crate::analysis::replay::{Findings, ListedStep, StepInArm};
use crate::base::text::count;
use crate::base::units::Unit;
use crate::model::{Sample, Trace};
use crate::report::{Block, Fold, Section, Table, words};
use crate::store::Run;

const MOST_SESSIONS: usize = 500;
/// For each session. A step that differs is listed wherever it stands.
const MOST_STEPS: usize = 500;
const MOST_OUTPUTS: usize = 10;

/// One session in one way of running.
struct Session<'a> {
    findings: &'a Findings,
    trace: &'a Trace,
    samples: Vec<&'a Sample>,
}

pub(super) fn section(run: &Run, analysis: &Analysis) -> Section {
    let mut sessions = sessions(run, analysis);
    if sessions.is_empty() {
        return Section::detail("", []);
    }
    if analysis.fleet.is_some() {
        let added = |it: &Session| {
            it.findings.costs.iter().filter_map(|cost| cost.added).fold(0.0, f64::max)
        };
        let is_whole = |it: &Session| troubles(analysis, it.findings).is_empty();
        sessions.sort_by(|a, b| is_whole(a).cmp(&is_whole(b)).then(added(b).total_cmp(&added(a))));
    }
    let mut blocks = vec![Block::Paragraph(
        "Open a session to see its steps, or to print them. Times are medians inside the sandbox."
            .into(),
    )];
    let mut names = Vec::new();
    for session in sessions.iter().take(MOST_SESSIONS) {
        let Findings { trace, labels, .. } = session.findings;
        let name = if names.contains(trace) { words::labels(labels) } else { trace.clone() };
        names.push(name.clone());
        blocks.push(Block::Fold(fold(run, analysis, session, name)));
    }
    if sessions.len() > MOST_SESSIONS {
        let more = count(sessions.len() - MOST_SESSIONS, "more session");
        blocks.push(Block::Paragraph(format!("The JSON report has the findings on {more}.")));
    }
    Section::detail("Sessions and their steps", blocks)
}

fn sessions<'a>(run: &'a Run, analysis: &'a Analysis) -> Vec<Session<'a>> {
    let of_folder: HashMap<_, _> =
        run.sessions.iter().map(|it| (run.session_name(it), it)).collect();
    let session = |findings: &'a Findings| {
        if let Some(taken) = of_folder.get(findings.trace.as_str()) {
            let samples = taken.samples.iter().collect();
            return Some(Session { findings, trace: taken.trace.as_ref()?, samples });
        }
        let is_own =
            |it: &&Sample| it.workload == findings.workload && it.reading.labels == findings.labels;
        let samples = run.samples.iter().filter(is_own).collect();
        Some(Session { findings, trace: run.traces.get(&findings.trace)?, samples })
    };
    analysis.replay.iter().filter_map(session).collect()
}

/// What is wrong with a session, each as a clause.
fn troubles(analysis: &Analysis, findings: &Findings) -> Vec<String> {
    let mut found = Vec::new();
    if !findings.fidelity.trusted {
        found.push("not a faithful replay".to_owned());
    }
    let baseline = &findings.costs[0].runtime;
    for arm in findings.costs.iter().map(|cost| &cost.runtime) {
        let broken = findings.agreement.broken_by(arm, baseline).len();
        if broken > 0 {
            found.push(format!("{arm} loses {}", count(broken, "step")));
        }
        let own = analysis.failures.iter().filter(|it| it.runtime == *arm && !it.warmup);
        let mut own =
            own.filter(|it| it.workload == findings.workload && it.labels == findings.labels);
        found.extend(own.next().map(|it| format!("{arm} failed: {}", words::brief(&it.cause))));
    }
    found
}

fn fold(run: &Run, analysis: &Analysis, session: &Session, name: String) -> Fold {
    let Session { findings, trace, samples } = session;
    let arms = findings.costs.iter().map(|cost| cost.runtime.as_str());
    let arms = arms.filter(|arm| !run.manifest.protocol.is_control(arm)).collect_vec();
    let steps = findings.list_steps(trace, samples, &arms);

    let mut table = Table::new(&[">Step", "Command"]);
    for arm in &arms {
        table.add_column(&format!(">{arm}"));
    }
    for step in steps.iter().filter(|step| step.step <= MOST_STEPS || differs(step)) {
        let mut row = vec![step.step.to_string(), step.command.clone()];
        row.extend(step.arms.iter().map(|arm| arm.as_ref().map_or(words::MISSING.into(), cell)));
        table.rows.push(row);
    }
    let unlisted = steps.len() - table.rows.len();
    let mut blocks = vec![Block::Table(table)];
    if unlisted > 0 {
        blocks.push(Block::Paragraph(format!("It has {}.", count(unlisted, "more step"))));
    }
    for step in steps.iter().filter(|step| differs(step)).take(MOST_OUTPUTS) {
        blocks.extend(outputs(run, step, &arms));
    }
    let mut summary = vec![count(findings.steps, "step")];
    summary.extend(troubles(analysis, findings));
    let differing = steps.iter().filter(|step| differs(step)).count();
    summary.extend((differing > 0).then(|| format!("a difference in {differing}")));
    Fold { name, summary: summary.join("; "), blocks }
}

fn differs(step: &ListedStep) -> bool {
    step.arms.iter().flatten().any(|arm| arm.differs)
}

fn cell(step: &StepInArm) -> String {
    let mut parts = vec![Unit::Seconds.of(step.seconds).to_string()];
    match step.ending.exit_code {
        None => parts.push("timed out".into()),
        Some(0) => {}
        Some(code) => parts.push(format!("exit {code}")),
    }
    if step.differs {
        parts.push("differs".into());
    }
    parts.join(", ")
}

/// Those of the baseline, and of each arm that differs from it.
fn outputs(run: &Run, step: &ListedStep, arms: &[&str]) -> Vec<Block> {
    let mut blocks = vec![Block::Heading(format!("Step {}: {}", step.step, step.command))];
    for (place, (name, own)) in arms.iter().zip(&step.arms).enumerate() {
        let Some(own) = own.as_ref().filter(|own| own.differs || place == 0) else { continue };
        let ended = match own.ending.exit_code {
            Some(code) => format!("exit {code}{}", own.ending.parts_in_words()),
            None => "a time-out".to_owned(),
        };
        let place = format!("Under {name}, with {ended}");
        match own.output.as_ref().filter(|_| !run.manifest.redacted) {
            Some(output) if output.is_empty() => {
                blocks.extend(last_lines(&format!("{place},"), output))
            }
            Some(output) => blocks.extend(last_lines(&place, output)),
            None => blocks.push(Block::Paragraph(format!("{place}; the output was not kept."))),
        }
    }
    blocks
}
