//! The sessions per node, and the cost of 1,000.

use super::MOST_ARMS_IN_WORDS;
use super::figures::{FewNotes, NOT_MEASURED, UNKNOWN};
use crate::analysis::answer::{Answer, ArmCount, NodeAnswer};
use crate::analysis::{Doubt, WarningKind};
use crate::base::text;
use crate::base::units::{Quantity, Unit};
use crate::report::words;

pub(super) fn sentences(answer: &Answer) -> Option<String> {
    let text = counts_and_costs(answer)?;
    let has_count = answer.node.as_ref()?.arms.iter().any(|arm| arm.sessions_per_node.is_some());
    let has_interval = answer.contrasts().any(|contrast| contrast.numbers.interval().is_some());
    Some(match has_count && !has_interval {
        true => text + " From so few samples, that is rough.",
        false => text,
    })
}

fn counts_and_costs(answer: &Answer) -> Option<String> {
    let node = answer.node.as_ref()?;
    if answer.sessions.as_ref().is_some_and(|sessions| sessions.replayed == 0) {
        return None;
    }
    let size = &node.size;
    let subject = format!("A node with {} CPUs and {}", size.cpus, Quantity::bytes(size.memory));
    if let Some(problem) = &node.problem {
        return Some(format!("{subject} gets no count: {}", words::sentence(problem)));
    }
    if answer.sessions.as_ref().is_some_and(|sessions| sessions.arms.len() > 1) {
        let price = size.price.map(|price| format!(", at {price} an hour,")).unwrap_or_default();
        return Some(format!(
            "{subject}{price} holds as many sessions at once as the table shows."
        ));
    }
    let ran = node.arms.iter().filter(|arm| !answer.not_measured.contains(&arm.runtime));
    let (counted, without): (Vec<_>, Vec<_>) = ran.partition(|arm| arm.sessions_per_node.is_some());
    // The table of sessions has the reasons in its notes.
    let has_table = answer.sessions.is_some();
    let mut sentences = Vec::new();
    if !counted.is_empty() {
        sentences.push(format!("{subject} holds {}.", counts(&counted)));
        let under = |arm: &&ArmCount| Some(format!("{} under {}", cost(arm)?, arm.runtime));
        let costs = words::list(counted.iter().filter_map(under));
        if let Some(price) = size.price.filter(|_| !costs.is_empty()) {
            sentences.push(format!("At {price} an hour, 1,000 sessions cost {costs}."));
        }
    }
    if let Some(first) = without.first() {
        let names = without.iter().map(|arm| arm.runtime.clone()).collect();
        let names = words::some_of(names, MOST_ARMS_IN_WORDS);
        let reason = first.reason.as_ref().filter(|_| !has_table);
        let reason = reason.map(|reason| format!(": {}", words::brief(reason))).unwrap_or_default();
        sentences.push(words::sentence(&format!(
            "The sessions per node are not known for {names}{reason}"
        )));
    }
    Some(sentences.join(" "))
}

/// As in `32 sessions at once under runc and 16 under runsc`.
fn counts(arms: &[&ArmCount]) -> String {
    let mut clauses = Vec::new();
    for arm in arms {
        let sessions = arm.sessions_per_node.unwrap_or_default() as usize;
        clauses.push(match clauses.is_empty() {
            true => format!("{} at once under {}", text::count(sessions, "session"), arm.runtime),
            false => format!("{sessions} under {}", arm.runtime),
        });
    }
    words::list(clauses)
}

fn cost(arm: &ArmCount) -> Option<String> {
    arm.cost_per_1000.map(|cost| Unit::Unknown.of(cost).to_string())
}

pub(super) fn columns(node: &NodeAnswer) -> &'static [&'static str] {
    match node.size.price {
        _ if node.arms.is_empty() => &[],
        Some(_) => &[">Per node", ">Cost of 1,000"],
        None => &[">Per node"],
    }
}

/// One for each of `columns`.
pub(super) fn cells(node: &NodeAnswer, arm: &str, notes: &mut FewNotes) -> Vec<String> {
    let mut cells = match node.count(arm) {
        Some(arm) => vec![count(arm, notes), cost(arm).unwrap_or_default()],
        None => vec![NOT_MEASURED.to_owned(), String::new()],
    };
    cells.truncate(columns(node).len());
    cells
}

fn count(arm: &ArmCount, notes: &mut FewNotes) -> String {
    let Some(sessions) = arm.sessions_per_node else {
        // A doubt shares its note with the other figures that it withholds.
        let lack =
            |reason| WarningKind::Survivors.says(words::sentence(&format!("No count: {reason}")));
        let why = arm.standing.withheld_by().map(Doubt::warning);
        return UNKNOWN.to_owned() + &notes.marks(why.or(arm.reason.as_ref().map(lack)));
    };
    let doubts = arm.standing.doubts().iter().filter(|doubt| !doubt.kind.is_disturbance());
    sessions.to_string() + &notes.marks(doubts.map(Doubt::warning))
}

pub(super) fn legend(node: &NodeAnswer) -> Option<String> {
    node.arms.iter().find(|arm| arm.sessions_per_node.is_some())?;
    let mut legend = format!(
        "The count per node fills the CPUs to at most {:.0}%, has memory for every session to be at \
         the highest peak that was seen, and leaves out the agent's own process.",
        node.size.cpu_share * 100.0
    );
    if node.lacks_pauses {
        legend += " A session without time stamps counts without its pauses, and so too cheaply.";
    }
    Some(legend)
}
