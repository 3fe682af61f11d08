//! `--engine`, which every command that uses an engine takes.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::builder::PossibleValue;
use itertools::Itertools;

use super::privileges::PrivilegesArg;
use super::progress::Display;
use super::target::Subject;
use super::{WrongUsage, output};
use crate::backend::docker::{Choice, Docker, DockerSession};
use crate::backend::session::{self, Swept};
use crate::backend::{Site, State};
use crate::measure::Testbed;
use crate::model::ContainerState;
use crate::protocol::{Arm, Protocol};

#[derive(Clone, Copy, clap::Args)]
pub struct EngineArg {
    /// Which Docker to use
    #[arg(long, value_enum, default_value_t)]
    pub engine: Choice,
}

impl clap::ValueEnum for Choice {
    fn value_variants<'a>() -> &'a [Self] {
        &[Self::Auto, Self::System, Self::Private]
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(match self {
            Self::Auto => PossibleValue::new("auto")
                .help("Your own Docker if it has the runtimes; otherwise, as root, a private one"),
            Self::System => PossibleValue::new("system").help("Your own Docker"),
            Self::Private => PossibleValue::new("private")
                .help("A private dockerd with the runtimes that are installed (needs root)"),
        })
    }
}

impl EngineArg {
    /// An engine to work on, for the holder of the lock. From here on Ctrl-C unwinds.
    pub fn open(self, arms: &[Arm], state: &State, deadline: Duration) -> Result<DockerSession> {
        crate::base::interrupt::catch()?;
        sweep_sessions(state, deadline, false)?;
        DockerSession::open(self.engine, arms, state, deadline).map(announce)
    }

    /// `open`, with every arm probed. `auto` tries again on a private engine if a runtime fails as
    /// the user's has it registered: Debian's gVisor does, without `--network=none`.
    pub fn probe(self, subject: &Subject, state: &State, display: &Display) -> Result<Testbed> {
        let Subject { protocol, arms, run, .. } = *subject;
        let deadline = protocol.schedule.engine_timeout;
        let session = Arc::new(self.open(arms, state, deadline)?);
        let testbed = Testbed::probe(session.clone(), protocol, arms, run, display)?;
        let failed = |arm: &&Arm| !testbed.arms.iter().any(|measured| measured.name == arm.name);
        let curable = arms.iter().filter(failed).filter(|arm| session.private_may_help(arm));
        let curable = curable.map(Arm::runtime).join(", ");
        if self.engine != Choice::Auto || curable.is_empty() {
            return Ok(testbed);
        }
        drop((testbed, session));
        let reason =
            format!("{curable} fails with the settings that it has in the host's own Docker");
        let session =
            announce(DockerSession::open(Choice::Private, arms, state, deadline)?.because(reason));
        Testbed::probe(Arc::new(session), protocol, arms, run, display)
    }

    /// `probe`, for arms that no engine of the user's has: only a private one can register them.
    pub fn probe_private(
        self,
        protocol: &Protocol,
        arms: &[Arm],
        privileges: PrivilegesArg,
        state: &State,
        run: &str,
        display: &Display,
    ) -> Result<Testbed> {
        let need = "each candidate must be registered as a runtime, which bench does only in a \
                    private Docker engine";
        ensure!(
            matches!(self.engine, Choice::Auto | Choice::Private),
            WrongUsage(format!("{need}; leave out --engine"))
        );
        privileges.check(arms)?;
        crate::base::interrupt::catch()?;
        sweep_sessions(state, protocol.schedule.engine_timeout, false)?;
        let session =
            DockerSession::open(self.engine, arms, state, protocol.schedule.engine_timeout)?;
        let facts = session.docker.facts();
        ensure!(
            facts.private,
            "{need}. Yours was chosen because {}. Run this as root on the host to tune, with \
             --engine private",
            facts.reason
        );
        let session = announce(session.because("each candidate is a runtime of its own".into()));
        Testbed::probe(Arc::new(session), protocol, arms, run, display)
    }

    /// For looking at containers, even while a run is using them.
    pub fn finder(self) -> Finder {
        Finder { choice: self.engine, system: None }
    }
}

pub struct Finder {
    choice: Choice,
    /// Kept for the next name. A private engine is not: it ends with its run.
    system: Option<Docker>,
}

impl Finder {
    /// The container, and whether it is on this machine. `auto` also looks in a run's own engine.
    pub fn find(&mut self, name: &str) -> Result<(ContainerState, bool)> {
        if self.choice != Choice::Auto {
            return self.find_in(self.choice, name);
        }
        let found = self.find_in(Choice::System, name);
        found.or_else(|error| self.find_in(Choice::Private, name).map_err(|_| error))
    }

    fn find_in(&mut self, choice: Choice, name: &str) -> Result<(ContainerState, bool)> {
        let docker = match self.system.take_if(|_| choice == Choice::System) {
            Some(docker) => docker,
            None => DockerSession::visit(choice, &State::open()?, default_deadline()?)?,
        };
        let found = docker.inspect(name).map(|container| (container, docker.facts().local));
        if choice == Choice::System {
            self.system = Some(docker);
        }
        found
    }
}

/// Before the engine's own sweep, since a session's sandbox may use one of its volumes.
pub fn sweep_sessions(state: &State, deadline: Duration, with_images: bool) -> Result<Swept> {
    let swept = session::sweep(&Site { state: state.clone(), deadline }, with_images)?;
    swept.warnings.iter().for_each(|warning| output::warn(warning));
    Ok(swept)
}

fn announce(session: DockerSession) -> DockerSession {
    let facts = session.docker.facts();
    let which = if facts.private { "a private Docker engine" } else { "your Docker engine" };
    output::note(&format!("Using {which}, version {}: {}.", facts.version, facts.reason));
    session.docker.on_death(output::warn);
    session
}

/// For commands that have no protocol of their own.
pub fn default_deadline() -> Result<Duration> {
    Ok(Protocol::shipped_default()?.schedule.engine_timeout)
}
