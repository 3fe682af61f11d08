//! One sandbox, from created to removed.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use bytes::Bytes;

use super::not_offered;
use crate::model::{ArmFacts, ContainerState, Fault};
use crate::protocol::{Container, Limits, Seccomp, is_unprivileged};

/// Dropping it removes it, so every way out cleans up.
pub trait Sandbox: Send + Sync {
    fn id(&self) -> &str;

    /// The untimed work before `start`, for a sandbox that has files or whose output is wanted.
    fn prepare(&self) -> Result<Box<dyn Output>, Fault>;

    fn start(&self) -> Result<Started, Fault>;

    /// For a probe that runs: adds what the backend has really given the arm.
    fn describe(&self, _: &mut ArmFacts) -> Result<(), Fault> {
        Ok(())
    }

    /// Where one call to `start` does all the work, when each part of it ended.
    fn start_marks(&self) -> Option<StartMarks> {
        None
    }

    /// The exit code, or `None` if it still runs after `limit`.
    fn wait(&self, limit: Duration) -> Result<Option<i64>, Fault>;

    /// Starts a further command. Gives an id for `exec_exit_code`, and the output.
    fn exec(&self, command: &[String]) -> Result<(String, Box<dyn Output>), Fault>;

    /// `None` while it runs.
    fn exec_exit_code(&self, exec: &str) -> Result<Option<i64>, Fault>;

    /// When the output of the latest command ended, where the backend notes that.
    fn last_command_ended(&self) -> Option<Instant> {
        None
    }

    /// Whether it runs, how it ended, and where its processes are.
    fn state(&self) -> Result<ContainerState, Fault>;

    fn signal(&self, signal: &str) -> Result<(), Fault>;

    fn pause(&self) -> Result<(), Fault> {
        Err(not_offered("pause a sandbox"))
    }

    fn resume(&self) -> Result<(), Fault> {
        Err(not_offered("resume a sandbox"))
    }

    /// Saves it to disk and stops it.
    fn checkpoint(&self) -> Result<(), Fault> {
        Err(not_offered("checkpoint a sandbox"))
    }

    /// The bytes that `checkpoint` left on disk, or why that is not known.
    fn checkpoint_size(&self) -> Result<u64, String> {
        Err("this engine does not show its checkpoints".into())
    }

    /// Starts it from its checkpoint. For its output, call `prepare` again first.
    fn restore(&self) -> Result<(), Fault> {
        Err(not_offered("restore a sandbox"))
    }

    /// Kills it if need be, and reports a failure to remove it. Works after an interrupt.
    fn remove(self: Box<Self>) -> Result<(), Fault>;
}

/// What a start has to say, beyond that it worked.
#[derive(Clone, Copy, Debug, Default)]
pub struct Started {
    /// The time spent on files that `prepare` could not deliver, which is no part of the start. A
    /// pod, unlike a container, cannot be written to before it runs. The test of its network is in
    /// this too.
    pub untimed_copy: Duration,
}

/// When news of each stage of a pod's start arrived, if it did.
#[derive(Clone, Copy, Debug, Default)]
pub struct StartMarks {
    pub scheduled: Option<Instant>,
    pub sandbox_up: Option<Instant>,
    pub started: Option<Instant>,
    /// Or the end of a command that prints nothing.
    pub first_output: Option<Instant>,
}

/// Standard output and standard error, as they arrive.
pub trait Output: Send {
    fn next(&mut self, limit: Duration) -> anyhow::Result<Chunk>;
}

#[derive(Debug)]
pub enum Chunk {
    /// With the time of its arrival.
    Stdout(Bytes, Instant),
    Stderr(Bytes),
    /// Nothing came within the limit.
    Quiet,
    End,
}

/// An arm's `[container]` table, with its profile read, so that no timed call reads a file.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Settings {
    /// `None` keeps the image's.
    pub user: Option<String>,
    pub env: BTreeMap<String, String>,
    pub capabilities: Vec<String>,
    /// A profile's text, or `unconfined`. `None` keeps the backend's own.
    pub seccomp: Option<String>,
    /// A backend goes by `allows_user_namespaces`.
    pub user_namespaces: bool,
}

impl Settings {
    pub fn read(container: &Container) -> anyhow::Result<Self> {
        let Container { user, env, capabilities, seccomp, user_namespaces } = container.clone();
        let seccomp = match seccomp {
            Some(Seccomp::Profile(path)) => Some(Seccomp::read(&path)?),
            word => word.map(String::from),
        };
        Ok(Self { user, env, capabilities, seccomp, user_namespaces })
    }

    /// Without the user and the variables, which are for the workloads' images. A loosened
    /// sandbox's user is a number, and stays.
    pub fn for_any_image(&self) -> Self {
        let user = self.user.clone().filter(|_| self.allows_user_namespaces());
        Self { user, env: BTreeMap::new(), ..self.clone() }
    }

    /// Whether `/proc` is to be unmasked. Never for a user who may be root, whatever was asked for.
    pub fn allows_user_namespaces(&self) -> bool {
        self.user_namespaces && self.user.as_deref().is_some_and(is_unprivileged)
    }
}

#[derive(Clone, Debug)]
pub struct SandboxSpec {
    pub run: String,
    pub image: String,
    pub runtime: String,
    /// Replaces the image's entry point and command.
    pub command: Vec<String>,
    pub settings: Settings,
    pub limits: Limits,
    pub cgroup_parent: Option<String>,
    /// Volume names, by the folder that each is mounted on.
    pub volumes: BTreeMap<String, String>,
    /// A tar file that is unpacked at `/` before the command begins.
    pub files: Option<PathBuf>,
    /// It will be saved and restored, for which a backend may have to make it in another way.
    pub restorable: bool,
    pub purpose: Purpose,
}

/// What a sandbox is there for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Purpose {
    /// Its command is followed.
    Work,
    /// To be looked at from outside. It has no files, and nobody reads its output.
    IdleReading,
    /// One of many that the density guard watches. It reserves nothing, and the backend may remove
    /// it when it exits, which races with `wait`.
    Density,
}

impl SandboxSpec {
    pub fn new(
        run: &str,
        image: &str,
        runtime: &str,
        limits: &Limits,
        command: Vec<String>,
    ) -> Self {
        Self {
            run: run.to_owned(),
            image: image.to_owned(),
            runtime: runtime.to_owned(),
            command,
            settings: Settings::default(),
            limits: limits.clone(),
            cgroup_parent: None,
            volumes: BTreeMap::new(),
            files: None,
            restorable: false,
            purpose: Purpose::Work,
        }
    }
}
