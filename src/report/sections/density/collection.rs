//! The section on collecting statistics: the four modes side by side, and what they say about
//! pacing the calls and about asking the sandboxes directly.

use super::bounded;
use crate::analysis::density::{CollectionCost, Findings, Mode};
use crate::analysis::{Comparison, Verdict};
use crate::base::units::{Quantity, Unit};
use crate::protocol::{self, DensityMetric, Statistics};
use crate::report::sections::Notes;
use crate::report::{Block, Table, words};

const WHO_PAYS: &str = "This emulates, with idle sandboxes, what gVisor's containerd shim does under \
    Kubernetes: it starts runsc events --stats for every request for statistics. The node pays for \
    that, outside any sandbox's limits, wherever the kubelet or a monitoring agent asks containerd. \
    Docker with runsc as a plain runtime reads the host's cgroups instead, and does not pay it.";

/// The metrics that the table shows, each with its title.
const ROWS: &[(DensityMetric, &str)] = &[
    (DensityMetric::NodeCpu, "node CPU, mean"),
    (DensityMetric::NodeCpuP50, "node CPU, p50"),
    (DensityMetric::NodeCpuP95, "node CPU, p95"),
    (DensityMetric::NodeCpuUser, "node CPU, user"),
    (DensityMetric::NodeCpuSystem, "node CPU, system"),
    (DensityMetric::Forks, "forks and new threads"),
    (DensityMetric::ContextSwitches, "context switches"),
    (DensityMetric::Load1Max, "highest load1"),
    (DensityMetric::RunnableMax, "most runnable tasks"),
    (DensityMetric::Calls, "calls due"),
    (DensityMetric::Subprocesses, "subprocesses started"),
    (DensityMetric::Overlap, "greatest overlap"),
    (DensityMetric::CallP50, "call latency, p50"),
    (DensityMetric::CallP95, "call latency, p95"),
    (DensityMetric::CallerCpu, "caller's CPU per call"),
    (DensityMetric::Missed, "missed samples"),
    (DensityMetric::Fallbacks, "fallbacks"),
];

pub(super) fn blocks(
    findings: &Findings,
    settings: &protocol::Collection,
    rules: &Statistics,
) -> Vec<Block> {
    let mut blocks = Vec::new();
    for collection in &findings.collections {
        let CollectionCost { runtime, sandboxes, modes, .. } = collection;
        blocks.push(Block::Heading(format!("{runtime}, {sandboxes} running")));
        for doubt in collection.standing.doubts() {
            blocks.push(Block::Warning(doubt.message.clone()));
        }
        for mode in modes {
            blocks.extend(warnings(mode, settings, rules).into_iter().map(Block::Warning));
        }
        let mut notes = Notes::default();
        blocks.push(Block::List(conclusions(collection, &mut notes)));
        blocks.extend(notes.block());
        blocks.push(Block::Table(table(collection)));
    }
    if !blocks.is_empty() {
        blocks.insert(0, Block::Paragraph(WHO_PAYS.to_owned()));
        blocks.push(Block::Paragraph(format!(
            "Calls per sandbox: {} every {}, in windows of {}; paced and direct calls go {} at a \
             time. Counts are sums and peaks are the greatest over all windows. Other figures are \
             medians over windows, and the {} intervals resample whole windows. load1 looks back \
             about a minute, so it carries over from the window before.",
            settings.sweeps,
            Quantity::from(settings.interval),
            Quantity::from(settings.window),
            settings.at_once,
            words::confidence(rules),
        )));
    }
    for ramp in &findings.ramps {
        if let Some(why) = &ramp.no_collection {
            blocks.push(Block::Paragraph(format!("Not measured for {}: {why}.", ramp.runtime)));
        }
    }
    blocks
}

fn table(collection: &CollectionCost) -> Table {
    let mut table = Table::new(&["Collector", "windows"]);
    for (_, title) in ROWS {
        table.add_column(title);
    }
    for mode in &collection.modes {
        let mut row = vec![mode.collector.name().to_owned(), mode.windows.to_string()];
        for (metric, _) in ROWS {
            let figure = mode.figures.get(metric.name());
            row.push(figure.map_or(words::MISSING.to_owned(), Quantity::to_string));
        }
        table.rows.push(row);
    }
    table.turned()
}

fn conclusions(collection: &CollectionCost, notes: &mut Notes) -> Vec<String> {
    let mut lines = Vec::new();
    for mode in &collection.modes {
        let Some(cost) = mode.above_floor else { continue };
        let doubt = match cost.ci_low {
            None => "; too few windows for an interval",
            Some(_) if !cost.is_above_zero() => ", which is within the noise",
            Some(_) => "",
        };
        let name = mode.collector.name();
        let cost = bounded(cost, Unit::Cores);
        lines.push(format!("CPU added by collecting, {name}: {cost}{doubt}."));
    }
    // Two modes that both fill the CPUs look alike, whatever they cost.
    let is_full = |name: &str| {
        collection.modes.iter().any(|mode| mode.saturated && mode.collector.name() == name)
    };
    for paced in &collection.pacing {
        let is_node_cpu = paced.unit == Unit::Fraction;
        let both_full = is_full(&paced.runtime) && is_full(&paced.baseline);
        if !(is_node_cpu && both_full) {
            lines.extend(pacing(paced, notes));
        }
    }
    if collection.direct.ratio.is_some() {
        let estimate = words::estimate(&collection.direct);
        lines.push(format!(
            "A direct call costs its caller {estimate} the CPU of a paced subprocess{}.",
            notes.marks(&collection.direct.warnings)
        ));
    }
    if lines.is_empty() {
        lines.push("There is nothing to compare at this count.".to_owned());
    }
    lines
}

/// What pacing did to one metric, or nothing if either mode lacks that metric.
fn pacing(paced: &Comparison, notes: &mut Notes) -> Option<String> {
    paced.difference?;
    let (_, figure) = ROWS.iter().find(|(metric, _)| paced.metric == *metric)?;
    let effect = match paced.verdict {
        Verdict::Faster => "Pacing helped",
        Verdict::Slower => "Pacing made it worse",
        Verdict::Comparable => "Pacing made no difference",
        Verdict::Inconclusive if paced.standing.lost().any() => "Too much failed to judge pacing",
        Verdict::Inconclusive if paced.withheld => "The host was too disturbed to judge pacing",
        Verdict::Inconclusive => "Pacing made no clear difference",
        Verdict::TooFewSamples => "Too few windows to judge pacing",
    };
    let estimate = words::estimate(paced);
    let marks = notes.marks(&paced.warnings);
    Some(format!("{effect} ({figure}): {estimate} compared with bulk{marks}."))
}

fn warnings(mode: &Mode, settings: &protocol::Collection, rules: &Statistics) -> Vec<String> {
    let name = mode.collector.name();
    let mut warnings = Vec::new();
    if let Some(stop) = &mode.stopped {
        warnings.push(format!(
            "The guard stopped a window of {name}, which is left out: {}.",
            stop.reason
        ));
    }
    if let Some(missed) = mode.value(DensityMetric::Missed).filter(|missed| *missed > 0.0) {
        let first = mode.first_error.as_ref().map(|error| format!(" The first error: {error}."));
        warnings.push(format!(
            "{name} missed {missed} calls, so its CPU understates the cost of making all.{}",
            first.unwrap_or_default()
        ));
    }
    if mode.saturated {
        warnings.push(format!(
            "The host's CPUs were full in the windows of {name}, so their CPU figures are a lower \
             bound."
        ));
    }
    // A window is too long once its overrun could change a verdict.
    let longest = settings.window.as_secs_f64() * rules.comparable_within[1];
    if let Some(duration) = mode.value(DensityMetric::Duration)
        && duration > longest
    {
        warnings.push(format!(
            "The windows of {name} ran for {}, until their last calls ended, so its means are spread \
             over more time than the protocol gives them.",
            Unit::Seconds.of(duration)
        ));
    }
    warnings
}
