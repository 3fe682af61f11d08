//! `bench stats`: prints what gVisor's sandboxes use, once or at an interval.
//!
//! The `gvisor` module asks the sandboxes, either on this host or through the agents on a cluster's nodes.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use itertools::Itertools;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::engine::{EngineArg, Finder};
use super::output;
use super::target::TargetArg;
use crate::base::interrupt;
use crate::base::text::count;
use crate::gvisor::{self, Collector, Found, Id, Method, Row, Sweep, Target, render};

#[derive(clap::Args)]
#[command(mut_arg("registry", |unused| unused.hide(true)))]
pub struct Args {
    /// Names of containers or pods, ids, or the beginnings of ids [default: every container in a gVisor sandbox]
    #[arg(value_name = "CONTAINER")]
    containers: Vec<Id>,
    /// How to ask the sandboxes
    #[arg(long, value_enum, default_value = "direct")]
    collector: Method,
    #[arg(long, value_enum, default_value = "table")]
    format: Format,
    /// Repeat at this interval, such as 15s, until interrupted
    #[arg(long, value_name = "INTERVAL", value_parser = duration)]
    watch: Option<Duration>,
    /// Replace this file atomically, instead of printing
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// How long to wait for each container, including the fallback to `runsc`
    #[arg(long, value_name = "DURATION", value_parser = duration, default_value = "5s")]
    timeout: Duration,
    /// How many containers to ask at once
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=256), default_value_t = 4)]
    at_once: u16,
    /// The runsc to start [default: the sandbox's own, else the one on PATH]
    #[arg(long, value_name = "PROGRAM")]
    runsc: Option<PathBuf>,
    #[command(flatten)]
    engine: TargetArg,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Table,
    Json,
    Prometheus,
}

/// A bare number is seconds, as for `watch` and `runsc events`.
fn duration(text: &str) -> Result<Duration> {
    let duration = match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds)?,
        Err(_) => humantime::parse_duration(text)?,
    };
    let range = Duration::from_millis(1)..=Duration::from_hours(24);
    ensure!(range.contains(&duration), "must be from 1ms to 24h");
    Ok(duration)
}

pub fn run(args: Args) -> Result<()> {
    interrupt::catch()?;
    args.engine.check()?;
    let mut sweep = match args.engine.docker() {
        Some(engine) => on_this_host(&args, engine),
        None => on_nodes(&args)?,
    };
    let mut reported = Vec::new();
    loop {
        let began = Instant::now();
        let swept = sweep()?;
        let Sweep { rows, unreadable, fallbacks } = &swept;
        interrupt::check()?;
        let text = match args.format {
            Format::Table => render::table(rows),
            Format::Json => render::json(rows)?,
            Format::Prometheus => render::prometheus(rows, *fallbacks),
        };
        output::result(text, args.output.as_deref())?;

        // Under `--watch`, a trouble that lasts is reported once.
        let troubles: Vec<_> = rows.iter().filter_map(trouble).chain(unreadable.clone()).collect();
        for trouble in &troubles {
            if !reported.contains(trouble) {
                output::warn(trouble);
            }
        }
        reported = troubles;

        let Some(interval) = args.watch else { return conclude(&args, &swept) };
        if args.output.is_none() && nobody_reads() {
            return Ok(());
        }
        interrupt::sleep(interval.saturating_sub(began.elapsed()))?;
    }
}

/// Asks every chosen sandbox once, each time that it is called.
type Sweeper<'a> = Box<dyn FnMut() -> Result<Sweep> + 'a>;

fn on_this_host(args: &Args, engine: EngineArg) -> Sweeper<'_> {
    let collector =
        Collector::new(args.collector, args.timeout, args.runsc.clone()).explaining_cpu();
    let mut finder = engine.finder();
    Box::new(move || {
        let found = gvisor::discover()?;
        if found.targets.is_empty() && !found.unreadable.is_empty() && args.watch.is_none() {
            bail!("{}", found.unreadable.join("\n"));
        }
        let rows = if args.containers.is_empty() {
            collector.sweep_running(&found.targets, args.at_once.into())
        } else {
            sweep_named(args, &collector, &found, &mut finder)
        };
        Ok(Sweep { rows, unreadable: found.unreadable, fallbacks: collector.fallbacks() })
    })
}

#[cfg(feature = "kubernetes")]
fn on_nodes(args: &Args) -> Result<Sweeper<'_>> {
    let options = crate::node::agent::SweepOptions {
        method: args.collector,
        timeout: args.timeout,
        program: args.runsc.clone(),
        at_once: args.at_once.into(),
    };
    let agents = args.engine.agents()?;
    let is_meant = |word: &Id, row: &Row| {
        row.name.as_ref() == Some(word) || row.id.as_str().starts_with(word.as_str())
    };
    Ok(Box::new(move || {
        let mut all = Sweep::default();
        for swept in crate::base::parallel::map(&agents, usize::MAX, |it| it.sweep(&options)) {
            let failed =
                |error| Sweep { unreadable: vec![format!("{error:#}")], ..Sweep::default() };
            let Sweep { rows, unreadable, fallbacks } = swept.unwrap_or_else(failed);
            all.rows.extend(rows);
            all.unreadable.extend(unreadable);
            all.fallbacks += fallbacks;
        }
        let words = &args.containers;
        all.rows.retain(|row| words.is_empty() || words.iter().any(|word| is_meant(word, row)));
        let reason = if all.unreadable.is_empty() {
            "no gVisor sandbox on these nodes has it"
        } else {
            "it was not found, but some sandboxes could not be read"
        };
        for word in words.iter().unique() {
            if !all.rows.iter().any(|row| is_meant(word, row)) {
                all.rows.push(missing(word, reason.into()));
            }
        }
        Ok(all)
    }))
}

#[cfg(not(feature = "kubernetes"))]
fn on_nodes(_: &Args) -> Result<Sweeper<'_>> {
    bail!(super::target::NO_KUBERNETES)
}

fn missing(word: &Id, reason: String) -> Row {
    Row { id: word.clone(), name: None, answer: Err(reason), fallback: None }
}

/// True once the reader of a pipe has gone, as `head` does.
fn nobody_reads() -> bool {
    let stdout = std::io::stdout();
    let mut state = [PollFd::new(&stdout, PollFlags::empty())];
    poll(&mut state, Some(&Timespec::default())).is_ok_and(|hung_up| hung_up > 0)
}

fn conclude(args: &Args, swept: &Sweep) -> Result<()> {
    let Sweep { rows, unreadable, fallbacks } = swept;
    if rows.is_empty() && unreadable.is_empty() {
        output::note("No gVisor sandbox is running.");
    }
    if *fallbacks > 0 {
        output::note(&format!(
            "{} to the subprocess.",
            count((*fallbacks).try_into()?, "fallback")
        ));
    }
    let failed = rows.iter().filter(|row| row.answer.is_err()).count();
    ensure!(failed == 0, "no statistics for {failed} of {}", count(rows.len(), "container"));
    let all_found = unreadable.is_empty() || !args.containers.is_empty();
    ensure!(all_found, "some sandboxes were left out");
    Ok(())
}

fn trouble(row: &Row) -> Option<String> {
    let who = row.name.as_ref().unwrap_or(&row.id);
    match (&row.answer, &row.fallback) {
        (Ok(_), None) => None,
        (Ok(_), Some(why)) => Some(format!("{who} fell back to the subprocess: {why}")),
        (Err(error), None) => Some(format!("{who}: {error}")),
        (Err(error), Some(why)) => Some(format!("{who}: {why}; then {error}")),
    }
}

/// Names are looked up in every sweep, because a name may pass to another container.
fn sweep_named(args: &Args, collector: &Collector, found: &Found, finder: &mut Finder) -> Vec<Row> {
    let mut inspect = |word: &Id| Ok(finder.find(word.as_str())?.0);
    let resolved = args.containers.iter().map(|word| (word, found.resolve(word, &mut inspect)));
    // Two words for one container would make two series of one name.
    let resolved: Vec<(&Id, Result<&Target>)> = resolved
        .unique_by(|(word, target)| target.as_ref().map_or(*word, |target| &target.id))
        .collect();
    let targets: Vec<_> =
        resolved.iter().flat_map(|(_, target)| target).copied().cloned().collect();
    let mut answers = collector.sweep(&targets, args.at_once.into()).into_iter();
    let mut rows = Vec::new();
    for (word, target) in resolved {
        if let Err(error) = target {
            rows.push(missing(word, format!("{error:#}")));
        } else if let Some(mut row) = answers.next() {
            row.name = (*word != row.id).then(|| word.clone());
            rows.push(row);
        }
    }
    rows
}
