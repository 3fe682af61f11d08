//! A section for each workload, with every metric.

use itertools::Itertools;

use super::{comparison_blocks, plots};
use crate::analysis::answer::not_reached;
use crate::analysis::{Analysis, Comparison};
use crate::base::text::count;
use crate::model::Metric;
use crate::protocol::Workload;
use crate::report::{Block, Section, words};
use crate::store::Run;

pub(super) fn sections(run: &Run, analysis: &Analysis) -> Vec<Section> {
    let workloads = run.manifest.protocol.workloads.iter();
    let general = workloads.filter(|it| it.is_compared() && !super::fleet::is_replay_of(run, it));
    let not_reached = not_reached(run);
    let reached = general.filter(|workload| !not_reached.contains(&workload.name.as_str()));
    reached
        .map(|workload| Section::detail(&workload.name, blocks(run, analysis, workload)))
        .collect()
}

fn blocks(run: &Run, analysis: &Analysis, workload: &Workload) -> Vec<Block> {
    let own: Vec<&Comparison> =
        analysis.comparisons.iter().filter(|c| c.workload == workload.name).collect();
    let mut blocks = vec![Block::Paragraph(introduction(run, analysis, workload))];
    if own.is_empty() {
        blocks.push(Block::Paragraph("This run has nothing to compare in it.".to_owned()));
        return blocks;
    }
    for variant in own.chunk_by(|a, b| a.labels == b.labels) {
        let labels = analysis.telling_labels(&workload.name, &variant[0].labels);
        if !labels.is_empty() {
            blocks.push(Block::Heading(words::variant(&workload.name, &labels)));
        }
        // The control's totals show the noise; its parts would only lengthen the table.
        let is_part = |metric: &String| Metric::is_part(metric) || *metric == Metric::FixedTime;
        let shown = variant.iter().filter(|c| !(c.control && is_part(&c.metric))).copied();
        blocks.extend(comparison_blocks(&shown.collect_vec(), &run.manifest.protocol.statistics));
    }
    blocks.extend(plots::workload(analysis, workload));
    blocks
}

fn introduction(run: &Run, analysis: &Analysis, workload: &Workload) -> String {
    let mut sentences = Vec::from_iter(workload.description.as_deref().map(words::sentence));
    sentences.extend(workload.kind.describe().introduction);
    let rounds = run.stopped_after(&workload.name).unwrap_or(workload.rounds);
    let mut facts = vec![count(rounds as usize, "round")];
    if let Some(group) = analysis.groups_of(&workload.name).next() {
        let varying = analysis.telling_labels(&workload.name, &group.subject.labels);
        let same = group.subject.labels.iter().filter(|(key, _)| !varying.contains_key(*key));
        facts.extend(same.map(|(key, value)| format!("{key}: {value}")));
    }
    sentences.push(format!("{}.", facts.join("; ")));
    if analysis.groups_of(&workload.name).any(|group| group.subject.metric == Metric::Throughput) {
        sentences.push("Throughput is work finished per hour: a ratio below 1 is slower.".into());
    }
    sentences.join(" ")
}
