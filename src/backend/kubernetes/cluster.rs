//! A session in someone's cluster: finding its nodes, and leaving it as it was found.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, Result, anyhow};
use itertools::Itertools;
use serde_json::json;

use super::admission::{self, Admitted};
use super::agent::{Agent, Kit};
use super::api::Connection;
use super::images::Sources;
use super::lease::{self, Lease};
use super::pod::in_words;
use super::spec::{self, Common, PodImage, PodSpec};
use super::watch::PodBoard;
use super::worker::Worker;
use super::{network, scout, selector};
use crate::backend::{Backend, Note, State};
use crate::base::text::count;
use crate::base::{interrupt, parallel, random};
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
    /// Whether the user has chosen exactly one node.
    pub has_named_node: bool,
    pub version: String,
    names: AtomicU64,
    pub api: Connection,
}

/// Gives the nodes too. It removes what the same owner has left before.
fn join(
    request: &Request,
    state: &State,
    owner: &str,
    note: Note,
    warn: Note,
) -> Result<(Arc<Cluster>, Vec<String>)> {
    let Request { protocol, root, .. } = request;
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
    let agent = request.agent_image.map(|image| Kit::new(&api, &common, image, &protocol.limits));
    let agent = agent.transpose()?;
    let board = PodBoard::watch(&api, &format!("{SESSION_LABEL}={}", common.session))?;
    let template = plain.render(&common.session, &common);
    let lease = Lease::take(&api, &common.session, &json!(common.labels), &template)?;
    common.owner = Some(lease.owner.clone());
    let mut cluster = Cluster {
        limits: protocol.limits.clone(),
        has_named_node: false,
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

    let nodes = match request.nodes {
        [] => scout::find(&cluster, &plain, &selector)?,
        own => scout::find_again(&cluster, &plain, own)?,
    };
    cluster.has_named_node = !selector.is_empty() && nodes.len().max(request.nodes.len()) == 1;
    note(&format!("Using {}: {}.", count(nodes.len(), "node"), nodes.join(", ")));
    if selector.is_empty() && request.nodes.is_empty() && nodes.len() == scout::MOST_UNASKED {
        note("No more are taken unless --nodes chooses them.");
    }
    for lost in request.nodes.iter().filter(|node| !nodes.contains(node)) {
        warn(&format!("{lost} is left out, because it takes no pod now"));
    }
    if let Some(image) = request.agent_image {
        note(&format!("Starting the node agent on each, in a privileged pod of {image}."));
    }
    Ok((Arc::new(cluster), nodes))
}

/// Only the node agents, for looking at other people's sandboxes. A run may go on meanwhile.
pub fn agents(request: &Request, state: &State, note: Note, warn: Note) -> Result<Vec<Agent>> {
    let (cluster, nodes) = join(request, state, request.run, note, warn)?;
    let start = |node| Agent::start(&cluster, node, HostFacts::default());
    parallel::map(nodes.iter().map(String::as_str), NODES_AT_ONCE, start).into_iter().collect()
}

/// A backend for each node. It also removes what a killed `bench` left, so the caller must hold
/// the state's lock.
pub fn open(
    request: &Request,
    state: &State,
    note: Note,
    warn: Note,
) -> Result<Vec<Arc<dyn Backend>>> {
    let (cluster, nodes) = join(request, state, &state.owner, note, warn)?;
    let workers = meet(&cluster, &nodes, warn)?;
    let closing = (cluster.limits.network == "none").then(|| network::close(&workers[0]));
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

/// At least one. A node that fails is left out, unless all do.
fn meet(cluster: &Arc<Cluster>, nodes: &[String], warn: Note) -> Result<Vec<Worker>> {
    let met = parallel::map(nodes, NODES_AT_ONCE, |node| {
        Worker::meet(cluster, node).map_err(|error| (node, in_words(&error)))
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
