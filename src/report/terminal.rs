//! Renders a [`Document`] for a terminal: only the main sections, without plots, in 100 columns.
//!
//! Control characters are made visible, so that no text can act on the terminal.

use itertools::Itertools;
use tabled::builder::Builder;
use tabled::settings::object::Columns;
use tabled::settings::{Alignment, Padding, Style};
use textwrap::core::display_width;
use textwrap::{Options, WordSeparator, WordSplitter};

use super::{Block, Document, Rank, Table};
use crate::base::text::printable;

const WIDTH: usize = 100;
/// The spaces between two columns of a table.
const GAP: usize = 2;

/// The main sections as text that ends in a newline.
pub fn render(document: &Document) -> String {
    let mut parts = vec![wrap(&document.title, "", WIDTH)];
    for section in document.sections.iter().filter(|section| section.rank != Rank::Detail) {
        if !section.title.is_empty() {
            let title = wrap(&section.title, "", WIDTH);
            parts.push(format!("{title}\n{}", "=".repeat(widest_line(&title))));
        }
        parts.extend(section.blocks.iter().map(block));
    }
    parts.iter().filter(|part| !part.is_empty()).join("\n\n") + "\n"
}

fn block(block: &Block) -> String {
    match block {
        Block::Heading(text) | Block::Paragraph(text) | Block::Note(text) => wrap(text, "", WIDTH),
        Block::Warning(text) => wrap(text, "warning: ", WIDTH),
        Block::List(items) => items.iter().map(|item| wrap(item, "- ", WIDTH)).join("\n"),
        Block::Output(text) => text.lines().map(|line| wrap(line, "    ", WIDTH)).join("\n"),
        Block::Table(content) => table(content),
        Block::Plot(_) | Block::Fold(_) => String::new(),
    }
}

/// Wraps `text` behind `lead`. It breaks only at spaces, so that a command or an arm's name can be
/// copied.
fn wrap(text: &str, lead: &str, width: usize) -> String {
    let own_indent = text.len() - text.trim_start_matches(' ').len();
    let indent = " ".repeat(lead.len() + own_indent.min(width / 4));
    let options = Options::new(width)
        .initial_indent(lead)
        .subsequent_indent(&indent)
        .word_separator(WordSeparator::AsciiSpace)
        .word_splitter(WordSplitter::NoHyphenation);
    textwrap::fill(&printable(text).replace('\t', " "), options)
}

fn widest_line(text: &str) -> usize {
    text.lines().map(display_width).max().unwrap_or(0)
}

fn table(content: &Table) -> String {
    let titles: Vec<String> = content.columns.iter().map(|column| column.title.clone()).collect();
    let rows = || std::iter::once(&titles).chain(&content.rows);
    let widths = column_widths(content, rows());
    let cells = |row: &Vec<String>| -> Vec<String> {
        row.iter().zip(&widths).map(|(cell, width)| wrap(cell, "", *width)).collect()
    };
    let mut builder: Builder = rows().map(cells).collect();
    builder.insert_record(1, widths.iter().map(|width| "-".repeat(*width)));
    let mut table = builder.build();
    table.with(Style::empty()).with(Padding::new(0, GAP, 0, 0));
    for place in content.columns.iter().positions(|column| column.numeric) {
        table.modify(Columns::one(place), Alignment::right());
    }
    table.to_string().lines().map(str::trim_end).join("\n")
}

/// Narrows the widest columns until the table fits: between words first, and text before numbers.
fn column_widths<'a>(content: &Table, rows: impl Iterator<Item = &'a Vec<String>>) -> Vec<usize> {
    let count = content.columns.len();
    let mut widths = vec![1; count];
    let mut longest_words = vec![1; count];
    for row in rows {
        for (place, cell) in row.iter().take(count).enumerate() {
            let cell = wrap(cell, "", WIDTH);
            widths[place] = widths[place].max(widest_line(&cell));
            for word in cell.split_whitespace() {
                longest_words[place] = longest_words[place].max(display_width(word));
            }
        }
    }
    let room = WIDTH.saturating_sub(GAP * count.saturating_sub(1)).max(count);
    while widths.iter().sum::<usize>() > room {
        let priority = |&place: &usize| {
            let keeps_words_whole = widths[place] > longest_words[place];
            let is_text = !content.columns[place].numeric;
            (keeps_words_whole, keeps_words_whole && is_text, widths[place])
        };
        let Some(widest) = (0..count).max_by_key(priority) else { break };
        widths[widest] -= 1;
    }
    widths
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_that_is_too_wide_wraps_and_loses_nothing() {
        let mut content = Table::new(&["Name", "Reason", ">Size"]);
        content.rows.push(vec!["宽".repeat(90), "word ".repeat(60), "6.10 MiB".into()]);
        let text = table(&content);
        assert!(widest_line(&text) <= WIDTH, "{text}");
        assert_eq!((text.matches('宽').count(), text.matches("word").count()), (90, 60));
        assert!(text.contains("6.10"), "{text}");
    }

    #[test]
    fn an_indented_cell_stays_indented_where_it_wraps() {
        assert_eq!(wrap("  volume, host time", "", 16), "  volume, host\n  time");
    }
}
