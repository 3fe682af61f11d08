//! `bench capacity`.

use std::ops::RangeInclusive;
use std::path::PathBuf;

use anyhow::{Result, bail};
use bytesize::ByteSize;
use itertools::Itertools;

use super::output::{self, TextFormat};
use super::overrides::way_parser;
use super::{WrongUsage, busy};
use crate::analysis::analyse;
use crate::analysis::capacity::{NodeSize, capacity};
use crate::protocol::{Way, size};
use crate::report::{self, markdown, terminal};
use crate::store::{self, Folder, Run};

#[derive(clap::Args)]
pub struct Args {
    /// A run that replayed one or more traces [default: the newest under results/]
    #[arg(value_name = "DIR")]
    folder: Option<PathBuf>,
    /// The CPUs that a node has for sessions
    #[arg(long, value_name = "N", value_parser = cpus)]
    node_cpus: f64,
    /// The memory that a node has for sessions, such as 64GiB
    #[arg(long, value_name = "SIZE", value_parser = memory)]
    node_memory: ByteSize,
    /// What the agent's own process holds, if it runs inside the sandbox, such as 200MiB [default:
    /// not counted]
    #[arg(long, value_name = "SIZE", value_parser = memory)]
    agent_memory: Option<ByteSize>,
    /// What a node costs for an hour, in any currency
    #[arg(long, value_name = "PER_HOUR", value_parser = price)]
    node_price: Option<f64>,
    /// The processes and threads that a node allows
    #[arg(long, value_name = "N", default_value_t = NodeSize::MOST_PIDS, value_parser = clap::value_parser!(u32).range(1..))]
    node_pids: u32,
    /// The pods that a node takes [default: 110 for a run on Kubernetes, or else no limit]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    node_pods: Option<u32>,
    /// How full a node's CPUs may be on average, up to 1
    #[arg(long, value_name = "SHARE", default_value_t = NodeSize::CPU_SHARE, value_parser = |text: &str| number(text, 0.01..=1.0))]
    cpu_share: f64,
    /// For the likely count: the share of the time in which memory may be short
    #[arg(long, value_name = "SHARE", default_value_t = NodeSize::RISK, value_parser = |text: &str| number(text, 1e-9..=0.5))]
    risk: f64,
    /// The traces to plan for, and how often each is started [default: all, equally often]
    #[arg(long, value_name = "A=3,B=1", value_delimiter = ',', value_parser = weight)]
    mix: Vec<(String, f64)>,
    /// How your platform runs commands [default: of the run's ways, that with the fewest containers]
    #[arg(long, value_parser = way_parser())]
    way: Option<Way>,
    /// The kind of report
    #[arg(long, value_enum, default_value = "table")]
    format: TextFormat,
    /// Write to this file
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<()> {
    if let Some(trace) = args.mix.iter().map(|(trace, _)| trace).duplicates().next() {
        bail!(WrongUsage(format!("--mix names {trace} twice; give it one weight")));
    }
    let folder = args.folder.map_or_else(store::newest, Ok)?;
    output::spare(Folder::records(&folder), args.output.as_deref())?;
    busy::with("reading the run and resampling for the intervals");
    let run = Run::open(&folder)?;
    let node = NodeSize {
        cpus: args.node_cpus,
        memory: args.node_memory.0,
        pids: args.node_pids,
        pods: args.node_pods,
        price: args.node_price,
        cpu_share: args.cpu_share,
        risk: args.risk,
        agent_memory: args.agent_memory.map_or(0, |size| size.0),
    };
    let capacity = capacity(&run, &analyse(&run), node, args.way, &args.mix)?;
    let text = match args.format {
        TextFormat::Table => terminal::render(&report::capacity::document(&run, &capacity)),
        TextFormat::Markdown => {
            markdown::render(&report::capacity::document(&run, &capacity), None)
        }
        TextFormat::Json => report::capacity::json(&run, &capacity)?,
    };
    output::result(text, args.output.as_deref())
}

fn number(text: &str, range: RangeInclusive<f64>) -> Result<f64, String> {
    let number = text.trim().parse().ok().filter(|number| range.contains(number));
    number.ok_or_else(|| format!("write a number from {} to {}", range.start(), range.end()))
}

pub(super) fn cpus(text: &str) -> Result<f64, String> {
    number(text, 0.001..=1e6)
}

pub(super) fn price(text: &str) -> Result<f64, String> {
    number(text, 0.0..=1e12)
}

pub(super) fn memory(text: &str) -> Result<ByteSize, String> {
    let size = size::parse(&text.trim().into())?;
    if size < ByteSize::mib(1) {
        return Err("that is under 1 MiB; write the size with its unit, such as 64GiB".into());
    }
    Ok(size)
}

fn weight(text: &str) -> Result<(String, f64), String> {
    let (trace, weight) = text.rsplit_once('=').unwrap_or((text, "1"));
    Ok((trace.to_owned(), number(weight, 1e-6..=1e12)?))
}
