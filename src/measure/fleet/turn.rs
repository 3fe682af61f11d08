//! One session's turn on one node: a trial, its rounds and its retries.
//!
//! What goes wrong with the session becomes its reason for not being replayed. Only a fault of the
//! host stops the run.

use anyhow::{Context, Result, anyhow};
use itertools::Itertools;

use super::retry::{MOST_RETRIES, Raised, limits_reached};
use crate::analysis::{self, WarningKind, analyse};
use crate::base::interrupt::Interrupted;
use crate::base::text::{said, sentence};
use crate::measure::sampler::{Halt, Sampler};
use crate::measure::{Progress, trial};
use crate::model::{FailureKind, Sample};
use crate::node::DiskFull;
use crate::plan::Block;
use crate::protocol::{Kind, Replay, Workload};
use crate::store::{EventKind, Fleet, Hindrance, NotReplayed, Retry, Run, TakenSession};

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
pub(super) enum Setback {
    Hindered(NotReplayed),
    Halted(Halt),
}

/// A fault of the host.
impl From<anyhow::Error> for Setback {
    fn from(error: anyhow::Error) -> Self {
        Self::Halted(Halt::RunStopped(error))
    }
}

pub(super) fn hindered(
    kind: Hindrance,
    reason: impl Into<String>,
    fix: impl Into<String>,
) -> Setback {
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
    pub(super) fn blame(&self, kind: Hindrance, error: anyhow::Error, fix: &str) -> Setback {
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
    pub(super) fn pattern(&self) -> Result<(&'a Workload, &'a Replay)> {
        let workload = self.sampler.run.manifest.protocol.workload(&self.fleet.workload);
        match workload.map(|workload| (workload, &workload.kind)) {
            Some((workload, Kind::Replay(replay))) => Ok((workload, replay)),
            _ => Err(anyhow!("the protocol lacks the sessions' workload")),
        }
    }

    /// The session as a run of its own, with a plan for so many rounds.
    pub(super) fn as_run(&self, session: &TakenSession, rounds: u32) -> Result<Run> {
        self.sampler.run.of_session_with(session, rounds).context("a session has no setting")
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
                let fix = findings.fidelity.fix_in_a_folder(self.pattern()?.1.installs);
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
