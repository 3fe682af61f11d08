//! A work made ready for its containers: jobs and files, packed while no clock runs.

use std::time::Duration;

use anyhow::Result;

use super::archive::{Archive, Packed};
use super::files::Files;
use super::guest::{self, Guest, Owner};
use super::variant::Variant;
use super::work::{Step, Tolerance, Work};
use crate::measure::kinds::{Context, watch};
use crate::model::{Carries, Fault};
use crate::protocol::Way;
use crate::runner;
use crate::runner::wire::{self, Action, Job, SCRATCH, Task};

/// A volume, for state that must outlive its container.
const LASTING_SCRATCH: &str = "/.bench/state";

/// Run in the working folder after the checks, where no clock runs, if the sandbox's removal would
/// otherwise delete our files.
const DELETE_THE_COPY: &str = "rm -rf ./* ./.[!.]* ./..?* 2>/dev/null; exit 0";

pub(super) struct Staged {
    pub way: Way,
    /// `None` where it runs alone. Only then is its memory followed.
    pub concurrency: Option<u32>,
    /// The agent's, before each step, whether or not they are replayed.
    pub pauses: Vec<Duration>,
    pub files: Files,
    /// What the first job's container needs: with it the jobs that are run there by exec.
    pub upload: Packed,
    pub guest: Guest,
    /// The trace was written for bash, whatever runs it.
    pub needs_bash: bool,
    /// The only job, or else the one with the set-up.
    pub first: Part,
    /// A job per step, unless the first has them all.
    pub rest: Vec<Part>,
    /// An untimed job after those that are run by exec.
    pub last: Option<Part>,
}

/// One run of the runner.
pub(super) struct Part {
    pub job: Job,
    /// Of the job's steps.
    pub names: Vec<String>,
    /// Of the job's steps.
    pub tolerances: Vec<Tolerance>,
    /// Where the job is in the sandbox.
    pub file: String,
    /// To wait before the runner is started.
    pub pause: Duration,
    /// Between two of the runner's events.
    pub longest_silence: Duration,
}

impl Part {
    pub fn command(&self) -> Vec<String> {
        runner::command(&["job", &self.file])
    }

    /// For a container of its own. Packed only when it is due, since each archive is an open file.
    pub fn alone(&self, owner: Owner) -> Result<Packed> {
        let mut archive = Archive::new(owner)?;
        self.add_to(&mut archive)?;
        archive.finish()
    }

    fn add_to(&self, archive: &mut Archive) -> Result<()> {
        archive.file(&self.file, &wire::encode(&self.job))
    }
}

impl Staged {
    pub fn new(context: &Context, work: Work, variant: &Variant) -> Result<Self, Fault> {
        Self::prepare(context, work, variant, true)
    }

    /// Always for one container, since a tracer cannot follow what an earlier one's step left running.
    pub fn untimed(context: &Context, work: Work, variant: &Variant) -> Result<Self, Fault> {
        let variant = Variant { way: Way::OneContainer, ..variant.clone() };
        Self::prepare(context, work, &variant, false)
    }

    fn prepare(
        context: &Context,
        work: Work,
        variant: &Variant,
        is_timed: bool,
    ) -> Result<Self, Fault> {
        let Variant { way, concurrency, storage, .. } = *variant;
        let guest = guest::with_shell(context, work.shell)?;
        let has_state = work.carries != Carries::Nothing || work.profile_once;
        let outlives = way == Way::ContainerPerCommand && has_state;
        let state = outlives.then_some(LASTING_SCRATCH);
        let files = Files::new(context, &work, storage, state, guest.owner)?;

        let jobs = Jobs { context, work: &work, way, scratch: state.unwrap_or(SCRATCH), guest };
        let mut first = jobs.first();
        let rest = jobs.rest();
        let mut last = None;
        let has_copy = work.source.is_some() && work.workdir != "/";
        if is_timed && has_copy && files.go_with_the_sandbox(context) {
            let part = match way {
                Way::ExecPerCommand => last.insert(jobs.part(rest.len() + 1, &[])),
                _ => &mut first,
            };
            part.job.check.push(Task::new(Action::Command(DELETE_THE_COPY.into())));
        }

        let mut upload = Archive::new(guest.owner)?;
        files.add_to(&mut upload)?;
        first.add_to(&mut upload)?;
        if way == Way::ExecPerCommand {
            for part in rest.iter().chain(&last) {
                part.add_to(&mut upload)?;
            }
        }
        Ok(Self {
            way,
            concurrency,
            pauses: work.pauses,
            files,
            upload: upload.finish()?,
            guest,
            needs_bash: work.needs_bash,
            first,
            rest,
            last,
        })
    }
}

/// Divides a work into runs of the runner.
struct Jobs<'a> {
    context: &'a Context<'a>,
    work: &'a Work,
    way: Way,
    scratch: &'a str,
    guest: Guest,
}

impl Jobs<'_> {
    fn first(&self) -> Part {
        let Self { context, work, way, .. } = *self;
        let mut first = self.part(0, if way == Way::OneContainer { &work.steps } else { &[] });
        first.job.setup.clone_from(&work.setup);
        first.job.check.clone_from(&work.check);
        if way == Way::ExecPerCommand {
            let paused = work.steps.iter().map(|step| step.task.pause).sum();
            first.job.stay = watch::life(context, work.steps.len() + 2).saturating_add(paused);
        }
        first
    }

    fn rest(&self) -> Vec<Part> {
        let mut rest = Vec::new();
        if self.way == Way::OneContainer {
            return rest;
        }
        for (index, step) in self.work.steps.iter().enumerate() {
            let mut step = step.clone();
            // While the agent thinks, there is no exec and no command's container.
            let pause = std::mem::take(&mut step.task.pause);
            if self.way == Way::ContainerPerCommand {
                // A background command has ended with its container, and its pid may be another's now.
                step.task.stops.clear();
            }
            rest.push(Part { pause, ..self.part(index + 1, &[step]) });
        }
        rest
    }

    fn part(&self, number: usize, steps: &[Step]) -> Part {
        let Self { context, work, .. } = *self;
        let limit = context.workload.timeout;
        let longest_pause = steps.iter().map(|step| step.task.pause).max().unwrap_or_default();
        // The protocol's own variables may be what tells one arm from another.
        let mut variables = work.variables.clone();
        variables.retain(|variable| !context.settings.env.contains_key(&variable.name));
        Part {
            job: Job {
                workdir: work.workdir.clone(),
                scratch: self.scratch.to_owned(),
                limit,
                tail: watch::tail_size(context),
                carry_folder: work.carries != Carries::Nothing,
                carry_variables: work.carries == Carries::FolderAndVariables,
                profile_once: work.profile_once,
                shell: work.shell.map(str::to_owned),
                variables,
                has_bash: self.guest.shell == Some("bash"),
                is_last: self.way != Way::ExecPerCommand,
                denied: work.denied.clone(),
                steps: steps.iter().map(|step| within(limit, &step.task)).collect(),
                ..Job::default()
            },
            names: steps.iter().map(|step| step.name.clone()).collect(),
            tolerances: steps.iter().map(|step| step.tolerance).collect(),
            file: format!("/.bench/job-{number}"),
            pause: Duration::ZERO,
            longest_silence: limit + longest_pause,
        }
    }
}

/// The protocol's limit is the most that any step gets. The agent's own holds where it is no longer.
fn within(protocols_limit: Duration, task: &Task) -> Task {
    Task { limit: task.limit.filter(|limit| *limit <= protocols_limit), ..task.clone() }
}
