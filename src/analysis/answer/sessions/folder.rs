//! The answer for a folder of sessions, from its totals.

use std::collections::HashSet;

use itertools::Itertools;
use statrs::statistics::Statistics as _;

use super::{ArmFindings, ArmSessions, LimitToRaise, SessionsAnswer};
use crate::analysis::Analysis;
use crate::analysis::answer::{Contrast, sandboxes};
use crate::analysis::fleet::{ArmAnswer, FleetAnswer, LimitNeed};
use crate::analysis::replay::Findings;
use crate::store::Run;

pub(super) fn answer(run: &Run, analysis: &Analysis, fleet: &FleetAnswer) -> SessionsAnswer {
    let replayed = analysis.replay.iter().filter(|it| it.fidelity.trusted).collect_vec();
    let mut answer = SessionsAnswer {
        is_folder: true,
        found: fleet.found,
        ..SessionsAnswer::of_replayed(&replayed, fleet.not_replayed.clone())
    };
    if replayed.is_empty() {
        return answer;
    }
    for name in sandboxes(run) {
        let found = match fleet.arms.iter().find(|arm| arm.runtime == name) {
            Some(arm) => findings(arm, &replayed),
            None => ArmFindings::absent(name),
        };
        answer.arms.push(ArmSessions::of(analysis, &replayed, found));
    }
    answer
}

fn findings<'a>(arm: &ArmAnswer, replayed: &[&'a Findings]) -> ArmFindings<'a> {
    let timed = arm.by_session.iter().filter(|session| session.time.is_some());
    let timed: HashSet<_> = timed.map(|session| &session.trace).collect();
    let to_raise =
        |need: &LimitNeed| (need.reached > 0).then(|| LimitToRaise { enough: need.needed() });
    ArmFindings {
        losses: arm.losses.clone(),
        contrasts: [0, 1, 2].map(|index| contrast(arm, index)),
        timed: replayed.iter().copied().filter(|it| timed.contains(&it.trace)).collect(),
        timeout: to_raise(&arm.timeout_limit),
        memory_limit: to_raise(&arm.memory_limit),
    }
}

/// `index` is the metric's in `fleet::METRICS`.
fn contrast(arm: &ArmAnswer, index: usize) -> Contrast {
    let comparison = &arm.comparisons[index];
    if comparison.n == 0 && arm.compared > 0 {
        return Contrast::absent(&arm.runtime, comparison.unit);
    }
    let mut contrast = Contrast::of(comparison);
    // The comparison has medians, and a ratio of totals is one of means.
    if contrast.numbers.ratio.is_some() {
        let figures = || arm.by_session.iter().filter_map(|session| session.figures()[index]);
        contrast.numbers.value = Some(figures().map(|it| it.value).mean());
        contrast.numbers.baseline_value = Some(figures().map(|it| it.baseline_value).mean());
    }
    contrast
}
