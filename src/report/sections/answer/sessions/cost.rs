//! How much longer a session takes in an arm, how much more it needs, and why.

use crate::analysis::Verdict;
use crate::analysis::answer::{ArmSessions, Contrast, MainCause, Origin, SessionsAnswer};
use crate::base::text::count;
use crate::base::units::Unit::{Fraction, Seconds};
use crate::model::Cause;
use crate::report::sections::answer::figures::{effect, range};
use crate::report::words;

/// The factor by which the agent's pauses must raise a session's CPU to get a sentence.
const PAUSES_MATTER: f64 = 1.1;

pub(super) fn sentences(
    baseline: &str,
    sessions: &SessionsAnswer,
    arm: &ArmSessions,
) -> Vec<String> {
    if !arm.time.was_attempted() {
        return Vec::new();
    }
    let mut sentences = vec![time(baseline, sessions, arm)];
    let needs = [need(&arm.cpu, "CPU"), need(&arm.peak_memory, "memory at its peak")];
    let needs = words::list(needs.into_iter().flatten());
    if !needs.is_empty() {
        let subject = if arm.time.verdict.is_open() { "A session" } else { "It" };
        sentences.push(format!("{subject} needs {needs}."));
    }
    let of_commands = arm.cpu.numbers.value.unwrap_or_default();
    let whole = arm.cpu_with_pauses.filter(|_| !arm.cpu.verdict.is_open());
    if let Some(whole) = whole.filter(|it| it.value > of_commands * PAUSES_MATTER) {
        sentences.push(format!(
            "With the agent's pauses, its CPU comes to {} against {}.",
            Seconds.of(whole.value),
            Seconds.of(whole.baseline_value)
        ));
    }
    match (arm.main_cause, &arm.main_program) {
        (Some(cause), _) => sentences.push(main_cause(sessions, cause)),
        (None, Some(program)) => {
            sentences.push(format!("Most of the added time is in {}.", words::name(program)));
        }
        (None, None) => {}
    }
    sentences
}

fn time(baseline: &str, sessions: &SessionsAnswer, arm: &ArmSessions) -> String {
    let time = &arm.time;
    let (Some(difference), Some(ratio)) = (time.numbers.difference, effect(time)) else {
        return "How much longer a session takes is not known.".into();
    };
    let subject = match (sessions.replayed, arm.working == sessions.replayed) {
        (1, true) => "The session",
        (1, false) => "The rest of it",
        (_, true) => "The mean session",
        (_, false) => "In the work that was done, the mean session",
    };
    let amount = Seconds.of(difference.abs());
    match (time.verdict, range(time)) {
        (Verdict::Slower, _) => {
            let share = arm.added_share.map(|share| {
                format!(", which adds {} to the agent's whole time", Fraction.of(share))
            });
            let share = share.unwrap_or_default();
            format!("{subject} takes {amount} longer than under {baseline} ({ratio}){share}.")
        }
        (Verdict::Faster, _) => {
            format!("{subject} takes {amount} less than under {baseline} ({ratio}).")
        }
        (Verdict::Comparable, _) => {
            format!("{subject} takes about as long as under {baseline} ({ratio}).")
        }
        (_, Some(range)) => {
            format!("{subject} takes {range} as long as under {baseline}, which gives no verdict.")
        }
        (_, None) => "Too little was measured to say how much longer a session takes.".into(),
    }
}

/// `None` without a verdict. The table has the figure.
fn need(contrast: &Contrast, what: &str) -> Option<String> {
    let amount = contrast.unit.of(contrast.numbers.difference?.abs());
    match contrast.verdict {
        Verdict::Slower => Some(format!("{amount} more {what}")),
        Verdict::Faster => Some(format!("{amount} less {what}")),
        Verdict::Comparable => Some(format!("about as much {what}")),
        Verdict::Inconclusive | Verdict::TooFewSamples => None,
    }
}

fn main_cause(all: &SessionsAnswer, MainCause { cause, share, sessions }: MainCause) -> String {
    let scope = match sessions < all.replayed {
        true => format!(" in the {} studied", count(sessions, "session")),
        false => String::new(),
    };
    let what = match cause {
        Origin::Unexplained => return format!("No main cause was found{scope}."),
        Origin::Containers => "starting and entering containers",
        Origin::Steps(Cause::Processes) => "starting processes",
        Origin::Steps(Cause::Memory) => "mapping and touching memory",
        Origin::Steps(Cause::FileMetadata) => "looking up, opening and listing files",
        Origin::Steps(Cause::FileData) => "reading and writing files",
        Origin::Steps(Cause::Network) => "the network",
        Origin::Steps(Cause::Signalling) => "signalling between threads and processes",
        Origin::Steps(Cause::OtherCalls) => "other system calls",
        Origin::Steps(Cause::Timers) => "timers",
        Origin::Steps(Cause::Throttling) => "the CPU limit",
    };
    let share = share.map(|share| format!(", with {} of the added time", Fraction.of(share)));
    format!("The main cause{scope} is {what}{}.", share.unwrap_or_default())
}
