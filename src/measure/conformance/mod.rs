//! The conformance checks and the proof of a sandbox that a file describes, whichever its shape.
//!
//! One sandbox runs the runner's witness several times, by the path that a user's command takes.
//! `checks` says whether the witness was treated as a command must be, and `isolation::proof` what
//! isolation it had.

mod checks;

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use anyhow::{Context, Result};

use self::checks::{ARGUMENTS, Breach, EXIT_CODE, VALUE};
use super::captured::Captured;
use super::kinds::steps::archive::{Archive, Packed};
use super::kinds::steps::guest::Owner;
use super::testbed::Rig;
use crate::backend::{Sandbox, SandboxSpec, Settings};
use crate::base::temporary::NO_ROOM;
use crate::isolation::proof::{self, Around, Witnessed};
use crate::model::{Conformance, Fault, Obstacle, Proof};
use crate::protocol::Protocol;
use crate::protocol::sandbox::SandboxFile;
use crate::runner;
use crate::runner::wire::{self, Event, Place, Testimony};

const WORKSPACE: &str = "/.bench/conformance/workspace";
/// For a wrap. A session's is a folder of the host.
const OUTSIDE: &str = "/.bench/conformance/outside";
/// For each command. The slowest wrap that we know of takes a few seconds under gVisor.
const COMMAND_LIMIT: Duration = Duration::from_secs(30);
/// For a wrap to end what its command has left behind, in seconds.
const BACKGROUND_GRACE: &str = "0.5";
/// For a removed sandbox's last processes to end.
const CLEAN_UP_LIMIT: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_millis(20);

/// The checks of one arm in one image.
pub(super) struct Examination<'a> {
    pub rig: &'a Rig,
    pub protocol: &'a Protocol,
    pub file: &'a SandboxFile,
    pub runtime: &'a str,
    pub image: &'a str,
    pub run: &'a str,
    /// The name of a wrap's floor. A session has none.
    pub floor: Option<&'a str>,
}

pub(super) struct Passed {
    pub proof: Proof,
    /// Under a wrap, a folder in which what a command writes can be seen from outside.
    pub shared_folder: Option<&'static str>,
}

/// Why an arm with a sandbox's file is not admitted.
pub(super) enum Rejection {
    /// The arm is not measured, and the run goes on.
    Unfit(Obstacle),
    Fault(Fault),
}

impl<T: Into<Fault>> From<T> for Rejection {
    fn from(fault: T) -> Self {
        Self::Fault(fault.into())
    }
}

/// Why the checks ended early.
enum Stop {
    Breach(Breach),
    Fault(Fault),
}

impl From<Breach> for Stop {
    fn from(breach: Breach) -> Self {
        Self::Breach(breach)
    }
}

impl Stop {
    /// An arm's fault fails the check that was running.
    fn during(check: Conformance) -> impl Fn(Fault) -> Self {
        move |fault| match fault.of_arm() {
            Ok(failure) => Breach::of_failure(check, &failure).into(),
            Err(fault) => Self::Fault(fault),
        }
    }
}

impl Examination<'_> {
    /// `created` gets the ids of the sandboxes.
    pub fn take(&self, created: &mut Vec<String>) -> Result<Passed, Rejection> {
        let earlier = created.len();
        let witnessed = match self.witness(created) {
            Ok(witnessed) => witnessed,
            Err(Stop::Fault(fault)) => return Err(fault.into()),
            Err(Stop::Breach(breach)) => {
                let backend = &self.rig.backend;
                backend.clock().check_interrupt()?;
                backend.check_health()?;
                backend.node().end_strays(&created[earlier..]);
                return Err(Rejection::Unfit(breach.explain(self.file, self.floor)));
            }
        };
        let proof = proof::judge(&witnessed, self.file).map_err(Rejection::Unfit)?;
        Ok(Passed { proof, shared_folder: shared_folder(&witnessed) })
    }

    fn witness(&self, created: &mut Vec<String>) -> Result<Witnessed, Stop> {
        let backend = &self.rig.backend;
        let files = files().map_err(|error| Stop::Fault(error.into()))?;
        let at_start = Stop::during(Conformance::Start);
        let sandbox = backend.create_probe(&self.spec(&files)).map_err(&at_start)?;
        created.push(sandbox.id().to_owned());
        let output = sandbox.prepare().map_err(&at_start)?;
        sandbox.start().map_err(&at_start)?;

        let witnessed = Witness { examination: self, sandbox: &*sandbox }.go_through_checks()?;

        drop(output);
        let ids = [sandbox.id().to_owned()];
        sandbox.remove().map_err(Stop::during(Conformance::CleanUp))?;
        self.await_clean_up(&ids)?;
        Ok(witnessed)
    }

    fn spec(&self, files: &Packed) -> SandboxSpec {
        let settings = Settings {
            env: [(wire::WITNESS_VARIABLE.into(), VALUE.into())].into(),
            ..self.rig.settings.for_any_image()
        };
        let command = runner::command(&["sleep", "600"]);
        SandboxSpec {
            settings,
            files: Some(files.path()),
            cgroup_parent: self.rig.cpu.cgroup_parent(),
            ..SandboxSpec::new(self.run, self.image, self.runtime, &self.protocol.limits, command)
        }
    }

    fn await_clean_up(&self, ids: &[String]) -> Result<(), Stop> {
        let backend = &self.rig.backend;
        let clock = backend.clock();
        let start = clock.now();
        while backend.node().has_strays(ids) {
            if clock.since(start) > CLEAN_UP_LIMIT {
                let seen = "processes of the sandbox still ran after its removal";
                return Err(Breach::new(Conformance::CleanUp, seen).into());
            }
            clock.sleep(POLL).map_err(|interrupt| Stop::Fault(interrupt.into()))?;
        }
        Ok(())
    }
}

/// Starts witnesses in a sandbox that is running.
struct Witness<'a> {
    examination: &'a Examination<'a>,
    sandbox: &'a dyn Sandbox,
}

impl Witness<'_> {
    fn go_through_checks(&self) -> Result<Witnessed, Stop> {
        let floor = self.examination.floor;
        let on_host = floor.is_none().then(open_folder).transpose();
        let on_host = on_host.map_err(|error| Stop::Fault(error.into()))?;
        let outside = on_host.as_ref().map_or(OUTSIDE.into(), |it| it.path().to_string_lossy());
        let name = format!(".bench-witness-{}", self.sandbox.id());
        let look = |how, then| self.look(how, &["look", &outside, &name, then]);

        let first = look("launch", "keep")?;
        checks::testimony(&first, WORKSPACE)?;
        let was_written_to =
            on_host.iter().flat_map(|it| it.path().read_dir()).flatten().count() > 0;
        // A session may share a folder with the host, where nothing of ours must stay.
        let second = look("launch", if floor.is_some() { "keep" } else { "remove" })?;
        checks::lasting_files(&first, &second)?;
        let around = match floor {
            Some(arm) => Around::Floor { arm: arm.into(), testimony: look("witness", "remove")? },
            None => Around::Host { confinement: runner::confinement::own(), was_written_to },
        };
        if let Around::Floor { testimony, .. } = &around {
            checks::lasting_files(&first, testimony)?;
        }

        let printed =
            self.run(Conformance::Streams, "launch", &["print", &EXIT_CODE.to_string()])?;
        checks::exit_code(&printed, "exited with 42", EXIT_CODE)?;
        checks::streams(&printed)?;
        let killed = self.run(Conformance::ExitCodes, "launch", &["die"])?;
        checks::exit_code(&killed, "was killed, which a shell gives as 137,", 137)?;

        let limit = (COMMAND_LIMIT / 2).as_secs().to_string();
        if self.is_alive("time-out", &[&limit])? {
            let seen = "a process outlived the command that was killed at its limit";
            return Err(Breach::new(Conformance::TimeOuts, seen).into());
        }
        self.run(Conformance::TimeOuts, "launch", &["leave", "left"])?;
        let background_survives = self.is_alive("witness", &["await", "left", BACKGROUND_GRACE])?;
        Ok(Witnessed { first, second, around, background_survives })
    }

    /// `how` is the runner's command: `launch` takes a user's path, and `witness` passes a wrap by.
    fn run(&self, check: Conformance, how: &str, act: &[&str]) -> Result<Captured, Stop> {
        let command = runner::command(&[&[how, WORKSPACE], act].concat());
        let clock = self.examination.rig.backend.clock();
        let captured = Captured::run(clock, self.sandbox, &command, COMMAND_LIMIT);
        let captured = captured.map_err(Stop::during(check))?;
        if captured.exit_code.is_none() {
            let seen = format!("a command had not ended after {} s", COMMAND_LIMIT.as_secs());
            return Err(Breach::new(check, seen).into());
        }
        Ok(captured)
    }

    fn look(&self, how: &str, act: &[&str]) -> Result<Testimony, Stop> {
        let captured = self.run(Conformance::Start, how, &[act, &ARGUMENTS].concat())?;
        let testimony = captured.event(|event| match event {
            Event::Witnessed(testimony) => Some(testimony),
            _ => None,
        });
        let testimony =
            testimony.ok_or_else(|| Breach::of_silence(Conformance::Start, &captured))?;
        checks::exit_code(&captured, "succeeded", 0)?;
        Ok(testimony)
    }

    fn is_alive(&self, how: &str, act: &[&str]) -> Result<bool, Stop> {
        let captured = self.run(Conformance::TimeOuts, how, act)?;
        let answer = captured.event(|event| match event {
            Event::Alive(is_alive) => Some(is_alive),
            _ => None,
        });
        Ok(answer.ok_or_else(|| Breach::of_silence(Conformance::TimeOuts, &captured))?)
    }
}

/// The probe's image has no folders at all, and any user must be able to write to these.
fn files() -> Result<Packed> {
    let mut archive = Archive::new(Owner::default())?;
    let inner = format!("{WORKSPACE}/{}", wire::WITNESS_FOLDER);
    for folder in ["/tmp", OUTSIDE, WORKSPACE, &inner, &format!("{WORKSPACE}/.git")] {
        archive.open_folder(folder)?;
    }
    let witness = format!("{WORKSPACE}/{}", wire::WITNESS_PROGRAM);
    archive.program(&witness, runner::BINARY)?;
    archive.finish()
}

/// A folder of the host to which any user could write, if a session let them reach it.
fn open_folder() -> Result<tempfile::TempDir> {
    let folder = tempfile::TempDir::with_prefix("bench-outside-").context(NO_ROOM)?;
    fs_err::set_permissions(folder.path(), Permissions::from_mode(0o1777))?;
    Ok(folder)
}

fn shared_folder(witnessed: &Witnessed) -> Option<&'static str> {
    let Around::Floor { testimony, .. } = &witnessed.around else { return None };
    let candidates = [(Place::SharedMemory, wire::SCRATCH), (Place::Temporary, "/tmp")];
    let mut shared =
        candidates.into_iter().filter(|(place, _)| proof::was_there(testimony, *place));
    shared.next().map(|(_, folder)| folder)
}
