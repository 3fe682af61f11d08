//! The sandboxes of one ramp or burst. They are removed in parallel, on every way out.

use std::time::{Duration, Instant};

use anyhow::Result;

use crate::parallel;
use crate::store::{Failure, FailureKind};
use crate::workload::{Context, Owned};
use crate::{interrupt, runner};

/// A removal mostly waits. Many more at once only slow each other down.
const REMOVALS_AT_ONCE: usize = 8;

pub struct Fleet<'a> {
    context: &'a Context<'a>,
    life: Duration,
    born: Instant,
    sandboxes: Vec<Sandbox<'a>>,
}

struct Sandbox<'a> {
    container: Owned<'a>,
    pid: i32,
}

/// How long a start took from create, or the arm's fault.
pub type Start = Result<Duration, Failure>;

impl<'a> Fleet<'a> {
    pub fn new(context: &'a Context<'a>, life: Duration) -> Self {
        Self { context, life, born: Instant::now(), sandboxes: Vec::new() }
    }

    pub fn count(&self) -> usize {
        self.sandboxes.len()
    }

    pub fn has(&self, id: &str) -> bool {
        self.sandboxes.iter().any(|sandbox| sandbox.container.id == id)
    }

    /// No sandbox ends by itself sooner than this.
    pub fn life_left(&self) -> Duration {
        self.life.saturating_sub(self.born.elapsed())
    }

    /// Starts `count` more, all at once.
    pub fn start(&mut self, count: usize) -> Result<Vec<Start>> {
        let (context, life) = (self.context, self.life);
        let mut keep = |(sandbox, latency)| {
            self.sandboxes.push(sandbox);
            latency
        };
        // Every sandbox is kept before an error leaves, so that all are removed together.
        let started = parallel::map(0..count, count, |_| start_one(context, life));
        let latencies: Vec<_> = started.into_iter().map(|start| start.map(&mut keep)).collect();
        let sort = |start: Result<Duration>| match start {
            Ok(latency) => Ok(Ok(latency)),
            Err(error) => error.downcast::<Failure>().map(Err),
        };
        latencies.into_iter().map(sort).collect()
    }

    /// Drops those that have ended, and says how many. It asks `/proc`, so the engine stays idle.
    pub fn count_lost(&mut self) -> usize {
        let before = self.count();
        let runs = |pid| procfs::process::Process::new(pid).is_ok_and(|process| process.is_alive());
        self.sandboxes.retain(|sandbox| runs(sandbox.pid));
        before - self.count()
    }

    pub fn remove(&mut self) -> Result<()> {
        let remove = |sandbox: Sandbox| sandbox.container.remove();
        parallel::map(self.sandboxes.drain(..), REMOVALS_AT_ONCE, remove).into_iter().collect()
    }
}

impl Drop for Fleet<'_> {
    fn drop(&mut self) {
        // An error is already on its way up; the sweep at the end of the run tries again.
        let _ = self.remove();
    }
}

fn start_one<'a>(context: &Context<'a>, life: Duration) -> Result<(Sandbox<'a>, Duration)> {
    let seconds = life.as_secs_f64().ceil().to_string();
    let mut spec = context.spec(runner::command(&["sleep", &seconds]));
    spec.auto_remove = true;
    let began = Instant::now();
    let container = context.create(&spec)?;
    context.engine.start(&container.id)?;
    let latency = began.elapsed();
    // One that exits at once may be gone already. If it is the engine, the next call says so.
    let state = context.engine.inspect(&container.id).ok();
    interrupt::check()?;
    let pid = state.filter(|state| state.running).and_then(|state| state.pid);
    let pid = pid.ok_or(Failure::new(FailureKind::Runtime, "the sandbox ended as it started"))?;
    Ok((Sandbox { container, pid }, latency))
}
