//! A report as structure and plain text, before it has a format.
//!
//! The sections build a [`Document`], and `html`, `markdown` and `terminal` each render it. Text in a
//! document is never markup, so a section can put in a user's command as it is: the format escapes it.

use super::Plot;

/// A whole report.
pub struct Document {
    pub title: String,
    pub sections: Vec<Section>,
}

/// A titled part of a report.
pub struct Section {
    /// Empty for what stands right under the document's title.
    pub title: String,
    pub rank: Rank,
    pub blocks: Vec<Block>,
}

/// How much of a reader's attention a section asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rank {
    /// It opens the document, and is all that `--brief` shows.
    Answer,
    Main,
    /// The terminal leaves it out, and a page that has an answer folds it away.
    Detail,
}

/// One piece of a section.
#[derive(Clone)]
pub enum Block {
    Heading(String),
    Paragraph(String),
    Warning(String),
    /// Small print.
    Note(String),
    List(Vec<String>),
    /// A program's output.
    Output(String),
    Table(Table),
    Plot(Plot),
    Fold(Fold),
}

/// Blocks that a page shows only on request. They must hold no plot.
#[derive(Clone)]
pub struct Fold {
    /// Unique in the document. A cell with this text, in a column of links, leads here.
    pub name: String,
    /// Stands beside the name.
    pub summary: String,
    pub blocks: Vec<Block>,
}

/// Cells of text. Every row must have one cell for each column.
#[derive(Clone)]
pub struct Table {
    pub columns: Vec<Column>,
    pub rows: Vec<Vec<String>>,
}

#[derive(Clone)]
pub struct Column {
    pub title: String,
    /// Whether its cells are aligned to the right.
    pub numeric: bool,
    /// Whether a cell that names a [`Fold`] leads to it.
    pub links: bool,
}

impl Block {
    /// A list, or nothing where there are no items.
    pub fn list(items: impl IntoIterator<Item = String>) -> Option<Self> {
        let items = Vec::from_iter(items);
        (!items.is_empty()).then_some(Self::List(items))
    }
}

impl Table {
    /// A table without rows. A title that starts with `>` makes a column of numbers.
    pub fn new(titles: &[&str]) -> Self {
        let mut table = Self { columns: Vec::new(), rows: Vec::new() };
        for title in titles {
            table.add_column(title);
        }
        table
    }

    /// Adds a column on the right, titled as in [`Table::new`]. Call it before adding rows.
    pub fn add_column(&mut self, title: &str) {
        let numeric = title.starts_with('>');
        let title = title.trim_start_matches('>').to_owned();
        self.columns.push(Column { title, numeric, links: false });
    }

    /// Makes the first column one of links.
    pub fn linked(mut self) -> Self {
        self.columns[0].links = true;
        self
    }

    /// Adds rows that belong together, and puts a cell in front of each: the first rows get
    /// `names`, and the rest an empty one.
    pub fn add_group(&mut self, names: &[&str], rows: Vec<Vec<String>>) {
        for (place, mut row) in rows.into_iter().enumerate() {
            row.insert(0, names.get(place).copied().unwrap_or_default().to_owned());
            self.rows.push(row);
        }
    }

    /// The table as a block, or nothing if it has no rows.
    pub fn block(self) -> Option<Block> {
        (!self.rows.is_empty()).then_some(Block::Table(self))
    }

    /// The table with its rows as columns. Its first column gives the new titles.
    pub fn turned(&self) -> Self {
        let mut columns = Vec::new();
        for (place, title) in self.column_as_row(0).into_iter().enumerate() {
            columns.push(Column { title, numeric: place > 0, links: false });
        }
        let rows = (1..self.columns.len()).map(|place| self.column_as_row(place)).collect();
        Self { columns, rows }
    }

    /// A column's title, and then its cells.
    fn column_as_row(&self, place: usize) -> Vec<String> {
        let mut cells = vec![self.columns[place].title.clone()];
        cells.extend(self.rows.iter().map(|row| row[place].clone()));
        cells
    }

    /// Removes each column in which no row has any text.
    pub fn drop_empty_columns(&mut self) {
        for place in (0..self.columns.len()).rev() {
            if self.rows.iter().all(|row| row[place].is_empty()) {
                self.columns.remove(place);
                for row in &mut self.rows {
                    row.remove(place);
                }
            }
        }
    }
}

impl Section {
    /// A section that opens its document, wherever it is listed.
    pub fn answer(title: impl Into<String>, blocks: impl IntoIterator<Item = Block>) -> Self {
        Self { rank: Rank::Answer, ..Self::main(title, blocks) }
    }

    /// A section that every format shows.
    pub fn main(title: impl Into<String>, blocks: impl IntoIterator<Item = Block>) -> Self {
        Self { title: title.into(), rank: Rank::Main, blocks: Vec::from_iter(blocks) }
    }

    /// A section that the terminal leaves out, and a page folds away.
    pub fn detail(title: impl Into<String>, blocks: impl IntoIterator<Item = Block>) -> Self {
        Self::main(title, blocks).into_detail()
    }

    pub fn into_detail(self) -> Self {
        Self { rank: Rank::Detail, ..self }
    }
}

impl Document {
    /// Puts the answer first, and leaves out the sections that have nothing to say.
    pub fn new(title: impl Into<String>, sections: impl IntoIterator<Item = Section>) -> Self {
        let sections = sections.into_iter().filter(|section| !section.blocks.is_empty());
        let mut sections = Vec::from_iter(sections);
        sections.sort_by_key(|section| section.rank != Rank::Answer);
        Self { title: title.into(), sections }
    }

    /// Every plot, in the order in which the report shows them.
    pub fn plots(&self) -> impl Iterator<Item = &Plot> {
        let blocks = self.sections.iter().flat_map(|section| &section.blocks);
        blocks.filter_map(|block| match block {
            Block::Plot(plot) => Some(plot),
            _ => None,
        })
    }
}
