//! The answer for the user's own sessions.

mod cost;
mod work;

use super::figures::{FewNotes, baseline_value, cell, picture};
use super::{Body, MOST_ARMS_IN_WORDS, node};
use crate::analysis::answer::{Answer, ArmSessions, Contrast, SessionsAnswer};
use crate::base::text::{count, shorten};
use crate::report::{Block, Table, words};
use crate::store::Run;

/// In the order of `ArmSessions::contrasts`.
const FIGURES: [&str; 3] = ["Time", "CPU", "Peak memory"];
/// With more arms than this, they do not get a paragraph each.
const MOST_PARAGRAPHS: usize = 2;
/// Of the reason why nothing was replayed, which is then all that the page has to say.
const REASON_WIDTH: usize = 600;

pub(super) fn body(run: &Run, answer: &Answer, sessions: &SessionsAnswer) -> Body {
    let mut sentences = Vec::from_iter(coverage(sessions));
    if sessions.replayed == 0 {
        sentences.push(no_answer(sessions));
        let sentences = vec![Block::Paragraph(sentences.join(" "))];
        return Body { sentences, figures: Vec::new(), legend: None };
    }
    if !answer.not_measured.is_empty() {
        let names = words::some_of(answer.not_measured.clone(), MOST_ARMS_IN_WORDS);
        sentences.push(format!("{names} could not be measured on this host."));
    }
    let mut paragraphs = match sessions.arms.len() {
        ..=MOST_PARAGRAPHS => each_arm(&answer.baseline, sessions),
        _ => many_arms(&answer.baseline, sessions),
    };
    if !sentences.is_empty() {
        // That sessions are missing qualifies all the rest.
        let place = if sessions.not_replayed.is_empty() { paragraphs.len() } else { 0 };
        paragraphs.insert(place, sentences.join(" "));
    }

    let mut figures = table(answer, sessions);
    let panels = FIGURES.iter().enumerate();
    let panels = panels.map(|(place, title)| ((*title).to_owned(), column(sessions, place)));
    let subject = if sessions.replayed == 1 { "The session" } else { "The mean session" };
    let caption = format!("{subject} under {}, and what each runtime adds.", answer.baseline);
    figures.extend(picture(&answer.baseline, caption, panels.collect()));
    Body {
        sentences: paragraphs.into_iter().map(Block::Paragraph).collect(),
        figures,
        legend: Some(legend(run, answer, sessions)),
    }
}

/// `None` where every session that was named is in the answer.
fn coverage(sessions: &SessionsAnswer) -> Option<String> {
    let SessionsAnswer { found, tried, replayed, is_folder, .. } = *sessions;
    if replayed == found || found == 1 {
        return None;
    }
    let found = count(found, "session");
    if tried == sessions.found {
        return Some(format!("Of {found}, {replayed} could be replayed faithfully."));
    }
    let drawn =
        if is_folder { format!("drew {tried} at random") } else { format!("reached {tried}") };
    Some(match replayed == tried {
        true => format!("Of {found}, the run {drawn}."),
        false => format!("Of {found}, the run {drawn}, and could replay {replayed} faithfully."),
    })
}

fn no_answer(sessions: &SessionsAnswer) -> String {
    let Some(first) = sessions.not_replayed.first() else {
        return "No session has been replayed yet, so there is no answer.".into();
    };
    let reason = words::sentence(&shorten(&first.reason, REASON_WIDTH));
    match sessions.found {
        1 => format!("There is no answer for this session. {reason}"),
        _ => format!("So there is no answer. For {}: {reason}", words::name(&first.trace)),
    }
}

fn each_arm(baseline: &str, sessions: &SessionsAnswer) -> Vec<String> {
    let mut paragraphs = Vec::new();
    for arm in &sessions.arms {
        let mut sentences = vec![work::outcome(sessions, arm)];
        sentences.extend(work::example(sessions, arm));
        sentences.extend(work::limits(arm));
        sentences.extend(cost::sentences(baseline, sessions, arm));
        sentences.extend(work::oddities(baseline, arm));
        paragraphs.push(sentences.join(" "));
    }
    paragraphs
}

/// Arms in which all works share a sentence, and only the costliest has its figures in words.
fn many_arms(baseline: &str, sessions: &SessionsAnswer) -> Vec<String> {
    let works = |arm: &&ArmSessions| arm.working == sessions.replayed;
    let (fine, troubled): (Vec<_>, Vec<_>) = sessions.arms.iter().partition(works);
    let mut sentences = Vec::new();
    if !fine.is_empty() {
        let names = words::list(fine.iter().map(|arm| &arm.runtime));
        sentences.push(work::all_works(sessions, &names));
    }
    for arm in troubled.iter().take(MOST_ARMS_IN_WORDS) {
        sentences.push(work::outcome(sessions, arm));
        sentences.extend(work::example(sessions, arm).filter(|_| troubled.len() == 1));
        sentences.extend(work::limits(arm));
    }
    if let Some(rest) = troubled.get(MOST_ARMS_IN_WORDS..).filter(|rest| !rest.is_empty()) {
        let names = words::list(rest.iter().map(|arm| &arm.runtime));
        sentences.push(format!("Not everything works under {names} either."));
    }
    let mut paragraphs = vec![sentences.join(" ")];
    match sessions.costliest().filter(|arm| arm.time.numbers.interval().is_some()) {
        Some(arm) => {
            let cost = cost::sentences(baseline, sessions, arm).join(" ");
            paragraphs.push(format!("The highest ratio of time is {}'s. {cost}", arm.runtime));
        }
        None => paragraphs.push("How much longer a session takes is not decided.".into()),
    }
    paragraphs
}

/// Every arm's figure at this place in `FIGURES`.
fn column(sessions: &SessionsAnswer, place: usize) -> Vec<&Contrast> {
    sessions.arms.iter().map(|arm| arm.contrasts()[place]).collect()
}

fn table(answer: &Answer, sessions: &SessionsAnswer) -> Vec<Block> {
    let mut table = Table::new(&["Runtime", "Works"]);
    for title in FIGURES {
        table.add_column(&format!(">{title}"));
    }
    for title in answer.node.iter().flat_map(node::columns) {
        table.add_column(title);
    }
    let mut notes = FewNotes::default();
    let mut baseline = vec![answer.baseline.clone(), "baseline".to_owned()];
    let values = (0..FIGURES.len()).map(|place| baseline_value(&column(sessions, place)));
    baseline.extend(values.map(Option::unwrap_or_default));
    table.rows.push(baseline);
    // A terminal has room for the counts, or for every interval. The picture has them all.
    let is_crowded = answer.node.is_some();
    for arm in &sessions.arms {
        let mut row = vec![arm.runtime.clone(), work::cell(sessions, arm)];
        for (place, contrast) in arm.contrasts().into_iter().enumerate() {
            row.push(cell(contrast, place == 0 || !is_crowded, &mut notes));
        }
        table.rows.push(row);
    }
    if let Some(node) = &answer.node {
        for row in &mut table.rows {
            let cells = node::cells(node, &row[0], &mut notes);
            row.extend(cells);
        }
    }
    notes.under(table)
}

fn legend(run: &Run, answer: &Answer, sessions: &SessionsAnswer) -> String {
    let ways = match &sessions.ways[..] {
        [way] => format!(" ({way})"),
        _ => String::new(),
    };
    format!(
        "Figures are multiples of {}'s, with {} intervals. Time is that of the commands{ways}, \
         without the agent's pauses.",
        answer.baseline,
        words::confidence(&run.manifest.protocol.statistics)
    )
}
