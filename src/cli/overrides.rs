//! The flags with which `run` and `tune` change a protocol.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use bytesize::ByteSize;
use clap::builder::{PossibleValuesParser, TypedValueParser};

use crate::measure::Overrides;
use crate::protocol::{Storage, Way, size};

#[derive(Clone, clap::Args)]
pub struct OverridesArg {
    /// The runtimes (arms) to measure, including the baseline [default: all that the protocol does
    /// not mark optional]
    #[arg(long, value_delimiter = ',', value_name = "A,B")]
    pub runtimes: Vec<String>,
    /// The workloads to run [default: all that the protocol does not mark optional]
    #[arg(long, value_delimiter = ',', value_name = "A,B")]
    pub workloads: Vec<String>,
    /// How many times to measure each workload under each runtime [default: the protocol's]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub rounds: Option<u32>,
    /// Stop each workload once it has its verdicts, and take its rounds as a limit [default with
    /// --trace, unless you give --rounds or your own protocol]
    #[arg(long)]
    pub until_decided: bool,
    /// Do not measure the baseline a second time; the report then cannot show the host's noise
    #[arg(long)]
    pub no_control: bool,
    /// The CPU limit of each sandbox, such as 1 or 0.5 [default: the protocol's]
    #[arg(long, value_name = "N", value_parser = parse_cpus)]
    pub cpus: Option<f64>,
    /// The memory limit of each sandbox, such as 1GiB [default: the protocol's]
    #[arg(long, value_name = "SIZE", value_parser = parse_memory)]
    pub memory: Option<ByteSize>,
    /// Replay this transcript or trace, or the sessions in this folder, instead of the protocol's
    /// workloads; may be repeated
    #[arg(long, value_name = "PATH")]
    pub trace: Vec<PathBuf>,
    /// Replay exactly this many of the sessions, drawn at random [default: until the ratio is known
    /// within 10%, and at least 20]
    #[arg(long, value_name = "N", requires = "trace")]
    pub sample: Option<NonZeroUsize>,
    /// A table that gives sessions their images, repositories and commits
    #[arg(long, value_name = "FILE", requires = "trace")]
    pub sessions: Option<PathBuf>,
    /// Your checkout as it was when the agent began; it is copied, and never changed
    #[arg(long, value_name = "DIR", requires = "trace")]
    pub repo: Option<PathBuf>,
    /// An image in your Docker, for --trace and for the checks of what works; a trace needs the
    /// tools that the agent used [default: the log's if you have it, or else the protocol's]
    #[arg(long, value_name = "IMAGE")]
    pub image: Option<String>,
    /// How to run a trace's commands [default: the protocol's; with --trace, the agent's own in the
    /// log's image, or else all three for a single file]
    #[arg(long, value_parser = way_parser(), value_delimiter = ',', value_name = "A,B")]
    pub ways: Vec<Way>,
    /// Where the working folder is: in the sandbox's root file system, or on a volume [default: the
    /// protocol's; with --trace, the agent's own in the log's image, or else a volume]
    #[arg(long, value_parser = storage_parser(), value_name = "WHERE")]
    pub storage: Option<Storage>,
    /// Replay the agent's pauses too, so that a session's CPU and memory are measured and not derived
    #[arg(long)]
    pub paced: bool,
    /// Fetch the packages that a trace installs with pip, uv, apt, cargo or npm from this host's
    /// registries, untimed, and replay those installs offline
    #[arg(long, requires = "trace")]
    pub allow_installs: bool,
    /// Measure even if a first replay under the baseline does not go as it did for the agent
    #[arg(long)]
    pub allow_unfaithful: bool,
}

impl OverridesArg {
    pub fn to_overrides(&self) -> Overrides {
        // Without `..`, so that a flag cannot be added and then be lost here.
        let Self {
            runtimes,
            workloads,
            rounds,
            until_decided,
            no_control,
            cpus,
            memory,
            trace,
            sample,
            sessions,
            repo,
            image,
            ways,
            storage,
            paced,
            allow_installs,
            allow_unfaithful,
        } = self.clone();
        Overrides {
            runtimes,
            workloads,
            rounds,
            until_decided,
            no_control,
            cpus,
            memory,
            trace,
            sample: sample.map(NonZeroUsize::get),
            sessions,
            repo,
            image,
            ways,
            storage,
            paced,
            allow_installs,
            allow_unfaithful,
            fixed_rounds: Default::default(),
        }
    }
}

/// Also as Kubernetes writes it, such as `500m`.
pub fn parse_cpus(text: &str) -> Result<f64, String> {
    let cpus = match text.trim().strip_suffix('m') {
        Some(thousandths) => thousandths.parse().map(|thousandths: f64| thousandths / 1000.0),
        None => text.trim().parse(),
    };
    let cpus = cpus.ok().filter(|cpus| (0.01..=4096.0).contains(cpus));
    cpus.ok_or_else(|| "write a number from 0.01 to 4096".into())
}

pub fn parse_memory(text: &str) -> Result<ByteSize, String> {
    let size = size::parse(&text.trim().into())?;
    // The least that Docker accepts.
    if size < ByteSize::mib(6) {
        return Err("that is under 6 MiB; write the size with its unit, such as 1GiB".into());
    }
    Ok(size)
}

pub fn way_parser() -> impl TypedValueParser<Value = Way> {
    PossibleValuesParser::new(Way::ALL.map(Way::name))
        .try_map(|name| Way::named(&name).ok_or("it is not a way"))
}

fn storage_parser() -> impl TypedValueParser<Value = Storage> {
    PossibleValuesParser::new(Storage::ALL.map(Storage::name))
        .try_map(|name| Storage::named(&name).ok_or("it is not a storage"))
}
