//! The three ways of running a work, and which parts of each are timed.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use super::archive::Packed;
use super::disk::DiskWatch;
use super::follow::{Follower, Marks};
use super::stage::{Part, Staged};
use super::tally::{Mark, Span, Tally};
use super::timeline::Life;
use crate::backend::{Output, Sandbox, SandboxSpec};
use crate::measure::kinds::listener::Listener;
use crate::measure::kinds::{Context, watch};
use crate::model::{Failure, FailureKind, Fault};
use crate::node::{MemoryWatch, Watcher};
use crate::protocol::Way;

pub(super) fn run(context: &Context, work: &Staged, tally: &mut Tally) -> Result<(), Fault> {
    let volumes = work.files.create_volumes(context)?;
    let workspace = Workspace {
        context,
        image: &work.files.image,
        volumes: volumes.as_ref().map(|volumes| volumes.mounts()).unwrap_or_default(),
        disk: DiskWatch::new(context.node, &context.protocol.limits, work.concurrency.unwrap_or(1)),
        watched: work.concurrency.is_none(),
    };
    let engine_before = context.cpu.read_engine();
    match work.way {
        Way::OneContainer => workspace.one_container(work, tally)?,
        Way::ExecPerCommand => workspace.exec_per_command(work, tally)?,
        Way::ContainerPerCommand => workspace.container_per_command(work, tally)?,
    }
    let engine = context.cpu.read_engine().zip(engine_before).filter(|_| workspace.watched);
    tally.close_session(&work.pauses, engine.map(|(now, before)| now.saturating_sub(before)));
    volumes.map_or(Ok(()), |volumes| volumes.remove())
}

/// What the containers of one work share.
struct Workspace<'a> {
    context: &'a Context<'a>,
    image: &'a str,
    volumes: BTreeMap<String, String>,
    disk: DiskWatch<'a>,
    watched: bool,
}

/// A container whose job has reached its end marker.
struct Started<'a> {
    sandbox: Box<dyn Sandbox + 'a>,
    /// Create, and start up to the runner's first word.
    startup: Span,
    marks: Marks,
    watcher: Box<dyn MemoryWatch>,
}

/// What one container's life took.
struct Cost {
    /// Its creation, start, exit and removal.
    fixed: Span,
    stepping: Span,
}

impl<'a> Workspace<'a> {
    fn one_container(&self, work: &Staged, tally: &mut Tally) -> Result<(), Fault> {
        let Cost { fixed, stepping } = self.whole_life(&work.first, &work.upload, tally)?;
        tally.fixed.extend(fixed);
        tally.stepping.extend(stepping);
        Ok(())
    }

    fn exec_per_command(&self, work: &Staged, tally: &mut Tally) -> Result<(), Fault> {
        let context = self.context;
        let Started { sandbox, startup, marks: first, watcher } =
            self.start(&work.first, &work.upload, tally)?;
        let mut last = Mark::opening(context);
        let mut waited = Duration::ZERO;
        for part in &work.rest {
            let paused = self.pause(part, waited, tally)?;
            let marks = self.exec(&*sandbox, part, &*watcher, tally)?;
            let closed = end_of_command(context, &*sandbox);
            waited = marks.waited;
            let span = last.until(&closed).without(waited + paused);
            tally.charge_last(&span);
            tally.stepping.extend(span);
            // Reading the meter is not timed, but the container's CPU meanwhile is counted.
            last = Mark { at: context.clock.now(), ..closed };
        }
        if let Some(part) = &work.last {
            self.exec(&*sandbox, part, &*watcher, tally)?;
        }
        watch::check_memory_kills(context, &*sandbox)?;
        let ((), removal) = Span::of(context, || sandbox.remove())?;
        tally.fixed.extend(startup + removal);
        record_memory(watcher, &work.first, &first, tally);
        Ok(())
    }

    /// Runs a job in a container that has started, up to the end of its output.
    fn exec(
        &self,
        sandbox: &dyn Sandbox,
        part: &Part,
        watcher: &dyn MemoryWatch,
        tally: &mut Tally,
    ) -> Result<Marks, Fault> {
        let (_, output) = sandbox.exec(&part.command())?;
        let never_refused = AtomicBool::new(false);
        let mut follower = self.follower(sandbox, part, output, watcher, &never_refused);
        let marks = follower.follow(tally)?;
        follower.await_close()?;
        Ok(marks)
    }

    fn container_per_command(&self, work: &Staged, tally: &mut Tally) -> Result<(), Fault> {
        if !work.first.job.setup.is_empty() {
            self.whole_life(&work.first, &work.upload, tally)?;
        }
        for part in &work.rest {
            let paused = self.pause(part, Duration::ZERO, tally)?;
            tally.timeline.add_absence(paused);
            let Cost { fixed, stepping } =
                self.whole_life(part, &part.alone(work.guest.owner)?, tally)?;
            let span = fixed + stepping;
            tally.charge_last(&span);
            tally.stepping.extend(span);
        }
        tally.timeline.rest_without_container();
        Ok(())
    }

    /// Gives the time that it took. `waited`, for a background command, was a part of the pause.
    fn pause(&self, part: &Part, waited: Duration, tally: &mut Tally) -> Result<Duration, Fault> {
        if part.pause <= waited {
            return Ok(Duration::ZERO);
        }
        let clock = self.context.clock;
        let start = self.context.clock.now();
        clock.sleep(part.pause - waited)?;
        let paused = clock.since(start);
        tally.waited += paused;
        Ok(paused)
    }

    /// Runs a job in a container of its own.
    fn whole_life(&self, part: &Part, upload: &Packed, tally: &mut Tally) -> Result<Cost, Fault> {
        let context = self.context;
        let Started { sandbox, startup, marks, watcher } = self.start(part, upload, tally)?;
        let exit_code = sandbox.wait(context.protocol.schedule.engine_timeout)?;
        let exit = marks.end.until(&end_of_command(context, &*sandbox));
        if exit_code.is_none() {
            return Err(
                Failure::new(FailureKind::Timeout, "the sandbox hung after its last step").into()
            );
        }
        // The runner cannot see a kill of one of the runtime's own processes.
        if sandbox.state()?.oom_killed {
            return Err(watch::killed_for_memory().into());
        }
        let ((), removal) = Span::of(context, || sandbox.remove())?;
        record_memory(watcher, part, &marks, tally);
        Ok(Cost {
            fixed: startup + exit + removal,
            stepping: marks.begin.until(&marks.finish).without(marks.waited),
        })
    }

    fn start(&self, part: &Part, upload: &Packed, tally: &mut Tally) -> Result<Started<'a>, Fault> {
        let context = self.context;
        let spec = SandboxSpec {
            image: self.image.to_owned(),
            volumes: self.volumes.clone(),
            files: Some(upload.path()),
            ..context.spec(part.command())
        };
        let (sandbox, creation) = Span::of(context, || context.create(&spec))?;
        let output = sandbox.prepare()?;
        self.disk.check("the copy of the files")?;
        let refused = AtomicBool::new(false);
        let watcher = match self.watched {
            true => context.node.watch_memory(&context.arm.runtime_key(), sandbox.id()),
            false => Box::new(Watcher::begin(Err("several containers ran at once".into()))),
        };
        let mut follower = self.follower(&*sandbox, part, output, &*watcher, &refused);

        // The runner may be far along when `start` returns, too late to read the meter at its marks.
        let before = Mark::opening(context);
        let (started, marks) = thread::scope(|scope| {
            let starting = scope
                .spawn(|| sandbox.start().inspect_err(|_| refused.store(true, Ordering::Relaxed)));
            let followed = follower.follow(tally);
            (starting.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), followed)
        });
        drop(follower);
        let started = started?;
        let marks = marks?;
        let mut startup = creation + before.until(&marks.ready);
        startup.wall = startup.wall.saturating_sub(started.untimed_copy);
        Ok(Started { sandbox, startup, marks, watcher })
    }

    fn follower<'b>(
        &'b self,
        sandbox: &'b dyn Sandbox,
        part: &'b Part,
        output: Box<dyn Output>,
        watcher: &'b dyn MemoryWatch,
        refused: &'b AtomicBool,
    ) -> Follower<'b> {
        let context = self.context;
        let listener = Listener::new(output, part.job.tail);
        Follower { context, sandbox, part, listener, disk: &self.disk, watcher, refused }
    }
}

/// Called once that has been seen, which reading a remote meter may have delayed.
fn end_of_command(context: &Context, sandbox: &dyn Sandbox) -> Mark {
    Mark::at(sandbox.last_command_ended().unwrap_or_else(|| context.clock.now()), context)
}

/// For a container that has been removed. `part` and `marks` are of its first job.
fn record_memory(watcher: Box<dyn MemoryWatch>, part: &Part, marks: &Marks, tally: &mut Tally) {
    let mut own_steps = tally.steps.iter().rev().take(tally.step_ends.len());
    let life = Life {
        left_running: own_steps.any(|step| step.left_running),
        set_up_from: (!part.job.setup.is_empty()).then_some(marks.ready.at),
        begin: marks.begin.at,
        step_ends: std::mem::take(&mut tally.step_ends),
    };
    tally.timeline.add(watcher.finish(), &life);
}
