//! A run from end to end: what to measure, what can be measured, and taking the samples.

mod abilities;
mod captured;
mod checkout;
mod choice;
mod conformance;
mod drift;
mod experiment;
mod explain;
mod fleet;
mod installs;
pub mod kinds;
mod logged_image;
mod looks;
mod pool;
mod probe;
mod replay;
mod run_loop;
mod sampler;
mod start;
mod testbed;
#[cfg(test)]
mod tests;
mod trial;
mod tune;
mod wrap;

use std::time::Duration;

pub use choice::{UnknownName, choose_arms, choose_limits};
pub use experiment::{Experiment, Overrides};
pub use explain::{ask_to_explain, explain};
pub use run_loop::measure;
pub use start::{new_id, resume, start};
pub use testbed::{Rig, Testbed};
pub use tune::Search;

use crate::model::Sample;
use crate::plan::Block;

/// Whoever shows the user how a run is getting on.
pub trait Observer: Sync {
    fn note(&self, message: &str);
    fn warn(&self, message: &str);
    fn begin(&self, _: &Block, _: Progress) {}
    /// News from inside a long block.
    fn status(&self, _message: &str) {}
    fn end(&self, _: &Block, _: &[Sample]) {}
}

struct Silent;

impl Observer for Silent {
    fn note(&self, _: &str) {}
    fn warn(&self, _: &str) {}
}

#[derive(Clone, Copy, Debug)]
pub struct Progress {
    pub done: usize,
    pub total: usize,
    /// In this workload, once one of its blocks has shown the pace.
    pub time_left: Option<Duration>,
    pub later_workloads: usize,
}
