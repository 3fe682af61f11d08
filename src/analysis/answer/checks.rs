//! The general checks of compatibility, counted for each arm.

use itertools::Itertools;
use serde::Serialize;

use super::is_a_yardstick;
use crate::analysis::Analysis;
use crate::analysis::compat::{Finding, was_reached};
use crate::store::Run;

/// An entry of `answer.checks` in JSON.
#[derive(Clone, Debug, Serialize)]
pub struct CheckTally {
    pub runtime: String,
    pub checks: usize,
    /// Those that fail here and work under the baseline.
    pub failing: Vec<String>,
    /// How many more might, since they could not be checked.
    pub open: usize,
}

impl CheckTally {
    pub fn of(arm: &str, findings: &[Finding]) -> Self {
        let own = findings.iter().filter(|finding| finding.runtime == arm).collect_vec();
        Self {
            runtime: arm.to_owned(),
            checks: own.len(),
            failing: own.iter().filter(|it| it.gap).map(|it| it.check.clone()).collect(),
            open: own.iter().filter(|it| it.is_open()).count(),
        }
    }
}

pub(super) fn tallies(run: &Run, analysis: &Analysis) -> Vec<CheckTally> {
    let reached = analysis.compatibility.iter().filter(|finding| was_reached(run, finding));
    let reached = reached.cloned().collect_vec();
    let arms = reached.iter().map(|finding| &finding.runtime).unique();
    let arms = arms.filter(|arm| !is_a_yardstick(run, arm));
    arms.map(|arm| CheckTally::of(arm, &reached)).collect()
}
