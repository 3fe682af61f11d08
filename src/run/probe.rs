//! Trying an arm with a real container: the only test of a runtime, and the only proof of which it is.

use std::time::Instant;

use anyhow::Result;

use super::{release, settle};
use crate::engine::{Chunk, ContainerSpec, Docker, Engine, Output, Registered};
use crate::host::{self, CpuMeter, Identity};
use crate::protocol::{Arm, Isolation, Limits};
use crate::store::{ArmFacts, Failure, FailureKind, GuestFacts, NotMeasured};
use crate::workload::Owned;
use crate::{kata, runner, text};

pub(super) struct Prober<'a> {
    pub docker: &'a Docker,
    pub limits: &'a Limits,
    pub cpu: &'a CpuMeter,
    pub image: &'a str,
    pub run: &'a str,
    /// The ids of the containers that it has made.
    pub created: Vec<String>,
}

/// What an arm is, and a meter that knows whether it sees all of the arm's processes.
type Probed = (ArmFacts, CpuMeter);

impl Prober<'_> {
    /// The outer error is a fault of the host.
    pub(super) fn probe(
        &mut self,
        arm: &Arm,
        registered: &Registered,
    ) -> Result<Result<Probed, NotMeasured>> {
        let earlier = self.created.len();
        let probed = match self.observe(arm, registered) {
            Ok(probed) => probed,
            Err(error) => {
                let failure = error.downcast::<Failure>()?;
                self.docker.check_health()?;
                settle::end_strays(self.docker.facts(), &self.created[earlier..]);
                return Ok(Err(explain(arm, &failure, self.docker.facts().local)));
            }
        };
        let fix = format!(
            "correct how {} is registered in Docker, or the arm in the protocol",
            arm.runtime()
        );
        Ok(match probed.0.identity.contradicts(arm) {
            Some(reason) => Err(NotMeasured::arm(&arm.name, reason, fix)),
            None => Ok(probed),
        })
    }

    fn observe(&mut self, arm: &Arm, registered: &Registered) -> Result<Probed> {
        let docker = self.docker;
        let command = runner::command(&["probe"]);
        let mut spec =
            ContainerSpec::new(self.run, self.image, arm.runtime(), self.limits, command);
        spec.cgroup_parent = self.cpu.cgroup_parent();
        // Creation fails for a shim that this Docker is too old to take by name.
        let container = Owned::container(docker, &spec).map_err(|error| docker.blame(error))?;
        self.created.push(container.id.clone());
        let mut output = docker.attach(&container.id)?;
        let start = Instant::now();
        docker.start(&container.id)?;
        let guest = listen(docker, output.as_mut())?;
        let took = start.elapsed();

        let state = docker.inspect(&container.id)?;
        let mut facts = ArmFacts {
            name: arm.name.clone(),
            runtime: arm.runtime().to_owned(),
            path: registered.path.clone(),
            args: registered.args.clone(),
            identity: Identity {
                evidence: "the engine's processes are on another host".into(),
                ..Identity::default()
            },
            guest,
            ..ArmFacts::default()
        };
        if docker.facts().local {
            facts.identity = host::identify(&state, facts.guest.kernel.as_deref());
            facts.version = match arm.isolation {
                Isolation::Kata => kata::running_version(&state).or_else(|| kata::version(arm)),
                _ => registered.path.as_deref().and_then(release::version),
            };
            facts.released = facts.version.as_deref().and_then(release::date);
            facts.start_delay = kata::start_delay(arm, self.limits, &state, took);
        }
        let cpu = self.cpu.for_arm(&state);
        container.remove()?;
        Ok((facts, cpu))
    }
}

/// Reads the runner's account of the guest, up to its end marker.
fn listen(docker: &Docker, output: &mut dyn Output) -> Result<GuestFacts> {
    let (start, mut said) = (Instant::now(), String::new());
    loop {
        let (kind, cause) = match output.next(docker.deadline().saturating_sub(start.elapsed()))? {
            Chunk::Stdout(bytes, _) | Chunk::Stderr(bytes) => {
                said += &String::from_utf8_lossy(&bytes);
                match parse(&said) {
                    Some(guest) => return Ok(guest),
                    None => continue,
                }
            }
            Chunk::Quiet => (FailureKind::Timeout, "the probe container did not answer"),
            Chunk::End => {
                (FailureKind::Runtime, "the probe container ended before it had answered")
            }
        };
        return Err(Failure::new(kind, cause).with_output(said).into());
    }
}

fn parse(said: &str) -> Option<GuestFacts> {
    let value = |key: &str| {
        said.lines().find_map(|line| line.strip_prefix(key)).filter(|value| !value.is_empty())
    };
    said.lines().any(|line| line == "end").then(|| GuestFacts {
        kernel: value("kernel=").map(str::to_owned),
        nproc: value("nproc=").and_then(|count| count.parse().ok()),
        memory_bytes: value("memory=").and_then(|bytes| bytes.parse().ok()),
    })
}

/// What runtimes say when they cannot start, and what helps.
const FIXES: &[(&str, &str)] = &[
    (
        "network enabled in root network namespace",
        "add \"--network=none\" to the runtime's runtimeArgs in daemon.json, or use `--engine private`",
    ),
    ("hybrid mode", "boot the host with cgroup v2 alone (systemd.unified_cgroup_hierarchy=1)"),
    ("/dev/kvm", "enable hardware virtualisation, or nested virtualisation if this host is a VM"),
    ("unknown platform", "install a newer gVisor, or choose another platform"),
    (
        "flag provided but not defined",
        "install a newer release of the runtime, or take the flag out of the arm's `args`",
    ),
    (
        "range of cpus is from",
        "lower `limits.cpus` in a copy of the protocol (`bench protocol init`)",
    ),
    (
        "no such file or directory",
        "install the program that Docker has registered for this runtime",
    ),
];

fn explain(arm: &Arm, failure: &Failure, local: bool) -> NotMeasured {
    let said = text::shorten(&failure.output, 400);
    let mut reason =
        if said.is_empty() { failure.cause.clone() } else { format!("{}: {said}", failure.cause) };
    if let Some(missing) =
        (local && arm.isolation == Isolation::Kata).then(|| kata::diagnose_host(arm)).flatten()
    {
        reason = format!("{}; {reason}", missing.reason);
        return NotMeasured::arm(&arm.name, reason, missing.fix);
    }
    let output = failure.output.to_lowercase();
    let known = FIXES
        .iter()
        .find(|(symptom, _)| output.contains(symptom))
        .map(|(_, fix)| (*fix).to_owned());
    let fix = known.unwrap_or_else(|| {
        format!(
            "make `docker run --rm --runtime {} IMAGE true` work; Docker's log has the details",
            arm.runtime()
        )
    });
    NotMeasured::arm(&arm.name, reason, fix)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_counts_only_with_its_end_marker() {
        let said = "kernel=4.4.0 #1\nnproc=2\nmemory=\n";
        assert_eq!(parse(said), None);
        let guest =
            GuestFacts { kernel: Some("4.4.0 #1".into()), nproc: Some(2), memory_bytes: None };
        assert_eq!(parse(&format!("{said}end\n")), Some(guest));
    }
}
