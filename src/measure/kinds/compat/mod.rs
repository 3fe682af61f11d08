//! Runs the checks of compatibility, in as many sandboxes as it takes to get an answer from each.

mod sandbox;
#[cfg(test)]
mod tests;

use super::Context;
use crate::model::{Check, CheckResult, Failure, Fault, Needs, Outcome, Reading};
use crate::protocol::Compat;

/// What one sandbox said of the checks that it was given.
struct Answers {
    /// Of the first ones, in order.
    results: Vec<CheckResult>,
    /// What its end shows about the next check, if it did not get through them all.
    cut_off: Option<CheckResult>,
}

pub fn take(context: &Context, compat: &Compat) -> Result<Reading, Fault> {
    let checks: Vec<_> = compat.checks().collect();
    let mut reading = Reading::default();
    for group in checks.chunk_by(|a, b| a.needs == b.needs && a.needs != Needs::LittleMemory) {
        if group[0].needs == Needs::Neighbour && !context.backend.capabilities().shares_volumes {
            let result = CheckResult::unchecked("its sandboxes cannot share a volume");
            reading.checks.extend(group.iter().map(|it| (it.name.to_owned(), result.clone())));
            continue;
        }
        let run = |checks: &[&Check]| sandbox::run(context, compat, checks);
        if let Err(fault) = answer_all(group, &mut reading, run) {
            give_up(group, fault.of_arm()?, &mut reading);
        }
    }
    Ok(reading)
}

/// A sandbox that ends early costs no other check its result. Nor is the end held against the
/// check that was running, unless it was the sandbox's first: an earlier one may be the cause.
fn answer_all(
    mut left: &[&Check],
    reading: &mut Reading,
    mut run: impl FnMut(&[&Check]) -> Result<Answers, Fault>,
) -> Result<(), Fault> {
    while !left.is_empty() {
        let Answers { mut results, cut_off } = run(left)?;
        if results.is_empty() {
            results.extend(cut_off);
        }
        let (answered, rest) = left.split_at(results.len());
        reading.checks.extend(answered.iter().map(|check| check.name.to_owned()).zip(results));
        left = rest;
    }
    Ok(())
}

/// The cause stays with the sample's failure, since an engine's words may name the user's image.
fn give_up(group: &[&Check], failure: Failure, reading: &mut Reading) {
    for check in group {
        let result = CheckResult::unchecked("its sandbox did not start");
        reading.checks.entry(check.name.to_owned()).or_insert(result);
    }
    if reading.failure().is_none() {
        reading.outcome = Outcome::Failed(failure);
    }
}
