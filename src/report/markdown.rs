//! Renders a [`Document`] as GitHub's Markdown.
//!
//! All text is escaped here. Plots are links to files, which the command writes beside the report.

use std::fmt::Display;

use itertools::Itertools;
use regex::regex;

use super::{Block, Document, Plot, Table};
use crate::base::text::printable;

/// Plots are linked into `plot_folder`, a name beside the report. Without one they are left out.
pub fn render(document: &Document, plot_folder: Option<&str>) -> String {
    let mut parts = vec![format!("# {}", escape(&document.title))];
    for section in &document.sections {
        let blocks = section.blocks.iter().filter_map(|part| block(part, plot_folder));
        let blocks: Vec<String> = blocks.filter(|text| !text.is_empty()).collect();
        if !section.title.is_empty() && !blocks.is_empty() {
            parts.push(format!("## {}", escape(&section.title)));
        }
        parts.extend(blocks);
    }
    parts.join("\n\n") + "\n"
}

/// The name of a plot's file. Whatever a workload is called, it stays inside the folder.
pub fn plot_file(plot: &Plot) -> String {
    format!("{}.svg", percent_encoded(&plot.name).replace('%', "_"))
}

fn percent_encoded(name: &str) -> String {
    let mut encoded = String::new();
    for byte in name.bytes() {
        if byte.is_ascii_alphanumeric() || b"-_.".contains(&byte) {
            encoded.push(char::from(byte));
        } else {
            encoded += &format!("%{byte:02X}");
        }
    }
    encoded
}

fn block(block: &Block, plot_folder: Option<&str>) -> Option<String> {
    Some(match block {
        Block::Heading(text) => format!("### {}", escape(text)),
        Block::Paragraph(text) | Block::Note(text) => line(text),
        Block::Warning(text) => format!("> **Warning:** {}", escape(text)),
        Block::List(items) => items.iter().map(|item| format!("- {}", line(item))).join("\n"),
        Block::Output(text) => {
            // The fence must be longer than any run of backticks in the text.
            let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
            let fence = "`".repeat(longest.max(2) + 1);
            format!("{fence}text\n{}\n{fence}", printable(text.trim_end()))
        }
        Block::Table(content) => table(content),
        Block::Fold(_) => return None,
        Block::Plot(plot) => {
            let folder = percent_encoded(plot_folder?);
            let caption = escape(&plot.caption);
            let description = caption.replace('[', "(").replace(']', ")");
            format!("![{description}]({folder}/{})\n\n{}", plot_file(plot), line(&plot.caption))
        }
    })
}

fn table(table: &Table) -> String {
    let titles = table.columns.iter().map(|column| escape(&column.title));
    let alignments = table.columns.iter().map(|column| if column.numeric { "--:" } else { "---" });
    let mut lines = vec![row(titles), row(alignments)];
    for cells in &table.rows {
        lines.push(row(cells.iter().map(|cell| escape(cell))));
    }
    lines.join("\n")
}

fn row(mut cells: impl Iterator<Item = impl Display>) -> String {
    format!("| {} |", cells.join(" | "))
}

/// Escapes text that starts a line, where a number, a dash or a bracket could also open a block.
fn line(text: &str) -> String {
    let opener = regex!(r"^(?:(\d+)([.)](?: |$))|([-+=\[]))");
    opener.replace(&escape(text), r"${1}\${2}${3}").into_owned()
}

/// One line in which nothing is markup. What is harmless where it stands, such as the brackets of
/// an interval or the underscore in `host_time`, is left readable.
fn escape(text: &str) -> String {
    let text: Vec<char> = printable(&text.split_whitespace().join(" ")).chars().collect();
    let mut escaped = String::with_capacity(text.len());
    for (place, &character) in text.iter().enumerate() {
        let before = text[..place].last().copied();
        let after = text.get(place + 1).copied();
        let in_word =
            before.is_some_and(char::is_alphanumeric) && after.is_some_and(char::is_alphanumeric);
        match character {
            '<' => escaped.push_str("&lt;"),
            '>' => escaped.push_str("&gt;"),
            '&' => escaped.push_str("&amp;"),
            '_' | '#' if in_word => escaped.push(character),
            '(' if before == Some(']') => escaped.push_str("\\("),
            '\\' | '`' | '*' | '_' | '#' | '|' | '~' | '$' => escaped.extend(['\\', character]),
            _ => escaped.push(character),
        }
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_that_would_open_a_block_is_escaped() {
        for (text, escaped) in [
            ("1. a", r"1\. a"),
            ("- a", r"\- a"),
            ("---", r"\---"),
            ("# a", r"\# a"),
            ("> a", "&gt; a"),
            ("[a]: b", r"\[a]: b"),
            ("    a\n\nb", "a b"),
        ] {
            assert_eq!(line(text), escaped);
        }
    }

    #[test]
    fn figures_and_names_stay_readable() {
        let text = "1.60x [1.51, 1.70] (a) in host_time, step log#7";
        assert_eq!(line(text), text);
    }
}
