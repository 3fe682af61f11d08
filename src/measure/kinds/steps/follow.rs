//! Following one job from the host: its marks, its steps, and each way in which it can fail.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::anyhow;
use humantime::format_duration;
use itertools::izip;

use super::disk::DiskWatch;
use super::stage::Part;
use super::tally::{Mark, Tally};
use super::work::Tolerance;
use crate::backend::Sandbox;
use crate::measure::kinds::listener::{Heard, Listener};
use crate::measure::kinds::{Context, watch};
use crate::model::{Failure, FailureKind, Fault, StepResult};
use crate::node::MemoryWatch;
use crate::runner::wire::{Done, Event};

/// When the runner started, when the timed steps began and finished, and when all was over.
pub(super) struct Marks {
    pub ready: Mark,
    pub begin: Mark,
    pub finish: Mark,
    pub end: Mark,
    /// The part of the steps' span in which the runner paused, or waited for background commands.
    pub waited: Duration,
}

pub(super) struct Follower<'a> {
    pub context: &'a Context<'a>,
    pub sandbox: &'a dyn Sandbox,
    pub part: &'a Part,
    pub listener: Listener,
    pub disk: &'a DiskWatch<'a>,
    pub watcher: &'a dyn MemoryWatch,
    /// Set once the engine has refused to start the container: its output would never end.
    pub refused: &'a AtomicBool,
}

impl Follower<'_> {
    /// Listens up to the end marker, and adds each step to `tally` as it ends.
    pub fn follow(&mut self, tally: &mut Tally) -> Result<Marks, Fault> {
        let job = &self.part.job;
        let context = self.context;
        // With no task between two marks the meter is read once, or the CPU that the container
        // used between the readings would be lost.
        let next = |before: &Mark, tasks: usize, at| match tasks {
            0 => Mark { at, cpu: before.cpu.clone() },
            _ => Mark::at(at, context),
        };
        let ready = Mark::at(self.expect(&Event::Ready, "the runner's start")?, context);
        self.untimed("set-up command", job.setup.len())?;
        let begin = next(&ready, job.setup.len(), self.expect(&Event::Begin, "the set-up")?);
        if !job.setup.is_empty() {
            self.watcher.look_now();
        }
        let (last, waited) = self.steps(begin.clone(), tally)?;
        let finish = next(&last, 0, self.expect(&Event::Finish, "the last step")?);
        self.untimed("check", job.check.len())?;
        let end = next(&finish, job.check.len(), self.expect(&Event::End, "the runner's end")?);
        Ok(Marks { ready, begin, finish, end, waited })
    }

    /// Waits for the output to end, as the caller of an exec does.
    pub fn await_close(&mut self) -> Result<(), Fault> {
        let during = "the runner's exit";
        self.listen(during)?.map_or(Ok(()), |_| Err(self.disorder(during)))
    }

    fn untimed(&mut self, kind: &str, count: usize) -> Result<(), Fault> {
        for number in 1..=count {
            let name = format!("{kind} {number}");
            let (done, _) = self.done(&name)?;
            self.judge(&name, done, self.part.job.limit, Tolerance::Nothing)?;
        }
        Ok(())
    }

    /// Gives the mark of the last step's end, and the time spent in pauses and on background
    /// commands. Events are stamped as they arrive and the runner waits for no answer, so reading
    /// the meter between steps adds to no time.
    fn steps(&mut self, mut last: Mark, tally: &mut Tally) -> Result<(Mark, Duration), Fault> {
        let mut waited = Duration::ZERO;
        let Part { job, names, tolerances, .. } = self.part;
        for (name, task, tolerance) in izip!(names, &job.steps, tolerances) {
            let limit = task.limit.unwrap_or(job.limit);
            let step = format!("step {name}");
            let (done, at) = self.done(&step)?;
            let ended = Mark::at(at, self.context);
            tally.guest += done.elapsed;
            tally.waited += done.waited;
            tally.step_ends.push(at);
            tally.steps.push(StepResult {
                name: name.clone(),
                exit_code: done.exit_code,
                killed_at_logged_limit: done.exit_code.is_none() && task.limit.is_some(),
                guest_seconds: done.elapsed.as_secs_f64(),
                pipelines: done.pipelines.clone(),
                pipelines_unknown: done.pipelines_unknown,
                left_running: done.left_running,
                output: String::from_utf8_lossy(&done.output).into_owned(),
                output_bytes: Some(done.output_bytes),
                ..StepResult::default()
            });
            tally.charge_last(&last.until(&ended).without(done.waited));
            waited += done.waited;
            self.judge(&step, done, limit, *tolerance)?;
            last = ended;
        }
        Ok((last, waited))
    }

    /// A sandbox that cannot read its own cgroup does not know why a process was killed.
    fn judge(
        &self,
        name: &str,
        mut done: Done,
        limit: Duration,
        tolerance: Tolerance,
    ) -> Result<(), Fault> {
        const KILLED: i32 = 137;
        if done.exit_code == Some(KILLED) && !done.out_of_memory && tolerance == Tolerance::Nothing
        {
            done.out_of_memory = self.sandbox.state()?.oom_killed;
        }
        Ok(judge(name, &done, limit, tolerance)?)
    }

    fn done(&mut self, during: &str) -> Result<(Done, Instant), Fault> {
        match self.event(during)? {
            (Event::Done(done), at) => Ok((done, at)),
            _ => Err(self.disorder(during)),
        }
    }

    fn expect(&mut self, mark: &Event, during: &str) -> Result<Instant, Fault> {
        let (event, at) = self.event(during)?;
        match event {
            Event::Exhausted => Err(watch::killed_for_memory().into()),
            _ if event == *mark => Ok(at),
            _ => Err(self.disorder(during)),
        }
    }

    fn event(&mut self, during: &str) -> Result<(Event, Instant), Fault> {
        let Some(event) = self.listen(during)? else {
            let cause = format!("the output ended in {during}, without its end marker");
            return Err(self.lost(Failure::new(FailureKind::Runtime, cause), during));
        };
        Ok(event)
    }

    /// The next event, or `None` at the end of the output.
    fn listen(&mut self, during: &str) -> Result<Option<(Event, Instant)>, Fault> {
        // The runner keeps the limit itself. This is for a guest that hangs, runner and all.
        let grace = self.context.protocol.schedule.engine_timeout;
        let patience = self.part.longest_silence.saturating_add(grace);
        let check = || {
            self.disk.check(during)?;
            if self.refused.load(Ordering::Relaxed) {
                return Err(anyhow!("not started").into());
            }
            Ok(())
        };
        match self.listener.next(self.context.clock, patience, check)? {
            Heard::Event(event, at) => Ok(Some((event, at))),
            Heard::Closed => Ok(None),
            Heard::TimedOut => {
                let waited = format_duration(patience);
                let cause = format!("the sandbox hung in {during}: no answer for {waited}");
                Err(self.lost(Failure::new(FailureKind::Timeout, cause), during))
            }
        }
    }

    fn lost(&self, failure: Failure, during: &str) -> Fault {
        if self.refused.load(Ordering::Relaxed) {
            return failure.into();
        }
        let failure = failure.with_output(self.listener.remarks());
        watch::explain(self.context, self.sandbox, failure, during)
    }

    fn disorder(&self, during: &str) -> Fault {
        let cause = format!("the runner's markers were out of order in {during}");
        Failure::new(FailureKind::Runtime, cause).with_output(self.listener.remarks()).into()
    }
}

fn judge(name: &str, done: &Done, limit: Duration, tolerance: Tolerance) -> Result<(), Failure> {
    let (kind, cause) = match done.exit_code {
        _ if done.out_of_memory => (FailureKind::OutOfMemory, format!("{name} ran out of memory")),
        None if tolerance == Tolerance::AlsoTheLimit => return Ok(()),
        None => {
            let limit = format_duration(limit);
            (FailureKind::Timeout, format!("{name} was killed at the limit of {limit}"))
        }
        Some(code) if code == 0 || tolerance != Tolerance::Nothing => return Ok(()),
        Some(code) => (FailureKind::Exit, format!("{name} exited with {code}")),
    };
    Err(Failure::new(kind, cause).with_output(String::from_utf8_lossy(&done.output)))
}
