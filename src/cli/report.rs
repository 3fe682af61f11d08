//! `bench report`: analyses a run folder, and writes the result in one of the formats.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use bytesize::ByteSize;

use super::{WrongUsage, busy, capacity, output};
use crate::analysis::capacity::NodeSize;
use crate::analysis::{analyse, analyse_against};
use crate::report::{self, Document, Format, Options, Report, markdown};
use crate::store::{self, Folder, Run};

#[derive(clap::Args)]
pub struct Args {
    /// The kind of report
    #[arg(value_enum, default_value = "table")]
    format: Format,
    /// The run's folder [default: the newest under results/]
    #[arg(value_name = "DIR")]
    folder: Option<PathBuf>,
    /// Compare the arms with this one; the report then says that it is not what was registered
    /// [default: the protocol's baseline]
    #[arg(long, value_name = "NAME")]
    baseline: Option<String>,
    /// Give only the answer, which fits one printed page or one screen
    #[arg(long)]
    brief: bool,
    /// The CPUs that a node has for sessions; the answer then says how many fit on one
    #[arg(long, value_name = "N", value_parser = capacity::cpus, requires = "node_memory")]
    node_cpus: Option<f64>,
    /// The memory that a node has for sessions, such as 64GiB
    #[arg(long, value_name = "SIZE", value_parser = capacity::memory, requires = "node_cpus")]
    node_memory: Option<ByteSize>,
    /// What a node costs for an hour, in any currency; the answer then has the cost of 1,000 sessions
    #[arg(long, value_name = "PER_HOUR", value_parser = capacity::price)]
    #[arg(requires_all = ["node_cpus", "node_memory"])]
    node_price: Option<f64>,
    /// Write to this file; Markdown puts its plots in a folder beside it
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<()> {
    let size = args.node_cpus.zip(args.node_memory);
    let node = size.map(|(cpus, memory)| NodeSize::new(cpus, memory.0, args.node_price));
    ensure!(
        args.format != Format::Csv || (!args.brief && node.is_none()),
        WrongUsage(
            "csv has the samples and no answer; use --brief and a node's size with another format"
                .into()
        )
    );
    let folder = args.folder.map_or_else(store::newest, Ok)?;
    output::spare(Folder::records(&folder), args.output.as_deref())?;
    busy::with("reading the run");
    let mut run = Run::open(&folder)?;
    busy::with("resampling for the intervals, and writing the report");
    let analysis = match &args.baseline {
        Some(name) => analyse_against(&mut run, name)
            .map_err(|problem| WrongUsage(format!("--baseline: {problem}")))?,
        None => analyse(&run),
    };
    let report = Report::new(&run, &analysis, Options { brief: args.brief, node });
    match (args.format, args.output.as_deref()) {
        (Format::Markdown, Some(file)) => write_markdown(&report.document(Format::Markdown), file),
        (format, file) => output::result(report.render(format)?, file),
    }
}

/// `report.md` gets its plots in `report-plots/`.
pub(super) fn write_markdown(document: &Document, file: &Path) -> Result<()> {
    // Nothing can go beside a device or a pipe, such as /dev/stdout.
    let special = file.symlink_metadata().is_ok_and(|metadata| !metadata.is_file());
    if special || document.plots().next().is_none() {
        return output::result(markdown::render(document, None), Some(file));
    }
    let name = format!("{}-plots", file.file_stem().unwrap_or_default().to_string_lossy());
    let folder = file.with_file_name(&name);
    // All of them first, so that a refusal leaves the last report and its plots as they were.
    crate::base::links::refuse(&folder)?;
    for plot in document.plots() {
        crate::base::links::refuse(&folder.join(markdown::plot_file(plot)))?;
    }
    output::result(markdown::render(document, Some(&name)), Some(file))?;
    if !folder.is_dir() {
        fs_err::create_dir(&folder)?;
        crate::base::caller::give(&folder)?;
    }
    for (plot, svg) in report::drawings(document) {
        output::result(svg, Some(&folder.join(markdown::plot_file(plot))))?;
    }
    Ok(())
}
