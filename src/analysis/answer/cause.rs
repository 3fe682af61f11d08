//! Where most of an arm's added time goes, as far as that was measured.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::Serialize;

use crate::analysis::Analysis;
use crate::analysis::explain::Explanation;
use crate::analysis::replay::Findings;
use crate::model::Cause;

/// What `--explain` found to add the most.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct MainCause {
    pub cause: Origin,
    /// Of the added time. Null where the causes are only a ranking: they add up to too much, or
    /// the host was disturbed.
    pub share: Option<f64>,
    /// How many sessions were studied.
    pub sessions: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Origin {
    /// Starting, entering and removing them.
    Containers,
    Unexplained,
    #[serde(untagged)]
    Steps(Cause),
}

/// The causes may add up to this share more than was added, and still be quoted.
const MOST_EXCESS: f64 = 0.15;

impl MainCause {
    /// `sessions` are those in the arm's ratio of time. `None` unless one of them has a split.
    pub(super) fn of(analysis: &Analysis, arm: &str, sessions: &[&Findings]) -> Option<Self> {
        let is_wanted = |it: &&Explanation| {
            let is_of = |own: &&Findings| own.workload == it.workload && own.labels == it.labels;
            it.runtime == arm && !it.causes.is_empty() && sessions.iter().any(is_of)
        };
        let studied = analysis.explanations.iter().filter(is_wanted).collect_vec();
        let mut seconds: BTreeMap<Origin, f64> = BTreeMap::new();
        for explanation in &studied {
            let mut add = |origin, more: Option<f64>| {
                *seconds.entry(origin).or_default() += more.unwrap_or_default();
            };
            add(Origin::Containers, explanation.added_outside_steps);
            add(Origin::Unexplained, explanation.unexplained);
            for part in &explanation.causes {
                add(Origin::Steps(part.cause), part.seconds);
            }
        }
        let added: f64 = seconds.values().sum();
        let (&cause, &largest) = seconds.iter().max_by(|a, b| a.1.total_cmp(b.1))?;
        let adds_up = -seconds[&Origin::Unexplained] <= MOST_EXCESS * added && largest <= added;
        let mut doubts = studied.iter().flat_map(|it| it.standing.doubts());
        let is_disturbed = doubts.any(|doubt| doubt.kind.is_disturbance());
        let share = (adds_up && !is_disturbed).then_some(largest / added);
        (added > 0.0).then_some(Self { cause, share, sessions: studied.len() })
    }
}

/// The program in whose steps the arm adds over half of all that it adds to these sessions.
pub(super) fn main_program(arm: &str, sessions: &[&Findings]) -> Option<String> {
    let mut added = 0.0;
    let mut by_program: BTreeMap<&str, f64> = BTreeMap::new();
    for cost in sessions.iter().flat_map(|it| &it.costs).filter(|cost| cost.runtime == arm) {
        added += cost.added?;
        for program in &cost.programs {
            *by_program.entry(&program.name).or_default() += program.added;
        }
    }
    let (program, seconds) = by_program.into_iter().max_by(|a, b| a.1.total_cmp(&b.1))?;
    (added > 0.0 && seconds > added / 2.0).then(|| program.to_owned())
}
