//! The untimed sandboxes of `--explain`: the steps under the runner's tracer, the steps under
//! their CPU limit, and the runner's probes.

use std::time::Duration;

use anyhow::bail;
use humantime::format_duration;

use super::disk::DiskWatch;
use super::stage::Staged;
use super::variant::Variant;
use super::work::Work;
use crate::backend::{Sandbox, SandboxSpec};
use crate::measure::kinds::listener::{Heard, Listener};
use crate::measure::kinds::{Context, watch};
use crate::model::{ByOperation, Failure, FailureKind, Fault, Throttled, TracedPass, TracedStep};
use crate::protocol::{Kind, Way};
use crate::runner;
use crate::runner::wire::{Action, Event, Task};

/// For one probe. The slowest takes under a second on real hardware.
const PROBE_LIMIT: Duration = Duration::from_secs(120);

/// The probes get at least this many CPUs. Throttling is a cause of its own, and would otherwise be
/// in every price too. gVisor sizes itself for two even where its limit is lower.
const CPUS_FOR_PROBES: f64 = 2.0;
/// Before the first step, for the host to find the sandbox's counters.
const HEAD_START: Duration = Duration::from_millis(500);

/// Runs the steps once under the tracer. Without `counts` it only records how each call ends.
pub fn pass(context: &Context, counts: bool) -> Result<TracedPass, Fault> {
    let mut steps = Vec::new();
    let failure = trace_steps(context, counts, &mut steps).err().map(Fault::of_arm).transpose()?;
    Ok(TracedPass { steps, failure })
}

/// Runs the steps once without the tracer, and tells how long each was throttled. The inner error
/// is why the node cannot say.
pub fn throttling(context: &Context) -> Result<anyhow::Result<Vec<Throttled>>, Fault> {
    let (variant, works) = works(context)?;
    let limit = context.workload.timeout;
    let mut steps = Vec::new();
    for mut work in works {
        work.steps.iter_mut().for_each(|step| step.task.pause = Duration::ZERO);
        if let Some(first) = work.steps.first_mut() {
            first.task.pause = HEAD_START;
        }
        // The counters end with the sandbox, so this keeps it until we remove it.
        work.check = vec![Task { pause: limit, ..Task::new(Action::Command(String::new())) }];
        let staged = Staged::untimed(context, work, &variant)?;
        let spec = context.spec(runner::command(&["job", &staged.first.file]));
        let mut counter = None;
        let mut unknown = None;
        run(context, &staged, spec, staged.first.longest_silence, |sandbox, event| {
            let read = match (event, &mut counter) {
                (Event::Begin, _) => {
                    context.node.count_throttling(&sandbox.state()?).map(|it| counter = Some(it))
                }
                (Event::Done(_), Some(counter)) => counter.take().map(|it| steps.push(it)),
                (Event::Finish, _) => return Ok(Then::Stop),
                _ => Ok(()),
            };
            unknown = read.err();
            Ok(if unknown.is_some() { Then::Stop } else { Then::GoOn })
        })?;
        if let Some(reason) = unknown {
            return Ok(Err(reason));
        }
    }
    Ok(Ok(steps))
}

/// What each probe does.
pub fn probe_contents(context: &Context) -> Result<ByOperation<ByOperation<u64>>, Fault> {
    let mut contents = ByOperation::new();
    let mut last = Vec::new();
    for event in run_probes(context, &["count", "probes"])? {
        match event {
            Event::Counts(counts) => last = counts.operations,
            Event::Probed { operation, .. } => {
                let own: &mut ByOperation<u64> = contents.entry(operation).or_default();
                for counted in last.drain(..) {
                    *own.entry(counted.operation).or_default() += counted.times;
                }
            }
            _ => {}
        }
    }
    Ok(contents)
}

/// How long each probe takes.
pub fn probe_times(context: &Context) -> Result<ByOperation<f64>, Fault> {
    let mut times = ByOperation::new();
    for event in run_probes(context, &["prices"])? {
        if let Event::Probed { operation, elapsed } = event {
            times.insert(operation, elapsed.as_secs_f64());
        }
    }
    Ok(times)
}

fn trace_steps(context: &Context, counts: bool, steps: &mut Vec<TracedStep>) -> Result<(), Fault> {
    let (variant, works) = works(context)?;
    let mode = match variant.way {
        _ if !counts => "results",
        Way::ContainerPerCommand => "separate-steps",
        _ => "steps",
    };
    for mut work in works {
        work.check.clear();
        work.steps.iter_mut().for_each(|step| step.task.pause = Duration::ZERO);
        let staged = Staged::untimed(context, work, &variant)?;
        let part = &staged.first;
        let job = &part.job;
        let spec = context.spec(runner::command(&["count", mode, &job.workdir, &part.file]));
        let mut events = Vec::new();
        let ended = run(context, &staged, spec, job.limit, collect_into(&mut events));
        collect_steps(events, job.setup.len(), &part.names, steps)?;
        ended?;
    }
    Ok(())
}

/// Pairs each step's end with the counts that were printed just before it.
fn collect_steps(
    events: Vec<Event>,
    setup: usize,
    names: &[String],
    steps: &mut Vec<TracedStep>,
) -> Result<(), Failure> {
    let mut last = None;
    let mut tasks = 0_usize;
    for event in events {
        match (event, last.take()) {
            (Event::Counts(counts), _) => last = Some(counts),
            (Event::Done(done), counts) => {
                let name = tasks.checked_sub(setup).and_then(|index| names.get(index));
                tasks += 1;
                match (name, counts) {
                    (Some(name), Some(counts)) => {
                        steps.push(TracedStep {
                            name: name.clone(),
                            exit_code: done.exit_code,
                            counts: counts.into(),
                        });
                    }
                    (Some(name), None) => {
                        let cause = format!("the counts of step {name} were lost");
                        return Err(Failure::new(FailureKind::Runtime, cause));
                    }
                    (None, _) if done.exit_code == Some(0) => {}
                    (None, _) => {
                        let cause = format!("set-up command {tasks} did not succeed");
                        let output = String::from_utf8_lossy(&done.output);
                        return Err(Failure::new(FailureKind::Exit, cause).with_output(output));
                    }
                }
            }
            _ => {}
        }
    }
    Ok(())
}

/// In the workload's image and on its storage, without its files.
fn run_probes(context: &Context, command: &[&str]) -> Result<Vec<Event>, Fault> {
    let (variant, works) = works(context)?;
    let mut events = Vec::new();
    if let Some(mut work) = works.into_iter().next() {
        work.source = None;
        let staged = Staged::untimed(context, work, &variant)?;
        let command = [command, &[&staged.first.job.workdir]].concat();
        let mut spec = context.spec(runner::command(&command));
        spec.limits.cpus = spec.limits.cpus.map(|cpus| cpus.max(CPUS_FOR_PROBES));
        run(context, &staged, spec, PROBE_LIMIT, collect_into(&mut events))?;
    }
    Ok(events)
}

fn works(context: &Context) -> anyhow::Result<(Variant, Vec<Work>)> {
    let variant = Variant::of(context)?;
    let works = match &context.workload.kind {
        Kind::Steps(steps) => vec![Work::of_steps(steps, context.root)?],
        Kind::Replay(replay) => super::replay_works(context, replay, &variant)?,
        _ => bail!("{} has no steps to trace", context.workload.name),
    };
    Ok((variant, works))
}

/// What to do after an event.
enum Then {
    GoOn,
    Stop,
}

fn collect_into(events: &mut Vec<Event>) -> impl FnMut(&dyn Sandbox, Event) -> Result<Then, Fault> {
    |_, event| {
        events.push(event);
        Ok(Then::GoOn)
    }
}

/// Runs the runner up to its end marker, or until `take` has had enough. `limit` is for each event.
fn run(
    context: &Context,
    staged: &Staged,
    spec: SandboxSpec,
    limit: Duration,
    take: impl FnMut(&dyn Sandbox, Event) -> Result<Then, Fault>,
) -> Result<(), Fault> {
    let volumes = staged.files.create_volumes(context)?;
    let sandbox = context.create(&SandboxSpec {
        image: staged.files.image.clone(),
        volumes: volumes.as_ref().map(|volumes| volumes.mounts()).unwrap_or_default(),
        files: Some(staged.upload.path()),
        ..spec
    })?;
    let mut listener = Listener::new(sandbox.prepare()?, watch::tail_size(context));
    sandbox.start()?;
    listen(context, &*sandbox, &mut listener, limit, take)?;
    sandbox.remove()?;
    volumes.map_or(Ok(()), |volumes| volumes.remove())
}

fn listen(
    context: &Context,
    sandbox: &dyn Sandbox,
    listener: &mut Listener,
    limit: Duration,
    mut take: impl FnMut(&dyn Sandbox, Event) -> Result<Then, Fault>,
) -> Result<(), Fault> {
    let during = "the untimed pass";
    let disk = DiskWatch::new(context.node, &context.protocol.limits, 1);
    let patience = limit.saturating_add(context.protocol.schedule.engine_timeout);
    let failure = loop {
        match listener.next(context.clock, patience, || disk.check(during))? {
            Heard::Event(Event::End, _) => return Ok(()),
            Heard::Event(Event::Exhausted, _) => return Err(watch::killed_for_memory().into()),
            Heard::Event(event, _) => match take(sandbox, event)? {
                Then::GoOn => {}
                Then::Stop => return Ok(()),
            },
            Heard::TimedOut => {
                let cause = format!("the sandbox gave no answer for {}", format_duration(patience));
                break listener.failure(FailureKind::Timeout, cause);
            }
            Heard::Closed => {
                break listener.failure(FailureKind::Runtime, "the runner ended early");
            }
        }
    };
    Err(watch::explain(context, sandbox, failure, during))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runner::wire::{Counts, Done};

    fn counted(call: &str) -> Event {
        Event::Counts(Counts { worked: vec![call.into()], ..Counts::default() })
    }

    fn done(code: i32) -> Event {
        Event::Done(Done { exit_code: Some(code), ..Done::default() })
    }

    /// Of a job with one set-up command and one step.
    fn collect(events: Vec<Event>) -> Result<Vec<TracedStep>, String> {
        let mut steps = Vec::new();
        collect_steps(events, 1, &["only".into()], &mut steps).map_err(|failure| failure.cause)?;
        Ok(steps)
    }

    #[test]
    fn a_step_gets_its_own_counts_and_not_the_set_ups() {
        let steps = collect(vec![counted("set-up"), done(0), counted("step"), done(3)]).unwrap();
        assert_eq!((steps.len(), steps[0].exit_code), (1, Some(3)));
        assert_eq!(steps[0].counts.worked, ["step"]);
    }

    #[test]
    fn lost_counts_or_a_failed_set_up_fail_the_pass() {
        let lost = collect(vec![counted("set-up"), done(0), done(0)]);
        assert_eq!(lost.unwrap_err(), "the counts of step only were lost");
        let unprepared = collect(vec![counted("set-up"), done(1), counted("step"), done(0)]);
        assert_eq!(unprepared.unwrap_err(), "set-up command 1 did not succeed");
    }
}
