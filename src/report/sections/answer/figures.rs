//! One figure of the answer as a table's cell and as a bar, and the notes under that table.

use itertools::Itertools;

use crate::analysis::answer::{Answer, Contrast};
use crate::analysis::{Doubt, Verdict, Warning};
use crate::base::text::shorten;
use crate::report::sections::Notes;
use crate::report::words::Notation;
use crate::report::{Block, Figure, ForestRow, Plot, Table, words};

const MOST_NOTES: usize = 3;
const NOTE_WIDTH: usize = 185;
const FURTHER_NOTE: &str = "The full report has a further reason to doubt this figure.";

pub(super) const NOT_MEASURED: &str = "not measured";
/// For a figure that was measured, and may not be quoted.
pub(super) const UNKNOWN: &str = "unknown";

/// Footnotes that take no more than a few lines. Those that find no room share the last one.
#[derive(Default)]
pub(super) struct FewNotes {
    notes: Notes,
    spelt_out: Vec<String>,
}

impl FewNotes {
    pub fn marks(&mut self, warnings: impl IntoIterator<Item = Warning>) -> String {
        let mut short = Vec::new();
        for Warning { kind, message } in warnings {
            if !self.spelt_out.contains(&message) && self.spelt_out.len() < MOST_NOTES {
                self.spelt_out.push(message.clone());
            }
            short.push(match self.spelt_out.contains(&message) {
                true => kind.says(first_sentences(&message)),
                false => kind.says(FURTHER_NOTE),
            });
        }
        self.notes.marks(&short)
    }

    pub fn under(self, table: Table) -> Vec<Block> {
        self.notes.under(table)
    }
}

/// As many as a note has room for.
fn first_sentences(message: &str) -> String {
    let short = shorten(message, NOTE_WIDTH);
    match short.rfind(". ") {
        Some(end) if short.ends_with('…') => short[..=end].to_owned(),
        _ => short,
    }
}

fn notation(contrast: &Contrast) -> Notation {
    let difference_in = contrast.numbers.ratio.is_none().then_some(contrast.unit);
    Notation { difference_in, extra_decimals: contrast.extra_decimals }
}

/// The ratio, or the difference where there is none.
pub(super) fn effect(contrast: &Contrast) -> Option<String> {
    let value = contrast.numbers.ratio.or(contrast.numbers.difference)?;
    Some(notation(contrast).effect(value))
}

/// As in `from 1.08x to 1.12x`.
pub(super) fn range(contrast: &Contrast) -> Option<String> {
    let (low, high) = contrast.numbers.interval()?;
    let [low, high] = [low, high].map(|bound| notation(contrast).effect(bound));
    Some(format!("from {low} to {high}"))
}

/// Whether it has a figure and no verdict.
fn is_undecided(contrast: &Contrast) -> bool {
    contrast.verdict.is_open() && contrast.numbers.difference.is_some()
}

/// What the marks in the cells mean, if there are any.
pub(super) fn legend(answer: &Answer) -> Option<String> {
    let text = "A question mark stands after a figure that is undecided.";
    answer.contrasts().any(is_undecided).then(|| text.to_owned())
}

pub(super) fn cell(contrast: &Contrast, with_interval: bool, notes: &mut FewNotes) -> String {
    let mut text = match (effect(contrast), contrast.numbers.value) {
        (Some(effect), _) => effect,
        (None, Some(value)) if contrast.lacks_baseline() => contrast.unit.of(value).to_string(),
        _ if contrast.was_attempted() => UNKNOWN.to_owned(),
        _ => NOT_MEASURED.to_owned(),
    };
    // A difference has its unit already, so its interval needs none.
    let unit = text.find(' ').map_or(String::new(), |space| text[space..].to_owned());
    if is_undecided(contrast) {
        text += "?";
    }
    if let Some(bounds) = contrast.numbers.interval().filter(|_| with_interval) {
        text += &format!(" {}", notation(contrast).interval(bounds).trim_end_matches(&unit));
    }
    if contrast.more_is_better && contrast.verdict.differs() {
        // The ratio alone would suggest the opposite.
        text += if contrast.verdict == Verdict::Slower { " (slower)" } else { " (faster)" };
    }
    text + &notes.marks(doubts(contrast))
}

/// A disturbance that leaves the verdict standing has its line at the top of the page.
fn doubts(contrast: &Contrast) -> Vec<Warning> {
    let standing = &contrast.standing;
    if let Some(doubt) = standing.voided_by().or(standing.withheld_by()) {
        return vec![doubt.warning()];
    }
    let others = standing.doubts().iter().filter(|doubt| !doubt.kind.is_disturbance());
    others.map(Doubt::warning).chain(contrast.warnings.iter().cloned()).collect()
}

/// The baseline's own value, from the first arm that has one.
pub(super) fn baseline_value(arms: &[&Contrast]) -> Option<String> {
    arms.iter().find_map(|arm| Some(arm.unit.of(arm.numbers.baseline_value?).to_string()))
}

/// A panel of bars for each title in which an arm has a ratio. Each lists the same arms.
pub(super) fn picture(
    baseline: &str,
    caption: String,
    panels: Vec<(String, Vec<&Contrast>)>,
) -> Option<Block> {
    let mut drawn = Vec::new();
    for (title, arms) in panels {
        if arms.iter().all(|arm| arm.numbers.ratio.is_none()) {
            continue;
        }
        let mut rows = vec![ForestRow {
            arm: baseline.to_owned(),
            interval: Some([1.0; 3]),
            words: baseline_value(&arms).unwrap_or_default(),
        }];
        rows.extend(arms.iter().map(|arm| bar(arm)).collect_vec());
        drawn.push((title, rows));
    }
    drawn.first()?;
    Some(Block::Plot(Plot { name: "answer".into(), caption, figure: Figure::Bars(drawn) }))
}

fn bar(contrast: &Contrast) -> ForestRow {
    let numbers = &contrast.numbers;
    let interval = numbers.ratio.map(|ratio| {
        let (low, high) = numbers.interval().unwrap_or((ratio, ratio));
        [low, ratio, high]
    });
    let words = match numbers.difference {
        Some(difference) if is_undecided(contrast) => {
            words::signed(difference, contrast.unit) + "?"
        }
        Some(difference) => words::signed(difference, contrast.unit),
        None if contrast.was_attempted() => UNKNOWN.to_owned(),
        None => NOT_MEASURED.to_owned(),
    };
    ForestRow { arm: contrast.runtime.clone(), interval, words }
}
