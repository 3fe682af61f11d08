//! `bench sandbox`: the sandboxes that a file describes.

use anyhow::{Context, Result, bail};
use itertools::Itertools;

use super::privileges::PrivilegesArg;
use super::progress::Display;
use super::source::SourceArg;
use super::target::{Subject, TargetArg};
use super::{WrongUsage, output};
use crate::analysis;
use crate::backend::State;
use crate::measure;
use crate::protocol::sandbox::{SandboxFile, built_in_names, built_in_text};
use crate::report::{Block, Document, Section, Table, terminal};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the built-in sandboxes, and which of them are installed
    List,
    /// Print a built-in sandbox's file, to read or to start your own from
    Show { name: String },
    /// Try a sandbox: whether it runs commands faithfully, and what isolation it has
    Check(Box<CheckArgs>),
}

#[derive(clap::Args)]
pub struct CheckArgs {
    /// A built-in sandbox, a file, an arm of the protocol, or WRAP@ARM for a wrap inside an arm
    #[arg(value_name = "NAME-OR-FILE")]
    sandbox: String,
    #[command(flatten)]
    source: SourceArg,
    #[command(flatten)]
    engine: TargetArg,
    #[command(flatten)]
    privileges: PrivilegesArg,
}

pub fn run(command: Command) -> Result<()> {
    match command {
        Command::List => list(),
        Command::Show { name } => {
            built_in_named(&name)?;
            output::result(built_in_text(&name).unwrap_or_default(), None)
        }
        Command::Check(args) => check(&args),
    }
}

fn built_in_named(name: &str) -> Result<SandboxFile, WrongUsage> {
    SandboxFile::built_in(name).map_err(|error| WrongUsage(error.to_string()))
}

fn built_in() -> Result<Vec<SandboxFile>> {
    built_in_names().into_iter().map(SandboxFile::built_in).collect()
}

/// Whether the programs of each built-in sandbox are there. None of them is run.
pub fn installed() -> Result<Table> {
    let mut table = Table::new(&["Sandbox", "Shape", "Installed"]);
    for file in built_in()? {
        let from_image = file.wrap().and_then(|wrap| wrap.tools_from.as_ref());
        let state = match (from_image, file.find_programs()) {
            (Some(image), _) => format!("not needed: its tools come from {image}"),
            (None, Ok(_)) => "yes".into(),
            (None, Err(obstacle)) => format!("no: {obstacle}"),
        };
        table.rows.push(vec![file.source.clone(), file.shape.name().into(), state]);
    }
    Ok(table)
}

fn list() -> Result<()> {
    let meanings = built_in()?.into_iter().map(|file| {
        let stands_for = file.common.stands_for.unwrap_or_default();
        let leaves_out = file.common.leaves_out.unwrap_or_default();
        format!("{}: {stands_for} Left out: {leaves_out}", file.source)
    });
    let sections = [
        Section::main("", installed()?.block()),
        Section::main("What they stand for", Block::list(meanings.collect_vec())),
    ];
    output::result(terminal::render(&Document::new("Built-in sandboxes", sections)), None)
}

fn check(args: &CheckArgs) -> Result<()> {
    args.engine.check()?;
    let source = args.source.open()?;
    let mut protocol = source.protocol.clone();
    let names = protocol.add_sandboxes(std::slice::from_ref(&args.sandbox))?;
    let name = names.first().context("no sandbox was named")?;
    match protocol.arm(name) {
        Some(arm) if arm.sandbox.is_some() => {}
        Some(_) => {
            bail!(WrongUsage(format!("{name} is a runtime; try `bench doctor --runtimes {name}`")))
        }
        None => drop(built_in_named(name)?),
    }
    let (arms, _) = measure::choose_arms(&protocol, &source.root, &names)?;
    protocol.workloads.retain(|workload| !workload.optional);

    let id = measure::new_id();
    let state = State::open()?;
    let _lock = state.lock("sandbox check")?;
    let subject = Subject { protocol: &protocol, root: &source.root, arms: &arms, run: &id };
    let testbed = args.engine.probe(&subject, args.privileges, &state, &Display::new())?;
    let Some(facts) = testbed.arms.iter().find(|arm| arm.name == *name) else {
        let lost = testbed.not_measured.iter().filter(|lost| lost.workload.is_none());
        bail!("{name} cannot be measured.\n{}", lost.format("\n"));
    };

    let lost =
        testbed.not_measured.iter().filter(|it| it.runtime.as_ref().is_none_or(|it| it == name));
    let mut warnings = analysis::sandbox_files::unequal(facts, &protocol);
    if !analysis::sandbox_files::with_open_network(std::slice::from_ref(facts), &protocol)
        .is_empty()
    {
        warnings.push("Its network is not closed, so your traces need --allow-network.".into());
    }
    if let Err(reason) = testbed.rig(name, &protocol).cpu.read() {
        warnings.push(format!("cpu_time is not measured: {reason}"));
    }
    let mut sections = crate::report::sections::proof_sections(&protocol, &testbed.arms);
    sections.extend([
        Section::main("Not measured", lost.map(|lost| Block::Paragraph(lost.to_string()))),
        Section::main("Warnings", warnings.into_iter().map(Block::Warning)),
    ]);
    let title = format!("{name} can be measured");
    output::result(terminal::render(&Document::new(&title, sections)), None)
}
