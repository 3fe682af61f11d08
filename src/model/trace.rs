//! A trace: what an agent did, in the one form that `bench` replays.

use std::time::Duration;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Trace {
    pub format: u32,
    /// The format that it was imported from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// A model wrote it: it is no record of an agent at work.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model_written: Option<bool>,
    /// The agent's working folder: where the repository goes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cwd: Option<String>,
    #[serde(default)]
    pub carries: Carries,
    /// Seconds from the transcript's first time stamp to its last.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub duration: Option<f64>,
    pub steps: Vec<TraceStep>,
    #[serde(default)]
    pub skipped: Vec<Skipped>,
}

impl Trace {
    /// The agent's pause before each step, or zero where the transcript does not tell.
    pub fn pauses(&self) -> impl Iterator<Item = Duration> {
        // A year is beyond any real pause, and keeps every sum of them from overflowing.
        const LONGEST: f64 = 365.0 * 24.0 * 3600.0;
        let seconds = self.steps.iter().map(|step| step.pause.unwrap_or_default());
        seconds.map(|pause| Duration::try_from_secs_f64(pause.min(LONGEST)).unwrap_or_default())
    }

    pub fn paused(&self) -> Duration {
        self.pauses().sum()
    }
}

/// What the agent's shell kept from one command to the next.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Carries {
    #[default]
    Nothing,
    Folder,
    FolderAndVariables,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TraceStep {
    #[serde(flatten)]
    pub action: Action,
    /// Where it ran. Null is the carried folder, or else the trace's.
    pub cwd: Option<String>,
    pub exit_code: Option<i32>,
    /// The transcript says that it failed, but not with which code.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub failed: bool,
    /// The agent started this command and went on without waiting for it to end.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub background: bool,
    /// The background steps, numbered from 1, that the agent stopped just before this step.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stops: Vec<usize>,
    /// Seconds since the step before ended. Replayed only by a paced run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pause: Option<f64>,
    /// Where it stands in the transcript.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub place: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Action {
    Command {
        command: String,
    },
    /// Creates missing folders.
    Write {
        path: String,
        content: String,
    },
    /// The edits are made in order, and the file changes only if all of them match.
    Replace {
        path: String,
        edits: Vec<Edit>,
    },
    Move {
        path: String,
        to: String,
    },
    Delete {
        path: String,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Edit {
    pub old: String,
    pub new: String,
    #[serde(default)]
    pub at: Match,
}

/// Which occurrence of `old` an edit replaces.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Match {
    #[default]
    First,
    All,
    /// The first that starts a line after the edit before: a patch's hunk. An empty `old` appends.
    NextLines,
    /// The last, which must start a line: a hunk at the end of the file.
    LastLines,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Skipped {
    pub reason: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub place: Option<String>,
    /// The tool or the command, shortened.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub what: Option<String>,
}
