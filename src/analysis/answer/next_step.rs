//! The one thing that would most improve an answer.
//!
//! What makes the figures wrong comes first, then what leaves them undecided, and then what would
//! add to them.

use itertools::Itertools;
use serde::Serialize;

use super::{Answer, Contrast, SessionsAnswer};
use crate::analysis::fleet::MOST_MISSING;
use crate::analysis::{Analysis, Verdict};
use crate::store::Run;

/// In JSON its name is under `step`.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "step", rename_all = "kebab-case")]
pub enum NextStep {
    UseRealHardware,
    Resume,
    /// `sessions` could not be replayed for the same cause as `example`.
    MendReplay {
        sessions: usize,
        example: String,
        fix: String,
    },
    QuietenHost,
    /// The figures lack sessions that ran into a limit.
    RaiseLimits {
        runtime: String,
    },
    /// The figures lack work that failed.
    MendWork {
        runtime: String,
    },
    ReplayMoreSessions,
    /// `rounds` is roughly how many in all, where that can be told.
    TakeMoreRounds {
        rounds: Option<u32>,
    },
    SetUpArm {
        runtime: String,
    },
    ReplayOwnSessions,
    ReplayFolder,
    GiveNode,
    Explain,
    Tune {
        runtime: String,
    },
}

impl NextStep {
    pub(super) fn of(run: &Run, analysis: &Analysis, answer: &Answer) -> Option<Self> {
        if run.manifest.host.is_emulated() {
            return Some(Self::UseRealHardware);
        }
        if answer.unfinished.is_some() {
            return Some(Self::Resume);
        }
        let sessions = answer.sessions.as_ref();
        sessions
            .and_then(mend_replay)
            .or_else(|| answer.contrasts().any(Contrast::is_disturbed).then_some(Self::QuietenHost))
            .or_else(|| sessions.and_then(raise_limits))
            .or_else(|| mend_work(answer))
            .or_else(|| measure_more(answer))
            .or_else(|| (!answer.disturbances.is_empty()).then_some(Self::QuietenHost))
            .or_else(|| match sessions {
                Some(sessions) => add_to_sessions(analysis, answer, sessions),
                None => Some(add_to_study(answer)),
            })
    }
}

fn mend_replay(sessions: &SessionsAnswer) -> Option<NextStep> {
    let missing = &sessions.not_replayed;
    if missing.len() as f64 <= MOST_MISSING * sessions.tried as f64 {
        return None;
    }
    // A fix may name the session's own image, so sessions are alike by the kind of their reason.
    let counts = missing.iter().counts_by(|session| session.kind);
    let first = missing.iter().rev().max_by_key(|session| counts[&session.kind])?;
    Some(NextStep::MendReplay {
        sessions: counts[&first.kind],
        example: first.trace.clone(),
        fix: first.fix.clone(),
    })
}

fn raise_limits(sessions: &SessionsAnswer) -> Option<NextStep> {
    let is_held_back = |arm: &&super::ArmSessions| {
        arm.timed_out.len() + arm.out_of_memory.len() > arm.broken.len()
    };
    let arm = sessions.arms.iter().find(is_held_back)?;
    Some(NextStep::RaiseLimits { runtime: arm.runtime.clone() })
}

fn mend_work(answer: &Answer) -> Option<NextStep> {
    let lacks_work = |it: &&Contrast| it.standing.is_void() || it.standing.lost().arm;
    let contrast = answer.contrasts().find(lacks_work)?;
    Some(NextStep::MendWork { runtime: contrast.runtime.clone() })
}

fn measure_more(answer: &Answer) -> Option<NextStep> {
    let more_would_help = |it: &&Contrast| {
        it.verdict.is_open()
            && it.numbers.difference.is_some()
            && !it.undecidable
            && !it.standing.lost().any()
    };
    let open = answer.contrasts().filter(more_would_help).collect_vec();
    if open.is_empty() {
        return None;
    }
    if answer.sessions.as_ref().is_some_and(|sessions| sessions.tried < sessions.found) {
        return Some(NextStep::ReplayMoreSessions);
    }
    Some(NextStep::TakeMoreRounds { rounds: open.iter().filter_map(|it| it.rounds_needed).min() })
}

fn add_to_sessions(
    analysis: &Analysis,
    answer: &Answer,
    sessions: &SessionsAnswer,
) -> Option<NextStep> {
    if !sessions.is_folder {
        return Some(NextStep::ReplayFolder);
    }
    if answer.node.is_none() {
        return Some(NextStep::GiveNode);
    }
    let Some(costliest) = sessions.costliest().filter(|it| it.time.verdict == Verdict::Slower)
    else {
        return set_up_arm(answer);
    };
    Some(match analysis.explanations.is_empty() {
        true => NextStep::Explain,
        false => NextStep::Tune { runtime: costliest.runtime.clone() },
    })
}

fn add_to_study(answer: &Answer) -> NextStep {
    set_up_arm(answer).unwrap_or(NextStep::ReplayOwnSessions)
}

fn set_up_arm(answer: &Answer) -> Option<NextStep> {
    Some(NextStep::SetUpArm { runtime: answer.not_measured.first()?.clone() })
}
