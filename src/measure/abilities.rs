//! Trials of what not every arm can do, so that an arm is left out of a workload, with the fix,
//! before the run is planned. They use the probe's image, which holds only the runner.

use std::time::Duration;

use anyhow::Result;
use bytesize::ByteSize;

use super::kinds::{Context, checkpoint, density, network, pause};
use super::{Observer, Testbed};
use crate::backend::{Ability, Settings};
use crate::base::text;
use crate::model::{Fault, NotMeasured};
use crate::protocol::{Checkpoint, Density, Destination, Kind, Network, Pause, Protocol};
use crate::runner;

const MOMENT: Duration = Duration::from_millis(10);

/// A workload at its smallest.
enum Trial {
    Burst(Density),
    Pause(Pause),
    Checkpoint(Checkpoint),
    Peer(Network),
}

/// Why not, and the fix.
type Refusal = (String, String);

/// Adds to the testbed's `not_measured` each arm that cannot do one of the protocol's workloads.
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
        let is_left_out = testbed.backend.cannot_run(protocol, workload).is_some();
        let Some(trial) = Trial::of(&workload.kind).filter(|_| !is_left_out) else { continue };
        for arm in testbed.arms.clone() {
            observer.note(&format!("Trying {} in {}.", arm.name, workload.name));
            let own = testbed.settings(&arm.name, protocol).clone();
            let settings = Settings { user: None, env: Default::default(), ..own };
            let context = Context {
                settings: &settings,
                ..testbed.probe_context(protocol, workload, &arm, run, &|_| {})
            };
            let refusal = trial.take(&context)?;
            let created = context.created.into_inner()?;
            if let Some((reason, fix)) = refusal {
                testbed.backend.check_health()?;
                testbed.backend.node().end_strays(&created);
                let workload = Some(workload.name.clone());
                testbed
                    .not_measured
                    .push(NotMeasured { workload, ..NotMeasured::arm(&arm.name, reason, fix) });
            }
            testbed.probes.extend(created);
        }
    }
    Ok(())
}

impl Trial {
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

    fn take(&self, context: &Context) -> Result<Option<Refusal>, Fault> {
        let (ability, tried) = match self {
            Self::Burst(ramp) => return burst(context, ramp),
            Self::Pause(it) => (Ability::Pause, pause::take(context, it)),
            Self::Checkpoint(it) => (Ability::Checkpoint, checkpoint::take(context, it)),
            Self::Peer(it) => (Ability::ReachPeer, network::try_out(context, it)),
        };
        let Err(fault) = tried else { return Ok(None) };
        let failure = fault.of_arm()?;
        let reason = match text::abridge(&failure.output, 600) {
            said if said.is_empty() => failure.cause.clone(),
            said => format!("{}: {said}", failure.cause),
        };
        Ok(Some((reason, context.backend.fix_for(ability, context.arm, &failure))))
    }
}

fn burst(context: &Context, ramp: &Density) -> Result<Option<Refusal>, Fault> {
    if let Err(error) = context.node.counters() {
        let reason = format!("the density guard cannot watch the host: {error}");
        let fix = context.node.cannot_read_memory().map(|(_, fix)| fix);
        return Ok(Some((reason, fix.unwrap_or("run bench on the engine's own host".into()))));
    }
    Ok(density::stop_of_ramp(context, ramp)?.map(|stop| {
        let reason = format!("the density guard allows no burst of {}: {stop}", ramp.count);
        let fix = "stop other work on the host, or lower `at_once` in a copy of the protocol \
                   (`bench protocol init --from lifecycle`)";
        (reason, fix.into())
    }))
}
