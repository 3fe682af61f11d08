//! Coding agents' transcripts, read into one `Trace` type.
//!
//! `detect` recognises a file, `sessions` finds the sessions in it, and `source` turns one into
//! lines or records. A reader in `formats` finds the calls and results in those, and `tools` knows
//! what each tool does. `builder` pairs calls with their results, and `tally` counts the steps on
//! their way to a `Sink`.

mod archive;
mod builder;
mod call;
mod clock;
mod command;
mod configuration;
mod detect;
mod early;
mod effects;
mod formats;
mod grammar;
pub mod installs;
mod json;
mod printed;
mod programs;
mod prose;
mod reason;
mod script;
mod secrets;
mod sessions;
mod shell;
mod sink;
mod source;
mod steps;
mod surroundings;
mod tally;
mod tools;

use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::model::Trace;

pub use command::{does_work, program_of, shown, shown_step};
pub use detect::{NotALog, is_event_folder};
pub use effects::{Effect, effects};
pub use formats::{Format, Neighbours, is_sub_agents_file};
pub use programs::pipe_tails;
pub use secrets::{masked, secret};
pub use sessions::{Session, bare_name};
pub use shell::needs_bash;
pub use sink::{ShownFile, Sink, Spool, Summary};

/// The latest version of the trace file. Format 2 adds background steps, which a reader of format 1
/// would wait for. Format 3 adds the agent's surroundings, and each command's output and time. A
/// trace is written in the first format that has all the fields that it uses.
pub const FORMAT: u32 = 3;

pub struct Imported {
    pub trace: Trace,
    pub warnings: Vec<String>,
}

impl Imported {
    fn of(summary: Summary, kept: sink::Memory) -> Self {
        let trace = Trace { steps: kept.steps, skipped: kept.skipped, ..summary.header };
        Self { trace: migrated(trace), warnings: summary.warnings }
    }
}

#[derive(Default)]
pub struct Options {
    /// Otherwise it is recognised by content.
    pub format: Option<Format>,
    /// The name or number of the session to read from a file of several. Otherwise the first.
    pub instance: Option<String>,
}

/// Reads a trace, or a transcript in any known format, to replay it.
pub fn open(path: &Path) -> Result<Imported> {
    let mut kept = sink::Memory::default();
    let summary = import(path, &Options::default(), &mut kept)?;
    ensure!(
        !kept.steps.is_empty(),
        "{} holds no step to replay; `bench replay import` lists what was left out",
        path.display()
    );
    Ok(Imported::of(summary, kept))
}

/// Hands `visit` each session of a file in turn, in one pass and with one session in memory.
///
/// A session costs little until it is opened. An error of `visit`'s ends the pass.
pub fn each_session(path: &Path, mut visit: impl FnMut(Session) -> Result<()>) -> Result<()> {
    let mut stopped = Ok(());
    let walked = sessions::walk(path, None, &mut |session| {
        stopped = visit(session);
        Ok(if stopped.is_ok() { sessions::Rest::Visit } else { sessions::Rest::Count })
    });
    stopped?;
    walked.with_context(|| path.display().to_string())?;
    Ok(())
}

/// The names of a file's sessions, in its order. See `Session::name`.
pub fn session_names(path: &Path) -> Result<Vec<String>> {
    let mut names = Vec::new();
    each_session(path, |session| {
        names.push(session.name);
        Ok(())
    })?;
    Ok(names)
}

/// Reads a run folder's trace, which an earlier release may have written under higher limits.
pub fn open_stored(path: &Path) -> Result<Trace> {
    let text = crate::base::text::read(path, bytesize::ByteSize::mib(512))?;
    formats::read_stored(&text).map(migrated).with_context(|| path.display().to_string())
}

fn migrated(mut trace: Trace) -> Trace {
    // Traces from before the field had only their description to say it in.
    if trace.description.as_ref().is_some_and(|it| it.to_lowercase().contains("model-written")) {
        trace.model_written.get_or_insert(true);
    }
    trace
}

/// Hands each step to `sink` soon after its result is known.
pub fn import(path: &Path, options: &Options, sink: &mut dyn Sink) -> Result<Summary> {
    let imported = sessions::import_one(path, options.format, options.instance.as_deref(), sink);
    let mut summary = imported.with_context(|| path.display().to_string())?;
    summary.name_file(path);
    Ok(summary)
}

/// What labels and step names call the trace at `path`.
pub fn name(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}
