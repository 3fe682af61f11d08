//! `--engine`, which every command that uses an engine takes.

use std::time::Duration;

use anyhow::Result;

use super::output;
use crate::engine::{Choice, Docker, Engine, Session, State};
use crate::protocol::{Arm, Protocol};

#[derive(Clone, Copy, clap::Args)]
pub struct EngineArg {
    /// Which Docker to use
    #[arg(long, value_enum, default_value_t)]
    pub engine: Choice,
}

impl EngineArg {
    /// An engine to work on, for the holder of the lock. From here on Ctrl-C unwinds.
    pub fn open(self, arms: &[Arm], state: &State, deadline: Duration) -> Result<Session> {
        crate::interrupt::catch()?;
        let session = Session::open(self.engine, arms, state, deadline)?;
        let facts = session.docker.facts();
        let which = if facts.private { "a private Docker engine" } else { "your Docker engine" };
        output::note(&format!("Using {which}, version {}: {}.", facts.version, facts.reason));
        Ok(session)
    }

    /// An engine to look at, even while a run is using it.
    pub fn visit(self) -> Result<Docker> {
        Session::visit(self.engine, &State::open()?, default_deadline()?)
    }
}

/// For commands that have no protocol of their own.
pub fn default_deadline() -> Result<Duration> {
    Ok(Protocol::shipped_default()?.schedule.engine_timeout)
}
