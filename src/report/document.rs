//! A report as plain text and structure. Each format escapes it in its own way.

use super::Plot;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Document {
    pub title: String,
    pub sections: Vec<Section>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Section {
    /// Empty for what stands right under the document's title.
    pub title: String,
    /// Left out of the terminal's report.
    pub detail: bool,
    pub blocks: Vec<Block>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Block {
    Heading(String),
    Paragraph(String),
    Warning(String),
    List(Vec<String>),
    /// A program's output.
    Output(String),
    Table(Table),
    Plot(Plot),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Table {
    pub columns: Vec<Column>,
    pub rows: Vec<Vec<String>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Column {
    pub title: String,
    pub numeric: bool,
}

impl Table {
    /// A title that starts with `>` is a column of numbers.
    pub fn new(titles: &[&str]) -> Self {
        let column = |title: &&str| Column {
            title: title.trim_start_matches('>').to_owned(),
            numeric: title.starts_with('>'),
        };
        Self { columns: titles.iter().map(column).collect(), rows: Vec::new() }
    }

    /// Rows as columns. Its first column gives the titles.
    pub fn turned(&self) -> Self {
        let line = |place: usize| {
            let cells = self.rows.iter().map(move |row| row[place].clone());
            std::iter::once(self.columns[place].title.clone()).chain(cells)
        };
        let column = |(place, title)| Column { title, numeric: place > 0 };
        Self {
            columns: line(0).enumerate().map(column).collect(),
            rows: (1..self.columns.len()).map(|place| line(place).collect()).collect(),
        }
    }

    pub fn drop_empty_columns(&mut self) {
        for place in (0..self.columns.len()).rev() {
            if self.rows.iter().all(|row| row[place].is_empty()) {
                self.columns.remove(place);
                self.rows.iter_mut().for_each(|row| drop(row.remove(place)));
            }
        }
    }
}

impl Section {
    /// A section that every format shows.
    pub fn main(title: impl Into<String>, blocks: Vec<Block>) -> Self {
        Self { title: title.into(), detail: false, blocks }
    }

    /// A section that the terminal leaves out.
    pub fn detail(title: impl Into<String>, blocks: Vec<Block>) -> Self {
        Self { title: title.into(), detail: true, blocks }
    }
}

impl Document {
    pub fn plots(&self) -> impl Iterator<Item = &Plot> {
        self.sections.iter().flat_map(|section| &section.blocks).filter_map(|block| match block {
            Block::Plot(plot) => Some(plot),
            _ => None,
        })
    }
}
