//! Shell steps and traces in one form: what is done in one working folder.

use std::ops::RangeInclusive;
use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, ensure};

use super::guest::known_shell;
use crate::model::{Action, Carries, Edit, Match, Trace, TraceStep};
use crate::protocol::{Compare, Replay, ShellStep, Steps};
use crate::runner::wire::{self, Background, Denied, Task, Variable};
use crate::transcript::pipe_tails;

/// Folders that the runtime or the runner needs as they are.
const RESERVED: [&str; 4] = ["/proc", "/sys", "/dev", "/.bench"];

/// The bounds of the time that a background command gets to start, if it is idle and has no port.
const LEAST_WAIT_SECONDS: RangeInclusive<f64> = 2.0..=5.0;

pub(super) struct Work {
    /// Absolute, and free of `.` and `..`.
    pub workdir: String,
    /// The folder of the host that is copied there.
    pub source: Option<PathBuf>,
    pub carries: Carries,
    pub needs_bash: bool,
    /// The agent's, if the log names one other than bash that the runner can drive.
    pub shell: Option<&'static str>,
    /// The agent's shell read its profile once, and not for each command.
    pub profile_once: bool,
    /// What the agent set for every command.
    pub variables: Vec<Variable>,
    /// What a wrap is to keep the steps from.
    pub denied: Denied,
    pub setup: Vec<Task>,
    pub steps: Vec<Step>,
    /// The agent's, before each step. The steps have them too if they are replayed.
    pub pauses: Vec<Duration>,
    pub check: Vec<Task>,
}

/// A task that is timed. Unlike set-up and checks, it may be allowed to fail.
#[derive(Clone)]
pub(super) struct Step {
    pub name: String,
    pub task: Task,
    pub tolerance: Tolerance,
}

/// What a step may do without failing its sample. `analysis` judges what is let through.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Tolerance {
    Nothing,
    AnyExitCode,
    /// The step timed out for the agent too, or its trace is judged step by step.
    AlsoTheLimit,
}

impl Work {
    pub fn of_steps(steps: &Steps, root: &Path) -> Result<Self> {
        Ok(Self {
            workdir: workdir(Path::new(&steps.workdir))?,
            source: steps.files.as_ref().map(|folder| root.join(folder)),
            carries: Carries::Nothing,
            needs_bash: false,
            shell: None,
            profile_once: false,
            variables: Vec::new(),
            denied: Denied::default(),
            setup: commands(&steps.setup),
            steps: steps.steps.iter().map(shell_step).collect(),
            pauses: Vec::new(),
            check: commands(&steps.check),
        })
    }

    pub fn of_trace(name: &str, trace: &Trace, replay: &Replay, root: &Path) -> Result<Self> {
        let workdir =
            workdir_of(trace, replay).map_err(|error| error.context(format!("trace {name}")))?;
        let mut steps = Vec::new();
        for (index, pause) in trace.pauses().enumerate() {
            let mut task = task(index, trace, &workdir);
            if replay.paced {
                task.pause = pause;
            }
            let tolerance = match replay.compare {
                Compare::Sum if !trace.steps[index].timed_out => Tolerance::AnyExitCode,
                _ => Tolerance::AlsoTheLimit,
            };
            steps.push(Step { name: format!("{name}#{}", index + 1), task, tolerance });
        }
        Ok(Self {
            source: replay.repo.as_ref().or(replay.files.as_ref()).map(|folder| root.join(folder)),
            carries: trace.carries,
            needs_bash: crate::transcript::needs_bash(trace),
            shell: trace.shell.as_deref().and_then(known_shell).filter(|shell| *shell != "bash"),
            profile_once: trace.profile_once,
            variables: variables(trace),
            denied: Denied::default(),
            setup: commands(&replay.setup),
            steps,
            pauses: trace.pauses().collect(),
            check: Vec::new(),
            workdir,
        })
    }
}

/// Where a trace's commands start. Fails if no sandbox can have that folder.
pub fn workdir_of(trace: &Trace, replay: &Replay) -> Result<String> {
    workdir(&Path::new(&replay.workdir).join(trace.cwd.as_deref().unwrap_or("")))
}

/// The folder as the sandbox will see it. As there, `..` cannot climb above the root.
fn workdir(folder: &Path) -> Result<String> {
    let mut plain = PathBuf::from("/");
    for component in folder.components() {
        match component {
            Component::Normal(name) => plain.push(name),
            Component::ParentDir => drop(plain.pop()),
            _ => {}
        }
    }
    let text = plain.to_string_lossy().into_owned();
    ensure!(
        !text.contains('\0') && !RESERVED.iter().any(|reserved| plain.starts_with(reserved)),
        "{text:?} cannot be the working folder; choose one outside {}",
        RESERVED.join(", ")
    );
    Ok(text)
}

fn commands<'a>(texts: impl IntoIterator<Item = &'a String>) -> Vec<Task> {
    let actions = texts.into_iter().cloned().map(wire::Action::Command);
    actions.map(Task::new).collect()
}

fn shell_step(step: &ShellStep) -> Step {
    let task = Task { keep_output: true, ..Task::new(wire::Action::Command(step.run.clone())) };
    Step { name: step.name.clone(), task, tolerance: Tolerance::Nothing }
}

/// Without those that no process can have, and so the agent's had not.
fn variables(trace: &Trace) -> Vec<Variable> {
    let mut variables = Vec::new();
    for (name, value) in &trace.env {
        if !name.is_empty() && !name.contains(['=', '\0']) && !value.contains('\0') {
            variables.push(Variable { name: name.clone(), value: value.clone() });
        }
    }
    variables
}

fn task(index: usize, trace: &Trace, workdir: &str) -> Task {
    let step = &trace.steps[index];
    let place = |cwd: &String| match &trace.cwd {
        Some(own) if own == cwd => workdir.to_owned(),
        _ => Path::new(workdir).join(cwd).to_string_lossy().into_owned(),
    };
    let action = match step.action.clone() {
        Action::Command { command } => wire::Action::Command(command),
        Action::Write { path, content } => wire::Action::Write { path, content },
        Action::Replace { path, edits } => {
            wire::Action::Replace { path, edits: edits.into_iter().map(edit).collect() }
        }
        Action::Move { path, to } => wire::Action::Move { path, to },
        Action::Delete { path } => wire::Action::Delete { path },
    };
    let least_wait = least_wait(trace.steps.get(index + 1));
    Task {
        pipe_tails: match &action {
            wire::Action::Command(command) => pipe_tails(command),
            _ => Vec::new(),
        },
        action,
        cwd: step.cwd.as_ref().map(place),
        login: trace.login_shell_of(step),
        limit: agents_limit(trace, step),
        keep_output: true,
        background: step.background.then_some(Background { step: index + 1, least_wait }),
        stops: step.stops.clone(),
        pause: Duration::ZERO,
    }
}

/// How long the agent let a command run. Where the log names no time-out, it may show one.
fn agents_limit(trace: &Trace, step: &TraceStep) -> Option<Duration> {
    let shown = step.seconds.filter(|_| step.timed_out);
    let limit = Duration::try_from_secs_f64(trace.timeout_of(step).or(shown)?).ok()?;
    (!limit.is_zero() && !step.background).then_some(limit)
}

/// The agent's own pause before the next step, within bounds.
fn least_wait(next: Option<&TraceStep>) -> Duration {
    let (shortest, longest) = LEAST_WAIT_SECONDS.into_inner();
    let pause = next.and_then(|step| step.pause).filter(|pause| pause.is_finite());
    Duration::from_secs_f64(pause.unwrap_or_default().clamp(shortest, longest))
}

fn edit(Edit { old, new, at }: Edit) -> wire::Edit {
    let at = match at {
        Match::First => wire::Match::First,
        Match::All => wire::Match::All,
        Match::NextLines => wire::Match::NextLines,
        Match::LastLines => wire::Match::LastLines,
    };
    wire::Edit { old, new, at }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_working_folder_stays_below_the_root() {
        assert_eq!(workdir(Path::new("/a/./b/../../../../c//d/")).unwrap(), "/c/d");
    }

    #[test]
    fn a_reserved_working_folder_is_refused() {
        let error = workdir(Path::new("/work/../proc/1")).unwrap_err();
        assert!(error.to_string().starts_with("\"/proc/1\" cannot be the working folder"));
        assert!(workdir(Path::new("/development")).is_ok());
    }
}
