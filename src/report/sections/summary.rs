//! The main figures in one table: a row per runtime for a page, a row per result for a terminal.

use itertools::Itertools;

use super::comparisons::verdict_with_outlook;
use super::{Notes, setting};
use crate::analysis::answer::uses_much_more_cpu;
use crate::analysis::{Analysis, Comparison, Group, Subject, Verdict};
use crate::base::units::Unit;
use crate::model::{Labels, Metric};
use crate::protocol::Topic;
use crate::report::{Block, Table, words};
use crate::store::Run;

/// Each variant's leading metric. An idle sandbox's footprint comes with its PSS and its CPU.
pub(super) fn headline_groups<'a>(run: &Run, analysis: &'a Analysis) -> Vec<&'a Group> {
    headlines_with(run, analysis, |subject| subject.metric == Metric::IdleCpu)
}

/// `also` picks further subjects.
fn headlines_with<'a>(
    run: &Run,
    analysis: &'a Analysis,
    also: impl Fn(&Subject) -> bool,
) -> Vec<&'a Group> {
    let mut shown = Vec::new();
    for groups in analysis.groups.chunk_by(|a, b| a.subject.same_variant(&b.subject)) {
        let with_pss = groups[0].subject.metric == Metric::Footprint;
        shown.push(&groups[0]);
        shown.extend(groups[1..].iter().filter(|group| {
            stands_alone(run, &group.subject)
                || also(&group.subject)
                || (with_pss && group.subject.metric == Metric::Pss)
        }));
    }
    shown
}

/// Whether it is a result of its own, for which its workload's leading metric does not stand.
pub(super) fn stands_alone(run: &Run, subject: &Subject) -> bool {
    let topic = run.manifest.protocol.workload(&subject.workload).map(|it| it.kind.facts().topic);
    matches!(topic, Some(Topic::Lifecycle | Topic::Network)) && subject.metric != Metric::Failures
}

/// What a reader calls one metric of one variant.
pub(super) fn title(analysis: &Analysis, workload: &str, labels: &Labels, metric: &str) -> String {
    let variant = analysis.variant(workload, labels);
    match Metric::named(metric) {
        Some(Metric::HostTime) => variant,
        _ => format!("{variant}, {}", Metric::title(metric)),
    }
}

pub(super) fn by_runtime(run: &Run, analysis: &Analysis) -> Vec<Block> {
    let manifest = &run.manifest;
    let protocol = &manifest.protocol;
    let groups = headline_groups(run, analysis);
    let mut table = Table::new(&["Runtime", "Isolation"]);
    for Subject { workload, labels, metric, .. } in groups.iter().map(|group| &group.subject) {
        table.add_column(&format!(">{}", title(analysis, workload, labels, metric)));
    }
    let mut notes = Notes::default();
    for arm in manifest.arms.iter().sorted_by_key(|arm| arm.name != protocol.baseline) {
        let wrap = super::sandboxes::wrap_in_words(arm);
        let isolation = wrap.unwrap_or_else(|| setting::isolation(protocol, arm));
        let mut row = vec![arm.name.clone(), isolation];
        for Group { subject, series } in &groups {
            let is_left_out = manifest.leaves_out(&arm.name, &subject.workload);
            row.push(match analysis.comparisons_of(subject).find(|c| c.runtime == arm.name) {
                Some(comparison) => cell(comparison) + &notes.marks(&comparison.warnings),
                None if arm.name == protocol.baseline && !is_left_out => {
                    words::value(series[0].median(), subject.unit)
                }
                None => "not measured".to_owned(),
            });
        }
        table.rows.push(row);
    }
    for name in super::losses::missing_arms(run) {
        let claimed = protocol.arm(name).map_or("", |arm| setting::kind(arm.isolation));
        let mut row = vec![name.to_owned(), claimed.to_owned()];
        row.extend(groups.iter().map(|_| "not measured".to_owned()));
        table.rows.push(row);
    }
    // With that many results, a column for each would not fit on a page.
    let has_many = groups.iter().any(|group| stands_alone(run, &group.subject));
    if has_many {
        table = table.turned();
    }
    let mut blocks = notes.under(table);
    blocks.extend(setting::programs::note(&run.manifest));
    blocks.extend(super::networks::note(run));
    let medians = format!(
        "Each cell is a median, its ratio to {}'s and the verdict. {}",
        protocol.baseline,
        // Some of those are timed inside the sandbox.
        if has_many { "" } else { "Times are on the host's clock. " }
    );
    let medians = if groups.is_empty() { "" } else { &medians };
    blocks.push(Block::Paragraph(format!(
        "{medians}The table names each kind of isolation, but security is not measured."
    )));
    blocks
}

fn cell(comparison: &Comparison) -> String {
    let median = words::value(comparison.median, comparison.unit);
    let text = match (comparison.verdict, words::void(&comparison.standing)) {
        _ if comparison.n == 0 => "no valid sample".to_owned(),
        (_, Some(why)) => why.to_owned(),
        (Verdict::TooFewSamples, _) => format!("{median}, {}", words::verdict(comparison)),
        _ => format!("{median}, {}, {}", words::effect(comparison), words::verdict(comparison)),
    };
    match comparison.failed {
        0 => text,
        failed => format!("{text}, {failed} failed"),
    }
}

/// Times, memory and idle CPU each have a table, so that the widest figures narrow no others.
pub(super) fn by_workload(run: &Run, analysis: &Analysis) -> Vec<Block> {
    let mut tables = <[Vec<&Group>; 3]>::default();
    let mut notes = Notes::default();
    let also = |subject: &Subject| {
        subject.metric == Metric::IdleCpu
            || subject.metric == Metric::PeakFootprint
            || analysis.comparisons_of(subject).any(uses_much_more_cpu)
    };
    for group in headlines_with(run, analysis, also) {
        match group.subject.unit {
            Unit::Bytes => tables[1].push(group),
            Unit::Cores => tables[2].push(group),
            _ => tables[0].push(group),
        }
    }
    let mut blocks = Vec::new();
    for groups in tables.iter().filter(|groups| !groups.is_empty()) {
        blocks.push(Block::Table(results(run, analysis, groups, &mut notes)));
    }
    if !blocks.is_empty() {
        blocks.extend(notes.block());
        blocks.extend(setting::programs::note(&run.manifest));
        blocks.extend(super::networks::note(run));
    }
    blocks
}

fn results(run: &Run, analysis: &Analysis, groups: &[&Group], notes: &mut Notes) -> Table {
    let protocol = &run.manifest.protocol;
    let interval = format!(">{} interval", words::confidence(&protocol.statistics));
    let effect = words::effect_title(
        groups.iter().flat_map(|group| analysis.comparisons_of(&group.subject)),
    );
    let mut table =
        Table::new(&["Workload", "Runtime", ">n", ">Median", effect, &interval, "Verdict"]);
    let n = |valid: usize, failed: usize| match failed {
        0 => valid.to_string(),
        _ => format!("{valid}/{}", valid + failed),
    };
    for Group { subject, series } in groups {
        let baseline = &series[0];
        let is_left_out = run.manifest.leaves_out(&baseline.runtime, &subject.workload);
        let mut rows = vec![vec![
            baseline.runtime.clone(),
            n(baseline.points.len(), baseline.failed),
            words::value(baseline.median(), subject.unit),
            String::new(),
            String::new(),
            if is_left_out { "not measured" } else { "baseline" }.to_owned(),
        ]];
        for arm in analysis.comparisons_of(subject) {
            rows.push(vec![
                arm.runtime.clone(),
                n(arm.n, arm.failed),
                words::value(arm.median, arm.unit),
                words::effect(arm),
                words::interval(arm),
                verdict_with_outlook(arm) + &notes.marks(&arm.warnings),
            ]);
        }
        // The workload's name takes the first row, and what narrows it the second.
        let labels = words::labels(&analysis.telling_labels(&subject.workload, &subject.labels));
        let detail = [labels, Metric::title(&subject.metric)];
        let detail = detail.iter().filter(|part| !part.is_empty()).join(", ");
        table.add_group(&[&subject.workload, &format!("  {detail}")], rows);
    }
    table
}
