//! The general checks: a table of checks against arms, with the errors that were seen.

use std::cmp::Reverse;

use itertools::Itertools;

use crate::analysis::Analysis;
use crate::analysis::answer::{Answer, CheckTally};
use crate::analysis::compat::{Finding, was_reached};
use crate::base::text::{count, sentence};
use crate::model::{Check, Isolation};
use crate::protocol::{Arm, Protocol};
use crate::report::{Block, Section, Table, words};
use crate::store::Run;

const MEANING: &str = "Only a check that works under the baseline and fails in a runtime is held \
    against that runtime, and marked FAILS. The programs named rely on what was checked, and some \
    of their versions fall back to another way. They were not run.";
const KNOWN_MEANING: &str =
    " \"Known in gVisor\" lists the releases on which the check has been seen to fail before.";

/// In the answer of a run that has only checks.
const CHECKS_LISTED: usize = 8;

/// Unless `whole`, the checks that work everywhere are only counted.
pub(super) fn sections(run: &Run, analysis: &Analysis, whole: bool) -> Vec<Section> {
    let reached = analysis.compatibility.iter().filter(|finding| was_reached(run, finding));
    let reached = reached.cloned().collect_vec();
    let workloads = reached.chunk_by(|a, b| a.workload == b.workload).collect_vec();
    let mut sections = Vec::new();
    for findings in &workloads {
        let title = match workloads.len() {
            1 => "General checks".to_owned(),
            _ => format!("General checks in {}", findings[0].workload),
        };
        sections.push(Section::main(title, blocks(&run.manifest.protocol, findings, whole)));
    }
    sections
}

/// For a run that has only checks.
pub(super) fn answer_sentences(answer: &Answer) -> String {
    answer.checks.iter().map(|tally| in_words(tally, &answer.baseline)).join(" ")
}

/// For the same: the checks that fail in the most arms, and the programs that rely on them.
pub(super) fn answer_table(analysis: &Analysis) -> Vec<Block> {
    let gaps = analysis.compatibility.iter().filter(|finding| finding.gap).collect_vec();
    let by_check = gaps.chunk_by(|a, b| a.check == b.check);
    let by_check = by_check.sorted_by_key(|arms| Reverse(arms.len())).collect_vec();
    let mut table = Table::new(&["Check", "Fails under", "Relied on by"]);
    for arms in by_check.iter().take(CHECKS_LISTED) {
        let names = words::some_of(arms.iter().map(|it| it.runtime.clone()).collect(), 3);
        table.rows.push(vec![arms[0].check.clone(), names, arms[0].breaks.join("; ")]);
    }
    table.drop_empty_columns();
    let mut blocks = Vec::from_iter(table.block());
    if by_check.len() > CHECKS_LISTED {
        blocks.push(Block::Note("The full report has the other checks that fail.".into()));
    }
    blocks
}

fn in_words(tally: &CheckTally, baseline: &str) -> String {
    let all = count(tally.checks, "check");
    let found = match tally.failing.len() {
        0 => format!("none of {all} is known to fail where {baseline} passes"),
        1 => format!("1 of {all} fails where {baseline} passes"),
        gaps => format!("{gaps} of {all} fail where {baseline} passes"),
    };
    let found = match tally.open {
        0 => found,
        open if open == tally.checks => format!("none of {all} could be checked"),
        open => format!("{found}, and {open} could not be checked"),
    };
    format!("Under {}, {found}.", tally.runtime)
}

fn blocks(protocol: &Protocol, findings: &[Finding], whole: bool) -> Vec<Block> {
    let baseline = protocol.baseline.as_str();
    let arms = findings.iter().map(|it| it.runtime.as_str()).unique().collect_vec();
    let tallies = arms.iter().map(|arm| in_words(&CheckTally::of(arm, findings), baseline));
    let mut blocks = Vec::from_iter(Block::list(tallies));

    let mut rows = findings.chunk_by(|a, b| a.check == b.check).collect_vec();
    rows.sort_by_key(|row| (!row.iter().any(|found| found.gap), works_everywhere(row)));
    let (fine, troubled): (Vec<_>, Vec<_>) = rows.iter().partition(|row| works_everywhere(row));
    let shown = if whole { &rows } else { &troubled };
    if !shown.is_empty() {
        let is_shown = |arm: &&Arm| arm.name == baseline || arms.contains(&arm.name.as_str());
        let has_gvisor =
            protocol.arms.iter().filter(is_shown).any(|arm| arm.isolation == Isolation::Gvisor);
        blocks.push(Block::Table(matrix(baseline, &arms, shown, has_gvisor)));
        let known = if has_gvisor { KNOWN_MEANING } else { "" };
        blocks.push(Block::Paragraph(format!("{MEANING}{known}")));
    }
    if !whole && !fine.is_empty() {
        let names = words::list(fine.iter().map(|row: &&[Finding]| &row[0].check));
        blocks.push(Block::Paragraph(format!("These work everywhere: {names}.")));
    }
    if !troubled.is_empty() {
        blocks.push(Block::Heading("What was seen".to_owned()));
        blocks.extend(Block::list(troubled.iter().map(|row| seen(baseline, row, whole))));
    }
    blocks
}

fn works_everywhere(row: &[Finding]) -> bool {
    row.iter().all(|it| it.works == Some(true) && it.baseline_works == Some(true))
}

fn matrix(baseline: &str, arms: &[&str], rows: &[&[Finding]], has_gvisor: bool) -> Table {
    let mut table =
        Table::new(&[&["Check", baseline], arms, &["Relied on by", "Known in gVisor"]].concat());
    for row in rows {
        let first = &row[0];
        let mut cells = vec![first.check.clone(), words::works(first.baseline_works).to_owned()];
        cells.extend(
            row.iter().map(|it| if it.gap { "FAILS" } else { words::works(it.works) }.into()),
        );
        cells.push(first.breaks.join("; "));
        cells.push(if has_gvisor { first.seen_failing_on.join(", ") } else { String::new() });
        table.rows.push(cells);
    }
    table.drop_empty_columns();
    table
}

/// Arms that saw the same share a sentence.
fn seen(baseline: &str, row: &[Finding], whole: bool) -> String {
    let first = &row[0];
    let mut details = vec![(baseline, &first.baseline_detail)];
    details.extend(row.iter().map(|it| (it.runtime.as_str(), &it.detail)));
    details.retain(|(_, detail)| !detail.is_empty());
    let check = Check::named(&first.check).filter(|_| whole);
    let about = check.map(|check| format!(" ({}; see {})", check.tries, check.report));
    let mut text = format!("{}{}.", first.check, about.unwrap_or_default());
    for detail in details.iter().map(|(_, detail)| detail).unique() {
        let arms = details.iter().filter(|(_, own)| own == detail).map(|(arm, _)| arm);
        text += &format!(" Under {}, {}", words::list(arms), sentence(detail));
    }
    text
}
