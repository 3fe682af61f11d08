//! The untimed work in a running sandbox: its files, the runner where its image lacks that, and the
//! looks of the trial.

use std::io::{self, Cursor, Read};
use std::sync::atomic::Ordering;

use anyhow::{Context, anyhow};

use super::SessionSandbox;
use crate::backend::session::entry;
use crate::backend::session::exec::{self, Exec};
use crate::backend::{Purpose, Settings};
use crate::base::parallel::lock;
use crate::image::LONG_CALL;
use crate::model::{Failure, FailureKind, Fault};
use crate::runner;
use crate::runner::wire::{Arrival, Entry};

impl SessionSandbox<'_> {
    /// Whether a command needs the runner, in a sandbox whose own image lacks it.
    fn needs_runner(&self, command: &[String]) -> bool {
        command.first().is_some_and(|program| program == runner::PATH)
            || self.spec.purpose == Purpose::IdleReading
            || self.spec.settings != Settings::default()
    }

    /// Copies what it lacks for this command. No clock should run meanwhile.
    pub(super) fn deliver(&self, command: &[String]) -> Result<(), Fault> {
        let archives = std::mem::take(&mut *lock(&self.archives));
        if !self.has_runner.load(Ordering::Relaxed)
            && (self.needs_runner(command) || !archives.is_empty())
        {
            self.deliver_runner()?;
        }
        for archive in archives {
            let archive = fs_err::File::open(archive).map_err(anyhow::Error::from)?;
            self.unpack(runner::PATH, archive)?;
        }
        Ok(())
    }

    /// By way of `/tmp`, so that nothing is replaced before the runner has seen where it is.
    fn deliver_runner(&self) -> Result<(), Fault> {
        let first = format!("/tmp/.{}", self.id);
        let copy = ["dd".into(), format!("of={first}")];
        let exec = self.client(&copy, Box::new(runner::BINARY), false, exec::channel().0)?;
        self.finish(&exec, "the copy of the runner with `dd`")?;
        let allow = ["chmod".into(), "755".into(), first.clone()];
        let exec = self.client(&allow, Box::new(io::empty()), false, exec::channel().0)?;
        let archive =
            crate::image::archive::of_runner(Vec::new()).context("cannot pack the runner")?;
        let delivered = self.finish(&exec, "`chmod`");
        let delivered = delivered.and_then(|()| self.unpack(&first, Cursor::new(archive)));
        // It is on this host only if the sandbox was refused for sharing the folder.
        let _ = std::fs::remove_file(&first);
        self.has_runner.store(delivered.is_ok(), Ordering::Relaxed);
        delivered
    }

    pub fn unpack(&self, runner: &str, archive: impl Read + Send + 'static) -> Result<(), Fault> {
        let entry = entry::careful(vec![runner.into(), "unpack".into(), "1".into()])?;
        let exec = self.enter(runner, &entry, archive, exec::channel().0)?;
        self.await_arrival(&exec)?;
        self.finish(&exec, "the copy of files into the sandbox")
    }

    /// Starts a command of the runner's in a sandbox that shares none of the host's folders. Gives
    /// its mount namespace.
    pub fn enter_carefully(&self, command: Vec<String>) -> Result<String, Fault> {
        self.deliver(&command)?;
        let exec =
            self.enter(runner::PATH, &entry::careful(command)?, io::empty(), exec::channel().0)?;
        match self.await_arrival(&exec)?.arrival {
            Some(Arrival::Entered { mount_namespace, .. }) => Ok(mount_namespace),
            _ => Err(anyhow!("the runner did not say where it is").into()),
        }
    }

    /// Whether it has this folder.
    pub fn has_folder(&self, folder: &str) -> Result<bool, Fault> {
        let nothing = entry::careful(runner::command(&["sleep", "0"]))?;
        let entry = Entry { cwd: Some(folder.into()), ..nothing };
        let exec = self.enter(runner::PATH, &entry, io::empty(), exec::channel().0)?;
        self.await_arrival(&exec)?;
        Ok(exec.wait(self.home.deadline, |_| false)?.exit_code == Some(0))
    }

    fn finish(&self, exec: &Exec, what: &str) -> Result<(), Fault> {
        let limit = if exec.announces { LONG_CALL } else { self.home.deadline };
        let course = exec.wait(limit, |_| false)?;
        let (kind, how) = match course.exit_code {
            Some(0) => return Ok(()),
            Some(code) => (FailureKind::Runtime, format!("exited with {code}")),
            None => (FailureKind::Timeout, "did not end".into()),
        };
        let cause = format!("{} {how} in {what}", self.home.name_of("exec"));
        Err(Failure::new(kind, cause).with_output(course.said).into())
    }
}
