//! One node as a `Backend`.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, ensure};

use super::admission::{self, Admission};
use super::agent::Agent;
use super::cluster::Cluster;
use super::images::{self, Pulled};
use super::machine::NodeFromPod;
use super::network::{self, Witness};
use super::pod::{Pod, in_words};
use super::refusal;
use super::room::Tenancy;
use super::sandbox::{self, PodSandbox, PodWork};
use super::spec::{Mount, PodImage, PodRole, PodSpec};
use crate::backend::{
    Backend, Note, Purpose, Registered, RoomForSandboxes, Sandbox, SandboxSpec, Volumes,
};
use crate::base::parallel::lock;
use crate::base::text::last_line;
use crate::model::runtime_class::NO_CLASS;
use crate::model::{
    BackendFacts, Capabilities, ClusterFacts, EngineFacts, Failure, Fault, NotMeasured, Obstacle,
};
use crate::node::Node;
use crate::node::agent::Notification;
use crate::protocol::{Arm, Image, Kind, Limits, Protocol, Topic, Workload};
use crate::runner;

/// Exits with 3 if the folder has anything in it.
const HAS_FILES: &str = r#"cd "$1" 2>/dev/null || exit 0; for name in * .[!.]* ..?*; do
    if [ -e "$name" ] || [ -h "$name" ]; then exit 3; fi; done"#;

pub struct Worker {
    pub cluster: Arc<Cluster>,
    pub name: String,
    /// Known only once the pods' network has been tested, which needs a worker.
    pub facts: ClusterFacts,
    /// Likewise, and only if the cluster enforces our policy.
    pub witness: Option<Witness>,
    machine: NodeFromPod,
    agent: Option<Agent>,
    probe_image: String,
    /// By digest.
    images: Mutex<HashMap<String, PodImage>>,
    /// By an image's digest and a folder.
    has_files: Mutex<HashMap<(String, String), bool>>,
    /// Those that no pod has taken yet, by name, each with the archive that fills it.
    volumes: Mutex<HashMap<String, (Mount, Option<PathBuf>)>>,
    /// What the cluster did to a pod whose sample then looked like an arm's failure.
    trouble: Mutex<Option<anyhow::Error>>,
}

impl Worker {
    /// Has the node pull the image in which arms are probed, and looks at the node from there.
    pub fn meet(cluster: &Arc<Cluster>, name: &str, note: Note) -> Result<Self> {
        let Pulled { pod, digest, image } = images::pull(cluster, name, &cluster.probe_image)?;
        let machine = NodeFromPod::seen_from(&pod, name, note)?;
        pod.remove()?;
        let agent = cluster.agent.as_ref().map(|_| Agent::start(cluster, name, machine.facts()));
        Ok(Self {
            agent: agent.transpose()?,
            cluster: Arc::clone(cluster),
            name: name.to_owned(),
            facts: ClusterFacts::default(),
            witness: None,
            machine,
            images: Mutex::new([(digest.clone(), image)].into()),
            probe_image: digest,
            has_files: Mutex::default(),
            volumes: Mutex::default(),
            trouble: Mutex::default(),
        })
    }

    /// The user that the probes' image runs as, if the namespace does not allow its own.
    pub fn stand_in_user(&self) -> Option<u32> {
        lock(&self.images).get(&self.probe_image)?.user
    }

    pub fn new_witness(&self) -> Result<Witness> {
        Ok(Witness::new(&self.cluster, self.plain_pod(&self.probe_image, &self.cluster.limits)?))
    }

    /// Makes the next `check_health` fail.
    pub fn report(&self, trouble: anyhow::Error) {
        lock(&self.trouble).get_or_insert(trouble);
    }

    /// Tells the agent, if there is one.
    pub fn tell(&self, notification: Notification) {
        if let Some(agent) = &self.agent {
            agent.tell(notification);
        }
    }

    /// Fails if the node may not be filled with sandboxes, or could not be watched meanwhile.
    fn check_fillable(&self) -> Result<(), Obstacle> {
        self.node().check_memory_readable()?;
        let fix =
            "choose one node that runs nothing else, with --nodes kubernetes.io/hostname=NAME";
        if !self.cluster.has_named_node {
            let reason = "it fills a node, and --nodes has not chosen a single one";
            return Err(Obstacle::new(reason, fix));
        }
        match Tenancy::of(&self.cluster, &self.name) {
            Ok(_) => Ok(()),
            Err(error) => Err(Obstacle::new(format!("it would fill the node, but {error:#}"), fix)),
        }
    }

    /// Fails if these are not the run's limits, and the namespace refuses them.
    fn check_limits(&self, limits: &Limits) -> Result<(), Obstacle> {
        let Cluster { api, common, probe_image, .. } = &*self.cluster;
        if *limits == self.cluster.limits {
            return Ok(());
        }
        match admission::try_pod(api, common, &PodSpec::new(PodImage::named(probe_image), limits)) {
            Ok(Admission::Refused(message)) => Err(refusal::explain(&message, limits)),
            // If the cluster is out of reach, the sample says so.
            Ok(Admission::Granted(_)) | Err(_) => Ok(()),
        }
    }

    /// A pod on this node, under the default runtime.
    fn plain_pod(&self, digest: &str, limits: &Limits) -> Result<PodSpec> {
        let image = lock(&self.images).get(digest).cloned();
        let image = image.with_context(|| format!("{} has not pulled {digest}", self.name))?;
        Ok(PodSpec::new(image, limits).on(&self.name))
    }

    fn sandbox(&self, spec: &SandboxSpec, is_probe: bool) -> Result<Box<dyn Sandbox + '_>, Fault> {
        let mut pod = self.plain_pod(&spec.image, &spec.limits)?.under(&spec.runtime);
        pod.is_timed = !is_probe;
        pod.settings = spec.settings.clone();
        let mut archives = Vec::new();
        for name in spec.volumes.values() {
            let volume = lock(&self.volumes).remove(name);
            let (mount, files) = volume.context("a volume cannot go from one pod to another")?;
            pod.mounts.push(mount);
            archives.extend(files);
        }
        archives.extend(spec.files.clone());
        let is_tested = self.runs_users_commands(spec, &archives) && spec.limits.network == "none";
        let witness = self.witness.as_ref().filter(|_| is_tested);
        let work = PodWork { command: spec.command.clone(), archives, witness, is_probe };
        match spec.purpose {
            Purpose::Work => {}
            Purpose::IdleReading if witness.is_some() => {
                pod.command = Some(sandbox::once_closed(&work.command));
            }
            // An exec would leave gVisor a further process on the node, which would be counted.
            Purpose::IdleReading => pod.command = Some(work.command.clone()),
            Purpose::Density => pod.role = PodRole::Packed,
        }
        Ok(Box::new(PodSandbox::new(self, pod, work)))
    }

    /// Steps and traces arrive as files. The runner's other commands are our own.
    fn runs_users_commands(&self, spec: &SandboxSpec, archives: &[PathBuf]) -> bool {
        if !archives.is_empty() {
            true
        } else if spec.command.starts_with(&runner::command(&["sleep"])) {
            self.cluster.has_own_execs && spec.purpose == Purpose::Work
        } else {
            !spec.command.starts_with(&runner::command(&[])) && !network::is_harmless(&spec.command)
        }
    }

    fn image_has_files(&self, spec: &SandboxSpec, folder: &str) -> Result<bool> {
        let mut known = lock(&self.has_files);
        let key = (spec.image.clone(), folder.to_owned());
        if let Some(answer) = known.get(&key) {
            return Ok(*answer);
        }
        let pod = Pod::requested(&self.cluster, &self.plain_pod(&spec.image, &spec.limits)?)?;
        pod.await_start(self.cluster.api.deadline)?;
        let (code, said) = pod.ask(HAS_FILES, &[folder])?;
        pod.remove()?;
        ensure!(code == 0 || code == 3, "cannot look into the image: {}", last_line(&said));
        known.insert(key, code == 3);
        Ok(code == 3)
    }
}

impl Backend for Worker {
    fn facts(&self) -> BackendFacts {
        describe(&self.cluster.version, &self.facts)
    }

    fn engine_facts(&self) -> EngineFacts {
        EngineFacts {
            reason: "it was asked for".into(),
            version: self.cluster.version.clone(),
            cluster: Some(self.facts.clone()),
            ..EngineFacts::default()
        }
    }

    fn node(&self) -> &dyn Node {
        self.agent.as_ref().map_or(&self.machine, |agent| agent)
    }

    fn check_health(&self) -> Result<()> {
        let agent = self.agent.as_ref().map_or(Ok(()), Agent::check_and_mend);
        if let Some(trouble) = lock(&self.trouble).take() {
            return Err(trouble);
        }
        self.cluster.lease.check().and(agent)
    }

    fn runtime(&self, arm: &Arm) -> Result<Registered, NotMeasured> {
        let admitted = &self.cluster.admitted;
        let Some(own) = admitted.arm(&arm.name) else {
            let refusal = admitted.refused.iter().find(|it| it.runtime.as_ref() == Some(&arm.name));
            return Err(refusal.cloned().unwrap_or_else(|| {
                NotMeasured::arm(&arm.name, "it was not tried here", "add it to --runtimes")
            }));
        };
        let overhead = Some(own.overhead);
        Ok(Registered { name: own.class.clone(), overhead, ..Registered::default() })
    }

    fn explain(&self, arm: &Arm, _: &Limits, failure: &Failure) -> NotMeasured {
        let reason = format!("on {}, {}", self.name, in_words(&failure.clone().into()));
        let fix = "choose nodes that have this runtime with --nodes, and --tolerate if they have a \
                   taint, or install it on them";
        NotMeasured::arm(&arm.name, reason, fix)
    }

    fn place_of_runtime(&self, arm: &Arm) -> Option<String> {
        Some(match self.runtime(arm).ok()?.name.as_str() {
            NO_CLASS => "the nodes' default runtime".into(),
            class => format!("the handler of the RuntimeClass {class}"),
        })
    }

    fn check_workload(&self, protocol: &Protocol, workload: &Workload) -> Result<(), Obstacle> {
        let fills_node = match &workload.kind {
            Kind::FirstCommand(settings) => settings.ramp().is_some(),
            kind => kind.facts().topic == Topic::Density,
        };
        if fills_node {
            self.check_fillable()?;
        }
        self.check_limits(&protocol.limits)?;
        self.cluster.sources.check_reachable(protocol, workload)
    }

    fn room_for(&self, class: &str) -> Result<Option<RoomForSandboxes>> {
        let arm = self.cluster.admitted.arms.iter().find(|arm| arm.class == class);
        let overhead = arm.map(|arm| arm.overhead).unwrap_or_default();
        Tenancy::of(&self.cluster, &self.name)?.room(overhead).map(Some)
    }

    fn probe_image(&self) -> Result<String> {
        Ok(self.probe_image.clone())
    }

    fn prepare_image(&self, key: &str, image: &Image, root: &Path, note: Note) -> Result<String> {
        let name = self.cluster.sources.name(key, image, root, note)?;
        let pulled = images::pull(&self.cluster, &self.name, &name)?;
        pulled.pod.remove()?;
        images::check_pin(image, &pulled.digest)?;
        lock(&self.images).insert(pulled.digest.clone(), pulled.image);
        Ok(pulled.digest)
    }

    fn create(&self, spec: &SandboxSpec) -> Result<Box<dyn Sandbox + '_>, Fault> {
        self.sandbox(spec, false)
    }

    fn create_probe(&self, spec: &SandboxSpec) -> Result<Box<dyn Sandbox + '_>, Fault> {
        self.sandbox(spec, true)
    }

    /// They come into being with the pod that mounts them, and end with it.
    fn create_volumes(
        &self,
        folders: &[String],
        spec: &SandboxSpec,
    ) -> Result<Box<dyn Volumes + '_>, Fault> {
        let mut promised = PromisedVolumes { worker: self, names: BTreeMap::new() };
        let mut files = spec.files.clone();
        for folder in folders {
            let is_filled = self.image_has_files(spec, folder)?;
            let name = self.cluster.new_name();
            let mount = Mount { folder: folder.clone(), is_filled };
            lock(&self.volumes).insert(name.clone(), (mount, files.take()));
            promised.names.insert(folder.clone(), name);
        }
        Ok(Box::new(promised))
    }
}

fn describe(version: &str, cluster: &ClusterFacts) -> BackendFacts {
    let level = if cluster.restricted { "restricted" } else { "not restricted" };
    let mut settings = BTreeMap::from([("pod_security_level".into(), level.into())]);
    if let Some(is_closed) = cluster.network_closed {
        let network = if is_closed { "closed" } else { "open" };
        settings.insert("pod_network".into(), network.into());
    }
    BackendFacts {
        name: "kubernetes".into(),
        version: version.into(),
        capabilities: Capabilities {
            shares_volumes: false,
            pauses: false,
            checkpoints: false,
            makes_networks: false,
            allows_root: !cluster.restricted,
            leaves_network_open: cluster.network_closed == Some(false),
            pooled: true,
            faults_pass: true,
        },
        settings,
        images: BTreeMap::new(),
    }
}

/// Volumes that no pod has yet.
struct PromisedVolumes<'a> {
    worker: &'a Worker,
    /// By folder.
    names: BTreeMap<String, String>,
}

impl Volumes for PromisedVolumes<'_> {
    fn mounts(&self) -> BTreeMap<String, String> {
        self.names.clone()
    }

    fn remove(self: Box<Self>) -> Result<(), Fault> {
        Ok(())
    }
}

impl Drop for PromisedVolumes<'_> {
    fn drop(&mut self) {
        lock(&self.worker.volumes).retain(|name, _| !self.names.values().any(|own| own == name));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::HostFacts;
    use crate::store::Manifest;

    /// Otherwise a run of an older format could not be resumed on the cluster that it began on.
    #[test]
    fn a_cluster_describes_itself_as_the_migration_does_and_keeps_its_nodes() {
        let cluster = ClusterFacts {
            restricted: true,
            network_closed: Some(false),
            nodes: vec![HostFacts { name: Some("one".into()), ..HostFacts::default() }],
            ..ClusterFacts::default()
        };
        let mut old = crate::synthetic::run(&["runc", "runsc"]);
        old.manifest.format = 2;
        old.manifest.backends.clear();
        old.manifest.engine.version = "v1.34".into();
        old.manifest.engine.cluster = Some(cluster.clone());
        let folder = tempfile::tempdir().unwrap();
        old.save(folder.path()).unwrap();

        let opened = Manifest::open(folder.path()).unwrap();
        assert_eq!(opened.backends, [describe("v1.34", &cluster)]);
        assert_eq!(opened.pool, cluster.nodes);
        assert_eq!(opened.engine, old.manifest.engine);
    }
}
