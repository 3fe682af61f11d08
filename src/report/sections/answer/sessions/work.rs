//! Whether the sessions work in an arm, what does not, and which limits to raise.

use crate::analysis::answer::{ArmSessions, LimitToRaise, SessionsAnswer};
use crate::base::text::{abridge, count};
use crate::base::units::Unit;
use crate::report::words;

/// Of each kind of loss.
const SESSIONS_NAMED: usize = 2;
const EXAMPLE_WIDTH: usize = 240;

/// One way in which sessions are lost, with its words for one session and for several.
struct Loss<'a> {
    sessions: &'a [String],
    one: &'static str,
    several: &'static str,
}

/// Those that have a session.
fn losses(arm: &ArmSessions) -> Vec<Loss<'_>> {
    let loss = |sessions, one, several| Loss { sessions, one, several };
    let mut all = vec![
        loss(&arm.broken, "breaks", "break"),
        loss(&arm.timed_out, "times out", "time out"),
        loss(&arm.out_of_memory, "runs out of memory", "run out of memory"),
        loss(&arm.unconfirmed, "failed once", "failed once"),
    ];
    all.retain(|loss| !loss.sessions.is_empty());
    all
}

/// `arms` is one name, or a list of them.
pub(super) fn all_works(sessions: &SessionsAnswer, arms: &str) -> String {
    match sessions.replayed {
        1 if sessions.steps == 1 => {
            format!("Under {arms} the session works: its step neither breaks nor reaches a limit.")
        }
        1 => format!(
            "Under {arms} the session works: none of its {} steps breaks or reaches a limit.",
            sessions.steps
        ),
        2 => {
            format!("Under {arms} both replayed sessions work: no step breaks or reaches a limit.")
        }
        all => format!(
            "Under {arms} all {all} replayed sessions work: no step breaks or reaches a limit."
        ),
    }
}

pub(super) fn outcome(sessions: &SessionsAnswer, arm: &ArmSessions) -> String {
    let name = &arm.runtime;
    let losses = losses(arm);
    if arm.working == sessions.replayed {
        return all_works(sessions, name);
    }
    if arm.working == 0 && losses.is_empty() {
        return format!("Nothing is known of {name}, which has no valid sample.");
    }
    if let (1, [loss]) = (sessions.replayed, &losses[..]) {
        return format!("Under {name} the session {}.", loss.one);
    }
    let clauses = losses.iter().map(|Loss { sessions, one, several }| {
        let verb = if sessions.len() == 1 { one } else { several };
        let names = sessions.iter().map(|session| words::name(session)).collect();
        format!("{} {verb} ({})", sessions.len(), words::some_of(names, SESSIONS_NAMED))
    });
    let rest = match words::list(clauses) {
        none if none.is_empty() => "the others have no valid sample".to_owned(),
        clauses => clauses,
    };
    let verb = if arm.working == 1 { "works" } else { "work" };
    format!(
        "Under {name}, {} of the {} replayed sessions {verb}: {rest}.",
        arm.working, sessions.replayed
    )
}

pub(super) fn cell(sessions: &SessionsAnswer, arm: &ArmSessions) -> String {
    match (sessions.replayed, losses(arm).first()) {
        (_, None) if arm.working == 0 => "not measured".to_owned(),
        (1, None) => "yes".to_owned(),
        (1, Some(loss)) => loss.one.to_owned(),
        (all, _) => format!("{} of {all}", arm.working),
    }
}

/// What went wrong in one of the lost sessions.
pub(super) fn example(sessions: &SessionsAnswer, arm: &ArmSessions) -> Option<String> {
    let lost = arm.example.as_ref()?;
    let reason = words::sentence(&abridge(&lost.reason, EXAMPLE_WIDTH));
    Some(match sessions.replayed {
        1 => reason,
        _ => format!("In {}: {reason}", words::name(&lost.trace)),
    })
}

pub(super) fn limits(arm: &ArmSessions) -> Vec<String> {
    let advice = |limit: Option<LimitToRaise>, name: &str, unit: Unit| {
        Some(match limit?.enough {
            Some(enough) => format!("Raise the {name} to {}, which was enough.", unit.of(enough)),
            None => format!("Raise the {name}; how far is not known."),
        })
    };
    let timeout = advice(arm.timeout, "time-out", Unit::Seconds);
    timeout.into_iter().chain(advice(arm.memory_limit, "memory limit", Unit::Bytes)).collect()
}

/// Steps that do not count against the arm, and still differ.
pub(super) fn oddities(baseline: &str, arm: &ArmSessions) -> Vec<String> {
    let mut sentences = Vec::new();
    if arm.steps_with_other_output > 0 {
        let steps = count(arm.steps_with_other_output, "step");
        sentences.push(format!("In {steps} the exit code is the same, but the output is not."));
    }
    if arm.steps_that_the_baseline_breaks > 0 {
        let steps = count(arm.steps_that_the_baseline_breaks, "step");
        sentences.push(format!("It is {baseline} that breaks {steps}."));
    }
    sentences
}
