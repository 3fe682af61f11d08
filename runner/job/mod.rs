//! Running a job's tasks in order, and telling `bench` of each.

mod background;
mod children;
mod edit;
mod exchange;
mod pipes;
mod processes;
mod shell;

use std::collections::BTreeMap;
use std::env;
use std::ffi::{CString, OsStr};
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use self::background::{LONGEST_START, StartUp};
use self::children::Children;
pub use self::children::exit_code;
use self::exchange::Exchange;
use self::pipes::Watch;
use self::shell::Shell;
pub use self::shell::{locate as locate_program, name as shell_name};
use crate::sys::spawn::Program;
use crate::wire::{self, Action, Background, Done, Event, Job, Task};
use crate::wrap::Wrap;
use crate::{about, events, memory};

/// Of the output of a step in which nothing failed: enough to tell what work it did.
const SHORT_TAIL: usize = 2000;

/// A wrap is only for the steps' commands. Set-up, checks and edits are not the agent's shell.
pub fn run(file: &str, wrap: Option<&Wrap>) -> io::Result<()> {
    events::hide()?;
    events::send(&Event::Ready)?;
    let text = fs::read_to_string(file).map_err(|error| about(file, &error))?;
    let job: Job = wire::decode(&text).ok_or_else(|| io::Error::other("the job is damaged"))?;
    // It would count towards the container's memory.
    drop(text);

    let plain_shell = Shell::plain(&job)?;
    let exchange = Exchange::of(&job, wrap);
    exchange.fetch_state()?;
    let prefix = wrap.map(|wrap| wrap.fill(&job.workdir, &job.denied)).transpose()?;
    let steps_shell = Shell::of_steps(&job, &exchange, prefix.unwrap_or_default())?;
    let mut worker = Worker {
        job: &job,
        exchange: &exchange,
        children: Children::new()?,
        commands: 0,
        start_up: Duration::ZERO,
    };
    for (tasks, shell, mark) in [
        (&job.setup, &plain_shell, Event::Begin),
        (&job.steps, &steps_shell, Event::Finish),
        (&job.check, &plain_shell, Event::End),
    ] {
        for task in tasks {
            // Whether a failure ends the job is for `bench` to say, by removing the container.
            let paused = worker.pause(task.pause)?;
            let done = worker.perform(task, shell);
            events::send(&Event::Done(Done { waited: done.waited + paused, ..done }))?;
        }
        // A step can succeed although one of its processes was killed. The count never falls, so
        // it is read once, where no clock runs.
        let exhausted = mark == Event::End && job.is_last && memory::was_exhausted();
        events::send(if exhausted { &Event::Exhausted } else { &mark })?;
    }
    exchange.store_state()?;
    if !job.stay.is_zero() {
        worker.children.stay(job.stay)?;
    }
    worker.children.hand_over()
}

/// Starts a command as a step is started, and kills it as at its limit once it `has_begun`.
pub fn cut_short(
    command: &Command,
    has_begun: impl Fn() -> bool,
    limit: Duration,
) -> io::Result<()> {
    let words = [command.get_program()].into_iter().chain(command.get_args());
    let own = command.get_envs().filter_map(|(name, value)| Some((name.into(), value?.into())));
    let variables: BTreeMap<_, _> = env::vars_os().chain(own).collect();
    let variables = variables.iter().map(|(name, value)| shell::variable(name, value));
    let word = |word: &OsStr| CString::new(word.as_encoded_bytes());
    let program = Program {
        args: words.map(word).collect::<Result<_, _>>()?,
        variables: variables.collect::<io::Result<_>>()?,
    };
    Children::new()?.cut_short(&program, has_begun, limit)
}

struct Worker<'a> {
    job: &'a Job,
    exchange: &'a Exchange,
    children: Children,
    /// How many have been started.
    commands: usize,
    /// How long the last task was given to start up in the background.
    start_up: Duration,
}

impl Worker<'_> {
    /// Gives the time that it took. The wait for a background command was a part of the pause.
    fn pause(&mut self, pause: Duration) -> io::Result<Duration> {
        if pause <= self.start_up {
            return Ok(Duration::ZERO);
        }
        let start = Instant::now();
        self.children.stay(pause - self.start_up)?;
        Ok(start.elapsed())
    }

    fn perform(&mut self, task: &Task, shell: &Shell) -> Done {
        let stopping = self.stop(&task.stops);
        let mut done = match self.enter(task, shell) {
            Err(error) => failed(1, &error),
            Ok(folder) => match &task.action {
                Action::Command(text) => self.command(text, task, &folder, shell),
                change => timed_edit(change),
            },
        };
        self.start_up = done.waited;
        if shell.is_wrapped() && done.left_running && task.background.is_none() {
            let start = Instant::now();
            done.left_running = self.children.await_helpers().unwrap_or(true);
            done.waited += start.elapsed();
        }
        done.waited += stopping;
        let part_failed = done.pipelines.iter().flatten().any(|status| pipes::part_failed(*status));
        if done.exit_code != Some(0) {
            done.out_of_memory = memory::was_exhausted();
        } else if !part_failed {
            keep_last_lines(&mut done, if task.keep_output { SHORT_TAIL } else { 0 });
        }
        done
    }

    /// Gives the time that it took.
    fn stop(&self, steps: &[usize]) -> Duration {
        if steps.is_empty() {
            return Duration::ZERO;
        }
        let start = Instant::now();
        steps.iter().for_each(|step| background::stop(&self.job.scratch, *step));
        start.elapsed()
    }

    /// The agent worked in this folder, so it is made if whatever made it was not replayed.
    fn enter(&self, task: &Task, shell: &Shell) -> io::Result<PathBuf> {
        let named = task.cwd.as_ref().map(PathBuf::from);
        let folder =
            named.or_else(|| shell.last_folder()).unwrap_or(self.job.workdir.clone().into());
        std::env::set_current_dir(&folder)
            .or_else(|_| {
                fs::create_dir_all(&folder).and_then(|()| std::env::set_current_dir(&folder))
            })
            .map_err(|error| about(&folder, &error))?;
        Ok(folder)
    }

    fn command(&mut self, text: &str, task: &Task, folder: &Path, shell: &Shell) -> Done {
        self.commands += 1;
        let has_pipes = !task.pipe_tails.is_empty();
        let can_watch = has_pipes && self.job.has_bash;
        if shell.is_wrapped()
            && let Err(error) = self.exchange.make()
        {
            return failed(1, &error);
        }
        let watch = || Watch::new(&self.exchange.notes, self.commands, &task.pipe_tails);
        let watch = can_watch.then(watch).flatten();
        let limit = task.limit.unwrap_or(self.job.limit);
        let program = shell.command(text, task, folder, watch.as_ref());
        let ran = program.and_then(|program| match task.background {
            Some(background) => self.leave_running(&program, background),
            None => Ok((self.children.run(&program, limit, self.job.tail)?, true)),
        });
        match ran {
            Ok((mut done, ended)) => {
                if has_pipes && ended && done.exit_code.is_some() {
                    (done.pipelines, done.pipelines_unknown) =
                        watch.map_or((Vec::new(), true), |watch| watch.read());
                }
                done
            }
            // A shell's own codes for a program that is missing, or that cannot be run.
            Err(error) => {
                let code = if error.kind() == ErrorKind::NotFound { 127 } else { 126 };
                failed(code, &about("cannot start the shell", &error))
            }
        }
    }

    /// Also tells whether the command has ended already.
    fn leave_running(&mut self, shell: &Program, task: Background) -> io::Result<(Done, bool)> {
        let start = Instant::now();
        let start_up = StartUp::new(task.least_wait);
        let limit = self.job.limit.min(LONGEST_START);
        let (mut done, session) =
            self.children.leave_running(shell, start_up, limit, self.job.tail)?;
        if let Some(session) = session {
            background::remember(&self.job.scratch, task.step, session)?;
        }
        done.waited = start.elapsed().saturating_sub(done.elapsed);
        Ok((done, session.is_none()))
    }
}

/// Cuts the output to at most `size` bytes, at the start of a line unless the last line is longer.
fn keep_last_lines(done: &mut Done, size: usize) {
    let start = done.output.len().saturating_sub(size);
    let starts_a_line = match start {
        0 => done.output_bytes == done.output.len() as u64,
        _ => done.output[start - 1] == b'\n',
    };
    done.output.drain(..start);
    if !starts_a_line
        && let Some(end) = done.output.trim_ascii_end().iter().position(|byte| *byte == b'\n')
    {
        done.output.drain(..=end);
    }
}

fn timed_edit(change: &Action) -> Done {
    let start = Instant::now();
    let result = edit::apply(change);
    let elapsed = start.elapsed();
    match result {
        Ok(()) => Done { exit_code: Some(0), elapsed, ..Done::default() },
        Err(error) => Done { elapsed, ..failed(1, &error) },
    }
}

fn failed(code: i32, error: &io::Error) -> Done {
    let output = format!("{error}\n").into_bytes();
    Done { exit_code: Some(code), output_bytes: output.len() as u64, output, ..Done::default() }
}
