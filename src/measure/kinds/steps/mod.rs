//! Workloads whose steps the runner times inside the sandbox: shell steps and replayed traces.

pub(in crate::measure) mod archive;
mod concurrent;
mod disk;
mod files;
mod follow;
pub(super) mod growth;
pub(in crate::measure) mod guest;
mod stage;
mod tally;
mod timeline;
mod trees;
pub(in crate::measure) mod untimed;
mod variant;
mod ways;
mod work;

use std::time::Duration;

use anyhow::Context as _;

use self::stage::Staged;
use self::tally::Tally;
pub use self::trees::Trees;
use self::variant::Variant;
use self::work::Work;
pub use self::work::workdir_of;
use super::Context;
use crate::base::units::Unit;
use crate::model::{Failure, Fault, Metric, Reading, Session};
use crate::protocol::{Replay, Steps};

pub fn take(context: &Context, steps: &Steps) -> Result<Reading, Fault> {
    let variant = Variant::of(context)?;
    measure(context, &variant, vec![Work::of_steps(steps, context.root)?])
}

pub fn take_replay(context: &Context, replay: &Replay) -> Result<Reading, Fault> {
    let variant = Variant::of(context)?;
    measure(context, &variant, replay_works(context, replay, &variant)?)
}

fn replay_works(
    context: &Context,
    replay: &Replay,
    variant: &Variant,
) -> anyhow::Result<Vec<Work>> {
    let mut works = Vec::new();
    for path in &replay.traces {
        let name = crate::transcript::name(path);
        if variant.trace.as_ref().is_none_or(|only| *only == name) {
            let trace = context.traces.get(&name).with_context(|| format!("no trace {name}"))?;
            works.push(Work::of_trace(&name, trace, replay, context.root)?);
        }
    }
    Ok(works)
}

/// One sample: each work in turn, in containers of its own.
fn measure(context: &Context, variant: &Variant, works: Vec<Work>) -> Result<Reading, Fault> {
    let first_steps = works.iter().take(1).flat_map(|work| &work.steps);
    let spread: Duration = first_steps.map(|step| step.task.pause).sum();
    let mut staged = Vec::new();
    for work in works {
        staged.push(Staged::new(context, work, variant)?);
    }
    let unit = || Pass::through(context, &staged);
    let mut reading = match variant.concurrency {
        None => unit()?.into_reading(),
        Some(count) => concurrent::measure(context, count, spread, unit)?,
    };
    for work in &staged {
        note_shell(work, &mut reading);
    }
    if let Some(reason) = context.node.disks().unwatched() {
        reading.notes.insert("disk".into(), format!("limits.disk was not enforced: {reason}"));
    }
    Ok(reading)
}

/// `analysis` doubts a sample in which another shell stood in for bash. The agent's own is none.
fn note_shell(work: &Staged, reading: &mut Reading) {
    let notes = &mut reading.notes;
    if let Some(shell) = work.guest.shell {
        if work.guest.has_wanted_shell && shell != "bash" {
            notes.insert(Reading::LOGGED_SHELL.into(), shell.into());
            return;
        }
        notes.insert(Reading::SHELL.into(), shell.into());
    }
    if work.needs_bash {
        notes.insert(Reading::NEEDED_SHELL.into(), "bash".into());
    }
}

/// One pass through a sample's work, as far as it got.
struct Pass {
    tally: Tally,
    failure: Option<Failure>,
}

impl Pass {
    /// An error is a fault of the host.
    fn through(context: &Context, works: &[Staged]) -> Result<Self, Fault> {
        let mut tally = Tally::default();
        for work in works {
            if let Err(fault) = ways::run(context, work, &mut tally) {
                return Ok(Self { tally, failure: Some(fault.of_arm()?) });
            }
        }
        Ok(Self { tally, failure: None })
    }

    fn into_reading(self) -> Reading {
        let Self { tally, failure } = self;
        if let Some(failure) = failure {
            return Reading { steps: tally.steps, ..Reading::failed(failure) };
        }
        let mut reading = Reading::default();
        let whole = tally.whole();
        reading.set(Metric::HostTime, whole.wall);
        reading.set(Metric::GuestTime, tally.guest);
        reading.set(Metric::FixedTime, tally.fixed.wall);
        reading.record(Metric::CpuTime, whole.cpu);
        let unwatched = tally.unwatched.unwrap_or_default();
        for (metric, bytes) in [
            (Metric::PeakFootprint, Session::peak_of(&tally.sessions)),
            (Metric::MeanFootprint, Session::mean_of(&tally.sessions)),
        ] {
            let bytes = bytes.ok_or_else(|| unwatched.clone());
            reading.record(metric, bytes.map(|bytes| Unit::Bytes.of(bytes.round())));
        }
        Reading { steps: tally.steps, sessions: tally.sessions, ..reading }
    }
}
