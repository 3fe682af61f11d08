//! The report on other people's measurements, which come with no host and no protocol.

use std::collections::HashMap;
use std::thread::available_parallelism;

use anyhow::Result;
use itertools::Itertools;
use serde_json::json;

use super::csv::cell;
use super::sections::{Notes, comparison_blocks, plots};
use super::{Block, Document, Format, Section, html, json, markdown, terminal, words};
use crate::analysis::{Comparison, Group, mark_control, mark_misleading_pss};
use crate::base::parallel;
use crate::dataset::Dataset;
use crate::model::Metric;
use crate::protocol::{Protocol, Statistics};

pub struct Report<'a> {
    data: &'a Dataset,
    /// One for each of the dataset's entries.
    groups: Vec<Group>,
    /// Those of each group in turn.
    comparisons: Vec<Comparison>,
    rules: &'a Statistics,
}

impl<'a> Report<'a> {
    pub fn new(data: &'a Dataset, protocol: &'a Protocol) -> Self {
        let rules = &protocol.statistics;
        let groups = data.groups();
        let mut comparisons = Vec::new();
        for (entry, own) in data.entries.iter().zip(compare_all(&groups, rules)) {
            for mut comparison in own {
                for doubt in data.doubts(entry, &comparison.runtime) {
                    comparison.doubt(doubt);
                }
                if entry.is_mixed {
                    comparison.ratio = None;
                    comparison.difference = None;
                    comparison.ci_low = None;
                    comparison.ci_high = None;
                }
                comparisons.push(comparison);
            }
        }
        if let Some(control) = &protocol.control {
            mark_control(&mut comparisons, control, rules);
        }
        mark_misleading_pss(&mut comparisons);
        Self { data, groups, comparisons, rules }
    }

    /// Each group's comparisons.
    fn by_group(&self) -> Vec<Vec<&Comparison>> {
        let mut rest = self.comparisons.iter();
        let own = |group: &Group| rest.by_ref().take(group.series.len() - 1).collect();
        self.groups.iter().map(own).collect()
    }

    pub fn render(&self, format: Format) -> Result<String> {
        Ok(match format {
            Format::Table => terminal::render(&self.document()),
            Format::Markdown => markdown::render(&self.document(), None),
            Format::Html => html::render(&self.document()),
            Format::Json => {
                let warning = |note| json!({"kind": "input", "message": note});
                let report = json!({
                    "format": json::FORMAT,
                    "comparisons": self.comparisons,
                    "not_measured": [],
                    "statistics": self.rules,
                    "warnings": self.data.notes.iter().map(warning).collect_vec(),
                });
                serde_json::to_string_pretty(&report)? + "\n"
            }
            Format::Csv => self.csv()?,
        })
    }

    pub fn document(&self) -> Document {
        let all = self.comparisons.iter().collect_vec();
        let mut notes = Notes::default();
        let findings = all.iter().filter(|c| !c.control).map(|c| finding(c, &mut notes)).collect();
        let forest = plots::forest(&all, |c| words::variant(&c.workload, &c.labels), self.rules);
        let opening = [Block::List(findings)].into_iter().chain(notes.block()).chain(forest);
        let mut sections = Vec::new();
        if !self.data.notes.is_empty() {
            sections.push(Section::main("Warnings", [Block::List(self.data.notes.clone())]));
        }
        sections.push(Section::detail("Findings", opening));
        sections.extend(self.workload_sections());
        sections.push(Section::main("Method", vec![Block::Paragraph(self.method())]));
        let baseline = &self.data.runtimes[self.data.baseline];
        Document { title: format!("Compared with {baseline}"), sections }
    }

    fn workload_sections(&self) -> Vec<Section> {
        let by_group = self.by_group();
        let title = |group: &Group| words::variant(&group.subject.workload, &group.subject.labels);
        let titles = self.groups.iter().map(title).collect_vec();
        let places_of = titles.iter().zip(0_usize..).into_group_map();
        let mut sections = Vec::new();
        for title in titles.iter().unique() {
            let places = &places_of[title];
            let comparisons =
                places.iter().flat_map(|place| &by_group[*place]).copied().collect_vec();
            let mut blocks = comparison_blocks(&comparisons, self.rules);
            if comparisons.is_empty() {
                blocks.push(Block::Paragraph("Only the baseline has samples.".to_owned()));
            }
            for &place in places {
                let is_doubted = by_group[place].iter().any(|it| !it.standing.is_clear());
                let variant = plots::Variant { number: place + 1, name: title, is_doubted };
                blocks.extend(plots::samples(&variant, &self.groups[place]));
            }
            sections.push(Section::main(title, blocks));
        }
        sections
    }

    fn method(&self) -> String {
        let Statistics { resamples, seed, min_samples, slower_above, .. } = self.rules;
        let [low, high] = self.rules.comparable_within;
        format!(
            "Each ratio is of medians, with a {} percentile bootstrap interval from {resamples} \
             resamples, seed {seed}. Slower means a ratio above {slower_above} with an interval \
             above 1, and faster means the reverse. Comparable means an interval within {low} to \
             {high}. A verdict needs {min_samples} valid samples on each side. Failed runs are \
             counted but left out of the figures, and a side that has any is never called faster \
             or comparable. A higher rate is faster, and a figure with no unit is taken for a \
             time unless its name suggests otherwise. The file does not say whether the runtimes \
             took turns; if they did not, a drift of the host looks like a difference.",
            words::confidence(self.rules)
        )
    }

    /// The columns of a run's CSV that any data has. A comparison's standing and warnings are in
    /// the first row of its runtime, and the warnings about the input in the first row of all.
    fn csv(&self) -> Result<String> {
        let mut unwritten = HashMap::new();
        for (entry, comparisons) in self.by_group().into_iter().enumerate() {
            unwritten.extend(comparisons.into_iter().map(|it| ((entry, &it.runtime), it)));
        }
        let mut notes = self.data.notes.iter();

        let mut writer = ::csv::Writer::from_writer(Vec::new());
        let titles =
            "workload metric runtime value unit labels round counted status warnings standing";
        writer.write_record(titles.split(' '))?;
        for row in &self.data.rows {
            let entry = &self.data.entries[row.entry];
            let subject = &entry.subject;
            let runtime = &self.data.runtimes[row.runtime];
            let labels =
                subject.labels.iter().map(|(key, value)| format!("{key}={value}")).join(";");
            let status = row.value.err().map(serde_json::to_value).transpose()?;
            let unit = match &entry.unknown_unit {
                Some(text) => cell(text).into(),
                None => serde_json::to_value(subject.unit)?,
            };
            let comparison = unwritten.remove(&(row.entry, runtime));
            let own_warnings = comparison.iter().flat_map(|it| &it.warnings).map(|it| &it.message);
            let warnings = notes.by_ref().chain(own_warnings).join(" ");
            let standing = comparison.map(|it| &it.standing).filter(|it| !it.is_clear());
            let standing = standing.map(serde_json::to_string).transpose()?.unwrap_or_default();
            writer.serialize((
                cell(&subject.workload),
                cell(&subject.metric),
                cell(runtime),
                row.value.ok(),
                unit,
                cell(&labels),
                row.round,
                row.value.is_ok(),
                status.unwrap_or("ok".into()),
                cell(&warnings),
                cell(&standing),
            ))?;
        }
        Ok(String::from_utf8(writer.into_inner()?)?)
    }
}

/// Each group's comparisons, on all CPUs. Groups of the same lengths share their draws, and so they
/// are taken one after another.
fn compare_all(groups: &[Group], rules: &Statistics) -> Vec<Vec<Comparison>> {
    let lengths = |group: &Group| group.series.iter().map(|it| it.points.len()).collect_vec();
    let by_length = groups.iter().enumerate().sorted_by_cached_key(|(_, group)| lengths(group));
    let threads = available_parallelism().map_or(1, usize::from);
    let mut compared =
        parallel::map(by_length, threads, |(place, group)| (place, group.comparisons(rules)));
    compared.sort_by_key(|(place, _)| *place);
    compared.into_iter().map(|(_, comparisons)| comparisons).collect()
}

fn finding(comparison: &Comparison, notes: &mut Notes) -> String {
    let Comparison { runtime, workload, labels, metric, failed, .. } = comparison;
    let interval = comparison.interval().filter(|_| !comparison.standing.is_void());
    let estimate = interval.map(|_| format!(", {}", words::estimate(comparison)));
    let failed = (*failed > 0).then(|| format!("; {failed} failed"));
    format!(
        "{runtime} in {}, {}: {}{}{}{}.",
        words::variant(workload, labels),
        Metric::title(metric),
        words::verdict(comparison),
        estimate.unwrap_or_default(),
        failed.unwrap_or_default(),
        notes.marks(&comparison.warnings)
    )
}
