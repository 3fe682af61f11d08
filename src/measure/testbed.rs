//! A backend whose arms have been probed: all that `doctor` needs, and the start of every run.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, Mutex};

use anyhow::{Context as _, Result};

use super::Observer;
use super::kinds::Context;
use super::probe::Prober;
use crate::backend::{Backend, Settings};
use crate::model::{ArmFacts, HostFacts, Labels, NotMeasured};
use crate::node::CpuMeter;
use crate::protocol::{Arm, Kind, Protocol, Way, Workload};
use crate::store::Run;

pub(super) const NO_SHARED_VOLUME: &str =
    "a container for each command needs a volume that outlives a pod, and bench makes none";

pub struct Testbed {
    // Dropped first: the meters hand containerd back to its cgroup before the engine stops.
    pub(super) meters: BTreeMap<String, Arc<dyn CpuMeter>>,
    pub(super) settings: BTreeMap<String, Settings>,
    pub backend: Arc<dyn Backend>,
    pub host: HostFacts,
    pub arms: Vec<ArmFacts>,
    pub not_measured: Vec<NotMeasured>,
    /// The runner on an empty image.
    pub probe_image: String,
    /// The ids of the probes' sandboxes.
    pub probes: Vec<String>,
    /// On a cluster, the further nodes, which are all like this one.
    pub(super) others: Vec<Self>,
}

impl Testbed {
    pub fn probe(
        backend: Arc<dyn Backend>,
        protocol: &Protocol,
        arms: &[Arm],
        run: &str,
        observer: &dyn Observer,
    ) -> Result<Self> {
        let node = backend.node();
        node.disks().check_reserve(protocol.limits.disk_reserve)?;
        let mut testbed = Self {
            meters: BTreeMap::new(),
            settings: BTreeMap::new(),
            backend: Arc::clone(&backend),
            probe_image: backend.probe_image()?,
            host: node.facts(),
            arms: Vec::new(),
            not_measured: Vec::new(),
            probes: Vec::new(),
            others: Vec::new(),
        };
        let (backend, cpu) = (&*backend, &node.cpu_meter());
        for arm in arms {
            let settings = Settings::read(&arm.container)?;
            let probed = match backend.runtime(arm) {
                Ok(ref registered) => {
                    observer.note(&format!("Probing {}.", arm.name));
                    let created = &mut testbed.probes;
                    let mut prober = Prober { backend, protocol, arm, registered, cpu, created };
                    prober.probe(run, &testbed.probe_image, &settings)?
                }
                Err(missing) => Err(missing),
            };
            match probed {
                Ok(probed) => {
                    testbed.arms.push(probed.facts);
                    testbed.meters.insert(arm.name.clone(), probed.cpu);
                    testbed.settings.insert(arm.name.clone(), settings);
                }
                Err(why) => testbed.not_measured.push(why),
            }
        }
        for workload in &protocol.workloads {
            if let Some((reason, fix)) = obstacle(backend, protocol, workload) {
                let (workload, fix) = (Some(workload.name.clone()), Some(fix));
                testbed.not_measured.push(NotMeasured { runtime: None, workload, reason, fix });
            }
        }
        super::abilities::try_out(&mut testbed, protocol, run, observer)?;
        Ok(testbed)
    }

    /// What one variant of a workload has to work with in one arm.
    pub(super) fn context<'a>(
        &'a self,
        run: &'a Run,
        root: &'a Path,
        workload: &'a Workload,
        labels: &'a Labels,
        arm: &str,
        status: &'a (dyn Fn(&str) + Sync),
    ) -> Result<Context<'a>> {
        let (manifest, protocol) = (&run.manifest, &run.manifest.protocol);
        let facts = manifest.arms.iter().find(|facts| facts.name == arm);
        let facts = facts.context("the manifest lacks an arm")?;
        Ok(Context {
            root,
            traces: &run.traces,
            labels,
            image: manifest.images.get(&workload.image).context("the manifest lacks an image")?,
            ..self.probe_context(protocol, workload, facts, &manifest.id, status)
        })
    }

    /// The same before there is a run: on the probe's image, and without files, traces or labels.
    pub(super) fn probe_context<'a>(
        &'a self,
        protocol: &'a Protocol,
        workload: &'a Workload,
        arm: &'a ArmFacts,
        run: &'a str,
        status: &'a (dyn Fn(&str) + Sync),
    ) -> Context<'a> {
        Context {
            backend: &*self.backend,
            node: self.backend.node(),
            clock: self.backend.clock(),
            protocol,
            root: Path::new(""),
            traces: const { &BTreeMap::new() },
            workload,
            labels: const { &Labels::new() },
            arm,
            image: &self.probe_image,
            settings: self.settings(&arm.name, protocol),
            run,
            cpu: self.cpu(&arm.name, protocol),
            status,
            created: Mutex::default(),
        }
    }

    /// The meter of an arm that passed its probe, or of the control.
    pub fn cpu(&self, arm: &str, protocol: &Protocol) -> &dyn CpuMeter {
        &*self.meters[probed_as(arm, protocol)]
    }

    /// The same for what its containers are given.
    pub(super) fn settings(&self, arm: &str, protocol: &Protocol) -> &Settings {
        &self.settings[probed_as(arm, protocol)]
    }
}

/// Why no arm can run a workload, and the fix.
fn obstacle(
    backend: &dyn Backend,
    protocol: &Protocol,
    workload: &Workload,
) -> Option<(String, String)> {
    let unreadable =
        backend.node().cannot_read_memory().filter(|_| workload.kind.facts().reads_memory);
    let only_shares =
        matches!(&workload.kind, Kind::Replay(it) if it.ways == [Way::ContainerPerCommand]);
    let unshared = (only_shares && !backend.shares_volumes())
        .then(|| (NO_SHARED_VOLUME.into(), "choose another way with --ways".into()));
    unreadable.or(unshared).or_else(|| backend.cannot_run(protocol, workload))
}

fn probed_as<'a>(arm: &'a str, protocol: &'a Protocol) -> &'a str {
    if protocol.is_control(arm) { &protocol.baseline } else { arm }
}
