//! What runs in a block: a module per kind of workload.

pub mod checkpoint;
pub mod compat;
mod context;
pub mod density;
pub mod exec;
pub mod first_command;
pub mod growth;
pub mod idle;
pub mod listener;
pub mod loaded;
pub mod network;
pub mod pause;
pub mod replay;
pub mod startup;
pub mod steps;
mod watch;

use anyhow::Context as _;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

pub use context::Context;

use crate::model::{Fault, Reading};
use crate::protocol::Kind;

/// Each module's `take` gives one reading, or several.
fn take_by_kind(context: &Context) -> Result<Vec<Reading>, Fault> {
    match &context.workload.kind {
        Kind::Startup(settings) => startup::take(context, settings).map(Into::into),
        Kind::Idle(settings) => idle::take(context, settings).map(Into::into),
        Kind::Loaded(settings) => loaded::take(context, settings).map(Into::into),
        Kind::Exec(settings) => exec::take(context, settings).map(Into::into),
        Kind::Steps(settings) => steps::take(context, settings).map(Into::into),
        Kind::Replay(settings) => replay::take(context, settings).map(Into::into),
        Kind::Density(settings) => density::take(context, settings),
        Kind::FirstCommand(settings) => first_command::take(context, settings).map(Into::into),
        Kind::Pause(settings) => pause::take(context, settings).map(Into::into),
        Kind::Checkpoint(settings) => checkpoint::take(context, settings).map(Into::into),
        Kind::Network(settings) => network::take(context, settings).map(Into::into),
        Kind::Compat(settings) => compat::take(context, settings).map(Into::into),
        Kind::Growth(settings) => growth::take(context, settings).map(Into::into),
    }
}

impl From<Reading> for Vec<Reading> {
    fn from(reading: Reading) -> Self {
        vec![reading]
    }
}

/// Runs one block. An error is a fault of the host; a fault of the arm is a failed reading.
pub fn take(context: &Context) -> Result<Vec<Reading>, Fault> {
    // A block can hold two pipes for every sandbox, or an archive for every trace.
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files })
        .context("cannot raise the limit on open files")?;

    let mut readings = match take_by_kind(context) {
        Ok(readings) => readings,
        Err(fault) => vec![Reading::failed(fault.of_arm()?)],
    };
    for reading in &mut readings {
        reading.labels.extend(context.labels.clone());
    }
    Ok(readings)
}
