//! Running a job's tasks in order, and telling `bench` of each.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::Instant;

use crate::children::Children;
use crate::shell::{Carried, Shell};
use crate::wire::{self, Action, Done, Event, Job, Task};
use crate::{edit, memory, sys};

pub fn run(file: &str) -> io::Result<()> {
    // Steps write to a pipe of their own, and even `/proc/1/fd/1` no longer leads to the events.
    let mut events = Events(sys::take_stdout()?);
    events.send(&Event::Ready)?;
    let text = fs::read_to_string(file).map_err(|error| about(file, &error))?;
    let job: Job = wire::decode(&text).ok_or_else(|| io::Error::other("the job is damaged"))?;
    // It would count towards the container's memory.
    drop(text);

    let mut worker = Worker { shell: Shell::find(&job)?, children: Children::new()?, job: &job };
    for (tasks, carried, mark) in [
        (&job.setup, Carried::default(), Event::Begin),
        (&job.steps, Carried::of(&job), Event::Finish),
        (&job.check, Carried::default(), Event::End),
    ] {
        for task in tasks {
            // Whether a failure ends the job is for `bench` to say, by removing the container.
            events.send(&Event::Done(worker.perform(task, &carried)))?;
        }
        events.send(&mark)?;
    }
    if !job.stay.is_zero() {
        worker.children.stay(job.stay)?;
    }
    worker.children.hand_over()
}

struct Events(File);

impl Events {
    fn send(&mut self, event: &Event) -> io::Result<()> {
        self.0.write_all(wire::encode(event).as_bytes())
    }
}

struct Worker<'a> {
    job: &'a Job,
    shell: Shell,
    children: Children,
}

impl Worker<'_> {
    fn perform(&mut self, task: &Task, carried: &Carried) -> Done {
        let mut done = match self.enter(task, carried) {
            Err(error) => failed(1, &error),
            Ok(folder) => match &task.action {
                Action::Command(text) => self.command(text, &folder, carried),
                change => timed_edit(change),
            },
        };
        if done.exit_code != Some(0) {
            done.out_of_memory = memory::was_exhausted();
        } else if !task.keep_output {
            done.output.clear();
        }
        done
    }

    /// The agent worked in this folder, so it is made if whatever made it was not replayed.
    fn enter(&self, task: &Task, carried: &Carried) -> io::Result<PathBuf> {
        let named = task.cwd.as_ref().map(PathBuf::from);
        let folder = named.or_else(|| carried.folder()).unwrap_or(self.job.workdir.clone().into());
        std::env::set_current_dir(&folder)
            .or_else(|_| {
                fs::create_dir_all(&folder).and_then(|()| std::env::set_current_dir(&folder))
            })
            .map_err(|error| about(&folder, &error))?;
        Ok(folder)
    }

    fn command(&mut self, text: &str, folder: &Path, carried: &Carried) -> Done {
        let command = self.shell.command(text, folder, carried);
        let ran =
            command.and_then(|shell| self.children.run(&shell, self.job.limit, self.job.tail));
        // A shell's own codes for a program that is missing, or that cannot be run.
        ran.unwrap_or_else(|error| {
            let code = if error.kind() == ErrorKind::NotFound { 127 } else { 126 };
            failed(code, &about("cannot start the shell", &error))
        })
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
    Done { exit_code: Some(code), output: format!("{error}\n").into(), ..Done::default() }
}

pub fn about(subject: impl AsRef<Path>, error: &io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("{}: {error}", subject.as_ref().display()))
}
