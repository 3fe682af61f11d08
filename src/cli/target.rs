//! `--engine` for `run`, `doctor` and `stats`, which can also work on a cluster.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Error, Result, bail, ensure};

use super::WrongUsage;
use super::engine::EngineArg;
#[cfg(feature = "kubernetes")]
use super::output;
use super::privileges::PrivilegesArg;
use super::progress::Display;
use crate::analysis::sandbox_files;
use crate::backend::docker::Choice;
#[cfg(feature = "kubernetes")]
use crate::backend::kubernetes::{self, Agent, Request};
use crate::backend::{PLAIN_IMAGE, State};
use crate::base::text::quoted;
use crate::measure::Testbed;
use crate::model::{EngineFacts, Toleration, Trace};
use crate::protocol::{Arm, Compare, Kind, Protocol};
use crate::store::Manifest;

const HEADING: &str = "With --engine kubernetes";

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
enum Engine {
    /// Your own Docker if it has the runtimes; otherwise, as root, a private one
    #[default]
    Auto,
    /// Your own Docker
    System,
    /// A private dockerd with the runtimes that are installed (needs root)
    Private,
    /// The cluster that kubectl uses, with a RuntimeClass for each runtime
    Kubernetes,
}

#[derive(Clone, clap::Args)]
pub struct TargetArg {
    /// Where to run the sandboxes
    #[arg(long, value_enum, default_value_t)]
    engine: Engine,
    /// The kubeconfig's context [default: the current one]
    #[arg(long, value_name = "NAME", help_heading = HEADING)]
    context: Option<String>,
    /// The namespace for the pods [default: the context's]
    #[arg(long, value_name = "NAME", help_heading = HEADING)]
    namespace: Option<String>,
    /// Use the nodes with these labels, such as pool=sandboxes [default: any, up to 10]
    #[arg(long, value_name = "SELECTOR", help_heading = HEADING)]
    nodes: Option<String>,
    /// Let the pods run on nodes with this taint, besides those that the RuntimeClasses tolerate;
    /// may be repeated
    #[arg(long, value_name = "KEY[=VALUE][:EFFECT]", value_delimiter = ',', help_heading = HEADING)]
    tolerate: Vec<Toleration>,
    /// Push the images that the protocol builds to PREFIX/sandbox-bench, with your Docker's login
    #[arg(long, value_name = "PREFIX", help_heading = HEADING)]
    registry: Option<String>,
    /// Run bench itself in a privileged pod on each node, to read memory and CPU there
    #[arg(long, help_heading = HEADING)]
    node_agent: bool,
    /// The image of that pod. Its shell runs as root on the nodes
    #[arg(long, value_name = "IMAGE", requires = "node_agent", default_value = PLAIN_IMAGE, help_heading = HEADING)]
    agent_image: String,
    /// For a resume, the run's own nodes.
    #[arg(skip)]
    own_nodes: Vec<String>,
}

#[derive(Clone, Copy, clap::Args)]
pub struct NetworkArg {
    /// Replay your traces even where a cluster or a session's file leaves the network open
    #[arg(long)]
    allow_network: bool,
}

/// What is to be probed.
pub struct Subject<'a> {
    pub protocol: &'a Protocol,
    /// Where the protocol's paths start.
    pub root: &'a Path,
    pub arms: &'a [Arm],
    pub run: &'a str,
}

impl TargetArg {
    /// Refuses the options that would do nothing.
    pub fn check(&self) -> Result<()> {
        let given = [
            ("--context", self.context.is_some()),
            ("--namespace", self.namespace.is_some()),
            ("--nodes", self.nodes.is_some()),
            ("--tolerate", !self.tolerate.is_empty()),
            ("--registry", self.registry.is_some()),
            ("--node-agent", self.node_agent),
        ];
        match given.into_iter().find(|(_, is_given)| *is_given && self.engine != Engine::Kubernetes)
        {
            Some((flag, _)) => Err(WrongUsage(format!("{flag} needs --engine kubernetes")).into()),
            None => Ok(()),
        }
    }

    /// Where a run goes on that began on this engine, unless the command line says otherwise.
    pub fn resuming(mut self, then: &EngineFacts) -> Result<Self> {
        let Some(cluster) = then.cluster.clone() else {
            ensure!(
                self.engine != Engine::Kubernetes,
                "the run began on Docker; leave out --engine"
            );
            if self.engine == Engine::Auto {
                self.engine = if then.private { Engine::Private } else { Engine::System };
            }
            return Ok(self);
        };
        ensure!(
            matches!(self.engine, Engine::Auto | Engine::Kubernetes),
            "the run began on Kubernetes; leave out --engine"
        );
        ensure!(
            self.nodes.is_none() || self.nodes == cluster.selector,
            "a run goes on with its own nodes; leave out --nodes"
        );
        // A run folder may be someone else's, so it cannot ask for a privileged pod by itself.
        match (&cluster.agent_image, self.node_agent) {
            (Some(_), false) => bail!("the run began with the node agent; add --node-agent"),
            (None, true) => bail!("the run began without the node agent; leave out --node-agent"),
            _ => {}
        }
        for toleration in &cluster.tolerations {
            let toleration = toleration.parse().map_err(Error::msg)?;
            if !self.tolerate.contains(&toleration) {
                self.tolerate.push(toleration);
            }
        }
        Ok(Self {
            engine: Engine::Kubernetes,
            context: self.context.or(cluster.context),
            namespace: self.namespace.or(Some(cluster.namespace)),
            nodes: cluster.selector,
            registry: self.registry.or(cluster.registry),
            own_nodes: cluster.nodes.into_iter().filter_map(|node| node.name).collect(),
            ..self
        })
    }

    /// For the holder of the lock. From here on Ctrl-C unwinds.
    pub fn probe(
        &self,
        subject: &Subject,
        privileges: PrivilegesArg,
        state: &State,
        display: &Display,
    ) -> Result<Testbed> {
        privileges.check(subject.arms)?;
        let mut protocol = subject.protocol.clone();
        for recipe in protocol.images.values_mut().filter_map(|image| image.recipe.as_mut()) {
            *recipe = std::path::absolute(subject.root.join(&recipe))?;
        }
        let subject = &Subject { protocol: &protocol, ..*subject };
        match self.docker() {
            Some(docker) => docker.probe(subject, state, display),
            None => self.probe_cluster(subject, state, display),
        }
    }

    /// `None` for a cluster.
    pub fn docker(&self) -> Option<EngineArg> {
        let engine = match self.engine {
            Engine::Auto => Choice::Auto,
            Engine::System => Choice::System,
            Engine::Private => Choice::Private,
            Engine::Kubernetes => return None,
        };
        Some(EngineArg { engine })
    }

    #[cfg(not(feature = "kubernetes"))]
    fn probe_cluster(&self, subject: &Subject, _: &State, _: &Display) -> Result<Testbed> {
        let _ = (subject.root, &self.own_nodes, &self.agent_image);
        bail!(NO_KUBERNETES)
    }
}

#[cfg(not(feature = "kubernetes"))]
pub const NO_KUBERNETES: &str = "this bench was built without Kubernetes, as scripts/quickstart \
    builds it; run `cargo build --release`, and use target/release/bench";

#[cfg(feature = "kubernetes")]
impl TargetArg {
    fn probe_cluster(
        &self,
        subject: &Subject,
        state: &State,
        display: &Display,
    ) -> Result<Testbed> {
        crate::base::interrupt::catch()?;
        let nodes = kubernetes::open(&self.request(subject), state, &output::note, &output::warn)?;
        Testbed::probe_nodes(nodes, subject.protocol, subject.arms, subject.run, display)
    }

    /// An agent on each of the chosen nodes, and nothing else.
    pub fn agents(&self) -> Result<Vec<Agent>> {
        let need = "a sandbox's statistics can be read only on its node; add --node-agent, which \
                    runs a privileged pod there";
        ensure!(self.node_agent, WrongUsage(need.into()));
        let mut protocol = Protocol::shipped_default()?;
        protocol.workloads.clear();
        // So that even a full node is found. A quota may refuse a pod that has no limits at all.
        protocol.limits.memory = Some(bytesize::ByteSize::mib(16));
        protocol.limits.cpus = Some(0.1);
        let run = crate::measure::new_id();
        // Their RuntimeClasses say which taints the sandboxes' nodes have.
        let (arms, _) = crate::measure::choose_arms(&protocol, Path::new("."), &[])?;
        let subject = Subject { protocol: &protocol, root: Path::new(""), arms: &arms, run: &run };
        kubernetes::agents(&self.request(&subject), &State::open()?, &output::note, &output::warn)
    }

    fn request<'a>(&'a self, subject: &Subject<'a>) -> Request<'a> {
        let Subject { protocol, root, arms, run } = *subject;
        Request {
            context: self.context.as_deref(),
            namespace: self.namespace.as_deref(),
            selector: self.nodes.as_deref(),
            tolerations: &self.tolerate,
            registry: self.registry.as_deref(),
            agent_image: self.node_agent.then_some(&self.agent_image),
            nodes: &self.own_nodes,
            protocol,
            root,
            arms,
            run,
        }
    }
}

/// What a resume of this run must be given again, with a space before each flag.
pub fn flags_to_resume(manifest: &Manifest) -> String {
    let engine = &manifest.engine;
    let is_open = engine.leaves_network_open()
        || !sandbox_files::with_open_network(&manifest.arms, &manifest.protocol).is_empty();
    let mut flags = String::from(if is_open { " --allow-network" } else { "" });
    if let Some(image) = engine.cluster.as_ref().and_then(|it| it.agent_image.as_deref()) {
        flags += " --node-agent";
        if image != PLAIN_IMAGE {
            flags += &format!(" --agent-image {}", quoted(image));
        }
    }
    flags
}

impl NetworkArg {
    /// An agent's real commands may push, deploy or delete, so they get no network unasked.
    pub fn check(
        self,
        testbed: &Testbed,
        protocol: &Protocol,
        traces: &BTreeMap<String, Trace>,
    ) -> Result<()> {
        let is_own = |kind: &Kind| matches!(kind, Kind::Replay(it) if it.compare == Compare::Each);
        let has_own_trace = protocol.workloads.iter().any(|workload| is_own(&workload.kind))
            || traces.values().any(|trace| trace.model_written != Some(true));
        let is_open = testbed.backends().any(|backend| backend.capabilities().leaves_network_open);
        ensure!(
            self.allow_network || !has_own_trace || !is_open,
            "a NetworkPolicy was not seen to cut one of our pods off from another, so the trace's \
             commands could reach whatever a pod in this namespace can, and none was run. If that \
             does no harm, add --allow-network"
        );
        let open = sandbox_files::with_open_network(&testbed.arms, protocol);
        ensure!(
            self.allow_network || !has_own_trace || open.is_empty(),
            "the probe did not find the network closed in {}, so the trace's commands could reach \
             others' machines, and none was run. Close it in the file's `create`, or if it does no \
             harm, add --allow-network",
            open.join(", ")
        );
        Ok(())
    }
}
