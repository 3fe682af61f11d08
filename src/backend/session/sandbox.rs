//! One sandbox of a session, from `create` to `remove`.

mod delivery;

use std::io::{self, Read};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use itertools::Itertools;
use rustix::process::{Pid, Resource, Signal, getrlimit, kill_process};

use super::call::{AFTER_INTERRUPT, Call};
use super::entry;
use super::exec::{self, Course, Exec, Sink};
use super::home::Home;
use crate::backend::{Output, Purpose, Sandbox, SandboxSpec, Started};
use crate::base::interrupt;
use crate::base::parallel::lock;
use crate::host::SandboxCgroup;
use crate::model::{ContainerState, Failure, FailureKind, Fault, Whereabouts};
use crate::protocol::sandbox::{ImageForm, Values};
use crate::runner;
use crate::runner::wire::{Arrival, Entry};

/// `{life}`, where the sandbox's command does not tell. No sample is allowed to take longer.
const LONGEST_LIFE: Duration = Duration::from_secs(7 * 24 * 3600);
/// So that `remove` still finds a sandbox whose command has just ended.
const SPARE_LIFE: Duration = Duration::from_secs(60);

pub(super) struct SessionSandbox<'a> {
    home: &'a Home,
    id: String,
    spec: SandboxSpec,
    values: Values,
    /// `None` on another machine.
    pub cgroup: Option<SandboxCgroup>,
    /// Whether its processes can be found in that cgroup.
    is_seen: bool,
    /// For its commands, without the command.
    entry: Entry,
    has_runner: AtomicBool,
    /// Tar files that are yet to be unpacked in it, in this order.
    archives: Mutex<Vec<PathBuf>>,
    /// For its own command's output, if that is wanted.
    sink: Mutex<Option<Sink>>,
    own: OnceLock<OwnCommand>,
    execs: Mutex<Vec<Arc<Exec>>>,
    is_removed: bool,
}

enum OwnCommand {
    Followed(Arc<Exec>),
    /// Its client has ended, as a container that is only looked at has none.
    Detached(Arc<Exec>),
    /// It would only wait until then, which the sandbox does by itself.
    Waits(Instant),
}

/// How long a command waits that does nothing else.
fn waiting_time(command: &[String]) -> Option<Duration> {
    let [seconds] = command.strip_prefix(&runner::command(&["sleep"])[..])? else { return None };
    seconds.parse().ok().filter(|seconds| *seconds > 0).map(Duration::from_secs)
}

impl<'a> SessionSandbox<'a> {
    pub fn create(home: &'a Home, spec: &SandboxSpec, is_seen: bool) -> Result<Self, Fault> {
        interrupt::check()?;
        let session = &home.session;
        let id = format!("bench{:016x}", crate::base::random::unique());
        let parent = spec.cgroup_parent.as_deref();
        let cgroup = (!session.remote).then(|| SandboxCgroup::named(parent, &home.owner, &id));
        let has_own_image = session.image == ImageForm::Reference;
        let defaults = (!has_own_image).then(|| home.defaults_of(&spec.image)).transpose()?;
        let mut archives = Vec::new();
        if session.mount.is_empty() {
            let fillings = spec.volumes.values().filter(|name| !name.is_empty());
            archives.extend(fillings.unique().map(PathBuf::from));
        }
        archives.extend(spec.files.clone());
        let entry = entry::like_the_engine(defaults, &spec.settings)?;

        // From here on, a `bench` that is killed has left word of it.
        let record = cgroup.as_ref().map_or("", |cgroup| &cgroup.path);
        fs_err::write(home.record_of(&id), record).map_err(anyhow::Error::from)?;
        let sandbox = Self {
            home,
            values: home.values_of(&id, cgroup.as_ref().map(SandboxCgroup::limited)),
            id,
            spec: spec.clone(),
            cgroup,
            is_seen,
            entry,
            has_runner: AtomicBool::new(!has_own_image),
            archives: Mutex::new(archives),
            sink: Mutex::default(),
            own: OnceLock::new(),
            execs: Mutex::default(),
            is_removed: false,
        };
        home.make_own_folder(&home.folder_of(&sandbox.id))?;
        if let Some(cgroup) = &sandbox.cgroup {
            cgroup.create(&spec.limits).context("cannot make a sandbox's cgroup")?;
        }
        let values = &sandbox.values_of_create();
        home.run_all(&session.create, &Call { values, ..sandbox.call("create") })?;
        interrupt::check()?;
        Ok(sandbox)
    }

    fn values_of_create(&self) -> Values {
        let SandboxSpec { image, limits, volumes, command, .. } = &self.spec;
        let mut mounts = Vec::new();
        for (target, source) in volumes {
            let values = Values::default()
                .with("source", source)
                .with("target", target)
                .with("relative_target", target.trim_start_matches('/'));
            mounts.extend(values.expand(&self.home.session.mount));
        }
        let life = waiting_time(command).map_or(LONGEST_LIFE, |it| it.saturating_add(SPARE_LIFE));
        let memory = limits.memory.map(|memory| memory.0);
        let with_swap = memory.map(|memory| memory.saturating_add(limits.swap.0));
        let most_files = getrlimit(Resource::Nofile).maximum;
        // Podman lowers its own limit to the number of pids, and may not be able to raise it again.
        let pids_of_host = procfs::sys::kernel::pid_max().ok().and_then(|it| it.try_into().ok());
        let most_processes =
            getrlimit(Resource::Nproc).maximum.into_iter().chain(pids_of_host).min();
        let mut values = self.home.with_image(self.values.clone(), image);
        for (name, value) in [
            ("life", Some(life.as_secs().to_string())),
            ("cpus", limits.cpus.map(|cpus| cpus.to_string())),
            ("memory", memory.map(|bytes| bytes.to_string())),
            ("memory_mib", memory.map(|bytes| bytes.div_ceil(1 << 20).to_string())),
            ("memory_and_swap", with_swap.map(|bytes| bytes.to_string())),
            ("max_files", most_files.map(|most| most.to_string())),
            ("max_processes", most_processes.map(|most| most.to_string())),
            ("pids", limits.pids.map(|pids| pids.to_string())),
        ] {
            if let Some(value) = value {
                values = values.with(name, value);
            }
        }
        values.with_words("mounts", mounts)
    }

    fn call(&self, key: &'static str) -> Call<'_> {
        Call { key, values: &self.values, cgroup: self.cgroup.as_ref(), limit: self.home.deadline }
    }

    /// Runs `exec` with these words after it.
    fn client(
        &self,
        words: &[String],
        input: Box<dyn Read + Send>,
        announces: bool,
        sink: Sink,
    ) -> Result<Arc<Exec>, Fault> {
        interrupt::check()?;
        let mut command = self.home.command(&self.home.session.exec, &self.call("exec"))?;
        command.args(words);
        let exec = Exec::start(self.home, command, input, announces, sink)?;
        lock(&self.execs).push(Arc::clone(&exec));
        Ok(exec)
    }

    /// Has the runner at `runner` start a command, whose input is `rest`.
    fn enter(
        &self,
        runner: &str,
        entry: &Entry,
        rest: impl Read + Send + 'static,
        sink: Sink,
    ) -> Result<Arc<Exec>, Fault> {
        let input = Box::new(entry::as_input(entry).chain(rest));
        self.client(&[runner.into(), "enter".into()], input, true, sink)
    }

    fn run(&self, command: &[String], is_detached: bool, sink: Sink) -> Result<Arc<Exec>, Fault> {
        if !self.has_runner.load(Ordering::Relaxed) {
            return self.client(command, Box::new(io::empty()), false, sink);
        }
        let entry = Entry { command: command.to_vec(), is_detached, ..self.entry.clone() };
        self.enter(runner::PATH, &entry, io::empty(), sink)
    }

    fn await_arrival(&self, exec: &Exec) -> Result<Course, Fault> {
        let limit = self.home.deadline;
        let course = exec.wait(limit, |course| !exec.announces || course.arrival.is_some())?;
        if exec.announces && course.arrival.is_none() && course.exit_code.is_none() {
            let name = self.home.name_of("exec");
            let limit = humantime::format_duration(limit);
            let cause = format!("{name} did not start a command within {limit}");
            return Err(Failure::new(FailureKind::Timeout, cause).into());
        }
        self.checked(exec, course)
    }

    /// A client's own failure must not pass for the command's exit code.
    fn checked(&self, exec: &Exec, course: Course) -> Result<Course, Fault> {
        let name = || self.home.name_of("exec");
        let failure = match (&course.arrival, course.exit_code) {
            (Some(Arrival::Refused(reason)), _) => {
                let cause =
                    format!("no command was run in the sandbox of {}, because {reason}", name());
                Failure::new(FailureKind::Runtime, cause)
            }
            (None, Some(code)) if exec.announces => {
                let cause = format!("{} exited with {code} before its command began", name());
                Failure::new(FailureKind::Runtime, cause).with_output(&course.said)
            }
            _ => return Ok(course),
        };
        Err(failure.into())
    }

    /// The host's pid of its own command, or of its oldest process while it has none.
    fn pid(&self) -> Option<i32> {
        let cgroup = self.cgroup.as_ref().filter(|_| self.is_seen)?;
        if let Some(OwnCommand::Followed(exec) | OwnCommand::Detached(exec)) = self.own.get()
            && let Some(Arrival::Entered { pid, mount_namespace }) = exec.course().arrival
        {
            return cgroup.find(&mount_namespace, pid);
        }
        cgroup.oldest_inside()
    }

    pub fn remove_within(&mut self, limit: Duration) -> Result<(), Fault> {
        self.is_removed = true;
        let end_clients = || lock(&self.execs).iter().for_each(|exec| exec.kill());
        self.home.remove_sandbox(&self.id, self.cgroup.as_ref(), limit, end_clients)
    }
}

impl Sandbox for SessionSandbox<'_> {
    fn id(&self) -> &str {
        &self.id
    }

    fn prepare(&self) -> Result<Box<dyn Output>, Fault> {
        self.deliver(&self.spec.command)?;
        let (sink, output) = exec::channel();
        *lock(&self.sink) = Some(sink);
        Ok(output)
    }

    fn start(&self) -> Result<Started, Fault> {
        let command = &self.spec.command;
        let sink = lock(&self.sink).take();
        let waiting = waiting_time(command).map(|time| time.min(LONGEST_LIFE));
        let before = Instant::now();
        self.deliver(if waiting.is_some() { &[] } else { command })?;
        let untimed_copy = before.elapsed();
        if let Some(time) = waiting {
            self.own.get_or_init(|| OwnCommand::Waits(Instant::now() + time));
            return Ok(Started { untimed_copy });
        }
        let is_detached = self.spec.purpose == Purpose::IdleReading;
        let exec = self.run(command, is_detached, sink.unwrap_or_else(|| exec::channel().0))?;
        self.await_arrival(&exec)?;
        if is_detached {
            exec.wait(self.home.deadline, |_| false)?;
        }
        let own = if is_detached { OwnCommand::Detached } else { OwnCommand::Followed };
        self.own.get_or_init(|| own(exec));
        Ok(Started { untimed_copy })
    }

    fn wait(&self, limit: Duration) -> Result<Option<i64>, Fault> {
        match self.own.get() {
            Some(OwnCommand::Followed(exec)) => Ok(exec.wait(limit, |_| false)?.exit_code),
            Some(OwnCommand::Detached(exec)) => Ok(exec.course().exit_code.filter(|it| *it != 0)),
            Some(OwnCommand::Waits(until)) => {
                interrupt::sleep(until.saturating_duration_since(Instant::now()).min(limit))?;
                Ok((Instant::now() >= *until).then_some(0))
            }
            None => Ok(None),
        }
    }

    fn exec(&self, command: &[String]) -> Result<(String, Box<dyn Output>), Fault> {
        self.deliver(command)?;
        let (sink, output) = exec::channel();
        let exec = self.run(command, false, sink)?;
        let number = lock(&self.execs).iter().rposition(|it| Arc::ptr_eq(it, &exec));
        Ok((number.unwrap_or_default().to_string(), output))
    }

    fn exec_exit_code(&self, exec: &str) -> Result<Option<i64>, Fault> {
        let found =
            exec.parse().ok().and_then(|number: usize| lock(&self.execs).get(number).cloned());
        let exec = found.context("the sandbox has no such command")?;
        Ok(self.checked(&exec, exec.course())?.exit_code)
    }

    fn last_command_ended(&self) -> Option<Instant> {
        lock(&self.execs).last()?.course().ended
    }

    fn state(&self) -> Result<ContainerState, Fault> {
        let exit_code = self.wait(Duration::ZERO)?;
        let pid = self.pid().filter(|_| exit_code.is_none());
        let cgroup = self.cgroup.as_ref();
        Ok(ContainerState {
            id: self.id.clone(),
            name: self.id.clone(),
            runtime: self.spec.runtime.clone(),
            running: exit_code.is_none() && (pid.is_some() || !self.is_seen),
            pid,
            exit_code,
            oom_killed: cgroup.is_some_and(SandboxCgroup::has_memory_kills),
            whereabouts: Whereabouts::Cgroup(cgroup.map(|it| it.path.clone()).unwrap_or_default()),
        })
    }

    /// No file has a command for it, and only the runner's own request is ever sent.
    fn signal(&self, signal: &str) -> Result<(), Fault> {
        let pid = self.pid().and_then(Pid::from_raw).filter(|_| signal == "SIGUSR1");
        let sent = pid.and_then(|pid| kill_process(pid, Signal::USR1).ok());
        let cause = "the sandbox's command could not be signalled";
        sent.ok_or_else(|| Failure::new(FailureKind::Runtime, cause).into())
    }

    fn remove(mut self: Box<Self>) -> Result<(), Fault> {
        self.remove_within(self.home.deadline)
    }
}

impl Drop for SessionSandbox<'_> {
    fn drop(&mut self) {
        if !self.is_removed {
            // An error is already on its way up, and on this host a kill does the rest.
            let is_local = self.cgroup.is_some();
            let _ = self.remove_within(if is_local { AFTER_INTERRUPT } else { self.home.deadline });
        }
    }
}
