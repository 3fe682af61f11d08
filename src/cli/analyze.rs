//! `bench analyze`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use bytesize::ByteSize;

use super::{busy, output};
use crate::dataset::{Dataset, Options};
use crate::protocol::{Margins, Protocol, Source};
use crate::report::{Format, dataset};

#[derive(clap::Args)]
pub struct Args {
    /// hyperfine's JSON, `bench report csv`, or a table with a row for each sample
    file: PathBuf,
    /// The runtime, or hyperfine's command, that the others are compared with
    #[arg(long, value_name = "NAME", allow_hyphen_values = true)]
    baseline: String,
    /// The kind of report
    #[arg(long, value_enum, default_value = "table")]
    format: Format,
    /// Use this protocol's thresholds and bootstrap settings [default: the built-in ones]
    #[arg(long, value_name = "FILE")]
    protocol: Option<PathBuf>,
    #[command(flatten)]
    table: Options,
    /// Write to this file; Markdown puts its plots in a folder beside it
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<()> {
    busy::with("reading the table and resampling for the intervals");
    let own = args.protocol.as_deref().map(Source::file);
    output::spare(own.iter().chain([&args.file]), args.output.as_deref())?;
    let mut protocol = match own {
        Some(file) => Source::open(&file)?.protocol,
        None => Protocol::shipped_default()?,
    };
    let data = Dataset::open(&args.file, &args.table)?;
    // The shipped margins suit containers. They would call 100 ns and 900 ns comparable.
    if data.foreign_units && args.protocol.is_none() {
        protocol.statistics.margins =
            Margins { time: Duration::ZERO, memory: ByteSize(0), cores: 0.0 };
    }
    data.notes.iter().for_each(|note| output::warn(note));
    let groups = data.groups(&args.baseline).with_context(|| args.file.display().to_string())?;
    let report = dataset::Report::new(&data, groups, &protocol);
    match (args.format, args.output.as_deref()) {
        (Format::Markdown, Some(file)) => super::report::write_markdown(&report.document(), file),
        (format, file) => output::result(report.render(format)?, file),
    }
}
