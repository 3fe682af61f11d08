//! One session's turn on one node: its surroundings, a trial, its rounds and its retries.
//!
//! What goes wrong with the session becomes its reason for not being replayed. Only a fault of the
//! host stops the run.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow};
use itertools::Itertools;

use super::images::image_of;
use super::logs::{self, agents_place};
use super::retry::{MOST_RETRIES, Raised, limits_reached};
use crate::analysis::{self, WarningKind, analyse};
use crate::base::interrupt::Interrupted;
use crate::base::text::{quoted, said, sentence};
use crate::measure::kinds::steps;
use crate::measure::replay::{MAX_PAUSES, longest_timeout};
use crate::measure::sampler::{Halt, Sampler};
use crate::measure::{Progress, installs, trial};
use crate::model::{FailureKind, Sample, Trace};
use crate::node::DiskFull;
use crate::plan::Block;
use crate::protocol::{Kind, Replay, Storage, Way, Workload};
use crate::store::{
    EventKind, Fleet, FoundSession, Hindrance, NotReplayed, Retry, Run, SessionSetting,
    TakenSession,
};

/// The rounds of a session whose first round needs confirming, or that is to show their noise.
const REPEATED_ROUNDS: u32 = 2;

/// One node's means to give sessions their turns.
pub struct Turns<'a> {
    /// Its run is the whole one.
    pub sampler: Sampler<'a>,
    pub fleet: &'a Fleet,
    pub record: &'a (dyn Fn(EventKind) -> Result<()> + Sync),
}

#[derive(Clone, Copy)]
pub struct Turn {
    /// In `Fleet::sessions`.
    pub place: usize,
    /// It gets a second round whatever the first shows.
    pub shows_noise: bool,
    pub progress: Progress,
}

/// Why a turn ends early.
enum Setback {
    Hindered(NotReplayed),
    Halted(Halt),
}

/// A fault of the host.
impl From<anyhow::Error> for Setback {
    fn from(error: anyhow::Error) -> Self {
        Self::Halted(Halt::RunStopped(error))
    }
}

fn hindered(kind: Hindrance, reason: impl Into<String>, fix: impl Into<String>) -> Setback {
    Setback::Hindered(NotReplayed { kind, reason: reason.into(), fix: fix.into() })
}

impl<'a> Turns<'a> {
    /// The whole turn. Nothing of it is stored.
    pub fn take(&mut self, turn: Turn) -> Result<TakenSession, Halt> {
        let mut session = TakenSession { place: turn.place, ..TakenSession::default() };
        let mut ended = self.try_out(&mut session, turn);
        if ended.is_ok() {
            ended = self.take_rounds(&mut session, turn);
        }
        if ended.is_ok() {
            ended = self.take_retries(&mut session, turn);
        }
        self.conclude(session, ended)
    }

    /// Only as far as the trial.
    pub(super) fn take_trial(&mut self, turn: Turn) -> Result<TakenSession, Halt> {
        let mut session = TakenSession { place: turn.place, ..TakenSession::default() };
        let ended = self.try_out(&mut session, turn);
        self.conclude(session, ended)
    }

    fn conclude(
        &self,
        mut session: TakenSession,
        ended: Result<(), Setback>,
    ) -> Result<TakenSession, Halt> {
        if let Some(repo) = session.setting.as_ref().and_then(|setting| setting.repo.as_ref()) {
            self.sampler.testbed.trees.release(repo);
        }
        match ended {
            Ok(()) => {}
            Err(Setback::Halted(halt)) => return Err(halt),
            Err(Setback::Hindered(why)) => {
                let name = &self.fleet.sessions[session.place].name;
                let NotReplayed { reason, fix, .. } = &why;
                self.sampler.observer.warn(&format!("{name} is not replayed: {reason} {fix}"));
                session.not_replayed = Some(why);
                session.samples.retain(|sample| sample.warmup);
                session.retries.clear();
            }
        }
        Ok(session)
    }

    /// The error is the session's, unless the host has a fault that explains it.
    fn blame(&self, kind: Hindrance, error: anyhow::Error, fix: &str) -> Setback {
        if error.is::<Interrupted>() || error.is::<DiskFull>() {
            return error.into();
        }
        match self.check_host() {
            Ok(()) => hindered(kind, sentence(&format!("{error:#}")), fix),
            Err(fault) => fault.into(),
        }
    }

    fn check_host(&self) -> Result<()> {
        let Sampler { testbed, run, .. } = self.sampler;
        testbed.clock().check_interrupt()?;
        testbed.node().disks().check_reserve(run.manifest.protocol.limits.disk_reserve)?;
        for (arm, backend) in testbed.backends_of_arms() {
            backend.check_health()?;
            backend.node().check_program(&arm.name)?;
        }
        Ok(())
    }

    /// The workload that lends its settings to every session.
    fn pattern(&self) -> Result<(&'a Workload, &'a Replay)> {
        let workload = self.sampler.run.manifest.protocol.workload(&self.fleet.workload);
        match workload.map(|workload| (workload, &workload.kind)) {
            Some((workload, Kind::Replay(replay))) => Ok((workload, replay)),
            _ => Err(anyhow!("the protocol lacks the sessions' workload")),
        }
    }

    /// The session as a run of its own, with a plan for so many rounds.
    fn as_run(&self, session: &TakenSession, rounds: u32) -> Result<Run> {
        self.sampler.run.of_session_with(session, rounds).context("a session has no setting")
    }

    /// Gives the session its trace and its setting.
    fn prepare(&self, session: &mut TakenSession) -> Result<(), Setback> {
        let found = &self.fleet.sessions[session.place];
        if let Some(why) = &found.unreadable {
            return Err(Setback::Hindered(why.clone()));
        }
        let (workload, replay) = self.pattern()?;
        let (trace, repo) = self.read(found, replay)?;

        let (logged_way, logged_storage) = agents_place(&trace).unzip();
        let way = self.fleet.way.or(logged_way).unwrap_or(Way::OneContainer);
        let fix = "Give it another `cwd`, or leave its log out.";
        let workdir = steps::workdir_of(&trace, replay);
        let workdir = workdir.map_err(|error| self.blame(Hindrance::Log, error, fix))?;
        let storage = match self.fleet.storage {
            Some(storage) => storage,
            None if way == Way::ContainerPerCommand => Storage::Volume,
            None if workdir == "/" => Storage::Rootfs,
            None => logged_storage.unwrap_or(Storage::Volume),
        };
        if storage == Storage::Volume && workdir == "/" {
            let reason = "A volume cannot be mounted on its working folder, /.";
            return Err(hindered(Hindrance::Log, reason, "Add --storage rootfs."));
        }
        let mut timeout = workload.timeout;
        if !self.fleet.fixed_timeout {
            timeout = timeout.max(longest_timeout(&trace));
        }

        let images = Default::default();
        let mut ready = session.clone();
        ready.setting = Some(SessionSetting { images, way, storage, timeout, repo });
        ready.trace = Some(trace);
        self.provide_image(&mut ready)?;
        *session = ready;
        Ok(())
    }

    /// Its trace, and its own checkout if it has one and `--repo` gives none.
    fn read(
        &self,
        found: &FoundSession,
        replay: &Replay,
    ) -> Result<(Trace, Option<PathBuf>), Setback> {
        let fix = "`bench replay import` shows what the log holds.";
        let opened = logs::open(found).map_err(|error| self.blame(Hindrance::Log, error, fix));
        let mut log = opened?;
        if replay.paced && log.opened.trace.paused() > MAX_PAUSES {
            let reason = "Its pauses add up to over 12 hours, the limit for a paced replay.";
            return Err(hindered(Hindrance::Log, reason, "Leave out --paced."));
        }
        let mut repo = None;
        if replay.repo.is_none() {
            let fix = "Give its repository and commit with --sessions, or a checkout with --repo.";
            repo = log
                .check_out(self.sampler.observer)
                .map_err(|error| self.blame(Hindrance::Repository, error, fix))?;
        }
        for warning in &log.opened.warnings {
            self.sampler.observer.warn(warning);
        }
        Ok((log.opened.trace, repo))
    }

    /// Makes its image ready on this node, and writes the ids into its setting.
    fn provide_image(&self, session: &mut TakenSession) -> Result<(), Setback> {
        let Sampler { testbed, run, root, observer, .. } = self.sampler;
        let found = &self.fleet.sessions[session.place];
        if let Some(name) = &found.image {
            let fix = format!("Check its name, or log in and run `docker pull {}`.", quoted(name));
            let obtained = testbed.obtain(name, &run.manifest.protocol, observer);
            if !obtained.map_err(|error| self.blame(Hindrance::Image, error, &fix))? {
                let fix = "Add --pull, or name an image with --image or --sessions.";
                return Err(hindered(
                    Hindrance::Image,
                    format!("Its image, {name}, is absent."),
                    fix,
                ));
            }
        }
        let (key, image) = image_of(found, &run.manifest)?;
        let fix = "Name an image that works here with --image or --sessions.";
        let ids = testbed.prepare_everywhere(&key, &image, root, observer);
        let ids = ids.map_err(|error| self.blame(Hindrance::Image, error, fix))?;
        if let Some(setting) = &mut session.setting {
            setting.images = ids;
        }
        if self.pattern()?.1.installs {
            let fix = "Put its packages in an image, and leave out --allow-installs.";
            self.add_packages(session).map_err(|error| self.blame(Hindrance::Image, error, fix))?;
        }
        Ok(())
    }

    /// Replaces each image of its setting by one with the packages that it installs.
    fn add_packages(&self, session: &mut TakenSession) -> Result<()> {
        let Sampler { testbed, run, root, observer, .. } = self.sampler;
        let own = self.as_run(session, 1)?;
        let Some(Kind::Replay(replay)) = own.manifest.protocol.workloads.first().map(|it| &it.kind)
        else {
            return Err(anyhow!("a session has no replay"));
        };
        let setting = session.setting.as_mut().context("a session has no setting")?;
        for (arm, backend) in testbed.backends_of_arms().unique_by(|(arm, _)| arm.backend.clone()) {
            if let Some(id) = setting.images.get_mut(&arm.backend) {
                let run = &run.manifest.id;
                *id = installs::image_for(backend, id, replay, &own.traces, root, run, observer)?;
            }
        }
        Ok(())
    }

    /// Makes a session that has had its turn ready to run again, on the very same image.
    pub(super) fn restore(&self, session: &TakenSession) -> Result<Run> {
        let name = &self.fleet.sessions[session.place].name;
        let mut again = session.clone();
        match self.provide_image(&mut again) {
            Ok(()) => {}
            Err(Setback::Hindered(why)) => anyhow::bail!("{name}: {} {}", why.reason, why.fix),
            Err(Setback::Halted(halt)) => return Err(halt.into_error()),
        }
        anyhow::ensure!(
            again.setting == session.setting,
            "the image of {name} has changed since it was measured; restore it"
        );
        self.as_run(session, session.rounds().max(1))
    }

    /// Replays it once under the baseline. That also warms the host up for its rounds.
    fn try_out(&mut self, session: &mut TakenSession, turn: Turn) -> Result<(), Setback> {
        self.prepare(session)?;
        let run = self.as_run(session, 1)?;
        let protocol = &run.manifest.protocol;
        let blocks = run.manifest.blocks().into_iter().filter(|block| block.warmup).collect_vec();
        let (baseline, others): (Vec<_>, Vec<_>) =
            blocks.into_iter().partition(|block| block.arm == protocol.baseline);
        let baseline = baseline.first().context("the baseline cannot replay sessions")?;

        let mut tried = run.clone();
        tried.samples.push(self.sample(&run, baseline, turn)?);
        let failure = tried.samples[0].reading.failure().cloned();
        if failure.is_none() && trial::may_be_the_baselines_fault(&tried) {
            for block in others.iter().filter(|block| !protocol.is_control(block.arm)) {
                tried.samples.push(self.sample(&run, block, turn)?);
            }
        }
        let findings = analyse(&tried).replay;
        for mut sample in tried.samples {
            sample.warmup = true;
            sample.reading.forget_output_of_successes();
            session.samples.push(sample);
        }

        if let Some(failure) = failure {
            let fix = match failure.kind {
                FailureKind::OutOfMemory => "Raise limits.memory in a protocol.",
                FailureKind::Disk => "Raise limits.disk in a protocol.",
                _ => "Replay its log alone to see more.",
            };
            let said = said(&failure.output);
            let reason = format!("It failed under {}: {}{said}.", protocol.baseline, failure.cause);
            return Err(hindered(Hindrance::Failed, reason, fix));
        }
        let unfaithful = findings.iter().find(|findings| !findings.fidelity.trusted);
        match unfaithful.filter(|_| !self.fleet.allow_unfaithful) {
            None => Ok(()),
            Some(findings) => {
                let warning = findings.warnings.iter().find(|it| it.kind == WarningKind::Fidelity);
                let reason = warning.map_or("It is not faithful.", |warning| &warning.message);
                let costliest = findings.fidelity.costliest().next();
                let fix = if costliest.is_some_and(|step| step.exit_code.is_none()) {
                    "Replay it on a faster or quieter host."
                } else {
                    "Give it the agent's image and checkout with --sessions."
                };
                Err(hindered(Hindrance::Unfaithful, reason, fix))
            }
        }
    }

    fn take_rounds(&mut self, session: &mut TakenSession, turn: Turn) -> Result<(), Setback> {
        let planned = self.pattern()?.0.rounds;
        for round in 1..=planned.max(REPEATED_ROUNDS) {
            if round > planned
                && !turn.shows_noise
                && !analysis::fleet::wants_repeat(&self.as_run(session, planned)?)
            {
                break;
            }
            // A longer plan begins as a shorter one does.
            let run = self.as_run(session, planned.max(round))?;
            for block in run.manifest.blocks() {
                if !block.warmup && block.round == round {
                    session.samples.push(self.sample(&run, &block, turn)?);
                }
            }
        }
        Ok(())
    }

    /// Repeats it with higher limits under each arm that ran into one, until the arm finishes it.
    fn take_retries(&mut self, session: &mut TakenSession, turn: Turn) -> Result<(), Setback> {
        let run = self.as_run(session, session.rounds())?;
        let protocol = &run.manifest.protocol;
        let host_memory = self.sampler.testbed.host.memory_bytes;
        for block in run.manifest.blocks() {
            let is_sandbox = block.arm != protocol.baseline && !protocol.is_control(block.arm);
            if block.warmup || block.round > 1 || !is_sandbox {
                continue;
            }
            let mut reached = Raised::default();
            for sample in run.samples.iter().filter(|it| it.arm == block.arm && !it.warmup) {
                reached = reached.with(limits_reached(&run, sample));
            }
            let mut raised = Raised::default();
            for _ in 0..MOST_RETRIES {
                let Some(higher) = reached.doubled(host_memory) else { break };
                raised = raised.with(higher);
                let mut roomier = run.clone();
                roomier.raise_limits(raised.timeout, raised.memory);
                let block =
                    Block { workload: &roomier.manifest.protocol.workloads[0], ..block.clone() };
                let name = &self.fleet.sessions[session.place].name;
                let backend = &self.sampler.testbed.rig(block.arm, protocol).backend;
                if let Err(why) = backend.check_workload(&roomier.manifest.protocol, block.workload)
                {
                    let warning =
                        format!("{name} is not repeated with a higher limit: {}", why.reason);
                    self.sampler.observer.warn(&warning);
                    break;
                }
                let note = format!("Repeating {name} under {} with a higher limit.", block.arm);
                self.sampler.observer.note(&note);
                let sample = self.sample(&roomier, &block, turn)?;
                reached = limits_reached(&roomier, &sample);
                session.retries.push(Retry {
                    timeout: raised.timeout.map(|limit| limit.as_secs_f64()),
                    memory: raised.memory.map(|limit| limit.0),
                    finished: reached.is_none() && sample.reading.failure().is_none(),
                    sample,
                });
            }
        }
        Ok(())
    }

    /// Takes one block of the session's own run. A trial's sample is whole, so that it can be judged.
    fn sample(&mut self, run: &Run, block: &Block, turn: Turn) -> Result<Sample, Setback> {
        let last = std::mem::take(&mut self.sampler.last);
        let mut sampler = Sampler { run, last, ..self.sampler };
        let observer = sampler.observer;
        observer.begin(block, turn.progress);
        let whole = Block { warmup: false, ..block.clone() };
        let taken = sampler.take_through_faults(&whole, self.record);
        self.sampler.last = sampler.last;
        match taken {
            Ok((mut samples, _)) => {
                observer.end(block, &samples);
                Ok(samples.pop().context("a replay gave no sample")?)
            }
            Err(Halt::RunStopped(error)) => {
                Err(self.blame(Hindrance::Failed, error, "Replay its log alone to see more."))
            }
            Err(lost) => Err(Setback::Halted(lost)),
        }
    }
}
