//! The cells of a table as a spreadsheet saves it, under a header that may stand below a title.

use anyhow::{Result, anyhow, bail, ensure};
use csv::{ReaderBuilder, StringRecord};
use itertools::Itertools;

use super::Decimal;
use crate::base::text::shorten;

/// How many rows may stand above the header.
const TITLE_ROWS: usize = 100;
const MOST_ROWS: usize = 1_000_000;

pub struct Sheet<'a> {
    text: &'a str,
    separator: u8,
    /// In lower case.
    pub titles: Vec<String>,
    /// Without empty rows and repeats of the header.
    pub rows: Vec<StringRecord>,
}

fn titles(record: &StringRecord) -> Vec<String> {
    record.iter().map(|cell| clean(cell).to_lowercase()).collect()
}

/// The CSV reader takes a quote for text where a space stands before it.
fn clean(cell: &str) -> &str {
    let trimmed = cell.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
    let unquoted = trimmed.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    unquoted.filter(|_| cell.starts_with(' ')).unwrap_or(trimmed)
}

impl<'a> Sheet<'a> {
    /// The header is the first row that has all of `required`, whichever separator shows it.
    pub fn read(text: &'a str, required: &[&str]) -> Result<Self> {
        for separator in *b",;\t|" {
            let mut builder = ReaderBuilder::new();
            builder.delimiter(separator).has_headers(false).flexible(true);
            let mut records = builder.from_reader(text.as_bytes()).into_records();
            let is_header = |titles: &Vec<String>| {
                required.iter().all(|name| titles.iter().any(|title| title == name))
            };
            let top = records.by_ref().take(TITLE_ROWS).flatten();
            if let Some(titles) = top.map(|record| titles(&record)).find(is_header) {
                let mut sheet = Self { text, separator, titles, rows: Vec::new() };
                for record in records {
                    sheet.push(record?)?;
                }
                return Ok(sheet);
            }
        }
        let first = text.lines().find(|line| !line.trim().is_empty()).unwrap_or_default();
        bail!(
            "none of the first {TITLE_ROWS} rows is a header with the columns {}; the file starts \
             with {:?}. Name its columns with --runtime-column and --value-column, or give \
             hyperfine's --export-json",
            required.join(" and "),
            shorten(first, 60)
        )
    }

    fn push(&mut self, row: StringRecord) -> Result<()> {
        let repeats = row.iter().zip(&self.titles).all(|(a, b)| clean(a).eq_ignore_ascii_case(b));
        if repeats || row.iter().all(|cell| clean(cell).is_empty()) {
            return Ok(());
        }
        ensure!(self.rows.len() < MOST_ROWS, "it has more than the limit of {MOST_ROWS} rows");
        // `runc,1,5` must not be read as 1.
        let titled = self.titles.iter().rposition(|title| !title.is_empty()).map_or(0, |n| n + 1);
        if let Some(cell) = row.iter().skip(titled).find(|cell| !clean(cell).is_empty()) {
            bail!(
                "line {}: the cell {:?} has no column title above it; add one, or quote a cell \
                 that holds {:?}",
                self.line(&row),
                shorten(cell, 40),
                char::from(self.separator)
            );
        }
        self.rows.push(row);
        Ok(())
    }

    pub fn column(&self, name: &str) -> Result<Option<usize>> {
        let places = self.titles.iter().positions(|title| title == name);
        places.at_most_one().map_err(|_| anyhow!("two columns are called {name}; rename one"))
    }

    /// Empty where the table has no such column, or the row ends before it.
    pub fn cell(row: &StringRecord, column: Option<usize>) -> &str {
        column.and_then(|column| row.get(column)).map_or("", clean)
    }

    /// Spreadsheets use semicolons where the comma is the decimal mark. Tabs go with either.
    pub fn usual_decimal(&self) -> Option<Decimal> {
        match self.separator {
            b',' => Some(Decimal::Point),
            b';' => Some(Decimal::Comma),
            _ => None,
        }
    }

    /// An error that names the cell.
    pub fn refuse(&self, row: &StringRecord, column: Option<usize>, why: &str) -> anyhow::Error {
        let title = column.map_or("", |column| &self.titles[column]);
        let cell = shorten(Self::cell(row, column), 40);
        anyhow!("line {}, column {title}: {cell:?} {why}", self.line(row))
    }

    /// The reader's own count points at the blank lines before a row, and knows no lone CR.
    fn line(&self, row: &StringRecord) -> usize {
        let start = row.position().and_then(|at| usize::try_from(at.byte()).ok()).unwrap_or(0);
        let rest = self.text.get(start..).unwrap_or_default().trim_start_matches(['\r', '\n']);
        let before = &self.text[..self.text.len() - rest.len()];
        1 + before.matches(['\r', '\n']).count() - before.matches("\r\n").count()
    }
}
