//! One command in a fresh container, from create to removed.

use std::time::Instant;

use super::{Context, exec};
use crate::backend::StartMarks;
use crate::model::{Failure, FailureKind, Fault, Metric, Reading};
use crate::protocol::Startup;

/// Four calls and nothing between them: no attach, since even that would be timed.
pub fn take(context: &Context, startup: &Startup) -> Result<Reading, Fault> {
    let clock = context.clock;
    let timeout = context.workload.timeout;
    let spec = context.spec(startup.command.clone());
    let cpu_before = context.cpu.read();

    let begun = clock.now();
    let sandbox = context.create(&spec)?;
    let created = clock.now();
    let untimed = sandbox.start()?.untimed_copy;
    let started = clock.now();
    let exit_code = sandbox.wait(timeout)?;
    let exited = clock.now();
    if exit_code != Some(0) {
        if exit_code.is_some() && sandbox.state()?.oom_killed {
            let cause = "the container was killed for memory";
            return Err(Failure::new(FailureKind::OutOfMemory, cause).into());
        }
        return Err(exec::failure(exit_code, timeout).into());
    }
    let marks = sandbox.start_marks();
    sandbox.remove()?;
    let removed = clock.now();

    let mut reading = Reading::default();
    reading.set(Metric::HostTime, (removed - begun).saturating_sub(untimed));
    if let Some(marks) = marks {
        let first_output = marks.first_output.and_then(|at| at.checked_sub(untimed));
        split_pod_start(&mut reading, begun, StartMarks { first_output, ..marks });
    } else {
        reading.set(Metric::CreateTime, created - begun);
        reading.set(Metric::StartTime, started - created);
        reading.set(Metric::WaitTime, exited - started);
    }
    reading.set(Metric::RemoveTime, removed - exited);
    reading.record(Metric::CpuTime, context.cpu.used_since(cpu_before));
    Ok(reading)
}

fn split_pod_start(reading: &mut Reading, begun: Instant, marks: StartMarks) {
    let StartMarks { scheduled, sandbox_up, started, first_output } = marks;
    for (metric, from, to) in [
        (Metric::FirstOutput, Some(begun), first_output),
        (Metric::ScheduleTime, Some(begun), scheduled),
        (Metric::SandboxTime, scheduled, sandbox_up),
        (Metric::ContainerTime, sandbox_up, started),
        (Metric::CommandTime, started, first_output),
    ] {
        let span = from.zip(to).and_then(|(from, to)| to.checked_duration_since(from));
        let span = span.ok_or_else(|| "the pod's events came late, or not at all".into());
        reading.record(metric, span);
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_phase_without_its_event_is_unknown_and_the_others_stand() {
        let mut reading = Reading::default();
        let begun = Instant::now();
        let [scheduled, started, first_output] =
            [1, 4, 9].map(|at| Some(begun + Duration::from_secs(at)));
        split_pod_start(
            &mut reading,
            begun,
            StartMarks { scheduled, sandbox_up: None, started, first_output },
        );
        assert_eq!(
            Metric::POD_PHASES.map(|it| reading.value(it)),
            [Some(1.0), None, None, Some(5.0)]
        );
        assert_eq!((reading.value(Metric::FirstOutput), reading.unmeasured.len()), (Some(9.0), 2));
    }
}
