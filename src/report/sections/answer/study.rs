//! The answer for a study: its findings and its hypotheses.

use itertools::Itertools;

use super::figures::{FewNotes, baseline_value, cell, effect, picture};
use super::{Body, MOST_ARMS_IN_WORDS};
use crate::analysis::answer::{Answer, Contrast, StudyResult};
use crate::analysis::{Analysis, Verdict};
use crate::base::text::{count, shorten};
use crate::model::Metric;
use crate::protocol::Topic;
use crate::report::sections::{compat, density, hypotheses, summary};
use crate::report::{Block, Table, words};
use crate::store::Run;

const MOST_ROWS: usize = 9;
const MOST_HYPOTHESES: usize = 5;
const MOST_PANELS: usize = 3;
const STATEMENT_WIDTH: usize = 160;
const RESULTS_NAMED: usize = 2;

/// One result, with its name for a reader.
struct Row<'a> {
    name: String,
    result: &'a StudyResult,
}

pub(super) fn body(run: &Run, analysis: &Analysis, answer: &Answer) -> Body {
    let rows = answer.results.iter().map(|result| Row::of(analysis, result)).collect_vec();
    let arms = rows.first().map_or(0, |row| row.result.arms.len());
    let mut paragraphs = Vec::from_iter(density::answer_sentences(analysis));
    let has_verdict = |arm: &usize| rows.iter().any(|row| !row.result.arms[*arm].verdict.is_open());
    let (decided, open): (Vec<_>, Vec<_>) = (0..arms).partition(has_verdict);
    if decided.len() <= MOST_ARMS_IN_WORDS {
        paragraphs.extend(decided.iter().map(|arm| findings(&answer.baseline, &rows, *arm)));
    } else {
        paragraphs.push(decided.iter().map(|arm| tally(&answer.baseline, &rows, *arm)).join(" "));
    }
    if !open.is_empty() {
        let names = words::list(open.iter().map(|arm| &rows[0].result.arms[*arm].runtime));
        paragraphs.push(format!("Nothing is decided for {names}."));
    }
    let is_of_checks = paragraphs.is_empty() && !answer.checks.is_empty();
    if is_of_checks {
        paragraphs.push(compat::answer_sentences(answer));
    }
    if paragraphs.is_empty() {
        paragraphs.push("This run has no result to compare.".into());
    }
    if !answer.not_measured.is_empty() {
        let names = words::some_of(answer.not_measured.clone(), MOST_ARMS_IN_WORDS);
        paragraphs.push(format!("{names} could not be measured on this host."));
    }
    let mut sentences = paragraphs.into_iter().map(Block::Paragraph).collect_vec();
    sentences.extend(Block::list(outcomes(analysis)));

    let mut body = Body { sentences, figures: density::answer_figures(analysis), legend: None };
    if is_of_checks {
        body.figures.extend(compat::answer_table(analysis));
    } else if body.figures.is_empty() && arms > 0 {
        body.figures = table(&answer.baseline, &rows);
        body.figures.extend(bars(&answer.baseline, &rows));
        body.legend = Some(legend(run, &answer.baseline, &rows));
    }
    body
}

impl<'a> Row<'a> {
    fn of(analysis: &Analysis, result: &'a StudyResult) -> Self {
        let name = summary::title(analysis, &result.workload, &result.labels, &result.metric);
        Self { name: words::name(&name), result }
    }

    fn is(&self, topic: Topic, metric: Metric) -> bool {
        self.result.topic == topic && self.result.metric == metric
    }

    /// That of its costliest arm. Work that failed counts for more than any ratio.
    fn weight(&self) -> f64 {
        let weight = |arm: &Contrast| match cost(arm) {
            _ if arm.standing.is_void() || arm.standing.lost().any() => f64::INFINITY,
            None if arm.verdict == Verdict::Slower => f64::MAX,
            cost => cost.unwrap_or_default(),
        };
        self.result.arms.iter().map(weight).fold(0.0, f64::max)
    }
}

/// How many times as costly as the baseline the arm is.
fn cost(arm: &Contrast) -> Option<f64> {
    arm.numbers.ratio.map(|ratio| if arm.more_is_better { ratio.recip() } else { ratio })
}

/// `arm` is a place in each result's arms.
fn findings(baseline: &str, rows: &[Row], arm: usize) -> String {
    let measured = |topic: Topic, metric: Metric| {
        let own = rows.iter().filter(move |row| row.is(topic, metric));
        let own = own.map(move |row| (row, &row.result.arms[arm]));
        own.filter(|(_, it)| it.numbers.ratio.is_some() && it.numbers.interval().is_some())
    };
    let ratio = |contrast: &Contrast| effect(contrast).unwrap_or_default();
    let mut clauses = Vec::new();
    if let Some((_, start)) = measured(Topic::Start, Metric::FirstOutput).next() {
        clauses.push(format!("a new pod takes {} as long to answer", ratio(start)));
    } else if let Some((_, start)) = measured(Topic::Start, Metric::HostTime).next() {
        clauses.push(format!("a container takes {} as long to start and remove", ratio(start)));
    }
    let work = measured(Topic::Work, Metric::HostTime);
    let size = |contrast: &Contrast| contrast.numbers.ratio.unwrap_or_default();
    let work = work.sorted_by(|a, b| size(a.1).total_cmp(&size(b.1)));
    match &work.collect_vec()[..] {
        [] => {}
        [(row, only)] => {
            clauses.push(format!("the work of {} takes {} as long", row.name, ratio(only)))
        }
        [(low_row, low), .., (high_row, high)] => clauses.push(format!(
            "real work takes from {} as long in {} to {} in {}",
            ratio(low),
            low_row.name,
            ratio(high),
            high_row.name
        )),
    }
    if let Some((_, idle)) = measured(Topic::Idle, Metric::Footprint).next() {
        clauses.push(format!("an idle container costs the host {} the memory", ratio(idle)));
    }
    let Some((first, others)) = clauses.split_first() else { return tally(baseline, rows, arm) };
    let name = &rows[0].result.arms[arm].runtime;
    let mut sentences = vec![format!("Under {name}, compared with {baseline}, {first}.")];
    // Every clause starts with a word of ours, which is ASCII.
    sentences.extend(others.iter().map(|it| format!("{}{}.", it[..1].to_uppercase(), &it[1..])));
    sentences.extend(cpu(rows, arm));
    sentences.extend(gaps(rows, arm));
    sentences.join(" ")
}

/// The results have a figure of CPU only where some arm uses much more.
fn cpu(rows: &[Row], arm: usize) -> Option<String> {
    let uses_more = |row: &&Row| {
        let metrics = [Metric::CpuTime, Metric::CpuPerUnit, Metric::IdleCpu];
        metrics.into_iter().any(|metric| row.result.metric == metric)
            && row.result.arms[arm].verdict == Verdict::Slower
    };
    let places =
        rows.iter().filter(uses_more).map(|row| match row.result.metric == Metric::IdleCpu {
            true => "while it sleeps".to_owned(),
            false => format!("in {}", words::name(&row.result.workload)),
        });
    let places = words::some_of(places.unique().collect(), RESULTS_NAMED);
    (!places.is_empty()).then(|| format!("It uses more CPU {places}."))
}

/// What the sentences leave out, so that they are not taken for the whole.
fn gaps(rows: &[Row], arm: usize) -> Option<String> {
    let open = rows.iter().filter(|row| row.result.arms[arm].numbers.interval().is_none());
    let names = words::some_of(open.map(|row| row.name.clone()).collect(), RESULTS_NAMED);
    (!names.is_empty()).then(|| format!("There is no verdict for {names}."))
}

/// For results that have no sentence of their own, and for many arms.
fn tally(baseline: &str, rows: &[Row], arm: usize) -> String {
    let own = rows.iter().map(|row| (row, &row.result.arms[arm])).collect_vec();
    let name = &own[0].1.runtime;
    let costlier = own.iter().filter(|(_, it)| it.verdict == Verdict::Slower).collect_vec();
    let open = own.iter().filter(|(_, it)| it.verdict.is_open()).count();
    let all = count(own.len(), "result");
    let mut text = match costlier.len() {
        0 => format!("{name} is not shown to cost more than {baseline} in any of {all}"),
        more => format!("{name} costs more than {baseline} in {more} of {all}"),
    };
    let costs = costlier.iter().filter_map(|(row, it)| Some((cost(it)?, row, it)));
    if let Some((_, row, worst)) = costs.max_by(|a, b| a.0.total_cmp(&b.0)) {
        text += &format!(", and most in {} ({})", row.name, effect(worst).unwrap_or_default());
    }
    let cheaper = own.iter().filter(|(_, it)| it.verdict == Verdict::Faster).count();
    if cheaper > 0 {
        text += &format!("; it costs less in {cheaper}");
    }
    if open > 0 {
        text += &format!("; there is no verdict in {open}");
    }
    text + "."
}

fn outcomes(analysis: &Analysis) -> Vec<String> {
    let mut items = Vec::new();
    for it in analysis.hypotheses.iter().take(MOST_HYPOTHESES) {
        let statement = words::sentence(&shorten(&it.statement, STATEMENT_WIDTH));
        items.push(format!(
            "Hypothesis {}, {}: {statement}",
            it.name,
            hypotheses::word(it.outcome)
        ));
    }
    if let Some(rest) = analysis.hypotheses.get(MOST_HYPOTHESES..).filter(|it| !it.is_empty()) {
        let counts = rest.iter().map(|it| hypotheses::word(it.outcome)).sorted().dedup_with_count();
        let counts = words::list(counts.map(|(number, word)| format!("{number} {word}")));
        items.push(format!("The other hypotheses: {counts}."));
    }
    items
}

/// The `most` that weigh the most, in their own order.
fn weightiest<'a>(rows: &'a [Row<'a>], most: usize) -> impl Iterator<Item = &'a Row<'a>> {
    let places = (0..rows.len()).sorted_by(|a, b| rows[*b].weight().total_cmp(&rows[*a].weight()));
    places.take(most).sorted().map(|place| &rows[place])
}

fn table(baseline: &str, rows: &[Row]) -> Vec<Block> {
    let arms = &rows[0].result.arms;
    let mut table = Table::new(&["Result", &format!(">{baseline}")]);
    for arm in arms {
        table.add_column(&format!(">{}", arm.runtime));
    }
    let mut notes = FewNotes::default();
    for Row { name, result } in weightiest(rows, MOST_ROWS) {
        let own = baseline_value(&result.arms.iter().collect_vec());
        let mut cells = vec![name.clone(), own.unwrap_or_default()];
        for contrast in &result.arms {
            cells.push(cell(contrast, arms.len() <= MOST_ARMS_IN_WORDS, &mut notes));
        }
        table.rows.push(cells);
    }
    notes.under(table)
}

/// The weightiest result of each topic, and then others while there is room.
fn bars(baseline: &str, rows: &[Row]) -> Option<Block> {
    let has_ratio = |row: &&Row| row.result.arms.iter().any(|arm| arm.numbers.ratio.is_some());
    let is_cpu = |row: &Row| row.result.metric == Metric::CpuTime;
    let by_weight = rows.iter().filter(has_ratio);
    let by_weight = by_weight
        .sorted_by(|a, b| is_cpu(a).cmp(&is_cpu(b)).then(b.weight().total_cmp(&a.weight())));
    let mut first_of_topic: Vec<&Row> = Vec::new();
    let mut others = Vec::new();
    for row in by_weight {
        match first_of_topic.iter().any(|it| it.result.topic == row.result.topic) {
            true => others.push(row),
            false => first_of_topic.push(row),
        }
    }
    let chosen = first_of_topic.into_iter().chain(others).take(MOST_PANELS);
    let panels = chosen.map(|row| (row.name.clone(), row.result.arms.iter().collect()));
    let caption = format!("The median under {baseline}, and how each runtime differs from it.");
    picture(baseline, caption, panels.collect())
}

fn legend(run: &Run, baseline: &str, rows: &[Row]) -> String {
    let confidence = words::confidence(&run.manifest.protocol.statistics);
    let mut text =
        format!("Figures are multiples of {baseline}'s median, with {confidence} intervals.");
    if rows.iter().flat_map(|row| &row.result.arms).any(|arm| arm.more_is_better) {
        text += " Of a rate, more is better.";
    }
    if rows.len() > MOST_ROWS {
        text += &format!(" The table has the costliest of {} results.", rows.len());
    }
    text
}
