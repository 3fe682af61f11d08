//! The kinds of workload. Each has a file here, with all that is pure about it, and a file of the
//! same name in `measure/kinds`, which takes its samples.

pub mod checkpoint;
pub mod compat;
pub mod density;
pub mod exec;
pub mod first_command;
pub mod growth;
pub mod idle;
pub mod loaded;
pub mod network;
pub mod pause;
pub mod replay;
pub mod startup;
pub mod steps;

use itertools::Itertools;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::check::Checker;
use super::inputs::{Input, InputRole};
use super::problem::Problem;
use super::{Limits, ShellStep, load};
use crate::model::{KeepRule, Label, Labels, Metric};

/// A workload's kind, with its settings.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Kind {
    Startup(startup::Startup),
    Idle(idle::Idle),
    Loaded(loaded::Loaded),
    Exec(exec::Exec),
    Steps(steps::Steps),
    Replay(replay::Replay),
    Density(density::Density),
    FirstCommand(first_command::FirstCommand),
    Pause(pause::Pause),
    Checkpoint(checkpoint::Checkpoint),
    Network(network::Network),
    Compat(compat::Compat),
    Growth(growth::Growth),
}

/// What a kind's settings must say. Nothing here has a default, so nothing can be forgotten.
pub(super) trait KindSettings {
    const FACTS: Facts;
    fn describe(&self) -> Description<'_>;
    /// Checks counts, times and sizes: what even a redacted run keeps.
    fn check_figures(&self, check: &mut Checker, limits: &Limits);
    /// Checks commands and paths.
    fn check_work(&self, check: &mut Checker);
}

/// What holds for every workload of a kind.
pub struct Facts {
    pub topic: Topic,
    /// Whether it needs a node on which the memory of processes can be read.
    pub reads_memory: bool,
    /// Whether its times hold the start of a sandbox.
    pub times_a_start: bool,
    /// The keys that come from the default protocol when left out. Its own work never does.
    pub defaults: &'static [&'static str],
    /// What a redacted run keeps of its settings.
    pub kept: &'static [KeepRule],
}

/// What a report's findings take a workload to be about.
#[derive(Clone, Copy, PartialEq)]
pub enum Topic {
    Start,
    Idle,
    /// Real work, timed step by step.
    Work,
    /// A block gives several samples, which have an analysis of their own and no comparisons.
    Density,
    /// Starting, pausing and saving a sandbox. Each of its metrics is a result of its own.
    Lifecycle,
    /// Each of its metrics is a result of its own too.
    Network,
    /// What works and what does not. Nothing is timed.
    Checks,
    /// It has its tables, and no sentence in the findings.
    Other,
}

/// What follows from one workload's settings.
pub struct Description<'a> {
    /// A variant takes one choice from each list. With no list, there is one variant.
    pub choices: Vec<Vec<Labels>>,
    /// The first stands for a variant in which every sample failed.
    pub metrics: &'static [Metric],
    /// Every file and folder that it reads, which a registration hashes and a run folder copies.
    pub inputs: Vec<Input<'a>>,
    /// Where there are several, each has a metric of its own.
    pub steps: &'a [ShellStep],
    /// The most samples in a block that list a sandbox's processes or belong to a ramp, or the
    /// most sessions whose memory it follows.
    pub memory_readings: u64,
    /// For the top of its section in a report.
    pub introduction: Option<String>,
}

impl Description<'_> {
    /// Each round runs every variant in every arm.
    pub fn variants(&self) -> Vec<Labels> {
        let combinations = self.choices.iter().multi_cartesian_product();
        combinations.map(|chosen| chosen.into_iter().flat_map(Labels::clone).collect()).collect()
    }

    /// Counted without making them, since there may be millions.
    pub(super) fn variant_count(&self) -> u64 {
        self.choices.iter().fold(1, |count, list| count.saturating_mul(list.len() as u64))
    }

    /// The names of the traces that it replays.
    pub fn traces(&self) -> impl Iterator<Item = String> {
        let traces = self.inputs.iter().filter(|input| input.role == InputRole::Trace);
        traces.map(|input| crate::transcript::name(input.path))
    }
}

fn choice(label: Label, values: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<Labels> {
    values.into_iter().map(|value| label.with(value)).collect()
}

/// Says whether a written table fits a kind's settings, given its place and its other valid keys.
type Reader = fn(&Value, &str, &[&str]) -> Result<(), Problem>;

/// Each kind by its name in a protocol, for the code that reads a workload before it is a `Kind`.
pub(crate) const KINDS: &[(&str, Facts, Reader)] = &[
    named::<startup::Startup>("startup"),
    named::<idle::Idle>("idle"),
    named::<loaded::Loaded>("loaded"),
    named::<exec::Exec>("exec"),
    named::<steps::Steps>("steps"),
    named::<replay::Replay>("replay"),
    named::<density::Density>("density"),
    named::<first_command::FirstCommand>("first-command"),
    named::<pause::Pause>("pause"),
    named::<checkpoint::Checkpoint>("checkpoint"),
    named::<network::Network>("network"),
    named::<compat::Compat>("compat"),
    named::<growth::Growth>("growth"),
];

const fn named<S: KindSettings + DeserializeOwned>(name: &str) -> (&str, Facts, Reader) {
    (name, S::FACTS, load::fits::<S>)
}

impl Kind {
    pub fn facts(&self) -> Facts {
        match self {
            Self::Startup(_) => startup::Startup::FACTS,
            Self::Idle(_) => idle::Idle::FACTS,
            Self::Loaded(_) => loaded::Loaded::FACTS,
            Self::Exec(_) => exec::Exec::FACTS,
            Self::Steps(_) => steps::Steps::FACTS,
            Self::Replay(_) => replay::Replay::FACTS,
            Self::Density(_) => density::Density::FACTS,
            Self::FirstCommand(_) => first_command::FirstCommand::FACTS,
            Self::Pause(_) => pause::Pause::FACTS,
            Self::Checkpoint(_) => checkpoint::Checkpoint::FACTS,
            Self::Network(_) => network::Network::FACTS,
            Self::Compat(_) => compat::Compat::FACTS,
            Self::Growth(_) => growth::Growth::FACTS,
        }
    }

    pub fn describe(&self) -> Description<'_> {
        match self {
            Self::Startup(settings) => settings.describe(),
            Self::Idle(settings) => settings.describe(),
            Self::Loaded(settings) => settings.describe(),
            Self::Exec(settings) => settings.describe(),
            Self::Steps(settings) => settings.describe(),
            Self::Replay(settings) => settings.describe(),
            Self::Density(settings) => settings.describe(),
            Self::FirstCommand(settings) => settings.describe(),
            Self::Pause(settings) => settings.describe(),
            Self::Checkpoint(settings) => settings.describe(),
            Self::Network(settings) => settings.describe(),
            Self::Compat(settings) => settings.describe(),
            Self::Growth(settings) => settings.describe(),
        }
    }

    pub(super) fn check_figures(&self, check: &mut Checker, limits: &Limits) {
        match self {
            Self::Startup(settings) => settings.check_figures(check, limits),
            Self::Idle(settings) => settings.check_figures(check, limits),
            Self::Loaded(settings) => settings.check_figures(check, limits),
            Self::Exec(settings) => settings.check_figures(check, limits),
            Self::Steps(settings) => settings.check_figures(check, limits),
            Self::Replay(settings) => settings.check_figures(check, limits),
            Self::Density(settings) => settings.check_figures(check, limits),
            Self::FirstCommand(settings) => settings.check_figures(check, limits),
            Self::Pause(settings) => settings.check_figures(check, limits),
            Self::Checkpoint(settings) => settings.check_figures(check, limits),
            Self::Network(settings) => settings.check_figures(check, limits),
            Self::Compat(settings) => settings.check_figures(check, limits),
            Self::Growth(settings) => settings.check_figures(check, limits),
        }
    }

    pub(super) fn check_work(&self, check: &mut Checker) {
        match self {
            Self::Startup(settings) => settings.check_work(check),
            Self::Idle(settings) => settings.check_work(check),
            Self::Loaded(settings) => settings.check_work(check),
            Self::Exec(settings) => settings.check_work(check),
            Self::Steps(settings) => settings.check_work(check),
            Self::Replay(settings) => settings.check_work(check),
            Self::Density(settings) => settings.check_work(check),
            Self::FirstCommand(settings) => settings.check_work(check),
            Self::Pause(settings) => settings.check_work(check),
            Self::Checkpoint(settings) => settings.check_work(check),
            Self::Network(settings) => settings.check_work(check),
            Self::Compat(settings) => settings.check_work(check),
            Self::Growth(settings) => settings.check_work(check),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_is_in_the_table_of_names() {
        let error = serde_json::from_str::<Kind>(r#"{"kind": "?"}"#).unwrap_err().to_string();
        let names = KINDS.iter().map(|(name, ..)| format!("`{name}`")).join(", ");
        assert!(error.contains(&format!("expected one of {names} at line")), "{error}");
    }
}
