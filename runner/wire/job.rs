//! A job: the tasks that `bench` gives the runner, and how each of them ended.

use std::time::Duration;

use super::Denied;
use super::codec::{Wire, Words, fields, put_word, variants};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Job {
    pub workdir: String,
    /// A writable folder, for carried state and for commands too long to be an argument.
    pub scratch: String,
    /// For each task that has none of its own.
    pub limit: Duration,
    /// How many bytes of a failed task's last output are kept.
    pub tail: usize,
    pub carry_folder: bool,
    pub carry_variables: bool,
    /// Only the first login shell reads the profile, and the later steps start from what it set.
    /// A shell that does not log in reads `~/.bashrc` instead.
    pub profile_once: bool,
    /// The steps' shell, where the image has one of that name. Otherwise it is bash, or else sh.
    pub shell: Option<String>,
    /// Set for the steps, over the image's. The runner itself never has them.
    pub variables: Vec<Variable>,
    /// The steps' shell is bash, which can tell the statuses of a pipeline's parts.
    pub has_bash: bool,
    /// How long to stay after the end, so that commands can be run in the container.
    pub stay: Duration,
    /// Nothing else will run in the container, so it is time to look for kills for memory.
    pub is_last: bool,
    /// Only under a wrap.
    pub denied: Denied,
    pub setup: Vec<Task>,
    pub steps: Vec<Task>,
    pub check: Vec<Task>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Variable {
    pub name: String,
    pub value: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Task {
    pub action: Action,
    /// `None` is the carried folder, or else the job's.
    pub cwd: Option<String>,
    /// Run it in a login shell, which reads the user's profile.
    pub login: bool,
    /// In place of the job's.
    pub limit: Option<Duration>,
    /// Send the last lines of the output even if nothing failed.
    pub keep_output: bool,
    /// The start of each word that follows a `|`. With none, pipelines are not watched.
    pub pipe_tails: Vec<String>,
    pub background: Option<Background>,
    /// The background steps to stop first.
    pub stops: Vec<usize>,
    /// How long to do nothing before it, as the agent did.
    pub pause: Duration,
}

/// A command that is left running.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Background {
    /// What `stops` calls it.
    pub step: usize,
    /// How long it gets to start up even if it seems idle, unless it opens a port.
    pub least_wait: Duration,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Command(String),
    Write { path: String, content: String },
    Replace { path: String, edits: Vec<Edit> },
    Move { path: String, to: String },
    Delete { path: String },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Edit {
    pub old: String,
    pub new: String,
    pub at: Match,
}

/// As in a trace.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Match {
    First,
    All,
    NextLines,
    LastLines,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Done {
    /// `None` if it was killed at the limit. A background command that still runs has 0.
    pub exit_code: Option<i32>,
    pub elapsed: Duration,
    /// It failed, and the guest's kernel has killed a process of the container for memory.
    pub out_of_memory: bool,
    /// The end of what it printed.
    pub output: Vec<u8>,
    /// The length of all that it printed.
    pub output_bytes: u64,
    /// Spent on its pause, and on background commands' start or stop. It is no part of any time.
    pub waited: Duration,
    /// The statuses of the parts of each pipeline.
    pub pipelines: Vec<Vec<i32>>,
    /// It may have run pipelines that are not listed.
    pub pipelines_unknown: bool,
    /// The runner has children that still run.
    pub left_running: bool,
}

fields!(Job:
    workdir, scratch, limit, tail, carry_folder, carry_variables, profile_once, shell, variables,
    has_bash, stay, is_last, denied, setup, steps, check
);
fields!(Variable: name, value);
fields!(Task: action, cwd, login, limit, keep_output, pipe_tails, background, stops, pause);
fields!(Background: step, least_wait);
variants!(Action:
    Command { 0: command },
    Write { path: path, content: content },
    Replace { path: path, edits: edits },
    Move { path: path, to: to },
    Delete { path: path }
);
fields!(Edit: old, new, at);
variants!(Match: First {}, All {}, NextLines {}, LastLines {});
fields!(Done:
    exit_code, elapsed, out_of_memory, output, output_bytes, waited, pipelines, pipelines_unknown,
    left_running
);
