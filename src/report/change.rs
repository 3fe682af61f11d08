//! The report on what changed between two runs.

use anyhow::Result;
use itertools::Itertools;

use super::sections::Notes;
use super::{Block, Document, Section, Table, changed_checks, json, words};
use crate::analysis::answer::not_reached;
use crate::analysis::change::{Change, Gate, Loss, any_compared};
use crate::analysis::compat::{CheckChange, Turn};
use crate::analysis::{Comparison, Doubt, DoubtKind, Verdict, Warning};
use crate::base::text::{count, shorten};
use crate::model::Metric;
use crate::protocol;
use crate::store::Run;

/// Of each list in the answer.
const LINES_LISTED: usize = 10;

pub struct Report<'a> {
    pub old: &'a Run,
    pub new: &'a Run,
    pub changes: Vec<Change>,
    /// All of them, whether they changed or not.
    pub checks: Vec<CheckChange>,
    pub differences: Vec<protocol::Change>,
    pub gate: Option<Gate>,
    pub tolerance: Option<f64>,
}

impl Report<'_> {
    /// Why the gate does not pass, in a line for each cause. Empty if it does, or there is none.
    pub fn trips(&self) -> Vec<String> {
        self.gate.map(|gate| self.trips_of(gate)).unwrap_or_default()
    }

    fn trips_of(&self, gate: Gate) -> Vec<String> {
        let line = |change: &Change| {
            let runtime = &change.runtime;
            let verdict = verdict(change);
            match change.lost {
                None if change.is_of_other_work() => format!("{}: {verdict}", variant(change)),
                Some(Loss::Missing) => format!("{runtime} in {}: {verdict}", self.gone(change)),
                Some(_) => format!("{runtime} in {}: {verdict}", variant(change)),
                None if change.may_be_the_host => {
                    format!("{}: {}, {verdict}", name(change), estimate(change))
                }
                None => format!("{}: {verdict} {}", name(change), estimate(change)),
            }
        };
        let tripped = self.changes.iter().filter(|change| gate.trips_on(change)).map(line);
        let tripped = tripped.map(|line| line.trim_end().to_owned());
        // A gate that could compare nothing has shown nothing, and does not pass.
        let nothing = self.is_empty().then(|| "nothing could be compared".into());
        tripped.chain(changed_checks::trips(&self.checks)).chain(nothing).unique().collect()
    }

    /// Checks that compare do not make up for figures that do not.
    fn is_empty(&self) -> bool {
        if self.has_figures() {
            !any_compared(&self.changes)
        } else {
            !self.checks.iter().any(CheckChange::is_compared)
        }
    }

    /// Whether the runs have a timed workload in common.
    fn has_figures(&self) -> bool {
        self.changes.iter().any(|change| change.old.is_some() && change.new.is_some())
    }

    /// The whole variant, or the one metric where the others are still there.
    fn gone(&self, change: &Change) -> String {
        let mut own = self.changes.iter().filter(|other| other.runtime == change.runtime);
        if own.any(|other| other.subject.same_variant(&change.subject) && other.ci_high.is_some()) {
            return format!("{}, {}", variant(change), Metric::title(&change.subject.metric));
        }
        variant(change)
    }

    /// The change with the largest allowed regression among the ratios, then among each unit's
    /// differences.
    fn worst(&self) -> Vec<(&Change, f64)> {
        let gated = self.changes.iter().filter(|change| !change.control);
        gated
            .filter_map(|change| Some((change, change.worst()?)))
            .sorted_by(|a, b| {
                b.0.ratio.is_some().cmp(&a.0.ratio.is_some()).then(b.1.total_cmp(&a.1))
            })
            .unique_by(|(change, _)| change.ratio.is_none().then_some(change.subject.unit))
            .collect()
    }

    fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        if self.old.manifest.id == self.new.manifest.id && self.old.samples == self.new.samples {
            warnings.push("Both folders hold the same run.".to_owned());
        }
        for (age, run) in [("old", self.old), ("new", self.new)] {
            let emulated = crate::analysis::emulation(&run.manifest.host);
            warnings.extend(emulated.map(|it| format!("About the {age} run: {}", it.message)));
            warnings.extend(unfinished(age, run));
            let workloads = run.manifest.protocol.workloads.iter();
            for workload in workloads.filter(|w| !w.is_compared() && !w.is_checks()) {
                warnings.push(format!("{} is a density workload: not compared.", workload.name));
            }
        }
        for entry in &self.new.manifest.not_measured {
            let was_there = |c: &Change| {
                c.lost == Some(Loss::Missing)
                    && entry.runtime.as_ref().is_none_or(|runtime| *runtime == c.runtime)
                    && entry.workload.as_ref().is_none_or(|name| *name == c.subject.workload)
            };
            if self.changes.iter().any(was_there) {
                let what = entry.what();
                warnings.push(format!("The new run did not measure {what}: {}", entry.reason));
            }
        }
        let moved = self.changes.iter().filter(|c| c.control && c.verdict.differs());
        warnings.extend(moved.map(|change| {
            format!(
                "The control changed, so the host itself may have changed: {}, {}.",
                name(change),
                estimate(change)
            )
        }));
        warnings.into_iter().unique().collect()
    }

    pub fn document(&self) -> Document {
        let old = &self.old.manifest;
        let new = &self.new.manifest;
        let mut opening = self.result();
        opening.extend(self.outlook());
        opening.extend(self.warnings().into_iter().map(Block::Warning));
        if !self.changes.is_empty() {
            let tolerance = self.tolerance.map(|most| format!(" The tolerance is {most}x."));
            opening.push(Block::Paragraph(format!(
                "Old and New are each runtime's ratio to its own run's baseline, or its difference \
                 from it. Change is the new ratio over the old one, with its {} interval.{}",
                words::confidence(&old.protocol.statistics),
                tolerance.unwrap_or_default()
            )));
        }
        let mut sections = vec![Section::answer("", opening)];
        let not_reached = [not_reached(self.old), not_reached(self.new)].concat();
        let reached =
            self.changes.iter().filter(|it| !not_reached.contains(&&*it.subject.workload));
        for title in reached.map(variant).unique() {
            let own = self.changes.iter().filter(|change| variant(change) == title);
            sections.push(Section::main(&title, table(own)));
        }
        sections.extend(changed_checks::section(&self.checks));
        sections.push(Section::main("What else differs", vec![self.difference_table()]));
        Document { title: format!("Overhead in {} against {}", new.id, old.id), sections }
    }

    fn difference_table(&self) -> Block {
        if self.differences.is_empty() {
            return Block::Paragraph(
                "Protocol, traces, host, versions and images are the same.".into(),
            );
        }
        let mut table = Table::new(&["Field", "Old", "New"]);
        let cell = |value: &Option<String>| shorten(value.as_deref().unwrap_or("none"), 80);
        let row = |d: &protocol::Change| vec![d.field.clone(), cell(&d.old), cell(&d.new)];
        table.rows = self.differences.iter().map(row).collect();
        Block::Table(table)
    }

    fn result(&self) -> Vec<Block> {
        let trips = self.trips_of(self.gate.unwrap_or(Gate::Slower));
        if self.gate.is_some() && !trips.is_empty() {
            return vec![Block::Paragraph("The gate failed.".into()), first_few(trips)];
        }
        if self.is_empty() {
            return vec![Block::Warning("Nothing could be compared.".into())];
        }
        let passed = if self.gate.is_some() { "The gate passed. " } else { "" };
        let lead = match self.has_figures() {
            true => format!("{passed}{}", self.tally()),
            false => format!("{passed}{}", changed_checks::result(&self.checks)),
        };
        if !trips.is_empty() {
            let lead = format!("{lead} These got worse, or can no longer be compared:");
            return vec![Block::Paragraph(lead), first_few(trips)];
        }
        if !self.has_figures() {
            return vec![Block::Paragraph(lead)];
        }
        let bounds = self.worst().into_iter().map(|(change, worst)| {
            let amount = match change.ratio {
                Some(_) => words::ratio(worst),
                None => words::signed(worst, change.subject.unit),
            };
            format!("{amount}, for {}", name(change))
        });
        let allowed = "The largest regression that the intervals still allow:".to_owned();
        vec![Block::Paragraph(lead), Block::Paragraph(allowed), Block::List(bounds.collect())]
    }

    /// How the overheads that both runs have came out, in a sentence.
    fn tally(&self) -> String {
        let in_both = self.changes.iter().filter(|it| it.old.is_some() && it.new.is_some());
        let verdicts = in_both.filter(|it| !it.control).map(|it| it.verdict).collect_vec();
        let with = |verdict: Verdict| verdicts.iter().filter(|it| **it == verdict).count();
        let mut clauses = vec![match with(Verdict::Slower) {
            0 => "none is shown to have grown".to_owned(),
            grown => format!("{grown} grew"),
        }];
        for (number, words) in [
            (with(Verdict::Faster), "shrank"),
            (with(Verdict::Comparable), "stayed about the same"),
            (with(Verdict::Inconclusive) + with(Verdict::TooFewSamples), "got no verdict"),
        ] {
            clauses.extend((number > 0).then(|| format!("{number} {words}")));
        }
        format!("Of {}, {}.", count(verdicts.len(), "overhead"), words::list(clauses))
    }

    /// Where a gate cannot tell, for want of rounds.
    fn outlook(&self) -> Vec<Block> {
        let gated = self.changes.iter().filter(|c| !c.control && self.gate.is_some());
        let line = |c: &Change| Some(format!("about {} for {}", c.rounds_needed?, name(c)));
        let needs = gated.filter_map(line).collect_vec();
        if needs.is_empty() {
            return Vec::new();
        }
        let threshold =
            self.tolerance.unwrap_or(self.old.manifest.protocol.statistics.slower_above);
        let lead = format!(
            "There are too few rounds to show or rule out a regression beyond {threshold}x, or \
             beyond the margin of a difference. The rounds that each run needs:"
        );
        vec![Block::Paragraph(lead), first_few(needs)]
    }

    pub fn json(&self) -> Result<String> {
        let worst = self.worst().into_iter().map(|(change, worst)| {
            let Change { subject, runtime, ratio, .. } = change;
            let mut entry = serde_json::json!(subject);
            entry["runtime"] = runtime.as_str().into();
            entry["ratio"] = ratio.map(|_| worst).into();
            entry["difference"] = ratio.is_none().then_some(worst).into();
            entry
        });
        let trips = self.trips();
        let gate = |gate| serde_json::json!({"fail_on": gate, "passed": trips.is_empty(), "causes": trips});
        let report = serde_json::json!({
            "format": json::FORMAT,
            "old": self.old.manifest.id,
            "new": self.new.manifest.id,
            "changes": self.changes,
            "checks": self.checks.iter().filter(|it| it.change != Turn::Unchanged).collect_vec(),
            "tolerance": self.tolerance,
            "differences": self.differences,
            "largest_allowed": worst.collect_vec(),
            "warnings": self.warnings(),
            "gate": self.gate.map(gate),
        });
        Ok(serde_json::to_string_pretty(&report)? + "\n")
    }
}

/// The tables under the answer have the others.
fn first_few(mut lines: Vec<String>) -> Block {
    if lines.len() > LINES_LISTED {
        let rest = lines.split_off(LINES_LISTED).len();
        lines.push(format!("and {rest} more"));
    }
    Block::List(lines)
}

fn unfinished(age: &str, run: &Run) -> Option<String> {
    let names = not_reached(run).into_iter().map(str::to_owned).collect_vec();
    let rest = match names.is_empty() {
        true => String::new(),
        false => format!(", and did not reach {}", words::some_of(names, LINES_LISTED)),
    };
    (!run.is_finished()).then(|| format!("The {age} run is unfinished{rest}."))
}

fn table<'a>(changes: impl Iterator<Item = &'a Change>) -> Vec<Block> {
    let mut table = Table::new(&["Metric", "Runtime", ">Old", ">New", ">Change", "Verdict"]);
    let mut notes = Notes::default();
    let effect =
        |side: &Option<Comparison>| side.as_ref().map_or(words::MISSING.into(), words::effect);
    for change in changes {
        table.rows.push(vec![
            Metric::title(&change.subject.metric),
            change.runtime.clone(),
            effect(&change.old),
            effect(&change.new),
            estimate(change),
            verdict(change) + &notes.marks(&warnings(change)),
        ]);
    }
    notes.under(table)
}

/// Its own doubts, and the warnings of each run but those that its doubts repeat.
fn warnings(change: &Change) -> Vec<Warning> {
    let mut warnings = change.standing.doubts().iter().map(Doubt::warning).collect_vec();
    let repeated = warnings.iter().map(|warning| warning.kind).collect_vec();
    for side in [&change.old, &change.new].into_iter().flatten() {
        warnings.extend(side.warnings.iter().filter(|it| !repeated.contains(&it.kind)).cloned());
    }
    warnings
}

fn variant(change: &Change) -> String {
    words::variant(&change.subject.workload, &change.subject.labels)
}

fn name(change: &Change) -> String {
    format!("{} in {}, {}", change.runtime, variant(change), Metric::title(&change.subject.metric))
}

/// `1.20x [1.15, 1.26]`, or empty where nothing was compared.
fn estimate(change: &Change) -> String {
    let Some(interval) = change.ci_low.zip(change.ci_high) else { return String::new() };
    let Some(value) = change.ratio.or(change.difference) else { return String::new() };
    let notation = words::Notation {
        difference_in: change.ratio.is_none().then_some(change.subject.unit),
        extra_decimals: change.extra_decimals,
    };
    format!("{} {}", notation.effect(value), notation.interval(interval))
}

fn disturbances(change: &Change) -> String {
    let names = [
        (DoubtKind::Steal, "steal time"),
        (DoubtKind::BusyHost, "a busy host"),
        (DoubtKind::FailedControl, "a failed control"),
    ];
    names.iter().filter(|(kind, _)| change.standing.has(*kind)).map(|(_, name)| name).join(" or ")
}

fn verdict(change: &Change) -> String {
    match (change.lost, &change.old, &change.new) {
        (Some(Loss::Failing), _, Some(new)) => match (new.failed, new.baseline_failed) {
            (0, 0) => "failing: more of its work fails than before".to_owned(),
            (0, failed) => format!("failing: {} of the baseline", count(failed, "sample")),
            (failed, _) => format!("failing: {failed} of {}", count(failed + new.n, "sample")),
        },
        (Some(Loss::ShortOfSamples), Some(old), Some(new)) => format!(
            "short of samples: {}, {} before",
            new.n.min(new.baseline_n),
            old.n.min(old.baseline_n)
        ),
        (Some(_), ..) => "missing".to_owned(),
        (None, None, _) => "only in the new run".to_owned(),
        (None, Some(old), None) => old.word_for(Verdict::TooFewSamples).to_owned(),
        _ if change.is_of_other_work() => "inconclusive: the runs did different work".to_owned(),
        _ if change.may_be_the_host && change.within_tolerance != Some(true) => {
            format!("inconclusive: {} could account for it", disturbances(change))
        }
        (None, Some(old), Some(_)) if change.looks_slower && change.verdict != Verdict::Slower => {
            format!("inconclusive: {} in the work that finished", old.word_for(Verdict::Slower))
        }
        (None, Some(old), Some(_)) => match (change.verdict, change.within_tolerance) {
            (Verdict::Inconclusive, Some(true)) => "within the tolerance",
            (Verdict::Comparable, Some(false)) => "not shown to be within the tolerance",
            (verdict, _) => old.word_for(verdict),
        }
        .to_owned(),
    }
}
