//! Trying an arm with a real container: the only test of a runtime, and the only proof of which it is.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use bytesize::ByteSize;

use super::kinds::listener::{Heard, Listener};
use super::testbed::Rig;
use crate::backend::{Registered, SandboxSpec, Settings};
use crate::base::clock::Clock;
use crate::isolation::{self, Contradiction, ProbeEvidence};
use crate::model::{ArmFacts, Failure, FailureKind, Fault, GuestFacts, NotMeasured};
use crate::node::{CpuMeter, LeakyMeter, Probe};
use crate::protocol::{Arm, Limits, Protocol};
use crate::runner;
use crate::runner::wire::Event;

/// Room for the runtime's reason why a probe did not start.
const REMARKS_SIZE: usize = 16 << 10;
/// Below these, a sandbox may not have room for its own threads, or its own memory.
const FEW_PIDS: u32 = 256;
const LITTLE_MEMORY: ByteSize = ByteSize::mib(128);

pub(super) struct Prober<'a> {
    pub rig: &'a Rig,
    pub protocol: &'a Protocol,
    pub arm: &'a Arm,
    pub registered: &'a Registered,
    /// Gets the ids of the containers that it makes.
    pub created: &'a mut Vec<String>,
}

pub(super) struct Probed {
    pub facts: ArmFacts,
    /// It knows whether it sees all of the arm's processes.
    pub cpu: Arc<dyn CpuMeter>,
    contradiction: Option<Contradiction>,
}

pub(super) enum ProbeOutcome {
    Passed(Box<Probed>),
    Failed(NotMeasured),
}

impl Prober<'_> {
    /// An error is a fault of the host.
    pub(super) fn probe(&mut self, run: &str) -> Result<ProbeOutcome> {
        let Self { rig, arm, protocol, registered, .. } = *self;
        let command = runner::command(&["probe"]);
        let spec = SandboxSpec {
            settings: rig.settings.for_any_image(),
            cgroup_parent: rig.cpu.cgroup_parent(),
            ..SandboxSpec::new(run, &rig.probe_image, &registered.name, &protocol.limits, command)
        };
        let mut probed = match self.try_with(&spec) {
            Ok(probed) => probed,
            Err(fault) => return self.explain(&spec, &fault.of_arm()?).map(ProbeOutcome::Failed),
        };
        if let Some(refusal) = crate::node::foreign_kernel(arm, &probed.facts) {
            return Ok(ProbeOutcome::Failed(refusal));
        }
        let Some(Contradiction(reason)) = probed.contradiction.take() else {
            return Ok(ProbeOutcome::Passed(Box::new(probed)));
        };
        let fix = match rig.backend.place_of_runtime(arm) {
            Some(place) => format!("correct {place}, or the arm in the protocol"),
            None => "correct the arm in the protocol".into(),
        };
        Ok(ProbeOutcome::Failed(NotMeasured::arm(&arm.name, reason, fix)))
    }

    /// Why a sandbox did not start, as far as looser ones and the backend can tell.
    fn explain(&mut self, spec: &SandboxSpec, failure: &Failure) -> Result<NotMeasured> {
        let explained = self.rig.backend.explain(self.arm, &self.protocol.limits, failure);
        if self.starts_without_privileges(spec)? {
            let fix = "correct `capabilities` or `seccomp` in the protocol: it starts without them";
            let for_wraps =
                "leave out the wraps that need user namespaces: it starts without those";
            let fix = if spec.settings.user_namespaces { for_wraps } else { fix };
            return Ok(NotMeasured { fix: Some(fix.into()), ..explained });
        }
        Ok(self.tight_limit(spec)?.unwrap_or(explained))
    }

    fn starts_without_privileges(&mut self, spec: &SandboxSpec) -> Result<bool> {
        let plain = SandboxSpec { settings: Settings::default(), ..spec.clone() };
        Ok(plain.settings != spec.settings && self.starts(&plain)?)
    }

    /// A runtime that runs out of room as it starts does not say so. A start without the limit does.
    fn tight_limit(&mut self, spec: &SandboxSpec) -> Result<Option<NotMeasured>> {
        let limits = &self.protocol.limits;
        let mut trials = Vec::new();
        if limits.pids.is_some_and(|pids| pids < FEW_PIDS) {
            trials.push(("pids", Limits { pids: None, ..limits.clone() }));
        }
        if limits.memory.is_some_and(|memory| memory < LITTLE_MEMORY) {
            trials.push(("memory", Limits { memory: Some(ByteSize::mib(512)), ..limits.clone() }));
        }
        for (field, looser) in trials {
            let looser = SandboxSpec { limits: looser, ..spec.clone() };
            if self.starts(&looser)? {
                let reason = format!("`limits.{field}` is too low for it to start");
                let fix =
                    format!("raise `limits.{field}`; the runtime's own use counts against it");
                return Ok(Some(NotMeasured::arm(&self.arm.name, reason, fix)));
            }
        }
        Ok(None)
    }

    fn starts(&mut self, spec: &SandboxSpec) -> Result<bool> {
        match self.try_with(spec) {
            Ok(_) => Ok(true),
            Err(Fault::Arm(_)) => Ok(false),
            Err(fault) => Err(fault.into()),
        }
    }

    /// A failure is the arm's only if its backend is well.
    fn try_with(&mut self, spec: &SandboxSpec) -> Result<Probed, Fault> {
        let earlier = self.created.len();
        let observed = self.observe(spec);
        if let Err(Fault::Arm(_)) = observed {
            self.rig.backend.check_health()?;
            self.rig.backend.node().end_strays(&self.created[earlier..]);
        }
        observed
    }

    fn observe(&mut self, spec: &SandboxSpec) -> Result<Probed, Fault> {
        let Self { rig, arm, registered, .. } = *self;
        let clock = rig.backend.clock();
        let limits = &spec.limits;
        let sandbox = rig.backend.create_probe(spec)?;
        self.created.push(sandbox.id().to_owned());
        let mut listener = Listener::new(sandbox.prepare()?, REMARKS_SIZE);
        let start = clock.now();
        sandbox.start()?;
        let mut guest = listen(clock, &mut listener, self.protocol.schedule.engine_timeout)?;
        let start_time = clock.since(start);
        guest.applies_profile.take_if(|_| arm.container.profile().is_none());

        let state = &sandbox.state()?;
        let node = rig.backend.node();
        let evidence =
            ProbeEvidence { guest: &guest, host: &node.facts(), sighting: &node.sight(state) };
        let judged = isolation::judge(&evidence, arm);
        let mut facts = ArmFacts {
            name: arm.name.clone(),
            backend: rig.backend.facts().name,
            runtime: registered.name.clone(),
            path: registered.path.clone(),
            args: registered.args.clone(),
            declared_overhead: registered.overhead,
            identity: judged.as_ref().cloned().unwrap_or_default(),
            guest,
            ..ArmFacts::default()
        };
        let probe = Probe { arm, limits, state, program: registered.file.as_deref(), start_time };
        node.describe_arm(&probe, &mut facts);
        sandbox.describe(&mut facts)?;
        rig.backend.describe_arm(limits, &mut facts);
        let cpu = match rig.cpu.misses(state) {
            Some(reason) => Arc::new(LeakyMeter(Arc::clone(&rig.cpu), reason)),
            None => Arc::clone(&rig.cpu),
        };
        sandbox.remove()?;
        Ok(Probed { facts, cpu, contradiction: judged.err() })
    }
}

/// Reads the runner's account of the guest.
fn listen(
    clock: &dyn Clock,
    listener: &mut Listener,
    limit: Duration,
) -> Result<GuestFacts, Fault> {
    let heard = listener.find(clock, limit, |event| match event {
        Event::Guest(guest) => Some(guest),
        _ => None,
    })?;
    match heard {
        Heard::Event(guest, _) => Ok(GuestFacts {
            kernel: guest.kernel,
            nproc: guest.usable_cpus,
            memory_bytes: guest.memory_bytes,
            interfaces: guest.interfaces,
            applies_profile: guest.has_seccomp,
        }),
        Heard::TimedOut => {
            Err(listener.failure(FailureKind::Timeout, "the probe container did not answer").into())
        }
        Heard::Closed => {
            let cause = "the probe container ended before it had answered";
            Err(listener.failure(FailureKind::Runtime, cause).into())
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Instant;

    use super::*;
    use crate::backend::Chunk;
    use crate::base::clock::SystemClock;
    use crate::runner::wire::{self, Guest};

    fn hear(text: &str) -> Option<GuestFacts> {
        let output = vec![Chunk::Stdout(text.to_owned().into(), Instant::now())];
        let mut listener = Listener::new(Box::new(output.into_iter()), REMARKS_SIZE);
        listen(&SystemClock, &mut listener, Duration::MAX).ok()
    }

    #[test]
    fn an_answer_counts_only_with_its_end_marker() {
        let said = wire::encode(&Event::Guest(Guest {
            kernel: Some("4.4.0 #1".into()),
            usable_cpus: Some(2),
            memory_bytes: None,
            interfaces: Some(0),
            has_seccomp: Some(false),
        }));
        assert_eq!(hear(said.trim_end()), None);
        let guest = GuestFacts {
            kernel: Some("4.4.0 #1".into()),
            nproc: Some(2),
            memory_bytes: None,
            interfaces: Some(0),
            applies_profile: Some(false),
        };
        assert_eq!(hear(&said), Some(guest));
    }
}
