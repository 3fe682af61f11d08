//! The answer for sessions that were named one by one, from each one's own comparisons.

use itertools::Itertools;

use super::{ArmFindings, ArmSessions, LimitToRaise, SessionsAnswer, demand_of};
use crate::analysis::answer::{Contrast, sandboxes};
use crate::analysis::fleet::{LossKind, LostSession, METRICS, MissingSession};
use crate::analysis::replay::Findings;
use crate::analysis::{Analysis, DoubtKind, WarningKind};
use crate::base::text::count;
use crate::model::{Label, Metric};
use crate::protocol::{Compare, Kind, Workload};
use crate::store::{Hindrance, Run};

/// One session in each way of running that was faithful. The figures are of the first.
type Ways<'a> = Vec<&'a Findings>;

pub(super) fn answer(run: &Run, analysis: &Analysis) -> Option<SessionsAnswer> {
    let mut found = 0;
    let mut sessions: Vec<Ways> = Vec::new();
    let mut not_replayed = Vec::new();
    for workload in run.manifest.measurable_workloads().filter(|it| replays_each_alone(it)) {
        for trace in workload.kind.describe().traces() {
            found += 1;
            let of_workload = analysis.replay.iter().filter(|it| it.workload == workload.name);
            let own = of_workload.filter(|it| it.trace == trace);
            let (faithful, others): (Ways, Ways) = own.partition(|way| way.fidelity.trusted);
            if faithful.is_empty() {
                not_replayed.extend(match others.first() {
                    Some(way) => Some(unfaithful(way)),
                    None => failed(run, analysis, workload, &trace),
                });
            } else {
                sessions.push(faithful);
            }
        }
    }
    if found == 0 {
        return None;
    }
    let replayed = sessions.iter().map(|ways| ways[0]).collect_vec();
    let mut answer =
        SessionsAnswer { found, ..SessionsAnswer::of_replayed(&replayed, not_replayed) };
    if !replayed.is_empty() {
        for arm in sandboxes(run) {
            let found = findings(run, analysis, &sessions, arm);
            answer.arms.push(ArmSessions::of(analysis, &replayed, found));
        }
    }
    Some(answer)
}

fn replays_each_alone(workload: &Workload) -> bool {
    let Kind::Replay(replay) = &workload.kind else { return false };
    replay.compare == Compare::Each && replay.concurrency.is_empty()
}

fn unfaithful(way: &Findings) -> MissingSession {
    let warning = way.warnings.iter().find(|it| it.kind == WarningKind::Fidelity);
    MissingSession {
        trace: way.trace.clone(),
        kind: Hindrance::Unfaithful,
        reason: warning.map_or("Its replay was not faithful.", |it| &it.message).to_owned(),
        fix: "Give the agent's own image and checkout with --image and --repo.".into(),
    }
}

/// For a trace that has no valid sample under the baseline. `None` if it has not had its turn.
fn failed(run: &Run, analysis: &Analysis, of: &Workload, trace: &str) -> Option<MissingSession> {
    let baseline = &run.manifest.protocol.baseline;
    let failure = analysis.failures.iter().find(|it| {
        it.workload == of.name
            && it.runtime == *baseline
            && Label::Trace.of(&it.labels) == Some(trace)
    })?;
    Some(MissingSession {
        trace: trace.to_owned(),
        kind: Hindrance::Failed,
        reason: format!("It has no valid sample under {baseline}: {}", failure.cause),
        fix: "Mend what the report lists under its failures.".into(),
    })
}

fn findings<'a>(
    run: &Run,
    analysis: &Analysis,
    sessions: &[Ways<'a>],
    arm: &str,
) -> ArmFindings<'a> {
    let mut losses = Vec::new();
    let mut reached = Vec::new();
    let mut timed = Vec::new();
    for ways in sessions {
        let own = ways.iter().filter_map(|way| LostSession::in_way(way, analysis, arm));
        let own = own.collect_vec();
        reached.extend(own.iter().map(|loss| loss.kind));
        losses.extend(own.into_iter().min_by_key(|loss| !loss.confirmed));
        if contrast(analysis, ways[0], arm, Metric::HostTime).numbers.ratio.is_some() {
            timed.push(ways[0]);
        }
    }
    let mean = |metric| {
        let parts = sessions.iter().map(|ways| contrast(analysis, ways[0], arm, metric));
        Contrast::mean(parts.collect(), &run.manifest.protocol.statistics)
    };
    // Only a run of a folder tries higher limits.
    let to_raise = |kind| reached.contains(&kind).then(LimitToRaise::default);
    ArmFindings {
        losses,
        contrasts: METRICS.map(mean),
        timed,
        timeout: to_raise(LossKind::TimedOut),
        memory_limit: to_raise(LossKind::OutOfMemory),
    }
}

fn contrast(analysis: &Analysis, session: &Findings, arm: &str, metric: Metric) -> Contrast {
    let mut own = analysis.comparisons.iter().filter(|it| session.covers(it) && it.runtime == arm);
    let Some(comparison) = own.find(|it| it.metric == metric) else {
        return Contrast::absent(arm, metric.unit());
    };
    let mut contrast = Contrast::of(comparison);
    if metric == Metric::PeakFootprint {
        // A step's time can be left out of every arm, but its memory cannot.
        for side in [arm, &comparison.baseline] {
            let void = demand_of(analysis, session, side).and_then(|it| it.standing.voided_by());
            if let Some(doubt) = void {
                contrast.doubt(doubt.clone());
            }
        }
        return contrast;
    }
    let left_out = session.agreement.left_out.len();
    let is_told = contrast.standing.doubts().iter().any(|doubt| doubt.kind.is_about_work());
    if left_out > 0 && !is_told {
        contrast.doubt(DoubtKind::LostWork.shown(format!(
            "This leaves out {} of {} that did not go alike in every arm and round.",
            count(left_out, "step"),
            session.trace
        )));
    }
    contrast
}
