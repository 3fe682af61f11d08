//! The answer in words: a few sentences, one table and one picture.
//!
//! `analysis::answer` has decided what may be said, and these files take no figure from anywhere
//! else, apart from a density ramp's. The answer must fit one page however large the run is, so every
//! list here has a limit.

mod figures;
mod node;
mod opening;
mod sessions;
mod study;
#[cfg(test)]
mod tests;
mod trust;

pub(super) use opening::opening;

use itertools::Itertools;

use crate::analysis::Analysis;
use crate::analysis::answer::Answer;
use crate::report::{Block, Section};
use crate::store::Run;

/// With more arms than this, only the table has every one's figures.
const MOST_ARMS_IN_WORDS: usize = 3;

/// What the sessions or the study have to say.
struct Body {
    sentences: Vec<Block>,
    /// The table with its notes, and the picture.
    figures: Vec<Block>,
    /// How to read the table.
    legend: Option<String>,
}

pub(super) fn section(run: &Run, analysis: &Analysis, answer: &Answer) -> Section {
    let body = match &answer.sessions {
        Some(sessions) => sessions::body(run, answer, sessions),
        None => study::body(run, analysis, answer),
    };
    let mut blocks = body.sentences;
    blocks.extend(node::sentences(answer).map(Block::Paragraph));
    blocks.extend(body.figures);
    blocks.extend(Block::list(trust::items(run, analysis, answer)));
    let legend =
        body.legend.map(|text| [text].into_iter().chain(figures::legend(answer)).join(" "));
    blocks.push(Block::Note(trust::small_print(run, answer, legend)));
    Section::answer("The answer", blocks)
}
