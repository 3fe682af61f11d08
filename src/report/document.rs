//! A report as plain text and structure. Each format escapes it in its own way.

use super::Plot;

pub struct Document {
    pub title: String,
    pub sections: Vec<Section>,
}

pub struct Section {
    /// Empty for what stands right under the document's title.
    pub title: String,
    /// Left out of the terminal's report.
    pub detail: bool,
    pub blocks: Vec<Block>,
}

#[derive(Clone)]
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

#[derive(Clone)]
pub struct Table {
    pub columns: Vec<Column>,
    pub rows: Vec<Vec<String>>,
}

#[derive(Clone)]
pub struct Column {
    pub title: String,
    pub numeric: bool,
}

impl Block {
    /// A list, or nothing where there are no items.
    pub fn list(items: impl IntoIterator<Item = String>) -> Option<Self> {
        let items = Vec::from_iter(items);
        (!items.is_empty()).then_some(Self::List(items))
    }
}

impl Table {
    /// A title that starts with `>` is a column of numbers.
    pub fn new(titles: &[&str]) -> Self {
        let mut table = Self { columns: Vec::new(), rows: Vec::new() };
        titles.iter().for_each(|title| table.add_column(title));
        table
    }

    pub fn add_column(&mut self, title: &str) {
        let numeric = title.starts_with('>');
        self.columns.push(Column { title: title.trim_start_matches('>').to_owned(), numeric });
    }

    /// Adds rows that belong together. Their first cells are `names`, and empty after those.
    pub fn add_group(&mut self, names: &[&str], rows: Vec<Vec<String>>) {
        for (place, mut row) in rows.into_iter().enumerate() {
            row.insert(0, names.get(place).copied().unwrap_or_default().to_owned());
            self.rows.push(row);
        }
    }

    /// Nothing where there are no rows.
    pub fn block(self) -> Option<Block> {
        (!self.rows.is_empty()).then_some(Block::Table(self))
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
    pub fn main(title: impl Into<String>, blocks: impl IntoIterator<Item = Block>) -> Self {
        Self { title: title.into(), detail: false, blocks: Vec::from_iter(blocks) }
    }

    /// A section that the terminal leaves out.
    pub fn detail(title: impl Into<String>, blocks: impl IntoIterator<Item = Block>) -> Self {
        Self { detail: true, ..Self::main(title, blocks) }
    }
}

impl Document {
    /// Leaves out the sections that have nothing to say.
    pub fn new(title: impl Into<String>, sections: impl IntoIterator<Item = Section>) -> Self {
        let sections = sections.into_iter().filter(|section| !section.blocks.is_empty());
        Self { title: title.into(), sections: sections.collect() }
    }

    pub fn plots(&self) -> impl Iterator<Item = &Plot> {
        self.sections.iter().flat_map(|section| &section.blocks).filter_map(|block| match block {
            Block::Plot(plot) => Some(plot),
            _ => None,
        })
    }
}
