//! The three ways of running a work, and which parts of each are timed.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Instant;

use anyhow::{Result, bail};

use super::archive::Packed;
use super::clock::{Mark, Span, Tally};
use super::disk::DiskWatch;
use super::follow::{Follower, Marks};
use super::listen::Listener;
use super::stage::{Part, Staged};
use crate::engine::{ContainerSpec, Output};
use crate::protocol::Way;
use crate::runner;
use crate::store::{Failure, FailureKind};
use crate::workload::{Context, Owned};

pub(super) fn run(context: &Context, work: &Staged, tally: &mut Tally) -> Result<()> {
    let volume = |_| Owned::volume(context.engine, context.run);
    let volumes = work.mounts.iter().map(volume).collect::<Result<Vec<_>>>()?;
    let names = volumes.iter().map(|volume| volume.id.clone());
    let site = Site {
        context,
        volumes: work.mounts.iter().cloned().zip(names).collect(),
        disk: DiskWatch::new(context.engine.facts(), &context.protocol.limits, work.concurrency),
    };
    site.fill_volumes(work)?;
    match work.way {
        Way::OneContainer => site.one_container(work, tally)?,
        Way::ExecPerCommand => site.exec_per_command(work, tally)?,
        Way::ContainerPerCommand => site.container_per_command(work, tally)?,
    }
    volumes.into_iter().try_for_each(Owned::remove)
}

/// What the containers of one work share.
struct Site<'a> {
    context: &'a Context<'a>,
    volumes: BTreeMap<String, String>,
    disk: DiskWatch<'a>,
}

/// A container whose job has reached its end marker.
struct Started<'a> {
    container: Owned<'a>,
    /// Create, and start up to the runner's first word.
    startup: Span,
    marks: Marks,
}

impl<'a> Site<'a> {
    fn one_container(&self, work: &Staged, tally: &mut Tally) -> Result<()> {
        let (fixed, stepping) = self.whole_life(&work.first, &work.upload, tally)?;
        tally.fixed.extend(fixed);
        tally.stepping.extend(stepping);
        Ok(())
    }

    fn exec_per_command(&self, work: &Staged, tally: &mut Tally) -> Result<()> {
        let (engine, meter) = (self.context.engine, self.context.cpu);
        let Started { container, startup, .. } = self.start(&work.first, &work.upload, tally)?;
        let never = AtomicBool::new(false);
        let mut last = Mark::opening(meter);
        for part in &work.rest {
            let (_, output) = engine.exec(&container.id, &runner::command(&["job", &part.file]))?;
            let mut follower = self.follower(&container, part, output, &never);
            follower.follow(tally)?;
            follower.await_close()?;
            let closed = Mark::at(Instant::now(), meter);
            let span = last.until(&closed);
            tally.charge_last(span.wall);
            tally.stepping.extend(span);
            // Reading the meter is not timed, but the container's CPU meanwhile is counted.
            last = Mark { at: Instant::now(), ..closed };
        }
        container.remove()?;
        tally.fixed.extend(startup + last.until_now(meter));
        Ok(())
    }

    fn container_per_command(&self, work: &Staged, tally: &mut Tally) -> Result<()> {
        if !work.first.job.setup.is_empty() {
            self.whole_life(&work.first, &work.upload, tally)?;
        }
        for part in &work.rest {
            let (fixed, stepping) = self.whole_life(part, &part.alone(work.owner)?, tally)?;
            tally.charge_last(fixed.wall + stepping.wall);
            tally.stepping.extend(fixed + stepping);
        }
        Ok(())
    }

    /// Through a container that never starts. Docker copies an image's own files into an empty
    /// volume as it creates a container, and that must not be timed either.
    fn fill_volumes(&self, work: &Staged) -> Result<()> {
        let Some(files) = &work.volume_files else { return Ok(()) };
        let carrier = self.context.create(&self.spec(&work.first))?;
        self.context.engine.upload(&carrier.id, &files.path())?;
        carrier.remove()
    }

    /// Runs a job in a container of its own. Gives the fixed cost, and that of the steps.
    fn whole_life(&self, part: &Part, upload: &Packed, tally: &mut Tally) -> Result<(Span, Span)> {
        let (engine, meter) = (self.context.engine, self.context.cpu);
        let Started { container, startup, marks } = self.start(part, upload, tally)?;
        let exit_code =
            engine.wait(&container.id, self.context.protocol.schedule.engine_timeout)?;
        let exit = marks.end.until_now(meter);
        if exit_code.is_none() {
            bail!(Failure::new(FailureKind::Timeout, "the sandbox hung after its last step"));
        }
        // A step can succeed although one of its processes was killed.
        if engine.inspect(&container.id)?.oom_killed {
            bail!(Failure::new(FailureKind::OutOfMemory, "a process was killed for memory"));
        }
        let ((), removal) = Span::of(meter, || container.remove())?;
        Ok((startup + exit + removal, marks.begin.until(&marks.finish)))
    }

    fn start(&self, part: &Part, upload: &Packed, tally: &mut Tally) -> Result<Started<'a>> {
        let (engine, meter, spec) = (self.context.engine, self.context.cpu, self.spec(part));
        let (container, creation) = Span::of(meter, || self.context.create(&spec))?;
        engine.upload(&container.id, &upload.path())?;
        self.disk.check("the copy of the files")?;
        let refused = AtomicBool::new(false);
        let mut follower = self.follower(&container, part, engine.attach(&container.id)?, &refused);

        // The runner may be far along when `start` returns, too late to read the meter at its marks.
        let (id, before) = (&container.id, Mark::opening(meter));
        let marks = thread::scope(|scope| {
            let start = || engine.start(id).inspect_err(|_| refused.store(true, Ordering::Relaxed));
            let starting = scope.spawn(start);
            let followed = follower.follow(tally);
            starting.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).and(followed)
        })?;
        drop(follower);
        Ok(Started { container, startup: creation + before.until(&marks.ready), marks })
    }

    fn spec(&self, part: &Part) -> ContainerSpec {
        let spec = self.context.spec(runner::command(&["job", &part.file]));
        ContainerSpec { volumes: self.volumes.clone(), ..spec }
    }

    fn follower<'b>(
        &'b self,
        container: &'b Owned,
        part: &'b Part,
        output: Box<dyn Output>,
        refused: &'b AtomicBool,
    ) -> Follower<'b> {
        let (context, listener) = (self.context, Listener::new(output, part.job.tail));
        Follower { context, container: &container.id, part, listener, disk: &self.disk, refused }
    }
}
