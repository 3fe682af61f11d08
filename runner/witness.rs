//! The runner in the place of a user's command, for the conformance checks and the proof.
//!
//! It only tells what happened to it. `bench` draws the conclusions.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{self, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

use crate::sys::{confine, signal};
use crate::wire::{self, Event, Mark, Place, Testimony};
use crate::wrap::{self, Wrap};
use crate::{confinement, events, job, parsed, seconds, usage};

/// Long enough for every check, and finite in case `bench` is killed.
const LIFE: Duration = Duration::from_secs(300);
const POLL: Duration = Duration::from_millis(5);
/// More Landlock layers than any kernel allows.
const MOST_LAYERS: u32 = 100;

/// What a user's command would do, or what is asked about one afterwards.
pub fn act(workspace: &str, args: &[&str]) -> io::Result<()> {
    let workspace = Path::new(workspace);
    match *args {
        ["look", outside, name, then, ref arguments @ ..] => {
            look(workspace, outside, name, then == "keep", arguments)
        }
        ["print", code] => {
            io::stdout().write_all(&wire::stream_pattern(false))?;
            io::stdout().flush()?;
            io::stderr().write_all(&wire::stream_pattern(true))?;
            process::exit(parsed(code)?)
        }
        ["die"] => {
            signal::send_to_self(signal::SIGKILL)?;
            // The first process of a PID namespace cannot kill itself.
            process::exit(128 + signal::SIGKILL)
        }
        ["leave", name] => leave_child(workspace, name),
        ["hang", name] => leave_child(workspace, name).map(|()| thread::sleep(LIFE)),
        ["hold", name] => {
            let lock = File::create(workspace.join(name))?;
            lock.lock()?;
            fs::write(sign_of_life(workspace, name), "")?;
            thread::sleep(LIFE);
            Ok(())
        }
        ["await", name, limit] => tell_if_alive(workspace, name, seconds(limit)?),
        _ => Err(usage()),
    }
}

/// Starts the witness as a user's command is started, and ends as it does.
pub fn launch(wrap: Option<&Wrap>, workspace: &str, args: &[&str]) -> io::Result<()> {
    let command = enter(wrap, workspace, args)?;
    wrap::run_to_end(command)
}

/// Starts a witness that hangs, and ends it as a step is ended at its limit.
pub fn time_out(wrap: Option<&Wrap>, workspace: &str, limit: Duration) -> io::Result<()> {
    const NAME: &str = "hung";
    let command = enter(wrap, workspace, &["hang", NAME])?;
    let workspace = Path::new(workspace);
    job::cut_short(&command, || sign_of_life(workspace, NAME).exists(), limit)?;
    tell_if_alive(workspace, NAME, Duration::from_secs(2))
}

fn enter(wrap: Option<&Wrap>, workspace: &str, args: &[&str]) -> io::Result<Command> {
    env::set_current_dir(Path::new(workspace).join(wire::WITNESS_FOLDER))?;
    let program = format!("{workspace}/{}", wire::WITNESS_PROGRAM);
    let words = [&[program.as_str(), "witness", workspace], args].concat();
    wrap::command(wrap, workspace, &words)
}

fn look(
    workspace: &Path,
    outside: &str,
    name: &str,
    keeps_marks: bool,
    arguments: &[&str],
) -> io::Result<()> {
    let mut places = vec![
        (Place::Workspace, workspace.to_owned()),
        (Place::Git, workspace.join(".git")),
        (Place::Outside, outside.into()),
        (Place::Temporary, "/tmp".into()),
        (Place::SharedMemory, wire::SCRATCH.into()),
    ];
    places.extend(env::var_os("HOME").map(|home| (Place::Home, home.into())));
    let mut marks = Vec::new();
    for (place, folder) in places {
        let file = folder.join(format!("{name}-{place:?}"));
        let was_there = file.exists();
        let error = fs::write(&file, "").err().map(|error| error.to_string());
        if !keeps_marks {
            let _ = fs::remove_file(&file);
        }
        marks.push(Mark { place, was_there, error });
    }
    events::send(&Event::Witnessed(Testimony {
        arguments: arguments.iter().map(|&word| word.to_owned()).collect(),
        folder: env::current_dir().ok().map(|folder| folder.to_string_lossy().into_owned()),
        variable: env::var(wire::WITNESS_VARIABLE).ok(),
        marks,
        confinement: confinement::own(),
        // Last, since no file can be read afterwards.
        landlock_room: landlock_room(),
    }))
}

/// No call tells how many layers a process has, but the kernel allows only so many.
fn landlock_room() -> Option<u32> {
    let rules = confine::rules_against_reading().ok()?;
    confine::refuse_new_privileges().ok()?;
    for room in 0..MOST_LAYERS {
        if let Err(error) = confine::submit_to(&rules) {
            return (error.kind() == io::ErrorKind::ArgumentListTooLong).then_some(room);
        }
    }
    None
}

/// The child holds a lock for as long as it lives. Unlike a pid, that shows in every namespace.
fn leave_child(workspace: &Path, name: &str) -> io::Result<()> {
    let mut command = Command::new(workspace.join(wire::WITNESS_PROGRAM));
    command.arg("witness").arg(workspace).args(["hold", name]).process_group(0);
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    while !sign_of_life(workspace, name).exists() {
        if child.try_wait()?.is_some() {
            return Err(io::Error::other("a background process could not be started"));
        }
        thread::sleep(POLL);
    }
    Ok(())
}

fn sign_of_life(workspace: &Path, name: &str) -> PathBuf {
    workspace.join(format!("{name}.begun"))
}

/// Gives the child `limit` to end.
fn tell_if_alive(workspace: &Path, name: &str, limit: Duration) -> io::Result<()> {
    if !sign_of_life(workspace, name).exists() {
        return Err(io::Error::other("the command never began"));
    }
    let lock = File::open(workspace.join(name))?;
    let start = Instant::now();
    while lock.try_lock().is_err() {
        if start.elapsed() > limit {
            return events::send(&Event::Alive(true));
        }
        thread::sleep(POLL);
    }
    events::send(&Event::Alive(false))
}
