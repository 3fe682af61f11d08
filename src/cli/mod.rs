//! The command line: a file per command, and the only place that prints.

mod analyze;
mod busy;
mod capacity;
mod clean;
mod compare;
mod completions;
mod doctor;
mod engine;
mod export;
mod images;
mod inspect;
mod output;
mod overrides;
mod privileges;
mod progress;
mod protocol;
mod replay;
mod report;
mod run;
mod sandbox;
mod source;
mod stats;
mod target;
mod tune;
mod verify_memory;

use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};

use crate::base::interrupt::Interrupted;

/// Measure what runc, gVisor and Kata cost an AI coding agent on this host
#[derive(Parser)]
#[command(name = "bench", version, after_help = EXIT_STATUS)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

const EXIT_STATUS: &str =
    "Exit status: 0 done, 1 failed, 2 wrong usage, 3 --fail-on was met, 130 interrupted.";

#[derive(Subcommand)]
enum Command {
    /// Check which runtimes can be measured here, and how to fix the others
    Doctor(doctor::Args),
    /// Measure the runtimes and save the results in a run folder
    Run(run::Args),
    /// Find the settings of gVisor or Kata that make your work faster
    Tune(tune::Args),
    /// Show the results of a run as a table, Markdown, HTML, JSON or CSV
    Report(report::Args),
    /// Work out from a replay how many sessions fit on a node, and what they cost
    Capacity(capacity::Args),
    /// Write, check or register a protocol: the file that says what to measure
    #[command(subcommand)]
    Protocol(protocol::Action),
    /// List, show or check sandboxes that a file describes, such as bubblewrap and Podman
    #[command(subcommand)]
    Sandbox(sandbox::Command),
    /// Show a running container's processes and what they cost the host
    Inspect(inspect::Args),
    /// Print CPU, memory and process count of gVisor sandboxes
    Stats(stats::Args),
    /// List agents' sessions, or import one as a trace
    #[command(subcommand)]
    Replay(replay::Command),
    /// Compare measurements from hyperfine's JSON or from a table of your own
    Analyze(analyze::Args),
    /// Show how each runtime's overhead changed between two runs
    Compare(compare::Args),
    /// Copy a run for publishing
    Export(export::Args),
    /// Build or list the images of a protocol
    #[command(subcommand)]
    Images(images::Command),
    /// Remove the containers, volumes and images that bench made
    Clean(clean::Args),
    /// Print a shell's completions
    Completions(completions::Args),
    /// Print the man page
    Man,
    /// What --node-agent runs on each node
    #[cfg(feature = "kubernetes")]
    #[command(hide = true)]
    NodeAgent,
}

/// Exit status 3: the command worked, and what it was asked to guard against happened.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct GateTripped(String);

/// Exit status 2, for what clap cannot check.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct WrongUsage(String);

pub fn main() -> ExitCode {
    let Err(error) = dispatch(Cli::parse().command) else { return ExitCode::SUCCESS };
    output::error(&error);
    ExitCode::from(match error {
        _ if error.is::<Interrupted>() && crate::base::interrupt::fault().is_none() => 130,
        _ if error.is::<GateTripped>() => 3,
        _ if error.is::<WrongUsage>() || error.is::<crate::measure::UnknownName>() => 2,
        _ => 1,
    })
}

fn dispatch(command: Command) -> Result<()> {
    match command {
        Command::Doctor(args) => doctor::run(args),
        Command::Run(args) => run::run(args),
        Command::Tune(args) => tune::run(args),
        Command::Report(args) => report::run(args),
        Command::Capacity(args) => capacity::run(args),
        Command::Protocol(action) => protocol::run(action),
        Command::Sandbox(command) => sandbox::run(command),
        Command::Inspect(args) => inspect::run(args),
        Command::Stats(args) => stats::run(args),
        Command::Replay(command) => replay::run(command),
        Command::Analyze(args) => analyze::run(args),
        Command::Compare(args) => compare::run(args),
        Command::Export(args) => export::run(args),
        Command::Images(command) => images::run(command),
        Command::Clean(args) => clean::run(args),
        Command::Completions(args) => completions::run(args),
        Command::Man => completions::man(),
        #[cfg(feature = "kubernetes")]
        Command::NodeAgent => crate::node::agent::serve(),
    }
}
