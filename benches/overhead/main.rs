//! How much of `bench` shows in its own figures, as ratios taken in one run. Needs root.
//!
//!     cargo bench --bench overhead [-- [--pairs N] [startup] [steps] [wrap] [cpu] [session]]
#![allow(clippy::print_stdout, clippy::print_stderr)]

mod own_cpu;
mod per_step;
mod session;
mod startup;
mod wrapped;

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context as _, Result, bail};
use clap::Parser;
use sandbox_bench::analysis::{Medians, Series, interval};
use sandbox_bench::backend::docker::{Choice, Docker, DockerSession};
use sandbox_bench::backend::{Backend, Settings, State};
use sandbox_bench::base::interrupt;
use sandbox_bench::image;
use sandbox_bench::measure::kinds::{self, Context};
use sandbox_bench::model::{ArmFacts, Reading};
use sandbox_bench::node::CpuMeter;
use sandbox_bench::protocol::{Protocol, Resample, Source, Statistics};

const ARMS: [&str; 2] = ["runc", "runsc"];

#[derive(Parser)]
struct Options {
    /// Which rows to measure
    #[arg(value_enum, default_values = ["startup", "steps", "wrap", "cpu"])]
    rows: Vec<Row>,
    /// Pairs of start-up samples per runtime. The other rows take a tenth as many
    #[arg(long, default_value_t = 300, value_parser = clap::value_parser!(u32).range(1..))]
    pairs: u32,
    /// Cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, PartialEq, clap::ValueEnum)]
enum Row {
    Startup,
    Steps,
    Wrap,
    Cpu,
    /// Only on request, since it needs Podman
    Session,
}

fn main() -> Result<()> {
    let Options { rows, pairs, .. } = Options::parse();
    interrupt::catch()?;
    let shipped = Source::shipped("default")?;
    let source = Source::open(&write_protocol(&shipped)?)?;
    if [Row::Startup, Row::Steps, Row::Session].iter().any(|row| rows.contains(row)) {
        let state = State::open()?;
        let _lock = state.lock("the overhead benchmark")?;
        let protocol = &source.protocol;
        let arms: Vec<_> = ARMS.iter().filter_map(|arm| protocol.arm(arm)).cloned().collect();
        let deadline = protocol.schedule.engine_timeout;
        let session = Arc::new(DockerSession::open(Choice::Private, &arms, &state, deadline)?);
        let docker = &session.docker;
        let note = |line: &str| eprintln!("{line}");
        let image =
            image::ensure(docker, "minimal", &protocol.images["minimal"], &source.root, &note)?;
        let cpu = session.node().cpu_meter();
        for name in ARMS {
            let arm = ArmFacts { name: name.into(), runtime: name.into(), ..ArmFacts::default() };
            let subject = Subject {
                backend: &*session,
                settings: &Settings::default(),
                docker,
                source: &source,
                image: &image,
                cpu: &*cpu,
                arm,
            };
            if rows.contains(&Row::Startup) {
                startup::compare(&subject, pairs)?;
            }
            if rows.contains(&Row::Session) && name == ARMS[0] {
                session::compare(&subject, &(session.clone() as Arc<dyn Backend>), pairs)?;
            }
            if rows.contains(&Row::Steps) {
                per_step::compare(&subject, pairs.div_ceil(10))?;
            }
        }
    }
    if rows.contains(&Row::Wrap) {
        wrapped::compare(&source, pairs.div_ceil(10))?;
    }
    if rows.contains(&Row::Cpu) {
        own_cpu::measure(source.path())?;
    }
    Ok(())
}

/// Beside the shipped protocol, for its image recipe. What it leaves out has the shipped value.
fn write_protocol(shipped: &Source) -> Result<PathBuf> {
    let head = include_str!("protocol.toml");
    let file = shipped.root.join("overhead.toml");
    let workloads = per_step::workloads(&shipped.root)?
        + &wrapped::workloads(&shipped.root)?
        + &own_cpu::workload();
    fs_err::write(&file, format!("{head}{workloads}"))?;
    Ok(file)
}

fn steps_workload(name: &str, command: &str, count: u32) -> String {
    let step = |number| format!("{{ name = 's{number}', run = '{command}' }},");
    let steps: String = (0..count).map(step).collect();
    format!(
        "[[workloads]]\nname = '{name}'\nkind = 'steps'\nimage = 'minimal'\nrounds = 1\n\
         workdir = '/work'\nsteps = [{steps}]\n"
    )
}

/// One runtime, ready to take samples through the product's own code.
struct Subject<'a> {
    backend: &'a dyn Backend,
    settings: &'a Settings,
    docker: &'a Docker,
    source: &'a Source,
    image: &'a str,
    cpu: &'a dyn CpuMeter,
    arm: ArmFacts,
}

impl Subject<'_> {
    fn with_context<T>(&self, name: &str, call: impl Fn(&Context) -> Result<T>) -> Result<T> {
        let protocol = &self.source.protocol;
        let workload = protocol.workload(name).context("no such workload")?;
        call(&Context {
            settings: self.settings,
            backend: self.backend,
            node: self.backend.node(),
            clock: self.backend.clock(),
            protocol,
            root: &self.source.root,
            traces: &BTreeMap::new(),
            trees: &Default::default(),
            workload,
            labels: &workload.kind.describe().variants()[0],
            arm: &self.arm,
            image: self.image,
            run: "overhead",
            cpu: self.cpu,
            status: &|_| {},
            created: Default::default(),
        })
    }

    fn take(&self, workload: &str) -> Result<Reading> {
        let reading = self
            .with_context(workload, |context| Ok(kinds::take(context)?))?
            .pop()
            .context("no sample")?;
        if let Some(failure) = reading.failure() {
            bail!("{workload} failed in {}: {failure}\n{}", self.arm.name, failure.output);
        }
        Ok(reading)
    }
}

/// Ours and the bare way take turns at going first. One pair is a warm-up.
fn interleave(
    pairs: u32,
    ours: impl Fn() -> Result<f64>,
    bare: impl Fn() -> Result<f64>,
) -> Result<(Series, Series)> {
    let pair = |number: u32| -> Result<(f64, f64)> {
        if number.is_multiple_of(2) {
            return Ok((ours()?, bare()?));
        }
        let first = bare()?;
        Ok((ours()?, first))
    };
    pair(0)?;
    let (ours, bare): (Vec<_>, Vec<_>) = (1..=pairs).map(pair).collect::<Result<_>>()?;
    Ok((Series::by_round("ours", ours), Series::by_round("bare", bare)))
}

fn print_row(what: &str, figures: &str, target: &str, met: bool) {
    println!("{what:<52} {figures:<48} {target:<15} {}", if met { "met" } else { "NOT MET" });
}

/// The ratio of medians, with the interval of a bootstrap over pairs.
fn print_ratio(
    what: &str,
    (ours, bare): (Series, Series),
    target: RangeInclusive<f64>,
) -> Result<()> {
    let rules =
        Statistics { resample: Resample::Rounds, ..Protocol::shipped_default()?.statistics };
    let interval = interval(&ours, &bare, &rules, Medians::ratio)
        .map_or("(too few pairs)".into(), |(low, high)| format!("[{low:.3}, {high:.3}]"));
    let (ours, bare) = ours.median().zip(bare.median()).context("no pairs")?;
    let ratio = ours / bare;
    let figures = format!("{:.2} ms / {:.2} ms = {ratio:.3}x {interval}", ours * 1e3, bare * 1e3);
    let words = match (target.start(), target.end()) {
        (0.0, most) => format!("at most {most}x"),
        (least, most) => format!("{least} to {most}x"),
    };
    print_row(what, &figures, &words, target.contains(&ratio));
    Ok(())
}
