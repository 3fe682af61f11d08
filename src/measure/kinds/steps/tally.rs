//! The host's two counters, time and CPU, read at the same marks.

use std::ops::Add;
use std::time::{Duration, Instant};

use super::timeline::Timeline;
use crate::measure::kinds::Context;
use crate::model::{Fault, Session, StepResult};

#[derive(Clone)]
pub(super) struct Mark {
    pub at: Instant,
    pub cpu: Result<Duration, String>,
}

impl Mark {
    /// For a span that starts now. Reading the meter is left out of it.
    pub fn opening(context: &Context) -> Self {
        let cpu = context.cpu.read();
        Self { at: context.clock.now(), cpu }
    }

    /// For something that has just happened.
    pub fn at(at: Instant, context: &Context) -> Self {
        Self { at, cpu: context.cpu.read_since(at) }
    }

    pub fn until(&self, end: &Self) -> Span {
        let cpu = self.cpu.clone().and_then(|before| Ok(end.cpu.clone()?.saturating_sub(before)));
        Span { wall: end.at.saturating_duration_since(self.at), cpu }
    }

    pub fn until_now(&self, context: &Context) -> Span {
        self.until(&Self::at(context.clock.now(), context))
    }
}

#[derive(Clone)]
pub(super) struct Span {
    pub wall: Duration,
    /// Unknown if that of any part is.
    pub cpu: Result<Duration, String>,
}

impl Span {
    pub fn of<T>(
        context: &Context,
        call: impl FnOnce() -> Result<T, Fault>,
    ) -> Result<(T, Self), Fault> {
        let start = Mark::opening(context);
        Ok((call()?, start.until_now(context)))
    }

    /// Without a wait that stands for the agent's pause. The CPU used meanwhile stays.
    pub fn without(self, wait: Duration) -> Self {
        Self { wall: self.wall.saturating_sub(wait), ..self }
    }

    pub fn extend(&mut self, more: Self) {
        *self = std::mem::take(self) + more;
    }
}

impl Default for Span {
    fn default() -> Self {
        Self { wall: Duration::ZERO, cpu: Ok(Duration::ZERO) }
    }
}

impl Add for Span {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { wall: self.wall + other.wall, cpu: self.cpu.and_then(|cpu| Ok(cpu + other.cpu?)) }
    }
}

/// What a sample has cost so far.
#[derive(Default)]
pub(super) struct Tally {
    /// Create, start and teardown of the containers that steps share.
    pub fixed: Span,
    /// The steps, with their execs or containers where they have their own.
    pub stepping: Span,
    pub guest: Duration,
    /// In pauses and for background commands, and so in no span.
    pub waited: Duration,
    pub steps: Vec<StepResult>,
    /// Of the steps in the container that is running.
    pub step_ends: Vec<Instant>,
    /// Of the work that is running.
    pub timeline: Timeline,
    /// One for each work that has ended.
    pub sessions: Vec<Session>,
    /// Why one of them has no footprint.
    pub unwatched: Option<String>,
}

impl Tally {
    /// Ends a work. Its session has all that the earlier ones do not.
    pub fn close_session(&mut self, pauses: &[Duration], engine_cpu: Option<Duration>) {
        let whole = self.whole();
        let earlier_seconds: f64 = self.sessions.iter().map(|session| session.seconds).sum();
        let earlier_cpu: f64 = self.sessions.iter().filter_map(|session| session.cpu_seconds).sum();
        let profile = std::mem::take(&mut self.timeline).profile(pauses);
        if let Err(reason) = &profile {
            self.unwatched = Some(reason.clone());
        }
        self.sessions.push(Session {
            seconds: ((whole.wall + self.waited).as_secs_f64() - earlier_seconds).max(0.0),
            cpu_seconds: whole.cpu.ok().map(|all| (all.as_secs_f64() - earlier_cpu).max(0.0)),
            engine_cpu_seconds: engine_cpu.as_ref().map(Duration::as_secs_f64),
            footprint: profile.ok(),
        });
    }

    pub fn whole(&self) -> Span {
        self.fixed.clone() + self.stepping.clone()
    }

    /// Sets the host's time and CPU for the last step.
    pub fn charge_last(&mut self, span: &Span) {
        if let Some(step) = self.steps.last_mut() {
            step.host_seconds = span.wall.as_secs_f64();
            step.cpu_seconds = span.cpu.as_ref().ok().map(Duration::as_secs_f64);
        }
    }
}
