//! One report model, and a file per output format.

pub mod capacity;
pub mod change;
mod changed_checks;
mod configuration;
pub mod csv;
pub mod dataset;
mod document;
pub mod html;
pub mod json;
pub mod markdown;
mod plot;
pub mod pods;
mod runtime_class;
pub mod sections;
pub mod terminal;
pub mod words;

use anyhow::Result;

pub use document::{Block, Document, Fold, Rank, Section, Table};
pub use plot::{Bar, Figure, Forest, ForestRow, Plot, Strip, drawings};

use crate::analysis::answer::Answer;
use crate::analysis::capacity::NodeSize;
use crate::analysis::{Analysis, analyse};
use crate::store::Run;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// The answer and the main figures, for a terminal
    Table,
    /// The whole study, ready to paste
    Markdown,
    /// The whole study with plots, in one file
    Html,
    /// Every comparison, for scripts
    Json,
    /// A row per sample and metric, for R or pandas
    Csv,
}

/// A report that stands alone: Markdown leaves its plots out.
pub fn render(format: Format, run: &Run) -> Result<String> {
    render_analysis(format, run, &analyse(run))
}

pub fn render_analysis(format: Format, run: &Run, analysis: &Analysis) -> Result<String> {
    Report::new(run, analysis, Options::default()).render(format)
}

/// What `bench report` can be asked for, beside the format.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// Only the answer. CSV has none, and stays whole.
    pub brief: bool,
    /// The node for which the answer gives a count and a cost.
    pub node: Option<NodeSize>,
}

/// A run with its answer, ready for any format.
pub struct Report<'a> {
    run: &'a Run,
    analysis: &'a Analysis,
    answer: Answer,
    brief: bool,
}

impl<'a> Report<'a> {
    pub fn new(run: &'a Run, analysis: &'a Analysis, Options { brief, node }: Options) -> Self {
        Self { run, analysis, answer: Answer::of(run, analysis, node), brief }
    }

    pub fn render(&self, format: Format) -> Result<String> {
        let Self { run, analysis, answer, brief } = self;
        Ok(match format {
            Format::Table => terminal::render(&self.document(format)),
            Format::Markdown => markdown::render(&self.document(format), None),
            Format::Html => html::render(&self.document(format)),
            Format::Json if *brief => json::brief(run, analysis, answer)?,
            Format::Json => json::render(run, analysis, answer)?,
            Format::Csv => csv::render(run, analysis)?,
        })
    }

    /// What a format for people shows.
    pub fn document(&self, format: Format) -> Document {
        let Self { run, analysis, answer, brief } = self;
        let mut sections = sections::answer(run, analysis, answer);
        if !brief {
            sections.extend(match format {
                Format::Table => sections::for_terminal(run, analysis),
                Format::Html => sections::for_page(run, analysis),
                _ => sections::whole(run, analysis),
            });
        }
        Document::new(&run.manifest.protocol.question, sections)
    }
}
