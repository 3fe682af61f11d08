//! A node and its arms, each probed on its own backend: all that `doctor` needs, and the start of
//! every run.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, Mutex};

use anyhow::{Context as _, Result};
use itertools::Itertools;

use super::conformance::{Examination, Rejection};
use super::fleet::Pulls;
use super::kinds::Context;
use super::kinds::steps::Trees;
use super::probe::{ProbeOutcome, Prober};
use super::wrap::{ProbedWrap, WrapProber};
use super::{Observer, abilities};
use crate::backend::{self, Backend, Settings};
use crate::base::clock::Clock;
use crate::model::{ArmFacts, HostFacts, Labels, NotMeasured, Obstacle};
use crate::node::{CpuMeter, Node};
use crate::protocol::{Arm, Protocol, Workload};
use crate::store::Run;

pub struct Testbed {
    /// By the name of each arm that passed its probe.
    rigs: BTreeMap<String, Rig>,
    /// The backend that `--engine` chose, which gives the node.
    pub engine: Arc<dyn Backend>,
    pub host: HostFacts,
    /// Those that passed their probe.
    pub arms: Vec<ArmFacts>,
    pub not_measured: Vec<NotMeasured>,
    /// The ids of the probes' sandboxes.
    pub probes: Vec<String>,
    /// The files that sandboxes start with. The nodes of a pool share them.
    pub(super) trees: Arc<Trees>,
    pub(super) pulls: Pulls,
    /// The further nodes of a pool, which are all like this one.
    pub(super) others: Vec<Self>,
}

/// What an arm's sandboxes are made and measured with.
#[derive(Clone)]
pub struct Rig {
    // Dropped before the backend: a meter hands containerd back to its cgroup before it stops.
    pub cpu: Arc<dyn CpuMeter>,
    pub backend: Arc<dyn Backend>,
    pub settings: Settings,
    /// An image with the runner, which needed no build.
    pub probe_image: String,
}

impl Rig {
    /// What all arms of one backend start from.
    fn shared(backend: Arc<dyn Backend>) -> Result<Self> {
        Ok(Self {
            probe_image: backend.probe_image()?,
            cpu: backend.node().cpu_meter(),
            settings: Settings::default(),
            backend,
        })
    }
}

impl Testbed {
    /// Tries each arm on the engine's node. An error is a fault of the host: an arm that fails is
    /// listed in `not_measured`. A wrap may need one of the protocol's images, so their recipes must
    /// have absolute paths.
    pub fn probe(
        engine: Arc<dyn Backend>,
        protocol: &Protocol,
        arms: &[Arm],
        run: &str,
        observer: &dyn Observer,
    ) -> Result<Self> {
        engine.node().disks().check_reserve(protocol.limits.disk_reserve)?;
        let mut testbed = Self {
            rigs: BTreeMap::new(),
            host: engine.node().facts(),
            engine,
            arms: Vec::new(),
            not_measured: Vec::new(),
            probes: Vec::new(),
            trees: Arc::default(),
            pulls: Pulls::default(),
            others: Vec::new(),
        };
        let mut shared_rigs = BTreeMap::new();
        for arm in arms.iter().filter(|arm| arm.wrap().is_none()) {
            let backend = backend::for_arm(arm, &testbed.engine);
            let settings = Settings::read(&arm.container)?;
            let registered = match backend.runtime(arm) {
                Ok(registered) => registered,
                Err(missing) => {
                    testbed.not_measured.push(missing);
                    continue;
                }
            };
            let name = backend.facts().name;
            if !shared_rigs.contains_key(&name) {
                shared_rigs.insert(name.clone(), Rig::shared(Arc::clone(&backend))?);
            }
            let rig = Rig { backend, settings, ..shared_rigs[&name].clone() };

            observer.note(&format!("Probing {}.", arm.name));
            let created = &mut testbed.probes;
            let mut prober = Prober { rig: &rig, protocol, arm, registered: &registered, created };
            match prober.probe(run)? {
                ProbeOutcome::Passed(probed) => {
                    let rig = Rig { cpu: probed.cpu, ..rig };
                    testbed.admit(arm, probed.facts, rig, protocol, run)?;
                }
                ProbeOutcome::Failed(why) => testbed.not_measured.push(why),
            }
        }
        for arm in arms.iter().filter(|arm| arm.wrap().is_some()) {
            testbed.probe_wrap(arm, protocol, run, observer)?;
        }
        testbed.drop_spare_floors(protocol);
        testbed.arms.sort_by_key(|facts| arms.iter().position(|arm| arm.name == facts.name));
        abilities::rule_out(&mut testbed, protocol);

        abilities::try_out(&mut testbed, protocol, run, observer)?;
        Ok(testbed)
    }

    /// For an arm that has passed its probe. A session must pass the conformance checks too.
    fn admit(
        &mut self,
        arm: &Arm,
        mut facts: ArmFacts,
        rig: Rig,
        protocol: &Protocol,
        run: &str,
    ) -> Result<()> {
        if let Some(file) = &arm.sandbox {
            let runtime = &facts.runtime;
            let image = &rig.probe_image;
            let checks =
                Examination { rig: &rig, protocol, file, runtime, image, run, floor: None };
            match checks.take(&mut self.probes) {
                Ok(passed) => facts.proof = Some(passed.proof),
                Err(rejection) => return self.reject(arm, rejection),
            }
        }
        self.arms.push(facts);
        self.rigs.insert(arm.name.clone(), rig);
        Ok(())
    }

    /// For after every other arm.
    fn probe_wrap(
        &mut self,
        arm: &Arm,
        protocol: &Protocol,
        run: &str,
        observer: &dyn Observer,
    ) -> Result<()> {
        let file = arm.sandbox.as_ref().context("a wrap has no file")?;
        let name = &protocol.floor_of(arm).context("a wrap has no floor")?.name;
        let Some(floor) = self.arms.iter().find(|facts| facts.name == *name) else {
            let reason = format!("it runs in the sandboxes of {name}, which cannot be measured");
            self.refuse(arm, Obstacle::new(reason, format!("see what {name} needs")));
            return Ok(());
        };
        observer.note(&format!("Probing {}.", arm.name));
        let floors_rig = &self.rigs[name];
        let prober = WrapProber { protocol, arm, file, floor, floors_rig, run, observer };
        match prober.probe(&mut self.probes) {
            Ok(ProbedWrap { facts, rig }) => {
                self.arms.push(facts);
                self.rigs.insert(arm.name.clone(), rig);
            }
            Err(rejection) => self.reject(arm, rejection)?,
        }
        Ok(())
    }

    /// Fails if the fault is not the arm's.
    fn reject(&mut self, arm: &Arm, rejection: Rejection) -> Result<()> {
        match rejection {
            Rejection::Unfit(obstacle) => self.refuse(arm, obstacle),
            Rejection::Fault(fault) => return Err(fault.into()),
        }
        Ok(())
    }

    /// A floor that was added for wraps of which none can be measured would only cost time.
    fn drop_spare_floors(&mut self, protocol: &Protocol) {
        let floors = self.arms.iter().filter_map(|arm| arm.proof.as_ref()?.floor.clone());
        let floors = floors.collect_vec();
        let is_spare = |name: &String| protocol.is_added_floor(name) && !floors.contains(name);
        self.arms.retain(|arm| !is_spare(&arm.name));
        self.rigs.retain(|name, _| !is_spare(name));
    }

    fn refuse(&mut self, arm: &Arm, Obstacle { reason, fix }: Obstacle) {
        self.not_measured.push(NotMeasured::arm(&arm.name, reason, fix));
    }

    pub fn node(&self) -> &dyn Node {
        self.engine.node()
    }

    pub fn clock(&self) -> &dyn Clock {
        self.engine.clock()
    }

    /// Of an arm that passed its probe, or of the control.
    pub fn rig(&self, arm: &str, protocol: &Protocol) -> &Rig {
        let probed_as = if protocol.is_control(arm) { &protocol.baseline } else { arm };
        &self.rigs[probed_as]
    }

    /// Each arm that passed its probe, with its backend.
    pub fn backends_of_arms(&self) -> impl Iterator<Item = (&ArmFacts, &dyn Backend)> {
        self.arms.iter().map(|arm| (arm, &*self.rigs[&arm.name].backend))
    }

    /// Each backend once, the engine first.
    pub fn backends(&self) -> impl Iterator<Item = &dyn Backend> {
        let of_arms = self.backends_of_arms().map(|(_, backend)| backend);
        std::iter::once(&*self.engine).chain(of_arms).unique_by(|backend| backend.facts().name)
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
        let manifest = &run.manifest;
        let facts = manifest.arms.iter().find(|facts| facts.name == arm);
        let facts = facts.context("the manifest lacks an arm")?;
        let image = manifest.image_in(facts, &workload.image);
        Ok(Context {
            root,
            traces: &run.traces,
            labels,
            image: image.context("the manifest lacks an image")?,
            ..self.probe_context(&manifest.protocol, workload, facts, &manifest.id, status)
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
        let rig = self.rig(&arm.name, protocol);
        Context {
            backend: &*rig.backend,
            node: rig.backend.node(),
            clock: self.clock(),
            protocol,
            root: Path::new(""),
            traces: const { &BTreeMap::new() },
            trees: &self.trees,
            workload,
            labels: const { &Labels::new() },
            arm,
            image: &rig.probe_image,
            settings: &rig.settings,
            run,
            cpu: &*rig.cpu,
            status,
            created: Mutex::default(),
        }
    }
}
