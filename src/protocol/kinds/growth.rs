//! The settings of the workload kind `growth`: what one command costs as a wrap's policy grows, or
//! as the repository does.

use serde::{Deserialize, Serialize};

use super::steps::check_script;
use super::{Checker, Description, Facts, KindSettings, Limits, Topic, choice};
use crate::base::text::count;
use crate::model::Metric::{CpuTime, GuestTime};
use crate::model::{Keep, Label};
use crate::protocol::check::MAX_ITEMS;

const MOST_SIZES: usize = 100;
/// Beyond this, the rules would not fit into the arguments of one program.
const MOST_PATHS: u32 = 10_000;
const MOST_FILES: u32 = 1_000_000;

/// A command that is run again and again in one sandbox. Each of `sizes` is a variant.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Growth {
    pub grows: Grows,
    pub sizes: Vec<u32>,
    /// For the shell.
    pub run: String,
    /// A sample is the median of this many.
    pub repeats: u32,
}

crate::base::named! {
    Grows {
        /// The files that a wrap denies, each by a rule of its own.
        DeniedPaths = "denied-paths",
        /// The files in the working folder, while a wrap denies one pattern.
        Files = "files",
    }
}

impl Grows {
    /// What a size counts.
    pub fn noun(self) -> &'static str {
        match self {
            Self::DeniedPaths => "denied paths",
            Self::Files => "files in the repository",
        }
    }
}

impl KindSettings for Growth {
    const FACTS: Facts = Facts {
        topic: Topic::Other,
        reads_memory: false,
        times_a_start: false,
        defaults: &[],
        kept: &[("", Keep::Whole, "grows sizes repeats"), ("", Keep::Presence, "run")],
    };

    fn describe(&self) -> Description<'_> {
        let commands = count(self.repeats as usize, "command");
        Description {
            choices: vec![choice(Label::Size, self.sizes.iter().map(u32::to_string))],
            metrics: &[GuestTime, CpuTime],
            inputs: Vec::new(),
            steps: &[],
            memory_readings: 0,
            introduction: Some(format!(
                "A size counts {}. A sample is for one command, out of {commands}.",
                self.grows.noun()
            )),
        }
    }

    fn check_figures(&self, check: &mut Checker, _: &Limits) {
        let most = if self.grows == Grows::Files { MOST_FILES } else { MOST_PATHS };
        check.list("sizes", self.sizes.iter(), 1..=MOST_SIZES);
        for (index, size) in self.sizes.iter().enumerate().take(MOST_SIZES) {
            check.range(&format!("sizes/{index}"), *size, 0..=most);
        }
        check.range("repeats", self.repeats as usize, 1..=MAX_ITEMS);
    }

    fn check_work(&self, check: &mut Checker) {
        check_script(check, "run", &self.run);
    }
}
