//! What not every arm can do, so that an arm is left out of a workload, with the fix, before the
//! run is planned.
//!
//! A backend says what it offers. Whether a runtime manages it shows only in a trial, which uses
//! the probe's image.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use bytesize::ByteSize;
use itertools::Itertools;

use super::kinds::{Context, checkpoint, density, network, pause};
use super::{Observer, Testbed, wrap};
use crate::backend::{Ability, Backend};
use crate::base::text;
use crate::model::{ArmFacts, Fault, NotMeasured, Obstacle};
use crate::protocol::{
    Checkpoint, Density, Destination, Kind, Network, Pause, Protocol, Way, Workload,
};
use crate::runner;

pub(super) const NO_SHARED_VOLUME: &str = "a container for each command needs a volume that outlives its sandbox, and there is none on \
     a cluster, or for a session's file without `mount`";

const MOMENT: Duration = Duration::from_millis(10);

/// A workload at its smallest.
enum Miniature {
    Burst(Density),
    Pause(Pause),
    Checkpoint(Checkpoint),
    Peer(Network),
}

/// Adds to the testbed's `not_measured` what the backends and their nodes say that they cannot do.
pub(super) fn rule_out(testbed: &mut Testbed, protocol: &Protocol) {
    let mut lost = Vec::new();
    for workload in &protocol.workloads {
        let mut obstacles = BTreeMap::new();
        for backend in testbed.backends() {
            if let Err(obstacle) = check(backend, protocol, workload) {
                obstacles.insert(backend.facts().name, obstacle);
            }
        }
        let stops_all = obstacles.len() == testbed.backends().count();
        if stops_all && let Ok(shared) = obstacles.values().all_equal_value() {
            lost.push(NotMeasured::workload(&workload.name, None, shared.clone()));
            continue;
        }
        for (arm, backend) in testbed.backends_of_arms() {
            let of_wrap = || wrap::check_workload(protocol, &arm.name, backend, workload).err();
            if let Some(obstacle) = obstacles.get(&arm.backend).cloned().or_else(of_wrap) {
                lost.push(NotMeasured::workload(&workload.name, Some(&arm.name), obstacle));
            }
        }
    }
    testbed.not_measured.extend(lost);
}

/// Fails if no arm of this backend can run the workload.
fn check(backend: &dyn Backend, protocol: &Protocol, workload: &Workload) -> Result<(), Obstacle> {
    if workload.kind.facts().reads_memory {
        backend.node().check_memory_readable()?;
    }
    let needs_shared_volume =
        matches!(&workload.kind, Kind::Replay(it) if it.ways == [Way::ContainerPerCommand]);
    if needs_shared_volume && !backend.capabilities().shares_volumes {
        return Err(Obstacle::new(NO_SHARED_VOLUME, "choose another way with --ways"));
    }
    backend.check_workload(protocol, workload)
}

/// Adds to the testbed's `not_measured` each arm that fails in the trial of a workload.
pub(super) fn try_out(
    testbed: &mut Testbed,
    protocol: &Protocol,
    run: &str,
    observer: &dyn Observer,
) -> Result<()> {
    if !testbed.arms.iter().any(|arm| arm.name == protocol.baseline) {
        return Ok(());
    }
    for workload in &protocol.workloads {
        let Some(miniature) = Miniature::of(&workload.kind) else { continue };
        for arm in testbed.arms.clone() {
            if is_ruled_out(testbed, &arm, workload) {
                continue;
            }
            observer.note(&format!("Trying {} in {}.", arm.name, workload.name));
            let context = testbed.probe_context(protocol, workload, &arm, run, &|_| {});
            let settings = context.settings.for_any_image();
            let context = Context { settings: &settings, ..context };
            let obstacle = miniature.take(&context)?;
            let created = context.created.into_inner()?;
            if let Some(obstacle) = obstacle {
                context.backend.check_health()?;
                context.node.end_strays(&created);
                let lost = NotMeasured::workload(&workload.name, Some(&arm.name), obstacle);
                testbed.not_measured.push(lost);
            }
            testbed.probes.extend(created);
        }
    }
    Ok(())
}

fn is_ruled_out(testbed: &Testbed, arm: &ArmFacts, workload: &Workload) -> bool {
    testbed.not_measured.iter().any(|lost| {
        lost.workload.as_ref() == Some(&workload.name)
            && lost.runtime.as_ref().is_none_or(|name| *name == arm.name)
    })
}

impl Miniature {
    fn of(kind: &Kind) -> Option<Self> {
        match kind {
            Kind::FirstCommand(settings) => settings.ramp().map(Self::Burst),
            Kind::Pause(_) => {
                let command = runner::command(&["sleep", "0"]);
                Some(Self::Pause(Pause { command, cpu_window: MOMENT }))
            }
            Kind::Checkpoint(_) => Some(Self::Checkpoint(Checkpoint { hold: ByteSize::mib(1) })),
            Kind::Network(settings) if settings.to == Destination::Peer => {
                Some(Self::Peer(Network { duration: MOMENT, ..settings.clone() }))
            }
            _ => None,
        }
    }

    /// Gives what stopped the arm, if anything did.
    fn take(&self, context: &Context) -> Result<Option<Obstacle>, Fault> {
        match self {
            Self::Burst(ramp) => burst(context, ramp),
            Self::Pause(it) => attempt(context, Ability::Pause, || pause::take(context, it)),
            Self::Checkpoint(it) => {
                attempt(context, Ability::Checkpoint, || checkpoint::take(context, it))
            }
            Self::Peer(it) => {
                attempt(context, Ability::ReachPeer, || network::try_out(context, it))
            }
        }
    }
}

fn attempt<T>(
    context: &Context,
    ability: Ability,
    work: impl FnOnce() -> Result<T, Fault>,
) -> Result<Option<Obstacle>, Fault> {
    let tried = ability.check(context.backend.capabilities()).and_then(|()| work());
    let Err(fault) = tried else { return Ok(None) };
    let failure = fault.of_arm()?;
    let reason = match text::abridge(&failure.output, 600) {
        said if said.is_empty() => failure.cause.clone(),
        said => format!("{}: {said}", failure.cause),
    };
    Ok(Some(Obstacle::new(reason, context.backend.fix_for(ability, context.arm, &failure))))
}

fn burst(context: &Context, ramp: &Density) -> Result<Option<Obstacle>, Fault> {
    if let Err(error) = context.node.counters() {
        let reason = format!("the density guard cannot watch the host: {error}");
        let fix = match context.node.check_memory_readable() {
            Err(obstacle) => obstacle.fix,
            Ok(()) => "run bench on the engine's own host".into(),
        };
        return Ok(Some(Obstacle::new(reason, fix)));
    }
    let Some(stop) = density::stop_of_ramp(context, ramp)? else { return Ok(None) };
    Ok(Some(Obstacle::new(
        format!("the density guard allows no burst of {}: {stop}", ramp.count),
        "stop other work on the host, or lower `at_once` in a copy of the protocol \
         (`bench protocol init --from lifecycle`)",
    )))
}
