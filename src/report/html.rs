//! Renders a [`Document`] as one HTML page, with no script and nothing to fetch.
//!
//! `maud` escapes all text. Each plot is there twice, and the style sheet shows the one that fits.

use std::collections::HashMap;

use maud::{DOCTYPE, Markup, PreEscaped, html};
use regex::regex;

use super::document::Column;
use super::plot::{NARROW, PLOT_STYLE, Palette, WIDE};
use super::{Block, Document, Rank, Section, Table};
use crate::base::text::printable;

/// Should any text ever get past the escaping, the browser still runs and fetches nothing.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; img-src data:";

/// A table with more columns than this fits neither the page nor paper, and is turned if that makes
/// it narrower. Only the summary of many workloads is so wide.
const MOST_COLUMNS: usize = 9;
/// On a phone, the answer's table becomes a card for each row if it has more.
const MOST_COLUMNS_ON_A_PHONE: usize = 3;
/// Fewer sections need no table of contents.
const FEWEST_FOR_CONTENTS: usize = 3;

/// The whole page: the answer, the table of contents, and then every other section.
pub fn render(document: &Document) -> String {
    let page = Page::of(document);
    let ids = (1..).map(|number| format!("section-{number}"));
    let sections: Vec<_> = ids.zip(&document.sections).collect();
    let (answer, rest): (Vec<_>, Vec<_>) =
        sections.iter().partition(|(_, section)| section.rank == Rank::Answer);
    let markup = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                title { (printable(&document.title)) }
                link rel="icon" href="data:,";
                style { (PreEscaped(include_str!("html.css"))) (PreEscaped(PLOT_STYLE)) }
            }
            body {
                main {
                    h1 { (printable(&document.title)) }
                    @for (id, section) in &answer { (page.open_section(id, section)) }
                    @if rest.len() >= FEWEST_FOR_CONTENTS { (contents(&sections)) }
                    @for (id, section) in &rest {
                        @if section.rank == Rank::Detail && !answer.is_empty() {
                            (page.folded_section(id, section))
                        } @else {
                            (page.open_section(id, section))
                        }
                    }
                }
            }
        }
    };
    markup.into_string() + "\n"
}

fn contents(sections: &[(String, &Section)]) -> Markup {
    html! {
        nav aria-label="Contents" {
            h2 { "Contents" }
            ul {
                @for (id, section) in sections {
                    @if !section.title.is_empty() {
                        li { a href={ "#" (id) } { (printable(&section.title)) } }
                    }
                }
            }
        }
    }
}

/// What one block needs to know of the whole document.
struct Page<'a> {
    palette: Palette,
    /// Each fold's id, by its name.
    folds: HashMap<&'a str, String>,
}

impl<'a> Page<'a> {
    fn of(document: &'a Document) -> Self {
        let mut folds = HashMap::new();
        for block in document.sections.iter().flat_map(|section| &section.blocks) {
            if let Block::Fold(fold) = block {
                folds.insert(fold.name.as_str(), format!("fold-{}", folds.len() + 1));
            }
        }
        Self { palette: Palette::of(document), folds }
    }

    fn open_section(&self, id: &str, section: &Section) -> Markup {
        html! {
            section.answer[section.rank == Rank::Answer] id=(id) {
                @if !section.title.is_empty() { h2 { (printable(&section.title)) } }
                (self.blocks(&section.blocks, section.rank))
            }
        }
    }

    /// A browser opens what a link leads into, so the id is on the inside.
    fn folded_section(&self, id: &str, section: &Section) -> Markup {
        html! {
            details.section {
                summary { h2 { (printable(&section.title)) } }
                div id=(id) { (self.blocks(&section.blocks, section.rank)) }
            }
        }
    }

    fn blocks(&self, blocks: &[Block], rank: Rank) -> Markup {
        html! { @for block in blocks { (self.block(block, rank)) "\n" } }
    }

    fn block(&self, block: &Block, rank: Rank) -> Markup {
        html! {
            @match block {
                Block::Heading(text) => h3 { (printable(text)) },
                Block::Paragraph(text) => p { (printable(text)) },
                Block::Warning(text) => p.warning { strong { "Warning: " } (printable(text)) },
                Block::Note(text) => p.note { (printable(text)) },
                Block::List(items) => ul { @for item in items { li { (printable(item)) } } },
                Block::Output(text) => pre { (printable(text)) },
                Block::Table(table) => (self.table(table, rank)),
                Block::Plot(plot) => figure {
                    figcaption { (printable(&plot.caption)) }
                    div.wide { (plot.inline(&self.palette, WIDE)) }
                    div.narrow { (plot.inline(&self.palette, NARROW)) }
                },
                Block::Fold(fold) => details.fold {
                    summary { b { (printable(&fold.name)) } ": " (printable(&fold.summary)) }
                    div id=[self.folds.get(fold.name.as_str())] { (self.blocks(&fold.blocks, Rank::Detail)) }
                },
            }
        }
    }

    fn table(&self, table: &Table, rank: Rank) -> Markup {
        let is_better_turned = table.columns.len() > MOST_COLUMNS.max(table.rows.len() + 1);
        let table = if is_better_turned { &table.turned() } else { table };
        let as_cards = rank == Rank::Answer && table.columns.len() > MOST_COLUMNS_ON_A_PHONE;
        html! {
            div.table tabindex="0" {
                table.cards[as_cards] {
                    thead { tr {
                        @for column in &table.columns {
                            th.number[column.numeric] scope="col" { (printable(&column.title)) }
                        }
                    } }
                    tbody { @for row in &table.rows { (self.row(row, &table.columns, as_cards)) } }
                }
            }
        }
    }

    fn row(&self, cells: &[String], columns: &[Column], as_cards: bool) -> Markup {
        html! {
            tr {
                @for (text, column) in cells.iter().zip(columns) {
                    @match self.folds.get(text.as_str()).filter(|_| column.links) {
                        Some(id) => td { a href={ "#" (id) } { (printable(text)) } },
                        None => (cell(&printable(text), column, as_cards)),
                    }
                }
            }
        }
    }
}

/// A cell that tells the browser where it may break: a figure stays with its unit, a list of
/// figures breaks at its commas, and prose gets a wider column.
fn cell(text: &str, column: &Column, with_title: bool) -> Markup {
    let numeric = column.numeric;
    let title = with_title.then(|| printable(&column.title));
    let is_short = |text: &str| text.chars().count() <= 14;
    let is_prose = text.chars().count() > 48;
    let is_whole = is_short(text) || (numeric && text.starts_with('['));
    html! {
        td.number[numeric].whole[is_whole].prose[is_prose] data-title=[title] {
            @if is_whole || is_prose {
                (text)
            } @else if let Some(interval) = regex!(r"\[[^]]*]").find(text).filter(|_| numeric) {
                (text[..interval.start()]) span.whole { (interval.as_str()) } (text[interval.end()..])
            } @else {
                @for (place, part) in text.split(", ").enumerate() {
                    @if place > 0 { ", " }
                    span.whole[is_short(part)] { (part) }
                }
            }
        }
    }
}
