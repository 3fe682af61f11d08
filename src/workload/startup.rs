//! One command in a fresh container, from create to removed.

use std::time::Instant;

use anyhow::Result;

use super::Context;
use crate::protocol::Startup;
use crate::store::{Failure, FailureKind, Reading};

/// Four calls and nothing between them: no attach, since even that would be timed.
pub fn take(context: &Context, startup: &Startup) -> Result<Reading> {
    let (engine, timeout) = (context.engine, context.workload.timeout);
    let spec = context.spec(startup.command.clone());
    let cpu_before = context.cpu.read();

    let begun = Instant::now();
    let container = context.create(&spec)?;
    let created = Instant::now();
    engine.start(&container.id)?;
    let started = Instant::now();
    let exit_code = engine.wait(&container.id, timeout)?;
    let exited = Instant::now();
    if exit_code != Some(0) {
        return Err(match exit_code {
            None => Failure::new(
                FailureKind::Timeout,
                format!("the command still ran after {}", humantime::format_duration(timeout)),
            ),
            Some(_) if engine.inspect(&container.id)?.oom_killed => {
                Failure::new(FailureKind::OutOfMemory, "the container was killed for memory")
            }
            Some(code) => {
                Failure::new(FailureKind::Exit, format!("the command exited with {code}"))
            }
        }
        .into());
    }
    container.remove()?;
    let removed = Instant::now();

    let mut reading = Reading::default();
    reading.set("host_time", removed - begun);
    reading.set("create_time", created - begun);
    reading.set("start_time", started - created);
    reading.set("wait_time", exited - started);
    reading.set("remove_time", removed - exited);
    reading.record(
        "cpu_time",
        cpu_before.and_then(|before| Ok(context.cpu.read()?.saturating_sub(before))),
    );
    Ok(reading)
}
