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
pub mod sections;
pub mod terminal;
pub mod words;

use anyhow::Result;

pub use document::{Block, Document, Fold, Rank, Section, Table};
pub use plot::{Bar, Figure, Forest, ForestRow, Plot, Strip, drawings};

use crate::analysis::{Analysis, analyse};
use crate::store::Run;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// The main figures, for a terminal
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
    let document = || sections::document(run, analysis);
    Ok(match format {
        Format::Table => terminal::render(&sections::brief(run, analysis)),
        Format::Markdown => markdown::render(&document(), None),
        Format::Html => html::render(&document()),
        Format::Json => json::render(run, analysis)?,
        Format::Csv => csv::render(run, analysis)?,
    })
}
