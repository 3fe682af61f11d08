//! From the request for a sandbox to the success of its first command, alone or in a burst.

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use anyhow::Context as _;

use super::density::{self, REMOVALS_AT_ONCE};
use super::{Context, exec};
use crate::backend::Sandbox;
use crate::base::order::median;
use crate::base::parallel;
use crate::base::parallel::lock;
use crate::base::units::Unit;
use crate::model::{Failure, Fault, FinishedUnits, Metric, Reading};
use crate::protocol::FirstCommand;

type Sandboxes<'a> = Mutex<Vec<Box<dyn Sandbox + 'a>>>;

pub fn take(context: &Context, settings: &FirstCommand) -> Result<Reading, Fault> {
    if let Some(ramp) = settings.ramp() {
        density::require_room(context, &ramp.guard).context("the host has no room for a burst")?;
    }
    // All stay until the last has answered, so that no teardown slows another's start.
    let count = settings.at_once as usize;
    let sandboxes = Sandboxes::default();
    let starts = parallel::map(0..count, count, |_| once(context, settings, &sandboxes));
    let sandboxes = sandboxes.into_inner().unwrap_or_else(PoisonError::into_inner);
    let removals = parallel::map(sandboxes, REMOVALS_AT_ONCE, |sandbox| sandbox.remove());

    let mut seconds = Vec::new();
    let mut failures = Vec::new();
    for start in starts {
        match start {
            Ok(time) => seconds.push(time.as_secs_f64()),
            Err(fault) => failures.push(fault.of_arm()?),
        }
    }
    removals.into_iter().collect::<Result<(), _>>()?;
    Ok(burst_reading(seconds, &failures))
}

fn once<'a>(
    context: &Context<'a>,
    settings: &FirstCommand,
    kept: &Sandboxes<'a>,
) -> Result<Duration, Fault> {
    let clock = context.clock;
    let spec = context.spec(exec::sleeper(context, 1));
    let asked = clock.now();
    let sandbox = context.create(&spec)?;
    // The sandbox is kept whether or not this fails.
    let time = sandbox.start().and_then(|started| {
        let started = clock.since(asked).saturating_sub(started.untimed_copy);
        Ok(started + exec::once(context, &*sandbox, &settings.command)?)
    });
    lock(kept).push(sandbox);
    time
}

/// A burst stands as long as one of its sandboxes answered.
fn burst_reading(seconds: Vec<f64>, failures: &[Failure]) -> Reading {
    let Some(middle) = median(seconds.iter().copied()) else {
        return match failures.first() {
            Some(failure) => Reading::failed(failure.clone()),
            None => Reading::default(),
        };
    };
    let mut reading = Reading::default();
    reading.set(Metric::FirstCommand, Unit::Seconds.of(middle));
    if seconds.len() + failures.len() > 1 {
        let slowest = seconds.iter().copied().fold(middle, f64::max);
        reading.set(Metric::SlowestFirstCommand, Unit::Seconds.of(slowest));
        reading.set(Metric::Failures, Unit::Count.of(failures.len() as f64));
    }
    if let Some(first) = failures.first() {
        reading.notes.insert(Reading::FIRST_FAILURE.into(), first.cause.clone());
    }
    reading.units.push(FinishedUnits::new(Vec::new(), seconds));
    reading
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::FailureKind;

    #[test]
    fn a_burst_counts_its_failures_and_fails_only_if_none_answered() {
        let refusals = vec![Failure::new(FailureKind::Runtime, "refused"); 2];
        let partly = burst_reading(vec![3.0, 1.0, 2.0], &refusals);
        let figures = ["first_command", "slowest_first_command", "failures"];
        assert_eq!(figures.map(|metric| partly.value(metric)), [2.0, 3.0, 2.0].map(Some));
        assert_eq!(burst_reading(Vec::new(), &refusals), Reading::failed(refusals[0].clone()));
    }
}
