//! A session in someone's cluster: finding its nodes, and leaving it as it was found.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, Result, anyhow};
use itertools::Itertools;
use serde_json::{Value, json};

use super::admission::{self, Admitted, AdmittedArm};
use super::agent::{Agent, Kit};
use super::api::Connection;
use super::images::Sources;
use super::lease::{self, Lease};
use super::pod::in_words;
use super::scout::{self, FoundNodes, Scout};
use super::spec::{self, Common, PodImage, PodSpec};
use super::watch::PodBoard;
use super::worker::Worker;
use super::{network, quota, selector};
use crate::backend::{Backend, Note, State};
use crate::base::text::count;
use crate::base::{interrupt, parallel, random};
use crate::model::runtime_class::{self, NO_CLASS};
use crate::model::{ClusterFacts, HostFacts, Toleration};
use crate::protocol::{Arm, Limits, Protocol};

const OWNER_LABEL: &str = "sandbox-bench/owner";
pub const SESSION_LABEL: &str = "sandbox-bench/session";
const NODES_AT_ONCE: usize = 32;

pub struct Request<'a> {
    pub context: Option<&'a str>,
    pub namespace: Option<&'a str>,
    pub selector: Option<&'a str>,
    pub tolerations: &'a [Toleration],
    pub registry: Option<&'a str>,
    /// Asks for the node agent.
    pub agent_image: Option<&'a str>,
    /// For a resume, the run's own nodes. No other is used.
    pub nodes: &'a [String],
    pub protocol: &'a Protocol,
    /// Where the protocol's paths start.
    pub root: &'a Path,
    pub arms: &'a [Arm],
    pub run: &'a str,
}

/// Dropping it removes all that it has made.
pub struct Cluster {
    pub board: Arc<PodBoard>,
    pub lease: Lease,
    pub common: Common,
    pub limits: Limits,
    pub admitted: Admitted,
    pub sources: Sources,
    /// The name of the image in which the nodes and the arms are tried.
    pub probe_image: String,
    pub agent: Option<Kit>,
    /// As `--nodes` gave it.
    pub selector: Option<String>,
    /// Whether the user has chosen exactly one node.
    pub has_named_node: bool,
    /// Whether a pod that only waits may be sent a command of the user's.
    pub has_own_execs: bool,
    pub version: String,
    names: AtomicU64,
    pub api: Connection,
}

#[derive(Clone, Copy, PartialEq)]
enum Errand {
    Measure,
    /// At other people's sandboxes, which needs no new node.
    Look,
}

/// Gives the nodes too. It removes what the same owner has left before.
fn join(
    request: &Request,
    state: &State,
    errand: Errand,
    note: Note,
    warn: Note,
) -> Result<(Arc<Cluster>, Vec<String>)> {
    let Request { protocol, root, .. } = request;
    let owner = if errand == Errand::Measure { &state.owner } else { request.run };
    let deadline = protocol.schedule.engine_timeout;
    let selector = request.selector.map(selector::requirements).transpose()?.unwrap_or_default();
    let sources = Sources::new(request.registry, state, deadline)?;
    let api = Connection::open(request.context, request.namespace, deadline)?;
    let version = api.version()?;
    let context =
        api.context.as_ref().map_or("a service account".into(), |it| format!("context {it}"));
    note(&format!(
        "Using Kubernetes {version} at {}: {context}, namespace {}.",
        api.server, api.namespace
    ));

    lease::sweep(&api, &format!("{OWNER_LABEL}={owner}"))?;
    let probe_image = sources.for_probes(protocol, root, request.agent_image, note)?;
    let plain = PodSpec::new(PodImage::named(&probe_image), &protocol.limits);
    let mut common = common(owner, request.run);
    common.tolerations = request.tolerations.iter().map(spec::toleration).collect();
    let admitted = admission::try_arms(&api, &mut common, &plain, protocol, request.arms)?;
    let agent = request.agent_image.map(|it| Kit::new(&api, &common, it, &protocol.limits, warn));
    let agent = agent.transpose()?;
    let board = PodBoard::watch(&api, &format!("{SESSION_LABEL}={}", common.session))?;
    let template = plain.render(&common.session, &common);
    let lease = Lease::take(&api, &common.session, &json!(common.labels), &template)?;
    common.owner = Some(lease.owner.clone());
    let mut cluster = Cluster {
        limits: protocol.limits.clone(),
        selector: request.selector.map(str::to_owned),
        has_named_node: false,
        has_own_execs: network::has_own_execs(protocol),
        names: 0.into(),
        admitted,
        board,
        lease,
        common,
        sources,
        agent,
        probe_image,
        version,
        api,
    };

    let nodes = choose_nodes(&mut cluster, request, &plain, &selector, errand, note, warn)?;
    note(&format!("Using {}: {}.", count(nodes.len(), "node"), nodes.join(", ")));
    if selector.is_empty() && request.nodes.is_empty() && nodes.len() == scout::MOST_UNASKED {
        note("No more are taken unless --nodes chooses them.");
    }
    if let Some(image) = request.agent_image {
        note(&format!("Starting the node agent on each, in a privileged pod of {image}."));
    }
    Ok((Arc::new(cluster), nodes))
}

fn choose_nodes(
    cluster: &mut Cluster,
    request: &Request,
    plain: &PodSpec,
    selector: &[Value],
    errand: Errand,
    note: Note,
    warn: Note,
) -> Result<Vec<String>> {
    let scout = Scout { cluster, plain, selector, note, warn };
    if errand == Errand::Look {
        return scout.find_present();
    }
    let FoundNodes { mut nodes, unplaced } = match request.nodes {
        [] => scout.find_for_arms()?,
        own => FoundNodes { nodes: scout.find_again(own)?, unplaced: Vec::new() },
    };
    for (class, obstacle) in unplaced {
        cluster.admitted.refuse(&class, &obstacle);
    }
    for lost in request.nodes.iter().filter(|node| !nodes.contains(node)) {
        warn(&format!("{lost} is left out, because it takes no pod now"));
    }
    cluster.has_named_node = !selector.is_empty() && nodes.len().max(request.nodes.len()) == 1;
    quota::keep_within(cluster, &cluster.pods_of_a_node(plain), &mut nodes, warn)?;
    Ok(nodes)
}

/// Only the node agents, for looking at other people's sandboxes. A run may go on meanwhile.
pub fn agents(request: &Request, state: &State, note: Note, warn: Note) -> Result<Vec<Agent>> {
    let (cluster, nodes) = join(request, state, Errand::Look, note, warn)?;
    let start = |node| Agent::start(&cluster, node, HostFacts::default());
    parallel::map(nodes.iter().map(String::as_str), NODES_AT_ONCE, start).into_iter().collect()
}

/// A backend for each node. It also removes what a killed `bench` left, so the caller must hold
/// the state's lock.
pub fn open(
    request: &Request,
    state: &State,
    note: &(dyn Fn(&str) + Sync),
    warn: Note,
) -> Result<Vec<Arc<dyn Backend>>> {
    let (cluster, nodes) = join(request, state, Errand::Measure, note, warn)?;
    for arm in &cluster.admitted.arms {
        if let Some(runtime) = runtime_class::describe(&arm.class).filter(|_| arm.class != arm.name)
        {
            note(&format!("{} runs under the RuntimeClass {}: {runtime}.", arm.name, arm.class));
        }
    }
    let mut workers = meet(&cluster, &nodes, note, warn)?;
    if let Some(user) = workers[0].stand_in_user() {
        warn(&format!(
            "the namespace's Pod Security level allows no root, so {} runs as user {user}. That \
             user cannot read /root/.bashrc, and can write only to a volume and to folders that \
             are open to all. For root, choose a --namespace of the `baseline` level",
            cluster.probe_image
        ));
    }
    let closing = (cluster.limits.network == "none").then(|| close_network(&mut workers));
    let network_closed = closing.transpose().context("cannot close our pods' network")?;

    let facts = ClusterFacts {
        context: cluster.api.context.clone(),
        namespace: cluster.api.namespace.clone(),
        selector: request.selector.map(str::to_owned),
        tolerations: request.tolerations.iter().map(Toleration::to_string).collect(),
        registry: request.registry.map(str::to_owned),
        agent_image: request.agent_image.map(str::to_owned),
        restricted: cluster.common.is_restricted,
        network_closed,
        nodes: Vec::new(),
    };
    let mut backends: Vec<Arc<dyn Backend>> = Vec::new();
    for mut worker in workers {
        worker.facts = facts.clone();
        backends.push(Arc::new(worker));
    }
    Ok(backends)
}

fn common(owner: &str, run: &str) -> Common {
    let session = format!("bench-{:08x}", random::unique() >> 32);
    let labels = [
        ("app.kubernetes.io/managed-by", "sandbox-bench"),
        ("sandbox-bench/run", run),
        (OWNER_LABEL, owner),
        (SESSION_LABEL, &session),
    ];
    let labels = labels.map(|(key, value)| (key.to_owned(), value.to_owned())).into();
    Common { session, labels, ..Common::default() }
}

/// Whether the cluster enforces our policy. If it does, each worker gets a witness.
fn close_network(workers: &mut [Worker]) -> Result<bool> {
    let witnesses = workers.iter().map(Worker::new_witness).collect::<Result<Vec<_>>>()?;
    if !network::close(&witnesses[0])? {
        return Ok(false);
    }
    // One that fails here is tried again by its node's first sample, which then gives the cause.
    parallel::map(&witnesses, NODES_AT_ONCE, |witness| witness.start().ok());
    interrupt::check()?;
    for (worker, witness) in workers.iter_mut().zip(witnesses) {
        worker.witness = Some(witness);
    }
    Ok(true)
}

/// At least one. A node that fails is left out, unless all do.
fn meet(
    cluster: &Arc<Cluster>,
    nodes: &[String],
    note: &(dyn Fn(&str) + Sync),
    warn: Note,
) -> Result<Vec<Worker>> {
    let met = parallel::map(nodes, NODES_AT_ONCE, |node| {
        Worker::meet(cluster, node, note).map_err(|error| (node, in_words(&error)))
    });
    interrupt::check()?;
    let (workers, failures): (Vec<_>, Vec<_>) = met.into_iter().partition_result();
    if let Some((_, why)) = failures.first().filter(|_| workers.is_empty()) {
        return Err(anyhow!(why.clone()));
    }
    failures.iter().for_each(|(node, why)| warn(&format!("{node} is left out: {why}")));
    Ok(workers)
}

impl Cluster {
    /// The most that we have on a node at once, but for workloads that start many.
    fn pods_of_a_node(&self, plain: &PodSpec) -> Vec<PodSpec> {
        let overhead = |arm: &&AdmittedArm| arm.overhead.memory_bytes.unwrap_or_default();
        let largest = self.admitted.arms.iter().max_by(|a, b| overhead(a).total_cmp(&overhead(b)));
        let mut pods = vec![plain.clone().under(largest.map_or(NO_CLASS, |arm| &arm.class))];
        if self.limits.network == "none" {
            pods.push(PodSpec { limits: self.admitted.small.clone(), ..plain.clone() });
        }
        pods.extend(self.agent.as_ref().map(|kit| kit.spec.clone()));
        pods
    }

    pub fn new_name(&self) -> String {
        format!("{}-{}", self.common.session, self.names.fetch_add(1, Ordering::Relaxed))
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        // If this fails, the lease runs out and Kubernetes does the same.
        let _ = lease::sweep(&self.api, &format!("{SESSION_LABEL}={}", self.common.session));
    }
}
