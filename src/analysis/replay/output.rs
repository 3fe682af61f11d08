//! Steps that fail alike in two arms, but perhaps not for the same reason.

use std::collections::HashSet;

use itertools::Itertools;
use regex::regex;
use serde::Serialize;

use super::ShownStep;
use super::rounds::{Rounds, last_output};
use crate::model::StepResult;

/// How many of a step's last lines are compared, and shown.
pub const OUTPUT_LINES: usize = 8;

/// No round of the arm ended on the same lines as any round of the baseline.
#[derive(Clone, Debug, Serialize)]
pub struct DifferentOutput {
    #[serde(flatten)]
    pub step: ShownStep,
    pub runtime: String,
    pub output: String,
    pub baseline_output: String,
}

impl DifferentOutput {
    /// For a step that ends alike in every arm.
    pub(super) fn of(rounds: &Rounds, arm: &str, index: usize) -> Option<Self> {
        let baseline = rounds.baseline_results(index);
        let example = baseline.last().filter(|result| result.ending().failed())?;
        let known: HashSet<String> = baseline.iter().map(|result| gist(result)).collect();
        if rounds.results(arm, index).any(|result| known.contains(&gist(result))) {
            return None;
        }
        Some(Self {
            step: rounds.step_in_full(index),
            runtime: arm.to_owned(),
            output: last_output(rounds.results(arm, index).last()?),
            baseline_output: last_output(example),
        })
    }
}

/// The last lines, without what changes from run to run: times, addresses and the rules around them.
fn gist(result: &StepResult) -> String {
    let varying = regex!(r"0x[0-9a-f]+|\d+(?:[.:]\d+)+(?: ?m?s\b)?|\d+ ?m?s\b|={2,}|-{2,}");
    let lines = result.output.trim_end().lines().tail(OUTPUT_LINES).join("\n");
    varying.replace_all(&lines, "").into_owned()
}
