//! Memory and CPU of a container that sleeps.

use std::time::Instant;

use anyhow::{Result, bail};

use crate::engine::{ContainerState, Engine};
use crate::host::{self, Attribution, Snapshot};
use crate::interrupt;
use crate::protocol::Idle;
use crate::store::{Failure, FailureKind, Outcome, Reading};
use crate::units::{Quantity, Unit};
use crate::workload::Context;

pub fn take(context: &Context, settings: &Idle) -> Result<Reading> {
    let container = context.create(&context.spec(settings.command.clone()))?;
    context.engine.start(&container.id)?;
    let read_at = Instant::now() + settings.read_after;
    let state = running(context.engine, &container.id)?;

    let left = || read_at.saturating_duration_since(Instant::now());
    interrupt::sleep(left().saturating_sub(settings.cpu_window))?;
    let before = host::container_cpu(&state);
    interrupt::sleep(settings.cpu_window)?;
    let after = host::container_cpu(&state);

    let mut reading = memory_reading(attribute(context.engine, &container.id)?);
    if reading.failure().is_none() {
        let cores = before.and_then(|(before, start)| {
            let (after, end) = after?;
            let used = after.checked_sub(before).ok_or("a process left with its CPU count")?;
            Ok(Unit::Cores.of(used.div_duration_f64(end - start)))
        });
        reading.record("idle_cpu", cores);
    }
    container.remove()?;
    Ok(reading)
}

/// The container's state. One that has ended is a failure of its arm.
pub(super) fn running(engine: &dyn Engine, id: &str) -> Result<ContainerState> {
    let state = engine.inspect(id)?;
    match state.exit_code {
        _ if state.running => Ok(state),
        _ if state.oom_killed => {
            bail!(Failure::new(FailureKind::OutOfMemory, "the container was killed for memory"))
        }
        code => {
            let code = code.map(|code| format!(" with status {code}")).unwrap_or_default();
            let cause = format!("the container exited{code} before its memory was read");
            bail!(Failure::new(FailureKind::Exit, cause))
        }
    }
}

pub(super) fn attribute(engine: &dyn Engine, id: &str) -> Result<Attribution> {
    Ok(Snapshot::take(&running(engine, id)?).attribute())
}

/// `pss`, `footprint` and the processes behind them. A failed look-up fails the sample.
pub(super) fn memory_reading(memory: Attribution) -> Reading {
    let mut reading = Reading::default();
    match memory.known(memory.pss) {
        Ok(pss) => {
            reading.set("pss", Quantity::bytes(pss));
            reading.record("footprint", memory.known(memory.footprint).map(Quantity::bytes));
        }
        Err(cause) => reading.outcome = Outcome::Failed(Failure::new(FailureKind::Lookup, cause)),
    }
    Reading { memory: Some(memory), ..reading }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reading(pss: Option<u64>) -> Reading {
        memory_reading(Attribution { pss, incomplete: vec!["denied".into()], ..Default::default() })
    }

    #[test]
    fn a_failed_look_up_fails_the_sample_and_gives_no_figure() {
        let reading = reading(None);
        assert_eq!(reading.failure(), Some(&Failure::new(FailureKind::Lookup, "denied")));
        assert!(reading.metrics.is_empty());
    }

    #[test]
    fn a_footprint_that_cannot_be_had_is_unmeasured_beside_the_pss() {
        let reading = reading(Some(5));
        assert_eq!((reading.value("pss"), reading.value("footprint")), (Some(5.0), None));
        assert_eq!(reading.unmeasured["footprint"], "denied");
    }
}
