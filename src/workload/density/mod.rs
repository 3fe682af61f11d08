//! Idle sandboxes by the hundred: a guarded ramp, a burst, and windows of metrics collection.
//!
//! One block gives many readings. Their labels are `phase`, `sandboxes` and, in a window,
//! `collector`; `docs/density.md` lists their metrics.

mod calls;
mod collection;
mod fleet;
mod guard;
mod node;
mod ramp;

use std::time::{Duration, Instant};

use anyhow::Result;

use self::fleet::Fleet;
use self::guard::{Guard, Stop};
use self::node::Tick;
use crate::analysis::quantile;
use crate::interrupt;
use crate::protocol::{Density, GuardLimit, Isolation};
use crate::store::Reading;
use crate::units::Unit;
use crate::workload::Context;

/// How soon the end of a window's last call is noticed.
const OVERTIME_POLL: Duration = Duration::from_millis(10);

pub fn take(context: &Context, settings: &Density) -> Result<Vec<Reading>> {
    let task_limit = node::task_limit()?;
    let mut block = Block {
        context,
        settings,
        task_limit,
        guard: Guard::new(&settings.guard, task_limit, context.protocol.schedule.give_up_after),
        fleet: Fleet::new(context, settings.life),
        readings: Vec::new(),
    };
    let stop = block.ramp()?;
    let arm = context.protocol.arm(&context.arm.name);
    if let Some(collection) = &settings.collection
        && arm.is_some_and(|arm| arm.isolation == Isolation::Gvisor)
    {
        block.collect(collection, stop.as_ref())?;
    }
    (context.status)(&format!("removing {} sandboxes", block.fleet.count()));
    block.fleet.remove()?;
    Ok(block.readings)
}

/// In its methods, a `Stop` from the guard travels as an error up to the phase that records it.
struct Block<'a> {
    context: &'a Context<'a>,
    settings: &'a Density,
    task_limit: u32,
    guard: Guard<'a>,
    fleet: Fleet<'a>,
    readings: Vec<Reading>,
}

impl Block<'_> {
    fn record(&mut self, phase: &str, count: usize, mut reading: Reading) {
        reading.labels.insert("phase".into(), phase.into());
        reading.labels.insert("sandboxes".into(), count.to_string());
        self.readings.push(reading);
    }

    fn ask_guard(&mut self) -> Result<Tick> {
        interrupt::check()?;
        let tick = Tick::now()?;
        self.guard.check(&tick)?;
        Ok(tick)
    }

    fn watch(&mut self, span: Duration) -> Result<Vec<Tick>> {
        let first = self.ask_guard()?;
        self.watch_from(first, span, || true)
    }

    /// Reads the node at every tick and at the end, which is after `span` and once `is_done`.
    fn watch_from(
        &mut self,
        first: Tick,
        span: Duration,
        is_done: impl Fn() -> bool,
    ) -> Result<Vec<Tick>> {
        let mut ticks = vec![first];
        let end = first.at + span;
        let mut next = first.at + self.settings.tick;
        loop {
            let left = end.checked_duration_since(Instant::now());
            let until_tick = next.saturating_duration_since(Instant::now());
            interrupt::sleep(until_tick.min(left.unwrap_or(OVERTIME_POLL)))?;
            let over = Instant::now() >= end && is_done();
            if over || Instant::now() >= next {
                ticks.push(self.ask_guard()?);
                // Ticks that a starved thread slept through are not made up for.
                while next <= Instant::now() {
                    next += self.settings.tick;
                }
            }
            if over {
                return Ok(ticks);
            }
        }
    }

    fn require_life(&self, needed: Duration) -> Result<(), Stop> {
        if self.fleet.life_left() > needed {
            return Ok(());
        }
        let life = humantime::format_duration(self.settings.life);
        let reason = format!("the sandboxes' life of {life} would not outlast what is left to do");
        Err(Stop { limit: GuardLimit::Life, reason })
    }

    fn require_none_lost(&mut self) -> Result<(), Stop> {
        let before = self.fleet.count();
        match self.fleet.count_lost() {
            0 => Ok(()),
            lost => {
                let reason = format!("{lost} of {before} sandboxes ended early");
                Err(Stop { limit: GuardLimit::Lost, reason })
            }
        }
    }
}

/// Parts the guard's answer from the errors that end the run.
fn guarded<T>(result: Result<T>) -> Result<Result<T, Stop>> {
    match result {
        Ok(value) => Ok(Ok(value)),
        Err(error) => error.downcast().map(Err),
    }
}

fn note_stop(reading: &mut Reading, stop: &Stop) {
    reading.notes.insert("limit".into(), stop.limit.name().into());
    reading.notes.insert("reason".into(), stop.reason.clone());
}

/// Sets `NAME_p50` and `NAME_p95`, if there is any value.
fn set_quantiles(reading: &mut Reading, name: &str, unit: Unit, values: &[f64]) {
    for (suffix, share) in [("p50", 0.5), ("p95", 0.95)] {
        if let Some(value) = quantile(values.iter().copied(), share) {
            reading.set(&format!("{name}_{suffix}"), unit.of(value));
        }
    }
}
