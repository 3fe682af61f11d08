//! The NetworkPolicy that cuts our pods off, and the tests of whether it does.
//!
//! Many clusters accept a policy and ignore it, and some leave each new pod open for its first
//! seconds. So every node has a witness: a pod that listens, and that the policy does not select.
//! A pod's network counts as closed once it cannot reach a witness that still answers.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::{Value, json};

use super::cluster::{Cluster, SESSION_LABEL};
use super::pod::{Pod, in_words};
use super::spec::{CLOSED_LABEL, PodSpec};
use crate::base::interrupt;
use crate::base::parallel::lock;
use crate::base::text::last_line;
use crate::protocol::{Kind, Protocol};
use crate::runner;
use crate::runner::wire::{self, Event};

const PORT: u16 = 8642;
/// How long a witness gets to answer, and a new policy to take effect. On a cluster that ignores
/// policies, every run waits this long.
const PATIENCE: Duration = Duration::from_secs(10);
/// The same for a new pod, on a cluster that is known to enforce them.
const PATIENCE_WITH_POD: Duration = Duration::from_secs(30);

/// Apart from the exec's stream, which may break in a long run.
const IN_BACKGROUND: &str = r#""$@" </dev/null >/dev/null 2>&1 &"#;

/// Dropping it deletes its pod.
pub struct Witness {
    cluster: Arc<Cluster>,
    spec: PodSpec,
    /// `None` before its pod starts, and once that is lost.
    post: Mutex<Option<Post>>,
}

#[derive(Clone, PartialEq)]
struct Post {
    pod: String,
    address: String,
}

/// Whether a protocol's command can do nothing with a network. The shipped ones that time a start
/// are such, so no test comes between that start and its command.
pub fn is_harmless(command: &[String]) -> bool {
    matches!(command.first().map(String::as_str), Some("true" | "sleep"))
}

/// Whether a pod that only waits may later be sent a command that is not harmless.
pub fn has_own_execs(protocol: &Protocol) -> bool {
    protocol.workloads.iter().any(|workload| match &workload.kind {
        Kind::Exec(settings) => !is_harmless(&settings.command),
        Kind::FirstCommand(settings) => !is_harmless(&settings.command),
        _ => false,
    })
}

/// Makes the policy. True if a pod of ours could reach the witness before it, and cannot after.
///
/// A policy of the user's that lets every pod out overrides ours, and shows here.
pub fn close(witness: &Witness) -> Result<bool> {
    let cluster = &*witness.cluster;
    let session = &cluster.common.session;
    // Or a policy of the user's that is slow to let a new pod in would pass for a closed way out.
    let witnesses = json!({
        "matchLabels": {SESSION_LABEL: session},
        "matchExpressions": [{"key": CLOSED_LABEL, "operator": "DoesNotExist"}],
    });
    let ingress = json!([{"ports": [{"port": PORT}]}]);
    let open = json!({"podSelector": witnesses, "policyTypes": ["Ingress"], "ingress": ingress});
    make_policy(cluster, &format!("{session}-witness"), &open)?;

    let mut spec = witness.spec.clone();
    spec.limits.network = "none".into();
    let caller = Pod::requested(cluster, &spec)?;
    let post = witness.post()?;
    caller.await_start(cluster.api.deadline)?;
    caller.deliver(&[])?;
    let was_open = comes_to(true, &caller, &post, PATIENCE)?;

    let selector = json!({"matchLabels": {CLOSED_LABEL: session}});
    let closed = json!({"podSelector": selector, "policyTypes": ["Ingress", "Egress"]});
    make_policy(cluster, session, &closed)?;
    let is_closed = was_open && witness.loses_sight_of(&caller, PATIENCE)?;
    caller.remove()?;
    Ok(is_closed)
}

fn make_policy(cluster: &Cluster, name: &str, spec: &Value) -> Result<()> {
    let Cluster { api, common, .. } = cluster;
    let policy = json!({
        "apiVersion": "networking.k8s.io/v1",
        "kind": "NetworkPolicy",
        "metadata": {"name": name, "labels": common.labels, "ownerReferences": [common.owner]},
        "spec": spec,
    });
    api.create("create a NetworkPolicy for our pods", &api.policies, policy).map(drop)
}

impl Witness {
    /// For the node of `plain`. Its pod starts when it is first needed.
    pub fn new(cluster: &Arc<Cluster>, plain: PodSpec) -> Self {
        let mut spec = PodSpec { limits: cluster.admitted.small.clone(), ..plain };
        spec.limits.network = "open".into();
        Self { cluster: Arc::clone(cluster), spec, post: Mutex::default() }
    }

    /// Starts its pod now, so that this happens in no sample.
    pub fn start(&self) -> Result<()> {
        self.post().map(drop)
    }

    /// Returns once the network of `pod`, which has the runner, has been shown closed.
    pub fn await_closed(&self, pod: &Pod) -> Result<()> {
        ensure!(
            self.loses_sight_of(pod, PATIENCE_WITH_POD)?,
            "the NetworkPolicy had not closed the pod's network after {} s, so no command was run",
            PATIENCE_WITH_POD.as_secs()
        );
        Ok(())
    }

    fn loses_sight_of(&self, pod: &Pod, patience: Duration) -> Result<bool> {
        let post = self.post()?;
        if !comes_to(false, pod, &post, patience)? {
            return Ok(false);
        }
        // A witness that has died would pass for a closed network.
        if reaches(&Pod::lent(&self.cluster, &post.pod), &post).unwrap_or(false) {
            return Ok(true);
        }
        interrupt::check()?;
        self.dismiss(lock(&self.post).take_if(|current| *current == post));
        bail!("the pod against which the network is tested was lost, so no command was run")
    }

    fn post(&self) -> Result<Post> {
        let mut current = lock(&self.post);
        if let Some(post) = &*current {
            return Ok(post.clone());
        }
        // In words, so that its failure is never taken for that of the arm whose pod waits for it.
        let post = self.launch().or_else(|error| {
            interrupt::check()?;
            Err(anyhow!("cannot start the pod for the network's test: {}", in_words(&error)))
        })?;
        Ok(current.insert(post).clone())
    }

    fn launch(&self) -> Result<Post> {
        let deadline = self.cluster.api.deadline;
        let pod = Pod::requested(&self.cluster, &self.spec)?;
        pod.await_start(deadline)?;
        pod.deliver(&[])?;
        pod.ask(IN_BACKGROUND, &[runner::PATH, "answer", &PORT.to_string()])?;
        let address = pod.wait_until(deadline, |seen| seen.address.is_some())?.address;
        let post = Post { pod: pod.name.clone(), address: address.context("it has no address")? };
        ensure!(comes_to(true, &pod, &post, PATIENCE)?, "it does not answer");
        pod.released();
        Ok(post)
    }

    fn dismiss(&self, post: Option<Post>) {
        if let Some(post) = post {
            // The sweep at the end of the session tries again.
            let _ = Pod::named(&self.cluster, &post.pod).strike_off();
        }
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        self.dismiss(lock(&self.post).take());
    }
}

fn comes_to(wanted: bool, caller: &Pod, post: &Post, patience: Duration) -> Result<bool> {
    let start = Instant::now();
    while reaches(caller, post)? != wanted {
        if start.elapsed() > patience {
            return Ok(false);
        }
        interrupt::sleep(Duration::from_millis(500))?;
    }
    Ok(true)
}

fn reaches(caller: &Pod, post: &Post) -> Result<bool> {
    let command = [runner::PATH, "reach", &post.address, &PORT.to_string()];
    let (_, said) = caller.ask(r#"exec "$@""#, &command)?;
    match wire::decode(&said) {
        Some(Event::Reached(reached)) => Ok(reached),
        _ => bail!("the test of the network failed: {}", last_line(&said)),
    }
}
