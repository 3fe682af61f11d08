//! Runs a file's commands on the host: never through a shell, and each with a deadline.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::os::fd::OwnedFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, PidfdFlags, Signal, kill_process_group, pidfd_open};

use super::home::Home;
use crate::base::{interrupt, temporary, text};
use crate::host::SandboxCgroup;
use crate::model::{Failure, FailureKind, Fault};
use crate::protocol::sandbox::Values;

/// How much longer a command may take after Ctrl-C. One that is cut short leaves more behind.
pub(super) const AFTER_INTERRUPT: Duration = Duration::from_secs(10);
/// Of what a command printed.
pub(super) const KEPT_OUTPUT: usize = 4096;

/// Where and for how long the commands of one key run.
pub(super) struct Call<'a> {
    pub key: &'a str,
    pub values: &'a Values,
    pub cgroup: Option<&'a SandboxCgroup>,
    pub limit: Duration,
}

impl Home {
    /// `create (lxc.toml:7)`, for a message.
    pub fn name_of(&self, key: &str) -> String {
        format!("`{key}` ({})", self.record.file.place(key))
    }

    /// In a process group of its own, so that Ctrl-C reaches only `bench`.
    pub fn command(&self, words: &[String], call: &Call) -> Result<Command> {
        let words = call.values.expand(words);
        let (name, args) = words.split_first().context("a command is empty")?;
        let program = self.record.programs.get(name).context("a program was not looked for")?;
        let mut command = Command::new(program);
        command.args(args).current_dir(self.own()).process_group(0);
        if let Some(user) = self.record.user {
            command.uid(user.uid).gid(user.gid).env_clear().env("HOME", self.own());
            command.envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        }
        for (name, value) in &self.session.env {
            command.envs(call.values.expand_word(value).map(|value| (name, value)));
        }
        if let Some(cgroup) = call.cgroup {
            // A sandbox that is not told where to go stays where its calls are.
            let entrances = cgroup.entrances(!self.session.creates_with("cgroup"))?;
            let join = move || entrances.iter().try_for_each(|mut file| file.write_all(b"0"));
            // SAFETY: the child only writes to files that are open, and allocates nothing.
            unsafe { command.pre_exec(join) };
        }
        Ok(command)
    }

    pub fn spawn(&self, command: &mut Command, key: &str) -> Result<(Child, OwnedFd), Fault> {
        let child = command.spawn().map_err(|error| {
            let hint = match (self.record.user, error.kind()) {
                (Some(_), std::io::ErrorKind::PermissionDenied) => {
                    "; the user in `run_as` must be able to reach its program and the state folder"
                }
                _ => "",
            };
            let cause = format!("{} cannot be started: {error}{hint}", self.name_of(key));
            Failure::new(FailureKind::Runtime, cause)
        })?;
        let exit = pidfd_open(Pid::from_child(&child), PidfdFlags::empty());
        Ok((child, exit.context("cannot watch a command; that needs Linux 5.3")?))
    }

    /// One after another, up to the first that fails.
    pub fn run_all(&self, commands: &[Vec<String>], call: &Call) -> Result<(), Fault> {
        commands.iter().try_for_each(|words| self.run(words, call).map(drop))
    }

    /// Gives the end of what it printed.
    fn run(&self, words: &[String], call: &Call) -> Result<String, Fault> {
        // Not a pipe, which a daemon that it leaves behind would hold open.
        let mut output = temporary::file()?;
        let copy = || output.try_clone().context(temporary::NO_ROOM);
        let mut command = self.command(words, call)?;
        command.stdin(Stdio::null()).stdout(copy()?).stderr(copy()?);
        let (mut child, exit) = self.spawn(&mut command, call.key)?;
        let has_ended = await_exit(&exit, call.limit);
        if !has_ended {
            kill_group(child.id());
        }
        let status = child.wait().context("cannot wait for a command")?;
        let printed = tail(&mut output).context("cannot read what a command printed")?;
        let name = self.name_of(call.key);
        let failure = match exit_code(status) {
            0 => return Ok(printed),
            code if has_ended => {
                Failure::new(FailureKind::Runtime, format!("{name} exited with {code}"))
            }
            _ => {
                interrupt::check()?;
                let limit = humantime::format_duration(call.limit);
                Failure::new(FailureKind::Timeout, format!("{name} did not end within {limit}"))
            }
        };
        Err(failure.with_output(printed).into())
    }

    /// The first line that `version` prints, if the file has that key.
    pub fn version(&self) -> Result<Option<String>, Fault> {
        if self.session.version.is_empty() {
            return Ok(None);
        }
        let values = &self.values();
        let call = Call { key: "version", values, cgroup: None, limit: self.deadline };
        let printed = self.run(&self.session.version, &call)?;
        Ok(printed.lines().next().map(|line| text::shorten(line, 200)))
    }
}

fn await_exit(exit: &OwnedFd, limit: Duration) -> bool {
    let mut deadline = Instant::now() + limit;
    while let Some(left) = deadline.checked_duration_since(Instant::now()) {
        let pause = Timespec::try_from(left.min(interrupt::POLL)).unwrap_or_default();
        if poll(&mut [PollFd::new(exit, PollFlags::IN)], Some(&pause)) == Ok(1) {
            return true;
        }
        if interrupt::check().is_err() {
            deadline = deadline.min(Instant::now() + AFTER_INTERRUPT);
        }
    }
    false
}

/// For a child that has not been waited for, whose pid is so still its own.
pub(super) fn kill_group(child: u32) {
    if let Some(group) = child.try_into().ok().and_then(Pid::from_raw) {
        // It may have ended since.
        let _ = kill_process_group(group, Signal::KILL);
    }
}

/// As a shell gives it.
pub(super) fn exit_code(status: ExitStatus) -> i64 {
    status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or_default()).into()
}

fn tail(output: &mut File) -> std::io::Result<String> {
    let length = output.metadata()?.len();
    output.seek(SeekFrom::Start(length.saturating_sub(KEPT_OUTPUT as u64)))?;
    let mut bytes = Vec::new();
    output.take(KEPT_OUTPUT as u64).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// As an error that stops the command, with what the program said.
pub(super) fn in_full(fault: Fault) -> anyhow::Error {
    match fault {
        Fault::Arm(failure) => anyhow::anyhow!("{}{}", failure.cause, text::said(&failure.output)),
        other => other.into(),
    }
}
