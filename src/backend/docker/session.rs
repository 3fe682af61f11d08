//! Choosing an engine, and leaving it as it was found.

use std::collections::BTreeMap;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;

use super::podman::Podman;
use super::private::Private;
use super::runtimes::{self, registered};
use super::{Docker, connection};
use crate::backend::{Registered, State};
use crate::base::caller;
use crate::model::NotMeasured;
use crate::node::Node;
use crate::protocol::Arm;

/// Which Docker to use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Choice {
    /// The user's if it has the runtimes, and otherwise a private one.
    #[default]
    Auto,
    System,
    Private,
}

/// An engine to work on. Dropping it removes our containers and stops a private engine.
pub struct DockerSession {
    pub docker: Docker,
    /// For each arm, how the engine has its runtime, or why it has not.
    pub runtimes: BTreeMap<String, Result<Registered, NotMeasured>>,
    /// Containers, volumes and networks that an earlier `bench` had left.
    pub swept: usize,
    pub(super) node: Box<dyn Node>,
    pub(super) state: State,
    _private: Option<Private>,
}

impl DockerSession {
    /// Also ends what a killed `bench` left, so the caller must hold the state's lock.
    pub fn open(choice: Choice, arms: &[Arm], state: &State, deadline: Duration) -> Result<Self> {
        // What a file describes is no runtime of the engine's.
        let arms = &arms.iter().filter(|arm| arm.sandbox.is_none()).cloned().collect_vec();
        let private = caller::is_root().then(|| Private::claim(state)).transpose()?;
        let system = Docker::system(state, deadline);
        let (go_private, reason) = choose(choice, arms, &system);
        let swept = system.as_ref().map_or(Ok(0), Docker::sweep)?;
        let session = if go_private {
            let private = private.with_context(|| {
                format!("the private engine needs root: {}", caller::sudo_command())
            })?;
            Self::private(private, arms, state, system.as_ref().ok(), deadline)?
        } else {
            let mut session = Self::on(system?, arms, state);
            session.swept = swept;
            session
        };
        Ok(session.because(reason))
    }

    /// With the reason for choosing it, where the caller knows better than `open`.
    pub fn because(mut self, reason: String) -> Self {
        self.docker.facts.reason = reason;
        self
    }

    /// An engine to look at: nothing is started or removed, so it needs no lock.
    /// `Private` is the one that a run is using now.
    pub fn visit(choice: Choice, state: &State, deadline: Duration) -> Result<Docker> {
        if choice != Choice::Private {
            return Docker::system(state, deadline);
        }
        let address = Private::running(state)
            .context("no private engine is running; it exists only during a run")?;
        let mut docker = Docker::connect(&address, state, deadline)?;
        docker.facts.private = true;
        Ok(docker)
    }

    /// Whether a private engine could run this arm, which has failed on the user's: there it has
    /// other flags than the protocol's.
    pub fn private_may_help(&self, arm: &Arm) -> bool {
        let facts = &self.docker.facts;
        let differs =
            |registered: &Registered| registered.path.is_some() && registered.args != arm.args;
        !facts.private
            && facts.local
            && can_start_private()
            && self.runtimes.get(&arm.name).is_some_and(|found| found.as_ref().is_ok_and(differs))
    }

    /// Whether this state folder has had a private engine, which may hold images.
    pub fn has_private_data(state: &State) -> bool {
        Private::data_folder(state).exists()
    }

    /// On an engine that is running already.
    pub fn on(docker: Docker, arms: &[Arm], state: &State) -> Self {
        let runtimes =
            arms.iter().map(|arm| (arm.name.clone(), find(&docker, arm, state))).collect();
        Self {
            node: docker.node(),
            state: state.clone(),
            docker,
            runtimes,
            swept: 0,
            _private: None,
        }
    }

    fn private(
        mut private: Private,
        arms: &[Arm],
        state: &State,
        user: Option<&Docker>,
        deadline: Duration,
    ) -> Result<Self> {
        let version = dockerd_version()?;
        let mut entries = BTreeMap::new();
        let mut names = Vec::new();
        for arm in arms {
            let Some(name) = runtimes::private_name(arm, arms) else {
                names.push(Ok(arm.runtime().to_owned()));
                continue;
            };
            let theirs = user.and_then(|user| registered(user, arm.runtime()));
            let entry = runtimes::entry(arm, theirs.as_ref(), &version, &state.folder);
            if let Ok(entry) = &entry {
                entries.insert(name.clone(), entry.clone());
            }
            names.push(entry.map(|_| name));
        }
        let docker = private.start(&entries, user.map(|user| &user.info), deadline)?;
        let swept = docker.sweep()?;
        let mut runtimes = BTreeMap::new();
        for (arm, name) in arms.iter().zip(names) {
            let found = name.map(|name| {
                registered(&docker, &name).unwrap_or(Registered { name, ..Registered::default() })
            });
            runtimes.insert(arm.name.clone(), found);
        }
        let state = state.clone();
        Ok(Self { node: docker.node(), state, docker, runtimes, swept, _private: Some(private) })
    }
}

impl Drop for DockerSession {
    fn drop(&mut self) {
        // What an engine that has died keeps is labelled, and goes at the next start.
        let _ = self.docker.sweep();
    }
}

/// The arm's runtime in the user's engine, if that is the program which the arm names.
fn find(docker: &Docker, arm: &Arm, state: &State) -> Result<Registered, NotMeasured> {
    let found = registered(docker, arm.runtime());
    let local = docker.facts.local;
    if let Some(found) = found.clone().filter(|found| runtimes::honours(found, arm, local)) {
        return Ok(found);
    }
    // That the program is not installed at all is the first thing to fix.
    let entry = local.then(|| runtimes::entry(arm, None, &docker.facts.version, &state.folder));
    let entry = entry.transpose()?;
    Err(match found {
        Some(other) => runtimes::other_program(arm, &other, local),
        None => runtimes::unregistered(arm, entry),
    })
}

fn can_start_private() -> bool {
    caller::is_root() && which::which("dockerd").is_ok()
}

/// Whether to start a private engine, and why or why not.
fn choose(choice: Choice, arms: &[Arm], system: &Result<Docker>) -> (bool, String) {
    let can_start = can_start_private();
    match (choice, system) {
        (Choice::System, _) => (false, "it was asked for".into()),
        (Choice::Private, _) => (true, "it was asked for".into()),
        // Whoever names an engine means that one, and must hear that it is down.
        (Choice::Auto, Err(error)) => {
            let why = if error.is::<Podman>() { "is Podman" } else { "does not answer" };
            let go_private = can_start && connection::chosen_address().is_none();
            (go_private, format!("the host's own Docker {why}"))
        }
        (Choice::Auto, Ok(system)) => {
            match arms.iter().filter_map(|arm| lacking(system, arm)).unique().join(", ") {
                lacking if lacking.is_empty() => {
                    (false, "it has every runtime that was asked for".into())
                }
                _ if !system.facts.local => (false, "it is on another host".into()),
                _ if !can_start => (false, "a private engine needs root and dockerd".into()),
                lacking => (true, format!("the host's own Docker lacks {lacking}")),
            }
        }
    }
}

/// What the user's engine lacks for this arm, in a few words.
fn lacking(system: &Docker, arm: &Arm) -> Option<String> {
    match registered(system, arm.runtime()) {
        None => Some(arm.runtime().to_owned()),
        Some(found) if runtimes::honours(&found, arm, system.facts.local) => None,
        Some(_) => Some(format!("the program that {} names", arm.name)),
    }
}

fn dockerd_version() -> Result<String> {
    let output = Command::new("dockerd").arg("--version").output();
    let output = output.context("the private engine needs dockerd; install Docker")?;
    ensure!(output.status.success(), "`dockerd --version` failed");
    // "Docker version 20.10.24+dfsg1, build 5d6db84"
    let text = String::from_utf8_lossy(&output.stdout);
    Ok(text.split([' ', ',']).nth(2).unwrap_or_default().to_owned())
}
