//! The latency of a command in a container that is already running.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use humantime::format_duration;

use super::Context;
use super::steps::watch::{explain, life, read, tail_size};
use crate::analysis::median;
use crate::protocol::Exec;
use crate::store::{Failure, FailureKind, Reading};
use crate::units::Unit;
use crate::{interrupt, runner};

/// Docker may close an exec's output a moment before it knows the exit code.
const EXIT_CODE_POLL: Duration = Duration::from_millis(2);

pub fn take(context: &Context, exec: &Exec) -> Result<Reading> {
    let life = life(context, exec.repeats as usize + 1).as_secs().to_string();
    let container = context.create(&context.spec(runner::command(&["sleep", &life])))?;
    context.engine.start(&container.id)?;
    // The first pays for what the runtime sets up lazily, so the container is not yet warm.
    once(context, &container.id, exec)?;

    let cpu_before = context.cpu.read();
    let repeats = (0..exec.repeats).map(|_| once(context, &container.id, exec));
    let latencies = repeats.collect::<Result<Vec<_>>>()?;
    let cpu = cpu_before.and_then(|before| Ok(context.cpu.read()?.saturating_sub(before)));
    container.remove()?;

    let Some(latency) = median(latencies.iter().map(Duration::as_secs_f64)) else {
        bail!("workload {}: `repeats` must be at least 1", context.workload.name);
    };
    let mut reading = Reading::default();
    reading.set("host_time", Unit::Seconds.of(latency));
    // A mean: the meter is too coarse for one exec.
    reading.record("cpu_time", cpu.map(|cpu| cpu / exec.repeats));
    Ok(reading)
}

/// From the request until the command's output has ended.
fn once(context: &Context, container: &str, exec: &Exec) -> Result<Duration> {
    let (engine, limit) = (context.engine, context.workload.timeout);
    let start = Instant::now();
    let (id, mut output) = engine.exec(container, &exec.command)?;
    let printed = read(output.as_mut(), limit, tail_size(context))?;
    let latency = start.elapsed();

    let mut exit_code = engine.exec_exit_code(&id)?;
    while exit_code.is_none() && start.elapsed() < limit {
        interrupt::sleep(EXIT_CODE_POLL)?;
        exit_code = engine.exec_exit_code(&id)?;
    }
    let failure = match exit_code {
        Some(0) if latency < limit => return Ok(latency),
        Some(0) | None => Failure::new(
            FailureKind::Timeout,
            format!("the command still ran after {}", format_duration(limit)),
        ),
        Some(code) => Failure::new(FailureKind::Exit, format!("the command exited with {code}")),
    };
    Err(explain(context, container, failure.with_output(printed), "the command"))
}
